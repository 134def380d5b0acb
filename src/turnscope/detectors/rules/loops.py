"""Finds calls that are made again and again with nothing changing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from turnscope.detectors.answers import is_only_words
from turnscope.detectors.kinds import Kind
from turnscope.detectors.registry import Case, Ending, Loop, detector
from turnscope.detectors.volatile import differ_only_in_noise
from turnscope.display import as_text
from turnscope.records import Finding, Turn
from turnscope.turns.cycles import cycle_end
from turnscope.turns.steps import Actor, PlacedStep, describe
from turnscope.turns.writes import name_words

KINDS = (
    Kind(
        "loop",
        title="Loops",
        fix="Tell the model that it has made this call before, and stop after a few repeats.",
        exact_fixes=(
            ("the model gave", "Say in the nudge what a valid reply is, and stop after a few."),
            (
                "an empty result",
                "Put a hint in the empty result: what was searched, and what to try instead.",
            ),
            (
                "the same error",
                "Say in the error that a retry will not help, and what to do instead.",
            ),
        ),
        phrase="{evidence}",
        groups_by="tool",  # the mend lies in one tool
    ),
)

_MIN_REPEATS = 3  # of one call; a cycle of several needs only to come round twice
_MAX_PERIOD = 8
_COUNTER = re.compile(
    r"(?i)(?:attempt|try|retry|step|turn|round|iteration|第) ?#?\d+|\d+ ?(?:/|of) ?\d+"
)
_MAX_DETOUR = 2  # other calls between two tries of a call that keeps failing
_MAX_MEANT_REPEATS = 5
# Each such call does something more or takes a new reading, although its result looks the same.
_REPEATABLE_ACTION = re.compile(
    r"\b(?:press|scroll|swipe|undo|increment|decrement|wait|sleep|roll(?! back)|ping|benchmark)\b"
)
_UNDER_WAY = re.compile(
    r"(?i)\b(?:pending|running|queued|processing|progressing|in.progress|starting)\b"
    r"|(?:处理|进行|排队|运行)中"
)
_EMPTY: tuple[object, ...] = (None, "", "[]", "{}", "()", "null", "None", '""', [], {})
_NOTHING_FOUND = ("no result", "no match", "nothing found", "未找到", "没有找到", "无结果")


@detector(version=3)
def loops(case: Case) -> Iterator[Loop | Finding | Ending]:
    """Look for repeats in each actor's calls, and in its words."""
    for actor in case.inference.actors:
        yield from _find_loops(actor)
        if sum(not turn.steps for turn in actor.turns) >= _MIN_REPEATS:
            yield from _text_loops(actor)


def _text_loops(actor: Actor) -> Iterator[Finding | Ending]:
    """Replies that call nothing and come round again, while all they are told is the same too."""
    turns = actor.turns
    said = [_words(turn) for turn in turns]
    if len(said) - len(set(said)) < _MIN_REPEATS - 1:
        return
    for period in (1, 2):
        first = 0
        while first + period * _MIN_REPEATS <= len(turns):
            end = cycle_end(said, first, period)
            run = turns[first:end]
            is_new = period == 1 or said[first] != said[first + 1]
            if is_new and len(run) >= period * _MIN_REPEATS and _is_stuck(run, period):
                what = "reply" if period == 1 else "two replies"
                evidence = f"the model gave the same {what} {len(run) // period} times"
                finding = Finding("loop", evidence, run[0].index, wasted_usd=_cost(run[period:]))
                yield Ending(finding, actor) if end == len(turns) else finding
            first = end - period + 1


def _words(turn: Turn) -> object:
    """What a turn said. One that did more than speak is unlike any other."""
    text = turn.reply.content if turn.reply and not turn.steps else None
    return text.strip().lower() if text else turn.index


def _is_stuck(run: list[Turn], period: int) -> bool:
    # Calls that each start a history afresh are samples or a batch, and may well agree.
    for before, turn in pairwise(run):
        if not (turn.new_from > before.new_from or (turn.new_from > 1 and turn.new_messages)):
            return False
        if len(turn.new_messages) == 0 and turn.model and not turn.model.added:
            return False
    told = ["\n".join(message.content for message in turn.new_messages) for turn in run[1:]]
    return len({_COUNTER.sub("", text) for text in told}) <= period


def _cost(turns: Iterable[Turn]) -> float | None:
    costs = [it.model.cost_usd for it in turns if it.model and it.model.cost_usd is not None]
    return sum(costs) if costs else None


def _find_loops(actor: Actor) -> Iterator[Loop | Finding]:
    """The loops in one actor's calls, in order. One that may be a wait is only a suspicion."""
    calls = actor.calls
    if len(calls) < _MIN_REPEATS or not (labels := _label(calls)):
        return
    found = []
    taken = bytearray(len(calls))
    for places, period in (*_cycles(labels), *_retries(calls, labels)):
        members = [calls[place] for place in places]
        if any(taken[place] for place in places) or _was_polling(calls, places[-1], period):
            continue
        # Within one turn the model has seen no result but a hosted call's, so it has ignored none.
        is_unseen = members[0].turn is members[-1].turn and not members[0].step.is_hosted
        if is_unseen and (actor.turns or _overlap(members)):
            continue
        for place in places:
            taken[place] = True
        finding = _finding(members, period)
        may_be_meant = _stopped_by_itself(actor, members, period)
        if may_be_meant and all(map(_is_meant_to_repeat, members)):
            continue
        if may_be_meant and any(map(_is_waiting, members)):
            yield replace(finding, level="suspicion")
        else:
            found.append(Loop(finding, actor, places[0], places[-1]))
    yield from sorted(found, key=lambda loop: loop.first)


