"""Calls with no agent around them, in an instrumented program, are joined into sessions."""

import asyncio
import contextlib
import logging
import random
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnscope as ts
from tests.support.tracing import recordings, summaries
from turnscope.tracer.capture import inferred_run, program
from turnscope.tracer.writer.thread import writer

LONG_ANSWER = "Invoice 77 was refunded on Monday."


@pytest.fixture(autouse=True)
def instrumented(monkeypatch):
    """Only the joining: the rest of `instrument` could not be undone after the test."""
    monkeypatch.setattr(program, "is_instrumented", True)
    monkeypatch.setenv("TURNSCOPE_AGENT", "desk")


@ts.llm(model="m")
def model(messages, reply, tools=None, **parameters):
    if isinstance(reply, Exception):
        raise reply
    return reply


def said(text, role="assistant"):
    return {"role": role, "content": text}


class Chat:
    def __init__(self, request, tool="look", ids="unique", system="You help."):
        self.messages = [said(system, "system"), said(request, "user")]
        self.tool, self.ids = tool, ids
        self.tools = [{"type": "function", "function": {"name": tool}}]

    def ask(self, key=None):
        call_id = {"unique": f"call_{random.getrandbits(96):x}", "numbered": "call_0"}.get(self.ids)
        function = {"name": self.tool, "arguments": {"key": key or len(self.messages)}}
        self.send({"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]})
        self.call_id = call_id
        return self

    def result(self, text="found"):
        self.messages.append({"role": "tool", "tool_call_id": self.call_id, "content": text})
        return self

    def answer(self, text="Done."):
        return self.send(said(text))

    def send(self, reply):
        self.messages.append(model(self.messages, reply, self.tools))
        return self


def end_program():
    for it in list(writer.at_exit):
        it.stop()


def shapes(db):
    return [(it["outcome"], it["turns"], it["tool_calls"]) for it in summaries(db)]


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@settings(max_examples=15)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.data())
def test_interleaved_runs_stay_apart_and_whole(tmp_path_factory, lengths, data):
    ts.configure(db=(db := tmp_path_factory.mktemp("store") / "t.db"))
    ids = data.draw(st.sampled_from(["unique", "numbered", "none"]))
    chats = [Chat(f"Request {at}", ids=ids) for at in range(len(lengths))]
    left = list(lengths)
    for at in data.draw(
        st.permutations([at for at, n in enumerate(lengths) for _ in range(n + 1)])
    ):
        chats[at].ask().result() if left[at] else chats[at].answer()
        left[at] -= 1
        if data.draw(st.booleans()):
            ts.flush()
    stored = sorted((it["turns"], it["tool_calls"], it["outcome"]) for it in summaries(db))
    assert stored == [(n + 1, n, "ok") for n in sorted(lengths)]
    for recording in recordings(db):
        last = ts.Turn(0, recording.spans[-1], [], None)
        sent = recording.input_of(last)
        assert len(sent) == len(chats[int(sent[1].content[-1])].messages) - 1


def test_each_question_of_a_chat_is_a_session(db):
    chat = Chat("Where is it?").ask().result().answer()
    chat.messages.append(said("And the other?", "user"))
    chat.ask().result().answer()
    assert shapes(db) == [("ok", 2, 1)] * 2
    assert {it["agent"] for it in summaries(db)} == {"desk"}


def test_the_same_run_twice_is_two_sessions_even_if_the_first_never_ended(db):
    Chat("Where?", ids="none").ask().result().ask()
    in_a_thread(lambda: Chat("Where?", ids="none").ask().result().ask().result().answer())
    end_program()
    assert shapes(db) == [("failed", 2, 2), ("ok", 3, 2)]


def test_a_response_id_joins_calls_from_different_threads(db):
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    model("Where?", {"id": "resp_1", "output": [call]})
    result = [{"type": "function_call_output", "call_id": "c", "output": "here"}]
    in_a_thread(lambda: model(result, said("Here."), previous_response_id="resp_1"))
    assert shapes(db) == [("ok", 2, 1)]


async def test_tasks_that_are_alike_in_every_word_stay_apart(db):
    async def run():
        chat = Chat("Where?", ids="numbered")
        for _ in range(2):
            chat.ask().result()
            await asyncio.sleep(0)
        chat.answer()

    await asyncio.gather(*(run() for _ in range(5)))
    assert shapes(db) == [("ok", 3, 2)] * 5


@pytest.mark.parametrize("written_first", [False, True])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_sub_agent_in_a_tool_is_part_of_the_run(db, written_first, elsewhere):
    def billing():
        Chat("Check 77", "invoice", system="You bill.").ask().result().answer(LONG_ANSWER)

    chat = Chat("Why two charges?").ask()
    in_a_thread(billing) if elsewhere else billing()
    if written_first:
        assert len(summaries(db)) == 2
    chat.result(f'{{"report": "{LONG_ANSWER}"}}' if elsewhere else "refunded").answer()
    assert shapes(db) == [("ok", 4, 2)]
    assert ts.open().stats()["sessions"] == 1


def test_another_threads_call_and_a_later_one_are_not_part_of_a_waiting_run(db):
    chat = Chat("Where?").ask()
    in_a_thread(lambda: Chat("Translate this", "other").answer(LONG_ANSWER))
    chat.result().ask()
    Chat("Grade that", "other", system="You judge.").answer()
    end_program()
    assert shapes(db) == [("failed", 2, 2), ("ok", 1, 0), ("ok", 1, 0)]


@pytest.mark.parametrize("in_the_history", [False, True])
def test_a_summary_that_replaces_the_history_goes_on_with_the_run(db, in_the_history):
    chat = Chat("Where is my parcel, order 17?").ask().result()
    told = [said(f"Sum up: {chat.messages}", "user")]
    model([*chat.messages, said("Sum up.", "user")] if in_the_history else told, said(LONG_ANSWER))
    chat.messages[1:] = [said(f"So far: {LONG_ANSWER}", "user")]
    chat.ask().result().answer()
    assert [it["turns"] for it in summaries(db)] == [4]


def test_a_scratchpad_in_one_growing_prompt_is_one_session(db):
    prompt = "Use look. Write Action:, Action Input:, and wait for an Observation.\nWhere?"
    for key in "ab":
        step = f"Thought: I should look at {key} next.\nAction: look\nAction Input: {key}"
        prompt += f"\n{model([said(prompt, 'user')], step)}\nObservation: nothing at {key}"
    model([said(prompt, "user")], "Final Answer: nowhere")
    assert shapes(db) == [("ok", 3, 2)]


def test_a_hand_off_with_a_new_history_is_one_session(db):
    Chat("Why two charges?", "transfer_to_billing").ask()
    Chat("Check 77", "invoice", system="You bill.").ask().result().answer()
    end_program()
    assert shapes(db) == [("ok", 3, 2)]


def test_a_retry_is_part_of_the_run(db):
    chat = Chat("Where?")
    for _ in range(2):
        with contextlib.suppress(OSError):
            chat.send(OSError("overloaded"))
        chat.ask().result()
    chat.answer()
    assert shapes(db) == [("recovered", 5, 2)]


def test_one_call_that_asks_for_a_tool_has_not_run_out_of_turns(db):
    Chat("Label this", "label").ask()
    end_program()
    assert shapes(db) == [("ok", 1, 1)]


@pytest.mark.parametrize(
    ("choice", "is_suspect"),
    [
        ({}, True),
        ({"tool_choice": "auto"}, True),
        ({"tool_choice": "required"}, False),
        ({"tool_choice": {"type": "tool", "name": "look"}}, False),
        ({"toolConfig": {"toolChoice": {"any": {}}}}, False),
        ({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}, False),
    ],
)
def test_a_run_that_stops_at_its_first_tool_is_suspect_unless_that_was_forced(choice, is_suspect):
    reply = {"role": "assistant", "tool_calls": [{"id": "1", "name": "look", "arguments": {}}]}
    model([said("Where?", "user")], reply, [{"name": "look"}], **choice)
    end_program()
    assert ts.flush()
    assert [it["suspect"] for it in ts.open().sessions()] == [is_suspect]


def test_data_that_is_asked_for_again_is_no_loop(db):
    schema = {"type": "object", "properties": {"days": {"type": "integer"}}}
    tools = [{"name": "Parcel", "parameters": schema}]

    def extract(request, *attempts):
        messages = [said(request, "user")]
        for days in attempts:
            call = {"id": f"call_{days}", "name": "Parcel", "arguments": {"days": days}}
            reply = {"role": "assistant", "tool_calls": [call]}
            model(messages, reply, tools, tool_choice={"type": "tool", "name": "Parcel"})
            refusal = {"role": "tool", "tool_call_id": call["id"], "content": "Validation error"}
            messages = [*messages, reply, refusal]

    extract("When?", "soon", 3)
    extract("And this one?", 4)
    extract("And that one?", "soon", "later")
    end_program()
    assert ts.flush()
    again, at_once, never = ts.open().sessions()[::-1]
    assert (again["outcome"], again["findings"]) == ("recovered", ["bad_arguments"])
    assert (at_once["outcome"], at_once["suspect"]) == ("ok", False)
    assert never["outcome"] == "failed"


def test_it_is_suspect_where_other_runs_of_that_agent_go_on(db):
    Chat("Where?").ask()
    Chat("And this one?").ask().result().answer()
    end_program()
    sessions = ts.open().sessions()[::-1]
    assert [(it["outcome"], it["suspect"]) for it in sessions] == [("ok", True), ("ok", False)]


def test_a_tools_exception_that_a_server_logs_fails_the_run(db, caplog):
    def look():
        raise OSError("the index is down")

    def unrelated():
        raise OSError("the mail bounced")

    chat = Chat("Where?").ask()
    for work in (unrelated, look):
        try:
            work()
        except OSError:
            logging.getLogger("server").exception("request failed")
        if work is unrelated:
            chat.result().ask()
    end_program()
    (session,) = ts.open().sessions()
    assert (session["outcome"], session["tool_errors"]) == ("failed", 1)
    assert "the index is down" in session["story"]
    assert "max_turns" not in session["findings"]
    assert len(caplog.records) == 2


@pytest.mark.parametrize(("result", "errors"), [("the index is down", 1), ("found", 0)])
def test_a_logged_exception_that_a_run_survives_counts_if_the_model_is_told(db, result, errors):
    def look():
        raise OSError("the index is down")

    chat = Chat("Where?").ask()
    try:
        look()
    except OSError:
        logging.getLogger("framework").exception("tool failed")
    chat.result(result).answer()
    assert [it["tool_errors"] for it in summaries(db)] == [errors]


def test_a_run_that_is_left_waiting_ends_by_itself(db, monkeypatch):
    monkeypatch.setattr(inferred_run, "TOOL_PATIENCE_S", 1.0)
    Chat("Where?").ask(1).result().ask(1).result().ask(1)
    deadline = time.monotonic() + 60
    while summaries(db)[0]["state"] == "running" and time.monotonic() < deadline:
        time.sleep(0.1)
    assert summaries(db)[0]["cause_kind"] == "loop"


def test_a_decorated_tool_joins_the_run_that_asked_and_labels_it(db):
    @ts.tool
    def look(key):
        ts.annotate({"user": "u1"})
        raise OSError("down")

    chat = Chat("Where?").ask(7)
    for _ in range(2):  # the second time, nothing has asked for it
        with contextlib.suppress(OSError):
            look(7)
        if len(chat.messages) == 3:
            chat.result("nothing").answer("Sorry.")
    assert shapes(db) == [("failed", 2, 1), ("failed", 0, 1)]
    assert recordings(db)[0].session.attributes == {"user": "u1"}


@pytest.mark.parametrize(("result", "outcome"), [("Error: not found", "failed"), ("Oslo", "ok")])
def test_a_pipelines_last_agent_mends_nothing_without_a_tool(db, result, outcome):
    with ts.session("desk"):
        ts.agent(name="finder")(lambda: Chat("Where?").ask().result(result).answer() and "Done.")()
        ts.agent(name="writer")(lambda: Chat("Word it.").answer("Here it is.") and "Here it is.")()
    assert shapes(db) == [(outcome, 3, 1)]
