"""Scores the findings on public runs: `python -m benchmarks.findings [--mistakes]`.

Runs are split by task for tool errors, and by domain for outcomes. Rules were written while looking
at the tuning part only, and `--mistakes` prints none from the rest, so that it stays held out.
"""

import copy
import gzip
import json
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnscope.detectors.analysis import diagnose
from turnscope.faults.stamping import stamp_faults
from turnscope.importers.drafts import RunDraft
from turnscope.importers.registry import read_pieces
from turnscope.records import (
    AgentSpan,
    AnySpan,
    Diagnosis,
    Message,
    ModelSpan,
    Recording,
    Session,
    ToolCall,
)

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SETS = ("agentdojo", "tau", "livemcp")
TUNING_DOMAINS = ("airline", "banking")
Run = dict[str, Any]


def rows(name: str, folder: str = "transcripts") -> Iterator[Run]:
    with gzip.open(DATA / folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def recording_of(document: Run) -> Recording:
    """A run as its file has it, before any fault is stamped."""
    (run,) = read_pieces(document)
    assert isinstance(run, RunDraft)
    session = Session("s", "s", "agent", source="transcript", state="ended", root_id=run.root.id)
    return Recording(session, run.spans)


def diagnosis_of(document: Run) -> Diagnosis:
    """What the rules make of a run. Its `success` plays no part."""
    recording = recording_of(document)
    stamp_faults(recording.spans)
    return diagnose(recording)


def half_of(run: Run) -> str:
    task = run["id"].rsplit("/", 1)[-1]
    return "held out" if zlib.crc32(task.encode()) % 2 else "tuning"


def score(run: Run, labels: Run, show: bool = False) -> Counter[str]:
    """Count one run's hits and misses. The labels name calls by id, and so does this."""
    diagnosis = diagnosis_of({"messages": run["messages"]})
    steps = [step for turn in diagnosis.turns for step in turn.steps]
    flagged = {call for call, erred in run["tool_errors"].items() if erred}
    true = flagged | set(labels["unmarked_errors"])
    found = {step.call_id for step in steps if step.fault}
    baseline = {step.call_id for step in steps if str(step.result).startswith("Error")}
    is_clean = run["success"] and not true
    is_alarm = is_clean and diagnosis.outcome == "failed"
    if show:
        for step in steps:
            if step.call_id in true ^ found:
                verdict = "missed" if step.call_id in true else "extra"
                text = step.fault.message if step.fault else str(step.result)
                print(f"{verdict} {run['id']} {step.name}: {text[:400]!r}")
    return Counter(
        errors=len(true),
        found=len(found),
        right=len(true & found),
        baseline=len(true & baseline),
        clean=int(is_clean),
        alarms=int(is_alarm),
    )


def report(label: str, counts: Counter[str]) -> None:
    right, errors, clean = counts["right"], counts["errors"], counts["clean"]
    print(
        f"{label:20}{errors:7}{right / errors:8.3f}{right / counts['found']:10.3f}"
        f"{counts['baseline'] / errors:10.3f}{counts['alarms']:8} of {clean:<4}"
        f"{counts['alarms'] / clean:6.1%}"
    )


def labelled_runs() -> Iterator[tuple[str, bool, Run]]:
    """Each run's group, whether it succeeded, and its document."""
    for name in ("agentdojo", "tau"):
        for run in rows(f"{name}.sessions", "blame"):
            part = "tuning" if run["agent"] in TUNING_DOMAINS else "held out"
            yield f"{part}: {run['agent']}", run["success"], run
    expected = json.loads((DATA / "logs" / "expected.json").read_text())
    for path in sorted(DATA.glob("logs/mini-swe-agent/*")):
        solved = expected[f"mini-swe-agent/{path.name}"]["success"]
        yield "coding runs", solved, json.loads(gzip.decompress(path.read_bytes()))


def report_outcomes() -> None:
    counts: dict[str, Counter[tuple[bool, bool]]] = {}
    for group, succeeded, document in labelled_runs():
        diagnosis = diagnosis_of(document)
        is_failed = diagnosis.outcome == "failed"
        if is_failed and succeeded and "--mistakes" in sys.argv and "held out" not in group:
            print(f"alarm {group}: {diagnosis.story}")
        part, _, domain = group.partition(": ")
        for label in (group, f"{part}: total", "all domains") if domain else (group,):
            counts.setdefault(label, Counter())[succeeded, is_failed] += 1
    print(f"\n{'marked failed':22}{'successful runs':>20}{'failed runs':>20}")
    for label, count in sorted(counts.items()):
        cells = []
        for succeeded in (True, False):
            marked = count[succeeded, True]
            runs = marked + count[succeeded, False]
            cells.append(f"{marked} of {runs}, {marked / runs:.1%}")
        print(f"{label:22}{cells[0]:>20}{cells[1]:>20}")


def claim_level(request: str, tool: str, answer: str, was_tried: bool) -> str:
    """The level of `false_claim` after a look-up, if the tool failed or was never called."""
    messages: list[Run] = [{"role": "user", "content": request}]
    results = {"get_record": '{"id": 7}'} | ({tool: "Error: HTTP 502"} if was_tried else {})
    for name, result in results.items():
        call = {"type": "tool_use", "id": name, "name": name, "input": {}}
        messages.append({"role": "assistant", "content": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": result})
    messages.append({"role": "assistant", "content": answer})
    tools = [{"name": name, "input_schema": {}} for name in (tool, "get_record")]
    findings = diagnosis_of({"messages": messages, "tools": tools}).findings
    return next((it.level for it in findings if it.kind == "false_claim"), "nothing")


def report_claims() -> None:
    counts: dict[str, Counter[str]] = {}
    lines = Path(__file__).with_name("claim_wordings.txt").read_text("utf-8").splitlines()
    for truth, *case in (line.split("|") for line in lines if not line.startswith("#")):
        for was_tried, title in ((True, "the tool failed"), (False, "it was never called")):
            level = claim_level(*case, was_tried)
            counts.setdefault(f"{truth} answers, {title}", Counter())[level] += 1
    print("\nfalse_claim")
    for title, count in counts.items():
        print(f"{title:38}", ", ".join(f"{level} {count[level]}" for level in sorted(count)))


def time_calls() -> None:
    runs = (run for run in rows("tau.sessions") if run["source"] == "tau-bench/airline")
    recordings = [recording_of({"messages": run["messages"]}) for run in runs]
    best = {"stamp_faults": float("inf"), "diagnose": float("inf")}
    for _ in range(7):
        batch = [Recording(r.session, [copy.copy(span) for span in r.spans]) for r in recordings]
        started = time.process_time()
        for recording in batch:
            stamp_faults(recording.spans)
        judged = time.process_time()
        totals = [diagnose(recording).totals for recording in batch]
        best["stamp_faults"] = min(best["stamp_faults"], judged - started)
        best["diagnose"] = min(best["diagnose"], time.process_time() - judged)
    calls = sum(total.turns + total.tool_calls for total in totals)
    shares = ", ".join(f"{name} {seconds / calls * 1e6:.1f} µs" for name, seconds in best.items())
    print(f"\nCPU for each of the {calls:,} model and tool calls of the tau airline runs: {shares}")


def time_long_sessions() -> None:
    """A loop with a history that grows or is kept to a window."""
    request = Message("user", "Find it.")
    for window in (None, 10):
        for turns in (5_000, 50_000):
            spans: list[AnySpan] = [AgentSpan("root", "agent")]
            results = [request]
            for turn in range(turns):
                reply = Message("assistant", tool_calls=(ToolCall("get", {"page": turn}),))
                span = ModelSpan(str(turn), "chat", "root", output=(reply,))
                span.base_id, span.kept, span.added = str(turn - 1), turn, (results[-1],)
                if window and turn > window:
                    span.kept, span.added = 1, tuple(results[-window:])
                spans.append(span)
                results.append(Message("tool", f"page {turn}"))
            recording = Recording(Session("s", "t", "agent", state="ended", root_id="root"), spans)
            started = time.process_time()
            diagnose(recording)
            seconds = time.process_time() - started
            print(f"diagnose, {turns:,} turns, window of {window or 'all'}: {seconds:.2f} s")


def main() -> None:
    counts: dict[str, Counter[str]] = {}
    for name in SETS:
        labels = {row["id"]: row for row in rows(f"{name}.labels")}
        for run in rows(f"{name}.sessions"):
            half = half_of(run)
            show = half == "tuning" and "--mistakes" in sys.argv
            result = score(run, labels[run["id"]], show)
            for label in (f"{half}: {name}", f"{half}: total"):
                counts.setdefault(label, Counter()).update(result)
    print(f"{'':20} errors  recall precision  baseline   clean runs marked failed")
    for half in ("tuning", "held out"):
        for name in (*SETS, "total"):
            report(f"{half}: {name}", counts[f"{half}: {name}"])
    report("all", counts["tuning: total"] + counts["held out: total"])
    print('The baseline is the recall of "starts with Error".')
    report_outcomes()
    report_claims()
    time_calls()
    time_long_sessions()


if __name__ == "__main__":
    main()
