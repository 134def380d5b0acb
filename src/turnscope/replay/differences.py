"""What a new reply does otherwise than the recorded one, and whether its bad step is gone."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from turnscope.detectors.analysis import diagnose
from turnscope.detectors.registry import Earlier, kind_named
from turnscope.display import one_line
from turnscope.faults.schemas import misfit
from turnscope.faults.stamping import stamp_faults
from turnscope.records import AgentSpan, AnySpan, Json, Message, Recording, Step, ToolCall
from turnscope.replay.client import ModelReply
from turnscope.replay.plans import ReplayPlan
from turnscope.turns.origins import leaves

_NO_WHOLE_REPLY = ("model_error", "timeout", "cancelled", "truncated_output")
_QUOTED_CHARS = 80
_PROSE_WORDS = 4  # an argument with more is worded anew each time


def differences(recorded: Sequence[ToolCall], new: Sequence[ToolCall]) -> list[str]:
    """One phrase for each call that came or went, and each argument that changed."""
    missing, added = list(recorded), []
    for call in new:
        same = [it for it in missing if (it.name, it.arguments) == (call.name, call.arguments)]
        if same:
            missing.remove(same[0])
        else:
            added.append(call)
    phrases = []
    for call in added:
        if before := next((it for it in missing if it.name == call.name), None):
            missing.remove(before)
            phrases += [f"{call.name}: {it}" for it in _changes(before.arguments, call.arguments)]
        else:
            phrases.append(f"now calls {call.name}")
    return phrases + [f"no longer calls {call.name}" for call in missing]


def _changes(before: Json, after: Json) -> Iterator[str]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        before, after = {"the input": before}, {"the input": after}
    for name in before | after:
        if name not in after:
            yield f"{name} is left out"
        elif name not in before:
            yield f"{name} is added, as {_quoted(after[name])}"
        elif before[name] != after[name]:
            yield f"{name} was {_quoted(before[name])}, now {_quoted(after[name])}"


def _quoted(value: Json) -> str:
    return one_line(msgspec.json.encode(value).decode(), _QUOTED_CHARS)


def is_bad_step_gone(plan: ReplayPlan, reply: ModelReply, earlier: Earlier | None) -> bool | None:
    """None where the turn is no suspect, or where only a reader could tell."""
    suspect, turn, message = plan.suspect, plan.turn, reply.message
    if suspect is None:
        return None
    if reply.fault or not (message.content.strip() or message.tool_calls):
        return False  # a reply that is refused, cut off or empty mends nothing
    found = (it for it in plan.detail.findings if (it.turn, it.step) == (turn.index, suspect.step))
    finding = next((it for it in found if it.level != "advice"), None)
    if finding and kind_named(finding.kind).blinds_model:
        return None  # the fault is in the agent's code, which a replay does not run
    if turn.model and turn.model.fault and turn.model.fault.kind in _NO_WHOLE_REPLY:
        return True
    if turn.reply is None:
        return None
    if suspect.step is not None:
        step = turn.steps[suspect.step]
        if any(call.name == step.name for call in turn.reply.tool_calls):
            return not any(_repeats(call, step, plan) for call in message.tool_calls)
    # The rule must find the recorded reply at fault, or its silence on the new one means nothing.
    elif finding and finding.kind in _found_if(plan, turn.reply, earlier):
        return finding.kind not in _found_if(plan, message, earlier)
    if message.content != turn.reply.content:
        return None
    return None if differences(turn.reply.tool_calls, message.tool_calls) else False


def _repeats(call: ToolCall, bad: Step, plan: ReplayPlan) -> bool:
    """Whether a new call has what was wrong with the recorded one."""
    offered = {tool.name: tool for tool in plan.request.tools}
    kind = bad.fault.kind if bad.fault else None
    if kind == "unknown_tool":
        return call.name == bad.name or call.name not in offered
    if call.name != bad.name:
        return False
    schema = offered[call.name].parameters if call.name in offered else None
    if not isinstance(call.arguments, dict) or (schema and misfit(call.arguments, schema)):
        return True
    if not isinstance(bad.arguments, dict) or (schema and misfit(bad.arguments, schema)):
        return False
    old, new = dict(leaves(bad.arguments)), dict(leaves(call.arguments))
    error = bad.fault.message if bad.fault else ""
    blamed = [path for path, value in old.items() if len(str(value)) > 1 and str(value) in error]
    if blamed:
        return all(new.get(path) == old[path] for path in blamed)
    exact = [path for path, it in (old | new).items() if len(str(it).split()) <= _PROSE_WORDS]
    return all(new.get(path) == old.get(path) for path in exact or old | new)


def _found_if(plan: ReplayPlan, reply: Message, earlier: Earlier | None) -> set[str]:
    """The kinds that are found in the turn, had the session ended with this reply to it."""
    recording, model = plan.detail.recording, plan.turn.model
    assert model
    before = takewhile(lambda span: span.id != model.id, recording.spans)
    answering = (plan.turn.agent_id, recording.session.root_id)
    spans: list[AnySpan] = [
        replace(it, result=None, fault=None)
        if isinstance(it, AgentSpan) and it.id in answering
        else it
        for it in before
    ]
    reason = "tool_calls" if reply.tool_calls else "stop"
    spans.append(replace(model, output=(reply,), finish_reason=reason, fault=None))
    stamp_faults(spans[-1:])
    session = replace(recording.session, found=(), state="ended")
    findings = diagnose(Recording(session, spans), earlier=earlier).findings
    return {it.kind for it in findings if it.turn == plan.turn.index}
