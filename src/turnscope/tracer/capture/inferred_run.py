"""A session that no agent's span marks out, made up of the calls that are found to belong to it."""

import math
import re
import time
from collections.abc import Mapping, Sequence

from turnscope.providers.faults import is_pending
from turnscope.records import (
    AgentSpan,
    AnySpan,
    Fault,
    Finding,
    Message,
    ModelSpan,
    Session,
    ToolCall,
    ToolSpan,
)
from turnscope.records.history import shared_prefix
from turnscope.tracer.capture import program
from turnscope.tracer.capture.live_session import LiveSession, random_bits, span_id
from turnscope.tracer.writer.entries import ReadySpan
from turnscope.turns.ending_tools import forces_a_tool, is_answering_tool, is_ending_tool
from turnscope.turns.text_calls import asked_for

# How long a run waits for its next model call: after asking for a tool, and after a call that was
# more likely its last, such as one that failed.
TOOL_PATIENCE_S = 600.0
BRIEF_PATIENCE_S = 30.0
_OPENING_MESSAGES = 3
_MIN_QUOTE_CHARS, _MAX_QUOTE_CHARS = 16, 200
_ESCAPED = re.compile(r'["\\\n]')


class InferredRun:
    """Only the writer's thread uses it."""

    def __init__(self, first: LiveSession, span: ModelSpan, place: object) -> None:
        self.first = first  # whose id, trace and labels it has
        self.id = first.session_id
        self.place = place
        self.start_ns = self.end_ns = self.replied_ns = span.start_ns or 0
        self.root = AgentSpan(span_id(random_bits(64) or 1), program.name(), status="running")
        self.root.start_ns = self.start_ns
        if first.app_parent_id is not None:
            self.root.parent_id = span_id(first.app_parent_id)
        # One source for its start and its end, so that a batch which has both stores it once.
        self.root_source = ReadySpan(self.root)
        first.agent = self.root.name
        self.span_ids = {self.root.id}
        self.adopter: InferredRun | None = None
        self.is_stored = False
        self._has_ended = False
        self._found: tuple[Finding, ...] = ()

        opening = span.added[:_OPENING_MESSAGES]
        self.request = quote_of(next((it.content for it in opening if it.role == "user"), ""))
        self.tools = tool_names(span)
        self.setup = hash((self.tools, *(it.content for it in opening if it.role == "system")))
        self.sums_up: str | None = None  # the id of a waiting run whose request it was shown

        # Where its latest model call has left it.
        self.turns = 0
        self.in_flight: set[str] = set()
        self.messages: tuple[Message, ...] = ()
        self.history_chars = 0
        self.reply = ""
        self.asks: Sequence[ToolCall] = ()
        self.awaited_id: str | None = None  # of a reply that is being made in the background
        self.keys: list[str] = []
        self.has_failed = self.has_tool_spans = self.has_raised = False
        self.failed_tool: ToolSpan | None = None  # made up from an exception, and not yet stored
        self.due_at = math.inf
        self._patience_s = TOOL_PATIENCE_S
        self._latest_id = ""
        self._is_aside = False
        self._only_extracts = True  # each call was made to use one tool, whose arguments are wanted
        self._base: tuple[str, tuple[Message, ...]] | None = None

    def note(self, span: AnySpan, session: LiveSession) -> None:
        """Count a span as this run's, and take the labels that were set during its call."""
        self.span_ids.add(span.id)
        self.end_ns = max(self.end_ns, span.end_ns or span.start_ns or 0)
        if isinstance(span, ToolSpan):
            self.has_tool_spans = True
            self.has_raised |= bool(span.fault and span.fault.stack)
            self.due_at = math.inf if span.status == "running" else self._due()
        elif span.id in self.in_flight and not isinstance(span, ModelSpan):
            self.in_flight.discard(span.id)  # it has turned out only to wrap a model call
            self.turns -= 1
        if session is not self.first:
            self.first.take_labels(session)

    def take_turn(self, span: ModelSpan) -> bool:
        """Follow a model call, and store its input as a change. False if a later one has begun."""
        messages, is_running = span.added, span.status == "running"
        is_result = self.awaited_id is not None and self.awaited_id == span.response_id
        if span.id not in self.in_flight:
            self.turns += not is_result
            self._latest_id = span.id
        (self.in_flight.add if is_running else self.in_flight.discard)(span.id)
        if is_result:
            messages = self.messages
        elif span.base_id is None and not span.shed:
            if self._base and (kept := shared_prefix(self._base[1], messages)):
                span.base_id, span.kept, span.added = self._base[0], kept, messages[kept:]
            if not is_running:
                self._base = span.id, messages
        if span.id != self._latest_id:
            return False
        self.messages, self.has_tool_spans, self.has_raised = messages, False, False
        self.failed_tool = None
        if not is_running:
            self.awaited_id = span.response_id if is_pending(span.finish_reason) else None
        self.history_chars = sum([len(message.content) for message in messages])
        self.asks = asked_for(span, messages)
        reply = span.output[0].content if span.output else ""
        if self.asks and is_answering_tool(self.asks[-1].name):
            given = self.asks[-1].arguments
            reply = str(next(iter(given.values()), "") if isinstance(given, dict) else given)
        self.reply = quote_of(reply)
        self.has_failed = span.fault is not None and not span.output
        self.replied_ns = span.end_ns or self.replied_ns
        # Asked with its tools taken away, a model may be summing up the history for the next call.
        is_prompted = bool(messages) and messages[-1].role == "user"
        self._is_aside = bool(self.tools) and not span.tools and is_prompted
        is_forced = forces_a_tool(span)
        self._only_extracts &= is_forced
        is_last = is_forced or all(is_answering_tool(ask.name) for ask in self.asks)
        self._patience_s = BRIEF_PATIENCE_S if is_last and not self.awaited_id else TOOL_PATIENCE_S
        self.due_at = math.inf if is_running else self._due()
        return True

    def suspect_tool(self, faults: Mapping[str, Fault | None], time_ns: int) -> None:
        """Note an exception, if one of the functions that it left is a tool that was asked for."""
        asks = [ask for ask in self.asks if ask.name in faults]
        if len(asks) == 1 and not self.has_tool_spans:
            span = ToolSpan(span_id(random_bits(64) or 1), asks[0].name, self.root.id)
            span.start_ns, span.end_ns, span.fault = self.end_ns, time_ns, faults[span.name]
            span.arguments, span.call_id = asks[0].arguments, asks[0].id
            self.failed_tool, self.due_at = span, time.monotonic() + BRIEF_PATIENCE_S

    def _due(self) -> float:
        return time.monotonic() + self._patience_s

    def is_answered(self) -> bool:
        """Whether its latest call has left it nothing to go on with."""
        is_waiting = self.due_at == math.inf or self.asks or self.awaited_id
        return not (is_waiting or self.has_failed or self._is_aside)

    def adopt(self, other: "InferredRun") -> None:
        """Make `other` a sub-agent's run within this one."""
        other.adopter, other.root.parent_id = self, self.root.id
        self.span_ids |= other.span_ids
        self.first.take_trace(other.first)
        self.end_ns = max(self.end_ns, other.end_ns)

    def may_be_thinned(self) -> bool:
        """Whether the store may have only its totals left, which cannot be moved."""
        ended_s = (time.time_ns() - self.end_ns) / 1e9
        return self.is_stored and self._has_ended and ended_s > self.first.sink.settings.grace

    def close(self, is_of_a_loop: bool) -> None:
        """End its span, and let go of its history."""
        # One call that asks for a tool may be all that was wanted, as when it extracts data.
        is_unknown = self.turns == 1 and self.asks and not self.root.fault
        is_meant = self._only_extracts and not is_of_a_loop
        if is_unknown and not (is_meant or self.has_tool_spans or self.adopter):
            tool = self.asks[0].name
            evidence = f"the run stopped at {tool}, which may have raised"
            if is_of_a_loop:
                evidence += "; others like it went on"
            finding = Finding("result_not_returned", evidence, 1, tool, level="suspicion")
            self._found = () if is_ending_tool(tool) else (finding,)
        # Only a run that is "done" while it asks for a tool has run out of turns.
        has_reason = self.has_raised or (self._only_extracts and not self.root.fault)
        self.root.status = "stopped" if is_unknown or (self.asks and has_reason) else "done"
        self.root.end_ns = self.end_ns
        self.asks = ()
        self.forget_inputs()

    def record(self) -> Session:
        """The session as it stands."""
        if self.adopter:
            return self.adopter.record()
        self.is_stored = True
        session = self.first.record()
        session.root_id, session.found = self.root.id, self._found
        session.state = "ended" if self._has_ended else "running"
        return session

    def mark_ended(self) -> None:
        """From now on, have the session stored as ended."""
        self._has_ended = True

    def note_stored(self, spans: list[AnySpan]) -> None:
        """Have the live spans sent, if it has ended."""
        if self.adopter:
            self.adopter.note_stored(spans)
        else:
            self.first.note_stored(spans, self._has_ended)

    def forget_inputs(self) -> None:
        """Let go of its history. The next model call is then stored whole."""
        self.messages, self.history_chars, self._base = (), 0, None


def tool_names(span: ModelSpan) -> tuple[str, ...]:
    """Those that a call offered."""
    return tuple(tool.name for tool in span.tools or ())


def quote_of(text: str) -> str:
    """A piece by which `text` is known in another, even inside JSON. Empty if it is too short."""
    piece = max(_ESCAPED.split(text[:_MAX_QUOTE_CHARS]), key=len).strip()
    return piece if len(piece) >= _MIN_QUOTE_CHARS else ""
