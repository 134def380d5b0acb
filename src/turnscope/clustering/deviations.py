"""Weighs the ways in which each run differs from the healthy runs that are nearest to it.

A deviation's weight is the log of a ratio: how likely a failed run is to do this, over how likely
a healthy one is. Both chances are read from the run's neighbours, and never from its own feedback.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnscope.clustering.checks import CHECKS, TraitCheck
from turnscope.clustering.crowd import Crowd, Jury, Pairs, values_at
from turnscope.clustering.feedback import is_past_the_bar
from turnscope.clustering.neighbours import Floats, Mask, Places
from turnscope.clustering.traits import GIVES_UP, LEAD_UP, USE_OF_A_TOOL, tools_of
from turnscope.records.deviations import CLEAR_WEIGHT, Deviation
from turnscope.store.modes.comparisons import ComparedRun, RunComparison

# What to do depends on the very request. How a tool is used does not, so more runs have a say.
_NARROW, _BROAD = 5, 2
_RARE = 0.34  # the most of the healthy neighbours that may do what is held against a run
_LEAST_AGREED_SHARE = 0.2  # of the runs, below which agreement may be an accident
_CHANCE_IF_FAILED = 0.35  # of any one deviation, before a failed neighbour is seen
_PRIOR_FAILED_RUNS = 2.0  # how many neighbours that guess counts as
_GIVING_UP_WEIGHT = 2.0
_CLEARED = 0.4  # a healthy run's chance of doing what only runs marked good have done
_NEAR_ENOUGH_TO_CLEAR = 0.5
_NEXT_DEVIATION_SHARE = 0.75  # each counts for this much of the one before, since they overlap
_PRIOR_ALIKE_RUNS = 0.3
_SKIPPED_READ_BONUS = 0.3  # as the reason that is given, since it explains a call's wrong values
_MOST_DEVIATIONS = 6

BAR = 1.4  # the score of a suspect, until there is enough feedback to learn from

_Found = dict[int, list[tuple[TraitCheck, Deviation]]]  # by run


def compare(runs: Sequence[ComparedRun], pool: int) -> list[RunComparison]:
    """Compare each run with its neighbours among the first `pool` of them."""
    crowd = Crowd(runs, pool)
    juries = juries_of(crowd)
    found, weights = deviations_in(crowd, juries)
    scores = scores_of(weights)
    is_suspicious = is_past_the_bar(crowd, juries[0], scores, scores > BAR)
    found |= _like_failed_runs(crowd, juries, is_suspicious & (scores == 0) & ~crowd.is_bad)
    # A run that did nothing that can be named is no suspect, however often its neighbours failed.
    is_bad = crowd.is_bad.tolist()
    return [
        RunComparison(_in_order_of_blame(found.get(run, []), is_bad[run]), is_past and run in found)
        for run, is_past in enumerate(is_suspicious.tolist())
    ]


def juries_of(crowd: Crowd) -> list[Jury]:
    """The neighbours that decide each check. The first is a narrow one."""
    narrow, broad = Jury(crowd, _NARROW), Jury(crowd, _BROAD)
    return [broad if check.trait in USE_OF_A_TOOL else narrow for check in CHECKS]


def deviations_in(crowd: Crowd, juries: Sequence[Jury]) -> tuple[_Found, Floats]:
    """Each run's deviations, and a row for each run with the weightiest of each check."""
    found: _Found = {}
    weights = np.zeros((len(crowd.peers), len(CHECKS)), np.float32)
    for column, (check, jury) in enumerate(zip(CHECKS, juries, strict=True)):
        pairs, exception_rate = _against_agreement(check, crowd, jury)
        for run, deviation in _deviations(check, crowd, jury, pairs, exception_rate, crowd.is_bad):
            found.setdefault(run, []).append((check, deviation))
            weights[run, column] = max(weights[run, column], deviation.weight)
    return found, weights


def scores_of(weights: Floats) -> Floats:
    """Each run's score, from its row of weights."""
    weightiest_first = -np.sort(-weights * (weights > CLEAR_WEIGHT))
    scores: Floats = weightiest_first @ _NEXT_DEVIATION_SHARE ** np.arange(weights.shape[1])
    return scores


