"""The overview, tools, failures, costs and compare views."""

import asyncio
import re

import pytest

from tests.support.cli import report, run
from tests.support.modes import bookings, failing, load
from tests.support.tui import Driver, cursor_line, driven, save, scripted
from turnscope.api.grouper import Grouper
from turnscope.store import Store
from turnscope.tui.app import TurnscopeApp

BLOCKS = re.compile("[▂▃▄▅▆▇█]")


async def test_the_overview_has_totals_trends_modes_and_tools(full):
    async with driven(full) as tui:
        lines = tui.text().splitlines()
        figures = [tile.strip("│ ").split("  ")[0] for tile in lines[2].split("││")]
        assert figures == ["30", "30.0%", "$0.0025", "10.5k", "404 ms"]
        assert all(BLOCKS.search(tile) for tile in lines[3].split("││"))
        assert "2 modes explain 100% of 9 sessions" in tui.text()
        assert re.search(
            r"order <n> not found \(find_order\) +6 +67% +67%", cursor_line(tui.text())
        )
        assert re.search(r"find_order +6 +20.0%", tui.text())


async def test_everything_on_the_overview_leads_to_its_sessions(full):
    async with driven(full) as tui:
        await tui.press("tab", "enter")
        assert "erred:find_order" in tui.text() and "6 sessions" in tui.text()
        for tile, shown in (
            ("30.0%", "9 sessions"),
            ("$0.0025", "by cost ▾"),
            ("10.5k", "by tokens"),
        ):
            await tui.press("escape")
            await tui.click(tile)
            assert shown in tui.text()


async def test_a_running_session_is_on_the_overview_and_opens(db):
    with Store(db) as writer:
        writer.write([scripted(1, [[("wait", {}, "soon")]], "Hold on", state="running")])
        async with driven(db) as tui:
            assert "Running now: 1" in tui.text() and "Hold on" in tui.text()
            await tui.type("tab", "enter")
            assert "wait()" in cursor_line(tui.text())


async def test_untimed_sessions_get_their_modes_and_no_trends(db, tmp_path):
    load(tmp_path, [failing(number, f"user {number} not found") for number in range(20)])
    async with driven(db, (200, 50)) as tui:
        assert "user <n> not found" in cursor_line(tui.text())
        for empty in ("p95 time", "─ Cost", "─ Tokens", "trend", "Running now"):
            assert empty not in tui.text()
        assert not BLOCKS.search(tui.text())


