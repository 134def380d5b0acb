"""API keys, JWTs, private keys, and credentials in headers and URLs."""

import base64
from collections.abc import Iterator
from functools import partial

from turnscope.redaction.rules.rule import Hit, Rule, compiled

_BODY = "[A-Za-z0-9_-]"
# Prefixes that no ordinary word ends in, so they count whatever stands before them.
_DISTINCT = (
    "sk-(?:proj|ant|svcacct|admin|or-v1|lf)-", "[sr]k_(?:live|test)_", "whsec_",  # and Stripe
    "gh[pousr]_", "github_pat_", "gl(?:pat|ptt|rt|dt)-", "xox[abeoprs]-", "xapp-", "AIza",
    "GOCSPX-", r"ya29\.", "gsk_", "pplx-", "nvapi-", "tvly-", "lsv2_", "pcsk_", "pypi-Ag",
    "dckr_pat_", "do[opr]_v1_", "shp(?:at|ca|pa|ss)_", "sq0(?:atp|csp)-", "lin_api_", "glsa_",
    "sntry[su]_", "PMAK-", "ATATT", "AGE-SECRET-KEY-", "pylf_v", "NRAK-",
)  # fmt: skip
_SHORT = (
    "sk[-_]", "xai-", "hf_", "r8_", "npm_", "ntn_", "secret_", "sbp_", "glc_", "phx_", "figd_",
    "csk-", "fw_", "jina_", r"hv[sb]\.", r"SG\.[A-Za-z0-9_-]{16,32}\.", r"dp\.(?:pt|st)\.",
)  # fmt: skip
_WHOLE = (
    "(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}", "(?<![A-Za-z0-9])LTAI[A-Za-z0-9]{12,}",
    "AKID[A-Za-z0-9]{28,}",
    "dapi[0-9a-f]{32}", "key-[0-9a-f]{32}", "SK[0-9a-f]{32}", f":AA{_BODY}{{32,}}",
    "ABSK[A-Za-z0-9+/=]{60,}", f"1//0{_BODY}{{40,}}", r"(?<![A-Za-z0-9+/])EAA[A-Za-z0-9]{90,}",
    r"[0-9a-f]{32}-us\d{1,2}", r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",
    rf"[MNO][DTjz][A-Za-z0-9]{{22,26}}\.{_BODY}{{6}}\.{_BODY}{{27,}}",
    r"re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}",
)  # fmt: skip
_KEY = (
    rf"(?:{'|'.join(_DISTINCT)}){_BODY}{{8,}}(?:\.{_BODY}{{16,}})*"
    rf"|(?<![A-Za-z])(?P<prefix>{'|'.join(_SHORT)})(?P<short>{_BODY}{{8,}})|{'|'.join(_WHOLE)}"
)
# Looser than the patterns: each counted repeat multiplies the states that RE2 has to build.
_KEY_TRIGGER = (
    rf"{'|'.join(sorted(_DISTINCT))}"
    rf"|(?:^|[^A-Za-z])(?:{'|'.join(sorted(_SHORT[:-2]))}|SG\.|dp\.[ps]t\.)"
    r"|AKI[AD]|ASIA[A-Z0-9]|ABIA|ACCA|LTAI|(?:dapi|key-|SK)[0-9a-f]{4}|\d:AA|ABSK|1//0"
    r"|(?:^|\W)(?:EAA|pat\w+\.[0-9a-f]{6}|[MNO][DTjz]\w+\.[\w-]{6}\.|re_[A-Za-z0-9]{8}_)|-us\d"
)


def _api_keys(text: str) -> Iterator[Hit]:
    for match in compiled(_KEY).finditer(text):
        start, end = match.span()
        if body := match["short"]:
            longest = max(body.replace("_", "-").split("-"), key=len)
            if match["prefix"] == "sk-":
                random = len(body) >= 16 or bool(compiled(r"[\dA-Z]|^test|^live").search(body))
            else:
                random = len(longest) >= 20
            is_style = compiled(r"""(?:class=\\*["']|\s[.#]|div\.|sha256=)\Z""").search(
                text, max(0, start - 12), start
            )
            is_style = is_style or compiled(
                r"[a-z]+(?:__|--)[a-z_-]+|X+|[A-Z]+(?:_[A-Za-z]+){2,}"
            ).fullmatch(body)
            if is_style or not random:  # sk-learn-examples, hf_hub_download
                continue
        elif start and compiled(r"[a-z]+(?:_[a-z]{1,12})+").fullmatch(text, start - 1, end):
            continue  # the end of a name, as in mark_test_complete
        elif match[0].startswith(("ACCA", "ATATT")) and compiled("[A-Z]+").fullmatch(match[0]):
            continue  # DNA
        elif match[0][0] == ":":  # a Telegram bot's number comes first
            bot = compiled(r"\d{6,12}\Z").search(text, max(0, start - 12), start)
            if not bot:
                continue
            start = bot.start()
        yield start, end, "api_key"


