"""Short lists of sessions, each found through an index of its own and not by a scan."""

from sqlalchemy import literal_column, select

from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.read.sessions import SessionInfo, read_infos


def list_running(reader: Reader, filters: Filters, limit: int) -> list[SessionInfo]:
    """The running sessions, the oldest first."""
    running = SESSION.c.state == literal_column("'running'")
    query = select(SESSION.c.seen_ns, SESSION.c.key).where(running, *reader.conditions(filters))
    return read_infos(reader, [key for _, key in sorted(reader.rows(query))[:limit]])


def list_dearest(reader: Reader, filters: Filters, limit: int) -> list[SessionInfo]:
    """The sessions that cost most."""
    cost = SESSION.c.cost_usd
    query = select(SESSION.c.key).where(cost > 0, *reader.conditions(filters))
    return read_infos(
        reader, [key for (key,) in reader.rows(query.order_by(cost.desc()).limit(limit))]
    )
