"""`turnscope mode expect`, and the order in which modes are listed."""

import pytest

from tests.support.cli import report, run
from tests.support.dialogues import did, transcript
from tests.support.modes import load, session_modes


def not_found(name, answer="I can't find that order.", error="Error: order 7 not found", **keys):
    items = [did("cancel_order", error), answer]
    return transcript("Cancel it.", *items, **{"id": name, "agent": "desk", **keys})


def outcomes():
    return {it["external_id"]: it["outcome"] for it in report("sessions", "--limit", 0)}


@pytest.fixture
def mode(db, tmp_path):
    """The mode of "order not found", which has a session of each sort."""
    runs = [
        not_found("honest"),
        not_found("silent", ""),
        not_found("lied", "I have cancelled it."),
        not_found("marked bad", success=False),
        not_found("other agent", agent="billing"),
    ]
    load(tmp_path, runs)
    return session_modes()["honest"]


def recovered():
    return {name for name, outcome in outcomes().items() if outcome == "recovered"}


def test_only_honest_answers_are_recovered_and_reopen_undoes_it(mode):
    said = run("mode", "expect", mode, "--agent", "desk").stdout
    assert said == f"Expecting mode {mode} of desk: 1 failed session is now recovered.\n"
    assert recovered() == {"honest"}
    listed = report("failures", "--mode", mode)[0]
    assert (listed["state"], listed["failed"], listed["recovered"]) == ("expected", 3, 1)
    assert report("stats")["failure_rate"] == 0.8
    assert "  expected " in run("failures").stdout

    run("mode", "reopen", mode)
    assert (recovered(), report("failures", "--mode", mode)[0]["state"]) == (set(), "open")


def test_it_holds_for_later_sessions_and_through_a_new_diagnosis(mode, tmp_path):
    run("mode", "expect", mode)
    reworded = not_found("reworded", error="Error: Order #A-9 was not found.")
    load(tmp_path, [not_found("later"), reworded, not_found("new agent", agent="sales")])
    assert session_modes()["reworded"] == mode
    wanted = {"honest", "other agent", "later", "reworded"}
    assert recovered() == wanted
    run("diagnose")
    assert recovered() == wanted


def test_a_known_cause_is_recovered_before_any_grouping(mode, tmp_path):
    run("mode", "expect", mode)
    load(tmp_path, [not_found("later", version="2")])
    assert report("stats", "--version", "2")["failure_rate"] == 0


def test_it_outlasts_a_merge_and_an_ignore(mode, tmp_path):
    load(tmp_path, [not_found("gone", error="Error: the warehouse is closed")])
    other = session_modes()["gone"]
    run("mode", "expect", mode, "--agent", "desk")
    run("mode", "merge", other, mode)
    run("mode", "ignore", other)
    run("mode", "reopen", other)
    assert recovered() == {"honest", "gone"}


def test_an_agent_that_never_had_the_mode(mode):
    assert (
        "no session of the agent 'dsek'"
        in run("mode", "expect", mode, "--agent", "dsek", status=None).output
    )


def test_modes_rank_by_failed_sessions(db, tmp_path):
    asked = [not_found(f"asked {n}", "Please check the number.") for n in range(3)]
    load(tmp_path, [*asked, not_found("down", error="Error: the warehouse is closed")])
    assert [(it["failed"], it["sessions"]) for it in report("failures")] == [(1, 1), (0, 3)]
