"""OTLP's JSON encoding of our spans. Going by way of protobuf's takes four times as long."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags
from opentelemetry.sdk.trace import ReadableSpan

from turnscope.display import printable_json
from turnscope.records import Json

_HAS_NO_REMOTE_PARENT = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK


def encode(spans: Sequence[ReadableSpan]) -> bytes:
    """One export request, as one line of UTF-8."""
    groups = groupby(spans, lambda span: (span.resource, span.instrumentation_scope))
    resource_spans = [
        {
            "resource": {"attributes": _pairs(resource.attributes)},
            "scopeSpans": [
                {
                    "scope": scope and {"name": scope.name, "version": scope.version},
                    "spans": list(map(_span, its_spans)),
                }
            ],
        }
        for (resource, scope), its_spans in groups
    ]
    return printable_json({"resourceSpans": resource_spans})


def _span(span: ReadableSpan) -> dict[str, Json]:
    status = {"message": span.status.description, "code": span.status.status_code.value}
    fields = {
        "traceId": f"{span.context.trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        "traceState": span.context.trace_state.to_header(),
        "parentSpanId": span.parent and f"{span.parent.span_id:016x}",
        "name": span.name,
        "kind": span.kind.value + 1,  # in OTLP, 0 is for no kind
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "attributes": _pairs(span.attributes),
        "events": [
            {
                "timeUnixNano": str(it.timestamp),
                "name": it.name,
                "attributes": _pairs(it.attributes),
            }
            for it in span.events
        ],
    }
    return {**_given(fields), "status": _given(status), "flags": _HAS_NO_REMOTE_PARENT}


def _given(fields: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value}


def _pairs(attributes: Mapping[str, Json] | None) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in (attributes or {}).items()]


def _value(value: Json) -> dict[str, Json]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value if math.isfinite(value) else json.dumps(value)}
    return {"arrayValue": {"values": list(map(_value, value))}}
