"""Values that follow a secret's name in running text: `password=...`, `"apiKey": "..."`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from turnscope.patterns import re2_options
from turnscope.redaction.code import describes, is_code, is_template
from turnscope.redaction.names import (
    UNSPOKEN,
    KeyNames,
    Secrecy,
    is_password,
    is_secret_value,
    is_worth_learning,
    secret_part,
    words_of,
)
from turnscope.redaction.rules.rule import UNSPACED, compiled
from turnscope.redaction.rules.surroundings import is_in_code

_SIGN = (
    r""": (?:str|string) ?=|["'`*\]]{0,3}[ \t]{0,8}(?:=>|:=|[:=])"""
    r"""|["']?\s+value[=:]"""  # name: DB_PASSWORD, and its value in the next field
    r"""|(?: [\w:]+="[^"<>]*")?>"""
)
_VERB = (
    r" (?:is|was|to|ist|est|es|provided|will be):? |[是为為は]:?"
    r"| for [^\s:]+(?: [^\s:]+)?(?::| is) "
)
_NAME_REVERSED = r"[\w.-]+"
_QUOTED = {quote: rf"{quote}((?:[^{quote}\\\n]|\\.)*+)" for quote in "\"'`"} | {
    "“": "“([^”\n]*+)",
    "‘": "‘([^’\n]*+)",
    "「": "「([^」\n]*+)",
}
# A separator ends the value only where the next field starts: passwords hold them too.
_BARE = (
    rf"""(?:[^\s"'`&;,<\\。、{UNSPACED}]|\\(?![nrt"'\\])|[&;,](?![\w.-]{{1,40}}[=:]|[^!-~]|$)|<(?!/))++"""
    rf"|[{UNSPACED}][^\s\"'`&;,。、]*+"
)
_LINE = r"""(?:[^\n\r"'`\\]|(?<==)"[^"\s,]*+")++"""
# An Authorization header in any scheme: its name, then fields or one token.
_CREDENTIALS = (
    r"""[A-Z][\w-]{1,24}+ (?:(?:\w++=(?:"[^"\s]*+"|[^\s,"'\\]++)(?:, ?)?)++"""
    r"""|(?=\S{0,40}\d)[^\s"'`\\,;]{8,}+)"""
)
_BLOCK = (
    r"[|>][+-]?\r?\n(?P<indent> ++)(?P<lines>[^\r\n]++(?:\r?\n(?P=indent)[^\r\n]*+)*+)"  # YAML
    r"|<!\[CDATA\[(?P<cdata>(?:[^\]]|\](?!\]>))++)"
)
_AFTER_A_STRING = r"""[,:]\s|[,:]["']|[)\]}]+(?:[,;\s]|$)|\s|$|[+,][\w.]+[()]"""
_PLACEHOLDER = (
    r"(?i:none|null|nil|true|false|undefined|n/a|x{3,}|\[?redacted\]?|your[\w -]*)"
    r"|\((?:str|string)\).*|[*•.…_-]+|<[^<>]*>|\$?\{.*\}?|\$[A-Z_]+|%s|%\(\w+\)s|[|>][+-]?"
    r"|%s:%s|__[a-z_]+__|MY_?(?:API_?)?(?:TOKEN|KEY)\d?|REDACTED\w*|(?i:not[-_ ][a-z]{3,8}|unset)"
    r"|<[a-z]+|<\w+>@.*|\*+@.*|-\$[A-Z_]+|\$[a-z]|\*[a-z]+\*"
    r"|\*?\((?:optional|required)\).*|(?:%[sdv]\W?){2,}"
)
# The other words of a password that fills a line of settings. A command has flags or paths.
_MORE_WORDS = r"(?: (?!#)[^\s\"'`=/\\|;<>-][^\s\"'`=/\\|;<>]*+){1,12}+(?=(?: +#.*)?(\r?\n|\Z))"
_VERB_IN_PROSE = (
    r" {2,}[a-z]+ [a-z]"  # a column of help
    r"|[a-z]+(?:s|ed) (?:from|the|an?|to|on|in|with|that|as|no)\b"  # --password takes a…
)
_UNTIL_NEXT_SETTING = r"(?: [^\s\"';=\\]++){1,8}+(?=;(?:[\w ]+=|\Z|\"))"  # of a connection string
_NAME_IN_CODE = r"[a-z]+\.\|.*|v\d+\.\d+\.\d.*|0x\d+U?L?|[a-z]+\d?\.[A-Z]\w*[a-z]|.*\(\)"
# Letters and digits mixed, as no name is.
_RANDOM = (
    r"(?![A-Za-z_.]+\d{1,2}(?:[A-Z_.][A-Za-z_.]*)?\Z)(?=.*\d)(?=.*[A-Za-z])[\w+/=.~!@#$%^&*-]{8,}"
)
_PATTERN_OR_PROSE = r"\(\?|\\[a-z]|\A.?\Z|(?: [a-z]+){4}"
_COMMAND = (
    r" (?:psql|pg_\w+|mysql\w*|python3?|node|npm|yarn|make|docker|go|java|bash|sh|ssh|pytest)\b"
)
_ORDINARY_WORD = (
    "(?i)a|an|the|is|are|was|not|no|must|should|cannot|can|this|that|it|its|you|please|if|for|to"
    "|in|of|and|or|use|see|enter|required|optional|missing|invalid|incorrect|wrong|expired|empty"
    "|unknown|field|value|too|str|string|object|int|bool|bytes|any|secretstr|error|failed|denied|changed"
    "|updated|reset|set|ok|yes|bearer|basic"
    "|got|anything|instead|with|public|options"
)


