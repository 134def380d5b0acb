"""The newest release of each framework, with turnscope installed beside it and no line changed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import report

ROOT = Path(__file__).resolve().parents[2]
APPS = sorted((ROOT / "examples" / "frameworks" / "unchanged").glob("with_*.py"))
UV = os.environ.get("TURNSCOPE_TEST_UV")
# The newest release of a package that the OTLP exporter needs is past this framework's pin.
MOVED_ON_TOP = {"with_autogen": {"protobuf"}}
UNNAMED = ("with_dspy", "with_litellm", "with_mirascope")

pytestmark = pytest.mark.skipif(not UV, reason="set TURNSCOPE_TEST_UV to the path of uv")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    assert "turnscope could not" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("app", APPS, ids=lambda app: app.stem)
def test_it_installs_beside_the_framework_and_reads_its_runs(app, tmp_path):
    packages = app.read_text().split('"""')[1].removeprefix("Needs: pip install ").split()
    output_of(UV, "venv", "--python", sys.executable, folder := tmp_path / "environment")
    pip = ("--python", folder)
    output_of(UV, "pip", "install", *pip, *packages)
    (held := tmp_path / "held.txt").write_text(output_of(UV, "pip", "freeze", *pip))
    install = (UV, "pip", "install", *pip, "--refresh-package", "turnscope", ROOT)

    def moved(versions):
        return set(held.read_text().split()) - set(versions.split())

    together = "\n".join([str(ROOT), *packages])
    assert moved(output_of(UV, "pip", "compile", *pip, "-", input=together)) == set()
    on_top = subprocess.run([*install, "--dry-run"], capture_output=True, text=True, check=True)
    replaced = set(re.findall(r"^ - ([\w.-]+)==", on_top.stderr, re.MULTILINE))
    assert replaced <= MOVED_ON_TOP.get(app.stem, set())
    output_of(*install, "--constraint", held)
    output_of(UV, "pip", "check", *pip)
    assert moved(output_of(UV, "pip", "freeze", *pip)) == set()

    programs = folder / "bin"
    environment = {"HOME": str(tmp_path), "TURNSCOPE_DB": os.environ["TURNSCOPE_DB"]}
    output_of(programs / "turnscope", "run", programs / "python", app, env=environment)
    assert "find_book" in output_of(programs / "turnscope", "failures", env=environment)
    output_of(programs / "python", "-c", HELD_LOCK, tmp_path / "lock")
    if app.stem != "with_litellm":  # whose tools are plain functions, and so not traced
        elsewhere = environment | {"TURNSCOPE_DB": str(tmp_path / "replayed.db")}
        output_of(programs / "python", ROOT / "tests/auto/replayed_app.py", app, env=elsewhere)

    sessions = report("sessions")[::-1]
    assert {it["agent"] for it in sessions} == {app.stem if app.stem in UNNAMED else "librarian"}
    assert [(it["outcome"], it["findings"][:1]) for it in sessions] == [
        ("ok", []),
        ("failed", ["tool_error"]),
        ("failed", ["tool_error"]),
        ("failed", ["unknown_tool"]),
        ("failed", ["loop"]),
    ]
    assert [sessions[at]["turns"] for at in (0, 2, 4)] == [2, 2, 5]
    assert all(it["input_tokens"] == 100 * it["turns"] for it in sessions)
    assert "hung up" in report("show", sessions[1]["id"])["timeline"][0]["tool_calls"][0]["error"]


@pytest.mark.parametrize(
    ("name", "packages"),
    [
        ("agno", ["agno", "openai"]),
        ("langchain", ["langchain-classic", "langchain-openai"]),
        ("strands", ["strands-agents[openai]"]),
    ],
)
def test_a_run_that_fails_without_raising_has_failed(name, packages, tmp_path):
    output_of(UV, "venv", "--python", sys.executable, folder := tmp_path / "environment")
    output_of(UV, "pip", "install", "--python", folder, "-e", ROOT, *packages)
    environment = {
        "HOME": str(tmp_path),
        "TURNSCOPE_DB": os.environ["TURNSCOPE_DB"],
        "PYTHONPATH": str(APPS[0].parent),
    }
    command = [folder / "bin/python", ROOT / "tests/auto/quiet_failures_app.py", name]
    output_of(folder / "bin/turnscope", "run", *command, env=environment)
    sessions = report("sessions")[::-1]
    assert [(it["agent"], it["outcome"]) for it in sessions] == [("desk", "ok"), ("desk", "failed")]


# With the framework's own release of portalocker.
HELD_LOCK = """
import pathlib, sys
from turnscope.store.locks import try_lock
with try_lock(path := pathlib.Path(sys.argv[1])):
    assert try_lock(path) is None
"""
