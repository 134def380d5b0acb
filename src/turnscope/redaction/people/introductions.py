"""Finds the names and streets that words lead up to: "my name is…", "Patient: …", "I live at…"."""

from collections.abc import Iterator

from turnscope.redaction.people import keyed
from turnscope.redaction.people.keyed import CHINESE, ROLE, hits_in
from turnscope.redaction.people.keys import NAME, STREET
from turnscope.redaction.rules.rule import Hit, compiled

_GREETING = r"H(?:i|ello)[,!.]? [Tt]his is"
_HEADER = "From|To|Cc"
_FULL_NAME = "[A-Z][a-z]+ [A-Z]"
_LIVES = "(?:I|[Ww]e) live at |我住在?|我的地址是|[寄送]到"
TRIGGER = (
    rf"(?i:my name(?: is|\\*'s|’s))|我(?:的名字)?叫|[旅乘]客[:：]|我是|本人|{_LIVES}"
    rf"""|[Hh](?:is|er) name is {_FULL_NAME}|人[\\"']*[:：]"""
    rf"""|(?:I(?: am|\\*'m|’m)|{_GREETING}) {_FULL_NAME}"""
    rf"""|(?:{ROLE}|display)[\\"'*]*[:=>][ \\"'*]*(?:{_FULL_NAME}|\p{{Han}}|\\u[4-9])"""
    rf"""|(?:{_HEADER}): [\\"]*{_FULL_NAME}[^\s<]*(?: [^\s<]+)? <"""
)

# What a speaker says after a label such as "Customer:", in capitals as a name is.
_SPEECH = r"(?:Hi|Hello|Hey|Dear|Good|Thanks?|Yes|Ok|Okay|Sorry|Bye)\b"
_LABEL = rf"""(?:{ROLE}|\b(?P<header>{_HEADER}))["'*]*[:=>][ "'*]*\Z"""
_TWO_CAPITALS = r"[^\W\d_a-z][\w'’.-]*+ [^\W\d_a-z]"
_ONLY_CAPITALS = r"""(?:[A-Z][\w'-]*+ ?){2,4}+(?:[(<,."\r\n]|\Z)"""  # and no sentence
_STREET = (
    rf"\d+[A-Za-z]?(?: [A-Z][a-z]+){{1,4}}|{CHINESE}{{2,24}}[路街道巷弄段]\d+号[\d栋幢号楼单元室-]*"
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
    for pattern, kind, read in _LEADS:
        for lead in compiled(pattern).finditer(text):
            start = lead.end() + 2 * text.startswith("**", lead.end())
            yield from hits_in(read(text, start), start, kind)


def _any_name(text: str, start: int) -> str:
    if compiled(CHINESE).match(text, start):
        return _matched(_CHINESE_NAME, text, start)
    lower_case = _matched(keyed.LOWER_CASE_NAME, text, start)
    if compiled(r"(?:ed|ing|ly|elt)\b").search(lower_case):
        return ""  # my name is misspelled
    name = lower_case or _matched(keyed.UNQUOTED[NAME], text, start)
    return text[start : keyed.until_other_words(text, start, start + len(name))[1]]


def _full_name(text: str, start: int) -> str:
    """For leads that go on to much else."""
    name = _any_name(text, start)
    return name if keyed.is_a_full_name(name) and not compiled(_SPEECH).match(name) else ""


def _labelled_name(text: str, start: int) -> str:
    label = compiled(_LABEL).search(text, max(0, start - 24), start)
    if not label:
        return ""
    if compiled(CHINESE).match(text, start):
        # With no quotes, these may be the words of a speaker.
        return _only_a_name(text, start) if text[start - 1] in "\"'" else ""
    if label["header"]:
        is_whole = bool(_matched(r"[^\n<>]{1,60}+<", text, start))  # an email address follows
    else:
        is_whole = text[start - 1] in "\"'" or bool(_matched(_ONLY_CAPITALS, text, start))
    return _full_name(text, start) if is_whole else ""


def _only_a_name(text: str, start: int) -> str:
    return _matched(_ONLY_A_NAME, text, start) and _matched(_CHINESE_NAME, text, start)


def _street(text: str, start: int) -> str:
    return _matched(_STREET, text, start)


def _matched(pattern: str, text: str, start: int) -> str:
    match = compiled(pattern).match(text, start)
    return match[0] if match else ""


# Each pattern opens with fixed characters, which lets `re` skip the text between them.
_LEADS = (
    (r"y name(?<=[Mm]y name)(?: is|'s|’s) ", NAME, _any_name),
    (r" name is (?<=[Hh](?:is|er) name is )", NAME, _full_name),
    ("MY NAME IS ", NAME, _any_name),
    ("我(?:的名字)?叫", NAME, _any_name),
    # Among fields, and not as a speaker.
    (r"客(?<=[旅乘]客)[:：] ?(?=\w{2,4}[，,] ?\w{2,6}[:：])", NAME, _any_name),
    (r"I(?<!\wI)(?: am|'m|’m) ", NAME, _full_name),
    (f"{_GREETING} ", NAME, _full_name),
    (r"""Patient/[\w.-]+["'],\s*["']display["']: ?["']""", NAME, _full_name),
    (rf"""[:=>](?:\*\*)? ?["']?(?={_TWO_CAPITALS}|{CHINESE})""", NAME, _labelled_name),
    ("我是|本人", NAME, _only_a_name),
    # Any role that ends in 人, but not a robot.
    (r"""人(?<!机器人)["']?[:：] ?["']?""", NAME, _only_a_name),
    (r" live at (?:(?<=I live at )|(?<=[Ww]e live at ))", STREET, _street),
    ("我住在?|我的地址是|寄到|送到", STREET, _street),
)
