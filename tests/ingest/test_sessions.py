"""How spans become sessions, whatever order they come in."""

import sys
from contextlib import closing
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.ingest import TRACE, Site, agent, event, model, scratch_site, span, span_id, tool
from turnscope.otlp.ingest import ingester
from turnscope.records import Feedback
from turnscope.records.history import full_input, model_spans
from turnscope.store import store as store_module
from turnscope.store.write import trace_changes, trace_shapes

USAGE = {"gen_ai.usage.input_tokens": 500, "gen_ai.usage.output_tokens": 20}
ERROR = {"code": 2, "message": "it broke"}


def numbers(recording):
    return sorted(int(it.id, 16) for it in recording.spans)


def test_an_agent_at_the_root_gives_a_session_with_the_traces_id(site):
    site.send(model(2, 1), tool(3, 1))
    assert site.rows("id, outcome, turns") == [{"id": TRACE, "outcome": "running", "turns": 1}]
    site.send(model(4, 1), agent(1))
    assert site.rows("id, agent, outcome, turns, tool_calls") == [
        {"id": TRACE, "agent": "support", "outcome": "ok", "turns": 2, "tool_calls": 1}
    ]


@pytest.mark.parametrize("parent_first", [True, False])
@pytest.mark.parametrize(
    "parent",
    [
        agent(1, attributes=USAGE | {"gen_ai.request.model": "gpt-4o"}),
        model(1, tokens=500, ms=(1, 9)),
        span(1, attributes=USAGE | {"gen_ai.request.model": "gpt-4o"}, ms=(1, 9)),
    ],
    ids=["agent", "model", "undeclared"],
)
def test_a_parents_usage_is_not_added_to_its_childrens(site, parent, parent_first):
    batches = [[parent], [model(2, 1, 200)], [model(3, 1, 300)]]
    for batch in batches if parent_first else reversed(batches):
        site.send(*batch)
    (row,) = site.rows()
    assert (row["turns"], row["input_tokens"], row["output_tokens"]) == (2, 500, 20)
    assert row["cost_usd"] == pytest.approx((500 * 2.5 + 20 * 10) / 1e6)


@pytest.mark.parametrize("parent", [agent(1, attributes=USAGE), span(1, attributes=USAGE)])
def test_a_parent_with_usage_and_no_children_counts(site, parent):
    site.send(parent)
    site.send(parent)
    assert site.rows("turns, input_tokens") == [{"turns": 1, "input_tokens": 500}]


def test_spans_whose_parent_never_comes_show_at_once_and_end_when_idle(site, monkeypatch):
    site.send(tool(2, 1), tool(3, 1))
    assert site.rows("state, tool_calls") == [{"state": "running", "tool_calls": 2}]
    monkeypatch.setattr(store_module, "IDLE_S", 0)
    site.ingester.end_idle()
    monkeypatch.undo()
    assert site.column("state") == ["ended"]
    site.send(tool(4, 1))
    assert site.rows("state, tool_calls") == [{"state": "running", "tool_calls": 3}]


def test_a_sub_agent_is_nested_when_the_agent_above_it_comes(site):
    site.send(model(2, 1, sent=["plan"]))
    site.send(model(5, 4, sent=["search"]), agent(4, 3, "researcher", ms=(4, 6)))
    assert site.column("agent") == ["unknown", "researcher"]
    site.send(tool(3, 1), model(7, 1, sent=["plan", "more"]), agent(1))
    (recording,) = site.recordings()
    assert (recording.session.id, recording.session.agent) == (TRACE, "support")
    assert numbers(recording) == [1, 2, 3, 4, 5, 7]
    assert site.column("turns") == [3]


def test_agents_side_by_side_under_one_request_are_two_sessions(site):
    site.send(model(4, 2, 100), model(5, 3, 200))
    site.send(agent(2, 1, "first", ms=(2, 8)))
    assert site.rows("agent, state, input_tokens") == [
        {"agent": "first", "state": "ended", "input_tokens": 100},
        {"agent": "unknown", "state": "running", "input_tokens": 200},
    ]
    site.send(agent(3, 1, "second", ms=(3, 9)), span(1, name="POST /chat", ms=(1, 10)))
    found = {row["agent"]: row["input_tokens"] for row in site.rows()}
    assert found == {"first": 100, "second": 200}


def test_deleting_a_session_deletes_the_text_that_it_took_from_another(site, db):
    site.send(model(4, 2, sent=["a private question"]), model(5, 3, sent=["another"]))
    site.send(agent(2, 1, "first", ms=(2, 8)))
    site.send(agent(3, 1, "second", ms=(3, 9)))
    (first,) = (row["id"] for row in site.rows() if row["agent"] == "first")
    site.store.delete(first)
    assert b"a private question" not in db.read_bytes()


