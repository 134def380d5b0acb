"""What a span leaves out is taken from the rest of it, or else is not judged or priced as known."""

import json

import pytest

from tests.support.ingest import agent, model, span

MESSAGES = [
    {"role": "system", "content": "You are the help desk of a shop."},
    {"role": "user", "content": "Please find out where my order of the blue kettle has got to."},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find"}}]},
    {"role": "tool", "content": "In Leeds", "tool_call_id": "c"},
]
OPUS = {"gen_ai.request.model": "claude-opus-4-6", "gen_ai.provider.name": "anthropic"}


def numbered(number, sent, reply, first=0, more=(), **fields):
    attributes = {"openinference.span.kind": "LLM", **dict(more)}
    lists = {"input": list(enumerate(sent))[first:], "output": [(0, reply)]}
    for side, messages in lists.items():
        for place, message in messages:
            path = f"llm.{side}_messages.{place}.message"
            attributes |= {f"{path}.{key}": it for key, it in message.items() if type(it) is str}
            if "tool_calls" in message:
                attributes[f"{path}.tool_calls.0.tool_call.id"] = "c"
                attributes[f"{path}.tool_calls.0.tool_call.function.name"] = "find"
    return span(number, 1, attributes, **fields)


@pytest.mark.parametrize("has_bodies", [True, False])
def test_messages_that_the_sdk_dropped_are_not_blamed_on_the_agent(site, has_bodies):
    answer = {"role": "assistant", "content": "It is in Leeds."}
    bodies = {
        "input.value": json.dumps({"messages": MESSAGES}),
        "output.value": json.dumps({"choices": [{"message": answer}]}),
    }
    site.send(
        numbered(2, MESSAGES[:2], MESSAGES[2]),
        numbered(3, MESSAGES, answer, 2, bodies if has_bodies else (), droppedAttributesCount=4),
        agent(1),
    )
    assert site.rows("outcome, findings, turns") == [{"outcome": "ok", "findings": "", "turns": 2}]
    last = site.recordings()[0].spans[-1]
    assert last.kept + len(last.added) == (4 if has_bodies else 2)
    assert last.shed != has_bodies
    warnings = site.ingester.take_warnings()
    assert ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in it for it in warnings] == [True] * last.shed


def bills(site, plain, *others):
    calls = [plain, *(plain | it for it in others)]
    site.send(*(model(n, 1, sent=["Hi"], attributes=it) for n, it in enumerate(calls, 2)), agent(1))
    return [(it.cost_usd, it.cost_partial) for it in site.recordings()[0].spans[1:]]


@pytest.mark.parametrize(
    "sign",
    [
        {"input.value": json.dumps({"messages": [], "inference_geo": "us"})},
        {"ai.response.providerMetadata": '{"anthropic": {"usage": {"inference_geo": "us"}}}'},
    ],
)
def test_a_region_is_priced_wherever_the_span_has_it(site, sign):
    (plain, _), regional = bills(site, OPUS, sign)
    assert regional == (pytest.approx(1.1 * plain), False)


def test_the_tier_in_the_ai_sdks_metadata_is_priced(site):
    flex = {"ai.response.providerMetadata": '{"openai": {"serviceTier": "flex"}}'}
    (plain, _), (cost, _) = bills(site, {"gen_ai.request.model": "gpt-5"}, flex)
    assert cost == pytest.approx(plain / 2)


def test_a_call_that_may_have_been_fast_has_a_lower_bound(site):
    (plain, is_partial), fast = bills(site, OPUS, {"anthropic.beta": ["fast-mode-2026-02-01"]})
    assert not is_partial
    assert fast == (plain, True)
