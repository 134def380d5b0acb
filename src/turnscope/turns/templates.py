"""A system prompt without the values that were filled in, so that one template is one setup.

An edit must still count as a change, so a small number or a word is masked only where the words
before it say that it is somebody's.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice

from turnscope.lazy import lazy_regex
from turnscope.records import Json
from turnscope.turns.inference import TurnInference

_SLOT = "<value>"
# Redaction leaves a name's initials and particles between its words.
_SLOTS = lazy_regex(rf"{_SLOT}(?:,? (?:(?:[A-Z]\.?|van|von|de[lr]?|d[aiu]|bin) ){{0,2}}{_SLOT})+")
_MIN_KNOWN_CHARS = 3
_MIN_DOCUMENT_CHARS = 20
_MOST_VALUES = 200
# An argument or a tool of such a name supplies the template, or holds answers that it dictates.
_OWN_WORDING = lazy_regex(
    "prompt|instruct|system|template|persona|rule|polic|guid|config|variant|history|messages", re.I
)
_WHO = "customer|user|client|member|account|tenant|patient|employee|caller|guest|company"
_WHAT = "order|ticket|case|session|conversation|thread|request|booking|invoice|balance"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_NAME = r"[A-ZÀ-Þ][^\W\d_A-Z][\w'’-]*(?:[ ][A-ZÀ-Þ][\w'’-]+){0,3}"
_PERSONAL = lazy_regex(rf"(?:{_WHO})s?(?:[_. ]?(?:id|name))?|name", re.IGNORECASE)
# Each of these is a value whatever stands before it.
_VALUE = lazy_regex(
    rf"""
      \[[A-Za-z][\w.-]*:[0-9a-f]{{6,32}}\]
    | (?<![A-Za-z0-9_])(?:
        [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}
      | (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?[ ])?(?:
            \d{{4}}[-/年]\d\d?[-/月]\d\d?日? | \d\d?[/.]\d\d?[/.]\d{{4}}
          | {_MONTH}[ ]{{1,2}}\d\d?(?:st|nd|rd|th)?,?[ ](?:[\d:]{{8}}[ ])?\d{{4}}
          | \d\d?[ ]{_MONTH},?[ ]\d{{4}}
        )(?:(?:T|,?[ ](?:at[ ])?)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d|[ ]?[AP]M)?)?
      | \d\d:\d\d:\d\d(?:\.\d+)?
      | [A-Za-z]{{1,12}}[-_](?=[A-Za-z]{{0,32}}\d)(?:\d+|[A-Za-z0-9]{{6,64}})(?:[-_]\d+)*
      | (?=[A-Za-z0-9]{{0,64}}\d[A-Za-z]*\d[A-Za-z]*\d)(?=\d{{0,64}}[A-Za-z])[A-Za-z0-9]{{4,64}}
      | (?<![$€£¥.,])\d{{5,}}(?<!000)
    )(?![A-Za-z0-9_])""",
    re.VERBOSE,
)
# These are values after the words in the first group.
_AFTER_CUE = lazy_regex(
    rf"""
      (?P<id>(?:(?<![A-Za-z])(?i:{_WHO}|{_WHAT})(?:'s)?(?i:[_ ]?(?:id|number|no\.))?
          | (?<![A-Za-z])(?i:id) | 客户|用户|订单|编号)
        ["']?(?:[ ]is)?[ :=\#：号"'(<>]{{0,4}})
        [$€£¥]?(?=[A-Za-z_-]{{0,32}}\d)[A-Za-z0-9_-]+(?:[.,]\d+)*
    | (?P<field>(?<![A-Za-z])(?i:(?:{_WHO}|{_WHAT})[_ ]?(?:id|name)|username)
        ["']?[ ]?[:=][ "']{{0,2}})
        [^\n,;."']{{1,60}}
    | (?P<name>(?<![A-Za-z])(?:(?i:{_WHO})(?:'s[ ]name)?(?:[ ]is|[ ]named|:)?|(?<!our[ ])[Nn]ame:
          | helping|assisting|serving|(?:talking|speaking|chatting)[ ](?:to|with))[ ])
        (?!Support|Service|Success|Care){_NAME}""",
    re.VERBOSE,
)


def template_of(
    prompt: str,
    labels: Mapping[str, Json] | None = None,
    documents: Iterable[str | None] = (),
    texts: Iterable[str] = (),
) -> str:
    """Mask ids, names and times, the user or tenant among `labels`, `documents` and `texts`."""
    places = [
        (start, start + len(text))
        for text in documents
        if text and len(text) >= _MIN_DOCUMENT_CHARS and (start := prompt.find(text)) >= 0
    ]
    if places:
        prompt = prompt[: min(places)[0]] + prompt[max(end for _, end in places) :]
    for text in sorted(texts, key=len, reverse=True):
        prompt = prompt.replace(text, _SLOT)
    prompt = _masked(prompt)
    for name, value in labels.items() if labels else ():
        is_known = type(value) is str and len(value) >= _MIN_KNOWN_CHARS and value in prompt
        if is_known and _PERSONAL.fullmatch(name) and not _PERSONAL.fullmatch(value):
            prompt = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", _SLOT, prompt)
    return prompt


def filled_in(inference: TurnInference) -> Iterator[str]:
    """The texts in the system prompt that the agent was given, or got from a call before it."""
    if not (inference.main and (prompt := inference.prompt)):
        return
    root = inference.root.span
    values: list[Json] = [root.arguments if root else None]
    for turn in inference.turns:
        if turn is inference.main.turns[0]:
            break
        values += [turn.reply.content] if turn.reply else []
        values += [{step.name: step.result} for step in turn.steps]
    for value in islice(values, _MOST_VALUES):  # which grows, so that their parts are reached too
        if isinstance(value, dict):
            values += [it for name, it in value.items() if not _OWN_WORDING.search(str(name))]
        elif isinstance(value, list | tuple):
            values += value
        elif isinstance(value, str):
            text = value.strip()
            # What a prompt opens with is its own wording, wherever that came from.
            if len(text) >= _MIN_DOCUMENT_CHARS and prompt.find(text) > 0:
                yield text


@lru_cache(maxsize=32)
def _masked(prompt: str) -> str:
    # By line, since most lines of a prompt that is never the same twice are.
    return "\n".join(map(_masked_line, prompt.split("\n")))


@lru_cache(maxsize=2048)
def _masked_line(line: str) -> str:
    line = _VALUE.sub(_SLOT, line)
    line = _AFTER_CUE.sub(lambda match: match[match.lastgroup or 0] + _SLOT, line)
    return _SLOTS.sub(_SLOT, line)  # a name is redacted word by word
