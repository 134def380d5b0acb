"""How each command's time grows with ten times the data.

    python -m benchmarks.scale [reports] [search] [writing] [formats] [doctor] [bulk]

With no part named, it runs them all. Times are from a command's start, which is most of a report's.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import NamedTuple

import turnscope as ts
from benchmarks import imports
from benchmarks.big_store import cached
from benchmarks.environments import environment
from benchmarks.workloads import transcripts
from turnscope.redaction import Redactor
from turnscope.settings import Settings
from turnscope.store import Store

SIZES = (100_000, 1_000_000)
WRITING_SIZES = (10_000, 100_000)
ROUNDS = 3
# {id} is a failed session, and {url} a server on loopback that is both a model and a webhook.
REPORTS = (
    *(
        "stats",
        "stats --since 7d",
        "stats --model gpt-4o",
        "stats --agent support --outcome failed",
    ),
    *("sessions", "sessions --version v1", "sessions --mode 1", "sessions --user user-7"),
    *("sessions --finding loop", "sessions --tool refund", "sessions --sort turns"),
    "sessions --outcome failed --sort cost --json",
    *("show {id}", "report {id}", "report --mode 1"),
    *("tools", "tools --agent support", "tools --since 7d"),
    *("failures", "failures --since 7d", "failures --agent support", "failures --version v1"),
    *("tasks", "tasks --since 7d"),
    *("costs", "costs --since 7d", "costs --by user"),
    *("conversation", "conversation {id}"),
    *("compare", "compare v1 v2", "compare 14d..7d 7d.."),
    *("check --max-failed 100", "cases", "watch --once --webhook {url}"),
    "replay --mode 1 --yes --model gpt-4o --base-url {url}",
    # No sum knows these filters, so each of their sessions is read.
    *("stats --attribute tenant=a", "tools --model gpt-4o", "failures --tool refund"),
)
PHRASES = {
    "common": ("refund", "北京"),
    "in 1 session of 150": ("hunk", "未找到"),
    "rare": ("test 7771 fail", "航班 55921", "1384213"),
    "absent": ("word 0", "qz", "南京"),
}
WRITING = (
    "judge --sample 5 --model gpt-4o --base-url {url}",
    "diagnose",
    "delete --attribute tenant=a",
)

# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys, time
started = time.perf_counter()
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as child:
    child.stdout.read(1)
    first_s = time.perf_counter() - started
    while child.stdout.read(65536):
        pass
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - started, first_s, used.ru_utime + used.ru_stime, peak)
sys.exit(child.returncode)
"""


class Usage(NamedTuple):
    seconds: float
    first_output_s: float
    cpu_s: float
    peak_mb: float


def measure(db: Path, *arguments: object) -> Usage:
    """Run a command once."""
    command = [sys.executable, "-m", "turnscope", *map(str, arguments), "--db", str(db)]
    result = subprocess.run(
        [sys.executable, "-c", _MEASURED, *command],
        env=environment(OPENAI_API_KEY="unused"),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(result.stderr)
    return Usage(*map(float, result.stdout.split()))


def medians(commands: Sequence[tuple[Path, Sequence[str]]]) -> list[Usage]:
    """Of each command, taking turns."""
    rounds = [[measure(db, *words) for db, words in commands] for _ in range(ROUNDS)]
    return [Usage(*map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def show(label: str, small: Usage, large: Usage) -> None:
    print(
        f"{label:54}{large.seconds / small.seconds:5.1f} times {small.seconds:6.2f} s"
        f"{large.seconds:7.2f} s; CPU {large.cpu_s / small.cpu_s:4.1f} times;"
        f" peak {small.peak_mb:.0f}, {large.peak_mb:.0f} MB",
        flush=True,
    )


class _Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": '{"failed": false}'}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 5}
        body = json.dumps({"model": "gpt-4o", "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def model_url() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def reports(_: Path) -> None:
    print(f"Reports, from {SIZES[0]:,} to {SIZES[1]:,} sessions (median of {ROUNDS})")
    ids = {}
    for db in map(cached, SIZES):
        failed = ts.open(db).sessions(outcome="failed", limit=200)
        ids[db] = next(it["id"] for it in failed if it["conversation_id"])
    with model_url() as url:
        for report in REPORTS:
            commands = [(db, report.format(id=id_, url=url).split()) for db, id_ in ids.items()]
            show(report, *medians(commands))


def search(_: Path) -> None:
    print(f"`sessions --search` of {SIZES[1]:,}: to the first results, and to the count of all")
    db = cached(SIZES[1])
    for kind, phrases in PHRASES.items():
        for phrase in phrases:
            used = measure(db, "sessions", "--search", phrase)
            print(
                f"{kind:20}{used.first_output_s:6.2f} s{used.seconds:7.2f} s"
                f"{used.cpu_s:7.2f} s of CPU{used.peak_mb:5.0f} MB  {phrase}",
                flush=True,
            )


def writing(folder: Path) -> None:
    print(f"Commands that write, from {WRITING_SIZES[0]:,} to {WRITING_SIZES[1]:,} sessions")
    copies = [folder / f"{size}.db" for size in WRITING_SIZES]
    for size, copy in zip(WRITING_SIZES, copies, strict=True):
        with Store(cached(size)) as store:
            store.database.copy_to(copy)
    with model_url() as url:
        for command in WRITING:
            show(command, *(measure(db, *command.format(url=url).split()) for db in copies))


def formats(folder: Path) -> None:
    print("Importing each format, from 2 to 20 MB")
    runs = transcripts()
    for number, (name, write) in enumerate(imports.FORMATS.items()):
        used = []
        for size in (2_000_000, 20_000_000):
            file = folder / f"{number}-{size}{'.eval' if name.endswith('.eval') else '.jsonl'}"
            imports.save(file, imports.lines(write, runs, size))
            used.append(measure(file.with_suffix(".db"), "import", file))
        show(name, *used)


def doctor(_: Path) -> None:
    show("doctor, which checks every page", *(measure(cached(it), "doctor") for it in SIZES))


def bulk(folder: Path) -> None:
    print("Bulk work, from the 1,677 transcripts to ten variations of each")
    found: dict[str, list[Usage]] = {"import": [], "export": [], "prune": []}
    redact = []
    for copies in (1, 10):
        runs = transcripts(True, copies) + transcripts(False, copies)
        file, db = folder / f"runs-{copies}.jsonl", folder / f"runs-{copies}.db"
        with file.open("w") as lines:
            lines.writelines(json.dumps(run) + "\n" for run in runs)
        found["import"].append(measure(db, "import", file, "--sample"))
        found["export"].append(measure(db, "export", "--file", folder / f"out-{copies}.jsonl"))
        found["prune"].append(measure(db, "prune", "--grace", 0))
        redactor, started = Redactor(bytes(32), Settings()), time.perf_counter()
        for run in runs:
            redactor.value(run)
        redact.append(time.perf_counter() - started)
    for label, (small, large) in found.items():
        show(label, small, large)
    print(f"redact: {redact[1] / redact[0]:.1f} times; {redact[0]:.2f} s, {redact[1]:.2f} s")


PARTS = {part.__name__: part for part in (reports, search, writing, formats, doctor, bulk)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
