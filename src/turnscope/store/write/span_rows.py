"""Spans as rows, with each message stored once."""

import math
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from turnscope.records import AgentSpan, AnySpan, Message, ModelSpan, OtherSpan, ToolSpan, ToolSpec
from turnscope.store.database import LIST, listed
from turnscope.store.write.bulk import execute_rows
from turnscope.store.write.span_frames import Ask, CallFrame, Frame, Ref, encode_frame, read_frame

# A result this long is stored apart, once for its span and every message that returns it.
SHARED_RESULT_CHARS = 200
# These stand in a reference for the hash of a message that has only a role besides its text.
_PLAIN_ROLES = {"user": 0, "assistant": 1, "system": 2}
_LEFT_OUT: Any = msgspec.UNSET  # of a body, for a field that has no default

_encode = msgspec.json.Encoder().encode
_decode_span = msgspec.json.Decoder(AnySpan).decode
_decode_exchange = msgspec.json.Decoder(list[Ref]).decode
_decode_message = msgspec.json.Decoder(Message).decode
_decode_tools = msgspec.json.Decoder(tuple[ToolSpec, ...]).decode
_decode_text = msgspec.json.Decoder(str).decode


class EncodedSpan(msgspec.Struct, gc=False):
    """One encoded span, and the hashes of the messages that it uses."""

    id: str
    running: bool
    body: bytes
    frame: bytes
    hashes: Sequence[int]


class SpanBatch:
    """Encodes spans before the write lock is taken, and inserts them under it."""

    def __init__(self) -> None:
        self._bodies: dict[int, bytes] = {}
        self._tools: tuple[ToolSpec, ...] | None = None
        self._tools_hash = 0
        self._setup: tuple[object, ...] = ()
        self._setup_hash = 0
        self._stored: set[int] = set()
        self._spans: list[tuple[int, str, int, str, bytearray]] = []
        self._messages: list[tuple[int, str]] = []
        self._uses: list[tuple[int, int]] = []

    def encode(self, spans: Iterable[AnySpan]) -> list[EncodedSpan]:
        """Encode one session's spans. Of two copies of a span, the first finished one counts."""
        rows: dict[str, EncodedSpan] = {}
        asks: dict[bytes, Ask] = {}  # by name and arguments, which a tool's span would repeat
        for span in spans:
            if span.id in rows and not rows[span.id].running:
                continue
            hashes: list[int] = []
            content: CallFrame | int | None = None
            ask = None
            rest = replace(span)  # for the body: what has no column, and is not in the frame
            rest.id = ""
            rest.parent_id = rest.start_ns = rest.end_ns = None
            if isinstance(rest, ModelSpan):
                content = self._take_shared(rest, hashes, asks)
            elif not isinstance(rest, OtherSpan) and _is_shared(rest.result):
                content, rest.result = self._hash(rest.result, hashes), None
            if asks and isinstance(rest, ToolSpan):
                ask = asks.get(_encode((rest.name, rest.arguments)))
                if ask:
                    rest.name, rest.arguments = "", None
                    hashes.append(ask[0])
            is_running = span.status == "running"
            frame = encode_frame(span, content, ask)
            rows[span.id] = EncodedSpan(span.id, is_running, _encode(rest), frame, hashes or ())
        return list(rows.values())

    def _take_shared(self, call: ModelSpan, hashes: list[int], asks: dict[bytes, Ask]) -> CallFrame:
        """Move what calls have in common among the messages, and clear what a frame holds."""
        added = [self._refer(message, hashes) for message in call.added]
        output = [self._refer(message, hashes) for message in call.output]
        if output and isinstance(output[0], int):
            for place, asked in enumerate(call.output[0].tool_calls):
                asks[_encode((asked.name, asked.arguments))] = output[0], place
        setup = call.name, call.model, call.request_model, call.provider, call.parameters
        if setup != self._setup:
            shared = ModelSpan("", call.name, model=call.model, request_model=call.request_model)
            shared.provider, shared.parameters = call.provider, call.parameters
            self._setup, self._setup_hash = setup, self._hash(shared, [])
        hashes.append(self._setup_hash)
        frame = CallFrame(added, output, None, self._setup_hash)
        if call.tools is not None:
            if call.tools is not self._tools:
                self._tools, self._tools_hash = call.tools, self._hash(call.tools, [])
            frame.tools = self._tools_hash
            hashes.append(self._tools_hash)
        call.id = call.name = _LEFT_OUT
        call.model = call.request_model = call.provider = call.parameters = None
        call.base_id = call.usage = call.cost_usd = call.tools = None
        call.kept, call.added, call.output = 0, (), ()
        return frame

    def begin(self, db: sqlite3.Connection) -> None:
        """Learn which messages the store already has."""
        query = f"SELECT hash FROM message WHERE hash IN {LIST}"
        self._stored = {digest for (digest,) in db.execute(query, (listed(self._bodies),))}

    def add(self, session_key: int, rows: list[EncodedSpan]) -> int:
        """Queue a session's rows, and return how many bytes they add to the store."""
        size = 0
        used: dict[int, None] = {}
        for row in rows:
            # The driver binds these types at once, and looks for an adapter for any other.
            body, frame = row.body.decode(), bytearray(row.frame)
            self._spans.append((session_key, row.id, int(row.running), body, frame))
            size += len(row.body) + len(frame)
            for digest in row.hashes:
                used[digest] = None
        return size + self._use(session_key, used)

    def insert(self, db: sqlite3.Connection) -> None:
        """Write what was queued."""
        execute_rows(
            db,
            "INSERT INTO span (session_key, id, running, body, frame) VALUES …"
            " ON CONFLICT (session_key, id) DO UPDATE"
            " SET running = excluded.running, body = excluded.body, frame = excluded.frame"
            " WHERE running",
            self._spans,
        )
        execute_rows(db, "INSERT INTO message (hash, body) VALUES …", self._messages)
        execute_rows(db, "INSERT OR IGNORE INTO message_use VALUES …", self._uses)

    def share(self, db: sqlite3.Connection, session_key: int, messages: Iterable[Message]) -> bytes:
        """Return references to a session's messages, after writing any that are not stored."""
        hashes: list[int] = []
        refs = _encode([self._refer(message, hashes) for message in messages])
        self.begin(db)
        self._use(session_key, hashes)
        self.insert(db)
        return refs

    def _use(self, session_key: int, hashes: Collection[int]) -> int:
        size = 0
        for digest in hashes:
            self._uses.append((session_key, digest))
            if digest not in self._stored:
                self._stored.add(digest)
                self._messages.append((digest, self._bodies[digest].decode()))
                size += len(self._bodies[digest])
        return size

    def _refer(self, message: Message, hashes: list[int]) -> Ref:
        role, text = message.role, message.content
        if role in _PLAIN_ROLES and message == Message(role, text):
            return _PLAIN_ROLES[role], self._hash(text, hashes)
        if role == "tool" and _is_shared(text):
            return self._hash(replace(message, content=""), hashes), self._hash(text, hashes)
        return self._hash(message, hashes)

    def _hash(self, content: object, hashes: list[int]) -> int:
        body = _encode(content)
        digest = xxh3_64_intdigest(body) - (1 << 63)  # SQLite's integers are signed
        self._bodies[digest] = body
        hashes.append(digest)
        return digest


