"""Each format, in the shapes that its maker's source writes."""

import json
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cli import report, run
from tests.support.logs import ASK, ERROR, completion, counts, only, say, step, timeline
from tests.support.shared import DATA, needs_data
from turnscope.importers import archives, calls

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

USAGE = {"input_tokens": 100, "output_tokens": 10}
LANGCHAIN = [
    {"type": "human", "data": {"content": "Lamps?"}},
    {
        "type": "ai",
        "data": {
            "content": "",
            "additional_kwargs": {"tool_calls": step()[0]["tool_calls"]},
            "usage_metadata": USAGE,
        },
    },
    {"type": "tool", "data": {"content": "shut", "tool_call_id": "c", "status": "error"}},
    {"lc": 1, "type": "constructor", "id": ["messages", "AIMessage"], "kwargs": {"content": "No."}},
]
PYDANTIC_AI = [
    {
        "kind": "request",
        "instructions": "Be brief.",
        "parts": [{"part_kind": "user-prompt", "content": "Lamps?"}],
    },
    {
        "kind": "response",
        "usage": {"request_tokens": 100, "response_tokens": 10},
        "parts": [
            {"part_kind": "tool-call", "tool_name": "stock", "args": "{}", "tool_call_id": "c"}
        ],
    },
    {
        "kind": "request",
        "instructions": "Be brief.",
        "parts": [
            {
                "part_kind": "retry-prompt",
                "tool_name": "stock",
                "content": "shut",
                "tool_call_id": "c",
            }
        ],
    },
    {"kind": "response", "parts": [{"part_kind": "text", "content": "No."}]},
]
OPENAI_AGENTS = [
    ASK,
    {"type": "reasoning", "id": "rs", "summary": []},
    {
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "Let me see."}],
    },
    {"type": "function_call", "call_id": "c", "name": "stock", "arguments": "{}", "status": None},
    {"type": "function_call_output", "call_id": "c", "output": ERROR},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]},
]
CALL = json.dumps({"name": "stock", "arguments": {"item": "lamp"}})


def sharegpt(*turns):
    return {"conversations": [{"from": who, "value": text} for who, text in turns]}


LLAMA_FACTORY = sharegpt(
    ("human", "Lamps?"), ("function_call", CALL), ("observation", ERROR), ("gpt", "No.")
)
HERMES = sharegpt(
    ("human", "Lamps?"),
    ("gpt", f"<tool_call>\n{CALL}\n</tool_call>"),
    ("tool", f'<tool_response>\n{{"name": "stock", "content": "{ERROR}"}}\n</tool_response>'),
    ("gpt", "No."),
)


@pytest.mark.parametrize(
    ("document", "tokens"),
    [
        (LANGCHAIN, 100),
        ([it | {"type": f"{it['type']} "} if "data" in it else it for it in LANGCHAIN], 100),
        (PYDANTIC_AI, 100),
        (OPENAI_AGENTS, None),
        (LLAMA_FACTORY, None),
        (HERMES, None),
    ],
    ids=["langchain", "spaced", "pydantic-ai", "openai-agents", "llama-factory", "hermes"],
)
def test_histories(load, document, tokens):
    load(document)
    assert [*counts(), *only("input_tokens")] == ["failed", 2, 1, 1, tokens]
    assert timeline()[0]["tool_calls"][0]["name"] == "stock"


def fenced(*commands):
    text = "".join(f"```bash\n{it}\n```\n" for it in commands)
    return say(text, extra={"response": completion(say(text))})


def shell(code, output):
    return {
        "role": "user",
        "content": f"<returncode>{code}</returncode>\n<output>\n{output}</output>",
    }


MINI_1 = {
    "trajectory_format": "mini-swe-agent-1",
    "info": {"exit_status": "Submitted", "model_stats": {"instance_cost": 0.5}},
    "messages": [
        ASK,
        *(fenced("ls", "pwd"), {"role": "user", "content": "Please give exactly one action."}),
        *(fenced("ls"), shell(0, "lamp.py")),
        *(fenced("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"), {"role": "user", "content": ""}),
    ],
}


def test_mini_swe_agent_1(load):
    load(MINI_1)
    assert counts() == ["recovered", 3, 2, 0]
    assert only("findings", "input_tokens", "cost_usd") == [["format_drift"], 300, 0.5]
    assert timeline()[1]["tool_calls"][0]["arguments"] == {"command": "ls"}


