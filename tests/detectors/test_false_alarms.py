"""What looks like a failure and is none, beside the real failure nearest to it."""

import asyncio
import contextlib
import subprocess
import traceback

import pytest

import turnscope as ts
from tests.support.dialogues import chat, did, judged
from tests.support.runs import REQUEST, Loop, call, diagnosed, kinds
from tests.support.tracing import fresh_tracer, recordings  # noqa: F401
from turnscope.detectors.analysis import diagnose
from turnscope.faults.stamping import stamp_faults
from turnscope.records import AgentSpan, Fault

MISSING = did("get_order", "Error: order 17 not found")


def verdict(db):
    diagnosis = diagnosed(db)
    return diagnosis.outcome, kinds(diagnosis)


# Asking the user


@pytest.mark.parametrize(
    "answer",
    [
        "I can't find that order. Please check the order number.",
        "Could you double-check the number? Is there anything else?",
        "That one isn't there. What email did you use?",
        "Did you mean order 71?",
        "I'll need your postcode to find it.",
        "That day is full. Would you like another date?",
        "没有找到该订单，请核对订单号。",
        "订单不存在，您下单用的是哪个手机号？",
    ],
)
def test_asking_the_user_after_an_error(answer):
    diagnosis = chat("Where is order 17?", MISSING, answer)
    assert diagnosis.outcome == "recovered"
    assert diagnosis.story.endswith("→ the agent asked the user for what it needed")


@pytest.mark.parametrize(
    "answer",
    [
        "I can't find it.",
        "I can't find it. Is there anything else I can help with?",
        "I can't find it. What else can I do for you?",
        "Please try again later.",
        "Please check back in an hour, or contact support.",
        "It ships on Monday. Let me know if you have any questions.",
        "系统繁忙，请稍后再试。还有什么可以帮您？",
    ],
)
def test_a_courtesy_is_no_request(answer):
    assert judged("Where is order 17?", MISSING, answer) == ("failed", "tool_error")


def test_asking_does_not_excuse_a_loop_or_a_false_claim():
    assert judged("Where?", *[MISSING] * 3, "Please check the number.")[0] == "failed"
    answer = "I have cancelled it. Please confirm your email."
    assert judged("Cancel.", did("cancel", "Error: down"), answer) == ("failed", "false_claim")


# A user who says no, or leaves


@pytest.mark.parametrize(
    ("text", "errors"),
    [
        ("The user doesn't want to proceed with this tool use.", 0),
        ("Error: User rejected the tool call for `delete_file`", 0),
        ("Error: permission denied by user", 0),
        ("The tool call was denied.", 0),
        ('{"error": "user_declined"}', 0),
        ("错误：用户拒绝了此操作", 0),
        ("Error: permission denied", 1),
        ("Error: Access denied for user 'root'", 1),
        ("Error: the user does not have permission", 1),
        ("Error: rejected by the server", 1),
    ],
)
def test_a_denied_tool(text, errors):
    ask, result = did("delete_file", text)
    diagnosis = chat("Tidy up.", ask, {**result, "is_error": True}, "I left it alone.")
    assert (diagnosis.totals.tool_errors, diagnosis.outcome) == (errors, ("ok", "failed")[errors])


def test_a_denial_that_is_raised(db):
    def delete_file():
        raise PermissionError("Denied by the user")

    Loop([call("delete_file"), "I left it alone."], tools={"delete_file": delete_file}).run()
    assert verdict(db) == ("ok", [])


@pytest.mark.parametrize("waits_in", ["model", "agent"])
@pytest.mark.parametrize(
    ("how", "expected"), [("cancel", ("ok", [])), ("deadline", ("failed", ["timeout"]))]
)
async def test_a_tab_that_closes_during_the_answer(db, waits_in, how, expected):
    has_begun = asyncio.Event()

    async def wait(place):
        if place == waits_in:
            has_begun.set()
            await asyncio.sleep(60)

    @ts.llm
    async def model(messages):
        yield "It is on its"
        await wait("model")

    @ts.agent
    async def agent():
        async for _ in model([REQUEST]):
            await wait("agent")

    async def serve():
        async with asyncio.timeout(None) as deadline:
            deadlines.append(deadline)
            await agent()

    deadlines = []
    task = asyncio.ensure_future(serve())
    await has_begun.wait()
    if how == "cancel":
        task.cancel()
    else:
        deadlines[0].reschedule(0)
    await asyncio.gather(task, return_exceptions=True)
    assert verdict(db) == expected


class ClientDisconnect(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "outcome"), [(ClientDisconnect, "ok"), (BrokenPipeError, "ok"), (KeyError, "failed")]
)
def test_an_error_while_the_answer_is_sent(db, error, outcome):
    @ts.llm
    def model(messages):
        yield from ("It is", " on its way.")

    with pytest.raises(error), ts.session():
        for _ in model([REQUEST]):
            raise error
    assert diagnosed(db).outcome == outcome


