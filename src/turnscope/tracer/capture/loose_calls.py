"""Queues the model and tool calls that an instrumented program makes outside any session.

The caller only notes where it is. The writer's thread reads the calls, and joins them into runs.
"""

import contextlib
import functools
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from turnscope.errors import warn_once
from turnscope.records import Fault
from turnscope.tracer.capture.exceptions import ending_of
from turnscope.tracer.capture.joining import Crash, Joiner, LoggedError, LooseCall
from turnscope.tracer.capture.live_session import LiveSession
from turnscope.tracer.writer.batches import QueueBatch
from turnscope.tracer.writer.entries import ConsumerEntry, QueueEntry, SessionEntry, SpanSource
from turnscope.tracer.writer.sink import Sink
from turnscope.tracer.writer.thread import writer

if TYPE_CHECKING:
    from turnscope.pipeline.prepare import Preparer
    from turnscope.pipeline.stages import Pipeline

_MAX_CAUSES = 10
_NO_CRASH = Crash(None, {})
_LOGGED_BYTES = 10_000  # about what a logged error holds, with its stack
_consumers: "WeakKeyDictionary[Sink, LooseCalls]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_consumers.clear)


class LooseSession(LiveSession):
    """Holds one such call, and any that are made inside it."""

    def __init__(self, sink: Sink, root_id: int, agent: str) -> None:
        super().__init__(sink, root_id, agent)
        self.loose = LooseCall(_place())
        if self.trace:
            self.trace.starts_late = True  # its run, and so its trace and turn, are not known yet

    def entry(self, size: int, call: SpanSource | None = None, ends: bool = False) -> QueueEntry:
        """The same news, addressed to the consumer that joins calls."""
        sink = self.sink
        consumer = _consumers.get(sink) or _consumers.setdefault(sink, LooseCalls())
        return ConsumerEntry(size, consumer, SessionEntry(size, self, call, ends))


def _place() -> object:
    """The task or thread that is running. Ids are soon used again, but not with their names."""
    asyncio: Any = sys.modules.get("asyncio")
    loop = getattr(asyncio, "_get_running_loop", bool)()
    if task := loop and asyncio.current_task(loop):
        return id(task), task.get_name()
    return threading.get_ident(), threading.current_thread().name


class LooseCalls:
    """Stores one sink's loose calls. All but `stop` and `end_runs` run on the writer's thread."""

    def __init__(self) -> None:
        self._joiner = Joiner()
        self._sink: Sink | None = None  # while it has runs that are open
        self._unwritten: tuple[list[Any], QueueBatch] | None = None
        writer.at_exit.add(self)
        writer.at_job_end.add(self)
        _watch_the_log()

    def consume(self, pipeline: "Pipeline", preparer: "Preparer", items: list[Any]) -> None:
        """Join the calls and store them. After a StoreError, the same items come again."""
        from turnscope.store.write.trace_changes import TraceChanges

        joiner = self._joiner
        if self._unwritten is None or self._unwritten[0] is not items:
            self._join(items)
            self._unwritten = items, QueueBatch(joiner.take_entries(), preparer)
        while joiner.moves:
            source, target, span_ids = joiner.moves[0]
            try:
                moves = {(source, target): span_ids}
                pipeline.write_traces(TraceChanges(moves=moves, emptied=[source]))
            except KeyError:
                pass  # one of the two has been deleted
            del joiner.moves[0]
        self._unwritten[1].write(pipeline)
        self._unwritten = None

    def _join(self, items: list[Any]) -> None:
        for item in items:
            if isinstance(item, SessionEntry) and item.ends_session:
                item.session.mark_ended()
        for item in items:
            if isinstance(item, SessionEntry):
                self._add(item)
            elif isinstance(item, LoggedError):
                self._joiner.add_logged(item)
            elif isinstance(item, Crash):
                self._joiner.end_all(item)
        self._joiner.end_idle(time.monotonic())
        if self._sink and self._joiner.has_open_runs():
            self._sink.open_sessions.add(id(self))  # or a change of settings would close its store
        elif self._sink:
            self._sink.open_sessions.discard(id(self))
            self._sink = None

    def _add(self, entry: SessionEntry) -> None:
        session, call = entry.session, entry.call
        assert isinstance(session, LooseSession)
        self._sink = session.sink
        try:
            if span := call and call.take_span(call.is_running()):
                self._joiner.add(session, session.loose, span)
        except Exception as error:
            warn_once("read a call", error)
            session.forget_inputs()
            session.sink.backlog.count_drop()

    def maintain(self) -> None:
        """Ask for a turn at writing, if a run has waited long enough."""
        if self._sink and self._joiner.has_idle_runs(time.monotonic()):
            self._sink.backlog.add(ConsumerEntry(0, self, None))

    def stop(self) -> None:
        """End every run, since the program is ending."""
        for stream in list(writer.at_exit):
            if not isinstance(stream, LooseCalls):
                stream.stop()  # first, so that its run ends with it
        self.end_runs(_uncaught())

    def end_runs(self, crash: Crash = _NO_CRASH) -> None:
        """End every run. A pool may kill its worker once a job is done, and that is no failure."""
        for sink, consumer in list(_consumers.items()):  # none are a forked child's parent's
            if consumer is self:
                sink.backlog.add(ConsumerEntry(0, self, crash))
                writer.after_call(sink, outermost=False)


def _uncaught() -> Crash:
    """The exception that is ending the program, which Python keeps once it has printed it."""
    error = getattr(sys, "last_value", None)
    if error is None or hasattr(sys, "ps1") or "pytest" in sys.modules:  # these keep old ones
        return _NO_CRASH
    return Crash(ending_of(error, "exception", ())[1], _faults_by_function(error))


def _faults_by_function(error: BaseException) -> dict[str, Fault | None]:
    """The functions that an exception or its causes came through, any of which may be a tool."""
    faults: dict[str, Fault | None] = {}
    for cause in _causes(error):
        names = [frame.f_code.co_name for frame, _ in traceback.walk_tb(cause.__traceback__)]
        # The first is the one that caught it.
        faults |= dict.fromkeys(names[1:], ending_of(cause, "tool_error", ())[1])
    return faults


@functools.cache
def _watch_the_log() -> None:
    """A server catches what a tool raises, and logs it. That is then the only sign of it."""
    make_record = logging.getLogRecordFactory()

    def noting_errors(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        with contextlib.suppress(Exception):  # to report it would be to log again
            if record.exc_info and (error := record.exc_info[1]) and (sink := writer.sink):
                consumer = _consumers.get(sink)
                if consumer and sink.backlog.has_room():
                    logged = LoggedError(_place(), time.time_ns(), _faults_by_function(error))
                    sink.backlog.add(ConsumerEntry(_LOGGED_BYTES, consumer, logged))
        return record

    logging.setLogRecordFactory(noting_errors)


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting = [error]
    for _ in range(_MAX_CAUSES):
        if waiting:
            yield (cause := waiting.pop())
            waiting += getattr(cause, "exceptions", ()) if type(cause) is ExceptionGroup else ()
            waiting += filter(None, [cause.__cause__])
