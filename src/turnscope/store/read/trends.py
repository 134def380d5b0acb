"""How figures moved over time, from a sample of bounded size. Untimed sessions have no part."""

from collections import Counter
from random import Random

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from turnscope.records.findings import UNJUDGED
from turnscope.store.latency import percentile_ms
from turnscope.store.read.adding import extent
from turnscope.store.read.conditions import in_list
from turnscope.store.read.filters import Filters
from turnscope.store.read.models import SESSION, ToolUse, table
from turnscope.store.read.reader import Reader

SAMPLE_SESSIONS = 3_000
MOST_STEPS = 24
_LEAST_STEPS = 4
_SESSIONS_A_STEP = 5
# A narrow filter needs more keys tried for the same sample, up to this many.
_MOST_KEYS = 15_000

Series = list[float | None]


class Trends(Struct):
    """A value for each equal step of time, to be read for its shape. None is no data."""

    start_ns: int
    end_ns: int
    sessions: Series
    failure_rate: Series
    cost_usd: Series
    tokens: Series
    p95_ms: Series


def trends(reader: Reader, filters: Filters, sessions: int) -> Trends | None:
    """Trends of the matching sessions, which number `sessions`. None if time tells nothing."""
    it = SESSION.c
    tokens = func.ifnull(it.input_tokens + it.output_tokens, it.input_tokens)
    query = select(it.started_ns, it.outcome, it.cost_usd, tokens, it.bucket)
    rows = [tuple(row) for row in reader.rows(query.where(*_sample(reader, filters, sessions)))]
    axis = _Axis([row[0] for row in rows])
    if not axis.steps:
        return None
    steps: list[list[tuple[object, ...]]] = [[] for _ in range(axis.steps)]
    for row in rows:
        steps[axis.step_of(row[0])].append(row)
    found = Trends(axis.start_ns, axis.end_ns, [], [], [], [], [])
    for step in steps:
        _, outcomes, costs, counts, buckets = zip(*step, strict=True) if step else ((),) * 5
        finished = len(step) - sum(map(outcomes.count, UNJUDGED))
        found.sessions.append(len(step))
        found.failure_rate.append(outcomes.count("failed") / finished if finished else None)
        found.cost_usd.append(sum(filter(None, costs)))
        found.tokens.append(sum(filter(None, counts)))
        found.p95_ms.append(percentile_ms(Counter(buckets).items(), 0.95))
    return found


def tool_trends(reader: Reader, filters: Filters, sessions: int) -> dict[str, Series]:
    """Each tool's error rate over time."""
    sample = _sample(reader, filters, sessions)
    started, use = SESSION.c.started_ns, table(ToolUse)
    axis = _Axis([time for (time,) in reader.rows(select(started).where(*sample))])
    if not axis.steps:
        return {}
    step = (started - axis.start_ns) // axis.step_ns
    query = (
        select(use.c.tool, step, func.total(use.c.errors) / func.sum(use.c.calls))
        .join_from(SESSION, use, use.c.session_key == SESSION.c.key)
        .where(*sample)
        .group_by(use.c.tool, step)
    )
    rates: dict[str, Series] = {}
    for tool, place, rate in reader.rows(query):
        if 0 <= place < axis.steps:  # a session may have come since the axis was made
            rates.setdefault(tool, [None] * axis.steps)[place] = rate
    return rates


class _Axis:
    """Equal steps from the first start to the last, whether that is seconds or months."""

    def __init__(self, starts_ns: list[int]) -> None:
        self.start_ns, self.end_ns = min(starts_ns, default=0), max(starts_ns, default=0)
        wanted = min(MOST_STEPS, max(_LEAST_STEPS, len(starts_ns) // _SESSIONS_A_STEP))
        self.steps = wanted if self.end_ns > self.start_ns else 0
        self.step_ns = (self.end_ns - self.start_ns) // wanted + 1

    def step_of(self, time_ns: int) -> int:
        return (time_ns - self.start_ns) // self.step_ns


def _sample(reader: Reader, filters: Filters, sessions: int) -> list[ColumnElement[bool]]:
    """Conditions that pick one session from each run of keys, the same ones each time."""
    key = SESSION.c.key
    found = [SESSION.c.started_ns.is_not(None), *reader.conditions(filters)]
    if sessions <= SAMPLE_SESSIONS:
        return found
    period = Filters(since_ns=filters.since_ns, until_ns=filters.until_ns, version=filters.version)
    _, _, first, last = extent(reader, period)
    stride = max(-(-sessions // SAMPLE_SESSIONS), (last - first) // _MOST_KEYS)
    chance = Random(0).random
    keys = [start + int(chance() * stride) for start in range(first, last + 1, stride)]
    return [in_list(key, keys), *found]
