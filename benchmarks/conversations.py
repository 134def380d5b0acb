"""Times a long conversation: `python -m benchmarks.conversations`.

Each request has a tool call and an answer of 600 characters. The agent resends either the last 20
messages or all of them. "Opens" is from the key to the finished screen in a real pseudo-terminal
of 200×50, the first time after a launch. Needs Linux.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import turnscope as ts
from benchmarks import tui
from turnscope.clustering import assign_modes
from turnscope.pipeline.stages import Pipeline
from turnscope.records import (
    AgentSpan,
    Message,
    ModelSpan,
    Recording,
    Session,
    ToolCall,
    ToolSpan,
    Usage,
)

REQUESTS = 500
WINDOWS = {"last 20 messages": 20, "whole history": 10**9}
ROUNDS = 5
_MINUTE_NS = 60 * 10**9


def requests(window: int, conversation_id: str | None) -> Iterator[Recording]:
    history: list[Message] = []
    for number in range(REQUESTS):
        now = time.time_ns() - (REQUESTS - number) * _MINUTE_NS
        call = ToolCall("find_order", {"order_id": 1000 + number}, f"call-{number}")
        asked = Message("user", f"Where is order {1000 + number}?")
        calling = Message("assistant", "", (call,))
        result = Message("tool", f"order {1000 + number} is in transit", tool_call_id=call.id)
        answer = Message("assistant", f"Answer {number}. " + "It is on its way to you. " * 24)
        sent = (Message("system", "You help a shop's customers."), *history[-window:], asked)
        root = AgentSpan(f"{1:016x}", "support", None, now, now + 9, result=answer.content)
        first = ModelSpan(f"{2:016x}", "chat", root.id, now + 1, now + 2, added=sent)
        tool = ToolSpan(f"{3:016x}", call.name, root.id, now + 3, now + 4, result=result.content)
        second = ModelSpan(f"{4:016x}", "chat", root.id, now + 5, now + 6, base_id=first.id)
        second.kept, second.added = len(sent), (calling, result)
        first.output, second.output = (calling,), (answer,)
        first.usage, first.cost_usd = second.usage, second.cost_usd = Usage(900, 90), 0.002
        history += [asked, calling, result, answer]
        name = f"{number + 1:032x}"
        session = Session(name, name, "support", "tracer", "ended", root.id)
        session.conversation_id = conversation_id
        yield Recording(session, [root, first, tool, second])


def build_ms(path: Path, window: int, conversation_id: str | None) -> float:
    """The CPU time of storing and diagnosing one request."""
    recordings = list(requests(window, conversation_id))
    with Pipeline(path) as pipeline:
        started = time.process_time()
        for recording in recordings:
            pipeline.write([recording])
        took_s = time.process_time() - started
        assign_modes(pipeline.store)
    return 1000 * took_s / REQUESTS


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def screen_ms(path: Path) -> dict[str, tui.Times]:
    opens, moves = [], []
    for _ in range(ROUNDS):
        with tui.launched(*tui.app_on(path)) as terminal:
            terminal.until_quiet(terminal.until("Failed"))
            terminal.step_ms("", "2", "Asked")
            terminal.step_ms("", tui.ENTER, "conversation chat")
            opens.append(terminal.step_ms("", "C", f"request {REQUESTS} of"))
            moves.append(terminal.step_ms("", tui.PAGE_UP, ""))
    return {"opens": tui.median(opens), "page up": tui.median(moves)}


def main(folder: Path) -> None:
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    for label, window in WINDOWS.items():
        path = folder / f"{window}.db"
        alone_ms = build_ms(folder / f"alone-{window}.db", window, None)
        print(f"{REQUESTS} requests, {label}")
        print(f"  writer's CPU for a request: {build_ms(path, window, 'chat'):.2f} ms", end="")
        print(f" ({alone_ms:.2f} ms with no conversation id)")
        with ts.open(path) as store:
            assert len(store.conversation("chat")["messages"]) == 4 * REQUESTS + 1
            print(f"  store.conversation(): {median_ms(lambda: store.conversation('chat')):.0f} ms")
        for step, (wall_ms, cpu_ms) in screen_ms(path).items():
            print(f"  TUI {step}: {wall_ms:.0f} ms (CPU {cpu_ms:.0f} ms)", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
