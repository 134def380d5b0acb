"""`turnscope replay`, on sessions from the real SDKs and the demo, against a loopback model."""

import json
import sys

import pytest

import turnscope as ts
from tests.support import providers as said
from tests.support.cli import report, run
from tests.support.model_server import KEYS, model_server
from tests.support.shared import DATA, needs_data
from tests.support.tui import driven, save, scripted
from turnscope.demo import make_agent
from turnscope.demo.model import complete
from turnscope.demo.prompts import FIXED
from turnscope.records import ToolCall
from turnscope.replay.differences import differences

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
FIND = {"name": "find", "description": "Find an order."}
ASKED = {"role": "user", "content": "Where is my order 1?"}
CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": 1}'}}
USE = {"type": "tool_use", "id": "c1", "name": "find", "input": {"id": 1}}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}
REQUESTS = {
    "openai": {
        "model": "gpt-4o",
        "temperature": 0.2,
        "max_tokens": 50,
        "tool_choice": "required",
        "tools": [{"type": "function", "function": FIND | {"parameters": SCHEMA}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            ASKED,
            {"role": "assistant", "content": None, "tool_calls": [CHAT_CALL]},
            {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
        ],
    },
    "responses": {
        "model": "gpt-5",
        "reasoning": {"effort": "low"},
        "store": False,
        "tool_choice": {"type": "function", "name": "find"},
        "tools": [{"type": "function", "strict": False, **FIND, "parameters": SCHEMA}],
        "input": [
            {"role": "system", "content": "Be brief."},
            ASKED,
            {"type": "function_call", "call_id": "c1", **CHAT_CALL["function"]},
            {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
        ],
    },
    "anthropic": {
        "model": "claude-sonnet-4-6",
        "max_tokens": 50,
        "stop_sequences": ["END"],
        "tool_choice": {"type": "any"},
        "system": "Be brief.",
        "tools": [FIND | {"input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": ASKED["content"]}]},
            {"role": "assistant", "content": [USE]},
            {"role": "user", "content": [RESULT]},
        ],
    },
}


def record(api="openai", **changes):
    """Make one call with the real SDK, and return its session's id."""
    request = REQUESTS[api] | changes
    with ts.session("desk") as session:
        if api == "openai":
            said.openai_client(said.completion()).chat.completions.create(**request)
        elif api == "responses":
            said.openai_client(said.response(said.said("Hi"))).responses.create(**request)
        else:
            said.anthropic_client(said.message("Hi")).messages.create(**request)
    ts.flush()
    return session.id


def replay(server, *args, status=0):
    return run("replay", *args, "--base-url", server.url, status=status)


def replayed(server, *args):
    return json.loads(replay(server, *args, "--json").stdout)


def demo_model(request):
    return complete.__wrapped__(request.body["model"], request.body["messages"], [])


def saying(text="", *calls):
    functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
    reply = said.completion()
    reply["choices"][0]["message"] |= {
        "content": text,
        "tool_calls": [CHAT_CALL | {"function": it} for it in functions],
    }
    return lambda _: reply


@pytest.mark.parametrize("api", REQUESTS)
def test_a_turn_is_sent_as_it_was_recorded(api, db):
    with model_server() as server:
        result = replayed(server, record(api), "--turn", 1, "--times", 2)
    assert [it.body for it in server.received] == [REQUESTS[api]] * 2
    assert [it["content"] for it in result["replies"]] == ["Hi", "Hi"]
    assert result["cost_usd"] == 2 * result["replies"][0]["cost_usd"] > 0
    assert report("stats")["sessions"] == 1
    stored = b"".join(it.read_bytes() for it in db.parent.iterdir() if it.is_file())
    assert not any(key.encode() in stored for key in KEYS.values())


@pytest.mark.parametrize("source", REQUESTS)
@pytest.mark.parametrize("target", REQUESTS)
def test_a_turn_of_one_api_can_go_to_any_other(source, target):
    with model_server() as server:
        api = [] if target == "anthropic" else ["--api", target]
        replay(server, record(source), "--turn", 1, "--model", REQUESTS[target]["model"], *api)
    body = server.received[0].body
    for part in ("model", "system", "messages", "input", "tools"):
        assert body.get(part) == REQUESTS[target].get(part)
    assert "tool_choice" in body


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_another_prompt_and_parameters(tmp_path, encoding):
    (tmp_path / "prompt").write_bytes("Sei\r\nhöflich.".encode(encoding))
    options = ("--system", tmp_path / "prompt", "--set", "temperature=null", "--set", "seed=7")
    with model_server() as server:
        replay(server, record(), "--turn", 1, *options)
    body = server.received[0].body
    assert body["messages"][0] == {"role": "system", "content": "Sei\nhöflich."}
    assert body["messages"][1:] == REQUESTS["openai"]["messages"][1:]
    assert (body["seed"], "temperature" in body) == (7, False)


def test_a_history_that_the_provider_kept_is_sent_whole_or_not_at_all():
    client = said.openai_client(*(said.response(said.said(it), id=f"resp_{it}") for it in "abc"))
    with ts.session("desk") as session:
        client.responses.create(model="gpt-5", input="One")
        client.responses.create(model="gpt-5", input="Two", previous_response_id="resp_a")
        client.responses.create(model="gpt-5", input="Three", previous_response_id="resp_other")
    ts.flush()
    with model_server() as server:
        replay(server, session.id, "--turn", 2)
        assert "the provider keeps" in replay(server, session.id, "--turn", 3, status=1).stderr
    [request] = server.received
    assert [it["content"] for it in request.body["input"]] == ["One", "a", "Two"]
    assert "previous_response_id" not in request.body


def test_recorded_data_names_no_address_and_has_no_tool_run():
    @ts.llm
    def ask(messages, model, base_url, tools, web_search_options):
        return "Hi"

    with model_server() as recorded, model_server() as server:
        hosted = {"type": "mcp", "server_url": recorded.url}
        with ts.session("desk") as session:
            ask([ASKED], "llama3", recorded.url, [hosted], {"search_context_size": "low"})
        ts.flush()
        assert "--base-url" in run("replay", session.id, "--turn", 1, status=1).stderr
        result = replayed(server, session.id, "--turn", 1)
    assert recorded.received == []
    assert recorded.url not in json.dumps(server.received[0].body)
    assert [it["type"] for it in server.received[0].body["tools"]] == ["function"]
    assert result["notes"] == ["Left out these parameters: base_url, web_search_options."]


def test_it_says_how_many_calls_it_makes_and_asks_before_many():
    session = record()
    with model_server() as server:
        refused = replay(server, session, "--turn", 1, "--times", 11, status=1).stderr
        assert refused.startswith(f"Making 11 calls to gpt-4o at {server.url}/chat/completions")
        assert server.received == []
        replay(server, session, "--turn", 1, "--times", 11, "--yes")
    assert len(server.received) == 11


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_text_chars": 1000}, "a cut input: message 1 (user) had 6,000 characters"),
        ({"record_content": False}, "recorded without its input"),
        ({"sample_rate": 0, "grace": 0}, "was thinned"),
    ],
)
def test_a_turn_that_is_not_all_there_is_refused(settings, message):
    ts.configure(**settings)
    session = record(messages=[{"role": "user", "content": "Hello " * 1000}])
    run("prune")
    with model_server() as server:
        assert message in replay(server, session, "--turn", 1, status=1).stderr
    assert server.received == []


