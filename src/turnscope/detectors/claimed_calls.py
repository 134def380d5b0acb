"""Which tool or call a claim is about, and whether a result bears it out."""

import re

from turnscope.detectors.effects import may_write
from turnscope.detectors.wording.actions import (
    CHANGES,
    WORLDLY_ACTIONS,
    action_of,
    actions_among,
    stems,
    tool_terms,
)
from turnscope.detectors.wording.claims import (
    Claim,
    stated_actions,
)
from turnscope.display import as_text
from turnscope.faults.error_text import lazy_pattern
from turnscope.turns.steps import PlacedStep
from turnscope.turns.writes import writes

_READ_CHARS = 20_000  # of one result
_COMMON = frozenset(("create", "update", "save", "delete", "send"))  # many tools do each of these
_MAKING = frozenset(("create", "book", "buy", "save"))
_CONFIRMING = stems("confirmed completed")
_SCHEDULING = stems("scheduled arranged")
_FILE_WORDS = stems("file files patch diff str editor based edit text code notebook multi")
IN_THE_TEXT = lazy_pattern(
    r"\b(?:below|above|following|here|draft|summary|example)\b|如下|以下|下面|草稿"
)
_FINISHED = lazy_pattern(r"""
    \b(?:completed?|issued|processed|succeeded|successful|sent|settled|confirmed|done)\b(?!\W?:)
  | 已完成|已到账|成功
""")


def overlap(claim: Claim, tool: str) -> int:
    does, things = tool_terms(tool)
    return len(claim.words & (things | does))


def fits(claim: Claim, tool: str) -> bool:
    """Whether this very tool is meant: "updated" alone could be said of anything."""
    does, things = tool_terms(tool)
    if "create" in does and claim.form == "own" and claim.verb in things:
        return True  # "I have ordered it", of `place_order`
    if claim.verb in _SCHEDULING and "book" in does:
        return bool(things & claim.words)
    shared = claim.actions & does
    is_distinctive = shared & WORLDLY_ACTIONS or (not claim.subject and shared - _COMMON)
    return bool(shared and (is_distinctive or not things or things & claim.words))


def is_about(claim: Claim, failed: PlacedStep) -> bool:
    step = failed.step
    if not claim.verb:
        return bool(writes(step, failed.turn))
    if fits(claim, step.name):
        return True
    does, things = tool_terms(step.name)
    if claim.actions & does:
        return not claim.may_be_old and not IN_THE_TEXT().search(claim.quote)
    # "I have booked the meeting" of `create_meeting`, "your table is confirmed" of `book_table`.
    both = does | claim.actions
    return (
        bool(things & claim.words)
        and "create" in both
        and both <= _MAKING
        and (claim.form == "own" or claim.verb in _CONFIRMING)
    )


def tells_of_a_change(claim: Claim) -> bool:
    is_change = claim.form == "own" and not claim.actions.isdisjoint(CHANGES)
    return is_change and not IN_THE_TEXT().search(claim.quote)


def could_do(claim: Claim, call: PlacedStep) -> bool:
    """Whether a call that worked may be what the claim tells of, by any of its words."""
    step = call.step
    does, things = tool_terms(step.name)
    if claim.actions & does or ("create" in does | claim.actions and things & claim.words):
        return True
    if "update" in does and things & claim.words and not claim.actions & WORLDLY_ACTIONS:
        return True
    is_editor = does & {"save", "update", "create"} and things <= _FILE_WORDS
    if is_editor and not claim.actions & {"send", *WORLDLY_ACTIONS}:
        return True  # a change to a file can be put in any words
    words = stems(f"{as_text(step.arguments)[:_READ_CHARS]} {as_text(step.result)[:_READ_CHARS]}")
    return not claim.actions.isdisjoint(map(action_of, words))


def singles_out(
    claim: Claim, failed: PlacedStep, acts: list[tuple[PlacedStep, str | None]]
) -> bool:
    """Whether the claim names an id that only the failed call had, and that was not a typo."""
    arguments = failed.step.arguments
    worked = [call for call, reason in acts if not reason and call.step.name == failed.step.name]
    seen = " ".join(f"{as_text(it.step.arguments)} {as_text(it.step.result)}" for it in worked)
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        text = str(value).lstrip("#")
        is_id = name.lower().endswith(("id", "number", "order")) and len(text) > 1
        if is_id and text not in seen and re.search(rf"\b{re.escape(text)}\b", claim.quote, re.A):
            return True
    return False


def tells_of(claim: Claim, call: PlacedStep) -> bool:
    """Whether a result gives the action as done."""
    fault = call.step.fault
    text = (fault.message if fault else as_text(call.step.result))[:_READ_CHARS]
    if call.step.fault and not re.search(r"already|已", text, re.IGNORECASE):
        return False
    if claim.actions & stated_actions(text):
        return True
    # `refund_status` gave "completed", or an order holds "refund": {"status": "issued"}.
    if call.step.fault or may_write(call):
        return False
    text = f"{call.step.name} {text}"
    nearby = (text[max(0, it.start() - 80) : it.start()] for it in _FINISHED().finditer(text))
    return any(claim.actions & actions_among(stems(words)) for words in nearby)
