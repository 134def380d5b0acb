"""Under `instrument`, a billed call that is sent with no SDK is priced, or marks the total."""

import io
import json

import httpx2
import pytest
import requests

from tests.support.providers import ASK, LOCAL, completion, message, only, response, said, transport
from tests.support.tracing import recordings
from turnscope import session
from turnscope.tracer.auto.http import ADAPTER
from turnscope.tracer.capture import program
from turnscope.tracer.capture import requests as jobs

CHAT = {"model": "gpt-4o", "messages": ASK}
HEARD = {
    "text": "My voice is my password",
    "usage": {
        "input_tokens": 1000,
        "output_tokens": 100,
        "input_token_details": {"audio_tokens": 1000},
    },
}
FORM = {"data": {"model": "gpt-4o-transcribe"}, "files": {"file": ("call.wav", b"RIFF")}}


@pytest.fixture(autouse=True)
def instrumented(monkeypatch, logged):
    monkeypatch.setattr(program, "is_instrumented", True)
    for owner in (httpx2.Client, httpx2.AsyncClient, requests.Session):
        monkeypatch.setattr(owner, "send", owner.send)  # so that it is put back
    ADAPTER.install("httpx2")
    ADAPTER.install("requests")
    jobs._jobs.clear()
    yield
    logged[:] = [line for line in logged if "could not price" not in line]


def client(*replies):
    return httpx2.Client(transport=transport(replies), base_url=f"{LOCAL}/v1", trust_env=False)


def bill():
    return pytest.approx(only()["cost_usd"]), only()["cost_partial"]


class Answering(requests.adapters.BaseAdapter):
    def send(self, request, **_):
        reply = requests.Response()
        reply.status_code, reply.raw = 200, io.BytesIO(json.dumps(HEARD).encode())
        return reply


@pytest.mark.parametrize("library", ["httpx", "requests"])
def test_a_transcription_is_priced_and_its_words_are_not_kept(library, db):
    sender = client(HEARD)
    if library == "requests":
        (sender := requests.Session()).mount("http://", Answering())
    assert sender.post(f"{LOCAL}/v1/audio/transcriptions", **FORM).json() == HEARD
    assert (only()["turns"], bill()) == (0, (0.007, False))
    assert "password" not in repr(recordings(db))


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/audio/transcriptions", {"files": FORM["files"]}),
        ("/images/edits", FORM),
        ("/videos", FORM),
        ("/chat/completions", {"content": iter([b"{}"])}),
        ("/chat/completions", {"content": b"\x1f\x8b compressed"}),
        ("/batches", {"json": {"input_file_id": "file-1"}}),
        ("/messages/batches", {"json": {"requests": [{"custom_id": "1"}]}}),
        ("/threads/t/runs", {"json": {"assistant_id": "asst_1"}}),
        ("/fine_tuning/jobs", {"json": {"model": "gpt-4o", "training_file": "file-1"}}),
        ("/openai/deployments/small/embeddings", {"json": {"input": "Hi"}}),
        ("/responses", {"json": {"prompt": {"id": "pmpt_1"}}}),
        ("/models/imagen-4:predict", {"json": {"instances": []}}),
        ("https://api.cohere.com/v2/embed", {"json": {"model": "embed-v4.0"}}),
    ],
)
def test_any_other_makes_the_total_a_lower_bound(path, sent):
    http = client(completion(), {"id": "1", "status": "queued"})
    with session("desk"):
        http.post("/chat/completions", json=CHAT)
        http.post(path, **sent)
    assert bill() == (0.0035, True)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_background_reply_is_one_turn_of_one_session(is_streamed):
    queued = response(status="queued", usage=None, background=True)
    done = response(said("It shipped."), background=True)
    last = [{"type": "response.completed", "response": done}] if is_streamed else done
    http = client(queued, queued, last, done)
    http.post("/responses", json={"model": "gpt-5", "input": "Where is it?", "background": True})
    for _ in range(3):
        http.get("/responses/resp_1")
    assert (only()["outcome"], only()["turns"], bill()) == ("ok", 1, (0.00225, False))


def test_a_batch_is_priced_from_its_results():
    result = {"custom_id": "1", "result": {"type": "succeeded", "message": message("Hi")}}
    lines = httpx2.Response(200, text=f"{json.dumps(result)}\n" * 2)
    http = client({"id": "msgbatch_1", "processing_status": "in_progress"}, lines)
    with session("desk"):
        http.post("/messages/batches", json={"requests": [{"custom_id": "1"}]})
        http.get("/messages/batches/msgbatch_1/results")
    assert bill() == (0.0045, False)


def test_another_apis_job_that_has_failed_is_left_alone():
    http = client(completion(), *[{"id": "7", "status": "failed", "output": []}] * 2)
    http.post("/chat/completions", json=CHAT)
    http.get("/batches/7")
    http.get("/surveys/responses/7")
    assert only()["outcome"] == "ok"


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_run_on_coheres_own_api(is_streamed):
    end = {"usage": {"billed_units": {"input_tokens": 7, "output_tokens": 2}}}
    call = {"id": "look_1", "function": {"name": "look", "arguments": '{"key": 1}'}}
    text = {"type": "text", "text": "Found."}
    asks = {"role": "assistant", "tool_calls": [call]}
    replies = [{"message": asks} | end, {"message": {"content": [text]}} | end]
    if is_streamed:
        replies = [
            [
                {"type": "message-start", "id": "1"},
                {"type": kind, "index": 0, "delta": {"message": piece}},
                {"type": "message-end", "delta": end},
            ]
            for kind, piece in [
                ("tool-call-start", {"tool_calls": call}),
                ("content-delta", {"content": text}),
            ]
        ]
    http = client(*replies)
    result = {"role": "tool", "tool_call_id": "look_1", "content": "On shelf 12"}
    for messages in (ASK, [*ASK, asks, result]):
        http.post(f"{LOCAL}/v2/chat", json={"model": "command-a-03-2025", "messages": messages})
    run = only()
    assert (run["outcome"], run["turns"], run["tool_calls"]) == ("ok", 2, 1)
    assert run["input_tokens"] == 14
