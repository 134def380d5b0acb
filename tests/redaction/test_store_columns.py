"""Each column of the store that can hold recorded text loses it to a late scrub and to `delete`."""

import json
import sqlite3
from contextlib import closing, suppress

import pytest

import turnscope as ts
from tests.support.cli import report, run
from tests.support.receivers import Reply, over_http
from turnscope.redaction import key_path

NAME = "Zebulon"

# `plant` has to put the name in each of these. A new column goes here, or in the table below.
RECORDED = {
    "span": "body",
    "message": "body",
    "session": "fingerprint",
    "session_note": "request story evidence features verdict record",
    "session_attribute": "name value",
    "thinned": "summary",
    "detection": "findings",
    "document_use": "document",
    "feedback": "comment",
    "conversation_feedback": "comment",
    "mode": "title pattern",
    "task": "title",
    "comparison": "deviations",
}
# Hashes, words of our own, what an operator typed, and the ids and names that the app goes by.
NOT_RECORDED = {
    "alert": "watcher body",
    "billed_job": "id span_id",
    "comparison": "basis",
    "conversation_feedback": "conversation_id session_id",
    "counter": "name",
    "detection": "detector",
    "document_use": "retriever",
    "duplicate_trace": "trace_id",
    "exchange": "refs",
    "expected_mode": "agent",
    "feedback": "target",
    "import_mark": "lineage version",
    "joined_trace": "trace_id host_id",
    "judgement": "model",
    "learned": "conversation_id learner hashes",
    "mode": "kind name state unfixed_versions",
    "model_use": "model",
    "route": "digest agent label last_error",
    "session": "id trace_id source state agent version external_id conversation_id writer detail"
    " model prompt_hash tools_hash outcome findings cause_kind cause_tool keep_reason awaits",
    "session_rollup": "agent version outcome",
    "span": "id refs frame",
    "task": "centre",
    "thinned": "span_ids",
    "tool_rollup": "agent version tool",
    "tool_use": "tool",
    "watcher": "name told",
}
# Made from those above in a large store, and dropped when they change: see store/test_sums.py.
DERIVED = {
    "attribute_names_sum": "agent version names",
    "attribute_sum": "agent version name value",
    "latency_sum": "agent version outcome models",
    "model_sum": "agent version outcome models model",
    "session_sum": "agent version outcome models prompt_hash tools_hash",
    "summed_block": "sum",
    "text_filter": "bits",
    "tool_latency_sum": "agent version outcome tool",
    "tool_sum": "agent version outcome models prompt_hash tools_hash tool",
    "verdict_sum": "agent version outcome models prompt_hash tools_hash findings cause_tool",
}


def named(tables):
    return {(table, column) for table, columns in tables.items() for column in columns.split()}


def text_columns(db):
    query = (
        "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
        " WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"
        " AND c.type NOT IN ('INTEGER', 'REAL')"
    )
    with closing(sqlite3.connect(db)) as connection:
        return set(connection.execute(query))


def columns_with_the_name(db):
    with closing(sqlite3.connect(db)) as connection:
        return {
            (table, column)
            for table, column in text_columns(db)
            if connection.execute(
                f"SELECT 1 FROM {table} WHERE {column} LIKE '%{NAME}%'"
            ).fetchone()
        }


def files_with_the_name(db):
    files = [path for path in db.parent.iterdir() if path.is_file() and path != key_path(db)]
    return [path.name for path in files if NAME.lower().encode() in path.read_bytes().lower()]


@ts.llm
def ask(messages):
    return "One moment"


@ts.tool(retrieval=True)
def search(query):
    return [{"id": f"letters/{NAME}", "content": "Dear customer"}]


@ts.tool
def refund():
    raise ValueError(f"{NAME} has no such parcel")


@ts.tool
def look_up():
    return {"first_name": NAME}


def names_the_customer(recording, diagnosis):
    yield ts.Finding("personal", f"It is about {NAME}", level="advice")


def request(work=None, conversation="c1"):
    """A request of the customer's, or with another conversation of somebody else's."""
    who = NAME if conversation == "c1" else "Somebody"
    labels = {"conversation_id": conversation, "attributes": {"user": conversation, who: who}}
    with suppress(ValueError), ts.session("desk", **labels) as session:
        ask([{"role": "user", "content": f"Where is the parcel of {who}?"}])
        if work:
            work(who)
    return session.id


def plant(db):
    ts.configure(detectors=[names_the_customer])
    request(lambda _: refund())
    for _ in range(6):
        ts.feedback(request(search), ok=False, comment=f"{NAME} is cross")
    assert ts.flush()
    ts.feedback("c1", ok=False, comment=f"{NAME} left")
    assert ts.flush()
    ts.configure(detectors=[])
    for number in range(30):
        request(conversation=f"other-{number}")
    assert ts.flush()
    report("failures")
    # Readers fill these only in a store of some size, and a late span the last.
    with closing(sqlite3.connect(db)) as connection, connection:
        task = connection.execute("INSERT INTO task VALUES (NULL, 0, '[]', ?, 1)", (NAME,))
        connection.execute("UPDATE session SET task_id = ? WHERE key = 1", (task.lastrowid,))
        connection.execute("REPLACE INTO comparison VALUES (1, '', 0, ?)", (json.dumps([NAME]),))
        connection.execute(
            "UPDATE session_note SET features = json_insert(features, '$[#]', ?)"
            " WHERE session_key = 1",
            (NAME,),
        )
        connection.execute(
            "INSERT INTO thinned SELECT 1, x'', json_object('verdict', json(verdict), 'shares',"
            ' json(\'{"totals": {}, "tools": [], "models": []}\'))'
            " FROM session_note WHERE session_key = 1"
        )


def test_every_text_column_is_declared(db):
    request()
    assert ts.flush()
    assert text_columns(db) == named(RECORDED) | named(NOT_RECORDED) | named(DERIVED)


@pytest.mark.parametrize("ending", ["learned", "deleted"])
def test_no_column_keeps_the_name(db, ending):
    with over_http() as receiver:
        watch = ("watch", "--once", "--webhook", receiver.url)
        run(*watch)
        plant(db)
        receiver.replies.append(Reply(503))
        run(*watch, status=1)  # so its alerts wait in the store
        assert NAME in receiver.requests[0].body.decode()
        assert columns_with_the_name(db) == named(RECORDED)

        if ending == "learned":
            request(lambda _: look_up())
            assert ts.flush()
        else:
            run("delete", "--attribute", "user=c1")
        assert columns_with_the_name(db) == set()
        assert files_with_the_name(db) == []
        receiver.requests.clear()
        run(*watch)
        assert bool(receiver.requests) == (ending == "learned")
        assert not any(NAME in it.body.decode() for it in receiver.requests)
        assert NAME not in json.dumps(report("failures"))
