import pytest

import turnscope as ts
from tests.support.cli import report, run
from tests.support.desk import desk_run, look_up, refund, refund_run, refund_runs, said, suspects_in
from tests.support.dialogues import did, user
from tests.support.modes import load

MENDED = did("get_user", "Error: user not found", name="ann")


def turns_blamed(tmp_path, *items, **keys):
    load(tmp_path, [desk_run("bad", "Help me with order A1", *items, success=False, **keys)])
    return [(it["turn"], it["tool"]) for it in suspects_in("bad")]


def test_a_healthy_session_has_none(tmp_path):
    load(tmp_path, refund_runs(3))
    shown = report("show", "100")
    assert (shown["suspects"], shown["nearest_healthy"]) == ([], None)


def test_a_write_is_followed_by_the_replies_that_led_to_it(tmp_path):
    offer = [
        said("I can refund 101 for A1. Shall I?"),
        user("Is it safe?"),
        said("Yes."),
        user("Go"),
    ]
    blamed = turns_blamed(tmp_path, MENDED, look_up(1), offer, refund(1))
    assert blamed == [(5, "refund_order"), (4, None), (3, None)]
    assert suspects_in("bad")[2]["reason"] == "first brings up 101, which goes into refund_order"


def test_a_mended_error_comes_last(tmp_path):
    blamed = turns_blamed(tmp_path, MENDED, look_up(1), refund(1))
    assert blamed == [(3, "refund_order"), (1, "get_user")]


def test_a_missing_write_is_blamed_on_the_hand_over_and_the_refusal_before_it(tmp_path):
    talk = [said("It cannot be refunded."), user("Oh")]
    bad = refund_run(1, look_up(1), talk, did("escalate", "sent"), success=False)
    load(tmp_path, [*refund_runs(20), bad])
    first, second, _ = suspects_in(1)
    assert (first["turn"], second["turn"]) == (3, 2)
    assert first["reason"].startswith("never calls refund_order")


def test_a_write_that_was_refused_to_the_end_comes_before_one_that_went_through(tmp_path):
    refused = did("book_seat", "Error: no seats left", seat=4)
    after = did("get_order", "ok")
    assert turns_blamed(tmp_path, refund(1), refused, after)[0] == (2, "book_seat")


def test_with_no_write_a_refusal_and_a_made_up_figure_are_blamed(tmp_path):
    talk = [said("It has 12 items."), user("Refund it"), said("It cannot be refunded."), user("Oh")]
    assert turns_blamed(tmp_path, look_up(1), talk) == [(3, None), (2, None), (4, None)]
    assert "states 12" in suspects_in("bad")[1]["reason"]


def test_a_fault_that_ended_the_run_comes_first(tmp_path):
    broken = did("get_receipt", "Error: the printer is on fire")
    load(tmp_path, [refund_run(1, refund(1), broken, answer="Sorry, that failed.")])
    [suspect] = suspects_in(1)
    assert (suspect["turn"], suspect["tool"]) == (2, "get_receipt")
    assert "on fire" in suspect["reason"]


def test_healthy_neighbours_clear_a_right_write_that_came_first(tmp_path):
    def moved(name, depot, ok):
        calls = look_up(1), refund(1), did("send_parcel", "ok", depot=depot)
        return desk_run(name, "Refund A1 and send it again", *calls, success=ok)

    load(tmp_path, [moved(1, "north", True), moved(2, "north", True), moved("bad", "south", False)])
    assert (suspects_in("bad")[0]["turn"], suspects_in("bad")[0]["tool"]) == (3, "send_parcel")


def test_the_nearest_healthy_run_asked_the_same_and_is_no_suspect(tmp_path):
    others = [desk_run(f"o{n}", "What are your opening hours?") for n in range(5)]
    odd = [refund_run(1, refund(1)), refund_run(2, refund(2))]
    load(tmp_path, [*refund_runs(40), *others, *odd])
    with ts.open() as store:
        nearest = store.show(store.show("1")["nearest_healthy"])
    assert "refund" in nearest["request"]
    assert not nearest["suspect"]


