"""Finds what a model call changed in an earlier call's input, so a turn costs what it changed."""

import time
from collections import UserList, deque
from collections.abc import Sequence
from inspect import getattr_static, isroutine
from typing import Any

from msgspec import Struct

from turnscope.records import Json, Message, Reused, ToolSpec
from turnscope.records.history import apply_change
from turnscope.tracer.capture.mirror import capture, place_of, unchanged

# How many conversations of one session, and how many tool lists, are remembered.
_MAX_BRANCHES = 16
_MAX_TOOL_SETS = 16
# After this many new items in a row, the rest are taken as new without a search for each.
_MAX_MISSES = 4
_ITEMS_OF_A_TURN = 2  # a reply and a result
# Reading all of a history this long for edits made in place takes longer than the rest of a call.
# So it is done at most once in `_REREAD_S`, which for a real model is still on every call.
_LONG_HISTORY = 1_000
_REREAD_S = 0.05
_ALWAYS_READ = 64  # items at each end
# Marks a system prompt that was passed beside the messages.
_SYSTEM = "turnscope.system"
_SEQUENCES: tuple[type, ...] = (list, tuple, deque, UserList, type({}.values()))

_Change = tuple[int, tuple[Message, ...], tuple[Reused, ...]]


class Input(Struct, gc=False, eq=False):
    """A call's input, as a change to that of `base`, in the way of a `ModelSpan`.

    It counts items, each of which can hold several messages. Like a record it holds only data,
    and in tuples, so that garbage collections need not visit what open sessions keep.
    """

    span_id: int
    base: "Input | None"
    kept: int
    added: tuple[Json, ...]
    reused: tuple[Reused, ...]
    ends: tuple[int, ...] = (0,)  # once read, `ends[i]` counts the messages of the first i items
    whole: tuple[Message, ...] = ()
    _read: _Change | None = None  # a call is stored as it starts, and again as it ends

    def read(self) -> _Change:
        """Return `kept`, `added` and `reused`, in messages."""
        if self._read:
            return self._read
        base_ends = self.base.ends if self.base else (0,)
        ends = list(base_ends[: self.kept + 1])
        kept = ends[-1]
        added: list[Message] = []
        reused = []
        placed = 0
        for stretch in self.reused:
            added += _read_items(self.added[placed : stretch.after], ends)
            placed = stretch.after
            start, *later = base_ends[stretch.start : stretch.stop + 1]
            reused.append(Reused(len(added), start, later[-1]))
            shift = ends[-1] - start
            ends += [end + shift for end in later] if shift else later
        added += _read_items(self.added[placed:], ends)
        self.ends = tuple(ends)
        change = kept, tuple(added), tuple(reused)
        if self.base is None or len(base_ends) > 1:  # else another thread has yet to read the base
            self._read = change
        return change

    def read_whole(self) -> tuple[Message, ...]:
        """Return every message, for a call whose base is in another session."""
        whole = list(self.base.whole) if self.base else []
        apply_change(whole, *self.read())
        self.whole = tuple(whole)
        return self.whole

    def release(self) -> None:
        """Let go of all but what later calls need, or a session would hold every turn."""
        self.base = self._read = None
        self.added = ()


def _read_items(items: Sequence[Json], ends: list[int]) -> list[Message]:
    """The messages of `items`. Where each item ends is added to `ends`."""
    from turnscope import providers

    messages: list[Message] = []
    before = ends[-1]
    for item in items:
        if type(item) is dict and _SYSTEM in item:
            messages += providers.read_system(item[_SYSTEM])
        else:
            messages += providers.read_message(item)
        ends.append(before + len(messages))
    return messages


class Branch:
    """A call's input, with mirrors of all its items. Never changed, so threads can share it."""

    __slots__ = ("_items", "_read_at", "input", "mirrors", "replaces", "size")

    def __init__(
        self,
        span_id: int,
        items: list[object],
        base: "Branch | None",
        stretches: list["_Stretch"],
        now: float,
    ) -> None:
        old = base.mirrors if base else []
        self.mirrors: list[object] = []
        self.size = 0  # bytes that were copied
        added: list[Json] = []
        kept, reused = 0, []
        for place, start, length in stretches:
            if place == start == 0:
                kept, self.mirrors = length, old[:length]
            else:
                self._copy(items[len(self.mirrors) : place], added)
                reused.append(Reused(len(added), start, start + length))
                self.mirrors += old[start : start + length]
        self._copy(items[len(self.mirrors) :], added)
        base_input = base.input if base else None
        self.input: Input = Input(span_id, base_input, kept, tuple(added), tuple(reused))
        reach = reused[-1].stop if reused else kept
        self.replaces = base_input if reach == len(old) else None
        self._items: Sequence[object] = ()
        self._read_at = 0.0
        if len(items) > _LONG_HISTORY:
            self._items = items
            self._read_at = base._read_at if base and base._is_fresh(now) else now

    def expected(self, now: float) -> list[object]:
        """What the next call's items must equal to count as unchanged."""
        if not self._is_fresh(now):
            return self.mirrors
        expected = list(self._items)  # and `==` does not look inside an object that is itself
        expected[:_ALWAYS_READ] = self.mirrors[:_ALWAYS_READ]
        expected[-_ALWAYS_READ:] = self.mirrors[-_ALWAYS_READ:]
        return expected

    def _is_fresh(self, now: float) -> bool:
        return bool(self._items) and now < self._read_at + _REREAD_S

    def _copy(self, items: list[object], added: list[Json]) -> None:
        for item in items:
            copy, mirror, size = capture(item)
            added.append(copy)
            self.mirrors.append(mirror)
            self.size += size


