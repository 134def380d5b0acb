"""A call from its start to its end: what all kinds have in common.

Nothing here raises into the agent. `capture`, `launch`, `finish` and `fail` are the guards.
"""

import os
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from time import time_ns
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from turnscope.background import running_threads, thread_id
from turnscope.errors import warn_once
from turnscope.records import AnySpan, Fault, Json, Status
from turnscope.records.limits import CUT_MARGIN_CHARS
from turnscope.tracer.capture import program
from turnscope.tracer.capture.collectors import Collector, YieldedItems
from turnscope.tracer.capture.exceptions import drop_our_frames, ending_of
from turnscope.tracer.capture.live_session import LiveSession, random_bits, span_id
from turnscope.tracer.capture.snapshot import Snapshot, bounded
from turnscope.tracer.capture.spawning import Inheritance
from turnscope.tracer.writer.entries import CALL_BYTES, SHED_CALL_BYTES
from turnscope.tracer.writer.thread import writer

if TYPE_CHECKING:
    from turnscope.tracer.writer.live import CallSpan

# A variable of our own: as the app's current span, a call would turn a 1% sampler into 100%.
current: ContextVar["Call | None"] = ContextVar("turnscope", default=None)
inheritance = Inheritance(current, lambda call: call.session.sink.settings.patch_thread_pools)

# Errors are found by how a text starts, so this much is enough to tell one from another.
SHED_FAULT_CHARS = 200

# What `enter` changed, for `leave`.
Entered = tuple[Any, Callable[[], None] | None]


class Watcher(Protocol):
    """Records another instrumentation's spans, some of which are around calls that we trace."""

    def has_call(self, call: "Call", /) -> bool:
        """Whether it has a span open here for this call, which is then not ours to record."""


watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


class Site(Protocol):
    """A place in the user's code whose calls are recorded."""

    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call | None":
        """Make the call's record, and capture its input. None if it is not one to record."""


class Call:
    """The calling thread fills it in. The writer turns it into a span."""

    __slots__ = (
        "_is_outermost",
        "_is_taken",
        "_queued_bytes",
        "end_ns",
        "fault",
        "generation",
        "id",
        "is_root",
        "live_span",
        "name",
        "parent_id",
        "session",
        "shed",
        "size",
        "start_ns",
        "status",
    )
    kind: ClassVar[str] = "agent"
    raised_kind: ClassVar[str] = "exception"
    is_turn: ClassVar[bool] = False
    session: LiveSession

    def __init__(self, name: str) -> None:
        self.id = random_bits(64) or 1
        self.name = name
        self.status: Status = "running"
        self.fault: Fault | None = None
        self.end_ns: int | None = None
        self.size = 0  # bytes of content
        self._queued_bytes = 0  # what its start added to the backlog
        self._is_taken = False
        self.generation = generation = writer.generation
        parent = current.get()
        self._is_outermost = parent is None or parent.generation != generation  # in this process
        if self._is_outermost:
            parent = live(parent)
        self.is_root = parent is None
        if parent is None:
            sink = writer.sink or writer.activate()
            self.session = session = self.session_class()(sink, self.id, name)
            self.parent_id = session.app_parent_id
            if session.sink.settings.patch_thread_pools:
                inheritance.install()
        else:
            self.session = session = parent.session
            self.parent_id = parent.id
        self.live_span: CallSpan | None = None
        if session.trace:
            self.live_span = session.trace.call(parent.live_span if parent else None)
        self.shed = not session.sink.backlog.make_room()

    def session_class(self) -> type[LiveSession]:
        """The kind of session that it opens, if it is made outside any."""
        if not program.is_instrumented or self.kind == "agent":
            return LiveSession
        from turnscope.tracer.capture.loose_calls import LooseSession

        return LooseSession

    def start(self) -> None:
        """Queue the call, so that it is on disk if it never returns."""
        self.start_ns = time_ns()
        if self.live_span:
            self._start_live_span(self.live_span)
        session, size = self.session, self.size + (SHED_CALL_BYTES if self.shed else CALL_BYTES)
        if session.queue_start(self, size, self.is_root):
            self._queued_bytes = size
            if writer.rounds.thread is None or session.sink.is_retired:
                writer.after_call(session.sink, outermost=False)

    def _start_live_span(self, span: "CallSpan") -> None:
        try:
            span.start(self.id, self.kind, self.is_turn, self.start_ns)
        except Exception as error:  # from the app's sampler or processors
            warn_once("start a live span", error)
        if self.is_root and self.session.trace:
            self.session.trace_id = self.session.trace.trace_id

    def enter(self) -> Entered:
        """Make this the current call."""
        undo = None
        if self.live_span:
            undo = self.live_span.enter()
        return current.set(self), undo

    def finish(self, result: object, status: Status = "done") -> None:
        """End the call with what it returned."""
        if self.end_ns is None:
            self.end_ns = time_ns()
            try:
                self.take_result(result, status)
            except Exception as error:
                warn_once("record a result", error)
            self.close(status)

    def fail(self, raised: BaseException, streamed: object = None) -> None:
        """End the call with what it raised, and with what it had streamed until then."""
        drop_our_frames(raised)
        if self.end_ns is None:
            self.end_ns = time_ns()
            status: Status = "done"
            try:
                control_flow = self.session.sink.settings.control_flow
                status, self.fault = ending_of(raised, self.kind_of(raised), control_flow)
                if self.fault:
                    self.size += len(self.fault.stack or "")
                if streamed is not None:
                    self.take_result(streamed, "stopped")
            except Exception as error:
                warn_once("record an exception", error)
            self.close(status)

    def close(self, status: Status) -> None:
        """Hand the finished call to the writer."""
        if self.generation != writer.generation:
            return  # it began before a fork, so it is the parent process's to report
        try:
            session, is_root = self.session, self.is_root
            if is_root and session.left_streams:
                for stream in list(session.left_streams):
                    stream.stop()
            if self.shed:
                self.shed_content()
            self.status = status
            size = self.size + (SHED_CALL_BYTES if self.shed else CALL_BYTES) - self._queued_bytes
            if is_root:
                size += SHED_CALL_BYTES  # for the session itself
            if live_span := self.live_span:
                live_span.finish(max(self.end_ns or 0, self.start_ns), self.fault is not None)
            is_queued = session.queue_end(self, size, is_root, was_let_in=self._queued_bytes > 0)
            if not is_queued and self.kind == "model":
                session.lost_model_call_ns = self.start_ns
            if live_span and not is_queued and session.sink.live:
                session.sink.live.end_unstored(live_span)
            writer.after_call(session.sink, self._is_outermost)
        except Exception as error:
            warn_once("record a call", error)

    def stop_unreachable(self, streamed: object) -> None:
        """End the call from a finalizer. That may run anywhere, so it must not wait."""
        self._is_outermost = False
        self.finish(streamed, "stopped")

    def is_running(self) -> bool:
        """A session's first call runs until the writer has all the others."""
        return self.status == "running" or (self.is_root and not self.session.is_end_taken)

    def take_span(self, running: bool) -> AnySpan | None:
        """Give the writer the span. Once it has the finished one, the content is let go."""
        if self._is_taken:
            return None
        try:
            return self.span(running)
        finally:
            if not running:
                self._is_taken = True
                if self.live_span:
                    self.live_span.settle()
                self.release()

    def span(self, running: bool) -> AnySpan:
        """Build the record."""
        span = self.content(running)
        span.start_ns = self.start_ns
        span.shed = self.shed
        if self.parent_id is not None:
            span.parent_id = span_id(self.parent_id)
        if running:
            span.status = "running"
        else:
            span.status = self.status
            span.end_ns = max(self.end_ns or 0, self.start_ns)  # the clock can be set back
            span.fault = self.fault or span.fault
        return span

    def kind_of(self, raised: BaseException) -> str:
        """The finding that raising gives."""
        return self.raised_kind

    def collector(self) -> Collector:
        """What gathers the items of a stream that the call returned."""
        return YieldedItems()

    def copy_result(self, result: object) -> tuple[object, Json, bool]:
        """Return what an agent or a tool gave, a copy of it, and whether the copy is exact."""
        if type(result) is YieldedItems:
            result = result.value()
        snapshot = Snapshot()
        copy = snapshot.take(result)
        self.size += snapshot.size
        return result, copy, snapshot.exact

    def take_result(self, result: object, status: Status) -> None:
        """Capture what the call returned, or the `Collector` of what it streamed."""
        raise NotImplementedError

    def content(self, running: bool) -> AnySpan:
        """The span, with the fields of its own kind."""
        raise NotImplementedError

    def shed_content(self) -> None:
        """Give up the content, keeping what the totals and findings need."""
        self.size = 0
        if self.fault:
            self.fault = brief(self.fault)
            self.size = len(self.fault.message)

    def release(self) -> None:
        """Let go of the content once it is written: a context can hold a call for long."""


