"""Calls as spans of the app's own provider."""

import asyncio
import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import baggage, context, propagate, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased, TraceIdRatioBased

import turnscope as ts
from tests.support.providers import openai_client, response, said
from tests.support.receivers import wait_until
from tests.support.tracing import drops, recording, recordings, spans, summaries
from turnscope.errors import SettingsError
from turnscope.records import Finding, ToolSpan
from turnscope.tracer.writer.live import outlet

EMAIL = "maria.keller@example.org"
PASSWORD = "plum-orchard-seven"


class App:
    def __init__(self, processor=SimpleSpanProcessor, settings=None, **options):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(processor(self.exporter))
        self.span = self.provider.get_tracer("app").start_as_current_span
        ts.configure(tracer_provider=self.provider, **(settings or {}))

    def spans(self):
        assert ts.flush()
        return self.exporter.get_finished_spans()

    def named(self, name):
        (only,) = [span for span in self.spans() if span.name == name]
        return only

    def paths(self):
        """Each span's name under those of its ancestors. An orphan raises KeyError."""
        by_id = {span.context.span_id: span for span in self.spans()}
        assert len(by_id) == len(self.spans())

        def path(span):
            above = f"{path(by_id[span.parent.span_id])} > " if span.parent else ""
            return above + span.name

        return sorted(map(path, by_id.values()))

    def text(self):
        return "".join(span.to_json() for span in self.spans())


