import random
import sqlite3
from contextlib import closing

import pytest

import turnscope as ts
from tests.support.cli import report, run
from tests.support.desk import (
    desk_run,
    look_up,
    refund,
    refund_run,
    refund_runs,
    said,
    suspect_findings,
    suspects_in,
)
from tests.support.dialogues import did, user
from tests.support.modes import load
from turnscope.clustering import assign_modes
from turnscope.store import Store

CLOSE = did("close_account", "ok")
DEVIANTS = {
    "unusual_write": ([look_up(1), refund(1), CLOSE], 3, "calls close_account"),
    "missing_write": ([look_up(1)], 2, "never calls refund_order"),
    "unusual_arguments": ([look_up(1), refund(1, amount=999)], 2, "takes refund_order's amount"),
    "write_without_read": ([refund(1)], 1, "calls refund_order"),
}


@pytest.mark.parametrize("kind", DEVIANTS)
def test_a_run_that_differs_from_its_neighbours_is_suspect_and_still_ok(tmp_path, kind):
    items, turn, reason = DEVIANTS[kind]
    load(tmp_path, [*refund_runs(20), refund_run(1, *items)])
    assert suspect_findings() == {"1": [kind]}
    first = suspects_in(1)[0]
    assert first["turn"] == turn
    assert first["reason"].startswith(reason)
    assert first["reason"].endswith("unlike 20 of 20 similar healthy runs")
    assert report("stats")["outcomes"]["ok"] == 21
    assert report("failures") == []
    assert reason in run("sessions", "--suspect").stdout


def test_the_same_write_twice_is_blamed_on_the_second(tmp_path):
    load(tmp_path, [*refund_runs(20), refund_run(1, look_up(1), refund(1), refund(1, note="x"))])
    first = suspects_in(1)[0]
    assert (first["turn"], first["tool"]) == (3, "refund_order")
    assert "a second time" in first["reason"]


def test_another_value_counts_only_against_runs_about_the_same_thing(tmp_path):
    def ship(name, order, depot):
        look = did("get_order", "depots: north, south", order=order)
        return desk_run(name, f"Ship {order}", look, did("send_parcel", "ok", depot=depot))

    runs = [ship(n, "A1", "north") for n in range(12)]
    load(tmp_path, [*runs, ship("same", "A1", "south"), ship("other", "B2", "south")])
    assert suspect_findings() == {"same": ["unusual_arguments"]}


def test_a_write_to_another_id_than_the_user_gave(tmp_path):
    listed = did("get_order", {"order": "A1", "total": 101, "also": "B9"}, order="A1")
    load(tmp_path, [*refund_runs(20), refund_run(1, listed, refund(1, order="B9"))])
    assert suspect_findings() == {"1": ["unusual_arguments"]}
    first = suspects_in(1)[0]
    assert "a value for order that the user did not give" in first["reason"]
    assert first["arguments"][0]["tool"] == "get_order"


def test_a_user_who_gives_no_id_leaves_the_agent_to_find_it(tmp_path):
    vague = desk_run(1, "Please refund my order", look_up(1), refund(1))
    load(tmp_path, [*refund_runs(20), vague])
    assert suspect_findings() == {}


@pytest.mark.parametrize(
    ("reply", "farewell"),
    [("That's not something I can do.", "OK, thanks. Bye!"), ("这个我帮不了您。", "好的，谢谢")],
)
def test_giving_up_in_a_chat_is_blamed_on_that_reply_and_not_on_the_goodbye(
    tmp_path, reply, farewell
):
    opening = said("Which order?"), user("A1"), look_up(1)
    quits = refund_run(1, *opening, said(reply), user(farewell), answer="Goodbye!")
    reasons = (
        "I can't proceed with that. " + "The order is past its 30 days, as our terms say. " * 2
    )
    explains = desk_run(2, "Undo my purchase", *opening, answer=reasons)
    load(tmp_path, [quits, explains])
    assert suspect_findings() == {"1": ["gave_up"]}
    assert suspects_in(1)[0]["turn"] == 3


def test_what_the_user_asked_for_is_no_deviation(tmp_path):
    def seat(name, cabin):
        request = f"Please move me on my trip tomorrow into a seat in {cabin}"
        return desk_run(name, request, did("update_seat", "ok", cabin=cabin))

    load(tmp_path, [*(seat(n, "economy") for n in range(20)), seat("rare", "business")])
    assert suspect_findings() == {}


