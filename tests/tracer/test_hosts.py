"""Event loops, greenlets and the ways in which a process ends, in real processes."""

import os
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import turnscope as ts
from tests.support.receivers import over_http
from tests.support.tracing import drops, run_script, summaries

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")

PATCHES = {
    "gevent": "import gevent.monkey; gevent.monkey.patch_all(); from gevent.pool import Pool",
    "eventlet": "import eventlet; eventlet.monkey_patch(); from eventlet import GreenPool as Pool",
}
GREEN_AGENT = """
import sys, time
import turnscope as ts

def flag(recording, diagnosis):
    look("not recorded")
    return [ts.Finding("flagged", "always")]

@ts.tool
def look(n):
    time.sleep(0.001)
    return n

@ts.agent
def agent(_):
    return sum(Pool(3).imap(look, range(3)))

ts.configure(detectors=[flag], export=sys.argv[1])
"""


@pytest.mark.parametrize("when", ["before the import", "after it", "after a call"])
@pytest.mark.parametrize("library", PATCHES)
def test_greenlets_stay_in_their_session_whenever_the_patch_comes(db, tmp_path, library, when):
    steps = [GREEN_AGENT, "look(0); ts.flush()" if when == "after a call" else ""]
    steps.insert(0 if when == "before the import" else 2, PATCHES[library])
    steps.append("print(sum(Pool(5).imap(agent, range(10))), ts.flush())")
    (tmp_path / "green.py").write_text("\n".join(steps))
    source = "import warnings; warnings.simplefilter('ignore'); import green"
    with over_http() as receiver:
        out, err = run_script(tmp_path, source, receiver.url)
    assert (out, "turnscope" in err, "Traceback" in err) == ("30 True\n", False, False), err
    rows = [(row["agent"], row["tool_calls"], row["findings"]) for row in summaries(db)]
    earlier = [("look", 1, "flagged")] if when == "after a call" else []
    assert rows == earlier + [("agent", 3, "flagged")] * 10
    assert len(receiver.roots()) == len(rows)


def test_our_threads_import_nothing_under_gevent(db, tmp_path):
    """A module that this names belongs in `writer.loading`."""
    source = f"""
        {PATCHES["gevent"]}
        import sys
        from turnscope.background import running_threads, thread_id

        def note_import(event, arguments):
            if event == "import" and thread_id() in running_threads:
                print(arguments[0])

        @ts.llm(model="gpt-4o")
        def ask(prompt, tools):
            ts.report_usage(input_tokens=3, output_tokens=3)
            return {{"content": "", "tool_calls": [{{"name": "look", "arguments": {{}}}}]}}

        sys.addaudithook(note_import)
        ts.configure(export=sys.argv[1], sample_rate=1)
        with ts.session("s"):
            ask("I am kim@example.com", [{{"name": "look", "parameters": {{"type": "object"}}}}])
            ts.tool("look")(lambda: "Error: no")()
    """
    with over_http() as receiver:
        out, _ = run_script(tmp_path, source, receiver.url)
    assert [
        name for name in out.split() if name.partition(".")[0] not in sys.stdlib_module_names
    ] == []
    assert [row["turns"] for row in summaries(db)] == [1]


@pytest.mark.parametrize("library", PATCHES)
def test_a_detector_that_sleeps_under_a_patch_leaves_no_files_open(tmp_path, library):
    source = f"""
        import warnings; warnings.simplefilter("ignore")
        {PATCHES[library]}
        import gc, os, time
        ts.configure(detectors=[lambda recording, diagnosis: time.sleep(0.001) or []])
        for _ in range(30):
            ts.tool("note")(lambda: 1)()
            ts.flush()
        gc.collect()
        print(len(os.listdir("/dev/fd")))
    """
    assert int(run_script(tmp_path, source)[0]) < 30


def test_a_pools_thread_under_gevent_keeps_no_session(db, tmp_path):
    source = f"""
        {PATCHES["gevent"]}
        from concurrent.futures import ThreadPoolExecutor
        look, pool = ts.tool("look")(lambda: 1), ThreadPoolExecutor(1)
        with ts.session("first"):
            pool.submit(look).result()
        pool.submit(look).result()
    """
    assert run_script(tmp_path, source) == ("", "")
    assert [(row["agent"], row["tool_calls"]) for row in summaries(db)] == [
        ("first", 1),
        ("look", 1),
    ]


