"""Finds the healthy session that is most like a given one."""

from collections.abc import Set
from itertools import pairwise
from typing import Any

from sqlalchemy import Row, select

from turnscope.detectors.features import behaviour_of, unpacked, wording_of
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.read.sessions import NOTE, SessionInfo

CANDIDATES_EACH_WAY = 250
_MARKED_GOOD_BONUS = 0.3  # since a session with no feedback may have failed unnoticed


def most_similar_healthy(reader: Reader, session: SessionInfo) -> str | None:
    """The id of the agent's whole, ok session with the most like request and calls.

    Those nearest in the store are tried, which also ran on the most like code: of its own task,
    and of any. A suspect is not healthy.
    """
    column = SESSION.c
    query = select(column.key, column.id, column.feedback_ok, NOTE.c.request, NOTE.c.features)
    query = query.join_from(SESSION, NOTE, NOTE.c.session_key == column.key)
    own = reader.rows(query.where(column.key == session.key))
    healthy = query.where(
        column.agent == session.agent,
        column.outcome == "ok",
        column.detail == "whole",
        ~column.suspect,
    ).limit(CANDIDATES_EACH_WAY)
    rows: dict[str, Row[Any]] = {}
    of_its_task = healthy.where(column.task_id == (session.task_id or -1))
    # A task's index has the sessions with feedback and those without each in order.
    halves = [of_its_task.where(column.feedback_ok.is_(None).self_group() == it) for it in (0, 1)]
    for parts in (halves, [healthy]):
        before = (it.where(column.key < session.key).order_by(column.key.desc()) for it in parts)
        after = (it.where(column.key > session.key).order_by(column.key) for it in parts)
        for side in (before, after):
            found = [row for part in side for row in reader.rows(part)]
            found.sort(key=lambda row: abs(row.key - session.key))
            rows |= {row.id: row for row in found[:CANDIDATES_EACH_WAY]}
    if not own or not rows:
        return None
    words, ids, calls = _outline(own[0])

    def likeness(row: Row[Any]) -> float:
        its_words, its_ids, its_calls = _outline(row)
        alike = 2 * _overlap(words, its_words) + _overlap(ids, its_ids) + _overlap(calls, its_calls)
        return alike * (1 + _MARKED_GOOD_BONUS * bool(row.feedback_ok))

    return str(max(rows.values(), key=likeness).id)


def _outline(row: Row[Any]) -> tuple[Set[int], Set[int], Set[object]]:
    """A session's words, its ids, and which tools it called after which."""
    behaviour = behaviour_of(row.features)
    names = [behaviour.tools[place] for place in behaviour.calls]
    words, ids = (set(unpacked(it)) for it in wording_of(row.request or "", behaviour))
    return words, ids, {*names, *pairwise(["", *names])}


def _overlap(first: Set[object], second: Set[object]) -> float:
    return len(first & second) / (len(first | second) or 1)
