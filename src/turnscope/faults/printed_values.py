"""Reads data that was printed and not encoded: `str(result)`, a repr, or JSON that was cut off."""

import re
from collections.abc import Iterator
from itertools import islice

from turnscope.records import Json

_MAX_TOKENS = 600
_BACKSLASH = "\0"  # stands for an escaped one, so that each that is left starts an escape
_TOKEN = re.compile(
    r"""'[^']*+(?:(?<=\\)'[^']*+)*+'?|"[^"]*+(?:(?<=\\)"[^"]*+)*+"?|[\w.+-]+\(?|[\[\]{}():=]"""
)
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_WORDS = {"True": True, "true": True, "False": False, "false": False, "None": None, "null": None}
_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?")


def read_printed(text: str) -> Json:
    """Return the dict or list that `text` shows, as far as it goes.

    `Name(a=1)` and a bare `a=1 b=2` both read as dicts. Nothing is evaluated.
    """
    text = text.replace(_BACKSLASH, "\ufffd").replace("\\\\", _BACKSLASH)
    tokens = (match[0] for match in islice(_TOKEN.finditer(text), _MAX_TOKENS))
    value = _read_group(tokens, 0)
    return value[0] if isinstance(value, list) and value else value


def _read_group(tokens: Iterator[str], depth: int) -> Json:
    items: list[Json] = []
    fields: dict[str, Json] = {}
    key: str | None = None
    for token in tokens:
        if token in ")]}" or depth > 20:
            break
        if token in ":=":
            key = str(items.pop()) if items else None
            continue
        if token[0] in "'\"":
            value: Json = _unquote(token)
        elif token[-1] in "([{":
            value = _read_group(tokens, depth + 1)
        elif number := _NUMBER.fullmatch(token):
            value = float(token) if number[1] else int(token)
        else:
            value = _WORDS.get(token, token)
        if key is None:
            items.append(value)
        else:
            fields[key], key = value, None
    return fields or items


def _unquote(token: str) -> str:
    text = token[1:].removesuffix(token[0])
    if "\\" in text:  # line breaks are too common to be undone one by one
        text = _ESCAPE.sub(_unescape, text.replace("\\n", "\n"))
    return text.replace(_BACKSLASH, "\\")


def _unescape(match: re.Match[str]) -> str:
    code = match[0][1:]
    return chr(int(code[1:], 16) or 0xFFFD) if len(code) > 1 else _ESCAPES.get(code, code)
