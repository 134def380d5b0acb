"""The calls that have yet to be stored, and the one rule for when they are many.

A call waits while the writer is behind; if it may not wait, it is queued all the same, and
sheds its content once the queue is full.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from turnscope.background import sleep, wait_until
from turnscope.tracer.writer import host
from turnscope.tracer.writer.entries import QueueEntry

# A call is queued as it starts and as it ends, so this is 12,500 calls: about 2 s of work.
_BEHIND_ENTRIES = 25_000
_CONTENT_SHARE = 2 / 3  # of the queue. The rest is kept for calls that have shed their content.
_BATCH_BYTES = 2**20
# No call waits for room once the writer has stored nothing for this long.
ROOM_PATIENCE_S = 1.0


class _Stall(NamedTuple):
    """Since when someone has waited for the writer to get beyond this many entries."""

    stored: int
    since: float


class CallBacklog:
    """Any thread adds to it. Only the writer takes from it.

    `hurry` has the writer make a round now. It returns False on the writer's own thread.
    """

    def __init__(self, max_bytes: float, hurry: Callable[[], bool]) -> None:
        self.entries: deque[QueueEntry] = deque()
        self.size = 0  # in bytes
        self.refusals = 0  # writes in a row that failed for a reason that waiting will not cure
        self._max_bytes, self._content_bytes = max_bytes, max_bytes * _CONTENT_SHARE
        self._hurry = hurry
        # Entries, and dropped calls, ever. Callers and the writer never change the same count.
        self._taken = self._stored = 0
        self._dropped = self._drops_taken = self._drops_stored = 0
        self._stall = _Stall(stored=-1, since=0.0)

    def make_room(self) -> bool:
        """Apply the rule to a call that is starting. Returns whether it keeps its content."""
        if self._is_keeping_up():
            return True
        if not host.is_on_event_loop():
            self.wait_in_call(self._is_keeping_up, ROOM_PATIENCE_S)
        return self.size <= self._content_bytes

    def _is_keeping_up(self) -> bool:
        return len(self.entries) <= _BEHIND_ENTRIES and self.size <= self._content_bytes

    def has_room(self, extra_bytes: int = 0) -> bool:
        """Whether there is room for a call, if only without its content."""
        return self.size <= self._max_bytes + extra_bytes

    def add(self, entry: QueueEntry) -> None:
        """Queue an entry, however long the backlog."""
        self.size += entry.size
        self.entries.append(entry)

    def count_drop(self) -> None:
        """Count a call that found no room."""
        self._dropped += 1

    @property
    def has_work(self) -> bool:
        """Whether anything is still to be stored."""
        is_under_way = bool(self.entries) or self._stored < self._taken
        return is_under_way or self._drops_stored < self._dropped

    @property
    def has_whole_batch(self) -> bool:
        """Whether the writer should go on without a rest."""
        return self.size > _BATCH_BYTES

    def take(self) -> tuple[list[QueueEntry], int]:
        """The entries of the next batch, and how many calls were dropped since the last."""
        waiting, entries, size = self.entries, [], 0
        while waiting and size < _BATCH_BYTES:
            self._taken += 1  # first, so that a flush never finds an entry in neither place
            entries.append(entry := waiting.popleft())
            size += entry.size
        # An empty queue also cancels any drift from threads that raced on the count.
        self.size = self.size - size if waiting else 0
        self._drops_taken = self._dropped
        return entries, self._drops_taken - self._drops_stored

    def note_stored(self) -> None:
        """The store has the batch that was taken last."""
        self.refusals = 0
        self._stored, self._drops_stored = self._taken, self._drops_taken

    def goal(self) -> Callable[[], bool]:
        """A test of whether all that is queued now has been stored."""
        # The length is read first: an entry taken meanwhile is counted twice, never missed.
        count = len(self.entries) + self._taken
        return lambda: self._stored >= count or not self.has_work

    def wait_in_call(self, is_done: Callable[[], bool], patience_s: float) -> bool:
        """Wait inside the app's call. All calls share the patience, until the store works again."""
        return not self.refusals and self.wait(is_done, patience_s, is_shared=True)

    def wait(
        self,
        is_done: Callable[[], bool],
        patience_s: float,
        deadline: float = math.inf,
        pause: Callable[[float], None] = sleep,
        is_shared: bool = False,
    ) -> bool:
        """Hurry the writer until `is_done`, unless it fails or stores nothing for `patience_s`."""
        started = time.monotonic()
        most_refusals = self.refusals + 1  # one write may have begun before this wait
        succeeded = False

        def is_over() -> bool:
            nonlocal succeeded
            stored, now = self._stored, time.monotonic()
            if succeeded := is_done():
                return True
            if self._stall.stored != stored:
                self._stall = _Stall(stored, now)
            since = self._stall.since if is_shared else max(self._stall.since, started)
            return now - since > patience_s or self.refusals > most_refusals or not self._hurry()

        wait_until(is_over, deadline - started, pause)
        return succeeded