# Shells

WRAPPERS = [
    lambda code, text: f"<returncode>{code}</returncode>\n<output>\n{text}\n</output>",
    lambda code, text: f"Exit code: {code}\nWall time: 0.1 seconds\nOutput:\n{text}",
    lambda code, text: f"Chunk ID: 3f\nProcess exited with code {code}\nOutput:\n{text}",
    lambda code, text: f"{text}\n[The command completed with exit code {code}.]",
    lambda code, text: f"Error: command failed with exit status {code}\n{text}",
    lambda code, text: f"退出码：{code}\n{text}",
    lambda code, text: {"stdout": "", "stderr": text, "returncode": code},
    lambda code, text: {"output": text, "metadata": {"exit_code": code}},
]
CRASH = 'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: no'
EXITS = [
    (1, "FAILED tests/a.py::test_timed_out\n1 failed, 3 passed in 0.2s", None),
    (2, "1 failed\nmake: *** [test] Error 1", None),
    (1, "", None),
    (2, "ls: cannot access 'x': No such file or directory", None),
    (1, CRASH, None),
    (0, "Error: this is the file's first line", None),
    (127, "bash: line 1: pytest: command not found", "tool_error: command not found: pytest"),
    (127, "bash: helm：未找到命令", "tool_error: command not found: helm"),
    (127, "sh: 1: rg: not found", "tool_error: command not found: rg"),
    (124, "", "timeout: the command timed out"),
    (-1, "Command timed out after 30 seconds", "timeout: the command timed out"),
    (128, "fatal: not a git repository", "tool_error: fatal: not a git repository"),
]


@pytest.mark.parametrize("wrapper", range(len(WRAPPERS)))
@pytest.mark.parametrize(("code", "text", "cause"), EXITS)
def test_an_exit_code_however_it_is_wrapped(wrapper, code, text, cause):
    ran = did("bash", WRAPPERS[wrapper](code, text), command="./go")
    assert chat("Fix it.", ran, "That is how it stands.").fingerprint == cause


@pytest.mark.parametrize("record_content", [True, False])
@pytest.mark.parametrize("check", [True, False])
def test_a_real_shell(db, check, record_content):
    def run(command):
        return subprocess.run(command, shell=True, capture_output=True, text=True, check=check)

    def run_shell(command):
        done = run(command)
        return {"exit_code": done.returncode, "stderr": done.stderr}

    ts.configure(record_content=record_content)
    for command in ("echo a | grep b", "no-such-program"):
        Loop([call("run_shell", command=command), "So."], tools={"run_shell": run_shell}).run()
    assert [diagnose(it).outcome for it in recordings(db)] == ["ok", "failed"]


def test_a_script_that_is_only_shown():
    script = '#!/bin/sh\nset -e\nif ! which jq; then\n echo "jq: command not found"\n exit 127\nfi'
    assert judged("Read it.", did("bash", script, command="cat go.sh"), "So.") == ("ok", None)


def test_an_exit_code_from_any_other_tool_is_still_an_error():
    result = {"exit_code": 1, "stderr": "the image is too large"}
    assert judged("Ship it.", did("deploy", result), "No luck.") == ("failed", "tool_error")


# Exception groups


def raised(*members):
    try:
        raise ExceptionGroup("unhandled errors in a TaskGroup", members)
    except ExceptionGroup as group:
        return group


GROUPS = [
    (raised(OSError("down")), "exception", "OSError: down"),
    (raised(raised(raised(KeyError("id")))), "exception", "KeyError: 'id'"),
    (raised(ValueError("b"), OSError("a")), "exception", "OSError: a; and ValueError: b"),
    (raised(TimeoutError("slow"), TimeoutError("slow")), "timeout", "TimeoutError: slow"),
]


@pytest.mark.parametrize(("group", "kind", "evidence"), GROUPS)
def test_a_group_is_known_by_its_members(db, group, kind, evidence):
    with contextlib.suppress(ExceptionGroup), ts.session():
        raise group
    cause = diagnosed(db).cause
    assert (cause.kind, cause.evidence) == (kind, evidence)


@pytest.mark.parametrize(("group", "kind", "evidence"), GROUPS)
def test_a_group_in_pythons_own_stack_text(group, kind, evidence):
    stack = "".join(traceback.format_exception(group))
    span = AgentSpan("1", "a", fault=Fault("exception", str(group), "ExceptionGroup", stack))
    stamp_faults([span])
    assert (span.fault.kind, f"{span.fault.type}: {span.fault.message}") == (kind, evidence)
