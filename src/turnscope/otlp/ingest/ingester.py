"""Takes decoded spans through the path that all entrances share, into the store."""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from turnscope.errors import InputError, StoreBusyError, warn_once
from turnscope.otlp import attributes as names
from turnscope.otlp.ingest import dialects, labels
from turnscope.otlp.ingest.documents import read_document
from turnscope.otlp.ingest.grouping import Grouping, Placement
from turnscope.otlp.ingest.histories import Histories
from turnscope.otlp.ingest.joins import TraceJoiner
from turnscope.otlp.ingest.probes import is_probe
from turnscope.otlp.ingest.recent_calls import RecentCall
from turnscope.otlp.ingest.resent import ResentInputs
from turnscope.otlp.ingest.spans import SpanReader
from turnscope.otlp.ingest.values import mapping
from turnscope.otlp.ingest.wire import WireBatch, WireSpan
from turnscope.otlp.own_spans import OwnSpanReader, is_own
from turnscope.pipeline.prepare import Preparer
from turnscope.pipeline.stages import Pipeline
from turnscope.records import AnySpan, Json, ModelSpan, OtherSpan, Recording, Session
from turnscope.records.findings import CONTENT_SWITCH
from turnscope.settings import Settings
from turnscope.store import store as store_module
from turnscope.store.write import trace_shapes
from turnscope.store.write.duplicates import remove_duplicates
from turnscope.store.write.trace_changes import TraceChanges
from turnscope.store.write.trace_shapes import StoredTrace, TraceNode

# A transaction takes whole traces up to this many spans, so that other writers get their turn.
STEP_SPANS = 2_000
# A smaller trace that has ended is read back from the store if more of it comes.
REMEMBER_FROM_SPANS = 64
REMEMBER_SPANS = 250_000
REMEMBER_S = 60
MAX_WAITING_TRACES = 200_000
LATE_ERROR = "late error"
_ATTEMPTS = 20
_MAX_UNREAD_TRACES = 10_000
_NO_CONTENT_WARNING = "model spans carry no messages, so only errors that were raised are seen"
_CUT_WARNING = (
    "the sender left out some of a model call's messages, so they are not judged; if its SDK"
    " dropped attributes, raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
)
_UNREAD_WARNING = (
    "no agent, model call or tool call was recognised in some traces;"
    " see `turnscope sessions --outcome unread`"
)


class Receipt(Struct):
    """What became of a batch's spans."""

    spans: int  # accepted, repeats included
    rejected: int
    reasons: list[str]


class _Arrival(NamedTuple):
    """One trace's new spans by id, as they came and as they were read, and where they go."""

    grouping: Grouping
    wires: Mapping[str, WireSpan]
    records: Mapping[str, AnySpan]
    placement: Placement


