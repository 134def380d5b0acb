"""Reads what a model was sent and what it replied, in every dialect."""

from collections.abc import Callable
from itertools import chain

from msgspec.structs import replace

from turnscope.otlp.ingest import flattened
from turnscope.otlp.ingest.billing import read_span_billing
from turnscope.otlp.ingest.dialects import has_no_content
from turnscope.otlp.ingest.flattened import Items
from turnscope.otlp.ingest.values import Attributes, Names, amount, decoded, label, mapping
from turnscope.otlp.ingest.wire import WireSpan
from turnscope.providers import (
    finish_fault,
    read_message,
    read_messages,
    read_reply,
    read_system,
    read_tools,
)
from turnscope.providers.bodies import read_choices
from turnscope.providers.fields import as_object
from turnscope.providers.history import server_history
from turnscope.providers.hosted import joined
from turnscope.providers.hosts import LOCAL_SERVERS
from turnscope.records import Event, Json, Message, ModelSpan, ServerHistory, ToolSpec
from turnscope.records.history import shared_prefix

_ItemReader = Callable[[Json], tuple[Message, ...]]

_HISTORY = Names("gen_ai.input.messages", "ai.prompt.messages")
_SYSTEM = Names("gen_ai.system_instructions")
_REPLIES = Names("gen_ai.output.messages")
_TOOLS = Names("gen_ai.tool.definitions", "ai.prompt.tools")
# A whole request or response in the provider's own shape. It repeats the messages, if any.
_REQUEST = Names(
    "gcp.vertex.agent.llm_request",
    "langfuse.observation.input",
    "gen_ai.prompt",
    "request_data",
    "input.value",
    "llm.prompts",
    "traceloop.entity.input",
)
_RESPONSE = Names(
    "gcp.vertex.agent.llm_response",
    "langfuse.observation.output",
    "gen_ai.completion",
    "response_data",
    "output.value",
    "traceloop.entity.output",
)
_SENT = Names("messages", "contents", "input", "prompt")  # within a request
_REQUEST_MODEL = Names("gen_ai.request.model", "ai.model.id", "llm.request.model")
_MODEL = Names(
    "gen_ai.response.model",
    "ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
    "embedding.model_name",
)
_PROVIDER = Names(
    "gen_ai.provider.name", "llm.provider", "llm.system", "gen_ai.system", "ai.model.provider"
)
_RESPONSE_ID = Names("gen_ai.response.id", "ai.response.id")
_FINISH_REASON = Names(
    "anthropic.message.stop_reason",
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "ai.response.finishReason",
    "llm.finish_reason",
    "llm.response.finish_reason",
    "llm.response.stop_reason",
)
_PARAMETERS = Names("llm.invocation_parameters", "langfuse.observation.model.parameters")
_PRICED_PARAMETERS = ("service_tier", "speed", "inference_geo", "web_search_options")
_VERCEL_TEXT = Names("ai.response.text", "ai.response.object", "ai.result.text")
# These describe, or repeat on every call, what has been read.
_REDUNDANT = Names("input.mime_type", "output.mime_type", "model_request_parameters")

DETAILS_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role
    for role in ("system", "developer", "user", "assistant", "tool", "function")
}
CHOICE_EVENT = "gen_ai.choice"
_NUMBERED = ("gen_ai.prompt.", "gen_ai.completion.", "llm.input_messages.", "llm.output_messages.")


def has_messages(span: WireSpan) -> bool:
    """Whether a span carries any of its call's messages itself."""
    attributes = span.attributes
    return (
        any(not has_no_content(it.find(attributes)) for it in (_HISTORY, _REPLIES, _REQUEST))
        or any(it.content for it in span.sent)
        or any(key.startswith(_NUMBERED) and key.endswith(".content") for key in attributes)
        or any(it.name in (CHOICE_EVENT, *MESSAGE_EVENTS, *DETAILS_EVENTS) for it in span.events)
    )


def recover_dropped(span: ModelSpan, attributes: Attributes, lists: dict[str, Items]) -> None:
    """Any numbered list may have lost items. Go by the whole request and response, if they came."""
    is_numbered = bool(span.added or lists["input"] or lists["output"])
    lists["tools"] = {}
    if _SENT.find(mapping(_REQUEST.find(attributes))) and mapping(_RESPONSE.find(attributes)):
        span.added, lists["input"], lists["output"] = (), {}, {}
    else:
        span.shed = is_numbered


