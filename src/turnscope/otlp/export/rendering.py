"""Described spans as attributes, events and a status, cut to what backends take."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict
from opentelemetry.trace import Status, StatusCode

from turnscope.otlp import attributes as names
from turnscope.otlp.export.drafts import SpanDraft
from turnscope.otlp.export.messages import write_messages, write_tools
from turnscope.otlp.export.values import Flat, flatten, shorten, size_of, text_bytes
from turnscope.records import Json

# Under gRPC's usual 4 MiB a request, so that any one span can be sent.
MAX_SPAN_BYTES = 3_000_000
MAX_STATUS_CHARS = 1_000
FRAME_BYTES = 30  # around an event or a resource
# Each step takes about a sixth off the longest texts. The last leaves content out.
_TEXT_LIMITS = (*(int(1_000_000 / 1.19**step) for step in range(52)), 0)
# Ids, times, trace state, flags, weight, time shift and the framing of one span.
_SPAN_BYTES = 200
_UNSET = Status(StatusCode.UNSET)


class RenderedSpan(NamedTuple):
    """What a span says, in the types that the SDK takes."""

    draft: SpanDraft
    start_ns: int
    end_ns: int
    attributes: Flat
    events: list[tuple[str, Flat, int]]  # name, attributes and time
    status: Status
    size: int  # an upper bound on its bytes


def render_all(
    drafts: Sequence[SpanDraft], max_trace_mb: float = 0, other_bytes: int = 0
) -> tuple[list[RenderedSpan], bool]:
    """Render a trace's spans, and say whether they are over its limit even with no content."""
    spans = [_fitted(draft, None) for draft in drafts]
    room = max_trace_mb * 1e6 * 0.99 - other_bytes
    is_oversized = bool(max_trace_mb) and sum(span.size for span in spans) > room
    if is_oversized:
        low, high = 0, len(_TEXT_LIMITS)
        while low < high:  # bisect for the highest limit that fits
            middle = (low + high) // 2
            tried = [_fitted(draft, _TEXT_LIMITS[middle]) for draft in drafts]
            if sum(span.size for span in tried) <= room:
                spans, high, is_oversized = tried, middle, False
            else:
                low = middle + 1
    return spans, is_oversized


def _fitted(draft: SpanDraft, limit: int | None) -> RenderedSpan:
    span = _render(draft, limit)
    for lower in _TEXT_LIMITS:
        if span.size <= MAX_SPAN_BYTES:
            break
        if limit is None or lower < limit:
            span = _render(draft, lower)
    return span


def _render(draft: SpanDraft, limit: int | None) -> RenderedSpan:
    content = _content(draft, None)
    details: list[Mapping[str, Json]] = [event.attributes or {} for event in draft.events]
    is_cut = False
    if limit is not None:
        whole = content, details
        content, details = _content(draft, limit), [_shortened(it, limit) for it in details]
        is_cut = (content, details) != whole
    # Labels come first, for a backend that keeps only so many attributes.
    labels = {names.CUT: True, **draft.labels} if is_cut else draft.labels
    attributes = flatten(labels | content)

    start_ns = draft.start_ns or 0
    end_ns = max(start_ns, draft.end_ns or 0)
    size = _SPAN_BYTES + text_bytes(draft.name) + size_of(attributes)
    events = []
    for event, values in zip(draft.events, details, strict=True):
        flat = flatten(values)
        events.append((event.name, flat, event.time_ns or end_ns))
        size += FRAME_BYTES + text_bytes(event.name) + size_of(flat)
    status = _UNSET
    if draft.error is not None:
        description = shorten(draft.error, MAX_STATUS_CHARS)
        status = Status(StatusCode.ERROR, description)
        size += text_bytes(description)
    return RenderedSpan(draft, start_ns, end_ns, attributes, events, status, size)


def _content(draft: SpanDraft, limit: int | None) -> dict[str, Json]:
    if limit == 0:
        return {}
    content = {}
    for key, value in draft.content.items():
        if key == names.INPUT_MESSAGES:
            content[key] = write_messages(value, limit)
        elif key == names.OUTPUT_MESSAGES:
            content[key] = write_messages(value, limit, draft.labels.get(names.FINISH_REASONS, ()))
        elif key == names.TOOL_DEFINITIONS:
            content[key] = write_tools(value, limit)
        elif key == names.FOUND:
            content[key] = [_shortened(asdict(finding), limit) for finding in value]
        else:
            content[key] = shorten(value, limit)
    return content


def _shortened(values: Mapping[str, Any], limit: int | None) -> dict[str, Json]:
    limit = _TEXT_LIMITS[-2] if limit == 0 else limit
    return {key: shorten(value, limit) for key, value in values.items()}
