"""Reports and searches give the same with the blocks that readers keep as without them."""

import sqlite3
import sys
from contextlib import closing
from random import Random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnscope as ts
from tests.support.recordings import DAY_NS, recording
from turnscope.api import queries
from turnscope.api.grouper import Grouper
from turnscope.clustering import assign_modes
from turnscope.pipeline.diagnose import catch_up
from turnscope.pipeline.stages import Pipeline
from turnscope.records import Feedback, ModelSpan, Policy, ToolSpan
from turnscope.store import Store, counters
from turnscope.store.locks import try_lock
from turnscope.store.modes.mode_edits import merge_modes
from turnscope.store.read import indexing, samples, search, text_filters
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import SUMS
from turnscope.store.read.totals import count_whole

START_NS = 20_000 * DAY_NS
SESSIONS = 160
TEXTS = (
    "Grüße aus KÖLN",
    "查询北京到上海的航班",
    'say "50%_off"\n[a*b?] C:\\temp',
    "ΟΔΟΣ οδος İstanbul ǅ",
    "Ошибка 🙂 " + "long " * 60,
    "",
)


def made(number, chance):
    """A session with some of everything. Its prices are exact in binary, so that sums are too."""
    attributes = {"tags": chance.sample("xyz", 2), "user": f"user-{number % 7}"}
    it = recording(
        number,
        fails=chance.random() < 0.3,
        turns=chance.randint(1, 3),
        policy=Policy(sample_rate=chance.choice([0, 1]), grace_s=0),
        text=f"{chance.choice(TEXTS)} {chance.randrange(100_000)}",
        tool_ms=chance.choice([1, 8, 64]),
        start_ns=START_NS + (number + chance.choice([0, 0, 0, -9])) * DAY_NS // 16,
        agent=chance.choice("ab"),
        version=chance.choice([None, f"v{number // 60}"]),
        conversation_id=chance.choice([None, f"chat-{number // 9}"]),
        attributes=dict(chance.sample(list(attributes.items()), chance.randint(0, 2))),
    )
    for span in it.spans:
        if isinstance(span, ModelSpan):
            span.model = chance.choice(["small", "large"])
            span.cost_usd = chance.choice([None, 1 / 64, 3 / 64])
        elif isinstance(span, ToolSpan) and span.fault:
            span.fault.message = chance.choice(["parcel not found", "429 Too Many Requests"])
    return it


def spread(path, recordings, chance):
    """Store them with gaps between their keys, as deleting leaves, to fill blocks of each size."""
    with Pipeline(path) as pipeline:
        for first in range(0, len(recordings), 4):
            pipeline.write(recordings[first : first + 4])
            with pipeline.store.database.writing() as db:
                counters.advance(db, counters.KEYS, chance.choice([100, 4_090, 20_000]))
        assign_modes(pipeline.store)


def blocks(path, table="summed_block"):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def change_some(path, recordings, chance):
    """Each kind of change, after the blocks were made."""
    some = chance.sample(recordings, 8)
    with Pipeline(path) as pipeline:
        store = pipeline.store
        for it in some[:3]:
            store.add_feedback(it.session.id, Feedback(ok=chance.random() < 0.5))
        for it in some[3:5]:
            store.delete(it.session.id)
        for it in some[5:]:
            late = ToolSpan("f" * 16, "late", it.spans[0].id, result="came late: Zürich")
            session = msgspec.structs.replace(it.session, attributes={"user": "other"}, agent="c")
            pipeline.write([msgspec.structs.replace(it, session=session, spans=[late])])
        pipeline.write([made(SESSIONS, chance)])
        catch_up(store)
        assign_modes(store)


CHANGES = {
    "none": lambda path, recordings, chance: None,
    "some sessions": change_some,
    "thinned": lambda path, *_: Store(path).prune(),
    "modes merged": lambda path, *_: merge_modes(Store(path), 1, [2]),
}


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    chance, path = Random(0), tmp_path_factory.mktemp("indexed") / "turnscope.db"
    recordings = [made(number, chance) for number in range(SESSIONS)]
    spread(path, recordings, chance)
    with Store(path) as store:
        indexing.update(store)
    return path, recordings