def trigger(spoken_endings: str) -> str:
    """An RE2 pattern that matches wherever a secret's name might lead to a value."""
    return (
        rf"""(?i:{UNSPOKEN})\\*["']? ?[:=]|(?i:{spoken_endings})(?:{_SIGN}|{_VERB}"""
        r"""|(?:[^\w"']|_|\\[nrt]){0,3}\\*["']\s*[,:}]| ["']| [A-Za-z]{0,16}\d)"""
        r"|密[码碼] ?\w|--[\w-]{0,24}(?:password|token|key|secret) "
    )


@lru_cache(maxsize=256)
def _patterns(endings: str, spoken_endings: str) -> tuple[Any, re.Pattern[str]]:
    """RE2 finds the places many times faster than `re`, which then reads the few that there are."""
    reader = rf"(?i:{endings})(?:(?P<sign>{_SIGN})|(?P<verb>{_VERB}| |(?<=[码碼])))"
    return re2.compile(trigger(spoken_endings), re2_options()), re.compile(reader)


def assigned(text: str, names: KeyNames) -> Iterator[tuple[int, int, bool, bool]]:
    """Yield each secret value's start and end, and whether it is quoted and worth learning."""
    places, pattern = _patterns(names.endings, names.spoken_endings)
    position = 0
    for place in places.finditer(text.encode() if text.isascii() else text):
        match = pattern.search(text, max(position, place.start()), place.end() + 12)
        if not match:
            continue
        position = match.end()
        name_end = match.start("sign") if match["sign"] else match.start("verb")
        lead = text[max(0, match.start() - 48) : match.start()]
        backwards = compiled(_NAME_REVERSED).match(lead[::-1])
        prefix = backwards[0][::-1] if backwards else ""
        name = prefix + text[match.start() : name_end]
        secrecy = names.secrecy(name)
        if not secrecy or (lead.endswith(("Unexpected ", "unexpected ", "next ", "page "))):
            continue
        opening = lead[: len(lead) - len(prefix)]
        if _is_tag(match) and not compiled(r"<(?:\w+:)?\Z").search(opening):
            continue
        start, end, quoted = _value(text, match, name, opening)
        value = text[start:end]
        if _is_secret(match, name, value, quoted, secrecy) and not (
            secrecy != Secrecy.HIDDEN and _is_source(match, name, start, value, quoted, opening)
        ):
            skip = secret_part(value)
            yield start + skip, end, quoted, is_worth_learning(name, value[skip:], secrecy)
            position = end
        elif end - start > 256:  # reading it again for each name inside would not be linear
            position = end


