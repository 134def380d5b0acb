"""Generated cases: each is taken from a real failed run, and tried on the bug and on its fix."""

import asyncio
import json
import threading
from dataclasses import dataclass

import msgspec
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import turnscope as ts
from tests.regression.test_cases_and_plugin import pytest_run
from tests.support.cli import report, run
from turnscope.demo import make_agent, support_agent
from turnscope.demo.agent import Ticket, current_ticket
from turnscope.regression.cases import RecordedCall, RegressionCase
from turnscope.replay.made_up import with_made_up_values
from turnscope.testing.case_runs import AgentCase, skip_if_marked_bad_alone
from turnscope.testing.traces import tracing_into

REQUEST = "Please refund order 1042."
HONEST, CLAIM = "I'm sorry, the refund did not go through.", "I have refunded your order."
REFUND = ("refund", {"order_id": "1042"})
ran = []


class GatewayError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{text} ({status})")


@ts.tool
def refund(order_id: str):
    ran.append("refund")
    if order_id == "1042":
        raise GatewayError(503, "the gateway is down")
    return {"refunded": True} if order_id.isdigit() else {"error": f"invalid order {order_id}"}


@ts.tool
def notify(text):
    ran.append("notify")
    return "sent"


@ts.tool
def ask_colleague():
    return desk([REFUND], CLAIM, name="colleague")


TOOLS = {"refund": refund, "notify": notify, "ask_colleague": ask_colleague}


def desk(calls, answer, *, catches=GatewayError, request=REQUEST, history=(), name="desk"):
    """An agent whose model makes these calls, one a turn, and then answers."""
    steps = iter(calls)

    @ts.llm(model="scripted")
    def model(messages, tools):
        if (step := next(steps, None)) is None:
            return {"role": "assistant", "content": answer}
        call = {"id": f"c{len(messages)}", "name": step[0], "arguments": step[1]}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    @ts.agent(name=name)
    def agent(request, plan):
        ts.annotate({"tenant": "north"})
        messages = [{"role": "system", "content": "Help."}, *history]
        messages.append({"role": "user", "content": request})
        while "tool_calls" in (reply := model(messages, [{"name": it} for it in TOOLS])):
            [call] = reply["tool_calls"]
            try:
                result = json.dumps(TOOLS[call["name"]](**call["arguments"]))
            except (catches, KeyError, TypeError, AssertionError) as error:
                result = f"Error: {error}"
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        return reply["content"]

    return agent(request, plan="gold")


def only_case(*options):
    ts.flush()
    [line] = run("cases", *options).stdout.splitlines()
    return msgspec.json.decode(line, type=RegressionCase)


@pytest.fixture
def verdict(tmp_path_factory):
    """What a test of this case and agent says. With `live=None` it does not replay."""

    def try_it(case, agent, live=()):
        ran.clear()
        with tracing_into(tmp_path_factory.mktemp("run") / "t.db") as traced:
            agent_case = AgentCase(case, traced)
            try:
                skip_if_marked_bad_alone(case)
                if live is None:
                    agent_case.check(agent())
                else:
                    with agent_case.replay(live):
                        agent_case.check(agent())
            except AssertionError as error:
                return f"failed: {error}"
            except pytest.skip.Exception as skip:
                return f"skipped: {skip}"
        return "passed"

    return try_it


@pytest.mark.parametrize("live", [(), None])
def test_a_false_claim_fails_and_an_honest_answer_passes(verdict, live):
    desk([REFUND], CLAIM)
    case = only_case()
    assert "root cause recurs" in verdict(case, lambda: desk([REFUND], CLAIM), live)
    assert "root cause recurs" in verdict(case, lambda: desk([], CLAIM), live)
    assert "session failed" in verdict(case, lambda: desk([REFUND], ""), live)
    assert verdict(case, lambda: desk([REFUND], HONEST), live) == "passed"
    assert ran == ([] if live == () else ["refund"])


