"""Runs the built-in detectors on one session, and puts its diagnosis together."""

from itertools import filterfalse, pairwise

import msgspec
from xxhash import xxh3_64_hexdigest

from turnscope.detectors.conclusion import Conclusion, answering_actors
from turnscope.detectors.features import features
from turnscope.detectors.registry import (
    Case,
    Earlier,
    Ending,
    Loop,
    built_in_detectors,
    kind_named,
)
from turnscope.detectors.rules.conversation import dropped_before
from turnscope.detectors.wording.requests import is_only_a_greeting
from turnscope.errors import warn_once
from turnscope.records import Diagnosis, Finding, Recording, Turn
from turnscope.records.findings import NO_CALLS
from turnscope.records.totals import totals_of
from turnscope.turns.exchange import exchange, request_after
from turnscope.turns.inference import TurnInference
from turnscope.turns.origins import user_messages
from turnscope.turns.pointers import anchor, relocated
from turnscope.turns.steps import Actor
from turnscope.turns.templates import filled_in, template_of

_REQUEST_CHARS = 500


def diagnose(
    recording: Recording, usual_cost_usd: float | None = None, earlier: Earlier | None = None
) -> Diagnosis:
    """Infer a session's turns, findings, outcome and root cause.

    What other detectors have found, in `session.found`, counts too.
    """
    inference = TurnInference(recording)
    diagnosis = _described(recording, inference, earlier)
    case = Case(recording, inference, diagnosis.totals, usual_cost_usd, earlier)
    found = _detected(case)
    if found or recording.session.found:
        Conclusion(inference, found, _found_by_others(case, found)).fill(diagnosis)
        if diagnosis.outcome == "ok" and any(it.kind == NO_CALLS for it in diagnosis.findings):
            diagnosis.outcome = "unread"
        anchor(diagnosis.findings, inference.turns)
    if earlier and (diagnosis.outcome == "failed" or earlier.is_marked_bad):
        diagnosis.findings += dropped_before(case, diagnosis)
    return diagnosis


def not_diagnosed(error: Exception, detector: str | None = None) -> Finding:
    """The finding that keeps a session from looking healthy when our own code failed on it."""
    return Finding("not_diagnosed", type(error).__name__, level="suspicion", detector=detector)


def _described(
    recording: Recording, inference: TurnInference, earlier: Earlier | None
) -> Diagnosis:
    """All of a diagnosis that needs no detector."""
    turns, request = inference.turns, inference.request
    may_repeat = recording.session.source == "transcript"
    if earlier and may_repeat and (before := next(earlier.requests(), None)):
        request = request_after(inference, before) or request
    if request and len(turns) > 1 and is_only_a_greeting(request):
        request = _request_after_greeting(turns) or request
    answer = _answer(inference)
    return Diagnosis(
        turns=turns,
        totals=totals_of(turns),
        findings=[],
        outcome="running" if recording.session.state == "running" else "ok",
        features=features(turns, request, answer or _result_text(inference.root)),
        request=request[:_REQUEST_CHARS] if request else None,
        prompt_hash=_prompt_hash(recording, inference),
        tools_hash=_tools_hash(turns),
        messages=inference.messages,
        answer=answer,
        exchange=exchange(inference) if recording.session.conversation_id else (),
        documents=[
            (document.id, retrieval.span.name)
            for retrieval in inference.retrievals
            for document in retrieval.documents
        ],
    )


def _request_after_greeting(turns: list[Turn]) -> str | None:
    said = (it.content for before, turn in pairwise(turns) for it in user_messages(turn, before))
    return next(filterfalse(is_only_a_greeting, said), None)


def _detected(case: Case) -> list[Finding | Ending | Loop]:
    allowed = []
    for detector in built_in_detectors():
        try:
            results = list(detector.detect(case))
        except Exception as error:
            warn_once(f"run the detector {detector.name}", error)
            results = [not_diagnosed(error)]
        for result in results:
            finding = result if isinstance(result, Finding) else result.finding
            finding.detector, finding.version = detector.name, detector.version
            finding.level = finding.level or kind_named(finding.kind).level
            if case.allows(finding):
                allowed.append(result)
    return allowed


def _found_by_others(case: Case, found: list[Finding | Ending | Loop]) -> list[Finding]:
    recording = case.recording
    # A sender's own advice on cost gives way to ours.
    speaking = {it.detector for it in found if isinstance(it, Finding)}
    stored = [it for it in recording.session.found if it.detector not in speaking]
    if not stored:
        return []
    others = relocated(filter(case.allows, stored), case.inference.turns, recording.spans)
    for finding in others:
        finding.level = finding.level or kind_named(finding.kind).level
    return others


def _answer(inference: TurnInference) -> str | None:
    for actor in reversed(answering_actors(inference)):
        if actor.turns:
            reply = actor.turns[-1].reply
            return reply.content if reply and not reply.tool_calls else None
    return None


def _prompt_hash(recording: Recording, inference: TurnInference) -> str | None:
    if inference.prompt is None:
        return None
    texts = (it.content for retrieval in inference.retrievals for it in retrieval.documents)
    template = template_of(
        inference.prompt, recording.session.attributes, texts, filled_in(inference)
    )
    return xxh3_64_hexdigest(template.encode(errors="replace"))


def _result_text(root: Actor) -> str | None:
    result = root.span.result if root.span else None
    return result if isinstance(result, str) else None


def _tools_hash(turns: list[Turn]) -> str | None:
    for turn in turns:
        if turn.model and turn.model.tools:
            tools = sorted(turn.model.tools, key=lambda tool: tool.name)
            return xxh3_64_hexdigest(msgspec.json.encode(tools))
    return None
