"""Commands and agents in a terminal that obeys control codes, and with no home folder."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import turnscope as ts
from tests.support.cli import report, run
from tests.support.tracing import run_script
from turnscope.display import printable_json

CONTROLS = "\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066"


@given(st.text(st.characters(codec="utf-8") | st.sampled_from(CONTROLS + "\\")))
def test_escaped_json_decodes_the_same(text):
    encoded = printable_json({text: text}).decode()
    assert json.loads(encoded) == {text: text}
    assert set(encoded).isdisjoint(CONTROLS)


def test_no_command_prints_a_raw_control_in_json():
    @ts.agent(name=f"desk{CONTROLS}")
    def desk(request):
        raise ValueError(request)

    with pytest.raises(ValueError):
        desk(f"你好{CONTROLS}!")
    ts.flush()
    (session,) = report("sessions")
    for command in (
        ["sessions", "--json"],
        ["show", session["id"], "--json"],
        ["failures", "--json"],
        ["cases"],
        ["export", "--file", "-"],
    ):
        printed = run(*command).stdout
        assert set(printed).isdisjoint(CONTROLS), command
        assert "\\u202e" in printed and "你好" in printed, command


@pytest.mark.skipif(sys.platform == "win32", reason="needs a password database")
def test_a_missing_home_folder_is_named(tmp_path):
    out, err = run_script(
        tmp_path,
        """
        import os, pwd
        for name in ("HOME", "XDG_DATA_HOME", "TURNSCOPE_DB"):
            os.environ.pop(name, None)
        pwd.getpwuid = {}.__getitem__
        print(ts.agent(lambda: "answered", name="desk")(), ts.flush())
        """,
    )
    assert out == "answered False\n"
    assert "no home folder" in err and "TURNSCOPE_DB" in err
    assert not (tmp_path / "~").exists()
    assert "no home folder" in run("stats", "--db", "~no-such-user/t.db", status=1).output


def test_a_mistyped_command_gets_the_nearest_one():
    assert "Did you mean 'failures'?" in run("failure", status=2).stderr


@pytest.mark.parametrize(
    ("variable", "text"),
    [("RECORD_CONTENT", "flase"), ("REDACT_PATTERNS", "{badge: B-1}"), ("REDACT_KEYS", "[badge")],
)
def test_a_mistyped_rule_for_hiding_records_no_content(db, tmp_path, monkeypatch, variable, text):
    with monkeypatch.context() as mistake:
        mistake.setenv(f"TURNSCOPE_{variable}", text)
        _, warning = run_script(tmp_path, 'ts.tool("open")(lambda badge: 1)("B-1")')
    assert f"TURNSCOPE_{variable}" in warning and "no content is recorded" in warning
    assert report("stats")["tool_calls"] == 1
    assert report("sessions", "--search", "B-1") == []