def _is_shared(result: object) -> bool:
    return isinstance(result, str) and len(result) >= SHARED_RESULT_CHARS


class _Shared:
    """Rows of `message`. Each is decoded once, however many spans use it."""

    def __init__(self, rows: Iterable[tuple[int, bytes]]) -> None:
        self._bodies = dict(rows)
        self._messages: dict[Ref, Message] = {n: Message(role) for role, n in _PLAIN_ROLES.items()}
        self._tool_lists: dict[int, tuple[ToolSpec, ...]] = {}

    def message(self, ref: Ref) -> Message:
        if (message := self._messages.get(ref)) is None:
            if isinstance(ref, int):
                message = _decode_message(self._bodies[ref])
            else:
                message = replace(self.message(ref[0]), content=_decode_text(self._bodies[ref[1]]))
            self._messages[ref] = message
        return message

    def span(self, body: bytes, frame: Frame) -> AnySpan:
        content = frame.content
        if isinstance(content, CallFrame) and content.setup is not None:
            body = b"%b,%b" % (self._bodies[content.setup][:-1], body[1:])  # two objects as one
        span: AnySpan = _decode_span(body)
        if isinstance(span, ModelSpan) and isinstance(content, CallFrame):
            span.added = tuple(map(self.message, content.added))
            span.output = tuple(map(self.message, content.output))
            if content.tools is not None:
                if content.tools not in self._tool_lists:
                    self._tool_lists[content.tools] = _decode_tools(self._bodies[content.tools])
                span.tools = self._tool_lists[content.tools]
        elif isinstance(span, AgentSpan | ToolSpan) and isinstance(content, int):
            span.result = _decode_text(self._bodies[content])
        if isinstance(span, ToolSpan) and frame.ask:
            asked = self.message(frame.ask[0]).tool_calls[frame.ask[1]]
            span.name, span.arguments = asked.name, asked.arguments
        return span