def _jwts(text: str) -> Iterator[Hit]:
    for match in compiled(
        rf"eyJ{_BODY}{{5,}}+((?:\.{_BODY}*+=*+(?<!\.)|\.(?=\.)){{0,4}})"
    ).finditer(text):
        if len(match[1]) > 4:
            yield *match.span(), "jwt"


# A key that lost its last line runs for as long as the text looks like one.
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:\s*+(?:(?:Proc-Type|DEK-Info|Version|Comment):[^\n\"']*+|[A-Za-z0-9+/=.]++))*+"
    r"(?:\s*+-----END [A-Z0-9 ]{0,40}-----)?"
)


def _private_keys(text: str) -> Iterator[Hit]:
    for match in compiled(_PRIVATE_KEY).finditer(text):
        if not match[0].rstrip(".").endswith("KEY-----") or "-----END" in match[0]:
            yield *match.span(), "private_key"


def _schemes(text: str) -> Iterator[Hit]:
    pattern = r"(?i:(?<!_)bearer|(basic)) {1,4}([A-Za-z0-9_~+/-]++(?:\.[A-Za-z0-9_~+/-]++)*+=*+)"
    for match in compiled(pattern).finditer(text):
        if _is_login(match[2]) if match[1] else _is_token(match[2]):
            yield *match.span(2), "secret"


# What stands for a token, a field of a challenge, or the name of a class.
_NO_TOKEN = r"YOUR|your_|(?:[A-Z_]*(?:TOKEN|KEY)|[a-z_]+=|(?:[A-Z][a-z]{3,}){2})\Z"


def _is_token(word: str) -> bool:
    if compiled(_NO_TOKEN).match(word):
        return False
    return len(word) >= 20 or (len(word) >= 6 and not compiled(r"[A-Za-z][a-z-]*\Z").match(word))


def _is_login(word: str) -> bool:
    try:
        login = base64.b64decode(word + "==").decode()
    except ValueError:
        return False
    return len(word) >= 8 and ":" in login and login.isprintable()


# Each is a trigger, and a pattern whose group is a secret because of where it stands.
_IN_URLS_AND_COMMANDS = (
    # A password can hold an @ of its own, so the last one before the host ends it.
    (
        r"://[^\s:/]*:[^\s@]*@",
        r"""://[^\s:/@"'<>\[]{0,128}+:(?!\d{1,5}[/?#,])([^\s"'<>]{1,256})@""",
    ),
    (r"://[^\s/]*@", r"://([A-Za-z0-9_-]{20,256}+)@"),
    (r"@(?:tcp|unix)\(", r""":([^\s:"'<>]{1,128})@(?:tcp|unix)\("""),
    (r"hooks\.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{16,}+)"),
    ("api/webhooks/", r"discord(?:app)?\.com/api/webhooks/\d{1,24}/([\w-]{16,}+)"),
    ("[?&]sig=|ignature=", r"[?&](?:sig|(?:X-Amz-|X-Goog-)?[Ss]ignature)=([\w%+/=.-]{12,}+)"),
    ("[?&](?:key|appid|code)=", r"[?&](?:key|appid|code)=([\w%+/=.-]{20,}+)"),
    (
        r"\s(?:-u|--user)[ =]\S+:",
        r"""\s(?:-u|--user)[ =]["']?[\w.@-]{1,64}+:(?!\d+\s|:[A-Z])([^\s"']++)""",
    ),
    (
        r"(?:mysql\w*|mariadb|sshpass|docker login|redis-cli) ",
        r"(?:(?:mysql|mariadb)\w{0,8}(?: \S{1,80}+){0,8}? -p|sshpass -p ?"
        r"|docker login(?: \S{1,80}+){0,8}? -p |redis-cli(?: \S{1,80}+){0,8}? -a )"
        r"""["']?((?<=')[^'\n]++|(?<=")[^"\n]++|[^\s"'\\]++)""",
    ),
    (
        r"jdbc:oracle:|sqlplus ",
        r"""(?:jdbc:oracle:\w{1,8}:|sqlplus (?:-\w+ )?)[\w$#]{1,64}+/([^\s"'@]{1,128}+)@""",
    ),
    # PHP's constants, as WordPress keeps its passwords.
    (
        r"define ?\(",
        r"""define ?\( *["'](?i:\w{0,40}(?:pass|password|passwd|pwd|secret|token|salt"""
        r"""|(?:auth|api|in|nonce|secret|private|access|encryption)_?key))["'], *["']"""
        r"""((?<=')[^'\n]++|(?<=")[^"\n]++)""",
    ),
    # A line of .pgpass, and not one of grep's output.
    (
        r":(?:\d{4}|\d{5}|\*):[A-Za-z_*][\w-]*:[A-Za-z_*][\w.@-]*:\S",
        r"""(?<![^\s"'])(?![\w.-]{0,80}\.(?:py|js|ts|go|rs|c|h|java|rb|txt|md|log):)"""
        r"""(?:[\w.-]{1,200}+|\*):(?:\d{4,5}|\*):[A-Za-z_*][\w-]*+:[A-Za-z_*][\w.@-]*+:"""
        r"""((?:[^\s:"'\\]|\\[:\\])++)(?![^\r\n"'\\ ])""",
    ),
    # Playwright and Selenium, in code.
    (
        r"\.(?:fill|type|send_keys|sendKeys)\(",
        r"""(?i:password|passwd|pwd)[^\s,()]{0,24}["'](?:, ?|\)\.(?:fill|type|send_?[kK]eys)\()"""
        r"""["']((?<=')[^'\n]++|(?<=")[^"\n]++)["']\)""",
    ),
    # A private key in base64, as a kubeconfig or a Secret holds one.
    (
        "LS0tLS1CRUdJTiB",
        r"(LS0tLS1CRUdJTiB(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI|FTkNSWVBU)[A-Za-z0-9+/=]*+)",
    ),
    (
        "(?i:identified by) ",
        r"""(?:IDENTIFIED|(?i:(?:\b(?:user|role|to) \S{1,80}+|['"`])\s{1,40}+identified))"""
        r""" (?i:by) ["']([^"'\n]++)""",
    ),
)
# OPENAI_KEY names a secret and CACHE_KEY does not, so the value has to look random.
_KEY_VARIABLE = (
    r"(?<![A-Z_])(?![A-Z_]{0,40}(?:CACHE|SORT|PARTITION|PRIMARY|PUBLIC|OBJECT|IDEMPOTENCY)_KEY)"
    r"""[A-Z_]{1,40}_KEY["'\]]{0,2} ?[=:\x00] ?["']?(?=[A-Za-z_-]{0,32}\d)"""
    r"((?=[\w-]{0,32}[A-Za-z0-9]{16})[A-Za-z0-9+/=_-]++)"
)


_NO_PASSWORD = (
    r"\$?\{.*\}|%\{.*|\$[A-Z_]+|\*+|%s|x{4,}|REDACTED|TOKEN|token|pwd?|pass(?:word|wd|phrase)?\]?"
)


def _placed(pattern: str, text: str) -> Iterator[Hit]:
    for match in compiled(pattern).finditer(text):
        if not compiled(_NO_PASSWORD).fullmatch(match[1]):
            yield *match.span(1), "secret"


RULES = (
    Rule(_KEY_TRIGGER, _api_keys),
    Rule("eyJ", _jwts),
    Rule("PRIVATE KEY", _private_keys),
    Rule(r"(?i:bearer) +\S|(?i:basic) +[A-Za-z0-9][a-z]*[A-Z0-9]", _schemes),
    Rule(r"[A-Z]_KEY\W", partial(_placed, _KEY_VARIABLE)),
    *(Rule(sign, partial(_placed, pattern), raw=True) for sign, pattern in _IN_URLS_AND_COMMANDS),
)
