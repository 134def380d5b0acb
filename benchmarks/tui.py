"""Times every view of the TUI in a real pseudo-terminal of 200×50, at two sizes of store.

    python -m benchmarks.tui [SMALL LARGE] [--launches N]

The sizes are 100,000 and 1,000,000 sessions by default, and `big_store` builds and keeps the
stores. A step's time runs from writing its key to the last byte of the finished screen. Each figure
is the median of several launches, and no view has been opened before its step. Beside it is the CPU
time of all the app's threads, which other work on the machine disturbs less. Needs Linux.
"""

import argparse
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

import turnscope as ts
from benchmarks import big_store
from turnscope.clustering import assign_modes
from turnscope.pipeline.stages import Pipeline

SIZES = (100_000, 1_000_000)
LAUNCHES = 3
QUIET_S = 0.25
IDLE_CPU_MS = 10  # in that time
LONG_TURNS = 1_000
ENTER, ESCAPE, PAGE_UP, PAGE_DOWN = "\r", "\x1b[27u", "\x1b[5~", "\x1b[6~"
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("ready")
Empty().run()
"""
# A name, keys typed beforehand, the key that is timed, and text that its screen must have.
STEPS = (
    ("a mode's sessions", "", ENTER, "Filter"),
    ("timeline", "", ENTER, "was sent"),
    ("beside a healthy session", "", "v", "They part"),
    ("sessions", "", "2", " sessions"),
    ("sessions: row down", "", "j", ""),
    ("sessions: page down", PAGE_DOWN, PAGE_DOWN, ""),
    ("sessions: last row", "", "G", "Asked"),
    ("sort by duration", "", "s", "by duration"),
    ("sort by cost", "", "s", "by cost"),
    ("tools", "", "3", "share"),
    ("failures", "", "4", "Evidence"),
    ("costs", "", "5", "cached"),
    ("costs by attribute", "", "h", "user-"),
    ("costs by attribute, read ahead", "lllll", "l", "tenant"),
    ("compare", "", "6", "What changed"),
    ("tasks and suspects", "", "7", " tasks"),
    ("a task's sessions", "", ENTER, " sessions"),
    ("sessions that are suspect", "2f\x15suspect:yes", ENTER, " session"),
    ("sessions of a conversation", "f\x15conversation:{chat}", ENTER, " session"),
    ("conversation", "", "C", " request"),
    ("overview again", ESCAPE * 2, "1", "modes explain"),
    *(
        (f"sessions of {text}", f"2f\x15{text}", ENTER, " sessions")
        for text in ("agent:coder", "outcome:failed", "finding:loop", "tool:refund")
    ),
    *(
        (f"sessions of {text}", f"f\x15{text}", ENTER, " sessions")
        for text in ("model:gpt-4o", "user=user-7", "since:1d", "version:v1")
    ),
    ("overview of version:v1", "", "1", "modes explain"),
    ("overview of since:1d", "f\x15since:1d", ENTER, "modes explain"),
    ("overview of since:14d", "f\x15since:14d", ENTER, "modes explain"),
    ("overview of since:30d", "f\x15since:30d", ENTER, "modes explain"),
)
# The last is still being counted when a key is timed, if the store is large.
SEARCHES = {"an absent phrase": "no such phrase", "a common phrase": "北京"}


Times = tuple[float, float]  # wall and CPU, in milliseconds


class Terminal:
    """The far end of a program's terminal."""

    def __init__(self, end: int, pid: int) -> None:
        self._end, self._pid = end, pid

    def cpu_ms(self) -> float:
        """What the program has used so far, in threads that have ended too."""
        # The id of its CPU clock, as clock_getcpuclockid makes it on Linux.
        return 1000 * time.clock_gettime(~self._pid << 3 | 2)

    def peak_mb(self) -> float:
        """The most memory that the program has held."""
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1000

    def until(self, text: str) -> float:
        """Read until `text` has been drawn, and return when that was."""
        seen = b""
        while True:
            if not select.select([self._end], [], [], 60)[0]:
                raise TimeoutError(f"{text!r} never appeared")
            seen += os.read(self._end, 1 << 20)
            if text.encode() in seen:
                return time.perf_counter()

    def until_quiet(self, last: float = 0.0) -> float:
        """Read until nothing more comes and no worker is busy. Return when the last of it came."""
        while True:
            cpu_ms = self.cpu_ms()
            if select.select([self._end], [], [], QUIET_S)[0]:
                os.read(self._end, 1 << 20)
                last = time.perf_counter()
            elif self.cpu_ms() - cpu_ms < IDLE_CPU_MS:
                return last

    def type(self, keys: str) -> float:
        """Write keys, and return when that was."""
        os.write(self._end, keys.encode())
        return time.perf_counter()

    def step_ms(self, before: str, key: str, text: str) -> Times:
        """The time from a key to its finished screen."""
        if before:
            self.type(before)
            self.until_quiet()
        cpu_ms, started = self.cpu_ms(), self.type(key)
        return 1000 * (self.until_quiet(self.until(text)) - started), self.cpu_ms() - cpu_ms


