"""Feedback, which may come before its session, or after its spans are gone."""

import sqlite3
from collections.abc import Iterable, Mapping

from turnscope.records import Feedback
from turnscope.store.database import LIST, listed

_UNCLAIMED = "NOT EXISTS (SELECT 1 FROM session WHERE id = target OR external_id = target)"
_END_OF_TIME_NS = 2**63 - 1


def save(db: sqlite3.Connection, target: str, feedback: Feedback) -> bool:
    """Record feedback, and return True, unless the same or later feedback is already there."""
    saved = db.execute(
        "INSERT INTO feedback VALUES (?, ?, ?, ?) ON CONFLICT (target) DO UPDATE"
        " SET ok = excluded.ok, comment = excluded.comment, time_ns = excluded.time_ns"
        " WHERE excluded.time_ns >= time_ns"
        " AND (ok, comment, time_ns) IS NOT (excluded.ok, excluded.comment, excluded.time_ns)",
        (target, feedback.ok, feedback.comment, feedback.time_ns or 0),
    )
    return saved.rowcount > 0


def save_by_name(db: sqlite3.Connection, name: str, feedback: Feedback) -> list[int]:
    """Record feedback under any sort of id. Returns the keys of the sessions that it is for."""
    query = "SELECT key FROM session WHERE id = ? OR external_id = ?"
    keys = [key for (key,) in db.execute(query, (name, name))]
    if (
        keys
        or not db.execute("SELECT 1 FROM session WHERE conversation_id = ?", (name,)).fetchone()
    ):
        save(db, name, feedback)
        return keys
    db.execute(
        "INSERT OR REPLACE INTO conversation_feedback VALUES (?, ?, ?, ?, NULL)",
        (name, feedback.time_ns or 0, feedback.ok, feedback.comment),
    )
    return _place(db, name, feedback.time_ns or 0)


def follow_conversations(db: sqlite3.Connection, first_ns: Mapping[str, int]) -> list[int]:
    """Place the feedback of conversations that have gained or lost a session at the given time.

    Returns the keys of the sessions that this changes.
    """
    names = (listed(first_ns),)
    since_ns = dict(first_ns)
    early = f"FROM feedback WHERE target IN {LIST} AND {_UNCLAIMED}"
    for name, *given in db.execute(
        f"SELECT target, time_ns, ok, comment {early}", names
    ).fetchall():
        query = "INSERT OR IGNORE INTO conversation_feedback VALUES (?, ?, ?, ?, NULL)"
        db.execute(query, (name, *given))
        db.execute("DELETE FROM feedback WHERE target = ?", (name,))
        since_ns[name] = 0
    return [key for name, time_ns in since_ns.items() for key in _place(db, name, time_ns)]


def _place(db: sqlite3.Connection, name: str, since_ns: int) -> list[int]:
    """Put each feedback since then on the last session that had begun when it was given."""
    last = (
        "SELECT id FROM session WHERE conversation_id = ? AND seen_ns <= ?"
        " ORDER BY seen_ns DESC, key DESC LIMIT 1"
    )
    changed = []
    for time_ns, old in db.execute(
        "SELECT time_ns, session_id FROM conversation_feedback"
        " WHERE conversation_id = ? AND time_ns >= ?",
        (name, since_ns),
    ).fetchall():
        # Sessions that have no times count from their import, which may come after the feedback.
        found = db.execute(last, (name, time_ns)).fetchone()
        (new,) = found or db.execute(last, (name, _END_OF_TIME_NS)).fetchone() or (None,)
        if new != old:
            db.execute(
                "UPDATE conversation_feedback SET session_id = ?"
                " WHERE conversation_id = ? AND time_ns = ?",
                (new, name, time_ns),
            )
            changed += [old, new]
    query = f"SELECT key FROM session WHERE id IN {LIST}"
    return [key for (key,) in db.execute(query, (listed(changed),))] if changed else []


def count_unclaimed(db: sqlite3.Connection) -> int:
    """How much feedback names no session and no conversation."""
    return int(db.execute(f"SELECT count(*) FROM feedback WHERE {_UNCLAIMED}").fetchone()[0])


def delete_unclaimed(db: sqlite3.Connection, before_ns: int) -> None:
    """Delete old feedback whose session never came, or was deleted before it."""
    db.execute(f"DELETE FROM feedback WHERE time_ns < ? AND {_UNCLAIMED}", (before_ns,))
    query = "DELETE FROM conversation_feedback WHERE time_ns < ? AND session_id IS NULL"
    db.execute(query, (before_ns,))


class FeedbackIndex:
    """The feedback on some sessions, read in one query."""

    def __init__(self, db: sqlite3.Connection, targets: Iterable[str | None]) -> None:
        names = listed(targets)
        rows = db.execute(
            f"SELECT target, ok, comment, time_ns FROM feedback WHERE target IN {LIST} UNION ALL"
            " SELECT session_id, ok, comment, time_ns FROM conversation_feedback"
            f" WHERE session_id IN {LIST} ORDER BY time_ns",
            (names, names),
        )
        self._found: dict[str | None, Feedback] = {
            target: Feedback(bool(ok), comment, time_ns or None)
            for target, ok, comment, time_ns in rows
        }

    def latest(self, session_id: str, external_id: str | None) -> Feedback | None:
        """The latest feedback under either of a session's names, or its conversation's."""
        if not self._found:
            return None
        found = [self._found[name] for name in (session_id, external_id) if name in self._found]
        return max(found, key=lambda feedback: feedback.time_ns or 0, default=None)
