"""Follows a response's body that its caller can read in many ways, as it would a file."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from types import MethodType
from typing import Any

from turnscope.tracer.capture.exceptions import drop_our_frames
from turnscope.tracer.wrapping.http_bodies import BodyReader
from turnscope.tracer.wrapping.streams import Watched

_FILE_READS = ("read", "read1", "readline", "readinto")
_FILE_LOOPS = ("stream", "read_chunked", "iter_content")
_ASYNC_READS = ("read", "readany", "readchunk", "readexactly", "readline", "readuntil")
_ASYNC_LOOPS = ("iter_any", "iter_chunked", "iter_chunks")


def tap_file(response: Any, body: BodyReader, is_at_end: Callable[[], bool] = bool) -> None:
    """Have `body` see what is read from `response`, whose methods call each other."""
    is_reading = False

    def read(method: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_reading
        is_inner, is_reading = is_reading, True
        try:
            got = method(*args, **kwargs)
        except BaseException as error:
            drop_our_frames(error)
            body.end(error)
            raise
        finally:
            is_reading = is_inner
        if not is_inner:
            if type(got) is int:  # `readinto` gives a count, and fills its argument
                body.take(bytes(memoryview(*args, *kwargs.values()).cast("B")[:got]))
            else:
                body.take(got)
            if is_at_end():
                body.end()
                remove()
        return got

    def loop(method: Any, *args: Any, **kwargs: Any) -> Any:
        remove()
        return body.pieces(method(*args, **kwargs))

    def close(method: Any) -> None:
        if not is_reading:
            remove()
            body.closed()
        method()

    def remove() -> None:
        """They refer to the response, which would otherwise wait for the garbage collector."""
        for name in taps:
            vars(response).pop(name, None)

    taps: dict[str, Any] = {
        **dict.fromkeys(_FILE_READS, read),
        **dict.fromkeys(_FILE_LOOPS, loop),
        "close": close,
    }
    for name, tap in taps.items():
        if method := getattr(response, name, None):
            setattr(response, name, partial(tap, method))


class TappedStream(Watched):
    """Stands in for aiohttp's `StreamReader`, which takes no new attribute."""

    __slots__ = ("_body",)
    _body: BodyReader

    def __init__(self, stream: Any, body: BodyReader) -> None:
        object.__setattr__(self, "_turnscope_stream", stream)
        object.__setattr__(self, "_body", body)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._turnscope_stream, name)
        if name in _ASYNC_LOOPS:  # each calls one of the reads, and so must call ours
            return MethodType(found.__func__, self)
        return partial(self._read, found) if name in _ASYNC_READS else found

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.__class__.__aiter__(self)  # type: ignore[attr-defined, no-any-return]

    async def _read(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            got = await method(*args, **kwargs)
        except BaseException as error:
            drop_our_frames(error)
            self._body.end(error)
            raise
        self._take(got[0] if type(got) is tuple else got)
        return got

    def read_nowait(self, n: int = -1) -> bytes:
        """Read what has come."""
        piece: bytes = self._turnscope_stream.read_nowait(n)
        self._take(piece)
        return piece

    def _take(self, piece: bytes) -> None:
        self._body.take(piece)
        if self._turnscope_stream.at_eof():
            self._body.end()

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """The response tells its stream in this way that it has been released or closed."""
        self._turnscope_stream.set_exception(*args, **kwargs)
        self._body.closed()
