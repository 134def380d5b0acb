import time

import pytest

from tests.support.cli import report, run
from tests.support.modes import failing, load, modes_by_id, session_modes, transcript
from tests.support.recordings import recording
from turnscope.pipeline.stages import Pipeline

DAY_NS = 86_400 * 10**9
USER, ORDER, DISK = "Error: user not found", "Error: order not found", "Error: disk full"


@pytest.fixture
def three_modes(tmp_path):
    """Modes 1, 2 and 3, of 5, 3 and 2 sessions."""
    recovered = transcript("r", [("look_up", {}, USER, True), ("search", {}, "Ann", False)])
    errors = [USER] * 4 + [ORDER] * 3 + [DISK] * 2
    runs = [failing(n, error, version=f"v{n % 2}") for n, error in enumerate(errors)]
    load(tmp_path, [*runs, recovered, transcript("fine", [])])


def write(db, recordings):
    with Pipeline(db) as pipeline:
        pipeline.write(recordings)


def test_the_report_counts_shares_and_shows_an_example(three_modes):
    modes = report("failures")
    assert [(it["id"], it["sessions"], it["share"], it["running_share"]) for it in modes] == [
        (1, 5, 0.5, 0.5),
        (2, 3, 0.3, 0.8),
        (3, 2, 0.2, 1.0),
    ]
    first = modes[0]
    assert (first["failed"], first["recovered"], first["cost_usd"]) == (4, 1, None)
    assert (sorted(first["versions"]), first["evidence"]) == (["v0", "v1"], USER)
    assert (first["trend"], first["direction"]) == ([], None)
    example = report("show", first["example_id"])
    assert (example["mode"], example["outcome"]) == (1, "failed")
    assert session_modes()["fine"] is None
    text = run("failures").stdout
    assert "3 modes explain 100% of 10 sessions" in text
    assert first["usual_fix"] in text


def test_filters_narrow_counts_and_shares(three_modes):
    assert [it["share"] for it in report("failures", "--version", "v0")] == [0.4, 0.4, 0.2]
    assert [it["sessions"] for it in report("failures", "--outcome", "recovered")] == [1]
    assert [it["id"] for it in report("failures", "--search", "disk")] == [3]
    assert [it["share"] for it in report("failures", "--mode", 2)] == [0.3]
    assert "No failures match" in run("failures", "--agent", "nobody").stdout
    assert len(report("failures", "--limit", 2)) == 2


def test_an_empty_store_has_no_failures(db):
    assert report("failures") == []
    assert "no store" in run("mode", "ignore", 1, status=1).stderr
    assert not db.exists()


@pytest.mark.parametrize(
    ("early", "late", "traffic", "direction"),
    [
        (0, 20, 1, "new"),
        (3, 40, 1, "rising"),
        (40, 3, 1, "falling"),
        (8, 40, 5, "steady"),
        (1, 0, 20, "steady"),
    ],
)
def test_cost_times_and_a_trend_that_traffic_does_not_fool(db, early, late, traffic, direction):
    start = time.time_ns() - 20 * DAY_NS
    end = start + 10 * DAY_NS
    runs = [(n < early, start) for n in range(50)] + [(n < late, end) for n in range(50 * traffic)]
    write(db, [recording(n, fails, start_ns=at) for n, (fails, at) in enumerate(runs)])
    [mode] = report("failures")
    assert (mode["trend"], mode["direction"]) == ([early, *[0] * 10, late], direction)
    assert mode["first_seen_ns"] == (start if early else end)
    assert mode["last_seen_ns"] == (end if late else start)
    assert mode["cost_usd"] == pytest.approx(0.002 * (early + late))
    assert sum(it["sessions"] for it in report("failures", "--since", "15d")) == late


def test_a_name_outlasts_new_sessions_and_can_be_taken_back(three_modes, tmp_path):
    run("mode", "rename", 1, "Stale [/b] ids \x1b[2J")
    load(tmp_path, [failing("new", "ValueError: The user was not found")])
    assert "Stale [/b] ids \\x1b[2J" in run("failures").stdout
    run("mode", "rename", 1, "")
    assert modes_by_id()[1]["title"] == "user not found"


def test_merged_modes_stay_merged_and_their_ids_still_lead_there(three_modes, tmp_path):
    run("mode", "merge", 2, 3)
    run("mode", "merge", 1, 2)
    load(
        tmp_path, [failing("a", DISK), failing("b", "Order not found!"), failing("c", "Error: no")]
    )
    assert {id_: it["sessions"] for id_, it in modes_by_id().items()} == {1: 12, 4: 1}
    assert list(modes_by_id("--mode", 3)) == [1]
    assert len(report("sessions", "--mode", 3)) == 12
    assert "mode 1" in run("mode", "ignore", 3).stdout


def test_an_ignored_mode_is_hidden_but_still_collects(three_modes, tmp_path):
    run("mode", "ignore", 1)
    load(tmp_path, [failing("new", USER)])
    assert [(it["id"], it["share"]) for it in report("failures")] == [(2, 0.6), (3, 0.4)]
    last = report("failures", "--all")[-1]
    assert (last["id"], last["state"], last["sessions"]) == (1, "ignored", 6)
    run("mode", "reopen", 1)
    assert modes_by_id()[1]["state"] == "open"


def test_a_resolved_mode_regresses_on_a_later_session_only(db):
    write(db, [recording(1, fails=True, version="v1")])
    run("mode", "resolve", 1)
    write(db, [recording(2, fails=True, start_ns=time.time_ns() - DAY_NS)])
    assert modes_by_id()[1]["state"] == "resolved"
    write(db, [recording(3, fails=True, version="v2")])
    assert modes_by_id("--version", "v1")[1]["state"] == "regressed"
    assert "regressed parcel not found" in run("failures").stdout
    run("mode", "resolve", 1, "--next-version")
    write(db, [recording(4, fails=True, version="v2")])
    assert modes_by_id()[1]["state"] == "resolved"
    write(db, [recording(5, fails=True, version="v3")])
    assert modes_by_id()[1]["state"] == "regressed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("resolve", 99), "no failure mode 99"),
        (("ignore", 10**30), "no failure mode"),
        (("merge", 1, 2, 99), "no failure mode 99"),
        (("merge", 1, 1), "nothing to merge"),
        (("merge", 1, 4), "cannot be merged"),
        (("rename", 1, "x" * 201), "at most 200"),
    ],
)
def test_a_bad_edit_says_why_and_changes_nothing(three_modes, tmp_path, arguments, message):
    load(tmp_path, [transcript("quiet", [], success=False)])
    before = report("failures")
    assert message in run("mode", *arguments, status=1).stderr
    assert report("failures") == before
