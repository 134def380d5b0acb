"""Reads a run's history once, although each of its model spans repeats it in numbered attributes.

The repeated attributes are known by comparing them as they came, and are never decoded.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from turnscope.otlp.ingest import flattened
from turnscope.otlp.ingest.wire import WireSpan
from turnscope.records import Json, Message

MAX_CHARS = 16_000_000  # of all the histories that are remembered

_ATTRIBUTE_CHARS = 100  # what one takes in memory besides its text
_FIRST_ROLES = ("llm.input_messages.0.message.role", "gen_ai.prompt.0.role")

_Pair = TypeVar("_Pair")  # one attribute, in the request's encoding


class _History(NamedTuple):
    pairs: list[Any]
    messages: tuple[Message, ...]
    last_number: int
    chars: int


_NO_HISTORY = _History([], (), -1, 0)


class ResentInputs:
    """Remembers the latest input of each running trace. Use it from one thread."""

    def __init__(self) -> None:
        self._by_trace: OrderedDict[str, _History] = OrderedDict()
        self._latest = _NO_HISTORY  # of any trace, since each call may have a trace of its own
        self._chars = 0

    def add_attributes(
        self, span: WireSpan, pairs: list[_Pair], decode: Callable[[_Pair], tuple[str, Json]]
    ) -> None:
        """Give a span its attributes, with any numbered input as `sent` where that can be done."""
        earlier = self._by_trace.get(span.trace_id, self._latest)
        is_read = False
        if (start := _place_of(earlier.pairs, pairs)) is not None:
            new = list(map(decode, pairs[:start] + pairs[start + len(earlier.pairs) :]))
            is_read = self._extend(span, earlier, start, pairs, new)
        if not is_read:
            span.attributes = dict(new := list(map(decode, pairs)))
            if not span.attributes.keys().isdisjoint(_FIRST_ROLES):
                self._extend(span, _NO_HISTORY, None, pairs, new)
        if span.parent_id is None:
            self._forget(span.trace_id)

    def _extend(
        self,
        span: WireSpan,
        earlier: _History,
        start: int | None,
        pairs: list[_Pair],
        new: list[tuple[str, Json]],
    ) -> bool:
        """Add the input among the `new` attributes to the earlier one, which stood at `start`."""
        items, places, others = flattened.take_input(new)
        if items and min(items) <= earlier.last_number:
            return False
        try:
            added = [it for item in flattened.in_order(items) for it in flattened.read_input(item)]
        except Exception:  # it is reported when the span is read
            return False
        span.attributes, span.sent = others, (*earlier.messages, *added)
        if places:
            first, stop = places[0], places[-1] + 1
            if start is not None:
                first, stop = min(first, start), max(stop, start)
            if stop - first == len(places):  # no other attribute stands among them
                run = pairs[first : stop + len(earlier.pairs)]
                chars = sum(len(str(new[at][1])) + _ATTRIBUTE_CHARS for at in places)
                history = _History(run, span.sent, max(items), earlier.chars + chars)
                self._remember(span.trace_id, history)
        return True

    def _remember(self, trace_id: str, history: _History) -> None:
        self._forget(trace_id)
        self._by_trace[trace_id] = self._latest = history
        self._chars += history.chars
        while self._chars > MAX_CHARS:
            self._forget(next(iter(self._by_trace)))

    def _forget(self, trace_id: str) -> None:
        self._chars -= self._by_trace.pop(trace_id, _NO_HISTORY).chars


def _place_of(run: list[_Pair], pairs: list[_Pair]) -> int | None:
    """Where `run` starts in `pairs`, if all of it is there in one piece."""
    if not run or len(run) > len(pairs) or run[0] not in pairs:
        return None
    start = pairs.index(run[0])
    return start if pairs[start : start + len(run)] == run else None
