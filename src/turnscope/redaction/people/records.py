"""Tells a person's record from a thing's or a firm's, by its keys and the key that it is under."""

from functools import lru_cache
from typing import NamedTuple

from turnscope.redaction.names import words_of
from turnscope.redaction.people.keys import NAME, ROLES, STREET, spelled
from turnscope.redaction.rules.rule import compiled

# What a person has and a product or a firm does not, and the other way round.
_PERSONAL = (
    r"e_mail(?:_address)?|mail|dob|date_of_birth|birth_(?:date|day)|gender|ssn|passport(?:_\w+)?"
    r"|nationality|(?:first|last|full|given)_name|job_title|account_holder"
    r"|姓|\w*姓名|名字|邮箱|性别|生日|出生日期|身份证(?:号码?)?|年龄"
)
_LIKELY_PERSONAL = (
    r"(?:tele)?phone(?:_number)?|mobile|age|sub|(?:customer|patient|passenger|employee|member|user)_id"
    "|电话|手机号?"
)
_IMPERSONAL = (
    r"price(?:_level|_range)?|sku|(?:product|item)_\w+|rating|reviews|website|industry|cuisine"
    r"|(?:opening_|business_)?hours|open(?:_now)?|is_open|(?:place|store|shop|branch)_id"
    r"|version|species|breed|quantity|symbol|ticker|价格|评分|营业时间"
)
_PEOPLE = (
    rf"(?:{ROLES}|user|owner|author|profile|sender|shipping|billing|client|manager|assignee|reporter"
    r"|participant|dependent|cdtr|dbtr|receiver)s?|people|(?:ship|bill|deliver)_?to"
    "|(?:客户|用户|乘客|患者)(?:信息)?"
)
_BUSINESSES = (
    r"(?:hotel|restaurant|store|shop|venue|merchant|vendor|supplier|clinic|office|airline|place"
    r"|organi[sz]ation|location|animal|pet)s?|(?:compan|pharmac)(?:y|ies)|(?:business|branch)(?:es)?"
    r"|(?:warehouse|depot|airport|station|hospital|school|bank|event|employer|seller|hq)s?"
    r"|\w*(?:店铺?|商[家户]|公司|企业|餐厅|医院|学校|仓库|网点|办公室?|景点|机场|注册)"
)
# Other words before "address" may only be the sentence that it is in.
_OWNERS_IN_PROSE = (
    r"(?:(?:^|_)(?:new|old|current|your|his|her|client|service|forwarding)"
    "|[新旧原现住]的?|[您你他她]的|客户|用户|邮寄|送货|收貨|寄送|通信|户口|戶籍|安装|上门|[居住]地)$"
)
# Words of a firm's name that are hardly anybody's own.
_TRADE = (
    r"(?i:\b(?:hotel|restaurant|caf[eé]|coffee|bakery|bistro|trattoria|pizza|pizzeria|grill|diner"
    r"|kitchen|deli|sushi|bar|pub|inn|bank|team|support|group|store|shop|market|supplies|books"
    r"|hardware|electronics|motors|garage|repairs?|salon|studio|gym|pharmacy|clinic|dental"
    r"|hospital|cent(?:er|re)|library|museum|school|services?|developers|bot|agent|assistant"
    r"|department|sales|marketing|engineering|office|desk|plan|co|inc|llc|ltd|gmbh|corp|company)\b)"
    r"|\AThe |['’]s\b|[&\d_@]|/(?![A-Z]{2})|店|银行|公司|餐厅|医院|超市"
)

COLUMN_TRIGGER = spelled(f"{_PERSONAL}|phone|mobile|customer|patient|passenger|guest")
# "page" and "language" are everywhere.
_LIKELY_HINT = _LIKELY_PERSONAL.replace("|age|", r"|(?:^|\W|\\[nt])age|")
TRIGGER = spelled(
    rf"""(?i:{_PERSONAL}|{_LIKELY_HINT}|{_PEOPLE}|(?:ing|er)_(?:address|details|info))"""
    r"""(?:\\*["'*]* ?[:=：(.>{]| \w+=)"""
    r"""|(?i:first|given|family|line_1?)\\*["']? ?[:=>]|address\W+\S+@"""
)