class ModelCallReader:
    """Fills in model spans. It remembers the last call, most of which the next one resends."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._read: list[tuple[Message, ...]] = []
        self._reader: _ItemReader = read_message
        self._raw_tools: Json = None
        self._tools: tuple[ToolSpec, ...] | None = None

    def read(self, span: ModelSpan, attributes: Attributes, lists: dict[str, Items]) -> None:
        """Move the call out of `attributes`, `lists` and the span's events, into its fields.

        A numbered input that has been read already is in `span.added`.
        """
        sent, choices = _take_events(span, attributes)
        request, response = _REQUEST.take(attributes), _RESPONSE.take(attributes)
        _REDUNDANT.take(attributes)
        parameters = _take_parameters(attributes, request)
        span.shed |= attributes.get("anthropic.content.truncated") is True
        span.request_model = _REQUEST_MODEL.take_text(attributes) or label(parameters.get("model"))
        span.provider = _PROVIDER.take_text(attributes)

        offered = parameters.pop("tools", None)
        tools = _TOOLS.take(attributes) or flattened.in_order(lists["tools"]) or offered
        if history := _HISTORY.take(attributes):
            span.added = self._listed_history(decoded(history))
        elif lists["input"]:
            span.added = self._history(flattened.in_order(lists["input"]), flattened.read_input)
        elif sent and not span.added:
            span.added = self._listed_history(sent)
        elif request and not span.added:
            span.added, offered = _read_request(decoded(request))
            tools = tools or offered
        prompt = _SYSTEM.take(attributes)
        system = () if prompt is None else read_system(decoded(prompt))
        if system and span.added[:1] != system:
            span.added = system + span.added
        span.system_expires = bool(system) and span.provider == "openai"  # as its `instructions` do
        span.tools = self._offered(tools)
        span.parameters = parameters or None

        choices = _take_choices(attributes, lists["output"]) or choices
        _read_response(span, choices, response)
        span.model = _MODEL.take_text(attributes) or span.model or span.request_model
        span.response_id = _RESPONSE_ID.take_text(attributes) or span.response_id
        span.finish_reason = _first(_FINISH_REASON.take(attributes)) or span.finish_reason
        span.fault = span.fault or finish_fault(span.finish_reason)
        span.server_history = server_history(span) or _implied_history(span)
        read_span_billing(span, attributes)
        if seconds := amount(attributes.pop("gen_ai.response.time_to_first_chunk", None)):
            span.first_chunk_ns = int(min(seconds, 1e6) * 1e9)
        elif ms := amount(attributes.pop("ai.response.msToFirstChunk", None)):
            span.first_chunk_ns = int(ms * 1e6)

    def _listed_history(self, raw: Json) -> tuple[Message, ...]:
        # Items with a type may be several that make one reply, and must be read together.
        if isinstance(raw, list) and not any("type" in as_object(item) for item in raw):
            return self._history(raw, read_message)
        return read_messages(raw)

    def _history(self, items: list[Json], read: _ItemReader) -> tuple[Message, ...]:
        kept = shared_prefix(self._items, items) if read is self._reader else 0
        self._read[kept:] = [read(item) for item in items[kept:]]
        self._items, self._reader = items, read
        return tuple(chain.from_iterable(self._read))

    def _offered(self, raw: Json) -> tuple[ToolSpec, ...] | None:
        if raw != self._raw_tools:
            listed = decoded(raw)
            specs = read_tools(list(map(_tool, listed))) if isinstance(listed, list) else ()
            # Against a list with cut-off entries, a real tool would look unknown.
            whole = isinstance(listed, list) and all(isinstance(_tool(it), dict) for it in listed)
            self._raw_tools, self._tools = raw, specs if specs and whole else None
        return self._tools


def _implied_history(span: ModelSpan) -> ServerHistory | None:
    """An API takes results without the calls that they answer only if it holds the history."""
    first = next((message for message in span.added if message.role != "system"), None)
    if span.fault or not (first and first.tool_call_id):
        return None
    has_replies = any(message.role == "assistant" for message in span.added)
    return None if has_replies else ServerHistory(first.tool_call_id)


def _tool(raw: Json) -> Json:
    tool = decoded(raw)
    if isinstance(tool, dict) and "json_schema" in tool:
        return decoded(tool["json_schema"])
    if isinstance(tool, dict) and isinstance(tool.get("parameters"), str):
        return {**tool, "parameters": decoded(tool["parameters"])}
    return tool


def _take_parameters(attributes: Attributes, request: Json) -> dict[str, Json]:
    if listed := mapping(_PARAMETERS.take(attributes)):
        parameters = dict(listed)
    else:
        asked = mapping(request)
        parameters = {name: asked.get(name) for name in _PRICED_PARAMETERS}
    for key in [key for key in attributes if key.startswith("gen_ai.request.")]:
        if key != "gen_ai.request.model":
            parameters[key.removeprefix("gen_ai.request.")] = attributes.pop(key)
    return {name: value for name, value in parameters.items() if value is not None}


def _take_events(span: ModelSpan, attributes: Attributes) -> tuple[list[Json], list[Json]]:
    """Take the messages sent and the choices that the older conventions put in events."""
    events = list(span.events)
    if isinstance(inline := decoded(attributes.get("events")), list):  # Logfire's older form
        del attributes["events"]
        events += [Event(str(mapping(it).get("event.name")), None, mapping(it)) for it in inline]
    sent, others = [], []
    choices: list[Json] = []
    for event in events:
        fields = event.attributes or {}
        fields = {**fields, **mapping(fields.get("gen_ai.event.content"))}
        if event.name in DETAILS_EVENTS:
            attributes.update(fields)
        elif role := MESSAGE_EVENTS.get(event.name):
            sent.append(_event_message(fields, role))
        elif event.name == CHOICE_EVENT:
            _add_choice(choices, fields)
        else:
            others.append(event)
    span.events = tuple(others)
    return sent, choices


def _add_choice(choices: list[Json], fields: Attributes) -> None:
    message = decoded(fields.get("message"))
    if isinstance(message, dict):
        body = {"tool_calls": fields.get("tool_calls"), **message}
    else:
        body = fields if message is None else {**fields, "content": message}
    choice = {**_event_message(body, "assistant"), "finish_reason": fields.get("finish_reason")}
    # Google's instrumentation logs each chunk of a stream as a choice.
    if choices and "parts" in choices[-1] and not choices[-1]["finish_reason"]:
        parts = choices.pop()["parts"]
        for part in choice.get("parts", ()):
            if parts and _is_text_of_a_kind(parts[-1], part):
                part = {**part, "text": parts.pop()["text"] + part["text"]}
            parts.append(part)
        choice = {"role": "assistant", "parts": parts, "finish_reason": choice["finish_reason"]}
    choices.append(choice)


def _is_text_of_a_kind(first: Json, second: Json) -> bool:
    first, second = mapping(first), mapping(second)
    is_text = isinstance(first.get("text"), str) and isinstance(second.get("text"), str)
    return is_text and first.get("thought") == second.get("thought")


def _event_message(fields: Attributes, role: str) -> dict[str, Json]:
    content = fields.get("content", fields.get("parts"))
    match content:
        case {"parts": list(parts)}:  # Google's Content, which has the true role
            return {"role": mapping(content).get("role") or role, "parts": list(parts)}
    parts = decoded(content)
    return {
        "role": role,
        "content": parts if isinstance(parts, list) else content,
        "tool_calls": decoded(fields.get("tool_calls")),
        "tool_call_id": fields.get("id") if role == "tool" else None,
    }


def _read_request(request: Json) -> tuple[tuple[Message, ...], Json]:
    """The messages and the tools of a request as the provider took it."""
    if isinstance(request, list):  # Langfuse lists LangChain's tools among the messages
        tools = [item["content"] for item in request if _is_definition(item)]
        return read_messages([item for item in request if not _is_definition(item)]), tools
    if not isinstance(request, dict):
        return read_messages(request), None
    config = mapping(request.get("config"))
    history = _SENT.find(request)
    if isinstance(history, list) and len(history) == 1 and isinstance(history[0], list):
        history = history[0]  # LangChain's batch of one
    system = Names("system", "instructions").find(request) or config.get("system_instruction")
    messages = read_messages((request or None) if history is None else history)
    return read_system(system) + messages, request.get("tools") or config.get("tools")


def _is_definition(item: Json) -> bool:
    match item:
        case {"role": "tool", "content": {"function": _} | {"input_schema": _} | {"parameters": _}}:
            return "tool_call_id" not in item
    return False


def _take_choices(attributes: Attributes, numbered: Items) -> list[Json]:
    text, calls = _VERCEL_TEXT.take(attributes), attributes.pop("ai.response.toolCalls", None)
    if replies := decoded(_REPLIES.take(attributes)):
        listed = replies if isinstance(replies, list) else [replies]
        return [it if isinstance(it, dict) else {"content": it} for it in listed]
    if text or calls:
        reasoning = attributes.pop("ai.response.reasoning", None)
        return [{"content": text, "tool_calls": decoded(calls), "reasoning": reasoning}]
    return [
        {**flattened.as_message(fields, "assistant"), "finish_reason": fields.get("finish_reason")}
        for fields in flattened.in_order(numbered)
    ]


def _read_response(span: ModelSpan, choices: list[Json], response: Json) -> None:
    """The span's own usage stands, and its choices say more than a dump of the response."""
    usage, cost_usd = span.usage, span.cost_usd
    if not choices and response:
        read_reply(_unwrapped(response), span)
    elif choices:
        dump = ModelSpan("", "")
        if isinstance(response, str) and ("_reason" in response or "usage" in response):
            # OpenInference keeps the finish reason, the bill and hosted calls nowhere else.
            read_reply(_unwrapped(response), dump)
            span.finish_reason = dump.finish_reason
        read_choices(choices, span)
        span.output = _as_one_reply(span.output)
        if len(span.output) == 1:
            span.finish_reasons = ()
        _complete_from(dump, span)
    if usage and span.usage and not usage.cache_write_1h_tokens:
        usage.cache_write_1h_tokens = span.usage.cache_write_1h_tokens
    span.usage = usage or span.usage
    span.cost_usd = span.cost_usd if cost_usd is None else cost_usd


