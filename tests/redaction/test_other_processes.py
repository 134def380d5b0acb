"""What is learned reaches the other processes of a conversation, and whatever is forwarded."""

import json
import subprocess
import sys

import openai
import pytest

import turnscope as ts
from tests.redaction.test_earlier_text import FIRST_MESSAGE, document, leaks, says
from tests.support import providers
from tests.support.cli import report, run
from tests.support.ingest import Sidecar
from tests.support.model_server import model_server
from tests.support.receivers import over_http, wait_until
from tests.support.tracing import query, recordings
from turnscope.redaction import MARKER

CUSTOMER = {
    "first_name": "Zebulon",
    "last_name": "Quill",
    "姓名": "王小明",
    "street": "12 Larch Street",
    "dob": "1984-03-07",
    "password": 'tr0"ub\\4 dor',
}
WORKER = """
import json, sys
import turnscope as ts

ts.configure(db=sys.argv[1])
with ts.session("desk", conversation_id="c1"):
    ts.tool(lambda: json.loads(sys.argv[2]), name="look_up")()
"""


def test_what_another_worker_learned_is_masked_in_that_conversation(db):
    subprocess.run([sys.executable, "-c", WORKER, db, json.dumps(CUSTOMER)], check=True)
    values = ["Zebulon", "小明", "12 larch st", "7 March 1984", CUSTOMER["password"]]
    for value in [*values, *values]:
        with ts.session("desk", conversation_id="c1"):
            says(f"It is {value}, as I said")
        assert ts.flush()
        held = b"".join(path.read_bytes() for path in db.parent.iterdir() if path.is_file())
        assert not [it for it in (value, "ub\\", "Quill") if it.encode() in held]
    requests = [it["request"] for it in report("sessions", "--limit", "20") if it["request"]]
    assert [MARKER.sub("x", it) for it in requests] == ["It is x, as I said"] * 10
    assert len(set(requests)) == len(values)
    assert MARKER.search(requests[-1])[0] in repr([it.spans[-1] for it in recordings(db)])

    with ts.session("desk", conversation_id="c2"):
        says("It is Zebulon")
    assert ts.flush()
    assert leaks(db) == ["Zebulon"]
    run("delete", "--conversation", "c1")
    assert query(db, "SELECT count(*) FROM learned") == [(0,)]


def test_so_it_is_in_a_comment_that_comes_alone(db):
    subprocess.run([sys.executable, "-c", WORKER, db, json.dumps(CUSTOMER)], check=True)
    (session,) = report("sessions")
    ts.feedback("c1", ok=False, comment="Zebulon left")
    assert ts.flush()
    run("feedback", session["id"], "--bad", "--comment", "Zebulon is cross")
    assert MARKER.sub("x", report("sessions")[0]["story"]) == "Marked bad: x is cross"
    assert leaks(db) == []


def test_a_wrapped_clients_earlier_call_is_scrubbed_before_it_is_forwarded(db):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "sign_in", "arguments": '{"password": "walrus1357"}'},
    }
    asks = providers.completion()
    asks["choices"][0]["message"] = {"role": "assistant", "content": None, "tool_calls": [call]}
    replies = [providers.completion(), asks, providers.completion()]
    messages = [{"role": "user", "content": FIRST_MESSAGE}]
    with over_http() as backend, model_server(lambda _: replies.pop(0)) as server:
        ts.configure(export=backend.url, sample_rate=1)
        client = ts.wrap(openai.OpenAI(base_url=server.url, api_key="none"))
        with ts.session("desk"):
            client.chat.completions.create(model="gpt-4o", messages=messages)
            assert ts.flush()
            assert leaks(db) == ["Zebulon", "walrus1357"]
            client.chat.completions.create(model="gpt-4o", messages=messages)
            result = {"role": "tool", "tool_call_id": "c", "content": '{"first_name": "Zebulon"}'}
            messages += [asks["choices"][0]["message"], result]
            client.chat.completions.create(model="gpt-4o", messages=messages)
        assert ts.flush()
        wait_until(backend.roots)
        assert_only_markers_left(db, backend)


def assert_only_markers_left(db, backend):
    sent = b"".join(request.body for request in backend.requests)
    assert b"sign me in with [secret:" in sent
    assert b"Zebulon" not in sent
    assert b"walrus1357" not in sent
    wait_until(lambda: leaks(db) == [])


def test_a_live_server_scrubs_before_it_forwards(db, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_SAMPLE_RATE", "1")
    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": FIRST_MESSAGE}]}])
    with over_http() as backend, Sidecar(db, "--export", backend.url) as sidecar:
        for sent in (
            document(1, 2, 1, operation__name="chat", input__messages=messages),
            document(
                1,
                3,
                1,
                operation__name="execute_tool",
                tool__name="sign_in",
                tool__call__arguments='{"password": "walrus1357"}',
                tool__call__result='{"first_name": "Zebulon"}',
            ),
            document(1, 1, 0, operation__name="invoke_agent"),
        ):
            assert sidecar.post(sent).status == 200
        wait_until(backend.roots)
        assert_only_markers_left(db, backend)


@pytest.mark.parametrize("stored_first", [False, True])
def test_customers_in_one_template_are_one_setup(db, stored_first):
    @ts.llm
    def ask(messages):
        return "Hello"

    for name in ("Ann Lee", "Bo", "Cas B. van Dijk", "Quill, Orla", "王小明"):
        with ts.session("desk"):
            prompt = {"role": "system", "content": f"Be kind to {name} today."}
            ask([prompt, {"role": "user", "content": "Hi"}])
            assert not stored_first or ts.flush()
            ts.tool(lambda name=name: {"full_name": name}, name="look_up")()
    assert ts.flush()
    assert query(db, "SELECT count(DISTINCT prompt_hash) FROM session") == [(1,)]
