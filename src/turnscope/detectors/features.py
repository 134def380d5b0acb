"""What an agent did in a session, in a few bytes that outlive its detail.

This runs in the agent, so it only takes notes, and clustering compares them. Values and words are
noted as 16-bit hashes: enough to tell whether two runs agree, and too little to give a value back.
"""

import re
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse, islice
from zlib import crc32

from msgspec import Struct, json

from turnscope.detectors.giving_up import Stop, how_it_stopped
from turnscope.detectors.wording.requests import is_only_a_farewell
from turnscope.records import Json, Step, Turn
from turnscope.turns.origins import Given, leaves, plain_text, user_messages
from turnscope.turns.writes import writes

MAX_CALLS = 200
MAX_WRITES = 20
_MAX_ARGUMENTS = 16
_MAX_LEAVES = 8  # of one argument, whose origins are looked for
_MAX_NAME_CHARS = 40
_MAX_WORDS = 128
_MAX_IDS = 24
_MAX_ID_CHARS = 40
_MAX_FIGURES = 24
_READ_CHARS = 2_000  # of the user's later messages, and of the answer
_MAX_ANSWER_WORDS = 40
_ANSWER_START_CHARS = 300
_CURT_CHARS = 120  # too few to give a reason in
_PROMPT_END_CHARS = 800
_PROSE_SPACES = 5  # a text with this many is never worded twice alike
_EMPTY: tuple[object, ...] = ("", "[]", "{}", "null", "None", None, [], {})
_WORD = re.compile(r"[a-z0-9_\u00c0-\u2fff\uac00-\ud7af]+")
_UNSPACED_PAIR = re.compile(r"(?=([\u3040-\u9fff]{2}))")
_FIGURE = re.compile(r"\d[\d,]*(?:\.\d+)?")
_HAS_DIGIT = re.compile(r"\d")


class Argument(Struct, array_like=True, gc=False):
    """The notes on one argument of a write."""

    name: str
    value_hash: int | None = None  # None for prose
    is_from_user: bool = False  # all the values inside it
    is_made_up: bool = False  # any of them


class Write(Struct, array_like=True, gc=False):
    """The notes on one call that changed something, or tried to."""

    call: int  # its place in `Behaviour.calls`
    turn: int
    step: int
    arguments: list[Argument]


class Behaviour(Struct, array_like=True, gc=False):
    """The notes on one session. New fields go last, with a default, so stored notes still read."""

    tools: list[str] = []  # in order of first use
    calls: list[int] = []  # places in `tools`
    empty: list[int] = []  # tools that returned nothing at least once
    # A session of store format 1 has none of the rest, and nor has one with no content.
    last_turn: int | None = None
    writes: list[Write] = []
    erred: list[int] = []  # places in `calls`
    stop: Stop = ""
    later_words: bytes = b""  # hashes of what the user said after the request, or of the job
    ids: bytes = b""  # hashes of the ids that it looked up
    figures: bytes = b""  # hashes of the numbers in its answer
    answer_words: bytes = b""  # hashes of the words that its answer starts with


_decode = json.Decoder(Behaviour).decode


def features(turns: Sequence[Turn], request: str | None, answer: str | None) -> str:
    """Return the session's `Behaviour` as text. The request is stored beside it, not in it."""
    behaviour = Behaviour()
    job = "" if request else _job_in_prompt(turns)
    if turns and (request or job):
        turns, answer = _without_farewell(turns, answer)
        behaviour.last_turn = turns[-1].index
        _note_calls(behaviour, turns, request)
        # The ids in a job are noted where they are looked up.
        later = filter(str.isalpha, words_of(job)) if job else words_of(_later(turns, request))
        behaviour.later_words = _packed(later, _MAX_WORDS)
        is_only_reply = sum(not turn.steps for turn in turns) <= 1
        # After a chat's writes, the last reply only reads them back or says goodbye.
        if answer and (is_only_reply or not behaviour.writes):
            figures = _FIGURE.findall(answer, 0, _READ_CHARS)[: 2 * _MAX_FIGURES]
            plain = (plain_text(figure.replace(",", "")) for figure in figures)
            behaviour.figures = _packed(plain, _MAX_FIGURES)
        if answer:
            start = answer[:_ANSWER_START_CHARS]
            behaviour.answer_words = _packed(words_of(start), _MAX_ANSWER_WORDS)
        if answer and not behaviour.writes and (is_only_reply or len(answer) <= _CURT_CHARS):
            stop = how_it_stopped(answer)
            # After some back and forth, a refusal with reasons is the agent holding to its policy.
            behaviour.stop = stop if is_only_reply or stop == "gave_up" else ""
    return json.encode(behaviour).decode()


