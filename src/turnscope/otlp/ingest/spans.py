"""Turns a span of any dialect into our records."""

from xxhash import xxh3_64_hexdigest

from turnscope.display import as_text
from turnscope.otlp.ingest import dialects, flattened
from turnscope.otlp.ingest.billing import note_omissions
from turnscope.otlp.ingest.kinds import is_graph_step, is_vercel_run, kind_of
from turnscope.otlp.ingest.model_calls import ModelCallReader, recover_dropped
from turnscope.otlp.ingest.retrievals import is_retriever, read_retrieval
from turnscope.otlp.ingest.usage import take_cost, take_usage
from turnscope.otlp.ingest.values import Attributes, Names, count, decoded, label, mapping
from turnscope.otlp.ingest.wire import WireSpan
from turnscope.records import (
    AgentSpan,
    AnySpan,
    Fault,
    Json,
    Message,
    ModelSpan,
    OtherSpan,
    ToolCall,
    ToolSpan,
    Usage,
)
from turnscope.records.findings import CONTENT_SWITCH

# Marks a model span that stands for the usage which an agent's or a tool's span reports. It counts
# only if no real model call under that span does.
STAND_IN = "turnscope.stand_in"

_AGENT_NAME = Names(
    "gen_ai.agent.name",
    "agent.name",
    "agent_name",
    "gen_ai.workflow.name",
    "traceloop.entity.name",
    "ai.telemetry.functionId",
)
_TOOL_NAME = Names("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_ID = Names("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_ARGUMENTS = Names(
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "input.value",
    "gen_ai.task.input",
    "ai.prompt",
    "gen_ai.input.messages",
)
_RESULT = Names(
    "gen_ai.tool.call.result",
    "tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "gcp.vertex.agent.tool_response",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "output.value",
    "gen_ai.task.output",
    "final_result",
    "ai.response.text",
    "ai.response.object",
    "gen_ai.output.messages",
)
_MAX_TURNS = Names("smolagents.max_steps", "ai.settings.maxSteps")
_RUN_MODEL = Names("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
# These describe, or repeat, what the fields and the model calls hold.
_REDUNDANT = Names(
    "input.mime_type", "output.mime_type", "pydantic_ai.all_messages", "all_messages_events"
)
# What a span's type says already.
_DECLARATIONS = Names("openinference.span.kind", "gen_ai.operation.name", "logfire.json_schema")

_FAULT_KINDS = {ModelSpan: "model_error", ToolSpan: "tool_error"}
# What frameworks raise to pause a run or to hand it over.
_CONTROL_FLOW = (
    *("GraphInterrupt", "NodeInterrupt", "ParentCommand"),
    *("ApprovalRequired", "CallDeferred"),
)
_TRACEBACK = "Traceback (most recent call last)"


class SpanReader:
    """Reads spans. It is quickest given each trace's spans together, in order of start."""

    def __init__(self, control_flow: tuple[type[BaseException], ...] = ()) -> None:
        self._calls = ModelCallReader()
        self._pauses = {*_CONTROL_FLOW, *(kind.__name__ for kind in control_flow)}

    def read(self, wire: WireSpan) -> list[AnySpan]:
        """The span's record, then its stand-in if it has one. `wire` is left as it was."""
        kind = kind_of(wire)
        lists, attributes = flattened.take_lists(wire.attributes)
        is_retrieval = kind == "other" and is_retriever(attributes)
        usage = None if is_retrieval else take_usage(attributes)
        span: AnySpan
        if kind == "model" or (kind == "other" and usage):
            span = ModelSpan(wire.id, wire.name, usage=usage, cost_usd=take_cost(attributes))
        elif kind == "other":
            span = OtherSpan(wire.id, wire.name)
        else:
            span = (ToolSpan if kind == "tool" else AgentSpan)(wire.id, wire.name)
        span.parent_id, span.start_ns, span.end_ns = wire.parent_id, wire.start_ns, wire.end_ns
        span.events = wire.events
        self._read_fault(span, wire, attributes)

        spans: list[AnySpan] = [span]
        if isinstance(span, ModelSpan):
            span.added = wire.sent
            if wire.dropped_attributes:
                recover_dropped(span, attributes, lists)
            self._calls.read(span, attributes, lists)
            note_omissions(span, wire.attributes)
            if span.response_id:  # tells two instrumentations of one call from a reused id
                attributes["otel.scope.name"] = wire.scope
        elif is_retrieval:
            read_retrieval(attributes)
        elif isinstance(span, OtherSpan):
            if is_graph_step(attributes):
                _ARGUMENTS.take(attributes)  # the graph's whole state, at every step
            elif dialects.is_helper(wire) and attributes.get("openinference.span.kind") == "LLM":
                _ARGUMENTS.take(attributes)  # both are the next call's request
                _RESULT.take(attributes)
        else:
            if isinstance(span, ToolSpan):
                _read_tool(span, attributes)
            else:
                _read_agent(span, attributes)
            if usage and not is_vercel_run(wire):
                spans.append(_stand_in(span, usage, attributes))
        is_unmarked = not (span.fault or span.shed)
        if isinstance(span, ModelSpan | ToolSpan) and is_unmarked and _drop_blanks(span):
            attributes[CONTENT_SWITCH] = dialects.dialect_of(wire).content_switch
        if kind != "other":
            _DECLARATIONS.take(attributes)
        if wire.dropped_attributes:
            attributes["otel.dropped_attributes_count"] = wire.dropped_attributes
        if wire.links:
            attributes["links"] = [{"trace_id": it[0], "span_id": it[1]} for it in wire.links]
        span.attributes = attributes or None
        return spans

    def _read_fault(self, span: AnySpan, wire: WireSpan, attributes: Attributes) -> None:
        code = label(attributes.get("error.type"))
        failed = attributes.get("langfuse.observation.level") == "ERROR"
        if not (wire.error or code or failed or attributes.get("gen_ai.tool.status") == "error"):
            return
        raised = [event for event in span.events if event.name == "exception"][-1:]
        details = (raised[0].attributes if raised else None) or {}
        status = wire.status_message or label(attributes.get("langfuse.observation.status_message"))
        message, found, stack = (status or "").partition(_TRACEBACK)
        exception = label(details.get("exception.type")) or code
        exception = exception and exception.rpartition(".")[2]
        span.events = tuple(event for event in span.events if event not in raised)
        if exception in self._pauses:
            span.status = "paused"
            return
        span.fault = Fault(
            _FAULT_KINDS.get(type(span), "exception"),
            label(details.get("exception.message")) or message.strip() or status or "",
            exception,
            label(details.get("exception.stacktrace")) or found + stack or None,
        )


def _drop_blanks(span: ModelSpan | ToolSpan) -> bool:
    """Whether a call has no content. If so, what stood in for that must not be judged."""
    is_blank = dialects.has_no_content
    if isinstance(span, ToolSpan):
        if span.result == "" or not (is_blank(span.result) and is_blank(span.arguments or None)):
            return False
        span.arguments = span.result = None
        return True
    for message in (*span.output, *span.added[-1:], *span.added[:2]):
        arguments = [call.arguments or None for call in message.tool_calls]
        if not (is_blank(message.content) and all(map(is_blank, arguments))):
            return False
    span.added = ()
    span.output = tuple(
        Message(
            it.role, tool_calls=tuple(ToolCall(ask.name, None, ask.id) for ask in it.tool_calls)
        )
        for it in span.output
        if it.tool_calls
    )
    return True


def _read_agent(span: AgentSpan, attributes: Attributes) -> None:
    name = _AGENT_NAME.take_text(attributes) or span.name.removeprefix("invoke_agent ")
    span.name = dialects.agent_name(name) or "unnamed"
    span.max_turns = count(_MAX_TURNS.find(attributes))
    _read_call(span, attributes)


def _read_tool(span: ToolSpan, attributes: Attributes) -> None:
    span.name = _TOOL_NAME.take_text(attributes) or span.name.removeprefix("execute_tool ")
    if "mcp.method.name" in attributes:  # its span is named for the method, and then the tool
        span.name = span.name.rpartition("tools/call ")[2]
    _read_call(span, attributes)
    span.call_id = _CALL_ID.take_text(attributes) or label(
        mapping(attributes.get("metadata")).get("lc_tool_call_id")
    )
    span.result, envelope = dialects.opened_result(span.result)
    span.call_id = span.call_id or label(envelope.get("tool_call_id"))
    if not span.fault and (envelope.get("status") == "error" or envelope.get("is_error") is True):
        span.fault = Fault("tool_error", as_text(span.result))
    if span.fault and not span.fault.message and span.result is not None:
        span.fault.message = as_text(span.result)


def _read_call(span: AgentSpan | ToolSpan, attributes: Attributes) -> None:
    arguments, result = _ARGUMENTS.take(attributes), _RESULT.take(attributes)
    _REDUNDANT.take(attributes)
    others = []
    for event in span.events:  # as Strands reports them
        fields = event.attributes or {}
        if event.name in ("gen_ai.tool.message", "gen_ai.user.message") and arguments is None:
            arguments = fields.get("content")
        elif event.name == "gen_ai.choice" and result is None:
            result = fields.get("message")
        else:
            others.append(event)
    span.events = tuple(others)
    # A result stays the text that the model is then sent, which the store keeps once for both.
    is_quoted = isinstance(result, str) and result.startswith('"')
    span.arguments = _unpacked(decoded(arguments))
    span.result = decoded(result) if is_quoted else result
    match _opened(span.result, "kwargs"):
        case {"output": output, "kwargs": _}:  # OpenLLMetry's for LangChain
            span.result = output


def _opened(result: Json, key: str) -> Json:
    """Decode a result only if it could be an envelope with this key."""
    return decoded(result) if isinstance(result, str) and f'"{key}"' in result else result


def _unpacked(arguments: Json) -> Json:
    """Take a call's arguments out of the envelope that a decorator put them in."""
    match arguments:
        case {"args": [], "kwargs": dict(named)} | {"args": [dict(named)], "kwargs": _}:
            return {**named, **mapping(arguments["kwargs"])}
        case {"kwargs": dict(named), **rest} if not rest:
            return named
        case {"input_str": text}:
            return arguments.get("inputs") or decoded(text)
    return arguments


def _stand_in(span: AnySpan, usage: Usage, attributes: Attributes) -> ModelSpan:
    return ModelSpan(
        xxh3_64_hexdigest(span.id.encode()),
        span.name,
        span.id,
        span.start_ns,
        span.end_ns,
        attributes={STAND_IN: True},
        model=_RUN_MODEL.find_text(attributes),
        usage=usage,
        cost_usd=take_cost(attributes),
    )
