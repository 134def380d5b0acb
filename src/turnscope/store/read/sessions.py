"""Lists of sessions, and one session in full."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Select, and_, func, select

from turnscope import display
from turnscope.detectors.registry import kind_named
from turnscope.detectors.suspects import Evidence, Suspect, suspects_of
from turnscope.errors import InputError, NotFoundError
from turnscope.records import Finding, Message, Recording, Totals, Turn
from turnscope.records.history import Inputs, model_spans
from turnscope.store.modes.comparisons import deviations_of
from turnscope.store.read.adding import count, extent_of_release
from turnscope.store.read.conditions import in_list, label_conditions
from turnscope.store.read.documents import stale_retrievals
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION, SessionNote, table
from turnscope.store.read.reader import Reader
from turnscope.store.summary import TOTALS, rule
from turnscope.store.write.diagnoses import earlier_recordings
from turnscope.store.write.summary_rows import decode_verdict
from turnscope.turns.exchange import first_turn, previous_context
from turnscope.turns.inference import TurnInference
from turnscope.turns.pointers import relocated

NOTE = table(SessionNote)
SORTS = {
    "time": SESSION.c.seen_ns,
    "duration": SESSION.c.duration_ms,
    "cost": SESSION.c.cost_usd,
    "turns": SESSION.c.turns,
    "tokens": SESSION.c.input_tokens,
    "errors": SESSION.c.tool_errors,
    "outcome": SESSION.c.outcome,
    "agent": SESSION.c.agent,
}
_PAGE = 2_000
_LARGE_TASK = 5_000


class SessionInfo(Struct):
    """A session's summary, which outlives its spans."""

    totals: Totals
    findings: list[str]
    key: int
    id: str
    trace_id: str
    source: str
    agent: str
    version: str | None
    external_id: str | None
    conversation_id: str | None
    model: str | None
    prompt_hash: str | None
    tools_hash: str | None
    outcome: str
    suspect: bool
    mode_id: int | None
    task_id: int | None  # 0 for a session that is in no task
    cause_kind: str | None
    cause_tool: str | None
    cause_turn: int | None
    seen_ns: int
    started_ns: int | None
    duration_ms: float | None
    detail: str  # whole, partial or none
    keep_reason: str | None
    hold_until_ns: int
    request: str | None
    story: str | None

    @property
    def retention(self) -> str:
        """Why the detail was kept, or until when it is held."""
        if self.detail == "none":
            return "thinned: no detail"
        if self.keep_reason:
            return f"kept{' in part' * (self.detail == 'partial')}: {self.keep_reason}"
        if self.outcome == "running":
            return "held while it runs"
        return f"held until {display.moment(self.hold_until_ns)}"


class SessionDetail(Struct):
    """All that the store has of a session. A thinned one has findings but no turns."""

    info: SessionInfo
    recording: Recording
    turns: list[Turn]
    findings: list[Finding]
    cause: Finding | None
    suspects: list[Suspect]
    # By the turn that took the chat over: what the request before had ended with.
    context_before: dict[int, list[Message]] = {}
    is_failed_by_feedback: bool = False  # and by nothing in its spans

    def inputs(self) -> Iterator[list[Message]]:
        """The exact messages that the model saw, for each turn in order."""
        inputs = Inputs(model_spans(self.recording.spans))
        return (list(inputs.of(turn.model)) if turn.model else [] for turn in self.turns)

    def turn(self, index: int) -> Turn:
        """The turn with this number, or a NotFoundError that says which there are."""
        for turn in self.turns:
            if turn.index == index and turn.model:
                return turn
        last = self.turns[-1].index if self.turns else 0
        why = f"its turns are 1 to {last}" if last else "it has no model calls"
        if self.info.detail == "none":
            why = "it was thinned"
        raise NotFoundError(f"session {self.info.id} has no turn {index!r}: {why}")


