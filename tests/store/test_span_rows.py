"""However a span's row is split up and shared, the span is read back as it was written."""

import sqlite3
from contextlib import closing

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from turnscope.records import AgentSpan, Message, ModelSpan, ToolCall, ToolSpan, Usage
from turnscope.store.migrations import migrate
from turnscope.store.write.span_rows import hashes_used, load_spans, replace_spans

IDS = st.sampled_from([None, "0" * 16, "00000000000000ab", "f" * 16, "F" * 16, "step-1"])
TIMES = st.sampled_from([None, 0, 5, 1_790_000_000 * 10**9, 2**63 - 1])
TEXTS = st.sampled_from(["", "short", "long " * 50])
NAMES = st.sampled_from(["find", "book"])
ARGUMENTS = st.sampled_from([None, {"n": 1}, {"n": 1.0}, {"n": True}, "cut {"])
MESSAGES = st.builds(
    Message,
    role=st.sampled_from(["user", "assistant", "tool"]),
    content=TEXTS,
    tool_calls=st.lists(st.builds(ToolCall, NAMES, ARGUMENTS), max_size=2).map(tuple),
    name=st.none() | NAMES,
)
COMMON = {"id": st.just(""), "name": NAMES, "parent_id": IDS, "start_ns": TIMES, "end_ns": TIMES}
SPANS = st.one_of(
    st.builds(AgentSpan, **COMMON, result=st.none() | TEXTS),
    st.builds(ToolSpan, **COMMON, arguments=ARGUMENTS, result=st.none() | TEXTS),
    st.builds(
        ModelSpan,
        **COMMON,
        base_id=IDS,
        kept=st.integers(0, 300),
        added=st.lists(MESSAGES, max_size=2).map(tuple),
        output=st.lists(MESSAGES, max_size=2).map(tuple),
        model=st.none() | NAMES,
        parameters=st.sampled_from([None, {}, {"seed": 1}]),
        usage=st.sampled_from([None, Usage(), Usage(0, 7, cache_write_1h_tokens=10**12)]),
        cost_usd=st.sampled_from([None, 0.0, 0.1 + 0.2]),
    ),
)


@given(st.lists(SPANS, max_size=8))
def test_spans_are_read_back_exactly(tmp_path, spans):
    for number, span in enumerate(spans):
        span.id = f"{number:016x}"
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        (path := tmp_path / "store.db").touch()
        migrate(db, path)
        replace_spans(db, 1, spans)
        loaded = sorted(load_spans(db, 1), key=lambda span: span.id)
        assert msgspec.json.encode(loaded) == msgspec.json.encode(spans)
        assert hashes_used(db, 1) == {it for (it,) in db.execute("SELECT hash FROM message")}
