"""Runs the built-in detectors on sessions that are committed, and stores their summaries."""

import time
from collections.abc import Mapping, Sequence
from functools import cache, partial
from types import MappingProxyType

from turnscope.background import give_way
from turnscope.records import ModelSpan, Recording
from turnscope.store import Store
from turnscope.store.write import diagnoses
from turnscope.store.write.diagnoses import StoredSession
from turnscope.store.write.session_rows import FIRST_REVISION
from turnscope.store.write.span_rows import in_order
from turnscope.store.write.summary_rows import Diagnosed

STEP_SESSIONS = 500  # in one transaction
_NONE_WHOLE: Mapping[str, Recording] = MappingProxyType({})

# When each huge running session may next be diagnosed.
_resting_until: dict[str, float] = {}


def catch_up(store: Store) -> None:
    """Bring every summary up to date, those of running, idle and dead sessions too."""
    store.end_silent_sessions()
    diagnose_stored(store, diagnoses.undiagnosed(store))


def diagnose_stored(
    store: Store,
    session_ids: Sequence[str],
    whole: Mapping[str, Recording] = _NONE_WHOLE,
    only_small: bool = False,
) -> None:
    """Diagnose these sessions. Only storing the results takes the write lock.

    `whole` has those that were just written in one piece, and need not be read back.
    """
    if not session_ids:
        return
    # The detectors load slowly, and a report seldom has anything to diagnose.
    from turnscope.pipeline.earlier import EarlierRequests, conversation_of
    from turnscope.pipeline.summaries import summarize

    usual_cost_usd = cache(partial(diagnoses.usual_cost_usd, store))
    earlier_requests = EarlierRequests(store)
    for first in range(0, len(session_ids), STEP_SESSIONS):
        made = []
        for session_id in session_ids[first : first + STEP_SESSIONS]:
            give_way()
            started = time.monotonic()
            if written := whole.get(session_id):
                recording = Recording(written.session, in_order(written.spans))
                stored = StoredSession(recording, FIRST_REVISION, None)
            elif (
                _is_resting(store, session_id, started)
                or (loaded := diagnoses.load(store, session_id, only_small)) is None
            ):
                continue
            else:
                stored = loaded
            session, spans = stored.recording.session, stored.recording.spans
            is_priced = any(isinstance(span, ModelSpan) and span.cost_usd for span in spans)
            usual = usual_cost_usd(session.agent) if is_priced else None
            earlier = conversation_of(store, session, earlier_requests)
            give_way()
            summary = summarize(stored.recording, usual, stored.thinned, earlier)
            made.append(Diagnosed(session_id, stored.revision, summary))
            # A live view of a huge running session spends at most a tenth of its time on it.
            if session.state == "running" and (took := time.monotonic() - started) > 0.1:
                _resting_until[session_id] = started + 10 * took
        diagnoses.save(store, made)


def _is_resting(store: Store, session_id: str, now: float) -> bool:
    if now < _resting_until.get(session_id, 0) and diagnoses.is_running(store, session_id):
        return True
    _resting_until.pop(session_id, None)
    return False
