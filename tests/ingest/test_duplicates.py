"""A call counts once when a framework's instrumentor and its client's each make a span of it."""

import json
import time

import pytest
from opentelemetry.sdk.trace import TracerProvider

import turnscope as ts
from tests.support.cli import report
from tests.support.ingest import agent, document, model, said, span, span_id, tool
from tests.support.tracing import fresh_tracer  # noqa: F401
from turnscope.records.history import full_input, model_spans

LONE = "b" * 32
ASKS = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "lookup"}]}]


def framework(number=3, parent=2, ms=(10, 20), sent=("Hi",), **fields):
    attributes = {"metadata": "{}", **fields.pop("attributes", {})}
    return model(number, parent, sent=sent, ms=ms, attributes=attributes, **fields) | {
        "name": "ChatOpenAI"
    }


def client(number=4, parent=None, ms=(11, 19), sent=("Hi",), **fields):
    return model(number, parent, sent=sent, ms=ms, **fields) | {"name": "ChatCompletion"}


def deliver(site, spans, is_one_batch):
    for batch in [spans] if is_one_batch else [[it] for it in spans]:
        site.send(*batch)


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_the_clients_span_in_a_trace_of_its_own_is_given_up(site, is_one_batch):
    for _ in range(2):
        deliver(site, [client(trace=LONE), framework(), agent(2)], is_one_batch)
        assert site.rows("agent, turns, input_tokens") == [
            {"agent": "support", "turns": 1, "input_tokens": 100}
        ]
        site.restart()


def test_a_response_id_tells_where_there_is_no_content(site):
    same = {"gen_ai.response.id": "chatcmpl-1"}
    site.send(client(trace=LONE, sent=None, attributes=same))
    site.send(framework(parent=None, sent=None, attributes=same))
    assert site.column("agent") == ["ChatOpenAI"]


@pytest.mark.parametrize(
    ("lone", "outer"),
    [
        (client(ms=(11, 21)), framework()),
        (client(ms=(9, 19)), framework()),
        (client(tokens=101), framework()),
        (client(sent=None), framework(sent=None)),
        (client() | {"name": "ChatOpenAI"}, framework()),
        (client(attributes={"gen_ai.output.messages": json.dumps(ASKS)}), framework()),
        (
            client(attributes={"gen_ai.response.id": "1"}),
            framework(attributes={"gen_ai.response.id": "2"}),
        ),
    ],
    ids=["ends later", "starts sooner", "tokens", "nothing known", "one maker", "reply", "ids"],
)
def test_calls_that_only_look_alike_both_count(site, lone, outer):
    site.send(lone | {"traceId": LONE})
    site.send(outer, agent(2))
    assert site.column("turns") == [1, 1]


@pytest.mark.parametrize("is_one_batch", [True, False])
@pytest.mark.parametrize("order", [list, lambda spans: spans[::-1]])
def test_the_clients_span_beside_the_agent_joins_it(site, is_one_batch, order):
    asks = {"gen_ai.output.messages": json.dumps(ASKS)}
    spans = [
        client(parent=1, attributes=asks),
        framework(attributes=asks),
        tool(5, 2, ms=(21, 22)),
        agent(2, 1),
        span(1, name="POST /chat"),
    ]
    deliver(site, order(spans), is_one_batch)
    assert site.rows("agent, turns, tool_calls, input_tokens") == [
        {"agent": "support", "turns": 1, "tool_calls": 1, "input_tokens": 100}
    ]


def test_two_spans_of_one_name_are_told_apart_by_their_instrumentation(site):
    same = {"gen_ai.response.id": "chatcmpl-1"}
    site.send(agent(2))
    for scope, number in [("framework", 3), ("client", 4)]:
        sent = document([model(number, 2, attributes=same, ms=(number, 20 - number))])
        sent["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": scope}
        site.ingester.add_document(sent)
    assert site.column("turns") == [1]


def test_a_tool_counts_once_if_the_clients_span_is_under_an_outer_agent(site):
    asks = {"gen_ai.output.messages": json.dumps(ASKS)}
    calls = client(parent=1, attributes=asks), framework(attributes=asks), tool(5, 2, ms=(21, 22))
    site.send(*calls, agent(2, 1), agent(1, name="outer"))
    assert site.rows("turns, tool_calls") == [{"turns": 1, "tool_calls": 1}]


def test_histories_stay_whole_when_one_call_of_several_joins_an_agent(site):
    texts = ["rules", "Hi", "more"]
    site.send(
        client(6, 1, (3, 4), texts[:1]),
        client(4, 1, sent=texts[:2]),
        client(7, 1, (30, 31), texts),
    )
    site.send(framework(sent=texts[:2]), agent(2, 1, ms=(5, 25)), span(1))
    inputs = {}
    for recording in site.recordings():
        calls = model_spans(recording.spans)
        inputs |= {it.id: [m.content for m in full_input(it, calls)] for it in calls.values()}
    assert [inputs[span_id(number)] for number in (6, 4, 7)] == [texts[:1], texts[:2], texts]
    assert sorted(site.column("turns")) == [1, 2]


def test_a_traced_client_under_langchains_span_counts_once():
    @ts.llm
    def ask(messages):
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        return {"choices": [{"message": {"role": "assistant", "content": "Done."}}], "usage": usage}

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(ts.SpanProcessor())
    outer = provider.get_tracer("openinference.instrumentation.langchain").start_span("ChatOpenAI")
    time.sleep(0.02)  # longer than a tick of the clock on Windows
    ask([{"role": "user", "content": "Hi"}])
    time.sleep(0.02)
    outer.set_attributes(
        {
            "openinference.span.kind": "LLM",
            "metadata": "{}",
            "llm.token_count.prompt": 100,
            "llm.token_count.completion": 10,
            "gen_ai.output.messages": json.dumps([said("assistant", "Done.")]),
        }
    )
    outer.end()
    provider.shutdown()
    assert [it["input_tokens"] for it in report("sessions")] == [100]


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_a_clients_traces_are_given_up_when_they_come_after_the_frameworks(site, is_one_batch):
    asks = {"gen_ai.output.messages": json.dumps(ASKS)}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "x"}]}
    answered = {"gen_ai.input.messages": json.dumps([said("user", "Hi"), *ASKS, result])}
    site.send(framework(attributes=asks), framework(6, ms=(30, 40), attributes=answered), agent(2))
    late = [
        client(trace=LONE, attributes=asks),
        client(7, ms=(31, 39), trace="c" * 32, attributes=answered),
    ]
    deliver(site, late, is_one_batch)
    assert site.rows("agent, turns, input_tokens") == [
        {"agent": "support", "turns": 2, "input_tokens": 200}
    ]


@pytest.mark.parametrize("order", [list, lambda spans: spans[::-1]])
@pytest.mark.parametrize("sent", [None, ("Hi",)])
@pytest.mark.parametrize(("its_model", "turns"), [("gpt-4o-2024-08-06", [1]), ("o3", [1, 1])])
def test_with_no_reply_to_compare_the_counts_model_and_times_tell(
    site, order, sent, its_model, turns
):
    named = {"gen_ai.request.model": its_model}
    lone = client(trace=LONE, sent=None, ms=(13, 898), attributes=named)
    deliver(site, order([lone, framework(sent=sent, ms=(10, 900))]), is_one_batch=False)
    site.send(agent(2))
    assert site.column("turns") == turns
