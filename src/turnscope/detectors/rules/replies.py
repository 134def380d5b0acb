"""A last reply that nothing objected to, and that is still no answer."""

import re
from collections.abc import Iterator

from turnscope.detectors.answers import is_only_words
from turnscope.detectors.kinds import Kind
from turnscope.detectors.registry import Case, Ending, detector
from turnscope.detectors.wording.harness import call_left_in
from turnscope.detectors.wording.sentences import without_thoughts
from turnscope.faults.error_text import is_unawaited
from turnscope.records import AgentSpan, Finding, Level, ModelSpan, ToolSpan, Turn
from turnscope.turns.ending_tools import is_ending_tool
from turnscope.turns.steps import Actor
from turnscope.turns.writes import writes

KINDS = (
    Kind(
        "empty_answer",
        title="The answer is empty",
        fix="When a reply has neither text nor a tool call, ask once more, then use a fallback.",
        exact_fixes=(("awaited", "Await the call whose result the agent returns."),),
        phrase="{evidence}",
        groups_by="kind",
    ),
    Kind(
        "unfinished_reply",
        mode_prefix="",
        fix="Check the finish reason before a reply is used, and retry if it is not final.",
        exact_fixes=(
            ("paused", "Send a paused reply back as it is, until the model ends its turn."),
        ),
        phrase="{evidence}",
    ),
    Kind(
        "tool_call_in_text",
        title="A tool call was left in the text",
        fix="Turn on the server's tool parser for this model, and check its chat template.",
        phrase="{evidence}",
        groups_by="kind",
    ),
)

_TOOL_STOPS = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call")
_ALWAYS_FINISH = ("anthropic", "aws.bedrock", "gcp.gemini", "gcp.vertex_ai")
_SENTENCE_ENDS = tuple(".!?。！？}`")
_INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff \n"
_SPEAKING_TOOL = re.compile("message|reply|respond|say|speak", re.IGNORECASE)


@detector(version=2)
def replies(case: Case) -> Iterator[Finding | Ending]:
    """Look at the reply that each agent stopped on."""
    has_ended = case.recording.session.state == "ended"
    for actor in case.inference.actors:
        span = actor.span
        is_over = span.status == "done" if span else has_ended
        if not is_over or isinstance(span, ToolSpan):
            continue
        if finding := _not_an_answer(case, actor):
            yield finding if finding.level == "suspicion" else Ending(finding, actor)


def _not_an_answer(case: Case, actor: Actor) -> Finding | None:
    result = actor.span.result if actor.span else None
    last = actor.turns[-1] if actor.turns else None
    if isinstance(result, str) and is_unawaited(result):
        evidence = "the agent returned a coroutine that was never awaited"
        return Finding("empty_answer", evidence, last.index if last else None)
    if last is None or not is_only_words(last) or isinstance(actor.last_child, AgentSpan):
        return None
    model, reply = last.model, last.reply
    if model is None or reply is None or model.fault or model.shed or model.status != "done":
        return None
    if not any(message.content for message in last.new_messages or case.inference.messages):
        return None  # the sender records no content
    if unfinished := _unfinished(model, case.recording.session.source == "tracer"):
        return Finding("unfinished_reply", unfinished[0], last.index, level=unfinished[1])
    if isinstance(result, str) and result.strip() and result.strip() not in reply.content:
        return None  # the program made an answer of its own
    if not without_thoughts(reply.content).strip().strip(_INVISIBLE):
        return _empty(actor, last, model)
    tools = {tool.name for tool in model.tools or ()} or {it.step.name for it in actor.calls}
    tool = call_left_in(reply.content, case.inference.request or "", tools) if tools else None
    if tool is None or is_ending_tool(tool):
        return None
    evidence = f"the model wrote its call of {tool or 'a tool'} as text, so nothing ran"
    return Finding("tool_call_in_text", evidence, last.index, tool or None)


def _unfinished(model: ModelSpan, saw_chunks: bool) -> tuple[str, Level] | None:
    reason = (model.finish_reason or "").lower()
    if reason == "pause_turn":
        return "the model paused its turn, and was never asked to go on", "fault"
    if reason in _TOOL_STOPS:
        return "the model stopped to call a tool, and its reply holds no call", "fault"
    # A stream of bare text has no finish reason to lose. Only a provider's has an id.
    is_providers = model.response_id is not None or model.provider in _ALWAYS_FINISH
    if not (saw_chunks and model.first_chunk_ns is not None and is_providers):
        return None
    evidence = "the stream stopped before the reply was finished"
    if reason == "in_progress" or (not reason and _always_finishes(model)):
        return evidence, "fault"
    if reason or model.usage:
        return None
    # Some compatible servers never send a finish reason.
    looks_whole = model.output[0].content.rstrip().endswith(_SENTENCE_ENDS)
    return evidence, "suspicion" if looks_whole else "fault"


def _always_finishes(model: ModelSpan) -> bool:
    """Whether a stream is of an API that reports usage early, and always says why it ended."""
    if model.usage is None or model.provider not in _ALWAYS_FINISH:
        return False
    # Other hosts serve Claude in OpenAI's shape, where a count of the output marks the end.
    is_native = (model.response_id or "").startswith("msg_") or (model.usage.output_tokens or 0) < 2
    return model.provider != "anthropic" or is_native


def _empty(actor: Actor, last: Turn, model: ModelSpan) -> Finding | None:
    if model.finish_reason in ("queued", "in_progress") or (
        model.usage and not model.finish_reason
    ):
        return None  # it has yet to come, or came in a shape that was not understood
    level: Level = "fault"
    if actor.calls and not (call := actor.calls[-1]).step.fault:
        name = call.step.name
        is_write = writes(call.step, call.turn)
        if is_ending_tool(name) or (is_write is not False and _SPEAKING_TOOL.search(name)):
            return None  # the tool carried the answer
        if is_write:
            level = "suspicion"  # the work may well be done, with only the word of it missing
    evidence = "the model ended with no text and no tool call"
    return Finding("empty_answer", evidence, last.index, level=level)