def _hashes_in(refs: Iterable[Ref | None]) -> set[int]:
    hashes: set[int] = set()
    for ref in refs:
        if ref is not None:
            hashes.update([ref] if isinstance(ref, int) else ref)
    return hashes.difference(_PLAIN_ROLES.values())


def hashes_used(
    db: sqlite3.Connection, session_key: int, span_ids: Collection[str] | None = None
) -> set[int]:
    """The hashes of the messages that a session's spans use, or that these of them do."""
    query = "SELECT frame, refs FROM span WHERE session_key = ?"
    if span_ids is None:
        rows = db.execute(query, (session_key,))
    else:
        rows = db.execute(f"{query} AND id IN {LIST}", (session_key, listed(span_ids)))
    return _hashes_in(ref for row in rows for ref in read_frame(*row).refs())


def save_exchange(db: sqlite3.Connection, session_key: int, messages: Iterable[Message]) -> None:
    """Store what a session added to its conversation, until its spans go."""
    batch = SpanBatch()
    refs = batch.share(db, session_key, messages)
    db.execute("INSERT OR REPLACE INTO exchange VALUES (?, CAST(? AS TEXT))", (session_key, refs))


def load_exchanges(db: sqlite3.Connection, keys: Iterable[int]) -> dict[int, list[Message]]:
    """What `save_exchange` stored, for those of the sessions that have it."""
    query = f"SELECT session_key, refs FROM exchange WHERE session_key IN {LIST}"
    refs = {key: _decode_exchange(text) for key, text in db.execute(query, (listed(keys),))}
    hashes = _hashes_in(chain.from_iterable(refs.values()))
    query = f"SELECT hash, CAST(body AS BLOB) FROM message WHERE hash IN {LIST}"
    shared = _Shared(db.execute(query, (listed(hashes),)))
    exchanges = {}
    for key, its in refs.items():
        with suppress(KeyError):  # a message has gone with spans that moved to another session
            exchanges[key] = list(map(shared.message, its))
    return exchanges


def load_spans(db: sqlite3.Connection, session_key: int) -> list[AnySpan]:
    """Read a session's spans in order of start, or of writing where they have no times."""
    query = "SELECT hash, CAST(body AS BLOB) FROM message_use JOIN message USING (hash)"
    shared = _Shared(db.execute(f"{query} WHERE session_key = ?", (session_key,)))
    spans = []
    for span_id, body, frame, refs in db.execute(
        "SELECT id, CAST(body AS BLOB), frame, refs FROM span WHERE session_key = ? ORDER BY key",
        (session_key,),
    ):
        span = shared.span(body, decoded := read_frame(frame, refs))
        span.id = span_id
        if frame:
            decoded.restore(span)
        spans.append(span)
    return in_order(spans)


def in_order(spans: list[AnySpan]) -> list[AnySpan]:
    """Sort by start, an agent first in a tie. Spans with no times keep their order."""
    return sorted(spans, key=_place)


def _place(span: AnySpan) -> float:
    if span.start_ns:
        return 2 * span.start_ns - isinstance(span, AgentSpan)
    # What follows a transcript's last reply has no time, though its calls may.
    return math.inf if span.status == "stopped" else 0


def replace_spans(db: sqlite3.Connection, session_key: int, spans: Iterable[AnySpan]) -> None:
    """Make these a session's spans, in place of all that it has."""
    batch = SpanBatch()
    rows = batch.encode(spans)
    delete_spans(db, [session_key])
    batch.begin(db)
    batch.add(session_key, rows)
    batch.insert(db)


def delete_spans(db: sqlite3.Connection, session_keys: Iterable[int]) -> None:
    """Delete these sessions' spans, and the messages that no other session uses."""
    keys = (listed(session_keys),)
    used = db.execute(f"SELECT DISTINCT hash FROM message_use WHERE session_key IN {LIST}", keys)
    hashes = listed(digest for (digest,) in used)
    db.execute(f"DELETE FROM span WHERE session_key IN {LIST}", keys)
    db.execute(f"DELETE FROM exchange WHERE session_key IN {LIST}", keys)
    db.execute(f"DELETE FROM message_use WHERE session_key IN {LIST}", keys)
    db.execute(
        f"DELETE FROM message WHERE hash IN {LIST}"
        " AND NOT EXISTS (SELECT 1 FROM message_use WHERE hash = message.hash)",
        (hashes,),
    )
