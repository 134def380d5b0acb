"""The sessions that a model could judge, and how its answers compare with people's."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, column, func, select, table

from turnscope.records.findings import NO_CONTENT, UNJUDGED
from turnscope.store.read.conditions import in_list
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.reader import Reader
from turnscope.store.write.judgements import DETECTOR_PREFIX

_JUDGEMENT = table("judgement", column("session_key"), column("model"), column("failed"))
_DETECTION = table("detection", column("session_key"), column("detector"), column("findings"))


class Judged(NamedTuple):
    """A model's usable answer on a session, beside the feedback on it."""

    session_id: str
    failed: bool
    feedback_ok: bool | None
    evidence: str | None  # of its finding


def unjudged_ids(
    reader: Reader, filters: Filters, model: str, ids: list[str], with_feedback: bool
) -> list[str]:
    """The matching sessions that are whole and new to the model, the latest first.

    With `ids`, only those can match.
    """
    session, judgement = SESSION.c, _JUDGEMENT.c
    asked = select(judgement.session_key).where(judgement.model == model)
    where: list[ColumnElement[bool]] = [
        *reader.conditions(filters),
        session.detail == "whole",
        session.outcome.not_in(UNJUDGED),
        session.turns > 0,
        func.instr(session.findings, NO_CONTENT) == 0,
        session.key.not_in(asked),
    ]
    if ids:
        where.append(in_list(session.id, ids))
    if with_feedback:
        where.append(session.feedback_ok.is_not(None))
    query = select(session.id).where(*where).order_by(session.key.desc())
    return [session_id for (session_id,) in reader.rows(query)]


def list_judged(reader: Reader, filters: Filters, model: str) -> list[Judged]:
    """The model's answers on the matching sessions, the latest first."""
    session, judgement, detection = SESSION.c, _JUDGEMENT.c, _DETECTION.c
    evidence = select(func.json_extract(detection.findings, "$[0].evidence")).where(
        detection.session_key == session.key, detection.detector == DETECTOR_PREFIX + model
    )
    query = (
        select(session.id, judgement.failed == 1, session.feedback_ok, evidence.scalar_subquery())
        .join_from(_JUDGEMENT, SESSION, judgement.session_key == session.key)
        .where(judgement.model == model, judgement.failed.is_not(None))
        .where(*reader.conditions(filters))
        .order_by(session.key.desc())
    )
    return list(map(Judged._make, reader.rows(query)))
