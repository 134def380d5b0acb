"""Throughput and event-loop lag of an agent under uvicorn: untraced, and beside OpenInference.

Products take turns for several rounds, and a figure is the median. In the last row the model
answers so fast that the server has no time to spare, for long enough to fill a queue.
"""

import asyncio
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import aiohttp
import click

from benchmarks.environments import ROOT, environment, python_for, version_of
from benchmarks.overhead import whole_spans
from benchmarks.sink import Sink, running_sink

PEER = "openinference"
PRODUCTS = ("bare", "turnscope", PEER)
CLIENTS = {"llm": "Decorators", "wrap": "OpenAI client"}
RAMP_S = 3.0
WARM_UP_S = 2.0
MODEL_S = 2.0


class Load(NamedTuple):
    client: str
    sessions: int  # that are open at any time
    model_s: float  # how long the model takes, on average
    seconds: float  # that are measured


SATURATED = Load("wrap", sessions=300, model_s=0.05, seconds=30)


async def drive(port: int, sessions: int, seconds: float) -> dict[str, float]:
    """Keep `sessions` requests open, and measure `seconds` of it."""
    async with aiohttp.ClientSession(
        f"http://127.0.0.1:{port}", connector=aiohttp.TCPConnector(limit=0)
    ) as http:

        async def get(path: str) -> Any:
            async with http.get(path, raise_for_status=True) as response:
                return await response.json(content_type=None)

        async def user(number: int) -> None:
            await asyncio.sleep(RAMP_S * number / sessions)
            while not over.is_set():
                await get("/run")

        over = asyncio.Event()
        async with asyncio.timeout(60):
            while not _is_listening(port):
                await asyncio.sleep(0.1)
        await get("/warm")
        async with asyncio.TaskGroup() as users:
            for number in range(sessions):
                users.create_task(user(number))
            await asyncio.sleep(RAMP_S + WARM_UP_S)
            before = await get("/mark")
            await asyncio.sleep(seconds)
            after = await get("/mark")
            over.set()
            await get("/drain")
        started = time.monotonic()
        calls = await get("/flush")
    turns = after["turns"] - before["turns"]
    return {
        "turns": turns / (after["time"] - before["time"]),
        "cpu": (after["cpu"] - before["cpu"]) / turns,
        "worst": after["worst"],
        "p99": after["p99"],
        "collections": after["collections"] - before["collections"],
        "flush": time.monotonic() - started,
        "calls": calls,
    }


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def measure(product: str, sink: Sink, load: Load) -> dict[str, float]:
    """Start one server and load it. `whole` is the share of its calls recorded in full."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "turnscope.db"
        command = [python_for(product), "-m", "benchmarks.served_agent", product, sink.url]
        command += [load.client, str(port), str(load.model_s)]
        # With nothing thinned, every call can be counted afterwards.
        variables = environment(TURNSCOPE_DB=str(db), TURNSCOPE_HOLD_MB="9999")
        with subprocess.Popen(command, cwd=ROOT, env=variables) as server:
            try:
                result = asyncio.run(drive(port, load.sessions, load.seconds))
            finally:
                server.terminate()
        recorded = whole_spans(db) if product == "turnscope" else sink.take_span_count()
    return result | {"whole": recorded / result["calls"]}


@click.command(help=__doc__)
@click.option("--client", "clients", multiple=True, type=click.Choice(list(CLIENTS)))
@click.option("--sessions", "sizes", multiple=True, type=int, default=(100, 1200))
@click.option("--seconds", default=10.0, help="How long each server is measured.")
@click.option("--rounds", default=3)
@click.option("--saturated/--no-saturated", default=True)
def main(
    clients: tuple[str, ...], sizes: tuple[int, ...], seconds: float, rounds: int, saturated: bool
) -> None:
    print(f"{PEER} {version_of(PEER)}; medians of {rounds} rounds")
    loads = [Load(it, size, MODEL_S, seconds) for it in clients or CLIENTS for size in sizes]
    if saturated:
        loads.append(SATURATED)
    with running_sink() as sink:
        for load in loads:
            results: dict[str, list[dict[str, float]]] = {}
            for product in PRODUCTS * rounds:
                results.setdefault(product, []).append(measure(product, sink, load))
            print(
                f"{CLIENTS[load.client]}, {load.sessions:,} open sessions,"
                f" a model that takes {load.model_s:g} s, for {load.seconds:g} s"
            )
            report(results)


def report(results: dict[str, list[dict[str, float]]]) -> None:
    bare = median(result["turns"] for result in results["bare"])
    for product, rounds in results.items():
        it = {name: median(result[name] for result in rounds) for name in rounds[0]}
        worsts = ", ".join(f"{result['worst'] * 1e3:,.0f}" for result in rounds)
        print(
            f"  {product}: {it['turns']:,.0f} turns a second ({it['turns'] / bare - 1:+.1%}),"
            f" {it['cpu'] * 1e6:,.0f} µs of CPU a turn, worst lag {it['worst'] * 1e3:,.0f} ms"
            f" (by round {worsts}; p99 {it['p99'] * 1e3:,.0f}),"
            f" {it['collections']:.0f} full garbage collections, last flush {it['flush']:.1f} s,"
            f" {it['whole']:.1%} of calls recorded in full"
        )


if __name__ == "__main__":
    main()
