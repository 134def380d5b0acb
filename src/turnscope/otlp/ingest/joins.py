"""Joins traces with no agent span into runs: an instrumented client makes one for each call.

The first trace of a run is its host. The spans of the later ones are stored as the host's.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from turnscope.otlp.ingest.kinds import kind_of
from turnscope.otlp.ingest.recent_calls import RecentCall, RecentCalls
from turnscope.otlp.ingest.spans import SpanReader
from turnscope.otlp.ingest.wire import WireSpan
from turnscope.records import AnySpan, ModelSpan, ToolCall, ToolSpan
from turnscope.store import Store
from turnscope.store.write import joined_traces, trace_shapes
from turnscope.turns.links import cited_keys, offered_keys
from turnscope.turns.pairing import fits
from turnscope.turns.text_calls import asked_for

MAX_KEYS = 100_000
_MAX_ALIKE = 64  # runs that wait under one key
_MAX_TOOL_WAIT_NS = 300 * 10**9
_MAX_CONCURRENT = 64  # calls among which a framework's span of the same call is looked for

Traces = dict[str, list[WireSpan]]
_Span = TypeVar("_Span", bound=AnySpan | WireSpan)


class _Wait(Struct, gc=False):
    """A run whose latest reply asked for tools."""

    host_id: str
    start_ns: int
    end_ns: int
    asks: list[ToolCall]  # those that no tool's span has been found for
    is_over: bool = False


class _Part(NamedTuple):
    """A trace with calls and no agent, or else one model call under an agent."""

    end_ns: int
    trace_id: str | None
    first: WireSpan
    last: WireSpan


class TraceJoiner:
    """Remembers the runs that wait for results. That memory ends with the process."""

    def __init__(self, store: Store) -> None:
        self._store, self._reader = store, SpanReader()
        # By host: the stored sessions whose spans are to move there, with those spans.
        self.early: dict[str, dict[str, list[AnySpan]]] = {}
        self.unfinished: set[str] = set()  # hosts that others have joined, and that still wait
        self.recent = RecentCalls()
        self.repeated: list[RecentCall] = []  # stored calls that the latest traces may repeat
        self._waits: OrderedDict[str, list[_Wait]] = OrderedDict()
        self._latest: list[_Wait] = []

    def join(self, traces: Traces) -> Traces:
        """Give the spans of each trace that goes on with a run to that run's host."""
        self.repeated = []
        hosts = joined_traces.read_hosts(self._store, traces) if traces else {}
        parts = [part for id_, spans in traces.items() if (part := _agentless(id_, spans))]
        if parts or self._latest:
            for trace_id in traces.keys() - {part.trace_id for part in parts}:
                parts += _framework_calls(traces[trace_id])
        found = {}
        for part in sorted(parts, key=lambda part: part.end_ns):
            if part.trace_id is None:
                self._leave_to_framework(part.first)
                continue
            host_id = self._add(part, part.trace_id, hosts.get(part.trace_id))
            if host_id and part.trace_id not in hosts:
                found[part.trace_id] = host_id
        if found:
            hosts |= joined_traces.save_hosts(self._store, found)
        if not hosts:
            return traces
        joined: Traces = {}
        for trace_id, spans in traces.items():
            if host_id := hosts.get(trace_id):
                spans = [_moved_to(host_id, span) for span in spans]
                self._take_early_spans(trace_id, host_id)
            joined.setdefault(host_id or trace_id, []).extend(spans)
        return joined

    def _add(self, part: _Part, trace_id: str, host_id: str | None) -> str | None:
        first = self._read(part.first)
        is_lone = isinstance(first, ModelSpan) and first.parent_id is None and not host_id
        if is_lone and (around := self.recent.around(trace_id, cast(ModelSpan, first))):
            self.repeated += around
            return None
        last = first if part.last is part.first else self._read(part.last)
        service = str(part.first.resource.get("service.name"))
        wait = None
        if isinstance(first, ToolSpan):
            wait = self._asker(first, service)
        elif isinstance(first, ModelSpan):
            wait = self._cited(first, service)
        if wait and not host_id and wait.host_id != trace_id and self._may_move(trace_id, part):
            host_id = wait.host_id
        if host_id:
            self.unfinished.add(host_id)
        if isinstance(last, ModelSpan):
            if wait and host_id and not last.fault:  # else a retry may cite it again
                wait.is_over = True
            if not self._offer(last, host_id or trace_id, service):
                self.unfinished.discard(host_id or trace_id)
        return host_id

    def _read(self, wire: WireSpan) -> AnySpan | None:
        with suppress(Exception):  # it is reported when it is read to be stored
            return self._reader.read(wire)[0]
        return None

    def _may_move(self, trace_id: str, part: _Part) -> bool:
        """Whether all that is stored of a trace is spans that ended before the call around them."""
        if not trace_shapes.read_stamps(self._store, [trace_id])[trace_id]:
            return True
        nodes = trace_shapes.read_traces(self._store, [trace_id])[trace_id].nodes
        if part.first.is_revised:  # or that call, as it was stored before its messages came
            nodes = [it for it in nodes if it.id != part.first.id or it.pinned]
        return all(it.parent_id and it.kind in ("other", "tool") and not it.pinned for it in nodes)

    def _take_early_spans(self, trace_id: str, host_id: str) -> None:
        for session_id in trace_shapes.sessions_of(self._store, trace_id):
            spans = self._store.load(session_id).spans
            self.early.setdefault(host_id, {})[session_id] = [
                _renamed(trace_id, it) for it in spans
            ]

    def _cited(self, span: ModelSpan, service: str) -> _Wait | None:
        keys = cited_keys(span, span.added)
        has_ids = any(key.startswith("call ") for key in keys)
        for key in keys:
            if not key.startswith("history "):
                if waits := self._waits.get(key):
                    return waits[-1]  # of two spans of one call, the outer one ends last
            elif not has_ids:
                # Runs can be alike in every word, so each goes on only once.
                for wait in self._waits.get(f"{key} {service}", ()):
                    if not wait.is_over and wait.start_ns <= (span.start_ns or 0):
                        return wait
        return None

    def _asker(self, span: ToolSpan, service: str) -> _Wait | None:
        """With no id or arguments to go by, it is the run that asked for this tool last."""
        for wait in reversed(self._waits.get(f"tool {span.name} {service}", ())):
            gap_ns = (span.start_ns or 0) - wait.end_ns
            if wait.is_over or (span.start_ns or 0) < wait.start_ns or gap_ns > _MAX_TOOL_WAIT_NS:
                continue
            for ask in wait.asks:
                if ask.name == span.name and _may_have_run(ask, span):
                    wait.asks.remove(ask)
                    return wait
        return None

    def _offer(self, span: ModelSpan, host_id: str, service: str) -> bool:
        """Note what a reply waits for. False if it is an answer."""
        asks = asked_for(span, span.added)
        if not asks:
            return False
        wait = _Wait(host_id, span.start_ns or 0, span.end_ns or 0, list(asks))
        self._latest = [*self._latest[-_MAX_CONCURRENT:], wait]
        for key in (*offered_keys(span, span.added, asks), *{f"tool {it.name}" for it in asks}):
            key = f"{key} {service}" if key.startswith(("history ", "tool ")) else key
            alike = [it for it in self._waits.pop(key, ())[-_MAX_ALIKE:] if not it.is_over]
            self._waits[key] = [*alike, wait]
        while len(self._waits) > MAX_KEYS:
            self._waits.popitem(last=False)
        return True

    def _leave_to_framework(self, wire: WireSpan) -> None:
        """Forget a call that a framework's trace has too: its own trace is about to be deleted."""
        start_ns, end_ns = wire.start_ns or 0, wire.end_ns or 0
        if not any(start_ns <= it.start_ns and it.end_ns <= end_ns for it in self._latest):
            return
        span = self._read(wire)
        if not isinstance(span, ModelSpan):
            return
        service = str(wire.resource.get("service.name"))
        for key in offered_keys(span, span.added, asked_for(span, span.added)):
            for wait in self._waits.pop(key, ()) or self._waits.get(f"{key} {service}", ()):
                wait.is_over |= start_ns <= wait.start_ns and wait.end_ns <= end_ns


