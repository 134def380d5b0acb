"""Turns failed sessions into regression cases, spread across failure modes."""

from collections import deque
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from turnscope.detectors.fingerprint import fingerprint
from turnscope.errors import NotFoundError
from turnscope.records import Finding, Span, Step, ToolSpan
from turnscope.records.limits import split_mark
from turnscope.regression.cases import RecordedCall, RegressionCase, RootCause
from turnscope.regression.openings import opening_of
from turnscope.replay.made_up import is_withheld, with_made_up_values
from turnscope.store.modes.report import ModeReport, list_modes
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.sessions import SessionDetail, session_detail, stream_sessions
from turnscope.store.summary import NEGATIVE_FEEDBACK

# With one of these and no span, the agent turned the call down before any tool ran.
_REFUSED = ("unknown_tool", "bad_arguments")


def harvest(reader: Reader, filters: Filters) -> Iterator[RegressionCase]:
    """One case from each mode in turn, in their ranking, and no request twice in the same chat."""
    filters = replace(filters, outcome=filters.outcome or "failed")
    seen: set[bytes] = set()
    modes = list_modes(reader, filters, with_trends=False)
    queues = deque(_cases_of(reader, filters, mode) for mode in modes)
    while queues:
        queue = queues.popleft()
        if case := next((it for it in queue if _identity(it) not in seen), None):
            seen.add(_identity(case))
            queues.append(queue)
            text, kinds = with_made_up_values(msgspec.json.encode(case).decode())
            yield replace(msgspec.json.decode(text, type=RegressionCase), made_up=kinds)


def _identity(case: RegressionCase) -> bytes:
    said = [it.get("content") for it in case.history if it.get("role") == "user"]
    return msgspec.json.encode([case.agent, case.request, said])


def _cases_of(reader: Reader, filters: Filters, mode: ModeReport) -> Iterator[RegressionCase]:
    for info in stream_sessions(reader, replace(filters, mode=mode.id)):
        if info.detail != "whole":
            continue
        try:
            detail = session_detail(reader, info.id)
            opening = opening_of(reader, detail)
        except NotFoundError:  # deleted meanwhile
            continue
        if not opening.request or is_withheld(opening.request):
            continue
        turns = [turn for turn in detail.turns if turn.index >= opening.first_turn]
        steps = [step for turn in turns for step in turn.steps]
        size = split_mark(opening.request)[1]
        yield RegressionCase(
            id=f"mode{mode.id}-{info.id[:8]}",
            request=opening.request,
            cause=_root_cause(detail),
            history=opening.history,
            arguments=opening.arguments,
            attributes=detail.recording.session.attributes or {},
            system_prompt=opening.system_prompt,
            tool_results=[_recorded(step) for step in steps if _has_run(step)],
            seen_tools=[step.name for step in steps],
            redacted=[f"cut from {size} characters"] if size else [],
            agent=info.agent,
            session=info.id,
            mode=mode.id,
            mode_title=mode.title,
            story=info.story,
        )


def _root_cause(detail: SessionDetail) -> RootCause:
    cause = detail.cause
    if cause is None or detail.is_failed_by_feedback:
        return RootCause(kind=NEGATIVE_FEEDBACK, evidence=detail.info.story or "")
    others = (it.kind for it in detail.findings if it.level == "fault" and it.step is None)
    loops = (it.kind for it in detail.findings if it.kind == "loop")
    return RootCause(
        kind=cause.kind,
        tool=cause.tool,
        evidence=cause.evidence,
        fingerprint=fingerprint(cause, detail.turns),
        detector=cause.detector,
        led_to=sorted({*others, *loops} - {cause.kind, NEGATIVE_FEEDBACK}),
        inside=_tools_around(cause, detail),
        was_recovered=detail.info.outcome == "recovered",
    )


def _tools_around(cause: Finding, detail: SessionDetail) -> list[str]:
    """The tools that hold the cause's turn or its tool's calls, as a sub-agent's tool does."""
    places: list[Span | None] = [it.model for it in detail.turns if it.index == cause.turn]
    places += [step.span for it in detail.turns for step in it.steps if step.name == cause.tool]
    spans = {it.id: it for it in detail.recording.spans}
    names = []
    for place in filter(None, places):
        parent_id = place.parent_id
        while parent := spans.pop(parent_id or "", None):
            if isinstance(parent, ToolSpan):
                names.append(parent.name)
            parent_id = parent.parent_id
    return list(dict.fromkeys(names))


def _has_run(step: Step) -> bool:
    """Whether a tool of the agent's own gave a result or an error."""
    if step.span:
        return step.span.status != "running"
    is_refused = step.fault is not None and step.fault.kind in _REFUSED
    return not (step.is_hosted or is_refused) and step.result is not None


def _recorded(step: Step) -> RecordedCall:
    span = step.span
    if span is None:
        return RecordedCall(step.name, step.arguments, step.result, is_text=True)
    arguments = step.arguments if span.arguments is None else span.arguments
    call = RecordedCall(step.name, arguments, span.result)
    call.function = None if span.name == step.name else span.name
    if span.fault and span.result is None:
        call.error = span.fault.message
        is_stopped = span.fault.kind == "cancelled" or "Cancel" in (span.fault.type or "")
        call.error_type = "TimeoutError" if is_stopped else span.fault.type
    elif span.result is None and span.attributes and step.result is not None:
        # Another instrumentation's span, which left the result to the messages.
        call.result, call.is_text = step.result, True
    return call
