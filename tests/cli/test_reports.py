import os
import subprocess
import sys
import time
from pathlib import Path

import genai_prices
import pytest

from tests.support.cli import report, run, spawn
from tests.support.recordings import DAY_NS, recording
from turnscope.cli.app import COMMANDS
from turnscope.errors import SettingsError
from turnscope.pipeline.stages import Pipeline
from turnscope.records import Policy
from turnscope.settings import Settings, changed, from_environment

TOTALS = {"turns", "tool_calls", "tool_errors", "input_tokens", "output_tokens", "cost_usd"}
TOTALS |= {"cache_read_tokens", "cache_write_tokens", "reasoning_tokens"}


@pytest.fixture
def made(db):
    whole = {"policy": Policy(sample_rate=1)}
    old = time.time_ns() - 3 * DAY_NS
    made = [
        recording(1, text="Łódź 東京 100%", version="v1", start_ns=old, external_id="r1", **whole),
        recording(2, fails=True, turns=2, version="v2", attributes={"tags": ["a", "b"]}, **whole),
        recording(3, text='said "hi"\n[/x]', agent="billing", conversation_id="c-1", **whole),
    ]
    made[2].spans[1].model, made[2].spans[1].cost_usd = "acme-2.5-mini", None
    with Pipeline(db) as pipeline:
        pipeline.write(made, {"spans": 2, "content": 5})
    return [it.session.id for it in made]


def test_the_contracts_keys(made):
    summary = {"id", "external_id", "agent", "version", "outcome", "findings", "mode", "whole"}
    assert set(report("stats")) >= TOTALS | {"sessions", "whole", "outcomes", "dropped_spans"}
    assert set(report("sessions")[0]) >= TOTALS | summary
    assert set(report("show", made[0])) >= TOTALS | summary | {"timeline"}
    assert set(report("tools")[0]) >= {"tool", "calls", "errors", "error_rate", "p50_ms", "p95_ms"}
    (mode,) = report("failures")
    assert (mode["sessions"], mode["share"], mode["tools"]) == (1, 1, ["track"])
    assert [it["mode"] for it in report("sessions")] == [None, mode["id"], None]


def test_unknown_is_null_and_an_unpriced_turn_makes_the_cost_partial(made):
    totals = report("stats")
    assert (totals["input_tokens"], totals["cache_read_tokens"]) == (700, None)
    assert (totals["cost_usd"], totals["cost_partial"]) == (0.006, True)
    assert (totals["dropped_spans"], totals["shed_spans"]) == (2, 5)
    assert "≥$0.0060" in run("stats").stdout
    assert report("doctor")["unpriced_models"] == {"acme-2.5-mini": 1}
    assert report("doctor")["price_list"] == f"genai-prices {genai_prices.__version__}"
    by_model = report("costs", "--by", "model")["by"]["model"]
    assert [(it["label"], it["turns"], it["cost_usd"]) for it in by_model] == [
        ("acme-2", 6, 0.006),
        ("acme-2.5-mini", 1, None),
    ]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (("--agent", "billing"), [2]),
        (("--version", "v1"), [0]),
        (("--since", "2d"), [2, 1]),
        (("--since", "2001-01-01", "--until", "48h"), [0]),
        (("--outcome", "FAILED"), [1]),
        (("--finding", "tool_error"), [1]),
        (("--finding", "error"), []),
        (("--model", "acme-2.5-mini"), [2]),
        (("--attribute", "tags=b"), [1]),
        (("--conversation", "c-1"), [2]),
        (("--search", "東京"), [0]),
        (("--search", "łÓdŹ"), [0]),
        (("--search", "0%"), [0]),
        (("--search", '"hi"\n[/'), [2]),
        (("--search", "PARCELS"), [2, 1, 0]),
        (("--search", "role"), []),
        (("--search", "p*l"), []),
        (("--search", "' OR 1=1 --"), []),
    ],
)
def test_filters(made, filters, expected):
    assert [it["id"] for it in report("sessions", *filters)] == [made[n] for n in expected]
    assert report("stats", *filters)["sessions"] == len(expected)
    first = report("sessions", *filters, "--limit", 1)
    assert [it["id"] for it in first] == [made[n] for n in expected[:1]]


@pytest.mark.parametrize("searched_first", [2, 3])
def test_a_search_finds_what_lies_beyond_the_first_sessions(made, monkeypatch, searched_first):
    monkeypatch.setattr("turnscope.store.read.search._PORTION", searched_first)
    assert [it["id"] for it in report("sessions", "--search", "東京", "--limit", 1)] == made[:1]
    found = report("sessions", "--search", "parcel", "--agent", "support", "--limit", 2)
    assert [it["id"] for it in found] == [made[1], made[0]]


