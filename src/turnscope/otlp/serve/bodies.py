"""Inflates and measures a request's body, so that one over a limit is refused before it is parsed.

Parsed, a body of tiny values takes a hundred times its size.
"""

import gzip
import io
import zlib
from contextlib import suppress

import msgspec
from google.protobuf.descriptor import Descriptor
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from turnscope.errors import InputError
from turnscope.otlp.ingest.documents import PATH_TO_SPANS, read_json, read_json_logs
from turnscope.otlp.ingest.protobuf import read_protobuf, read_protobuf_logs
from turnscope.otlp.ingest.resent import ResentInputs
from turnscope.otlp.ingest.wire import MAX_REQUEST_SPANS, WireBatch, WireLog
from turnscope.otlp.serve.refusals import TooLargeError

# An attribute is four values, so 64 MiB of real spans stay under this.
MAX_REQUEST_VALUES = 4_000_000

_CHUNK_BYTES = 256 * 1024
_SMALLEST_VALUE_BYTES = 2  # in protobuf
_FIXED_BYTES = {1: 8, 5: 4}  # by protobuf's wire type
_VARINT, _DELIMITED = 0, 2
_NO_DELIMITED_TAGS = bytes(byte for byte in range(256) if byte % 8 != _DELIMITED)

# Decoding to these leaves the insides of each value unread.
_Outline = msgspec.defstruct(
    "_Outline", [(key, msgspec.Raw, msgspec.Raw()) for key in ("spans", *PATH_TO_SPANS)]
)
_outline_of = msgspec.json.Decoder(_Outline | list[msgspec.Raw] | None).decode
_items_of = msgspec.json.Decoder(list[msgspec.Raw] | None).decode


def check_size(size: int, limit: int) -> None:
    """Raise TooLargeError if a body is over its limit in bytes."""
    if size > limit:
        raise TooLargeError(f"a request may be at most {limit >> 20} MiB when decompressed")


def inflated(body: bytes, encoding: str, limit: int) -> bytes:
    """The body as it was before compression. No more than `limit` bytes are ever made."""
    try:
        if encoding == "deflate":
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, limit + 1)
            if not inflater.eof and len(body) <= limit:
                raise EOFError
        elif encoding != "identity":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"the body is not whole and valid {encoding} data") from None
    check_size(len(body), limit)
    return body


def read_json_request(body: bytes, resent: ResentInputs | None = None) -> WireBatch:
    """Read OTLP/JSON that is within the limits."""
    if len(body) > MAX_REQUEST_VALUES:
        _check_counts(values=_json_values(body))
    if body.count(b",") >= MAX_REQUEST_SPANS:
        with suppress(msgspec.DecodeError, RecursionError):  # the reader says what is wrong
            _check_counts(spans=_json_spans(msgspec.Raw(body)))
    return read_json(body, resent)


def read_protobuf_request(body: bytes, resent: ResentInputs | None = None) -> WireBatch:
    """Read an ExportTraceServiceRequest that is within the limits."""
    if len(body) // _SMALLEST_VALUE_BYTES > MAX_REQUEST_SPANS:
        count = _ProtobufCount(body, inside_spans=_may_have_too_many_values(body))
        with suppress(LookupError, RecursionError):  # the reader says what is wrong
            count.add(ExportTraceServiceRequest.DESCRIPTOR, 0, len(body))
    return read_protobuf(body, resent)


def read_json_logs_request(body: bytes) -> list[WireLog]:
    """Read OTLP/JSON logs that are within the limits."""
    if len(body) > MAX_REQUEST_VALUES:
        _check_counts(values=_json_values(body))
    return read_json_logs(body)


def read_protobuf_logs_request(body: bytes) -> list[WireLog]:
    """Read an ExportLogsServiceRequest that is within the limits."""
    if _may_have_too_many_values(body):
        with suppress(LookupError, RecursionError):  # the reader says what is wrong
            count = _ProtobufCount(body, inside_spans=True)
            count.add(ExportLogsServiceRequest.DESCRIPTOR, 0, len(body))
    return read_protobuf_logs(body)


def _may_have_too_many_values(body: bytes) -> bool:
    """Counting is slow. Each value that takes memory has a tag, as few bytes of text could be."""
    if len(body) // _SMALLEST_VALUE_BYTES <= MAX_REQUEST_VALUES:
        return False
    return len(body.translate(None, _NO_DELIMITED_TAGS)) > MAX_REQUEST_VALUES


def _check_counts(spans: int = 0, values: int = 0) -> None:
    if spans > MAX_REQUEST_SPANS:
        raise TooLargeError(f"a request may hold at most {MAX_REQUEST_SPANS:,} spans")
    if values > MAX_REQUEST_VALUES:
        raise TooLargeError(
            f"a request may hold at most {MAX_REQUEST_SPANS:,} spans and"
            f" {MAX_REQUEST_VALUES:,} values"
        )


def _json_values(body: bytes) -> int:
    """Count the commas and opening brackets outside strings: one comes before each value."""
    values, in_string, backslash = 0, False, b""
    for start in range(0, len(body), _CHUNK_BYTES):
        chunk = (backslash + body[start : start + _CHUNK_BYTES]).replace(b"\\\\", b"")
        backslash = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.replace(b'\\"', b"").split(b'"')
        outside = b"".join(pieces[1::2] if in_string else pieces[::2])
        values += sum(map(outside.count, b",[{"))
        if len(pieces) % 2 == 0:  # an odd number of quotes
            in_string = not in_string
    return values


def _json_spans(value: msgspec.Raw) -> int:
    outline = _outline_of(value) if value else None
    if outline is None:
        return 0
    if isinstance(outline, list):
        return sum(map(_json_spans, outline))
    spans, *inner = msgspec.structs.astuple(outline)
    own = _items_of(spans) if spans else None
    return len(own or ()) + sum(_json_spans(it) for it in inner if it)


class _ProtobufCount:
    """Walks protobuf's wire format, and raises as soon as it has seen too much."""

    def __init__(self, body: bytes, inside_spans: bool) -> None:
        self._body = body
        self._inside_spans = inside_spans
        self._spans = self._values = 0

    def add(self, message: Descriptor, position: int, end: int) -> None:
        fields = message.fields_by_number
        while position < end:
            self._values += 1
            tag, position = self._varint(position)
            number, wire_type = divmod(tag, 8)
            if wire_type == _VARINT:
                _, position = self._varint(position)
            elif wire_type != _DELIMITED:
                position += _FIXED_BYTES[wire_type]
            else:
                size, start = self._varint(position)
                position = start + size
                inner = fields[number].message_type if number in fields else None
                if inner is Span.DESCRIPTOR:
                    self._spans += 1
                    inner = inner if self._inside_spans else None
                if inner and size:
                    self.add(inner, start, position)
            _check_counts(self._spans, self._values)

    def _varint(self, position: int) -> tuple[int, int]:
        """The number that starts here, and where it ends."""
        if (value := self._body[position]) < 0x80:
            return value, position + 1
        value = 0
        for index, byte in enumerate(self._body[position : position + 10]):
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value, position + index + 1
        raise IndexError