class Ingester:
    """Stores spans of any dialect, in any order and with repeats. Use it from one thread.

    Several processes may ingest one trace: a batch is planned with no lock held, and planned again
    if the trace changed meanwhile.
    """

    def __init__(self, pipeline: Pipeline, preparer: Preparer, settings: Settings) -> None:
        self._pipeline, self._store = pipeline, pipeline.store
        self._preparer, self._settings = preparer, settings
        self.resent = ResentInputs()  # for whoever decodes its spans
        self._own = OwnSpanReader()
        self._histories = Histories()
        self._joiner = TraceJoiner(self._store)
        # Both in order of last use.
        self._remembered: OrderedDict[str, tuple[Grouping, float]] = OrderedDict()
        self._waiting: dict[str, float] = {}
        self._remembered_spans = 0
        # For the sender to hear of: how to turn content on, and the traces that have no call.
        self._content_switches: set[str] = set()
        self._unread: set[str] = set()
        self._has_cut_calls = False
        self._warned: set[str] = set()

    def add_document(self, document: Json) -> Receipt:
        """Store a decoded OTLP/JSON document, or raise InputError."""
        return self.add(read_document(document, self.resent))

    def add(self, batch: WireBatch) -> Receipt:
        """Store a batch, and return once it is committed."""
        refused = WireBatch([], batch.rejected, list(batch.reasons))
        own: defaultdict[str, list[WireSpan]] = defaultdict(list)
        foreign: defaultdict[str, list[WireSpan]] = defaultdict(list)
        for span in batch.spans:
            if is_own(span):
                own[str(span.attributes[names.SESSION_ID])].append(span)
            else:
                foreign[span.trace_id].append(dialects.translated(span))
        for step in _steps(own):
            self._add_own(step, refused)
        traces = self._joiner.join(foreign)
        # Small traces first, so that a lone model call is stored before any trace that repeats it.
        for step in _steps(dict(sorted(traces.items(), key=lambda item: len(item[1])))):
            self._add_foreign(step, refused)
        if self._joiner.repeated:
            remove_duplicates(self._store, self._recordings_of(self._joiner.repeated))
        accepted = len(batch.spans) - (refused.rejected - batch.rejected)
        return Receipt(accepted, refused.rejected, refused.reasons)

    def take_warnings(self) -> list[str]:
        """What could not be read in the spans so far. Each is given once."""
        found = [f"{_NO_CONTENT_WARNING}; {switch}" for switch in sorted(self._content_switches)]
        found += [_UNREAD_WARNING] if self._unread else []
        found += [_CUT_WARNING] if self._has_cut_calls else []
        new = [warning for warning in found if warning not in self._warned]
        self._warned.update(new)
        return new

    def finish(self) -> None:
        """End the sessions that still wait for spans, as when a file has been read."""
        self._complete(list(self._waiting))

    def end_idle(self) -> None:
        """Do the same for traces that have been silent for too long."""
        # A little before the store ends them as they are, and they are forwarded so.
        before = time.monotonic() - store_module.IDLE_S * 0.98
        idle = []
        for trace_id, last_heard in self._waiting.items():
            if last_heard > before:
                break
            idle.append(trace_id)
        self._complete(idle)
        self._forget()

    def _recordings_of(self, calls: list[RecentCall]) -> list[Recording]:
        """The stored sessions that hold these calls, with no other spans."""
        span_ids = {call.span_id for call in calls}
        recordings = [
            self._store.load(session_id)
            for trace_id in {call.trace_id for call in calls}
            for session_id in trace_shapes.sessions_of(self._store, trace_id)
        ]
        for recording in recordings:
            recording.spans = [span for span in recording.spans if span.id in span_ids]
        return recordings

    def _complete(self, trace_ids: list[str]) -> None:
        self._joiner.unfinished.difference_update(trace_ids)
        for step in _steps({trace_id: [] for trace_id in trace_ids}):
            self._add_foreign(step, WireBatch(), complete=True)

    def _add_own(self, sessions: Mapping[str, list[WireSpan]], refused: WireBatch) -> None:
        recordings = []
        for spans in sessions.values():
            try:
                recordings += self._own.read(spans, self._settings)
            except InputError as error:
                refused.reject(error, len(spans))
        stored = trace_shapes.read_sessions(self._store, [it.session.id for it in recordings])
        for recording in recordings:
            session = recording.session
            if session.state == "running":
                recording.session = session = stored.get(session.id, session)
            self._wait_for(session.trace_id, session.state == "running")
            self._preparer.prepare(recording, stamped=True)
        self._pipeline.write(recordings)

    def _add_foreign(
        self, spans: Mapping[str, list[WireSpan]], refused: WireBatch, complete: bool = False
    ) -> None:
        for _ in range(_ATTEMPTS):
            changes = TraceChanges()
            groupings = self._groupings(spans, changes)
            changes.stamps = {trace_id: it.stamp for trace_id, it in groupings.items()}
            unread = WireBatch()
            reader = SpanReader(self._settings.control_flow)
            arrivals = []
            for trace_id, grouping in groupings.items():
                wires, records = _read_new(spans[trace_id], grouping, reader, unread)
                for session_id, early in self._joiner.early.get(trace_id, {}).items():
                    records = {
                        it.id: it for it in early if it.id not in grouping.tree.nodes
                    } | records
                    changes.emptied.append(session_id)
                if _is_no_run(grouping, wires, records):
                    changes.emptied += grouping.session_ids()
                    groupings[trace_id] = Grouping(trace_id, StoredTrace())
                elif (records or complete) and not grouping.is_duplicate:
                    placement = grouping.add(list(map(TraceNode.of, records.values())), complete)
                    arrivals.append(_Arrival(grouping, wires, records, placement))
            touched = [
                id_ for it in arrivals for id_ in (*it.placement.added, *it.placement.emptied)
            ]
            stored = trace_shapes.read_sessions(self._store, touched)
            for arrival in arrivals:
                self._plan(arrival, stored, changes, complete)
            has_changes = changes.recordings or changes.emptied
            stamps = self._pipeline.write_traces(changes) if has_changes else changes.stamps
            if stamps is not None:
                break
        else:
            raise StoreBusyError("other processes keep changing the same trace")
        if unread.rejected:
            refused.reject(unread.reasons[0], unread.rejected)
        for trace_id, grouping in groupings.items():
            grouping.stamp = stamps[trace_id]
            self._joiner.early.pop(trace_id, None)
            is_waiting = grouping.is_waiting() or trace_id in self._joiner.unfinished
            is_large = len(grouping.tree.nodes) >= REMEMBER_FROM_SPANS
            if (is_waiting or is_large) and not grouping.shared:
                self._remembered[trace_id] = grouping, time.monotonic()
                self._remembered_spans += _weight(grouping)
            self._wait_for(trace_id, is_waiting and not complete)
            if not (grouping.has_no_calls() and (complete or grouping.tree.root_id)):
                self._unread.discard(trace_id)
            elif len(self._unread) < _MAX_UNREAD_TRACES:
                self._unread.add(trace_id)
        self._forget()

    def _groupings(
        self, spans: Mapping[str, list[WireSpan]], changes: TraceChanges
    ) -> dict[str, Grouping]:
        """Each is taken out of memory while it changes, so that a failed commit forgets it.

        A span that has been revised is left out, and so is placed again as if it were new.
        """
        trace_ids = list(spans)
        revised = {id_: {it.id for it in of if it.is_revised} for id_, of in spans.items()}
        held = {it: self._recall(it) for it in trace_ids if it in self._remembered}
        stamps = trace_shapes.read_stamps(self._store, held) if held else {}
        current = {
            id_: it for id_, it in held.items() if it.stamp == stamps[id_] and not revised[id_]
        }
        stored = trace_shapes.read_traces(
            self._store, [it for it in trace_ids if it not in current]
        )
        for trace_id, trace in stored.items():
            if old := {
                it.id: it for it in trace.nodes if it.id in revised[trace_id] and not it.pinned
            }:
                trace.nodes = [node for node in trace.nodes if node.id not in old]
                changes.replaced += [(node.session or "", node.id) for node in old.values()]
                self._histories.forget(trace_id)  # its latest call may build on one of these
        return current | {id_: Grouping(id_, trace) for id_, trace in stored.items()}

    def _plan(
        self,
        arrival: _Arrival,
        stored: Mapping[str, Session],
        changes: TraceChanges,
        complete: bool,
    ) -> None:
        grouping, wires, records, placement = arrival
        self._joiner.recent.add(grouping.trace_id, records.values())
        changes.moves |= placement.moves
        changes.emptied += placement.emptied
        changes.divided |= placement.divided.difference(placement.emptied)
        unfinished = self._joiner.unfinished
        for session_id, span_ids in placement.added.items():
            its_wires = [wires[span_id] for span_id in span_ids if span_id in wires]
            session = stored.get(session_id)
            if session is None or session.source == "otlp":
                session = self._session(session_id, grouping, placement, stored, its_wires)
                is_over = grouping.has_ended(session_id) and grouping.trace_id not in unfinished
                session.state = "ended" if complete or is_over else "running"
            if complete and not placement.moves and stored[session_id].state == session.state:
                continue
            spans = sorted((records[it] for it in span_ids), key=lambda span: span.start_ns or 0)
            for span in spans:
                span.parent_id = grouping.tree.nodes[span.id].parent_id
                is_blank = isinstance(span, ModelSpan) and CONTENT_SWITCH in (span.attributes or ())
                if is_blank and not (span.id in wires and wires[span.id].awaits_logs):
                    self._content_switches.add(mapping(span.attributes)[CONTENT_SWITCH])
            self._has_cut_calls |= any(span.shed for span in spans)
            goes_on = session.state == "running"
            self._histories.compact(grouping.trace_id, grouping.tree, spans, goes_on)
            # Diagnosis may make nothing of it, and thinning would then take the only sign of it.
            is_late = session_id in stored and stored[session_id].state == "ended"
            if is_late and any(isinstance(span, OtherSpan) and span.fault for span in spans):
                session.keep = session.keep or LATE_ERROR
            recording = Recording(session, spans, labels.feedback_in(its_wires))
            self._preparer.prepare(recording)
            changes.recordings.append(recording)

    def _session(
        self,
        session_id: str,
        grouping: Grouping,
        placement: Placement,
        stored: Mapping[str, Session],
        wires: list[WireSpan],
    ) -> Session:
        known = stored.get(session_id)
        session = Session(session_id, grouping.trace_id, labels.UNNAMED, "otlp")
        session = msgspec.structs.replace(known or session)
        root = grouping.root_of(session_id)
        is_retitled = root is not None and root.id != session.root_id
        if session_id not in grouping.pinned or is_retitled:
            session.root_id = root.id if root else None
        labels.add_labels(session, wires)
        if root and is_retitled:
            session.agent = labels.agent_name(grouping, root, session)
            for source in placement.emptied:
                if (source, session_id) in placement.moves:
                    labels.fill_gaps(session, stored[source])
        if known is None or known.agent != session.agent:
            session.policy = self._settings.policy(session.agent)
        return session

    def _wait_for(self, trace_id: str, is_waiting: bool) -> None:
        self._waiting.pop(trace_id, None)
        # Past the limit, the store still ends a trace's sessions, but none adopts another.
        if is_waiting and len(self._waiting) < MAX_WAITING_TRACES:
            self._waiting[trace_id] = time.monotonic()

    def _recall(self, trace_id: str) -> Grouping:
        grouping, _ = self._remembered.pop(trace_id)
        self._remembered_spans -= _weight(grouping)
        return grouping

    def _forget(self) -> None:
        while self._remembered:
            trace_id, (_, last_used) = next(iter(self._remembered.items()))
            is_crowded = self._remembered_spans > REMEMBER_SPANS and len(self._remembered) > 1
            if not is_crowded and last_used > time.monotonic() - REMEMBER_S:
                break
            self._recall(trace_id)