@contextmanager
def launched(*arguments: str) -> Iterator[Terminal]:
    """Python with these arguments, in a terminal of its own."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "200", "LINES": "50"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    child = subprocess.Popen([sys.executable, *arguments], env=environment, **streams)
    try:
        yield Terminal(ours, child.pid)
    finally:
        child.kill()
        child.wait()
        os.close(ours)
        os.close(theirs)


def app_on(path: Path) -> tuple[str, ...]:
    return "-m", "turnscope", "--db", str(path)


def start_ms(arguments: tuple[str, ...], text: str) -> Times:
    """The time from launch until `text` is on screen."""
    started = time.perf_counter()
    with launched(*arguments) as terminal:
        return 1000 * (terminal.until(text) - started), terminal.cpu_ms()


def median(times: Iterable[Times]) -> Times:
    wall, cpu = map(statistics.median, zip(*times, strict=True))
    return wall, cpu


def search_ms(terminal: Terminal, phrase: str) -> Times:
    """The time to the first results, while the rest may still be counted."""
    terminal.type(f"{ESCAPE}2/{phrase}")
    terminal.until_quiet()
    cpu_ms, started = terminal.cpu_ms(), terminal.type(ENTER)
    return 1000 * (terminal.until(" sessions") - started), terminal.cpu_ms() - cpu_ms


def steps_ms(path: Path, launches: int) -> tuple[dict[str, Times], float]:
    """Each step's time, and the most memory that a launch took for them all."""
    times, peaks = defaultdict(list), []
    with ts.open(path) as store:
        chat = max(store.conversations(limit=1_000), key=lambda it: it["requests"])["id"]
    for _ in range(launches):
        with launched(*app_on(path)) as terminal:
            terminal.until_quiet(terminal.until("modes explain"))
            for name, before, key, text in STEPS:
                times[name].append(terminal.step_ms(before.format(chat=chat), key, text))
            for name, phrase in SEARCHES.items():
                times[f"first results of {name}"].append(search_ms(terminal, phrase))
            cpu_ms, started = terminal.cpu_ms(), terminal.type("p")
            wall_ms = 1000 * (terminal.until("paused") - started)
            times["a key during a search"].append((wall_ms, terminal.cpu_ms() - cpu_ms))
            peaks.append(terminal.peak_mb())
    return {name: median(its) for name, its in times.items()}, max(peaks)


def long_session_ms(folder: Path) -> dict[str, Times]:
    path = folder / "long.db"
    with Pipeline(path) as pipeline:
        pipeline.write([big_store.recording(Random(1), time.time_ns(), turns=LONG_TURNS)])
        assign_modes(pipeline.store)
    with launched(*app_on(path)) as terminal:
        terminal.until_quiet(terminal.until("explain"))
        times = {"open": terminal.step_ms("2", ENTER, "was sent")}
        for name, key in (("row up", "k"), ("page up", PAGE_UP)):
            terminal.step_ms("g", "G", "")
            steps = [terminal.step_ms("", key, "") for _ in range(20)]
            times |= {f"{name}, median": median(steps), f"{name}, worst": max(steps)}
    return times


def main(folder: Path, sizes: list[int], launches: int) -> None:
    stores = [big_store.cached(size) for size in sizes]
    # An installed package has its bytecode, so both programs get theirs before they are timed.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    programs = {"empty Textual app": (("-c", EMPTY_APP), "ready")}
    programs |= {
        f"{size:,} sessions": (app_on(it), "modes explain")
        for size, it in zip(sizes, stores, strict=True)
    }
    # In turns, so that a busy machine slows them alike.
    rounds = [
        [start_ms(*program) for program in programs.values()] for _ in range(1 + 2 * launches)
    ]
    starts = [median(its) for its in zip(*rounds[1:], strict=True)]
    print("First screen with its data, in ms (CPU)")
    for name, times in zip(programs, starts, strict=True):
        print(f"  {name:<36}{figures(times)}{ratios(times, starts[0])}")
    (small, small_mb), (large, large_mb) = (steps_ms(it, launches) for it in stores)
    print(f"\n{'Step, in ms (CPU)':<38}{sizes[0]:>13,}{sizes[1]:>13,}")
    for name, times in large.items():
        print(f"  {name:<36}{figures(small[name])}{figures(times)}{ratios(times, small[name])}")
    print(f"  {'peak memory, in MB':<36}{small_mb:13.0f}{large_mb:13.0f}")
    print(f"\nA session of {LONG_TURNS:,} turns, in ms (CPU)")
    for name, times in long_session_ms(folder).items():
        print(f"  {name:<36}{figures(times)}")


def figures(times: Times) -> str:
    return f"{times[0]:.0f} ({times[1]:.0f})".rjust(13)


def ratios(times: Times, base: Times) -> str:
    return f"{times[0] / base[0]:7.2f}× ({times[1] / base[1]:.2f}×)"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sizes", type=int, nargs="*", default=SIZES)
    parser.add_argument("--launches", type=int, default=LAUNCHES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.sizes, options.launches)
