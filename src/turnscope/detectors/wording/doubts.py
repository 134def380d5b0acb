"""Tells a report of the agent's own work from news of how things stand.

"The room has been booked" is either, word for word. What decides is around it: who did it, when,
and whether the user is being told why they cannot have what they asked for.
"""

import re

from turnscope.detectors.wording.actions import CHINESE_WORD, is_action, stem, stems
from turnscope.detectors.wording.claims import Claim
from turnscope.detectors.wording.requests import asks_for_input
from turnscope.detectors.wording.sentences import folded, sentences
from turnscope.faults.error_text import folded_pattern

# Good news that is worded as bad, and what only might go wrong.
_REASSURANCE = folded_pattern(r"""
    \b(?:if|should[ ]you|in[ ]case)\b[^,]* | (?:如果|如有|如需|若)[^，]*
  | \b(?:no|not|nothing|(?:wo|do|were|was|have)n't)[ ](?:\w+[ ]){0,2}
        (?:fees?|charge[ds]?|costs?|penalt\w+|need\w*|action|problem|worr\w+|hesitate|forget|else
          |longer|billed)\b
  | \b(?:sorry|apolog\w+)[ ](?:for|about|to)\b | \bso[ ](?:you|it|please)(?:'ll|'re|[ ](?!can))
  | 不[收用必会客]|没问题|无需|别忘
""")
_SETBACK = folded_pattern(r"""
    \b(?:no|not|never|nothing|none|cannot|so|sorry|afraid|sadly|instead|limit|maximum)\b | n't\b
  | [不没未]|无法|所以|因此|只能|抱歉|限额|上限
""")
_CONTRAST = folded_pattern(r"\b(?:but|however|(?:al)?though|still|only|remains?)\b|但")
_OTHER_DOER_OR_TIME = folded_pattern(r"""
    \b(?:been|was|were)[ ][^,;]*?[ ]by[ ](?:the|an?|its|their|other|some)\w*[ ](?!end\b)
  | \b(?:since|twice|(?:\d+|three|four|five|several|many)[ ]times)\b
  | [\d两三四五几多]次 | 曾 | 昨[天日晚]已 | [您你](?:今[天日]|[本这][月周]|今年)
    # The result of following an instruction, as in "Press Stop and the job is cancelled".
  | ^(?:just[ ])?(?:run|click|press|tap|use|go|call|reply|say|select|choose)[ ].*\band\b
""")
_SOUNDS_LIKE_A_REPORT = folded_pattern(
    r"\b(?:success\w*|now|just|requested|(?:for|to|from)[ ]your?)\b|成功|[到回至给][您你]"
)
_ADDS_NOTHING = stems("""
    has have been is are was were s ll will should be as this that these those its all both full
    permanently immediately effective today tomorrow am pm number id details information
    monday tuesday wednesday thursday friday saturday sunday january february march april may
    june july august september october november december st nd rd th
""")
_ADDS_NOTHING_IN_CHINESE = folded_pattern(r"[ -~的该此这本个笔张条份新相关信息]")
_NUMBER = re.compile(r"\d+(?:,\d{3})*")


def may_be_news(claim: Claim, answer: str, asked: str) -> bool:
    """Whether a claim that names no doer may tell of something other than the agent's work.

    `asked` is the user's words, and the names and arguments of the session's calls.
    """
    sentence = folded(claim.quote)
    if _OTHER_DOER_OR_TIME().search(sentence) or _SETBACK().search(_unassured(sentence)):
        return True
    if not claim.subject:
        return False  # it is the user's own, or the action itself, as in "Refund issued"
    if not _SOUNDS_LIKE_A_REPORT().search(sentence) and _goes_beyond(claim, folded(asked)):
        return True
    said = " ".join(_unassured(folded(it)) for it in sentences(answer))
    return bool(_SETBACK().search(said) or _CONTRAST().search(said)) or asks_for_input(answer)


def _unassured(sentence: str) -> str:
    return _REASSURANCE().sub("", sentence)


def _goes_beyond(claim: Claim, asked: str) -> bool:
    """Whether it brings in something that nobody asked for: "reserved for a tournament"."""
    if not _numbers(claim.subject) <= _numbers(asked):
        return True
    known = stems(asked)
    if not claim.subject.isascii():
        rest = CHINESE_WORD.sub(lambda it: "" if stem(it[0]) in known else it[0], claim.subject)
        return not set(_ADDS_NOTHING_IN_CHINESE().sub("", rest)) <= set(asked)
    outcome = stems(claim.quote.partition(" and ")[2])  # as in "restarted and is healthy"
    return not all(map(is_action, claim.words - known - outcome - _ADDS_NOTHING - {claim.verb}))


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}
