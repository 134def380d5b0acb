"""Traces a boto3 client of Bedrock, all of whose methods end in `_make_api_call`."""

import functools
from typing import Any

from turnscope.errors import warn_once
from turnscope.providers.faults import counted_retries
from turnscope.records import Json
from turnscope.tracer.capture.chunks import RawEvent
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.requests import SideCall, UnreadCall, open_request
from turnscope.tracer.capture.responses import decoded
from turnscope.tracer.wrapping.methods import Function
from turnscope.tracer.wrapping.results import settle
from turnscope.tracer.wrapping.streams import Watch, watched
from turnscope.tracer.wrapping.wrappers import same_kind

_INPUT_TOKENS_HEADER = "x-amzn-bedrock-input-token-count"
# What changes InvokeModel's price, and is sent beside its body.
_PRICED = ("serviceTier", "performanceConfigLatency", "guardrailIdentifier")
# The other Bedrock services, and the operations of theirs that run models.
_UNREAD = {
    "bedrock": ("CreateModelInvocationJob", "CreateModelCustomizationJob"),
    "bedrock-agent-runtime": ("Invoke", "RetrieveAndGenerate", "Rerank"),
}


def traced_call(make_call: Function) -> Function:
    """Trace a client's `_make_api_call`. Calls to other AWS services pass through."""
    return functools.wraps(make_call)(same_kind(make_call, _CallSite(), _settle))


class _CallSite:
    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        client, operation, fields = args
        service = client.meta.service_model
        if service.service_name != "bedrock-runtime":
            is_billed = operation.startswith(_UNREAD.get(service.service_name, ()))
            return UnreadCall(service.service_name, None, "aws.bedrock") if is_billed else None
        http = service.operation_model(operation).http
        path = http["requestUri"].replace("{modelId}", str(fields.get("modelId")))
        if isinstance(body := fields.get("body"), str | bytes):  # InvokeModel's is JSON
            sent = decoded(body)
            if isinstance(sent, dict):
                fields = sent | {name: fields[name] for name in _PRICED if name in fields}
        if call := open_request(client.meta.endpoint_url + path, fields, http["method"]):
            call.provider = "aws.bedrock"
        return call


def _settle(call: ModelCall, result: Any) -> Any:
    try:
        call.retries = counted_retries(result["ResponseMetadata"].get("RetryAttempts"))
        body = result.get("body")
        if isinstance(call, SideCall):
            tokens = result["ResponseMetadata"]["HTTPHeaders"].get(_INPUT_TOKENS_HEADER)
            call.finish({"usage": {"input_tokens": tokens}})
            return result
        if type(body).__module__ == "botocore.response":  # an async client's body is not read
            _follow_reading(call, body)
            return result
        if type(body).__name__.endswith("EventStream"):
            return result | {"body": watched(body, _ChunkWatch(call, makes_calls=False))}
    except Exception as error:
        warn_once("follow a stream", error)
    return settle(call, result)


class _ChunkWatch(Watch):
    """InvokeModel streams the model's own events, each as JSON in a wrapper."""

    def feed(self, item: Any) -> None:
        data = item.get("chunk", {}).get("bytes") if isinstance(item, dict) else None
        super().feed(item if data is None else RawEvent(data))


def _follow_reading(call: ModelCall, body: Any) -> None:
    """End the call when the caller has read the body."""
    read, watch, held = body.read, Watch(call, makes_calls=False), bytearray()

    def reading(amt: int | None = None) -> Json:
        piece = watch.run(read, (amt,))
        held.extend(piece)
        if amt is None or (amt and not piece):
            call.take_body(bytes(held))
            call.finish(None)
            held.clear()
        watch.left()
        return piece

    body.read = reading
    watch.left()  # so that it ends with its session, if it is never read to the end
