"""The keys whose values are a person's details."""

from functools import lru_cache

from turnscope.redaction.names import words_of
from turnscope.redaction.rules.rule import compiled

NAME, STREET, BIRTH_DATE = "name", "street", "birth_date"
# These count only in a person's record.
BARE_NAME, BARE_ADDRESS = "bare name", "bare address"

ROLES = (
    "customer|passenger|patient|guest|employee|person|contact|recipient|applicant|member|student"
    "|travell?er|holder|buyer|payee|beneficiary|spouse|tenant|driver_full|subscriber|candidate|cust"
    "|requester|insured|payer|creditor|debtor|guardian|emp|pax|kin|borrower|cosigner|booker"
    "|guarantor"
)
# Each is followed by 人: who sends, pays, is treated, travels, stays, is insured or borrows.
_CHINESE_ROLES = (
    "联系|聯絡|收件|收货|寄件|发货|持卡|收款|付款|就诊|乘车|乘机|入住|投保|被保险?|申请|借款"
)
_NUMBER = r"(?:numbers?|num|no|nb?r|id)"
_COUNTRIES_IDS = "aadhaar|cpf|curp|dni|fiscale|nric|pesel"
# An underscore stands for any gap between two words, or for none.
_KEYS = {
    NAME: (
        r"(?:first|last|given|family|middle|full|legal|preferred|birth|sur|fore|nick|real)_names?"
        r"|name_(?:first|last|given|family|middle)|(?:first|last)_nm"
        rf"|[fl]name|(?:(?:card|account|policy)?(?:{ROLES})|(?:ship|bill)_to)_name"
        r"|name_on_(?:the_)?(?:card|account)|(?:card|policy)_holder"
        f"|(?:{_CHINESE_ROLES})人|姓名|名字|姓氏|全名|户名|乘客名|客户名"
    ),
    STREET: (
        r"street(?:_(?:address|name|line))?(?:_\d)?|addr(?:ess)?_(?:\d?_line(?:s|_\d|_data)?|[123])"
        rf"|(?:{ROLES}|home|mailing|delivery|postal|residential|my)_address"
        r"|(?:home|previous|permanent|pickup)_addr(?:ess)?|strt_nm|(?:ship|bill)(?:p?ing|_to)?_addr(?:ess)?"
        "|住址|街道(?:地址)?|(?:家庭|收货|[收寄]件|详细|居住|通[讯訊]|户籍|账单|配送|联系)地址|门牌号"
    ),
    BIRTH_DATE: (
        r"dob|bday|date_of_birth|birth_(?:date|dt|days?|year)|born(?:_on)?"
        "|出生(?:日期|年月日?)|生日"
    ),
    "id_number": (
        rf"passport(?:_{_NUMBER})?|driv(?:er_s|ers?|ing)_licen[sc]e(?:_{_NUMBER})?"
        rf"|(?:licen[sc]e|dl)_(?:number|no)|national_(?:id|identity|insurance)(?:_{_NUMBER})?|nino"
        rf"|tax(?:payer)?_(?:identification_|file_|id_)?{_NUMBER}|(?:government|id_card|vat)_{_NUMBER}"
        rf"|(?:tax|fiscal)_code|id_number|(?:personal|identity|nhs|social_insurance)_{_NUMBER}"
        r"|(?:ni|insurance|medicare|medicaid|visa)_(?:number|no)"
        rf"|(?:{_COUNTRIES_IDS})(?:_{_NUMBER})?"
        "|(?:护照|護照|驾照|驾驶证|证件)(?:号码?|號碼?)?|税号|纳税人识别号|[医社]保卡号"
    ),
    "ssn": rf"ssn|social_security(?:_{_NUMBER})?|社保号",
    "cn_id": "身份证(?:号码?)?",
    "account": (
        r"(?:account|acct)_(?:numbers?|num|no|nb?r)|bank_account|[账帐帳](?:[号號]|户号码?)"
    ),
}
_BARE = {
    BARE_NAME: (
        r"(?:(?:display|client|sender|owner|assistant|common)_?)?names?|first|last|middle|姓|名"
        "|[cgs]n|nm"  # LDAP's common name, given name and surname, and ISO 20022's name
    ),
    BARE_ADDRESS: r"addr(?:ess(?:es)?)?|地址",
}
# A flag, the name of a thing in code, or a login.
_NO_DETAIL = (
    r"(?:has|is|show|(?:file|repo|repository|class|module|table)_full)_|.*(?:用户名|addr2line)$"
)
# What can follow a key and leave its meaning: Salesforce's mark, a script, a form.
_SUFFIX = "(?:__c|_(?:kana|kanji|latin|en|zh|cn|local|normalized))?"
# One of these is in each key. Python finds them many times faster than it would find the keys.
STEMS = (
    "name", "addr", "street", "dob", "birth", "born", "passport", "licen", "national",
    "tax", "vat(?:[_. -]|id|n)", "government", "account", "acct", "ssn", "social", "holder", "dl",
    "card[_. -]?[ni]", r"nm\b", "bday", "nhs", "personal", "id(?:entity)?[_. -]?n",
    "insurance", "medica[ri]", "visa", "ni[_. -]?n",
    "fiscal", r"\b[cgs]n\b", r"first\b", r"last\b", r"middle\b", *_COUNTRIES_IDS.split("|"),
)  # fmt: skip
CHINESE_STEMS = "姓名人住街地门出生护護驾证税纳社保身账帐帳通"
_CHINESE_HINTS = "名姓人址街牌生照证號号叫我到"
# Enough of each key to rule out most texts. A role, such as "customer", shows by its last letters.
HINT = (
    r"(?i:(?:[ar]st|ven|ily|dle|ull|[ge]al|red|sur|ore|ick|\W[fl]|^[fl]|[^v]er|[ae]nt|est|[yo]ee"
    r"""|son|act|ary|use|ate|tor?|ian|emp|pax|kin)[_.' -]?names?[\\"'*\]:=：> _]|name.?on.?[cat]"""
    r"|cust.?name|[sr]t_?nm|name[_.]?(?:first|last|given|family|middle)"
    r"""|addr(?:ess)?(?:[\\"'*\[\]:=：>_1-3l-]|\.[1-3l]| [:=1-3l]| is)|passport"""
    r"""|(?:street|dob|bday|birth(?:.?(?:date|dt|days?|year))?|born(?:.?on)?|licen[sc]e|ssn)"""
    r"""(?:[\\"'*\]:=：>_1-3nl-]|\.[1-3nl]| [:=\d]| is| on| n[uoa]| li| id| va)"""
    r"|national.?i(?:d|nsu)|nino|vat.?(?:id|n[uor])|tax(?:payer)?.?(?:id|file|n[uor]|cod)"
    r"|fiscal.?c|government.?[in]|acc(?:oun)?t.?n[uorb]|bank.?acc|social.?[si]|(?:card|icy).?holder"
    r"|(?:dl|nhs|id|identity|ni|rance|care|caid|visa).?n(?:[ubr]|o[^t])|id.?card|personal.?(?:id|n)"
    rf"""|(?:{_COUNTRIES_IDS})[\\"':=_])"""
    rf"|(?:{_CHINESE_ROLES})人|姓[名氏]|名字|[全户客]名|出生|生日|[护護驾]照|[址街证]"
    "|[牌税别保卡账帐户]号|帳號"
)
# JSON mostly holds Chinese as escapes.
ESCAPED_HINT = rf"\\u(?i:{'|'.join(f'{ord(char):x}' for char in _CHINESE_HINTS)})"


def spelled(pattern: str) -> str:
    """Let each underscore stand for any gap between two words, or for none."""
    return pattern.replace("_", "[_.' -]?")


KEY_TRIGGER = spelled(f"(?:{'|'.join(_KEYS.values())}|user[.]name){_SUFFIX}")
BARE_TRIGGER = (
    r"(?:^|\W|\\n|(?:lay|ent|[dn]er|ant|mon)_?)(?:names?|addr|address|addresses|first)"
    r"|(?:^|\W|\\n)(?:[cgs]n|nm)|姓|名|地址"
)


@lru_cache(maxsize=2048)
def kind_of(key: str) -> str | None:
    """The kind of value under `key`, which can start with the words before it in a sentence."""
    words = compiled(rf"(?<=.){_SUFFIX.replace('__', '_')}$").sub("", words_of(key), 1)
    if compiled(_NO_DETAIL).match(words):
        return None
    for kind, pattern in _KEYS.items():
        if compiled(rf"(?:^|_|(?![ -~]))(?:{pattern.replace('_', '_?')})$").search(words):
            return kind
    if key.endswith("user.name"):  # unlike `user_name`, which is a login
        return NAME
    return next((kind for kind in _BARE if compiled(_BARE[kind]).fullmatch(words)), None)
