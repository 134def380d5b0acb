"""Finds many values in a text, in a time that does not grow with their number."""

from collections.abc import Iterator
from itertools import compress, count, pairwise

from msgspec import Struct

_BLOCK_CHARS = 20_000  # other threads get their turn between two
_HEAD_CHARS = 24
_SEARCHED_ONE_BY_ONE = 100


class Needles(Struct, gc=False):
    """Values of two characters or more. A few are searched for one by one, and many by an index."""

    values: dict[str, None] = {}
    _index: "_Index | None" = None

    def add(self, value: str) -> None:
        self.values[value] = None
        if self._index:
            self._index.add(value)
        elif len(self.values) > _SEARCHED_ONE_BY_ONE:
            self._index = _Index(self.values)

    def find(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each place where a value stands."""
        if self._index:
            return list(self._index.find(text))
        places = []
        for value in self.values:
            start = text.find(value)
            while start >= 0:
                places.append((start, start + len(value)))
                start = text.find(value, start + len(value))
        return places


class _Index:
    def __init__(self, values: dict[str, None]) -> None:
        self._values = values
        self._sizes: dict[tuple[str, str], set[int]] = {}  # of the heads that start with a pair
        self._lengths: dict[str, set[int]] = {}  # of the values that start with a head
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        head = value[:_HEAD_CHARS]
        self._sizes.setdefault((value[0], value[1]), set()).add(len(head))
        self._lengths.setdefault(head, set()).add(len(value))

    def _starts(self, text: str) -> Iterator[int]:
        for block in range(0, len(text), _BLOCK_CHARS):
            pairs = pairwise(text[block : block + _BLOCK_CHARS + 1])
            yield from compress(count(block), map(self._sizes.__contains__, pairs))

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        covered = 0
        for start in self._starts(text):
            if start >= covered:
                for size in self._sizes[text[start], text[start + 1]]:
                    for length in self._lengths.get(text[start : start + size], ()):
                        end = start + length
                        if end <= len(text) and text[start:end] in self._values:
                            yield start, end
                            covered = max(covered, end - _HEAD_CHARS)
