"""A bill is exact only if all that was billed has been counted."""

import contextlib
import json
import subprocess
import sys

import anthropic
import httpx2
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider

import turnscope as ts
from tests.support.providers import (
    ASK,
    anthropic_client,
    bedrock_client,
    bedrock_stream,
    candidate,
    completion,
    gemini_client,
    import_spans,
    message,
    only,
    openai_client,
)

SONNET = "claude-sonnet-4-6"
LLAMA, NOVA = "us.meta.llama3-3-70b-instruct-v1:0", "us.amazon.nova-pro-v1:0"
TOKENS = {"input_tokens": 1000, "output_tokens": 100}


def bill():
    return pytest.approx(only()["cost_usd"]), only()["cost_partial"]


def tokens():
    return only()["input_tokens"], only()["output_tokens"]


@pytest.mark.parametrize(
    ("first", "is_partial"),
    [
        (429, False),
        (httpx2.ConnectError("refused"), False),
        (httpx2.ReadTimeout("too slow"), True),
        (httpx2.RemoteProtocolError("hung up"), True),
        (504, True),
        ([{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "length"}]}], True),
    ],
    ids=["turned away", "not reached", "timed out", "broke", "gateway timed out", "cut short"],
)
def test_a_failed_call_with_no_counts_is_free_only_if_the_model_never_ran(first, is_partial):
    create = openai_client(first, completion()).chat.completions.create
    with ts.session("desk"):
        with contextlib.suppress(openai.APIError):
            list(create(model="gpt-4o", messages=ASK, stream=True))
        create(model="gpt-4o", messages=ASK)
    assert bill() == (0.0035, is_partial)


@pytest.mark.parametrize(
    ("first", "is_partial"), [(503, False), (504, True), (httpx2.ReadError("reset"), True)]
)
def test_so_is_an_attempt_that_the_sdk_made_again(first, is_partial):
    client = openai_client(first, completion(), max_retries=1)
    client.chat.completions.create(model="gpt-4o", messages=ASK)
    assert bill() == (0.0035, is_partial)


@pytest.mark.parametrize(
    ("path", "is_partial"), [("/ocr", True), ("/moderations", False), ("/tokenize", False)]
)
def test_a_request_for_a_model_to_a_path_that_is_not_listed(path, is_partial, logged):
    client = openai_client({}, completion())
    with ts.session("desk"):
        client.post(path, body={"model": "reader-1"}, cast_to=object)
        client.chat.completions.create(model="gpt-4o", messages=ASK)
    assert bill() == (0.0035, is_partial)
    logged.clear()


def test_a_function_that_cannot_parse_its_reply_was_billed_for_it():
    with ts.session("desk"):
        with pytest.raises(json.JSONDecodeError):
            ts.llm(lambda prompt: json.loads("Sure!"))("Give me JSON")
        ts.llm(lambda prompt: ts.report_usage(cost_usd=0.5))("Hi")
    assert bill() == (0.5, True)


def test_a_call_that_is_under_way_when_its_process_is_killed():
    source = """
import signal, turnscope as ts
with ts.session("desk"):
    ts.llm(lambda prompt: ts.report_usage(cost_usd=0.5))("Hi")
    ts.llm(lambda prompt: ts.flush() and signal.raise_signal(signal.SIGKILL))("Hi")
"""
    subprocess.run([sys.executable, "-c", source], timeout=60)
    assert bill() == (0.5, True)


@pytest.mark.parametrize("end", [[], [{"type": "error", "error": {"type": "overloaded_error"}}]])
def test_a_stream_that_breaks_off_has_only_its_first_counts(end):
    start = message("Hi", stop_reason=None, usage={"output_tokens": 0})
    client = anthropic_client([{"type": "message_start", "message": start}, *end])
    with contextlib.suppress(anthropic.APIError):
        list(client.messages.create(model=SONNET, max_tokens=9, messages=ASK, stream=True))
    assert bill() == (0.003, True)


@pytest.mark.parametrize(
    ("model", "counts"),
    [("gpt-4o", (0, 0)), ("gpt-4o", (1000, None)), ("gpt-4o-search-preview", (1000, 100))],
)
def test_a_reply_that_leaves_out_a_count_or_a_fee(model, counts):
    openai_client(completion(model, counts)).chat.completions.create(model=model, messages=ASK)
    assert only()["cost_partial"]


@pytest.mark.parametrize(
    ("split", "expected"), [(None, (0.0035, True)), ({"audio_tokens": 1000}, (0.007, False))]
)
def test_a_transcription_is_priced_as_audio(split, expected):
    client = openai_client({"text": "Hi", "usage": TOKENS | {"input_token_details": split}})
    client.audio.transcriptions.create(model="gpt-4o-transcribe", file=b"sound")
    assert bill() == expected


def test_an_image_is_priced_by_its_tokens():
    usage = TOKENS | {"input_tokens_details": {"text_tokens": 600, "image_tokens": 400}}
    openai_client({"data": [], "usage": usage}).images.generate(model="gpt-image-1", prompt="A cat")
    assert bill() == ((600 * 5 + 400 * 10 + 100 * 40) / 1e6, False)