@ts.llm
def model(messages, ask=None):
    message = {"role": "assistant", "content": None if ask else "It has shipped."}
    if ask:
        function = {"name": ask, "arguments": "{}"}
        message["tool_calls"] = [
            {"id": f"c{len(messages)}", "type": "function", "function": function}
        ]
    return {
        "model": "gpt-4o",
        "choices": [{"message": message, "finish_reason": "tool_calls" if ask else "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
    }


def run(tool, request="Where is my order?", ask=model):
    with ts.session("desk"):
        messages = [{"role": "user", "content": request}]
        messages.append(ask(messages, "find")["choices"][0]["message"])
        messages.append({"role": "tool", "tool_call_id": "c1", "content": str(tool())})
        ask(messages)


def find(work=lambda: "shipped"):
    return ts.tool(work, name="find")


def querying(app):
    def work():
        with app.span("query"):
            return "shipped"

    return find(work)


AGENT = "invoke_agent desk"
TREE = [
    AGENT,
    f"{AGENT} > turn 1",
    f"{AGENT} > turn 1 > chat gpt-4o",
    f"{AGENT} > turn 1 > execute_tool find",
    f"{AGENT} > turn 1 > execute_tool find > query",
    f"{AGENT} > turn 2",
    f"{AGENT} > turn 2 > chat gpt-4o",
]


def test_the_apps_spans_nest_around_and_under_ours(db):
    app = App()
    with app.span("request") as request:
        run(querying(app))
        assert trace.get_current_span() is request
    assert app.paths() == ["request", *(f"request > {path}" for path in TREE)]
    assert app.spans()[-1].name == AGENT
    assert recording(db).session.trace_id == f"{request.get_span_context().trace_id:032x}"


def test_traceparent_and_baggage_reach_a_downstream_service(db):
    app, headers = App(), {}
    token = context.attach(baggage.set_baggage("plan", "gold"))
    run(find(lambda: propagate.inject(headers)))
    context.detach(token)
    _, trace_id, span_id, flags = headers["traceparent"].split("-")
    assert (trace_id, span_id) == (recording(db).session.id, spans(db, ToolSpan)[0].id)
    assert int(span_id, 16) == app.named("execute_tool find").context.span_id
    assert (int(flags, 16) & 1, headers["baggage"]) == (1, "plan=gold")


def crash():
    raise KeyError(f"no order for {EMAIL}")


def run_to_a_crash():
    with pytest.raises(KeyError):
        run(find(crash))


RUNS = {
    "healthy": lambda: run(find()),
    "a returned error": lambda: run(find(lambda: "Error: no such order")),
    "a raised error": run_to_a_crash,
    "a tool that only messages show": lambda: run(lambda: "Error: no such order"),
    "a sub-agent": lambda: run(find(lambda: run(find()))),
    "a tool in a tool": lambda: run(find(lambda: ts.tool(lambda: 1, name="inner")())),
    "tools and no model": ts.agent(lambda: [find()(), find()()]),
    "a tool before the model": ts.agent(lambda: [find()(), model([])]),
    "a lone tool": lambda: find()(),
    "a lone model call": lambda: model([{"role": "user", "content": "Hello"}]),
}


@pytest.mark.parametrize("name", RUNS)
def test_they_are_the_spans_of_an_export(name):
    exported = InMemorySpanExporter()
    app = App(settings={"export": exported, "sample_rate": 1})
    RUNS[name]()

    def described(span):
        attributes = {k: v for k, v in span.attributes.items() if ".sampling." not in k}
        return span.context.span_id, {
            "place": (span.context.trace_id, span.parent and span.parent.span_id),
            "call": (span.name, span.kind, span.start_time, span.end_time),
            "status": (span.status.status_code, span.status.description),
            "attributes": {k: list(v) if type(v) is tuple else v for k, v in attributes.items()},
            "events": [(it.name, it.timestamp, dict(it.attributes)) for it in span.events],
            "resource": dict(span.resource.attributes),
        }

    live = dict(map(described, app.spans()))
    wait_until(exported.get_finished_spans)
    assert live == dict(map(described, exported.get_finished_spans()))


def test_they_have_tokens_cost_results_and_the_status_of_a_returned_error():
    app = App()
    run(find(lambda: "Error: no such order"))
    tool = app.named("execute_tool find")
    assert (tool.status.is_ok, tool.status.description) == (False, "Error: no such order")
    chat = next(span for span in app.spans() if span.name == "chat gpt-4o").attributes
    assert (chat["gen_ai.usage.input_tokens"], chat["turnscope.cost_usd"]) == (100, 0.00035)


def test_a_span_starts_with_no_text_and_a_later_turn_redacts_an_earlier_one():
    app, started = App(), []

    class Watch(SpanProcessor):
        def on_start(self, span, parent_context=None):
            started.append((span.to_json(), threading.get_ident()))

    app.provider.add_span_processor(Watch())
    with ts.session(f"desk of {EMAIL}"):
        model([{"role": "user", "content": f"Try {PASSWORD} for {EMAIL}"}])
        assert app.spans() == ()
        ts.tool(lambda password: "ok", name=f"log in {EMAIL}")(PASSWORD)
    assert "Try [" in app.text()
    for secret in (EMAIL, PASSWORD):
        assert secret not in app.text() + str(started)
    assert {thread for _, thread in started} == {threading.get_ident()}


def test_the_sampler_decides_what_is_sent_and_the_store_has_it_all(db):
    app = App(sampler=ParentBased(TraceIdRatioBased(0.5)))
    for _ in range(40):
        run(querying(app))
    counts = Counter(app.paths())
    assert sorted(counts) == TREE
    (sent,) = set(counts.values())
    assert 0 < sent < 40
    assert [row["tool_calls"] for row in summaries(db)] == [1] * 40


def test_an_unsampled_call_tells_downstream_so():
    app, headers = App(sampler=ALWAYS_OFF), {}
    run(lambda: propagate.inject(headers))
    assert int(headers["traceparent"][-2:], 16) & 1 == 0
    assert app.spans() == ()


def test_with_our_span_processor_nothing_counts_twice(db):
    app = App()
    app.provider.add_span_processor(ts.SpanProcessor())
    with app.span("request"):
        run(querying(app))
    assert app.provider.force_flush()
    assert app.paths() == ["request", *(f"request > {path}" for path in TREE)]
    (row,) = summaries(db)
    assert (row["turns"], row["tool_calls"], row["input_tokens"]) == (2, 1, 200)
    (query,) = [span for span in spans(db) if span.name == "query"]
    assert query.parent_id == spans(db, ToolSpan)[0].id


def test_another_instrumentations_model_call_is_not_sent_again():
    app = App()
    app.provider.add_span_processor(ts.SpanProcessor())
    with ts.session("desk"):
        with app.span("their chat", attributes={"gen_ai.operation.name": "chat"}):
            pass
        find()()
    below = ["execute_tool find", "their chat", "turn 1"]
    assert app.paths() == [AGENT, *(f"{AGENT} > {name}" for name in below)]


def test_a_model_call_that_wraps_another_is_one_turn():
    app = App()
    run(find(), ask=ts.llm(lambda messages, ask=None: model(messages, ask), name="retrying"))
    assert [path for path in app.paths() if "turn 1" in path] == [
        f"{AGENT} > turn 1",
        f"{AGENT} > turn 1 > execute_tool find",
        f"{AGENT} > turn 1 > retrying",
        f"{AGENT} > turn 1 > retrying > chat gpt-4o",
    ]
    assert len(app.spans()) == 8


def test_a_call_under_a_span_of_the_apps_stays_under_it():
    app = App()
    run(app.span("step")(lambda: find()()))
    assert f"{AGENT} > step > execute_tool find" in app.paths()


def test_a_tool_in_a_thread_pool_is_in_its_turn():
    app = App()
    with ThreadPoolExecutor(1) as pool:
        run(lambda: pool.submit(querying(app)).result())
    assert app.paths() == TREE


async def test_concurrent_sessions_keep_to_their_own_traces():
    app = App()

    @ts.tool
    async def wait():
        await asyncio.sleep(0)
        with app.span("query"):
            await asyncio.sleep(0)

    @ts.agent
    async def desk():
        await asyncio.gather(wait(), wait())

    await asyncio.gather(*(desk() for _ in range(5)))
    assert app.paths().count(f"{AGENT} > turn 0 > execute_tool wait > query") == 10
    assert list(Counter(span.context.trace_id for span in app.spans()).values()) == [6] * 5


def test_a_generator_keeps_its_spans_across_yields_and_leaves_its_consumer_alone():
    app = App()

    @ts.agent
    def desk():
        with app.span("step"):
            yield 1
            with app.span("query"):
                yield 2

    for _ in desk():
        with app.span("send"):
            pass
    assert not trace.get_current_span().get_span_context().is_valid
    assert app.paths() == [AGENT, f"{AGENT} > step", f"{AGENT} > step > query", "send", "send"]


async def test_a_call_that_outlives_its_session_ends_when_it_does():
    app, go_on = App(), asyncio.Event()

    @ts.tool
    async def notify():
        await go_on.wait()
        return "sent"

    with ts.session("desk"):
        task = asyncio.create_task(notify())
        await asyncio.sleep(0)
    assert [span.name for span in app.spans()] == [AGENT]
    go_on.set()
    await task
    assert app.named("execute_tool notify").attributes["gen_ai.tool.call.result"] == "sent"
    assert app.paths() == [AGENT, f"{AGENT} > turn 0", f"{AGENT} > turn 0 > execute_tool notify"]


def test_a_background_reply_that_is_fetched_outside_any_session_is_sent():
    app = App()
    openai_client(response(said("Hi"), id="resp_far", background=True)).responses.retrieve(
        "resp_far"
    )
    assert app.named("chat gpt-5").attributes["turnscope.cost_usd"] == pytest.approx(0.00225)


def test_the_users_findings_are_on_them():
    def picky(recording, diagnosis):
        return [Finding("too_short", "it was brief")]

    app = App(settings={"detectors": [picky]})
    run(find())
    assert app.named(AGENT).attributes["turnscope.finding.too_short"]


def test_a_session_that_is_thinned_at_once_is_still_sent_whole():
    app = App(settings={"sample_rate": 0, "grace": 0})
    run(querying(app))
    assert app.paths() == TREE


def test_a_session_has_the_providers_resource(db):
    App(resource=Resource({"service.name": "shop", "zones": ("a", "b")}))
    run(find())
    assert recording(db).session.resource == {"service.name": "shop", "zones": ["a", "b"]}


def test_the_apps_own_kind_of_trace_id_is_kept(db):
    class Dated(RandomIdGenerator):
        def generate_trace_id(self):
            return 0x67 << 120 | super().generate_trace_id() >> 8

    app = App(id_generator=Dated())
    run(querying(app))
    assert recording(db).session.trace_id.startswith("67")
    assert app.paths() == TREE


def test_a_seeded_app_keeps_its_numbers_and_its_sessions_apart(db):
    app, drawn = App(), set()
    for _ in range(2):
        random.seed(1)
        run(find())
        drawn.add(random.random())
    assert drawn == {random.Random(1).random()}
    assert len(recordings(db)) == len({span.context.trace_id for span in app.spans()}) == 2


def test_a_provider_that_wraps_the_sdks_tracers_gets_the_same_tree():
    app = App()

    class Wrapping:
        def get_tracer(self, *names):
            self.start_span = app.provider.get_tracer("wrapped").start_span
            return self

    ts.configure(tracer_provider=Wrapping())
    run(querying(app))
    assert app.paths() == TREE


@pytest.mark.parametrize("method", ["force_flush", "shutdown"])
def test_the_providers_own_flush_and_shutdown_send_what_has_ended(method):
    app = App(BatchSpanProcessor)
    run(find())
    getattr(app.provider, method)()
    assert [span.name for span in app.exporter.get_finished_spans()][5:] == [AGENT]
    app.provider.shutdown()


def test_a_shutdown_within_a_session_sends_no_text():
    app = App()
    with ts.session("desk"):
        model([{"role": "user", "content": f"Try {PASSWORD}"}])
        app.provider.shutdown()
        ts.tool(lambda password: "ok")(PASSWORD)
    assert app.paths() == [AGENT, f"{AGENT} > turn", f"{AGENT} > turn > chat gpt-4o"]
    assert app.named("chat gpt-4o").attributes["gen_ai.usage.input_tokens"] == 100
    assert "Try" not in app.text()


def test_a_session_that_never_ends_holds_only_so_many(monkeypatch):
    monkeypatch.setattr(outlet, "MAX_HELD_SPANS", 10)
    app = App()
    with ts.session("desk"):
        for _ in range(20):
            model([{"role": "user", "content": f"Try {PASSWORD}"}])
            find(lambda: f"Error: {PASSWORD} is wrong")()
            assert ts.flush()
        assert len(app.spans()) >= 50
        assert not app.spans()[-1].status.is_ok
        ts.tool(lambda password: "ok")(PASSWORD)
    assert len(app.paths()) == 62
    assert PASSWORD not in app.text()


def test_a_long_session_does_not_overflow_the_providers_queue():
    app, tool = App(BatchSpanProcessor), find()
    with ts.session("desk"):
        for _ in range(3_000):
            tool()
    app.provider.shutdown()
    assert len(app.spans()) == 3_002


def test_a_stuck_exporter_holds_up_neither_the_agent_nor_the_store(db):
    app, go_on = App(), threading.Event()

    class Stuck(SpanProcessor):
        def on_end(self, span):
            go_on.wait(60)

    app.provider.add_span_processor(Stuck())
    try:
        for count in (1, 2):
            run(find())
            wait_until(lambda count=count: db.exists() and len(ts.open().sessions()) == count)
    finally:
        go_on.set()
    assert len(app.paths()) == 12


def test_a_sampler_that_raises_is_logged_once(db, logged):
    class Broken(ParentBased):
        def should_sample(self, *arguments, **options):
            crash()

    App(sampler=Broken(ALWAYS_OFF))
    run(find())
    assert summaries(db)[0]["tool_calls"] == 1
    assert "could not start a live span: KeyError" in logged.pop()


def test_a_full_queue_leaves_no_span_open(db):
    app = App(settings={"queue_mb": 0.01})
    tool = querying(app)

    async def burst():  # on an event loop, calls never wait for room
        with ts.session("desk"):
            for _ in range(200):
                tool()

    asyncio.run(burst())
    assert len(app.paths()) == 402
    assert drops(db)["spans"] > 0


def test_calls_that_the_store_never_gets_still_end(tmp_path, logged):
    (tmp_path / "file").touch()
    app = App(settings={"db": tmp_path / "file" / "store.db"})
    run_to_a_crash()
    app.provider.shutdown()
    sent = {span.name: span.status.is_ok for span in app.exporter.get_finished_spans()}
    assert sent == {"turn": True, "chat": True, "execute_tool": False, "invoke_agent": False}
    assert EMAIL not in json.dumps([it.to_json() for it in app.exporter.get_finished_spans()])
    assert "write to its store" in logged.pop()


def test_a_disabled_sdk_changes_nothing(db, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    app = App()
    run(querying(app))
    assert (app.spans(), summaries(db)[0]["turns"]) == ((), 2)


@pytest.mark.parametrize("value", ["jaeger", True, TracerProvider, InMemorySpanExporter()])
def test_what_is_no_provider_is_refused(value):
    with pytest.raises(SettingsError, match="must be a TracerProvider, or 'global'"):
        ts.configure(tracer_provider=value)