def _weight(grouping: Grouping) -> int:
    return len(grouping.tree.nodes) + 10  # an empty one takes the memory of about ten spans


def _steps(groups: Mapping[str, list[WireSpan]]) -> Iterator[dict[str, list[WireSpan]]]:
    step: dict[str, list[WireSpan]] = {}
    size = 0
    for key, spans in groups.items():
        step[key] = spans
        size += len(spans) or 10  # a trace with none is still read and diagnosed
        if size >= STEP_SPANS:
            yield step
            step, size = {}, 0
    if step:
        yield step


def _read_new(
    spans: list[WireSpan], grouping: Grouping, reader: SpanReader, unread: WireBatch
) -> tuple[dict[str, WireSpan], dict[str, AnySpan]]:
    """Read the spans that are no repeats, in order of start. Both results are by span id."""
    wires, records = {}, {}
    for wire in sorted(spans, key=lambda span: span.start_ns or 0):
        if wire.id in grouping.tree.nodes or wire.id in records:
            continue
        try:
            span, *stand_ins = reader.read(wire)
        except Exception as error:  # one span must not lose its batch, or have it sent forever
            warn_once("read a span", error)
            unread.reject("a span's attributes could not be read")
            continue
        wires[wire.id], records[wire.id] = wire, span
        # The calls that a thinned session has counted can no longer be told from the sum of them.
        for stand_in in () if grouping.pinned else stand_ins:
            if stand_in.id not in grouping.tree.nodes:
                records.setdefault(stand_in.id, stand_in)
    return wires, records


def _is_no_run(
    grouping: Grouping, wires: Mapping[str, WireSpan], records: Mapping[str, AnySpan]
) -> bool:
    """A health check or a set-up. One that makes a call costs money, and counts as any trace."""
    return (
        any(is_probe(it) or dialects.is_set_up(it) for it in wires.values())
        and all(isinstance(span, OtherSpan) for span in records.values())
        and all(node.kind == "other" and not node.pinned for node in grouping.tree.nodes.values())
    )
