"""The part of a span's row that is not text. As JSON it would be half of the store."""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from turnscope.records import AnySpan, ModelSpan, Usage

# A message's hash, or the hashes of a message without its text, and of that text.
Ref = int | tuple[int, int]
# The hash of a model's reply, and the place of one tool call in it.
Ask = tuple[int, int]

_is_hex_id = re.compile("[0-9a-f]{16}").fullmatch


class CallFrame(Struct, array_like=True, gc=False):
    """What only a model call has. Frames are stored by position, so a new field goes last."""

    added: Sequence[Ref]
    output: Sequence[Ref]
    tools: int | None
    setup: int | None = None  # the hash of its name, model and parameters
    base_id: int | str | None = None
    kept: int = 0
    usage: Sequence[int | None] | None = None
    cost_usd: float | None = None


class Frame(Struct, array_like=True, gc=False):
    """What every span has."""

    content: CallFrame | int | None  # or the hash of a long result
    parent_id: int | str | None = None
    start_ns: int | None = None
    took_ns: int | None = None  # or else the end, if it has no start
    ask: Ask | None = None  # where a tool call's name and arguments are

    def restore(self, span: AnySpan) -> None:
        """Give a span the ids, times and counts that its body leaves out."""
        span.parent_id, span.start_ns = _unpacked(self.parent_id), self.start_ns
        span.end_ns = None if self.took_ns is None else self.took_ns + (self.start_ns or 0)
        if isinstance(span, ModelSpan) and isinstance(call := self.content, CallFrame):
            span.base_id, span.kept = _unpacked(call.base_id), call.kept
            span.usage = None if call.usage is None else Usage(*call.usage)
            span.cost_usd = call.cost_usd

    def refs(self) -> Sequence[Ref | None]:
        """All its references to rows of `message`."""
        if isinstance(call := self.content, CallFrame):
            return (*call.added, *call.output, call.tools, call.setup)
        return call, self.ask and self.ask[0]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Frame).decode
_decode_format_1 = msgspec.json.Decoder(CallFrame | int).decode


def encode_frame(span: AnySpan, content: CallFrame | int | None, ask: Ask | None) -> bytes:
    """A span's frame. `content` need hold only the hashes."""
    if isinstance(span, ModelSpan) and isinstance(content, CallFrame):
        content.base_id, content.kept = _packed(span.base_id), span.kept
        content.usage = None if span.usage is None else astuple(span.usage)
        content.cost_usd = span.cost_usd
    took_ns = None if span.end_ns is None else span.end_ns - (span.start_ns or 0)
    return _encode(Frame(content, _packed(span.parent_id), span.start_ns, took_ns, ask))


def read_frame(frame: bytes | None, refs: str | None) -> Frame:
    """Decode a row's frame. For a row of format 1, it has only the hashes."""
    return _decode(frame) if frame else Frame(_decode_format_1(refs) if refs else None)


def _packed(span_id: str | None) -> int | str | None:
    return int(span_id, 16) if span_id and _is_hex_id(span_id) else span_id


def _unpacked(span_id: int | str | None) -> str | None:
    return f"{span_id:016x}" if isinstance(span_id, int) else span_id