def list_sessions(
    reader: Reader,
    filters: Filters,
    sort: str = "time",
    descending: bool = True,
    limit: int | None = None,
    offset: int = 0,
) -> list[SessionInfo]:
    """One page of the matching sessions, in one of the `SORTS`."""
    return read_infos(reader, _page_of_keys(reader, filters, sort, descending, limit, offset))


def stream_sessions(
    reader: Reader, filters: Filters, sort: str = "time", limit: int | None = None
) -> Iterator[SessionInfo]:
    """The matching sessions from the top, read a page at a time."""
    keys = _page_of_keys(reader, filters, sort, True, limit, 0)
    pages = (keys[start : start + _PAGE] for start in range(0, len(keys), _PAGE))
    return (info for page in pages for info in read_infos(reader, page))


def finished_ids(reader: Reader, filters: Filters) -> list[str]:
    """The ids of the matching sessions that are no longer running, oldest first."""
    query = select(SESSION.c.id).where(SESSION.c.state != "running", *reader.conditions(filters))
    return [session_id for (session_id,) in reader.rows(query.order_by(SESSION.c.key))]


def count_sessions(reader: Reader, filters: Filters) -> int:
    """How many sessions match."""
    return count(reader, filters)


def position_of(
    reader: Reader, filters: Filters, session: SessionInfo, sort: str, descending: bool
) -> int:
    """How many matching sessions come before this one, so that a cursor can stay on it."""
    column, key = SORTS[sort], SESSION.c.key
    rows = reader.rows(select(column).where(key == session.key))
    value = rows[0][0] if rows else None
    tie = and_(column.is_(value), key > session.key if descending else key < session.key)
    # SQLite sorts NULL first.
    if value is None:
        before = [tie, column.is_not(None)] if descending else [tie]
    else:
        before = [tie, column > value] if descending else [tie, column < value, column.is_(None)]
    counted = select(func.count()).where(*_conditions(reader, filters, sort))
    return sum(reader.rows(counted.where(condition))[0][0] for condition in before)


def find_session(reader: Reader, name: str) -> SessionInfo:
    """The session with this id or external id, or the only one whose id starts so."""
    session, prefix = SESSION.c, name.strip().lower()
    for condition in (
        session.id == prefix,
        session.external_id.in_([name, reader.as_stored(name)]),
        and_(session.id > prefix, session.id < prefix + "~"),
    ):
        keys = [key for (key,) in reader.rows(select(session.key).where(condition).limit(3))]
        found = read_infos(reader, keys) if prefix else []
        if len(found) == 1:
            return found[0]
        if found:
            examples = ", ".join(info.id for info in found)
            raise InputError(f"{name!r} fits more than one session, such as {examples}")
    raise NotFoundError(f"there is no session {name!r} in {reader.path}")


def session_detail(reader: Reader, name: str) -> SessionDetail:
    """Load a session and work out its turns."""
    info = find_session(reader, name)
    recording = reader.store.load(info.id)
    stored = reader.rows(select(NOTE.c.verdict).where(NOTE.c.session_key == info.key))
    if not stored:
        raise NotFoundError(f"session {info.id} has just been deleted")
    verdict = decode_verdict(stored[0][0])
    ruling = rule(verdict, recording.feedback)
    inference = TurnInference(recording)
    turns = inference.turns
    findings = relocated(ruling.findings, turns, recording.spans)
    for finding in findings:
        finding.level = finding.level or kind_named(finding.kind).level  # format 1 stored none
    cause = ruling.cause and findings[ruling.findings.index(ruling.cause)]
    is_marked_bad = recording.feedback is not None and not recording.feedback.ok
    is_doubted = is_marked_bad or ruling.is_suspect
    evidence = Evidence(
        turns=turns,
        request=info.request,
        findings=findings,
        deviations=deviations_of(reader.store, info.key) if is_doubted else [],
        fatal_cause=cause if verdict.outcome == "failed" else None,
        is_marked_bad=is_marked_bad,
        stale_retrievals=list(stale_retrievals(reader, info.mode_id, inference)),
    )
    went_wrong = is_doubted or ruling.outcome in ("failed", "recovered")
    suspects = suspects_of(evidence) if went_wrong else []
    detail = SessionDetail(info, recording, turns, findings, cause, suspects)
    detail.context_before = _before(reader, info, inference)
    detail.is_failed_by_feedback = is_marked_bad and verdict.outcome != "failed"
    return detail


