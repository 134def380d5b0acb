"""Last replies that are no answer, loops of words, and runs that end early."""

import asyncio
import contextlib
import json

import pytest

import turnscope as ts
from tests.support.dialogues import chat, did, judged, user
from tests.support.runs import REQUEST, Loop, call, diagnosed, kinds
from tests.support.tracing import fresh_tracer, recordings  # noqa: F401
from turnscope.detectors.analysis import diagnose

ASK = "How many lamps are in stock?"
STOCK = did("get_stock", "12", item="lamp")
OK = ("ok", None)


def verdict(db):
    diagnosis = diagnosed(db)
    return diagnosis.outcome, kinds(diagnosis)


def completion(content, reason="stop"):
    return {"choices": [{"message": {"content": content}, "finish_reason": reason}]}


def chunk(text, reason=None):
    return {"id": "r", "choices": [{"delta": {"content": text}, "finish_reason": reason}]}


def replay(*replies):
    """A model that gives these replies in turn."""
    queue = list(replies)
    return ts.llm(lambda messages: queue.pop(0))


# Empty answers


@pytest.mark.parametrize("answer", ["", " \n", "\u200b", "<think>It is 12.</think>"])
def test_an_empty_answer(answer):
    assert judged(ASK, STOCK, answer) == ("failed", "empty_answer")


@pytest.mark.parametrize("record_content", [True, False])
@pytest.mark.parametrize(("fallback", "findings"), [("", ["empty_answer"]), ("Try later.", [])])
def test_an_empty_reply_that_the_program_may_replace(db, fallback, findings, record_content):
    ts.configure(record_content=record_content)
    ts.agent(lambda: replay(completion(""))([REQUEST]) and fallback)()
    assert kinds(diagnosed(db)) == findings


@pytest.mark.parametrize(
    "items",
    [["0"], ["", user("Hello?"), "12."], [did("send_message", "sent", text="12"), ""]],
    ids=["short", "mended", "sent by a tool"],
)
def test_what_is_no_empty_answer(items):
    assert judged(ASK, STOCK, *items) == OK


def test_silence_after_a_write_is_only_suspect():
    diagnosis = chat("Order ten.", did("place_order", "ok"), "")
    assert (diagnosis.outcome, [it.level for it in diagnosis.findings]) == ("ok", ["suspicion"])


def test_an_error_is_the_cause_of_the_silence_after_it():
    assert judged(ASK, did("get_stock", "Error: down"), "") == ("failed", "tool_error")


def test_a_reply_of_an_unknown_shape_is_not_empty(db):
    replay({"said": "12", "usage": {"prompt_tokens": 5, "completion_tokens": 1}})([REQUEST])
    assert verdict(db) == ("ok", [])


# Replies that were not final

PAUSE = {"content": [{"type": "text", "text": "Searching."}], "stop_reason": "pause_turn"}
UNFINISHED = ("failed", ["unfinished_reply"])


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([PAUSE], UNFINISHED),
        ([PAUSE, completion("12.")], ("ok", [])),
        ([completion("Let me see.", "tool_calls")], UNFINISHED),
        ([{"content": [], "stop_reason": "tool_use"}], UNFINISHED),
    ],
)
def test_a_stop_that_is_no_end(db, replies, expected):
    model = replay(*replies)
    with ts.session():
        for _ in replies:
            model([REQUEST])
    assert verdict(db) == expected


ANTHROPIC = [
    {"type": "message_start", "message": {"model": "claude-x", "usage": {"input_tokens": 5}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "12."}},
]
RESPONSES = [
    {"type": "response.created", "response": {"id": "r", "status": "in_progress"}},
    {"type": "response.output_text.delta", "delta": "12."},
]
USAGE = {"id": "r", "choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([chunk("About twel")], UNFINISHED),
        ([chunk("大约十")], UNFINISHED),
        (ANTHROPIC, UNFINISHED),
        (RESPONSES, UNFINISHED),
        ([chunk("Twelve.")], ("ok", ["unfinished_reply"])),
        ([chunk("Twelve"), chunk("", "stop")], ("ok", [])),
        ([chunk("Twelve"), USAGE], ("ok", [])),
        ([chunk("Twelve"), {**USAGE, "model": "claude-x"}], ("ok", [])),
        (["Twel", "ve"], ("ok", [])),
    ],
)
def test_a_stream_that_just_stops(db, chunks, expected):
    @ts.llm
    def model(messages):
        yield from chunks

    list(model([REQUEST]))
    assert verdict(db) == expected


