"""Fits the numbers that weigh deviations: each check's `usual_chance`, and the bar.

It starts with every check alike, and takes the best single step until none gains enough. Each
domain counts the same, however many runs it has. `benchmarks.blame` runs it.
"""

from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from turnscope.clustering import deviations
from turnscope.clustering.checks import CHECKS
from turnscope.clustering.crowd import Crowd
from turnscope.store import Store
from turnscope.store.modes.comparisons import select_runs

CHANCES = (0.2, 0.3, 0.4, 0.6, 0.8)
BARS = (1.2, 1.4, 1.6, 1.8, 2.0)
FALSE_ALARM_COST = 4  # in failures found
LEAST_GAIN = 0.004  # in the mean share of failures found, so that a run or two moves nothing


class Fit(NamedTuple):
    chances: tuple[float, ...]  # for each check
    bar: float

    @contextmanager
    def in_use(self):
        checks = [it._replace(usual_chance=n) for it, n in zip(CHECKS, self.chances, strict=True)]
        with patch.multiple(deviations, CHECKS=checks, BAR=self.bar):
            yield

    def steps(self):
        yield from (self._replace(bar=bar) for bar in BARS)
        for place in range(len(CHECKS)):
            before, after = self.chances[:place], self.chances[place + 1 :]
            yield from (self._replace(chances=(*before, it, *after)) for it in CHANCES)


class Weighings:
    """A domain's runs with no feedback, weighed by each check at each of the chances."""

    def __init__(self, domain):
        with Store(domain.path) as store, store.database.reading() as db:
            runs = select_runs(db, "1 ORDER BY key")
            names = dict(db.execute("SELECT key, external_id FROM session"))
        crowd = Crowd(runs, len(runs))
        juries = deviations.juries_of(crowd)
        self._weights = {}
        for chance in CHANCES:
            with Fit((chance,) * len(CHECKS), 0).in_use():
                self._weights[chance] = deviations.deviations_in(crowd, juries)[1].T
        self._passed = np.array([domain.success[names[run.key]] for run in runs])
        self._has_failed = np.array([run.outcome == "failed" for run in runs])

    def worth(self, fit):
        weights = np.column_stack([self._weights[it][n] for n, it in enumerate(fit.chances)])
        flagged = self._has_failed | (deviations.scores_of(weights) > fit.bar)
        return flagged[~self._passed].mean() - FALSE_ALARM_COST * flagged[self._passed].mean()


def fitted(domains):
    """The fit for these domains' `Weighings`."""

    def worth(fit):
        return np.mean([domain.worth(fit) for domain in domains])

    fit = Fit((CHANCES[len(CHANCES) // 2],) * len(CHECKS), BARS[len(BARS) // 2])
    while worth(best := max(fit.steps(), key=worth)) > worth(fit) + LEAST_GAIN:
        fit = best
    return fit