def test_mini_swe_agent_as_a_bare_list_and_with_its_own_pattern(load):
    load([ASK, *MINI_1["messages"][3:]])
    config = {"agent": {"action_regex": "<run>(.*?)</run>"}}
    messages = [ASK, say("<run>ls\n-l</run>"), shell(0, "")]
    load({**MINI_1, "info": {"config": config}, "messages": messages})
    assert sorted(it["tool_calls"] for it in report("sessions")) == [1, 2]


@pytest.mark.parametrize(
    ("status", "outcome", "finding"),
    [
        ("Submitted", "recovered", "format_drift"),
        ("LimitsExceeded", "failed", "max_turns"),
        ("RateLimitError", "failed", "exception"),
    ],
)
def test_mini_swe_agent_2(load, status, outcome, finding):
    asking, result = step('{"returncode": 0}', "bash", {"command": "ls"})
    asking["extra"] = {"response": completion(say()), "cost": 0.25, "timestamp": 1772359200.5}
    paid_for = {"interrupt_type": "FormatError", "response": completion(say()), "cost": 0.25}
    last = [asking] if status == "Submitted" else []
    messages = [
        ASK,
        {"role": "user", "content": "No tool calls.", "extra": paid_for},
        asking,
        result,
    ]
    messages += [*last, {"role": "exit", "content": "", "extra": {"exit_status": status}}]
    load({"trajectory_format": "mini-swe-agent-1.1", "messages": messages})
    turns = 2 + len(last)
    assert only("outcome", "turns", "cost_usd") == [outcome, turns, turns * 0.25]
    assert finding in only("findings")[0]


def atif_step(source="agent", result=None, tokens=100, **keys):
    step = {"source": source, "message": "Hm.", **keys}
    if source == "agent":
        step["metrics"] = {"prompt_tokens": tokens, "completion_tokens": 10, "cached_tokens": 40}
    if result is not None:
        step["tool_calls"] = [{"tool_call_id": "c", "function_name": "stock", "arguments": {}}]
        step["observation"] = {"results": [{"source_call_id": "c", **result}]}
    return step


def atif(*steps, version="1.7", **keys):
    agent = {"name": "desk", "version": "2", "model_name": "gpt-4o"}
    steps = [{"step_id": n, **it} for n, it in enumerate([atif_step("user"), *steps], 1)]
    return {"schema_version": f"ATIF-v{version}", "agent": agent, "steps": steps, **keys}


ATIF = atif(
    atif_step(result={"content": "1"}, is_copied_context=True),
    atif_step(result={"content": "12", "subagent_trajectory_ref": [{"trajectory_id": "sub"}]}),
    atif_step(result={"content": "shut", "extra": {"tool_result_is_error": True}}),
    atif_step(timestamp="2026-03-01T10:00:00Z"),
    subagent_trajectories=[
        atif(atif_step(result={"content": "12"}), atif_step(), trajectory_id="sub")
    ],
    final_metrics={"total_prompt_tokens": 9999},
)


def test_atif(load):
    load(ATIF)
    assert counts() == ["failed", 5, 3, 1]
    assert only("agent", "input_tokens", "cache_read_tokens") == ["desk", 500, 200]


@pytest.mark.parametrize(("version", "turns"), [("1.2", 2), ("1.6", 3)])
def test_atif_that_repeats_a_replys_usage(load, version, turns):
    load(
        atif(
            atif_step(), atif_step(result={"content": "12"}), atif_step(tokens=200), version=version
        )
    )
    assert only("turns", "tool_calls", "input_tokens") == [turns, 1, 100 * turns + 100]


def test_atif_that_leaves_a_result_out_has_lost_none(load):
    load(atif(atif_step(result={}) | {"observation": None}, atif_step()))
    assert only("outcome", "findings") == ["ok", []]


def test_the_reward_of_a_harbor_trial_is_its_feedback(save, tmp_path):
    save(json.dumps(atif(atif_step())), "job/trial/agent/trajectory.json")
    save("0\n", "job/trial/verifier/reward.txt")
    run("import", tmp_path / "job")
    assert only("findings") == [["negative_feedback"]]


