"""Reads the OpenTelemetry SDK's own span objects, for the span processor."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from turnscope.otlp.ingest import wire
from turnscope.otlp.ingest.wire import WireSpan
from turnscope.records import Event, Json

# What a span takes in memory besides its text.
_SPAN_BYTES = 1_000


def glance(span: ReadableSpan) -> WireSpan:
    """Enough of a span, which may still be open, to tell its kind. It copies nothing."""
    attributes: Any = span.attributes or {}
    parent_id = f"{span.parent.span_id:016x}" if span.parent else None
    is_error = span.status.status_code is StatusCode.ERROR
    return WireSpan("", "", parent_id, span.name, None, None, is_error, "", attributes, (), {}, "")


def size_of(span: ReadableSpan) -> int:
    """About how many bytes a span holds."""
    holders = (span.attributes, *(event.attributes for event in span.events))
    values = (value for holder in holders if holder for value in holder.values())
    return _SPAN_BYTES + sum(
        len(value) if isinstance(value, str | bytes) else 50 for value in values
    )


def read_sdk(span: ReadableSpan) -> WireSpan:
    """A finished span, as it would have come over the wire."""
    context, parent, scope = span.context, span.parent, span.instrumentation_scope
    return WireSpan(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        f"{parent.span_id:016x}" if parent and parent.span_id else None,
        str(span.name),
        wire.checked_time(int(span.start_time or 0)),
        wire.checked_time(int(span.end_time or 0)),
        span.status.status_code is StatusCode.ERROR,
        span.status.description or "",
        _plain(span.attributes or {}),
        tuple(
            Event(str(it.name), wire.checked_time(int(it.timestamp)), _plain(it.attributes or {}))
            for it in span.events
        ),
        _plain(span.resource.attributes),
        scope.name if scope else "",
        tuple((f"{it.context.trace_id:032x}", f"{it.context.span_id:016x}") for it in span.links),
        context.trace_state.to_header() if context.trace_state else "",
        dropped_attributes=span.dropped_attributes,
    )


def _plain(value: Any) -> Json:
    if isinstance(value, Mapping):
        return {key: item if type(item) is str else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return wire.bytes_value(value) if isinstance(value, bytes) else value
