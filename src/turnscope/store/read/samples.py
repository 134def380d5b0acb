"""Sums and sums of squares over finished sessions, from which two groups can be compared."""

from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, case, func, select

from turnscope.records.findings import UNJUDGED
from turnscope.store.read.adding import add_up, extent_of_release
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import SESSIONS, TOOLS, Columns
from turnscope.store.summary import NEGATIVE_FEEDBACK

_LATEST_SESSIONS = 5_000  # of a group, which show its setup
# For each mean: the measures that are its count, its sum and its sum of squares.
_MEANS = (
    ("sessions", "turns", "turns_squared"),
    ("priced", "priced_usd", "priced_squared"),
    ("timed", "duration_ms", "duration_squared"),
)
_TOOL_MOMENTS = (
    "sessions",
    "calls",
    "errors",
    "calls_squared",
    "calls_by_errors",
    "errors_squared",
)


class Moments(NamedTuple):
    """Of a ratio sum(y) / sum(x) over sessions. For a plain mean, each x is 1."""

    sessions: int = 0
    x: float = 0
    y: float = 0
    xx: float = 0
    xy: float = 0
    yy: float = 0

    @property
    def ratio(self) -> float | None:
        return self.y / self.x if self.x else None


class Sample(Struct):
    """What one group's finished sessions add up to. Thinning changes none of it."""

    sessions: int
    failed: int
    turns: Moments
    cost_usd: Moments  # of the sessions that were priced in full
    duration_ms: Moments
    tool_errors: dict[str, Moments]  # errors over calls


class Setup(NamedTuple):
    """An agent's version or, where none was set, its system prompt and tool set."""

    agent: str
    version: str | None
    prompt_hash: str | None
    tools_hash: str | None


def sample(reader: Reader, filters: Filters) -> Sample:
    """Add up the matching sessions that have finished."""
    measures = [name for mean in _MEANS for name in mean]
    with reader.snapshot():
        outcomes = add_up(reader, filters, SESSIONS, ["outcome"], measures, _is_finished)
        tools = add_up(reader, filters, TOOLS, ["tool"], _TOOL_MOMENTS, _is_finished)
    sums = {name: sum(getattr(row, name) or 0 for row in outcomes) for name in measures}
    turns, cost, duration = (_mean(*(sums[name] for name in mean)) for mean in _MEANS)
    failed = sum(row.sessions for row in outcomes if row.outcome == "failed")
    tool_errors = {tool: Moments(*moments) for tool, *moments in tools}
    return Sample(turns.sessions, failed, turns, cost, duration, tool_errors)


def setups(reader: Reader, filters: Filters, limit: int = 200) -> list[Setup]:
    """The versions and unversioned setups of the matching sessions, the newest first."""
    rows = add_up(reader, filters, SESSIONS, Setup._fields, ["first_ns", "first_key"])
    oldest_first = dict.fromkeys(
        Setup(*row[:4]) if row.version is None else Setup(row.agent, row.version, None, None)
        for row in sorted(rows, key=lambda it: (it.first_ns, it.first_key))
    )
    return list(oldest_first)[::-1][:limit]


def typical_whole_session(reader: Reader, filters: Filters) -> str | None:
    """The id of a session with detail that has the commonest prompt and tools of the latest."""
    it, release = SESSION.c, extent_of_release(reader, filters)
    matching = select(it.id, it.detail, it.prompt_hash, it.tools_hash).where(
        it.turns > 0, it.key <= release.last_key, *reader.conditions(filters)
    )
    session = matching.order_by(SESSION.c.key.desc()).limit(_LATEST_SESSIONS).subquery().c
    query = select(func.max(case((session.detail == "whole", session.id))))
    commonest = query.group_by(session.prompt_hash, session.tools_hash).order_by(
        func.count().desc()
    )
    rows = reader.rows(commonest.limit(1))
    return rows[0][0] if rows else None


def causes_by_mode(reader: Reader, filters: Filters) -> dict[str, int]:
    """The mode of each root cause's fingerprint, by which two stores' modes are matched."""
    session = SESSION.c
    where = (session.mode_id.is_not(None), session.fingerprint != NEGATIVE_FEEDBACK)
    query = select(session.fingerprint, session.mode_id).where(*where, *reader.conditions(filters))
    return {row[0]: row[1] for row in reader.rows(query.distinct())}


def _is_finished(columns: Columns) -> list[ColumnElement[bool]]:
    return [columns["outcome"].not_in(UNJUDGED)]


def _mean(count: int, total: float, squares: float) -> Moments:
    return Moments(count, count, total, count, total, squares)
