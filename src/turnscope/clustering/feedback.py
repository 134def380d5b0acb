"""Learns from feedback which runs are likely to have failed.

A run's deviations give a first guess. Kernel ridge regression corrects it by the errors of that
guess on the rated runs which acted alike, above all those that were also asked alike. A logistic
regression then weighs that against the marks of the neighbours that made the very same writes,
which say all for an agent that has one right outcome, and little for one that has many.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from turnscope.clustering.crowd import Crowd, Jury
from turnscope.clustering.neighbours import CHUNK, Floats, Mask, Places, rarity, weighted
from turnscope.clustering.traits import ASPECTS

_CHANCE_PER_POINT = 0.2  # of a run's score, as the first guess
_HIGHEST_SCORE = 4.0
_MOST_RATED = 1_000  # the latest; the time is cubic in this
_NOISE = 0.15  # how far two runs that are the same may differ in their feedback
_ACROSS_TASKS = 0.5  # what a run with another request counts for, where a like one adds 1
_HALF_SURE = 0.5  # the weight of neighbours that says half of what any number of them can
_TRUST_IN_FEEDBACK = 3.0  # the inverse of the regression's penalty

_FALSE_ALARMS = 0.025  # the share of the good runs that are above the bar
_LEAST_CHANCE = 0.3
_LEAST_GOOD_RUNS, _LEAST_BAD_RUNS = 25, 10
_LEAST_FOUND = 0.15  # of the bad runs, or the feedback has little to do with what the runs did


def is_past_the_bar(crowd: Crowd, jury: Jury, scores: Floats, by_score: Mask) -> Mask:
    """By the chance of failure where there is feedback to learn it from, and else `by_score`."""
    # Feedback on suspects alone says nothing of the ordinary runs.
    ordinary_good = (crowd.is_good & ~by_score)[: crowd.pool].sum()
    if ordinary_good < _LEAST_GOOD_RUNS or crowd.is_bad[: crowd.pool].sum() < _LEAST_BAD_RUNS:
        return by_score
    from sklearn.linear_model import LogisticRegression  # slow to load

    signs = np.column_stack([_chances_by_acts(crowd, scores), *_marks_nearby(crowd, jury)])
    rated = crowd.is_good | crowd.is_bad
    # The same as the parameter C, which newer releases of scikit-learn warn of.
    trust = np.full(rated.sum(), _TRUST_IN_FEEDBACK)
    model = LogisticRegression().fit(signs[rated], crowd.is_bad[rated], sample_weight=trust)
    chances = model.predict_proba(signs)[:, 1]
    # By this method, new good runs pass the bar as often as that, however few it was set on.
    quantile = np.quantile(chances[crowd.is_good], 1 - _FALSE_ALARMS, method="weibull")
    bar = max(float(quantile), _LEAST_CHANCE)
    if np.mean(chances[crowd.is_bad] > bar) < _LEAST_FOUND:
        return by_score
    has_rated_neighbour = (jury.is_near & (jury.good + jury.bad > 0)).any(axis=1)
    return np.where(has_rated_neighbour, chances > bar, by_score)


def _marks_nearby(crowd: Crowd, jury: Jury) -> list[Floats]:
    """How surely good runs wrote the same, only good runs wrote otherwise, and so on."""
    same = crowd.made_same_writes()

    def sureness(weights: Floats) -> Floats:
        total: Floats = (weights * crowd.same_subject).sum(axis=1)
        return total / (total + _HALF_SURE)

    like_good, like_bad = sureness(jury.good * same), sureness(jury.bad * same)
    unlike_good = sureness(jury.good * ~same) * (1 - like_good)
    return [like_good, like_bad, unlike_good, sureness(jury.bad) - sureness(jury.good)]


def _chances_by_acts(crowd: Crowd, scores: Floats) -> Floats:
    """Each run's chance, found without its own feedback."""
    rated = np.flatnonzero((crowd.is_good | crowd.is_bad)[: crowd.pool])[-_MOST_RATED:]
    acts = _acts(crowd)
    rated_acts = acts[rated].T.tocsr()

    def kernel(runs: Places) -> Floats:
        acted_alike = (acts[runs] @ rated_acts).toarray()
        asked_alike = crowd.wordings.likeness(runs, rated)
        alike: Floats = acted_alike**2 * (_ACROSS_TASKS + asked_alike)
        return alike

    chances: Floats = _CHANCE_PER_POINT * scores.clip(max=_HIGHEST_SCORE)
    chances += np.mean(crowd.is_bad[rated] - chances[rated])
    inverse = np.linalg.inv(kernel(rated) + _NOISE * np.eye(len(rated)))
    corrections = inverse @ (crowd.is_bad[rated] - chances[rated])
    others = np.setdiff1d(np.arange(len(scores)), rated)
    for first in range(0, len(others), CHUNK):
        chunk = others[first : first + CHUNK]
        chances[chunk] += kernel(chunk) @ corrections
    # This is what a fit without that one run would give it.
    chances[rated] = crowd.is_bad[rated] - corrections / inverse.diagonal()
    return chances


def _acts(crowd: Crowd) -> csr_array:
    """A row for each run. The product of two is the mean of their cosines in each aspect."""
    tables = [crowd.table[:, np.isin(crowd.heads, heads)] for heads in ASPECTS]
    aspects = []
    for table in (*tables, *crowd.answers()):
        # Two runs that both wrote nothing are alike in that.
        is_blank = csr_array(np.diff(table.indptr)[:, None] == 0, dtype=np.float32)
        aspect = hstack([table, is_blank], format="csr")
        aspects.append(weighted(aspect, rarity(aspect[: crowd.pool])))
    return hstack(aspects, format="csr") / np.float32(np.sqrt(len(aspects)))
