"""Redaction's speed on the public transcripts: against Presidio, and as a share of each call."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.environments import environment, python_for, version_of
from benchmarks.workloads import Run, transcripts
from turnscope.providers import read_messages
from turnscope.records import AnySpan, Message, ModelSpan, Recording, Session, ToolSpan
from turnscope.redaction import Redactor
from turnscope.settings import Settings

HOSTILE = (
    "1", "1 ", "1-", "1.", "a@", "@a.", "\\", "%25", '"', "[", "password=", "token: a ", "eyJ",
    "sk-", "://a:", "DE12 ", "a:", "/home/", "13812345678,", "-----BEGIN PRIVATE KEY-----",
    "first_name: A ", "data: a\n\n", "kind: Secret\ndata:\n", "password = a(", "my name is ",
    '["first_name", "dob"], ', "   first_name  dob\n", "--dob ", "Patient: A ", "我是张",
)  # fmt: skip


def texts_of(runs: list[Run]) -> list[str]:
    texts = []
    for message in (message for run in runs for message in run["messages"]):
        texts.append(message["content"])
        texts += [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return [text for text in texts if text]


def seconds_to_redact(texts: list[str]) -> float:
    """With empty caches, and patterns compiled, as Presidio's are."""
    redactor = Redactor(b"benchmark", Settings())
    redactor.text("")
    started = time.process_time()
    for text in texts:
        redactor.text(text)
    return time.process_time() - started


def against_presidio(runs: list[Run]) -> None:
    texts = texts_of(runs)
    seconds_to_redact(texts)
    script = Path(__file__).with_name("redaction_presidio.py")
    print(f"Presidio {version_of('presidio')} on {len(runs):,} runs")
    for title, sample in (("every message", texts), ("distinct texts", list(dict.fromkeys(texts)))):
        kilobytes = sum(len(text.encode()) for text in sample) / 1000
        ours = median(seconds_to_redact(sample) for _ in range(3))
        command = [python_for("presidio"), "-P", str(script)]
        output = subprocess.check_output(
            command, input=json.dumps(sample), text=True, env=environment()
        )
        print(f"  {title} ({kilobytes:,.0f} KB): turnscope {ours / kilobytes * 1e6:.1f} µs/KB")
        for which, seconds in json.loads(output).items():
            print(
                f"    its {len(seconds)} pattern recognizers {which}:"
                f" {sum(seconds) / kilobytes * 1e6:,.0f} µs/KB,"
                f" {sum(seconds) / ours:.0f} times ours"
            )


def recording_of(run: Run) -> Recording:
    """The spans that the decorators make of a run."""
    spans: list[AnySpan] = []
    added: list[Message] = []
    for message in read_messages(run["messages"]):
        if message.role == "assistant":
            spans.append(ModelSpan("1", "chat", added=tuple(added), output=(message,), model="m"))
            added = []
        elif message.role == "tool":
            call = added[0].tool_calls[0]
            spans.append(ToolSpan("2", call.name, arguments=call.arguments, result=message.content))
        added.append(message)
    return Recording(Session("1", "1", "airline"), spans)


def per_call() -> None:
    recordings = [recording_of(run) for run in transcripts()]
    redactor = Redactor(b"benchmark", Settings())
    started = time.process_time()
    for recording in recordings:
        redactor.scope({}).recording(recording)
    each = (time.process_time() - started) / sum(len(it.spans) for it in recordings)
    print(f"Airline runs: {each * 1e6:.1f} µs of CPU a call")


def growth() -> None:
    """Ten times the text should take ten times as long."""
    rows = []
    for unit in HOSTILE:
        small, large = (
            seconds_to_redact([unit * (size // len(unit))]) for size in (20_000, 200_000)
        )
        rows.append((large, large / small, unit))
    seconds, _, unit = max(rows)
    print(
        f"Hostile repeats, 20 KB to 200 KB: time grows at most {max(row[1] for row in rows):.0f}"
        f" times; the slowest, {unit!r}, takes {seconds / 200 * 1e6:,.0f} µs/KB"
    )


def main() -> None:
    # Presidio takes over a minute on all runs: `--quick` takes every fifth.
    runs = transcripts() + transcripts(airline=False)
    against_presidio(runs[::5] if "--quick" in sys.argv else runs)
    per_call()
    growth()


if __name__ == "__main__":
    main()
