"""The shape of one trace, kept up to date as its spans come in any order."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from turnscope.store.write.trace_shapes import TraceNode

# How many model calls may start between two spans of one call.
_MAX_CONCURRENT = 4


class TraceTree:
    """Knows which outermost agent span owns each span. A batch costs what it changes.

    Spans that are joined by known parents form a piece. A piece is named for its top span if that
    has no parent, and else for the parent that is missing: then it is an orphan, which may be
    adopted by the agent that was running when it began.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, TraceNode] = {}
        self.root_id: str | None = None
        self._children: defaultdict[str, list[TraceNode]] = defaultdict(list)
        self._towards_top: dict[str, str] = {}
        self._agents: dict[str, TraceNode] = {}  # those with no agent above them
        self._orphans: dict[str, int] = {}  # the pieces not adopted, and when each began
        self._adopted: dict[str, str] = {}
        self._models: list[TraceNode] = []  # in order of start

    def owner(self, node: TraceNode) -> str | None:
        """The id of the agent span whose session the span belongs to."""
        adopter = self._adopted.get(self.piece(node.id)) if self._adopted else None
        if adopter is None:
            return node.agent
        return self._adopted.get(self.piece(adopter)) or self.nodes[adopter].agent

    def piece(self, span_id: str) -> str:
        """The name of the piece that a span is in."""
        top = span_id
        while top in self._towards_top:
            top = self._towards_top[top]
        while span_id != top:
            self._towards_top[span_id], span_id = top, self._towards_top[span_id]
        return top

    def calls_within_calls(self, nodes: list[TraceNode]) -> Iterator[tuple[TraceNode, TraceNode]]:
        """Pair a model call under no agent with one of another name that ran all the while.

        Only the pairs that have one of `nodes` in them are given.
        """
        for node in nodes if self._agents else ():
            if node.kind == "model":
                at = bisect_left(self._models, _start(node), key=_start)
                for near in self._models[max(0, at - _MAX_CONCURRENT) : at + _MAX_CONCURRENT + 1]:
                    inner, outer = (node, near) if near.agent else (near, node)
                    if outer.agent and not inner.agent and self._is_within(inner, outer):
                        yield inner, outer

    def _is_within(self, inner: TraceNode, outer: TraceNode) -> bool:
        # The span that stands in for an agent's usage has its parent's name, and is no call.
        return (
            outer.start_ns <= inner.start_ns < inner.end_ns <= outer.end_ns
            and outer.name not in (inner.name, self.nodes[outer.parent_id or ""].name)
            and self.owner(inner) is None
        )

    def has_orphans(self) -> bool:
        """Whether a parent is missing that an agent's span might make up for."""
        return bool(self._agents) and len(self._orphans) > (self.root_id is None)

    def add(self, new: list[TraceNode], complete: bool = False) -> dict[str, TraceNode]:
        """Add spans, and return those whose owner may have changed.

        `complete` says that no more are expected. A parent id that would close a cycle is cleared.
        """
        changed: dict[str, TraceNode] = {}
        for node in new:
            self._orphans.pop(node.id, None)
            if self._adopted.pop(node.id, None):
                changed.update((below.id, below) for below in self._below(node.id))
        for node in new:
            self._link(node)
            changed[node.id] = node
        fresh = {node.id for node in new}
        for node in new:
            if node.parent_id not in fresh:
                self._pass_down(node, fresh, changed)
        tops = [node for node in new if node.parent_id is not None and self._note_if_orphan(node)]
        if self.root_id or complete:
            everything = complete or any(it.kind == "agent" or it.parent_id is None for it in new)
            pieces = list(self._orphans) if everything else {self.piece(it.id) for it in tops}
            self._adopt(pieces, changed, complete)
        return changed

    def _link(self, node: TraceNode) -> None:
        self.nodes[node.id] = node
        if node.kind == "model":
            insort(self._models, node, key=_start)
        if node.parent_id is not None and self.piece(node.parent_id) == node.id:
            node.parent_id = None
        if node.parent_id is None:
            self.root_id = self.root_id or (None if node.pinned else node.id)
        else:
            self._towards_top[node.id] = node.parent_id
            self._children[node.parent_id].append(node)

    def _note_if_orphan(self, node: TraceNode) -> bool:
        parent_id = node.parent_id
        if not parent_id or parent_id in self.nodes or parent_id in self._adopted:
            return False
        self._orphans[parent_id] = min(self._orphans.get(parent_id, node.start_ns), node.start_ns)
        return True

    def _pass_down(self, top: TraceNode, fresh: set[str], changed: dict[str, TraceNode]) -> None:
        parent = None if top.parent_id is None else self.nodes.get(top.parent_id)
        waiting = [(top, parent.agent if parent else None)]
        while waiting:
            node, above = waiting.pop()
            agent = above or (node.id if node.kind == "agent" else None)
            if agent == node.agent and node.id not in fresh:
                continue
            node.agent, changed[node.id] = agent, node
            if agent == node.id:
                self._agents[node.id] = node
            elif node.kind == "agent":
                self._agents.pop(node.id, None)
            if node.id in self._children:
                waiting += [(child, agent) for child in self._children[node.id]]

    def _adopt(self, pieces: Iterable[str], changed: dict[str, TraceNode], complete: bool) -> None:
        """Until a trace's root has come, a piece may well belong to an agent that is still running.

        An agent that is itself an orphan adopts only pieces with no agent, since two services
        that are called at once look just like one inside the other.
        """
        if not pieces:
            return
        led = {self.piece(agent_id) for agent_id in self._agents} if complete else set()
        rooted = _Runs(it for it in self._agents.values() if self.piece(it.id) in self.nodes)
        any_run = _Runs(self._agents.values() if complete else ())
        for piece in pieces:
            began_ns = self._orphans[piece]
            if agent := rooted.at(began_ns) or (None if piece in led else any_run.at(began_ns)):
                self._adopted[piece] = agent
                del self._orphans[piece]
                changed.update((node.id, node) for node in self._below(piece))

    def _below(self, span_id: str) -> Iterator[TraceNode]:
        waiting = list(self._children.get(span_id, ()))
        while waiting:
            yield (node := waiting.pop())
            waiting += self._children.get(node.id, ())


def _start(node: TraceNode) -> tuple[int, str]:
    return node.start_ns, node.id


class _Runs:
    """Finds an agent that was running at a given time. A trace's root always was."""

    def __init__(self, agents: Iterable[TraceNode]) -> None:
        runs = sorted(
            (0, math.inf, it.id)
            if it.parent_id is None and not it.pinned
            else (it.start_ns, it.end_ns, it.id)
            for it in agents
        )
        self._starts = [start for start, _, _ in runs]
        self._longest = list(accumulate(((end, agent) for _, end, agent in runs), max))

    def at(self, time_ns: int) -> str | None:
        if begun := bisect_right(self._starts, time_ns):
            end_ns, agent = self._longest[begun - 1]
            return agent if time_ns <= end_ns else None
        return None
