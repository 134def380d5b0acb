import random

import pytest

import turnscope as ts
from tests.support.cli import report, run
from tests.support.desk import desk_run, said
from tests.support.dialogues import did, user
from tests.support.modes import load

KINDS = {
    "Cancel order …": ("Cancel order A{}", "Hi! Please cancel order #{}.", "cancel my order {}"),
    "Reset the password for …": ("Reset the password for user{}@example.com",),
    "我的快递…到哪里了": ("我的快递{}到哪里了", "你好，我的快递{}到哪里了？"),
}


def requests(count, first=0):
    """Runs of the three kinds in turn. Every cancellation fails."""
    kinds = list(KINDS.values())
    return [
        desk_run(n, kinds[n % 3][n // 3 % 4 % len(kinds[n % 3])].format(n), success=n % 3 > 0)
        for n in range(first, first + count)
    ]


def task_of_each():
    return {it["external_id"]: it["task"] for it in report("sessions", "--limit", 0)}


def test_tasks_show_which_kinds_of_request_fail(tmp_path):
    load(tmp_path, [*requests(36), desk_run("odd", "Compose a sonnet about herons")])
    tasks = report("tasks")
    assert [(it["sessions"], it["failed"]) for it in tasks] == [(12, 12), (12, 0), (12, 0)]
    assert tasks[0]["title"] == "Cancel order …"
    assert {it["title"].rstrip("？") for it in tasks} == KINDS.keys()
    assert task_of_each()["odd"] is None
    listed = report("sessions", "--task", tasks[0]["id"])
    assert sorted(int(it["external_id"]) for it in listed) == list(range(0, 36, 3))
    printed = run("tasks")
    assert "100.0%" in printed.stdout.splitlines()[1]
    assert "In no task: 1 of 37 sessions" in printed.stderr
    with ts.open() as store:
        assert store.tasks() == tasks
        assert store.tasks(outcome="failed") == tasks[:1]


@pytest.mark.parametrize("seed", range(3))
def test_a_session_keeps_its_task_however_the_rest_arrive(tmp_path, seed):
    dice, runs, before = random.Random(seed), requests(45), {}
    dice.shuffle(runs)
    while runs:
        load(tmp_path, [runs.pop() for _ in range(min(len(runs), dice.randint(1, 12)))])
        now = {name: task for name, task in task_of_each().items() if task}
        assert before.items() <= now.items()
        before = now
    assert len({(int(name) % 3, task) for name, task in before.items()}) == 3
    assert len(before) == 45


def test_a_title_starts_at_the_job_and_keeps_a_shared_id_whole(tmp_path):
    load(tmp_path, [desk_run(n, "Hi! I'd like to move my flight HAT039.") for n in range(4)])
    assert [it["title"] for it in report("tasks")] == ["Move my flight HAT039."]


def test_each_agent_has_tasks_of_its_own(tmp_path):
    load(tmp_path, requests(12) + [it | {"agent": "other"} for it in requests(12, 12)])
    assert sorted(it["agent"] for it in report("tasks")) == ["desk"] * 3 + ["other"] * 3


def test_a_title_goes_with_its_sessions_and_the_id_stays(tmp_path, db):
    runs = [desk_run(n, "Feed the axolotl tonight") for n in range(3)]
    load(tmp_path, runs)
    [task] = report("tasks")
    for number in range(3):
        run("delete", number)
    assert report("tasks") == []
    assert b"axolotl" not in db.read_bytes()
    load(tmp_path, runs)
    assert report("tasks") == [task]


def test_requests_with_no_words_are_in_no_task(tmp_path):
    load(tmp_path, [desk_run(n, text) for n, text in enumerate(["?", "12345", "🙂", " ", "?"])])
    assert report("tasks") == []
    assert "No tasks" in run("tasks").stderr


def test_a_bad_id_is_named_and_an_empty_store_says_so():
    assert "is not a task's number" in run("sessions", "--task", "x", status=None).output
    assert "No sessions yet" in run("tasks").stderr


def test_the_names_of_tools_tell_tasks_apart(tmp_path):
    jobs = [(verb, thing) for verb in ("cancel", "renew") for thing in ("order", "plan")]
    openings = ("Please", "Quickly", "I would like to")
    runs = [
        desk_run(f"{verb}{thing}{n}", f"{opening} {verb} my {thing}", did(f"{verb}_{thing}", "ok"))
        for verb, thing in jobs
        for n, opening in enumerate(openings)
    ]
    load(tmp_path, runs)
    assert [it["sessions"] for it in report("tasks")] == [3] * 4


@pytest.mark.parametrize("greeting", ["Hi!", "Hello, I need some help", "你好，在吗？"])
def test_a_chat_that_opens_with_a_greeting_is_in_the_task_that_follows(tmp_path, greeting):
    chat = desk_run("chat", greeting, said("How can I help?"), user("Cancel order A77"))
    load(tmp_path, [*requests(12), chat])
    tasks = task_of_each()
    assert tasks["chat"] == tasks["0"] != tasks["1"]