def inspect_sample(number=1, score="C", **keys):
    call = {"id": "c", "function": "stock", "arguments": {"item": "lamp"}}
    asking, error = say("", tool_calls=[call]), {"type": "unknown", "message": "shut"}
    pool = [{"role": "user", "content": "attachment://1"}, asking]
    pool.append({"role": "tool", "content": "", "tool_call_id": "c", "error": error})
    usage = {**USAGE, "total_tokens": 160, "input_tokens_cache_read": 50}

    def model(sent, reply, span):
        output = {"model": "gpt-4o", "choices": [{"message": reply}], "usage": usage}
        return {
            "event": "model",
            "input": [],
            "input_refs": [[0, sent]],
            "output": output,
            "span_id": span,
        }

    events = [
        {"event": "span_begin", "id": "solve", "type": "solver"},
        model(1, asking, "solve"),
        {"event": "tool", **call, "result": "", "error": error, "span_id": "solve"},
        model(3, say("No."), "solve"),
        {"event": "span_begin", "id": "grade", "type": "scorer"},
        model(1, say("GRADE: C"), "grade"),
    ]
    return {
        "id": number,
        "epoch": 1,
        "events": events,
        "events_data": {"messages": pool},
        "attachments": {"1": "How many lamps?"},
        "scores": {"match": {"value": score}},
        **keys,
    }


SPEC = {"task": "shop", "eval_id": "e"}


@pytest.mark.parametrize(
    ("keys", "outcome", "finding"),
    [
        ({"score": "C"}, "recovered", "tool_error"),
        ({"score": 0.0}, "failed", "negative_feedback"),
        ({"score": "P", "limit": {"type": "message", "limit": 4}}, "failed", "max_turns"),
        ({"score": None, "error": {"message": "KeyError('lamp')"}}, "failed", "exception"),
    ],
)
def test_inspect(load, keys, outcome, finding):
    load({"version": 2, "eval": SPEC, "samples": [inspect_sample(**keys)]})
    assert [*counts(), *only("agent", "input_tokens")] == [outcome, 2, 1, 1, "shop", 300]
    assert finding in only("findings")[0]
    assert timeline()[0]["messages"][0]["content"] == "How many lamps?"


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_an_inspect_archive_loses_only_its_bad_samples(tmp_path, monkeypatch, method):
    monkeypatch.setattr(archives, "MAX_DOCUMENT_CHARS", 5_000)
    path = tmp_path / "log.eval"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": SPEC}))
        for number, text in enumerate([inspect_sample(1), inspect_sample(2), "x" * 9_000]):
            archive.writestr(f"samples/{number}_epoch_1.json", json.dumps(text))
        archive.writestr("samples/3_epoch_1.json", "{")
    errors = run("import", path, status=1).stderr
    assert "2_epoch_1.json is larger than" in errors
    assert "3_epoch_1.json cannot be read" in errors
    assert len(report("sessions")) == 2
    path.write_bytes(path.read_bytes()[:-30])
    assert "damaged or unfinished" in run("import", path, status=1).stderr


def logged(number, messages, reply=None, **keys):
    times = {"startTime": 1772359200 + number, "endTime": 1772359200.5 + number}
    log = {"id": f"r{number}", "call_type": "acompletion", "model": "gpt-4o", **times}
    return log | {"messages": messages, "response": completion(reply) if reply else {}, **keys}


LIMITED = {"status": "failure", "error_information": {"error_class": "RateLimitError"}}
LITELLM = [
    logged(1, [ASK], step()[0], response_cost=0.25),
    logged(2, [ASK, *step()], **LIMITED),
    logged(3, [ASK, *step()], say(), response_cost=0.25),
]


@pytest.mark.parametrize("lines", [LITELLM, LITELLM[::-1], LITELLM * 2])
def test_litellms_calls_are_joined_into_their_run(load, lines):
    load(LITELLM[0])
    load(*lines, {"call_type": "aembedding", "model": "text-embedding-3-small"})
    assert counts() == ["recovered", 3, 1, 0]
    assert only("input_tokens", "cost_usd", "duration_ms") == [200, 0.5, 2500]


def test_runs_go_on_across_the_window_of_calls(load, monkeypatch):
    monkeypatch.setattr(calls, "WINDOW_CALLS", 2)
    load(logged(0, [{"role": "user", "content": "Hi"}], **LIMITED), *LITELLM)
    assert sorted(it["turns"] for it in report("sessions")) == [1, 3]


def test_a_spend_log_with_no_messages_says_so(load):
    log = logged(1, "{}", prompt_tokens=7, completion_tokens=1, total_tokens=8, spend=0.5)
    assert "store_prompts_in_spend_logs" in load(log).stderr
    assert only("findings", "input_tokens", "cost_usd") == [["no_content"], 7, 0.5]


