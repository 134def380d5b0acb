"""Picks the three turns of a session that went wrong which are likeliest to be to blame."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from turnscope.detectors.giving_up import hands_over, refuses
from turnscope.detectors.rules.conversation import CONTEXT_DROPPED
from turnscope.detectors.story import tell
from turnscope.records import Finding, Step, Turn
from turnscope.records.deviations import CLEAR_WEIGHT, Deviation
from turnscope.turns.origins import Given, Origin, leaves, mentions, origins_of, spellings_of
from turnscope.turns.writes import writes

MAX_SUSPECTS = 3
_TURNS_SEARCHED = 200  # for what the agent said
_VALUES_SEARCHED = 30  # of one call, or one statement
# An id, a date or an amount. A plain word or a short number is in many replies by chance.
_TELLING_VALUE = re.compile(r"(?=.*\d)\S{3,60}")
# Not the number of a list's item, nor part of a date, a time or an id.
_FIGURE = re.compile(r"(?<![\w.,:/#-])(?<!^)\d[\d,]*(?:\.\d+)?(?![\w:/%-]|[.,]\d)", re.MULTILINE)
_COUNT = re.compile(r"(?<=[a-z] )\d{1,3}(?= [a-z]{3})")  # "there are 12 options"


class Suspect(Struct):
    """A turn to look at, and why."""

    turn: int
    reason: str
    tool: str | None = None
    step: int | None = None  # the call's place in its turn
    origins: list[Origin] = []  # of the values in the call's arguments
    span_id: str | None = None  # of a retrieval that is to blame, which may be no call of the turn


class Evidence(Struct, kw_only=True):
    """What is known of one session. A thinned one has no turns."""

    turns: Sequence[Turn]
    request: str | None
    findings: Sequence[Finding]
    deviations: Sequence[Deviation]
    fatal_cause: Finding | None  # a fault that the agent did not recover from
    is_marked_bad: bool
    stale_retrievals: Sequence[Suspect] = ()  # that gave the document which its mode is about


def suspects_of(evidence: Evidence) -> list[Suspect]:
    """The likeliest first, and each in a turn of its own."""
    by_index = {turn.index: turn for turn in evidence.turns}
    suspects: dict[int, Suspect] = {}
    for suspect in _candidates(evidence):
        suspects.setdefault(suspect.turn, suspect)
        if len(suspects) == MAX_SUSPECTS:
            break
    for suspect in suspects.values():
        turn, step = by_index.get(suspect.turn), suspect.step
        if turn and step is not None and 0 <= step < len(turn.steps):
            suspect.origins = origins_of(evidence.turns, evidence.request, turn, step)
    return list(suspects.values())


def _candidates(evidence: Evidence) -> Iterator[Suspect]:
    """In order of likelihood. A mended error comes late, since it is seldom what went wrong."""
    turns, findings = evidence.turns, evidence.findings
    if evidence.fatal_cause:
        yield from _of_findings([evidence.fatal_cause])
    yield from evidence.stale_retrievals
    yield from _of_findings(
        it for it in findings if (it.kind, it.level) == (CONTEXT_DROPPED, "suspicion")
    )
    acts = list(_of_deviations(evidence.deviations, turns))
    acts += _of_findings(it for it in findings if it.level == "suspicion")
    guesses = list(_writes(turns)) if evidence.is_marked_bad else []
    # What only failed neighbours speak against may be no more than the task's usual course.
    is_sure = any(it.healthy and it.weight > CLEAR_WEIGHT for it in evidence.deviations[:1])
    if not is_sure and any(it.step is None for it in evidence.deviations[:1]):
        acts = guesses[:1] + acts
    if evidence.is_marked_bad:
        undone = list(_write_left_undone(turns))
        acts = acts + undone if is_sure else undone + acts
    first = next(iter(acts or guesses), None)
    if first:
        yield first
        leads = _what_led_to(first, evidence)
        yield from islice(leads, 1)
        if evidence.is_marked_bad and not is_sure:  # its writes may all be right
            yield from _unsupported_figure(evidence, _COUNT)
        yield from leads
    yield from (act for act in acts if act.step is not None)
    if evidence.is_marked_bad:
        if not acts:  # with no comparison to go by, any write may be the wrong one
            yield from guesses[:2]
        if first is None or first.step is None:
            yield from islice(_refusals(turns), 1)
            yield from _hand_overs(turns)
            yield from _unsupported_figure(evidence, _COUNT)
            yield from _last_report(turns)
            yield from _refusals(turns)
        yield from _unsupported_figure(evidence, _FIGURE)
    yield from (*acts, *guesses)
    yield from _of_findings(it for it in findings if it.level == "fault")
    is_cause_in_no_turn = evidence.fatal_cause and evidence.fatal_cause.turn is None
    has_no_call_to_blame = evidence.is_marked_bad and (first is None or first.step is None)
    if turns and (has_no_call_to_blame or is_cause_in_no_turn):
        yield Suspect(turns[-1].index, "ends the run")


def _of_deviations(deviations: Iterable[Deviation], turns: Sequence[Turn]) -> Iterator[Suspect]:
    hand_over = next(_hand_overs(turns), None)
    for deviation in deviations:
        if deviation.turn is None:
            continue
        if deviation.step is not None:
            yield Suspect(deviation.turn, deviation.reason, deviation.tools[0], deviation.step)
        else:  # what a run left undone, it left undone when it handed over, not in its goodbye
            yield Suspect(hand_over.turn if hand_over else deviation.turn, deviation.reason)


def _of_findings(findings: Iterable[Finding]) -> Iterator[Suspect]:
    for finding in findings:
        if finding.turn is not None:
            reason = tell([replace(finding, turn=None)], None)
            yield Suspect(finding.turn, reason, finding.tool, finding.step)


def _write_calls(turns: Sequence[Turn]) -> Iterator[tuple[int, int, Step]]:
    for turn in turns:
        for place, step in enumerate(turn.steps):
            if writes(step, turn):
                yield turn.index, place, step


def _writes(turns: Sequence[Turn]) -> Iterator[Suspect]:
    which = "the first"
    for turn, place, step in _write_calls(turns):
        if not step.fault:
            reason = f"calls {step.name}, {which} change that this run made"
            yield Suspect(turn, reason, step.name, place)
            which = "another"


def _write_left_undone(turns: Sequence[Turn]) -> Iterator[Suspect]:
    """The first of the refused writes after which no write went through."""
    last_first = reversed(list(_write_calls(turns)))
    if refused := list(takewhile(lambda call: call[2].fault, last_first)):
        turn, place, step = refused[-1]
        reason = f"calls {step.name}, which is refused and never goes through"
        yield Suspect(turn, reason, step.name, place)


def _said(turn: Turn) -> str:
    """What the agent told the user in this turn."""
    return turn.reply.content if turn.reply and not turn.steps else ""


def _what_led_to(act: Suspect, evidence: Evidence) -> Iterator[Suspect]:
    """The last reply before a call, its first try, and the reply that brought up a value of it."""
    turn = next((it for it in evidence.turns if it.index == act.turn), None)
    if turn is None or act.step is None or not 0 <= act.step < len(turn.steps):
        return
    earlier = [it for it in evidence.turns if it.index < turn.index]
    replies = [it for it in earlier if _said(it)]
    if not replies:
        return
    # A reply from before the first call only asked who the user is, or what they want.
    first_call = next((it.index for it in earlier if it.steps), 0)
    if replies[-1].index > first_call:
        yield Suspect(replies[-1].index, f"gives the reply that leads up to {act.tool}")
    for index, place, step in _write_calls(earlier):
        if step.fault and step.name == act.tool:
            yield Suspect(index, f"first tries {act.tool}, which is refused", act.tool, place)
            break
    values = islice(leaves(turn.steps[act.step].arguments), _VALUES_SEARCHED)
    unsaid = [value for _, value in values if _TELLING_VALUE.fullmatch(str(value)[:100])]
    given, offer = Given(evidence.turns, evidence.request), None
    for reply in replies[-_TURNS_SEARCHED:]:
        given.advance_to(reply, 0)
        text = _said(reply).lower()
        said = [value for value in unsaid if mentions(text, spellings_of(value))]
        unsaid = [value for value in unsaid if value not in said]
        if own := [value for value in said if not given.find(value, "user")]:
            offer = Suspect(reply.index, f"first brings up {own[0]}, which goes into {act.tool}")
    if offer:
        yield offer


def _refusals(turns: Sequence[Turn]) -> Iterator[Suspect]:
    """The first and the last of the replies that turn something down."""
    refusals = [it for it in turns[:_TURNS_SEARCHED] if refuses(_said(it))]
    for turn in refusals[:1] + refusals[-1:]:
        yield Suspect(turn.index, "tells the user that something cannot be done")


def _last_report(turns: Sequence[Turn]) -> Iterator[Suspect]:
    """The reply in which the agent says what it made of its last results."""
    for before, turn in reversed(list(pairwise(turns))):
        if _said(turn) and before.steps and not hands_over(before.steps[-1].name):
            yield Suspect(turn.index, f"reports what it made of {before.steps[-1].name}")
            return


def _hand_overs(turns: Sequence[Turn]) -> Iterator[Suspect]:
    for turn in turns:
        for place, step in enumerate(turn.steps):
            if hands_over(step.name):
                yield Suspect(turn.index, f"hands over with {step.name}", step.name, place)


def _unsupported_figure(evidence: Evidence, figures: re.Pattern[str]) -> Iterator[Suspect]:
    """The first reply with a number that the model counted, worked out or made up."""
    given = Given(evidence.turns, evidence.request)
    for turn in evidence.turns[:_TURNS_SEARCHED]:
        given.advance_to(turn, 0)
        for figure in figures.findall(_said(turn))[:_VALUES_SEARCHED]:
            if given.origin("", figure.replace(",", "")).source == "nowhere":
                reason = f"states {figure.rstrip(',')}, a figure that is nowhere in its context"
                yield Suspect(turn.index, reason)
                return
