"""Live spans of a global provider, across the ways in which a process starts, forks and ends."""

import json
import signal
import sys
import textwrap

import pytest

from tests.support.tracing import run_script, summaries

SET_UP = """
import json, os
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

def line(span):
    parent = span.parent and span.parent.span_id
    return json.dumps([span.context.span_id, parent, span.name, dict(span.attributes)]) + "\\n"

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(formatter=line)))
trace.set_tracer_provider(provider)
span = trace.get_tracer("app").start_as_current_span

@ts.tool
def find():
    with span("query"):
        return "shipped"
"""
AGENT = "invoke_agent desk"
TOOL = f"{AGENT} > turn 0 > execute_tool find"
TREE = [AGENT, f"{AGENT} > turn 0", TOOL, f"{TOOL} > query"]


@pytest.fixture(autouse=True)
def global_provider(db, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_TRACER_PROVIDER", "global")


def paths(tmp_path, source, first="", status=0):
    out, err = run_script(tmp_path, first + SET_UP + textwrap.dedent(source), status=status)
    assert "turnscope" not in err
    assert "Traceback" not in err
    lines = list(map(json.loads, out.splitlines()))
    by_id = {span_id: (parent, name) for span_id, parent, name, _ in lines}
    assert len(by_id) == len(lines)

    def path(span_id):
        parent, name = by_id[span_id]
        return f"{path(parent)} > {name}" if parent else name

    return sorted(map(path, by_id))


def test_they_are_sent_before_the_providers_own_exit_handler(tmp_path):
    assert paths(tmp_path, "with ts.session('desk'): find()") == TREE


def test_the_global_provider_may_be_set_after_the_first_session(db, tmp_path):
    first = "with ts.session('early'): pass\n"
    assert paths(tmp_path, "with ts.session('desk'): find()", first) == TREE
    assert len(summaries(db)) == 2


@pytest.mark.parametrize(
    ("ending", "status"),
    [("os._exit(0)", 0), ("import signal; signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM)],
)
def test_they_are_sent_when_no_exit_handler_runs(tmp_path, ending, status):
    assert paths(tmp_path, f"with ts.session('desk'): find()\n{ending}", status=status) == TREE


def test_a_session_that_is_running_at_exit_leaves_no_orphan(tmp_path):
    found = paths(tmp_path, "block = ts.session('desk')\nblock.__enter__()\nfind()")
    assert found == [path.replace("turn 0", "turn") for path in TREE]


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_a_forked_childs_calls_and_sessions_are_each_sent_once(tmp_path):
    source = """
        def in_child(work):
            if pid := os.fork():
                os.waitpid(pid, 0)
            else:
                work()
                provider.force_flush()
                os._exit(0)

        desk = ts.agent(lambda work: work(), name="desk")
        desk(lambda: [find(), in_child(find)])
        in_child(lambda: desk(find))
    """
    assert paths(tmp_path, source) == sorted(TREE * 2 + TREE[2:])


@pytest.mark.parametrize("library", ["gevent.monkey", "eventlet"])
def test_they_are_sent_under_green_threads(tmp_path, library):
    patch = "patch_all" if library == "gevent.monkey" else "monkey_patch"
    first = f"import {library}; {library}.{patch}()\n"
    source = """
        import time
        for _ in range(400):
            with ts.session('desk'):
                find()
            time.sleep(0)
    """
    assert paths(tmp_path, source, first) == sorted(TREE * 400)


LOOP = """
    import httpx2
    ts.instrument()

    def answer(request):
        with span("POST"):
            is_first = len(json.loads(request.content)["messages"]) == 1
        ask = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
        said = {"tool_calls": [ask]} if is_first else {"content": "It has shipped."}
        choice = {"message": {"role": "assistant", **said}}
        return httpx2.Response(200, json={"model": "gpt-4o", "choices": [choice]})

    def loop():
        client = httpx2.Client(transport=httpx2.MockTransport(answer))
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Where is it?"}]}
        url = "http://127.0.0.1/v1/chat/completions"
        body["messages"].append(client.post(url, json=body).json()["choices"][0]["message"])
        body["messages"].append({"role": "tool", "tool_call_id": "call_1", "content": find()})
        client.post(url, json=body)
"""


def test_a_run_that_instrument_joins_is_one_tree(tmp_path):
    found = paths(tmp_path, LOOP + "\n    with span('request'): loop()")
    run = "request > invoke_agent script"
    assert [path for path in found if path.endswith(("POST", "query"))] == [
        f"{run} > turn 1 > chat gpt-4o > POST",
        f"{run} > turn 1 > execute_tool find > query",
        f"{run} > turn 2 > chat gpt-4o > POST",
    ]
    assert len(found) == 10


def test_such_a_run_is_sent_if_the_provider_shuts_down_while_it_waits(tmp_path):
    found = paths(tmp_path, LOOP + "\n    find = lambda: provider.shutdown(); loop()")
    assert "invoke_agent script > turn 1 > chat gpt-4o" in found


def test_such_a_run_outside_any_span_is_one_tree_too(tmp_path):
    found = paths(tmp_path, LOOP + "\n    loop()")
    assert sum(path.startswith("invoke_agent script") for path in found) == 6


def test_nothing_of_it_is_loaded_when_it_is_off(tmp_path, monkeypatch):
    monkeypatch.delenv("TURNSCOPE_TRACER_PROVIDER")
    source = """
        import sys
        ts.tool(lambda: 1)()
        ts.flush()
        print([name for name in sys.modules if "opentelemetry" in name or ".writer.live" in name])
    """
    assert run_script(tmp_path, source)[0] == "[]\n"
