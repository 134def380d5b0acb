"""Finds a person's details under their keys and in tables."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import takewhile

from turnscope.redaction.code import describes
from turnscope.redaction.people import keys, records
from turnscope.redaction.people.keys import BARE_ADDRESS, BARE_NAME, BIRTH_DATE, NAME, STREET
from turnscope.redaction.people.spellings import DATE, street_lines
from turnscope.redaction.rules import columns
from turnscope.redaction.rules.rule import Hit, compiled
from turnscope.redaction.sieve import matching

_SIGN = (
    r"""["'*\]]{0,3} ?(?:=>|[:=：])(?:\*\*)?|>|(?: [\w:]+="[^"<>]*")>| is:? | on |[是为]"""
    r"""|["']\]?["']?[,\s]\s*["']?(?:value|text|number)["']?[=:]"""  # a form's field
    r"""| value(?==")="""  # XML, as FHIR writes it
    r"""|["'],(?= ?["'][^"'\n]{1,80}["']\))"""  # a pair, as `dict.items()` prints it
    r"|(?<=no)\.(?= \w{0,2}\d)|(?<=born|irth) (?=\d)"
    r"| {1,30}\|(?=[^|\n]++(?:\| *)?(?:\n(?![|+ :]*-)|\Z))"  # a row of a table of two columns
)
_ESCAPED_SIGN = (
    r"""\.?(?:[\\"'*\]]* ?[:=：>]| is| on |\. | \d| value=| +\||[是为]"""
    r"""|\\*["'][\]\\"',\s]+(?:value|text|number|[A-Z\d]))"""
)
# The words that a key with gaps can have after its stem.
_LATER_WORDS = (
    r"numbers?|num|no\.?|nb?r|id|lines?\d?|of|on|at|the|card|date|dt|days?|year|time|name|first"
    r"|last|given|family|middle|address|account|security|insurance|identity|identifi(?:cation|er)"
    r"|doc(?:ument)?|file|code|ref(?:erence)?|data|one|two|\d"
)
_FIELD = rf"(?:[ .\[-](?:{_LATER_WORDS})){{0,3}}(?:\.|[ -]?#)??(?P<sign>{_SIGN})[ \t]{{0,8}}"
_AFTER_STEM = rf"\w{{0,24}}+{_FIELD}"
_AFTER_CHINESE_STEM = rf"\w{{0,8}}?{_FIELD}"  # the sign can be a letter too
# On a command line, or in a list of arguments.
_AFTER_DASHES = r"""[a-z][\w-]{1,40}+(?P<sign> (?! )|["'],(?= ?["'])) ?(?!["']?-)"""
# Under these keys is an id as often as a name.
ROLE = (
    "(?i:customer|passenger|patient|guest|recipient|contact|employee|holder|owner|requester"
    "|applicant|beneficiary|buyer|travell?er|interviewer|next.?of.?kin"
    "|approver|supervisor|guarantor|guardian|borrower|spouse|carer|caregiver|referee|consignee|insured"
    "|(?:signed|submitted|approved|requested|reviewed|booked|received)[_ ]?by"
    "|(?:user|sender|receiver|owner|caller|manager|driver|visitor|resident|signer|participant"
    "|doctor|physician|courier|billing|shipping)[_ ]?name)"
)
_NAME_OR_ID = "name or id"

KEY_TRIGGER = rf"(?i:{keys.KEY_TRIGGER}|{keys.OWNED_ADDRESS_TRIGGER}){_ESCAPED_SIGN}"
FLAG_HINT = "--[a-z]"
FLAG_TRIGGER = rf"""--[\w-]*(?i:{keys.KEY_TRIGGER}|name|address)[ "'\\]"""
BARE_TRIGGER = rf"""(?i:{keys.BARE_TRIGGER})[\\"'*]* ?[:=：>]"""
TABLE_HINT = (
    r"(?i:name|dob|birth|born|address|street|passport|number|ssn|customer|patient|,last|姓名)"
    r'\\*"?(?: *[|\t]| ?[,;]\S| ?\r?\n| ?\\[nt])|_name, \w'
)
TABLE_TRIGGER = (
    rf'(?:^|[,;\t\n"_\p{{Han}}]|\| *|\\[nt])(?i:{keys.KEY_TRIGGER}|{records.COLUMN_TRIGGER})'
    r'(?: *[|\t]|\r?\n|\\[nrt]|[,;][\pL_]|\\*",\\*")'
    rf"""| (?i:{keys.KEY_TRIGGER}) *(?:\||\n|\\n)|_name, \w+[,\n\\]"""
)
# Headings in brackets, or lined up with spaces.
_NEXT_HEADING = r"""(?:\\*["'][,\]]|, \w+[,)]|\)|  | \w+_\w|\n|\\n)"""
_NAME_BESIDE = r"""\W(?:name|last)[\\"']*,(?:[\s\\"']|\\n)*(?:e.?mail|phone|address|gender|age)"""
ROWS_HINT = (
    rf"(?i:(?:_|st|ll)name|dob|birth(?:_?date)?|[_\W]street){_NEXT_HEADING}|(?i:{_NAME_BESIDE})"
)
ROWS_TRIGGER = rf"(?i:{keys.KEY_TRIGGER}){_NEXT_HEADING}|(?i:{_NAME_BESIDE})"

_QUOTED = (
    r"""[bu]?(?:"(?![\s,:)\]}])([^"\n]{1,200}+(?:\n[^"\n]{1,80}+){0,4})(?:"|\Z)"""
    r"""|'(?![\s,:)\]}])((?:[^'"\n]|(?<=\w)'(?=\w)){1,200}+)(?:'|\Z))"""
)
_CAPITALISED = r"(?![a-z])[^\W\d_]++(?:['’-](?!s\b)[^\W\d_]++)*+(?![\w(\[=@]|\.\w)"
CHINESE = "[\u4e00-\u9fff]"
UNQUOTED = {
    NAME: (
        rf"{CHINESE}{{1,4}}+(?!{CHINESE})|(?!{CHINESE}){_CAPITALISED}"
        rf"(?:(?:(?<=\b[A-Z])\.|(?<=\b[DM][rs])\.)?"
        rf" (?:(?:van|von|de|der|da|bin) ){{0,2}}{_CAPITALISED}){{0,3}}"
    ),
    STREET: r"""(?![a-z])\w(?:(?! and |\. (?!\d))[^\n;"'{}()\[\]<>|&*=。\x1a]){2,120}(?<![ .,])""",
    BIRTH_DATE: (
        r"""(?:(?:datetime\.)?date(?:time)?\(|(?:ISODate|Timestamp)\(["'])?"""
        rf"(?P<value>{DATE}|\d\d?/\d\d?/\d\d\b|\d{{4,8}}\b)"
    ),
}
_NUMBER = r"(?:[A-Z]{1,6}[ -]?)?\d(?:[A-Za-z\d]|[ .-](?=\d)|[ -](?=[A-Z]\b))++(?![(_])"
LOWER_CASE_NAME = r"[a-z]{2,}+(?: [a-z]{2,}+)?(?=\r?\n|\Z|[&<]|[,.!](?: |\Z)| and )"
_METAVARIABLE = r"[A-Z_]+\b"
# Rates of tax, for a product or for pay, that go by the key of a person's number.
_TAX_CLASS = r"txcd_\d+|[A-Z]0{7}|[CS]?\d{3,4}[LMNT]"
_DATES = ("date", "ISODate", "Timestamp")
_BARE = {BARE_NAME: NAME, BARE_ADDRESS: STREET, keys.BARE_NUMBER: "id_number"}
# The parts of a value that is itself a record, as in {"name": {"first": …}}.
_PARTS = {
    NAME: "first|last|given|family|middle|full",
    STREET: r"line_?\d?|lines",
    BIRTH_DATE: "year|month|day|date",
}
# What holds the whole value, in a typed field or in a column by its rows' numbers.
_WRAPPERS = r"value|s|string_?value|\$date|\d+"
# Such a record: in braces, in a list of them, as a class prints it, in XML, or indented.
_INNER = (
    r"\{[^{}]{0,600}+|\[(?:[\s,]*+\{(?:[^{}]{1,600}+|\{[^{}]{0,600}+\}){0,8}+\}?){1,20}+"
    r"""|(?:[\[, ]{0,2}+[A-Z]\w*+\((?!["'])[^()]{0,600}+\)?){1,20}+"""
    r"|(?<=>)(?:\s*+<\w[^<>]{0,200}+>(?:[^<>]{0,200}+</[^<>]++>|(?<=/>))){1,12}+"
    r"|\r?\n(?P<indent> ++)[^\n]{0,200}+(?:\n(?P=indent)[^\n]{0,200}+){0,12}+"
)
# What stands under such a key in a schema, a form, an error or a sentence.
NO_PERSON = frozenset((
    "a", "account", "actually", "address", "also", "and", "any", "at", "be", "bool", "card",
    "content", "correct", "date", "different", "dob", "email", "empty", "enter", "error", "false",
    "field", "first", "from", "id", "in", "incorrect", "int", "invalid", "ip", "is", "it", "last",
    "missing", "must", "n/a", "name", "nan", "nil", "no", "none", "not", "null", "number", "of",
    "on", "optional", "or", "phone", "please", "required", "same", "secret", "should", "still",
    "str", "street", "string", "text", "that", "the", "there", "this", "to", "true", "type",
    "undefined", "unknown", "user", "value", "varchar", "what", "with", "wrong", "your",
))  # fmt: skip
_ORGANISATION = r"(?i:\b(?:inc|llc|ltd|gmbh|corp|corporation|company|institute|university)\b)|公司"
_IN_CODE = (
    r"[_@=*]|/(?![A-Z]{2})|\w\.\w\w|\A\d|(?:[A-Z][a-z]{3,}){3}|[a-z](?:Id|Name|String|Type)\Z"
)


def in_fields(text: str, kind_of: Callable[[str], str | None]) -> list[Hit]:
    """Find whole names, street lines, dates and numbers. `text` has no escapes left."""
    hits: list[Hit] = []
    whose = records.Records(text)
    record_at = compiled(_INNER).match
    for field in _fields(lowered(text)):
        sign, key_end = field["sign"], field.start("sign")
        lead = text[key_end - 48 if key_end > 48 else 0 : key_end]
        if sign[0] in "\"'":  # by far the commonest: a key in quotes
            lead = lead.rpartition(sign[0])[2]
        key = _key_at_end(lead, sign)
        kind = kind_of(key)
        if kind is None or (sign == " on " and kind != BIRTH_DATE):
            continue
        if is_bare := kind in _BARE:
            if key.lower() in ("first", "last") and not _has_both_parts(text, key_end):
                continue
            kind = _BARE[kind]
        place = field.end()
        if not text.startswith(('"', "'"), place) and (inner := record_at(text, place)):
            hits += _in_parts(text, inner, kind, is_bare)
            continue
        for start, end in _values(text, place, kind, sign):
            value = text[start:end]
            if is_bare and not (
                _could_be_a_persons(value, kind) and whose.is_personal(key, key_end, kind)
            ):
                break
            for begin, stop in _spans(value, kind):
                hits.append((start + begin, start + stop, kind))
    return hits


def _has_both_parts(text: str, place: int) -> bool:
    both = r"""(?is)(?=.*\bfirst["']? ?[:=>])(?=.*\blast["']? ?[:=>])"""
    return compiled(both).match(text, max(0, place - 120), place + 120) is not None


def _fields(text: str) -> list[re.Match[str]]:
    """The places where a stem leads on to a sign, in order."""
    stems = [(keys.STEMS[place], _AFTER_STEM) for place in matching(text, keys.STEMS)]
    if not text.isascii():
        stems.append((f"[{keys.CHINESE_STEMS}]", _AFTER_CHINESE_STEM))
    if "--" in text:
        stems.append(("--", _AFTER_DASHES))
    by_end = {}
    for stem, rest in stems:
        field_at = compiled(rest).match
        for found in compiled(stem).finditer(text):
            if field := field_at(text, found.end()):
                by_end[field.end()] = field
    return [by_end[end] for end in sorted(by_end)]


@lru_cache(maxsize=1024)
def _key_at_end(lead: str, sign: str) -> str:
    """The key between `lead` and `sign`. It is empty where the sign is there for another reason."""
    is_flag = sign == " " and lead.rpartition(" ")[2].startswith("--")
    in_words = r"[.#]?(?:[\w -]|(?<=\w)[.'](?=\w))*"
    backwards = r"[\w.\[-]*" if "=" in sign or is_flag else in_words
    found = compiled(backwards).match(lead[::-1])
    key = found[0][::-1] if found else ""
    if sign == "] =" and "[" in key:
        return ""
    if sign == ">" and not lead.removesuffix(key).endswith(("<", ":")):
        return ""
    if sign.endswith("|") and lead.rpartition("\n")[2].strip("|* ") != key.strip():
        return ""
    return key


def lowered(text: str) -> str:
    """In lower case, at the same length."""
    return (text if text.isascii() else text.replace("İ", "i")).lower()


def _in_parts(text: str, record: re.Match[str], kind: str, is_bare: bool) -> Iterator[Hit]:
    parts = _PARTS.get(kind, "number|no|id") + ("" if is_bare else f"|{_WRAPPERS}")
    part = compiled(rf"""["'<\s({{,](?i:{parts})(?P<sign>["']?:|=|>| value=) ?""")
    for field in part.finditer(text, *record.span()):
        for start, end in _values(text, field.end(), kind, field["sign"]):
            yield from hits_in(text[start:end], start, kind)


def _values(text: str, start: int, kind: str, sign: str) -> Iterator[tuple[int, int]]:
    """Where the value at `start` is, or each text of a list."""
    if quoted := compiled(_QUOTED).match(text, start):
        # A pair of lower-case words is two fields, or a field and its order.
        if not (sign.endswith(",") and quoted[0][1].islower()):
            yield quoted.span(quoted.lastindex or 0)
    elif text.startswith("[", start):
        while item := compiled(rf"[\[,]\s*+{_QUOTED}").match(text, start):
            yield item.span(item.lastindex or 0)
            start = item.end()
    elif sign[0] in "\"'" and sign.endswith(":") and not text.startswith(_DATES, start):
        # In JSON, only a whole number can be swapped for a marker.
        if number := compiled(r"\d++(?=\s{0,40}[,}])").match(text, start):
            yield number.span()
    elif sign == " " and (kind == STREET or compiled(_METAVARIABLE).match(text, start)):
        return  # after a flag, a street is quoted
    elif sign not in (" =", "] ="):  # which are followed by code
        start += 2 * text.startswith("**", start)
        if found := compiled(UNQUOTED.get(kind, _NUMBER)).match(text, start):
            span = found.span(found.lastgroup or 0)
            is_type = compiled(r" [=|] (?:[\"']|None)").match(text, span[1])
            if not is_type and not (kind == NAME and describes(text, start)):
                yield until_other_words(text, *span) if kind == NAME else span
        elif kind == NAME and (
            sign != "=" or compiled(r"[?&]\w+=\Z").search(text, max(0, start - 24), start)
        ):
            lower_case = compiled(LOWER_CASE_NAME).match(text, start)
            if lower_case and sign != " is ":
                yield lower_case.span()


def until_other_words(text: str, start: int, end: int) -> tuple[int, int]:
    """In "Ann Lee Date of birth", the name ends before the next label."""
    words = takewhile(
        lambda word: (
            word.lower() not in NO_PERSON and not compiled(r"I(?:['’]\w+)?|\w+Name").fullmatch(word)
        ),
        text[start:end].split(" "),
    )
    return start, start + len(" ".join(words))


@lru_cache(maxsize=1024)
def _could_be_a_persons(value: str, kind: str) -> bool:
    if kind == STREET:  # and not an address on a network
        return (
            compiled(
                rf"(?s)(?=.*(?:\d|(?i:street|road|lane)))(?!.*(?:[@<]|://)).*(?:\w \w|{CHINESE})"
            ).match(value)
            is not None
        )
    return kind != NAME or not (value[:1].islower() or records.is_a_firms(value))


def hits_in(value: str, start: int, kind: str) -> Iterator[Hit]:
    for begin, end in _spans(value, kind):
        yield start + begin, start + end, kind


@lru_cache(maxsize=1024)
def _spans(value: str, kind: str) -> list[tuple[int, int]]:
    """The parts of a value to mask. A schema, a template or an error has none."""
    if not value or compiled(r"\A[(<{$%]|[{}\x1a]|://|\[[\w-]+:").search(value):
        return []
    has_digit = compiled(r"\d").search(value) is not None
    if kind == "account" and sum(map(str.isdigit, value)) < 4:
        return []  # a login, which has the same key in Chinese
    if kind == "id_number" and compiled(_TAX_CLASS).fullmatch(value):
        return []
    if kind not in (NAME, STREET):
        is_long_enough = kind == BIRTH_DATE or len(value) >= 4
        return [(0, len(value))] if has_digit and is_long_enough and value.count(" ") < 6 else []
    words = value.lower().rstrip(".").split()
    plain_words = sum(word in NO_PERSON for word in words)
    if kind == STREET:
        is_label = not has_digit and (plain_words > 1 or plain_words == len(words))
        is_code = compiled(r"_|\d:\d|(?:\d+\.){3}|\A\d{3,}\Z").search(value)
        return [] if is_label or is_code else list(street_lines(value))
    is_label = plain_words > 1 or plain_words == len(words) or "name" in words or len(words) > 6
    return (
        []
        if is_label or compiled(f"{_IN_CODE}|{_ORGANISATION}").search(value)
        else [(0, len(value))]
    )


def is_a_full_name(value: str) -> bool:
    return " " in value and value.istitle() and _could_be_a_persons(value, NAME)


def in_tables(
    text: str, kind_of: Callable[[str], str | None], *forms: columns.Form
) -> Iterator[Hit]:
    """Yield the cells under such a heading, in tables of these forms."""

    def kinds(headings: list[str]) -> list[str | None]:
        found = [kind_of(heading) if len(heading) <= 32 else None for heading in headings]
        if records.verdict_on(tuple(headings), True):
            found = [_BARE.get(it or "", it) for it in found]
        elif any(map(compiled(ROLE).fullmatch, headings)):
            found = [STREET if it == BARE_ADDRESS else it for it in found]
        return [
            _NAME_OR_ID if compiled(ROLE).fullmatch(heading) else None if kind in _BARE else kind
            for heading, kind in zip(headings, found, strict=True)
        ]

    for cells in forms:
        for start, end, kind in cells(text, kinds):
            if kind != _NAME_OR_ID:
                yield from hits_in(text[start:end], start, kind)
            elif is_a_full_name(text[start:end]):
                yield from hits_in(text[start:end], start, NAME)
