"""Users' detectors and keep rule run after the commit, and cost only their own findings."""

import threading
import time

import pytest
from msgspec.structs import replace
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turnscope as ts
from tests.support import ingest
from tests.support.cli import report, run
from tests.support.recordings import recording
from tests.support.runs import Loop, call
from tests.support.tracing import query, run_script, start_script
from turnscope.pipeline.rule_threads import Patience
from turnscope.pipeline.stages import Pipeline
from turnscope.records import Recording, ToolSpan
from turnscope.settings import Settings

GOOD, ANSWER = call("get_order", id="A1"), "It has shipped."


def rude(recording, diagnosis):
    yield ts.Finding("rude", "it said so")


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def gate():
    """A rule that waits for this hangs until the test opens it, or ends."""
    opened = threading.Event()
    yield opened
    opened.set()


def late_span(made):
    return Recording(made.session, [ToolSpan("f" * 16, "log", made.session.root_id)])


def test_a_script_with_a_slow_detector_stores_every_session_and_names_it(tmp_path):
    source = """
        import time

        def ponder(recording, diagnosis):
            time.sleep(1)
            yield ts.Finding("slow_thought", level="advice")

        def quick(recording, diagnosis):
            yield ts.Finding("rude")

        ts.configure(detectors=[ponder, quick])
        for number in range(20):
            ts.agent(lambda question: "Hello")(number)
    """
    _, warnings = run_script(tmp_path, source)
    rows = report("sessions")
    assert [row["outcome"] for row in rows] == ["failed"] * 20
    assert 0 < sum("slow_thought" in row["findings"] for row in rows) < 20
    (warning,) = warnings.splitlines()
    assert "the detector script:ponder" in warning
    assert "store" not in warning


def test_a_rule_finds_its_session_already_committed(db):
    seen = []

    def look(recording, diagnosis):
        seen.append(query(db, "SELECT span_count FROM session WHERE id = ?", recording.session.id))

    ts.configure(detectors=[look], keep=look)
    Loop([GOOD, ANSWER]).run()
    assert ts.flush()
    assert seen == [[(4,)], [(4,)]]


def test_a_session_is_neither_thinned_nor_forwarded_before_its_detector_is_done(gate):
    def slow(recording, diagnosis):
        gate.wait()
        return rude(recording, diagnosis) if recording.session.agent == "healthy" else ()

    exporter = InMemorySpanExporter()
    ts.configure(detectors=[slow], grace=0, sample_rate=0, export=exporter)
    ts.agent(name="healthy")(lambda: "Hello")()
    ts.tool(name="broken")(lambda: "Error: no")()
    until(lambda: ts.flush(0.2))
    run("prune", "--grace", "0")
    assert report("stats")["whole"] == 2
    assert not exporter.get_finished_spans()

    gate.set()
    assert ts.flush()
    until(lambda: len([it for it in exporter.get_finished_spans() if not it.parent]) == 2)
    assert [(it["outcome"], it["whole"]) for it in report("sessions")] == [("failed", True)] * 2


def test_a_hung_detector_costs_only_its_own_findings(db, gate, logged):
    def hung(recording, diagnosis):
        gate.wait()

    def picky(recording, diagnosis):
        return rude(recording, diagnosis) if diagnosis.totals.turns == 3 else ()

    with Pipeline(db, Settings(detectors=(hung, picky)), Patience(0.05, 60)) as pipeline:
        pipeline.write([recording(1), recording(2, turns=2)])
        until(lambda: pipeline.rules.collect() or not pipeline.rules.are_busy)
        assert pipeline.store.prune() == 1
    assert sorted(row["outcome"] for row in report("sessions")) == ["failed", "ok"]
    assert any("<locals>.hung: it has taken over" in message for message in logged)
    logged.clear()  # on a busy machine, the other may also have been slow


def test_a_hung_keep_rule_keeps_the_session(db, gate, logged):
    with Pipeline(db, Settings(keep=lambda *_: gate.wait()), Patience(0.05, 60)) as pipeline:
        pipeline.write([recording(1)])
    run("prune")
    assert report("sessions")[0]["kept"] == "keep rule failed"
    assert "the keep rule" in logged.pop()


