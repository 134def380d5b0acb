"""The store's exact totals, counted before sampling, in Prometheus's format."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from turnscope.display import one_line
from turnscope.errors import warn_once
from turnscope.otlp.serve.worker import Worker
from turnscope.pipeline.diagnose import catch_up
from turnscope.records import OUTCOMES
from turnscope.settings import Settings
from turnscope.store import Store, sidecar_queries

OTHER = "(other)"
MAX_VERSIONS = 200  # pairs of agent and version
MAX_TOOLS = 1_000  # in all: a model can invent names without end
MAX_MODES = 50
MAX_LABEL_CHARS = 100
MODES_EVERY_S = 60
MODES_WAIT_S = 4

_TOKENS = ("input", "output", "cache_read", "cache_write", "reasoning")
_RUN = ("agent", "version")
# Late feedback moves a session to another outcome, and deletion takes it away. Prometheus would
# read a counter that falls as a restart and count its whole value again, so these are gauges.
_TOTALS = {
    "sessions_total": ("Sessions.", (*_RUN, "outcome")),
    "turns_total": ("Model calls.", _RUN),
    "unpriced_turns_total": ("Model calls whose cost is unknown.", _RUN),
    "tokens_total": ("Tokens. Input includes the cache, and output reasoning.", (*_RUN, "kind")),
    "cost_usd_total": ("Cost of the priced model calls, in US dollars.", _RUN),
    "tool_calls_total": ("Tool calls.", (*_RUN, "tool")),
    "tool_errors_total": ("Tool calls that failed.", (*_RUN, "tool")),
    "failure_mode_sessions": ("Sessions in each of the largest failure modes.", ("mode",)),
}

Labels = tuple[str, ...]


class _Bounded:
    """Admits label sets up to a limit. One that is in stays in, so that no series jumps."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._admitted: set[Labels] = set()

    def admit(self, *values: str) -> Labels | None:
        labels = tuple(one_line(value, MAX_LABEL_CHARS) for value in values)
        if len(self._admitted) < self._limit:
            self._admitted.add(labels)
        return labels if labels in self._admitted else None


class Metrics:
    """Answers scrapes, from any thread."""

    def __init__(self, settings: Settings, worker: Worker) -> None:
        self.refused: Counter[int] = Counter()  # requests, by HTTP status or its like in gRPC
        self._store, self._worker = Store(settings.store_path(), settings), worker
        self._versions, self._tools = _Bounded(MAX_VERSIONS), _Bounded(MAX_TOOLS)
        self._scraping = threading.Lock()
        self._modes: dict[Labels, float] = {}
        self._modes_due = 0.0

    def render(self) -> bytes:
        """The page at /metrics."""
        with self._scraping:
            catch_up(self._store)
            if time.monotonic() >= self._modes_due:
                # Clustering can take long, and must never cost a scrape its totals.
                self._modes_due = float("inf")
                thread = threading.Thread(target=self._count_modes, daemon=True)
                thread.start()
                thread.join(MODES_WAIT_S)
            return generate_latest(self)

    def close(self) -> None:
        """Close the store."""
        self._store.close()

    def collect(self) -> Iterator[Metric]:
        """The families, as prometheus_client asks for them."""
        totals = self._totals()
        for name, (about, labels) in _TOTALS.items():
            family = GaugeMetricFamily(f"turnscope_{name}", about, labels=labels)
            for values, total in sorted(totals[name].items()):
                family.add_metric(values, round(total, 11))
            yield family
        spans = CounterMetricFamily(
            "turnscope_received_spans", "Spans received, repeats included.", labels=["result"]
        )
        spans.add_metric(["accepted"], self._worker.accepted_spans)
        spans.add_metric(["rejected"], self._worker.rejected_spans)
        yield spans
        refused = CounterMetricFamily(
            "turnscope_refused_requests", "Requests refused whole.", labels=["status"]
        )
        for status, count in sorted(self.refused.copy().items()):
            refused.add_metric([str(status)], count)
        yield refused

    def _totals(self) -> dict[str, dict[Labels, float]]:
        sums: dict[str, dict[Labels, float]] = {name: defaultdict(float) for name in _TOTALS}
        sums["failure_mode_sessions"] = self._modes
        for agent, version, outcome, sessions, totals in sidecar_queries.totals_by_outcome(
            self._store
        ):
            run = self._versions.admit(agent, version) or (OTHER, OTHER)
            for name in OUTCOMES:  # a series that began at 1 would hide the first failure
                if name != "unread" or name == outcome:
                    sums["sessions_total"][*run, name] += sessions if name == outcome else 0
            sums["turns_total"][run] += totals.turns
            sums["unpriced_turns_total"][run] += totals.unpriced_turns
            if totals.cost_usd is not None:
                sums["cost_usd_total"][run] += totals.cost_usd
            for kind in _TOKENS:
                if (tokens := getattr(totals, f"{kind}_tokens")) is not None:
                    sums["tokens_total"][*run, kind] += tokens
        for agent, version, tool, calls, errors in sidecar_queries.totals_by_tool(self._store):
            run = self._versions.admit(agent, version) or (OTHER, OTHER)
            labels = self._tools.admit(*run, tool) or (*run, OTHER)
            sums["tool_calls_total"][labels] += calls
            sums["tool_errors_total"][labels] += errors
        return sums

    def _count_modes(self) -> None:
        try:
            from turnscope.clustering import assign_modes
            from turnscope.store.modes.report import list_modes
            from turnscope.store.read.filters import Filters
            from turnscope.store.read.reader import Reader

            with Reader(self._store.path, self._store.settings) as reader:
                assign_modes(reader.store)
                modes = list_modes(reader, Filters(), with_trends=False)[:MAX_MODES]
            self._modes = {(str(mode.id),): mode.sessions for mode in modes}
        except Exception as error:
            warn_once("group failures into modes", error)
        self._modes_due = time.monotonic() + MODES_EVERY_S
