"""A batch of runs as tables: what each did, and what its neighbours say of that."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from turnscope.clustering.checks import Peers
from turnscope.clustering.neighbours import (
    Floats,
    Mask,
    Places,
    Wordings,
    nearest,
    table_of,
    table_of_hashes,
)
from turnscope.clustering.traits import (
    CALL,
    GIVES_UP,
    STUCK,
    CallPlace,
    Trait,
    premise_of,
    traits_of,
)
from turnscope.detectors.features import behaviour_of, small_hash, wording_of, words_of
from turnscope.store.modes.comparisons import ComparedRun
from turnscope.turns.writes import name_words

_AGREEMENT = 0.5  # more than this share of the neighbours must do the same
# A run with no feedback may have failed unnoticed, so it says less where others have feedback.
_UNRATED_AMONG_RATED = 0.1
_MOST_UNRATED = 6.0  # in all, so that a little feedback can outweigh any number of them
_LEAST_UNRATED = 0.25  # or the many runs of other tasks would outvote the few of its own
_DIGIT = re.compile(r"\d")
_ACTS = ("writes", "reads", "reads first")  # the traits that a request's words may foretell
_NEAR = 0.1  # the weight from which a neighbour is counted in a reason


class Pairs(NamedTuple):
    """Pairs of a run and a trait, as two arrays of their places."""

    runs: Places
    traits: Places

    def where(self, chosen: Mask) -> "Pairs":
        return Pairs(self.runs[chosen], self.traits[chosen])


class Crowd:
    """The runs' traits and feedback, and their neighbours among the first `pool` of them."""

    def __init__(self, runs: Sequence[ComparedRun], pool: int) -> None:
        self.pool, self._runs = pool, runs
        # Only tuples of numbers are kept of each run, which the garbage collector need not walk.
        columns: dict[Trait, int] = {}
        rows, words, ids, is_checked = [], [], [], list[bool]()
        for run in runs:
            behaviour = behaviour_of(run.features)
            traits = traits_of(behaviour)
            rows.append(tuple([columns.setdefault(it, len(columns)) for it in traits]))
            is_checked += [place is not None for place in traits.values()]
            its_words, its_ids = wording_of(run.request, behaviour)
            words.append(its_words)
            ids.append(its_ids)
        self._tabulate(columns, rows, np.array(is_checked))
        self.is_good: Mask = np.array([run.feedback_ok == 1 for run in runs])
        self.is_bad: Mask = np.array([run.feedback_ok == 0 for run in runs])
        has_failed = np.array([run.outcome == "failed" for run in runs])
        gave_up = self.table[:, np.isin(self.heads, (GIVES_UP[0], STUCK))].sum(axis=1) > 0
        self.is_unrated: Mask = ~(self.is_good | has_failed | gave_up)
        self._was_given_id: Mask = np.array([bool(_DIGIT.search(run.request)) for run in runs])
        acts = self.table[:pool][:, np.isin(self.heads, _ACTS)]
        self.wordings = Wordings(words, ids, acts)
        neighbours = nearest(self.wordings, self.is_good | self.is_bad)
        self.peers, self.likeness, self.same_subject, self._same_words = neighbours

    def _tabulate(
        self, columns: dict[Trait, int], rows: Sequence[Sequence[int]], is_checked: Mask
    ) -> None:
        self.traits = list(columns)
        self.heads = np.array([trait[0] for trait in columns])
        self.premises = {
            side: np.array([columns.get(premise_of(it, side), 0) for it in columns])
            for side in ("has", "lacks")
        }
        self.table = table_of(rows, len(columns))
        entries = self.table.tocoo()
        self.checked = Pairs(entries.row, entries.col).where(is_checked)
        self.table.sort_indices()

    def answers(self) -> tuple[csr_array, csr_array]:
        """The figures in each run's answer, and its first words."""
        notes = [behaviour_of(run.features) for run in self._runs]
        figures = table_of_hashes([it.figures for it in notes])
        return figures, table_of_hashes([it.answer_words for it in notes])

    def have_a_say(self, which: Peers, runs: Places) -> Mask:
        """For each of these runs, which of its neighbours are of this sort."""
        peers = self.peers[runs]
        if which == "all":
            return np.ones(peers.shape, bool)
        if which == "same ids":
            return self.same_subject[runs]
        if which == "as well informed":
            return self._was_given_id[runs, None] | ~self._was_given_id[peers]
        twins = self._same_words[runs]
        for row, column in zip(*twins.nonzero(), strict=True):
            run, peer = self._runs[runs[row]], self._runs[peers[row, column]]
            twins[row, column] = _given_ids(run.request) == _given_ids(peer.request)
        if which == "twins":
            return twins
        # Where one wording leads to many customers' records, a question may well be needed.
        about_others = (self._same_words & ~self.same_subject)[peers].sum(axis=2)
        twins &= self.same_subject[runs] & (2 * about_others < self._same_words[peers].sum(axis=2))
        uses = self.table[:, self.heads == "uses"]
        shared = np.take_along_axis((uses[runs] @ uses[: self.pool].T).toarray(), peers, axis=1)
        did_more: Mask = twins & (uses.sum(axis=1)[peers] > shared)
        return did_more

    def were_asked_alike(self, pairs: Pairs) -> Mask:
        """For pairs of a run and a write, the neighbours that agree with it on having the verb.

        "Delete the largest file" is much like "find the largest file" in all of its other words.
        """
        tools = [self.traits[it][1] for it in pairs.traits.tolist()]
        verbs = np.array([_verb_hash(tool) for tool in tools], np.intp)
        own = values_at(self.wordings.words, pairs.runs, verbs) > 0
        theirs = values_at(self.wordings.words, self.peers[pairs.runs], verbs[:, None]) > 0
        alike: Mask = theirs == own[:, None]
        return alike

    def made_same_writes(self) -> Mask:
        """Whether each run's neighbours made the very same writes as it, with the same values."""
        calls = self.table[:, self.heads == CALL]
        numbers: dict[bytes, int] = {}
        rows = np.split(calls.indices, calls.indptr[1:-1])
        effects = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
        same: Mask = effects[self.peers] == effects[:, None]
        return same

    def has(self, runs: Places, traits: Places) -> Mask:
        """Whether each of these runs has each of these traits."""
        return values_at(self.table, runs, traits) > 0

    def place(self, run: int, trait: Trait) -> CallPlace:
        """What is missing is blamed on the write that went without it, or else on the last turn."""
        last_turn, places = _places(self._runs[run].features)
        write = places.get(("writes", *trait[1:2], 1)) if trait[0] != "writes" else None
        return places.get(trait) or write or (last_turn, None)


