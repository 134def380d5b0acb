"""JSON values as attributes that every backend keeps, and back."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeAlias

from msgspec import DecodeError, json

from turnscope.otlp import attributes as names
from turnscope.records import Json
from turnscope.records.json_text import decode_or_keep
from turnscope.records.limits import cut, split_mark

Flat: TypeAlias = dict[str, str | bool | int | float | list[str]]

# Tags and lengths around one value in protobuf, at most.
_FRAME_BYTES = 20
_SCALARS = frozenset({str, bool, float})


def flatten(values: Mapping[str, Json]) -> Flat:
    """Write each value that is not a scalar or a list of words as JSON text."""
    flat: Flat = {}
    structured = []
    for key, value in values.items():
        kind = type(value)
        if kind in _SCALARS or (kind is int and -(2**63) <= value < 2**63):
            flat[key] = value
            continue
        # Lists of words are noted too, because Jaeger gives them back as JSON text.
        structured.append(key)
        is_words = kind is list and set(map(type, value)) == {str}
        flat[key] = value if is_words else json.encode(value).decode()
    if structured:
        flat[names.JSON_KEYS] = json.encode(structured).decode()
    return flat


def unflatten(flat: Mapping[str, Json]) -> dict[str, Json]:
    """Undo `flatten`. JSON that a backend has cut off stays text."""
    values = dict(flat)
    structured: list[str] = []
    with suppress(DecodeError, TypeError):
        structured = json.decode(values.pop(names.JSON_KEYS, "[]"), type=list[str])
    for key in structured:
        if key in values:
            values[key] = decode_or_keep(values[key])
    return values


def size_of(flat: Flat) -> int:
    """An upper bound on the attributes' bytes in protobuf."""
    size = _FRAME_BYTES * len(flat) + text_bytes("".join(flat))
    for value in flat.values():
        if type(value) is str:
            size += len(value) if value.isascii() else text_bytes(value)
        elif type(value) is list:
            size += _FRAME_BYTES * len(value) + text_bytes("".join(value))
    return size


def text_bytes(text: str) -> int:
    """The text's length in UTF-8."""
    return len(text) if text.isascii() else len(text.encode())


def shorten(value: Json, limit: int | None) -> Json:
    """Cut a value to about `limit` characters. It keeps its type, and shows where it was cut."""
    if limit is None:
        return value
    if isinstance(value, str):
        text, whole = split_mark(value)
        return value if len(text) <= limit else cut(text, limit, whole or len(text))
    if not isinstance(value, list | dict) or (size := len(json.encode(value))) <= limit:
        return value
    kept: dict[str | int, Json] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if limit <= 0:
            kept["…"] = cut("", 0, size)
            break
        kept[key] = shorten(item, limit)
        limit -= len(json.encode(kept[key])) + (len(key) + 4 if isinstance(key, str) else 1)
    return kept if isinstance(value, dict) else list(kept.values())