def _like_failed_runs(crowd: Crowd, juries: Sequence[Jury], chosen: Mask) -> _Found:
    """For each chosen run, the act that goes most with failing, though healthy runs may vary."""
    found: _Found = {}
    for check, jury in zip(CHECKS, juries, strict=True) if chosen.any() else ():
        pairs = _candidates(check, crowd, jury)
        pairs = pairs.where(chosen[pairs.runs])
        no_exceptions = np.zeros(len(pairs.runs), np.float32)
        for run, deviation in _deviations(check, crowd, jury, pairs, no_exceptions, chosen):
            is_weightiest = run not in found or deviation.weight > found[run][0][1].weight
            is_clear = deviation.failed_alike and deviation.weight > CLEAR_WEIGHT
            if (is_clear or not deviation.healthy_alike) and is_weightiest:
                found[run] = [(check, deviation)]
    return found


def _in_order_of_blame(found: list[tuple[TraitCheck, Deviation]], is_bad: bool) -> list[Deviation]:
    """The weightiest first, except that a wrong write comes before all that followed from it."""
    deviations = sorted((it for _, it in found), key=lambda it: -it.weight)
    writes = [
        # A write that was only led up to oddly, or that most healthy runs make, may well be right.
        (check.trait in LEAD_UP or 2 * it.healthy_alike > it.healthy, it.turn, it.step)
        for check, it in found
        if it.step is not None
    ]
    if writes:
        may_be_right, *place = min(writes)
        its_own = [it for it in deviations if [it.turn, it.step] == place]
        first = max(its_own, key=lambda it: it.weight + _SKIPPED_READ_BONUS * (len(it.tools) > 1))
        if is_bad or not may_be_right or deviations[0].step is not None:
            deviations = [first, *(it for it in deviations if it is not first)]
    distinct: dict[tuple[str, int | None], Deviation] = {}
    for deviation in deviations:
        distinct.setdefault((deviation.act, deviation.turn), deviation)
    return list(distinct.values())[:_MOST_DEVIATIONS]


def _deviations(
    check: TraitCheck,
    crowd: Crowd,
    jury: Jury,
    pairs: Pairs,
    exception_rate: Floats,
    went_wrong: Mask,
) -> Iterator[tuple[int, Deviation]]:
    """Those of these pairs of a run and a trait that weigh enough to tell."""
    runs, peers = pairs.runs, crowd.peers[pairs.runs]
    could = crowd.has(peers, crowd.premises[check.side][pairs.traits, None])
    could &= crowd.have_a_say(check.peers, runs)
    if check.trait == "writes":
        could &= crowd.were_asked_alike(pairs) | crowd.is_bad[runs, None]
    alike = could & (crowd.has(peers, pairs.traits[:, None]) == (check.side == "has"))
    weights = _weigh(check, jury, runs, could, alike, exception_rate)

    near_healthy = jury.is_near[runs] & (jury.healthy[runs] > 0) & could
    near_failed = jury.is_near[runs] & (jury.bad[runs] > 0) & alike
    counts = [it.sum(axis=1) for it in (near_healthy, near_healthy & alike, near_failed)]
    # Once feedback says that a run went wrong, even a slight deviation says where to look.
    kept = weights > np.where(went_wrong[runs], 0, CLEAR_WEIGHT)
    if check.side == "lacks" and check.kind == "unusual_answer":
        kept &= near_healthy.any(axis=1)  # or it lacks only what other tasks need
    elif check.trait == "reads":  # where the healthy runs write, its look-ups are not the point
        kept &= near_healthy.any(axis=1) | ~(jury.is_near & (jury.healthy > 0))[runs].any(axis=1)
    if check.trait != GIVES_UP[0]:
        # One run that nobody has rated is no agreement, and may itself be the one that failed.
        is_rated = near_failed | (near_healthy & crowd.is_good[peers])
        least_healthy = np.where(crowd.is_bad[runs], 1, 2)
        kept &= (near_healthy.sum(axis=1) >= least_healthy) | is_rated.any(axis=1)
    arrays: list[NDArray[Any]] = [*pairs, weights, *counts]
    columns = [it[kept].tolist() for it in arrays]
    for run, column, weight, healthy, healthy_alike, failed_alike in zip(*columns, strict=True):
        trait = crowd.traits[column]
        turn, step = crowd.place(run, trait)
        deviation = Deviation(
            kind=check.kind,
            act=check.describe(trait, has_healthy_neighbours=healthy > 0),
            tools=tools_of(trait),
            turn=turn,
            step=step,
            weight=round(weight, 2),
            healthy=healthy,
            healthy_alike=healthy_alike,
            failed_alike=failed_alike,
            trait=trait if check.trait in USE_OF_A_TOOL else (),
        )
        yield run, deviation


