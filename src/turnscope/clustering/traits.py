"""What one run did, as traits that other runs may share.

A trait is a tuple such as `("writes", "refund", 1)`. Each has a premise: the trait of the runs of
which it could be true. Only a run that calls `refund` can have read the order first.
"""

from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from turnscope.detectors.features import Behaviour, Write, unpacked
from turnscope.detectors.giving_up import hands_over
from turnscope.turns.ending_tools import is_ending_tool
from turnscope.turns.writes import name_words, writes_by_name

Trait: TypeAlias = tuple[Any, ...]
# The turn and the step that a trait points at. A step of None is the turn as a whole.
CallPlace: TypeAlias = tuple[int | None, int | None]
Side: TypeAlias = Literal["has", "lacks"]

PLAN = "plan"  # the writes that it makes, as a whole
VALUE = "value"  # of one argument of a write
CALL = "call"  # a write with all of its values
GIVES_UP = ("gives up",)
STUCK = "stuck"  # it stopped short after a call that failed or found nothing
LEAD_UP = ("reads first", "blind", "retries")  # to a write, whatever it then does
USE_OF_A_TOOL = ("reads first", "blind", "passes", "given", "as told")
# Runs are alike as far as they are alike in each of these, however many traits each has.
ASPECTS = (
    ("writes",),
    (PLAN,),
    (VALUE,),
    (CALL,),
    ("uses",),
    ("calls", "stops", STUCK, "gives up", "goes on", "hands over", "finds nothing", "only answers"),
)
_RUNS = ("runs",)
_GOES_ON = ("goes on",)  # it did not stop to ask the user something, or at an error
_ANSWERS = ("answers",)  # with something other than that it found nothing
_ONLY_ANSWERS = ("only answers",)

_NO_LOOK_UPS = ("think", "reason", "calc", "calculate", "calculator")


def premise_of(trait: Trait, side: Side = "lacks") -> Trait:
    """The trait of the runs that could have this one, or with `lacks` be missing it."""
    head = trait[0]
    if head in (VALUE, "given", "as told"):
        return "passes", trait[1], trait[2]
    if head in ("reads first", "blind", "retries", "passes", CALL):
        return "writes", trait[1], 1
    if head == "figure":
        return _ANSWERS
    if head == "reads":
        return _ONLY_ANSWERS
    if head in ("writes", PLAN) and side == "lacks":
        return _GOES_ON
    # Where runs make a write any number of times, one more is no surprise.
    if head == "writes" and trait[2] > 1:
        return "writes", trait[1], trait[2] - 1
    return _RUNS


def misuses_a_tool(traits: Container[Trait], trait: Trait) -> bool:
    """Whether a run deviates on a trait of USE_OF_A_TOOL, whatever its neighbours do."""
    if trait[0] == "blind":
        return trait in traits
    return premise_of(trait) in traits and trait not in traits


def tools_of(trait: Trait) -> tuple[str, ...]:
    """The tools that a trait is about, the one to blame first."""
    if trait[0] == "figure":
        return ()
    return trait[1:3] if trait[0] == "reads first" else trait[1:2]


def traits_of(behaviour: Behaviour) -> dict[Trait, CallPlace | None]:
    """All of a run's traits. One with a place can be held against it, and the rest describe it."""
    tools, calls = behaviour.tools, behaviour.calls
    end: CallPlace = (behaviour.last_turn, None)
    traits: dict[Trait, CallPlace | None] = {_RUNS: None}
    writes = {write.call: write for write in _writes(behaviour)}
    writers = {calls[call] for call in writes}
    read: dict[str, None] = {}
    refused: set[str] = set()
    counts: dict[str, int] = {}
    for call, number in enumerate(calls):
        tool = tools[number]
        if call in behaviour.erred:
            refused.add(tool)
        elif write := writes.get(call):
            counts[tool] = counts.get(tool, 0) + 1
            place: CallPlace = (write.turn, write.step) if behaviour.writes else (None, None)
            traits["writes", tool, counts[tool]] = place
            if counts[tool] == 1:
                traits.update((("reads first", tool, it), None) for it in read)
                if not read:
                    traits["blind", tool] = place
                if tool in refused:
                    traits["retries", tool] = place
            for trait, is_checked in _argument_traits(tool, write):
                traits.setdefault(trait, place if is_checked else None)
        elif number not in writers:
            if (role := _role(tool)) == "hands over":
                traits["hands over", tool] = end
            elif role == "looks up":
                read[tool] = None
    traits.update(
        (("finds nothing", tools[it]), end) for it in behaviour.empty if tools[it] in read
    )
    if calls:
        traits["calls",] = None
    traits.update((("uses", tool), None) for tool in tools)
    found_nothing = bool(behaviour.stop and calls and calls[-1] in behaviour.empty)
    is_blocked = found_nothing or len(calls) - 1 in behaviour.erred
    if behaviour.stop:
        traits[(STUCK, tools[calls[-1]]) if is_blocked else ("stops",)] = end
    if behaviour.stop == "gave_up":
        traits[GIVES_UP] = end
    if behaviour.stop != "asked" and not is_blocked:
        traits[_GOES_ON] = None
        traits[PLAN, tuple(sorted(counts.items()))] = None
    if not found_nothing:
        traits[_ANSWERS] = None
    if not counts and not found_nothing:
        traits[_ONLY_ANSWERS] = None
        traits.update((("reads", tool), end) for tool in read)
    traits.update((("figure", figure), end) for figure in unpacked(behaviour.figures))
    return traits


def _argument_traits(tool: str, write: Write) -> Iterator[tuple[Trait, bool]]:
    yield (CALL, tool, frozenset((it.name, it.value_hash) for it in write.arguments)), True
    for argument in write.arguments:
        name, value = argument.name, argument.value_hash
        yield ("passes", tool, name), False
        if value is not None:
            # What the user asked for is no deviation, however rare it is.
            yield (VALUE, tool, name, value), not argument.is_from_user
        if argument.is_from_user:
            yield ("as told", tool, name), False
        if not argument.is_made_up:
            yield ("given", tool, name), False


def _writes(behaviour: Behaviour) -> list[Write]:
    if behaviour.last_turn is not None:
        return behaviour.writes
    # Notes of store format 1 have only the tools' names.
    tools = behaviour.tools
    named = enumerate(tools[number] for number in behaviour.calls)
    return [Write(call, 0, 0, []) for call, tool in named if writes_by_name(tool)]


@lru_cache(maxsize=4096)
def _role(tool: str) -> Literal["hands over", "looks up"] | None:
    if hands_over(tool):
        return "hands over"
    is_inward = any(word in _NO_LOOK_UPS for word in name_words(tool)[:1])
    return None if is_inward or is_ending_tool(tool) else "looks up"