def test_a_detector_that_is_far_behind_is_skipped(db, gate, logged):
    def slow(recording, diagnosis):
        return gate.wait() and None if diagnosis.totals.turns == 3 else time.sleep(0.01)

    with Pipeline(db, Settings(detectors=(slow,)), Patience(60, backlog_s=0)) as pipeline:
        pipeline.write([recording(0)])
        pipeline.rules.wait()
        pipeline.write([recording(n, turns=2) for n in range(1, 10)])
        gate.set()
    assert pipeline.rules.missed >= 7
    assert "slower than the agent" in logged.pop()
    assert report("stats")["sessions"] == 10


def test_the_sessions_of_a_writer_that_died_before_its_rules_ran_stay_whole(db, tmp_path):
    source = """
        import time
        ts.configure(detectors=[lambda *_: time.sleep(60)], grace=0, sample_rate=0)
        ts.agent(lambda: "Hello")()
        while not ts.flush(0.1):
            pass
        print(flush=True)
        time.sleep(60)
    """
    with start_script(tmp_path, source) as process:
        process.stdout.readline()
        process.kill()
    run("prune")
    (row,) = report("sessions")
    assert (row["outcome"], row["whole"], row["kept"]) == ("ok", True, "rules not run")


@pytest.mark.parametrize(
    ("settings", "outcome", "kept"),
    [
        (Settings(detectors=(rude,)), "failed", "failed"),
        (Settings(keep=lambda *_: True), "ok", "keep rule"),
    ],
)
def test_a_late_span_from_another_process_undoes_no_rule(db, settings, outcome, kept):
    made = recording(1)
    with Pipeline(db, settings) as agent:
        agent.write([made])
    with Pipeline(db) as other:
        other.write([late_span(made)])
    run("prune", "--grace", "0")
    (row,) = report("sessions")
    assert (row["outcome"], row["kept"], row["whole"], row["tool_calls"]) == (
        outcome,
        kept,
        True,
        2,
    )


def test_the_keep_rule_sees_what_the_detectors_found(db):
    def hint(recording, diagnosis):
        return [ts.Finding("hint", level="advice")] if diagnosis.totals.turns == 3 else []

    settings = Settings(detectors=(hint,), keep=lambda _, diagnosis: bool(diagnosis.findings))
    with Pipeline(db, settings) as pipeline:
        pipeline.write([recording(1), recording(2, turns=2)])
    assert {row["turns"]: row["kept"] for row in report("sessions")} == {2: None, 3: "keep rule"}


@pytest.mark.parametrize(
    ("level", "outcome", "suspect", "whole"),
    [
        ("fault", "failed", False, True),
        ("suspicion", "ok", True, True),
        ("advice", "ok", False, False),
    ],
)
def test_a_detector_gives_findings_of_any_level(db, level, outcome, suspect, whole):
    settings = Settings(detectors=(lambda *_: ts.Finding("odd", level=level),))
    with Pipeline(db, settings) as pipeline:
        pipeline.write([recording(1)])
    run("prune")
    (row,) = report("sessions")
    assert (row["outcome"], row["suspect"], row["whole"]) == (outcome, suspect, whole)
    assert report("sessions", "--suspect") == [row] * suspect
    (found,) = report("show", row["id"])["finding_details"]
    assert (found["kind"], found["level"]) == ("odd", level)


def test_feedback_ends_a_suspicion(db):
    made = recording(1)
    with Pipeline(db, Settings(detectors=(lambda *_: ts.Finding("odd", level="suspicion"),))) as it:
        it.write([made])
    run("feedback", made.session.id, "--good")
    assert report("sessions", "--suspect") == []


