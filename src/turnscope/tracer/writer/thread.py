"""The process's one writer: its sinks, and how it meets a flush, a fork and the process's end."""

import atexit
import math
import os
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from turnscope.background import ReentrantLock, running_threads, sleep, thread_id, wait_until
from turnscope.errors import SettingsError, StoreBusyError, warn_once
from turnscope.settings import Settings, from_environment
from turnscope.tracer.writer import host, loading
from turnscope.tracer.writer.rounds import PATIENCE_S, Rounds
from turnscope.tracer.writer.sink import Sink

if TYPE_CHECKING:
    from turnscope.tracer.writer.live.sender import SpanSender

EXIT_DEADLINE_S, EXPORT_DEADLINE_S = 30.0, 1.5
# How long the user's detectors and keep rule may hold up the exit, and a worker's call.
RULES_AT_EXIT_S, RULES_IN_WORKER_S = 3.0, 0.25


def settings_from_environment() -> Settings:
    """The `TURNSCOPE_*` variables. A bad one is reported once and keeps its default."""

    def report(error: SettingsError) -> None:
        warn_once(f"use {str(error).split()[0].rstrip(':')}", error)

    return from_environment(report)


class Writer:
    """Owns the sinks: the current one, and earlier ones until their sessions are written."""

    def __init__(self) -> None:
        self.sink: Sink | None = None
        self.rounds = Rounds(self._round, self._before_start)
        self.generation = 0  # how many forks deep this process is
        self.at_exit: weakref.WeakSet[Any] = weakref.WeakSet()  # each has `stop()`
        self.at_job_end: weakref.WeakSet[Any] = weakref.WeakSet()  # each has `end_runs()`
        self._is_worker = False  # a process that may be killed once it has returned a result
        self._has_exited = False
        self._sinks: list[Sink] = []
        self._lock = ReentrantLock()  # for changes to the sinks
        self._sender: SpanSender | None = None  # once live spans have been turned on

    def activate(self) -> Sink:
        """The current sink, made from the environment on first use."""
        with self._lock:
            return self.sink or self.use(settings_from_environment())

    def use(self, settings: Settings) -> Sink:
        """Record new sessions under `settings`. Those that are open keep what they began with."""
        loading.load_all_under_gevent(settings)
        sink = Sink(settings, self.sink, self.rounds)
        if settings.tracer_provider is not None and not settings.disabled:
            from turnscope.tracer.writer.live import LiveOutlet

            sink.live = LiveOutlet(sink.settings, self)
            self._sender = sink.live.sender
        with self._lock:
            held = [it for it in self._sinks if it.store or it.forwarder or not it.retire()]
            self._sinks, self.sink = [*held, sink], sink
        return sink

    def restore(self, sink: Sink | None) -> None:
        """Go back to an earlier sink, or to none, and wait for the one in use to be closed."""
        with self.rounds.stopped() as has_stopped:
            if sink:
                self._adopt(sink)
            self.sink = sink
            if has_stopped:
                for earlier in self._sinks:
                    self._let_go(earlier)
        self._resume()

    def reset(self) -> None:
        """Write what is queued, stop, and forget all settings, as if never used."""
        self.flush(EXIT_DEADLINE_S, PATIENCE_S)
        self.wait_for_rules(RULES_AT_EXIT_S)
        with self.rounds.stopped():
            sinks, self._sinks, self.sink = self._sinks, [], None
            for sink in sinks:
                sink.is_retired = True
            self._close(sinks, export_s=0)

    def is_off(self) -> bool:
        """Whether calls go unrecorded now."""
        return (self.sink.settings if self.sink else settings_from_environment()).disabled

    def is_off_for_good(self) -> bool:
        """Whether the environment turned tracing off, so that nothing need be wrapped."""
        return "TURNSCOPE_DISABLED" in os.environ and (
            settings_from_environment().disabled and self.is_off()
        )

    @property
    def may_wait(self) -> bool:
        """Whether an outermost call may have to wait for its write."""
        return self._is_worker or self._has_exited or self.rounds.is_threadless

    def after_call(self, sink: Sink, outermost: bool) -> None:
        """See that what was queued gets written."""
        if sink.is_retired:
            self._adopt(sink)
        if self.rounds.thread is None:
            self.rounds.start()
        if sink.outlet.is_due:
            sink.outlet.wake()  # here, as Python 3.12 starts no thread once the script has ended
        if outermost and self.may_wait:
            self._save_if_at_risk()

    def flush(
        self,
        timeout_s: float,
        patience_s: float = math.inf,
        pause: Callable[[float], None] = sleep,
    ) -> bool:
        """Wait until all that is queued now is stored. False if the store refuses or is slow."""
        deadline = time.monotonic() + timeout_s
        goals = [(sink.backlog, sink.backlog.goal()) for sink in self._sinks]
        stored = [backlog.wait(goal, patience_s, deadline, pause) for backlog, goal in goals]
        return all(stored)

    def wait_for_rules(self, timeout_s: float, pause: Callable[[float], None] = sleep) -> None:
        """Give the user's detectors and keep rule this long to finish with what is stored."""

        def is_over() -> bool:
            is_awaited = any(it.awaits_rules and not it.backlog.refusals for it in self._sinks)
            return not (is_awaited and self.rounds.hurry())

        if thread_id() not in running_threads:
            wait_until(is_over, timeout_s, pause)

    def flush_export(self, timeout_s: float, pause: Callable[[float], None]) -> None:
        """Give export a moment to send what is stored, and wait for the live spans to end."""
        if self._sender:
            self._sender.wait(timeout_s, pause)
        for forwarder in {sink.forwarder for sink in self._sinks}:
            if forwarder:
                forwarder.flush(min(timeout_s, EXPORT_DEADLINE_S), pause)

    def flush_live(self, timeout_s: float, closing: object = None) -> None:
        """End the live spans of ended sessions, and all those of a provider that is `closing`."""
        if closing is not None:
            self._end_joined_runs()  # which have no spans until then
        deadline = time.monotonic() + timeout_s
        if self.flush(timeout_s, PATIENCE_S, host.sleep_politely):
            left_s = deadline - time.monotonic()
            self.wait_for_rules(min(left_s, RULES_AT_EXIT_S), host.sleep_politely)
        if closing is not None:
            self._end_live_spans(closing)
        if self._sender:
            self._sender.wait(deadline - time.monotonic(), host.sleep_politely)

    def exit(self) -> None:
        """Finish all work, since the process is ending."""
        # For calls made by exit handlers that run after this one.
        self._has_exited = self._finish()

    def _before_start(self) -> None:
        """Load what our thread must not, and see to the ends of a process that skip `atexit`."""
        loading.load_what_the_app_peeks_at()
        if sink := self.sink:
            loading.load_all_under_gevent(sink.settings)
        with self._lock:
            host.before_fatal_signal(self._finish)
            host.before_abrupt_exit(self._exit_abruptly)
            self._is_worker = self._is_worker or host.is_multiprocessing_worker()
            if self._is_worker:
                # For the calls that could not wait, as those of a job that runs an event loop.
                host.before_sending(self._before_sending)

    def _resume(self) -> None:
        """Start the thread for what was queued while it was stopped."""
        if any(sink.backlog.has_work or sink.awaits_rules for sink in self._sinks):
            self.rounds.start()

    def _round(self) -> bool:
        """Write a batch of each sink. True if one has a whole batch more."""
        has_more = False
        for sink in self._sinks:
            has_more |= sink.write()
            sink.collect_findings()
            if sink is not self.sink:
                self._let_go(sink)
            elif not self.rounds.is_asked_to_stop():
                sink.maintain()
        return has_more

    def _let_go(self, sink: Sink) -> None:
        """Close an earlier sink, if its sessions are all written."""
        with self._lock:
            if sink is self.sink or not sink.retire():
                return
            self._sinks = [it for it in self._sinks if it is not sink]
            is_shared = any(it.outlet is sink.outlet for it in self._sinks)
        if not is_shared:
            sink.outlet.close(EXPORT_DEADLINE_S)
        sink.close()

    def _adopt(self, sink: Sink) -> None:
        """Take back a closed sink, for a call that came after its session had ended."""
        with self._lock:
            if sink.is_retired:
                sink.is_retired = False
                self._sinks = [*self._sinks, sink]

    def _close(self, sinks: list[Sink], export_s: float) -> None:
        for sink in sinks:
            sink.give_up_on_rules()
        self._end_live_spans()  # while the stores are open
        deadline = time.monotonic() + export_s
        for outlet in {sink.outlet for sink in sinks}:
            outlet.close(max(0.0, deadline - time.monotonic()))
        for sink in sinks:
            sink.close()

    def _end_live_spans(self, provider: object = None) -> None:
        for sink in self._sinks:
            if sink.live:
                sink.live.end_all(sink.store, provider)

    def _finish_live_spans(self) -> None:
        if self._sender:
            self._end_live_spans()
            self._sender.flush_providers()
            self._sender.wait(EXIT_DEADLINE_S, host.sleep_politely)

    def _end_joined_runs(self) -> None:
        for joined in list(self.at_job_end):
            joined.end_runs()

    def _before_sending(self, is_result: bool) -> None:
        if is_result:
            self._end_joined_runs()
        self._save_if_at_risk()

    def _save_if_at_risk(self) -> None:
        """Wait for the write if there may be no later chance, as in a worker that a pool kills."""
        is_exiting = self._has_exited or self.rounds.is_threadless
        if not is_exiting and (host.is_on_event_loop() or host.handles_sigterm()):
            return
        are_rules_behind = any(sink.awaits_rules for sink in self._sinks)
        backlogs = [sink.backlog for sink in self._sinks]
        stored = [backlog.wait_in_call(backlog.goal(), PATIENCE_S) for backlog in backlogs]
        if all(stored) and not are_rules_behind:
            self.wait_for_rules(RULES_IN_WORKER_S)
        if self._sender:
            self._sender.wait(RULES_IN_WORKER_S)

    def _finish(self) -> bool:
        """Write what is queued and close the store. False if that could not be done."""
        try:
            for stream in list(self.at_exit):
                stream.stop()
            if is_stored := self.flush(EXIT_DEADLINE_S, PATIENCE_S):
                self.wait_for_rules(RULES_AT_EXIT_S)
                with self.rounds.stopped() as has_stopped:
                    if has_stopped:
                        self._close(self._sinks, EXPORT_DEADLINE_S)
            elif any(it.backlog.has_work and not it.backlog.refusals for it in self._sinks):
                cause = StoreBusyError("it was locked or too slow, so the last calls are lost")
                warn_once("finish writing to its store", cause)
            self._finish_live_spans()
        except Exception as error:
            warn_once("finish writing to its store", error)
            return False
        return is_stored

    def _exit_abruptly(self) -> None:
        """Write what is queued. Export is left to the parent process, or to the next run."""
        self._end_joined_runs()
        if self.flush(EXIT_DEADLINE_S, PATIENCE_S):
            self.wait_for_rules(RULES_IN_WORKER_S)
        self._finish_live_spans()

    def _before_fork(self) -> None:
        """Stop the thread, so that the child inherits no half-done batch, import or connection."""
        self.rounds.stop()
        self._lock.acquire()
        self._held = [sink.store for sink in self._sinks if sink.store]
        for store in self._held:
            store.before_fork()

    def _after_fork_in_parent(self) -> None:
        for store in self._held:
            store.after_fork(in_child=False)
        self._lock.release()
        self.rounds.release()
        self._resume()

    def _after_fork_in_child(self) -> None:
        for store in self._held:
            store.after_fork(in_child=True)
        self.generation += 1
        self._is_worker = True
        self._lock = ReentrantLock()
        self.rounds.clear()
        for sink in self._sinks:
            sink.clear()


writer = Writer()
atexit.register(writer.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=writer._before_fork,
        after_in_parent=writer._after_fork_in_parent,
        after_in_child=writer._after_fork_in_child,
    )
