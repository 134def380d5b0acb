"""The reads and writes that compare sessions with their neighbours. Each is one transaction."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from turnscope.records.deviations import Deviation
from turnscope.store import counters
from turnscope.store.store import Store

NO_TASK = 0
# The last change that has been compared. Sessions need no mark, so it costs an agent nothing.
_COMPARED = "compared"
# A live view asks each second, so a long run of changes that need nothing is marked off too.
_MOST_CHANGES_SEARCHED = 2_000

_BASIS = "printf('%s %s %d %d', outcome, feedback_ok, turns, length(features))"
_RUNS = (
    "SELECT key, id, agent, ifnull(request, ''), features, outcome, feedback_ok, task_id,"
    # A comparison goes when its session is redacted again, and the finding that it gave stays.
    f" {_BASIS}, basis, ifnull(is_suspicious, suspect), deviations FROM session"
    " JOIN session_note AS note ON note.session_key = key"
    " LEFT JOIN comparison ON comparison.session_key = key"
    # With no request, the notes have a last turn if the job was in the system prompt.
    " WHERE ifnull(request, json_extract(nullif(features, ''), '$[3]')) IS NOT NULL"
    " AND outcome != 'running'"
)
_STALE = f"change_seq > ? AND change_seq <= ? AND basis IS NOT {_BASIS} ORDER BY change_seq"

_decode = msgspec.json.Decoder(list[Deviation]).decode


class ComparedRun(Struct, gc=False):
    """What is kept of a session for good, and what its last comparison gave."""

    key: int
    id: str
    agent: str
    request: str
    features: str
    outcome: str
    feedback_ok: int | None
    task_id: int | None = None
    basis: str = ""
    compared_basis: str | None = None
    was_suspicious: int | None = None
    stored_deviations: str | None = None


class RunComparison(NamedTuple):
    """A run's deviations in order of blame, and whether they are enough to suspect it."""

    deviations: list[Deviation]
    is_suspicious: bool


class News(NamedTuple):
    """The runs that are new or have changed, among the changes up to `last_change`."""

    runs: list[ComparedRun]
    last_change: int


def has_news(store: Store) -> bool:
    """Whether any session is to be compared: it is new, or has changed since it was."""
    with store.database.reading() as db:
        compared, latest = counters.read(db, _COMPARED), _latest_change(db)
        if latest - compared > _MOST_CHANGES_SEARCHED:
            return True
        return bool(select_runs(db, f"{_STALE} LIMIT 1", compared, latest))


def latest_change(store: Store) -> int:
    """The number of the latest change to a session."""
    with store.database.reading() as db:
        return _latest_change(db)


def _latest_change(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT ifnull(max(change_seq), 0) FROM session").fetchone()[0])


def news(store: Store, up_to: int, limit: int) -> News | None:
    """Look at the next `limit` changed sessions. None if there are no more."""
    with store.database.reading() as db:
        compared = counters.read(db, _COMPARED)
        (last,) = db.execute(
            "SELECT max(change_seq) FROM (SELECT change_seq FROM session"
            " WHERE change_seq > ? AND change_seq <= ? ORDER BY change_seq LIMIT ?)",
            (compared, up_to, limit),
        ).fetchone()
        if last is None:
            return None
        return News(select_runs(db, _STALE, compared, last), last)


def mark_compared(store: Store, last_change: int) -> None:
    """Record that every change up to this one has been dealt with."""
    with store.database.writing() as db:
        counters.advance(db, _COMPARED, max(0, last_change - counters.read(db, _COMPARED)))


def check_all_again(store: Store) -> None:
    """Have the next reader look at every session. Notes that are made anew count as no change."""
    with store.database.writing() as db:
        counters.advance(db, _COMPARED, -counters.read(db, _COMPARED))


def select_runs(db: sqlite3.Connection, condition: str, *values: object) -> list[ComparedRun]:
    """The finished sessions with a job that meet an SQL condition."""
    return [ComparedRun(*row) for row in db.execute(f"{_RUNS} AND {condition}", values)]


def latest_runs(store: Store, agent: str, task_ids: Iterable[int], limit: int) -> list[ComparedRun]:
    """Of each task, the latest `limit` runs with feedback and as many without."""
    latest = "task_id = ? AND agent = ? AND (feedback_ok IS NULL) = ? ORDER BY key DESC LIMIT ?"
    with store.database.reading() as db:
        return [
            run
            for task_id in task_ids
            for is_unrated in (False, True)
            for run in select_runs(db, latest, task_id, agent, is_unrated, limit)
        ]


def open_suspects(store: Store, agent: str, limit: int) -> list[ComparedRun]:
    """The agent's latest suspects, which new feedback may clear."""
    with store.database.reading() as db:
        return select_runs(db, "suspect AND agent = ? ORDER BY seen_ns DESC LIMIT ?", agent, limit)


def save(store: Store, compared: Sequence[tuple[ComparedRun, RunComparison]]) -> None:
    """Store the comparisons that differ from the stored ones, of the sessions that still exist."""
    rows = []
    for run, comparison in compared:
        new = (
            run.basis,
            comparison.is_suspicious,
            msgspec.json.encode(comparison.deviations).decode(),
        )
        if new != (run.compared_basis, run.was_suspicious, run.stored_deviations):
            rows.append((run.key, *new))
    if rows:
        with store.database.writing() as db:
            db.executemany(
                "INSERT OR REPLACE INTO comparison SELECT key, ?, ?, ? FROM session WHERE key = ?",
                [(*values, key) for key, *values in sorted(rows)],
            )


def decode_deviations(stored: str | None) -> list[Deviation]:
    """Read the `deviations` column, which is NULL for a session that was never compared."""
    return _decode(stored) if stored else []


def deviations_of(store: Store, key: int) -> list[Deviation]:
    """One session's deviations, the likeliest to be to blame first."""
    with store.database.reading() as db:
        query = "SELECT deviations FROM comparison WHERE session_key = ?"
        row = db.execute(query, (key,)).fetchone()
    return decode_deviations(row[0] if row else None)