def test_costs_by_attribute(made):
    groups = report("costs", "--by", "tags")["by"]["tags"]
    assert {it["label"]: it["sessions"] for it in groups} == {None: 2, "a": 1, "b": 1}
    assert "choose from day" in run("costs", "--by", "team", status=2).output


def test_a_label_that_was_redacted_can_still_be_asked_for():
    import turnscope as ts

    with ts.session(
        "support", conversation_id="kim@example.org", attributes={"user": "kim@example.org"}
    ):
        pass
    ts.flush()
    assert len(report("sessions", "--attribute", "user=kim@example.org")) == 1
    run("delete", "--conversation", "kim@example.org")
    assert report("sessions") == []


@pytest.mark.parametrize("command", ["stats", "sessions", "tools", "costs", "failures", "doctor"])
def test_recorded_text_stays_text(db, command):
    hostile = "\x1b[2J\x1b]0;t\x07[/srv]検索\r\0"
    made = recording(1, fails=True, agent=hostile, version=hostile)
    for span in made.spans:
        span.name = hostile
    made.spans[1].model = hostile
    made.spans[2].fault.message = hostile
    with Pipeline(db) as pipeline:
        pipeline.write([made])
    printed = spawn(command).stdout
    assert printed
    assert not set(printed) & set("\x1b\x07\r\0")


@pytest.mark.parametrize("command", ["stats", "sessions", "tools", "costs", "failures"])
def test_a_missing_store_reads_as_empty_and_is_not_made(db, command):
    assert "no store at" in run(command).stderr
    assert not db.parent.exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("stats", "--since", "lately"), "not a date"),
        (("prune", "--grace", "-5"), "not a duration"),
        (("feedback", "r1"), "--good or --bad"),
        (("feedback", "zzz", "--bad"), "no session 'zzz'"),
        (("delete",), "ID or --conversation"),
        (("delete", ""), "no session"),
        ((), "needs a terminal"),
    ],
)
def test_bad_input_names_its_cause(made, args, message):
    result = run(*args, status=None)
    assert result.exit_code != 0
    assert message in result.stderr


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("TURNSCOPE_SAMPLE_RATE", "5")
    assert "TURNSCOPE_SAMPLE_RATE must be from 0 to 1" in run("stats", status=1).stderr


def test_db_may_come_before_or_after_the_command(made, db, monkeypatch):
    monkeypatch.delenv("TURNSCOPE_DB")
    assert report("--db", db, "stats") == report("stats", "--db", db) != report("stats")


def test_tables_print_in_any_locale(made):
    result = spawn("costs", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, "")


def test_help_groups_the_commands_by_aim():
    shown = run("--help").stdout
    assert "Test a fix:\n  replay " in shown
    assert all(f"\n  {command} " in shown for command in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_db(command):
    assert "--db" in run(command, *["rename"] * (command == "mode"), "--help").stdout


@pytest.mark.parametrize("args", [("stats", "--agent"), ("show",), ("compare", "v1")])
def test_an_argument_in_another_encoding_is_named(made, args):
    refused = run(*args, "caf\udce9", status=None)
    assert refused.exit_code
    assert r"'caf\udce9' is not UTF-8 text" in refused.stderr


@pytest.mark.parametrize("args", [("compare", "--confidence"), ("check", "--max-failed")])
def test_nan_is_no_threshold(made, args):
    assert "not a number" in run(*args, "nan", status=2).stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_ends_with_no_traceback(made):
    command = [sys.executable, "-m", "turnscope", "sessions"]
    with Path("/dev/full").open("w") as full:
        failed = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert failed.returncode
    assert "No space left" in failed.stderr
    assert "Traceback" not in failed.stderr
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as piped:
        piped.stdout.close()
        assert piped.stderr.read() == b""


def test_numbers_in_variables_read_as_people_write_them(monkeypatch):
    monkeypatch.setenv("TURNSCOPE_SAMPLE_RATE", ".1")
    monkeypatch.setenv("TURNSCOPE_MAX_TEXT_CHARS", "10_000")
    settings = from_environment()
    assert (settings.sample_rate, settings.max_text_chars) == (0.1, 10_000)


@pytest.mark.parametrize("rate", [-1, float("nan"), float("inf")])
def test_a_price_that_would_spoil_every_total_is_refused(rate):
    with pytest.raises(SettingsError, match="price"):
        changed(Settings(), {"prices": {"acme-2": {"input": rate, "output": 1}}})