BATCH_IN = [
    {"custom_id": it, "url": "/v1/chat/completions", "body": {"messages": [ASK]}} for it in "ab"
]
BATCH_OUT = [
    {"id": "1", "custom_id": "b", "response": {"status_code": 200, "body": completion(say())}},
    {
        "id": "2",
        "custom_id": "a",
        "response": None,
        "error": {"code": "batch_expired", "message": "Late"},
    },
]


def test_batch_files_are_paired_and_billed_at_half(load, save):
    assert "2 batch requests have no response" in load(*BATCH_IN, status=1).stderr
    load(*BATCH_OUT, name="out.jsonl")
    load(*BATCH_OUT, name="out.jsonl", options=[save("\n".join(map(json.dumps, BATCH_IN)))])
    load(*BATCH_OUT, name="out.jsonl")
    good, bad = report("show", "b"), report("show", "a")
    assert (good["outcome"], bad["outcome"], len(report("sessions"))) == ("ok", "failed", 2)
    assert good["timeline"][0]["messages"][0]["content"] == ASK["content"]
    assert good["cost_usd"] == pytest.approx((100 * 2.5e-6 + 10 * 1e-5) / 2)


def places(value, path=()):
    yield path
    items = enumerate(value) if isinstance(value, list) else ()
    for key, item in value.items() if isinstance(value, dict) else items:
        yield from places(item, (*path, key))


EXAMPLES = [
    *(LANGCHAIN, PYDANTIC_AI, OPENAI_AGENTS, LLAMA_FACTORY, HERMES, MINI_1, ATIF),
    *({"eval": SPEC, "samples": [inspect_sample()]}, *LITELLM, *BATCH_IN, *BATCH_OUT),
]
ODD_VALUES = [None, True, -1, 1e300, 10**30, "", "x\udc80", "[", [], [[]], [1], {}, {"a": []}]


@settings(max_examples=20)
@given(st.randoms(use_true_random=False))
def test_a_field_of_any_wrong_type_crashes_no_reader(load, random):
    documents = json.loads(json.dumps(EXAMPLES))
    for document in documents:
        *path, key = random.choice(list(places(document))[1:])
        for part in path:
            document = document[part]
        document[key] = random.choice(ODD_VALUES)
    assert load(*documents, status=None).exit_code in (0, 1)


@needs_data
def test_real_logs_have_their_known_totals():
    expected = json.loads((DATA / "logs" / "expected.json").read_text())
    run("import", DATA / "logs")
    totals = sum((Counter(it) for it in expected.values()), Counter())
    del totals["success"]
    stats = report("stats")
    assert {key: stats[key] for key in totals} == totals
    outcomes = {it["external_id"]: it["outcome"] for it in report("sessions", "--limit", 0)}
    solved = [
        name.split("/")[1].split(".")[0] for name, it in expected.items() if it.get("success")
    ]
    assert "failed" not in {outcomes[name] for name in solved}


def test_a_runs_cost_is_shared_out_and_unknown_durations_are_not_shown(load):
    steps = [atif_step(timestamp=f"2026-03-01T10:0{minute}:00Z") for minute in (0, 5)]
    load(atif(*steps, final_metrics={"total_cost_usd": 0.5}))
    assert [turn["cost_usd"] for turn in timeline()] == [0.25, 0.25]
    shown = run("show", *only("id")).stdout
    assert "idle" not in shown
    assert "<0.1 ms" not in shown


def test_an_agents_commentary_and_its_answer_are_one_reply(load):
    def said(text, phase):
        content = [{"type": "output_text", "text": text}]
        return {"type": "message", "role": "assistant", "content": content, "phase": phase}

    load([ASK, said("Looking. ", "commentary"), said("Twelve.", "final_answer")])
    assert counts() == ["ok", 1, 0, 0]


def test_batch_lines_that_share_an_id_or_have_only_a_status_are_each_a_failure(load):
    late = [{**BATCH_OUT[1], "custom_id": it} for it in "ab"]
    load(*late, {"custom_id": "c", "response": {"status_code": 500, "body": {}}})
    assert [it["findings"] for it in report("sessions")] == [["model_error"]] * 3


def test_a_batch_of_images_is_no_healthy_chat(load):
    body = {"created": 1, "data": [{"b64_json": "AAAA"}], "usage": USAGE}
    refused = load({"custom_id": "a", "response": {"status_code": 200, "body": body}}, status=1)
    assert "no chat" in refused.stderr
    assert report("sessions") == []
