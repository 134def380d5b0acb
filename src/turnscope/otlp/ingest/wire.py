"""Spans as they came over the wire, whichever encoding carried them."""

from msgspec import Struct, field

from turnscope.errors import InputError
from turnscope.records import Event, Json, Message

MAX_REQUEST_BYTES = 64 * 1024 * 1024  # after decompression
MAX_REQUEST_SPANS = 200_000  # the SDKs send 512, and the Collector 8,192
MAX_REASONS = 5
TRACE_ID_BYTES = 16
SPAN_ID_BYTES = 8

# SQLite's integers are signed, so no later time (the year 2262) can be stored.
_MAX_TIME_NS = 2**63 - 1


class TooManySpansError(InputError):
    """The spans may be fine, and pass in smaller requests."""


class WireSpan(Struct, gc=False):
    """One finished span, with plain values. Ids are lower-case hex."""

    trace_id: str
    id: str
    parent_id: str | None
    name: str
    start_ns: int | None
    end_ns: int | None
    error: bool
    status_message: str
    attributes: dict[str, Json]
    events: tuple[Event, ...]
    resource: dict[str, Json]
    scope: str
    links: tuple[tuple[str, str], ...] = ()  # pairs of trace id and span id
    trace_state: str = ""
    sent: tuple[Message, ...] = ()  # a model's input, if it has been taken out of the attributes
    dropped_attributes: int = 0  # by the sender, past its limit
    awaits_logs: bool = False  # its messages are likely to follow, as logs
    is_revised: bool = False  # they have, so it replaces the span that is stored


class WireLog(Struct, gc=False):
    """One log record that was made during a span."""

    trace_id: str
    span_id: str
    name: str  # of its event, unless that is among the attributes
    time_ns: int | None
    attributes: dict[str, Json]
    body: Json


class WireBatch(Struct):
    """The spans of one request that could be read, and a count of those that could not."""

    spans: list[WireSpan] = field(default_factory=list)
    rejected: int = 0
    reasons: list[str] = field(default_factory=list)
    is_request: bool = False  # a file may hold any number

    def expect(self, count: int) -> None:
        """Raise TooManySpansError before this many more are read, if they would be too many."""
        if self.is_request and len(self.spans) + self.rejected + count > MAX_REQUEST_SPANS:
            raise TooManySpansError(f"a request may hold at most {MAX_REQUEST_SPANS:,} spans")

    def reject(self, reason: object, count: int = 1) -> None:
        """Count spans that are left out. The reason must not quote their content."""
        self.rejected += count
        if len(self.reasons) < MAX_REASONS and str(reason) not in self.reasons:
            self.reasons.append(str(reason))


def hex_id(raw: bytes, size: int, label: str) -> str:
    """Check an id, and return it as hex."""
    if len(raw) != size:
        raise InputError(f"{label} must be {size} bytes ({size * 2} hex digits), not {len(raw)}")
    if not any(raw):
        raise InputError(f"{label} must not be all zeros")
    return raw.hex()


def parent_hex_id(raw: bytes) -> str | None:
    """Check a parent's id. Some senders write zeros for no parent."""
    return hex_id(raw, SPAN_ID_BYTES, "parentSpanId") if any(raw) else None


def checked_time(time_ns: int) -> int | None:
    """Check a time. Zero is how OTLP leaves one out."""
    if not 0 <= time_ns <= _MAX_TIME_NS:
        raise InputError("a time must be nanoseconds since 1970, before the year 2262")
    return time_ns or None


def bytes_value(raw: bytes) -> str:
    """Stand in for binary data, which cannot be redacted."""
    return f"[{len(raw)} bytes]"
