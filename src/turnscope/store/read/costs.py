"""Tokens and cost, grouped by day, model, agent, version or an attribute."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from msgspec import Struct

from turnscope.records import Totals
from turnscope.store.read.adding import add_up
from turnscope.store.read.conditions import is_listed
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import ATTRIBUTE_NAMES, ATTRIBUTES, MODELS, SESSIONS
from turnscope.store.read.totals import totals_from
from turnscope.store.summary import TOTALS

_MEASURES = ("sessions", *TOTALS)
GROUPINGS = ("day", "model", "agent", "version")


class CostGroup(Struct):
    """The totals of one group. The label is None for sessions that have no such value."""

    label: str | None
    sessions: int
    totals: Totals


def costs_by(reader: Reader, filters: Filters, grouping: str) -> list[CostGroup]:
    """Group by one of `GROUPINGS`, else by the attribute of that name.

    Days are UTC days, in order; other groups come dearest first. A session counts under each
    model that it used, with that model's turns, and under each item of a list attribute.
    """
    if grouping in GROUPINGS:
        of = MODELS if grouping == "model" else SESSIONS
        rows = add_up(reader, filters, of, [grouping], _MEASURES)
    else:
        rows = _by_attribute(reader, filters, grouping)
    groups = [
        CostGroup(_day(name) if grouping == "day" else name or None, sessions, totals_from(sums))
        for name, sessions, *sums in rows
    ]
    if grouping != "day":
        groups.sort(key=lambda it: (-(it.totals.cost_usd or 0), -it.sessions))
    return groups


def _by_attribute(reader: Reader, filters: Filters, name: str) -> Sequence[Any]:
    """Each value with its sums, in order, after None with those of the sessions that have none."""
    (rest,) = add_up(
        reader, filters, ATTRIBUTE_NAMES, (), _MEASURES, lambda it: [~is_listed(name, it["names"])]
    )
    rows = add_up(
        reader, filters, ATTRIBUTES, ["value"], _MEASURES, lambda it: [it["name"] == name]
    )
    return [(None, *rest), *rows] if rest.sessions else rows


def _day(number: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=number)).isoformat()
