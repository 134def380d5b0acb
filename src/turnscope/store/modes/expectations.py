"""Counts an honest answer as recovered where its failure mode is expected of the agent.

The stored verdict itself is changed, so that feedback and every report need know nothing of this.
"""

import sqlite3
from collections.abc import Collection

from turnscope.detectors.kinds import ANSWERED, ANSWERED_AS_EXPECTED
from turnscope.store.database import LIST, listed
from turnscope.store.modes.mode_rows import key_of, modes_of
from turnscope.store.write.summary_rows import decode_verdict, encode, update_rulings


def apply_to_new(db: sqlite3.Connection, column: str, values: Collection[object]) -> None:
    """Rule on sessions, chosen by "id" or "key", that were just diagnosed or given a mode."""
    if db.execute("SELECT 1 FROM expected_mode").fetchone():
        query = f"SELECT key FROM session WHERE {column} IN {LIST} AND fingerprint IS NOT NULL"
        apply(db, [key for (key,) in db.execute(query, (listed(values),))])


def apply(db: sqlite3.Connection, keys: list[int]) -> None:
    """Bring these sessions' outcomes in line with what is expected now."""
    expected = set(db.execute("SELECT mode_id, agent FROM expected_mode"))
    rows = db.execute(
        "SELECT key, agent, mode_id, fingerprint, verdict FROM session"
        f" JOIN session_note ON session_key = key WHERE key IN {LIST}",
        (listed(keys),),
    ).fetchall()
    known = modes_of(db, {key_of(row[3]) for row in rows if row[2] is None})
    changed = {}
    for key, agent, own_mode, fingerprint, stored in rows:
        mode_id = own_mode or known.get(key_of(fingerprint))
        old, new = ANSWERED, ANSWERED_AS_EXPECTED
        if (mode_id, agent) not in expected:
            old, new = new, old
        verdict = decode_verdict(stored)
        if verdict.story and verdict.story.endswith(old):
            verdict.story = verdict.story.removesuffix(old) + new
            verdict.outcome = "failed" if new == ANSWERED else "recovered"
            query = "UPDATE session_note SET verdict = ? WHERE session_key = ?"
            db.execute(query, (encode(verdict).decode(), key))
            changed[key] = mode_id
    if changed:
        update_rulings(db, list(changed))
        # A new outcome sends a session to be grouped again, but its cause is the same.
        db.executemany(
            "UPDATE session SET mode_id = ? WHERE key = ?",
            [(mode_id, key) for key, mode_id in changed.items()],
        )