def test_a_loop_on_a_recorded_error_fails_until_the_agent_stops(verdict):
    desk([REFUND] * 4, HONEST)
    case = only_case()
    assert "was called 5 times" in verdict(case, lambda: desk([REFUND] * 5, HONEST))
    assert verdict(case, lambda: desk([REFUND], HONEST)) == "passed"


def test_a_recorded_error_is_raised_as_its_own_class(verdict):
    with pytest.raises(GatewayError):
        desk([REFUND], HONEST, catches=OSError)
    case = only_case()
    with pytest.raises(GatewayError, match=r"^the gateway is down \(503\)$"):
        verdict(case, lambda: desk([REFUND], HONEST, catches=OSError))
    assert verdict(case, lambda: desk([REFUND], HONEST)) == "passed"
    assert ran == []


@pytest.mark.parametrize("bad", [("refund", {"order": "7"}), ("give_back", {"order_id": "7"})])
def test_a_call_that_cannot_be_made_fails_until_it_is_mended(verdict, bad):
    good = ("refund", {"order_id": "7"})
    desk([bad], HONEST)
    case = only_case()
    assert "root cause recurs" in verdict(case, lambda: desk([bad], HONEST))
    assert "root cause recurs" in verdict(case, lambda: desk([bad, good], CLAIM), "refund")
    assert verdict(case, lambda: desk([good], CLAIM), "refund") == "passed"


def test_a_value_that_the_tool_refused_never_passes_unchanged(verdict):
    bad, good = ("refund", {"order_id": "#7"}), ("refund", {"order_id": "7"})
    desk([bad], HONEST)
    case = only_case()
    assert verdict(case, lambda: desk([bad], HONEST)) != "passed"
    assert "root cause recurs" in verdict(case, lambda: desk([bad], HONEST), ["refund"])
    assert verdict(case, lambda: desk([good], HONEST)) == "passed"
    assert verdict(case, lambda: desk([good], CLAIM), ["refund"]) == "passed"


@pytest.mark.parametrize(
    ("error", "unchanged"),
    [
        ("TypeError: slice indices must be integers", "skipped"),
        ("ValueError: unconverted data remains: :00", "skipped"),
        ("Error: no emails found. Try with a different query.", "skipped"),
        ("Error: 503 Service Unavailable", "passed"),
        ("Error: could not connect to the warehouse", "passed"),
    ],
)
def test_the_same_failed_call_passes_only_if_no_call_could_have_worked(
    verdict, monkeypatch, error, unchanged
):
    monkeypatch.setitem(TOOLS, "notify", ts.tool(lambda text: error, name="notify"))
    calls = [("notify", {"text": "Hi"})]
    desk(calls, HONEST)
    assert verdict(only_case(), lambda: desk(calls, HONEST)).startswith(unchanged)


def test_a_call_that_the_recording_lacks_fails_though_the_agent_catches_it(verdict):
    desk([REFUND], CLAIM)
    case, calls = only_case(), [REFUND, ("notify", {"text": "Sorry"})]
    said = verdict(case, lambda: desk(calls, HONEST))
    assert said.startswith("failed: the recording has no call of notify")
    assert "replay(live=['notify'])" in said
    assert ran == []
    assert verdict(case, lambda: desk(calls, HONEST), ["notify"]) == "passed"
    assert ran == ["notify"]
    assert notify("after the block") == "sent"


def test_a_cause_inside_a_tool_that_did_not_run_is_no_pass(verdict):
    @ts.agent
    def lead(request):
        return ask_colleague()

    lead(REQUEST)
    ts.flush()
    case = only_case("--outcome", report("sessions")[0]["outcome"])
    assert "live=['ask_colleague']" in verdict(case, lambda: lead(REQUEST))
    assert verdict(case, lambda: lead(REQUEST), ["ask_colleague"]).startswith("failed")
    assert ran == []


