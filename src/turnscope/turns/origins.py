"""Finds where the value of a call's argument came from, among all that the model was given."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from turnscope.display import as_text
from turnscope.records import Json, Message, Turn
from turnscope.records.limits import split_mark

Source: TypeAlias = Literal["user", "tool", "prompt", "nowhere"]

_ISO_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)")
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d)(?::00)?z?")
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?")
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
# What may follow a value that is still that value: the zeros of "4.00", or the "th" of "20th".
# A date may also go on with a time.
_VALUE_END = re.compile(r"(?:(?<=\d)(?:\.0+|st|nd|rd|th|t\d\d))?(?![0-9a-z_]|\.\d)")
_THOUSANDS = re.compile(r"(?<=\d),\d{3}(?!\d)")
_MAX_TRIES = 50  # in one text, for a value as short as "1"
# About a tenth of a second for one session, after which a value's source is unknown.
_MAX_CHARS_SEARCHED = 100_000_000
_CHARS_OF_A_SEARCH = 2_000  # what starting one costs, in the same unit
_MAX_VALUES = 50  # of one call


class Passage(NamedTuple):
    """One text that the model was given, in lower case."""

    source: Source
    turn: int  # the turn that was sent the message, or that made the call
    tool: str | None
    text: str


class Origin(NamedTuple):
    """Where one value in a call's arguments came from."""

    name: str  # a path such as `flights[0].date`
    value: Json
    source: Source | None  # None if the record is too incomplete to tell
    turn: int | None = None  # of the user's message or the tool's call
    tool: str | None = None


class Given:
    """What a session's model had been given by each of its calls. Read it forwards."""

    def __init__(self, turns: Sequence[Turn], request: str | None) -> None:
        self._unread = _passages(turns, request)
        self._reached = (-1, 0)
        self._passages: dict[Source, list[Passage]] = {"user": [], "tool": [], "prompt": []}
        self._chars_searched = 0
        self._is_whole = bool(turns and turns[0].new_messages)

    def advance_to(self, turn: Turn, step: int) -> None:
        """Take in all that came before this call."""
        place = (turn.index, 0 if _were_asked_together(turn) else step)
        while self._reached < place:
            self._reached, passages = next(self._unread)
            for passage in passages:
                self._passages[passage.source].append(passage)
                if split_mark(passage.text)[1]:
                    self._is_whole = False

    def find(self, value: Json, source: Source) -> Passage | None:
        """The latest passage of this sort that has the value."""
        spellings = spellings_of(value)
        for passage in reversed(self._passages[source]):
            self._chars_searched += len(passage.text) + _CHARS_OF_A_SEARCH
            if self._chars_searched > _MAX_CHARS_SEARCHED:
                self._is_whole = False
                break
            if mentions(passage.text, spellings):
                return passage
        return None

    def can_trace(self, value: Json) -> bool:
        """Whether not finding a value shows that the model was not given it."""
        if not self._is_whole or not spellings_of(value):
            return False
        from turnscope.redaction import MARKER  # slow to load

        # A value that is masked for its field's name stays unmasked in a sentence.
        return not (isinstance(value, str) and (MARKER.search(value) or split_mark(value)[1]))

    def origin(self, name: str, value: Json) -> Origin:
        """The user goes first, since a tool's result often only echoes what they said."""
        if passage := self.find(value, "user") or self.find(value, "tool"):
            return Origin(name, value, passage.source, passage.turn, passage.tool)
        if self.find(value, "prompt"):
            return Origin(name, value, "prompt")
        return Origin(name, value, "nowhere" if self.can_trace(value) else None)


def origins_of(turns: Sequence[Turn], request: str | None, turn: Turn, step: int) -> list[Origin]:
    """Where each value in one call's arguments came from."""
    given = Given(turns, request)
    given.advance_to(turn, step)
    values = islice(leaves(turn.steps[step].arguments), _MAX_VALUES)
    return [given.origin(name, value) for name, value in values]


def _were_asked_together(turn: Turn) -> bool:
    """Calls that a model asked for in one reply had seen none of each other's results."""
    return bool(turn.reply and turn.reply.tool_calls)


