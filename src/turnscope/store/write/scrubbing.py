"""Takes values out of stored text, once redaction has learned that they are to be hidden."""

import sqlite3
import time

import msgspec

from turnscope.errors import warn_once
from turnscope.records import Recording, Scrub, Session
from turnscope.store import counters
from turnscope.store.write import detections
from turnscope.store.write.session_rows import (
    FIRST_REVISION,
    EncodedBatch,
    read_session,
    save_record,
)
from turnscope.store.write.span_rows import load_spans, replace_spans
from turnscope.store.write.summary_rows import encode

# Of a conversation, only this many of the latest sessions are gone through.
MAX_SESSIONS = 200
_MAX_HASH_CHARS = 100_000  # about 3,000 values of one conversation

_LATEST = f"ORDER BY key DESC LIMIT {MAX_SESSIONS}"
_NAMES = (
    "(SELECT id FROM session WHERE key = :key"
    " UNION SELECT external_id FROM session WHERE key = :key)"
)
_DETAIL = (
    "SELECT body FROM span WHERE session_key = :key"
    " UNION ALL SELECT body FROM message_use JOIN message USING (hash) WHERE session_key = :key"
)
_OWN = "session_key = :key"
# The columns that outlive a session's spans and are rewritten as they stand, with its rows.
_NOTES = (
    ("session_note", "request", _OWN),
    ("session_note", "story", _OWN),
    ("session_note", "evidence", _OWN),
    ("session_note", "features", _OWN),
    ("session_note", "verdict", _OWN),
    ("thinned", "summary", _OWN),
    ("document_use", "document", _OWN),
    ("session", "fingerprint", "key = :key"),
    ("feedback", "comment", f"target IN {_NAMES}"),
    ("conversation_feedback", "comment", f"session_id IN {_NAMES}"),
)
_ALL_NOTES = " UNION ALL ".join(
    f"SELECT ifnull({column}, '') FROM {table} WHERE {rows}"
    for table, column, rows in (
        *_NOTES,
        ("session_note", "record", _OWN),
        ("detection", "findings", _OWN),
    )
)


def scrub_earlier(db: sqlite3.Connection, batch: EncodedBatch) -> None:
    """Apply the scrubs of recordings that were just written, in the same transaction.

    So no session is diagnosed, and then forwarded, with a value that is known to be hidden.
    """
    started = time.monotonic()
    conversations: set[str | None] = {None}
    # The latest scrub of a conversation covers the others.
    for recording in reversed(batch.scrubbing):
        session, scrub = recording.session, recording.scrub
        if scrub is None:
            continue
        try:
            if scrub.is_due:
                conversation = None
                if scrub.reaches_conversation and session.conversation_id not in conversations:
                    conversations.add(conversation := session.conversation_id)
                    _share(db, conversation, scrub)
                # It is clean if all that is stored of it was redacted in one piece.
                is_clean = batch.new.get(session.id) is recording
                if conversation or not is_clean or session.source == "otlp":
                    related = _related(db, session, conversation)
                    unclean = [it for it in related if it[1] != session.id or not is_clean]
                    _scrub_all(db, unclean, session, scrub, batch)
            if shared := _learned_elsewhere(db, recording, scrub):
                _scrub_all(db, _related(db, session, None), session, shared, batch)
        except sqlite3.Error:
            raise
        except Exception as error:
            warn_once("redact a session's earlier text", error)
    batch.scrubbing_s = time.monotonic() - started


def _share(db: sqlite3.Connection, conversation: str | None, scrub: Scrub) -> None:
    db.execute(
        "INSERT INTO learned VALUES (?, ?, ?) ON CONFLICT (conversation_id, learner) DO UPDATE"
        f" SET hashes = CASE WHEN length(hashes) < {_MAX_HASH_CHARS}"
        " THEN hashes || excluded.hashes ELSE hashes END",
        (conversation, scrub.learner, scrub.hashes()),
    )


def _learned_elsewhere(db: sqlite3.Connection, recording: Recording, scrub: Scrub) -> Scrub | None:
    """The scrub of what other processes have learned in the conversation, if it stands here.

    Asked inside the transaction, so one of two writers always sees what the other did.
    """
    session = recording.session
    if not session.conversation_id:
        return None
    query = "SELECT hashes FROM learned WHERE conversation_id = ? AND learner != ?"
    hashes = "".join(it for (it,) in db.execute(query, (session.conversation_id, scrub.learner)))
    if not hashes:
        return None
    written = encode([session, recording.spans, recording.feedback])
    return scrub.learn_from(hashes, written.decode())