# The writer is held inside its first batch until `free` is called, so a call that waited for it
# would come back only when its patience ran out.
HELD_WRITER = """
        import asyncio, os, sys, time
        from turnscope import background
        from turnscope.tracer.writer import backlog, thread
        thread.PATIENCE_S = backlog.ROOM_PATIENCE_S = 600
        gate = background.ReentrantLock()
        gate.acquire()
        free = gate.release

        def held(text):
            with gate:
                return text

        ts.configure(redact_with=held, queue_mb=0.1)
        note = ts.tool("note")(lambda: "word " * 200)

        def calls():
            for _ in range(100):
                note()

        async def async_calls():
            calls()
"""
LOOPS = {
    "asyncio": "asyncio.run(async_calls())",
    "trio": "import trio; trio.run(async_calls)",
    "gevent": f"{PATCHES['gevent']}; Pool().spawn(calls).get()",
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_in_a_forked_worker_never_waits_for_the_writer(db, tmp_path, loop):
    source = f"""{HELD_WRITER}
        if os.fork() == 0:
            try:
                {LOOPS[loop]}
            finally:
                free()
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run_script(tmp_path, source) == ("", "")
    lost = drops(db)
    assert lost["content"]  # so the queue was full
    assert len(summaries(db)) + lost.get("spans", 0) == 100


def test_a_worker_with_its_own_way_to_stop_does_not_wait(db, tmp_path):
    source = f"""{HELD_WRITER}
        import signal
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            note()
            free()
            signal.raise_signal(signal.SIGTERM)
        assert os.wait()[1] == 0
    """
    assert run_script(tmp_path, source) == ("", "")
    assert len(summaries(db)) == 1


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os._exit(3)", 3),
        ("signal.raise_signal(number)", -signal.SIGTERM),
        ("os.kill(os.getpid(), number)", -signal.SIGTERM),
    ],
)
def test_an_apps_handler_may_end_the_process_as_it_likes(db, tmp_path, ending, status):
    source = f"""
        import os, pickle, signal

        def stop(number, frame):
            print("stopping", flush=True)
            signal.signal(number, signal.SIG_DFL)
            {ending}

        signal.signal(signal.SIGTERM, stop)
        ts.agent(lambda: "answer")()
        assert signal.getsignal(signal.SIGTERM) is stop
        assert pickle.loads(pickle.dumps(os._exit)) is os._exit
        signal.raise_signal(signal.SIGTERM)
    """
    assert run_script(tmp_path, source, status=status) == ("stopping\n", "")
    assert [row["outcome"] for row in summaries(db)] == ["ok"]


def test_a_fork_does_not_wait_for_a_frozen_sibling(db, tmp_path):
    source = """
        import fcntl, os
        from turnscope.store import database
        from turnscope.tracer.writer import rounds
        # A fork that waited for any of these would outlast the test.
        database.LOCK_TIMEOUT_S = rounds.PATIENCE_S = 600

        note = ts.tool("note")(lambda: 1)
        note()
        ts.flush()
        with open(os.environ["TURNSCOPE_DB"] + ".lock") as sibling:
            fcntl.flock(sibling, fcntl.LOCK_EX)
            for _ in range(3):
                note()
                assert not ts.flush(0.05)
                if os.fork() == 0:
                    os._exit(0)
                os.wait()
    """
    assert run_script(tmp_path, source) == ("", "")
    assert len(summaries(db)) == 4


def test_reports_do_not_wait_for_a_frozen_sibling(db, monkeypatch):
    import fcntl

    monkeypatch.setattr("turnscope.api.reports.BUSY_TIMEOUT_S", 0.05)
    ts.tool("look")(lambda: "Error: no such city")()
    assert ts.flush()
    with Path(f"{db}.lock").open() as sibling, closing(sqlite3.connect(db)) as its_write:
        fcntl.flock(sibling, fcntl.LOCK_EX)
        its_write.execute("DELETE FROM span")
        with ts.open() as store:
            (mode,) = store.failures()  # which had yet to be grouped
            assert (mode["sessions"], store.stats()["tool_errors"]) == (1, 1)


def test_large_prompts_at_once_on_a_loop_lose_nothing(db, tmp_path):
    source = """
        import asyncio

        @ts.llm
        async def ask(messages):
            await asyncio.sleep(0)

        @ts.agent
        async def agent(messages):
            await ask(messages)

        async def main():
            await asyncio.gather(*[agent([f"{n} " + "word " * 160_000]) for n in range(40)])

        asyncio.run(main())
    """
    assert run_script(tmp_path, source) == ("", "")
    assert (len(summaries(db)), drops(db)) == (40, {})


def test_the_ways_to_end_a_process_act_as_they_do_untraced(db, tmp_path):
    source = """
        import os, signal, traceback
        from multiprocessing.reduction import ForkingPickler

        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        ts.agent(lambda: "answer")()

        class Supervisor:
            kill = os.kill

        Supervisor().kill(os.getpid(), 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        for function, *arguments in [
            (os.kill, os.getpid(), 999),
            (os._exit, "no status"),
            (signal.raise_signal, signal.SIGINT),
            (ForkingPickler.dumps, lambda: 1),
        ]:
            try:
                function(*arguments)
            except BaseException:
                print(traceback.format_exc().count("host.py"))
    """
    assert run_script(tmp_path, source) == ("0\n" * 4, "")


def test_a_signal_during_the_last_write_does_not_undo_an_exit(db, tmp_path):
    source = """
        import os, signal, sqlite3, sys

        agent = ts.agent(lambda: "answer")
        agent()
        ts.flush()
        other = sqlite3.connect(os.environ["TURNSCOPE_DB"])
        other.execute("BEGIN IMMEDIATE")
        agent()
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(9))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            os._exit(3)
        finally:
            print("a forked child would now run its parent's code")
    """
    assert run_script(tmp_path, source, status=3) == ("", "")
