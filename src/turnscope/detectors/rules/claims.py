"""Holds what an answer says was done against what the tools did."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from turnscope.detectors.answers import Utterance, answers_of
from turnscope.detectors.claimed_calls import (
    IN_THE_TEXT,
    could_do,
    fits,
    is_about,
    overlap,
    singles_out,
    tells_of,
    tells_of_a_change,
)
from turnscope.detectors.effects import may_write, why_not_done
from turnscope.detectors.kinds import Kind
from turnscope.detectors.registry import Case, Ending, detector
from turnscope.detectors.wording.actions import (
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
from turnscope.detectors.wording.doubts import may_be_news
from turnscope.detectors.wording.requests import asks_for_input, asks_for_text, without_enquiries
from turnscope.display import as_text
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
_READ_CHARS = 20_000  # of one message
_QUOTED_CHARS = 100


@detector(version=4)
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
            if finding.level == "fault" and record.is_beyond_doubt(claim, finding, answer):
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
        return not doable.isdisjoint(_named_in(self._requests))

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
        meant = [it for it in failures if is_about(claim, it[0])]
        if not meant and len(failures) == len(self._acts) and tells_of_a_change(claim):
            # Nothing at all was changed, so the words need not be the tool's.
            meant = [it for it in failures if writes(it[0].step, it[0].turn)]
        if meant:
            call, reason = meant[0]
            if self._was_made_good(claim, call) or self._is_known(claim, after=call):
                return None
            return _finding(claim, answer, call.step.name, f"{call.step.name} {reason}")
        if not claim.verb:
            return self._done_with_no_call(claim, answer)
        return None if claim.may_be_old else self._never_called(claim, answer)

    @lazy_property
    def _asked_for(self) -> dict[str, frozenset[str]]:
        """The tools for what the latest request asks, each with the actions that it names."""
        asked = _named_in([without_enquiries(self._requests[-1])])
        return {name: both for name in self._acting_tools if (both := tool_terms(name)[0] & asked)}

    def _done_with_no_call(self, bare: Claim, answer: Utterance) -> Finding | None:
        """A bare "Done!" most likely means what was asked for, and so is only suspect."""
        actions = next(iter(self._asked_for.values()), None)
        meaning = actions and replace(bare, form="state", verb=min(actions), actions=actions)
        finding = self._never_called(meaning, answer) if meaning else None
        return finding and replace(finding, level="suspicion")

    @lazy_property
    def _calls_as_text(self) -> list[str]:
        steps = (call.step for call in self._inference.steps)
        return [f"{step.name} {as_text(step.arguments)}"[:_READ_CHARS] for step in steps]

    def is_beyond_doubt(self, claim: Claim, finding: Finding, answer: Utterance) -> bool:
        """Whether it reports what was asked for: "the concert was cancelled" may not."""
        if not claim.is_plain:
            return False
        words, asked = stems(claim.thing), " ".join(self._requests)
        if claim.form == "state":
            given = " ".join([asked, finding.tool or "", *self._calls_as_text])
            if may_be_news(claim, answer.text, given):
                return False
        if actions_among(words) or words & (stems(asked) | tool_terms(finding.tool or "")[1]):
            return True
        # Chinese words are not split, so there a shared character stands in for a shared word.
        return not claim.thing or any(it in asked for it in claim.thing if not it.isascii())

    def _was_made_good(self, claim: Claim, failed: PlacedStep) -> bool:
        """Whether the claim may be about another call, which worked."""
        is_later = False
        closeness = overlap(claim, failed.step.name)
        for call, reason in self._acts:
            is_later |= call is failed
            name = call.step.name
            if reason:
                continue
            if name == failed.step.name:
                if not singles_out(claim, failed, self._acts):
                    return True
                continue
            is_open_ended = is_later and writes(call.step, call.turn) is None
            if not claim.verb or is_open_ended or is_shell(name, None, None):
                return True
            if could_do(claim, call) and (is_later or overlap(claim, name) >= closeness):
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
        return any(tells_of(claim, call) for call in steps)

    def _never_called(self, claim: Claim, answer: Utterance) -> Finding | None:
        fitting = [name for name in self._acting_tools if fits(claim, name)]
        if claim.form == "promise" or not claim.words:
            # "I'll send it now" and "Done!" leave it to the request to say what.
            fitting += [name for name, asked in self._asked_for.items() if asked & claim.actions]
        tool = max(fitting, key=lambda name: overlap(claim, name), default=None)
        is_worldly = bool(claim.actions & WORLDLY_ACTIONS)
        if not (tool or is_worldly or (claim.form == "own" and is_action(claim.verb))):
            return None
        if not is_worldly and (IN_THE_TEXT().search(claim.quote) or "```" in answer.text):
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
            # And the answer to "Did my refund go through?" reads out a look-up, in any words.
            has_looked = bool(self._inference.steps)
            asked = map(without_enquiries, self._requests) if has_looked else self._requests
            if done or claim.actions.isdisjoint(_named_in(asked)):
                return True
        elif any(writes(it.step, it.turn) is None or could_do(claim, it) for it in done):
            return True
        return self._is_known(claim) or self._may_be_old(claim)

    def _never_looked(self, claim: Claim, answer: Utterance) -> Finding | None:
        """A promise to look something up, after which the run just ended."""
        worked = {call.step.name for call in self._inference.steps if not call.step.fault}
        fitting = [name for name, can in self._offered.items() if not can and overlap(claim, name)]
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


def _named_in(requests: Iterable[str]) -> frozenset[str]:
    """The actions that the user's words name."""
    return frozenset(map(action_of, stems(" ".join(requests).replace("money back", "refund"))))


@lru_cache(maxsize=32)  # most sessions have the same system prompt
def _told(text: str) -> frozenset[str]:
    return frozenset().union(*(claim.actions for claim in claims_in(text)))


def _finding(
    claim: Claim, answer: Utterance, tool: str | None, truth: str, level: Level = "fault"
) -> Finding:
    quote = clip(claim.quote.rstrip(".。!！"), _QUOTED_CHARS)
    says = "ends on the promise" if claim.form == "promise" else "says"
    evidence = f'the answer {says} "{quote}", but {truth}'
    return Finding(FALSE_CLAIM.name, evidence, answer.turn, tool, level=level)
