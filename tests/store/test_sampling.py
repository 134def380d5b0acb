import math
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.support.cli import report, run
from tests.support.recordings import PROMPT, THIN_AT_ONCE, recording
from turnscope.pipeline.stages import Pipeline
from turnscope.records import Fault, Feedback, Policy, Recording, ToolSpan
from turnscope.settings import Settings, from_environment
from turnscope.store.health import size_bytes
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.totals import stats

HELD = Policy(sample_rate=0, grace_s=3600)


@pytest.fixture
def pipeline(db):
    with Pipeline(db) as pipeline:
        yield pipeline


def on_disk(db):
    return b"".join(file.read_bytes() for file in db.parent.glob(f"{db.name}*"))


def test_rates_count_every_session_and_only_detail_is_sampled(pipeline):
    policy = Policy(sample_rate=0.1)
    made = [recording(n, fails=n < 20, policy=policy) for n in range(1000)]
    pipeline.write(made)
    run("prune")

    sampled = {it.session.id for it in made if int(it.session.id, 16) % 2**56 >= 0.9 * 2**56}
    whole = {it["id"] for it in report("sessions", "--limit", 0) if it["whole"]}
    assert whole == sampled | {it.session.id for it in made[:20]}
    assert 70 < len(sampled) < 130
    (tool,) = report("tools")
    assert (tool["calls"], tool["error_rate"]) == (1000, 0.02)
    assert report("stats")["cost_usd"] == 2.0


@pytest.mark.parametrize(
    "filters",
    [
        (),
        ("--agent", "billing"),
        ("--version", "v1"),
        ("--since", "5d"),
        ("--outcome", "ok", "--agent", "support"),
        ("--tool", "track"),
        ("--model", "acme-2"),
        ("--attribute", "user=u1"),
    ],
)
def test_reports_are_the_same_after_thinning(pipeline, filters):
    pipeline.write(
        recording(
            n,
            fails=n % 7 == 0,
            turns=1 + n % 3,
            tool_ms=1 + n,
            start_ns=time.time_ns() - (n % 10) * 86_000 * 10**9,
            agent=("support", "billing")[n % 2],
            version=f"v{n % 3}",
            attributes={"user": f"u{n % 5}"},
        )
        for n in range(120)
    )

    def reports():
        return [
            report("stats", *filters),
            report("tools", *filters),
            report("costs", *filters)["by"],
        ]

    before = reports()
    run("prune")
    after = reports()
    assert after[0].pop("whole") < before[0].pop("whole")
    assert after == before


def test_percentiles_stay_within_two_percent(pipeline):
    rng = random.Random(3)
    times = sorted(rng.lognormvariate(3, 2) for _ in range(400))
    pipeline.write(recording(n, tool_ms=ms) for n, ms in enumerate(times))
    run("prune")
    (tool,) = report("tools")
    assert tool["p50_ms"] == pytest.approx(times[math.ceil(0.5 * 400) - 1], rel=0.011)
    assert tool["p95_ms"] == pytest.approx(times[math.ceil(0.95 * 400) - 1], rel=0.011)


def test_each_session_says_why_it_is_kept(db):
    def rule(kept, _diagnosis):
        return kept.session.agent == "refunds"

    made = {
        "failed": recording(1, fails=True),
        "slow": recording(2, tool_ms=3000, policy=replace(HELD, keep_slower_s=2)),
        "costly": recording(3, turns=5, policy=replace(HELD, keep_costlier_usd=0.005)),
        "keep rule": recording(4, agent="refunds"),
        "sampled": recording(5, policy=Policy(sample_rate=1)),
        None: recording(6, policy=replace(HELD, keep_slower_s=2, keep_costlier_usd=0.005)),
    }
    with Pipeline(db, Settings(keep=rule)) as pipeline:
        pipeline.write(made.values())
    run("prune")
    listed = {it["id"]: it for it in report("sessions")}
    for reason, it in made.items():
        assert listed[it.session.id]["whole"]
        assert listed[it.session.id]["kept"] == reason
        assert (listed[it.session.id]["held_until"] is None) == (reason is not None)


def test_a_keep_rule_that_raises_keeps_the_session(db, logged):
    with Pipeline(db, Settings(keep=lambda *_: 1 / 0)) as pipeline:
        pipeline.write([recording(1)])
        pipeline.rules.wait()
        assert pipeline.store.prune() == 0
    assert "keep rule" in logged.pop()


def test_only_prune_grace_overrides_a_writers_stamp(pipeline, monkeypatch):
    pipeline.write([recording(1, policy=HELD), recording(2)])
    monkeypatch.setenv("TURNSCOPE_GRACE", "0")
    run("prune")
    assert report("stats")["whole"] == 1
    run("prune", "--grace", "0")
    assert report("stats")["whole"] == 0


