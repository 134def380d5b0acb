"""Reads a list of messages, with the times, usage and error flags that they carry."""

from msgspec.structs import replace

from turnscope.errors import InputError
from turnscope.importers.drafts import ChatDraft, ending_fault, model_call
from turnscope.importers.values import TIME_KEYS, cost_usd, decoded, keyword, time_ns
from turnscope.providers import read_message, read_messages, read_reply
from turnscope.providers.fields import Object, as_object, first, label, to_text
from turnscope.providers.messages import role_named, unwrap_langchain
from turnscope.providers.parts import is_part
from turnscope.records import Fault, Json, Message, ModelSpan, ToolSpan

_REPLY_KEYS = {
    *("usage", "usage_metadata", "usageMetadata", "response_metadata"),
    *("finish_reason", "stop_reason", "model", "cost", "cost_usd"),
}
_FLAG_KEYS = {"error", "is_error", "isError", "success", "status"}
_JSON_KEYS = ("tool_calls", "function_call", "usage", "usage_metadata", "response_metadata")
# A message with none of these needs no more than the providers' reader.
_EXTRA_KEYS = frozenset({*_REPLY_KEYS, *_FLAG_KEYS, *TIME_KEYS})
# These hold no content, so a message that has only them is truly empty.
_EMPTY_KEYS = {
    *_EXTRA_KEYS,
    *("role", "type", "id", "name", "index", "content", "parts", "source", "metadata", "extra"),
    *("tool_call_id", "call_id", "function", "provider_specific_fields", "encrypted_content"),
}
_PLAIN_ROLES = ("user", "assistant", "tool", "system")
_ERROR_KINDS = {"timeout": "timeout", "cancelled": "cancelled", "parsing": "bad_arguments"}


def is_message(value: Json) -> bool:
    """Whether a value is one item of a history, in any shape, and no document of its own."""
    if isinstance(value, list):
        return len(value) == 2 and role_named(value[0]) is not None
    if not isinstance(value, dict) or "messages" in value:
        return False
    keys = {key.strip().lower() for key in value}
    if "role" in keys or {"from", "value"} <= keys or {"kind", "parts"} <= keys:
        return "messages" not in keys
    return role_named(_unwrapped(value).get("type")) is not None or _is_item(value)


def _unwrapped(raw: Object) -> Object:
    """The fields of a message that LangChain serialized, however its type was typed."""
    if "data" in raw and role_named(kind := keyword(raw.get("type"))):
        raw = {**raw, "type": kind}
    return unwrap_langchain(raw)


def _is_item(raw: Object) -> bool:
    """Whether it is an item of the Responses API, which has no role."""
    kind = raw.get("type")
    return isinstance(kind, str) and (kind.endswith("_output") or is_part(raw))


def _is_bare_item(raw: Object) -> bool:
    """Whether a message is the Responses API's, and not Anthropic's whole reply."""
    return _EXTRA_KEYS.isdisjoint(raw.keys() - {"status"}) and raw.get("status") != "incomplete"


class MessageReader:
    """Adds raw messages to a chat. Each reply is a model call."""

    def __init__(self, chat: ChatDraft) -> None:
        self._chat = chat
        self._last_ns: int | None = None  # the time of the message before
        self._reply: ModelSpan | None = None  # if that was a reply

    def read(self, raws: list[Json]) -> None:
        """Read a history, or raise InputError."""
        items: list[Object] = []  # several may be one reply, so they are read together
        for raw in raws:
            raw = checked_message(raw)
            if "role" not in raw or (raw.get("type") == "message" and _is_bare_item(raw)):
                items.append(raw)
                continue
            if items:
                self._add(read_messages(items))
                items = []
            messages = _unblanked(read_message(raw), raw)
            if _EXTRA_KEYS.isdisjoint(raw):
                self._add(messages)
            else:
                self._add_detailed(messages, raw)
        self._add(read_messages(items))

    def _add(self, messages: tuple[Message, ...]) -> None:
        for message in messages:
            self._last_ns = self._reply = None
            if message.role == "assistant":
                self._chat.call(model_call(message))
            else:
                self._chat.add((message,))

    def _add_detailed(self, messages: tuple[Message, ...], raw: Object) -> None:
        at_ns = self.time_of(first(raw, *TIME_KEYS))
        for message in messages:
            if message.role == "assistant":
                self.add_reply(_described_call(message, raw), at_ns)
            else:
                is_flagged = message.role == "tool" and raw["role"] == "tool"
                self.add_other(flagged(message, raw) if is_flagged else message, at_ns)

    def time_of(self, value: Json) -> int | None:
        """Read a time, and leave a note if it cannot be read."""
        at_ns = time_ns(value)
        if at_ns is None and value:
            self._chat.run.notes.append(
                "a time was left out: write it as ISO 8601, or as seconds since the epoch"
            )
        return at_ns

    def add_reply(self, span: ModelSpan, at_ns: int | None) -> None:
        """Add a call that replied at `at_ns`. It began with the message before it, if known."""
        if at_ns and self._last_ns and self._last_ns < at_ns:
            span.start_ns, span.end_ns = self._last_ns, at_ns
        else:
            span.start_ns = at_ns
        self._chat.call(span)
        self._reply = span
        self._passed(at_ns)

    def add_other(self, message: Message, at_ns: int | None) -> None:
        """Add a message that is no reply. A lone call's result tells how long the tool took."""
        asks = self._reply.output[0].tool_calls if self._reply and self._reply.output else ()
        began_ns = self._last_ns
        if message.role == "tool" and len(asks) == 1 and at_ns and began_ns and began_ns < at_ns:
            span = ToolSpan("", asks[0].name, None, began_ns, at_ns, call_id=asks[0].id)
            self._chat.run.add(span, self._chat.agent)
        self._chat.add((message,))
        self._reply = None
        self._passed(at_ns)

    def _passed(self, at_ns: int | None) -> None:
        self._last_ns = at_ns
        if at_ns:
            agent = self._chat.agent
            agent.start_ns = min(agent.start_ns or at_ns, at_ns)
            agent.end_ns = max(agent.end_ns or at_ns, at_ns)


