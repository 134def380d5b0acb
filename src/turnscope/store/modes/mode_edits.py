"""What users do to failure modes. Each takes a merged id for the mode that it went into."""

import sqlite3
import time
from collections.abc import Iterable

from turnscope.errors import InputError, NotFoundError
from turnscope.store.database import listed
from turnscope.store.modes import expectations, mode_rows
from turnscope.store.store import Store

MAX_NAME_CHARS = 200
_STEP_SESSIONS = 2_000  # in one transaction, so that agents' writes get their turn


def rename_mode(store: Store, mode_id: int, name: str) -> int:
    """Give a mode a title of your own, or its made one back if `name` is blank."""
    name = " ".join(name.encode(errors="replace").decode().split())
    if len(name) > MAX_NAME_CHARS:
        raise InputError(f"a mode's name may be at most {MAX_NAME_CHARS} characters long")
    return _update(store, mode_id, "name = ?", name or None)


def ignore_mode(store: Store, mode_id: int) -> int:
    """Leave a mode out of reports. It still collects its sessions."""
    return _update(store, mode_id, "state = 'ignored'")


def expect_mode(store: Store, mode_id: int, agent: str | None = None) -> tuple[int, list[str], int]:
    """Say that a mode is normal for an agent, or for each that has had it.

    Returns the mode, those agents, and how many sessions no longer count as failed.
    """
    with store.database.writing() as db:
        found = _find(db, mode_id)
        rows = db.execute("SELECT DISTINCT agent FROM session WHERE mode_id = ?", (found,))
        agents = [name for (name,) in rows if agent in (None, name)]
        if not agents:
            whose = f" of the agent {agent!r}" if agent else ""
            raise InputError(f"mode {found} has no session{whose}")
        pairs = [(found, name) for name in agents]
        db.executemany("INSERT OR IGNORE INTO expected_mode VALUES (?, ?)", pairs)
        mode_rows.changed(db)
    return found, agents, _rule_again(store, found)


def reopen_mode(store: Store, mode_id: int) -> int:
    """Undo `ignore_mode` or `resolve_mode`. On a mode that is open, undo `expect_mode`."""
    with store.database.writing() as db:
        found = _find(db, mode_id)
        was_expected = db.execute(
            "DELETE FROM expected_mode WHERE mode_id = ?"
            " AND (SELECT state FROM mode WHERE id = mode_id) = 'open'",
            (found,),
        ).rowcount
    if was_expected:
        _rule_again(store, found)
    return _update(store, found, "state = 'open'")


def _rule_again(store: Store, mode_id: int) -> int:
    """Apply what is now expected to a mode's sessions. Returns how many fewer have failed."""
    failed = "SELECT count(*) FROM session WHERE mode_id = ? AND outcome = 'failed'"
    with store.database.reading() as db:
        keys = [
            key for (key,) in db.execute("SELECT key FROM session WHERE mode_id = ?", (mode_id,))
        ]
        (before,) = db.execute(failed, (mode_id,)).fetchone()
    for first in range(0, len(keys), _STEP_SESSIONS):
        with store.database.writing() as db:
            expectations.apply(db, keys[first : first + _STEP_SESSIONS])
    with store.database.reading() as db:
        return int(before - db.execute(failed, (mode_id,)).fetchone()[0])


def resolve_mode(store: Store, mode_id: int, next_version: bool = False) -> int:
    """Mark a mode as fixed. It shows as regressed once a session that starts later falls in it.

    With `next_version`, sessions of the versions that have had it so far do not count.
    """
    versions: list[str] = []
    if next_version:
        with store.database.reading() as db:
            query = "SELECT DISTINCT ifnull(version, '') FROM session WHERE mode_id = ?"
            versions = [version for (version,) in db.execute(query, (_find(db, mode_id),))]
    changes = "state = 'resolved', resolved_ns = ?, unfixed_versions = ?"
    return _update(store, mode_id, changes, time.time_ns(), listed(versions))


def merge_modes(store: Store, into: int, others: Iterable[int]) -> int:
    """Move the others' sessions, and all that come later, into one mode. Their ids lead to it."""
    with store.database.writing() as db:
        target = _find(db, into)
        sources = {_find(db, other) for other in others} - {target}
        if not sources:
            raise InputError(f"there is nothing to merge: each id already leads to mode {target}")
        for mode_id in (target, *sources):
            (kind,) = db.execute("SELECT kind FROM mode WHERE id = ?", (mode_id,)).fetchone()
            if kind == mode_rows.UNEXPLAINED:
                raise InputError(f"mode {mode_id} holds what is unexplained, and cannot be merged")
        for source in sources:
            db.execute("UPDATE session SET mode_id = ? WHERE mode_id = ?", (target, source))
            db.execute(
                "UPDATE mode SET merged_into = ?, title = NULL WHERE id = ? OR merged_into = ?",
                (target, source, source),
            )
            db.execute(
                "UPDATE OR REPLACE expected_mode SET mode_id = ? WHERE mode_id = ?",
                (target, source),
            )
        mode_rows.changed(db)
        query = "SELECT 1 FROM expected_mode WHERE mode_id = ?"
        is_expected = db.execute(query, (target,)).fetchone()
    if is_expected:
        _rule_again(store, target)
    return target


def _update(store: Store, mode_id: int, changes: str, *values: object) -> int:
    with store.database.writing() as db:
        found = _find(db, mode_id)
        db.execute(f"UPDATE mode SET {changes} WHERE id = ?", (*values, found))
        mode_rows.changed(db)
    return found


def _find(db: sqlite3.Connection, mode_id: int) -> int:
    found = mode_rows.current(db, mode_id) if 0 < mode_id < 2**63 else None
    if found is None:
        raise NotFoundError(f"there is no failure mode {mode_id}; `turnscope failures` lists them")
    return found