def test_a_request_around_an_agent_makes_no_session_of_its_own(site):
    site.send(span(2, 1, name="SELECT"))
    site.send(model(4, 3), agent(3, 1))
    site.send(span(1, 99, name="POST /chat"))
    assert site.rows("id, agent, state") == [{"id": TRACE, "agent": "support", "state": "ended"}]


def test_a_trace_with_no_agent_ends_with_its_root_and_is_named_for_its_service(site):
    resource = {"service.name": "billing", "service.version": "1.2"}
    site.send(model(2, 1), resource=resource)
    site.send(span(1, name="POST /chat"), resource=resource)
    assert site.rows("agent, version, state") == [
        {"agent": "billing", "version": "1.2", "state": "ended"}
    ]


@pytest.mark.parametrize("has_root", [True, False])
def test_calls_cut_off_from_their_agent_join_it_once_nothing_more_is_due(site, has_root):
    site.send(agent(2, 1, ms=(2, 9)), model(4, 3), tool(5, 3))
    assert len(site.rows()) == 2
    if has_root:
        site.send(span(1, ms=(1, 10)))
    else:
        site.ingester.finish()
    assert site.rows("agent, turns, tool_calls") == [
        {"agent": "support", "turns": 1, "tool_calls": 1}
    ]


def test_two_services_called_at_once_are_not_taken_for_one_inside_the_other(site):
    site.send(agent(2, 50, "first", ms=(1, 9)), agent(3, 51, "second", ms=(2, 8)))
    site.ingester.finish()
    assert site.column("agent") == ["first", "second"]


def test_parents_that_form_a_cycle_are_stored(site):
    site.send(tool(1, 1))
    site.send(model(2, 3))
    site.send(agent(3, 2))
    assert sum(len(it.spans) for it in site.recordings()) == 3


def test_an_error_after_the_root_ended_keeps_the_session_whole(db):
    with closing(Site(db, sample_rate=0, grace=3600)) as site:
        site.send(agent(1), model(2, 1))
        site.send(tool(3, 1, status=ERROR))
        site.store.prune(grace_s=0)
        assert site.rows("outcome, detail, turns") == [
            {"outcome": "failed", "detail": "whole", "turns": 1}
        ]


@pytest.mark.parametrize("is_thinned", [True, False])
def test_a_late_error_on_a_span_that_is_no_call_is_never_thinned(db, is_thinned):
    with closing(Site(db, sample_rate=0, grace=0)) as site:
        site.send(agent(1), model(2, 1))
        if is_thinned:
            site.store.prune()
        site.send(span(3, 1, status=ERROR))
        site.store.prune()
        assert site.column("detail") == ["partial" if is_thinned else "whole"]
        assert site.recordings()[0].spans[-1].fault.message == "it broke"


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("GET /healthz", {}),
        ("GET", {"http.target": "/api/health/?deep=1"}),
        ("GET", {"url.path": "/metrics"}),
        ("grpc.health.v1.Health/Check", {}),
    ],
)
def test_a_health_check_is_no_session(site, name, attributes):
    site.send(span(2, 1, name="SELECT 1"))
    assert site.send(span(3, 1), span(1, None, attributes, name)).spans == 2
    site.ingester.finish()
    assert site.rows() == []


def test_other_requests_and_health_checks_that_call_a_model_are_sessions(site):
    site.send(span(1, name="GET /health-insurance", trace="a" * 32))
    site.send(model(2, 1))
    site.send(span(1, name="GET /health"))
    assert sorted(site.column("turns")) == [0, 1]


def test_agents_and_tools_are_known_by_their_conventional_names_alone(site):
    site.send(span(1, name="invoke_agent support"), span(2, 1, name="execute_tool lookup"))
    assert site.rows("agent, tool_calls") == [{"agent": "support", "tool_calls": 1}]


def test_a_history_that_comes_a_call_at_a_time_is_listed_once(site):
    texts = [f"message {number}" for number in range(6)]
    for size in range(1, 6):
        site.send(model(size + 1, 1, sent=texts[:size]))
    site.send(model(7, 1, sent=["a summary"]), agent(1))
    calls = model_spans(site.recordings()[0].spans)
    assert [len(call.added) for call in calls.values()] == [1] * 6
    assert [it.content for it in full_input(calls[span_id(6)], calls)] == texts[:5]


