"""Gives up the session of a lone model call, once a framework's span of the same call has come.

LangChain's instrumentors never make their spans current, so an instrumented or wrapped client
under them starts a trace of its own. That span ends first, and so is stored first.
"""

import sqlite3
from collections.abc import Iterable

from turnscope.records import ModelSpan, Recording, Usage
from turnscope.store.store import Store
from turnscope.store.write import thinning
from turnscope.store.write.session_rows import load_recording
from turnscope.turns.duplicates import is_duplicate_session

# Worded as the index is, so that SQLite uses it. The limits bound the cost of a burst of calls
# that all have the same size.
_CANDIDATES = """
    SELECT key FROM (
        SELECT key, id, state, output_tokens, seen_ns, duration_ms
        FROM session INDEXED BY session_lone_call WHERE turns = 1 AND span_count < 5
        AND input_tokens IS :input AND seen_ns BETWEEN :start AND :end LIMIT 16
    )
    WHERE output_tokens IS :output AND id != :session AND state = 'ended'
    AND duration_ms * 1e6 < :end - seen_ns + 1 AND duration_ms * 1e6 < :end - :start - 1 LIMIT 4
"""


def remove_duplicates(store: Store, recordings: Iterable[Recording]) -> None:
    """Delete the sessions that only repeat a model call of these, which have just been stored."""
    duplicates: dict[str, tuple[int, Recording]] = {}
    with store.database.reading() as db:
        for recording in recordings:
            session_id = recording.session.id
            for span in recording.spans:
                if isinstance(span, ModelSpan) and session_id not in duplicates:
                    for key, lone in _candidates(db, span, session_id):
                        if lone.session.id not in duplicates and is_duplicate_session(lone, span):
                            duplicates[lone.session.id] = key, lone
                            break
    if duplicates:
        with store.database.writing() as db:
            thinning.remove(db, [key for key, _ in duplicates.values()])
            db.executemany(
                "INSERT OR IGNORE INTO duplicate_trace VALUES (?)", [(id_,) for id_ in duplicates]
            )


def _candidates(
    db: sqlite3.Connection, span: ModelSpan, session_id: str
) -> Iterable[tuple[int, Recording]]:
    if not (span.output or span.response_id or span.usage):
        return ()
    usage = span.usage or Usage()
    values = {
        "input": usage.input_tokens,
        "output": usage.output_tokens,
        "start": span.start_ns,
        "end": span.end_ns,
        "session": session_id,
    }
    keys = db.execute(_CANDIDATES, values).fetchall()
    return ((key, load_recording(db, key)) for (key,) in keys)
