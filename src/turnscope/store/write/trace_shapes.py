"""Reads where the spans of an ingested trace are stored.

The span table is the only record of a trace's shape, so there is no index to keep in step.
"""

import sqlite3
from collections.abc import Collection

from msgspec import Struct, field

from turnscope.records import AnySpan, Session
from turnscope.store.database import LIST, listed
from turnscope.store.store import Store
from turnscope.store.write.session_rows import SPAN_ID_BYTES, known_keys, read_session
from turnscope.store.write.span_rows import load_spans

# Changes whenever a trace gains spans, or one of its sessions is thinned or deleted.
Stamp = tuple[int, ...]


class TraceNode(Struct, gc=False):
    """A span's place in its trace."""

    id: str
    parent_id: str | None = None
    kind: str = "other"
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    session: str | None = None
    pinned: bool = False  # thinned, or written by a tracer: it never moves
    agent: str | None = None  # the outermost agent span that is known to be at or above it

    @classmethod
    def of(cls, span: AnySpan, session_id: str | None = None) -> "TraceNode":
        """The place of a span that has been read."""
        kind, times = str(span.__struct_config__.tag), (span.start_ns or 0, span.end_ns or 0)
        return cls(span.id, span.parent_id, kind, span.name, *times, session_id)


class StoredTrace(Struct):
    """What the store has of one trace."""

    nodes: list[TraceNode] = field(default_factory=list)
    roots: dict[str, str | None] = field(default_factory=dict)  # each session's root span
    stamp: Stamp = ()
    shared: bool = False  # with a tracer's session, which the stamp does not cover
    is_duplicate: bool = False  # it was one model call, which another trace has too


def read_stamps(store: Store, trace_ids: Collection[str]) -> dict[str, Stamp]:
    """The stamp of each of these traces."""
    with store.database.reading() as db:
        rows = db.execute(
            "SELECT trace_id, count(*), sum(span_count), sum(detail != 'whole') FROM session"
            f" WHERE source = 'otlp' AND trace_id IN {LIST} GROUP BY 1",
            (listed(trace_ids),),
        ).fetchall()
    return dict.fromkeys(trace_ids, ()) | {row[0]: row[1:] for row in rows}


def read_traces(store: Store, trace_ids: Collection[str]) -> dict[str, StoredTrace]:
    """The shape of each of these traces."""
    with store.database.reading() as db:
        stamps = read_stamps(store, trace_ids)
        traces = {trace_id: StoredTrace(stamp=stamp) for trace_id, stamp in stamps.items()}
        columns = "key, id, source, detail, started_ns, duration_ms FROM session"
        for trace_id, key, session_id, source, detail, start_ns, duration_ms in db.execute(
            f"SELECT trace_id, {columns} WHERE source = 'otlp' AND trace_id IN {LIST}"
            f" UNION SELECT id, {columns} WHERE id IN {LIST} ORDER BY key",
            (listed(trace_ids),) * 2,
        ).fetchall():
            trace = traces[trace_id]
            trace.roots[session_id] = root_id = read_session(db, key).root_id
            trace.shared |= source != "otlp"
            if source == "otlp" and detail == "whole":
                trace.nodes += [TraceNode.of(span, session_id) for span in load_spans(db, key)]
            else:
                start_ns = start_ns or 0
                end_ns = start_ns + int((duration_ms or 0) * 1e6)
                root = TraceNode(
                    root_id or "", None, "agent", "", start_ns, end_ns, session_id, True
                )
                trace.nodes += _pinned_nodes(db, key, root)
        query = f"SELECT trace_id FROM duplicate_trace WHERE trace_id IN {LIST}"
        for (trace_id,) in db.execute(query, (listed(trace_ids),)):
            traces[trace_id].is_duplicate = True
    return traces


def read_sessions(store: Store, session_ids: Collection[str]) -> dict[str, Session]:
    """The records of those sessions that the store has."""
    with store.database.reading() as db:
        return {id_: read_session(db, key) for id_, key in known_keys(db, session_ids).items()}


def sessions_of(store: Store, trace_id: str) -> list[str]:
    """The ids of a trace's ingested sessions."""
    with store.database.reading() as db:
        query = "SELECT id FROM session WHERE source = 'otlp' AND trace_id = ?"
        return [session_id for (session_id,) in db.execute(query, (trace_id,))]


def _pinned_nodes(db: sqlite3.Connection, key: int, root: TraceNode) -> list[TraceNode]:
    """Of a thinned session only ids are left, so its spans are taken as children of its root."""
    ids = [id_ for (id_,) in db.execute("SELECT id FROM span WHERE session_key = ?", (key,))]
    for (packed,) in db.execute("SELECT span_ids FROM thinned WHERE session_key = ?", (key,)):
        ids += packed.hex(" ", SPAN_ID_BYTES).split()
    nodes = [
        TraceNode(id_, root.id, "other", "", 0, 0, root.session, True)
        for id_ in ids
        if id_ != root.id
    ]
    return [root, *nodes] if root.id else nodes
