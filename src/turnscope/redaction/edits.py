"""Joins and applies the replacements that were found for a text."""

from bisect import bisect_right
from itertools import filterfalse
from operator import itemgetter

from turnscope.redaction.escapes import Edit
from turnscope.redaction.rules.rule import compiled


def apply(text: str, edits: list[Edit]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, new in edits:
        pieces += text[position:start], new
        position = end
    pieces.append(text[position:])
    return "".join(pieces)


def merged(edits: list[Edit]) -> list[Edit]:
    """Join the edits that overlap, so that no part of either value is left."""
    position = 0
    for start, end, _ in edits:
        if start < position:
            break
        position = end
    else:
        return edits  # most come in order, and apart
    merged: list[Edit] = []
    for edit in sorted(edits, key=_place):
        if not merged or edit[0] >= merged[-1][1]:
            merged.append(edit)
        elif edit[1] > merged[-1][1]:
            merged.append((merged[-1][1], edit[1], edit[2]))
    return merged


def _place(edit: Edit) -> int:
    """In order of start, and the longest first."""
    return (edit[0] << 32) - edit[1]


def preferring(exact: list[Edit], others: list[Edit]) -> list[Edit]:
    """Add to `exact` the edits that do not start inside one of its own."""

    def is_covered(edit: Edit) -> bool:
        place = bisect_right(exact, edit[0], key=itemgetter(0))
        return place > 0 and edit[0] < exact[place - 1][1]

    return merged([*exact, *filterfalse(is_covered, others)])


def escaped(text: str, quote: str) -> str:
    text = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    return compiled("[\x00-\x1f]").sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def quoted_if_a_field(text: str, edit: Edit) -> Edit:
    """Quote the marker of a number in JSON that is set in prose, as its key is quoted."""
    start, end, new = edit
    if text[start:end].isdigit() and compiled(r"\s{0,40}[,}]|\\+n").match(text, end):
        field = compiled(r"""(\\*["']) ?:[ \t]*\Z""").search(text, max(0, start - 20), start)
        if field:
            return start, end, field[1] + new + field[1]
    return edit
