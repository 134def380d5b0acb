"""Finds a person's details under their keys, in tables and in self-introductions."""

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
    r"| {1,30}\|(?=[^|\n]++(?:\| *)?(?:\n(?![|+ :]*-)|\Z))"  # a row of a table of two columns
)
_ESCAPED_SIGN = (
    r"""(?:[\\"'*\]]* ?[:=：>]| is| on | value=| +\||[是为]"""
    r"""|\\*["'][\]\\"',\s]+(?:value|text|number|[A-Z\d]))"""
)
_FIELD = (
    r"(?:[ .\[-](?:number|no\.?|num|id|line\d?|of|on|card|date|name|first|last|given|family"
    rf"|address|security|insurance|identification|\d)){{0,2}}(?P<sign>{_SIGN})[ \t]{{0,8}}"
    "(?P<value>)"
)
# They look ahead, as a sign can hold another key: <name firstName="Ann">.
_FIELDS = [rf"{stem}(?=\w{{0,24}}+{_FIELD})" for stem in keys.STEMS]
_CHINESE_FIELD = rf"[{keys.CHINESE_STEMS}](?=\w{{0,8}}?{_FIELD})"  # the sign can be a letter too
# Under these keys is an id as often as a name.
_ROLE = (
    "(?i:customer|passenger|patient|guest|recipient|contact|employee|holder|owner|requester"
    "|applicant|beneficiary|buyer|(?:user|sender|owner)_?name)"
)
_NAME_OR_ID = "name or id"
_FHIR_PATIENT = r"""Patient/[\w.-]+["'],\s*["']display"""
_INTRODUCTION = (
    r"(?:[Mm]y name(?: is|'s|’s)|MY NAME IS|(?P<weak>\bI(?: am|'m|’m))) |我(?:的名字)?叫"
    rf"""|(?P<role>(?:{_ROLE}|{_FHIR_PATIENT})["']: ?["'])|--(?:first|last|full)-name ["']?"""
    r"|[旅乘]客[:：] ?(?=\w{2,4}[，,] ?\w{2,6}[:：])"  # among fields, and not as a speaker
)

KEY_TRIGGER = rf"(?i:{keys.KEY_TRIGGER}){_ESCAPED_SIGN}"
INTRODUCTION_TRIGGER = (
    r"(?i:my name(?: is|\\*'s|’s))|我(?:的名字)?叫|[旅乘]客[:：]|(?:st|ll)-name "
    r"|I(?: am|\\*'m|’m) [A-Z][a-z]+ [A-Z]"
    rf"""|(?:{_ROLE}|display)\\*["']: ?\\*["'][A-Z][a-z]+ [A-Z]"""
)
BARE_TRIGGER = rf"""(?i:{keys.BARE_TRIGGER})[\\"'*]* ?[:=：>]"""
TABLE_HINT = (
    r"(?i:name|dob|birth|address|street|passport|number|ssn|customer|,last|姓名)"
    r'\\*"? ?(?:[|\t]|[,;]\S|\r?\n|\\[nt])|_name, \w'
)
TABLE_TRIGGER = (
    rf'(?:^|[,;\t\n"]|\| ?|\\[nt])(?i:{keys.KEY_TRIGGER}|{records.COLUMN_TRIGGER})'
    r'(?: *[|\t]|\r?\n|\\[nrt]|[,;][\pL_]|\\*",\\*")'
    rf"""| (?i:{keys.KEY_TRIGGER}) ?(?:\||\n|\\n)|_name, \w+[,\n\\]"""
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
_CHINESE = "[\u4e00-\u9fff]"
_UNQUOTED = {
    NAME: (
        rf"{_CHINESE}{{1,4}}+(?!{_CHINESE})|(?!{_CHINESE}){_CAPITALISED}"
        rf"(?:(?:(?<=\b[A-Z])\.|(?<=\b[DM][rs])\.)?"
        rf" (?:(?:van|von|de|der|da|bin) ){{0,2}}{_CAPITALISED}){{0,3}}"
    ),
    STREET: r"""(?![a-z])\w(?:(?! and |\. (?!\d))[^\n;"'{}()\[\]<>|&*=。\x1a]){2,120}(?<![ .,])""",
    BIRTH_DATE: (
        r"""(?:(?:datetime\.)?date(?:time)?\(|(?:ISODate|Timestamp)\(["'])?"""
        rf"(?P<value>{DATE}|\d\d?/\d\d?/\d\d\b|\d{{4,8}}\b)"
    ),
}
_NUMBER = r"(?:[A-Z]{1,5}[ -]?)?\d(?:[A-Za-z\d]|[ .-](?=\d)|[ -](?=[A-Z]\b))++(?![(_])"
_LOWER_CASE_NAME = r"[a-z]{2,}+(?: [a-z]{2,}+)?(?=\r?\n|\Z|[&<]|[,.!](?: |\Z)| and )"
_DATES = ("date", "ISODate", "Timestamp")
_BARE = {BARE_NAME: NAME, BARE_ADDRESS: STREET}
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
_IN_CODE = r"[_/@=*]|\w\.\w\w|\A\d|(?:[A-Z][a-z]{3,}){3}|[a-z](?:Id|Name|String|Type)\Z"
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈姚卢"
    "姜崔钟谭陆汪范金石廖贾夏韦付方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严覃武戴莫孔向汤小"
    "張劉陳楊黃趙吳孫馬羅鄭謝許韓馮鄧葉蘇呂"
)
_CHINESE_NAME = (
    rf"(?:欧阳|司马|诸葛|上官|皇甫|慕容|[{_SURNAMES}]){_CHINESE}"
    rf"(?:(?![想是的要来今在我请有和住手电身了啊呀]){_CHINESE})?"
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
        place = field.start("value")
        if not text.startswith(('"', "'"), place) and (inner := record_at(text, place)):
            hits += _in_parts(text, inner, kind, is_bare)
            continue
        for start, end in _values(text, place, kind, sign):
            value = text[start:end]
            if is_bare and not (
                _could_be_a_persons(value, kind) and whose.is_personal(key_end, kind == NAME)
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
    patterns = [_FIELDS[place] for place in matching(text, keys.STEMS)]
    if not text.isascii():
        patterns.append(_CHINESE_FIELD)
    by_end = {}
    for pattern in patterns:
        for field in compiled(pattern).finditer(text):
            by_end[field.start("value")] = field
    return [by_end[end] for end in sorted(by_end)]


@lru_cache(maxsize=1024)
def _key_at_end(lead: str, sign: str) -> str:
    """The key between `lead` and `sign`. It is empty where the sign is there for another reason."""
    backwards = r"[\w.\[-]*" if "=" in sign else r"(?:[\w -]|(?<=\w)[.'](?=\w))*"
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
            yield from _hits(text[start:end], start, kind)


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
    elif sign != " =":  # which is followed by code
        start += 2 * text.startswith("**", start)
        if found := compiled(_UNQUOTED.get(kind, _NUMBER)).match(text, start):
            span = found.span(found.lastgroup or 0)
            is_type = compiled(r" [=|] (?:[\"']|None)").match(text, span[1])
            if not is_type and not (kind == NAME and describes(text, start)):
                yield _until_other_words(text, *span) if kind == NAME else span
        elif kind == NAME and (
            sign != "=" or compiled(r"[?&]\w+=\Z").search(text, max(0, start - 24), start)
        ):
            lower_case = compiled(_LOWER_CASE_NAME).match(text, start)
            if lower_case and sign != " is ":
                yield lower_case.span()


def _until_other_words(text: str, start: int, end: int) -> tuple[int, int]:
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
                rf"(?s)(?=.*(?:\d|(?i:street|road|lane)))(?!.*(?:@|://)).*(?:\w \w|{_CHINESE})"
            ).match(value)
            is not None
        )
    return not value[:1].islower() and not records.is_a_firms(value)