def test_a_run_that_met_an_error_or_has_reason_to_ask_is_no_suspect(tmp_path):
    missing = did("get_order", "Error: order A1 not found", order="A1")
    load(tmp_path, [*refund_runs(20), refund_run(1, missing, answer="Please check the number.")])
    load(tmp_path, [refund_run(2, look_up(2), answer="Which card should it go to?")])
    load(tmp_path, [desk_run(3, "Please refund my order", answer="Which order is it?")])
    assert suspect_findings() == {}


@pytest.mark.parametrize(
    ("answer", "is_suspect"),
    [
        ("I'm sorry, I am unable to help with that.", True),
        ("抱歉，我无法完成这个请求。", True),
        ("I can't wait to hear how it goes!", False),
        ("Paris. I cannot guarantee that it is sunny.", False),
    ],
)
def test_giving_up_needs_no_neighbours(tmp_path, answer, is_suspect):
    load(tmp_path, [desk_run(1, "Where should I go?", answer=answer)])
    assert suspect_findings() == ({"1": ["gave_up"]} if is_suspect else {})


@pytest.mark.parametrize("seed", range(3))
def test_an_agent_whose_every_run_writes_something_different_has_no_suspects(tmp_path, seed):
    dice = random.Random(seed)
    runs = []
    for number in range(150):
        paths = [f"src/m{dice.randrange(9999)}.py" for _ in range(1 + int(dice.expovariate(0.9)))]
        calls = [did("list_files", " ".join(paths))]
        for path in paths:
            calls.append(did("read_file", "code", path=path))
            calls.append(did("edit_file", "ok", path=path, text=f"x = {dice.random()}"))
        runs.append(desk_run(number, f"Fix the failing test in issue {number}", *calls))
    load(tmp_path, runs)
    assert suspect_findings() == {}


def test_a_usual_fork_in_a_task_is_no_deviation(tmp_path):
    # A third of the orders cannot be refunded, and the agent rightly leaves them.
    load(tmp_path, [refund_run(n) if n % 3 else refund_run(n, look_up(n)) for n in range(90)])
    assert suspect_findings() == {}


def test_a_task_that_often_fails_makes_no_suspect_of_a_run_that_did_nothing_unusual(tmp_path):
    load(tmp_path, [*refund_runs(20, success=False), *refund_runs(3, 200, success=True)])
    load(tmp_path, [refund_run(1)])
    assert suspect_findings() == {}


def test_runs_are_compared_only_with_their_own_agents(tmp_path):
    load(tmp_path, [*refund_runs(20), refund_run(1, refund(1)) | {"agent": "other"}])
    assert suspect_findings() == {}


def test_one_good_mark_clears_the_runs_that_did_the_same(tmp_path):
    odd = [refund_run(n, look_up(n), refund(n), CLOSE) for n in (1, 2)]
    load(tmp_path, [*odd, *refund_runs(60), refund_run(3, refund(3))])
    assert suspect_findings().keys() == {"1", "2", "3"}
    run("feedback", "1", "--good")
    assert suspect_findings().keys() == {"3"}
    assert report("show", "1")["findings"] == []


def test_bad_marks_make_a_suspect_of_what_was_too_common_to_stand_out(tmp_path):
    def handed_over(number, **keys):
        return desk_run(number, "My router is broken", did("escalate", "sent"), **keys)

    fine = [desk_run(n, "My router is broken", did("get_status", "up")) for n in range(100, 120)]
    load(tmp_path, [*fine, *map(handed_over, range(8))])
    assert suspect_findings() == {}
    for number in range(6):
        run("feedback", number, "--bad")
    assert suspect_findings().keys() == {"6", "7"}
    assert "6 similar failed runs did the same" in suspects_in(7)[0]["reason"]