def _may_have_run(ask: ToolCall, span: ToolSpan) -> bool:
    if ask.id and span.call_id:
        return ask.id == span.call_id
    return span.arguments is None or fits(ask, span)


def _agentless(trace_id: str, spans: list[WireSpan]) -> _Part | None:
    root = next((span for span in reversed(spans) if span.parent_id is None), None)
    if root is None or kind_of(root) == "agent":
        return None
    by_kind: dict[str, list[WireSpan]] = {}
    for span in spans:
        by_kind.setdefault(kind_of(span), []).append(span)
    calls = by_kind.get("model") or by_kind.get("tool")
    if "agent" in by_kind or not calls:
        return None
    first = min(calls, key=lambda span: span.start_ns or 0)
    last = max(calls, key=lambda span: span.end_ns or 0)
    return _Part(last.end_ns or 0, trace_id, first, last)


def _framework_calls(spans: list[WireSpan]) -> Iterator[_Part]:
    return (_Part(it.end_ns or 0, None, it, it) for it in spans if kind_of(it) == "model")


def _renamed(trace_id: str, span: _Span) -> _Span:
    """In their host, the spans of two traces must not share an id."""

    def new_id(span_id: str) -> str:
        return xxh3_64_hexdigest(f"{trace_id}{span_id}".encode())

    return replace(span, id=new_id(span.id), parent_id=span.parent_id and new_id(span.parent_id))


def _moved_to(host_id: str, span: WireSpan) -> WireSpan:
    """The span as one of its host's, with a link to where it came from."""
    links = (*span.links, (span.trace_id, span.id))
    return replace(_renamed(span.trace_id, span), trace_id=host_id, links=links)
