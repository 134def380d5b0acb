"""Email addresses, IP addresses and the names of home folders."""

import ipaddress
from collections.abc import Iterator

from turnscope.redaction.rules.rule import UNSPACED, Hit, Rule, compiled

# Letters and vowel signs of the scripts that put spaces between words.
_LETTER = "A-Za-z0-9\u00c0-\u024f\u0370-\u0dff\u10a0-\u10ff\u1e00-\u1eff"
_DOMAIN = rf"@(?:(?:[{_LETTER}_-]{{1,63}}+|[{UNSPACED}]{{1,20}}+)\.){{1,8}}"
_DOMAIN += r"(?:xn--[a-z0-9]++|[a-z]{2,24}+|[A-Z][A-Za-z]{1,24}+|[а-я]{2,8}+|中国|公司)"
# Read backwards from the @. An apostrophe counts only as in O'Brien.
_LOCAL_REVERSED = (
    rf"[{_LETTER}_.+%-]++(?:'[A-Za-z](?![A-Za-z=])[{_LETTER}_.+-]*+)?|[{UNSPACED}]{{1,12}}"
)
_FILE_ENDINGS = frozenset((
    "png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "tgz", "service",
))  # fmt: skip


def _emails(text: str) -> Iterator[Hit]:
    local_part = compiled(_LOCAL_REVERSED).match
    for match in compiled(_DOMAIN).finditer(text):
        at, end = match.span()
        before = text[at - 96 if at > 96 else 0 : at]
        local = local_part(before[::-1])
        if not local or match[0].rpartition(".")[2] in _FILE_ENDINGS:
            continue
        if text[at + 1].isdigit() and compiled(r"@\d+\.\d+\.\d+[-+]").match(match[0]):
            continue  # a package and its version
        name = local[0].rstrip(".-+")
        # Read backwards: git@host, and a message's id, which starts with its date.
        is_dated = name.endswith("02") and compiled(r".*[.-]\d{6}(?:\d{6})?02").fullmatch(name)
        if not name or name == "tig" or is_dated:
            continue
        if "://" in before and compiled(r"""://[^\s/?,"'<>:]*:(?!\d+/)[^\s?,"'<>]*\Z""").search(
            before
        ):
            continue  # a password and a host
        yield at - len(name), end, "email"


_AT = r"(?: ?[\[(](?:at|AT)[\])] ?|&#0?64;|&#x40;)"
_SPELLED_OUT = (
    rf"(?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++{_AT}"
    r"(?:[A-Za-z0-9-]{1,63}+(?:\.| ?[\[(](?:dot|DOT)[\])] ?)){1,8}[A-Za-z]{2,24}"
)


def _spelled_out_emails(text: str) -> Iterator[Hit]:
    for match in compiled(_SPELLED_OUT).finditer(text):
        yield *match.span(), "email"


_IPV4 = (
    r"[0-9](?<![A-Za-z0-9][0-9])(?<![0-9]\.[0-9])[0-9]{0,2}+(?:\.[0-9]{1,3}+){3}"
    r"(?![A-Za-z0-9]|\.[0-9])"
)
_VERSION_BEFORE = (
    r"(?:(?i:version|\bver|\bv|release|build|firmware|sections?|specification|jls|jvms|chapter|clause|版本号?"
    r"|(?<![a-z])oid(?:_\w+)?|objectidentifier)"
    r"""(?: is| to)?[\s"':=.*_(-]{0,5}|==|[~<>]= ?|\("[=~<>]= |[A-Z][A-Za-z]{2,20}/|§ ?"""
    r"|(?i:(?:up|down)grade[ds]?|bump(?:ed|s)?)(?: [A-Za-z][\w-]*)?"
    r" (?:from [\d.]+ )?(?:from|to) )\Z"
)
_ADDRESS_BEFORE = r"(?i:(?<![a-z])(?:ip|addr|address|host|tcp|udp|src|dst))(?:[!=]=|/)\Z"