def test_after_thinning_repeats_change_nothing_and_a_late_error_is_kept_as_partial(db):
    spans = [agent(1, attributes=USAGE), model(2, 1, 500), tool(3, 1), model(4, 1, 7)]
    with closing(Site(db, sample_rate=0, grace=0)) as site:
        site.send(*spans)
        assert site.store.prune() == 1
        before = site.rows()
        site.send(*spans)
        assert site.rows() == before
        site.send(tool(5, 1, status=ERROR), *spans)
        site.send(tool(5, 1, status=ERROR))
        site.store.prune()
        assert site.rows("id, outcome, detail, input_tokens, tool_calls, tool_errors") == [
            {
                "id": TRACE,
                "outcome": "failed",
                "detail": "partial",
                "input_tokens": 507,
                "tool_calls": 2,
                "tool_errors": 1,
            }
        ]
        site.check()


def test_a_call_that_turns_out_to_belong_to_a_thinned_session_still_counts(db):
    with closing(Site(db, sample_rate=0, grace=0)) as site:
        site.send(agent(1, ms=(1, 3)), model(2, 1, 500))
        assert site.store.prune() == 1
        site.send(model(9, 8, 7))
        site.send(span(8, 1))
        assert site.rows("detail, input_tokens") == [{"detail": "partial", "input_tokens": 507}]
        site.check()


def test_an_agent_that_comes_after_its_calls_were_thinned_does_not_count_them_again(db):
    with closing(Site(db, sample_rate=0, grace=0)) as site:
        site.send(model(2, 1, 500))
        site.ingester.finish()
        assert site.store.prune() == 1
        site.send(agent(1, attributes=USAGE))
        assert site.rows("agent, input_tokens") == [{"agent": "support", "input_tokens": 500}]


def test_feedback_given_early_outlives_regrouping(site):
    site.send(model(2, 1))
    site.store.add_feedback(TRACE, Feedback(False))
    site.send(agent(3, 1, "helper"))
    site.send(agent(1))
    assert site.rows("id, outcome") == [{"id": TRACE, "outcome": "failed"}]


def test_an_evaluation_event_is_feedback(site):
    verdict = {"gen_ai.evaluation.score.label": "fail", "gen_ai.evaluation.explanation": "rude"}
    site.send(agent(1), model(2, 1, events=[event("gen_ai.evaluation.result", verdict)]))
    assert site.column("outcome") == ["failed"]
    assert site.recordings()[0].feedback.comment == "rude"


def test_labels_and_the_agents_own_sampling_rate_come_with_its_span(db):
    labels = {"gen_ai.conversation.id": "c-17", "user.id": "u-9", "gen_ai.agent.version": "v2"}
    with closing(Site(db, sample_rates={"support": 0.5})) as site:
        site.send(model(2, 1))
        site.send(agent(1, attributes=labels), resource={"service.version": "9"})
        assert site.rows("version, conversation_id, sample_rate") == [
            {"version": "v2", "conversation_id": "c-17", "sample_rate": 0.5}
        ]
        assert site.recordings()[0].session.attributes == {"user": "u-9"}


def test_a_batch_is_planned_again_if_another_process_changed_the_trace(site, db, monkeypatch):
    commit = trace_changes.commit

    def interrupted(*arguments):
        monkeypatch.setattr(trace_changes, "commit", commit)
        with closing(Site(db)) as other:
            other.send(agent(1))
        return commit(*arguments)

    monkeypatch.setattr(trace_changes, "commit", interrupted)
    site.send(agent(2, 1, "helper"), model(3, 2))
    assert site.rows("agent, turns") == [{"agent": "support", "turns": 1}]


@pytest.mark.parametrize("shape", ["flat", "root first", "sub-agents"])
def test_a_long_trace_in_many_batches_takes_work_in_proportion(shape):
    def steps_for(turns):
        steps = 0

        def note(*_):
            nonlocal steps
            steps += 1

        with scratch_site() as site:
            site.send(*(model(10**6 + n, 1) for n in range(600)))
            if shape == "root first":
                site.send(agent(1))
            with site.store.database.reading() as db:
                db.set_progress_handler(note, 10)
            sys.setprofile(note)
            try:
                for n in range(10, 10 + 30 * turns, 30):
                    batch = [model(n + k, 1) for k in range(2, 20)] + [model(n + 1, n)]
                    site.send(*batch)
                    site.send(agent(n, 1) if shape == "sub-agents" else tool(n, 1))
            finally:
                sys.setprofile(None)
            site.send(agent(1))
            assert site.column("turns") == [600 + 19 * turns]
        return steps

    assert steps_for(60) < 4.4 * steps_for(15)


