"""Writes the body of a request to a model, in each API that turnscope speaks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from turnscope.display import as_text
from turnscope.records import Json, Message, ModelSpan, ToolCall, ToolSpec

_ANTHROPIC_MAX_TOKENS = 4_096  # its API demands a limit


class ModelRequest(Struct):
    """What a model is asked. `parameters` go into the request as they are."""

    model: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    parameters: Mapping[str, Json] = {}


def recorded_api(span: ModelSpan) -> str | None:
    """The API that a recorded call went to, if anything shows that it was one of ours."""
    reply_id = span.response_id or ""
    if span.name == "responses" or reply_id.startswith("resp_"):
        return "responses"
    if span.name == "messages" or reply_id.startswith("msg_"):
        return "anthropic"
    is_chat = reply_id.startswith(("chatcmpl", "gen-")) or (
        span.name == "chat" and not span.attributes
    )
    return "openai" if is_chat else None


def chat_body(request: ModelRequest) -> dict[str, Json]:
    """For OpenAI's Chat Completions API, which most other hosts also speak."""
    messages = [_chat_message(it) for it in _linked(request.messages)]
    tools = [{"type": "function", "function": _tool(it, "parameters")} for it in request.tools]
    return _body(request, messages=messages, tools=tools)


def _chat_message(message: Message) -> dict[str, Json]:
    """One message in the shape of that API."""
    fields: dict[str, Json] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        fields["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        fields["content"] = message.content or None
        fields["tool_calls"] = [
            {"id": it.id, "type": "function", "function": _call(it)} for it in message.tool_calls
        ]
    return fields


def responses_body(request: ModelRequest) -> dict[str, Json]:
    """For OpenAI's Responses API, which is asked not to keep the exchange."""
    items: list[Json] = []
    for message in _linked(request.messages):
        if message.role == "tool":
            result = {"call_id": message.tool_call_id, "output": message.content}
            items.append({"type": "function_call_output", **result})
        elif message.content or not message.tool_calls:
            items.append({"role": message.role, "content": message.content})
        items += [
            {"type": "function_call", "call_id": it.id, **_call(it)} for it in message.tool_calls
        ]
    tools = [
        {"type": "function", "strict": False} | _tool(it, "parameters") for it in request.tools
    ]
    return _body(request, input=items, tools=tools) | {"store": False}


def anthropic_body(request: ModelRequest) -> dict[str, Json]:
    """For Anthropic's Messages API, where the user's side also carries the tools' results."""
    system = [it.content for it in takewhile(lambda it: it.role == "system", request.messages)]
    messages: list[Json] = []
    for message in _linked(request.messages[len(system) :]):
        role = "assistant" if message.role == "assistant" else "user"
        blocks = _anthropic_blocks(message)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    tools = [_tool(it, "input_schema") for it in request.tools]
    body = _body(request, system="\n\n".join(system), messages=messages, tools=tools)
    return {"max_tokens": _ANTHROPIC_MAX_TOKENS} | body


def _anthropic_blocks(message: Message) -> list[Json]:
    """One message's content in the shape of that API, which refuses an empty text."""
    if message.role == "tool":
        result = {"tool_use_id": _plain_id(message.tool_call_id), "content": message.content}
        is_flagged = message.fault and not message.fault.inferred and message.content
        return [{"type": "tool_result", **result, **({"is_error": True} if is_flagged else {})}]
    blocks: list[Json] = []
    if message.content.strip():
        blocks.append({"type": "text", "text": message.content})
    for call in message.tool_calls:
        given = call.arguments
        if not isinstance(given, dict):
            given = {"input": given} if given else {}
        use = {"id": _plain_id(call.id), "name": call.name, "input": given}
        blocks.append({"type": "tool_use", **use})
    return blocks


def _linked(messages: Sequence[Message]) -> Iterator[Message]:
    """Give each call and its result an id of their own, if theirs is missing or reused."""
    waiting: list[tuple[ToolCall, str]] = []  # each call as it was recorded, and its id now
    used: set[str | None] = {None, ""}
    for place, message in enumerate(messages):
        if message.tool_calls:
            waiting = []
            for number, call in enumerate(message.tool_calls):
                new_id = f"call_{place}_{number}" if call.id in used else str(call.id)
                used.add(new_id)
                waiting.append((call, new_id))
            calls = tuple(replace(call, id=new_id) for call, new_id in waiting)
            message = replace(message, tool_calls=calls)
        elif message.role == "tool":
            asked = [it for it in waiting if message.tool_call_id in (None, "", it[0].id)]
            if answered := [it for it in asked if it[0].name == message.name] or asked:
                message = replace(message, tool_call_id=answered[0][1])
                waiting.remove(answered[0])
            elif not message.tool_call_id:  # it answers a call that was written as text
                message = replace(message, role="user")
        yield message


def _body(request: ModelRequest, **parts: Json) -> dict[str, Json]:
    given = {name: part for name, part in parts.items() if part}
    return {**request.parameters, "model": request.model, **given}


def _call(call: ToolCall) -> dict[str, str]:
    arguments = {} if call.arguments is None else call.arguments
    return {"name": call.name, "arguments": as_text(arguments)}


def _tool(spec: ToolSpec, schema_key: str) -> dict[str, Json]:
    """Every tool goes as a function, so the provider has nothing that it could run."""
    described = {"description": spec.description} if spec.description else {}
    schema = spec.parameters or {"properties": {}}
    return {"name": spec.name, **described, schema_key: {"type": "object", **schema}}


def _plain_id(call_id: str | None) -> str:
    return re.sub(r"[^\w-]", "_", call_id or "", flags=re.ASCII)
