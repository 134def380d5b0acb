"""Finds the names and streets that words lead up to: "my name is…", "Patient: …", "I live at…"."""

from collections.abc import Iterator

from turnscope.redaction.people import keyed
from turnscope.redaction.people.keyed import CHINESE, ROLE, hits_in
from turnscope.redaction.people.keys import NAME, STREET
from turnscope.redaction.rules.rule import Hit, compiled

_FHIR_PATIENT = r"""Patient/[\w.-]+["'],\s*["']display"""
_GREETING = r"(?:[Hh]i|[Hh]ello)[,!.]? [Tt]his is"
_HEADER = "From|To|Cc"
_FULL_NAME = "[A-Z][a-z]+ [A-Z]"
_LIVES = "(?:I|[Ww]e) live at |我住在?|[寄送]到"
_LEAD = (
    r"(?:[Mm]y name(?: is|'s|’s)|MY NAME IS) |我(?:的名字)?叫"
    r"|[旅乘]客[:：] ?(?=\w{2,4}[，,] ?\w{2,6}[:：])"  # among fields, and not as a speaker
    # These lead to much else, so they take a first and a last name.
    rf"|(?P<weak>(?:\bI(?: am|'m|’m)|{_GREETING}) "
    rf"""|(?:{ROLE}|{_FHIR_PATIENT})(?:["']?: ?|=)["']"""
    rf"|{ROLE}(?:\*\*)?:(?:\*\*)? (?=(?:[A-Z][\w'-]*+ ?){{2,4}}+(?:[(<,.\r\n]|\Z))"
    rf"""|\b(?:{_HEADER}): "?(?=[^\n<>]{{1,60}}+<))"""
    rf"|(?P<i_am>我是|本人)|(?P<lives>{_LIVES})"
)
TRIGGER = (
    rf"(?i:my name(?: is|\\*'s|’s))|我(?:的名字)?叫|[旅乘]客[:：]|我是|本人|{_LIVES}"
    rf"""|(?:I(?: am|\\*'m|’m)|{_GREETING}) {_FULL_NAME}"""
    rf"""|(?:{ROLE}|display)[\\"'*]*[:=][ \\"'*]*{_FULL_NAME}"""
    rf"""|(?:{_HEADER}): [\\"]*{_FULL_NAME}[^\s<]*(?: [^\s<]+)? <"""
)

# What a speaker says after a label such as "Customer:", in capitals as a name is.
_SPEECH = r"(?:Hi|Hello|Hey|Dear|Good|Thanks?|Yes|Ok|Okay|Sorry|Bye)\b"
_STREET = (
    rf"\d+[A-Za-z]?(?: [A-Z][a-z]+){{1,4}}|{CHINESE}{{2,24}}[路街道巷弄]\d+号[\d栋幢号楼单元室-]*"
)
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈姚卢"
    "姜崔钟谭陆汪范金石廖贾夏韦付方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严覃武戴莫孔向汤小"
    "張劉陳楊黃趙吳孫馬羅鄭謝許韓馮鄧葉蘇呂"
)
_CHINESE_NAME = (
    rf"(?:欧阳|司马|诸葛|上官|皇甫|慕容|[{_SURNAMES}]){CHINESE}"
    rf"(?:(?![想是的要来今在我请有和住手电身了啊呀]){CHINESE})?"
)
# "我是" leads to jobs, ranks and places too, and many of them start as a surname does.
_ONLY_A_NAME = (
    r"(?!小|高[级中一二三]|[白黄]金|金[卡牌融]|黄牛|白[领痴]|顾问|董事|孙[子女]|程序|周[一二三四五六日末]"
    r"|[苏郑徐]州|江[苏西]|武汉)"
    rf"{CHINESE}{{2,4}}?(?<![的人员生师者户客手长理管士工商方吗吧呢了啊呀])(?:本人)?(?!{CHINESE})"
)


def find(text: str) -> Iterator[Hit]:
    """`text` has no escapes left."""
    for lead in compiled(_LEAD).finditer(text):
        start = lead.end() + 2 * text.startswith("**", lead.end())
        if lead["lives"]:
            if street := compiled(_STREET).match(text, start):
                yield from hits_in(street[0], start, STREET)
        elif compiled(CHINESE).match(text, start):
            name = compiled(_CHINESE_NAME).match(text, start)
            is_doubtful = lead["i_am"] and not compiled(_ONLY_A_NAME).match(text, start)
            if name and not (lead["weak"] or is_doubtful):
                yield from hits_in(name[0], start, NAME)
        elif not lead["i_am"]:
            yield from hits_in(_spaced_name(text, start, bool(lead["weak"])), start, NAME)


def _spaced_name(text: str, start: int, must_be_full: bool) -> str:
    """The name at `start`, in a script that has spaces. It is empty if there is none."""
    found = compiled(keyed.UNQUOTED[NAME]).match(text, start)
    if not found:
        found = compiled(keyed.LOWER_CASE_NAME).match(text, start)
        if not found or compiled(r"(?:ed|ing|ly|elt)\b").search(found[0]):
            return ""  # my name is misspelled
    start, end = keyed.until_other_words(text, *found.span())
    name = text[start:end]
    if must_be_full and (compiled(_SPEECH).match(name) or not keyed.is_a_full_name(name)):
        return ""
    return name