def test_bedrocks_converse_stream():
    stream = bedrock_stream(
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hi"}}},
        {"messageStop": {"stopReason": "end_turn"}},
        {"metadata": {"usage": {"inputTokens": 1000, "outputTokens": 100}}},
    )
    messages = [{"role": "user", "content": [{"text": "Hello"}]}]
    list(bedrock_client(stream).converse_stream(modelId=NOVA, messages=messages)["stream"])
    assert bill() == (0.00112, False)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        {"generation": "Hi", "generation_token_count": 100, "stop_reason": "length"},
        {"outputs": [{"text": "Hi", "stop_reason": "length"}]},
        {"results": [{"outputText": "Hi", "tokenCount": 100, "completionReason": "LENGTH"}]},
    ],
    ids=["llama", "mistral", "titan"],
)
def test_bedrocks_other_models_have_their_stop_reasons_and_counts(reply, is_streamed):
    metrics = {"inputTokenCount": 1000, "outputTokenCount": 100}
    reply = reply | {"amazon-bedrock-invocationMetrics": metrics}
    request = {"modelId": LLAMA, "body": json.dumps({"prompt": "Hello"})}
    if is_streamed:
        client = bedrock_client(bedrock_stream({"chunk": reply}))
        list(client.invoke_model_with_response_stream(**request)["body"])
    else:
        bedrock_client(reply).invoke_model(**request)["body"].read()
    assert (only()["findings"], tokens()) == (["truncated_output"], (1000, 100))


def test_novas_cache_reads_count_through_invoke_model():
    usage = {"inputTokens": 1000, "outputTokens": 100, "cacheReadInputTokenCount": 5000}
    reply = {"output": {"message": {"content": [{"text": "Hi"}]}}, "usage": usage}
    body = json.dumps({"messages": ASK})
    bedrock_client(reply).invoke_model(modelId=NOVA, body=body)["body"].read()
    assert tokens() == (6000, 100)


@pytest.mark.parametrize("extra", [{}, {"serviceTier": "priority"}, {"guardrailIdentifier": "g"}])
def test_what_invoke_model_sends_beside_its_body_changes_the_price(extra):
    request = {"modelId": f"us.anthropic.{SONNET}", "body": json.dumps({"messages": ASK})}
    bedrock_client(message("Hi")).invoke_model(**request, **extra)["body"].read()
    assert only()["cost_partial"] == bool(extra)


def cached(**control):
    block = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", **control}}
    request = {"messages": [{"role": "user", "content": [block]}]}
    return {"gen_ai.usage.cache_write.input_tokens": 500, "input.value": request}


def sent(kind):
    part = {"type": "blob", "modality": kind, "mime_type": f"{kind}/x", "content": "AAAA"}
    return {"gen_ai.input.messages": [{"role": "user", "parts": [part]}]}


def offered(**tool):
    return {"gen_ai.tool.definitions": [tool]}


@pytest.mark.parametrize(
    ("model", "attributes", "is_partial"),
    [
        (SONNET, cached(), False),
        (SONNET, cached(ttl="1h"), True),
        ("gemini-2.5-flash", sent("image"), False),
        ("gemini-2.5-flash", sent("audio"), True),
        ("gemini-2.5-flash", offered(google_search={}), True),
        ("gpt-5", offered(type="function", name="web_search"), False),
        ("gpt-5", offered(type="web_search"), True),
        (SONNET, offered(type="web_search_20250305", name="web_search"), True),
    ],
)
def test_a_span_whose_request_shows_what_its_counts_omit(model, attributes, is_partial, tmp_path):
    used = {f"gen_ai.usage.{name}": count for name, count in TOKENS.items()}
    import_spans(tmp_path, {"gen_ai.request.model": model} | used | attributes)
    assert only()["cost_partial"] == is_partial


@contextlib.contextmanager
def in_the_apps_span(model):
    provider = TracerProvider()
    provider.add_span_processor(ts.SpanProcessor())
    tracer = provider.get_tracer("app")
    run = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk"}
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    chat |= {f"gen_ai.usage.{name}": count for name, count in TOKENS.items()}
    with (
        tracer.start_as_current_span("run", attributes=run),
        tracer.start_as_current_span("chat", attributes=chat),
    ):
        yield
    provider.shutdown()


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"server_tool_use": {"web_search_requests": 5}}, (0.0545, False)),
        ({"service_tier": "priority"}, (0.0045, True)),
    ],
)
def test_the_apps_span_takes_the_bill_of_the_wrapped_call_inside_it(usage, expected):
    client = anthropic_client(message("Hi", usage=usage))
    with in_the_apps_span(SONNET):
        client.messages.create(model=SONNET, max_tokens=9, messages=ASK)
    assert (only()["agent"], only()["turns"], bill()) == ("desk", 1, expected)


def test_it_takes_that_of_each_request_of_geminis_automatic_calls():
    def get_order() -> str:
        """Look up an order."""
        return "shipped"

    ask = candidate({"functionCall": {"name": "get_order", "args": {}}})
    client = ts.wrap(gemini_client(ask, ask, candidate("It shipped.")))
    with in_the_apps_span(model := "gemini-2.5-flash"):
        client.models.generate_content(model=model, contents="Hi", config={"tools": [get_order]})
    assert (tokens(), bill()) == ((3000, 300), (3 * 0.00055, False))