def test_a_detector_reads_the_text_and_points_at_a_message():
    seen = {}

    def reader(recording: ts.Recording, diagnosis: ts.Diagnosis):
        seen["said"] = [(it.role, it.content) for it in diagnosis.messages]
        seen["answer"] = diagnosis.answer
        turn = diagnosis.turns[-1]
        for place, message in enumerate(turn.new_messages, turn.new_from):
            assert recording.input_of(turn)[place] == message
            yield ts.Finding("stale", message.content, turn.index, message=place)

    reader.version = "2b"
    ts.configure(detectors=[reader])
    Loop([GOOD, ANSWER]).run()
    assert ts.flush()
    assert seen["answer"] == ANSWER
    assert seen["said"] == [
        ("system", "You run a shop."),
        ("user", "Where is my order?"),
        ("assistant", ""),
        ("tool", "order A1 has shipped"),
        ("assistant", ANSWER),
    ]
    shown = report("show", report("sessions")[0]["id"])
    (found,) = shown["finding_details"]
    assert found["detector"].endswith("<locals>.reader")
    assert (found["version"], found["turn"]) == ("2b", 2)
    assert shown["timeline"][1]["messages"][found["message"]]["content"] == found["evidence"]


def test_a_finding_stays_on_its_call_when_a_late_span_renumbers_the_turns(db):
    def blame(recording, diagnosis):
        yield ts.Finding("wrong_leg", turn=2, tool="track", step=0)

    made = recording(1, turns=2)
    with Pipeline(db, Settings(detectors=(blame,))) as agent:
        agent.write([made])
    first = made.spans[1]
    router = replace(
        first,
        id="e" * 16,
        added=(),
        output=(),
        start_ns=first.start_ns - 9,
        end_ns=first.start_ns - 5,
    )
    with Pipeline(db) as other:
        other.write([Recording(made.session, [router])])
    shown = report("show", made.session.id)
    assert (shown["cause"]["turn"], shown["cause"]["step"]) == (3, 0)
    assert shown["timeline"][2]["tool_calls"][0]["arguments"]["leg"] == 1


def test_a_finding_follows_its_model_call_into_a_span_that_turns_out_to_repeat_it(db):
    with ingest.scratch_site(detectors=(lambda *_: ts.Finding("odd", turn=2),)) as site:
        site.send(ingest.agent(1), ingest.model(5, 1), ingest.model(8, 1, ms=(8, 12)))
        site.pipeline.rules.wait()
        other = ingest.Site(site.store.path)
        other.send(ingest.model(2, 1), ingest.model(9, 8))
        other.close()
        assert (site.column("turns"), site.column("cause_turn")) == ([3], [3])


def test_a_detector_that_calls_a_traced_model_makes_no_session():
    ask = ts.llm(lambda messages: "Fine")
    ts.configure(detectors=[lambda *_: ask([{"role": "user", "content": "Good?"}]) and None])
    Loop([ANSWER]).run()
    assert ts.flush() and ts.flush()
    assert report("stats")["sessions"] == 1


def test_a_detector_that_exits_ends_only_its_own_call(db, logged):
    def quits(recording, diagnosis):
        raise SystemExit

    with Pipeline(db, Settings(detectors=(quits, rude))) as pipeline:
        pipeline.write([recording(1), recording(2)])
    assert report("stats")["outcomes"]["failed"] == 2
    assert "quits: SystemExit" in logged.pop()


def test_findings_are_stored_where_no_thread_can_start(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr("turnscope.background._start_thread", refuse)
    ts.configure(detectors=[rude])
    Loop([ANSWER]).run()
    assert ts.flush()
    assert report("sessions")[0]["findings"] == ["rude"]


def test_a_session_too_large_for_the_rules_stays_whole(monkeypatch):
    monkeypatch.setattr("turnscope.store.write.diagnoses.MAX_AGENT_SPANS", 3)
    ts.configure(sample_rate=0, keep=lambda *_: False)
    search = ts.tool(lambda page: page, name="search")

    for pages in (2, 3):
        with ts.session("reader"):
            for page in range(pages):
                search(page)
    assert ts.flush()

    kept = {row["tool_calls"]: row["kept"] for row in report("sessions")}
    assert kept == {2: None, 3: "rules not run"}
