"""The report of failure modes, which the CLI and the TUI both call."""

import math
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Row, column, func, select, table

from turnscope.detectors.registry import usual_fix
from turnscope.store.modes.mode_rows import (
    DOCUMENT,
    PATTERN,
    UNEXPLAINED,
    Pattern,
    decode_pattern,
)
from turnscope.store.read import models
from turnscope.store.read.adding import Steps, add_up, count
from turnscope.store.read.conditions import in_list
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import VERDICTS, Columns

State = Literal["open", "regressed", "expected", "resolved", "ignored"]
Direction = Literal["new", "rising", "falling", "steady"]

TREND_STEPS = 12
_TREND_Z = 3.0
_TREND_RATIO = 1.25
_LEAST_FOR_TREND = 5  # sessions; the test by z does not hold for fewer
_FIXES = {
    PATTERN: "Compare the example with a healthy run of the same request, then put the step that"
    " differs in the prompt, or have the tool require it.",
    DOCUMENT: "Read the document. If it is out of date or wrong, correct it or take it out of the"
    " index.",
    UNEXPLAINED: "Read a few with their feedback comments. More feedback may bring out a pattern.",
}


MODE = models.table(models.ModeRow)
_EXPECTED = table("expected_mode", column("mode_id"))
_NOTE = models.table(models.SessionNote)


class ModeReport(Struct, kw_only=True):
    """One failure mode, as far as the matching sessions show it."""

    id: int
    title: str
    kind: str  # of its root cause, or one of QUIET_KINDS
    state: State
    sessions: int
    share: float = 0.0  # of the sessions of all listed modes
    running_share: float | None = None  # with the modes above it; None for the unexplained
    failed: int
    recovered: int
    cost_usd: float | None
    cost_partial: bool
    tools: list[str]  # commonest first, as are agents and versions
    agents: list[str]
    versions: list[str]
    first_seen_ns: int
    last_seen_ns: int
    trend: list[int]  # sessions in equal steps of the report's time; empty if none has a time
    direction: Direction | None  # of its share of all sessions, the later half against the earlier
    example_id: str
    example_turn: int | None
    example_request: str | None
    evidence: str
    story: str | None
    usual_fix: str
    pattern: Pattern | None


class _Part(NamedTuple):
    """The sessions of one mode that share a tool, agent, version and outcome."""

    mode_id: int
    tool: str | None
    agent: str
    version: str | None
    outcome: str
    sessions: int
    cost_usd: float | None
    unpriced_turns: int
    first_ns: int
    last_ns: int
    last_key: int


def list_modes(
    reader: Reader, filters: Filters, ignored: bool = False, with_trends: bool = True
) -> list[ModeReport]:
    """The modes of the matching sessions, in the one order that every screen and command keeps.

    That is by failed sessions, then by all sessions, with resolved and ignored modes last.

    Ignored modes are left out unless `ignored` is set, or `filters.mode` asks for one.
    Trends take most of the time.
    """
    of_any_mode = replace(filters, mode=None)
    with reader.snapshot() as db:
        parts: dict[int, list[_Part]] = {}
        for part in _parts(reader, of_any_mode):
            parts.setdefault(part.mode_id, []).append(part)
        wanted = None if filters.mode is None else _current(db, filters.mode)
        typical = {mode_id: _typical(its).last_key for mode_id, its in parts.items()}
        examples = _examples(db, list(typical.values()))
        reports = [
            _report(mode, _state(db, mode), parts[mode.id], examples[typical[mode.id]])
            for mode in db.execute(select(MODE).where(in_list(MODE.c.id, list(parts)))).all()
            if ignored or mode.state != "ignored" or mode.id == wanted
        ]
        if with_trends and reports:
            _add_trends(reader, of_any_mode, reports)
    reports.sort(key=_rank)
    total, explained = sum(report.sessions for report in reports), 0
    for report in reports:
        report.share = report.sessions / total
        if report.kind != UNEXPLAINED:
            explained += report.sessions
            report.running_share = explained / total
    return reports if filters.mode is None else [it for it in reports if it.id == wanted]


def _rank(mode: ModeReport) -> tuple[int, ...]:
    return mode.state == "ignored", mode.state == "resolved", -mode.failed, -mode.sessions, mode.id


def _current(db: Connection, mode_id: int) -> int | None:
    query = select(func.ifnull(MODE.c.merged_into, MODE.c.id)).where(MODE.c.id == mode_id)
    return db.execute(query).scalar()


def _has_a_mode(columns: Columns) -> list[ColumnElement[bool]]:
    return [columns["mode_id"].is_not(None)]


def _parts(reader: Reader, filters: Filters) -> list[_Part]:
    groups = ["mode_id", "cause_tool", "agent", "version", "outcome"]
    measures = _Part._fields[len(groups) :]
    return list(map(_Part._make, add_up(reader, filters, VERDICTS, groups, measures, _has_a_mode)))