@lru_cache(maxsize=4096)
def _verb_hash(tool: str) -> int:
    return small_hash(next(iter(name_words(tool) or words_of(tool)), ""))


@lru_cache(maxsize=4096)
def _given_ids(request: str) -> frozenset[str]:
    return frozenset(word for word in words_of(request) if not word.isalpha())


@lru_cache(maxsize=4096)
def _places(features: str) -> tuple[int | None, dict[Trait, CallPlace | None]]:
    behaviour = behaviour_of(features)
    return behaviour.last_turn, traits_of(behaviour)


class Jury:
    """How far each run's neighbours speak for the healthy and the failed, and what they agree on.

    The higher `steepness` is, the more only the very nearest count.
    """

    def __init__(self, crowd: Crowd, steepness: float) -> None:
        weights, peers = crowd.likeness**steepness, crowd.peers
        self.is_near: Mask = weights >= _NEAR
        self.good: Floats = weights * crowd.is_good[peers]
        self.bad: Floats = weights * crowd.is_bad[peers]
        rated_share = (self.good + self.bad).sum(axis=1) / (weights.sum(axis=1) + 1e-9)
        unrated = weights * crowd.is_unrated[peers] * (weights >= _LEAST_UNRATED)
        trust = np.maximum((1 - rated_share) ** 2, _UNRATED_AMONG_RATED)
        trust = np.minimum(trust, _MOST_UNRATED / (unrated.sum(axis=1) + 1e-9))
        self.healthy: Floats = self.good + trust[:, None] * unrated

        count, width = peers.shape
        rows = self.healthy.ravel(), peers.ravel(), np.arange(count + 1) * width
        by_neighbour = csr_array(rows, (count, crowd.pool), copy=True)
        by_neighbour.eliminate_zeros()
        # For each run and trait, the weight of the run's healthy neighbours that have the trait.
        self.support = by_neighbour @ crowd.table[: crowd.pool]
        self.support.sort_indices()
        entries = self.support.tocoo()
        premises = crowd.premises["lacks"][entries.col]
        is_common = entries.data > _AGREEMENT * values_at(self.support, entries.row, premises)
        common = Pairs(entries.row, entries.col).where(is_common)
        # The traits that they agree on and that the run could have, and which of those it lacks.
        self.common = common.where(crowd.has(common.runs, premises[is_common]))
        self.is_lacking: Mask = ~crowd.has(*self.common)


def values_at(table: csr_array, rows: Places, columns: Places) -> Floats:
    """The table's values at these rows and columns, in their shape."""
    rows, columns = np.broadcast_arrays(rows, columns)
    if not rows.size:
        return np.zeros(rows.shape, np.float32)
    values: Floats = np.asarray(table[rows.ravel(), columns.ravel()]).reshape(rows.shape)
    return values
