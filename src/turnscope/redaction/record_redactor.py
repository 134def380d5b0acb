"""Goes through the fields of a record, and gives each its treatment."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from itertools import compress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from turnscope.records import AgentSpan, Json, Message, ToolCall, ToolSpan
from turnscope.redaction.content import NO_NAMES, Content, Tools
from turnscope.redaction.fields import treatments
from turnscope.redaction.memory import Memory
from turnscope.redaction.values import encodable

Record = TypeVar("Record", bound=Struct)

_MESSAGE_BYTES = 300


class RecordRedactor:
    """With `withhold`, content becomes markers of that kind."""

    def __init__(
        self,
        content: Content,
        memory: Memory,
        hidden: Mapping[str, Collection[str]],
        withhold: str | None,
    ) -> None:
        self._content = content
        self._memory = memory
        self._hidden = hidden
        self._withhold = withhold
        self._last_tools: tuple[Tools, int, Tools] | None = None
        self._last_searched: tuple[Tools, int, bool] | None = None
        self._identifier = content.built_in.identifier
        redact = content.value
        self._value = redact if withhold is None else self._withheld
        self._name = redact if withhold != "dropped" else self._name_or_marker

    def record(self, source: Record) -> Record:
        """Return a redacted copy, or `source` itself if there is nothing to hide."""
        changes = self.changes(source)
        return replace(source, **changes) if changes else source

    def changes(self, source: Struct) -> dict[str, Any]:
        """The fields that have something to hide, as they become."""
        changes = {}
        values = astuple(source)
        # Most fields are empty. Only where content is withheld do a zero and False count.
        filled = values if self._withhold is None else [it is not None for it in values]
        for place, field, treat in filter(None, compress(_methods(type(source)), filled)):
            value = values[place]
            redacted = treat(self, value, source)
            # A cache gives back an equal text, and not the same one.
            if redacted is not value and not (type(value) is str and redacted == value):
                changes[field] = redacted
        return changes

    def _message(self, message: Message) -> Message:
        """The same, for what comes again with each history. Most have nothing to hide."""
        memory, cache = self._memory, self._content.harmless
        if memory.markers or self._hidden or self._withhold:
            return self.record(message)
        key = message.tool_calls[0].id if message.tool_calls else message.content
        known, seen = cache.recent.get(key), memory.seen
        if known and known[0] == message:
            if seen is not None:
                seen += known[1]
                return message
            if list(map(memory.masked.get, known[1])) == known[1]:  # nobody is in it
                return message
        if seen is None:
            return self.record(message)
        start = len(seen)
        if changes := self.changes(message):
            return replace(message, **changes)
        texts = seen[start:]
        cache.put(key, (message, texts), _MESSAGE_BYTES + 2 * sum(map(len, texts)))
        return message

    # One method for each `Treatment`. It gets a field's value, and the record that holds it.

    def identifier(self, text: str, record: Struct) -> str:
        return self._identifier(text)

    def name(self, value: Json, record: Struct) -> Json:
        memory = self._memory
        if memory.seen is None and memory.people and not isinstance(record, Message):
            # An agent, a tool or a model keeps its name when a customer has the same.
            return self._name(value, memory) if " " in str(value) else self._without_people(value)
        return self._name(value, memory)

    def label(self, label: str, record: Struct) -> str:
        labelled = self._without_people({"id": label})
        if "[account:" in str(labelled) or "[id_number:" in str(labelled):
            # It links sessions, also those that never learn that number.
            labelled = self._name({"id": label}, Memory())
        return str(next(iter(labelled.values())) if isinstance(labelled, dict) else labelled)

    def _without_people(self, value: Json) -> Json:
        memory = self._memory
        seen, memory.seen = memory.seen, []
        try:
            return self._name(value, memory)
        finally:
            memory.seen = seen

    def labels(self, labels: dict[str, Json], record: Struct) -> Json:
        if self._withhold == "dropped":
            return self._attributes(labels)
        return self._name(labels, self._memory)

    def json(self, value: Json, record: Struct) -> Json:
        return self._value(value, self._memory)

    def typed(self, value: Any, record: Struct) -> Any:
        if type(value) is tuple and value and type(value[0]) in (Message, ToolCall):
            redact: Any = self._message if type(value[0]) is Message else self.record
            records = tuple(map(redact, value))  # by far the commonest
            return value if records == value else records
        if isinstance(value, Struct):
            return self.record(value)
        if isinstance(value, tuple | list | set | frozenset):
            return type(value)([self.typed(item, record) for item in value])
        if isinstance(value, dict):
            return self._attributes(value)
        return value if isinstance(value, int | float) else self._value(value, self._memory)

    def arguments(self, value: Json, call: AgentSpan | ToolSpan | ToolCall) -> Json:
        if not self._hidden:
            return self._value(value, self._memory)
        names = frozenset((*self._hidden.get(call.name, ()), *self._hidden.get("*", ())))
        return self._value(value, self._memory, names)

    def message_text(self, text: str, message: Message) -> Json:
        if not self._hidden or message.role != "assistant":
            return self._value(text, self._memory)
        reply = message.content
        tools = [tool for tool in list(self._hidden) if tool == "*" or tool in reply]
        names = frozenset(name for tool in tools for name in self._hidden[tool] if name in reply)
        return self._value(text, self._memory, names)

    def tools(self, tools: Tools, record: Struct) -> Tools:
        """The same tuple for the same tuple, so that the store need not compare them."""
        if self._withhold == "dropped":
            return self._redact_tools(tools)
        # In a batch's first pass they can wait: `Scope` then asks whether they hold anything.
        if self._memory.seen is not None or not self.recalls_in(tools):
            return self._cached(tools)[1]
        last, version = self._last_tools, self._memory.version
        if not (last and last[0] is tools and last[1] == version):
            last = self._last_tools = tools, version, self._redact_tools(tools)
        return last[2]

    def recalls_in(self, tools: Tools | None) -> bool:
        """Whether the tools' descriptions hold a value that was learned."""
        last, memory = self._last_searched, self._memory
        if not tools or not memory.version:
            return False
        if not (last and last[0] is tools and last[1] == memory.version):
            is_found = self._content.recalls(_as_text(tools, self._content), memory)
            last = self._last_searched = tools, memory.version, is_found
        return last[2]

    def _cached(self, tools: Tools) -> tuple[Tools, Tools, str]:
        cache = self._content.tools
        # An entry holds its tuple, so the id cannot pass to another while it is cached.
        known = cache.recent.get(id(tools))
        if known is None:
            known = cache.take_older(id(tools))
            if known is None:
                blank = RecordRedactor(self._content, Memory(), {}, self._withhold)
                known = tools, blank._redact_tools(tools), _as_text(tools, self._content)
            cache.put(id(tools), known, 8 * len(known[2]))
        return known

    def _redact_tools(self, tools: Tools) -> Tools:
        redacted = tuple(map(self.record, tools))
        return tools if redacted == tools else redacted

    def _attributes(self, attributes: dict[str, Json]) -> Json:
        """Where content is withheld, their names and numbers stay."""
        if self._withhold is not None:
            attributes = {
                key: item if isinstance(item, int | float) else self._withheld(item, self._memory)
                for key, item in attributes.items()
            }
        redacted = self._name(attributes, self._memory)
        return redacted if isinstance(redacted, dict) else None

    def _withheld(self, value: Json, memory: Memory, hidden: frozenset[str] = NO_NAMES) -> Json:
        assert self._withhold
        return self._content.withheld(value, self._withhold)

    def _name_or_marker(
        self, name: Json, memory: Memory, hidden: frozenset[str] = NO_NAMES
    ) -> Json:
        try:
            return self._content.value(name, memory)
        except Exception:
            return self._withheld(name, memory)


def _as_text(tools: Tools, content: Content) -> str:
    if known := content.tools.recent.get(id(tools)):
        return known[2]
    return msgspec.json.encode(encodable([astuple(it) for it in tools])).decode()


@cache
def _methods(record_type: type[Struct]) -> list[tuple[int, str, Callable[..., Any]] | None]:
    """For each field in order: its place, name and treatment, or None if it is safe."""
    unsafe = dict(treatments(record_type))
    return [
        (place, field, getattr(RecordRedactor, unsafe[field])) if field in unsafe else None
        for place, field in enumerate(record_type.__struct_fields__)
    ]