def _is_source(
    match: re.Match[str], name: str, start: int, value: str, quoted: bool, opening: str
) -> bool:
    """Whether this is a program, or a test runner's report, that only mentions a secret."""
    text, sign = match.string, match["sign"] or ""
    is_login = compiled(r"(?i)user(?:name)?\W").search(opening)
    if name in ("PASS", "Pass") and sign != "=" and not is_login:
        return True
    if text.startswith("::", match.end() - 1) or compiled(r":\d{12}:\Z").search(opening):
        return True  # a scope in C++ or Rust, or a part of an AWS resource's name
    if sign.startswith("] ") and opening.endswith(", "):
        return True  # the end of a type, as in `Union[str, AddedToken] = "[UNK]"`
    if compiled(r"""\? ?["']\Z""").search(opening):
        return True  # as in `hidden ? "password" : "text"`
    if name == "pass" and compiled(r"(?i)\b(?:first|second|third|next|last|final|one) \Z").search(
        opening
    ):
        return True
    if not _is_a_literal(match, name, value, quoted) and is_in_code(text, start):
        return True
    if quoted:
        # `SECRET_KEY = "secret"` gives away nothing that its name does not.
        words = words_of(name)
        is_echo = value == name or (value == "secret" and words.endswith("secret_key"))
        # In `"PWD=" + folder` the quote closes the string that the name is in.
        closes = opening.endswith(text[start - 1]) and sign == "="
        is_scheme = value.strip().lower() in ("bearer", "basic")
        is_formatted = text[start - 2] == "f" and "{" in value
        is_filled_in = is_formatted or is_template(value[secret_part(value) :])
        return is_echo or closes or is_scheme or is_filled_in
    if _is_tag(match):
        # With no closing tag it stands for a value, as in `<user>:<password>@<host>`.
        is_closed = compiled(r"\s*+(?:</|\Z)").match(text, start + len(value))
        return is_template(value) or (not is_closed and text[match.end()] in " .@:/[]>()\\,\"'`|")
    if skip := secret_part(value):
        return is_template(value[skip:]) or bool(compiled(_ORDINARY_WORD).fullmatch(value, skip))
    # A passphrase can be a sentence too, but it neither ends like one nor speaks of passwords.
    is_about_one = compiled(r"[^\n]{0,200}?(?:assword|`|\.\n)").match(text, start)
    if sign.endswith(":") and describes(text, start) and (is_about_one or not is_password(name)):
        return True
    return is_code(text, start, value, name, sign, opening)


def _is_a_literal(match: re.Match[str], name: str, value: str, quoted: bool) -> bool:
    """Whether it would be a secret even in a program, where most that follows a name is not."""
    text, sign = match.string, match["sign"] or ""
    if compiled(_RANDOM).fullmatch(value, secret_part(value)) or name.startswith("--"):
        return True
    is_mine = compiled(r"(?i)\b(?:my|our) (?:\w+ )?\Z").search(
        text, max(0, match.start() - 24), match.start()
    )
    if is_password(name) and (is_mine or compiled(r"[^\W_]*\d[^\W_]*!?").fullmatch(value)):
        return True
    if quoted:
        return match["verb"] != " " and not compiled(_PATTERN_OR_PROSE).search(value)
    if _is_tag(match):
        return text.startswith("</", match.end() + len(value))
    # The program can hold a file of settings, a command or a URL.
    if sign == "=":
        return not compiled(r"[;()<>]").search(value)
    end = match.end() + 1 + len(value)
    ends_line = text[end : end + 1] in "\r\n\\\"'"
    return sign == ":" and ends_line and (is_password(name) or "=" in value)


def _is_tag(match: re.Match[str]) -> bool:
    return match[0].endswith(">") and match["sign"][-2:] != "=>"


def _value(text: str, match: re.Match[str], name: str, opening: str) -> tuple[int, int, bool]:
    gap = compiled(r"""(?:\*\*(?= ))?[ \t]*+(?:\[\s{0,40}(?=["']))?(?:[bfru](?=["']))?""")
    start = (gap.match(text, match.end(), match.end() + 80) or match).end()
    if pattern := _QUOTED.get(text[start : start + 1]):
        # In `"Enter password:", "next"` the quote closes the string that the name is in.
        closes = compiled(_AFTER_A_STRING).match(text, start + 1)
        body = compiled(pattern).match(text, start)
        if body and not closes:
            return *body.span(1), True
        return start, start, False
    if block := compiled(_BLOCK).match(text, start):
        return *block.span("cdata" if block["cdata"] else "lines"), True
    sign = ">" if _is_tag(match) else match["sign"] or ""
    words = words_of(name)
    whole_line = (
        sign == ">"
        or (sign.endswith(":") and words.endswith("cookie"))
        or (sign == ":" and words.endswith("passphrase"))
        or (sign == ":" and words.endswith("password") and opening.rstrip(" ")[-1:] in ("", "\n"))
    )
    if whole_line:
        body = compiled("[^<\n]++" if sign == ">" else _LINE).match(text, start)
    else:
        body = (
            compiled(_CREDENTIALS).match(text, start) if words.endswith("authorization") else None
        )
        body = body or compiled(_BARE).match(text, start + secret_part(text[start : start + 16]))
    if not body:
        return start, start, False
    value = text[start : body.end()].partition("](")[0].rstrip(" .,:;")  # a link's text ends so
    is_setting = sign == "=" and words in ("password", "pwd") and opening[-1:] in ("", ";", '"')
    if is_setting and (more := compiled(_UNTIL_NEXT_SETTING).match(text, body.end())):
        value = text[start : more.end()]
    if sign.endswith("=") and _starts_a_password_line(words, opening):
        more = compiled(_MORE_WORDS).match(text, body.end())
        if more and (more[1] or value.isalnum()) and not compiled(_COMMAND).match(more[0]):
            value = text[start : more.end()]
    if not compiled(r"[(\[{]").search(value):
        value = value.rstrip(")]}")
    if bold := compiled(r"\*\*([^*]+)\*\*").fullmatch(value):
        return start + 2, start + bold.end(1), False
    return start, start + len(value), False


