"""The shortcut for the SDKs' chunks gives the reply that reading each of them whole gives."""

from anthropic._models import construct_type as anthropics
from anthropic.types import RawMessageStreamEvent
from hypothesis import given, settings
from hypothesis import strategies as st
from openai._models import construct_type as openais
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent

from turnscope.providers import StreamReader
from turnscope.records import ModelSpan
from turnscope.tracer.capture.chunks import Chunks

TEXT = st.sampled_from(["a", "b\r\n", "é", "", None, 7])
INDEX = st.sampled_from([0, 0, 0, 0, 1])
RARE = st.sampled_from([None] * 8 + ["x", "y"])


def shape(**fields):
    return st.fixed_dictionaries(fields)


def one(item):
    return st.lists(item, min_size=1, max_size=1)


CALL = shape(index=INDEX, id=RARE, function=shape(name=RARE, arguments=TEXT))
DELTA = st.one_of(
    shape(content=TEXT),
    shape(content=TEXT, refusal=RARE, reasoning_content=RARE),
    shape(content=RARE, tool_calls=one(CALL)),
)
CHAT = shape(
    id=st.sampled_from(["", "c1", "c1", "c1"]),
    usage=RARE.map(lambda it: it and {"prompt_tokens": ord(it)}),
    choices=one(shape(index=INDEX, delta=DELTA, finish_reason=RARE)),
)
ANTHROPIC = shape(
    type=st.just("content_block_delta"),
    index=INDEX,
    delta=shape(type=st.just("text_delta"), text=TEXT)
    | shape(type=st.just("thinking_delta"), thinking=TEXT)
    | shape(type=st.just("signature_delta"), signature=TEXT),
)
RESPONSES = shape(
    type=st.sampled_from(["response.output_text.delta", "response.function_call_arguments.delta"]),
    output_index=INDEX,
    delta=TEXT,
)
STREAMS = st.one_of(
    st.tuples(st.lists(events, max_size=12), st.just(build), st.just(kind))
    for events, build, kind in (
        (CHAT, openais, ChatCompletionChunk),
        (ANTHROPIC, anthropics, RawMessageStreamEvent),
        (RESPONSES, openais, ResponseStreamEvent),
    )
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(STREAMS)
def test_any_stream_reads_the_same(stream):
    events, build, kind = stream
    whole, chunks = StreamReader(), Chunks(StreamReader(), 0)
    for event in events:
        whole.feed(event)
        chunks.feed(build(type_=kind, value=event))
    expected, found = ModelSpan("1", "chat", first_chunk_ns=0), ModelSpan("1", "chat")
    whole.finish(expected)
    chunks.finish(found)
    assert found == expected
