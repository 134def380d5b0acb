"""Undoes the spellings that hide a value from a pattern: escapes and look-alike characters."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import TypeAlias
from urllib.parse import unquote

from turnscope.redaction.rules.rule import compiled

Edit: TypeAlias = tuple[int, int, str]  # start, end and what replaces it

MAX_LAYERS = 6  # of escaping, and of data inside strings

_CODED = (
    r"\\(?:[/trbf]|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5})"
)
_MORE = "%[89abAB][0-9a-fA-F]"
_PERCENT = (
    rf"%(?:[0-7][0-9a-fA-F]|[cdCD][0-9a-fA-F]{_MORE}|[eE][0-9a-fA-F](?:{_MORE}){{2}}"
    rf"|[fF][0-4](?:{_MORE}){{3}})"
)
ESCAPE_TRIGGER = r"""\\[nrtbfuUx"'/\\]|%[0-7c-fC-F][0-9a-fA-F]"""
_SIMPLE = dict(zip("\"n'/trbf", "\"\n'/\t\r\b\f", strict=True))


@lru_cache(maxsize=1024)
def _padded(escape: str, filler: str, held: str) -> str:
    """The character that `escape` stands for, with filler before it to keep its length."""
    if escape[0] == "%":
        char = unquote(escape)[0]
    elif len(escape) == 2:
        char = _SIMPLE[escape[1]]
    elif len(escape) == 12:
        char = bytes.fromhex(escape[2:6] + escape[8:]).decode("utf-16-be")
    else:
        char = chr(int(escape[2:], 16))
    is_unfit = char in (filler, held) or "\ud800" <= char <= "\udfff"
    return filler * (len(escape) - 1) + ("\ufffd" if is_unfit else char)


class Unescaped:
    """A text with one layer of escapes undone, and the way back to places in the original.

    With `at_once`, all layers of backslashes go together, unless a backslash escapes nothing.
    """

    def __init__(self, source: str, percent: bool = False, at_once: bool = False) -> None:
        # Each escape becomes filler and its character, so that places do not move. Escaped
        # backslashes stand aside meanwhile. No text that gets here has a lone surrogate.
        narrow = "\x10" not in source and "\x11" not in source  # ASCII text is faster to copy
        filler, held = ("\x10", "\x11") if narrow else ("\ud800", "\ud801")
        padded = source if at_once else source.replace("\\\\", filler + held)
        # Too common to be undone one by one. At once, quotes lose their backslashes with the rest.
        for name in "n" if at_once else "n\"'":
            if "\\" in padded:
                padded = padded.replace("\\" + name, filler + _SIMPLE[name])

        def undone(match: re.Match[str]) -> str:
            return _padded(match[0], filler, held)

        lone_backslash = compiled(rf"""\\(?![\\"'{filler}])""").search
        if "\\" in padded and (not at_once or lone_backslash(padded)):
            padded = compiled(_CODED).sub(undone, padded)
            if at_once and lone_backslash(padded):
                at_once = False
                padded = padded.replace('\\"', f'{filler}"').replace("\\'", f"{filler}'")
        if at_once:
            padded = padded.replace("\\", filler)
        if percent and "%" in padded:
            padded = compiled(_PERCENT).sub(undone, padded)
        self._padded, self._filler = padded, filler
        self.text = padded.replace(filler, "").replace(held, "\\")

    def in_source(self, edits: list[Edit]) -> list[Edit]:
        """Move edits of `text` to the same places in the original."""
        places = {}
        index = place = 0
        for wanted in sorted({end for edit in edits for end in edit[:2]}):
            missing, index = wanted - index, wanted
            while missing:
                missing, place = (
                    self._padded.count(self._filler, place, place + missing),
                    place + missing,
                )
            places[wanted] = place
        return [(places[start], places[end], new) for start, end, new in edits]


@lru_cache(maxsize=3)  # several rules ask for the same layers, one after the other
def unescaped_at_once(text: str) -> Unescaped:
    return Unescaped(text, percent=True, at_once=True)


class Flattened:
    """A text with all of its layers of escapes undone."""

    def __init__(self, text: str) -> None:
        self._layers: list[Unescaped] = []
        while ("\\" in text or "%" in text) and len(self._layers) < MAX_LAYERS:
            layer = unescaped_at_once(text)
            if len(layer.text) == len(text):
                break
            self._layers.append(layer)
            text = layer.text
        self.text = text

    def in_source(self, edits: list[Edit]) -> list[Edit]:
        for layer in reversed(self._layers) if edits else ():
            edits = layer.in_source(edits)
        return edits


# Full-width forms, other scripts' digits, the spaces and dashes of typeset text, strokes that
# serve as dashes between digits, and long numbers that are spelled out in Chinese.
_NUMERALS = dict(zip("〇零幺一二三四五六七八九", "001123456789", strict=True))
_NUMERAL = "".join(_NUMERALS)
_STROKE = "\u2014\u30fc\u30fb\u00b7"
_ALWAYS = (
    "\uff01-\uff5e\u00a0\u2007\u2009\u200b-\u200d\u202f\u3000\u2010-\u2013\u2212"
    "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59"
)
LOOK_ALIKES = rf"[{_ALWAYS}]|\d[{_STROKE}]\d|[{_NUMERAL}]{{7}}"
# The same for `re`, which scans fast only for a pattern that starts with one class.
_FOLDED = (
    rf"[{_ALWAYS}{_STROKE}{_NUMERAL}]"
    rf"(?:(?<=[{_ALWAYS}])|(?<=\d[{_STROKE}])(?=\d)|(?<=[{_NUMERAL}])[{_NUMERAL}]{{6,}})"
)


@cache
def _plain(char: str) -> str:
    if char.isdecimal():
        return str(int(char))
    if char >= "\uff01":
        return unicodedata.normalize("NFKC", char)
    return " " if char.isspace() or char in "\u200b\u200c\u200d" else _NUMERALS.get(char, "-")


def fold(text: str) -> str:
    """Return `text`, at the same length, with look-alikes as ASCII."""
    if text.isascii():
        return text
    return compiled(_FOLDED).sub(lambda match: "".join(map(_plain, match[0])), text)
