"""The keys whose values are a person's details."""

import re
from functools import lru_cache

from turnscope.redaction.names import words_of
from turnscope.redaction.rules.rule import compiled

NAME, STREET, BIRTH_DATE = "name", "street", "birth_date"
# These count only in a person's record.
BARE_NAME, BARE_ADDRESS, BARE_NUMBER = "bare name", "bare address", "bare number"

_NAME_PARTS = (
    "first|last|given|family|middle|full|legal|preferred|birth|sur|fore|nick|real|christian"
)
ROLES = (
    "customer|passenger|patient|guest|employee|person|contact|recipient|applicant|member|student"
    "|traveler|traveller|holder|buyer|payee|beneficiary|spouse|tenant|subscriber|candidate|cust"
    "|requester|insured|payer|creditor|debtor|guardian|emp|pax|kin|borrower|cosigner|booker"
    "|guarantor|attendee|claimant|consignee|addressee|shopper|rider|father|mother|account_owner"
)
# Each is followed by 人: who sends, pays, is treated, travels, stays, is insured or borrows.
_CHINESE_ROLES = (
    "联系|聯絡|收件|收货|寄件|发货|持卡|收款|付款|就诊|乘车|乘机|入住|投保|被保险?|申请|借款"
)
_NUMBER = r"(?:numbers?|num|no|nb?r|id|#)"
_CHINESE_NUMBER = "(?:[编編字]?[号號][码碼]?)"
# These say enough alone, as "passport" does.
_PAPERS = (
    r"passport|driv(?:er_s|ers?|ing)_lic(?:en[sc]e)?|national_(?:id|identity|insurance)"
    r"|(?:id|identity)_card|(?:citizen|resident|govt?|government)_id"
    r"|aadhaar|cpf|curp|dni|fiscale|nric|pesel|nino|utr|dln"
)
# An underscore stands for any gap between two words, or for none.
KEYS = {
    NAME: (
        rf"(?:{_NAME_PARTS})_names?|[fl]name|name_(?:first|last|given|family|middle)"
        "|(?:first|last)_nm"
        rf"|(?:(?:card|account|policy)?(?:{ROLES})|(?:ship|bill)_to)_name"
        r"|name_on_(?:the_)?(?:card|account)|(?:card|policy)_holder"
        f"|(?:{_CHINESE_ROLES})人|姓名|名字|姓氏|(?:全|户|[乘顾]客|曾用)名"
    ),
    STREET: (
        r"street(?:_(?:address|name|lines?))?"
        r"|addr(?:ess)?_(?:(?:\d_)?line(?:s|_\d|_data|_one|_two)?|[123])"
        rf"|(?:{ROLES}|home|mailing|delivery|postal|residential|my)_address"
        r"|(?:home|previous|permanent|pickup)_addr(?:ess)?|strt_nm"
        r"|(?:ship|bill)(?:p?ing|_to)?_addr(?:ess)?"
        "|住址|街道(?:地址)?|(?:家庭|收货|[收寄]件|详细|居住|通[讯訊]|户籍|账单|配送|联系)地址|门牌号"
    ),
    BIRTH_DATE: (
        r"d_o_b|bda(?:y|te)|(?:date|dt)_(?:of_)?birth|birth_(?:date(?:_time)?|dt|days?|year)"
        r"|born(?:_on|_at|_date)?|出生(?:日期?|时间|年月日?)|生日"
    ),
    "id_number": (
        rf"(?:{_PAPERS})(?:_{_NUMBER})?|(?:licen[sc]e|dl)_(?:number|num|no)"
        rf"|tax(?:payer)?_(?:identification_|file_|id_)?{_NUMBER}|tax_(?:identifier|ref(?:erence)?)"
        r"|(?:tax|fiscal)_code"
        rf"|(?:personal|identity|nhs|social_insurance|vat)_{_NUMBER}"
        r"|(?:id|identity|travel|passport)_doc(?:ument)?_(?:number|no)"
        "|itin|(?:tin|ein|nin)(?:_number|_no)?"
        r"|(?:id|identification|national|citizen|ni|insurance|medicare|medicaid|visa)_(?:number|no)"
        f"|(?:护照|護照|驾照|驾驶证|证件|證件|通行证|身[份分]證){_CHINESE_NUMBER}?"
        f"|(?:税|税务登记|纳税人(?:识别)?|[医社]保卡|公民身份){_CHINESE_NUMBER}"
    ),
    "ssn": rf"ssn|social_security(?:_{_NUMBER})?|社(?:保|会保障){_CHINESE_NUMBER}",
    "cn_id": f"身份证{_CHINESE_NUMBER}?",
    "account": (
        r"(?:account|acct?)_(?:numbers?|num|no|nb?r|#)"
        r"|(?:bank|checking|savings|beneficiary|payee|debit|credit|to|from|source|destination)"
        r"_acc(?:oun)?t"
        "|[账帐帳](?:[号號]|[户戶][号號]码?)|(?:[银銀]行|[收付]款)[账帐帳][户戶]|工资卡号"
    ),
}
# What can follow a key and leave its meaning: Salesforce's mark, a script, a form, a count.
_SUFFIX = r"(?:__c|_(?:kana|kanji|latin|en|zh|cn|local|normalized|value|text|raw|iso|\d))?"
_BARE = {
    BARE_NAME: (
        f"(?:(?:display|client|sender|owner|assistant|common)_)?names?{_SUFFIX}"
        "|first|last|middle|姓|名"
        "|[cgs]n|nm"  # LDAP's common name, given name and surname, and ISO 20022's name
    ),
    BARE_ADDRESS: r"\w*(?:addr(?:ess(?:es)?)?|地址|[居住]地)(?:__c)?|line_[12]",
    BARE_NUMBER: "doc(?:ument)?_(?:number|no)",
}
# A flag, the name of a thing in code, or a login.
_NO_DETAIL = (
    r"(?:has|is|show|(?:file|repo|repository|class|module|table)_full)_|.*(?:用户名|addr2line)$"
)
# One of these is in each key. They are found many times faster than the keys would be.
_KEY_STEMS = (
    "addr", "street", "dob", "d[._ -]o[._ -]b", "birth", "born", "bda[yt]", r"nm\b", "holder",
    "passport", r"lic(?:en[sc]|[_ni]|\b)", "dl[_. -]?n", "national", "citizen", "resident",
    "gov(?:ernment|t|.?id)", "id(?:enti|[_. -]?(?:n[our]|card|doc))", "doc(?:ument)?.?n[our]",
    "personal", "tax", "vat(?:[_. #n-]|id)", "fiscal", "acc(?:ount|t|[_. -]?[n#])", "ssn", "social",
    "insurance", "medica[ri]", "visa", "nhs", "ni[_. -]?n[ou]", "utr",
    *(rf"{it}(?:\b|_?n[ou])" for it in ("tin", "ein", "nin")),
    "aadhaar", "cpf", "curp", "dni", "nric", "pesel",
)  # fmt: skip
STEMS = (*_KEY_STEMS, "name", r"\b[cgs]n\b", r"first\b", r"last\b", r"middle\b", "line_?[12]")
CHINESE_STEMS = "姓名人住街地门出生护護驾证證税纳社保身账帐帳通卡"
_CHINESE_HINTS = "名姓人址街牌生照证證號号叫我到户戶"
# Enough of each key to rule out most texts. What comes before "name" shows by its last letters.
_NAME_LEADS = "|".join(sorted({it[-3:] for it in f"{_NAME_PARTS}|{ROLES}".split("|")}))
HINT = (
    rf"(?i:{'|'.join(_KEY_STEMS)}|(?:{_NAME_LEADS}|to|\W[fl]|^[fl])[_.' -]?name|r[.]name"
    r"""|name[_. -]?(?:fi|la|gi|fa|mi|on))[\w.#-]*[\\"'*\]:=：> ]"""
    f"|[{CHINESE_STEMS}]"
)
# JSON mostly holds Chinese as escapes.
ESCAPED_HINT = rf"\\u(?i:{'|'.join(f'{ord(char):x}' for char in _CHINESE_HINTS)})"


