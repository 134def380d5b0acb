"""Writes summaries and rulings into the session tables."""

import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from turnscope.records import Feedback, Totals
from turnscope.store import counters
from turnscope.store.database import LIST, listed
from turnscope.store.latency import bucket_of
from turnscope.store.sampling import SAMPLED
from turnscope.store.summary import TOTALS, Ruling, Shares, Summary, Verdict, rule
from turnscope.store.write import conversations
from turnscope.store.write.bulk import execute_rows, insert_rows, update_rows
from turnscope.store.write.feedback import FeedbackIndex
from turnscope.store.write.rollups import retallied
from turnscope.store.write.span_rows import save_exchange

# An agent has a usual cost once this many of its sessions were priced.
USUAL_COST_SESSIONS = 20

SUMMARY_COLUMNS = (
    "started_ns",
    "duration_ms",
    "bucket",
    "model",
    "prompt_hash",
    "tools_hash",
    *TOTALS,
)
RULING_COLUMNS = (
    "outcome",
    "suspect",
    "feedback_ok",
    "findings",
    "cause_kind",
    "cause_tool",
    "cause_turn",
    "fingerprint",
    "keep_reason",
    "change_seq",
    "mode_id",
)

encode = msgspec.json.Encoder().encode
decode_verdict = msgspec.json.Decoder(Verdict).decode


def _summary_values(summary: Summary) -> tuple[Any, ...]:
    """The values of SUMMARY_COLUMNS."""
    models = summary.shares.models
    main_model = max(models, key=lambda pair: pair[1].turns)[0] if models else None
    return (
        summary.started_ns,
        summary.duration_ms,
        bucket_of(summary.duration_ms),
        main_model or None,
        summary.prompt_hash,
        summary.tools_hash,
        *astuple(summary.shares.totals),
    )


def _insert_shares(db: sqlite3.Connection, summaries: Sequence[tuple[int, Summary]]) -> None:
    """Write each session's rows by tool, by model and by document."""
    execute_rows(
        db,
        "INSERT INTO tool_use VALUES … ON CONFLICT (session_key, tool, bucket)"
        " DO UPDATE SET calls = calls + excluded.calls, errors = errors + excluded.errors",
        [(key, *row) for key, summary in summaries for row in summary.shares.tools],
    )
    if models := [
        (key, model, *astuple(totals))
        for key, summary in summaries
        for model, totals in summary.shares.models
    ]:
        insert_rows(db, "model_use", ("session_key", "model", *TOTALS), models)
    used = [(key, *row) for key, summary in summaries for row in summary.shares.documents]
    execute_rows(db, "INSERT OR IGNORE INTO document_use VALUES …", used)


def read_summary(db: sqlite3.Connection, key: int) -> Summary:
    """Read back what `update_summaries` wrote."""
    columns = ", ".join(TOTALS)
    verdict, *rest = db.execute(
        "SELECT verdict, started_ns, duration_ms, request, features, prompt_hash, tools_hash,"
        f" {columns} FROM session JOIN session_note ON session_key = key WHERE key = ?",
        (key,),
    ).fetchone()
    tools = "SELECT tool, bucket, calls, errors FROM tool_use WHERE session_key = ?"
    documents = "SELECT document, retriever FROM document_use WHERE session_key = ?"
    models = db.execute(f"SELECT model, {columns} FROM model_use WHERE session_key = ?", (key,))
    shares = Shares(
        Totals(*rest[-len(TOTALS) :]),
        db.execute(tools, (key,)).fetchall(),
        [(model, Totals(*totals)) for model, *totals in models],
        db.execute(documents, (key,)).fetchall(),
    )
    return Summary(decode_verdict(verdict), shares, *rest[: -len(TOTALS)])


def remember_thinned(db: sqlite3.Connection, key: int) -> None:
    """Set aside what a thinned session has counted, so that late spans can add to it."""
    summary = encode(read_summary(db, key)).decode()
    db.execute("UPDATE thinned SET summary = ? WHERE session_key = ?", (summary, key))


def usual_cost_usd(db: sqlite3.Connection, agent: str) -> float | None:
    """The mean cost of an agent's finished sessions, once enough of them were priced."""
    spent, sessions = db.execute(
        "SELECT total(cost_usd), total(sessions) FROM session_rollup"
        " WHERE agent = ? AND cost_usd IS NOT NULL AND outcome != 'running'",
        (agent,),
    ).fetchone()
    return spent / sessions if sessions >= USUAL_COST_SESSIONS else None


class Diagnosed(NamedTuple):
    """A summary, and the revision of the session that it describes."""

    session_id: str
    revision: int
    summary: Summary


class _Ruled(Struct, gc=False):
    """A session as it was last ruled on. The fields are named as its columns are."""

    key: int
    id: str
    external_id: str | None
    conversation_id: str | None
    feedback_ok: int | None
    diagnosed: int
    seen_ns: int
    outcome: str
    findings: str
    fingerprint: str | None
    keep_reason: str | None
    change_seq: int
    mode_id: int | None


_READ_RULED = f"SELECT {', '.join(_Ruled.__struct_fields__)} FROM session"