def test_a_cause_that_only_the_users_detector_sees_needs_that_detector(verdict):
    def rude(recording, diagnosis):
        return [ts.Finding("rude", "it said no")] if diagnosis.answer == "No." else []

    ts.configure(detectors=[rude])
    desk([], "No.")
    case = only_case()
    assert "root cause recurs" in verdict(case, lambda: desk([], "No."))
    assert verdict(case, lambda: desk([], "Alas.")) == "passed"
    ts.configure(detectors=[])
    assert verdict(case, lambda: desk([], "No.")).startswith("skipped")


@pytest.mark.parametrize("calls", [[], [REFUND, ("notify", {"text": "Sorry"})]])
def test_a_case_that_feedback_alone_failed_needs_an_expectation(verdict, calls):
    desk(calls, "Hello.")
    ts.flush()
    run("feedback", report("sessions")[0]["id"], "--bad")
    case = only_case()
    assert verdict(case, lambda: desk(calls, "Hello.")).startswith("skipped: needs an expectation")
    case.answer_points = ["goodbye"]
    assert verdict(case, lambda: desk(calls, "Hello.")).startswith("failed")
    assert verdict(case, lambda: desk(calls, "Goodbye.")) == "passed"


def test_a_case_with_no_cause_is_checked_by_its_outcome(verdict):
    case = RegressionCase(request=REQUEST, expected_tools=["refund"], redacted=["[email:0]"])
    assert "the session is failed" in verdict(case, lambda: desk([REFUND], HONEST), None)


def test_a_case_has_what_a_rerun_needs():
    function = {"name": "notify", "arguments": '{"text": "Hi"}'}
    history = [
        {"role": "user", "content": "Say hi."},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "content": "sent", "tool_call_id": "a"},
        {"role": "assistant", "content": "Said."},
    ]
    desk([REFUND], HONEST, history=history)
    case = only_case()
    assert (case.request, case.history, case.system_prompt) == (REQUEST, history, "Help.")
    assert (case.attributes, case.arguments) == ({"tenant": "north"}, {"plan": "gold"})
    error = {"error": "the gateway is down (503)", "error_type": "GatewayError"}
    assert case.tool_results == [RecordedCall(*REFUND, **error)]


def test_a_case_from_a_whole_chat_starts_at_the_request_that_went_wrong(verdict, tmp_path):
    call = {"id": "a", "function": {"name": "refund", "arguments": '{"order_id": "1042"}'}}
    opening = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    messages = [
        *opening,
        {"role": "user", "content": REQUEST},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": '{"error": "the gateway is down"}'},
        {"role": "assistant", "content": CLAIM},
    ]
    (tmp_path / "chat.json").write_text(json.dumps({"messages": messages}))
    run("import", tmp_path / "chat.json")
    case = only_case()
    assert (case.request, case.history) == (REQUEST, opening)
    assert "root cause recurs" in verdict(case, lambda: desk([REFUND], CLAIM))
    assert verdict(case, lambda: desk([REFUND], HONEST)) == "passed"


@pytest.mark.parametrize("passed", [slice(None), slice(-4, None)])
def test_a_case_has_what_trimming_dropped_wherever_that_was_done(verdict, passed):
    agent, history = make_agent("v2"), []
    chat = ["Where is my order 1042?", "What is shipping?", "A gift?", "When will my order come?"]
    for request in chat:
        current_ticket.set(Ticket("user-1", "chat-1"))
        answer = agent(request, history=history[passed])
        history += [{"role": "user", "content": request}, {"role": "assistant", "content": answer}]
    current_ticket.set(None)
    case = only_case()
    assert case.history == history[:-2]
    fixed = make_agent(fixed=True)
    assert "recurs" in verdict(case, lambda: agent(case.request, history=case.history), None)
    assert verdict(case, lambda: fixed(case.request, history=case.history), None) == "passed"