def _cites_a_section(line: str) -> bool:
    """Whether small numbers after `line` are a standard's, as they are in most comments."""
    is_comment = compiled(
        r'(?:\A|[\s"])(?://|#+|/?\*) |(?i:\b(?:rfc|step|spec))\b|[a-z][-.]\Z'
    ).search(line)
    return bool(is_comment) and not compiled(r"(?i)\bip|addr|host|dns|server").search(line)


def _ipv4s(text: str) -> Iterator[Hit]:
    for match in compiled(_IPV4).finditer(text):
        start, end = match.span()
        octets = [int(part) for part in match[0].split(".")]
        # Loopback, "any", multicast and netmasks point at nobody, and matter in connection errors.
        if max(octets) > 255 or octets[0] in (0, 127, 224, 255):
            continue
        lead = text[max(0, start - 56) : start]
        if compiled(_VERSION_BEFORE).search(lead) and not compiled(_ADDRESS_BEFORE).search(lead):
            continue
        if max(octets[:3]) < 40 and octets[0] != 10 and _cites_a_section(lead.rpartition("\n")[2]):
            continue
        if not compiled(r"\.(?:tar|zip|jar|whl|dll|nupkg)\b|-(?:py|cp|rc|beta)| ?€").match(
            text, end
        ):
            yield start, end, "ip"


_IPV6 = r"(?<![A-Za-z0-9])(?:[0-9A-Fa-f]{1,4}+|(?=::))(?::[0-9A-Fa-f]{0,4}+){2,8}+(?![A-Za-z0-9])"


def _ipv6s(text: str) -> Iterator[Hit]:
    for match in compiled(_IPV6).finditer(text):
        address = match[0] if match[0].endswith("::") else match[0].rstrip(":")
        if address.count(":") == 8 and "::" not in address:  # a port follows
            address = address.rpartition(":")[0]
        # Slices and C++ names parse as addresses too: `a[100::2]`, `Face::add`.
        if address.count(":") < 4 and not compiled(r"(?i)[23f][0-9a-f]{3}:.*\w").match(address):
            continue
        if not compiled(r"\d").search(address) or max(map(len, address.split(":"))) < 3:
            continue
        try:
            ipaddress.IPv6Address(address)
        except ValueError:
            continue
        yield match.start(), match.start() + len(address), "ip"


_NAME = r"""[^\s/\\:*?"'`<>|,;()\[\]{}$%\x1a]{1,64}+"""
_HOME = (
    rf"(?:/(?:home|Users)/|:[\\/]{{1,8}}(?i:users|Documents and Settings)[\\/]{{1,8}})"
    rf"({_NAME}(?:(?: [A-Z]{_NAME}){{1,2}}(?=[\\/]))?)"
)
_MOUNT = r"(?:\A|[^\w.}>-]|\s-[A-Za-z]|/(?:mnt/[a-z]|[a-z]|var|usr|export|data|Data|nfs))\Z"
_NOBODY = "(?i)shared|public|default|user|username|runner|ubuntu|app|node|ec2-user|linuxbrew"


def _home_folders(text: str) -> Iterator[Hit]:
    for match in compiled(_HOME).finditer(text):
        start = match.start()
        name = match[1].rstrip(".")
        if not name or compiled(_NOBODY).fullmatch(name):
            continue
        # After a host or another folder it is a page, as in example.com/home/news.
        if (
            match[0][0] == ":"
            or text[start - 1 : start] > "\x7f"
            or compiled(_MOUNT).search(text, max(0, start - 8), start)
        ):
            yield match.start(1), match.start(1) + len(name), "user"


RULES = (
    Rule(r"@[^\s@]", _emails),
    Rule(_AT, _spelled_out_emails),
    Rule(r"\d\.\d+\.\d+\.\d", _ipv4s),
    Rule(r"[0-9A-Fa-f]::|::[0-9A-Fa-f]|(?::[0-9A-Fa-f]+){6}", _ipv6s),
    Rule(r"/(?:home|Users)/|:[\\/]+(?i:users|documents and)", _home_folders, raw=True),
)
