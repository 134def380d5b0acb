"""A root cause as one line, with the values that vary from run to run masked.

A fingerprint is `kind` or `kind: text`. It stays readable, since a mode's title is made of it.
Only what is surely a value is masked here; clustering decides the doubtful words.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from turnscope.detectors.registry import kind_named
from turnscope.lazy import lazy_regex
from turnscope.records import Finding, Json, Turn

_READ_CHARS = 1000
_KEPT_CHARS = 240
_MAX_ECHOES = 24

TROUBLE = lazy_regex(
    r"(?<![a-z])(?:not?|cannot|invalid|denied|errors?|fail\w*|exceed\w*|limit\w*|missing|unknown"
    r"|expired|required|unavailable|unauthori[sz]ed|forbidden|timeout|timed|insufficient|already"
    r"|too|bad|refused|declined|unsupported|conflict)(?![a-z])|失败|错误|不|无|未|超",
    re.IGNORECASE,
)
_TRACEBACK = "Traceback (most recent call last)"
_RAISED = lazy_regex(r"^[A-Za-z_][\w.]*(?::.*)?$", re.MULTILINE)
_PYDANTIC = lazy_regex(r"\d+ validation errors? for ")
_PYDANTIC_REASON = lazy_regex(r"\n +(?:(Value error|Assertion failed), )?([^\n\[]*)")
# Zod, behind most MCP servers, lists every issue that it finds, so no one of them is the cause.
_SCHEMA_ISSUES = lazy_regex(r'-32602: Invalid arguments|"code": ?"[a-z_]+",[^{}]{0,200}"path": ?\[')
# "Could not save. Reason: disk full" and "(sqlite3.OperationalError) disk full" are wrappers too.
_REASON = lazy_regex(r"[.,;] (?:Reason|Cause|Caused by|Details?|Original error): ")
_CLASS_IN_BRACKETS = lazy_regex(r"\((?:\w+\.)*(\w+(?:Error|Exception))\) ")
_MESSAGE_FIELD = lazy_regex(
    r"""["'](?:(message|msg|error_?message|detail|reason)|error)["']\s*:\s*"""
    r"""(?:"((?:[^"\\]|\\.)+)|'((?:[^'\\]|\\.)+))""",
    re.IGNORECASE,
)
# Python and Node word the system's errors differently: "[Errno 2] No such file or directory: 'a'",
# and "ENOENT: no such file or directory, open 'a'".
_SYSTEM_ERROR = lazy_regex(
    r"\[(?:Errno|WinError) -?\d+\] (?P<python>[^:'\n]+): ['\"].*"
    r"|\bE[A-Z]{3,12}: (?P<node>[a-z ]+), [a-z]+ '.*"
)
# An error page says it in its title, and <error>…</error> between its tags.
_TAGGED = lazy_regex(r"<(?:!doctype|html).*?<title>([^<]+)|<(\w+)>(.+)</\2>\Z", re.I | re.S)
_STACK_LINE = lazy_regex(r'\s+at \S|\s*File "|\W*$')
_WORD = lazy_regex(r"(?<![<\w])[^\W\d]")

