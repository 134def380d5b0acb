"""Documents whose format says that a value is a secret, whatever its own key is."""

from bisect import bisect_left
from collections.abc import Iterator

from turnscope.redaction.rules.rule import Hit, compiled

_SECRET_FIELD = r"(?i:pass(?:word|wd|code|phrase)|pwd|\b(?:pin|otp|cvv|cvc)\b|密码)"
_SELECTOR_KEY = "selector|locator|element|field|label|placeholder|target|xpath|css|ref|id|type"
_TYPED_KEY = "text|value|keys|input|content"
_STRING = r"""(?:"((?:[^"\n]|"(?![,}\s)]))++)"|'((?:[^'\n]|'(?![,}\s)]))++)')"""
# One of a browser's cookies, and the rest of the list or record of a security question.
_COOKIE = r"""\{(?=[^{}]*?["']httpOnly["'])[^{}]*+"""
_QUESTIONS = (
    r"""[Ss]ecurity(?:[_ -]?|:\s++)[Qq]uestions?["']?[:=](?: ?\[[^\]]{0,900}|[^{}]{0,200})"""
)
_ANSWER = rf"""\b[Aa]nswer(?:["']?[:=] ?{_STRING}|: (?!(?i:str|none|null))(\w[^\n"',]*+))"""

HINT = r"""[ "']Secret|(?i:passw|passc|passp|pwd|\W(?:pin|otp|cv[vc])\W)|密码"""
HINT += "|httpOnly|[Ss]ecurity.?[Qq:]"
TRIGGER = (
    r"""kind\\*["']?: ?\\*["']?Secret|httpOnly|[Aa]nswer\\*["']?[:=]"""
    rf"""|(?:{_SELECTOR_KEY})\\*["']?[:=] ?\\*["'][^,{{}}]*"""
    r"""(?i:passw|passc|passp|pwd|pin|otp|cv[vc]|密码)"""
)


def secrets(text: str) -> Iterator[Hit]:
    """`text` has no escapes left."""
    yield from _in_kubernetes_secrets(text)
    yield from _typed_in_a_browser(text)
    yield from _in_records(text, _COOKIE, r"""["']value["']: ?["']([^"'\s]{12,}+)""")
    yield from _in_records(text, _QUESTIONS, _ANSWER)


def _in_records(text: str, record: str, field: str) -> Iterator[Hit]:
    for found in compiled(record).finditer(text):
        for value in compiled(field).finditer(text, *found.span()):
            yield *value.span(value.lastindex or 0), "secret"


def _in_kubernetes_secrets(text: str) -> Iterator[Hit]:
    kind = r"""kind["']?: ?["']?(Secret|ConfigMap)"""
    kinds = list(compiled(kind).finditer(text))
    places = [match.start() for match in kinds]
    block = (
        r"""["'](?:data|stringData|string_data)["']: ?"""
        r"""\{(?P<json>(?:"[^"]*+"|'[^']*+'|[^{}"'])*+)\}"""
        r"|(?m:^)(?P<indent> *+)(?:data|stringData):\r?\n(?P<yaml>(?:(?P=indent) [^\n]*+\n?)++)"
    )
    for data in compiled(block).finditer(text) if kinds else ():
        # kubectl prints the kind right after the data, and people write it before.
        own = compiled(rf"""[\s,"']*+(?:immutable\W+\w+\W+)?{kind}""").match(text, data.end())
        if (own or kinds[max(0, bisect_left(places, data.start()) - 1)])[1] != "Secret":
            continue
        if data["yaml"]:
            entry = (
                r"(?m)^( ++)[\w.\"'-]++: ++(?:[|>][+-]?\r?\n *+([^\n]++(?:\n\1 [^\n]*+)*+)"
                r"""|(?:["'](?![,}\]]))?([^\r\n"']++))"""
            )
        else:
            entry = r"""["']: ?(?:"([^"]++)"|'([^']++)')"""
        for value in compiled(entry).finditer(text, *data.span("yaml" if data["yaml"] else "json")):
            yield *value.span(value.lastindex or 0), "secret"


def _typed_in_a_browser(text: str) -> Iterator[Hit]:
    """As in {"selector": "#password", "text": …}, in either order."""
    selector = (
        rf"""\b(?:{_SELECTOR_KEY})["']?[:=] ?["']"""
        rf"[^,{{}}\n]{{0,80}}?{_SECRET_FIELD}([^,{{}}\n]{{0,40}})"
    )
    typed = rf"""\b(?:{_TYPED_KEY})["']?[:=] ?{_STRING}"""
    for field in compiled(selector).finditer(text):
        if compiled(r"(?i)link|button|btn|error|hint|policy|reset").search(field[0]):
            continue
        reach = max(0, field.start() - 200)
        start = max(reach, *(text.rfind(bracket, reach, field.start()) for bracket in "{}(<"))
        # Among many fields, the text need not be this field's.
        if len(compiled(r"""["'][:=]|=["']""").findall(text, start, field.start())) > 3:
            continue
        value = compiled(typed).search(text, start, field.end() + 300)
        between = text[field.start(1) : value.start()] if value else ""
        if value and not compiled(r"[{}<>]").search(between):
            yield *value.span(value.lastindex or 0), "secret"
