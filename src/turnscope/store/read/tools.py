"""Each tool's calls, errors and latency."""

import math
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from turnscope.store.latency import percentile_ms
from turnscope.store.read.adding import add_up, can_answer
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import TOOL_LATENCIES, TOOLS

_Z_95 = 1.959964


class ToolReport(Struct):
    """One tool's figures. Latency is None where no call was timed."""

    tool: str
    calls: int
    errors: int
    error_rate: float
    error_rate_low: float
    error_rate_high: float
    p50_ms: float | None
    p95_ms: float | None


def wilson_interval(hits: int, tries: int) -> tuple[float, float]:
    """The 95% Wilson interval of a rate. SciPy has it, but takes longer to load than a report."""
    square = _Z_95**2
    middle = (hits + square / 2) / (tries + square)
    half = _Z_95 * math.sqrt(hits * (tries - hits) / tries + square / 4) / (tries + square)
    return max(0.0, round(middle - half, 6)), min(1.0, round(middle + half, 6))


def list_tools(reader: Reader, filters: Filters, timed: bool = True) -> list[ToolReport]:
    """Every tool that the matching sessions called, those with most errors first.

    Without `timed` it is quicker, and gives no latency.
    """
    # The first has fewer stored rows, but more work to do for each session that it must read.
    of = TOOLS if not timed and can_answer(TOOLS.table, filters) else TOOL_LATENCIES
    rows = add_up(
        reader, filters, of, ["tool", "bucket"] if timed else ["tool"], ["calls", "errors"]
    )
    reports = []
    for tool, its_rows in groupby(rows, itemgetter(0)):
        *_, buckets, calls, errors = zip(*its_rows, strict=True)
        counts = list(zip(buckets, calls, strict=True)) if timed else []
        reports.append(
            ToolReport(
                tool,
                sum(calls),
                sum(errors),
                sum(errors) / sum(calls),
                *wilson_interval(sum(errors), sum(calls)),
                percentile_ms(counts, 0.5),
                percentile_ms(counts, 0.95),
            )
        )
    return sorted(reports, key=lambda report: (-report.errors, -report.calls, report.tool))


def errors_by_mode(reader: Reader, filters: Filters, tool: str) -> list[tuple[int | None, int]]:
    """A tool's errors, counted by the failure mode of the session that they were in."""
    rows = add_up(reader, filters, TOOLS, ["mode_id"], ["errors"], lambda it: [it["tool"] == tool])
    return sorted(((mode_id, errors) for mode_id, errors in rows if errors), key=lambda it: -it[1])
