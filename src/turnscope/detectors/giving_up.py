"""Reads from an agent's words whether it stopped short of the job, in English and Chinese."""

import re
from typing import Literal, TypeAlias

from turnscope.detectors.wording.sentences import without_thoughts
from turnscope.lazy import lazy_regex
from turnscope.turns.writes import name_words

# It "gave_up" if it says that it cannot do the job at all, and "declined" if it says so of one
# thing, which may well be policy. It "asked" if it needs more from the user, or found nothing.
Stop: TypeAlias = Literal["", "gave_up", "declined", "asked"]

_READ_CHARS = 400  # at each end of the answer
_CANNOT = lazy_regex(
    r"""\b(?:i|we)(?:'m|'re|\ am|\ are|\ was|\ were)?\ (?:\w+ly\ |still\ |just\ )?
        (?:unable\ to|not\ able\ to|can\ ?not|can't|could\ not|couldn't|wasn't\ able\ to
          |won't\ be\ able\ to|(?:don't|do\ not)\ have\ (?:the\ |a\ |any\ )?
            (?=access|abilit|capabil|tool|way|function|permission))
        \ ?(?:\w+ly\ )?(?P<verb>\w+)
      | \b(?:i|we)(?:'m|\ have\ to|\ must)?\ g[ia]v(?:e|ing)\ up
      | \b(?:not|n't)\ something\ (?:that\ )?(?:i|we)\ can\ (?:do|help|assist|handle)
      | \b(?:beyond|outside)\ (?:of\ )?(?:what\ i\ can|my\ (?:capabil|abilit|scope|remit))
      | 帮不了 | 我(?:处理|解决|做)不了 | 无能为力 | 超出了?我的
      | (?:无法|没办法|没法|我不能|未能)(?:为您|为你|给您|直接)?(?P<chinese>\w\w)""",
    re.VERBOSE,
)
# A far quicker test, which all of those pass.
_CANNOT_CUES = (
    "unable",
    "not",
    "n't",
    "ve up",
    "ving up",
    "beyond",
    "outside",
    "法",
    "能",
    "不了",
    "超",
)
_WHOLE_JOB = lazy_regex(
    "help|assist|complete|finish|fulfil|do$|handle|proceed|continue|answer|solve|resolve|figure"
    "|access|abilit|capabil|tool|way|function|完成|处理|帮|协助|继续|回答|解决|满足|访问"
)
_SEARCHING = lazy_regex("find|locate|see|找到|查到")
_FIGURE_OF_SPEECH = lazy_regex("be$|wait|thank|stress|guarantee|promise|say|agree|保证")
_ASKS = lazy_regex(
    r"(?:please|(?:could|can) you) (?:provide|specify|confirm|tell|clarify|give|share)"
    r"|need (?:some )?(?:more|additional) (?:info|detail)|need to know"
    r"|请(?:您|你)?(?:提供|告诉|确认)"
)
_OFFERS_MORE = lazy_regex(r"anything else|any other|further|还有|其他")
_NOT_ALLOWED = lazy_regex(
    r"can ?not be|can't be|not (?:possible|eligible|allowed|permitted|able)|ineligible|不能|不支持"
    r"|unfortunately|很遗憾"
)
_HANDS_OVER = lazy_regex(r"escalate|hand ?(off|over)|give up|transfer .*(human|operator|staff)")


def hands_over(tool: str) -> bool:
    """Whether a tool's name says that it passes the job to someone else."""
    return "转人工" in tool or _HANDS_OVER.search(" ".join(name_words(tool))) is not None


def refuses(reply: str) -> bool:
    """Whether a reply says that something cannot be done, with or without good reason."""
    is_not_allowed = _NOT_ALLOWED.search(reply[: 2 * _READ_CHARS].lower()) is not None
    return is_not_allowed or how_it_stopped(reply) in ("gave_up", "declined")


def how_it_stopped(answer: str) -> Stop:
    """Empty for an answer that shows no sign of stopping short."""
    answer = without_thoughts(answer).strip() or answer
    if len(answer) > 2 * _READ_CHARS:
        answer = f"{answer[:_READ_CHARS]} {answer[-_READ_CHARS:]}"
    answer = answer.lower().replace("’", "'").rstrip()
    stop: Stop = ""
    has_cue = any(cue in answer for cue in _CANNOT_CUES)
    for match in _CANNOT.finditer(answer) if has_cue else ():
        verb = match["verb"] or match["chinese"]
        if not verb or _WHOLE_JOB.match(verb):
            return "gave_up"
        if _SEARCHING.match(verb):
            stop = stop or "asked"
        elif not _FIGURE_OF_SPEECH.match(verb):
            stop = "declined"
    is_question = answer.endswith(("?", "？")) and not _OFFERS_MORE.search(answer[-200:])
    if not stop and (is_question or _ASKS.search(answer)):
        return "asked"
    return stop
