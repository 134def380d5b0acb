"""The writer's one background thread: when it runs, and how it is hurried and stopped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turnscope.background import BackgroundThread, Bell, ReentrantLock, running_threads, thread_id
from turnscope.tracer.writer import loading

INTERVAL_S = 0.2
# A wait for the writer ends once it has stored nothing, or has not stopped, for this long.
PATIENCE_S = 10.0


class Rounds:
    """Calls `make_round` every `INTERVAL_S`, and again at once while it returns True."""

    def __init__(self, make_round: Callable[[], bool], before_start: Callable[[], None]) -> None:
        self._make_round, self._before_start = make_round, before_start
        self.clear()

    def clear(self) -> None:
        """Forget the thread and its lock, as a forked child must."""
        self.thread: BackgroundThread | None = None
        self.is_threadless = False  # none can start, as when Python 3.12 exits
        self._is_stopping = False
        self._lock, self._bell = ReentrantLock(), Bell()

    def start(self) -> None:
        """Start the thread, unless it runs or has been stopped for a while."""
        if self.thread is not None:
            return
        self._before_start()
        if not self._lock.acquire(timeout_s=0):
            return
        try:
            if self.thread is None and not self._is_stopping:
                self.thread = thread = BackgroundThread(self._run, "turnscope")
                self.is_threadless = not thread.start()
                if self.is_threadless:
                    self.thread = None
        finally:
            self._lock.release()

    def hurry(self) -> bool:
        """Have a round made now, here if there can be no thread. False on the thread itself."""
        thread = self.thread
        self.start()
        self._bell.ring()
        if self.is_threadless:
            with self._lock:
                if self.thread is None:
                    self._make_round()
        return not (thread and thread.is_current())

    def is_asked_to_stop(self) -> bool:
        """If so, the thread gives up waiting for a locked store, and keeps its batch for later."""
        return self._is_stopping and self.thread is not None

    def stop(self) -> bool:
        """End the thread, and let none start until `release`. False if it would not end."""
        self._lock.acquire()
        self._is_stopping = True
        if (thread := self.thread) and not thread.is_current():
            self._bell.ring()
            thread.join(PATIENCE_S)
        return self.thread is None

    def release(self) -> None:
        """Undo `stop`. The next call or flush starts a thread."""
        self._is_stopping = False
        self._lock.release()

    @contextmanager
    def stopped(self) -> Iterator[bool]:
        """`stop` for a block."""
        try:
            yield self.stop()
        finally:
            self.release()

    def _run(self) -> None:
        thread = running_threads[thread_id()]
        try:
            rest_until = time.monotonic() + INTERVAL_S
            loading.load_write_path()
            while True:
                self._bell.wait(rest_until - time.monotonic())
                rest_until = time.monotonic() + INTERVAL_S
                is_last = self._is_stopping  # one round more, so that a fork need not start another
                thread.is_catching_up = self._make_round()
                if thread.is_catching_up:
                    rest_until = 0
                if is_last and self._is_stopping:  # whoever asked may have given up waiting
                    return
        finally:
            self.thread = None
