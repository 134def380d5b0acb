"""Reads OTLP's protobuf encoding."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from turnscope.errors import InputError
from turnscope.otlp.ingest import wire
from turnscope.otlp.ingest.resent import ResentInputs
from turnscope.otlp.ingest.wire import WireBatch, WireLog, WireSpan
from turnscope.records import Event, Json


def _with_undecoded_attributes() -> Any:
    """OTLP's message for traces, except that each of a span's attributes is left as bytes."""
    files = [
        FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for module in (common_pb2, resource_pb2, trace_pb2)
    ]
    span = next(it for it in files[-1].message_type if it.name == "Span")
    attributes = next(it for it in span.field if it.name == "attributes")
    attributes.type = FieldDescriptorProto.TYPE_BYTES
    attributes.ClearField("type_name")
    classes = message_factory.GetMessages(files, descriptor_pool.DescriptorPool())
    return classes[trace_pb2.TracesData.DESCRIPTOR.full_name]


_Request = _with_undecoded_attributes()


def read_protobuf(body: bytes, resent: ResentInputs | None = None) -> WireBatch:
    """Read an ExportTraceServiceRequest. A bad span is rejected, and a bad body is InputError."""
    batch, resent = WireBatch(is_request=True), resent or ResentInputs()
    # Most attributes are the same on many spans.
    decode = lru_cache(maxsize=1_000)(_pair)
    try:
        for group in _Request.FromString(body).resource_spans:
            resource = _attributes(group.resource.attributes)
            for scoped in group.scope_spans:
                scope = scoped.scope.name
                batch.expect(len(scoped.spans))
                for span in scoped.spans:
                    try:
                        read = _span(span, resource, scope)
                        resent.add_attributes(read, span.attributes[:], decode)
                        batch.spans.append(read)
                    except InputError as error:
                        batch.reject(error)
    except DecodeError:
        raise InputError("the body is not an OTLP ExportTraceServiceRequest in protobuf") from None
    return batch


def read_protobuf_logs(body: bytes) -> list[WireLog]:
    """Read the logs in an ExportLogsServiceRequest that name a span, or raise InputError."""
    try:
        request = ExportLogsServiceRequest.FromString(body)
    except DecodeError:
        raise InputError("the body is not an OTLP ExportLogsServiceRequest in protobuf") from None
    return [
        WireLog(
            log.trace_id.hex(),
            log.span_id.hex(),
            log.event_name,
            log.time_unix_nano or log.observed_time_unix_nano,
            _attributes(log.attributes),
            _value(log.body),
        )
        for group in request.resource_logs
        for scoped in group.scope_logs
        for log in scoped.log_records
        if any(log.span_id)
    ]


def _span(span: Span, resource: dict[str, Json], scope: str) -> WireSpan:
    status, events, links = span.status, span.events, span.links
    return WireSpan(
        wire.hex_id(span.trace_id, wire.TRACE_ID_BYTES, "traceId"),
        wire.hex_id(span.span_id, wire.SPAN_ID_BYTES, "spanId"),
        wire.parent_hex_id(span.parent_span_id),
        span.name,
        wire.checked_time(span.start_time_unix_nano),
        wire.checked_time(span.end_time_unix_nano),
        status.code == Status.STATUS_CODE_ERROR,
        status.message,
        {},
        tuple(map(_event, events)) if events else (),
        resource,
        scope,
        tuple(_link(link) for link in links if any(link.span_id)) if links else (),
        span.trace_state,
        dropped_attributes=span.dropped_attributes_count,
    )


def _event(event: Span.Event) -> Event:
    return Event(event.name, wire.checked_time(event.time_unix_nano), _attributes(event.attributes))


def _link(link: Span.Link) -> tuple[str, str]:
    return (
        wire.hex_id(link.trace_id, wire.TRACE_ID_BYTES, "a link's traceId"),
        wire.hex_id(link.span_id, wire.SPAN_ID_BYTES, "a link's spanId"),
    )


def _pair(encoded: bytes) -> tuple[str, Json]:
    pair = KeyValue.FromString(encoded)
    value = pair.value
    # Nearly every value is a string, and asking which kind it is costs as much as reading it.
    return pair.key, value.string_value or _value(value)


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Json]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Json:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return wire.bytes_value(value.bytes_value)
        case None:
            return None
        case scalar:
            return getattr(value, scalar)
