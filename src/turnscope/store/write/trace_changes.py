"""Writes the spans of ingested traces, and moves them between sessions when a parent comes late."""

import sqlite3
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from turnscope.records import Recording
from turnscope.records.history import as_sent, full_input
from turnscope.store.database import LIST, listed
from turnscope.store.store import Store
from turnscope.store.write import thinning
from turnscope.store.write.session_rows import EncodedBatch, known_keys, read_session
from turnscope.store.write.span_rows import SpanBatch, hashes_used, load_spans
from turnscope.store.write.summary_rows import remember_thinned
from turnscope.store.write.trace_shapes import Stamp, read_stamps

_LONG_SPANS = 500


class TraceChanges(Struct):
    """One transaction's worth of changes to some traces."""

    stamps: dict[str, Stamp] = field(default_factory=dict)  # of the traces, as they were read
    recordings: list[Recording] = field(default_factory=list)
    moves: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # (from, to): span ids
    emptied: list[str] = field(default_factory=list)
    replaced: list[tuple[str, str]] = field(
        default_factory=list
    )  # session and span, to delete first
    divided: set[str] = field(default_factory=set)  # sessions whose moves may cut a history in two


class CommittedTraces(NamedTuple):
    """The traces' new stamps, and the recordings as they were written."""

    stamps: dict[str, Stamp]
    batch: EncodedBatch
    long: set[str]  # ended sessions that got a late span, and are slow to diagnose each time


def commit(store: Store, changes: TraceChanges, has_rules: bool) -> CommittedTraces | None:
    """Apply the changes, unless a trace has changed meanwhile. See `Store.write`."""
    batch = EncodedBatch(changes.recordings)
    moved = {session_id for pair in changes.moves for session_id in pair}
    long = set()
    with store.database.writing() as db:
        if read_stamps(store, changes.stamps) != changes.stamps:
            return None
        _delete_replaced(db, changes)
        store.write_batch(db, batch, has_rules)
        if moved:
            keys = known_keys(db, moved)
            for (source, _), span_ids in changes.moves.items():
                if source in changes.divided:
                    _give_whole_inputs(db, keys[source], set(span_ids))
            _move(db, changes.moves, keys)
            batch.whole = {id_: it for id_, it in batch.whole.items() if id_ not in moved}
        if emptied := known_keys(db, changes.emptied):
            thinning.remove(db, list(emptied.values()), keep_feedback=True)
        for session_id, key, size in db.execute(
            f"SELECT id, key, span_count FROM session WHERE id IN {LIST}",
            (listed(id_ for id_ in batch.ended if id_ not in batch.whole),),
        ).fetchall():
            recording = batch.recordings[session_id]
            if any(span.id == recording.session.root_id for span in recording.spans):
                _release_messages(db, key)
            elif size > _LONG_SPANS:
                long.add(session_id)
        return CommittedTraces(read_stamps(store, changes.stamps), batch, long)


def _delete_replaced(db: sqlite3.Connection, changes: TraceChanges) -> None:
    """Delete the old copy of each span, unless the new one could not be read."""
    if not changes.replaced:
        return
    written = {span.id for it in changes.recordings for span in it.spans}
    keys = known_keys(db, {session_id for session_id, _ in changes.replaced})
    rows = [(keys[session_id], id_) for session_id, id_ in changes.replaced if id_ in written]
    db.executemany("DELETE FROM span WHERE session_key = ? AND id = ?", rows)
    db.executemany(
        "UPDATE session SET span_count = span_count - 1, revision = revision + 1 WHERE key = ?",
        [row[:1] for row in rows],
    )


def _give_whole_inputs(db: sqlite3.Connection, key: int, leaving: Collection[str]) -> None:
    """Give each model call its whole input, if the call that it builds on goes another way."""
    calls = as_sent(load_spans(db, key))
    whole = [
        replace(call, base_id=None, kept=0, reused=(), added=tuple(full_input(call, calls)))
        for call in calls.values()
        if call.base_id and (call.id in leaving) != (call.base_id in leaving)
    ]
    query = f"DELETE FROM span WHERE session_key = ? AND id IN {LIST}"
    db.execute(query, (key, listed(call.id for call in whole)))
    batch = SpanBatch()
    rows = batch.encode(whole)
    batch.begin(db)
    batch.add(key, rows)
    batch.insert(db)


def _move(
    db: sqlite3.Connection, moves: Mapping[tuple[str, str], list[str]], keys: Mapping[str, int]
) -> None:
    for (source, target), span_ids in moves.items():
        _reopen_if_thinned(db, keys[target])
        db.execute(
            "INSERT OR IGNORE INTO message_use SELECT ?, value FROM json_each(?)",
            (keys[target], listed(hashes_used(db, keys[source], span_ids))),
        )
        moved = db.execute(
            f"UPDATE span SET session_key = ? WHERE session_key = ? AND id IN {LIST}",
            (keys[target], keys[source], listed(span_ids)),
        ).rowcount
        # Bytes are only an estimate for `hold_mb`, so they go over in proportion.
        (size,) = db.execute(
            "SELECT bytes * ? / max(span_count, 1) FROM session WHERE key = ?",
            (moved, keys[source]),
        ).fetchone()
        db.executemany(
            "UPDATE session SET span_count = span_count + ?, bytes = bytes + ?,"
            " revision = revision + 1 WHERE key = ?",
            [(-moved, -size, keys[source]), (moved, size, keys[target])],
        )
    for source in {source for source, _ in moves}:
        if read_session(db, keys[source]).state != "running":
            _release_messages(db, keys[source])


def _reopen_if_thinned(db: sqlite3.Connection, key: int) -> None:
    """Spans that move into a thinned session add to what it has counted, as late ones do."""
    query = "UPDATE session SET detail = 'partial' WHERE key = ? AND detail = 'none'"
    if db.execute(query, (key,)).rowcount:
        remember_thinned(db, key)


def _release_messages(db: sqlite3.Connection, key: int) -> None:
    """Let go of messages whose spans have moved out, so that deleting those deletes them.

    This reads the whole session, so it waits until the session has ended.
    """
    query = f"SELECT hash FROM message_use WHERE session_key = ? AND hash NOT IN {LIST}"
    released = db.execute(query, (key, listed(hashes_used(db, key)))).fetchall()
    db.executemany(
        "DELETE FROM message_use WHERE session_key = ? AND hash = ?",
        [(key, digest) for (digest,) in released],
    )
    db.executemany(
        "DELETE FROM message WHERE hash = ?"
        " AND NOT EXISTS (SELECT 1 FROM message_use WHERE message_use.hash = message.hash)",
        released,
    )