def _without_farewell(
    turns: Sequence[Turn], answer: str | None
) -> tuple[Sequence[Turn], str | None]:
    """The reply to "Thanks, bye" is not the answer, and no turn to blame."""
    if len(turns) > 1 and not (turns[-1].steps or turns[-2].steps) and (reply := turns[-2].reply):
        said = turns[-1].new_messages
        if said and is_only_a_farewell(said[-1].content):
            return turns[:-1], reply.content
    return turns, answer


def behaviour_of(features: str) -> Behaviour:
    """Read stored notes. A session that could not be diagnosed has none."""
    return _decode(features) if features else Behaviour()


def wording_of(request: str, behaviour: Behaviour) -> tuple[bytes, bytes]:
    """Packed hashes of the user's words, and of the ids that they gave or that were looked up."""
    asked = words_of(request)
    words = b"".join(map(_packed_word, filter(str.isalpha, asked)))
    ids = b"".join(map(_packed_word, filterfalse(str.isalpha, asked)))
    return behaviour.later_words + words, behaviour.ids + ids


@lru_cache(maxsize=16_384)
def _packed_word(word: str) -> bytes:
    return struct.pack("<H", small_hash(word))


def small_hash(text: str) -> int:
    """The 16 bits that stand for a word or a value."""
    return crc32(text.encode(errors="replace")) & 0xFFFF


_word_hash = lru_cache(maxsize=4096)(small_hash)


def unpacked(hashes: bytes) -> tuple[int, ...]:
    """The hashes in one of a `Behaviour`'s fields."""
    return struct.unpack(f"<{len(hashes) // 2}H", hashes)


def words_of(text: str) -> list[str]:
    """A text's words in lower case. In scripts with no spaces, pairs of characters stand in."""
    words = _WORD.findall(text.lower())
    return words if text.isascii() else words + _UNSPACED_PAIR.findall(text)


def _packed(texts: Iterable[str], limit: int) -> bytes:
    # Sorted, so that the order of the words is not kept either.
    hashes = sorted(map(_word_hash, islice(dict.fromkeys(texts), limit)))
    return struct.pack(f"<{len(hashes)}H", *hashes)


def _note_calls(behaviour: Behaviour, turns: Sequence[Turn], request: str | None) -> None:
    given = Given(turns, request)
    numbers: dict[str, int] = {}
    ids: list[str] = []
    steps = ((turn, place, step) for turn in turns for place, step in enumerate(turn.steps))
    for call, (turn, place, step) in enumerate(islice(steps, MAX_CALLS)):
        number = numbers.setdefault(step.name, len(numbers))
        behaviour.calls.append(number)
        if step.fault:
            behaviour.erred.append(call)
        if not writes(step, turn):
            ids += [str(it).lower() for name, it in _named(step).items() if _is_id(name, it)]
            if not step.fault and step.result in _EMPTY and number not in behaviour.empty:
                behaviour.empty.append(number)
        elif len(behaviour.writes) < MAX_WRITES:
            arguments = []
            if not step.fault:
                given.advance_to(turn, place)
                named = islice(_named(step).items(), _MAX_ARGUMENTS)
                arguments = [_argument(name, it, given) for name, it in named if it is not None]
            behaviour.writes.append(Write(call, turn.index, place, arguments))
    behaviour.tools = list(numbers)
    behaviour.ids = _packed(ids, _MAX_IDS)


def _named(step: Step) -> dict[str, Json]:
    return step.arguments if type(step.arguments) is dict else {}


def _is_id(name: str, value: Json) -> bool:
    if type(value) is int:
        return name.lower().endswith(("id", "number"))
    return type(value) is str and len(value) < _MAX_ID_CHARS and bool(_HAS_DIGIT.search(value))


def _argument(name: str, value: Json, given: Given) -> Argument:
    argument = Argument(name[:_MAX_NAME_CHARS])
    if type(value) is str and value.count(" ") >= _PROSE_SPACES:
        return argument
    values = [inner for _, inner in leaves(value)]
    # Sorted, since the order of a list's items seldom matters.
    argument.value_hash = small_hash("\0".join(sorted(map(plain_text, values))))
    traced = values[:_MAX_LEAVES]
    argument.is_from_user = bool(traced) and all(given.find(it, "user") for it in traced)
    if not argument.is_from_user:
        argument.is_made_up = any(given.origin(name, it).source == "nowhere" for it in traced)
    return argument


def _job_in_prompt(turns: Sequence[Turn]) -> str:
    """An agent with no user has its job in the system prompt, as a rule after the standing text."""
    prompts = [it.content for turn in turns[:1] for it in turn.new_messages if it.role == "system"]
    return prompts[-1][-_PROMPT_END_CHARS:] if prompts else ""


def _later(turns: Sequence[Turn], request: str | None) -> str:
    """What the user said after the request."""
    said = [
        message.content[:_READ_CHARS]
        for before, turn in zip([None, *turns], turns, strict=False)
        if turn.new_messages
        for message in user_messages(turn, before)
        if message.content != request
    ]
    return " ".join(said)[:_READ_CHARS]
