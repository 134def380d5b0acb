"""The values that a filter can take, for completing one."""

from sqlalchemy import select

from turnscope.store.read.adding import add_up
from turnscope.store.read.costs import attribute_names
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION, SessionAttribute, table
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import MODELS, SESSIONS, TOOLS

MOST_VALUES = 200
_RECENT_SESSIONS = 5_000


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


def attribute_choices(reader: Reader) -> dict[str, list[str]]:
    """Each attribute's name, with its first values."""
    held = table(SessionAttribute).c
    values = select(held.value).distinct().order_by(held.value).limit(MOST_VALUES)
    return {
        name: [value for (value,) in reader.rows(values.where(held.name == name))]
        for name in attribute_names(reader)
    }
