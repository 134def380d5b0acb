"""The people of one session or conversation, to be found again with no key beside them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from msgspec import Struct, field

from turnscope.redaction.people.keyed import NO_PERSON, lowered
from turnscope.redaction.people.keys import BIRTH_DATE, NAME, STREET
from turnscope.redaction.people.spellings import DATE, STREET_TYPE, name_words, readings
from turnscope.redaction.rules.rule import UNSPACED, Hit, compiled
from turnscope.redaction.search import Needles

KINDS = (NAME, STREET, BIRTH_DATE)

# Names in test data, and words that a lower-case name would wipe.
_NOT_LEARNED = NO_PERSON | {"test", "admin", "guest", "new", "foo", "bar", "example", "customer"}
_QUICKLY_TESTED = 100  # values; each takes a pass over the text
_NEXT_FIELD_CHARS = 36  # from a first name to the last name of the same person
_AFTER_AN_ESCAPE = r"(?<=\\[nrt])|(?<=\\u[0-9a-f]{4})|(?<=%[0-9A-F]{2})"
_WORD = "[a-z]+|[0-9]+"
_DAY_OF_MONTH = r"(?:April|May|June|August|Jan|Jun) \d"
# A customer called Austin or Brown leaves the city and the colour alone.
_BEFORE_A_VALUE = r"""[:=][ \\"'*]*(?:[A-Za-z]\w* )?\Z"""
_THING_KEY = (
    r"(?i)(?:city|state|province|country|origin|destination|product|product_name|brand|colou?r"
    r"""|tool|tool_name|model|id)[\\"'*]* ?\Z"""
)


def worth_learning(text: str, hits: Iterable[Hit]) -> Iterator[tuple[str, str]]:
    """The values, with their kinds, by which these details are known when they come back."""
    words: list[tuple[int, str]] = []
    for start, end, kind in hits:
        value = text[start:end]
        if kind == NAME:
            words += [(start + a, value[a:b]) for a, b in name_words(value)]
        if kind in KINDS:
            yield from _searched_for(value, kind)
    for (place, first), (next_place, second) in pairwise(words):
        if next_place - place - len(first) > _NEXT_FIELD_CHARS:
            continue
        if not first.isascii() and compiled(f"[{UNSPACED}]{{2,4}}").fullmatch(first + second):
            yield first + second, NAME
            yield second + first, NAME
        elif first.lower() not in _NOT_LEARNED:
            yield lowered(f"{first} {second}"), NAME  # a full name counts in any letter case


@lru_cache(maxsize=1024)
def _searched_for(value: str, kind: str) -> list[tuple[str, str]]:
    if kind == BIRTH_DATE:
        return [(day, kind) for day in readings(value)]
    if kind == STREET:
        line = lowered(value).rstrip(".")
        if line[0].isdigit():  # "12 Oak" finds both "12 Oak St" and "12 Oak Street"
            line = compiled(rf"(?<=\D){STREET_TYPE}\Z").sub("", line)
        is_telling = len(line) >= 5 or (len(line) >= 3 and not line.isascii())
        return [(line, kind)] if is_telling and compiled(r"[^\W\d]").search(line) else []
    words = [value[start:end] for start, end in name_words(value)]
    words = [word for word in words if len(word) > 1 and word.lower() not in _NOT_LEARNED]
    # A model writes "Ann" for the ANN or ann of a record.
    words += [word.title() for word in words if word.isupper() or word.islower()]
    # In Chinese, a given name is what follows the first character.
    if not value.isascii():
        words += [word[1:] for word in words if compiled("[\u4e00-\u9fff]{3}").fullmatch(word)]
    return [(word, kind) for word in words]


def might_come_back(text: str, learned: Sequence[tuple[str, str]]) -> bool:
    """A quick test that spares a lone record, whose details are all masked, the full search."""
    if "\\" in text or "%" in text or len(learned) > _QUICKLY_TESTED:
        return True
    lower = lowered(text)
    for value, kind in learned:
        if kind == BIRTH_DATE:
            value = value[:4]
        if value in (lower if kind in KINDS and value.islower() else text):
            return True
    return False


def vocabulary(text: str) -> frozenset[str]:
    """The words of a text, and the empty one."""
    return frozenset(["", *compiled(_WORD).findall(lowered(text))])


@lru_cache(maxsize=1024)
def _longest_word(value: str) -> str:
    return max(vocabulary(value), key=len)


class People(Struct, gc=False):
    """Single names are found in their own letter case, and the rest in any."""

    # Thousands of sessions hold one each, so it has little that a garbage collection must visit.
    kinds: dict[str, str] = {}  # of each value
    digest: int = 0  # equal for those that have learned the same
    can_be_escaped: bool = False  # whether JSON or Python would spell a value otherwise
    _words: Needles = field(default_factory=Needles)
    _phrases: Needles = field(default_factory=Needles)
    _years: Needles = field(default_factory=Needles)

    def learn(self, value: str, kind: str) -> None:
        """Take a value that `worth_learning` gave."""
        self.kinds[value] = kind
        self.digest = hash((self.digest, value, kind))
        if not value.isascii() or "'" in value or "/" in value:
            self.can_be_escaped = True
        if kind == BIRTH_DATE:
            self._years.add(value[:4])
        elif kind == NAME and " " not in value:
            self._words.add(value)
        else:
            self._phrases.add(value)

    def could_be_among(self, words: frozenset[str]) -> bool:
        """Whether a text with this `vocabulary` could hold any of them."""
        values = chain(self._words.values, self._phrases.values, self._years.values)
        return not words.isdisjoint(map(_longest_word, values))

    def find(self, text: str) -> list[Hit]:
        hits = [
            (start, end, NAME)
            for start, end in self._words.find(text)
            if _is_name(text, start, end)
        ]
        lower = lowered(text) if self._phrases.values else ""
        for start, end in self._phrases.find(lower):
            kind = self.kinds[lower[start:end]]
            if kind == STREET and (street_type := compiled(STREET_TYPE).match(lower, end)):
                end = street_type.end()
            if _is_whole(text, start, end):
                hits.append((start, end, kind))
        for start, end in self._years.find(text):
            for date in compiled(DATE).finditer(text, max(0, start - 24), end + 10):
                if any(day in self.kinds for day in readings(date[0])):
                    hits.append((*date.span(), BIRTH_DATE))
        return hits


def _is_whole(text: str, start: int, end: int) -> bool:
    if _is_unspaced(text[start]):
        return True
    before = text[start - 1 : start]
    if _continues_a_word(text[end : end + 1]) or (before == "\\" and text[start] in "bfnrtu"):
        return False
    return not _continues_a_word(before) or bool(compiled(_AFTER_AN_ESCAPE).match(text, start))


def _continues_a_word(char: str) -> bool:
    return (char.isalnum() or char == "_") and not _is_unspaced(char)


def _is_unspaced(char: str) -> bool:
    return char >= UNSPACED[0] and compiled(f"[{UNSPACED}]").match(char) is not None


def _is_name(text: str, start: int, end: int) -> bool:
    if not _is_whole(text, start, end) or compiled(_DAY_OF_MONTH).match(text, start):
        return False
    reach = max(0, start - 32)
    sign = compiled(_BEFORE_A_VALUE).search(text, reach, start)
    return not (sign and compiled(_THING_KEY).search(text, reach, sign.start()))
