"""Tells what sort of text a value stands in. In code and dumps, it takes more to be masked."""

from turnscope.redaction.rules.rule import compiled

# What source code has on many of its lines, and prose, logs, JSON and YAML hardly ever do.
# A line can also end in an escape.
_END = r"(?=\r?\n|\\n)"
_LINE = (
    r"(?:[ \t]|\\t)*+(?://|/\*|\*/|\* @|#(?:include|define|if)|>>> |=(?:head|item|cut)"
    r"|(?:def|func|fn|class|import|package|return|const|let|var|assert|raise) [\w(\[\"]"
    r"|(?:if|for|while|elif|else|try|with|case)\b[^\n]{0,120}?[:{]" + _END + r")"
)
# Each choice opens with one fixed character, which lets `re` skip the text between them.
_CODE = (
    rf"\n{_LINE}|\\n{_LINE}|;(?<=[\w)\]\"'];){_END}|\) ?\{{{_END}|\t\{{[^\n]|:(?<= :)= "
    r"|\.(?<=\bself\.)|\"\"\"|<(?<=\bC<)|:(?<=\w:):\w|``\w"
)
_CODE_REACH_CHARS = 600
# A word of a hex dump, a listing or a table of code points.
_HEX_WORD = r"(?<!\S)(?=[a-fA-F]*\d)(?=\d*[a-fA-Fx]|0\d{3})(?:0x)?[0-9a-fA-F]{2,16}+[:,;]?(?!\S)"
_DUMP_REACH_CHARS = 80


def is_in_code(text: str, place: int) -> bool:
    """Whether the text around `place` is a program, with its comments and docstrings."""
    around = text[max(0, place - _CODE_REACH_CHARS) : place + _CODE_REACH_CHARS]
    # Counting is many times faster than the pattern, and rules out most prose.
    return sum(map(around.count, "=;(/#")) > 3 and len(compiled(_CODE).findall(around)) > 3


def is_in_a_dump(text: str, start: int, end: int) -> bool:
    """Whether hex numbers stand around this stretch."""
    around = text[max(0, start - _DUMP_REACH_CHARS) : start], text[end : end + _DUMP_REACH_CHARS]
    words = compiled(_HEX_WORD).findall(" ".join(around))
    return len(words) > 2 and not all(map(str.isdigit, words))
