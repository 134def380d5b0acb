"""One recorded call, described in the GenAI conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import msgspec
from xxhash import xxh3_64_hexdigest

from turnscope.otlp import attributes as names
from turnscope.records import AgentSpan, AnySpan, Event, Fault, Json, ModelSpan, ToolSpan

# Fields that travel as the span's own, or as content. The others go in its record attribute.
_CARRIED_APART: dict[str, Json] = {
    **dict.fromkeys(("start_ns", "end_ns", "attributes", "arguments", "result")),
    **dict.fromkeys(("tools", "parameters")),
    **dict.fromkeys(("events", "added", "output"), ()),
}
_BLANKS = {
    kind: {name: blank for name, blank in _CARRIED_APART.items() if name in kind.__struct_fields__}
    for kind in get_args(AnySpan)
}


@dataclass(slots=True)
class SpanDraft:
    """A span to export. Its `content` may be cut to fit, and its `labels` never are."""

    id: str
    name: str
    parent_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    labels: dict[str, Json] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    error: str | None = None
    is_client: bool = False

    def label(self, values: Mapping[str, Json]) -> None:
        """Add the labels that are known."""
        labels = self.labels
        for name, value in values.items():
            if value is not None:
                labels[name] = value

    def fail(self, fault: Fault) -> None:
        """Give the span error status."""
        self.error = fault.message or fault.type or fault.kind
        self.labels[names.ERROR_TYPE] = fault.type or fault.kind
        if names.TOOL_RESULT in self.content:
            self.content[names.ERROR_RESULT] = self.content.pop(names.TOOL_RESULT)

    def note(self, name: str, attributes: Mapping[str, Json], time_ns: int | None = None) -> None:
        """Add an event of our own."""
        self.events.append(Event(name, time_ns, {**known(attributes), names.INFERRED: True}))


def known(values: Mapping[str, Json]) -> dict[str, Json]:
    """Leave out what is None."""
    return {key: value for key, value in values.items() if value is not None}


def inferred_id(*identity: object) -> str:
    """The id of a span that has no record of its own."""
    return xxh3_64_hexdigest(msgspec.json.encode(identity))


def turn_id(first_call_id: str) -> str:
    """The id of a turn's span. A live one needs it as the turn begins."""
    return inferred_id("turn", first_call_id)


def describe(span: AnySpan, tools_sent: set[str]) -> SpanDraft:
    """Describe a span. A tool list is written out only if its digest is not in `tools_sent`."""
    draft = SpanDraft(span.id, span.name or "span", span.parent_id, span.start_ns, span.end_ns)
    draft.labels[names.SPAN_RECORD] = _small_fields(span)
    if span.attributes:
        draft.content.update(_foreign(span.attributes))
    for event in span.events:
        untimed = {names.UNTIMED: "both"} if event.time_ns is None else {}
        draft.events.append(Event(event.name, event.time_ns, _foreign(event.attributes) | untimed))

    if isinstance(span, AgentSpan):
        describe_agent(draft, span.name)
        draft.content |= known(
            {names.AGENT_ARGUMENTS: span.arguments, names.AGENT_RESULT: span.result}
        )
    elif isinstance(span, ToolSpan):
        describe_tool(draft, span.name, span.call_id, span.arguments, span.result)
    elif isinstance(span, ModelSpan):
        _describe_model(draft, span, tools_sent)
    else:
        draft.labels[names.ROLE] = "other"

    if fault := span.fault:
        draft.fail(fault)
        draft.content[names.ERROR_MESSAGE] = fault.message
        if fault.stack is not None:
            raised = {
                names.EXCEPTION_TYPE: fault.type,
                names.EXCEPTION_MESSAGE: fault.message,
                names.EXCEPTION_STACK: fault.stack,
            }
            draft.note(names.EXCEPTION_EVENT, raised)
    return draft


def describe_agent(draft: SpanDraft, agent: str) -> None:
    """Make `draft` a run of an agent."""
    draft.name = f"invoke_agent {agent}"
    draft.label({names.ROLE: "agent", names.OPERATION: "invoke_agent", names.AGENT_NAME: agent})


def describe_tool(
    draft: SpanDraft, tool: str, call_id: str | None, arguments: Json, result: Json
) -> None:
    """Make `draft` a tool call."""
    draft.name = f"execute_tool {tool}"
    draft.label(
        {
            names.ROLE: "tool",
            names.OPERATION: "execute_tool",
            names.TOOL_NAME: tool,
            names.TOOL_CALL_ID: call_id,
        }
    )
    draft.content |= known({names.TOOL_ARGUMENTS: arguments, names.TOOL_RESULT: result})


def _describe_model(draft: SpanDraft, span: ModelSpan, tools_sent: set[str]) -> None:
    draft.content |= known(
        {
            names.INPUT_MESSAGES: span.added or None,
            names.OUTPUT_MESSAGES: span.output or None,
            names.PARAMETERS: span.parameters,
        }
    )
    if span.tools is not None:
        digest = xxh3_64_hexdigest(msgspec.json.encode(span.tools))
        draft.labels[names.TOOLS_DIGEST] = digest
        if digest not in tools_sent:
            tools_sent.add(digest)
            draft.content[names.TOOL_DEFINITIONS] = span.tools

    if span.status == "stopped" and span.start_ns is None and not span.output:
        # The messages that follow a transcript's last reply: no model was called.
        draft.name = "last messages"
        draft.labels[names.ROLE] = "other"
        return

    model = span.request_model or span.model
    operation = "chat"
    if span.is_side_call:
        operation = "embeddings" if "embed" in f"{span.name} {model}".lower() else span.name
    reasons = span.finish_reasons or filter(None, [span.finish_reason])
    draft.name = f"{operation} {model}" if model else operation
    draft.is_client = True
    draft.label(
        {
            names.ROLE: "model",
            names.OPERATION: operation,
            names.PROVIDER: span.provider,
            names.REQUEST_MODEL: model,
            names.RESPONSE_MODEL: span.model,
            names.RESPONSE_ID: span.response_id,
            names.FINISH_REASONS: list(reasons) or None,
            names.FIRST_CHUNK: None if span.first_chunk_ns is None else span.first_chunk_ns / 1e9,
            names.KEPT_MESSAGES: span.kept,
            names.COST: span.cost_usd,
            names.COST_PARTIAL: span.cost_partial or None,
        }
    )
    if span.usage:
        draft.label({name: getattr(span.usage, count) for count, name in names.USAGE.items()})
    for parameter, value in (span.parameters or {}).items():
        if parameter in names.REQUEST and type(value) in (int, float) and abs(value) < 2**63:
            name = names.REQUEST[parameter]
            draft.labels[name] = int(value) if name in names.WHOLE_NUMBERS else float(value)


def _small_fields(span: AnySpan) -> dict[str, Json]:
    small = msgspec.structs.replace(span, **_BLANKS[type(span)])
    if span.fault:
        small.fault = msgspec.structs.replace(span.fault, message="", stack=None)
    record: dict[str, Json] = msgspec.to_builtins(small)
    del record["id"]
    return record


def _foreign(attributes: Mapping[str, Json] | None) -> dict[str, Json]:
    return {
        names.ORIGINAL_PREFIX + key if names.is_reserved(key) else key: value
        for key, value in (attributes or {}).items()
    }