def _stopped_by_itself(actor: Actor, members: list[PlacedStep], period: int) -> bool:
    """Whether a few calls all worked, and the agent then answered."""
    if len(members) > _MAX_MEANT_REPEATS * period or any(call.step.fault for call in members):
        return False
    return bool(actor.turns) and is_only_words(actor.turns[-1])


def _is_meant_to_repeat(call: PlacedStep) -> bool:
    return _REPEATABLE_ACTION.search(" ".join(name_words(call.step.name))) is not None


def _is_waiting(call: PlacedStep) -> bool:
    result = as_text(call.step.result)
    return len(result) < 300 and _UNDER_WAY.search(result) is not None


def _label(calls: Sequence[PlacedStep]) -> list[int] | None:
    """Number the calls so that a repeat has the number of its first; None if there is none."""
    again = list(_made_again(calls))
    if len(again) < _MIN_REPEATS - 1:
        return None  # and no results need be compared, which is slow
    repeats = [(old, new) for old, new in again if _ends_alike(calls[old], calls[new])]
    labels = list(range(len(calls)))
    for old, new in repeats:
        labels[new] = labels[old]
    return labels if len(repeats) >= _MIN_REPEATS - 1 else None


def _made_again(calls: Sequence[PlacedStep]) -> Iterator[tuple[int, int]]:
    """The places of two calls, wherever one has the tool and arguments of a recent one."""
    recent: dict[str, list[int]] = {}
    prompted_at = 0
    for place, call in enumerate(calls):
        step = call.step
        if call.is_prompted:
            prompted_at = place
        earlier = recent.setdefault(step.name, [])
        for other in reversed(earlier):
            # Looking again because the user spoke again is no loop, unless it keeps failing.
            if place - other > _MAX_PERIOD or (other < prompted_at and not step.fault):
                break
            if step.arguments == calls[other].step.arguments:
                yield other, place
                break
        earlier.append(place)


def _ends_alike(earlier: PlacedStep, later: PlacedStep) -> bool:
    old, new = earlier.step, later.step
    if earlier.is_shed or later.is_shed or (new.arguments is None and not new.result):
        return False  # its content was not recorded
    if new.span and new.span.status != "done":
        return False
    # A tool's span may not hold its result, and the last one reaches no model that shows it.
    is_unseen = new.result is None and not (new.fault or later.returned or later.next_input)
    if not later.has_result or (is_unseen and earlier.returned and later.was_asked):
        return later.was_asked
    if old.fault and new.fault:
        before, after = describe(old.fault), describe(new.fault)
    elif old.fault or new.fault:
        return False
    else:
        before, after = old.result, new.result
    return bool(before == after) or differ_only_in_noise(new.name, before, after)


def _cycles(labels: list[int]) -> Iterator[tuple[Sequence[int], int]]:
    for period in range(1, min(_MAX_PERIOD, len(labels) // 2) + 1):
        shortest = _MIN_REPEATS if period == 1 else 2 * period
        first = 0
        while first + shortest <= len(labels):
            end = cycle_end(labels, first, period)
            if end - first >= shortest and (period == 1 or len(set(labels[first:end])) > 1):
                yield range(first, end), period
            first = end - period + 1


def _retries(calls: Sequence[PlacedStep], labels: list[int]) -> Iterator[tuple[Sequence[int], int]]:
    """A failing call that is tried again unchanged, with a thought or a look-up in between."""
    tries: dict[int, list[list[int]]] = {}
    for place, label in enumerate(labels):
        if calls[place].step.fault:
            runs = tries.setdefault(label, [])
            if not runs or place - runs[-1][-1] > _MAX_DETOUR + 1:
                runs.append([])
            runs[-1].append(place)
    return ((run, 1) for runs in tries.values() for run in runs if len(run) >= _MIN_REPEATS)


def _was_polling(calls: Sequence[PlacedStep], last: int, period: int) -> bool:
    """Whether the wait ended: the same call came once more, and its result had changed."""
    cycle = calls[last - period + 1 : last + 1]
    return any(
        (after.step.name, after.step.arguments) == (call.step.name, call.step.arguments)
        and after.has_result
        and not after.step.fault
        and not _ends_alike(call, after)
        for after in calls[last + 1 : last + 1 + period]
        for call in cycle
    )


def _overlap(members: list[PlacedStep]) -> bool:
    first, second = members[0].step.span, members[1].step.span
    return bool(first and second and (second.start_ns or 0) < (first.end_ns or 0))


def _finding(members: list[PlacedStep], period: int) -> Finding:
    first = members[0]
    times = len(members) // period
    if period == 1:
        evidence = f"{first.step.name} was called {times} times with the same arguments"
        evidence += f" and got {_result_in_words(first)}"
    else:
        names = ", ".join(call.step.name for call in members[:period])
        evidence = f"the cycle {names} ran {times} times with the same results"
    needed = members[period - 1].turn
    wasted = {call.turn.index: call.turn for call in members[period:] if call.turn is not needed}
    wasted_usd = _cost(wasted.values())
    return Finding("loop", evidence, first.turn.index, first.step.name, first.place, wasted_usd)


def _result_in_words(call: PlacedStep) -> str:
    result = call.step.result
    if call.step.fault:
        return "the same error"
    if not call.has_result:
        return "no result back"
    if isinstance(result, dict):
        lists = [part for part in result.values() if isinstance(part, list)]
        is_empty = not result or (bool(lists) and not any(lists))
    elif isinstance(result, str) and len(result) < 100:
        text = result.strip()
        is_empty = text in _EMPTY or ": []" in text or text.lower().startswith(_NOTHING_FOUND)
    else:
        is_empty = result in _EMPTY
    return "an empty result" if is_empty else "the same result"