def test_a_writer_thins_by_itself_in_steps(pipeline):
    with Pipeline(pipeline.store.path) as earlier:
        earlier.write(recording(n) for n in range(900))
    pipeline.maintain()
    assert report("stats")["whole"] == 700
    pipeline.write(recording(n) for n in range(1000, 1450))
    pipeline.maintain()
    assert report("stats")["whole"] == 700 + 450 - 600  # it keeps pace with its own writes


def test_a_script_that_is_soon_over_thins_what_earlier_ones_left(pipeline):
    pipeline.write(recording(n) for n in range(100))
    script = "import turnscope as ts; ts.tool(lambda n: n)(1)"
    subprocess.run([sys.executable, "-c", script], check=True)
    totals = report("stats")
    assert (totals["sessions"], totals["whole"]) == (101, 1)


@pytest.mark.parametrize("other", [Policy(0, 3600, hold_mb=10), Policy(0, 7200, hold_mb=0.3)])
def test_what_one_policy_holds_does_not_crowd_out_another(pipeline, other):
    pipeline.write(recording(n, text="x" * 50_000, policy=other) for n in range(5))
    own = replace(HELD, hold_mb=0.3)
    pipeline.write(recording(n, text="x" * 50_000, policy=own) for n in range(10, 13))
    assert pipeline.store.prune() == 0


def test_within_one_batch_the_oldest_go_first_and_feedback_still_rescues(pipeline):
    policy = replace(HELD, hold_mb=0.01)
    made = [recording(n, text="x" * (900 - n), policy=policy) for n in range(500)]
    with Pipeline(pipeline.store.path) as earlier:
        earlier.write(made)
    pipeline.maintain()  # which finds all that must go, and thins the first 200
    pipeline.store.add_feedback(made[300].session.id, Feedback(False))
    pipeline.store.prune()
    whole = [it for it in made if pipeline.store.load(it.session.id).spans]
    assert whole == [made[300], *made[1 - len(whole) :]]
    assert 2 < len(whole) < 15