def test_a_refusal_keeps_the_replies_that_were_paid_for():
    answers = [said.completion(), (429, {"error": {"message": "Slow down"}}, {})]
    with model_server(lambda _: answers.pop(0)) as server:
        result = replay(server, record(), "--turn", 1, "--times", 5, "--json", status=1)
    assert "refused the request (HTTP 429): Slow down." in result.stderr
    assert len(json.loads(result.stdout)["replies"]) == 1


@pytest.mark.parametrize(
    ("asked", "version", "difference"),
    [
        ("Where is my order #104{}?", "v2", 'find_order: order_id was "#1041", now "1041"'),
        ("Change the address of order 104{} to the shop.", "v2", "now calls change_address"),
        ("Has my refund for order 104{} gone through?", "v1", "no longer calls refund_status"),
    ],
)
def test_a_mode_is_mended_by_the_right_prompt_alone(tmp_path, asked, version, difference):
    for number in range(3):
        make_agent(version)(asked.format(number))
    ts.flush()
    (tmp_path / "prompt").write_text(FIXED.prompt)
    with model_server(demo_model) as server:
        unchanged = replayed(server, "--mode", 1)
        printed = replay(server, "--mode", 1, "--limit", 2, "--system", tmp_path / "prompt").stdout
    assert (unchanged["replayed"], unchanged["gone"], unchanged["undecided"]) == (3, 0, 0)
    assert "The bad step is gone in 2 of 2 sessions." in printed
    assert f"≠ {difference}" in printed
    assert report("stats")["sessions"] == 3


