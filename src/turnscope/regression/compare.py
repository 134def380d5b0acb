"""Compares two groups of sessions, and says which differences are more than chance."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Literal

from msgspec import Struct

from turnscope.regression.changes import SetupChanges, changes_between
from turnscope.regression.intervals import Difference, of_ratios, of_shares
from turnscope.regression.sides import Side
from turnscope.store.modes.report import list_modes
from turnscope.store.read.samples import Moments, Sample, causes_by_mode, sample

CONFIDENCE = 0.95


class Group(Struct):
    """One side's finished sessions."""

    name: str
    sessions: int
    failed: int


class ToolChange(Struct):
    tool: str
    error_rate: Difference


class ModeChange(Struct):
    id: int  # in B's store, if B has the mode
    title: str
    status: Literal["new", "gone", "grown", "shrunk", "steady"]
    a_sessions: int
    b_sessions: int
    share: Difference  # of all the group's sessions


class Comparison(Struct):
    """With the chance `confidence`, no verdict here calls a difference real that is not."""

    a: Group
    b: Group
    confidence: float
    completion_rate: Difference
    mean_turns: Difference
    cost_usd: Difference
    duration_ms: Difference
    tools: list[ToolChange]
    modes: list[ModeChange]
    changes: SetupChanges | None


def compare(a: Side, b: Side, confidence: float = CONFIDENCE) -> Comparison:
    """Compare B with A. Assign failure modes in both stores first."""
    # SQLite lets go of the GIL as it scans. The context tells a reader if it has been cancelled.
    with ThreadPoolExecutor(2) as pool:
        scans = [pool.submit(copy_context().run, sample, it.reader, it.filters) for it in (a, b)]
        modes, changes = _mode_counts(a, b), changes_between(a, b)
    first, second = (scan.result() for scan in scans)
    tools = sorted(
        tool
        for tool in first.tool_errors.keys() | second.tool_errors.keys()
        if any(it.tool_errors.get(tool, Moments()).y for it in (first, second))
    )
    # Each interval is a chance of a false alarm, so they split the allowance (Bonferroni):
    # half for completion, a quarter for the three means, and a quarter for tools and modes.
    alpha = 1 - confidence
    mean_alpha, part_alpha = alpha / 12, alpha / 4 / max(1, len(tools) + len(modes))
    return Comparison(
        Group(a.name, first.sessions, first.failed),
        Group(b.name, second.sessions, second.failed),
        confidence,
        of_shares(_completed(first), _completed(second), alpha / 2, higher_is_better=True),
        of_ratios(first.turns, second.turns, mean_alpha),
        of_ratios(first.cost_usd, second.cost_usd, mean_alpha),
        of_ratios(first.duration_ms, second.duration_ms, mean_alpha),
        [_tool_change(tool, first, second, part_alpha) for tool in tools],
        [_mode_change(*mode, first, second, part_alpha) for mode in modes],
        changes,
    )


def _completed(of: Sample) -> tuple[int, int]:
    return of.sessions - of.failed, of.sessions


def _tool_change(tool: str, first: Sample, second: Sample, alpha: float) -> ToolChange:
    before, after = (it.tool_errors.get(tool, Moments()) for it in (first, second))
    rate = of_ratios(before, after, alpha)
    if rate.low is not None and rate.high is not None:
        rate.low, rate.high = max(rate.low, -1), min(rate.high, 1)
    return ToolChange(tool, rate)


def _mode_counts(a: Side, b: Side) -> list[tuple[int, str, int, int]]:
    """Each mode's id, title and sessions on both sides, the largest change first."""
    before, after = (list_modes(it.reader, it.filters, with_trends=False) for it in (a, b))
    same = {mode.id: mode.id for mode in after}
    if not a.reader.reads_the_same_store(b.reader):
        # Two stores number their modes apart, so match them by title or by a shared cause.
        titles = {mode.title: mode.id for mode in after}
        theirs = causes_by_mode(b.reader, b.filters)
        same = {mode.id: titles[mode.title] for mode in before if mode.title in titles} | {
            mode: theirs[cause]
            for cause, mode in causes_by_mode(a.reader, a.filters).items()
            if theirs.get(cause) in titles.values()
        }
    earlier: Counter[int] = Counter()
    for mode in before:
        if mode.id in same:
            earlier[same[mode.id]] += mode.sessions
    rows = [(mode.id, mode.title, earlier[mode.id], mode.sessions) for mode in after]
    rows += [(mode.id, mode.title, mode.sessions, 0) for mode in before if mode.id not in same]
    return sorted(rows, key=lambda row: (-abs(row[3] - row[2]), row[0]))


def _mode_change(
    mode_id: int, title: str, before: int, after: int, first: Sample, second: Sample, alpha: float
) -> ModeChange:
    # Sessions may have finished since the samples were taken.
    sizes = max(before, first.sessions), max(after, second.sessions)
    share = of_shares((before, sizes[0]), (after, sizes[1]), alpha)
    change = ModeChange(mode_id, title, "steady", before, after, share)
    if not (before and after):
        change.status = "gone" if before else "new"
    elif share.is_real:
        change.status = "grown" if share.verdict == "worse" else "shrunk"
    return change
