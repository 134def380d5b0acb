"""Writes one batch of recordings: new sessions, and more spans for known ones."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from turnscope.display import as_text
from turnscope.records import Recording, Session
from turnscope.store import counters
from turnscope.store.database import LIST, listed
from turnscope.store.latency import bucket_of
from turnscope.store.summary import pending
from turnscope.store.write import conversations, detections, feedback, summary_rows
from turnscope.store.write.bulk import execute_rows, insert_rows, update_rows
from turnscope.store.write.rollups import retallied, tally
from turnscope.store.write.span_rows import EncodedSpan, SpanBatch, load_spans
from turnscope.store.write.summary_rows import encode

FIRST_REVISION = 1
SPAN_ID_BYTES = 8
MAX_ATTRIBUTE_CHARS = 256

LABEL_COLUMNS = (
    "state",
    "agent",
    "version",
    "external_id",
    "conversation_id",
    "sample_rate",
    "hold_mb",
    "written_ns",
    "hold_until_ns",
)
# A new session's summary, until it is diagnosed. Any column that is left out is NULL.
_UNDIAGNOSED = {
    "detail": "whole",
    "revision": FIRST_REVISION,
    "diagnosed": 0,
    "bucket": bucket_of(None),
    "turns": 0,
    "tool_calls": 0,
    "tool_errors": 0,
    "unpriced_turns": 0,
    "outcome": "running",
    "findings": "",
}
_INSERTED_COLUMNS = (
    "key",
    "id",
    "trace_id",
    "source",
    "writer",
    "awaits",
    "span_count",
    "bytes",
    "seen_ns",
    "change_seq",
    *LABEL_COLUMNS,
    *_UNDIAGNOSED,
)
_EXTENDED_COLUMNS = (
    *LABEL_COLUMNS,
    *("writer", "detail", "awaits", "span_count", "bytes", "revision", "key"),
)
_NO_VERDICT = encode(pending().verdict).decode()

decode_session = msgspec.json.Decoder(Session).decode


class _Known(msgspec.Struct, gc=False):
    """A stored session that is getting more. The fields are named as its columns are."""

    key: int
    record: str
    state: str
    detail: str
    writer: str | None
    awaits: str | None
    span_count: int
    bytes: int
    revision: int


_READ_KNOWN = (
    f"SELECT {', '.join(_Known.__struct_fields__)}"
    f" FROM session JOIN session_note ON session_key = key WHERE key IN {LIST}"
)


class EncodedBatch:
    """Recordings, encoded ahead of the write lock."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        self.recordings: dict[str, Recording] = {}
        self.scrubbing: list[Recording] = []  # those that bring a scrub, as they were given
        for recording in recordings:
            if recording.scrub:
                self.scrubbing.append(recording)
            if earlier := self.recordings.get(recording.session.id):
                recording = Recording(
                    _merged(earlier.session, recording.session),
                    earlier.spans + recording.spans,
                    recording.feedback or earlier.feedback,
                )
            self.recordings[recording.session.id] = recording
        self.ended = [id_ for id_, it in self.recordings.items() if it.session.state != "running"]
        # Once written: the sessions that the store did not have, and those of them that have
        # ended, and so need no reading back.
        self.new: dict[str, Recording] = {}
        self.whole: dict[str, Recording] = {}
        # What came of the scrubs: the sessions that they changed, and how long they took.
        self.scrubbed: dict[str, None] = {}
        self.scrubbing_s = 0.0
        self.leaves_text_in_wal = False
        self._spans = SpanBatch()
        self._rows = {id_: self._spans.encode(it.spans) for id_, it in self.recordings.items()}

    def write(self, db: sqlite3.Connection, writer: Callable[[], str], has_rules: bool) -> None:
        """Write it all. `writer` names this process, for the sessions that will wait for it.

        Those are the running ones and, if it `has_rules` of the user's to run, the ended ones.
        """
        now = time.time_ns()
        known = known_keys(db, self.recordings)
        self._spans.begin(db)
        with_new_feedback = [
            known[session_id]
            for session_id, it in self.recordings.items()
            if it.feedback and feedback.save(db, session_id, it.feedback) and session_id in known
        ]
        awaits = writer() if has_rules and self.ended else None
        self.new = {id_: it for id_, it in self.recordings.items() if id_ not in known}
        if self.new:
            self._insert(db, list(self.new.values()), writer, awaits, now)
        if known:
            self._extend(db, known, writer, awaits, now)
        self._spans.insert(db)
        if any(it.session.conversation_id for it in self.recordings.values()):
            with_new_feedback += self._join_conversations(db)
        if with_new_feedback:
            summary_rows.update_rulings(db, list(set(with_new_feedback)))

    def _join_conversations(self, db: sqlite3.Connection) -> list[int]:
        """Sessions come in any order. Returns those that gain or lose feedback by these."""
        members = {id_ for id_, it in self.recordings.items() if it.session.conversation_id}
        conversations.reopen_followers(db, members.intersection(self.ended))
        return feedback.follow_conversations(db, conversations.starts_of(db, members))

    def _insert(
        self,
        db: sqlite3.Connection,
        new: list[Recording],
        writer: Callable[[], str],
        awaits: str | None,
        now: int,
    ) -> None:
        first_key = counters.advance(db, counters.KEYS, len(new))
        first_change = counters.advance(db, counters.CHANGES, len(new))
        rows, notes = [], []
        for offset, recording in enumerate(new):
            key, session = first_key + offset, recording.session
            spans = self._rows[session.id]
            has_ended = session.state != "running"
            if session.found:
                detections.save_all(db, key, session.found)
            elif has_ended and len(spans) == len(recording.spans):  # no span came twice
                self.whole[session.id] = recording
            rows.append(
                (
                    key,
                    session.id,
                    session.trace_id,
                    session.source,
                    writer() if _needs_a_writer(session) else None,
                    awaits if has_ended else None,
                    len(spans),
                    self._spans.add(key, spans),
                    min((it.start_ns for it in recording.spans if it.start_ns), default=now),
                    first_change + offset,
                    *_labels(session, now),
                    *_UNDIAGNOSED.values(),
                )
            )
            notes.append((key, "", _NO_VERDICT, _record(session)))
        insert_rows(db, "session", _INSERTED_COLUMNS, rows)
        insert_rows(db, "session_note", ("session_key", "features", "verdict", "record"), notes)
        _insert_attributes(db, enumerate((it.session for it in new), first_key))
        tally(db, list(range(first_key, first_key + len(new))), 1)

    def _extend(
        self,
        db: sqlite3.Connection,
        keys: Mapping[str, int],
        writer: Callable[[], str],
        awaits: str | None,
        now: int,
    ) -> None:
        finished = _finished_spans(db, {key: self._rows[id_] for id_, key in keys.items()})
        known = {row[0]: _Known(*row) for row in db.execute(_READ_KNOWN, (listed(keys.values()),))}
        rows, relabelled = [], []
        for session_id, key in keys.items():
            old = known[key]
            stored, detail, owner = _session_of(old.record, old.state), old.detail, old.writer
            if stored.source == "transcript":
                continue  # it came whole, so this is a repeat
            session = _merged(stored, self.recordings[session_id].session)
            spans = [span for span in self._rows[session_id] if (key, span.id) not in finished]
            if detail != "whole":
                thinned = _thinned_span_ids(db, key)
                spans = [span for span in spans if span.id not in thinned]
            if spans and detail == "none":
                summary_rows.remember_thinned(db, key)
                detail = "partial"
            has_news = session.found and detections.save_all(db, key, session.found)
            session.found = ()
            is_running = session.state == "running"
            if not (spans or has_news) and (session == stored or is_running or detail == "none"):
                continue
            if _needs_a_writer(session) and any(span.id == session.root_id for span in spans):
                owner = writer()  # a forked child may have written the session first
            if (session.agent, session.version) != (stored.agent, stored.version):
                relabelled.append(key)
            rows.append(
                (
                    *_labels(session, now),
                    owner,
                    detail,
                    old.awaits if is_running else awaits or old.awaits,
                    old.span_count + len(spans),
                    old.bytes + self._spans.add(key, spans),
                    old.revision + 1,
                    key,
                )
            )
            save_record(db, key, session, stored)
        with retallied(db, relabelled):
            update_rows(db, "session", _EXTENDED_COLUMNS, rows)


