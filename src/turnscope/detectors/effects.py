"""Whether a tool call may have changed something, and why it did not."""

import re

from turnscope.detectors.wording.actions import action_of, stem, tool_terms
from turnscope.display import as_text
from turnscope.faults.error_text import lazy_pattern
from turnscope.faults.refusals import is_denial
from turnscope.records import Step
from turnscope.turns.ending_tools import is_answering_tool, is_ending_tool
from turnscope.turns.steps import PlacedStep, clip, describe
from turnscope.turns.writes import writes

_QUOTED_CHARS = 100
_REFUSING_WORDS = ("declined", "rejected", "denied", "refused", "failed")
_PERMITTING_WORDS = ("allowed", "eligible", "permitted")
_REFUSAL_CUES = (*_REFUSING_WORDS, *_PERMITTING_WORDS, "拒", "未通过", "不符合")
# For a look-up, "status: declined" is data. From the tool that was to act, it is a refusal.
_REFUSAL = lazy_pattern(rf"""
    (?: \b(?:status|state|result|outcome|decision)\W{{1,5}} | ^\W*(?:\w+[ ]){{0,3}} )
        (?P<word>{"|".join(_REFUSING_WORDS)}|(?:not[ _]|in)(?:{"|".join(_PERMITTING_WORDS)}))\b
  | ^[^，。]{{0,24}}(?P<chinese>被拒|拒绝|未通过|不符合)
""")
_FALSE_FLAG = re.compile(r"""\b(\w++)["']?[:=] ?false\b""")
# A tool that reads by its name can still be given a statement or a method that writes.
_WRITING_ARGUMENT = re.compile(
    r"(?i:\s*(?:insert into|update \S+ set|delete from))|(?:POST|PUT|PATCH|DELETE)$"
)


def may_write(call: PlacedStep) -> bool:
    """Whether a call is not known only to look."""
    step = call.step
    if is_ending_tool(step.name):
        return not is_answering_tool(step.name)  # handing over is an action too
    if writes(step, call.turn) is not False:
        return True
    values = step.arguments.values() if isinstance(step.arguments, dict) else ()
    return any(isinstance(value, str) and _WRITING_ARGUMENT.match(value) for value in values)


def why_not_done(call: PlacedStep) -> str | None:
    """What became of a call that did not do its work, such as "failed (…)". None if it did."""
    step = call.step
    if step.fault and not call.is_harmless:
        evidence = clip(" ".join(describe(step.fault).split()), _QUOTED_CHARS)
        return f"failed ({evidence})" if evidence else "failed"
    result = as_text(step.result)[:400]
    # "Cancelled by the user" is what a tool for cancelling says when it works.
    is_its_report = "cancel" in step.name.lower() and "cancel" in result.lower()
    if (is_denial(result) and not is_its_report) or (step.span and step.span.status == "paused"):
        return "was not approved"
    if writes(step, call.turn) and _is_refusal(step, result):
        return f"was refused ({clip(' '.join(result.split()), _QUOTED_CHARS)})"
    return None


def _is_refusal(step: Step, result: str) -> bool:
    """Whether a tool that was to act says no, and is not just giving back what it was told."""
    lowered = result.lower()
    if any(cue in lowered for cue in _REFUSAL_CUES) and (refusal := _REFUSAL().search(result)):
        asked = f"{step.name} {as_text(step.arguments)}".lower()
        word = refusal[refusal.lastgroup or 0].lower()
        return word not in asked and not re.search("reject|declin|deny|refus", step.name.lower())
    if "false" not in lowered:
        return False
    # "refunded": false, from `refund`
    flags = (it for it in _FALSE_FLAG.findall(lowered) if it.endswith(("ed", "sent", "paid")))
    return any(action_of(stem(flag)) in tool_terms(step.name)[0] for flag in flags)