@pytest.mark.parametrize("size", [(80, 24), (120, 35), (200, 50)], ids=str)
async def test_a_long_title_is_read_whole_and_both_its_lines_choose_it(db, tmp_path, size):
    errors = [
        f"the {thing} could not be changed because the warehouse has already handed it to {who}"
        for thing, who in (("parcel", "the carrier"), ("invoice", "accounts"))
    ]
    load(tmp_path, [failing(number, errors[number // 3]) for number in range(5)])
    async with driven(db, size) as tui:
        modes = tui.text().partition("failure mode")[2].partition("╰")[0]
        assert "…" not in modes and "carrier" in modes and "accounts" in modes
        await tui.click("accounts")
        assert "the invoice" in cursor_line(tui.text())
        await tui.press("k")
        assert "the parcel" in cursor_line(tui.text())


async def test_every_row_of_a_wrapped_list_can_be_reached(db, tmp_path):
    names = ["parcel", "invoice", "basket", "voucher", "ticket", "address", "account", "review"]
    load(tmp_path, [failing(n, f"{it} not found") for n, it in enumerate(names)])
    for mode in report("failures"):
        run("mode", "rename", str(mode["id"]), f"{'very long ' * 8}end of {mode['id']}")
    async with driven(db) as tui:
        await tui.press("4")
        for mode in report("failures"):
            assert f"#{mode['id']} " in cursor_line(tui.text())
            assert f"end of {mode['id']}" in tui.text().partition("╰")[0]
            await tui.press("j")
        await tui.press("pageup", "pageup", "pageup")
        assert f"#{report('failures')[0]['id']} " in cursor_line(tui.text())


async def test_an_enter_pressed_while_failures_are_grouped_is_kept(db, tmp_path, monkeypatch):
    load(tmp_path, [failing(number, f"user {number} not found") for number in range(3)])
    pressed, assign_modes = asyncio.Event(), Grouper.assign_modes

    async def after_the_key(grouper, path):
        await pressed.wait()
        await assign_modes(grouper, path)

    monkeypatch.setattr(Grouper, "assign_modes", after_the_key)
    app = TurnscopeApp(db)
    async with app.run_test() as pilot:
        tui = Driver(app, pilot)
        await tui.until("Grouping failures…")
        await pilot.press("enter")
        pressed.set()
        await tui.until("╭─ 3 sessions")
        assert "mode:1" in tui.text()


async def test_tools_have_rates_intervals_latency_trends_and_errors_by_mode(full):
    async with driven(full) as tui:
        await tui.press("3")
        row = cursor_line(tui.text())
        assert re.search(r"find_order +30 +6 +20.0% +10–37% +50 ms +50 ms", row)
        assert BLOCKS.search(row)
        assert re.search(r"order <n> not found +6 +100.0%", tui.text())
        await tui.press("s")
        assert "refund" in cursor_line(tui.text()) and "card declined" in tui.text()
        await tui.press("tab", "enter")
        assert "erred:refund mode:" in tui.text() and "3 sessions" in tui.text()


async def test_failures_have_evidence_a_fix_and_examples(full):
    async with driven(full) as tui:
        await tui.press("4")
        for shown in (
            "order 25 not found",
            "Have the model look the value up",
            "Where is order 25?",
        ):
            assert shown in tui.text()
        await tui.press("j", "e")
        assert "refund(" in cursor_line(tui.text())


async def test_a_mode_can_be_renamed_resolved_ignored_and_merged(full):
    def modes():
        return [(it["title"], it["sessions"], it["state"]) for it in report("failures")]

    async with driven(full) as tui:
        await tui.press("4")
        await tui.enter("r", "Lost orders")
        await tui.press("x")
        assert modes()[1] == ("Lost orders", 6, "resolved")
        assert "resolved Lost orders" in cursor_line(tui.text())
        await tui.press("x", "i")
        assert len(modes()) == 1 and "ignored Lost orders" in cursor_line(tui.text())
        await tui.press("i", "j")
        await tui.enter("m", "lost")
        assert modes() == [("Lost orders", 9, "open")]
        assert "1 mode explains 100%" in tui.text()


async def test_a_quiet_failure_opens_on_the_call_that_its_pattern_names(db, tmp_path):
    load(tmp_path, bookings(240))
    pattern = next(it for it in report("failures") if it["kind"] == "pattern")
    async with driven(db, (120, 40)) as tui:
        await tui.press("enter", "enter")
        assert re.search(f"Suspect Turn .: {pattern['pattern']['description']}", tui.text())
        assert re.search(r"▷ +(\w+)\(", cursor_line(tui.text()))[1] in pattern["tools"]


async def test_the_overview_ranks_modes_as_the_command_does(db, tmp_path):
    load(tmp_path, [*bookings(240), *(failing(n, f"user {n} not found") for n in range(900, 903))])
    ranked = report("failures")
    assert (ranked[0]["kind"], ranked[-1]["kind"]) == ("pattern", "tool_error")
    async with driven(db, (200, 50)) as tui:
        places = [tui.text().index(mode["title"][:30]) for mode in ranked]
        assert places == sorted(places)
        assert f"Mode #{ranked[0]['id']}" in tui.text()
        assert "Example   Marked bad" not in tui.text()
        await tui.press("enter")
        assert f"╭─ {ranked[0]['sessions']} sessions" in tui.text()


async def test_a_session_with_no_request_is_listed_by_its_external_id(db):
    save(db, scripted(1, ["Done."], ""))
    async with driven(db) as tui:
        await tui.press("2")
        assert "run-1" in cursor_line(tui.text())


async def test_costs_are_plotted_and_grouped_and_small_ones_keep_their_digits(full):
    async with driven(full) as tui:
        await tui.press("5")
        text = tui.text()
        assert "Cost by day: $0.0025 in all" in text and "cache hit rate 50.0%" in text
        assert "████" in text and "$0.000120" in text
        assert re.search(r"acme-1 +30 ", text) and re.search(r"v2 +15 ", text)
        await tui.click("team")
        assert re.search(r"▌b +15 .*\$0.0013", cursor_line(tui.text()))
        await tui.press("enter")
        assert "team=b" in tui.text() and "15 sessions" in tui.text()
        await tui.press("escape", "left", "enter")
        assert "since:" in tui.text() and "No sessions match" not in tui.text()


async def test_compare_starts_with_the_two_latest_versions(db):
    good, bad = ["Done."], [[("pay", {}, "Error: no funds")], "Sorry."]
    save(db, *(scripted(n, bad if n >= 30 else good, version=f"v{1 + n // 30}") for n in range(60)))
    async with driven(db) as tui:
        await tui.press("6")
        assert "A version:v1 → B version:v2" in tui.text()
        assert re.search(r"100.0% +0.0% .*worse", cursor_line(tui.text()))
        await tui.press("enter")
        assert "version:v2 outcome:failed" in tui.text() and "30 sessions" in tui.text()
        await tui.press("escape", "s")
        assert "better" in cursor_line(tui.text())
        await tui.enter("a", "v9")
        assert "'v9' is no version" in tui.text()
        await tui.enter("a", "v1")
        assert "inconclusive" in cursor_line(tui.text())
