"""The values that a session or conversation has hidden, to hide them when they come back."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import TypeAlias

from msgspec import Struct, field

from turnscope.redaction.escapes import MAX_LAYERS, Unescaped
from turnscope.redaction.people.known import KINDS, People
from turnscope.redaction.rules.rule import compiled
from turnscope.redaction.search import Needles

# Values with their markers. A person's details have their kind in place of one, as their markers
# are made from the spelling that is found.
Learned: TypeAlias = list[tuple[str, str]]

MAX_CHARS = 1_000_000  # in all; past it the oldest values are forgotten
_ENTRY_CHARS = 50
_SAFE_INSIDE_WORDS_CHARS = 8
_ESCAPABLE = r"""[^ -~]|[\\"'/%]"""
# Escapes that stand for printable ASCII, which few encoders write.
_NEEDLESS_ESCAPES = (r"\\(?:u00|x|U000000)[2-7]", "%[2-7]")
_COMMON = frozenset(("true", "false", "none", "null", "password", "secret", "token", "string"))


class Memory(Struct, gc=False):
    """Secrets, which come back to the letter, and people, who come back in many spellings."""

    version: int = 0  # counts what was learned
    markers: dict[str, str] = {}  # of the secrets
    people: People | None = None
    # While this is a list, redacted texts are added to it and not searched for people.
    seen: list[str] | None = None
    masked: dict[str, str] = {}  # those texts, once they have been searched
    _secrets: Needles = field(default_factory=Needles)
    _can_be_escaped: bool = False  # whether JSON or Python would spell a secret otherwise
    _all: dict[tuple[str, str], None] = {}
    _chars: int = 0

    @classmethod
    def of(cls, learned: Iterable[tuple[str, str]]) -> "Memory":
        memory = cls()
        memory.learn(learned)
        return memory

    def learn(self, learned: Iterable[tuple[str, str]]) -> None:
        """Remember values, unless they are so short or common that they would wipe other text."""
        for entry in learned:
            if entry in self._all:
                continue
            value, marker = entry
            if marker in KINDS:
                self.people = self.people or People()
                self.people.learn(value, marker)
            else:
                too_short = len(value) < (3 if value.isdigit() else 4)
                if value in self.markers or too_short or value.lower() in _COMMON:
                    continue
                self.markers[value] = marker
                self._secrets.add(value)
                self._can_be_escaped |= compiled(_ESCAPABLE).search(value) is not None
            self._all[entry] = None
            self._chars += len(value) + _ENTRY_CHARS
            self.version += 1

    def since(self, version: int) -> Learned:
        """What was learned after that version, oldest first."""
        return list(islice(reversed(self._all), self.version - version))[::-1]

    def forget_oldest(self) -> None:
        """Get back within the bound. Called between batches, so a batch is covered whole."""
        if self._chars <= MAX_CHARS:
            return
        kept, room, version = [], MAX_CHARS // 2, self.version
        for value, marker in reversed(self._all):
            if len(value) <= room:
                kept.append((value, marker))
                room -= len(value) + _ENTRY_CHARS
        self.markers, self.people, self._secrets = {}, None, Needles()
        self._all, self._chars = {}, 0
        self.learn(reversed(kept))
        self.version = version

    def is_in(self, text: str, besides: Collection[str] = ()) -> bool:
        """Whether `text` holds a secret besides these, under any number of escapes."""
        for _ in range(MAX_LAYERS):
            places = [(a, b) for a, b in self._secrets.find(text) if text[a:b] not in besides]
            if places and any(_counts(text, start, end) for start, end in places):
                return True
            if "\\" not in text and "%" not in text:
                return False
            is_coded = (compiled(it).search(text) for it in _NEEDLESS_ESCAPES)
            if not (places or self._can_be_escaped or any(is_coded)):
                return False
            text, before = Unescaped(text, percent=True).text, text
            if len(text) == len(before):
                return False
        return True

    def find(self, text: str) -> list[tuple[int, int]]:
        """Where the secrets are."""
        return [
            (start, end) for start, end in self._secrets.find(text) if _counts(text, start, end)
        ]


def _counts(text: str, start: int, end: int) -> bool:
    """A short value does not, as part of a longer word or number."""
    if end - start >= _SAFE_INSIDE_WORDS_CHARS:
        return True
    if text[start:end].isdigit():
        before, after = r"(?:[A-Za-z0-9]|\d[.:-])\Z", r"[A-Za-z0-9]|[.:-]\d"
    else:
        before, after = r"[A-Za-z0-9]\Z", r"[A-Za-z0-9]"
    joined = compiled(before).search(text, max(0, start - 2), start)
    return not joined and not compiled(after).match(text, end)
