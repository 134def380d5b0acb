"""Which sessions wait to be forwarded, and where. It runs inside agents: sqlite3 only.

A session is stamped with its writer's route, as with its sampling policy. So a store that several
agents share forwards nothing of an agent that has export off, and nothing to another's backend.
"""

import hashlib
import os
import re
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from turnscope.records import Recording
from turnscope.store.database import LIST, Database, listed
from turnscope.store.summary import Verdict
from turnscope.store.write.session_rows import load_recording
from turnscope.store.write.summary_rows import decode_verdict

HEADER_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")

_UNANSWERED = "the latest request has had no answer"
_FINISHED = "state != 'running' AND diagnosed = revision AND awaits IS NULL AND detail != 'none'"
# A route's own rows, and those that the same agent left at the same address under a key or a path
# that was refused: mending the setting then delivers the backlog.
_ROUTES = """(
    SELECT key FROM route WHERE digest = :digest OR (
        refused AND label = :label AND agent IN (SELECT agent FROM route WHERE digest = :digest)
    )
)"""


class Route(NamedTuple):
    """A destination's identity, with no credential in it."""

    digest: str
    label: str

    @classmethod
    def of(cls, export: object, store_path: Path) -> Self:
        """The route of a URL or a SpanExporter. Headers count: they can choose the tenant."""
        from turnscope.redaction import load_key  # slow to load, and reports do without it

        if isinstance(export, str):
            identity = [export.rstrip("/"), *(os.environ.get(n, "") for n in HEADER_VARIABLES)]
        else:
            # The SDK's exporters have no public way to tell two of them apart.
            identity = [type(export).__qualname__, str(getattr(export, "_endpoint", ""))]
        digest = hashlib.blake2b(ascii(identity).encode(), digest_size=8, key=load_key(store_path))
        return cls(digest.hexdigest(), label_of(export))


class OutboxEntry(NamedTuple):
    """A finished session, as export needs it."""

    key: int
    change_seq: int
    recording: Recording
    verdict: Verdict
    seen_ns: int
    keep_reason: str | None
    hold_until_ns: int
    is_partial: bool
    sent_rate: float | None
    is_waiting: bool


class FoundSession(NamedTuple):
    """A stored session, which has an `entry` once it is finished."""

    entry: OutboxEntry | None
    size: int
    is_awaited: bool  # the user's rules have yet to see it


class SentSession(NamedTuple):
    """A session that a receiver has answered for."""

    key: int
    change_seq: int  # of the version that was sent
    rate: float
    has_loss: bool


class Backlog(NamedTuple):
    """What has not reached one destination."""

    destination: str
    waiting: int
    lost: int  # sessions of which the backend rejected spans
    last_error: str | None
    last_error_ns: int | None


def label_of(export: object) -> str:
    """A name to show. A key can be in a URL's user, query or path, so all three are left out."""
    if not isinstance(export, str):
        return type(export).__name__
    scheme, _, rest = export.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest.rpartition('@')[2])[0]}".lower()


def enqueue(db: sqlite3.Connection, route: Route, session_ids: Iterable[str]) -> None:
    """Stamp sessions that have just been written. The first stamp stays."""
    ids = listed(session_ids)
    db.execute(
        "INSERT OR IGNORE INTO route (digest, label, agent)"
        f" SELECT DISTINCT ?, ?, agent FROM session WHERE id IN {LIST}",
        (*route, ids),
    )
    db.execute(
        "INSERT OR IGNORE INTO outbox (session_key, route_key, due_seq)"
        " SELECT session.key, route.key,"
        " CASE WHEN keep_reason IS NOT NULL AND state != 'running' THEN change_seq END"
        " FROM session CROSS JOIN route ON digest = ? AND route.agent = session.agent"
        f" WHERE id IN {LIST} AND detail != 'none'",
        (route.digest, ids),
    )


def due(database: Database, route: Route, limit: int) -> list[int]:
    """The keys of sessions that wait for this route."""
    with database.reading() as db:
        rows = db.execute(
            "SELECT key FROM outbox INDEXED BY outbox_due CROSS JOIN session ON key = session_key"
            f" WHERE route_key IN {_ROUTES} AND due_seq IS NOT NULL AND {_FINISHED} LIMIT :limit",
            route._asdict() | {"limit": limit},
        )
        return [key for (key,) in rows]


def has_undiagnosed(database: Database, route: Route, before_ns: int) -> bool:
    """Whether a session of this route ended before then, and still has no outcome."""
    query = (
        "SELECT 1 FROM session INDEXED BY session_undiagnosed"
        " CROSS JOIN outbox ON session_key = key"
        " WHERE diagnosed < revision AND state != 'running' AND written_ns < :before"
        f" AND route_key IN {_ROUTES}"
    )
    with database.reading() as db:
        return db.execute(query, route._asdict() | {"before": before_ns}).fetchone() is not None