def _hits(value: str, start: int, kind: str) -> Iterator[Hit]:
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


def in_introductions(text: str) -> Iterator[Hit]:
    """Yield the names in "my name is…" and "我叫…"."""
    for lead in compiled(_INTRODUCTION).finditer(text):
        start = lead.end() + 2 * text.startswith("**", lead.end())
        is_weak = lead["weak"] or lead["role"]
        name = compiled(_CHINESE_NAME).match(text, start)
        if not name and not compiled(_CHINESE).match(text, start):
            name = compiled(_UNQUOTED[NAME]).match(text, start)
        if not name and not is_weak:
            name = compiled(_LOWER_CASE_NAME).match(text, start)
            if name and compiled(r"(?:ed|ing|ly|elt)\b").search(name[0]):
                continue  # my name is misspelled
        if name:
            start, end = _until_other_words(text, *name.span())
            value = text[start:end]
            # "I am" leads to much else, so there it takes a first and a last name.
            if not is_weak or _is_a_full_name(value):
                yield from _hits(value, start, NAME)


def _is_a_full_name(value: str) -> bool:
    return " " in value and value.istitle() and _could_be_a_persons(value, NAME)


def in_tables(
    text: str, kind_of: Callable[[str], str | None], *forms: columns.Form
) -> Iterator[Hit]:
    """Yield the cells under such a heading, in tables of these forms."""

    def kinds(headings: list[str]) -> list[str | None]:
        found = [kind_of(heading) if len(heading) <= 32 else None for heading in headings]
        if records.verdict_on(tuple(headings), True):
            found = [_BARE.get(it or "", it) for it in found]
        elif any(map(compiled(_ROLE).fullmatch, headings)):
            found = [STREET if it == BARE_ADDRESS else it for it in found]
        return [
            _NAME_OR_ID if compiled(_ROLE).fullmatch(heading) else None if kind in _BARE else kind
            for heading, kind in zip(headings, found, strict=True)
        ]

    for cells in forms:
        for start, end, kind in cells(text, kinds):
            if kind != _NAME_OR_ID:
                yield from _hits(text[start:end], start, kind)
            elif _is_a_full_name(text[start:end]):
                yield from _hits(text[start:end], start, NAME)
