"""Tells which of many patterns match a text, in few passes of RE2.

RE2 builds its automaton as it reads, and the cost of that grows with the square of what one pass
looks for. So a short hint takes part in the pass, and the full pattern is tried where it matched.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import re2

from turnscope.errors import TurnscopeError
from turnscope.lazy import lazy_property
from turnscope.patterns import re2_options

_NONE: frozenset[int] = frozenset()
_MAX_OUTCOMES = 1000


class Sieve:
    """Each number has a chain of patterns, and passes if the text matches them all.

    Chains that start alike share their next pass. Where one of `trusting` passes at once,
    the others are judged by their first pattern alone.
    """

    def __init__(self, chains: Mapping[int, Sequence[str]], trusting: Sequence[int] = ()) -> None:
        self._trusting = frozenset(trusting)
        self._rests: dict[str, dict[int, Sequence[str]]] = {}
        for number, (first, *rest) in chains.items():
            self._rests.setdefault(first, {})[number] = rest
        self._outcomes: dict[tuple[int, ...], tuple[frozenset[int], list[Sieve]]] = {}

    @lazy_property
    def _match(self) -> Callable[[bytes], list[int]]:
        return matcher(*self._rests)

    def passed(self, data: bytes) -> frozenset[int]:
        matched = self._match(data)
        if not matched:
            return _NONE
        passed, finer = self._outcomes.get(tuple(matched)) or self._outcome(matched)
        for sieve in finer:
            if more := sieve.passed(data):
                passed |= more
        return passed

    def _outcome(self, matched: list[int]) -> tuple[frozenset[int], list["Sieve"]]:
        """What has passed with these first patterns, and the sieves for what still may."""
        groups = [rests for place, rests in enumerate(self._rests.values()) if place in matched]
        passed = frozenset(number for rests in groups for number in rests if not rests[number])
        finer = []
        if passed & self._trusting:
            passed = passed.union(*groups)
        else:
            unfinished = ({number: it for number, it in rests.items() if it} for rests in groups)
            finer = [Sieve(chains) for chains in unfinished if chains]
        if len(self._outcomes) > _MAX_OUTCOMES:
            self._outcomes.clear()
        self._outcomes[tuple(matched)] = passed, finer
        return passed, finer


@lru_cache(maxsize=64)
def matcher(*patterns: str) -> Callable[[bytes], list[int]]:
    """A function that tells, in one pass, the places in `patterns` of those that match."""
    options = re2_options()
    # Real text needs a few MB of states. If they do not fit, RE2 builds them again and again.
    options.max_mem = 24 << 20
    patterns_set = re2.Set.SearchSet(options)
    # The last always matches, since RE2 reports a lack of memory as no match.
    for pattern in (*patterns, "^"):
        patterns_set.Add(pattern)
    patterns_set.Compile()
    match, last = patterns_set.Match, len(patterns)

    def matching(data: bytes) -> list[int]:
        matched: list[int] | None = match(data)
        if matched is None:
            raise TurnscopeError("the patterns need more memory than RE2 has")
        matched.remove(last)
        return matched

    return matching