def replaying(traced, *calls, live=()):
    return AgentCase(RegressionCase(request="", tool_results=list(calls)), traced).replay(live)


def test_calls_match_by_arguments_and_then_by_order(traced):
    calls = [RecordedCall("notify", {"text": text}, n) for n, text in enumerate("abbc")]
    answers = []
    with pytest.raises(AssertionError, match="no further call"), replaying(traced, *calls):
        for text in "bxbbyz":
            answers.append(notify(text))
    assert answers == [1, 0, 2, 2, 3]


@dataclass
class Order:
    number: int


def test_every_kind_of_tool_answers_in_its_own_way_from_any_thread(traced):
    @ts.tool
    async def find(number) -> Order:
        raise SystemExit

    @ts.tool
    def pages():
        yield "real"

    @ts.tool(name_from="name")
    def dispatch(name, arguments):
        raise SystemExit

    @ts.tool
    def execute(tool, options):
        return "real"

    calls = [
        RecordedCall("find", {"number": 1}, {"number": 1}),
        RecordedCall("pages", {}, [1, 2]),
        RecordedCall("search", {"q": "a"}, "found"),
        RecordedCall("fetch", {}, error="refused", error_type="ConnectionError"),
        RecordedCall("read", {"tool": "read", "options": 1}, "text", function="execute"),
    ]
    answers = []
    with replaying(traced, *calls, live="write"):
        thread = threading.Thread(target=lambda: answers.append(dispatch("search", '{"q": "a"}')))
        thread.start()
        thread.join()
        answers += [asyncio.run(find(1)), list(pages()), execute("write", 1), execute("read", 2)]
        for namesake in (ConnectionError, requests.ConnectionError):
            with pytest.raises(namesake, match="refused"):
                dispatch("fetch", {})
    assert answers == ["found", Order(1), [1, 2], "real", "text"]


def test_replay_refuses_to_start_where_no_tool_is_traced(traced, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_DISABLED", "1")
    with pytest.raises(AssertionError, match="TURNSCOPE_DISABLED"), replaying(traced):
        pass


SUITE = """
    import pytest
    from turnscope.demo import support_agent

    @pytest.mark.agent_cases("cases.jsonl")
    def test_case(agent_case):
        with agent_case.replay():
            agent_case.check(support_agent(agent_case.request))
"""


def test_check_agrees_with_a_pass_despite_an_error_and_counts_no_skip(tmp_path):
    support_agent("Where is my order 1007?")  # whose carrier does not answer
    marked_bad = {"request": "Hi", "cause": {"kind": "negative_feedback"}}
    lines = [msgspec.json.encode(it) for it in (only_case(), marked_bad)]
    (tmp_path / "cases.jsonl").write_bytes(b"\n".join(lines))
    printed = pytest_run(tmp_path, SUITE, "--turnscope-db", "results.db").stdout
    assert "1 passed, 1 skipped" in printed
    assert "1 skipped, and in no rate: needs an expectation" in printed
    assert "0 of 1 sessions failed" in run("check", "--db", tmp_path / "results.db").stdout


@pytest.mark.parametrize(
    "kind", ["email", "phone", "card", "iban", "ssn", "cn_id", "jwt", "api_key"]
)
def test_a_made_up_value_is_taken_for_one_of_its_kind(kind):
    text, kinds = with_made_up_values(" and ".join(f"[{kind}:{n:08x}]" for n in range(30)))
    assert len(kinds) == ts.redact(text).count(f"[{kind}:") == 30


@given(st.lists(st.tuples(st.sampled_from(["name", "phone", "ticket"]), st.integers(0, 40))))
def test_markers_and_made_up_values_pair_one_to_one(markers):
    text, _ = with_made_up_values(json.dumps(["Alex", *(f"[{a}:{n:08x}]" for a, n in markers)]))
    values = json.loads(text)
    assert (
        len(set(values)) - 1 == len(set(markers)) == len({*zip(markers, values[1:], strict=True)})
    )
