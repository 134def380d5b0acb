"""International bank account numbers."""

import string
from collections.abc import Iterator

from turnscope.redaction.rules import cues
from turnscope.redaction.rules.rule import DIGITS, Hit, Rule, compiled

_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IR IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_NO_LETTERS = str.maketrans("", "", string.ascii_letters)
_LENGTHS = {code: size for size, codes in _COUNTRIES_BY_LENGTH.items() for code in codes.split()}

# It starts after the country's letters, as a search for a digit is many times faster.
_CANDIDATE = (
    r"[0-9](?<=[A-Za-z]{2}[0-9])(?:(?<![A-Za-z0-9]...)|(?<=IBAN...))"
    r"[0-9](?:[ -]?[A-Za-z0-9]{10,30}+"
    r"|(?:[ -](?:[A-Z0-9]{1,16}+|[a-z]{4}(?= \d))(?![a-z])){2,9})(?![A-Za-z0-9])"
)


def _checks_out(code: str) -> bool:
    return int("".join(str(int(char, 36)) for char in code[4:] + code[:4])) % 97 == 1


def _ibans(text: str) -> Iterator[Hit]:
    position = 0
    while match := compiled(_CANDIDATE).search(text, position):
        start = match.start() - 2
        size = _length(text[start : match.end()], text, start)
        position = start + (size or 4)
        if size:
            yield start, position, "iban"


def _length(written: str, text: str, start: int) -> int:
    """How much of `written` is an IBAN. The groups at its end may belong to something else."""
    groups = written.replace("-", " ").split(" ")
    expected = _LENGTHS.get(written[:2].upper())
    upper = written[:2].isupper()
    code = ""
    for count, group in enumerate(groups):
        code += group
        if len(code) == expected and _is_numeric(code):
            hash_like = compiled("[0-9A-Fa-f]+").fullmatch(code) and not code[2:].isdigit()
            if (upper and not hash_like) or _checks_out(code):
                return len(code) + count
    if not 14 <= len(code) <= 34 or not _is_numeric(code):
        return 0
    cue = cues.before(text, start)
    if cue in (cues.IBAN, cues.ACCOUNT):
        return len(written)
    if not upper or cue == cues.HARMLESS or compiled("[0-9A-F]+").fullmatch(code):
        return 0
    return len(written) if _checks_out(code) else 0


def _is_numeric(code: str) -> bool:
    return len(code.translate(_NO_LETTERS)) >= 6


RULE = Rule(
    r"(?:^|[^A-Za-z0-9]|IBAN)[A-Za-z]{2}\d\d[ -]?(?:[A-Za-z]{4}[ -]?\w|[A-Za-z]?\d{3})",
    _ibans,
    hint=DIGITS,
)