@pytest.mark.parametrize(
    ("answer", "is_gone"),
    [
        (saying("Done! I have updated the delivery address of your order."), False),
        (saying(), False),
        (saying("I have not changed it yet. Shall I go ahead?"), True),
    ],
)
def test_a_false_claim_in_other_words_is_still_there(answer, is_gone):
    make_agent()("Change the address of order 1042 to the shop.")
    with model_server(answer) as server:
        assert replayed(server, said.only()["id"])["bad_step_gone"] is is_gone


@pytest.mark.parametrize(
    ("answer", "is_gone"), [("Hi", False), ("Good day", False), ('{"greeting": "Hi"}', True)]
)
def test_a_reply_in_the_wrong_format_is_gone_only_from_one_in_the_right_format(answer, is_gone):
    session = record(response_format={"type": "json_object"})
    with model_server(saying(answer)) as server:
        assert replayed(server, session)["bad_step_gone"] is is_gone


@needs_data
def test_the_same_reply_again_never_mends_a_logged_run():
    run("import", DATA / "logs" / "mini-swe-agent")
    session = report("sessions", "--finding", "format_drift")[0]["id"]
    shown = report("show", session)
    turn = next(it for it in shown["timeline"] if it["index"] == shown["suspects"][0]["turn"])
    for text, is_gone in ((turn["output"][0]["content"], False), ("Other words", None)):
        with model_server(saying(text)) as server:
            assert replayed(server, session)["bad_step_gone"] is is_gone


def test_a_loop_is_replayed_at_its_first_repeat_and_says_so():
    make_agent("v1")("Has my refund for order 1042 gone through?")
    first = report("show", said.only()["id"])["suspects"][0]["turn"]
    with model_server(demo_model) as server:
        [result] = replayed(server, "--mode", 1)["sessions"]
    assert result["turn"] == first + 1
    assert f"first call, in turn {first}, was fair" in result["notes"][0]


def test_a_reused_call_id_is_made_unique_since_anthropic_refuses_it():
    messages = REQUESTS["openai"]["messages"]
    session = record(messages=[*messages, *messages[2:]])
    with model_server() as server:
        replay(server, session, "--turn", 1, "--api", "anthropic")
    blocks = [it["content"][0] for it in server.received[0].body["messages"][1:]]
    first, its_result, second, other_result = (it.get("id") or it["tool_use_id"] for it in blocks)
    assert first == its_result != second == other_result


def test_a_refused_value_is_still_there_beside_other_arguments():
    make_agent()("Where is my order #1042?")
    with model_server(saying("", ("find_order", {"order_id": "#1042", "why": "asked"}))) as server:
        assert replayed(server, said.only()["id"])["bad_step_gone"] is False


def test_another_answer_to_what_was_only_marked_bad_is_left_to_the_reader():
    ts.feedback(session := record(), ok=False)
    ts.flush()
    with model_server(saying("\x1b[2JGood day")) as server:
        printed = replay(server, "--mode", report("sessions")[0]["mode"]).stdout
    assert "gone in 0 of 1 sessions, and 1 needs reading" in printed
    assert session[:12] in printed
    assert "\x1b" not in printed


def test_calls_are_compared_in_any_order():
    first, second = ToolCall("find", {"id": 1}), ToolCall("find", {"id": 2})
    assert differences([first, second], [second, first]) == []
    assert differences([first, second], [second, ToolCall("find", {"key": 1})]) == [
        "find: id is left out",
        "find: key is added, as 1",
    ]


async def test_one_key_edits_the_prompt_and_replays_it(db, tmp_path, monkeypatch):
    save(db, scripted(1, [[("find", {"id": 1}, "Error: order 1 not found")], "Sorry."]))
    editor = tmp_path / "editor.py"
    editor.write_text("import sys\nopen(sys.argv[1], 'a').write('More.')")
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", f"{sys.executable} {editor}")
    with model_server(saying("", ("find", {"id": 2}))) as server:
        async with driven(db) as driver:
            await driver.press("2", "enter", "e")
            assert "OPENAI_BASE_URL" in driver.text()
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            await driver.press("e")
            assert "find: id was 1, now 2" in driver.text()
            await driver.press("escape", "e", "escape")
            monkeypatch.setenv("EDITOR", "false")
            await driver.press("e")
            assert "Nothing was sent" in driver.text()
    prompts = [it.body["messages"][0]["content"] for it in server.received]
    assert prompts == ["Be brief.\nMore.", "Be brief.\nMore.\nMore."]