def spelled(pattern: str) -> str:
    """Let each underscore stand for any gap between two words, or for none."""
    return pattern.replace("_", "[_.' -]?")


KEY_TRIGGER = spelled(f"(?:{'|'.join(KEYS.values())}|user[.]name){_SUFFIX}")
# An address with any owner, such as `new_address`, which may be a wallet's or a hotel's too.
OWNED_ADDRESS_TRIGGER = spelled(r"\w_addr(?:ess)?|\pL地址|[居住]地")
BARE_TRIGGER = (
    r"(?:^|\W|\\n|(?:lay|ent|[dn]er|ant|mon)_?)(?:names?|addr|address|addresses|first)"
    r"|(?:^|\W|\\n)(?:[cgs]n|nm|line_?1)|doc(?:ument)?.?n(?:o|umber)|姓|名|地址"
)


def _of_words(pattern: str) -> re.Pattern[str]:
    """For a key as `words_of` spells it, which may run two words together."""
    return compiled(pattern.replace("_", "_?"))


@lru_cache(maxsize=2048)
def kind_of(key: str) -> str | None:
    """The kind of value under `key`, which can start with the words before it in a sentence."""
    words = words_of(key.replace("#", " no"))
    if compiled(_NO_DETAIL).match(words):
        return None
    for kind, pattern in KEYS.items():
        if _of_words(rf"(?:(?<![a-z\d])|(?![ -~]))(?:{pattern}){_SUFFIX}$").search(words):
            return kind
    if key.endswith("user.name"):  # unlike `user_name`, which is a login
        return NAME
    return next((kind for kind in _BARE if _of_words(_BARE[kind]).fullmatch(words)), None)