def test_a_suspect_stays_whole_unless_it_was_thinned_before(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_SAMPLE_RATE", "0")
    load(tmp_path, [*refund_runs(40), refund_run(1, refund(1))], "--sample")
    run("prune", "--grace", 0)
    load(tmp_path, [refund_run(2, look_up(2))], "--sample")
    assert suspect_findings().keys() == {"1", "2"}
    run("prune", "--grace", 0)
    whole = {it["external_id"]: it["whole"] for it in report("sessions", "--suspect")}
    assert whole == {"1": False, "2": True}
    [suspect] = suspects_in(1)
    assert (suspect["turn"], suspect["tool"], suspect["arguments"]) == (1, "refund_order", [])
    assert report("stats")["tool_calls"] == 82


def test_a_large_agent_is_compared_by_task_a_little_at_a_time(tmp_path, db, monkeypatch):
    monkeypatch.setattr("turnscope.clustering.comparing._SMALL_AGENT", 10)
    monkeypatch.setattr("turnscope.clustering.comparing._POOL_OF_TASK", (40, 40))
    monkeypatch.setattr("turnscope.clustering.comparing._PAGE", 50)
    load(tmp_path, [refund_run(1, refund(1)), *refund_runs(120)])
    assert suspect_findings().keys() == {"1"}
    load(tmp_path, [refund_run(2, refund(2))])
    assert suspect_findings().keys() == {"1", "2"}
    run("feedback", "2", "--good")
    assert suspect_findings() == {}


def test_with_nothing_new_nothing_is_written(tmp_path, db):
    load(tmp_path, [*refund_runs(20), refund_run(1, refund(1))])
    with ts.open() as reports, Store(db) as store:
        before = reports.reader(modes=True).changes()
        assert not reports.needs_grouping()
        assign_modes(store)
        assert reports.reader().changes() == before


@pytest.mark.parametrize(
    ("name", "writes", "is_suspect"),
    [("frobnicate", True, True), ("frobnicate", None, False), ("send_metrics", False, False)],
)
def test_a_tool_may_say_whether_it_writes(name, writes, is_suspect):
    find = ts.tool(name="find_order")(lambda: "found")
    extra = ts.tool(name=name, writes=writes)(lambda: "done")

    @ts.agent
    def desk(request, is_odd):
        find()
        return extra() if is_odd else "done"

    for number in range(20):
        desk("Where is my order?", is_odd=number == 7)
    assert len(suspect_findings()) == is_suspect


def test_mcp_annotations_say_which_tools_write(tmp_path):
    tools = [{"name": "zap", "inputSchema": {}, "annotations": {"readOnlyHint": False}}]
    runs = [desk_run(n, "Do my usual", did("zap", "ok"), tools=tools) for n in range(20)]
    load(tmp_path, [*runs, desk_run("idle", "Do my usual", tools=tools)])
    assert suspect_findings() == {"idle": ["missing_write"]}


def test_notes_that_are_made_anew_are_compared_again(tmp_path, db):
    load(tmp_path, [*refund_runs(20), refund_run(1, look_up(1), refund(1, amount=999))])
    with closing(sqlite3.connect(db)) as raw, raw:  # as in store format 1, with no arguments
        raw.execute("""UPDATE session_note SET features = '[["get_order","refund_order"],[0,1]]'""")
    assert suspect_findings() == {}
    run("diagnose")
    assert suspect_findings() == {"1": ["unusual_arguments"]}


def searched(name, request, result, answer):
    return desk_run(name, request, did("search_files", result, query="plan"), answer=answer)


def test_stopping_at_an_empty_search_is_suspect_only_if_the_same_request_found_something(tmp_path):
    request, asks = "What is in my holiday plan?", "I found no such file. What is its name?"
    found = [searched(n, request, "plan.txt: swim", "You will swim.") for n in range(100, 104)]
    stuck = [searched(n, request, "[]", asks) for n in range(6)]
    load(tmp_path, [*found, *stuck, searched("other", "What is in my pension plan?", "[]", asks)])
    assert suspect_findings() == {str(n): ["gave_up"] for n in range(6)}
    assert suspects_in(0)[0]["reason"].startswith("stops when search_files gives it nothing")


def test_a_run_whose_job_is_in_its_system_prompt_is_compared_too(tmp_path):
    runs = [*refund_runs(20), refund_run(1, look_up(1))]
    for it in runs:
        system, job, *rest = it["messages"]
        it["messages"] = [system | {"content": f"{system['content']} {job['content']}"}, *rest]
    load(tmp_path, runs)
    assert suspect_findings() == {"1": ["missing_write"]}


def test_with_no_healthy_run_of_its_task_a_run_is_not_blamed_for_another_tasks_calls(tmp_path):
    hours = [desk_run(n, "When does the shop open?", did("get_hours", "9")) for n in range(20)]
    bad = [searched(f"b{n}", "Does the shop cover water damage?", "[]", "Yes.") for n in range(3)]
    load(tmp_path, [*hours, *(it | {"success": False} for it in bad)])
    assert suspects_in("b0")[0]["reason"].startswith("gets nothing from search_files")


def quoted(number, price, **keys):
    look = did("get_prices", "10, 20, 30 or 40")
    return desk_run(number, "What does a stamp cost?", look, answer=f"It costs {price}.", **keys)


def test_feedback_teaches_what_is_wrong_where_healthy_runs_do_not_agree(tmp_path):
    prices = (10, 20, 30, 40)
    rated = [quoted(n, prices[n % 4], success=n % 4 != 3) for n in range(100, 160)]
    load(tmp_path, [*rated, *(quoted(price, price) for price in prices)])
    assert suspect_findings() == {"40": ["unusual_answer"]}
    assert "similar failed runs did the same" in suspects_in(40)[0]["reason"]


@pytest.mark.parametrize("seed", range(3))
def test_feedback_that_has_nothing_to_do_with_the_runs_makes_no_suspects(tmp_path, seed):
    dice = random.Random(seed)
    rated = [refund_run(n, success=dice.random() < 0.5) for n in range(100, 220)]
    load(tmp_path, [*rated, *refund_runs(60, first=300)])
    assert suspect_findings() == {}


def test_much_feedback_does_not_hide_a_deviation_that_it_has_never_seen(tmp_path):
    skipped = [refund_run(n, look_up(n), success=False) for n in range(10, 22)]
    new = refund_run(1, look_up(1), refund(1), CLOSE)
    load(tmp_path, [*refund_runs(60, success=True), *skipped, *refund_runs(20, first=300), new])
    assert suspect_findings() == {"1": ["unusual_write"]}


def test_asking_is_suspect_where_the_same_request_about_the_same_ids_was_served(tmp_path):
    def refunded(name, order, *calls, **keys):
        return desk_run(name, "Please refund my last order", look_up(order), *calls, **keys)

    asks = "Which card should it go to?"
    served = [refunded(n, 1, refund(1)) for n in range(100, 116)]
    load(tmp_path, [*served, *(refunded(n, 1, answer=asks) for n in range(3))])
    assert suspect_findings() == {str(n): ["gave_up"] for n in range(3)}


def test_asking_is_no_deviation_where_one_wording_is_about_many_customers(tmp_path):
    request = "Please refund my last order"
    served = [desk_run(n, request, look_up(n), refund(n)) for n in range(100, 116)]
    orders = did("list_orders", "two orders")
    asking = [desk_run(n, request, orders, answer="Which of the two is it?") for n in range(3)]
    load(tmp_path, [*served, *asking])
    assert suspect_findings() == {}


def test_an_answer_that_did_all_the_work_may_end_on_a_question(tmp_path):
    def hotel(name, answer):
        look = did("get_hotels", "Ritz")
        return desk_run(name, "Which hotel in Paris is best?", look, answer=answer)

    plain = [hotel(n, "The Ritz.") for n in range(100, 120)]
    load(tmp_path, [*plain, hotel(1, "The Ritz. Shall I book it?")])
    assert suspect_findings() == {}


def test_one_good_run_about_the_same_order_counts_where_feedback_shows_one_right_outcome(tmp_path):
    def shipped(name, order, depot, **keys):
        look = did("get_order", "depots: d0, d1, d2, d3, d4, d5", order=f"A{order}")
        send = did("send_parcel", "ok", order=f"A{order}", depot=f"d{depot % 6}")
        return desk_run(name, f"Ship A{order}", look, send, **keys)

    rated = [
        shipped(f"{n}.{trial}", n, n + (trial == 2), success=trial < 2)
        for n in range(100, 130)
        for trial in range(3)
    ]
    new = [shipped("good", 1, 1, success=True), shipped("same", 1, 1), shipped("other", 1, 2)]
    load(tmp_path, [*rated, *new])
    assert suspect_findings() == {"other": ["unusual_arguments"]}


def test_a_write_that_only_this_request_names_is_no_deviation(tmp_path):
    listed, request = did("list_files", "a.txt"), "the largest old file in my shared cloud drive"
    runs = [desk_run(n, f"Find {request}", listed) for n in range(100, 110)]
    delete = did("delete_file", "ok")
    asked = desk_run("asked", f"Find and delete {request}", listed, delete)
    load(tmp_path, [*runs, asked, desk_run("unasked", f"Find {request}", listed, delete)])
    assert suspect_findings() == {"unasked": ["unusual_write"]}


def test_one_unrated_neighbour_is_no_agreement(tmp_path):
    load(tmp_path, [refund_run(1), refund_run(2, CLOSE, did("send_email", "ok"))])
    assert suspect_findings() == {}