def begin(site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """Start recording a call. None if tracing is off, or failed."""
    call = capture(site, args, kwargs)
    return call and launch(call)


def capture(site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """Take a call's input, and queue nothing yet."""
    try:
        if (writer.sink or writer.activate()).settings.disabled:
            return None
        if thread_id() in running_threads:
            return None
        return site.open(args, kwargs)
    except Exception as error:
        warn_once("record a call", error)
        return None


def launch(call: Call) -> Call | None:
    """Start a captured call, unless another instrumentation records it."""
    try:
        if watchers and _is_recorded_elsewhere(call):
            return None
        call.start()
    except Exception as error:
        warn_once("record a call", error)
        return None
    return call


def _is_recorded_elsewhere(call: Call) -> bool:
    if call.kind == "model" and program.is_instrumented:
        call.session.model_calls_seen += 1
    if call.kind == "agent" and not (call.is_root and program.is_instrumented):
        return False
    return any(watcher.has_call(call) for watcher in watchers)


def leave(entered: Entered) -> None:
    """Undo `Call.enter`."""
    token, undo = entered
    try:
        current.reset(token)
    except ValueError:
        return  # the garbage collector closed a coroutine, from another context
    if undo:
        undo()


def live(call: Call | None) -> Call | None:
    """`call`, unless a fork inherited it from a session that has since ended."""
    if call is None or call.generation == writer.generation:
        return call
    return call if call.session.is_open_in_parent() else None


def brief(fault: Fault) -> Fault:
    """A fault without its stack, and with only as much text as redaction needs to be safe."""
    return Fault(
        fault.kind, bounded(fault.message, SHED_FAULT_CHARS + CUT_MARGIN_CHARS), fault.type
    )


def _before_fork() -> None:
    if call := current.get():
        call.session.share_with_children()


def _after_fork_in_child() -> None:
    if call := current.get():
        call.session.forget_inputs()  # they are in the parent's queue, which the child never reads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
