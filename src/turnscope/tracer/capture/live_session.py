"""A session while it is being recorded."""

import contextlib
import mmap
import os
import random
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

from turnscope.records import AnySpan, Json, ModelSpan, Session
from turnscope.tracer.capture import program
from turnscope.tracer.capture.app_trace import app_span
from turnscope.tracer.capture.history import Conversations
from turnscope.tracer.capture.snapshot import Snapshot
from turnscope.tracer.writer.entries import QueueEntry, ReadySpan, SessionEntry, SpanSource
from turnscope.tracer.writer.sink import Sink

if TYPE_CHECKING:
    from turnscope.tracer.writer.live import SessionTrace

# Model calls outside any session are each stored whole, but copied and read only once.
# No session's end frees what is remembered of them, so it is kept short.
_sessionless: WeakKeyDictionary[Sink, Conversations] = WeakKeyDictionary()
_MAX_SESSIONLESS_CONVERSATIONS = 4

# A generator of our own, which `random.seed()` cannot make repeat.
_ids = random.Random()
random_bits = _ids.getrandbits
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)
    os.register_at_fork(after_in_child=_sessionless.clear)


def span_id(number: int) -> str:
    """A span's id as it is stored."""
    return f"{number:016x}"


class Stoppable(Protocol):
    """A stream that may never be read to its end."""

    def stop(self) -> None:
        """End its call as stopped early, if it has not ended."""