def save_record(db: sqlite3.Connection, key: int, session: Session, stored: Session) -> None:
    """Write whatever a session's record and attributes have that the `stored` ones do not."""
    if session != stored:
        query = "UPDATE session_note SET record = ? WHERE session_key = ?"
        db.execute(query, (_record(session), key))
    if session.attributes != stored.attributes:
        db.execute("DELETE FROM session_attribute WHERE session_key = ?", (key,))
        _insert_attributes(db, [(key, session)])


def stop_awaiting(db: sqlite3.Connection, reasons_to_keep: Mapping[int, str | None]) -> None:
    """Let these sessions be thinned and forwarded. One with a reason is kept whole for it."""
    for key, reason in reasons_to_keep.items():
        if reason and not (stored := read_session(db, key)).keep:
            save_record(db, key, replace(stored, keep=reason), stored)
            db.execute("UPDATE session SET revision = revision + 1 WHERE key = ?", (key,))
    # As a change, since an export that follows the store has passed over them.
    first_change = counters.advance(db, counters.CHANGES, len(reasons_to_keep))
    db.executemany(
        "UPDATE session SET awaits = NULL, change_seq = ? WHERE key = ?",
        enumerate(reasons_to_keep, first_change),
    )


def _record(session: Session) -> str:
    """Findings have a table of their own."""
    return encode(replace(session, found=()) if session.found else session).decode()


