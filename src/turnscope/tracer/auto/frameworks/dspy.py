"""DSPy, which sends its requests through a transport of its own."""

from typing import Any

from turnscope.tracer.auto.adapters import Adapter
from turnscope.tracer.auto.framework_calls import RunStart, ToolStart, agents, tools
from turnscope.tracer.auto.http import plain_request, requests_in
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.wrapping.http_bodies import BodyReader

_TRANSPORTS = "dspy._vendor.lm15.transports"


def _run(module: Any, given: dict[str, Any]) -> RunStart:
    is_dspys_own = type(module).__module__.startswith("dspy.")
    name = None if is_dspys_own else type(module).__name__
    return RunStart(name, given, getattr(module, "max_iters", None))


def _tool(tool: Any, given: dict[str, Any]) -> ToolStart:
    return ToolStart(tool.name, given)


def _follow(call: ModelCall, response: Any) -> None:
    body = BodyReader(call, response.status, response.header)
    is_async = hasattr(response, "__aiter__")
    response._chunks = (body.async_pieces if is_async else body.pieces)(response._chunks)


ADAPTER = Adapter(
    "dspy",
    agents("dspy.primitives.module", "Module.__call__ Module.acall", _run, flat=True),
    tools("dspy.adapters.types.tool", "Tool.__call__ Tool.acall", _tool),
    requests_in(f"{_TRANSPORTS}._sync", "StdlibTransport.stream", plain_request, _follow),
    requests_in(f"{_TRANSPORTS}._async", "StdlibAsyncTransport._do_stream", plain_request, _follow),
)