def _add_trends(reader: Reader, filters: Filters, reports: list[ModeReport]) -> None:
    """Count each mode's sessions in each step of the period. Untimed sessions have no part."""
    ((first, last, total),) = add_up(
        reader, filters, VERDICTS, (), ["first_ns", "last_ns", "sessions"]
    )
    steps = Steps(first, (last - first) // TREND_STEPS + 1)
    trends: dict[int, list[int]] = {}
    rows = add_up(reader, filters, VERDICTS, ["mode_id"], ["started"], _has_a_mode, steps)
    for mode_id, step, sessions in rows:
        if sessions:
            trends.setdefault(mode_id, [0] * TREND_STEPS)[step] = sessions
    later = replace(filters, since_ns=first + steps.step_ns * (TREND_STEPS // 2))
    later_share = count(reader, later) / total
    for report in reports:
        report.trend = trends.get(report.id, [])
        report.direction = _direction(report.trend, later_share)


def _typical(parts: list[_Part]) -> _Part:
    """The commonest way that the mode shows itself; a failure, if it has led to any."""
    return max(parts, key=lambda part: (part.outcome == "failed", part.sessions, part.last_key))


def _examples(db: Connection, keys: list[int]) -> dict[int, Row[Any]]:
    session, note = SESSION.c, _NOTE.c
    query = (
        select(session.key, session.id, session.cause_turn, session.fingerprint)
        .add_columns(note.request, note.evidence, note.story)
        .join_from(SESSION, _NOTE, note.session_key == session.key)
        .where(in_list(session.key, keys))
    )
    return {row.key: row for row in db.execute(query)}


def _state(db: Connection, mode: Row[Any]) -> State:
    """A mode has regressed or not, whichever sessions the report covers."""
    if mode.state == "ignored":
        return "ignored"
    if mode.state != "resolved":
        is_expected = db.execute(select(_EXPECTED).where(_EXPECTED.c.mode_id == mode.id)).first()
        return "expected" if is_expected else "open"
    unfixed = msgspec.json.decode(mode.unfixed_versions)
    again = select(SESSION.c.key).where(
        SESSION.c.mode_id == mode.id,
        SESSION.c.seen_ns > mode.resolved_ns,
        ~in_list(func.ifnull(SESSION.c.version, ""), unfixed),
    )
    return "regressed" if db.execute(again.limit(1)).first() else "resolved"


def _report(mode: Row[Any], state: State, parts: list[_Part], example: Row[Any]) -> ModeReport:
    pattern = decode_pattern(mode.pattern) if mode.pattern else None
    sessions = sum(part.sessions for part in parts)
    failed = sum(part.sessions for part in parts if part.outcome == "failed")
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    evidence = example.evidence or ""
    return ModeReport(
        id=mode.id,
        title=mode.name or _title(mode, pattern) or example.fingerprint or mode.kind,
        kind=mode.kind,
        state=state,
        sessions=sessions,
        failed=failed,
        recovered=sessions - failed,
        cost_usd=round(sum(costs), 11) if costs else None,
        cost_partial=bool(costs) and any(part.unpriced_turns for part in parts),
        tools=list(dict.fromkeys(_commonest(parts, "tool") + (pattern.tools if pattern else []))),
        agents=_commonest(parts, "agent"),
        versions=_commonest(parts, "version"),
        first_seen_ns=min(part.first_ns for part in parts),
        last_seen_ns=max(part.last_ns for part in parts),
        trend=[],
        direction=None,
        example_id=example.id,
        example_turn=example.cause_turn,
        example_request=example.request,
        evidence=evidence,
        story=example.story,
        usual_fix=_FIXES.get(mode.kind) or usual_fix(mode.kind, evidence),
        pattern=pattern,
    )


def _title(mode: Row[Any], pattern: Pattern | None) -> str | None:
    if mode.kind == UNEXPLAINED:
        return "Unexplained: marked bad, with no fault or pattern found"
    if pattern is None:
        return str(mode.title) if mode.title else None
    rates = pattern.failure_rate or 0, pattern.failure_rate_otherwise or 0
    title = "{}: fails {:.0%}, against {:.0%} otherwise".format(pattern.description, *rates)
    if not pattern.holds:
        title += " (no longer stands out)"
    elif pattern.tentative:
        title += " (tentative)"
    return title[0].upper() + title[1:]


def _commonest(parts: list[_Part], label: str) -> list[str]:
    counts: dict[str, int] = {}
    for part in parts:
        if value := getattr(part, label):
            counts[value] = counts.get(value, 0) + part.sessions
    return sorted(counts, key=counts.__getitem__, reverse=True)


def _direction(trend: list[int], later_share: float) -> Direction | None:
    """Test the mode's later half against that of all sessions, so that traffic is no trend."""
    sessions, later = sum(trend), sum(trend[TREND_STEPS // 2 :])
    if not sessions or later_share in (0, 1):
        return None
    z = (later - sessions * later_share) / math.sqrt(sessions * later_share * (1 - later_share))
    # With very many sessions, even a change too small to matter is beyond chance.
    rates = sorted((later / later_share, (sessions - later) / (1 - later_share)))
    if sessions < _LEAST_FOR_TREND or abs(z) < _TREND_Z or rates[1] < _TREND_RATIO * rates[0]:
        return "steady"
    if z < 0:
        return "falling"
    return "new" if later == sessions else "rising"
