"""OTLP spans from the first request until all are stored, and the disk that they take.

python -m benchmarks.ingest [WORKLOAD...] [--no-peer] [--copies N] [--batch N]

  other        The public runs besides airline's, as OpenInference writes them: each model span
               resends its whole history
  frameworks   Spans recorded from real frameworks, sent 8 times with new ids and times
  concurrent   The 200 tau-bench airline runs, all under way at once
  airline      The same, one run after another

They are posted as protobuf, 512 at a time like the SDK's batches.
"""

import argparse
import base64
import gzip
import json
import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from benchmarks.environments import environment, python_for, version_of
from benchmarks.workloads import TRANSCRIPTS, Run, transcripts

BATCH_SPANS = 512
WARM_UP_RUNS = 3
WORKLOADS = ("other", "frameworks", "concurrent", "airline")
FRAMEWORK_TRACES = TRANSCRIPTS.parents[1] / "frameworks" / "traces.jsonl.gz"
FRAMEWORK_COPIES = 8

# Phoenix binds its gRPC port on every address, whatever its host is, so that listener is left out.
PHOENIX = """
from phoenix.server.grpc_server import GrpcServer
async def nothing(*_): pass
GrpcServer.__aenter__ = GrpcServer.__aexit__ = nothing
from phoenix.server.main import main
main()
"""

fetch = build_opener(ProxyHandler({})).open


class Workload(NamedTuple):
    spans: list[ResourceSpans]  # one in each, in the order that they are sent
    sessions: int
    turns: int


class Result(NamedTuple):
    spans_a_second: float
    megabytes: float


