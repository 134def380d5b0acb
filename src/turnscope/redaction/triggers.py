"""Tells which rules could match a text. Most texts stop here."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from turnscope.redaction.escapes import ESCAPE_TRIGGER, LOOK_ALIKES
from turnscope.redaction.rules import RULES, Rule
from turnscope.redaction.sieve import Labels, Sieve


class Plan(Struct, frozen=True, gc=False):
    """What is worth doing with one text."""

    rules: tuple[Rule, ...] = ()
    has_names: bool = False
    has_escapes: bool = False
    has_look_alikes: bool = False
    has_markers: bool = False
    reads_layers: bool = False  # it finds values that can hold backslashes of their own
    signs: Labels = frozenset()  # of what only a whole text gives away


NOTHING = Plan()
_SHORT_CHARS = 48


class Triggers:
    """`signs` has the patterns that must all match for each of a plan's signs."""

    def __init__(
        self,
        names: str,
        markers: str,
        user_rules: Sequence[Rule],
        signs: Mapping[str, Sequence[str]],
    ) -> None:
        self._rules = (*user_rules, *RULES)
        self._signs = frozenset(signs)
        chains: dict[Hashable, Sequence[str]] = {
            "names": [names],
            "escapes": [ESCAPE_TRIGGER],
            "look-alikes": [LOOK_ALIKES],
            "markers": [markers],
        }
        chains.update(signs.items())
        for place, rule in enumerate(self._rules):
            chains[place] = [it for it in (rule.hint, rule.trigger, rule.cues) if it is not None]
        # The two share their first pass, and so the states that RE2 has built for it.
        self._in_whole = Sieve(chains, self._waiting)
        self._in_part = Sieve(chains, lambda passed: {*self._waiting(passed), *signs})
        self._plan_of = lru_cache(maxsize=1024)(self._new_plan)
        # The keys of data, and many of its values, come again in each record.
        self._short_plan = lru_cache(maxsize=1024)(self._part_plan)

    def whole_plan(self, text: str) -> Plan:
        passed = self._in_whole.passed(text.encode())
        return self._plan_of(passed, True) if passed else NOTHING

    def plan(self, text: str) -> Plan:
        """For one string or one layer of a text, where signs do not count."""
        return self._short_plan(text) if len(text) < _SHORT_CHARS else self._part_plan(text)

    def _part_plan(self, text: str) -> Plan:
        passed = self._in_part.passed(text.encode())
        return self._plan_of(passed, False) if passed else NOTHING

    def _waiting(self, passed: Labels) -> Collection[int]:
        """Rules with hints or cues read a text only once it is plain, and has a new plan."""
        return range(len(self._rules)) if passed & {"escapes", "look-alikes"} else ()

    def _new_plan(self, passed: Labels, is_whole: bool) -> Plan:
        rules = [rule for place, rule in enumerate(self._rules) if place in passed]
        last_of_group = {rule.group or rule.find: rule for rule in rules}
        plan = Plan(
            rules=tuple(last_of_group.values()),
            has_names="names" in passed,
            has_escapes="escapes" in passed,
            has_look_alikes="look-alikes" in passed,
            has_markers="markers" in passed,
            reads_layers="names" in passed or any(rule.raw for rule in rules),
            signs=passed & self._signs if is_whole else frozenset(),
        )
        return NOTHING if plan == NOTHING else plan