class LiveSession:
    """What the calls of one session share."""

    # Defaults live on the class, so a session pays only for what it uses.
    version: str | None = None
    external_id: str | None = None
    conversation_id: str | None = None
    attributes: dict[str, Json] | None = None
    keep: str | None = None
    app_parent_id: int | None = None
    _app_trace_state: Any = None
    trace: "SessionTrace | None" = None  # its live spans
    left_streams: WeakSet[Stoppable] | None = None  # whose loop was broken out of
    model_calls_seen = 0  # by `instrument`, and counted only beside another instrumentation
    _conversations: Conversations | None = None
    # Shared with forked children, which join the session only until it ends.
    _ended_flag: mmap.mmap | None = None
    is_end_taken = False  # by the writer, which therefore has all that came before it
    _has_agent = False  # a function decorated with `agent` has begun in it
    _is_listed = False  # for `turnscope run`
    _has_calls = False  # the queue has let in at least one
    lost_model_call_ns: int | None = None  # when one began that the queue had no room for

    def __init__(self, sink: Sink, root_id: int, agent: str) -> None:
        self.sink = sink
        self.root_id = root_id
        self.agent = agent
        self.id = self.trace_id = random_bits(128) or 1
        if outer := app_span():
            self.trace_id, self.app_parent_id = outer.trace_id, outer.span_id
            self._app_trace_state = outer.trace_state
        if sink.live:
            self.trace = sink.live.begin(self.session_id, self.trace_id)

    @property
    def session_id(self) -> str:
        """The id as it is stored."""
        return f"{self.id:032x}"

    def is_under_another_span(self) -> bool:
        """Whether the app has opened a span of its own since the session was made."""
        with contextlib.suppress(Exception):  # an app's span may be of any class
            return bool(outer := app_span()) and outer.span_id != self.app_parent_id
        return False

    def label(self, attributes: Mapping[str, Any] | None, **names: object) -> None:
        """Add attributes, and set those of the version and ids that are given."""
        if attributes:
            self.attributes = (self.attributes or {}) | Snapshot().take(dict(attributes))
        for field, value in names.items():
            if value is not None:
                setattr(self, field, str(Snapshot().take(value)))

    def take_labels(self, other: "LiveSession") -> None:
        """Add what was set on a session that has become part of this one."""
        names = {key: getattr(other, key) for key in ("version", "external_id", "conversation_id")}
        self.label(other.attributes, **names)
        self.keep = self.keep or other.keep
        self.take_trace(other)

    def take_trace(self, other: "LiveSession") -> None:
        """Do the same for its live spans."""
        if self.trace and other.trace:
            self.trace.absorb(other.trace)

    def note_agent(self, version: str | None) -> None:
        """Take the version of the first agent. A sub-agent's is not the session's."""
        if not self._has_agent:
            self._has_agent = True
            self.version = self.version or version

    def keep_whole(self, reason: str) -> None:
        """Have the session never thinned."""
        self.keep = self.keep or reason

    def note_left_stream(self, stream: Stoppable) -> None:
        """Have `stream` stopped when the session ends, unless it is read on before that."""
        if self.left_streams is None:
            self.left_streams = WeakSet()
        self.left_streams.add(stream)

    def conversations(self, is_root: bool) -> Conversations:
        """What a model call is compared with. One that `is_root` is the whole of its session."""
        if is_root:
            if self.sink not in _sessionless:
                _sessionless[self.sink] = Conversations(_MAX_SESSIONLESS_CONVERSATIONS)
            return _sessionless[self.sink]
        if self._conversations is None:
            self._conversations = Conversations()
        return self._conversations

    def forget_inputs(self) -> None:
        """Have the next model call stored whole."""
        self._conversations = None
        if sessionless := _sessionless.get(self.sink):
            sessionless.forget()

    def entry(self, size: int, call: SpanSource | None = None, ends: bool = False) -> QueueEntry:
        """What to queue for a call of this session, or with no call for a change to its labels."""
        return SessionEntry(size, self, call, ends)

    def queue_start(self, call: SpanSource, size: int, is_root: bool) -> bool:
        """Queue a call that is starting, and return whether there was room for it."""
        sink = self.sink
        if is_root:
            sink.open_sessions.add(self.id)
        if not sink.backlog.has_room():
            return False
        self._has_calls = True
        sink.backlog.add(self.entry(size, call))
        return True

    def queue_end(self, call: SpanSource, size: int, is_root: bool, was_let_in: bool) -> bool:
        """Queue a finished call, if there is room. Nothing is ever left running in the store."""
        sink = self.sink
        is_let_in = was_let_in or (is_root and self._has_calls) or sink.backlog.has_room()
        if is_let_in:
            self._has_calls = True
            if is_root and self.lost_model_call_ns:
                sink.backlog.add(self.entry(0, ReadySpan(self._unknown_bill())))
            sink.backlog.add(self.entry(size, call, is_root))
        else:
            sink.backlog.count_drop()
            if is_root:
                self.mark_ended()
        if is_root:
            self._conversations = None
            if self._ended_flag is not None:
                self._ended_flag[0] = 1
            sink.open_sessions.discard(self.id)
        return is_let_in

    def _unknown_bill(self) -> ModelSpan:
        """Stands for the model calls that were dropped, so that the cost shows as a lower bound."""
        span = ModelSpan(span_id(random_bits(64)), "dropped model calls", span_id(self.root_id))
        span.start_ns = span.end_ns = self.lost_model_call_ns
        span.is_side_call = span.cost_partial = True
        return span

    def note_stored(self, spans: list[AnySpan], has_ended: bool | None = None) -> None:
        """Have the live spans ended that now can be. A run that it opens says if it `has_ended`."""
        if self.trace and self.sink.live:
            has_ended = self.is_end_taken if has_ended is None else has_ended
            self.sink.live.note_stored(self.trace, has_ended, spans)

    def mark_ended(self) -> None:
        """From now on, have the session stored as ended."""
        self.is_end_taken = True

    def share_with_children(self) -> None:
        """Before a fork, make the flag by which the child learns of the session's end."""
        if self._ended_flag is None and self.id in self.sink.open_sessions:
            self._ended_flag = mmap.mmap(-1, 1)

    def is_open_in_parent(self) -> bool:
        """Whether the process that this one was forked from is still in the session."""
        return self._ended_flag is not None and not self._ended_flag[0]

    def record(self) -> Session:
        """The session as it stands."""
        if program.is_instrumented and not self._is_listed:
            self._is_listed = True
            program.list_session(self.session_id, self.sink.settings.store_path)
        return Session(
            id=self.session_id,
            trace_id=f"{self.trace_id:032x}",
            agent=self.agent,
            source="tracer",
            state="ended" if self.is_end_taken else "running",
            root_id=span_id(self.root_id),
            version=self.version,
            external_id=self.external_id,
            conversation_id=self.conversation_id,
            attributes=self.attributes,
            policy=self.sink.policy(self.agent),
            keep=self.keep,
            resource=(self.trace and self.trace.provider.resource()) or self.sink.resource,
            trace_state=self._app_trace_state.to_header() if self._app_trace_state else None,
        )
