"""What a rule is."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple, TypeAlias

Hit: TypeAlias = tuple[int, int, str]  # start, end and kind

# Scripts that put no space between a word and the value after it.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# The hint of the rules that count digits, which would multiply the states of the first pass.
DIGITS = r"(?:\d[ .\-/()]*){5}\d|[A-Za-z]\d\d[ -]?[A-Za-z]"


class Rule(NamedTuple):
    """RE2 tries all rules' triggers together; `find` runs only if its own matched.

    `find` takes linear time: its patterns are bounded, or consume what they read.
    """

    trigger: str
    find: Callable[[str], Iterable[Hit]]
    # Its values can hold backslashes and quotes, so it also reads text that is still escaped.
    raw: bool = False
    # Of the triggered rules that share a group, only the last runs.
    group: str | None = None
    # A second pattern that must match too. In the first pass, many words would slow every text.
    cues: str | None = None
    # Matches wherever the trigger does, and stands in for it in the first pass. Not for `raw`.
    hint: str | None = None


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use: most processes never trigger most rules."""
    return re.compile(pattern)
