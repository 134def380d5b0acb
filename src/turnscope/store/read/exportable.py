"""The stored sessions that `turnscope export` chooses from."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import and_, or_, select

from turnscope.store.read.conditions import in_list
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.write.conversations import WITH_FAILURE


class Match(NamedTuple):
    """A session that matches the filters."""

    key: int
    change_seq: int
    is_running: bool
    has_detail: bool
    is_kept: bool


def matching(
    reader: Reader, filters: Filters, after_seq: int = -1, ids: Sequence[str] = ()
) -> list[Match]:
    """The matching sessions that changed after `after_seq`, in the order in which they did.

    A failed one brings along the sessions that are kept for its conversation. With `ids`, only
    those can match.
    """
    session = SESSION.c
    chosen = reader.conditions(filters)
    if chosen:
        failed = select(session.conversation_id).where(session.outcome == "failed", *chosen)
        is_along = session.conversation_id.in_(failed.correlate(None))
        chosen = [or_(and_(*chosen), and_(session.keep_reason == WITH_FAILURE, is_along))]
    if ids:
        chosen.append(in_list(session.id, ids))
    query = (
        select(
            session.key,
            session.change_seq,
            session.state == "running",
            session.detail != "none",
            session.keep_reason.is_not(None),
        )
        .where(session.change_seq > after_seq, *chosen)
        .order_by(session.change_seq)
    )
    return list(map(Match._make, reader.rows(query)))