def message_attributes(prefix: str, message: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for field in ("role", "content", "name", "tool_call_id"):
        if message.get(field):
            yield f"{prefix}.message.{field}", message[field]
    for number, call in enumerate(message.get("tool_calls", ())):
        path = f"{prefix}.message.tool_calls.{number}.tool_call"
        yield f"{path}.id", call["id"]
        yield f"{path}.function.name", call["function"]["name"]
        yield f"{path}.function.arguments", call["function"]["arguments"]


def calls_of(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each model and tool call's name and attributes."""
    history: dict[str, Any] = {}
    asked = []
    for number, message in enumerate(run["messages"]):
        if message["role"] == "assistant":
            asked = list(message.get("tool_calls", ()))
            call = {
                "openinference.span.kind": "LLM",
                "llm.model_name": "gpt-4o",
                "llm.provider": "openai",
                "llm.token_count.prompt": 100 * number,
                "llm.token_count.completion": 50,
            }
            reply = dict(message_attributes("llm.output_messages.0", message))
            yield "ChatCompletion", call | history | reply
        elif message["role"] == "tool" and asked:
            function = asked.pop(0)["function"]
            call = {
                "openinference.span.kind": "TOOL",
                "tool.name": function["name"],
                "input.value": function["arguments"],
                "output.value": message["content"] or "",
            }
            yield function["name"], call
        history.update(message_attributes(f"llm.input_messages.{number}", message))


def spans_of(run: Run, ids: random.Random) -> Iterator[Span]:
    """A run's spans in the order that they end, so its agent's last."""
    trace_id, root_id, began = ids.randbytes(16), ids.randbytes(8), time.time_ns()
    answer = [it["content"] or "" for it in run["messages"] if it["role"] == "assistant"][-1:]
    root = {"openinference.span.kind": "AGENT", "input.value": run["id"]}
    calls = [*calls_of(run), ("run_agent", root | {"output.value": "".join(answer)})]
    for number, (name, attributes) in enumerate(calls, 1):
        is_root = number == len(calls)
        yield Span(
            trace_id=trace_id,
            span_id=root_id if is_root else ids.randbytes(8),
            parent_span_id=b"" if is_root else root_id,
            name=name,
            start_time_unix_nano=began + (0 if is_root else number * 1000),
            end_time_unix_nano=began + number * 1000 + 900,
            attributes=[
                {"key": key, "value": {"int_value" if type(it) is int else "string_value": it}}
                for key, it in attributes.items()
            ],
        )


def of_runs(runs: list[Run], seed: int, at_once: bool = False) -> Workload:
    ids = random.Random(seed)
    traces = [list(spans_of(run, ids)) for run in runs]
    spans = chain.from_iterable(zip_longest(*traces) if at_once else traces)
    groups = [ResourceSpans(scope_spans=[{"spans": [it]}]) for it in spans if it is not None]
    turns = sum(it["role"] == "assistant" for run in runs for it in run["messages"])
    return Workload(groups, len(runs), turns)


def of_frameworks(copies: int) -> Workload:
    with gzip.open(FRAMEWORK_TRACES) as file:
        cases = [json.loads(line) for line in file]
    groups = []
    for copy in range(copies):
        for group in (it for case in cases for it in renewed(case["otlp"], copy)["resourceSpans"]):
            for scoped in group["scopeSpans"]:
                for span in scoped["spans"]:
                    one = group | {"scopeSpans": [scoped | {"spans": [span]}]}
                    groups.append(ParseDict(one, ResourceSpans()))
    sessions, turns = (sum(it["right"][key] for it in cases) for key in ("sessions", "turns"))
    return Workload(groups, copies * sessions, copies * turns)


def renewed(value: Any, copy: int, key: str = "") -> Any:
    """OTLP/JSON with one copy's ids and times. Ids are in base64, for protobuf's parser."""
    if isinstance(value, dict):
        return {name: renewed(it, copy, name) for name, it in value.items()}
    if isinstance(value, list):
        return [renewed(it, copy) for it in value]
    if key in ("traceId", "spanId", "parentSpanId") and value:
        raw = random.Random(f"{copy} {value}").randbytes(len(value) // 2)
        return base64.b64encode(raw).decode()
    return int(value) + copy * 3600 * 10**9 if key.endswith("UnixNano") else value


def workload(name: str, copies: int) -> Workload:
    if name == "frameworks":
        return of_frameworks(copies * FRAMEWORK_COPIES)
    runs = transcripts(airline=name != "other", copies=copies)
    return of_runs(runs, seed=2, at_once=name == "concurrent")


def request_of(groups: list[ResourceSpans]) -> bytes:
    """As an SDK does, name each resource and scope once for all its spans in a row."""
    request = ExportTraceServiceRequest()
    for group in groups:
        (scoped,), last = group.scope_spans, request.resource_spans[-1:]
        if last and (last[0].resource, last[0].scope_spans[0].scope) == (
            group.resource,
            scoped.scope,
        ):
            last[0].scope_spans[0].spans.extend(scoped.spans)
        else:
            request.resource_spans.append(group)
    return request.SerializeToString()


@contextmanager
def server(product: str, database: Path) -> Iterator[str]:
    """Run a product on loopback, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    if product == "turnscope":
        command = ["-m", "turnscope", "serve", "--port", port, "--grpc-port", "0"]
        variables = {"TURNSCOPE_DB": str(database)}
    else:
        command = ["-c", PHOENIX, "serve"]
        variables = {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": port,
            "PHOENIX_WORKING_DIR": str(database.parent),
            "PHOENIX_SQL_DATABASE_URL": f"sqlite:///{database}",
            "PHOENIX_MAX_SPANS_QUEUE_SIZE": "1000000",
            "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        }
    url, log = f"http://127.0.0.1:{port}", database.with_suffix(".log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            [python_for(product), *command],
            env=environment(**variables),
            stdout=output,
            stderr=output,
        )
    try:
        while process.poll() is None:
            with suppress(OSError), fetch(f"{url}/healthz", timeout=5):
                break
            time.sleep(0.2)
        else:
            sys.exit(f"{product} did not start:\n{log.read_text()}")
        yield url
    finally:
        process.terminate()
        process.wait()


def seconds_to_store(url: str, sent: Workload, size: int, is_stored: Callable[[], bool]) -> float:
    bodies = [request_of(sent.spans[at : at + size]) for at in range(0, len(sent.spans), size)]
    started = time.perf_counter()
    for body in bodies:
        headers = {"Content-Type": "application/x-protobuf"}
        fetch(Request(f"{url}/v1/traces", body, headers), timeout=600).close()
    while not is_stored():
        if time.perf_counter() - started > 60 + len(sent.spans) / 20:
            sys.exit("not every span was stored")
        time.sleep(0.05)
    return time.perf_counter() - started


def count(database: Path, rows: str) -> int:
    with closing(sqlite3.connect(database, timeout=60)) as db:
        return int(db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def measure(product: str, sent: Workload, size: int) -> Result:
    warm_up = of_runs(transcripts()[:WARM_UP_RUNS], seed=1)
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / f"{product}.db"
        spans = 0

        def is_stored() -> bool:
            if product == "phoenix":  # it answers before it has stored anything
                return count(database, "spans") >= spans
            return not count(database, "session WHERE state = 'ended' AND diagnosed < revision")

        with server(product, database) as url:
            for part in (warm_up, sent):
                spans += len(part.spans)
                seconds = seconds_to_store(url, part, size, is_stored)
        with closing(sqlite3.connect(database)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        megabytes = database.stat().st_size / 1e6
        if product == "turnscope":
            check_totals(database, warm_up.sessions + sent.sessions, warm_up.turns + sent.turns)
        return Result(len(sent.spans) / seconds, megabytes)


def check_totals(database: Path, sessions: int, turns: int) -> None:
    command = [sys.executable, "-m", "turnscope", "stats", "--json", "--db", database]
    stats = json.loads(subprocess.check_output(command))
    if (stats["sessions"], stats["whole"], stats["turns"]) != (sessions, sessions, turns):
        sys.exit(f"turnscope should have {sessions} sessions and {turns} turns: {stats}")


def report(name: str, sent: Workload, size: int, with_peer: bool) -> None:
    megabytes = sum(group.ByteSize() for group in sent.spans) / 1e6
    print(f"{name}: {sent.sessions:,} runs, {len(sent.spans):,} spans, {megabytes:.1f} MB")
    ours = measure("turnscope", sent, size)
    print(
        f"  turnscope: {ours.spans_a_second:,.0f} spans a second, {ours.megabytes:.2f} MB on disk"
    )
    if with_peer:
        peer = measure("phoenix", sent, size)
        print(
            f"  Phoenix {version_of('phoenix')}: {peer.spans_a_second:,.0f} spans a second,"
            f" {peer.megabytes:.2f} MB on disk\n"
            f"  {ours.spans_a_second / peer.spans_a_second:.1f} times as fast,"
            f" {peer.megabytes / ours.megabytes:.1f} times as small"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--no-peer", action="store_true", help="leave Phoenix out")
    parser.add_argument("--copies", type=int, default=1, help="send the runs this many times")
    parser.add_argument("--batch", type=int, default=BATCH_SPANS, help="spans in a request")
    options = parser.parse_args()
    if not set(options.workloads) <= set(WORKLOADS):
        parser.error(f"the workloads are {', '.join(WORKLOADS)}")
    for name in options.workloads:
        report(name, workload(name, options.copies), options.batch, not options.no_peer)


if __name__ == "__main__":
    main()
