"""The tables that reports read, as SQLModel models. A test holds them to `formats/`."""

from typing import cast

from sqlalchemy import MetaData, Table
from sqlmodel import Field, SQLModel


class Row(SQLModel):
    """Has metadata of its own, since the user's app may also have a table named `session`."""

    metadata = MetaData()
    # Reports read rows and never validate one, and building validators slows every start.
    model_config = {"defer_build": True}


def table(model: type[Row]) -> Table:
    """A model's table, for building queries."""
    return cast(Table, vars(model)["__table__"])


class TotalsRow(Row):
    turns: int
    tool_calls: int
    tool_errors: int
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    unpriced_turns: int


class SessionRow(TotalsRow, table=True):
    __tablename__ = "session"
    key: int = Field(primary_key=True)
    id: str
    trace_id: str
    source: str
    state: str
    agent: str
    version: str | None
    external_id: str | None
    conversation_id: str | None
    sample_rate: float
    hold_mb: float
    written_ns: int
    hold_until_ns: int
    writer: str | None
    span_count: int
    bytes: int
    detail: str
    revision: int
    diagnosed: int
    awaits: str | None
    suspect: bool
    seen_ns: int
    started_ns: int | None
    duration_ms: float | None
    bucket: int
    model: str | None
    prompt_hash: str | None
    tools_hash: str | None
    outcome: str
    feedback_ok: bool | None
    findings: str
    cause_kind: str | None
    cause_tool: str | None
    cause_turn: int | None
    fingerprint: str | None
    keep_reason: str | None
    change_seq: int
    mode_id: int | None
    task_id: int | None


class TaskRow(Row, table=True):
    __tablename__ = "task"
    id: int = Field(primary_key=True)
    agent_hash: int
    centre: str
    title: str | None
    described_at: int


class SessionNote(Row, table=True):
    __tablename__ = "session_note"
    session_key: int = Field(primary_key=True)
    request: str | None
    story: str | None
    evidence: str | None
    features: str
    verdict: str
    record: str


class ToolUse(Row, table=True):
    __tablename__ = "tool_use"
    session_key: int = Field(primary_key=True)
    tool: str = Field(primary_key=True)
    bucket: int = Field(primary_key=True)
    calls: int
    errors: int


class DocumentUseRow(Row, table=True):
    __tablename__ = "document_use"
    session_key: int = Field(primary_key=True)
    document: str = Field(primary_key=True)
    retriever: str


class Counter(Row, table=True):
    __tablename__ = "counter"
    name: str = Field(primary_key=True)
    value: int


class RollupRow(Row):
    agent: str = Field(primary_key=True)
    version: str = Field(primary_key=True)


class SessionRollup(TotalsRow, RollupRow, table=True):
    __tablename__ = "session_rollup"
    day: int = Field(primary_key=True)
    outcome: str = Field(primary_key=True)
    known: int = Field(primary_key=True)
    sessions: int


class ToolRollup(RollupRow, table=True):
    __tablename__ = "tool_rollup"
    tool: str = Field(primary_key=True)
    bucket: int = Field(primary_key=True)
    calls: int
    errors: int


class SessionAttribute(Row, table=True):
    __tablename__ = "session_attribute"
    session_key: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    value: str = Field(primary_key=True)


class ModelUse(TotalsRow, table=True):
    __tablename__ = "model_use"
    session_key: int = Field(primary_key=True)
    model: str = Field(primary_key=True)


class StoredSpan(Row, table=True):
    __tablename__ = "span"
    key: int = Field(primary_key=True)
    session_key: int
    id: str
    running: bool
    body: str
    refs: str | None
    frame: bytes | None


class StoredMessage(Row, table=True):
    __tablename__ = "message"
    key: int = Field(primary_key=True)
    hash: int
    body: str


class MessageUse(Row, table=True):
    __tablename__ = "message_use"
    session_key: int = Field(primary_key=True)
    hash: int = Field(primary_key=True)


class ModeRow(Row, table=True):
    __tablename__ = "mode"
    id: int = Field(primary_key=True)
    kind: str
    title: str | None
    pattern: str | None
    name: str | None
    state: str
    resolved_ns: int | None
    unfixed_versions: str | None
    merged_into: int | None


SESSION = table(SessionRow)