def known_keys(db: sqlite3.Connection, session_ids: Iterable[str]) -> dict[str, int]:
    """The keys of those sessions that the store has."""
    return dict(
        db.execute(f"SELECT id, key FROM session WHERE id IN {LIST}", (listed(session_ids),))
    )


def read_session(db: sqlite3.Connection, key: int) -> Session:
    """A session's record."""
    query = "SELECT record, state FROM session JOIN session_note ON session_key = key WHERE key = ?"
    return _session_of(*db.execute(query, (key,)).fetchone())


def _session_of(record: str, state: Any) -> Session:
    session = decode_session(record)
    session.state = state  # the store itself ends idle sessions and abandons dead ones
    return session


def load_recording(db: sqlite3.Connection, key: int) -> Recording:
    """A session with the spans that it still has, its stored findings and its latest feedback."""
    session = read_session(db, key)
    session.found = detections.load(db, key)
    names = (session.id, session.external_id)
    return Recording(session, load_spans(db, key), feedback.FeedbackIndex(db, names).latest(*names))


def _merged(stored: Session, incoming: Session) -> Session:
    """A forked child's copy of a session never undoes the end that its parent wrote."""
    outdated = stored.state == "ended" and incoming.state == "running" and stored.source == "tracer"
    return replace(
        stored if outdated else incoming, source=stored.source, keep=stored.keep or incoming.keep
    )


def _needs_a_writer(session: Session) -> bool:
    return session.state == "running" and session.source == "tracer"


def _labels(session: Session, now: int) -> tuple[Any, ...]:
    """The values of LABEL_COLUMNS."""
    policy = session.policy
    return (
        session.state,
        session.agent,
        session.version or None,
        session.external_id,
        session.conversation_id,
        policy.sample_rate,
        policy.hold_mb,
        now,
        now + int(policy.grace_s * 1e9),
    )


def _finished_spans(
    db: sqlite3.Connection, spans: Mapping[int, list[EncodedSpan]]
) -> set[tuple[int, str]]:
    """Of these spans, given by their session's key, the ones that are stored as finished."""
    ids = encode({key: [span.id for span in its] for key, its in spans.items()}).decode()
    query = (
        "SELECT session_key, span.id FROM json_each(?) AS asked, json_each(asked.value) AS ids"
        " CROSS JOIN span ON session_key = CAST(asked.key AS INTEGER) AND span.id = ids.value"
        " WHERE NOT running"
    )
    return set(db.execute(query, (ids,)))


def _thinned_span_ids(db: sqlite3.Connection, key: int) -> set[str]:
    (ids,) = db.execute("SELECT span_ids FROM thinned WHERE session_key = ?", (key,)).fetchone()
    return set(ids.hex(" ", SPAN_ID_BYTES).split())


def _insert_attributes(db: sqlite3.Connection, sessions: Iterable[tuple[int, Session]]) -> None:
    execute_rows(
        db,
        "INSERT OR IGNORE INTO session_attribute VALUES …",
        [
            (key, *pair)
            for key, session in sessions
            if session.attributes
            for pair in _attribute_pairs(session.attributes)
        ],
    )


def _attribute_pairs(attributes: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A list, such as tags, can be filtered on by each of its items."""
    for name, value in attributes.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None:
                yield name, as_text(item)[:MAX_ATTRIBUTE_CHARS]