def update_summaries(db: sqlite3.Connection, made: Sequence[Diagnosed], again: bool) -> None:
    """Store summaries. Only with `again` does one replace another of the same revision."""
    rows = db.execute(f"{_READ_RULED} WHERE id IN {LIST}", (listed(it.session_id for it in made),))
    stored = {row[1]: _Ruled(*row) for row in rows}
    # Meanwhile a session may have been deleted, or diagnosed at a later revision.
    fresh = [
        (old, revision, summary)
        for session_id, revision, summary in made
        if (old := stored.get(session_id))
        if revision > old.diagnosed or (again and revision == old.diagnosed)
    ]
    feedback = FeedbackIndex(
        db, (name for old, _, _ in fresh for name in (old.id, old.external_id))
    )
    first_change = counters.advance(db, counters.CHANGES, len(fresh))
    sessions, notes = [], []
    for change_seq, (old, revision, summary) in enumerate(fresh, first_change):
        given = feedback.latest(old.id, old.external_id)
        ruling = _ruling(old, summary.verdict, given)
        if revision == old.diagnosed and _is_unchanged(old, ruling):
            change_seq = old.change_seq
        sessions.append(
            (
                *_summary_values(summary),
                *_ruling_values(old, ruling, given, change_seq),
                old.seen_ns if summary.started_ns is None else summary.started_ns,
                revision,
                old.key,
            )
        )
        verdict = encode(summary.verdict).decode()
        notes.append((summary.request, summary.features, verdict, *_texts(ruling), old.key))
    keys = [old.key for old, _, _ in fresh]
    with retallied(db, keys):
        columns: Sequence[str] = (*SUMMARY_COLUMNS, *RULING_COLUMNS, "seen_ns", "diagnosed", "key")
        update_rows(db, "session", columns, sessions)
        columns = ("request", "features", "verdict", "story", "evidence", "session_key")
        update_rows(db, "session_note", columns, notes)
        if counted := [old.key for old, _, _ in fresh if old.diagnosed]:
            for table in ("tool_use", "model_use", "document_use", "exchange"):
                db.execute(f"DELETE FROM {table} WHERE session_key IN {LIST}", (listed(counted),))
        _insert_shares(db, [(old.key, summary) for old, _, summary in fresh])
    for old, _, summary in fresh:
        if summary.exchange:
            save_exchange(db, old.key, summary.exchange)
    conversations.keep_together(db, (old.conversation_id for old, _, _ in fresh))


def update_rulings(db: sqlite3.Connection, keys: list[int]) -> None:
    """Apply the latest feedback to these sessions' verdicts."""
    stored = [
        _Ruled(*row) for row in db.execute(f"{_READ_RULED} WHERE key IN {LIST}", (listed(keys),))
    ]
    feedback = FeedbackIndex(db, (name for old in stored for name in (old.id, old.external_id)))
    first_change = counters.advance(db, counters.CHANGES, len(stored))
    outdated = []
    with retallied(db, keys):
        for change_seq, old in enumerate(stored, first_change):
            query = "SELECT verdict FROM session_note WHERE session_key = ?"
            (verdict,) = db.execute(query, (old.key,)).fetchone()
            given = feedback.latest(old.id, old.external_id)
            ruling = _ruling(old, decode_verdict(verdict), given)
            values = (*_ruling_values(old, ruling, given, change_seq), old.key)
            update_rows(db, "session", (*RULING_COLUMNS, "key"), [values])
            db.execute(
                "UPDATE session_note SET story = ?, evidence = ? WHERE session_key = ?",
                (*_texts(ruling), old.key),
            )
            # A request that is marked bad is searched for what left the context before it.
            if old.conversation_id and (old.feedback_ok == 0) != bool(given and not given.ok):
                outdated.append(old.key)
    conversations.diagnose_again(db, outdated)
    conversations.keep_together(db, (old.conversation_id for old in stored))


def _ruling(old: _Ruled, verdict: Verdict, feedback: Feedback | None) -> Ruling:
    """A session that is kept for its conversation stays so until `keep_together` lets it go."""
    ruling = rule(verdict, feedback)
    if old.keep_reason == conversations.WITH_FAILURE and ruling.keep_reason in (None, SAMPLED):
        return ruling._replace(keep_reason=old.keep_reason)
    return ruling


def _ruling_values(
    old: _Ruled, ruling: Ruling, feedback: Feedback | None, change_seq: int
) -> tuple[Any, ...]:
    """The values of RULING_COLUMNS."""
    cause = ruling.cause
    has_same_cause = (ruling.outcome, ruling.fingerprint) == (old.outcome, old.fingerprint)
    return (
        ruling.outcome,
        int(ruling.is_suspect),
        feedback.ok if feedback else None,
        _kinds(ruling),
        cause and cause.kind,
        cause and cause.tool,
        cause and cause.turn,
        ruling.fingerprint,
        ruling.keep_reason,
        change_seq,
        old.mode_id if has_same_cause else None,
    )


def _is_unchanged(old: _Ruled, ruling: Ruling) -> bool:
    before = old.outcome, old.findings, old.fingerprint, old.keep_reason
    return before == (ruling.outcome, _kinds(ruling), ruling.fingerprint, ruling.keep_reason)


def _kinds(ruling: Ruling) -> str:
    return " ".join(dict.fromkeys(finding.kind for finding in ruling.findings))


def _texts(ruling: Ruling) -> tuple[str | None, str | None]:
    """The story and the evidence, for the note."""
    return ruling.story, ruling.cause.evidence if ruling.cause else None
