"""The ways to write a name, a street line or a date, so that each value gets one marker."""

from collections.abc import Iterator
from functools import lru_cache

from turnscope.redaction.rules.rule import compiled

_NAME_WORD = r"""[^\s,.;:()\[\]{}<>"'/|·*\x1a]++(?:'[^\W\d]++)?"""
# Titles, initials and particles tell nothing by themselves, and are everywhere.
_NO_NAME = r"(?i:mrs?|ms|miss|dr|prof|jr|sr|iii?)|[A-Z]|van|von|de[lr]?|d[aiu]|l[ae]|bin|al|and|\W+"

_STREET_TYPES = {
    "street": "st", "avenue": "ave", "road": "rd", "drive": "dr", "lane": "ln", "court": "ct",
    "boulevard": "blvd", "place": "pl", "terrace": "ter", "highway": "hwy", "parkway": "pkwy",
}  # fmt: skip
STREET_TYPE = rf" (?:{'|'.join((*_STREET_TYPES, *_STREET_TYPES.values()))})\b"
_UNIT = r"(?i:(?:apt|apartment|suite|ste|unit|flat|floor|building|room|p\.?o\.? box)\b|#\d)"
_CHINESE_PLACES = r"(?:[^\W\d]{2,7}?(?:省|自治区|市)){0,2}(?:[^\W\d]{1,5}?[区县區縣])?"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"(?i:{'|'.join(_MONTHS)})[A-Za-z]{{0,6}}\.?"
_YEAR, _DAY = r"(?:19|20)\d\d", r"\d\d?(?:st|nd|rd|th)?"
DATE = (
    r"(?:(?<![\dA-Za-z])|(?<=\\[nrt]))"
    rf"(?:{_YEAR}(?:[-/.年]|, )\d\d?(?:[-/.月]|, )\d\d?[日号]?"
    rf"|\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d{MONTH}{_YEAR}"
    rf"|{MONTH} {_DAY},? {_YEAR}|{_DAY}(?: of |[ -]){MONTH},?[ -]{_YEAR})(?!\d)"
)


@lru_cache(maxsize=1024)
def name_words(name: str) -> list[tuple[int, int]]:
    """Where the words of a name are. Each gets its own marker, as each comes back by itself."""
    words = list(compiled(_NAME_WORD).finditer(name))
    telling = [word for word in words if not compiled(_NO_NAME).fullmatch(word[0])]
    return [word.span() for word in telling or words]


def street_lines(address: str) -> Iterator[tuple[int, int]]:
    """Where an address has its street and its flat. The city and what follows it stay."""
    if not address.isascii() and (places := compiled(_CHINESE_PLACES).match(address)) and places[0]:
        if places.end() < len(address):
            yield places.end(), len(address)
        return
    has_street = False
    for part in compiled(r"[^,\s][^,\n]*(?<! )").finditer(address):
        is_unit = compiled(_UNIT).match(part[0])
        if has_street and not is_unit:
            return
        yield part.span()
        # A house's name or number can come before the street.
        is_house = part[0].isdigit() or (
            not part.start() and compiled(r"\D*, \d+\w? \D+,").match(address)
        )
        has_street = has_street or not (is_unit or is_house)


def plain_street(line: str) -> str:
    return " ".join(_STREET_TYPES.get(word, word) for word in line.lower().replace(".", "").split())


@lru_cache(maxsize=1024)
def readings(date: str) -> list[str]:
    """The days that `date` could mean, as year-month-day. 04/05/1990 has two."""
    found = compiled(DATE).search(date)
    if not found:
        return []
    numbers = [int(number) for number in compiled(r"\d+").findall(found[0])]
    year = max(numbers)
    first, *second = (number for number in numbers if number != year)
    if not second:
        month = compiled(MONTH).search(found[0])
        return [f"{year}-{_MONTHS.index(month[0][:3].lower()) + 1}-{first}"] if month else []
    orders = [(first, second[0])]
    if numbers[0] != year:
        orders.append((second[0], first))
    return [f"{year}-{month}-{day}" for month, day in orders if month <= 12]