def checked_message(raw: Json) -> Object:
    """A message as an object whose role, if it needs one, is one of the four."""
    if type(raw) is not dict or raw.get("role") not in _PLAIN_ROLES:
        raw = _with_plain_role(decoded(raw))
    for key in _JSON_KEYS:
        if type(raw.get(key)) is str:
            raw = {**raw, key: decoded(raw[key])}
    if type(calls := raw.get("tool_calls")) is str and calls.strip() not in ("", "null"):
        raise InputError("a message's `tool_calls` is text that is not JSON")
    return as_object(raw)


def _with_plain_role(raw: Json) -> Object:
    if isinstance(raw, list) and len(raw) == 2 and isinstance(raw[0], str):
        raw = {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, dict):
        raise InputError("a message must be an object with a `role`")
    raw = {key.strip().lower() if key[:1].isupper() else key.strip(): it for key, it in raw.items()}
    if raw.get("type") == "chat" and "data" in raw:  # LangChain's message of any role
        raw = as_object(raw["data"])
    raw = _unwrapped(raw)
    name = raw.get("role")
    if name is None:
        if _is_item(raw):
            return {key: value for key, value in raw.items() if key != "role"}
        name = raw.get("type")
    if name is None:
        raise InputError("a message has no `role`")
    if (role := role_named(keyword(name))) is None:
        raise InputError(
            f"the role {to_text(name)[:40]!r} is unknown; use system, user, assistant or tool"
        )
    # Older LangChain has a provider's tool calls only here.
    more = as_object(raw.get("additional_kwargs"))
    lifted = {key: value for key, value in more.items() if not raw.get(key)}
    if raw.get("invalid_tool_calls"):
        lifted.pop("tool_calls", None)
    return {**raw, **lifted, "additional_kwargs": None, "role": role}


def _unblanked(messages: tuple[Message, ...], raw: Object) -> tuple[Message, ...]:
    """Keep a message whose content is under a key that we do not know, as its JSON."""
    if len(messages) != 1:
        return messages
    (message,) = messages
    if message.content or message.tool_calls or message.reasoning:
        return messages
    unread = {key: value for key, value in raw.items() if value and key not in _EMPTY_KEYS}
    return (replace(message, content=to_text(unread)),) if unread else messages


def _described_call(reply: Message, raw: Object) -> ModelSpan:
    span = model_call()
    described = {key: raw[key] for key in _REPLY_KEYS if key in raw}
    if raw.get("status") == "incomplete":
        described.setdefault("finish_reason", "incomplete")
    for key in described.keys() & {"finish_reason", "stop_reason"}:
        described[key] = keyword(described[key])
    read_reply({**described, "content": ""}, span)
    span.output = (reply,)
    span.cost_usd = cost_usd(first(raw, "cost_usd", "cost"))
    if error := raw.get("error"):
        span.fault = ending_fault("model_error", error)
    return span


def flagged(result: Message, raw: Object) -> Message:
    """Mark a tool's result as an error, if the message that held it says so."""
    error = raw.get("error")
    flag = first(raw, "is_error", "isError")
    if keyword(error) in ("false", "0", "none", "null"):
        error = None
    has_failed = (
        error
        or keyword(flag) in ("true", "1")
        or keyword(raw.get("success")) in ("false", "0")
        or keyword(raw.get("status")) in ("error", "failed", "failure")
    )
    if not has_failed:
        return result
    fault = ending_fault("tool_error", error)
    content = result.content or fault.message
    kind = _ERROR_KINDS.get(label(fault.type) or "", "tool_error")
    code = None if fault.type in (kind, "unknown") else fault.type
    if not fault.message:
        return replace(result, fault=Fault(kind, content))
    return replace(result, content=content, fault=Fault(kind, fault.message, code))