# Word edges are ASCII: Chinese puts no space between a word and a value.
_VALUE = lazy_regex(
    r"""
      \[(?P<marker>[A-Za-z][\w.-]*):[0-9a-f]{6,32}\]
    | (?P<quoted>(?<![A-Za-z0-9])(?:'(?:[^']|'(?=[A-Za-z]))*'|"[^"]*"|`[^`]*`)(?![A-Za-z0-9])
        | “[^“”]*” | ‘[^‘’]*’ | 「[^「」]*」 | 『[^『』]*』 | 《[^《》]*》 | 【[^【】]*】)
    | (?P<status>(?i:http(?:/[\d.]+)?|status(?:[ _]?code)?|code|error|状态码|错误码)[ :=：(]{0,3}
        [45]\d\d(?![\w.]\d|\d) | (?<![\w.$#-])[45]\d\d(?=[ ](?:Client|Server|Bad|Not|Too|Unauth
        |Forbidden|Internal|Service|Gateway|Conflict|Unprocessable)))
    | (?P<data>\{[^{}]*(?:\{[^{}]*\}[^{}]*)*(?:\}|$) | \[[^\[\]]*(?:\[[^\[\]]*\][^\[\]]*)*(?:\]|$))
    | (?<![A-Za-z0-9_])(?:
        (?P<url>(?:[a-z][a-z0-9+]{1,15}://|www\.)[!#-&(-;=?-~]*[A-Za-z0-9/=_])
      | (?P<email>[A-Za-z0-9_.+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+)
      | (?P<function>[A-Za-z_][A-Za-z0-9_.<>]{0,120}\(\))
      | (?P<path>(?:[A-Za-z]:\\|\.{0,2}/|~/|\\\\)(?:[\w.~%@+-]{1,99}[/\\]{1,2}){0,20}
          (?:(?:[\w.~%@+-]{1,99}[ ](?!not[ ]|in[ ]|to[ ]|is[ ])){0,3}[\w.~%@+-]{1,99}
            \.[a-z][a-z0-9]{0,7}(?![A-Za-z0-9]) | [A-Za-z0-9_.~%@+/\\-]+(?<![.]) | \w+)
        | (?:[A-Za-z0-9_-]{1,64}[/\\]){0,8}(?!e\.g|i\.e)
          (?:[A-Za-z0-9_-]{1,64} | (?<![^ ])[^\W\d_A-Za-z]{1,32})(?:\.[a-z][a-z0-9]{0,7})+
          (?![A-Za-z0-9_.]*[A-Z(_]))
      | (?P<date>\d{4}[-/年]\d\d?[-/月]\d\d?日?(?:[T ]\d\d?:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?
        | (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}[ ]\d\d?(?:st|nd|rd|th)?
          (?:,?[ ]\d{4})?(?!\d) | \d\d?/\d\d?/\d{2,4})
      | (?P<n>[-+$€£¥]?\d+(?:[.,:]\d+)*(?:%|[mnµ]?s|[mh]|[kKMG]i?B?)?(?![A-Za-z0-9_]|-[A-Za-z0-9]))
      | (?P<id>\#?(?=[A-Za-z_-]{0,64}\d)[A-Za-z0-9_]+(?:[-.][A-Za-z0-9_]+)* | \#[A-Za-z][\w-]*)
    )""",
    re.VERBOSE,
)


def fingerprint(cause: Finding, turns: Sequence[Turn] = ()) -> str:
    """Return what sessions that went wrong for this reason have in common.

    With `turns`, words that the error only echoes from the guilty call's arguments are masked too.
    """
    groups_by = kind_named(cause.kind).groups_by
    if groups_by == "kind":
        return cause.kind
    text = "" if groups_by == "tool" else _gist(cause.evidence)
    if text:
        text = _masked(_without_echoes(text, _arguments(cause, turns)))
        if cause.tool and cause.tool in text and not cause.tool.isalpha():
            text = re.sub(rf"(?<![\w<]){re.escape(cause.tool)}(?![\w>])", "<tool>", text)
    if cause.tool and not _WORD.search(text):
        # Nothing is said, or content is not recorded: the tool is all there is to go by.
        text = f"in {cause.tool}"
    return f"{cause.kind}: {text}" if text else cause.kind


def split(fingerprint: str) -> tuple[str, str]:
    """Return a fingerprint's kind and text."""
    kind, _, text = fingerprint.partition(": ")
    return kind, text