def _candidates(check: TraitCheck, crowd: Crowd, jury: Jury) -> Pairs:
    """The runs that have a trait of this check, or lack one that most of their neighbours have."""
    is_of_check = crowd.heads == check.trait
    if check.side == "lacks":
        return jury.common.where(jury.is_lacking & is_of_check[jury.common.traits])
    return crowd.checked.where(is_of_check[crowd.checked.traits])


def _against_agreement(check: TraitCheck, crowd: Crowd, jury: Jury) -> tuple[Pairs, Floats]:
    """The candidates that go against what their neighbours agree on, and how often runs do that."""
    pairs = _candidates(check, crowd, jury)
    if check.least_chance * np.exp(CLEAR_WEIGHT) > _CHANCE_IF_FAILED:
        # Only feedback can give these any weight, so the rest need no look.
        pairs = pairs.where((crowd.is_bad | jury.bad.any(axis=1))[pairs.runs])
    if check.side == "has":
        could = values_at(jury.support, pairs.runs, crowd.premises["has"][pairs.traits])
        pairs = pairs.where(values_at(jury.support, *pairs) <= _RARE * could)
    agree, exception_rate = _agreement(check, crowd, jury, pairs)
    return pairs.where(agree), exception_rate[agree]


def _agreement(check: TraitCheck, crowd: Crowd, jury: Jury, pairs: Pairs) -> tuple[Mask, Floats]:
    """Whether each run's neighbours agree on the matter, and how far that can be trusted.

    The second is the share of all healthy runs that are exceptions to what their neighbours agree
    on. If it is high, as with a value picked at random, the agreement is an accident.
    """
    size = len(crowd.traits)
    if check.agreement:
        is_of_head, matters = crowd.heads == check.agreement, crowd.premises["lacks"]
    elif check.side == "lacks":
        is_of_head, matters = crowd.heads == check.trait, np.arange(size)
    else:
        return np.ones(len(pairs.runs), bool), np.zeros(len(pairs.runs), np.float32)
    is_relevant = is_of_head[jury.common.traits]
    common = jury.common.where(is_relevant)
    theirs, ours = matters[common.traits], matters[pairs.traits]
    agree = np.isin(pairs.runs * np.int64(size) + ours, common.runs * np.int64(size) + theirs)
    is_healthy = (crowd.is_good | crowd.is_unrated)[common.runs]
    exceptions = np.bincount(theirs, is_healthy & jury.is_lacking[is_relevant], size)
    rate = exceptions / (np.bincount(theirs, is_healthy, size) + 2)
    if check.agreement:  # a run that is alone in its choice is an exception too
        runs_with = crowd.table.sum(axis=0) * is_of_head
        alone = np.bincount(matters, runs_with == 1, size)
        all_runs = np.bincount(matters, runs_with, size).clip(min=1)
        rate = np.maximum(rate, alone / all_runs)
        # Among many runs that choose at random, a few have neighbours that happen to agree.
        agreed_share = np.bincount(theirs, minlength=size) / all_runs
        rate = np.maximum(rate, 1 - agreed_share / _LEAST_AGREED_SHARE)
    return agree, rate[ours].astype(np.float32)


def _weigh(
    check: TraitCheck, jury: Jury, runs: Places, could: Mask, alike: Mask, exception_rate: Floats
) -> Floats:
    def tally(weights: Floats) -> tuple[Floats, Floats]:
        return (weights[runs] * alike).sum(axis=1), (weights[runs] * could).sum(axis=1)

    bad_alike, bad = tally(jury.bad)
    if_failed = (bad_alike + _PRIOR_FAILED_RUNS * _CHANCE_IF_FAILED) / (bad + _PRIOR_FAILED_RUNS)
    healthy_alike, healthy = tally(jury.healthy)
    if_healthy = (healthy_alike + check.usual_chance) / (healthy + 1)
    # Squared, since many of the exceptions have failed unnoticed.
    if_healthy = if_healthy.clip(min=exception_rate**2).clip(min=check.least_chance)
    if check.trait == GIVES_UP[0]:
        if_healthy = np.minimum(if_healthy, if_failed / np.exp(_GIVING_UP_WEIGHT))
    # One very near run that did the same and was marked good is enough to clear the others.
    good_alike = (jury.good[runs] * alike * (jury.good[runs] >= _NEAR_ENOUGH_TO_CLEAR)).sum(axis=1)
    cleared = _CLEARED * good_alike / (good_alike + bad_alike + _PRIOR_ALIKE_RUNS)
    weights: Floats = np.log(if_failed / np.maximum(if_healthy, cleared))
    return weights
