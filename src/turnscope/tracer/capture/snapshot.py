"""Copies any value into bounded JSON data, as it is now. Strings are shared, not copied."""

import re
from collections import deque
from itertools import islice
from typing import Any

from turnscope.records import Json
from turnscope.records.limits import (
    CUT_MARGIN_CHARS,
    MAX_DEPTH,
    MAX_ITEMS,
    MAX_RAW_CHARS,
    cut,
    split_mark,
)
from turnscope.tracer.capture.objects import placeholder, reading_of

SCALARS = frozenset({int, float, bool, type(None)})
ITEM_BYTES = 64  # about what an item of a container takes, besides its text

# Large ones are read in place, since a copy would take time in proportion to their size.
_COLLECTIONS = frozenset({set, frozenset, deque, type({}.keys()), type({}.values())})
_SHORT_CHARS = 256
# Once one field has used up the room, the fields beside it still get a little each.
_SPARES, _SPARE_ITEMS = 10, 100
_MAX_CHARS, _SPARE_CHARS = 3 * MAX_RAW_CHARS, MAX_RAW_CHARS
_ROOM = MAX_ITEMS - _SPARES * _SPARE_ITEMS
# An object that does not declare its fields may lead to a whole application.
_MAX_UNDECLARED_DEPTH = 6
_DATA_URL = re.compile(r"data:([\w.+-]{1,50}/[\w.+-]{1,100})[^,\s]{0,100};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{64}[A-Za-z0-9+/_\r\n-]{192}")
_MEDIA_TYPE_KEYS = ("mimeType", "mime_type", "media_type", "mediaType")


class Snapshot:
    """The budget for one value. With `sparse`, objects' fields that are None are left out."""

    __slots__ = ("_chars", "_room", "_spares", "_sparse", "_undeclared", "exact")

    def __init__(self, sparse: bool = False) -> None:
        self.exact = True  # whether the copy is equal to the original
        self._sparse = sparse
        self._chars = self._undeclared = 0
        self._room = _ROOM
        self._spares = _SPARES

    @property
    def size(self) -> int:
        """About how many bytes the copies keep alive."""
        return self._chars + (_ROOM - self._room) * ITEM_BYTES

    @property
    def full(self) -> bool:
        """Whether more values would only be cut."""
        return self._room <= 0 or self._chars > MAX_RAW_CHARS

    def take(self, value: Any, parents: tuple[int, ...] = ()) -> Json:
        """Copy `value`. A part that cannot be read becomes a placeholder."""
        kind = type(value)
        if kind is str:
            if len(value) > _SHORT_CHARS:
                return self._long_text(value)
            self._chars += len(value)
            return value
        try:
            if kind in SCALARS:
                return value
            if parents and (id(value) in parents or len(parents) >= MAX_DEPTH - 1):
                self.exact = False
                return "<cycle>" if id(value) in parents else "<too deep>"
            if kind is dict:
                return self._dict(value, parents)
            if kind is list:
                return self._list(value, parents)
            self.exact = False
            if kind is tuple or (kind in _COLLECTIONS and len(value) > MAX_ITEMS):
                return self._list(value, parents)
            if issubclass(kind, dict) and dict.__len__(value) > MAX_ITEMS:
                return self._dict(value, parents)
            return self._object(value, parents)
        except Exception:
            self.exact = False
            return placeholder(value)

    def _dict(self, value: dict[Any, Any], parents: tuple[int, ...]) -> Json:
        if (length := dict.__len__(value)) <= self._room:
            copy = value.copy()  # in one step, as another thread may be changing it
        else:
            copy = dict(islice(dict.items(value), max(self._room // 2, 0)))
            copy["…"] = self._mark(length)
        self._room -= len(copy) + 2
        chars = 0
        keys_are_plain = True
        for key, item in copy.items():
            if type(key) is not str or len(key) > _SHORT_CHARS:
                keys_are_plain = False
            kind = type(item)
            if kind is str:
                if len(item) > _SHORT_CHARS:
                    copy[key] = self._long_text(item, copy)
                else:
                    chars += len(item)
            elif item is not None and kind is not int:
                if self._room < _SPARE_ITEMS and self._spares:
                    self._spares -= 1
                    self._room = _SPARE_ITEMS
                copy[key] = self.take(item, (*parents, id(value)))
        self._chars += chars
        if keys_are_plain:
            return copy
        self.exact = False
        return {str(self.take(key, parents)): item for key, item in copy.items()}

    def _list(self, value: Any, parents: tuple[int, ...]) -> Json:
        parents = (*parents, id(value))
        spares = self._spares
        copy = []
        for item in value:
            if self._room <= 0 or self._spares != spares:
                copy.append(self._mark(len(value)))
                break
            self._room -= 1
            copy.append(self.take(item, parents))
        return copy

    def _object(self, value: object, parents: tuple[int, ...]) -> Json:
        read, is_record, is_declared = reading_of(type(value))
        if is_record and not is_declared and self._undeclared >= _MAX_UNDECLARED_DEPTH:
            return placeholder(value)
        simpler = read(value)
        parents = (*parents, id(value))
        if not is_record or type(simpler) is not dict:
            return self.take(simpler, parents)
        if self._sparse:
            simpler = {name: item for name, item in simpler.items() if item is not None}
        if is_declared:
            return self._dict(simpler, parents)
        self._undeclared += 1
        try:
            return self._dict(simpler, parents)
        finally:
            self._undeclared -= 1

    def _long_text(self, text: str, beside: dict[Any, Any] | None = None) -> str:
        media_type, start = None, 0
        if text[0] == "d" and (header := _DATA_URL.match(text)):
            media_type, start = header[1], header.end()
        elif beside and " " not in text[:_SHORT_CHARS] and _BASE64.match(text):
            media_type = next((beside[key] for key in _MEDIA_TYPE_KEYS if key in beside), None)
        if type(media_type) is str:
            self.exact = False
            size = (len(text) - start) * 3 // 4 - text[-2:].count("=")
            return f"[{media_type[:100]}, {size} bytes]"
        room = _MAX_CHARS if len(text) > CUT_MARGIN_CHARS else _MAX_CHARS + _SPARE_CHARS
        kept = bounded(text, MAX_RAW_CHARS if self._chars < room else 0)
        self.exact &= kept is text
        self._chars += len(kept)
        return kept

    def _mark(self, length: int) -> str:
        self.exact = False
        return f"…[cut: {length} items in all]"


class _BytesAsText(Snapshot):
    def _object(self, value: object, parents: tuple[int, ...]) -> Json:
        if not isinstance(value, bytes | bytearray) or len(value) > MAX_RAW_CHARS // 4:
            return super()._object(value, parents)
        try:
            return value.decode()
        except UnicodeDecodeError:
            return repr(bytes(value))[2:-1]


def with_bytes_as_text(arguments: dict[str, Any], hidden: frozenset[str]) -> dict[str, Any]:
    """Spell out the bytes in hidden arguments, so that redaction knows them in an error's text."""
    return {
        name: _BytesAsText().take(value) if name in hidden else value
        for name, value in arguments.items()
    }


def bounded(text: str, keep: int = MAX_RAW_CHARS) -> str:
    """Return `text`, cut with a mark if it is longer than `keep`."""
    return text if len(text) <= keep else cut(text, keep, split_mark(text)[1] or len(text))
