"""Reads OTLP/JSON, also as Tempo's and Jaeger's query APIs return it.

Protobuf's own JSON parser is no use here: it reads a hex id as base64, and gives 24 wrong bytes.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from turnscope.errors import InputError
from turnscope.otlp.ingest import wire
from turnscope.otlp.ingest.resent import ResentInputs
from turnscope.otlp.ingest.values import count
from turnscope.otlp.ingest.wire import WireBatch, WireLog, WireSpan
from turnscope.records import Event, Json
from turnscope.records.json_text import decode_or_keep
from turnscope.records.limits import MAX_DEPTH

_GROUPS = ("resourceSpans", "resource_spans", "batches")  # the last is Tempo's /api/traces
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_ENVELOPES = ("result", "trace")  # Jaeger's /api/v3, and Tempo's /api/v2
PATH_TO_SPANS = (*_ENVELOPES, *_GROUPS, *_SCOPES, "data")  # the last is Jaeger's /api/traces
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")
_SNAKE = re.compile(r"_([a-z])")


def is_otlp(document: Json) -> bool:
    """Whether a decoded JSON document holds traces in a shape that `read_document` reads."""
    first = document[0] if isinstance(document, list) and document else document
    if not isinstance(first, dict) or "messages" in first:
        return False
    first = _opened(first)
    return any(key in first for key in _GROUPS) or bool(_jaeger_traces(first))


def read_json(body: bytes, resent: ResentInputs | None = None) -> WireBatch:
    """Read a request's body. A bad span is rejected, and a bad body is InputError."""
    return read_document(_decoded_body(body), resent, is_request=True)


def read_json_logs(body: bytes) -> list[WireLog]:
    """Read the logs in a request's body that name a span, or raise InputError."""
    logs = []
    document = _object(_decoded_body(body), "an OTLP document")
    for group in _objects(document, "resourceLogs", "resource_logs"):
        for scoped in _objects(group, "scopeLogs", "scope_logs"):
            for log in _objects(scoped, "logRecords", "log_records"):
                with suppress(InputError):  # one bad log must not lose the others
                    logs.append(_log(_camel(log)))
    return logs


def _log(log: dict[str, Any]) -> WireLog:
    return WireLog(
        _id(log.get("traceId"), wire.TRACE_ID_BYTES, "traceId"),
        _id(log.get("spanId"), wire.SPAN_ID_BYTES, "spanId"),
        _text(log.get("eventName"), "eventName"),
        _time(log.get("timeUnixNano")) or _time(log.get("observedTimeUnixNano")),
        _attributes(log),
        _value(log.get("body"), 0),
    )