# A call in the text

CALL = '{"name": "get_stock", "arguments": {"item": "lamp"}}'


@pytest.mark.parametrize(
    "answer",
    [
        CALL,
        f"[{CALL}]",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"好的。<tool_call>{CALL}",
        f"Looking it up:\n```json\n{CALL}\n```",
        '{"parameters": {"item": "lamp"}, "name": "get_stock"}',
        "<function=get_stock><parameter=item>lamp</parameter></function>",
        f"[TOOL_CALLS][{CALL}]",
        '```tool_code\nprint(default_api.get_stock(item="lamp"))\n```',
        'Action: get_stock\nAction Input: {"item": "lamp"}',
    ],
)
def test_a_call_left_in_the_text(answer):
    assert judged(ASK, answer, tools=["get_stock"]) == ("failed", "tool_call_in_text")


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (ASK, '{"name": "lamp", "parameters": {"watts": 40}}'),
        (ASK, "I used get_stock(item='lamp'), and there are 12."),
        ("What does the log mean?", f"The tag `<tool_call>{CALL}</tool_call>` wraps a call."),
        (ASK, 'You can run it like this:\n```python\nget_stock(item="lamp")\n```'),
        (ASK, f"The failing request was:\n{CALL}"),
        ("Show me an example call.", f"```json\n{CALL}\n```"),
    ],
)
def test_talk_of_calls(question, answer):
    assert judged(question, answer, tools=["get_stock"]) == OK


def test_with_no_tools_on_offer_the_program_may_parse_the_text():
    assert judged(ASK, f"<tool_call>{CALL}</tool_call>") == OK


# The turn limit


@pytest.mark.parametrize(
    "notice",
    [
        "Agent stopped due to iteration limit or time limit.",
        "Agent stopped due to max iterations.",
        "Sorry, need more steps to process this request.",
        "Reached max steps.",
        "Model call limits exceeded: run limit (5/5)",
        "Max turns (10) exceeded",
        "Maximum number of turns 5 reached.",
        "已达到最大迭代次数，任务终止。",
    ],
)
def test_a_frameworks_own_notice(db, notice):
    assert judged(ASK, STOCK, notice) == ("failed", "max_turns")
    ts.agent(lambda: replay("Thinking.")([REQUEST]) and {"output": notice})()
    assert verdict(db) == ("failed", ["max_turns"])


@pytest.mark.parametrize(
    "answer",
    [
        "The maximum number of iterations is 100.",
        '"Agent stopped due to iteration limit" means that you should raise max_iterations.',
        "The solver reached the maximum number of iterations.",
        "You have reached your step goal!",
        "最大迭代次数默认是 100。",
    ],
)
def test_talk_of_limits(answer):
    assert judged(ASK, STOCK, answer) == OK


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (did("get_stock", "3", item="bulb"), ("failed", "max_turns")),
        (did("bash", "diff --git a b", command="git diff"), OK),
        (did("save_report", "saved"), OK),
        (did("delete_file", "The user denied this call."), OK),
    ],
)
def test_a_long_transcript_that_ends_on_a_call(last, expected):
    calls = [did("get_stock", "1", item=str(number)) for number in range(6)]
    assert judged(ASK, *calls, last) == expected


@pytest.mark.parametrize("last", [STOCK, STOCK[:1]])
def test_a_short_transcript_shows_no_limit(last):
    assert judged(ASK, did("search", "lamp"), last) == OK


# Loops


@pytest.mark.parametrize(
    "result",
    [
        '{{"hits": [], "took_ms": 1{0}}}',
        '{{"hits": [], "requestId": "a{0}f", "timestamp": "2027-01-04T10:00:0{0}Z"}}',
        "Chunk ID: 9c{0}\nWall time: 0.{0} seconds\nOutput:\nnothing",
        "1 failed in 0.4{0}s",
        "Error: upstream is down (ref 7b{0}c)",
        "没有结果，耗时 1{0} 毫秒",
        "[]\n\n[Warning: you have called this tool {0} times with the same arguments]",
    ],
)
def test_results_that_differ_only_in_noise(result):
    calls = [did("search", result.format(number), query="lamp") for number in range(3)]
    assert "loop" in kinds(chat(ASK, *calls, "None."))


