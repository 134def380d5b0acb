"""Finds, for each run, the runs that were asked most nearly the same thing."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from turnscope.clustering.vocabulary import SMALL_TALK
from turnscope.detectors.features import small_hash

Floats = NDArray[np.float32]
Places = NDArray[np.intp]
Mask = NDArray[np.bool_]

HASHES = 1 << 16
NEIGHBOURS = 30  # with feedback, and as many without, so that a crowd never hides the few
CHUNK = 1_000  # runs at a time, to bound the memory of their similarities
# Sharing ids, such as a customer's, brings runs nearer, but only if their words are alike too.
_ID_SHARE = 0.6
_USUAL_SHARE = 0.03  # of the variance in what is done, that a word explains
_PRIOR_RUNS = 5  # how many runs that guess counts as
_LEAST_SHARE = 0.01
_SAME_SUBJECT = 0.2  # the cosine of two runs' ids
_SAME_WORDS = 0.9  # and of their words
# Likeness is measured against that of the second nearest, so that one twin does not hide the rest.
_REFERENCE_RANK = 2
_LEAST_REFERENCE = 0.25  # so that a run which is like no other has no neighbours to speak of
_TIE = 0.001  # likenesses that differ by less are as good as the same
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_SMALL_TALK_HASHES = [small_hash(word) for word in SMALL_TALK]


class Neighbours(NamedTuple):
    """A row for each run: its neighbours' places among the runs, and their likeness from 0 to 1."""

    places: Places
    likeness: Floats
    same_subject: Mask  # false where both runs have ids, and few of them are the same
    same_words: Mask


def table_of(rows: Sequence[Collection[int]], columns: int) -> csr_array:
    """A sparse table with a 1 in each of a row's columns."""
    starts = np.cumsum([0, *map(len, rows)])
    indices = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    return csr_array((np.ones(len(indices), np.float32), indices, starts), (len(rows), columns))


def table_of_hashes(rows: Sequence[bytes]) -> csr_array:
    """The same, for hashes as a session's notes pack them. A row may have one twice."""
    starts = np.cumsum([0, *map(len, rows)]) // 2
    indices = np.frombuffer(b"".join(rows), "<u2").astype(np.int32)
    table = csr_array((np.ones(len(indices), np.float32), indices, starts), (len(rows), HASHES))
    table.sum_duplicates()
    table.data[:] = 1
    return table


def _without_small_talk(table: csr_array) -> csr_array:
    """In place. A run that has nothing else keeps it."""
    says_something = np.ones(HASHES, np.float32)
    says_something[_SMALL_TALK_HASHES] = 0
    has_nothing_else = np.repeat(table @ says_something == 0, np.diff(table.indptr))
    table.data = says_something[table.indices] + has_nothing_else
    table.eliminate_zeros()
    return table


class Wordings:
    """What each run was asked, as weighted words and ids. The pool's `acts` weigh the words."""

    def __init__(self, words: Sequence[bytes], ids: Sequence[bytes], acts: csr_array) -> None:
        self.pool = pool = acts.shape[0]
        word_table, id_table = _without_small_talk(table_of_hashes(words)), table_of_hashes(ids)
        weights = rarity(word_table[:pool]) * _bearing(word_table[:pool], acts)
        self.words = weighted(word_table, weights)
        self.ids = weighted(id_table, rarity(id_table[:pool]))

    def cosines(self, runs: Places, others: Places) -> tuple[Floats, Floats]:
        """Of each run with each of the others: by their words, and by their ids."""
        words, ids = ((it[runs] @ it[others].T).toarray() for it in (self.words, self.ids))
        return words, ids

    def likeness(self, runs: Places, others: Places) -> Floats:
        """Of each run with each of the others, from 0 to 1."""
        return _likeness(*self.cosines(runs, others))


def _likeness(shared_words: Floats, shared_ids: Floats) -> Floats:
    return shared_words * (1 - _ID_SHARE + _ID_SHARE * shared_ids)


