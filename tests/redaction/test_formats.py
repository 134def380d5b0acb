"""Secrets that a format gives away, and those that a stream holds in pieces."""

import json
import re

import pytest

from tests.redaction.test_sessions import new_scope, redacted, tool
from turnscope.redaction import MARKER, Redactor
from turnscope.settings import Settings

redact = Redactor(b"key", Settings()).text

KEY = "sk-" + "proj-Zq81xT4mWv07LpRc22HaBn5Ke9"
FORMATS = [
    "kind: Secret\ndata:\n  url: «bWFkZSB1cA==»\n  ca.crt: «YWxzbw==»\ntype: Opaque",
    "apiVersion: v1\ndata:\n  url: «bWFkZSB1cA==»\nkind: Secret\nmetadata:\n  name: db",
    "kind: Secret\nstringData:\n  conf: |\n    «one\n    two»\n---\nkind: ConfigMap\ndata:\n  a: b",
    '{"apiVersion": "v1", "data": {"url": "«bWFkZSB1cA==»"}, "kind": "Secret"}',
    "tls.key: «LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCm1hZGUgdXA=»",
    "jdbc:oracle:thin:scott/«hunter2»@db:1521/x",
    "jdbc:sqlserver://db;user=a;password=«hunter2»;x=1",
    "jdbc:mysql://db/app?user=a&password=«hunter2»",
    "db:5432:prod:app:«hunter2»\n*:*:*:bo:«walrus»",
    "define('DB_PASSWORD', '«a b»');", 'define( "NONCE_SALT", "«x7!»" );',
    "define('DB_NAME', 'wp');",
    '{"selector": "#password", "text": "«hunter2»"}',
    '{"value": "«hunter2»", "element": "Password box"}',
    '{"selector": "input[name=\'password\']", "value": "«hunter2»"}',
    'page.fill("#password", "«a b»")',
    'page.get_by_label("Password").fill("«hunter2»")',
    '{"selector": "#email-box", "text": "hello"}',
    '[{"selector": "#password"}, {"selector": "#q", "text": "hello"}]', "app.py:1024:else:return:x",
    '{"selector": "#reset-password-link", "text": "Forgot it?"}',
]  # fmt: skip
STREAMS = {
    "events": lambda pieces: json.dumps([{"type": "token", "text": it} for it in pieces]),
    "bare events": lambda pieces: json.dumps([{"content": it} for it in pieces]),
    "printed": lambda pieces: repr([{"i": i, "delta": it} for i, it in enumerate(pieces)]),
    "lines": lambda pieces: "".join(f"data: {it}\n\n" for it in pieces),
    "json lines": lambda pieces: "".join(
        f"event: d\ndata: {json.dumps({'choices': [{'delta': {'content': it}}]})}\n\n"
        for it in pieces
    ),
    "list of lines": lambda pieces: json.dumps(
        [f"data: {json.dumps({'text': it})}\n\n" for it in pieces]
    ),
    "lines in json": lambda pieces: json.dumps(
        {"body": "".join(f"data: {it}\n\n" for it in pieces)}
    ),
}


@pytest.mark.parametrize("text", FORMATS)
def test_a_format_says_what_is_secret(text):
    plain = re.sub("[«»]", "", text)
    assert MARKER.sub("_", redact(plain)) == re.sub("(?s)«.*?»", "_", text)
    assert json.loads(redact(json.dumps([plain]))) == [redact(plain)]


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
@pytest.mark.parametrize("size", [1, 5, 12])
@pytest.mark.parametrize("value", [KEY, "ann.lee@example.com", "Zebulon", "walrus77"])
def test_a_value_in_pieces_gets_its_marker_in_the_first(stream, size, value):
    pieces = [value[start : start + size] for start in range(0, len(value), size)]
    streamed, whole, _ = redacted(
        new_scope(),
        tool(result=stream(["Use:", *pieces, "!"])),
        tool(result=value),
        tool({"first_name": "Zebulon", "password": "walrus77"}),
    )
    assert MARKER.fullmatch(whole.result)
    assert streamed.result == stream(["Use:", whole.result, *[""] * (len(pieces) - 1), "!"])


def test_the_rows_of_a_list_are_not_run_together():
    rows = [{"text": "ann@example.com"}, {"text": "thanks"}, {"text": "415"}]
    assert json.loads(redact(json.dumps(rows))) == [{"text": redact(it["text"])} for it in rows]


@pytest.mark.parametrize("last", ["", "hunter2", "|\n    hunter2"])
def test_a_document_that_ends_its_string_leaves_the_json_whole(last):
    text = json.dumps({"note": f"a\nkind: Secret\ndata:\n  db-url: {last}", "next": "b"})
    result = json.loads(Redactor(b"key", Settings()).text(text))
    assert "hunter2" not in result["note"]
    assert result["next"] == "b"
