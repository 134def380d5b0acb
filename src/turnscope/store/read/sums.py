"""The sums that readers keep for blocks of sessions: what each groups by, and what it adds up."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Function, Integer, Select, case, func, select
from sqlalchemy import column as named_column
from sqlalchemy import literal_column as sql
from sqlalchemy import table as named_table

from turnscope.store.read import models
from turnscope.store.read.conditions import JoinInOrder
from turnscope.store.read.models import SESSION, table
from turnscope.store.summary import TOTALS
from turnscope.store.write.rollups import DAY_NS

Columns = Mapping[str, ColumnElement[Any]]

_TOOL_USE, _MODEL_USE = table(models.ToolUse), table(models.ModelUse)
_ATTRIBUTE = table(models.SessionAttribute)
_ONE = sql("1", Integer)


class Sum:
    """One table of `formats/2/sums.sql`.

    A measure named first_… is merged by its least value, last_… by its greatest, and any other by
    adding. `part` is joined to each session, and `once_per` makes one row of several of its rows.
    `rollup` is the writers' table that has some of the same columns, for all time.
    """

    def __init__(
        self,
        name: str,
        groups: Columns,
        measures: Columns,
        part: FromClause | None = None,
        once_per: Sequence[ColumnElement[Any]] = (),
        rollup: type[models.Row] | None = None,
    ) -> None:
        self.name = name
        self.groups = {**_of(SESSION, "agent", "version"), **groups}
        self.measures = measures
        self.columns = {**self.groups, **measures}
        typed = (named_column(name, it.type) for name, it in self.columns.items())
        self.table = named_table(name, named_column("block"), *typed)
        self.rollup = table(rollup) if rollup else None
        self._once_per = once_per
        self._part = part

    def session_rows(self, names: Iterable[str], sessions: FromClause = SESSION) -> Select[Any]:
        """What each session adds to these columns."""
        if self._part is not None:
            sessions = JoinInOrder(sessions, self._part, self._part.c.session_key == SESSION.c.key)
        query = select(*(self.columns[name].label(name) for name in names))
        return query.select_from(sessions).group_by(*self._once_per)


def merged(rows: FromClause, measure: str) -> ColumnElement[Any]:
    """A measure over many rows."""
    merges = {"first": "min", "last": "max"}
    merge = merges.get(measure.partition("_")[0], "sum")
    return Function(merge, rows.c[measure]).label(measure)


def _of(source: FromClause, *names: str) -> Columns:
    return {name: source.c[name] for name in names}


def _totals(source: FromClause) -> Columns:
    return {"sessions": _ONE, **_of(source, *TOTALS)}


def _list_of(part: FromClause, name: str) -> ColumnElement[Any]:
    """The values that a session has in a column of another table, as a JSON list."""
    its = part.alias().c
    values = select(func.json_group_array(its[name].distinct()))
    return values.where(its.session_key == SESSION.c.key).correlate(SESSION).scalar_subquery()


def _count_if(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return case((condition, _ONE), else_=sql("0"))


_it = SESSION.c
_OUTCOME = _of(SESSION, "outcome")
_MODELS = {**_OUTCOME, "models": _list_of(_MODEL_USE, "model")}
_SETUP = {**_MODELS, **_of(SESSION, "prompt_hash", "tools_hash")}
_ENDS = {"first_ns": _it.seen_ns, "last_ns": _it.seen_ns, "last_key": _it.key}
_priced_usd = case((_it.unpriced_turns == 0, _it.cost_usd))
_calls, _errors = func.sum(_TOOL_USE.c.calls), func.sum(_TOOL_USE.c.errors)

SESSIONS = Sum(
    "session_sum",
    {**_SETUP, "day": _it.seen_ns // DAY_NS},
    {
        **_totals(SESSION),
        **_ENDS,
        "first_key": _it.key,
        "whole": _count_if(_it.detail == "whole"),
        "turns_squared": _it.turns * _it.turns,
        "priced": _count_if(_priced_usd.is_not(None)),  # in full
        "priced_usd": _priced_usd,
        "priced_squared": _priced_usd * _priced_usd,
        "timed": _count_if(_it.duration_ms.is_not(None)),
        "duration_ms": _it.duration_ms,
        "duration_squared": _it.duration_ms * _it.duration_ms,
    },
    rollup=models.SessionRollup,
)
VERDICTS = Sum(
    "verdict_sum",
    {**_SETUP, **_of(SESSION, "task_id", "mode_id", "suspect", "findings", "cause_tool")},
    {
        "sessions": _ONE,
        "started": _count_if(_it.started_ns.is_not(None)),  # at a known time
        **_of(SESSION, "cost_usd", "unpriced_turns"),
        **_ENDS,
    },
)
LATENCIES = Sum("latency_sum", {**_MODELS, **_of(SESSION, "bucket")}, {"sessions": _ONE})
MODELS = Sum(
    "model_sum",
    {**_MODELS, **_of(_MODEL_USE, "model")},
    _totals(_MODEL_USE),
    _MODEL_USE,
)
TOOL_LATENCIES = Sum(
    "tool_latency_sum",
    {**_OUTCOME, **_of(_TOOL_USE, "tool", "bucket")},
    _of(_TOOL_USE, "calls", "errors"),
    _TOOL_USE,
    rollup=models.ToolRollup,
)
TOOLS = Sum(
    "tool_sum",
    {**_SETUP, **_of(_TOOL_USE, "tool"), **_of(SESSION, "mode_id")},
    {
        "sessions": _ONE,
        "calls": _calls,
        "errors": _errors,
        "calls_squared": _calls * _calls,
        "calls_by_errors": _calls * _errors,
        "errors_squared": _errors * _errors,
    },
    _TOOL_USE,
    once_per=(_it.key + 0, _TOOL_USE.c.tool),  # or SQLite would read all sessions, for their order
    rollup=models.ToolRollup,
)
ATTRIBUTES = Sum("attribute_sum", _of(_ATTRIBUTE, "name", "value"), _totals(SESSION), _ATTRIBUTE)
# Which tells the sessions that lack an attribute.
ATTRIBUTE_NAMES = Sum(
    "attribute_names_sum", {"names": _list_of(_ATTRIBUTE, "name")}, _totals(SESSION)
)
SUMS = (SESSIONS, VERDICTS, LATENCIES, MODELS, TOOL_LATENCIES, TOOLS, ATTRIBUTES, ATTRIBUTE_NAMES)
