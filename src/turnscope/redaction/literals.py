"""Reads JSON, and Python's way of printing data, as values with their keys and places.

Editing values in place keeps the text's own layout, and keeps it parsing.
"""

from typing import NamedTuple

from turnscope.redaction.escapes import Unescaped
from turnscope.redaction.names import KeyNames, Secrecy
from turnscope.redaction.rules.rule import compiled


class Literal(NamedTuple):
    start: int  # inside the quotes
    end: int
    quote: str  # empty for a number
    key: str  # that it stands under, also through lists
    secrecy: Secrecy
    is_key: bool


_STARTS = r"""\s*+(?:[{\["']|\(["'{\[]|[A-Za-z_][\w.]*+\()"""
_OPENS = r"""[{\[]\s{0,40}+["']"""
_ENDS = r"(?=\s*+(?:[,)\]}]|\Z))"
_TOKEN = (
    r"""(?s)[\s,]*+(?:b?(?P<string>"[^"\\]*+(?:\\.[^"\\]*+)*+"|'[^'\\]*+(?:\\.[^'\\]*+)*+')"""
    rf"(?:(?P<colon>\s*+:)|{_ENDS})"
    rf"|(?P<number>-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)"
    rf"(?:(?P<index>: )|{_ENDS})"
    r"|(?P<open>[{\[(]|[A-Za-z_][\w.]*+\()|(?P<close>[}\])])(?=\s*+(?:[,)\]}{\[]|\Z))"
    rf"|(?P<argument>[A-Za-z_]\w*+)=|(?:true|false|null|True|False|None|NaN|nan|-?Infinity){_ENDS}"
    r"|(?P<end>\Z))"
)
_CALL = r"(?!bytes|bytearray|.*Secret)(?:[a-z_].*|.*(?:\..*|Field|Column|Input))\("
# The key of an API's method or type, as in {"listSecrets": {"httpMethod": "GET"}}.
_OPERATION = r"(?i:get|list|create|delete|generate|revoke|describe)[A-Z_]|(?:[A-Z][a-z\d]+){4}"
# What describes a secret, as a schema does, and is not one.
_DESCRIPTIONS = frozenset((
    "type", "title", "description", "format", "pattern", "minLength", "maxLength", "minimum",
    "maximum", "required", "$ref", "properties", "in", "scheme", "expires_in", "scope",
    "token_type", "name", "location", "enum", "enumDescriptions", "httpMethod", "path", "flatPath",
    "parameterOrder", "scopes",
))  # fmt: skip
# Keys that say nothing without the one above them, as in {"phone": {"number": ...}}.
_VAGUE = frozenset(("number", "value", "national", "raw", "primary", "home", "work"))
# Only reading such a text as data ties its numbers to their key.
TRIGGER = r"""(?:[Pp]hone|[Mm]obile)\w*\\*["']: ?\{"""


def looks_structured(text: str) -> bool:
    return compiled(_STARTS).match(text) is not None


def read(text: str, names: KeyNames) -> list[Literal] | None:
    """List the strings and numbers of `text`, or return None if it is not all data."""
    literals, _, complete = _read(text, names, 0, in_prose=False)
    return literals if complete else None


def read_in_prose(text: str, names: KeyNames) -> list[Literal]:
    """List those of the objects and lists that are set in `text`, as far as each is well formed."""
    literals: list[Literal] = []
    position = 0
    while opening := compiled(_OPENS).search(text, position):
        found, position, _ = _read(text, names, opening.start(), in_prose=True)
        literals += found
        position = max(position, opening.end())
    return literals


def _read(
    text: str, names: KeyNames, position: int, in_prose: bool
) -> tuple[list[Literal], int, bool]:
    """Return the literals, where reading stopped, and whether that is the end of the data."""
    token_at = compiled(_TOKEN).match
    literals: list[Literal] = []
    outer: list[tuple[str, Secrecy]] = []
    key, secrecy = inherited = "", Secrecy.NONE
    named: tuple[str, Secrecy] | None = None  # by a pair, as in {"name": "Cookie", "value": ...}
    first = False
    while token := token_at(text, position):
        position, part = token.end(), token.lastgroup
        if part == "end":
            return literals, position, not outer
        if part == "open":
            outer.append(inherited)
            secrecy = _inside(token[part], key, secrecy)
            inherited, named = (key, secrecy), None
        elif part == "close":
            if not outer:
                break
            key, secrecy = inherited = outer.pop()
            named = None
            if in_prose and not outer:
                break
        elif part in ("colon", "argument"):
            if part == "colon":
                start, end = token.span("string")
                key = text[start + 1 : end - 1]
                key = Unescaped(key).text if "\\" in key else key
                hidden = Secrecy.HIDDEN if inherited[1] == Secrecy.HIDDEN else Secrecy.NONE
                literals.append(Literal(start + 1, end - 1, text[start], "", hidden, True))
            else:
                key = token[part]
            secrecy = _under(key, inherited[1], names)
            if named and key in ("value", "Value"):
                key, secrecy = named[0], max(secrecy, named[1])
            elif key in _VAGUE:
                key = f"{inherited[0][-40:]}.{key}"
        elif part in ("number", "index"):
            literals.append(Literal(*token.span("number"), "", key, secrecy, False))
        elif part == "string":
            start, end = token.span(part)
            literals.append(Literal(start + 1, end - 1, text[start], key, secrecy, False))
            name = text[start + 1 : end - 1] if end - start < 48 else ""
            if key.startswith("--") and key != inherited[0]:  # that was the flag's value
                key, secrecy = inherited
            elif (
                name.startswith("--") and "=" not in name and names.secrecy(name)
            ):  # in a list of arguments
                key, secrecy = name, max(secrecy, names.secrecy(name))
            elif _could_be_a_key(name) and (first or key in ("name", "key", "Name", "Key")):
                named = name, names.secrecy(name)
                if first and _is_header_pair(text, position):
                    key, secrecy = name, max(secrecy, named[1])
        first = part == "open"
    return literals, position, False


def _inside(opening: str, key: str, secrecy: Secrecy) -> Secrecy:
    """The secrecy of what stands between brackets under a key."""
    if secrecy in (Secrecy.NONE, Secrecy.HIDDEN):
        return secrecy
    if opening == "{" and key.lower().endswith(("credentials", "cookies")):
        return Secrecy.SECRET
    if opening == "{" and compiled(_OPERATION).match(key):
        return Secrecy.NONE
    # `SecretStr('…')` holds a value, and `os.getenv('…')` or `CharField(…)` does not.
    return Secrecy.NONE if compiled(_CALL).fullmatch(opening) else secrecy


def _under(key: str, inherited: Secrecy, names: KeyNames) -> Secrecy:
    if inherited == Secrecy.HIDDEN:
        return inherited
    own = names.secrecy(key)
    describes = key in _DESCRIPTIONS or key.endswith(("_at", "_duration"))
    return own if describes or not inherited else max(own, inherited)


def _could_be_a_key(name: str) -> bool:
    """A template or a sentence can end in a secret's name too."""
    return not name[:1].isdigit() and name.count(" ") < 3 and "{" not in name


def _is_header_pair(text: str, position: int) -> bool:
    """Tell ["Authorization", "..."] from a list of field names, such as ["password", "email"]."""
    names = r"[a-z_]*|(?:[A-Z]+[a-z]{2,})+|[A-Z]+(?:_[A-Z]+)+"
    second = rf"""\s*,\s*b?["'](?!(?:{names})["'])[^"']*+["']\s*[)\]]"""
    return compiled(second).match(text, position) is not None
