"""Traces a failure back to its root cause, and tells that in one line."""

from collections.abc import Mapping, Sequence

from turnscope.detectors.registry import Loop, kind_named
from turnscope.records import Finding
from turnscope.turns.ending_tools import forces_a_tool, is_answering_tool
from turnscope.turns.steps import PlacedStep, clip

_QUOTED_CHARS = 100
# A loop is dated from the call that was later repeated, so its cause may come a little after.
_LOOP_ONSET_TURNS = 2
# What a call gets when its caller stops it.
_CALLED_OFF = ("CancelledError", "Cancelled", "GreenletExit", "gevent.Timeout", "eventlet.Timeout")

# The finding of each call that erred, by its turn's index and its place there.
Errors = Mapping[tuple[int | None, int | None], Finding]


def _gives_the_answer(call: PlacedStep) -> bool:
    """`submit` may be a command like any other, unless it takes values and nothing follows it."""
    step = call.step
    is_last_word = step.name == "submit" and bool(step.arguments) and call.returned is None
    return is_last_word or is_answering_tool(step.name)


def _is_extracted(calls: Sequence[PlacedStep]) -> bool:
    """Whether the last call was forced and fits its schema, so that it needs no result."""
    if len(calls) < 2 or not (fault := calls[-2].step.fault) or fault.kind != "bad_arguments":
        return False
    model = calls[-1].turn.model
    return model is not None and forces_a_tool(model) and not calls[-1].step.fault


def _last_trouble(
    calls: Sequence[PlacedStep], loops: Sequence[Loop], errors: Errors
) -> list[Finding]:
    """The unbroken run of errors and repeats that `calls` end on, cause first."""
    end = len(calls)
    if end and _gives_the_answer(calls[-1]) and not _erred(calls[-1]):
        end -= 1  # giving the answer gets over nothing
    if (not loops or loops[-1].last != end - 1) and not _is_extracted(calls):
        # The results of the last turn may never have been seen.
        while end and not calls[end - 1].has_result and calls[end - 1].turn is calls[-1].turn:
            end -= 1
    chain = []
    first = end
    if loops and loops[-1].last >= end - 1:
        loop = loops[-1]
        chain.append(loop.finding)
        members = range(loop.first, loop.last + 1)
        first = next((place for place in members if _erred(calls[place])), -1)
        if first < 0:
            return chain
    elif not (first := _end_of_errors(calls, end)):
        return []
    while first and _erred(calls[first - 1]):
        first -= 1
    if not chain:
        chain = [loop.finding for loop in loops if loop.last >= first][:1]
    cause = errors.get((calls[first].turn.index, calls[first].place))
    return [cause, *chain] if cause else chain


def _end_of_errors(calls: Sequence[PlacedStep], end: int) -> int:
    """Just past the last call that erred and was not got over, or 0.

    Calls that were asked for together have no order: the model had seen no error when it asked
    for the good ones.
    """
    for place in range(end, 0, -1):
        call = calls[place - 1]
        if call.turn is not calls[end - 1].turn:
            break
        if _erred(call):
            return place
        if not call.was_asked:
            break
    return 0


def _erred(call: PlacedStep) -> bool:
    return call.step.fault is not None and not call.is_harmless


def _were_called_off(calls: Sequence[PlacedStep], cause: Finding) -> bool:
    """Whether all that went wrong from `cause` on is that the agent stopped waiting for calls."""
    since = (cause.turn or 0, cause.step or 0)
    faults = [it.step.fault for it in calls if _erred(it) and (it.turn.index, it.place) >= since]
    return bool(faults) and all(fault and fault.type in _CALLED_OFF for fault in faults)


def trace_back(
    ending: list[Finding],
    calls: Sequence[PlacedStep],
    loops: Sequence[Loop],
    errors: Errors,
    findings: list[Finding],
) -> list[Finding]:
    """Put before `ending`, the reasons that there was no answer, whatever led up to them."""
    chain = _last_trouble(calls, loops, errors)
    if ending:
        end = ending[0]
        if end.kind == "false_claim":
            return ending  # its evidence tells of the error that it hides
        if end.kind == "max_turns":
            chain = chain or _what_used_the_turns(calls, loops, errors)
        elif not chain or not _brought_on(end, chain, calls[-1]):
            return ending
    elif len(chain) == 1 and chain[0].kind != "loop" and _were_called_off(calls, chain[0]):
        return []  # it chose to go on without them, and answered
    chain += [finding for finding in ending if finding not in chain]
    if chain and chain[0].kind in ("loop", "max_turns"):
        # A model that cannot see its results or its goal has no way to make progress.
        blinding = [finding for finding in findings if kind_named(finding.kind).blinds_model]
        if blinding and (blinding[0].turn or 0) <= (chain[0].turn or 0) + _LOOP_ONSET_TURNS:
            chain.insert(0, blinding[0])
    return chain


def _what_used_the_turns(
    calls: Sequence[PlacedStep], loops: Sequence[Loop], errors: Errors
) -> list[Finding]:
    if loops:
        longest = max(loops, key=lambda loop: loop.last - loop.first)
        return _last_trouble(calls[: longest.last + 1], [longest], errors)
    places = [(call.turn.index, call.place) for call in calls if _erred(call)]
    found = [errors[place] for place in places if place in errors]
    return found[:1] if 2 * len(found) >= len(calls) else []


def _brought_on(end: Finding, chain: list[Finding], last: PlacedStep) -> bool:
    """Whether trouble with tools explains an ending other than the turn limit."""
    if end.kind in ("exception", "timeout", "cancelled", "abandoned"):
        is_hung = end.kind == "abandoned" and end.tool is not None
        is_same_turn = end.turn is None or end.turn == last.turn.index
        return chain[-1].kind == "loop" or (is_same_turn and not is_hung)
    if end.kind == "empty_answer":
        return True
    return end.kind == "model_error" and chain[-1].kind == "loop"


def tell(chain: list[Finding], closing: str | None) -> str:
    """Join a cause and what it led to."""
    cause = chain[0]
    phrases = [_phrase(cause)]
    for finding in chain[1:]:
        is_echo = finding.kind == "exception" and finding.evidence == cause.evidence
        phrases.append("the agent did not catch it" if is_echo else _phrase(finding))
    if closing:
        phrases.append(closing)
    line = " → ".join(phrases)
    return f"Turn {cause.turn}: {line}" if cause.turn else line


def _phrase(finding: Finding) -> str:
    template = kind_named(finding.kind).phrase
    evidence = " ".join(finding.evidence.split())
    if template == "{evidence}":
        return evidence  # our own account of the run, and no quotation
    evidence = clip(evidence, _QUOTED_CHARS)
    if not evidence:
        template, evidence = template.removesuffix(" ({evidence})"), "an exception"
    return template.format(kind=finding.kind, tool=finding.tool or "the run", evidence=evidence)
