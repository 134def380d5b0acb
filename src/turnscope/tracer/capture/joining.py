"""Joins the calls of a program that has no framework and no decorator into runs.

A run begins with a model call that follows no other, and ends with a reply that asks for no tool.
One that is left waiting for a tool's result ends when its patience does, or the program.
"""

import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from turnscope.records import AnySpan, Fault, Message, ModelSpan, ToolSpan
from turnscope.tracer.capture.inferred_run import InferredRun, tool_names
from turnscope.tracer.capture.live_session import LiveSession, span_id
from turnscope.tracer.writer.entries import ReadySpan, SessionEntry
from turnscope.turns.ending_tools import forces_a_tool, is_answering_tool
from turnscope.turns.links import cited_keys, last_reply, offered_keys
from turnscope.turns.pairing import fits

MAX_OPEN_RUNS = 2_000
_MAX_HISTORY_CHARS = 32_000_000  # of all open runs. Those past it are joined by their keys alone.
_MAX_RECENT_RUNS = 256
_HANDS_OVER = re.compile(r"transfer|hand_?(?:off|over)|delegate", re.IGNORECASE)


class LooseCall(Struct):
    """A call that was made outside any session, with the calls inside it."""

    place: object  # its thread or task
    is_optional: bool = False  # a framework's tool, which is of no interest unless a model asked
    run: InferredRun | None = None
    is_alone: bool = False  # it belongs to no run, and is stored as a session of its own
    is_tool: bool = False
    held: list[AnySpan] = []  # until one of its spans shows where they go


class Crash(NamedTuple):
    """What ended the program, if anything did, and the fault of each function that it left."""

    fault: Fault | None
    by_function: Mapping[str, Fault | None]


class LoggedError(NamedTuple):
    """An exception that the program has caught and logged."""

    place: object
    time_ns: int
    by_function: Mapping[str, Fault | None]


