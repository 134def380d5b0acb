"""A session's live spans while it runs. The calling threads start them, and set no text on them."""

import os
from collections.abc import Callable

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    get_current_span,
    set_span_in_context,
)

from turnscope.otlp.export.drafts import turn_id
from turnscope.tracer.writer.live.provider import AppProvider

# A span's name until it is filled in. Even a tool's name can be text that a model wrote.
_FIRST_NAMES = {"agent": "invoke_agent", "model": "chat", "tool": "execute_tool"}
_MAX_SEEN_SPANS = 100_000


class SessionTrace:
    """The live spans of one session.

    Calls that `instrument` has yet to join into a run, and those of a forked child, are started
    late: the session's own process makes their spans from the store, when the session has ended.
    """

    def __init__(
        self,
        provider: AppProvider,
        session_id: str,
        trace_id: int,
        holding: dict["SessionTrace", None],
    ) -> None:
        self.provider = provider
        self.session_id = session_id
        self.trace_id = trace_id
        self.context = get_current()  # where the session began
        self.root: Span | None = None
        self.starts_late = False
        self.has_turns = False
        self.is_textless = False  # its spans are ended as they finish, and so can have no text
        self.open: dict[str, CallSpan] = {}  # by id; those that the app's sampler chose
        # The ids that the provider has had, from us or from the app. At the session's end it is
        # given the store's other spans, unless this has become None.
        self.seen: set[str] | None = set()
        self.holding = holding  # all the traces that have open spans
        self._pid = os.getpid()

    def is_in_own_process(self) -> bool:
        """False in a forked child."""
        return self._pid == os.getpid()

    def call(self, parent: "CallSpan | None") -> "CallSpan":
        """The span of a call that has yet to start."""
        return CallSpan(self, parent)

    def absorb(self, other: "SessionTrace") -> None:
        """Take in a session that has become part of this one, so that no span is sent twice."""
        if self.seen is not None and other.seen is not None:
            self.seen |= other.seen
            other.seen = self.seen

    def note_seen(self, span_id: str) -> None:
        """Note a span that the provider has had."""
        if (seen := self.seen) is not None:
            seen.add(span_id)
            if len(seen) > _MAX_SEEN_SPANS:
                self.seen = None

    def give_up_text(self) -> None:
        """Have its spans ended before it is, from now on."""
        self.is_textless, self.seen = True, None


class CallSpan:
    """The live span of a call, or of a turn."""

    # Defaults live on the class, so a call pays only for what it uses.
    span: Span | None = None
    id = ""
    end_ns: int | None = None
    has_failed = is_settled = False
    _context: Context | None = None  # current while the call runs
    _kind = "turn"
    _turn: "CallSpan | None" = None  # that it is in
    _latest_turn: "CallSpan | None" = None  # of those that it has taken
    _beside: Span | None = None  # of a turn: the span that is current when its tools are called

    def __init__(self, trace: SessionTrace, parent: "CallSpan | None") -> None:
        self.trace, self._parent = trace, parent

    def start(self, call_id: int, kind: str, is_turn: bool, start_ns: int) -> None:
        """Start it under the app's current span, or else under its turn or its parent call."""
        trace, parent, context = self.trace, self._parent, get_current()
        above = get_current_span(context)
        if parent and parent.span and not self._is_within_session(above):
            above = parent.span  # a thread pool hands on our context, and not the app's
        if trace.starts_late or not trace.is_in_own_process():
            if above.get_span_context().is_valid:
                self.span = stand_in(above, call_id)
                self._context = set_span_in_context(self.span, context)
            return
        span_id = f"{call_id:016x}"
        if parent and is_turn:
            above = self._take_turn(parent, span_id, above, context, start_ns)
        elif parent and kind == "tool":
            if not trace.has_turns and parent._kind == "agent":  # tools before any model call
                parent._latest_turn = self._begin_turn(span_id, above, context, start_ns)
            if (turn := parent._latest_turn) and turn.span and turn._beside is above:
                self._turn, above = turn, turn.span
        self._kind = kind
        span = self._open(_FIRST_NAMES[kind], span_id, above, context, kind == "model", start_ns)
        if span:
            self._context = set_span_in_context(span, context)
            if parent is None:
                trace.root, trace.trace_id = span, span.get_span_context().trace_id
                trace.seen = trace.seen if span.is_recording() else None

    def enter(self) -> Callable[[], None] | None:
        """Make it the app's current span, and return what undoes that."""
        if self._context is None:
            return None
        before = get_current()
        attach(self._context)

        def restore() -> None:
            self._context = get_current()  # a generator goes on inside any span that it opened
            attach(before)  # not `detach`, which logs an error in another context

        return restore

    def finish(self, end_ns: int, has_failed: bool) -> None:
        """Note how the call ended, in case the store never has it."""
        self.end_ns, self.has_failed = end_ns, has_failed
        if turn := self._turn:
            turn.end_ns = max(turn.end_ns or 0, end_ns)

    def settle(self) -> None:
        """Note that the writer has the finished call, or never will."""
        self.is_settled = True
        if turn := self._turn:
            turn.is_settled = True

    def _is_within_session(self, span: Span) -> bool:
        trace = self.trace
        is_same_trace = span.get_span_context().trace_id == trace.trace_id
        return is_same_trace and span is not get_current_span(trace.context)

    def _take_turn(
        self, parent: "CallSpan", span_id: str, above: Span, context: Context, start_ns: int
    ) -> Span:
        """Give a model call its turn, and return the span to start it under."""
        wrappers_turn = parent._turn if parent._kind == "model" else None
        if wrappers_turn and wrappers_turn.id == turn_id(parent.id):
            # The model call around this one only wraps it, so the store gives the turn to this.
            self._turn = wrappers_turn
            wrappers_turn._rename(turn_id(span_id))
            return above
        self._turn = turn = self._begin_turn(span_id, above, context, start_ns)
        if wrappers_turn:
            turn._beside = wrappers_turn._beside
        while parent._kind == "model" and parent._parent:
            parent = parent._parent
        parent._latest_turn = turn
        return turn.span or above

    def _begin_turn(
        self, first_id: str, above: Span, context: Context, start_ns: int
    ) -> "CallSpan":
        self.trace.has_turns = True
        turn = CallSpan(self.trace, None)
        turn._beside = above
        turn._open("turn", turn_id(first_id), above, context, False, start_ns)
        return turn

    def _rename(self, span_id: str) -> None:
        trace = self.trace
        trace.note_seen(span_id)
        if trace.open.pop(self.id, None):
            trace.open[span_id] = self
        self.id = span_id

    def _open(
        self, name: str, span_id: str, above: Span, context: Context, is_client: bool, start_ns: int
    ) -> Span | None:
        trace, provider = self.trace, self.trace.provider
        ids = 0 if provider.has_own_trace_ids else trace.trace_id, int(span_id, 16)
        if above is not get_current_span(context):
            context = set_span_in_context(above, context)
        span = provider.start(name, ids, context, is_client, start_ns)
        if span.get_span_context().span_id == above.get_span_context().span_id:
            return None  # the tracer is turned off, and has only handed back the parent
        self.span, self.id = span, span_id
        trace.note_seen(span_id)
        if span.is_recording():
            trace.open[span_id] = self
            trace.holding[trace] = None
        return span


def stand_in(relative: Span, span_id: int) -> Span:
    """What is enough to be a span's parent: an id, in the same trace as `relative`."""
    it = relative.get_span_context()
    return NonRecordingSpan(
        SpanContext(it.trace_id, span_id, False, it.trace_flags, it.trace_state)
    )
