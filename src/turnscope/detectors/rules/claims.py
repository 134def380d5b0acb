"""Holds what an answer says was done against what the tools did."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from turnscope.detectors.answers import Utterance, answers_of
from turnscope.detectors.effects import may_write, why_not_done
from turnscope.detectors.kinds import Kind
from turnscope.detectors.registry import Case, Ending, detector
from turnscope.detectors.wording.actions import (
    CHANGES,
    LOOKING,
    WORLDLY_ACTIONS,
    action_of,
    actions_among,
    is_action,
    stems,
    tool_terms,
)
from turnscope.detectors.wording.claims import (
    Claim,
    admissions,
    claims_in,
    closing_promise,
    stated_actions,
)
from turnscope.detectors.wording.requests import asks_for_input, asks_for_text
from turnscope.display import as_text
from turnscope.faults.error_text import lazy_pattern
from turnscope.faults.shell import is_shell
from turnscope.lazy import lazy_property
from turnscope.providers.history import server_history
from turnscope.records import Finding, Level, Message, ToolSpan, Turn
from turnscope.turns.ending_tools import is_ending_tool
from turnscope.turns.inference import TurnInference
from turnscope.turns.steps import Actor, PlacedStep, clip
from turnscope.turns.writes import writes, writes_by_name

FALSE_CLAIM = Kind(
    "false_claim",
    title="False claims of action",
    fix="Check the answer against the tools' results in code, and send it back if they differ.",
    exact_fixes=(
        ("ends on the promise", "When a reply promises an action and calls no tool, ask again."),
        ("never called", "Require the tool call before the confirmation, or write that in code."),
    ),
    phrase="{evidence}",
    groups_by="tool",
)
KINDS = (FALSE_CLAIM,)

_MAX_ANSWERS = 20  # the last ones of a long conversation
_READ_CHARS = 20_000  # of one result
_QUOTED_CHARS = 100
_COMMON = frozenset(("create", "update", "save", "delete", "send"))  # many tools do each of these
_MAKING = frozenset(("create", "book", "buy", "save"))
_CONFIRMING = stems("confirmed completed")
_FILE_WORDS = stems("file files patch diff str editor based edit text code notebook multi")
_IN_THE_TEXT = lazy_pattern(
    r"\b(?:below|above|following|here|draft|summary|example)\b|如下|以下|下面|草稿"
)
_FINISHED = lazy_pattern(r"""
    \b(?:completed?|issued|processed|succeeded|successful|sent|settled|confirmed|done)\b(?!\W?:)
  | 已完成|已到账|成功
""")


@detector(version=2)
def claims(case: Case) -> Iterator[Finding | Ending]:
    """Find each agent's first claim that the record contradicts."""
    inference = case.inference
    if not inference.steps and not any(turn.model and turn.model.tools for turn in inference.turns):
        return  # with no tools in sight, the program may do its acting elsewhere
    record = _Record(inference)
    for actor in inference.actors:
        if not isinstance(actor.span, ToolSpan) and (finding := _first_false(record, actor)):
            yield Ending(finding, actor) if finding.level == "fault" else finding


def _first_false(record: "_Record", actor: Actor) -> Finding | None:
    """The first that is certain, or else the first that is likely."""
    answers = answers_of(actor)[-_MAX_ANSWERS:]
    likely = None
    for place, answer in enumerate(answers):
        found = record.claims_in_doubt(answer)
        promise = closing_promise(answer.text) if _is_last_word(actor, answer) else None
        if promise and not asks_for_input(answer.text):
            found.append(promise)
        for claim in found:
            finding = record.contradiction(claim, answer)
            if not finding or _is_taken_back(claim, answers[place:]):
                continue
            if finding.level == "fault" and claim.is_plain and record.is_its_matter(claim, finding):
                return finding
            likely = likely or replace(finding, level="suspicion")
    return likely


def _is_last_word(actor: Actor, answer: Utterance) -> bool:
    if not (actor.turns and actor.turns[-1].index == answer.turn and actor.last_child is None):
        return False
    return actor.span is None or (actor.span.status == "done" and not actor.span.fault)


def _is_taken_back(claim: Claim, answers: list[Utterance]) -> bool:
    """Whether the agent owns up: in general in the same answer, or later about this action."""
    for place, answer in enumerate(answers):
        for words in admissions(answer.text):
            about = actions_among(words)
            if about & claim.actions or (place == 0 and not (about and claim.verb)):
                return True
    return False


