"""Threads, locks and waits that are the system's own, whatever gevent or eventlet has patched.

As greenlets, our threads would stop the app's event loop while they work. And a patch can come at
any time, after which a lock from before it and a greenlet from after it can block each other.
"""

import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.0002, 0.01
# How long a thread of ours keeps the GIL: as a rule, and when it has to catch up.
_SLICE_S, _LONG_SLICE_S = 0.001, 0.005
_LAST_MOMENT_S = 0.5


def is_under_gevent(module: str = "threading") -> bool:
    """Whether gevent has patched this module."""
    is_patched = getattr(sys.modules.get("gevent.monkey"), "is_module_patched", None)
    return bool(is_patched and is_patched(module))


def _unpatched(module: str, name: str) -> Any:
    if is_under_gevent(module):
        return sys.modules["gevent.monkey"].get_original(module, name)
    if patcher := sys.modules.get("eventlet.patcher"):
        return getattr(patcher.original(module), name)
    return getattr(importlib.import_module(module), name)


sleep: Callable[[float], None] = _unpatched("time", "sleep")
thread_id: Callable[[], int] = _unpatched("_thread", "get_ident")
_system_thread_id = _unpatched("_thread", "get_native_id")
_new_lock = _unpatched("_thread", "allocate_lock")
_start_thread = _unpatched("_thread", "start_new_thread")

# By thread id. No call is recorded on them: a detector that called a traced model, or an exporter
# that used a traced client, would make sessions for itself for ever.
running_threads: dict[int, "BackgroundThread"] = {}


class BackgroundThread:
    """A daemon thread, which runs outside the session of whoever started it."""

    def __init__(self, work: Callable[[], None], name: str) -> None:
        self.name = name
        self.is_catching_up = False
        self.gave_way_at = 0.0
        self._work = work
        self._alive = _new_lock()
        self._system_id = 0

    def start(self) -> bool:
        """False where no thread can start, as when Python 3.12 is exiting."""
        self._alive.acquire()
        try:
            _start_thread(self._run, ())
        except RuntimeError:
            self._alive.release()
            return False
        return True

    def is_alive(self) -> bool:
        """Whether it has started and not ended."""
        return bool(self._alive.locked())

    def is_current(self) -> bool:
        """Whether the caller is this thread."""
        return running_threads.get(thread_id()) is self

    def join(self, timeout_s: float) -> None:
        """Wait at most this long for its end."""
        if self._alive.acquire(True, timeout_s):
            self._alive.release()
            # Python warns of a fork for as long as the system lists the thread.
            listed = Path(f"/proc/self/task/{self._system_id}")
            wait_until(lambda: not listed.exists(), _LAST_MOMENT_S)

    def _run(self) -> None:
        self._system_id = _system_thread_id()
        running_threads[thread_id()] = self
        try:
            self._work()
            _close_green_loop()
        finally:
            running_threads.pop(thread_id(), None)
            self._alive.release()


def give_way() -> None:
    """Between two pieces of work, let the app have the GIL if a thread of ours has had its turn.

    Python takes the GIL from a thread after 5 ms, but only from one that never drops it. Each call
    of SQLite or RE2 drops it too briefly for another thread to wake, and starts the 5 ms again.
    """
    if thread := running_threads.get(thread_id()):
        slice_s = _LONG_SLICE_S if thread.is_catching_up else _SLICE_S
        if time.monotonic() > thread.gave_way_at + slice_s:
            sleep(_SHORTEST_PAUSE_S / 2)
            thread.gave_way_at = time.monotonic()


def _close_green_loop() -> None:
    """A patched sleep or socket gives its thread an event loop, whose files would stay open."""
    is_patched = getattr(sys.modules.get("eventlet.patcher"), "is_monkey_patched", None)
    if is_under_gevent():
        sys.modules["gevent"].get_hub().destroy()
    elif is_patched and is_patched("thread"):
        sys.modules["eventlet.hubs"].get_hub().abort(wait=True)


class ReentrantLock:
    """Not Python's `RLock`, since eventlet finds each of those and makes it a greenlets' lock."""

    def __init__(self) -> None:
        self._lock = _new_lock()
        self._owner: int | None = None
        self._depth = 0

    def acquire(self, timeout_s: float = -1) -> bool:
        """Take the lock, by default however long that takes."""
        caller = thread_id()
        if self._owner != caller:
            if not self._lock.acquire(True, timeout_s):
                return False
            self._owner = caller
        self._depth += 1
        return True

    def release(self, *_: object) -> None:
        """Undo one `acquire`."""
        self._depth -= 1
        if not self._depth:
            self._owner = None
            self._lock.release()

    __enter__, __exit__ = acquire, release


class Bell:
    """Wakes one thread from its rest. Ringing never blocks, so a signal handler may do it."""

    def __init__(self) -> None:
        self._silence = _new_lock()
        self._silence.acquire()

    def ring(self) -> None:
        """End the rest that is under way, or else the next."""
        with contextlib.suppress(RuntimeError):  # it has been rung already
            self._silence.release()

    def wait(self, timeout_s: float) -> None:
        """Rest until it rings, or for this long."""
        self._silence.acquire(True, max(0.0, timeout_s))


def wait_until(
    condition: Callable[[], object], timeout_s: float, pause: Callable[[float], None] = sleep
) -> bool:
    """Ask until `condition` holds, less often as time passes. False if the time runs out."""
    started = time.monotonic()
    while not condition():
        waited_s = time.monotonic() - started
        if waited_s >= timeout_s:
            return False
        pause(min(max(waited_s / 10, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S))
    return True


def _forget_threads_in_child() -> None:
    """They are gone, and the app's next threads get their ids."""
    for gone in running_threads.keys() - {thread_id()}:
        del running_threads[gone]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads_in_child)
