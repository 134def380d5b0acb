"""How the latest sessions ended, for those who watch for a change."""

from typing import NamedTuple

from sqlalchemy import Integer, cast, func, select

from turnscope.records.findings import UNJUDGED
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION, ModeRow, table
from turnscope.store.read.reader import Reader


class EndedSession(NamedTuple):
    """A finished session, in brief."""

    ended_ns: int
    id: str
    agent: str
    outcome: str
    mode_id: int | None


def latest_ended(reader: Reader, filters: Filters, limit: int) -> list[EndedSession]:
    """The latest finished sessions, in the order in which they ended.

    In order of start, quick failures would bunch at the end while slower sessions still run.
    """
    session = SESSION.c
    said_ns = session.seen_ns + cast(func.ifnull(session.duration_ms, 0) * 1e6, Integer)
    ended_ns = func.min(said_ns, session.written_ns)  # a sender's clock may be far ahead
    query = (
        select(ended_ns, session.id, session.agent, session.outcome, session.mode_id)
        .where(session.outcome.not_in(UNJUDGED), *reader.conditions(filters))
        .order_by(session.key.desc())
        .limit(limit)
    )
    found = map(EndedSession._make, reversed(reader.rows(query)))
    return sorted(found, key=lambda it: it.ended_ns)


def resolved_times(reader: Reader) -> dict[int, int]:
    """When each resolved mode was marked so."""
    mode = table(ModeRow).c
    query = select(mode.id, mode.resolved_ns).where(mode.state == "resolved")
    return {row.id: row.resolved_ns for row in reader.rows(query)}
