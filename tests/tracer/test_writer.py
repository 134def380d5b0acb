"""Settings, the queue's bound, and stores that fail."""

import sqlite3
import threading
import time
from contextlib import closing

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turnscope as ts
from tests.support.tracing import drops, query, recording, recordings, spans, summaries
from turnscope.background import running_threads
from turnscope.errors import SettingsError
from turnscope.pipeline.diagnose import catch_up
from turnscope.pipeline.prepare import Preparer
from turnscope.records import ModelSpan, ToolSpan
from turnscope.records.history import full_input, model_spans
from turnscope.store import Store, database
from turnscope.tracer import control
from turnscope.tracer.writer.backlog import CallBacklog


@ts.tool
def note(text):
    return text


@ts.llm
def ask(messages):
    call = {"id": f"c{len(messages)}", "function": {"name": "search", "arguments": '{"q": 1}'}}
    message = {"role": "assistant", "content": "thinking " * 50, "tool_calls": [call]}
    return {"choices": [{"message": message}], "usage": {"prompt_tokens": 10}}


def eventually(check, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def locked(db, monkeypatch):
    """Another program's connection, which holds the store's write lock until it commits."""
    monkeypatch.setattr(database, "BUSY_TIMEOUT_S", 0.05)
    with Store(db) as store:
        catch_up(store)
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other


def test_open_calls_reach_the_disk_without_a_flush(db):
    def is_stored():
        try:
            return db.exists() and query(db, "SELECT running FROM span") == [(1,), (1,)]
        except sqlite3.OperationalError:  # the tables are still being made
            return False

    with ts.session("s"):
        ts.tool(lambda: eventually(is_stored))()
    assert [span.status for span in recording(db).spans] == ["done", "done"]


def test_a_session_stays_with_the_store_that_it_began_in(db, tmp_path):
    later = tmp_path / "later.db"
    note("queued")
    with ts.session("open"):
        ts.configure(db=later)
        note("still the first")
    note("second")
    assert [span.result for span in spans(db, ToolSpan)] == ["queued", "still the first"]
    assert [span.result for span in spans(later)] == ["second"]


def test_a_relative_path_does_not_follow_chdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ts.configure(db="here.db")
    monkeypatch.chdir(tmp_path.parent)
    note("x")
    assert len(spans(tmp_path / "here.db")) == 1


def test_settings_can_be_overridden_for_a_block(db, tmp_path):
    scratch = tmp_path / "scratch" / "demo.db"
    ts.configure(sample_rate=0.5)
    with ts.session("outer"):
        with control.overridden(db=scratch, sample_rate=1):
            note("inside")
        assert not scratch.with_name("demo.db-wal").exists()
        note("outside")
    note("after")
    assert [row["sample_rate"] for row in summaries(db)] == [0.5, 0.5]
    assert [(it.session.agent, it.session.policy.sample_rate) for it in recordings(scratch)] == [
        ("note", 1)
    ]


def test_configuring_again_and_again_piles_up_nothing(db):
    threads, exporter = len(running_threads), InMemorySpanExporter()
    ts.configure(export=exporter, sample_rate=1)
    for n in range(200):
        ts.configure(grace=n + 1)
        note(n)
    assert len(summaries(db)) == 200
    assert len(running_threads) <= threads + 2
    eventually(lambda: len({it.context.trace_id for it in exporter.get_finished_spans()}) == 200)
    eventually(lambda: len(control.writer._sinks) == 1)


def test_a_bad_argument_raises_and_a_bad_variable_warns_once(db, monkeypatch, logged):
    monkeypatch.setenv("TURNSCOPE_SAMPLE_RATE", "often")
    with pytest.raises(SettingsError, match="no setting 'sample'"):
        ts.configure(sample=1)
    note(1)
    note(2)
    assert [row["sample_rate"] for row in summaries(db)] == [0.05, 0.05]
    assert "TURNSCOPE_SAMPLE_RATE" in logged.pop()


def test_feedback_is_redacted_and_may_come_first(db, logged):
    ts.feedback("request-7", ok=False, comment="wrong city for kim@example.com")
    with ts.session("s", external_id="request-7") as session:
        pass
    assert summaries(db)[0]["outcome"] == "failed"
    assert recording(db).feedback.comment.startswith("wrong city for [email")
    ts.feedback(session.id, ok=True)
    assert summaries(db)[0]["outcome"] == "ok"
    ts.feedback(ts.session_id(), ok=False)
    assert "names no session" in logged.pop()


def test_redact_gives_what_the_store_would_hold(db):
    value = {"to": ("kim@example.com",), "n": 1}
    note(value)
    assert ts.redact(value) == spans(db)[0].result
    assert "kim@" not in str(ts.redact(value))


def spoil(db, how):
    if how == "unwritable":
        db.parent.write_text("a file where the folder should be")
        return
    db.parent.mkdir()
    if how == "corrupt":
        db.write_bytes(b"not a database" * 500)
    else:
        with closing(sqlite3.connect(db)) as other:
            other.execute("CREATE TABLE theirs (x)")


@pytest.mark.parametrize("how", ["unwritable", "corrupt", "another program's"])
def test_a_broken_store_costs_one_warning(db, logged, how):
    spoil(db, how)
    for n in range(3):
        assert ts.agent(lambda n=n: note(n))() == n
        ts.feedback("x", ok=False)
        assert "kim@" not in ts.redact("kim@example.com")
        assert ts.flush() is False
    assert str(db.parent) in logged.pop()


def test_a_locked_store_gets_its_batch_later(db, locked):
    note("waiting")
    assert ts.flush(0.2) is False
    locked.execute("COMMIT")
    assert [span.result for span in spans(db)] == ["waiting"]


def test_content_is_shed_before_counts(db, locked):
    ts.configure(queue_mb=0.4)
    messages = [{"role": "user", "content": "go"}]
    with ts.session("s"):
        for turn in range(100):
            note(f"Error: bad {turn}" if turn % 10 == 0 else "fine " * 2_000)
        for turn in range(50):
            reply = ask(messages)["choices"][0]["message"]
            result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"]}
            messages += [reply, result | {"content": "Error: no" if turn < 5 else "found"}]
        locked.execute("COMMIT")
        assert ts.flush()
        ask(messages)
    (row,) = summaries(db)
    assert (row["turns"], row["input_tokens"]) == (51, 510)
    assert (row["tool_calls"], row["tool_errors"]) == (151, 15)
    stored = spans(db)
    assert drops(db) == {"content": sum(span.shed for span in stored)}
    *shed, last = model_spans(stored).values()
    assert all(span.shed and not span.output[0].content for span in shed)
    assert len(full_input(last, {})) == len(messages)


def test_a_session_that_lost_a_model_call_has_no_exact_cost(db, logged):
    @ts.llm
    def priced(prompt):
        ts.report_usage(input_tokens=1, output_tokens=1, cost_usd=0.01)

    ts.configure(queue_mb=0.1)
    spoil(db, "unwritable")
    with ts.session("s"):
        assert ts.flush() is False
        for _ in range(500):
            priced("hi")
        db.parent.unlink()
    (row,) = summaries(db)
    assert 0 < row["turns"] == 500 - drops(db)["spans"] < 500
    assert (row["cost_usd"], row["unpriced_turns"]) == (pytest.approx(row["turns"] * 0.01), 1)
    assert logged.pop()


def test_past_the_bound_calls_are_dropped_and_counted(db, logged):
    ts.configure(queue_mb=0.1)
    spoil(db, "unwritable")
    with ts.session("s"):
        assert ts.flush() is False
        for _ in range(5_000):
            ask([{"role": "user", "content": "hi"}])
        assert len(control.writer.sink.backlog.entries) < 300
        db.parent.unlink()
    stored = recording(db)
    calls = {id_: it for id_, it in model_spans(stored.spans).items() if not it.is_side_call}
    assert stored.session.state == "ended"
    assert len(calls) + drops(db)["spans"] == 5_000
    assert all(span.base_id in (None, *calls) for span in calls.values())
    assert logged.pop()


@pytest.fixture
def waits(monkeypatch):
    """The length of the backlog at each wait for it, with a writer that is behind at 50 calls."""
    lengths, wait = [], CallBacklog.wait

    def noted(self, *args, **kwargs):
        lengths.append(len(self.entries))
        return wait(self, *args, **kwargs)

    monkeypatch.setattr("turnscope.tracer.writer.backlog._BEHIND_ENTRIES", 100)
    monkeypatch.setattr(CallBacklog, "wait", noted)
    return lengths


def test_a_call_waits_for_a_writer_that_is_behind(db, waits, monkeypatch):
    monkeypatch.setattr("turnscope.tracer.writer.backlog.ROOM_PATIENCE_S", 600)
    for n in range(2_000):
        note(n)
    assert waits and max(waits) <= 102
    assert (len(summaries(db)), drops(db)) == (2_000, {})


async def test_a_call_on_a_loop_neither_waits_nor_sheds_for_that(db, locked, waits):
    for n in range(2_000):
        note(n)
    assert waits == []
    locked.execute("COMMIT")
    assert (len(summaries(db)), drops(db)) == (2_000, {})


def test_no_call_waits_for_a_broken_store(db, logged, waits):
    spoil(db, "unwritable")
    note(0)
    assert ts.flush() is False
    waits.clear()
    for n in range(200):
        note(n)
    assert waits == []
    assert logged.pop()


def test_calls_wait_for_a_locked_store_only_once(db, locked, waits, monkeypatch):
    pauses = []

    def noting_pauses(is_over, timeout_s, _):
        pauses.append(0)
        while not is_over():
            pauses[-1] += 1
            time.sleep(0.001)

    with monkeypatch.context() as patch:
        patch.setattr("turnscope.tracer.writer.backlog.ROOM_PATIENCE_S", 0.05)
        patch.setattr("turnscope.tracer.writer.backlog.wait_until", noting_pauses)
        for n in range(500):
            note(n)
    assert pauses and not any(pauses[-100:])
    locked.execute("COMMIT")
    assert (len(summaries(db)), drops(db)) == (500, {})


def test_a_working_store_loses_no_call_to_a_small_queue(db):
    ts.configure(queue_mb=0.05)
    for n in range(2_000):
        note(n)
    assert len(summaries(db)) == 2_000
    assert drops(db) == {}


@pytest.mark.parametrize("stage", [(Preparer, "prepare"), (Store, "write")])
def test_one_bad_span_does_not_lose_its_batch(db, monkeypatch, logged, stage):
    working = getattr(*stage)

    def choking(self, given, *rest):
        for it in given if isinstance(given, list) else [given]:
            if any(span.name == "poison" for span in it.spans):
                raise OverflowError
        return working(self, given, *rest)

    monkeypatch.setattr(*stage, choking)
    with ts.session("s"):
        note(1)
        ts.tool("poison")(lambda: None)()
        note(2)
    note(3)
    assert [span.result for span in spans(db, ToolSpan)] == [1, 2, 3]
    assert drops(db) == {"spans": 1}
    assert "OverflowError" in logged.pop()


def test_many_threads_lose_and_double_nothing(db):
    def converse(name):
        messages = []
        with ts.session(name):
            for turn in range(200):
                messages.append({"role": "user", "content": f"{name} {turn}"})
                ask(messages)
                if turn % 50 == 0:
                    ts.flush()

    threads = [threading.Thread(target=converse, args=(f"t{n}",)) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [row["turns"] for row in summaries(db)] == [200] * 6
    assert {(span.status, len(span.added)) for span in spans(db, ModelSpan)} == {("done", 1)}


def test_a_detector_that_calls_traced_code_is_not_itself_recorded(db):
    ts.configure(detectors=[lambda recording, diagnosis: note([])])
    note("once")
    assert ts.flush()
    assert [span.result for span in spans(db)] == ["once"]


def test_a_large_value_does_not_make_the_next_call_wait(db, locked, monkeypatch):
    monkeypatch.setattr("turnscope.tracer.writer.backlog.ROOM_PATIENCE_S", 600)
    ts.agent(lambda pages: note("small"))(["word " * 100_000] * 100)
    locked.execute("COMMIT")
    assert [span.result for span in spans(db, ToolSpan)] == ["small"]
