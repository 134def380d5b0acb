"""A history that is read once gives each call the input that its own span holds."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.ingest import agent, document, protobuf, span
from turnscope.otlp.ingest import resent as resent_module
from turnscope.otlp.ingest.documents import read_json
from turnscope.otlp.ingest.protobuf import read_protobuf
from turnscope.otlp.ingest.resent import ResentInputs
from turnscope.otlp.ingest.spans import SpanReader

READERS = {
    "protobuf": lambda doc, resent: read_protobuf(protobuf(doc), resent),
    "json": lambda doc, resent: read_json(json.dumps(doc).encode(), resent),
}
PREFIXES = ("llm.input_messages.{}.message.", "gen_ai.prompt.{}.")
MESSAGES = st.tuples(st.sampled_from(["user", "assistant"]), st.sampled_from(["", "a", "b"]))
# How a call's input differs from the one before, and how its attributes are laid out.
CALLS = st.tuples(
    st.sampled_from(["a" * 32, "b" * 32]),
    st.integers(0, 2),  # how many messages it takes back
    st.lists(MESSAGES, max_size=3),
    st.sampled_from(["in order", "reversed", "by field", "last has no text"]),
)


def attributes_of(history, layout, prefix=PREFIXES[0]):
    pairs = [
        (prefix.format(number) + field, value)
        for number, message in enumerate(history)
        for field, value in zip(("role", "content"), message, strict=True)
        if value
    ]
    if layout == "reversed":
        pairs.reverse()
    elif layout == "by field":
        pairs = [*pairs[::2], ("llm.model_name", "gpt-4o"), *pairs[1::2]]
    return {"openinference.span.kind": "LLM", **dict(pairs), "llm.output_messages.0.content": "ok"}


@pytest.mark.parametrize("encoding", READERS)
@given(st.lists(CALLS, max_size=6), st.sampled_from(PREFIXES))
def test_each_call_has_its_own_input_however_the_history_changes(encoding, calls, prefix):
    resent, reader, history = ResentInputs(), SpanReader(), []
    for number, (trace, taken_back, added, layout) in enumerate(calls, 2):
        history = history[: max(0, len(history) - taken_back)] + added
        sent = history
        if layout == "last has no text" and history:
            sent = [*history[:-1], (history[-1][0], "")]
        its_span = span(number, 1, attributes_of(sent, layout, prefix), trace=trace)
        (wire,) = READERS[encoding](document([its_span]), resent).spans
        (call,) = reader.read(wire)
        assert [(it.role, it.content) for it in call.added] == sent


@pytest.mark.parametrize("encoding", READERS)
def test_a_message_is_read_once_until_its_trace_ends_or_memory_runs_out(encoding, monkeypatch):
    resent = ResentInputs()

    def first_message(trace, turns):
        history = [("user", f"{trace} {turn}") for turn in range(turns)]
        its_span = span(turns + 1, 1, attributes_of(history, "in order"), trace=trace * 32)
        return READERS[encoding](document([its_span]), resent).spans[0].sent[0]

    of_a, of_b = first_message("a", 1), first_message("b", 1)
    assert first_message("a", 2) is of_a
    assert first_message("b", 2) is of_b
    READERS[encoding](document([agent(1, trace="a" * 32)]), resent)
    assert first_message("a", 3) is not of_a
    monkeypatch.setattr(resent_module, "MAX_CHARS", 1_000)
    first_message("c", 4)
    assert first_message("b", 3) is not of_b