class Joiner:
    """Takes spans in order of start, and gives the entries that store them."""

    def __init__(self) -> None:
        # Stored runs that have turned out to be part of another: from, to and their spans.
        self.moves: list[tuple[str, str, list[str]]] = []
        self._entries: list[SessionEntry] = []
        self._open: dict[InferredRun, None] = {}  # the longest silent first
        self._by_key: dict[str, list[InferredRun]] = {}
        self._by_place: dict[object, InferredRun] = {}  # the open run that called there last
        self._looping: set[int] = set()  # the setups that have been seen to send results back
        self._recent: deque[InferredRun] = deque(maxlen=_MAX_RECENT_RUNS)

    def take_entries(self) -> list[SessionEntry]:
        """What there is to write."""
        entries, self._entries = self._entries, []
        return entries

    def add(self, session: LiveSession, call: LooseCall, span: AnySpan) -> None:
        """Take a span of a loose call, running or finished."""
        is_own = span.id == span_id(session.root_id)
        call.held.append(span)
        if call.run is None and not call.is_alone:
            if isinstance(span, ToolSpan) and is_own:
                call.is_tool = True
                call.run = self._asker(span, call.place)
                call.is_alone = not (call.run or call.is_optional)
            elif call.is_tool:
                call.is_alone = True  # it makes calls itself, so it is worth a session
            elif isinstance(span, ModelSpan) and span.is_side_call:
                call.run = self._by_place.get(call.place)
                call.is_alone = call.run is None
            elif isinstance(span, ModelSpan):
                call.run = self._run_for(span, call.place, session)
        run = call.run
        if run is None and not call.is_alone:
            return
        held, call.held = call.held, []
        for it in held:
            if run and it.id == span_id(session.root_id):
                it.parent_id = run.root.id
            self._entries.append(SessionEntry(0, run or session, ReadySpan(it)))
            if run:
                run.note(it, session)
        if run and isinstance(span, ModelSpan) and not (call.is_tool or span.is_side_call):
            self._follow(run, span, call.place)

    def has_open_runs(self) -> bool:
        """Whether any run may yet go on."""
        return bool(self._open)

    def has_idle_runs(self, now: float) -> bool:
        """Whether `end_idle` has something to do."""
        return any(run.due_at <= now for run in self._open)

    def end_idle(self, now: float) -> None:
        """End the runs that have waited for too long."""
        crowd = len(self._open) - MAX_OPEN_RUNS
        for run in [it for at, it in enumerate(self._open) if it.due_at <= now or at < crowd]:
            self._give_up(run)
        held_chars = 0
        for run in reversed(self._open):
            held_chars += run.history_chars
            if held_chars > _MAX_HISTORY_CHARS:
                run.forget_inputs()

    def end_all(self, crash: Crash) -> None:
        """End every run. Those that the program was still in get the exception that ended it."""
        for run in list(self._open):
            if crash.fault and self._by_place.get(run.place) is run and not self._is_left(run):
                run.root.fault = crash.fault
                run.suspect_tool(crash.by_function, time.time_ns())
        for run in list(self._open):
            self._give_up(run)

    def _is_left(self, run: InferredRun) -> bool:
        return any(it.place == run.place and it.start_ns > run.end_ns for it in self._recent)

    def add_logged(self, error: LoggedError) -> None:
        """Take an exception that may be that of the tool which a run there is waiting for."""
        if run := self._by_place.get(error.place):
            run.suspect_tool(error.by_function, error.time_ns)

    def _confirm_failed_tool(self, run: InferredRun) -> None:
        if span := run.failed_tool:
            run.note(span, run.first)
            self._entries.append(SessionEntry(0, run, ReadySpan(span)))

    def _asker(self, span: ToolSpan, place: object) -> InferredRun | None:
        """The run that asked for this tool call, or else that is waiting where it is made."""
        here = self._by_place.get(place)
        for run in (*filter(None, [here]), *reversed(self._open)):
            for ask in run.asks:
                is_same = ask.name == span.name and fits(ask, span) and not span.call_id
                if is_same or (ask.id and ask.id == span.call_id):
                    return run
        return here if here and here.asks else None

    def _run_for(self, span: ModelSpan, place: object, session: LiveSession) -> InferredRun:
        run = self._cited(span, place) or self._resumed(span, place)
        if run is None:
            run = InferredRun(session, span, place)
            if (waiting := self._by_place.get(place)) and _quotes(span.added, waiting.request):
                run.sums_up = waiting.id
            self._recent.append(run)
            self._entries.append(SessionEntry(0, run, run.root_source))
        else:
            results = span.added[last_reply(span.added)[1] :]
            # If the model is not told of it, the tool may have been tried again and worked.
            fault = run.failed_tool and run.failed_tool.fault
            if fault and _quotes(results, fault.message):
                self._confirm_failed_tool(run)
            self._adopt_side_runs(run, results, span.start_ns or 0)
            if run.asks and not forces_a_tool(span) and len(self._looping) < MAX_OPEN_RUNS:
                self._looping.add(run.setup)
        self._open[run] = None
        return run

    def _cited(self, span: ModelSpan, place: object) -> InferredRun | None:
        if not self._by_key:
            return None
        for key in (f"job {span.response_id}", *cited_keys(span, span.added)):
            if runs := self._by_key.get(key):
                # Runs of one request can be alike in every word.
                return min(runs, key=lambda run: (bool(run.in_flight), run.place != place))
        return None

    def _resumed(self, span: ModelSpan, place: object) -> InferredRun | None:
        """The run in this thread or task that a call goes on with, though it cites no key."""
        run, messages = self._by_place.get(place), span.added
        if run and (before := run.messages) and messages:
            if run.has_failed:
                return run if messages == before else None  # a retry
            is_awaited = run.asks or (run.in_flight and messages[-1].role == "tool")
            if is_awaited and len(messages) > len(before) and messages[: len(before)] == before:
                return run
        return self._rewritten(span, place)

    def _rewritten(self, span: ModelSpan, place: object) -> InferredRun | None:
        """A run whose history has become one text: a scratchpad, or another call's summary."""
        summary = None
        for run in reversed(self._recent):
            if run.place != place:
                continue
            if run in self._open and not run.in_flight and run.tools == tool_names(span):
                if summary and summary.sums_up == run.id:
                    return run if _quotes(span.added, summary.reply) else None
                # Another chat may have the same words, but as the model's own message.
                prompts = [it for it in span.added if it.role == "user"]
                return run if _quotes(prompts, run.reply) else None
            if summary:
                break
            summary = run
        return None

    def _adopt_side_runs(self, run: InferredRun, results: Sequence[Message], now_ns: int) -> None:
        """Take in the runs that came and went while `run` waited: sub-agents and summarisers."""
        for other in reversed(self._recent):
            if other.start_ns < run.replied_ns:
                break
            has_gone_on = other.turns > 1 or any(is_answering_tool(it.name) for it in other.asks)
            is_over = other not in self._open or (has_gone_on and not other.in_flight)
            if other is run or not is_over or other.end_ns > now_ns:
                continue
            is_here = other.place == run.place and other.setup != run.setup
            if is_here or _quotes(results, other.reply):
                self._adopt(run, other)

    def _adopt(self, run: InferredRun, other: InferredRun) -> None:
        if other.adopter or other.may_be_thinned():
            return
        if other.is_stored:
            self.moves.append((other.id, run.id, list(other.span_ids)))
        run.adopt(other)
        self._end(other)

    def _follow(self, run: InferredRun, span: ModelSpan, place: object) -> None:
        """Note that a model call of `run` has begun, or has its reply."""
        is_latest = run.take_turn(span)
        if run not in self._open or not is_latest:
            return
        self._leave(run)
        self._open[run], self._by_place[place], run.place = None, run, place
        if span.status != "running" and not run.has_failed:
            run.keys = offered_keys(span, run.messages, run.asks)
            run.keys += [f"job {run.awaited_id}"] if run.awaited_id else []
        for key in run.keys:
            self._by_key.setdefault(key, []).append(run)
        if run.is_answered():
            self._end(run)

    def _give_up(self, run: InferredRun) -> None:
        """End a run that nothing went on with. If it handed over, the next one there is its end."""
        self._confirm_failed_tool(run)
        if any(_HANDS_OVER.search(ask.name) for ask in run.asks):
            later = (it for it in self._recent if it.start_ns >= run.end_ns)
            heir = next((it for it in later if it.place == run.place), None)
            if heir and heir.setup != run.setup:
                self._adopt(run, heir)
        self._end(run)

    def _end(self, run: InferredRun) -> None:
        if run in self._open:
            self._leave(run)
            run.close(is_of_a_loop=run.setup in self._looping)
            self._entries.append(SessionEntry(0, run, run.root_source, ends_session=True))

    def _leave(self, run: InferredRun) -> None:
        del self._open[run]
        if self._by_place.get(run.place) is run:
            del self._by_place[run.place]
        for key in set(run.keys):
            if others := [it for it in self._by_key.pop(key, ()) if it is not run]:
                self._by_key[key] = others


def _quotes(messages: Sequence[Message], quote: str) -> bool:
    return bool(quote) and any(quote in message.content for message in messages)
