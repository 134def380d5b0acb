"""The words near a number that tell what it is."""

from functools import cache, lru_cache

from turnscope.redaction.rules.rule import compiled

PHONE = "phone"
CONTACT = "contact"  # hints at a phone, but also stands near other numbers
CARD = "card"
ACCOUNT = "account"
IBAN = "iban"
SSN = "ssn"
CN_ID = "cn_id"
HARMLESS = "harmless"
ID = "id"  # some identifier: outweighs a vague shape, but not a distinct one
OTHER_COLUMN = "column"  # of a table whose heading names one of the kinds elsewhere
LABELS = (PHONE, SSN, CARD, CN_ID)  # those that name a kind outright

# A word that ends in * is a stem. Those of scripts without spaces are found inside other words.
_WORDS = {
    PHONE: "phone phones phoned phonenumber phoneno telephon* tel telno tele tlf tfno tél téléphon*"
    " telefo* teléfo* telefó* telefoo* mobile mobil mobilenumber mobilnummer mobiel mob cell"
    " cellphone cellular* celular cellulare móvil movil telemóvel portable handy handynummer"
    " rufnummer fax landline hotline helpline whatsapp msisdn sms gsm puhelin* телефон* тел моб"
    " мобильн* τηλ τηλέφων* هاتف جوال تلفن טלפון फोन मोबाइल thoại sđt telepon telp"
    " 电话 電話 手机 手機 座机 传真 傳真 致电 来电"
    " 拨打 撥打 回电 热线 携帯 전화 휴대폰 핸드폰 연락처 โทร",
    CONTACT: "call calls called calling callback caller dial dialed dialled ring reach reached"
    " reachable contact contacts contacted texted txt voicemail ph anruf* rufen erreich* kontakt*"
    " appel* joindre joignable contactez contacter llam* llám* contacto chiam* contatt* ligue ligar"
    " contato bel bellen bereikbaar zadzwo* звонит* позвон*"
    " 联系 聯繫 聯絡 联络 連絡 号码 號碼 短信 打给 微信",
    CARD: "card cards cardnumber cardno cardholder creditcard* debitcard"
    " cc ccn pan visa mastercard amex"
    " maestro discover jcb diners unionpay credit debit karte kartennummer kreditkarte* carte"
    " tarjeta carta cartão cartao kaart kaartnummer karta karty kortnummer карт* 卡 カード 카드",
    ACCOUNT: "account accounts acct bank konto* compte cuenta conto rekening* recipient sender"
    " beneficiary payment pay paid charge charged transfer wire billing"
    " 账号 帐号 账户 帐户 帳號 银行 銀行 转账 汇款 口座",
    IBAN: "iban ibans",
    SSN: "ssn ssns ss social socialnumber socialsecurity* itin tin taxpayer sozialversicherung*"
    " sociale seguro seguridad bsn 社保 社会安全 社会保障",
    CN_ID: "idcard idno identity resident citizen national 身份 身分 证件 證件 证号",
    HARMLESS: "order orders invoice tracking shipment parcel ticket booking reservation"
    " confirmation reference ref transaction txn receipt sku item product isbn issn ean upc gtin"
    " doi pmid serial flight timestamp ts epoch ns ms seconds duration tokens count total amount"
    " price cost balance revenue population size bytes length offset seed shares outstanding debt"
    " profit profits income assets cash cashflow volume cap bestellung bestellnummer rechnung*"
    " fedex dhl usps waybill part run runs job jobs build pid"
    " commande pedido ordine 订单 訂單 单号 流水 金额 价格 航班 注文",
    ID: "id ids uid code no nr version commit hash time date created updated expires limit"
    " port zip postal lat lon lng latitude longitude range lines rows pages items"
    " trace span request batch case issue bug cl pr 编号 时间 版本",
}
_FILLERS = (
    "number", "numbers", "num", "no", "nr", "id", "ids", "code", "is", "was", "of",
    "low", "high", "average", "min", "max",
)  # fmt: skip
_PHRASES = {
    ("my", "number"): PHONE, ("new", "number"): CONTACT, ("text", "me"): PHONE,
    ("his", "number"): CONTACT, ("her", "number"): CONTACT, ("our", "number"): CONTACT,
    ("your", "number"): CONTACT, ("me", "at"): CONTACT, ("me", "on"): CONTACT,
    ("us", "at"): CONTACT, ("us", "on"): CONTACT, ("id", "card"): CN_ID, ("tax", "id"): SSN,
    ("tool", "call"): ID, ("contact", "number"): PHONE, ("national", "id"): CN_ID,
    ("resident", "id"): CN_ID, ("citizen", "id"): CN_ID, ("whats", "app"): PHONE,
    ("in", "touch"): CONTACT, ("answering", "at"): CONTACT, ("text", "at"): CONTACT,
    ("text", "to"): CONTACT, ("messages", "to"): CONTACT, ("api", "call"): ID,
    ("function", "call"): ID, ("fed", "ex"): HARMLESS,
}  # fmt: skip
# A key, as text or as the scanner puts it before a value.
ADDRESSEE_KEY = (
    r"""\b(?:[Tt]o|[Ff]rom|[Rr]ecipient|[Dd]esk|[Oo]ffice|[Hh]ome|[Ww]ork|[TMP])"""
    r"""\\*["']?(?:: ?|=| \x00 )\\*["']?"""
)
_PAYING = ("total", "amount", "price", "cost", "balance", "金额")
_UNSPACED_FROM = "\u0e00"
REACH_CHARS = 64
# The end of another value, whose cues are its own, or of a file's name.
_BREAK = (
    r"""[0-9](?:[0-9]{4,}|(?:\.[0-9]{1,3}){3})|\x1a+|["'][,}]|[./](?:txt|cc)\b|arn:aws:[\w-]+"""
)
_ASCII_WORD = rf"(?:iP|[A-Z])?[a-z]+|[A-Z]+(?![a-z])|{_BREAK}"


