"""Tells which rules could match a text. Most texts stop here."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from turnscope.redaction.escapes import ESCAPE_TRIGGER, LOOK_ALIKES
from turnscope.redaction.rules import RULES, Rule
from turnscope.redaction.sieve import Sieve


class Plan(NamedTuple):
    """What is worth doing with one text."""

    rules: tuple[Rule, ...]
    has_names: bool
    has_escapes: bool
    has_look_alikes: bool
    has_markers: bool
    reads_layers: bool  # it finds values that can hold backslashes of their own


NOTHING = Plan((), False, False, False, False, False)
# The numbers of the patterns that are no rule's. A rule has its place in the list of them.
_NAMES, _ESCAPES, _LOOK_ALIKES, _MARKERS = range(-4, 0)


class Triggers:
    def __init__(self, names: str, markers: str, user_rules: Sequence[Rule]) -> None:
        self._rules = (*user_rules, *RULES)
        chains = {
            _NAMES: [names],
            _ESCAPES: [ESCAPE_TRIGGER],
            _LOOK_ALIKES: [LOOK_ALIKES],
            _MARKERS: [markers],
        }
        for place, rule in enumerate(self._rules):
            chains[place] = [it for it in (rule.hint, rule.trigger, rule.cues) if it is not None]
        # Rules with hints or cues read a text only once it is plain, and it has a new plan by then.
        self._passed = Sieve(chains, trusting=(_ESCAPES, _LOOK_ALIKES)).passed
        self._plan_of = lru_cache(maxsize=1024)(self._new_plan)

    def plan(self, text: str) -> Plan:
        passed = self._passed(text.encode())
        return self._plan_of(passed) if passed else NOTHING

    def _new_plan(self, passed: frozenset[int]) -> Plan:
        rules = [self._rules[place] for place in sorted(passed) if place >= 0]
        last_of_group = {rule.group or rule.find: rule for rule in rules}
        return Plan(
            rules=tuple(last_of_group.values()),
            has_names=_NAMES in passed,
            has_escapes=_ESCAPES in passed,
            has_look_alikes=_LOOK_ALIKES in passed,
            has_markers=_MARKERS in passed,
            reads_layers=_NAMES in passed or any(rule.raw for rule in rules),
        )
