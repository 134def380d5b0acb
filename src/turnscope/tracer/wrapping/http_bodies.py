"""Follows the HTTP response of a model call, where no SDK's stream is there to be followed."""

import base64
import weakref
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from turnscope.errors import warn_once
from turnscope.records import Fault
from turnscope.tracer.capture.chunks import RawEvent
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.requests import UnreadCall
from turnscope.tracer.capture.responses import GATEWAY_TIMEOUTS, decoded
from turnscope.tracer.wrapping.streams import Watch

_MAX_HELD_BYTES = 64 * 2**20
_MAX_ERROR_BYTES = 20_000
_GZIP_MAGIC = b"\x1f\x8b"


def settle_response(call: ModelCall, response: Any) -> Any:
    """End a call with an httpx response, now or once its body has been read."""
    try:
        if not response.is_closed and type(call) is not UnreadCall:
            BodyTap(call, response)
            return response
    except Exception as error:
        warn_once("follow a stream", error)
    call.finish(response)
    return response


def note_gateway_cost(call: ModelCall, header: Callable[[str], str | None]) -> None:
    """Take the cost that LiteLLM's proxy states in a header of its response."""
    if call.provider is None and (cost := header("x-litellm-response-cost")):
        call.note_cost(decoded(cost))


def stop_on_close(response: Any, watch: Watch) -> None:
    """End a stream's call when its response is closed, as OpenAI's `stream` helper does."""
    held = weakref.ref(watch)  # or dropping the stream would not end the call

    def stop() -> None:
        if (it := held()) and not it.stepping:
            it.stop()

    _after_close(response, stop)


def _after_close(response: Any, then: Callable[[], None], **methods: object) -> None:
    """Give the response these methods until it is closed, after which it pickles as usual."""
    plain_close, plain_aclose = response.close, response.aclose
    fields = vars(response)

    def closed() -> None:
        for name in methods:
            fields.pop(name, None)
        fields.update(earlier)
        then()

    def close() -> None:
        try:
            plain_close()
        finally:
            closed()

    async def aclose() -> None:
        try:
            await plain_aclose()
        finally:
            closed()

    methods.update(close=close, aclose=aclose)
    earlier = {name: fields[name] for name in methods if name in fields}
    fields.update(methods)


class BodyTap:
    """Sees an httpx response's bytes as its reader does, whichever method the reader uses."""

    def __init__(self, call: ModelCall, response: Any) -> None:
        body = BodyReader(call, response.status_code, response.headers.get)
        iter_bytes, aiter_bytes = response.iter_bytes, response.aiter_bytes
        _after_close(
            response,
            body.closed,
            iter_bytes=lambda *args, **kwargs: body.pieces(iter_bytes(*args, **kwargs)),
            aiter_bytes=lambda *args, **kwargs: body.async_pieces(aiter_bytes(*args, **kwargs)),
        )


class BodyReader:
    """Reads a response's body from its pieces, as they pass by, and ends the call with it."""

    def __init__(self, call: ModelCall, status: int, header: Callable[[str], str | None]) -> None:
        self._call = call
        self._watch = Watch(call)
        self._held = bytearray()
        self._reading = False
        self._split: Callable[[bytes], None] | None = None  # None for a body that is one document
        self._frames: Any = None
        self._may_be_gzipped = header("content-encoding") == "gzip"
        self._unzipper: Any = None
        content_type = header("content-type") or ""
        note_gateway_cost(call, header)
        if status >= 400:
            call.fault = Fault("model_error", type=f"HTTP {status}")
            if status in GATEWAY_TIMEOUTS:
                call.note_lost_reply()
        elif "event-stream" in content_type or "ndjson" in content_type:
            self._split = self._split_lines
        elif "amazon.eventstream" in content_type:
            self._split = self._split_frames

    def whole(self, body: bytes) -> None:
        """Take a body that has been read already."""
        self.take(body)
        self.end()

    def pieces(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Pass on a body's pieces."""
        self._reading = True
        try:
            for piece in pieces:
                self.take(piece)
                self._reading = False
                yield piece
                self._reading = True
        except BaseException as error:
            self.end(error)
            raise
        self.end()

    async def async_pieces(self, pieces: Any) -> AsyncIterator[bytes]:
        """The same, for an async generator of them."""
        self._reading = True
        try:
            async for piece in pieces:
                self.take(piece)
                self._reading = False
                yield piece
                self._reading = True
        except BaseException as error:
            self.end(error)
            await pieces.aclose()
            raise
        self.end()

    def take(self, piece: bytes | str) -> None:
        """Take the next piece."""
        try:
            if piece and len(self._held) < _MAX_HELD_BYTES:
                data = piece.encode() if isinstance(piece, str) else self._unzipped(piece)
                (self._split or self._held.extend)(data)
        except Exception as error:
            warn_once("read a stream", error)

    def _unzipped(self, piece: bytes) -> bytes:
        """Most clients have done this already. urllib and Azure's SDKs leave it until later."""
        if self._may_be_gzipped and _GZIP_MAGIC.startswith(piece[:2]):
            self._unzipper = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        self._may_be_gzipped = False
        return self._unzipper.decompress(piece, _MAX_HELD_BYTES) if self._unzipper else piece

    def _split_lines(self, piece: bytes) -> None:
        """Server-sent events, or JSON lines."""
        self._held += piece
        if b"\n" in piece:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                if line.startswith((b"data:", b"{")):
                    data = RawEvent(line.removeprefix(b"data:").strip())
                    if data == b"[DONE]":  # its reader may go no further, and close nothing
                        self._watch.end(StopIteration(), StopIteration)
                    else:
                        self._watch.feed(data)

    def _split_frames(self, piece: bytes) -> None:
        """Bedrock's binary events. Whoever asks for them has botocore, to sign the request."""
        from botocore.eventstream import EventStreamBuffer

        self._frames = self._frames or EventStreamBuffer()
        self._frames.add_data(piece)
        for frame in self._frames:
            kind = frame.headers.get(":event-type") or frame.headers.get(":exception-type", "")
            fields = decoded(frame.payload)
            if kind == "chunk":  # the model's own event
                self._watch.feed(RawEvent(base64.b64decode(fields["bytes"])))
            else:
                self._watch.feed({kind: fields})

    def closed(self) -> None:
        """The response was closed, as reading it to the end also does."""
        if not self._reading:
            self.end(GeneratorExit())

    def end(self, error: BaseException | None = None) -> None:
        """End the call: the body is complete, or `error` has cut it short."""
        watch, call = self._watch, self._call
        if call.end_ns is not None:
            return
        if call.fault:
            call.fault.message = self._held[:_MAX_ERROR_BYTES].decode(errors="replace")
            call.finish(None)
        elif error:
            watch.end(error)
        elif self._split:
            if self._held:
                self.take(b"\n")
            watch.end(StopIteration(), StopIteration)
        else:
            call.take_body(bytes(self._held))
            call.finish(None)
        self._held = bytearray()