def _before(
    reader: Reader, info: SessionInfo, inference: TurnInference
) -> dict[int, list[Message]]:
    turn = first_turn(inference)
    if not (info.conversation_id and turn and turn.model) or turn.model.server_history:
        return {}
    earlier = map(TurnInference, earlier_recordings(reader.store, info.id))
    context = previous_context(turn.new_messages, earlier)
    return {turn.index: context} if context else {}


def _page_of_keys(
    reader: Reader, filters: Filters, sort: str, descending: bool, limit: int | None, offset: int
) -> list[int]:
    if filters.search and limit:
        ordered = ordered_keys(reader, replace(filters, search=None), sort, descending)
        with reader.snapshot() as db:
            first = reader.search(filters.search).first_keys(db, ordered, offset + limit)
        if first is not None:
            return first[offset:]
    page = ordered_keys(reader, filters, sort, descending).limit(limit).offset(offset)
    if sort == "cost" and descending and limit:
        # Only the priced sessions are in its index, and they come first.
        priced = reader.rows(page.where(SESSION.c.cost_usd.is_not(None)))
        if len(priced) == limit:
            return [key for (key,) in priced]
    return [key for (key,) in reader.rows(page)]


def ordered_keys(reader: Reader, filters: Filters, sort: str, descending: bool) -> Select[Any]:
    """A query for the matching sessions' keys, in one of the `SORTS`."""
    if sort not in SORTS:
        raise InputError(f"sort must be one of {', '.join(SORTS)}, not {sort!r}")
    order: list[ColumnElement[Any]] = [SORTS[sort], SESSION.c.key]
    query = select(SESSION.c.key).where(*_conditions(reader, filters, sort))
    if sort == "time" and (filters.version or filters.setup):
        release = extent_of_release(reader, filters)
        query = query.where(SESSION.c.seen_ns.between(release.first_ns, release.last_ns))
    return query.order_by(*(column.desc() if descending else column for column in order))


def _conditions(reader: Reader, filters: Filters, sort: str) -> list[ColumnElement[bool]]:
    """A walk through time soon fills a page, so it does without finding all of a kind first."""
    if sort != "time":
        return reader.conditions(filters)
    tested = label_conditions(Filters(finding=filters.finding), SESSION)
    if filters.task and count(reader, Filters(task=filters.task)) > _LARGE_TASK:
        tested.append(SESSION.c.task_id + 0 == filters.task)  # the sum rules out its index
        filters = replace(filters, task=None)
    return reader.conditions(replace(filters, finding=None)) + tested


def sessions_among(reader: Reader, ids: Sequence[str]) -> list[SessionInfo]:
    """The summaries of those of these sessions that the store has, oldest first."""
    query = select(SESSION.c.key).where(in_list(SESSION.c.id, ids)).order_by(SESSION.c.key)
    return read_infos(reader, [key for (key,) in reader.rows(query)])


def read_infos(reader: Reader, keys: Sequence[int]) -> list[SessionInfo]:
    """The summaries of these sessions, in that order, less any that were deleted."""
    names = (*TOTALS, *SessionInfo.__struct_fields__[1:])
    query = (
        select(*(SESSION.c[name] if name in SESSION.c else NOTE.c[name] for name in names))
        .join_from(SESSION, NOTE, NOTE.c.session_key == SESSION.c.key)
        .where(in_list(SESSION.c.key, keys))
    )
    split = len(TOTALS)
    infos = (
        SessionInfo(Totals(*row[:split]), row[split].split(), *row[split + 1 :])
        for row in reader.rows(query)
    )
    by_key = {info.key: info for info in infos}
    return [by_key[key] for key in keys if key in by_key]