def undelivered(database: Database) -> set[int]:
    """The keys of sessions that wait for any route, or were rejected."""
    query = (
        "SELECT session_key FROM outbox WHERE due_seq IS NOT NULL"
        " UNION SELECT session_key FROM outbox WHERE lost"
    )
    with database.reading() as db:
        return {key for (key,) in db.execute(query)}


def load(database: Database, key: int) -> OutboxEntry | None:
    """The session, unless it was thinned, deleted or reopened meanwhile."""
    with database.reading() as db:
        return _entry(db, key)


def find(database: Database, session_ids: Iterable[str]) -> dict[str, FoundSession]:
    """Those of the sessions that the store has, by id."""
    query = f"SELECT id, key, bytes, awaits IS NOT NULL FROM session WHERE id IN {LIST}"
    with database.reading() as db:
        rows = db.execute(query, (listed(session_ids),)).fetchall()
        return {id_: FoundSession(_entry(db, key), *rest) for id_, key, *rest in rows}


def _entry(db: sqlite3.Connection, key: int) -> OutboxEntry | None:
    query = (
        "SELECT change_seq, verdict, seen_ns, keep_reason, hold_until_ns, detail = 'partial',"
        " sent_rate, due_seq IS NOT NULL OR ifnull(lost, 0)"
        " FROM session JOIN session_note ON session_note.session_key = key"
        f" LEFT JOIN outbox ON outbox.session_key = key WHERE key = ? AND {_FINISHED}"
    )
    if (row := db.execute(query, (key,)).fetchone()) is None:
        return None
    change_seq, verdict, *rest = row
    return OutboxEntry(key, change_seq, load_recording(db, key), decode_verdict(verdict), *rest)


def mark_sent(database: Database, route: Route | None, receipts: Iterable[SentSession]) -> None:
    """Record deliveries to a route, or with None in place of any route.

    A session that changed while it was on its way stays due.
    """
    only = f"AND route_key IN {_ROUTES}" if route else ""
    names = route._asdict() if route else {}
    with database.writing() as db:
        db.executemany(
            "UPDATE outbox SET due_seq = nullif(due_seq, :change_seq), lost = :has_loss,"
            f" sent_rate = ifnull(sent_rate, :rate) WHERE session_key = :key {only}",
            [names | receipt._asdict() for receipt in receipts],
        )


def note_error(database: Database, route: Route, error: str | None, refused: bool) -> None:
    """Record why the route's latest request failed, or with None that it works."""
    with database.writing() as db:
        db.execute(
            "UPDATE route SET last_error = ?, last_error_ns = ?, refused = ? WHERE digest = ?",
            (error, time.time_ns() if error else None, refused, route.digest),
        )


def note_unanswered(database: Database, route: Route) -> None:
    """Record that a request is on its way. Its answer, if one comes, replaces this."""
    with database.writing() as db:
        db.execute(
            "UPDATE route SET last_error = :error, last_error_ns = :now"
            " WHERE digest = :digest AND ifnull(last_error, :error) = :error",
            {"error": _UNANSWERED, "now": time.time_ns(), "digest": route.digest},
        )


def is_failing(database: Database, route: Route, since_ns: int, overdue_ns: int) -> bool:
    """Whether a request since then, by any process, failed or has hung since `overdue_ns`."""
    query = (
        "SELECT 1 FROM route"
        " WHERE digest = ? AND last_error_ns > ? AND (last_error != ? OR last_error_ns < ?)"
    )
    with database.reading() as db:
        return bool(db.execute(query, (route.digest, since_ns, _UNANSWERED, overdue_ns)).fetchone())


def backlogs(database: Database) -> list[Backlog]:
    """A line for each destination that sessions were ever stamped for."""
    query = (
        "SELECT label,"
        " sum((SELECT count(*) FROM outbox WHERE route_key = key AND due_seq IS NOT NULL)),"
        " sum((SELECT count(*) FROM outbox WHERE route_key = key AND lost)),"
        " last_error, max(last_error_ns) FROM route GROUP BY label ORDER BY label"
    )
    with database.reading() as db:
        lines = [Backlog._make(row) for row in db.execute(query)]
    # With nothing left to send, an old error is no news.
    return [
        line if line.waiting or line.lost else line._replace(last_error=None, last_error_ns=None)
        for line in lines
    ]


def thinned_up_to(database: Database) -> dict[tuple[str, float], int]:
    """For each agent and sampling rate, the latest `hold_until_ns` of a thinned session."""
    query = (
        "SELECT agent, sample_rate, max(hold_until_ns) FROM session"
        " WHERE detail = 'none' AND keep_reason IS NULL GROUP BY agent, sample_rate"
    )
    with database.reading() as db:
        return {(agent, rate): latest_ns for agent, rate, latest_ns in db.execute(query)}
