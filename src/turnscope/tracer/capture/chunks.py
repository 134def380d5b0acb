"""Gathers a streamed reply. Chunks are merged as they come, so memory follows the reply's size."""

from collections import deque
from collections.abc import Callable
from io import StringIO
from typing import Any, Protocol

from turnscope.records import Json, ModelSpan
from turnscope.tracer.capture.responses import GOOGLE_RESPONSE, body_of, decoded_within_bounds
from turnscope.tracer.capture.snapshot import SCALARS, Snapshot

_MAX_UNREAD = 16
_ATOMS = SCALARS | {str}
_sdk_classes: set[type] = set()

# Where a piece of text belongs: the keys that lead to it in its chunk, then what else tells it
# from the pieces of another choice, block or tool call.
_Place = tuple[Any, ...]
_CHAT_TEXT = ("choices", 0, "delta", "content")
_CHAT_ARGUMENTS = ("choices", 0, "delta", "tool_calls", 0, "function", "arguments")
_ANTHROPIC_KEYS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
}


class RawEvent(bytes):
    """One event of an HTTP response, as JSON."""


class ChunkReader(Protocol):
    """Makes a reply of chunks that are plain data."""

    def feed(self, chunk: Json, /) -> None:
        """Take the next chunk."""

    def finish(self, span: ModelSpan, /) -> None:
        """Fill in the span."""


class Chunks:
    """The chunks of one reply.

    Most only add a token to the text of the chunk before. Of those it takes just the text, so that
    each stretch of them becomes one chunk. The few that are left are read together, at the end.
    """

    def __init__(self, reader: ChunkReader | None, first_chunk_ns: int) -> None:
        self.count = 0
        self.returned: object = None
        self._reader = reader  # None if a call inside this one reads the same chunks
        self._first_chunk_ns = first_chunk_ns
        self._unread: deque[Json] = deque()
        self._place: _Place | None = None  # of the stretch that the last unread chunk began
        self._text = StringIO()

    def feed(self, item: Any) -> None:
        """Take the next chunk, as the caller got it."""
        if self._reader is None:
            return
        self.count += 1
        kind, place, text = type(item).__name__, None, None
        if (find_piece := _PIECE_FINDERS.get(kind)) is not None:
            try:
                place, text = find_piece(item.__dict__)
                if place is not None and place == self._place:
                    self._text.write(text)
                    return
            except (AttributeError, LookupError, TypeError, ValueError):
                pass  # a host may send any shape
        self._end_stretch()
        if len(self._unread) >= _MAX_UNREAD:
            self._read(self._reader)
        if kind == GOOGLE_RESPONSE:
            item = RawEvent(body_of(item) or b"")
        self._unread.append(decoded_within_bounds(item) if type(item) is RawEvent else _copy(item))
        if place and type(text) is str:
            self._place = place
            self._text.write(text)

    def finish(self, span: ModelSpan) -> None:
        """Fill in the span."""
        if self._reader:
            self._end_stretch()
            self._read(self._reader)
            self._reader.finish(span)
        span.first_chunk_ns = self._first_chunk_ns

    def _end_stretch(self) -> None:
        if self._place:
            *keys, last = self._place[0]
            holder = self._unread[-1]
            for key in keys:
                holder = holder[key]
            holder[last], self._text, self._place = self._text.getvalue(), StringIO(), None

    def _read(self, reader: ChunkReader) -> None:
        while self._unread:
            reader.feed(self._unread.popleft())


def _chat_piece(chunk: dict[str, Any]) -> tuple[_Place | None, Any]:
    (choice,) = chunk["choices"]
    choice = choice.__dict__
    delta, extra = choice["delta"].__dict__, choice["delta"].__pydantic_extra__
    says_more = chunk["usage"] or choice["finish_reason"] or (extra and any(extra.values()))
    if says_more or delta["refusal"] or delta["function_call"] or delta.get("audio"):
        return None, None
    if not delta["tool_calls"]:
        return (_CHAT_TEXT, chunk["id"], choice["index"]), delta["content"]
    (call,) = delta["tool_calls"]
    call = call.__dict__
    function = call["function"].__dict__
    if delta["content"] or call["id"] or function["name"]:
        return None, None
    return (_CHAT_ARGUMENTS, chunk["id"], choice["index"], call["index"]), function["arguments"]


def _anthropic_piece(event: dict[str, Any]) -> tuple[_Place | None, Any]:
    delta = event["delta"].__dict__
    key = _ANTHROPIC_KEYS[delta["type"]]
    return (("delta", key), event["index"]), delta[key]


def _responses_piece(event: dict[str, Any]) -> tuple[_Place | None, Any]:
    return (("delta",), event["type"], event["output_index"]), event["delta"]


# By the name of the SDK's class.
_PIECE_FINDERS: dict[str, Callable[[dict[str, Any]], tuple[_Place | None, Any]]] = {
    "ChatCompletionChunk": _chat_piece,
    "RawContentBlockDeltaEvent": _anthropic_piece,
    "BetaRawContentBlockDeltaEvent": _anthropic_piece,
    "ResponseTextDeltaEvent": _responses_piece,
    "ResponseFunctionCallArgumentsDeltaEvent": _responses_piece,
    "ResponseReasoningSummaryTextDeltaEvent": _responses_piece,
}


def _copy(value: Any) -> Json:
    """A sparse snapshot of a chunk, a third of the work for the two SDKs' own classes.

    Those are built from one event's JSON, so need no bound and no check for cycles.
    """
    kind = type(value)
    if kind is list:
        return [_copy(item) for item in value]
    if kind not in _sdk_classes:
        is_sdk = kind.__module__.startswith(("openai.types.", "anthropic.types."))
        if not (is_sdk and hasattr(kind, "__pydantic_extra__")) or "[" in kind.__name__:
            return Snapshot(sparse=True).take(value)
        _sdk_classes.add(kind)
    data = {}
    for name, item in value.__dict__.items():
        if item is not None:
            data[name] = item if type(item) in _ATOMS else _copy(item)
    if extra := value.__pydantic_extra__:
        for name, item in extra.items():
            data[name] = item if type(item) in _ATOMS else _copy(item)
    return data