def _complete_from(dump: ModelSpan, span: ModelSpan) -> None:
    span.usage, span.cost_usd, span.billing = dump.usage, dump.cost_usd, dump.billing
    span.response_id = span.response_id or dump.response_id
    span.server_history = dump.server_history
    if dump.provider in LOCAL_SERVERS:
        span.provider = dump.provider
    if dump.output and span.output and (hosted := dump.output[0].hosted_calls):
        ids = {call.id for call in hosted if call.id}
        asked = tuple(call for call in span.output[0].tool_calls if call.id not in ids)
        span.output = (
            replace(span.output[0], tool_calls=asked, hosted_calls=hosted),
            *span.output[1:],
        )


def _unwrapped(response: Json) -> Json:
    reply = decoded(response)
    match reply:
        case {"generations": [[{"message": message}, *_], *_]}:  # LangChain
            return message
        case {"content": {"parts": _}}:  # Google's ADK
            return {**reply, "candidates": [reply]}
        case [{"role": _}, *_] if "type" not in reply[0]:
            return _as_response(reply)
    return reply


def _as_response(messages: list[Json]) -> dict[str, Json]:
    reasons = (mapping(message).get("finish_reason") for message in messages)
    pairs = zip(messages, reasons, strict=True)
    return {"choices": [{"message": it, "finish_reason": reason} for it, reason in pairs]}


def _as_one_reply(output: tuple[Message, ...]) -> tuple[Message, ...]:
    """Instrumentations list the items of one Responses reply as if each were a choice."""
    calls = tuple(call for message in output for call in message.tool_calls)
    texts = [message.content for message in output if message.content]
    if len(output) < 2 or len(texts) > 1:
        return output
    reasoning = "\n".join(message.reasoning for message in output if message.reasoning)
    hosted = joined(call for message in output for call in message.hosted_calls)
    return (
        Message(
            "assistant", "".join(texts), calls, reasoning=reasoning or None, hosted_calls=hosted
        ),
    )


def _first(reasons: Json) -> str | None:
    reasons = decoded(reasons)
    return label(reasons[0] if isinstance(reasons, list) and reasons else reasons)
