"""Times each call of `turnscope mcp` through the SDK's client, and the report on a long session.

    python -m benchmarks.handoff [SESSIONS]

It adds a few sessions to `big_store`'s store of that size, by default 100,000.
"""

import asyncio
import json
import os
import statistics
import sys
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

from mcp import Client, StdioServerParameters

from benchmarks import big_store
from turnscope.pipeline.stages import Pipeline

ROUNDS = 7
NEW_SESSIONS = 10
SEARCHES = {
    "sessions, search for the common": ["order", "not found", "refund"],
    "sessions, search for the absent": ["word 0", "word 1", "南京"],
    "sessions, search for the rare": ["hunk", "未找到", "84213"],
}


class Timed(NamedTuple):
    wall_ms: float
    cpu_ms: float
    text: str


def add_sessions(path: Path, count: int, turns: int | None = None) -> str:
    """Write new sessions as an agent would, and return the last one's id."""
    chance = Random()
    made = [big_store.recording(chance, time.time_ns(), turns=turns) for _ in range(count)]
    made[-1].session.conversation_id = f"chat-{made[-1].session.id[:8]}"
    with Pipeline(path) as pipeline:
        pipeline.write(made)
    return made[-1].session.id


def server_cpu_ms() -> float:
    """Of this process's only child, over all its threads. Linux counts it in ticks."""
    (pid,) = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


async def measure(path: Path) -> None:
    long_id = add_sessions(path, 1, turns=200)
    arguments = ["-m", "turnscope", "mcp", "--db", str(path)]
    started = time.perf_counter()
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:

        async def call(tool: str, **given: object) -> Timed:
            cpu_before, before = server_cpu_ms(), time.perf_counter()
            result = await client.call_tool(tool, given)
            assert not result.is_error, result.content
            wall_ms = (time.perf_counter() - before) * 1000
            return Timed(wall_ms, server_cpu_ms() - cpu_before, result.content[0].text)

        mode = json.loads((await call("failures")).text)["failures"][0]
        print(f"start to first answer: {time.perf_counter() - started:.1f} s")
        while "pending" in json.loads((await call("sessions")).text):
            await asyncio.sleep(1)
        calls = {
            "failures": {},
            "failures, one agent's week": {"agent": "support", "since": "7d"},
            "tasks": {},
            "tools, a week": {"since": "7d"},
            "sessions": {},
            "sessions, failed, by turns": {"outcome": "failed", "sort": "turns"},
            "sessions, far down": {"offset": 99_980},
            "show": {"id": mode["example_id"]},
            "show, 200 turns": {"id": long_id},
            "show, turn 200": {"id": long_id, "turn": 200},
            "conversation, list": {},
            "conversation": {"id": long_id},
            "report": {"id": mode["example_id"]},
            "report, mode": {"mode": mode["id"]},
            "report, 200 turns": {"id": long_id},
            "tools": {},
            "costs": {},
            "costs, by user": {"by": "user"},
            "compare": {},
            "compare, named": {"a": "v2", "b": "v3"},
        }
        print(f"{'call':36}{'first ms':>9}{'median':>8}{'mean CPU':>10}{'bytes':>8}{'words':>7}")

        def print_row(name: str, runs: list[Timed]) -> None:
            wall, cpu, texts = zip(*runs, strict=True)
            times = f"{wall[0]:9.0f}{statistics.median(wall):8.0f}{statistics.mean(cpu):10.0f}"
            print(f"{name:36}{times}{len(texts[-1].encode()):8,}{len(texts[-1].split()):7,}")

        for name, given in calls.items():
            print_row(name, [await call(name.partition(",")[0], **given) for _ in range(ROUNDS)])
        # A phrase that was searched for is remembered, so each round has its own.
        for name, phrases in SEARCHES.items():
            print_row(name, [await call("sessions", search=it) for it in phrases])
        runs = []
        for _ in range(ROUNDS):
            add_sessions(path, NEW_SESSIONS)
            runs.append(await call("failures"))
        print_row(f"failures, at once after {NEW_SESSIONS} more", runs)


if __name__ == "__main__":
    asyncio.run(measure(big_store.cached(int(sys.argv[1]) if sys.argv[1:] else 100_000)))
