"""Builds a large synthetic store, the same for the same seed, and prints its path.

    python -m benchmarks.big_store [SESSIONS]

Thirty days of four agents in three versions, with fourteen tools, three models, users and tenants.
About one session in ten goes wrong, one in five is in a conversation, and one result in fifty is
200 lines long. Nothing is thinned. Up to 100,000 go through the pipeline, and a million are ten
copies of those. Stores are kept in BENCHMARK_CACHE until the format's SQL changes.
"""

import json
import shutil
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from benchmarks.environments import CACHE
from turnscope.clustering import assign_modes
from turnscope.pipeline.stages import Pipeline
from turnscope.records import (
    AgentSpan,
    AnySpan,
    Fault,
    Feedback,
    Message,
    ModelSpan,
    Recording,
    Session,
    ToolCall,
    ToolSpan,
    Usage,
)
from turnscope.store import Store, migrations
from turnscope.store.read import indexing
from turnscope.store.write.rollups import tally
from turnscope.store.write.span_frames import CallFrame, Frame

MOST_WRITTEN = 100_000
COPIES = 10
DAYS = 30
BATCH = 500
MS = 1_000_000
AGENTS = {
    "support": ("find_user", "get_order", "refund", "send_email", "search_docs"),
    "travel": ("search_flights", "get_weather", "book_flight", "find_user"),
    "research": ("web_search", "read_page", "search_docs"),
    "coder": ("read_file", "run_tests", "apply_patch", "web_search"),
}
# Dollars for a million tokens: in, and out.
MODELS = {"gpt-4o": (2.5, 10), "gpt-4o-mini": (0.15, 0.6), "claude-sonnet-4-5": (3, 15)}
# Each tool that errs: how often, and in what words.
ERRORS = {
    "find_user": (0.06, "user {} not found"),
    "get_order": (0.10, "order {} not found"),
    "refund": (0.05, "refund of {} exceeds the amount paid"),
    "book_flight": (0.12, "not enough seats on flight {}"),
    "get_weather": (0.04, "未找到城市 {}"),
    "web_search": (0.05, "429 Too Many Requests, retry after {} ms"),
    "read_page": (0.08, "403 Forbidden for page {}"),
    "apply_patch": (0.07, "hunk {} does not apply"),
}
REQUESTS = (
    "Where is my order {}?",
    "Please cancel booking {} and refund it",
    "Summarize what is known about case {}",
    "查询北京到上海的航班 {}",
    "Why does test {} fail since yesterday?",
)
LONG_RESULT = "\n".join(f"line {number}: nothing unusual here" for number in range(200))


