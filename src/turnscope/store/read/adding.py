"""Adds up the matching sessions, from stored sums as far as the filters allow."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import ColumnElement, FromClause, Select, column, select, table, union_all

from turnscope.store.read.conditions import (
    LABELS,
    PAST_ALL_KEYS,
    in_list,
    label_conditions,
    period_conditions,
    sessions_in,
)
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import SESSIONS, TOOLS, VERDICTS, Columns, Sum, merged

_BLOCK = table(
    "summed_block", *map(column, ("id", "sum", "first_key", "end_key", "first_ns", "last_ns"))
)


class Steps(NamedTuple):
    """Equal steps of time."""

    start_ns: int
    step_ns: int

    def number_of(self, time_ns: Any) -> Any:
        """The step that a time is in, for a number or a column."""
        return (time_ns - self.start_ns) // self.step_ns


class Extent(NamedTuple):
    """Where some sessions lie in time and among the keys. All 0 if there are none."""

    first_ns: int
    last_ns: int
    first_key: int
    last_key: int


def add_up(
    reader: Reader,
    filters: Filters,
    of: Sum,
    by: Sequence[str],
    measures: Sequence[str],
    where: Callable[[Columns], Iterable[ColumnElement[bool]]] = lambda columns: (),
    steps: Steps | None = None,
) -> Sequence[Any]:
    """A row of `by` and `measures` for each group, in order. A sum of nothing is None.

    `where` gives conditions on the sum's groups. With `steps`, a step's number follows `by`.
    """
    names = [*by, *measures, *(["first_ns"] if steps else [])]

    def stored(source: FromClause) -> Select[Any]:
        query = select(*(source.c[name] for name in names))
        return query.where(*label_conditions(filters, source), *where(dict(source.c.items())))

    def one_by_one(sessions: FromClause, chosen: list[ColumnElement[bool]]) -> Select[Any]:
        return of.session_rows(names, sessions).where(*chosen, *where(of.columns))

    with reader.snapshot():  # or a block could go between being chosen and being read
        if (
            of.rollup is not None
            and not filters.has_period
            and can_answer(of.rollup, filters, names)
        ):
            rows = stored(of.rollup).subquery()
        elif can_answer(of.table, filters) and (cover := _cover(reader, filters, of, steps)).blocks:
            chosen = label_conditions(filters, SESSION) + period_conditions(filters)
            rows = union_all(
                stored(of.table).where(in_list(of.table.c.block, cover.blocks)),
                one_by_one(sessions_in(cover.gaps), chosen),
            ).subquery()
        else:
            rows = one_by_one(SESSION, reader.conditions(filters)).subquery()
        groups = [rows.c[name] for name in by]
        if steps:
            groups.append(steps.number_of(rows.c.first_ns))
        query = select(*groups, *(merged(rows, name) for name in measures))
        return reader.rows(query.group_by(*groups).order_by(*groups))


def count(reader: Reader, filters: Filters) -> int:
    """How many sessions match."""
    others = replace(filters, tool=None)
    if filters.tool and can_answer(TOOLS.table, others):
        return int(dict(add_up(reader, others, TOOLS, ["tool"], ["sessions"])).get(filters.tool, 0))
    of = SESSIONS if can_answer(SESSIONS.table, filters) else VERDICTS
    return add_up(reader, filters, of, (), ["sessions"])[0].sessions or 0


def extent(reader: Reader, filters: Filters) -> Extent:
    """The first and last of the matching sessions."""
    return Extent(*(it or 0 for it in add_up(reader, filters, SESSIONS, (), Extent._fields)[0]))


def extent_of_release(reader: Reader, filters: Filters) -> Extent:
    """Bounds that spare a walk from the latest session past all those of later releases."""
    return extent(reader, Filters(version=filters.version, setup=filters.setup))


def can_answer(source: FromClause, filters: Filters, names: Iterable[str] = ()) -> bool:
    """Whether a table has these columns, and those that the filters ask about, but for time."""
    known = {field: None for field, name in LABELS.items() if name in source.c}
    others = replace(filters, since_ns=None, until_ns=None, **known)
    return others == Filters() and all(name in source.c for name in names)


class _Cover(NamedTuple):
    blocks: list[int]  # the ids of those whose sums count
    gaps: list[tuple[int, int]]  # ranges of keys, whose sessions are read one by one


def _cover(reader: Reader, filters: Filters, of: Sum, steps: Steps | None) -> _Cover:
    """The largest blocks that lie wholly in the period, and in one step of it."""
    block, cover, reached = _BLOCK.c, _Cover([], []), 0
    query = select(block.id, block.first_key, block.end_key, block.first_ns, block.last_ns)
    query = query.where(block.sum == of.name).order_by(block.first_key, block.end_key.desc())
    since = -float("inf") if filters.since_ns is None else filters.since_ns
    until = float("inf") if filters.until_ns is None else filters.until_ns
    for block_id, first_key, end_key, first_ns, last_ns in reader.rows(query):
        if first_key < reached:
            continue
        if first_ns is not None and last_ns >= since and first_ns < until:
            is_split = steps and steps.number_of(first_ns) != steps.number_of(last_ns)
            if is_split or first_ns < since or last_ns >= until:
                continue
            cover.blocks.append(block_id)
        if reached < first_key:
            cover.gaps.append((reached, first_key))
        reached = end_key
    cover.gaps.append((reached, PAST_ALL_KEYS))
    return cover
