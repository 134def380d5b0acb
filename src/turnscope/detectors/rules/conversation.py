"""What a request lost of the ones before it in its conversation."""

import re
from collections.abc import Iterator, Sequence

from turnscope.detectors.kinds import Kind
from turnscope.detectors.registry import Case, Ending, detector
from turnscope.lazy import lazy_regex
from turnscope.records import Diagnosis, Finding, Level, Message, Turn
from turnscope.turns.exchange import context_after, first_turn, last_turn, previous_context
from turnscope.turns.inference import TurnInference
from turnscope.turns.steps import clip
from turnscope.turns.threads import history_end

CONTEXT_DROPPED = "context_dropped"
KINDS = (
    Kind(
        "asked_again",
        title="Asked again for what trimming had dropped",
        fix="Keep the ids and facts that the user gave when you trim: pin them, or summarize.",
        phrase="{evidence}",
        groups_by="kind",
    ),
    Kind(
        CONTEXT_DROPPED,
        level="advice",
        fix="If the agent needed this, pin it or summarize it when you trim.",
        phrase="{evidence}",
        precedes_reply=True,
    ),
)

_QUOTED_CHARS = 160
_READ_CHARS = 2_000
# What left the context longer ago than this may belong to a matter that is closed.
_RECENT_REQUESTS = 3
_QUESTION_CUES = ("?", "？", "please", " need ", "请")
_SENTENCE = lazy_regex(r"[^.!?。！？\n]+[.!?。！？]?")
_ASKS = lazy_regex(
    r"\b(?:what(?:'s|’s| is| was| are)|which|provide|give me|send me|tell me|share|remind me"
    r"|let me know|(?:may|can|could) I (?:have|get)|I(?:'ll|’ll| will)? need|do you have)\b"
    r"|请(?:问|提供|告诉|告知|输入)|是多少|是什么",
    re.IGNORECASE,
)
_OFFER = lazy_regex(r"\b(?:if|whether|in case|whenever|else)\b|如果", re.IGNORECASE)
# "I need these: 1. your order number. 2. …" is one question.
_LIST_ITEM = lazy_regex(r"[.:]?\s{0,3}\n\s{0,6}(?:\d{1,2}[.)]|[-*•])\s|\*\*")
_ANOTHER = lazy_regex(
    r"\b(?:another|other|different|new|second|wrong|changed?)\b|另|新的|其他", re.I
)
# "your order number", "the booking reference", "which invoice"
_NAMED_ID = lazy_regex(
    r"(?P<is_other>\b(?:another|other|new|different) |新的|其他)?"
    r"(?:\b(?!(?:the|your|that|this|an?)\b)([a-z]{3,20})(?:'s)?[ _](?:number|id|code|reference)"
    r"|\b(?:number|id|code|reference) (?:of|for) (?:the|your|that) ([a-z]{3,20})"
    r"|\bwhich ([a-z]{3,20})|([\u4e00-\u9fff]{2})(?:编号|号))",
    re.IGNORECASE,
)
_MARKER = r"\[[A-Za-z][\w.-]*:[0-9a-f]{6,32}\]"
_ID = rf"{_MARKER}|(?<![A-Za-z0-9$€£.,:-])(?=[A-Za-z_-]{{0,32}}\d)[A-Za-z0-9][A-Za-z0-9_-]{{2,40}}"
# What is asked for by another name than "… number", and how the user will have given it.
_DETAILS = {
    "your e-?mail|e-?mail address|邮箱": r"\[email:\w+\]|[\w.+-]{1,64}@[\w-]+\.[\w.]+\w",
    "(?:phone|mobile|contact) number|电话|手机号": r"\[phone:\w+\]|\+?\d{1,3}(?:[ -]\d{3,4}){2,3}",
    "your (?:full |first )?name": r"\[name:\w+\]|(?<=[Mm]y name is )[A-Z][\w'-]+",
    "(?:your|delivery|shipping) address": r"\[street:\w+\]|\d+ [A-Z]\w+ (?:St|Ro?a?d|Av)",
    "zip|post(?:al )?code": r"(?i:zip|post(?:al )?code)\D{0,12}?\b([A-Z]{0,2}\d[\dA-Z]{1,4})",
}
# What may stand between "order" and the id.
_LINK = r"(?i:s|'s|[ _](?:number|id|no\.?|code|ref(?:erence)?|is|was|are)|,? it['’]s|编号|号|是)*"


@detector(version=2)
def asked_again(case: Case) -> Iterator[Ending | Finding]:
    """The answer asks for something that the user gave earlier, and the model no longer has.

    The earlier requests are read only if the answer asks for something.
    """
    turn = last_turn(case.inference) if case.earlier else None
    if not (case.earlier and turn and turn.reply) or turn.reply.tool_calls:
        return
    questions = _questions(turn.reply.content)
    sent = _visible(case.inference, turn)[:-1] if questions else []
    if not sent or _ANOTHER.search(case.inference.request or ""):
        return
    # Where it has such a detail, it wants that confirmed or did not read it.
    heard = "\n".join(message.content for message in sent if message.role == "user")
    wanted = {pattern: question for question, pattern in questions if not pattern.search(heard)}
    if not wanted:
        return
    earlier = list(case.earlier.requests())
    own = _leading_up_to(sent, earlier)
    for back, before in enumerate(own or earlier, 1):
        context = context_after(before)
        for pattern, question in wanted.items():
            if (given := _given(context, pattern)) is None:
                continue
            message, value = given
            if any(value in _text(it) for it in sent):
                return
            is_sure = (bool(own) and back <= _RECENT_REQUESTS) or case.earlier.is_marked_bad
            when = {1: "", 2: " a request earlier"}.get(back, f" {back - 1} requests earlier")
            evidence = (
                f"{_quoted(message, value)} had left the context{when},"
                f" and the agent asked “{clip(question, _QUOTED_CHARS)}”"
            )
            level: Level = "fault" if is_sure else "suspicion"
            found = Finding("asked_again", evidence, turn.index, level=level)
            yield Ending(found, case.inference.root) if is_sure else found
            return