@pytest.fixture(scope="module", params=CHANGES)
def readers(request, indexed, tmp_path_factory):
    """Of one store that has changed since its blocks were made, and of a copy that has none."""
    folder = tmp_path_factory.mktemp("changed")
    with Store(indexed[0]) as store:
        store.database.copy_to(folder / "quick.db")
    CHANGES[request.param](folder / "quick.db", indexed[1], Random(1))
    assert blocks(folder / "quick.db") > 50 and blocks(folder / "quick.db", "text_filter") > 50
    with Store(folder / "quick.db") as store:
        store.database.copy_to(folder / "plain.db")
    with closing(sqlite3.connect(folder / "plain.db")) as db:
        db.executescript("DELETE FROM summed_block; DELETE FROM text_filter")
    with Reader(folder / "quick.db") as quick, Reader(folder / "plain.db") as plain:
        yield quick, plain


def everything(reader, filters):
    sample = samples.sample(reader, filters)
    sample.duration_ms = [round(it, 6) for it in sample.duration_ms]
    return [
        *(
            report(reader, filters)
            for report in (
                queries.stats,
                count_whole,
                queries.count_sessions,
                queries.list_tools,
                queries.list_modes,
                queries.list_tasks,
                samples.setups,
            )
        ),
        *(queries.costs_by(reader, filters, it) for it in ("day", "model", "user", "tags")),
        queries.list_tools(reader, filters, False),
        queries.errors_by_mode(reader, filters, "track"),
        queries.list_sessions(reader, filters, limit=5),
        sample,
    ]


