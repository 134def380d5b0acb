"""Messages and tool lists in the GenAI conventions' JSON, and back without loss.

`providers` reads anyone's messages, and has to guess. These two directions are exact, and
carry the faults that were stamped before redaction.
"""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field

from turnscope.display import as_text
from turnscope.otlp.export.values import shorten
from turnscope.records import Fault, HostedCall, Json, Message, ToolCall, ToolSpec

_FAULT = "turnscope.fault"


class _Text(Struct, tag="text"):
    content: str


class _Reasoning(Struct, tag="reasoning"):
    content: str


class _Call(Struct, tag="tool_call", omit_defaults=True):
    name: str
    id: str | None = None
    arguments: Json = None
    fault: Fault | None = field(default=None, name=_FAULT)
    namespace: str | None = None


class _HostedBody(Struct, omit_defaults=True):
    type: str
    arguments: Json = None
    result: str | None = None


class _Hosted(Struct, tag="server_tool_call", omit_defaults=True):
    name: str
    server_tool_call: _HostedBody
    id: str | None = None
    fault: Fault | None = field(default=None, name=_FAULT)


class _Response(Struct, tag="tool_call_response", omit_defaults=True):
    response: str
    id: str | None = None


_Part = _Text | _Reasoning | _Call | _Hosted | _Response


class _Message(Struct, omit_defaults=True):
    role: str
    parts: list[_Part]
    name: str | None = None
    finish_reason: str | None = None
    fault: Fault | None = field(default=None, name=_FAULT)
    is_summary: bool = field(default=False, name="turnscope.is_summary")
    adds_tools: bool = field(default=False, name="turnscope.adds_tools")


class _Tool(Struct, tag="function", omit_defaults=True):
    name: str
    description: str | None = None
    parameters: Json = None
    namespace: str | None = None


def write_messages(
    messages: Iterable[Message], limit: int | None, finish_reasons: Iterable[str] = ()
) -> Json:
    """Return what encodes as the conventions' list, with each text cut to `limit` characters."""
    reasons = iter(finish_reasons)
    return [
        _Message(
            m.role,
            _parts(m, limit),
            m.name,
            next(reasons, None) or None,
            m.fault and _short(m.fault, limit),
            m.is_summary,
            m.adds_tools,
        )
        for m in messages
    ]


def read_messages(value: Json, role: str) -> tuple[Message, ...]:
    """Undo `write_messages`. What a backend has cut off becomes one message of `role`."""
    if value is None:
        return ()
    try:
        return tuple(map(_message, msgspec.convert(value, list[_Message])))
    except msgspec.ValidationError:
        return (Message(role, as_text(value)),)


def write_tools(tools: Iterable[ToolSpec], limit: int | None) -> Json:
    """The same for their tool definitions."""
    return [
        _Tool(t.name, shorten(t.description, limit), shorten(t.parameters, limit), t.namespace)
        for t in tools
    ]


def read_tools(value: Json) -> tuple[ToolSpec, ...] | None:
    """Undo `write_tools`. None if a backend has cut them off."""
    try:
        tools = msgspec.convert(value, list[_Tool])
    except msgspec.ValidationError:
        return None
    return tuple(
        ToolSpec(it.name, it.description, it.parameters, namespace=it.namespace) for it in tools
    )


def _parts(message: Message, limit: int | None) -> list[_Part]:
    parts: list[_Part] = []
    if message.reasoning is not None:
        parts.append(_Reasoning(shorten(message.reasoning, limit)))
    for hosted in message.hosted_calls:
        body = _HostedBody(
            hosted.name, shorten(hosted.arguments, limit), shorten(hosted.result, limit)
        )
        parts.append(_Hosted(hosted.name, body, hosted.id, _short(hosted.fault, limit)))
    if message.role == "tool" or message.tool_call_id is not None:
        parts.append(_Response(shorten(message.content, limit), message.tool_call_id))
    elif message.content:
        parts.append(_Text(shorten(message.content, limit)))
    for call in message.tool_calls:
        arguments = shorten(call.arguments, limit)
        parts.append(
            _Call(call.name, call.id, arguments, _short(call.fault, limit), call.namespace)
        )
    return parts


def _short(fault: Fault | None, limit: int | None) -> Fault | None:
    if fault is None:
        return None
    return msgspec.structs.replace(
        fault, message=shorten(fault.message, limit), stack=shorten(fault.stack, limit)
    )


def _message(written: _Message) -> Message:
    message = Message(
        written.role,
        name=written.name,
        fault=written.fault,
        is_summary=written.is_summary,
        adds_tools=written.adds_tools,
    )
    calls, hosted = [], []
    for part in written.parts:
        match part:
            case _Text():
                message.content = part.content
            case _Reasoning():
                message.reasoning = part.content
            case _Response():
                message.content, message.tool_call_id = part.response, part.id
            case _Call():
                calls.append(
                    ToolCall(part.name, part.arguments, part.id, part.fault, part.namespace)
                )
            case _Hosted(server_tool_call=body):
                hosted.append(
                    HostedCall(part.name, body.arguments, part.id, body.result, part.fault)
                )
    message.tool_calls, message.hosted_calls = tuple(calls), tuple(hosted)
    return message