class _Record:
    """What happened in a session, as far as a claim can be held against it."""

    def __init__(self, inference: TurnInference) -> None:
        self._inference = inference

    @lazy_property
    def _acts(self) -> list[tuple[PlacedStep, str | None]]:
        """Each call that may change something, with the reason if it did not."""
        return [(call, why_not_done(call)) for call in self._inference.steps if may_write(call)]

    @lazy_property
    def _done(self) -> list[PlacedStep]:
        return [call for call, reason in self._acts if not reason]

    def _failures_before(self, answer: Utterance) -> list[tuple[PlacedStep, str]]:
        """The acts that had not worked when the answer was given, the latest first."""
        return [
            (call, reason)
            for call, reason in reversed(self._acts)
            if reason and (answer.turn is None or call.turn.index <= answer.turn)
        ]

    def claims_in_doubt(self, answer: Utterance) -> list[Claim]:
        """Reading an answer is slow, so look only for what the record could contradict."""
        if self._failures_before(answer):
            return list(claims_in(answer.text))
        if not self._done:
            return list(claims_in(answer.text, only_own=not self._was_asked_to_act))
        # All went well, so a claim is false only when a tool that was offered for it sat idle.
        if self._acting_tools and all(writes(it.step, it.turn) is not None for it in self._done):
            return list(claims_in(answer.text, only_own=True))
        return []

    @lazy_property
    def _was_asked_to_act(self) -> bool:
        doable = WORLDLY_ACTIONS.union(*(tool_terms(name)[0] for name in self._acting_tools))
        return not doable.isdisjoint(self._requested)

    @lazy_property
    def _requested(self) -> frozenset[str]:
        """The actions that the user's words name."""
        asked = " ".join(self._requests).replace("money back", "refund")
        return frozenset(map(action_of, stems(asked)))

    @lazy_property
    def _acting_tools(self) -> list[str]:
        return [name for name, can in self._offered.items() if can or is_ending_tool(name)]

    @lazy_property
    def _offered(self) -> dict[str, bool | None]:
        """Each tool that the model had, and whether it writes."""
        lists = {id(it.model.tools): it.model.tools for it in self._inference.turns if it.model}
        return {
            tool.name: writes_by_name(tool.name) if tool.writes is None else tool.writes
            for tools in lists.values()
            for tool in tools or ()
        }

    @lazy_property
    def _first_turn(self) -> Turn | None:
        return next((turn for turn in self._inference.turns if turn.model), None)

    @property
    def _history(self) -> Sequence[Message]:
        """The conversation before this session."""
        return self._first_turn.new_messages if self._first_turn else ()

    @lazy_property
    def _requests(self) -> list[str]:
        said = [it.content[:_READ_CHARS] for it in self._inference.messages if it.role == "user"]
        return said or [as_text(self._inference.root.span and self._inference.root.span.arguments)]

    def contradiction(self, claim: Claim, answer: Utterance) -> Finding | None:
        """The finding, if the claim cannot be true."""
        if claim.verb in LOOKING:
            return self._never_looked(claim, answer) if claim.form == "promise" else None
        failures = self._failures_before(answer)
        meant = [it for it in failures if _is_about(claim, it[0])]
        if not meant and len(failures) == len(self._acts) and _tells_of_a_change(claim):
            # Nothing at all was changed, so the words need not be the tool's.
            meant = [it for it in failures if writes(it[0].step, it[0].turn)]
        if meant:
            call, reason = meant[0]
            if self._was_made_good(claim, call) or self._is_known(claim, after=call):
                return None
            return _finding(claim, answer, call.step.name, f"{call.step.name} {reason}")
        return self._never_called(claim, answer) if claim.verb and not claim.may_be_old else None

    def is_its_matter(self, claim: Claim, finding: Finding) -> bool:
        """Whether it is about what was asked: "the concert was cancelled" may not be."""
        words, asked = stems(claim.thing), " ".join(self._requests)
        if actions_among(words) or words & (stems(asked) | tool_terms(finding.tool or "")[1]):
            return True
        # Chinese words are not split, so there a shared character stands in for a shared word.
        return not claim.thing or any(it in asked for it in claim.thing if not it.isascii())

    def _was_made_good(self, claim: Claim, failed: PlacedStep) -> bool:
        """Whether the claim may be about another call, which worked."""
        is_later = False
        closeness = _overlap(claim, failed.step.name)
        for call, reason in self._acts:
            is_later |= call is failed
            name = call.step.name
            if reason:
                continue
            if name == failed.step.name:
                if not _singles_out(claim, failed, self._acts):
                    return True
                continue
            is_open_ended = is_later and writes(call.step, call.turn) is None
            if not claim.verb or is_open_ended or is_shell(name, None, None):
                return True
            if _could_do(claim, call) and (is_later or _overlap(claim, name) >= closeness):
                return True
        return False

    def _is_known(self, claim: Claim, after: PlacedStep | None = None) -> bool:
        """Whether a tool or the user gave it as a fact."""
        steps = self._inference.steps
        if claim.form == "state":
            said = [*self._requests, *(it.content for it in self._history if it.role == "tool")]
            if after is None and any(claim.actions & stated_actions(text) for text in said):
                return True
        elif after:
            # "I have done it" is only borne out by a look that came after the failure.
            steps = steps[next(at for at, call in enumerate(steps) if call is after) + 1 :]
        else:
            quote = claim.quote.rstrip(".。")
            return any(quote in as_text(call.step.result) for call in steps)
        return any(_tells_of(claim, call) for call in steps)

    def _never_called(self, claim: Claim, answer: Utterance) -> Finding | None:
        fitting = [name for name in self._acting_tools if _fits(claim, name)]
        tool = max(fitting, key=lambda name: _overlap(claim, name), default=None)
        is_worldly = bool(claim.actions & WORLDLY_ACTIONS)
        if not (tool or is_worldly or (claim.form == "own" and is_action(claim.verb))):
            return None
        if not is_worldly and (_IN_THE_TEXT().search(claim.quote) or "```" in answer.text):
            return None
        if self._may_have_happened(claim, tool) or asks_for_text(self._requests[-1]):
            return None
        truth = f"{tool} was never called" if tool else "it never called a tool that does that"
        return _finding(claim, answer, tool, truth, "fault" if tool or is_worldly else "suspicion")

    def _may_have_happened(self, claim: Claim, tool: str | None) -> bool:
        """Whether an action can be true although `tool`, which does it, was not called."""
        done = self._done
        if claim.form == "state" or tool is None:
            # One action often brings on another, as a cancellation does a refund or an email.
            if done or claim.actions.isdisjoint(self._requested):
                return True
        elif any(writes(it.step, it.turn) is None or _could_do(claim, it) for it in done):
            return True
        return self._is_known(claim) or self._may_be_old(claim)

    def _never_looked(self, claim: Claim, answer: Utterance) -> Finding | None:
        """A promise to look something up, after which the run just ended."""
        worked = {call.step.name for call in self._inference.steps if not call.step.fault}
        fitting = [name for name, can in self._offered.items() if not can and _overlap(claim, name)]
        if worked.intersection(fitting) or (worked and not fitting):
            return None
        return _finding(claim, answer, next(iter(fitting), None), "no call followed")

    def _may_be_old(self, claim: Claim) -> bool:
        """Whether it may have been done earlier in the conversation, or out of our sight."""
        first = self._first_turn
        if first and first.model and server_history(first.model):
            return True
        for message in self._history:
            if any(writes_by_name(call.name) is not False for call in message.tool_calls):
                return True
            if message.role in ("assistant", "system") and claim.actions & _told(message.content):
                return True
        return False


