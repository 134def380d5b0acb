"""Stores each model call's input as a change to an earlier call's, also across requests."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from turnscope.otlp.ingest.tree import TraceTree
from turnscope.records import AnySpan, Message, ModelSpan
from turnscope.records.history import compact, shared_prefix

# At about 40 bytes each.
MAX_MESSAGES = 250_000

_encode = msgspec.msgpack.Encoder().encode


class Histories:
    """Remembers the latest input of each running trace, as hashes.

    A run comes a few spans at a time, and each request would otherwise list its history again.
    """

    def __init__(self) -> None:
        self._latest: OrderedDict[str, tuple[str, list[int]]] = OrderedDict()
        self._messages = 0

    def compact(
        self, trace_id: str, tree: TraceTree, spans: Iterable[AnySpan], goes_on: bool
    ) -> None:
        """Compact one session's new spans, given in order of start, before they are redacted."""
        together = defaultdict(list)
        for span in spans:
            if isinstance(span, ModelSpan) and span.added:
                together[_family(tree, span.id)].append(span)
        for family, calls in together.items():
            first, last = calls[0], calls[-1]
            base_id, before = self.forget(trace_id)
            if goes_on:
                self._remember(trace_id, last.id, _hashes(last.added))
            compact(calls)
            # The base may have been thinned since, or its commit may have failed.
            base = tree.nodes.get(base_id)
            is_stored = base and not base.pinned and all(call.id != base_id for call in calls)
            is_base = is_stored and _family(tree, base_id) == family
            if is_base and (kept := shared_prefix(before, _hashes(first.added))):
                first.base_id, first.kept, first.added = base_id, kept, first.added[kept:]

    def forget(self, trace_id: str) -> tuple[str, list[int]]:
        """Have a trace's next input stored whole. Gives the call that it would have built on."""
        base_id, hashes = self._latest.pop(trace_id, ("", []))
        self._messages -= len(hashes)
        return base_id, hashes

    def _remember(self, trace_id: str, span_id: str, hashes: list[int]) -> None:
        self._latest[trace_id] = span_id, hashes
        self._messages += len(hashes)
        while self._messages > MAX_MESSAGES or len(self._latest) > MAX_MESSAGES // 25:
            self._messages -= len(self._latest.popitem(last=False)[1][1])


def _family(tree: TraceTree, span_id: str) -> tuple[str | None, ...]:
    """Spans for which this is equal stay in one session, whatever parents come later."""
    node = tree.nodes[span_id]
    return tree.piece(span_id), node.agent, node.session


def _hashes(messages: Sequence[Message]) -> list[int]:
    try:
        return [hash(_encode(message)) for message in messages]
    except (ValueError, OverflowError):  # half a surrogate pair, or a huge number
        return [hash(repr(message)) for message in messages]