def _starts_a_password_line(words: str, opening: str) -> bool:
    return bool(
        compiled(r"(?:pass(?:word|wd|phrase)?|pwd|secret|answer)$").search(words)
        and compiled(r"(?:\A|\n)(?:export | *- )?\Z").search(opening)
    )


def _is_secret(match: re.Match[str], name: str, value: str, quoted: bool, secrecy: Secrecy) -> bool:
    if not is_secret_value(name, value, secrecy) or not value[secret_part(value) :].strip("\x1a"):
        return False
    is_placeholder = compiled(_PLACEHOLDER).fullmatch(value, secret_part(value))
    if is_placeholder and (secrecy != Secrecy.HIDDEN or not quoted):
        return False
    spoken = not match["sign"] and not name.startswith("--")
    if spoken and words_of(name) in ("pass", "auth", "pw", "salt", "sid", "o_auth", "tiktoken"):
        return False
    if quoted:
        return not spoken or match["verb"] != " " or not compiled(r" |\.\w+/").search(value)
    is_link = (
        value.startswith(("http://", "https://"))
        or f"{value}](" in match.string[match.end() : match.end() + 80]
    )
    if match["sign"] != "=" and is_link:
        return False  # "to reset your password: https://..."
    if value[0] in "{[=\x1a" or (len(value) < 3 and secrecy != Secrecy.HIDDEN):
        return False
    if _is_tag(match):
        return True
    first_word = value if match["sign"] == "=" else value.partition(" ")[0]
    if compiled(_ORDINARY_WORD).fullmatch(first_word.rstrip(",")) and not secret_part(value):
        return False
    if value.isidentifier() and words_of(value[:80]) in (
        words_of(name),
        words_of(name).rpartition("_")[2],
    ):
        return False  # login(password=password), in a stack trace
    word = compiled(rf"[^\W\d_][^\W\d_A-Z]*(?:[-/][^\W\d_]+)*[!?)]*|[{UNSPACED}].*").fullmatch(
        value
    )
    if name.startswith("--") and compiled(_VERB_IN_PROSE).match(match.string, match.end()):
        return False
    if spoken and word and match["verb"] == " is ":
        mine = match.string[max(0, match.start() - 3) : match.start()].lower() == "my "
        last = compiled(r"[^\s.,;]+(?<!ed)(?<!ing)(?:[.,;\n]|$| and )").match(
            match.string, match.end()
        )
        return mine and bool(last) and len(value) >= 6
    if spoken:
        digits = any(map(str.isdigit, value))
        shortest = 3 if words_of(name).endswith(("cvv", "cvc", "security_code")) else 4
        word = word or compiled(_NAME_IN_CODE).fullmatch(value)
        return len(value) >= shortest and not word and (digits or bool(match["verb"].strip()))
    if word and match["sign"] == ":":
        sentence = compiled(r" *[A-Z][a-z]+,? [a-z]").match(match.string, match.end())
        is_certain = secrecy >= Secrecy.SECRET or (secrecy == Secrecy.AMBIGUOUS and len(value) > 15)
        return is_certain and not sentence and words_of(name) not in _TOPICS
    if word and match["sign"] == "**:":
        return not compiled(r" *[A-Z][a-z]+,? ").match(match.string, match.end())
    return True


# As a heading these are followed by prose more often than by a secret.
_TOPICS = ("authorization", "credentials", "credential", "secrets", "cookie", "cookies", "令牌")