def without_learned(db: sqlite3.Connection, name: str, comment: str, scrub: Scrub) -> str:
    """Take out of a comment what any process has learned in the conversation that it is on."""
    query = (
        "SELECT hashes FROM learned WHERE conversation_id IN (SELECT :name"
        " UNION SELECT conversation_id FROM session WHERE id = :name OR external_id = :name)"
    )
    hashes = "".join(it for (it,) in db.execute(query, {"name": name}))
    found = scrub.learn_from(hashes, encode(comment).decode()) if hashes else None
    return found.text(comment) if found else comment


def _scrub_all(
    db: sqlite3.Connection,
    sessions: list[tuple[int, str, int]],
    written: Session,
    scrub: Scrub,
    batch: EncodedBatch,
) -> None:
    for key, session_id, revision in sessions:
        # A running call's row has been replaced by now, but the WAL has it still.
        batch.leaves_text_in_wal |= session_id == written.id and revision > FIRST_REVISION
        try:
            if _scrub_session(db, key, scrub):
                batch.scrubbed[session_id] = None
                batch.leaves_text_in_wal = True
                batch.whole.pop(session_id, None)
        except sqlite3.Error:
            raise
        except Exception as error:
            warn_once("redact a session's earlier text", error)


def _related(
    db: sqlite3.Connection, session: Session, conversation: str | None
) -> list[tuple[int, str, int]]:
    """The session, those that its spans may yet be joined with, and its conversation's."""
    columns = "SELECT key, id, revision FROM session"
    return db.execute(
        f"{columns} WHERE id = ?"
        f" UNION SELECT * FROM ({columns} WHERE source = 'otlp' AND trace_id = ? {_LATEST})"
        f" UNION SELECT * FROM ({columns} WHERE conversation_id = ? {_LATEST})",
        (session.id, session.trace_id, conversation),
    ).fetchall()


def _scrub_session(db: sqlite3.Connection, key: int, scrub: Scrub) -> bool:
    def is_found(query: str) -> bool:
        # The bar keeps two rows from looking like two events of one stream.
        joined = f"WITH texts (text) AS ({query}) SELECT group_concat(text, :bar) FROM texts"
        [(text,)] = db.execute(joined, {"key": key, "bar": "\n|\n"})
        return scrub.finds(text or "")

    before = db.total_changes
    if is_found(_DETAIL):
        spans = [
            scrub.record(span) if scrub.finds(encode(span).decode()) else span
            for span in load_spans(db, key)
        ]
        # Even if no span changed: a message of a call that was running may be left over.
        replace_spans(db, key, spans)
    if is_found(_ALL_NOTES):
        _scrub_notes(db, key, scrub)
    if db.total_changes == before:
        return False
    # What readers made from its text, they make again.
    db.execute(
        "UPDATE task SET title = NULL WHERE id = (SELECT task_id FROM session WHERE key = ?)",
        (key,),
    )
    db.execute("DELETE FROM comparison WHERE session_key = ?", (key,))
    # Leaving its mode clears the mode's title, and the pattern if no other session follows it.
    db.execute("UPDATE session SET revision = revision + 1, mode_id = NULL WHERE key = ?", (key,))
    counters.advance(db, counters.CHANGES, 1)
    return True


def _scrub_notes(db: sqlite3.Connection, key: int, scrub: Scrub) -> None:
    """These outlive the spans, so diagnosing the session again would not be enough."""
    stored = read_session(db, key)
    save_record(db, key, scrub.record(stored), stored)
    detections.save_all(db, key, [scrub.record(it) for it in detections.load(db, key)])
    for table, column, rows in _NOTES:
        update = f"UPDATE OR REPLACE {table} SET {column} = :new WHERE {rows} AND {column} = :old"
        texts = db.execute(f"SELECT {column} FROM {table} WHERE {rows}", {"key": key}).fetchall()
        for (old,) in texts:
            if old and scrub.finds(old) and (new := _scrubbed(old, column, scrub)) != old:
                db.execute(update, {"key": key, "new": new, "old": old})


def _scrubbed(text: str, column: str, scrub: Scrub) -> str:
    if column not in ("features", "verdict", "summary"):
        return scrub.text(text)
    return encode(_in_strings(msgspec.json.decode(text), scrub)).decode()


def _in_strings(value: object, scrub: Scrub) -> object:
    """Our own JSON must still decode, so its keys, numbers and outcome stay."""
    if isinstance(value, dict):
        return {
            name: it if name in ("outcome", "level") else _in_strings(it, scrub)
            for name, it in value.items()
        }
    if isinstance(value, list):
        return [_in_strings(item, scrub) for item in value]
    return scrub.text(value) if isinstance(value, str) else value