def dropped_before(case: Case, diagnosis: Diagnosis) -> list[Finding]:
    """For a session that failed: the likeliest to matter of what left just before it."""
    turn = first_turn(case.inference)
    sent = _visible(case.inference, turn) if turn else []
    is_quoted = any(finding.kind == "asked_again" for finding in diagnosis.findings)
    if not (case.earlier and turn and sent) or is_quoted:
        return []
    before = previous_context(sent, case.earlier.requests())
    kept = "\n".join(message.content for message in sent)
    held = {message.content for message in sent}
    left = [
        message
        for message in before
        if message.role != "system" and message.content not in held and message.content not in kept
    ]
    if not left:
        return []
    now = set(re.findall(r"\w{4,}", f"{case.inference.request} {sent[-1].content}".lower()))

    def weight(message: Message) -> tuple[bool, bool, int]:
        text = message.content[:_READ_CHARS]
        has_lost_id = any(value not in kept for value in re.findall(_ID, text))
        shared = len(now.intersection(re.findall(r"\w{4,}", text.lower())))
        return message.role == "user", has_lost_id, shared

    others = f", with {len(left) - 1} more" if len(left) > 1 else ""
    message = max(left, key=weight)
    evidence = f"{_quoted(message)} left the context before this request{others}"
    # An id that the user gave is a lead, where nothing else explains the failure.
    is_lead = diagnosis.outcome != "failed" and all(weight(message)[:2])
    found = Finding(
        CONTEXT_DROPPED, evidence, turn.index, level="suspicion" if is_lead else "advice"
    )
    found.detector, found.version = "turnscope.dropped_before", "1"
    return [found] if case.allows(found) else []


def _leading_up_to(sent: Sequence[Message], earlier: list[TurnInference]) -> list[TurnInference]:
    """The requests that this one's history comes from. An app may give many chats one id."""
    resent = {message.content for message in sent[: history_end(sent)]}
    own = []
    for before in earlier:
        context = context_after(before)
        said = {before.request, context[-1].content} - {""} if context else set()
        if said & resent:
            own.append(before)
            resent.update(message.content for message in context)
    return own


def _visible(inference: TurnInference, turn: Turn) -> list[Message]:
    """A turn's input and reply, or nothing where the provider holds a part that we cannot see."""
    if turn.model is None or turn.model.server_history:
        return []
    return context_after(inference, turn)


def _questions(answer: str) -> list[tuple[str, re.Pattern[str]]]:
    """The sentences that ask for a detail, each with a pattern that finds such a detail."""
    found = []
    answer = answer[-_READ_CHARS:]
    if not any(cue in answer.lower() for cue in _QUESTION_CUES):
        return []
    for sentence in _SENTENCE.findall(_LIST_ITEM.sub(" ", answer)):
        asks = _ASKS.search(sentence)
        if asks is None or _OFFER.search(sentence, 0, asks.end()):
            continue
        if not any(cue in sentence.lower() for cue in _QUESTION_CUES):
            continue
        # Only what is asked for counts. In Chinese, that may come before the asking.
        asked = _OFFER.split(sentence[asks.start() :] if asks[0].isascii() else sentence)[0]
        patterns = [it for words, it in _DETAILS.items() if re.search(words, asked, re.I)]
        for match in _NAMED_ID.finditer(asked):
            if match["is_other"]:
                continue
            noun = re.escape(match[match.lastindex or 0])
            patterns.append(rf"(?<![A-Za-z])(?i:{noun}){_LINK}[ :=#：,(\"'*`]{{0,4}}({_ID})")
        found += [(sentence.strip(), re.compile(pattern)) for pattern in patterns]
    return found


def _given(messages: Sequence[Message], pattern: re.Pattern[str]) -> tuple[Message, str] | None:
    """The user's latest message that has the detail, or that answered a question for it."""
    for place in range(len(messages) - 1, -1, -1):
        message = messages[place]
        if message.role != "user":
            continue
        if match := pattern.search(message.content):
            return message, match[match.lastindex or 0]
        bare = re.search(f"({_ID})", message.content) if len(message.content) < 60 else None
        if (
            bare
            and place
            and any(it == pattern for _, it in _questions(messages[place - 1].content))
        ):
            return message, bare[1]
    return None


def _text(message: Message) -> str:
    return f"{message.content} {[call.arguments for call in message.tool_calls]}"


def _quoted(message: Message, value: str = "") -> str:
    """The message, or the part of a long one that has `value`."""
    text = " ".join(message.content.split())
    start = 0 if len(text) <= _QUOTED_CHARS else max(0, text.find(value) - _QUOTED_CHARS // 2)
    whose = {"user": "the user's", "tool": "a tool's"}.get(message.role, "the agent's")
    return f"{whose} “{'…' if start else ''}{clip(text[start:], _QUOTED_CHARS)}”"