def _passages(
    turns: Sequence[Turn], request: str | None
) -> Iterator[tuple[tuple[int, int], list[Passage]]]:
    """Yield each call's turn and step, with the passages that came since the call before it."""
    new = []
    if request and not (turns and turns[0].new_messages):
        new.append(Passage("user", 0, None, request.lower()))
    for before, turn in zip([None, *turns], turns, strict=False):
        new += _messages(turn, before)
        yield (turn.index, 0), new
        new = []
        for place, step in enumerate(turn.steps):
            if step.result is not None:
                new.append(Passage("tool", turn.index, step.name, as_text(step.result).lower()))
            elif step.fault:
                new.append(Passage("tool", turn.index, step.name, step.fault.message.lower()))
            if not _were_asked_together(turn):
                yield (turn.index, place + 1), new
                new = []


def _messages(turn: Turn, before: Turn | None) -> Iterator[Passage]:
    from_user = {id(message) for message in user_messages(turn, before)}
    # Only the first input holds what no turn of this session made, such as an earlier exchange.
    is_first = before is None or before.model is None
    tool_of = {call.id: call.name for it in turn.new_messages for call in it.tool_calls}
    for message in turn.new_messages:
        if id(message) in from_user:
            yield Passage("user", turn.index, None, message.content.lower())
        elif message.role == "tool" and is_first:
            tool = message.name or tool_of.get(message.tool_call_id)
            yield Passage("tool", 0, tool, message.content.lower())
        elif message.role == "system" or is_first:
            yield Passage("prompt", turn.index, None, message.content.lower())
    if is_first and turn.model and turn.model.tools:
        yield Passage("prompt", turn.index, None, as_text(turn.model.tools).lower())


def user_messages(turn: Turn, before: Turn | None) -> list[Message]:
    """What the user said just before a turn. Some loops send results in the user's role."""
    messages = turn.new_messages
    awaits_results = before is not None and before.steps and turn.new_from > 0
    if awaits_results and not any(message.role == "tool" for message in messages):
        return []
    return [message for message in messages if message.role == "user"]


def leaves(value: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """Yield each plain value inside an argument, with a path such as `flights[0].date`."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield from leaves(inner, f"{path}[{place}]")
    elif value is not None:
        yield path, value


def plain_text(value: Json) -> str:
    """One spelling for a plain value, so that 4, 4.0 and "4" are equal."""
    text = str(value).strip().lower()
    if "." in text and _NUMBER.fullmatch(text):
        return text.rstrip("0").removesuffix(".")
    return text


def spellings_of(value: Json) -> list[str]:
    """The ways in which a text may give this value. A flag has none."""
    text = plain_text(value)
    if not text or isinstance(value, bool):
        return []
    spellings = [text]
    if _NUMBER.fullmatch(text):
        whole, point, decimals = text.partition(".")
        spellings.append(f"{int(whole):,}{point}{decimals}")
        if decimals:
            spellings += [f"{it}0" for it in spellings]
    elif date := _ISO_DATE.fullmatch(text):
        month, day = int(date[1]), int(date[2])
        for name in (_MONTHS[month - 1], _MONTHS[month - 1][:3]):
            spellings += [f"{name} {day}", f"{day} {name}"]
        spellings.append(f"{month}月{day}")
    elif moment := _ISO_TIME.fullmatch(text):
        date_text, time = moment.groups()
        spellings += [f"{date_text}{link}{time}" for link in (" ", "t", " at ")]
        spellings.append(f"{time} on {date_text}")
    elif "_" in text:
        spellings += [text.replace("_", " "), text.replace("_", "-")]
    return list(dict.fromkeys(spellings))


def mentions(text: str, spellings: Sequence[str]) -> bool:
    """Whether a text has the value by itself, and not as part of a longer word or number."""
    for spelling in spellings:
        start = text.find(spelling)
        for _ in range(_MAX_TRIES):
            if start < 0:
                break
            if _starts_here(text, start) and _ends_here(text, start + len(spelling)):
                return True
            start = text.find(spelling, start + 1)
    return False


def _ends_here(text: str, end: int) -> bool:
    is_json = text.startswith(("{", "["))  # in which "40,000" can only be two numbers
    return bool(_VALUE_END.match(text, end)) and (is_json or not _THOUSANDS.match(text, end))


def _starts_here(text: str, start: int) -> bool:
    before = text[max(start - 2, 0) : start]
    if before == "\\n":  # a line break inside JSON
        return True
    is_decimal_part = before[:1].isdigit() and before[1:] == "."
    return not is_decimal_part and not (before[-1:].isascii() and before[-1:].isalnum())