# Where some unchanged items are now, where they were, and how many they are.
_Stretch = tuple[int, int, int]


def _unchanged_stretches(old: list[object], items: list[object]) -> list[_Stretch]:
    """Find what is left of `old` in `items`, around whatever was edited, put in or taken out."""
    place = start = unchanged(old, items)
    stretches = [(0, 0, place)] if place else []
    misses = 0
    while start < len(old) and place < len(items) and misses < _MAX_MISSES:
        # One item that was replaced, as a system prompt that holds the time is, needs no search.
        is_replaced = unchanged(old[start + 1 : start + 3], items[place + 1 : place + 3]) == 2
        if is_replaced and not unchanged([old[start]], [items[place]]):
            place, start = place + 1, start + 1
        found = place_of(items[place], old, start)
        if found is not None and (length := unchanged(old[found:], items[place:])):
            stretches.append((place, found, length))
            place, start, misses = place + length, found + length, 0
        else:
            place, misses = place + 1, misses + 1
    return stretches


def items_of(system: object, messages: Any) -> list[object]:
    """List a request's system prompt and messages. An iterator is one item, and stays unread."""
    items: list[object] = [{_SYSTEM: system}] if system else []
    # A list of numbers is one prompt, as token ids.
    if is_list_like(messages) and type(next(iter(messages), None)) not in (int, float):
        items += messages
    elif messages is not None:
        items.append(messages)
    return items


def is_list_like(value: object) -> bool:
    """Whether `value` is a sequence that can be read without using it up."""
    return issubclass(type(value), _SEQUENCES)


class Conversations:
    """The latest input of each of a few conversations, to compare the next model call with."""

    __slots__ = ("_branches", "_limit")

    def __init__(self, limit: int = _MAX_BRANCHES) -> None:
        self._branches: tuple[Branch, ...] = ()
        self._limit = limit

    def compare(self, items: list[object], span_id: int) -> Branch:
        """Describe `items` as a change to the remembered conversation that is most like it."""
        base, stretches, most = None, [], 0
        now = time.monotonic()
        for candidate in self._branches:
            if len(candidate.mirrors) > most:
                found = _unchanged_stretches(candidate.expected(now), items)
                if (count := sum([length for _, _, length in found])) > most:
                    base, stretches, most = candidate, found, count
            if 0 < most >= len(items) - _ITEMS_OF_A_TURN:
                break  # copying the rest is quicker than looking for a better base
        return Branch(span_id, items, base, stretches, now)

    def remember(self, new: Branch) -> None:
        """Put `new` first, in place of the conversation that it continues."""
        others = [old for old in self._branches if old.input is not new.replaces]
        self._branches = (new, *others[: self._limit - 1])

    def forget(self) -> None:
        """Have the next call stored whole."""
        self._branches = ()


class ToolSet:
    """A list of tools as offered, read once however many calls offer it."""

    __slots__ = ("_copies", "_specs", "mirrors", "size")

    def __init__(self, tools: list[object]) -> None:
        captured = [capture(tool) for tool in tools]
        self._copies = [_described(tool, it[0]) for tool, it in zip(tools, captured, strict=True)]
        self.mirrors = [mirror for _, mirror, _ in captured]
        self.size = sum(size for _, _, size in captured)
        self._specs: tuple[ToolSpec, ...] | None = None

    def read(self) -> tuple[ToolSpec, ...] | None:
        """The same tuple each time. None if no tool is in a shape that names it."""
        if self._specs is None:
            from turnscope import providers

            self._specs = providers.read_tools(self._copies)
        # A partial list would make the model's right calls look like unknown tools.
        return self._specs if len(self._specs) >= len(self.mirrors) else None


def _described(tool: Any, copy: Json) -> Json:
    """A tool as data. Some SDKs take functions, and an agent's own objects have a `name`."""
    if isroutine(tool):
        return {"name": tool.__name__}
    if isinstance(tool, dict | str) or hasattr(type(tool), "__pydantic_fields_set__"):
        return copy
    if type(name := getattr_static(tool, "name", None)) is str:
        return {**copy, "name": name} if type(copy) is dict else {"name": name}
    # Any other object's fields would pass for the names of tools.
    return copy if type(copy) is dict and ("name" in copy or "function" in copy) else None


_tool_sets: tuple[ToolSet, ...] = ()


def tool_set(tools: Any) -> tuple[ToolSet, int]:
    """Return the set that `tools` is, and its size in bytes if it is new."""
    global _tool_sets
    offered = tools if type(tools) is list else list(tools) if is_list_like(tools) else [tools]
    for known in _tool_sets:
        if len(known.mirrors) == len(offered) == unchanged(known.mirrors, offered):
            return known, 0
    new = ToolSet(offered)
    _tool_sets = (new, *_tool_sets[: _MAX_TOOL_SETS - 1])
    return new, new.size