def nearest(wordings: Wordings, has_feedback: Mask) -> Neighbours:
    """Each run's neighbours in the pool, which is the first of the runs."""
    runs = np.arange(len(has_feedback))
    pool = runs[: wordings.pool]
    groups = [pool[has_feedback[pool]], pool[~has_feedback[pool]]]
    has_ids = np.diff(wordings.ids.indptr) > 0
    places, likenesses, same_subject, same_words = [], [], [], []
    for first in range(0, len(runs), CHUNK):
        chunk, own = runs[first : first + CHUNK], pool[first : first + CHUNK]
        shared_words, shared_ids = wordings.cosines(chunk, pool)
        likeness = _likeness(shared_words, shared_ids)
        likeness[own - first, own] = 0
        best = np.hstack([_best(likeness, group) for group in groups])
        places.append(best)
        likenesses.append(np.take_along_axis(likeness, best, axis=1))
        share_ids = np.take_along_axis(shared_ids, best, axis=1) > _SAME_SUBJECT
        same_subject.append(share_ids | ~has_ids[best] | ~has_ids[chunk, None])
        same_words.append(np.take_along_axis(shared_words, best, axis=1) > _SAME_WORDS)
    relative = _relative(np.vstack(likenesses))
    return Neighbours(np.vstack(places), relative, np.vstack(same_subject), np.vstack(same_words))


def rarity(pool: csr_array) -> Floats:
    """For each hash, a weight that is higher the fewer runs have it."""
    weights: Floats = np.sqrt(1 + np.log((1 + pool.shape[0]) / (1 + pool.sum(axis=0))))
    return weights


def _bearing(pool: csr_array, acts: csr_array) -> Floats:
    """For each word, how much it tells of what the agent will do: "refund" much, "today" little.

    It is the cube root of the share of the variance in the acts that the word explains.
    """
    runs_with = pool.sum(axis=0)
    usual = acts.sum(axis=0) / acts.shape[0]
    variance = max(float(usual @ (1 - usual)), 1e-9)
    together, runs = (pool.T @ acts).tocsr(), runs_with.clip(min=1)
    shift = together.power(2).sum(axis=1) / runs**2 - 2 * (together @ usual) / runs + usual @ usual
    # Chance alone gives a word of n runs a share of 1/n. One run's own word foretells nothing.
    explained = (runs_with * shift / variance - 1).clip(min=0) * (runs_with > 1)
    share = (explained + _PRIOR_RUNS * _USUAL_SHARE) / (runs_with + _PRIOR_RUNS)
    bearing: Floats = np.cbrt(share.clip(_LEAST_SHARE, 1))
    return bearing


def weighted(table: csr_array, weights: Floats) -> csr_array:
    """Give each entry its column's weight, in place, and each row the length 1."""
    table.data = weights[table.indices].astype(np.float32)
    return to_unit_rows(table)


def to_unit_rows(table: csr_array) -> csr_array:
    """Scale each row to length 1, in place, so that the product of two is their cosine."""
    lengths = np.sqrt(table.power(2).sum(axis=1))
    table.data /= np.repeat(lengths, np.diff(table.indptr))
    return table


def _best(likeness: Floats, group: Places) -> Places:
    if len(group) <= NEIGHBOURS:
        return np.broadcast_to(group, (len(likeness), len(group)))
    # NumPy breaks ties differently on each processor. This takes them evenly from the whole pool.
    tie_breaks = (group * _GOLDEN_RATIO % 1 * _TIE).astype(np.float32)
    ranked = np.argpartition(tie_breaks - likeness[:, group], NEIGHBOURS, axis=1)
    best: Places = group[ranked[:, :NEIGHBOURS]]
    return best


def _relative(likeness: Floats) -> Floats:
    rank = min(_REFERENCE_RANK, likeness.shape[1])
    reference = np.sort(likeness, axis=1)[:, [-rank]].clip(min=_LEAST_REFERENCE)
    relative: Floats = np.minimum(likeness / reference, 1)
    return relative