@pytest.mark.parametrize(
    "last", ["[]\nWarning: repeated call.", "I tried reusing the same input, I must stop."]
)
def test_a_warning_that_comes_only_later(last):
    calls = [did("search", result) for result in ("[]", last, last)]
    assert judged(ASK, *calls, "None.") == ("failed", "loop")


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("get_job", '{{"progress": {0}0, "took_ms": 1{0}}}'),
        ("get_job", "Ready in {0} minutes"),
        ("get_price", '{{"price": 10.{0}, "time": "10:00:0{0}"}}'),
        ("get_time", '{{"time": "10:00:0{0}"}}'),
        ("next_ticket", '{{"id": {0}}}'),
    ],
)
def test_results_that_really_change(tool, result):
    assert judged(ASK, *[did(tool, result.format(number)) for number in range(4)], "Here.") == OK


@pytest.mark.parametrize("tool", ["press_key", "scrollDown", "wait", "roll_die"])
def test_an_action_that_is_meant_to_be_repeated(tool):
    again = did(tool, "ok")
    assert kinds(chat(ASK, *[again] * 4, "Here.")) == []
    assert judged(ASK, *[again] * 8, "Here.") == ("failed", "loop")
    assert judged(ASK, *[did(tool, "Error: down")] * 3, "Here.")[0] == "failed"


@pytest.mark.parametrize("state", ["running", "处理中"])
def test_a_short_wait_that_the_agent_ends_is_only_suspect(state):
    poll = did("get_job", {"state": state})
    diagnosis = chat(ASK, *[poll] * 3, "It is still going.")
    assert [(it.kind, it.level) for it in diagnosis.findings] == [("loop", "suspicion")]
    assert diagnosis.outcome == "ok"
    assert judged(ASK, *[poll] * 8, "It is still going.") == ("failed", "loop")


def test_polling_with_a_clock_is_no_loop_once_it_ends():
    states = enumerate(["running"] * 4 + ["done"])
    calls = [did("get_job", {"state": state, "elapsed": number}) for number, state in states]
    assert judged(ASK, *calls, "Here.") == OK


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["Thinking.", user("Go on.")] * 3, ("failed", "loop")),
        (
            ["我在想。", user("第1次：无效"), "我在想。", user("第2次：无效"), "我在想。"],
            ("failed", "loop"),
        ),
        (["Thanks!", user("Bye."), "You too!", user("Bye.")] * 3, ("failed", "loop")),
        ([*["Thinking.", user("Go on.")] * 3, "12."], ("recovered", "loop")),
        (["Thinking.", user("Go on.")] * 2, OK),
        (["Noted.", user("Add 1 egg."), "Noted.", user("Add 2 eggs."), "Noted."], OK),
    ],
)
def test_a_loop_of_words_alone(items, expected):
    assert judged(ASK, *items) == expected


@pytest.mark.parametrize("texts", [["a"] * 4, ["a", "b", "c", "d"]], ids=["samples", "a batch"])
def test_separate_calls_may_agree(db, texts):
    with ts.session():
        for text in texts:
            replay("positive")([{"role": "system", "content": "Label it."}, user(text)])
    assert verdict(db) == ("ok", [])


# Work that was never awaited


@pytest.mark.parametrize(
    ("result", "errors"),
    [
        ("<coroutine object stock at 0x7f10aa20bc40>", 1),
        (json.dumps({"lamps": "<coroutine object Shop.stock at 0x7f10>"}), 1),
        ("[object Promise]", 1),
        ("If you see <coroutine object f at 0x7f10>, add an await.", 0),
    ],
)
def test_a_coroutine_as_a_result(result, errors):
    assert chat(ASK, did("get_stock", result), "Forty.").totals.tool_errors == errors


def test_a_coroutine_from_a_traced_tool_or_as_the_answer(db):
    def printed(function):
        with contextlib.closing(function()) as coroutine:
            return str(coroutine)

    stock = ts.tool(lambda: asyncio.sleep(0), name="stock")
    Loop([call("stock"), "Forty."], tools={"stock": lambda: printed(stock)}, decorated=False).run()
    ts.agent(lambda: printed(lambda: asyncio.sleep(0)))()
    assert [kinds(diagnose(it)) for it in recordings(db)] == [["tool_error"], ["empty_answer"]]