@st.composite
def deliveries(draw):
    """A tree of spans, and those spans in batches, in any order and with repeats."""
    size = draw(st.integers(1, 14))
    kinds = draw(st.lists(st.sampled_from("aammto"), min_size=size, max_size=size))
    parents = {1: draw(st.sampled_from([None, 99]))}
    for number in range(2, size + 1):
        holders = [it for it in range(1, number) if kinds[it - 1] in "ao"] or [1]
        parents[number] = draw(st.sampled_from(holders))
    order = draw(st.permutations(list(parents)))
    order += draw(st.lists(st.sampled_from(order), max_size=3))
    cuts = sorted(draw(st.sets(st.integers(1, len(order)))) | {0, len(order)})
    batches = [order[start:end] for start, end in pairwise(cuts)]
    return dict(enumerate(kinds, 1)), parents, batches


def history(number):
    return ["start", *(f"message {n}" for n in range(number))]


def built(number, kind, parent, **fields):
    if kind == "m":
        return model(number, parent, sent=history(number), **fields)
    return {"a": agent, "t": tool, "o": span}[kind](number, parent, **fields)


# One store serves all of a test's examples, each under a trace id of its own.
trace_ids = (f"{number:032x}" for number in count(1))


def recordings_of(site, trace):
    return [site.store.load(it) for it in trace_shapes.sessions_of(site.store, trace)]


@settings(max_examples=150)
@given(deliveries(), st.booleans())
def test_any_order_gives_the_same_sessions_and_inputs(site, monkeypatch, delivery, remembers):
    kinds, parents, batches = delivery
    monkeypatch.setattr(ingester, "REMEMBER_FROM_SPANS", 0)
    monkeypatch.setattr(ingester, "REMEMBER_S", 60 if remembers else 0)
    trace = next(trace_ids)

    def outermost(number):
        above = outermost(parents[number]) if parents[number] in kinds else None
        return above or (number if kinds[number] == "a" else None)

    expected = {}
    for number, kind in kinds.items():
        if outermost(number) or kind != "o":
            expected.setdefault(outermost(number), set()).add(number)
    for batch in batches:
        site.send(*(built(it, kinds[it], parents[it], trace=trace) for it in batch))
    site.ingester.finish()

    recordings = recordings_of(site, trace)
    assert sorted(n for it in recordings for n in numbers(it)) == sorted(kinds)
    placed = set().union(*expected.values())
    found = [placed.intersection(numbers(it)) for it in recordings]
    assert sorted(map(sorted, found)) == (sorted(map(sorted, expected.values())) or [[]])
    if kinds[1] == "a" and parents[1] is None:
        assert recordings[0].session.id == trace
    for recording, members in zip(recordings, found, strict=True):
        assert recording.session.state == "ended"
        if head := members and outermost(max(members)):
            assert recording.session.root_id == span_id(head)
        assert_inputs_are_whole(recording)


def assert_inputs_are_whole(recording):
    calls = model_spans(recording.spans)
    for call in calls.values():
        assert [it.content for it in full_input(call, calls)] == history(int(call.id, 16))


@pytest.fixture
def thinning_site(db):
    with closing(Site(db, sample_rate=0, grace=0)) as site:
        yield site
        site.check()


@settings(max_examples=100)
@given(
    st.lists(st.lists(st.tuples(*[st.integers(0, 9)] * 5), max_size=4), max_size=8),
    st.booleans(),
    st.data(),
)
def test_no_shape_of_trace_loses_or_doubles_a_span(
    thinning_site, monkeypatch, batches, remembers, data
):
    """Parents may be missing or circular, and between batches anything may be thinned."""
    site, trace, sent = thinning_site, next(trace_ids), {}
    monkeypatch.setattr(ingester, "REMEMBER_FROM_SPANS", 0)
    monkeypatch.setattr(ingester, "REMEMBER_S", 60 if remembers else 0)
    for batch in batches:
        for number, parent, kind, start, length in batch:
            made = built(number + 1, "aaammttooo"[kind], parent, ms=(start, start + length))
            sent.setdefault(number + 1, made | {"traceId": trace})
        site.send(*(sent[number + 1] for number, *_ in batch))
        data.draw(st.sampled_from([site.rows, site.ingester.finish, site.store.prune]))()
    stored = []
    for recording in recordings_of(site, trace):
        assert_inputs_are_whole(recording)
        with site.store.database.reading() as db:
            size, packed = db.execute(
                "SELECT span_count, ifnull(span_ids, x'') FROM session"
                " LEFT JOIN thinned ON session_key = key WHERE id = ?",
                (recording.session.id,),
            ).fetchone()
        assert size == len(recording.spans) and (size or packed)
        stored += [it.id for it in recording.spans] + packed.hex(" ", 8).split()
    assert sorted(stored) == sorted(map(span_id, sent))
