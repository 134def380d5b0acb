"""Tells which of many patterns match a text, in few passes of RE2.

RE2 builds its automaton as it reads, and the cost of that grows with the square of what one pass
looks for. So a short hint takes part in the pass, and the full pattern is tried where it matched.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import re2

from turnscope.errors import TurnscopeError
from turnscope.lazy import lazy_property
from turnscope.patterns import re2_options

Labels: TypeAlias = frozenset[Hashable]

_MAX_OUTCOMES = 1000
_NO_LABELS: Labels = frozenset()


class Sieve:
    """Each label has a chain of patterns, and passes if the text matches them all.

    Chains that start alike share their next pass. `trusted` gets the labels that pass at once,
    and names those for which the first pattern will then do.
    """

    def __init__(
        self,
        chains: Mapping[Hashable, Sequence[str]],
        trusted: Callable[[Labels], Collection[Hashable]] = lambda passed: (),
    ) -> None:
        self._trusted = trusted
        self._rests: dict[str, dict[Hashable, Sequence[str]]] = {}
        for label, (first, *rest) in chains.items():
            self._rests.setdefault(first, {})[label] = rest
        self._groups = [*self._rests.values(), {}]  # for each pattern of the set
        self._outcomes: dict[frozenset[int], tuple[Labels, list[Sieve]]] = {}

    @lazy_property
    def _set(self) -> Any:
        return _pattern_set(tuple(self._rests))

    def passed(self, data: bytes) -> Labels:
        places = self._set.Match(data) or _out_of_memory()
        if len(places) == 1:  # only the pattern that always matches
            return _NO_LABELS
        matched = frozenset(places)
        passed, finer = self._outcomes.get(matched) or self._outcome(matched)
        for sieve in finer:
            if more := sieve.passed(data):
                passed |= more
        return passed

    def _outcome(self, matched: frozenset[int]) -> tuple[Labels, list["Sieve"]]:
        """What has passed with these first patterns, and the sieves for what still may."""
        groups = [self._groups[place] for place in matched]
        passed = frozenset(label for rests in groups for label in rests if not rests[label])
        trusted = self._trusted(passed)
        passed |= {label for rests in groups for label in rests if label in trusted}
        finer = [
            _shared(unfinished)
            for rests in groups
            if (unfinished := tuple((it, tuple(rests[it])) for it in rests if it not in passed))
        ]
        if len(self._outcomes) > _MAX_OUTCOMES:
            self._outcomes.clear()
        self._outcomes[matched] = passed, finer
        return passed, finer


@lru_cache(maxsize=64)
def _shared(chains: tuple[tuple[Hashable, Sequence[str]], ...]) -> Sieve:
    return Sieve(dict(chains))


def matching(text: str, patterns: tuple[str, ...]) -> list[int]:
    """The places in `patterns` of those that match, found in one pass."""
    matched: list[int] = _pattern_set(patterns).Match(text.encode()) or _out_of_memory()
    matched.remove(len(patterns))
    return matched


@lru_cache(maxsize=64)
def _pattern_set(patterns: tuple[str, ...]) -> Any:
    options = re2_options()
    # Real text needs a few MB of states. If they do not fit, RE2 builds them again and again.
    options.max_mem = 24 << 20
    pattern_set = re2.Set.SearchSet(options)
    # The last always matches, since RE2 reports a lack of memory as no match.
    for pattern in (*patterns, "^"):
        pattern_set.Add(pattern)
    pattern_set.Compile()
    return pattern_set


def _out_of_memory() -> NoReturn:
    raise TurnscopeError("the patterns need more memory than RE2 has")
