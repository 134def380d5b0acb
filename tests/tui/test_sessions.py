"""The list of sessions: filters, search, order, paging and following."""

import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import report
from tests.support.tui import cursor_line, driven, save, scripted
from turnscope.api.queries import count_sessions
from turnscope.errors import InputError
from turnscope.tui.query import Query, completions
from turnscope.tui.views.sessions import PAGE


def answers(numbers):
    return [scripted(number, ["Done."], f"Request {number}.") for number in numbers]


async def test_every_filter_narrows_the_list(full):
    async with driven(full) as tui:
        await tui.press("2")
        for text, shown in {
            "outcome:FAILED": "9 sessions",
            "finding:tool_error version:v1": "5 sessions",
            "tool:refund": "3 sessions",
            "agent:desk model:acme-1 since:1d": "30 sessions",
            "team=a outcome:failed": "3 sessions",
            "since:1h": "No sessions match. Esc",
            "outcome:fine": "'fine' is not one of",
        }.items():
            await tui.enter("f", text)
            assert shown in tui.text(), text
        await tui.press("escape", "escape")
        assert "30 sessions" in tui.text()


async def test_a_filter_is_completed_from_the_store_and_holds_in_other_views(full):
    async with driven(full) as tui:
        await tui.press("2", "f")
        await tui.type(*"v2")
        await tui.press("tab", "enter", "3")
        assert "version:v2" in tui.text() and "16 calls" in tui.text()


async def test_search_finds_two_chinese_characters_and_text_in_results(full):
    async with driven(full) as tui:
        await tui.enter("/", "北京")
        assert "1 session " in tui.text() and "我的订单" in cursor_line(tui.text())
        await tui.enter("/", "CARD decl")
        assert "3 sessions" in tui.text()


async def test_a_search_lists_its_first_matches_before_it_has_counted_all(db, monkeypatch):
    save(db, *answers(range(PAGE + 20)))
    may_count = threading.Event()

    def count_slowly(reader, filters):
        assert not filters.search or may_count.wait(60)
        return count_sessions(reader, filters)

    monkeypatch.setattr("turnscope.tui.views.sessions.count_sessions", count_slowly)
    async with driven(db) as tui:
        await tui.press("/", *"request")
        await tui.pilot.press("enter")
        await tui.until(f"{PAGE} sessions so far…")
        await tui.pilot.press("j")
        may_count.set()
        await tui.until(f"{PAGE + 20} sessions ─")
        assert f"Request {PAGE + 18}." in cursor_line(tui.text())


async def test_sorting_by_key_and_by_mouse(full):
    async with driven(full) as tui:
        await tui.press("2")
        assert "order 29" in cursor_line(tui.text())
        await tui.press("S")
        assert "run-0 " in tui.text()
        await tui.click("turns")
        assert "refund failed" in cursor_line(tui.text())
        await tui.click("refund failed", times=2)
        assert "Arguments" in tui.text()


async def test_marking_a_session_bad_and_good(full):
    def outcome():
        return report("show", "run-29")["outcome"]

    async with driven(full) as tui:
        await tui.press("2", "-")
        assert outcome() == "failed" and "Marked bad" in cursor_line(tui.text())
        await tui.press("enter", "+")
        assert outcome() == "ok" and "✓ ok" in tui.text()


async def test_pages_are_read_as_they_are_reached_from_either_end(db):
    count = 4 * PAGE + 30
    save(db, *answers(range(count)))
    async with driven(db) as tui:
        await tui.press("2", "G")
        assert "Request 0." in cursor_line(tui.text())
        assert sorted(tui.app.view.data.pages) == [0, 4]
        for place in (3 * PAGE, 3 * PAGE - 1, 2 * PAGE, PAGE):
            tui.app.view.rows.move_to(place)
            await tui.settle()
            assert f"Request {count - 1 - place}." in cursor_line(tui.text())


async def test_the_cursor_stays_on_its_session_and_line_as_others_arrive(db):
    save(db, *answers(range(60)))
    async with driven(db) as tui:
        await tui.press("2", "j")
        save(db, *answers([60]))
        await tui.follow()
        assert "Request 58." in cursor_line(tui.text()) and "Request 60." in tui.text()
        await tui.press("pagedown", "pagedown")
        before = [line[:70] for line in tui.text().splitlines()[2:]]
        save(db, *answers(range(61, 211)))
        await tui.follow()
        assert [line[:70] for line in tui.text().splitlines()[2:]] == before
        assert "211 sessions · ↑ 150 new" in tui.text()
        await tui.press("p")
        save(db, *answers([211]))
        await tui.follow()
        assert "paused" in tui.text() and "211 sessions" in tui.text()


@given(
    st.lists(st.tuples(st.text(min_size=1).map("{}=".format), st.text(min_size=1)), max_size=2),
    st.sampled_from(["agent:", "tool:", ""]),
    st.text(min_size=1),
)
def test_a_query_reads_back_as_it_was_written(attributes, name, value):
    query = Query((*attributes, (name, value)))
    assert Query.parse(str(query)) == query


@given(st.text('ab:="\\ 1'), st.sampled_from(["", "since:", "mode:", "outcome:"]))
def test_anything_typed_is_a_query_or_a_clear_error(text, name):
    assert all(whole.endswith((" ", ":")) for whole, _, _ in completions(name + text, {}))
    try:
        assert Query.parse(name + text).filters() is not None
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize("text", ["Error: not found", "https://example.com/a", "can't"])
def test_ordinary_text_is_a_search(text):
    assert Query.parse(text).filters().search == text
