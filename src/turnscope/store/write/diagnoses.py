"""What the diagnosis stage reads from the store, and writes back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from turnscope.records import Feedback, Finding, Recording, Session
from turnscope.store import counters
from turnscope.store.database import LIST, listed
from turnscope.store.modes import expectations
from turnscope.store.store import RULES_NOT_RUN, Store
from turnscope.store.summary import Ruling, Summary, rule
from turnscope.store.write import conversations, detections, summary_rows
from turnscope.store.write.feedback import FeedbackIndex
from turnscope.store.write.session_rows import (
    known_keys,
    load_recording,
    read_session,
    save_record,
    stop_awaiting,
)
from turnscope.store.write.span_rows import replace_spans
from turnscope.store.write.summary_rows import Diagnosed

# Diagnosis holds a whole session in memory, so an agent leaves larger ones to the next reader.
MAX_AGENT_SPANS = 20_000
MAX_AGENT_BYTES = 16_000_000
_IS_SMALL = "span_count <= ? AND bytes <= ?"


class StoredSession(NamedTuple):
    """A session as it stood at one revision."""

    recording: Recording
    revision: int
    thinned: Summary | None  # of the spans that it no longer has


def undiagnosed(store: Store) -> list[str]:
    """The sessions whose spans or findings are newer than their summaries."""
    with store.database.reading() as db:
        return [id_ for (id_,) in db.execute("SELECT id FROM session WHERE diagnosed < revision")]


def undiagnosed_and_small(store: Store, limit: int) -> list[str]:
    """Some of those, which have ended and which an agent may take on."""
    query = (
        "SELECT id FROM session WHERE diagnosed < revision AND state != 'running'"
        f" AND {_IS_SMALL} LIMIT ?"
    )
    with store.database.reading() as db:
        return [id_ for (id_,) in db.execute(query, (MAX_AGENT_SPANS, MAX_AGENT_BYTES, limit))]


def load(store: Store, session_id: str, only_small: bool = False) -> StoredSession | None:
    """None if the session is gone, or with `only_small` if it is too large for an agent."""
    with store.database.reading() as db:
        row = db.execute(
            "SELECT key, revision, detail, summary, span_count, bytes FROM session"
            " LEFT JOIN thinned ON session_key = key WHERE id = ?",
            (session_id,),
        ).fetchone()
        if row is None:
            return None
        key, revision, detail, summary, span_count, size = row
        if only_small and (span_count > MAX_AGENT_SPANS or size > MAX_AGENT_BYTES):
            return None
        thinned = None
        if detail == "none":
            thinned = summary_rows.read_summary(db, key)
        elif summary:
            thinned = msgspec.json.decode(summary, type=Summary)
        return StoredSession(load_recording(db, key), revision, thinned)


def earlier_ids(store: Store, session_id: str) -> list[str]:
    """The sessions just before this one in its conversation, the latest first."""
    with store.database.reading() as db:
        return conversations.earlier_ids(db, session_id)


def earlier_recordings(store: Store, session_id: str) -> Iterator[Recording]:
    """Those sessions' recordings, one at a time."""
    for earlier_id in earlier_ids(store, session_id):
        if stored := load(store, earlier_id, only_small=True):
            yield stored.recording


def feedback_on(store: Store, session: Session) -> Feedback | None:
    """A session's latest feedback."""
    names = (session.id, session.external_id)
    with store.database.reading() as db:
        return FeedbackIndex(db, names).latest(*names)


def is_running(store: Store, session_id: str) -> bool:
    """Whether the session has yet to end."""
    with store.database.reading() as db:
        query = "SELECT 1 FROM session WHERE id = ? AND state = 'running'"
        return db.execute(query, (session_id,)).fetchone() is not None


def usual_cost_usd(store: Store, agent: str) -> float | None:
    """The mean cost of an agent's finished sessions, once enough of them were priced."""
    with store.database.reading() as db:
        return summary_rows.usual_cost_usd(db, agent)


def rulings(store: Store, session_ids: Collection[str]) -> dict[str, Ruling]:
    """The verdicts on those sessions that the store has, with feedback applied."""
    with store.database.reading() as db:
        rows = db.execute(
            "SELECT id, external_id, verdict FROM session JOIN session_note ON session_key = key"
            f" WHERE id IN {LIST}",
            (listed(session_ids),),
        ).fetchall()
        feedback = FeedbackIndex(db, (name for row in rows for name in row[:2]))
    return {
        session_id: rule(
            summary_rows.decode_verdict(verdict), feedback.latest(session_id, external)
        )
        for session_id, external, verdict in rows
    }


def save(store: Store, made: Sequence[Diagnosed], again: bool = False) -> None:
    """Store summaries. Only with `again` does one replace another of the same revision."""
    if made:
        with store.database.writing() as db:
            summary_rows.update_summaries(db, made, again)
            expectations.apply_to_new(db, "id", [it.session_id for it in made])


def replace_findings(
    store: Store, detector: str, found: Mapping[str, Sequence[Finding]]
) -> list[str]:
    """Replace one detector's findings, by session id, and leave every other detector's.

    Returns the sessions where that changed anything. They are due to be diagnosed again.
    """
    with store.database.writing() as db:
        changed = [
            session_id
            for session_id, key in known_keys(db, found).items()
            if detections.replace(db, key, detector, found[session_id])
        ]
        query = f"UPDATE session SET revision = revision + 1 WHERE id IN {LIST}"
        db.execute(query, (listed(changed),))
    return changed


def release(store: Store, reasons_to_keep: Mapping[str, str | None], only_small: bool) -> None:
    """Let go of the sessions that waited for this writer's rules.

    One that is given a reason to keep it is due to be diagnosed again. With `only_small`, the rules
    have not seen the large ones, which therefore stay whole.
    """
    with store.database.writing() as db:
        query = f"SELECT id, key, {_IS_SMALL} FROM session WHERE id IN {LIST} AND awaits = ?"
        values = (MAX_AGENT_SPANS, MAX_AGENT_BYTES, listed(reasons_to_keep), store.presence.name)
        reasons = {
            key: reasons_to_keep[session_id] if is_small or not only_small else RULES_NOT_RUN
            for session_id, key, is_small in db.execute(query, values)
        }
        stop_awaiting(db, reasons)


def rewrite(store: Store, changed: StoredSession) -> bool:
    """Replace a session's spans and record, and have it diagnosed again.

    Returns False, and changes nothing, if the session is no longer at that revision.
    """
    session = changed.recording.session
    with store.database.writing() as db:
        query = "SELECT key FROM session WHERE id = ? AND revision = ? AND detail != 'none'"
        row = db.execute(query, (session.id, changed.revision)).fetchone()
        if row is None:
            return False
        (key,) = row
        replace_spans(db, key, changed.recording.spans)
        save_record(db, key, session, read_session(db, key))
        db.execute("UPDATE session SET revision = revision + 1 WHERE key = ?", (key,))
        counters.advance(db, counters.CHANGES, 1)
    return True
