"""Exact totals, counted before sampling."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from msgspec import Struct
from sqlalchemy import select

from turnscope.records import OUTCOMES, Totals
from turnscope.records.findings import UNJUDGED
from turnscope.records.totals import plus
from turnscope.store import counters
from turnscope.store.latency import percentile_ms
from turnscope.store.read.adding import add_up
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import Counter, table
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import LATENCIES, SESSIONS
from turnscope.store.summary import TOTALS


class Stats(Struct):
    """What all the matching sessions add up to."""

    outcomes: dict[str, int]
    totals: Totals
    p50_ms: float | None
    p95_ms: float | None

    @property
    def sessions(self) -> int:
        return sum(self.outcomes.values())

    @property
    def finished(self) -> int:
        """How many sessions have a verdict."""
        return self.sessions - sum(self.outcomes[name] for name in UNJUDGED)

    @property
    def failure_rate(self) -> float | None:
        """The share of finished sessions that failed."""
        return self.outcomes["failed"] / self.finished if self.finished else None


def totals_from(sums: Sequence[Any]) -> Totals:
    """Totals from SQL sums. The cost is rounded past the noise of adding floats."""
    totals = Totals(*sums)
    if totals.cost_usd is not None:
        totals.cost_usd = round(totals.cost_usd, 11) + 0.0
    return totals


def stats(reader: Reader, filters: Filters) -> Stats:
    """Outcomes, totals and session latency."""
    by_outcome = add_up(reader, filters, SESSIONS, ["outcome"], ["sessions", *TOTALS])
    outcomes = dict.fromkeys(OUTCOMES, 0) | {row.outcome: row.sessions for row in by_outcome}
    columns = list(zip(*by_outcome, strict=True))[2:]
    totals = totals_from([reduce(plus, column) for column in columns])
    buckets = list(map(tuple, add_up(reader, filters, LATENCIES, ["bucket"], ["sessions"])))
    return Stats(outcomes, totals, percentile_ms(buckets, 0.5), percentile_ms(buckets, 0.95))


def count_whole(reader: Reader, filters: Filters) -> int:
    """How many of the sessions still have all their detail."""
    return add_up(reader, filters, SESSIONS, (), ["whole"])[0].whole or 0


def drops(reader: Reader) -> dict[str, int]:
    """What writers could not record, by reason, for the whole store."""
    counter = table(Counter).c
    query = select(counter.name, counter.value).where(counter.name.startswith(counters.DROPPED))
    return {name.removeprefix(counters.DROPPED): value for name, value in reader.rows(query)}
