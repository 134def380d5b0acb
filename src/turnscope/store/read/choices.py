"""The values that a filter can take, for completing one."""

from typing import Any

from sqlalchemy import ColumnElement, func, select

from turnscope.store.read.adding import add_up
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION, SessionAttribute, table
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import MODELS, SESSIONS, TOOLS

MOST_VALUES = 200
_RECENT_SESSIONS = 5_000
_HELD = table(SessionAttribute).c


def label_choices(reader: Reader) -> dict[str, list[str]]:
    """The agents, versions, models and tools of the store, and its recent kinds of finding."""
    sums = {"agent": SESSIONS, "version": SESSIONS, "model": MODELS, "tool": TOOLS}
    choices = {
        name: [it for (it,) in add_up(reader, Filters(), of, [name], ()) if it]
        for name, of in sums.items()
    }
    recent = select(SESSION.c.findings).order_by(SESSION.c.key.desc()).limit(_RECENT_SESSIONS)
    lists = reader.rows(select(recent.subquery()).distinct())
    return choices | {"finding": sorted({kind for (kinds,) in lists for kind in kinds.split()})}


def attribute_names(reader: Reader) -> list[str]:
    """The names of the attributes that any session has."""
    return _distinct(reader, _HELD.name, None)


def attribute_choices(reader: Reader) -> dict[str, list[str]]:
    """Each attribute's name, with its first values."""
    return {
        name: _distinct(reader, _HELD.value, MOST_VALUES, _HELD.name == name)
        for name in attribute_names(reader)
    }


def _distinct(
    reader: Reader, column: ColumnElement[Any], limit: int | None, *where: ColumnElement[bool]
) -> list[str]:
    """In order, with one index seek for each, where DISTINCT would read every row."""
    least = select(func.min(column).label("found")).where(*where)
    found = least.where(column > "").cte(recursive=True)
    following = least.where(column > found.c.found).correlate(found).scalar_subquery()
    found = found.union_all(select(following).where(found.c.found.is_not(None)))
    return [it for (it,) in reader.rows(select(found).limit(limit)) if it is not None]