def _is_unspaced(word: str) -> bool:
    return word[0] >= _UNSPACED_FROM


def trigger(*kinds: str) -> str:
    """An RE2 pattern that matches wherever a cue of these kinds might stand."""
    words = [word for kind in kinds for word in _WORDS[kind].split()]
    short = {word for word in words if word.isascii() and len(word) <= 4 and word[-1] != "*"}
    stems = {word.rstrip("*") for word in words} - short
    stems |= {f"{a}[ _]{b}" for (a, b), kind in _PHRASES.items() if kind in kinds}
    alone, capitalised = "|".join(sorted(short)), "|".join(sorted(map(str.title, short)))
    return (
        rf"(?i:{'|'.join(sorted(stems))})|(?:(?:^|[^A-Za-z])(?i:{alone})|{capitalised})(?:[^a-z]|$)"
    )


@cache
def _vocabulary() -> tuple[dict[str, str], str]:
    kinds = {word: kind for kind, words in _WORDS.items() for word in words.split()}
    unspaced = "|".join(filter(_is_unspaced, kinds))
    letters = "a-z\u00df-\u024f\u0370-\u0dff\u1e00-\u1eff"
    return kinds, rf"""(?:iP|[A-ZА-Я])?[{letters}]+|[A-Z]+(?![a-z])|{unspaced}|[是为]|{_BREAK}"""


@lru_cache(maxsize=4096)
def _kind(word: str) -> str | None:
    kinds = _vocabulary()[0]
    stems = (kinds.get(word[:size] + "*") for size in range(4, len(word) + 1))
    return kinds.get(word) or next(filter(None, stems), None)


def _words(text: str) -> list[str]:
    pattern = _ASCII_WORD if text.isascii() else _vocabulary()[1]
    return list(map(str.lower, compiled(pattern).findall(text)))


def before(text: str, start: int) -> str | None:
    """The nearest cue before `start`. HARMLESS and ID count only as the number's own label."""
    return _last_cue(text[max(0, start - REACH_CHARS) : start])


@lru_cache(maxsize=1024)
def _last_cue(text: str) -> str | None:
    words = _words(text)
    label: str | None = None
    adjacent = True
    for index in range(len(words) - 1, -1, -1):
        word = words[index]
        if not word[0].isalpha():
            break
        kind = (_PHRASES.get((words[index - 1], word)) if index else None) or _kind(word)
        if kind in (HARMLESS, ID):
            if adjacent and label != HARMLESS:
                label = kind
        elif kind:
            # "The phone for this order is ..." gives a phone, and "phone order ..." an order.
            if label == HARMLESS and (kind in (CONTACT, ACCOUNT) or words[-1] not in ("is", "是")):
                return label
            return label if label and kind == CONTACT else kind
        adjacent = adjacent and word in _FILLERS
    return label


def around(text: str, start: int, end: int) -> str | None:
    """What the words on either side say of a number. A unit outweighs a mere hint."""
    cue = before(text, start)
    if cue not in LABELS and compiled(_UNIT).match(text, end):
        return HARMLESS
    return cue or _after(text, end)


def is_addressee(text: str, start: int) -> bool:
    return bool(compiled(rf"{ADDRESSEE_KEY}\Z").search(text, max(0, start - 20), start))


def is_about_paying(text: str, start: int) -> bool:
    """Whether any word in reach speaks of a card or of money."""
    words = _words(text[max(0, start - REACH_CHARS) : start])
    return any(word in _PAYING or _kind(word) in (CARD, ACCOUNT) for word in words)


def _after(text: str, end: int) -> str | None:
    """A cue in the same clause after `end`, as in "... is my phone"."""
    clause = compiled(r"""[^\n,;.:="'。\d]{0,32}+(?![:=])""").match(text, end)
    kinds = map(_kind, _words(clause[0])[:5]) if clause and clause[0] else ()
    return next((kind for kind in kinds if kind in LABELS), None)


_UNIT = (
    r" ?(?:[%€£¥₽元円万亿]|(?:USD|EUR|GBP|RMB|CNY|kr|zł|dollars|euros|tokens|bytes|[KMG]i?B|[mn]s"
    r"|seconds|rows|records|people|views|km|kg)\b)"
)