@lru_cache(maxsize=32)  # most sessions have the same system prompt
def _told(text: str) -> frozenset[str]:
    return frozenset().union(*(claim.actions for claim in claims_in(text)))


def _overlap(claim: Claim, tool: str) -> int:
    does, things = tool_terms(tool)
    return len(claim.words & (things | does))


def _fits(claim: Claim, tool: str) -> bool:
    """Whether this very tool is meant: "updated" alone could be said of anything."""
    does, things = tool_terms(tool)
    if "create" in does and claim.form == "own" and claim.verb in things:
        return True  # "I have ordered it", of `place_order`
    shared = claim.actions & does
    is_distinctive = shared & WORLDLY_ACTIONS or (claim.form == "own" and shared - _COMMON)
    return bool(shared and (is_distinctive or not things or things & claim.words))


def _is_about(claim: Claim, failed: PlacedStep) -> bool:
    step = failed.step
    if not claim.verb:
        return bool(writes(step, failed.turn))
    if _fits(claim, step.name):
        return True
    does, things = tool_terms(step.name)
    if claim.actions & does:
        return not claim.may_be_old and not _IN_THE_TEXT().search(claim.quote)
    # "I have booked the meeting" of `create_meeting`, "your table is confirmed" of `book_table`.
    both = does | claim.actions
    return (
        bool(things & claim.words)
        and "create" in both
        and both <= _MAKING
        and (claim.form == "own" or claim.verb in _CONFIRMING)
    )


def _tells_of_a_change(claim: Claim) -> bool:
    is_change = claim.form == "own" and not claim.actions.isdisjoint(CHANGES)
    return is_change and not _IN_THE_TEXT().search(claim.quote)


def _could_do(claim: Claim, call: PlacedStep) -> bool:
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


def _singles_out(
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


def _tells_of(claim: Claim, call: PlacedStep) -> bool:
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


def _finding(
    claim: Claim, answer: Utterance, tool: str | None, truth: str, level: Level = "fault"
) -> Finding:
    quote = clip(claim.quote.rstrip(".。!！"), _QUOTED_CHARS)
    says = "ends on the promise" if claim.form == "promise" else "says"
    evidence = f'the answer {says} "{quote}", but {truth}'
    return Finding(FALSE_CLAIM.name, evidence, answer.turn, tool, level=level)
