"""The names of keys whose values are secret, whatever they look like."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from turnscope.redaction.rules.rule import compiled


class Secrecy(IntEnum):
    NONE = 0
    AMBIGUOUS = 1  # the name has another meaning, so ordinary words under it stay
    LIKELY = 2  # the name has harmless uses too, so the value must look the part
    SECRET = 3
    HIDDEN = 4  # the user named it, so nothing inside it is spared


_GAP = "[_. -]?"
_KEY_OWNERS = (
    "api|secret|access|private|app|auth|account|client|signing|encryption|master|license|session"
    "|subscription|ssh|admin|service|role|shared"
)
_SECRET = (
    rf"pass(?:word|wd|phrase|code|wort)s?|(?:{_KEY_OWNERS}){_GAP}keys?|secrets?|token"
    rf"|authorization|cookies?|credentials?|cvv|cvc|security{_GAP}code|mnemonic|seed{_GAP}phrase"
    rf"|(?:verification|one{_GAP}time){_GAP}code"
    rf"|(?:sec(?:urity|ret)?|challenge|recovery|verification|kba){_GAP}(?:question{_GAP})?answers?"
    rf"|memorable{_GAP}(?:word|answer)|maiden{_GAP}name"
    rf"|client{_GAP}key{_GAP}data|session{_GAP}id|connect{_GAP}sid|laravel{_GAP}session"
    "|(?:密保|安全)(?:问题)?答案"
    rf"|(?:jsession|phpsess)id|contraseña|mot{_GAP}de{_GAP}passe|kennwort|пароль"
    "|密码|密碼|口令|密钥|密鑰|秘钥|私钥|令牌|验证码|驗證碼|パスワード|暗証番号|비밀번호"
)
# These also end ordinary words, so they count only as words of their own.
_SHORT = "pwd|pw|pass|pin|otp|auth|senha"
# In a sentence, these are from a recipe, or somebody's name.
UNSPOKEN = "salt|sid"
_TAIL = (
    rf"(?:{_GAP}(?:\d|confirm|confirmation|hash|value|base|string|header|code|number)"
    "|_(?:prod|production|dev|staging|test|live|old|new|_?c))?"
)
# Tokens that page through results, and those that models count.
_OTHER_TOKENS = (
    "page|next|prev|previous|continuation|pagination|cursor|sync|resume|idempotency|cancel"
    "|cancellation|progress|max|min|per|first|last|eos|bos|pad|unk|sep|stop|start|end|input|output"
    "|prompt|completion|total|unexpected|num|cls|mask"
    "|client_request|change|starting|lock"
)
_HARMLESS = (
    rf"(?:^|_)(?:{_OTHER_TOKENS})_?token$|^(?:has|is|use|needs|requires?)_"
    r"|(?:^|_)(?:err|redact)_|(?:^|_)no_(?:pass|secret|token|auth|cred)[a-z]*$"
    r"|(?:^|_)(?:boarding|season|day|first|second|last|single|forward|backward|render|may|on)_pass$"
)
_TOKEN_OWNERS = "access|refresh|auth|api|bearer|session|secret|private|security|bot"
# A coin, an insurer's approval, a doctor's degrees, a biscuit.
_AMBIGUOUS = (
    r"(?:token|authorization|credentials?|cookies?|mnemonic|salt|session_?id|^sid)"
    rf"{_TAIL}$"
)
_HEADER = r"(?:Proxy-|Set-)?(?:Authorization|Cookie)|.*headers?\W.*"
COOKIE_ATTRIBUTE = "(?i:samesite|path|domain|expires|max-age)="
# Only an attribute, or a cookie that is being deleted or was left out.
_NO_COOKIE = (
    rf"""(?:[\w-]+=(?:""|\(?\.\.\.[^;]*+)?(?:; ?|\Z))?"""
    rf"""(?:(?:{COOKIE_ATTRIBUTE}[^;]*+|(?i:secure|httponly))(?:; ?|\Z))*\Z"""
)
# A parser's token or its pattern, or a module's path.
_SOURCE_TEXT = (
    r"""[A-Za-z_]\w{0,20}(?:=["'].*|[(\[].*[)\]])|[a-z_]{2,15}(?:\.[a-z_]{2,15}){2,}"""
    r"|(?:\[|\(\?|\\[a-zA-Z]).*[\])*+?$]"
)
# What an example has where the secret goes: a gap, a variable, or words that ask for it.
_STAND_IN = (
    r"[\w.-]{0,12}(?:\.\.\.|…|\*{3,}\w{0,4})|[\w-]{0,8}?(?:x{6,}|X{6,})|(?i:your[-_ ][a-z_ -]+)"
    r"|\$\{\w+\}|\$[A-Z]+_[A-Z_]+|\$[a-z]+_[a-z_]+|\$\(.*"
    r"|\{\{[\w. ]+\}\}|os\.environ/\w+|<[a-z_ -]+>(?::<\w+>)?"
    r"|(?i:x-[a-z-]+\d?(?:-[a-z]+)*|api-key|authorization|true|false|not-needed)|%[sv]|(?:\.[a-z_]+){2,}|(?:path/to|\.{1,2}|/etc)/.*|(?:arn:aws|file):.*|[A-Z][a-z]+=|(?:github\.com|golang\.org)/.*"
    r"|[a-z]+ --?[a-z]+ .*|[a-z]{2,8}\.(?:cookies?|tokens?)|--[a-z][\w=-]+|.* \| None"
)
_NOT_A_WORD = r"[bcdfgjkmpqvwxz]{3}|[^aeiouy]{5}|q[^u]|^[^aeiouy]{4,}$|.{15}"


@lru_cache(maxsize=1024)
def words_of(name: str) -> str:
    """Spell `apiKey`, `API-Key` and `api_key` alike."""
    spaced = compiled(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])").sub("_", name)
    return "_".join(compiled(r"[^\W_]+").findall(spaced.lower()))


def _spellings(names: Iterable[str]) -> str:
    return "|".join(_GAP.join(words.split("_")) for words in sorted(names) if words)


class KeyNames:
    """Ours, the user's `redact_keys`, and the arguments that one tool hides."""

    def __init__(self, extra: Iterable[str], allowed: Iterable[str], hidden: Iterable[str]) -> None:
        added = _spellings(map(words_of, extra))
        exact = _spellings(map(words_of, hidden))
        self._users = "|".join(
            filter(None, (added and f"(?:^|_|(?![ -~]))(?:{added})$", exact and f"^(?:{exact})$"))
        )
        self._allowed = frozenset(map(words_of, allowed))
        self._verdicts: dict[str, Secrecy] = {}
        ours = f"(?:{_SECRET}|{_SHORT}){_TAIL}"
        # How any of the names can end, for both RE2 and `re`.
        self.spoken_endings = "|".join(filter(None, (ours, added, exact)))
        self.endings = f"{self.spoken_endings}|{UNSPOKEN}"

    def secrecy(self, name: str) -> Secrecy:
        verdict = self._verdicts.get(name)
        if verdict is None:
            if len(self._verdicts) > 2000:
                self._verdicts.clear()
            verdict = self._secrecy_of(words_of(name[-80:]))
            if verdict == Secrecy.AMBIGUOUS and compiled(_HEADER).fullmatch(name[-80:]):
                verdict = Secrecy.SECRET
            if len(name) <= 80:
                self._verdicts[name] = verdict
        return verdict

    def is_allowed(self, name: str) -> bool:
        return words_of(name) in self._allowed

    def _secrecy_of(self, words: str) -> Secrecy:
        if self._users and re.search(self._users, words):
            return Secrecy.HIDDEN
        if words in self._allowed or compiled(_HARMLESS).search(words):
            return Secrecy.NONE
        if compiled(_AMBIGUOUS).search(words):
            is_owned = compiled(
                rf"(?:{_TOKEN_OWNERS}|hash|nonce|password)_?(?:token|cookie|salt)"
            ).search(words)
            return Secrecy.SECRET if is_owned else Secrecy.AMBIGUOUS
        if compiled(rf"(?:^|_)(?:{_SHORT})$|(?:^|_)pin_?(?:code|number)$").search(words):
            return Secrecy.LIKELY
        if compiled(rf"(?:{_SECRET}){_TAIL}$").search(words):
            return Secrecy.SECRET
        return Secrecy.NONE


def is_secret_value(name: str, value: str, secrecy: Secrecy) -> bool:
    """Whether `value` is worth hiding under a key of this name."""
    if secrecy == Secrecy.HIDDEN:
        return bool(value.strip())
    if "=" in value and "cookie" in name.lower():
        return not compiled(_NO_COOKIE).match(value)
    # People choose any text at all as a password.
    is_example = not is_password(name) and compiled(_STAND_IN).fullmatch(value, secret_part(value))
    if is_example or _is_a_name(name, value):
        return False
    if name[-3:].lower() in ("cvv", "cvc") and not any(map(str.isdigit, value)):
        return False
    if secrecy == Secrecy.SECRET:
        return bool(value.strip())
    words = words_of(name[-80:])
    last = words.rpartition("_")[2]
    if compiled(r"session_?id|^sid$").search(words):
        return name != "Sid" and _is_session_cookie(words, value)  # a statement of an AWS policy
    if last in ("token", "salt") and compiled(_SOURCE_TEXT).fullmatch(value):
        return False
    if last == "mnemonic":
        return value.count(" ") >= 11
    if not is_password(name) and compiled(r"(?=.*[`.$/])[^ =]+(?: [^ =]+){3,}").fullmatch(value):
        return False  # a sentence or a command
    if secrecy == Secrecy.AMBIGUOUS and not secret_part(value) and is_ordinary(value):
        return False
    if last in ("pin", "otp", "code", "number"):
        return len(value) >= 4 and any(map(str.isdigit, value))
    if last in ("pwd", "pw", "senha") and len(value) >= 4 and value.isdigit():
        return True
    # A folder, a ticker, a count, or a word that tells how things stand.
    harmless = (
        r"[/~].*|[A-Z]:\\.*|[A-Z]{2,5}|-?[\d.]{0,5}|0x(?:[0-9A-Fa-f]{40}|[0-9A-Fa-f]{1,4})|[Tt]est[A-Z_][A-Za-z_/]+"
        r"|https?://[^?#@]*"
        r"|(?i:bearer|basic|oauth2?|ok|yes|no|failed|required|optional|enabled|disabled)"
    )
    return len(value) >= 4 and not compiled(harmless).fullmatch(value)


@lru_cache(maxsize=256)
def is_password(name: str) -> bool:
    """Whether people choose the values under this name, so that they can be ordinary words."""
    chosen = r"pass(?:word|wd|phrase|code|wort)|(?:pass|pwd?|senha|answers?|maiden_name)$|[^ -~]"
    return compiled(chosen).search(words_of(name[-80:])) is not None


def _is_a_name(name: str, value: str) -> bool:
    """Whether it names a variable, class or constant, as in {"api_key": "OPENAI_API_KEY"}."""
    if not compiled(r"\.?[A-Za-z_.-]{3,80}").fullmatch(value):
        return False
    own, said = (words_of(it[-80:]).replace("_", "") for it in (name, value))
    if said in own and not is_password(name):
        return said != "secret"  # it tells no more than its key
    is_spelled_as_code = not value.islower() or value.startswith(".")
    shared = compiled(r"apikey|credential").search(said)
    if shared and shared[0][-3:] in own:
        return is_spelled_as_code
    words = words_of(name[-80:]).count("_") + 1
    return said.endswith(own) and words > (1 if value.isupper() else 3)


def _is_session_cookie(words: str, value: str) -> bool:
    """`sessionid` is a cookie's name. A `session_id` is an id, unless it is long and random."""
    if words == "sid":  # but Twilio's ids and those of Windows go by that name too
        is_an_id = compiled(r"[A-Z]{2}[0-9a-f]{32}|S-1-.*|[A-Z]?[a-z_ -]*\d*").fullmatch(value)
        return len(value) >= 12 and not is_an_id
    if words.endswith(("sessionid", "net_session_id")):
        return len(value) >= 8 and not is_ordinary(value)
    an_id = r"[0-9A-Fa-f-]+|[0-9A-Z]+|[A-Za-z]+|.*[-_: ].*"
    return len(value) >= 24 and not compiled(an_id).fullmatch(value)


def is_ordinary(value: str) -> bool:
    """Whether `value` reads as a word or a phrase, which nobody made to be hard to guess."""
    if len(value) > 200 or compiled(r"(?i)[-_](?:token|secret|key)|(?:token|secret)[-_]").search(
        value
    ):
        return False
    parts = compiled(r"[^\s,.;:()/!?'%]+").findall(value)
    if len(parts) > 1 and " " not in value:
        return False
    return all(_is_word(word) for part in parts for word in _split(part))


def _split(phrase: str) -> list[str]:
    """Programs join many words with underscores, and passphrases do with hyphens."""
    return phrase.split("_") if "-" not in phrase else compiled("[-_]").split(phrase, 1)


def _is_word(word: str) -> bool:
    if not word.isascii():
        return word.isalpha()
    if compiled(r"\d{0,4}|[A-Za-z]{1,3}|[A-Z]{4,5}|\d{1,4}[a-z]{1,2}").fullmatch(word):
        return True
    is_cased = word.isalpha() and (word[1:].islower() or word.isupper())
    return is_cased and not compiled(_NOT_A_WORD).search(word.lower())


def is_worth_learning(name: str, value: str, secrecy: Secrecy) -> bool:
    """Whether a value that is hidden under its key should also be hidden everywhere else."""
    words = words_of(name[-80:])
    # An API key that is an ordinary word is a stand-in, such as the name of a local server.
    is_certain = secrecy == Secrecy.SECRET and not compiled(f"{_AMBIGUOUS}|api_?key$").search(words)
    return secrecy == Secrecy.HIDDEN or is_certain or is_password(name) or not is_ordinary(value)


def secret_part(value: str) -> int:
    """Where the secret starts: the scheme of an Authorization header helps, and can stay."""
    scheme = compiled(r"(?i)(?:bearer|basic|token|digest|bot|apikey|negotiate) +(?=\S)").match(
        value
    )
    return scheme.end() if scheme else 0