MOMENTS = st.none() | st.integers(-1, 42).map(lambda it: START_NS + it * DAY_NS // 4)
LABELS = st.sampled_from(
    [
        *({}, {"agent": "a"}, {"version": "v1"}, {"agent": "b", "outcome": "failed"}),
        *({"mode": 1}, {"task": 1}, {"suspect": False}, {"finding": "tool_error"}),
        *({"model": "small"}, {"tool": "late"}, {"user": "user-1"}, {"setup": "none-none"}),
    ]
)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(MOMENTS, MOMENTS, LABELS)
def test_reports_are_the_same_with_sums(readers, since_ns, until_ns, labels):
    filters = Filters(since_ns=since_ns, until_ns=until_ns, **labels)
    quick, plain = readers
    assert everything(quick, filters) == everything(plain, filters)


def test_a_page_is_the_start_of_the_whole_list(readers):
    reader, _ = readers
    for filters in (Filters(), Filters(version="v1")):
        chats = queries.list_conversations(reader, filters, None)
        assert queries.list_conversations(reader, filters, 3) == chats[:3] != chats
        by_cost = queries.list_sessions(reader, filters, "cost")
        for limit in (5, len(by_cost)):
            assert queries.list_sessions(reader, filters, "cost", limit=limit) == by_cost[:limit]
    assert queries.attribute_choices(reader)["tags"] == ["x", "y", "z"]


def test_a_tasks_sessions_are_the_same_whether_they_are_few_or_many(readers, monkeypatch):
    reader, _ = readers
    few = queries.list_sessions(reader, Filters(task=1))
    monkeypatch.setattr("turnscope.store.read.sessions._LARGE_TASK", 1)
    assert queries.list_sessions(reader, Filters(task=1)) == few
    assert 1 < len(few) < SESSIONS


def test_reports_do_use_the_sums_of_the_largest_blocks(indexed, tmp_path):
    with Store(indexed[0]) as store:
        store.database.copy_to(tmp_path / "copy.db")
    with closing(sqlite3.connect(tmp_path / "copy.db")) as db, db:
        largest = "SELECT id FROM summed_block WHERE end_key - first_key = 262144"
        db.execute(f"UPDATE session_sum SET whole = 0 WHERE block IN ({largest})")
    with Reader(tmp_path / "copy.db") as reader:
        assert count_whole(reader, Filters()) < SESSIONS / 2


@st.composite
def phrases(draw):
    text = draw(
        st.sampled_from([*TEXTS[:-1], "parcel 17, leg", "chat-3", "late: zürich", "absent"])
    )
    start = draw(st.integers(0, min(len(text), 30) - 1))
    part = text[start : start + draw(st.integers(1, 12))]
    return draw(st.sampled_from([str, str.upper, str.lower]))(part)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(phrases() | st.integers(1, 99_999).map(str), st.sampled_from(["time", "turns"]))
def test_a_search_finds_the_same_with_filters_of_the_text(readers, phrase, sort):
    quick, plain = readers
    holding = {key for (key,) in plain.rows(search.matching_keys(phrase))}
    expected = [it for it in queries.list_sessions(plain, Filters(), sort) if it.key in holding]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_PORTION", 7)
        page = queries.list_sessions(quick, Filters(search=phrase), sort, limit=5, offset=2)
    assert page == expected[2:7]
    assert queries.list_sessions(quick, Filters(search=phrase), sort) == expected


def test_a_search_passes_over_blocks_and_still_finds_an_id(indexed):
    path, recordings = indexed
    start = recordings[3].session.id[:10]
    with Store(path) as store, store.database.reading() as db:
        assert len(text_filters.blocks_without(db, start)) == blocks(path, "text_filter")
    found = ts.open(path).sessions(search=start.upper())
    assert [it["id"] for it in found] == [recordings[3].session.id]


def test_a_search_does_not_match_the_times_and_ids_in_a_span(db):
    spread(db, [recording(1)], Random(0))
    with closing(sqlite3.connect(db)) as raw, raw:  # as format 1 stored them
        raw.execute("UPDATE span SET body = json_set(body, '$.start_ns', 1784213000)")
    assert ts.open(db).count(search="84213") == 0


def test_every_case_of_a_letter_folds_alike():
    for letter in map(chr, (*range(0xD800), *range(0xE000, 0x1F000))):
        for other in (letter.lower(), letter.upper()):
            if other != letter and len(other) == 1:
                assert text_filters.folded(other) == text_filters.folded(letter), letter


def test_the_tables_have_the_columns_of_the_sums(indexed):
    with closing(sqlite3.connect(indexed[0])) as db:
        for of in SUMS:
            stored = db.execute("SELECT name FROM pragma_table_info(?)", (of.name,))
            assert {name for (name,) in stored} == {"block", *of.columns}


def one_block(db, **labels):
    """A store that is due for indexing, and its first session."""
    first = recording(1, policy=Policy(), text="Zebulon", **labels)
    with Pipeline(db) as pipeline:
        pipeline.write([first, recording(2)])
        assign_modes(pipeline.store)
        with pipeline.store.database.writing() as raw:
            counters.advance(raw, counters.KEYS, 4_096)
    return first


def test_a_report_makes_the_blocks_and_delete_takes_their_text_off_the_disk(db):
    first = one_block(db, attributes={"user": "Zebulon"})
    assert ts.open(db).costs(by="user")["by"]["user"]
    assert blocks(db, "attribute_sum") == 1
    with Store(db) as store:
        store.delete(first.session.id)
    assert not any(b"Zebulon" in file.read_bytes() for file in db.parent.iterdir())
    with closing(sqlite3.connect(db)) as raw:
        assert not raw.execute("SELECT 1 FROM text_filter WHERE block = 0").fetchall()


async def test_the_child_of_the_tui_and_the_mcp_server_makes_the_blocks(db):
    one_block(db)
    grouper = Grouper()
    try:
        await grouper.assign_modes(db)
    finally:
        await grouper.close()
    assert blocks(db) == len(SUMS)
    with Store(db) as store:
        assert not indexing.is_behind(store)


def test_a_scrub_takes_a_value_out_of_the_blocks(db):
    with ts.session("desk", conversation_id="c1", attributes={"guest": "Zebulon"}):
        pass
    assert ts.flush()
    one_block(db, conversation_id="c1")
    ts.open(db).failures()
    assert ts.open(db).count(attribute="guest=Zebulon") == blocks(db, "attribute_sum") == 1
    with ts.session("desk", conversation_id="c1"):
        ts.tool(lambda: {"first_name": "Zebulon"})()
    assert ts.flush()
    assert blocks(db, "attribute_sum") == 0
    with closing(sqlite3.connect(db)) as raw:
        assert not raw.execute("SELECT 1 FROM text_filter WHERE block = 0").fetchall()


def test_a_filter_is_dropped_if_a_session_changes_while_it_is_made(db, monkeypatch):
    first = one_block(db)
    make = text_filters.make_filter

    def make_and_then_change(raw, block):
        bits = make(raw, block)
        if block == 0:
            late = ToolSpan("f" * 16, "late", first.spans[0].id, result="Quux")
            with Store(db) as other:
                other.write([msgspec.structs.replace(first, spans=[late])])
        return bits

    monkeypatch.setattr(text_filters, "make_filter", make_and_then_change)
    with Store(db) as store:
        indexing.update(store)
    assert ts.open(db).count(search="quux") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX locks")
def test_a_locked_store_is_read_without_blocks_and_is_not_copied(db):
    one_block(db)
    with try_lock(db.with_name(f"{db.name}.lock")), ts.open(db) as store:
        assert len(store.sessions(search="zebulon")) == 1
        assert not store.reader_as_it_is.is_copy
    assert blocks(db) == 0