def _gist(evidence: str) -> str:
    """Pick the part of an error that says what went wrong."""
    if _TRACEBACK in evidence and (raised := _RAISED.findall(evidence[-_READ_CHARS:])):
        evidence = next((line for line in reversed(raised) if ":" in line), raised[-1])
    text = evidence[:_READ_CHARS].strip()
    if tagged := _TAGGED.match(text):
        text = (tagged[1] or tagged[3]).strip()
    if header := _PYDANTIC.search(text):
        return _pydantic_gist(text, header.end())
    if _SCHEMA_ISSUES.search(text):
        return "invalid arguments: they do not fit the tool's schema"
    if "{" in text and (fields := list(_MESSAGE_FIELD.finditer(text))):
        field = next((field for field in fields if field[1]), fields[0])
        lead = text[: text.index("{")].rstrip(" \n-:[")
        message = (field[2] or field[3]).replace("\\n", "\n").replace('\\"', '"')
        text = f"{lead}: {message}" if lead else message
    if system := _SYSTEM_ERROR.search(text):
        return f"{system['python'] or system['node'].capitalize()}: <path>"
    first, *others = text.split("\n")
    # A short first line, or one that ends on a colon, only announces the next.
    if first.rstrip().endswith((":", "：")) or len(first) < 16:
        first += " " + next((line for line in others if not _STACK_LINE.match(line)), "")
    return _CLASS_IN_BRACKETS.sub(r"\1: ", _REASON.sub(": ", " ".join(first.split())))


def _pydantic_gist(text: str, start: int) -> str:
    reason = _PYDANTIC_REASON.search(text, start)
    if reason and reason[1]:
        return f"validation error: {reason[2].strip()}"
    if "Field required" in text or "Missing required" in text or "field required" in text:
        return "validation error: required field is missing"
    if "Extra inputs" in text or "Unexpected keyword" in text:
        return "validation error: unexpected field"
    if reason and reason[2].startswith("Input should be a valid"):
        return "validation error: field has the wrong type"
    return "validation error: field has an invalid value"


def _arguments(cause: Finding, turns: Sequence[Turn]) -> Json:
    for turn in turns:
        if turn.index == cause.turn and cause.step is not None and cause.step < len(turn.steps):
            return turn.steps[cause.step].arguments
    return None


def _strings(value: Json, depth: int = 3) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item, _ in zip(items, range(_MAX_ECHOES), strict=False):
            yield from _strings(item, depth - 1)


def _without_echoes(text: str, arguments: Json) -> str:
    # Values with a digit are masked by their shape, which says more.
    echoes = {
        value
        for value in _strings(arguments)
        if 1 < len(value) < len(text) and value in text and value.strip()
        if " " in value or not any(char.isdigit() or char in "/@." for char in value)
    }
    for value in sorted(echoes, key=lambda value: (-len(value), value))[:_MAX_ECHOES]:
        if value.isalpha() and value.islower() and _is_own_word(value, text):
            continue
        echo = re.compile(rf"(?<![A-Za-z0-9_<-]){re.escape(value)}(?![A-Za-z0-9_>-])")
        # Where the value also stands in quotes, a bare one is the message's own word.
        quoted = f"'{value}'" in text or f'"{value}"' in text
        if not quoted and _WORD.search(masked := echo.sub("<value>", text)):
            text = masked
    return text


def _is_own_word(word: str, text: str) -> bool:
    """Whether a plain word stands where a message has its subject or verb: "No files found"."""
    before = text[: text.index(word)].lower()
    return not before or before.endswith(("error: ", "no ", "not ", " to ", " be "))


@lru_cache(maxsize=256)
def _masked(text: str) -> str:
    return _VALUE.sub(_mask, text)[:_KEPT_CHARS].strip()


def _mask(match: re.Match[str]) -> str:
    kind = match.lastgroup
    if kind == "marker":
        return f"<{match[kind]}>"
    if kind == "status":
        return match[0]
    if kind in ("quoted", "data"):
        inside = match[0][1:-1]
        before = match.string[: match.start()].rstrip(" :(=：").lower()
        # `KeyError('user not found')` quotes its message, not a value.
        if (not before or before.endswith(("error", "exception"))) and _is_message(inside):
            return _VALUE.sub(_mask, inside)
        return "<value>" if kind == "quoted" else "<data>"
    return f"<{kind}>"


def _is_message(text: str) -> bool:
    return (" " in text or not text.isascii()) and TROUBLE.search(text) is not None