_REACH_CHARS = 500
_NESTED = r"\{[^{}]*+\}|\([^()]*+\)"
_RECORD_ENDS = r"\n\s*\n|\n\s*(?:- (?![A-Z*])|\d+\. )"
_KEY = r"""\b(\w[\w-]*+(?: [a-zA-Z]++){0,2}?)["'*]* ?[:=]"""


class _Record(NamedTuple):
    fields: str  # without the records inside it
    parent: str  # the key or class that it is under


class Records:
    """Tells which records of one text are plainly a person's."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._verdicts: dict[tuple[str, ...], bool] = {}  # by the keys of those that were judged

    def is_personal(self, key: str, key_end: int, kind: str) -> bool:
        """Judge the record that has this key. In a list, one record tells of the others."""
        fields, parent = _record_around(self._text, key_end)
        if key.startswith("--"):
            fields = compiled(r"--([\w-]++) ").sub(r", \1=", fields)
        keys = tuple(compiled(_KEY).findall(fields))
        owner = _owner_of(key)
        if _is_a_firm(owner) or _is_a_firm(owner.partition("_")[0]):
            return False
        if owner:  # `client_email` tells of `client_name`
            keys = tuple(words_of(it).removeprefix(f"{owner}_") for it in keys)
        verdict = verdict_on(keys, kind == NAME)
        if verdict is None:
            if _is_a_firm(parent):
                return False
            if owner and kind == STREET:
                return True  # such as `new_address`, among the arguments of a call
            is_mailbox = compiled(r"address\W+\S+@").search(fields) is not None
            verdict = is_mailbox or self._verdicts.get(keys) or _is_a_person(parent)
        elif verdict and not _has(keys, _PERSONAL):
            # A shop has a phone and an address too.
            name = compiled(r"""\b[Nn]ame["'*]* ?[:=][ "'{]*([^\n",]*)""").search(fields)
            is_firm = bool(name and is_a_firms(name[1])) or _is_a_firm(parent)
            verdict = _is_a_person(parent) or not is_firm or _has(keys, r"(?:customer|user)_id")
        elif verdict:
            verdict = not _is_a_firm(parent)
        self._verdicts[keys] = verdict
        return verdict


def is_a_firms(name: str) -> bool:
    """Whether the name reads as a firm's, a team's or a program's."""
    return compiled(_TRADE).search(name) is not None


@lru_cache(maxsize=512)
def _has(keys: tuple[str, ...], pattern: str) -> bool:
    return any(compiled(pattern.replace("_", "_?")).fullmatch(words_of(key)) for key in keys)


@lru_cache(maxsize=512)
def verdict_on(keys: tuple[str, ...], is_name: bool) -> bool | None:
    """Whether a record with these keys is a person's. None if they do not tell."""
    # A payment service's customers have a description too.
    is_thing = _has(keys, _IMPERSONAL) or (_has(keys, "description") and not _has(keys, "e_mail"))
    if is_thing and not _has(keys, "dob|date_of_birth|birth_date|gender|ssn|first_name|last_name"):
        return not is_name and _has(keys, "(?:customer|user)_id")
    if _has(keys, _PERSONAL):
        return True
    # With the id of something else, the name may be that thing's.
    has_other_id = is_name and sum(words_of(key).endswith("_id") for key in keys) > 1
    return True if _has(keys, _LIKELY_PERSONAL) and not has_other_id else None


def _record_around(text: str, key_end: int) -> _Record:
    before = text[max(0, key_end - _REACH_CHARS) : key_end]
    after = text[key_end : key_end + _REACH_CHARS]
    if tag := compiled(r"""<(?:\w+:)?(\w++)(?:\s++[\w:-]++="[^"<>]*+")*+\s++\w++\Z""").search(
        before
    ):
        return _Record(tag[0] + after.partition(">")[0], tag[1])  # an element's attributes
    if after.startswith(">"):
        before, _, key = before.rpartition("<")
        before, after = _in_braces(before), _in_braces(f"<{key}{after}")
    elif line := compiled(r"\n( [ -]{0,40})\w+\Z").search(before[-80:]):
        # MySQL lines its keys up on the right, so there the indents mean nothing.
        aligned = rf"\n(?! {{{len(line[1])}}}\w)[ \w]{{{len(line[0]) - 1}}}: "
        if len(compiled(aligned).findall(before[-200:] + after[:200])) < 2:
            return _indented(before, after, len(line[1]))
    before, after = _flattened(before), _flattened(after)
    *outside, head = compiled(rf"[{{(]|{_RECORD_ENDS}").split(before)
    tail = compiled(rf"[}})]|{_RECORD_ENDS}").split(after, 1)[0]
    if before.removesuffix(head).endswith(("{", "(")) and not compiled(r"\w:\s*\n").search(head):
        parent = compiled(r"""\b(\w++)(?:["']? ?[:=][\s\[,]*+)?\Z""").search(outside[-1][-80:])
        return _Record(head + tail, parent[1] if parent else "")
    headings = compiled(r"\b(\w++):\s*\n").findall(f"{before}\n")
    return _Record(head + tail, headings[-1] if headings else "")


def _in_braces(xml: str) -> str:
    """Spell elements as keys and records."""
    leaves = compiled(r"<(?:\w+:)?(\w++)[^<>]*+>([^<>]*+)</[^<>]*+>").sub(r" \1: \2,", xml)
    opened = compiled(r"<(?:\w+:)?(\w++)[^<>]*+(?<!/)>").sub(r" \1: {", leaves)
    return compiled(r"</[^<>]*+>").sub("}", opened)


def _indented(before: str, after: str, indent: int) -> _Record:
    """As in YAML: the lines that are as deep as the key's, up to those that are less so."""
    item = rf"\n {{{max(0, indent - 2)}}}- "
    # The first line can have anything before it, such as the JSON that holds the text.
    outer = compiled(rf"(?:\A|(?!{item})\n {{0,{indent - 1}}}(?! ))([^\n]*+)").finditer(before)
    headings = [it for it in outer if compiled(r"\w\W*[:{(\[]\s*\Z").search(it[1])]
    head = compiled(item).split(before[headings[-1].end() if headings else 0 :])[-1]
    tail = compiled(rf"\n(?! {{{indent}}})").split(after, 1)[0]
    fields = compiled(rf"\n {{{indent}}}[ -][^\n]*+").sub("", head + tail)
    return _Record(fields, compiled(r"\w+").findall(headings[-1][1])[-1] if headings else "")


def _owner_of(key: str) -> str:
    """`client` in `client_name`, and `new` in "the new address". Empty for a bare key."""
    owner = compiled(r"(?:\A|_)[a-z]+_?[\dc]?\Z|地址\Z").sub("", words_of(key))
    is_prose = " " in key.strip() or not key.isascii()
    is_known = compiled(_OWNERS_IN_PROSE).search(owner) or _is_a_firm(owner)
    return "" if (is_prose and not is_known) or owner == "formatted" else owner


def _is_a_person(key: str) -> bool:
    pattern = rf"(?:^|_)(?:{_PEOPLE})(?:_(?:info|details|data|record|address))?$"
    return compiled(pattern).search(words_of(key)) is not None


def _is_a_firm(key: str) -> bool:
    return compiled(rf"(?:^|_)(?:{_BUSINESSES})$").search(words_of(key)) is not None


def _flattened(text: str) -> str:
    """Leave out the records that are whole inside `text`."""
    for _ in range(3):
        text, count = compiled(_NESTED).subn("", text)
        if not count:
            break
    return text