def _decoded_body(body: bytes) -> Json:
    try:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            # JavaScript cuts text in the middle of a surrogate pair, which only this parser takes.
            return json.loads(body)
    except RecursionError:
        raise InputError("the body's JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None


def read_document(
    document: Json, resent: ResentInputs | None = None, is_request: bool = False
) -> WireBatch:
    """Read a decoded document, or a list of them."""
    batch, resent = WireBatch(is_request=is_request), resent or ResentInputs()
    for item in document if isinstance(document, list) else [document]:
        item = _opened(_object(item, "an OTLP document"))
        for trace in _jaeger_traces(item):
            _read_jaeger(trace, batch)
        for group in _objects(item, *_GROUPS):
            resource = _attributes(_object(group.get("resource"), "resource"))
            for scoped in _objects(group, *_SCOPES):
                scope = scoped.get("scope") or scoped.get("instrumentationLibrary")
                name = _text(_object(scope, "scope").get("name"), "a scope's name")
                batch.expect(len(spans := _list(scoped, "spans")))
                for span in spans:
                    try:
                        read = _span(_object(span, "a span"), resource, name)
                        resent.add_attributes(read, _list(span, "attributes"), _pair)
                        batch.spans.append(read)
                    except InputError as error:
                        batch.reject(error)
    return batch


def _opened(document: dict[str, Any]) -> dict[str, Any]:
    for key in _ENVELOPES:
        if isinstance(inner := document.get(key), dict):
            return inner
    return document


def _span(span: dict[str, Any], resource: dict[str, Json], scope: str) -> WireSpan:
    if "span_id" in span:
        span = _camel(span)
    status = _object(span.get("status"), "status")
    return WireSpan(
        _id(span.get("traceId"), wire.TRACE_ID_BYTES, "traceId"),
        _id(span.get("spanId"), wire.SPAN_ID_BYTES, "spanId"),
        wire.parent_hex_id(_id_bytes(span.get("parentSpanId"), "parentSpanId")),
        _text(span.get("name"), "name"),
        _time(span.get("startTimeUnixNano")),
        _time(span.get("endTimeUnixNano")),
        status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
        _text(status.get("message"), "a status message"),
        {},
        tuple(_event(_camel(event)) for event in _objects(span, "events")),
        resource,
        scope,
        tuple(
            (
                _id(link.get("traceId"), wire.TRACE_ID_BYTES, "a link's traceId"),
                _id(link.get("spanId"), wire.SPAN_ID_BYTES, "a link's spanId"),
            )
            for link in map(_camel, _objects(span, "links"))
            if any(_id_bytes(link.get("spanId"), "a link's spanId"))
        ),
        _text(span.get("traceState"), "traceState"),
        dropped_attributes=count(span.get("droppedAttributesCount")) or 0,
    )


def _event(event: dict[str, Any]) -> Event:
    name = _text(event.get("name"), "an event's name")
    return Event(name, _time(event.get("timeUnixNano")), _attributes(event))


def _attributes(owner: dict[str, Any], key: str = "attributes", depth: int = 0) -> dict[str, Json]:
    return dict(_pair(pair, depth) for pair in _list(owner, key))


def _pair(pair: Json, depth: int = 0) -> tuple[str, Json]:
    pair = _object(pair, "each attribute")
    return _text(pair.get("key"), "an attribute's key"), _value(pair.get("value"), depth)


def _value(value: Json, depth: int) -> Json:
    if not isinstance(value, dict):
        return value
    if depth > MAX_DEPTH:
        return "[nested too deeply]"
    for kind, inner in value.items():
        match kind:
            case _ if inner is None:
                continue
            case "stringValue" | "string_value" | "boolValue" | "bool_value":
                return inner
            case "intValue" | "int_value" | "doubleValue" | "double_value":
                return _number(inner)
            case "arrayValue" | "array_value":
                return [_value(item, depth + 1) for item in _list(_object(inner, kind), "values")]
            case "kvlistValue" | "kvlist_value":
                return _attributes(_object(inner, kind), "values", depth + 1)
            case "bytesValue" | "bytes_value":
                return wire.bytes_value(_base64(inner, kind))
    return None


def _number(value: Json) -> Json:
    """Read a number that may be written as a string. What is no number stays as it is."""
    return decode_or_keep(value, int | float)


def _time(value: Json, unit_ns: int = 1) -> int | None:
    number = _number(value or 0)
    if not (isinstance(number, int) or (isinstance(number, float) and math.isfinite(number))):
        raise InputError("a time must be a number")
    return wire.checked_time(int(number) * unit_ns)


def _id(value: Json, size: int, label: str) -> str:
    return wire.hex_id(_id_bytes(value, label), size, label)


def _id_bytes(value: Json, label: str) -> bytes:
    """Base64 of 8 or 16 bytes ends in `=`, so an id that could be hex is hex."""
    text = _text(value, label)
    if _HEX.fullmatch(text):
        return bytes.fromhex(text)
    if not text.endswith("=") and len(text) not in (11, 22):
        raise InputError(f"{label} must be hex or base64, of 16 bytes for a trace and 8 for a span")
    return _base64(text, label)


def _base64(value: Json, label: str) -> bytes:
    """Protobuf's JSON allows either alphabet, with or without padding."""
    text = _text(value, label).replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise InputError(f"{label} is not valid base64") from None


def _jaeger_traces(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The traces of Jaeger's /api/traces, which its UI also downloads."""
    traces = document.get("data", [document])
    if not isinstance(traces, list):
        return []
    return [item for item in traces if isinstance(item, dict) and {"traceID", "spans"} <= set(item)]


def _read_jaeger(trace: dict[str, Any], batch: WireBatch) -> None:
    resources = {
        key: {"service.name": _object(process, "a process").get("serviceName")}
        | _tags(process or {}, "tags")
        for key, process in _object(trace.get("processes"), "processes").items()
    }
    batch.expect(len(spans := _list(trace, "spans")))
    for span in spans:
        try:
            batch.spans.append(_jaeger_span(_object(span, "a span"), resources))
        except InputError as error:
            batch.reject(error)


def _jaeger_span(span: dict[str, Any], resources: dict[str, dict[str, Json]]) -> WireSpan:
    tags = _tags(span, "tags")
    trace_id, span_id = _jaeger_ids(span)
    references = [(item.get("refType"), _jaeger_ids(item)) for item in _objects(span, "references")]
    parents = [ids for kind, ids in references if kind == "CHILD_OF" and ids[0] == trace_id][:1]
    start_ns = _time(span.get("startTime"), 1000)
    logs = [(_tags(log, "fields"), log.get("timestamp")) for log in _objects(span, "logs")]
    return WireSpan(
        trace_id,
        span_id,
        parents[0][1] if parents else None,
        _text(span.get("operationName"), "operationName"),
        start_ns,
        start_ns and wire.checked_time(start_ns + (_time(span.get("duration"), 1000) or 0)),
        (tags.pop("error", None) in (True, "true")) | (tags.pop("otel.status_code", 0) == "ERROR"),
        str(tags.pop("otel.status_description", "")),
        tags,
        tuple(Event(str(log.pop("event", "log")), _time(at, 1000), log) for log, at in logs),
        resources.get(str(span.get("processID")), {}),
        str(tags.pop("otel.scope.name", "")),
        tuple(ids for _, ids in references if ids not in parents),
    )


def _jaeger_ids(owner: dict[str, Any]) -> tuple[str, str]:
    """Jaeger leaves leading zeros out."""
    trace_id, span_id = _text(owner.get("traceID"), "traceID"), _text(owner.get("spanID"), "spanID")
    return (
        _id(trace_id.zfill(32), wire.TRACE_ID_BYTES, "traceID"),
        _id(span_id.zfill(16), wire.SPAN_ID_BYTES, "spanID"),
    )


def _tags(owner: dict[str, Any], key: str) -> dict[str, Json]:
    return {_text(tag.get("key"), "a tag's key"): tag.get("value") for tag in _objects(owner, key)}


def _camel(owner: dict[str, Any]) -> dict[str, Any]:
    return {_SNAKE.sub(lambda match: match[1].upper(), key): item for key, item in owner.items()}


def _objects(owner: dict[str, Any], *keys: str) -> Iterator[dict[str, Any]]:
    for key in keys:
        for item in _list(owner, key):
            yield item if isinstance(item, dict) else _object(item, f"each item of {key}")


def _list(owner: dict[str, Any], key: str) -> list[Any]:
    value = owner.get(key)
    if value is not None and not isinstance(value, list):
        raise InputError(f"{key} must be a list")
    return value or []


def _object(value: Json, label: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise InputError(f"{label} must be an object")
    return value or {}


def _text(value: Json, label: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{label} must be a string")
    return value or ""