def test_no_limit_on_what_is_held(pipeline, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_HOLD_MB", "inf")
    made = recording(1, policy=from_environment().policy("support"))
    pipeline.write([made])
    assert pipeline.store.load(made.session.id).spans == made.spans


def test_past_hold_mb_the_oldest_go_first_but_never_another_writers(pipeline):
    generous = recording(0, policy=HELD)
    pipeline.write([generous])
    made = [
        recording(n, text="x" * 50_000, policy=replace(HELD, hold_mb=0.18)) for n in range(1, 9)
    ]
    for it in made:
        pipeline.write([it])
    pipeline.store.prune()
    whole = {it["id"] for it in report("sessions") if it["whole"]}
    assert whole == {it.session.id for it in [generous, *made[-3:]]}


def test_thinning_frees_only_messages_that_nothing_else_uses(pipeline, db):
    kept = recording(1, fails=True)
    pipeline.write([kept, recording(2, text="only-in-the-healthy-one")])
    pipeline.store.prune()
    assert pipeline.store.load(kept.session.id).spans == kept.spans
    assert b"only-in-the-healthy-one" not in on_disk(db)
    assert on_disk(db).count(PROMPT.content.encode()) == 1


def test_the_file_shrinks_with_a_reader_open(pipeline, db):
    for batch in range(10):
        pipeline.write(
            recording(batch * 20 + n, fails=n < 2, turns=2, text=os.urandom(25_000).hex())
            for n in range(20)
        )
    with Reader(db) as reader:
        assert stats(reader, Filters()).sessions == 200
        before = size_bytes(db)
        run("prune")
        assert size_bytes(db) < before / 8
        assert stats(reader, Filters()).sessions == 200


def test_feedback_within_the_grace_keeps_the_whole_trace(pipeline):
    made = recording(1, policy=HELD)
    pipeline.write([made])
    run("feedback", made.session.id[:8], "--bad", "--comment", "wrong city")
    run("prune", "--grace", "0")
    (session,) = report("sessions")
    assert (session["outcome"], session["findings"]) == ("failed", ["negative_feedback"])
    assert pipeline.store.load(made.session.id).spans == made.spans


def test_feedback_after_thinning_still_counts(pipeline):
    made = recording(1)
    pipeline.write([made])
    pipeline.store.prune()
    assert "no detail" in run("feedback", made.session.id, "--bad").output
    (session,) = report("sessions")
    assert (session["outcome"], session["whole"], session["turns"]) == ("failed", False, 2)
    assert report("stats")["outcomes"]["failed"] == 1


@pytest.mark.parametrize("by", ["id", "external_id"])
def test_feedback_may_come_before_its_session(pipeline, by):
    made = recording(1, external_id="req-7")
    run("feedback", getattr(made.session, by), "--bad", *["--early"] * (by == "external_id"))
    pipeline.write([made])
    pipeline.store.prune()
    assert [(it["outcome"], it["whole"]) for it in report("sessions")] == [("failed", True)]


def test_the_latest_feedback_wins(pipeline):
    made = recording(1, fails=True)
    pipeline.write([made])
    pipeline.store.add_feedback(made.session.id, Feedback(False))
    pipeline.store.add_feedback(made.session.id, Feedback(True))
    pipeline.store.add_feedback(made.session.id, Feedback(False, time_ns=1))
    assert report("sessions")[0]["outcome"] == "recovered"


def test_a_running_session_is_never_thinned(pipeline):
    made = recording(1, fails=True, turns=4)
    pipeline.write([Recording(replace(made.session, state="running"), made.spans[1:7])])
    assert pipeline.store.prune(0) == 0
    pipeline.write([made])
    pipeline.store.prune(0)
    assert pipeline.store.load(made.session.id).spans == made.spans


def test_a_late_error_after_thinning_is_kept_and_marked_partial(pipeline):
    made = recording(1, turns=2)
    pipeline.write([made])
    pipeline.store.prune()
    late = ToolSpan("f" * 16, "refund", made.session.root_id, 5, 6, fault=Fault("tool_error", "no"))
    for _ in range(2):
        pipeline.write([Recording(made.session, [*made.spans, late])])
        pipeline.store.prune()
        (session,) = report("sessions")
        assert (session["outcome"], session["detail"]) == ("failed", "partial")
        assert (session["turns"], session["tool_calls"], session["tool_errors"]) == (3, 3, 1)
    assert pipeline.store.load(made.session.id).spans == [late]


def test_a_cost_far_above_the_agents_usual_is_advice(pipeline):
    pipeline.write(recording(n) for n in range(30))
    dear = recording(99)
    dear.spans[1].cost_usd = 5.0
    pipeline.write([dear])
    pipeline.store.prune()
    (session,) = report("sessions", "--finding", "cost_spike")
    assert (session["id"], session["outcome"], session["whole"]) == (dear.session.id, "ok", False)


def test_deleting_leaves_no_trace(pipeline, db):
    private = {"conversation_id": "chat-zebra", "attributes": {"user": "zebra"}, "agent": "zebra"}
    gone = [recording(n, fails=True, turns=2, text="zebra", **private) for n in range(3)]
    pipeline.write([*gone, recording(7, policy=HELD)])
    pipeline.store.add_feedback(gone[0].session.id, Feedback(False, "zebra again"))
    run("failures")
    run("delete", gone[0].session.id[:9])
    assert report("stats")["sessions"] == 3
    run("delete", "--conversation", "chat-zebra")
    assert report("stats")["turns"] == 2
    assert b"zebra" not in on_disk(db)
    assert report("doctor")["integrity"] == "ok"


def test_prune_older_than_deletes_finished_sessions(pipeline):
    old = time.time_ns() - 40 * 86_400 * 10**9
    running = recording(2, start_ns=old, state="running")
    pipeline.write(
        [recording(1, fails=True, start_ns=old), running, recording(3, policy=THIN_AT_ONCE)]
    )
    assert "Deleted 1 " in run("prune", "--older-than", "30d").output
    assert report("stats")["outcomes"] == {"running": 1, "ok": 1, "recovered": 0, "failed": 0}


def test_a_turn_stores_only_what_it_added(pipeline, db):
    pipeline.write([recording(1, turns=50, policy=HELD)])
    with closing(sqlite3.connect(db)) as raw:
        assert raw.execute("SELECT count(*) FROM message").fetchone() == (2 + 2 * 50 + 2,)


def test_an_age_with_no_unit_deletes_nothing(pipeline):
    pipeline.write([recording(1, start_ns=time.time_ns() - 3600 * 10**9)])
    assert "such as 12h" in run("prune", "--older-than", "30", status=2).stderr
    assert "Deleted 0 " in run("prune", "--older-than", "2020-01-01").stdout
    assert "Deleted 1 " in run("prune", "--older-than", "0").stdout


def test_old_feedback_whose_session_never_came_is_deleted_too(pipeline, db):
    made = recording(1, external_id="here")
    pipeline.write([made])
    pipeline.store.add_feedback("here", Feedback(False, "still wanted", time_ns=1))
    pipeline.store.add_feedback("never-came", Feedback(False, "zebra", time_ns=1))
    pipeline.store.add_feedback("to-come", Feedback(False, "also wanted"))
    run("prune", "--older-than", "30d")
    assert b"zebra" not in on_disk(db)
    assert b"also wanted" in on_disk(db)
    assert pipeline.store.load(made.session.id).feedback.comment == "still wanted"


def test_a_writer_gives_back_all_the_space_of_a_large_session(pipeline, db):
    pipeline.write([recording(1, turns=20, text="x" * 500_000)])
    pipeline.maintain()
    pipeline.close()
    assert size_bytes(db) < 500_000
