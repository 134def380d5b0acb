"""Tells source code from a secret, where both can follow a secret's name."""

from turnscope.redaction.names import words_of
from turnscope.redaction.rules.rule import compiled

_REACH_CHARS = 300
_PATH = r"[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)#?[A-Za-z_$][\w$]*+)*+"
# What follows a closing bracket in code. In a password, more of the password does.
_AFTER_BRACKET = r"[)\]}](?:$|[\s.,;:)\]}(\[])"
_EXPRESSION = (
    rf"[&*!]?(?:{_PATH})?[(\[{{](?:[(\[{{]*\s*$|[\"'` ]|.*?{_AFTER_BRACKET}|[\w.]+(?:[,=({{]| if ))"
    rf"|{_PATH}<[A-Za-z]\w*[>,<]|(?:await|new|lambda|function|async|typeof|yield) "
    rf"|[&*!]?(?:self|this|cls|os|args|config|settings|process|request|req|options|exports)"
    r"\.[A-Za-z_#]"
    rf"|{_PATH}[)}}]+(?:\.[A-Za-z_]\w*|=>)|lambda:|:[a-z]+:|&mut "
    r"|\$(?:[a-z_]+[;,)]|\(|[\w:]+->)|[-+*/%|&?:]{1,2}(?: |$)|#(?: |$)|//"
    rf"|map\[\w+\]|\[\d*\]\*?[a-z]\w*(?:[{{(\s]|$)|{_PATH}(?:, \w+: .*)?\) ?(?:->|=>) "
)
# In minified code, names have a letter or two.
_MINIFIED = r"""(?:!\d|[A-Za-z_$]{1,2})(?:[,)}?|=.&"]|$)"""
_GAP_IN_AN_EXAMPLE = r"[\d*]*<\w+(?: \w+){1,8}>"
# A type whose digits make it look like a password.
_SIZED_TYPE = r"[*&]?(?:\w+\.)?(?:(?i:u?int|float|complex)|[uif])(?:8|16|32|64|128)(?:_t)?"
_OPERATOR = r" (?:\|\||&&|\?\??|[=!]?==?|\+|(?:or|if) [\w.]+[(\[]|or (?:None|self|os)\b)"
# As in a docstring: `api_key: OpenAI API key for…`.
_DESCRIPTION = (
    r"[A-Z]\d?[A-Za-z]*(?: [A-Za-z]+){0,3}?"
    r" (?:[Kk]ey|[Tt]oken|[Ss]ecret|password)\b(?! ?(?:[:=]|is ))"
)
_DOCUMENTED = r"(?:\A {4}|\t|//|#|\* |:param |`)[^:=]*[\w`*]: \Z"
_SENTENCE = (
    r"(?:[A-Za-z]{1,14}(?:-[a-z]+)?|OAuth2|Base64-\w+),?(?= \S+ \S)(?: [A-Za-z`(][^\s:=]*+){0,6}?"
    r" (?:`|(?:an?|the|for|of|to|if|in|on|as|or|from|with|that|when|name|key|token|only)\b)"
)
_TYPE_GOES_ON = r" (?:\| \w|= \S)"
_DECLARATION = (
    r"(?:\b(?:var|let|const|val|final|type|auto|[Ss]tring) +(?:\w+ )?|^[+-]?[ \t]+|\t *|, )\Z"
)
_SECRET_WORD = r"(?:^|_)(?:pass(?:word|wd)?|pwd?|token|secret|key|auth|cred\w*|cookies?)\d?(?:_|$)"
_TEMPLATE = r".*(?:\$\{|\{\{|#\{|<%).*|\{[A-Za-z_][^{}]*\}|<[^<>]*>|%[a-z]|#(?:[0-9A-Fa-f]{3}){1,2}"


def is_template(value: str) -> bool:
    """Whether a quoted value only marks where the real one goes, or is a colour."""
    return compiled(_TEMPLATE).fullmatch(value) is not None


def describes(text: str, start: int) -> bool:
    """Whether a sentence starts here, after a parameter's name in a docstring or a comment."""
    line = text[max(0, start - _REACH_CHARS) : start].rpartition("\n")[2]
    return bool(compiled(_DOCUMENTED).search(line) and compiled(_SENTENCE).match(text, start))


def is_code(text: str, start: int, value: str, name: str, sign: str, opening: str) -> bool:
    """Whether the unquoted `value` at `start` is code. `opening` is the text before `name`."""
    line = text[start : start + _REACH_CHARS].partition("\n")[0].rstrip("\r")
    if compiled(r"[A-Za-z]+\(\d+\)").fullmatch(line) and not sign.startswith(" "):
        return False  # Summer(2024)
    if compiled(f"{_EXPRESSION}|{_GAP_IN_AN_EXAMPLE}").match(line) or is_template(value):
        return True
    is_packed = sign == ":" == text[start - 1] and opening.endswith((",", "{"))
    if is_packed and compiled(_MINIFIED).match(line):
        return True
    if sign == " :" and text[start - 1] == ":":
        return True  # a role in reStructuredText, as in "pass :data:`CLIENT`"
    if sign.endswith(" =") and compiled(r"0x[0-9A-Fa-f_]{1,6}\b").match(line):
        return True
    if compiled(_SIZED_TYPE).fullmatch(value) or (
        sign.endswith(":") and compiled(_DESCRIPTION).match(line)
    ):
        return True
    path = compiled(rf"[&*!]?({_PATH})").match(line)
    if not path or compiled(r"\d\d|\d[A-Za-z]").search(compiled("64|(?<=Auth)2").sub("", path[1])):
        return False  # it is no name, or too random for one
    rest = line[path.end() :]
    if compiled(r"[^\s,;:)\]}]|[,;:)\]}]\w").match(rest):
        return False
    if sign.endswith(":") and (sign[0] in "\"'" or compiled(_TYPE_GOES_ON).match(rest)):
        return True
    if sign != "=" and sign and not path[1][-1].isdigit() and compiled(_OPERATOR).match(rest):
        return True
    words = words_of(path[1][:80])
    is_dotted = not path[1].isidentifier()
    names_a_secret = "_" in words and compiled(_SECRET_WORD).search(words) is not None
    if f"_{words_of(name)}".endswith(f"_{words}") and sign.startswith(" "):
        return True
    if name == "token" and sign == " =" and names_a_secret and path[1].isupper():
        return True  # a parser's constant
    if words[-1:].isdigit() and not names_a_secret:
        return False
    own_line = opening.rpartition("\n")[2]
    if rest == "," and own_line.isspace():
        return True  # an argument or a field on a line of its own
    if sign == " :" and "for (" in own_line:
        return True
    # Files of settings also have `name = value`, but they neither indent nor declare it.
    if sign.endswith((" =", ":=")):
        is_declared = compiled(_DECLARATION).search(own_line) or name.startswith(("self.", "this."))
        if sign != " =" or is_declared or rest.startswith(";"):
            return True
    goes_on = compiled(r"[,)}]| [{}]| if |\n\s{0,40}\)|\s{1,40}for [\w, ]{1,40} in ")
    is_listed = goes_on.match(text, start + path.end()) is not None
    if is_dotted:
        return is_listed or names_a_secret or "_" in path[1] or sign != sign.strip() or not sign
    is_type = (
        sign.endswith(":") and names_a_secret and compiled(r"(?:[A-Z]+[a-z]+2?)+").fullmatch(value)
    )
    return bool(is_type) or (is_listed and "_" in words and (names_a_secret or "_" in path[1]))
