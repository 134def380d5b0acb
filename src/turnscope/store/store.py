"""The store's write side. It runs inside agents, so it needs only the sqlite3 driver."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import Self

import msgspec

from turnscope.background import sleep
from turnscope.errors import NotFoundError, StoreBusyError
from turnscope.lazy import lazy_property
from turnscope.records import Feedback, Recording, Scrub
from turnscope.settings import Settings
from turnscope.store import counters
from turnscope.store.database import LIST, Database, explained, listed
from turnscope.store.locks import Presence
from turnscope.store.write import feedback, outbox, scrubbing, thinning
from turnscope.store.write.session_rows import (
    EncodedBatch,
    known_keys,
    load_recording,
    stop_awaiting,
)
from turnscope.store.write.summary_rows import update_rulings

# An ingested session whose last span never comes ends after this long.
IDLE_S = 300
RULES_NOT_RUN = "rules not run"
_PAUSE_S = 0.004  # between steps, to let a waiting writer in
_SWEEP_FEEDBACK_EVERY_S = 3600  # it reads all feedback
_NO_DROPS: Mapping[str, int] = MappingProxyType({})


class Store:
    """A store's file, opened on first use. Threads and processes may share it."""

    def __init__(self, path: Path | str, settings: Settings | None = None) -> None:
        self.database = Database(Path(path))
        self.path = self.database.path
        self.settings = settings or Settings()
        self.presence = Presence(self.path)
        self._weigh_at = 0.0
        self._sweep_feedback_at = 0.0
        self._crowded: list[int] = []  # what the last weighing found, and is still to be thinned
        self._written = 0  # sessions ended here since the last housekeeping

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file. Sessions that this writer left running will read as abandoned."""
        self.database.close()
        self.presence.leave()

    def copy_to(self, path: Path) -> "Store":
        """A copy to read, in which the sessions of this store's living writers stay running."""
        self.database.copy_to(path)
        copy = Store(path, self.settings)
        copy.presence = Presence(self.path)
        return copy

    def before_fork(self) -> None:
        """Close the connection, which a child must never use or close, and keep it closed."""
        self.database.guard.acquire()
        self.database.close()

    def after_fork(self, in_child: bool) -> None:
        """Undo `before_fork`."""
        if in_child:
            self.database = Database(self.path)
            self.presence.forget()
        else:
            self.database.guard.release()

    def write(
        self,
        recordings: Iterable[Recording],
        drops: Mapping[str, int] = _NO_DROPS,
        has_rules: bool = False,
    ) -> EncodedBatch:
        """Commit redacted spans in one transaction. Diagnosing them is `pipeline`'s next stage.

        With `has_rules`, the sessions that have ended wait for this writer to release them.
        """
        batch = EncodedBatch(recordings)
        with self.database.writing() as db:
            self.write_batch(db, batch, has_rules)
            counters.count_drops(db, drops)
        return batch

    def write_batch(self, db: sqlite3.Connection, batch: EncodedBatch, has_rules: bool) -> None:
        """The part of `write` that is inside its transaction."""
        batch.write(db, cache(self.presence.announce), has_rules)
        scrubbing.scrub_earlier(db, batch)
        self._written += len(batch.ended)
        if self.settings.export is not None:
            outbox.enqueue(db, self._route, batch.recordings)

    @lazy_property
    def _route(self) -> outbox.Route:
        return outbox.Route.of(self.settings.export, self.path)

    def count(self) -> int:
        """How many sessions the store has."""
        with self.database.reading() as db:
            return int(db.execute("SELECT total(sessions) FROM session_rollup").fetchone()[0])

    def load(self, session_id: str) -> Recording:
        """A session, with whatever spans it still has."""
        with self.database.reading() as db:
            key = known_keys(db, [session_id]).get(session_id)
            if key is None:
                raise NotFoundError(f"there is no session {session_id}")
            return load_recording(db, key)

    def add_feedback(self, session_id: str, given: Feedback, scrub: Scrub | None = None) -> int:
        """Record redacted feedback under an id or external id; return how many sessions have it.

        Under a conversation's id, it is for that conversation's last session so far. Feedback
        for a session that is not there yet applies when it comes.
        """
        given = msgspec.structs.replace(given, time_ns=given.time_ns or time.time_ns())
        with self.database.writing() as db:
            if scrub and given.comment:
                comment = scrubbing.without_learned(db, session_id, given.comment, scrub)
                given = msgspec.structs.replace(given, comment=comment)
            keys = feedback.save_by_name(db, session_id, given)
            update_rulings(db, keys)
        return len(keys)

    def thin_due(self) -> bool:
        """Thin, and apply `retain`, to keep pace with this writer. True if more may be due."""
        # More than was written, or a script that is soon over would add more than it ever thins.
        owed, self._written = self._written, 0
        while owed >= 0:
            expired = self._expire()
            thinned = self._step(thinning.due, thinning.thin) or self._relieve_crowding()
            if not (expired or thinned):
                return False
            owed -= max(expired, thinned)
            _until_done(self._give_back_space)
        return True

    def prune(self, grace_s: float | None = None) -> int:
        """Thin every healthy session whose hold is over, and return how many there were."""
        due = partial(thinning.due, grace_s=grace_s)
        thinned = _until_done(lambda: self._step(due, thinning.thin))
        while more := _until_done(lambda: self._relieve_crowding(at_once=True)):
            thinned += more
        self._shrink()
        return thinned

    def delete(
        self,
        session_id: str | None = None,
        conversation_id: str | None = None,
        before_ns: int | None = None,
        attribute: tuple[str, list[str]] | None = None,
    ) -> int:
        """Delete a session, a conversation or finished sessions older than a time, for good.

        With `attribute`, delete the sessions that have one of those values under that name.
        """
        query = (
            "SELECT key, bytes FROM session WHERE id = ? OR conversation_id = ? OR key IN"
            f" (SELECT session_key FROM session_attribute WHERE name = ? AND value IN {LIST})"
            f" LIMIT {thinning.STEP_SESSIONS}"
        )
        name, its_values = attribute or (None, [])
        values = (session_id, conversation_id, name, listed(its_values))

        def chosen(db: sqlite3.Connection) -> list[int]:
            if before_ns is not None:
                return thinning.older_than(db, before_ns)
            return thinning.one_step(db.execute(query, values).fetchall())

        deleted = _until_done(lambda: self._step(chosen, thinning.remove))
        if before_ns is not None:
            with self.database.writing() as db:
                feedback.delete_unclaimed(db, before_ns)
        if not self._shrink():
            raise StoreBusyError(
                f"deleted {deleted} sessions, but a long read keeps their text in {self.path}-wal;"
                " run `turnscope prune` when it has ended"
            )
        return deleted

    def end_silent_sessions(self) -> None:
        """Abandon the sessions of dead writers, and end ingested ones that have gone idle."""
        with self.database.reading() as db:
            writers = db.execute(
                "SELECT writer, min(written_ns) FROM session INDEXED BY session_running"
                " WHERE state = 'running' GROUP BY writer"
            ).fetchall()
        now = time.time_ns()
        for writer, oldest_ns in writers:
            if writer is None:
                state, before_ns = "ended", now - int(IDLE_S * 1e9)
            else:
                state, before_ns = "abandoned", 0 if self._is_alive(writer) else now
            if oldest_ns <= before_ns:
                with self.database.writing() as db:
                    db.execute(
                        "UPDATE session SET state = ?, revision = revision + 1"
                        " WHERE state = 'running' AND writer IS ? AND written_ns <= ?",
                        (state, writer, before_ns),
                    )
        self._release_from_dead_writers()

    def _release_from_dead_writers(self) -> None:
        """Their rules will never run, and thinning cannot be undone, so the sessions stay whole."""
        with self.database.reading() as db:
            query = "SELECT DISTINCT awaits FROM session WHERE awaits IS NOT NULL"
            writers = db.execute(query).fetchall()
        for (writer,) in writers:
            if not self._is_alive(writer):
                with self.database.writing() as db:
                    rows = db.execute("SELECT key FROM session WHERE awaits = ?", (writer,))
                    stop_awaiting(db, {key: RULES_NOT_RUN for (key,) in rows})

    def _is_alive(self, writer: str) -> bool:
        with explained(self.path), self.database.guard:
            return self.presence.is_alive(writer)

    def _expire(self) -> int:
        """Delete one step of the sessions that are older than `retain`."""
        if (before_ns := self.settings.retained_since_ns()) is None:
            return 0
        if time.monotonic() >= self._sweep_feedback_at:
            self._sweep_feedback_at = time.monotonic() + _SWEEP_FEEDBACK_EVERY_S
            with self.database.writing() as db:
                feedback.delete_unclaimed(db, before_ns)
        return self._step(partial(thinning.older_than, before_ns=before_ns), thinning.remove)

    def _relieve_crowding(self, at_once: bool = False) -> int:
        """Thin one step past `hold_mb`. Weighing is slow, so it gets at most 1% of the time."""
        started = time.monotonic()
        if not self._crowded and (at_once or started >= self._weigh_at):
            with self.database.reading() as db:
                self._crowded = thinning.crowded(db)
            if len(self._crowded) < thinning.MOST_CROWDED:
                self._weigh_at = started + 100 * min(time.monotonic() - started, 0.3)
        while oldest := self._crowded[: thinning.STEP_SESSIONS]:
            if thinned := self._step(partial(thinning.still_held, keys=oldest), thinning.thin):
                return thinned
            del self._crowded[: len(oldest)]
        return 0

    def _step(
        self,
        choose: Callable[[sqlite3.Connection], list[int]],
        act: Callable[[sqlite3.Connection, list[int]], None],
    ) -> int:
        with self.database.reading() as db:
            if not choose(db):
                return 0
        with self.database.writing() as db:
            keys = choose(db)  # again, since feedback may just have rescued one
            act(db, keys)
        return len(keys)

    def _shrink(self) -> bool:
        """Give free space back. False if a reader kept the WAL from being emptied."""
        _until_done(self._give_back_space)
        return self.database.empty_wal()

    def _give_back_space(self) -> bool:
        with self.database.locked() as db:
            return thinning.give_back_space(db)


def _until_done(step: Callable[[], int]) -> int:
    total = 0
    while done := step():
        total += done
        sleep(_PAUSE_S)
    return total