def recording(
    chance: Random, start_ns: int, age: float = 1.0, turns: int | None = None
) -> Recording:
    """One ended session. `age` runs from 0 to 1 and picks the version."""
    agent = chance.choices(list(AGENTS), (5, 3, 2, 1))[0]
    model = chance.choices(list(MODELS), (3, 4, 2))[0]
    session_id = f"{chance.getrandbits(128):032x}"
    root = AgentSpan(f"{chance.getrandbits(64):016x}", agent, start_ns=start_ns)
    spans: list[AnySpan] = [root]
    looping = turns is None and chance.random() < 0.02
    turns = turns or (6 if looping else chance.choices((1, 2, 3, 4, 8), (2, 8, 6, 3, 1))[0])
    request = chance.choice(REQUESTS).format(chance.randrange(100_000))
    added = [Message("system", f"You are the {agent} agent."), Message("user", request)]
    now, kept, base_id, tokens, call = start_ns, 0, None, 900, None
    for turn in range(1, turns + 1):
        if call is None or not looping:
            call = ToolCall(chance.choice(AGENTS[agent]), {"id": chance.randrange(100_000)})
        call = ToolCall(call.name, call.arguments, f"call_{turn}")
        answers = turn == turns and not looping
        reply = (
            Message("assistant", "Done.") if answers else Message("assistant", tool_calls=(call,))
        )
        usage = Usage(tokens, chance.randrange(20, 200), tokens * 3 // 4 if base_id else 0)
        span = ModelSpan(f"{chance.getrandbits(64):016x}", "chat", root.id, now, model=model)
        span.base_id, span.kept, span.added, span.output = base_id, kept, tuple(added), (reply,)
        span.usage, span.cost_usd = usage, _cost(model, usage)
        span.end_ns = now = now + int(chance.lognormvariate(6.5, 0.5) * MS)
        spans.append(span)
        if not answers:
            tool = _tool_span(chance, call, root.id, now + MS, looping)
            spans.append(tool)
            now = tool.end_ns + MS
            kept, base_id, tokens = kept + len(added), span.id, tokens + 90 + len(tool.result) // 4
            added = [reply, Message("tool", tool.result, tool_call_id=call.id, fault=tool.fault)]
    root.end_ns, root.max_turns = now, turns if looping else None
    session = Session(
        session_id,
        session_id,
        agent,
        state="ended",
        root_id=root.id,
        version=f"v{1 + min(2, int(age * 3))}",
        attributes={"user": f"user-{chance.randrange(500)}", "tenant": chance.choice("abcdef")},
    )
    return Recording(session, spans, Feedback(False) if chance.random() < 0.01 else None)


def recordings(sessions: int, seed: int = 0) -> Iterator[Recording]:
    """Sessions in order of time, up to now, with traffic that grows."""
    chance, end_ns = Random(seed), time.time_ns() - 60_000 * MS
    for number in range(sessions):
        age = ((number + chance.random()) / sessions) ** 0.75
        made = recording(chance, end_ns - int((1 - age) * DAYS * 86_400_000 * MS), age)
        if number % 20 < 4:
            made.session.conversation_id = f"chat-{number // 20}"
        yield made


def build(path: Path, sessions: int, seed: int = 0) -> None:
    """Write the sessions, and put their failures in modes."""
    pending = recordings(sessions, seed)
    with Pipeline(path) as pipeline:
        while batch := list(islice(pending, BATCH)):
            pipeline.write(batch)
        assign_modes(pipeline.store)
        indexing.update(pipeline.store)


def cached(sessions: int) -> Path:
    """The path of a store of this size, which is built if need be. Add nothing large to it."""
    scripts = b"".join(it.read_bytes() for it in sorted(migrations.FORMATS.glob("*/*.sql")))
    folder = CACHE / f"store-{sessions}"
    path, done = folder / "turnscope.db", folder / xxh3_64_hexdigest(scripts)
    if not done.exists():
        source = cached(sessions // COPIES) if sessions > MOST_WRITTEN else None
        shutil.rmtree(folder, ignore_errors=True)
        started = time.monotonic()
        if source:
            multiply(source, path)
        else:
            build(path, sessions)
        print(f"Built {sessions:,} sessions in {time.monotonic() - started:.0f} s", file=sys.stderr)
        done.touch()
    return path


def _copied_id(column: str) -> str:
    return f"printf('%x', copy) || substr({column}, 2)"


def _copied_key(column: str) -> str:
    """Each 256 sessions are followed by their copies, so that neighbours differ as they did."""
    return f"({column} / 256 * {COPIES} + copy) * 256 + {column} % 256"


# SQL for a column of a copy, where it differs. A copy has its own messages, with other numbers.
_COPIED = {
    "session.key": _copied_key("key"),
    "session.id": _copied_id("id"),
    "session.trace_id": _copied_id("trace_id"),
    "session.conversation_id": "conversation_id || '-' || copy",
    "session.change_seq": _copied_key("key"),
    "session_key": _copied_key("session_key"),
    "session_note.record": "json_set(record, '$.id', {0}, '$.trace_id', {0})".format(
        _copied_id("json_extract(record, '$.id')")
    ),
    "feedback.target": _copied_id("target"),
    "key": "NULL",
    "hash": "(hash & ~15) | copy",
    "span.frame": "copied_frame(frame, copy)",
    "exchange.refs": "copied_exchange(refs, copy)",
    "body": r"""replace(replace(body, '"arguments":{"id":', '"arguments":{"id":' || (copy + 10)),
        '{\"id\": ', '{\"id\": ' || (copy + 10))""",
}
_decode_frame = msgspec.msgpack.Decoder(Frame).decode


def _copied_refs(refs: Any, copy: int) -> Any:
    """The smallest numbers stand for roles."""
    if isinstance(refs, list | tuple):
        return [_copied_refs(it, copy) for it in refs]
    return refs if refs is None or 0 <= refs < 16 else refs & ~15 | copy


def _copied_frame(encoded: bytes, copy: int) -> bytes:
    frame = _decode_frame(encoded)
    if isinstance(call := frame.content, CallFrame):
        refs = call.added, call.output, call.tools, call.setup
        call.added, call.output, call.tools, call.setup = _copied_refs(refs, copy)
    else:
        frame.content = _copied_refs(call, copy)
    if frame.ask:
        frame.ask = _copied_refs(frame.ask[0], copy), frame.ask[1]
    return msgspec.msgpack.encode(frame)


def _copied_exchange(refs: str, copy: int) -> str:
    return json.dumps(_copied_refs(json.loads(refs), copy))


def multiply(source: Path, target: Path) -> None:
    """Make a store of ten times the traffic, in the same thirty days."""
    with Store(target) as store:
        store.database.check_writable()
    with closing(sqlite3.connect(target)) as db:
        db.create_function("copied_frame", 2, _copied_frame)
        db.create_function("copied_exchange", 2, _copied_exchange)
        db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000"
        )
        db.execute("ATTACH ? AS source", (str(source),))
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            _copy_table(db, table)
        db.execute(
            f"INSERT INTO mode_fit SELECT agent_hash, quiet * {COPIES}, healthy * {COPIES}, 0"
            " FROM source.mode_fit"
        )
        db.execute(f"UPDATE task SET described_at = described_at * {COPIES}")
        keys = [key for (key,) in db.execute("SELECT key FROM session")]
        tally(db, keys, 1)
        db.execute("DELETE FROM counter")
        for counter in ("changes", "session keys", "compared"):
            db.execute("INSERT INTO counter VALUES (?, ?)", (counter, max(keys)))
        db.commit()
    with Store(target) as store:
        assign_modes(store)
        started = time.process_time()
        indexing.update(store)
        print(f"Indexed in {time.process_time() - started:.0f} CPU seconds", file=sys.stderr)


def _copy_table(db: sqlite3.Connection, table: str) -> None:
    columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    if table in ("mode", "mode_key", "task"):
        db.execute(f"INSERT INTO {table} SELECT * FROM source.{table}")
    elif "session_key" in columns or table in ("session", "message", "feedback"):
        values = (_COPIED.get(f"{table}.{it}") or _COPIED.get(it, it) for it in columns)
        copies = f"(SELECT value AS copy FROM json_each('{list(range(COPIES))}'))"
        # In the order in which a writer would have come to them.
        of_session = [it for it in ("session_key", "key") if it in columns and table != "message"]
        order = f"ORDER BY {_copied_key(of_session[0])}" if of_session else ""
        db.execute(
            f"INSERT INTO {table} SELECT {', '.join(values)}"
            f" FROM source.{table} CROSS JOIN {copies} {order}"
        )


def _cost(model: str, usage: Usage) -> float:
    rate_in, rate_out = MODELS[model]
    paid_in = usage.input_tokens - 0.5 * usage.cache_read_tokens
    return (paid_in * rate_in + usage.output_tokens * rate_out) / 1e6


def _tool_span(
    chance: Random, call: ToolCall, parent_id: str, start_ns: int, empty: bool
) -> ToolSpan:
    end_ns = start_ns + int(chance.lognormvariate(3 + len(call.name) / 6, 0.7) * MS)
    span = ToolSpan(f"{chance.getrandbits(64):016x}", call.name, parent_id, start_ns, end_ns)
    span.arguments, span.call_id = call.arguments, call.id
    rate, words = ERRORS.get(call.name, (0, ""))
    if empty:
        span.result = "[]"
    elif chance.random() < rate:
        span.fault = Fault("tool_error", words.format(call.arguments["id"]))
        span.result = f"Error: {span.fault.message}"
    else:
        long = chance.random() < 0.02
        span.result = LONG_RESULT if long else f'{{"id": {call.arguments["id"]}, "status": "ok"}}'
    return span


if __name__ == "__main__":
    print(cached(int(sys.argv[1]) if sys.argv[1:] else MOST_WRITTEN))
