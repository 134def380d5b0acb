"""Differences between two groups, each with a confidence interval."""

import math
import operator
from typing import Literal

from msgspec import Struct
from scipy import special  # `stats` takes half a second longer to load

from turnscope.store.read.samples import Moments

# With fewer sessions than this in a group, a mean is too far from normal for its interval.
MIN_SESSIONS = 10

Verdict = Literal["better", "worse", "inconclusive", "too little data"]


class Difference(Struct):
    """B less A. The verdict is better or worse only if the interval leaves out zero."""

    a: float | None
    b: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: Verdict = "too little data"

    @property
    def is_real(self) -> bool:
        return self.verdict in ("better", "worse")


def of_shares(
    a: tuple[int, int], b: tuple[int, int], alpha: float, higher_is_better: bool = False
) -> Difference:
    """Compare two (hits, sessions) by Newcombe's method, from exact (Clopper-Pearson) intervals.

    Wilson's are too narrow for one or two hits, and would call a rare mode in a small group real.
    """
    if not (a[1] and b[1]):
        return Difference(a[0] / a[1] if a[1] else None, b[0] / b[1] if b[1] else None)
    share_a, share_b = a[0] / a[1], b[0] / b[1]
    (low_a, high_a), (low_b, high_b) = (_exact_interval(*it, alpha) for it in (a, b))
    below = math.hypot(share_b - low_b, high_a - share_a)
    above = math.hypot(high_b - share_b, share_a - low_a)
    found = _difference(share_a, share_b, below, above, higher_is_better)
    if not found.is_real and min(a[1], b[1]) < MIN_SESSIONS:
        found.verdict = "too little data"
    return found


def _exact_interval(hits: int, size: int, alpha: float) -> tuple[float, float]:
    """As `stats.binomtest` gives it, which searches for each end and takes a millisecond."""
    low = special.betaincinv(hits, size - hits + 1, alpha / 2) if hits else 0
    high = special.betaincinv(hits + 1, size - hits, 1 - alpha / 2) if hits < size else 1
    return float(low), float(high)


def of_ratios(a: Moments, b: Moments, alpha: float) -> Difference:
    """Compare two means, or two ratios of sums, of which lower is better.

    The session is the unit, since the calls of one session fail together. Costs and latencies
    are skewed, so a small group's own variance misleads: the interval is the wider of Welch's
    and the one from the variance of both groups together.
    """
    ratio_a, ratio_b = a.ratio, b.ratio
    if ratio_a is None or ratio_b is None:
        return Difference(ratio_a, ratio_b)
    if min(a.sessions, b.sessions) < MIN_SESSIONS:
        return Difference(ratio_a, ratio_b, _rounded(ratio_b - ratio_a))
    both = Moments._make(map(operator.add, a, b))
    apart = _variance(a) / a.sessions + _variance(b) / b.sessions
    together = _variance(both) * (1 / a.sessions + 1 / b.sessions)
    freedom = min(a.sessions, b.sessions) - 1
    half = -float(special.stdtrit(freedom, alpha / 2)) * math.sqrt(max(apart, together))
    half = max(half, 1e-6 * max(ratio_a, ratio_b))  # past the noise of adding floats
    return _difference(ratio_a, ratio_b, half, half, higher_is_better=False)


def _variance(of: Moments) -> float:
    """Of one session's pull on the ratio, by the delta method."""
    ratio = of.y / of.x
    squares = max(0.0, of.yy - 2 * ratio * of.xy + ratio**2 * of.xx)
    return squares / (of.sessions - 1) / (of.x / of.sessions) ** 2


def _difference(
    a: float, b: float, below: float, above: float, higher_is_better: bool
) -> Difference:
    low, high = b - a - below, b - a + above
    verdict: Verdict = "inconclusive"
    if low > 0 or high < 0:
        verdict = "better" if (low > 0) == higher_is_better else "worse"
    return Difference(a, b, _rounded(b - a), _rounded(low), _rounded(high), verdict)


def _rounded(value: float) -> float:
    return round(float(value), 12)