def sources(tmp_path, request, result, **arguments):
    calls = did("get_order", result), did("update_order", "ok", **arguments)
    load(tmp_path, [desk_run("bad", request, *calls, success=False)])
    found = suspects_in("bad")[0]["arguments"]
    return {it["name"]: (it["source"], it["turn"], it["tool"]) for it in found}


def test_each_value_is_traced_to_where_it_came_from(tmp_path):
    arguments = {"id": "A1", "lines": [{"sku": "K9"}], "currency": "EUR", "fee": 7, "rush": True}
    assert sources(tmp_path, "Change a1", {"id": "A1", "sku": "K9"}, **arguments) == {
        "id": ("user", 1, None),
        "lines[0].sku": ("tool", 1, "get_order"),
        "currency": ("prompt", None, None),
        "fee": ("nowhere", None, None),
        "rush": (None, None, None),
    }
    text = run("show", "bad").stdout
    assert "▷ The first suspect" in text
    assert "lines[0].sku = K9  ← the result of get_order, turn 1" in text
    assert "fee = 7  ← nowhere in its context" in text


@pytest.mark.parametrize(
    ("text", "value", "source"),
    [
        ("Pay $1,200.50 now", 1200.5, "user"),
        ("Pay 40.00", 40, "user"),
        ("On May 20th", "2024-05-20", "user"),
        ("改到5月20日", "2024-05-20", "user"),
        ("At 2024-05-20T10:00", "2024-05-20", "user"),
        ("On 2024-05-20 at 10:00", "2024-05-20 10:00", "user"),
        ("From 2024-05-20 10:00:00", "2024-05-20T10:00", "user"),
        ("On 2024-05-20 at 10:00", "2024-05-20 11:00", "nowhere"),
        ("In basic economy", "basic_economy", "user"),
        ("Write to ann@example.com", "ann@example.com", "user"),
        ("Pay 400", 40, "nowhere"),
        ("Pay 1.40 or 40.5", 40, "nowhere"),
        ("Pay 40,000 or 1,040", 40, "nowhere"),
        ("Order A12", "A1", "nowhere"),
        ("On May 2", "2024-05-20", "nowhere"),
    ],
)
def test_a_value_is_found_however_it_is_spelled_but_not_inside_another(
    tmp_path, text, value, source
):
    assert sources(tmp_path, text, "ok", value=value)["value"][0] == source


def test_a_later_result_is_no_source(tmp_path):
    calls = did("update_order", "made K9", sku="K9"), did("get_order", "K9")
    load(tmp_path, [desk_run("bad", "Change it", *calls, success=False)])
    assert suspects_in("bad")[0]["arguments"][0]["source"] == "nowhere"


def test_a_value_is_not_called_made_up_if_the_context_was_cut(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNSCOPE_MAX_TEXT_CHARS", "1000")
    assert sources(tmp_path, "Change it", "word " * 400 + "K9", sku="K9")["sku"][0] is None


def test_a_refused_first_try_is_blamed_after_the_write_that_went_through(tmp_path):
    refused = did("refund_order", "Error: the amount does not add up", order="A1")
    blamed = turns_blamed(
        tmp_path, look_up(1), refused, said("Is 101 right?"), user("Yes"), refund(1)
    )
    assert blamed == [(4, "refund_order"), (3, None), (2, "refund_order")]


def test_a_question_from_before_any_call_did_not_lead_to_the_write(tmp_path):
    asks = [said("Who are you?"), user("Ann")]
    assert turns_blamed(tmp_path, asks, look_up(1), refund(1)) == [(3, "refund_order")]


def test_with_no_write_the_reply_on_the_last_results_is_blamed(tmp_path):
    talk = [said("All is in order."), user("Thanks")]
    assert turns_blamed(tmp_path, look_up(1), talk) == [(2, None), (3, None)]
    assert suspects_in("bad")[0]["reason"] == "reports what it made of get_order"
