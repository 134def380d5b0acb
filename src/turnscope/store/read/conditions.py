"""Conditions that hold alike for sessions and for their sums."""

from collections.abc import Sequence
from typing import Any, cast

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Join,
    func,
    literal_column,
    select,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from turnscope.store.database import listed
from turnscope.store.read.filters import SETUP_DIGITS, Filters
from turnscope.store.read.models import SESSION, ModelUse, Row, table

PAST_ALL_KEYS = 2**62
# The filters that one column of a sum answers, and that column.
LABELS = {
    "agent": "agent",
    "version": "version",
    "outcome": "outcome",
    "task": "task_id",
    "suspect": "suspect",
    "mode": "mode_id",
    "setup": "prompt_hash",
    "finding": "findings",
    "model": "models",
}


def in_list(column: ColumnElement[Any], values: Sequence[object]) -> ColumnElement[bool]:
    """`column IN values`, for any number of values."""
    return column.in_(select(func.json_each(listed(values)).table_valued("value").c.value))


class JoinInOrder(Join):
    """A join whose left side SQLite reads first, which it would not always choose to."""

    inherit_cache = True
    hint = ""


class _JoinByKey(JoinInOrder):
    inherit_cache = True
    hint = " NOT INDEXED"


@compiles(JoinInOrder)
def _as_cross_join(join: JoinInOrder, compiler: SQLCompiler, **options: Any) -> str:
    options |= {"asfrom": True, "from_linter": None}
    left, right = (compiler.process(side, **options) for side in (join.left, join.right))
    on = compiler.process(cast(ColumnElement[bool], join.onclause), **options | {"asfrom": False})
    return f"{left} CROSS JOIN {right}{join.hint} ON {on}"


def sessions_in(ranges: Sequence[tuple[int, int]]) -> FromClause:
    """The sessions whose keys are in these ranges, which do not include their ends."""
    bounds = func.json_each(listed(ranges)).table_valued("value")
    start, end = (func.json_extract(bounds.c.value, f"$[{place}]") for place in (0, 1))
    return _JoinByKey(bounds, SESSION, (SESSION.c.key >= start) & (SESSION.c.key < end))


def label_conditions(filters: Filters, source: FromClause) -> list[ColumnElement[bool]]:
    """The `LABELS` among the filters, as conditions on a table that has their columns."""
    columns = source.c
    found = [
        columns[LABELS[name]] == value
        for name in ("agent", "version", "outcome", "task")
        if (value := getattr(filters, name)) is not None
    ]
    if filters.suspect is not None:
        is_suspect: Any = literal_column("suspect")  # with no "= 1", as its index has it
        found.append(is_suspect if filters.suspect else is_suspect == 0)
    if filters.mode is not None:
        current = text("(SELECT ifnull(merged_into, id) FROM mode WHERE id = :mode)")
        found.append(columns.mode_id == current.bindparams(mode=filters.mode))
    if filters.setup is not None:
        hashes = (columns.prompt_hash, columns.tools_hash)
        for column, start in zip(hashes, filters.setup.partition("-")[::2], strict=True):
            found.append(func.ifnull(func.substr(column, 1, SETUP_DIGITS), "none") == start)
    if filters.finding:
        found.append(columns.findings != "")  # which is quick to see of most
        found.append(func.instr(" " + columns.findings + " ", f" {filters.finding} ") > 0)
    if filters.model and source is SESSION:
        found.append(has_part(ModelUse, model=filters.model))
    elif filters.model:
        found.append(is_listed(filters.model, columns.models))
    return found


def period_conditions(filters: Filters) -> list[ColumnElement[bool]]:
    """The filters' times, as conditions on `session`."""
    found = []
    if filters.since_ns is not None:
        found.append(SESSION.c.seen_ns >= filters.since_ns)
    if filters.until_ns is not None:
        found.append(SESSION.c.seen_ns < filters.until_ns)
    return found


def is_listed(value: str, json_list: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether a column's list has this item."""
    items = func.json_each(json_list).table_valued("value")
    return select(1).where(items.c.value == value).correlate_except(items).exists()


def has_part(part: type[Row], **values: str) -> ColumnElement[bool]:
    """Whether a session has a row with these values in another table."""
    columns = table(part).alias().c
    matches = (columns[name] == value for name, value in values.items())
    return select(1).where(columns.session_key == SESSION.c.key, *matches).exists()
