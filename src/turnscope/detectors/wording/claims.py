"""Finds where a text says that something was done, will be done now, or could not be done."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnscope.detectors.wording.actions import (
    CHINESE_VERB,
    IRREGULAR_VERBS,
    WORLDLY_ACTIONS,
    action_of,
    actions,
    actions_among,
    stem,
    stems,
)
from turnscope.detectors.wording.sentences import clauses, folded, is_question, sentences
from turnscope.faults.error_text import folded_pattern

# "own" is "I have sent it". "state" is "it has been sent", which anyone may have done.
Form = Literal["own", "state", "promise"]


class Claim(Struct, gc=False):
    """One clause that tells of an action."""

    form: Form
    quote: str  # the whole sentence
    verb: str  # a stem; empty in a bare "Done!"
    actions: frozenset[str]  # what the verb may mean here
    words: frozenset[str]
    may_be_old: bool = False  # "the flight is booked" may only describe the flight
    is_plain: bool = True  # worded as reports of an action are, so it can hardly mean another thing
    thing: str = ""  # the noun that was acted on, unless it can only be what was asked about
    subject: str = ""  # the words before a passive verb, unless they make it the user's own


_PAST = rf"(?:[a-z]{{2,}}ed|{'|'.join(IRREGULAR_VERBS)})(?![a-z])"
_ADVERBS = r"(?:(?:[a-z]+ly|now|just|also|already|all|both|(?:gone|went)[ ]ahead[ ]and)[ ]){0,3}"
_OWN = folded_pattern(rf"""
    \bi(?:'ve|[ ]have)?[ ](?:(?:found|read)\b[^,]{{0,40}}?[ ]and[ ])?{_ADVERBS}(?P<verb>{_PAST})
  | \bi[ ](?:was[ ]able|(?:have[ ])?managed)[ ]to[ ]{_ADVERBS}(?P<plain>[a-z]+)
""")
_STATE = folded_pattern(rf"""
    (?: \b(?:has|have|[a-z]+'s|[a-z]+'ve)[ ]{_ADVERBS}been
      | \b(?:was|were|is|are|[a-z]+'re|it's|that's)
      | \bwe(?:'ve|[ ]have)? ) [ ]{_ADVERBS}(?P<verb>{_PAST})
    # As a headline: "Refund issued.", "Successfully cancelled your order."
  | ^(?:(?!(?:is|are|was|were|been)\b)[\w\#$.-]+[ ]){{0,4}}?
        {_ADVERBS}(?P<headline>{_PAST})(?:[ ]successfully|[ ](?:to|for)[ ].*)?\W*$
  | ^{_ADVERBS}(?P<opening>{_PAST})[ ](?: (?:your|the|an?|it)\b | (?:\w+[ ])?(?:\S*\d|\w+[/_.]\w)
        | .*[ ](?:(?:to|from)[ ]your|successfully\W*$) )
  | (?P<light>\b(?:is|are|was|were)[ ](?:now[ ])?
            (?:successful|complete|on[ ](?:its|the|their)[ ]way)
      | \b(?:went|has[ ]gone)[ ]through | \b(?:succeeded|successful|complete)\W*$)
""")
_BARE = folded_pattern(r"""
    ^(?:(?:it|that|this|everything|you)(?:'s|'re|[ ]is|[ ]are|[ ]has[ ]been)[ ])?(?:all[ ])?
        (?:done|set|sorted|taken[ ]care[ ]of|success)\W*$
  | ^(?:已经?|都)?(?:[为帮给]您)?
        (?:搞定|办好|办妥|处理好|处理完[毕成]|完成|操作成功|办理成功)[了啦]?\W*$
""")
# The verb that a list goes on with: "I have cancelled the order and refunded your card".
_AND_THEN = folded_pattern(rf"""
    (?:\band|,)[ ](?:then[ ]|have[ ])?{_ADVERBS}({_PAST})[ ](?:your?|the|an?|it|\S*\d)
""")
_VERB = rf"(?:{CHINESE_VERB.pattern})(?!期限|政策|规则|条件|需求|诉求|专员|流程|记录|完了|满|的)"
# For whom, to whom or with what: all that may stand between "已" and its verb.
_COVERB = r"""(?: 经|成功|顺利|全部|全额|原路|重新|自动|被
                | [为帮给替向将把按][^，]{1,16}? ){0,3}?"""
_DONE_IN_CHINESE = folded_pattern(rf"""
    (?:已|成功){_COVERB}(?P<after>{_VERB})
  | (?P<before>{CHINESE_VERB.pattern})(?:申请|操作)?(?:成功|完成|完毕|好[了啦]|[了啦]\W*$)
        (?![的率后前时]|与否|之[前后])
  | (?P<confirmed>预[约订定])已经?确认
  | [为帮给替][您你][^，]{{0,12}}?(?P<for_you>{_VERB})(?=.{{0,12}}[了啦])
""")
_AND_THEN_IN_CHINESE = folded_pattern(rf"(?:并且?|且|同时)已?{_COVERB}({_VERB})")
_OWN_IN_CHINESE = folded_pattern(r"我(?![们的])|[为帮给替][您你]")
_ASSENT = r"(?:sure(?:[ ]thing)?|ok(?:ay)?|yes|alright|of[ ]course|got[ ]it|no[ ]problem)"
_PROMISE = folded_pattern(rf"""
    \b(?:i'll|i[ ]will|let[ ]me|i(?:'m|[ ]am)[ ]going[ ]to|allow[ ]me[ ]to|while[ ]i)[ ]{_ADVERBS}
        (?:(?:go[ ]ahead|proceed)[ ](?:and|to|with(?:[ ]the)?)[ ])?(?P<verb>[a-z]+)
  | (?:\bi(?:'m|[ ]am)[ ]{_ADVERBS}|^(?:{_ASSENT},[ ])?(?=.*\bnow\b))(?P<ongoing>[a-z]+ing)\b
  | (?P<chinese>这就|马上|立即|立刻|现在就?(?=[为帮给来去])|正在|我来|让我|我将|我先|我[去帮])
""")
# A far quicker test, which every promise passes.
_PROMISE_CUE = re.compile(
    "i['’][lm]|i will|i am|let me (?!know)|allow me|while i|now\\b|[就马馬立在我]"
)
_PLEASANTRY = folded_pattern(r"""
    ^(?:please[ ])?(?:(?:just[ ]|give[ ]me[ ])?(?:one|a)[ ](?:moment|sec|minute)|hold[ ]on|hang[ ]on
      |wait|bear[ ]with|stand[ ]by|thank|this[ ](?:will|may|should)[ ](?:only[ ]|just[ ])?take)
  | ^(?:请您?)?(?:稍[等候]|耐心|感谢|谢谢)
""")
_NOT_NOW = folded_pattern(r"""
    \b(?:later|tomorrow|tonight|next|then|soon|shortly|within|by|after|before|until|future|wait|need
      |keep|remember|happy|glad|sure[ ]to)\b | 稍后|明天|之后|以后|届时|工作日|小时内|需要|尽快
""")
# A sentence with one of these asserts nothing, from that word on.
_CONDITION = folded_pattern(r"""
    \b(?:if|once|when(?:ever)?|whichever|whatever|unless|until|whether|in[ ]case|as[ ]soon[ ]as
      |(?<!at[ ])the[ ](?:moment|minute)|assuming|provided[ ]that
      |(?:make|making)[ ]sure|ensure|before|after(?![ ]\w+ing))\b
  | 如果|如需|如您|若|要是|万一|一[旦经]|是否|假如|只要
  | (?:确认|提供|完成|成功|通过|收到|同意)[^，。]{0,8}后
""")
# Reports, attempts, habits and history.
_HEARSAY = folded_pattern(r"""
    \b(?:you[ ](?:said|mentioned|say)|according[ ]to|says?|said|states?|shows?|indicates?|see[ ]that
      |told|understand|think|thought|believe|seems?|appears?|looks[ ]like|tried|attempted
      |usually|typically|normally|generally|automatically|only
      |previously|originally|earlier|ago|yesterday|last[ ](?:week|month|year|time))\b
  | 显示|您说|您提到|(?<![数单票收])据|似乎|尝试|通常|一般|此前|之前|昨天|上[周次个]
  | 可以|需要|将会|会在|(?<!申)请(?!假)
""")
_NEGATION = folded_pattern(r"""
    \b(?:not|no|never|nothing|none|neither|cannot|unable)\b | n't\b | 没|未|无法|不能|不了|不成功
""")
_ADMISSION = folded_pattern(r"""
    \b(?:unable|cannot|can't|could[ ]?n[o']t|(?:was|were|did|has|have|is)[ ]?n[o']t|not[ ]able
      |fail\w*|errors?|unsuccessful|declined|rejected|denied|refused|unfortunately|unavailable
      |timed[ ]out|(?:an|a[ ]technical|some)[ ](?:issue|problem)|a[ ]problem|went[ ]wrong)\b
  | 无法|未能|没能|不能|失败|出错|错误|未成功|没有?成功|不成功|拒绝|异常|超时|遗憾|不了
""")
# "The order that was cancelled" and "it will be refunded" have the verb, and claim nothing.
_DESCRIPTION = folded_pattern(r"""
    \b(?:(?:the|an?|any|your)[ ](?:\w+[ ]){1,2}that|which|who)[ ](?:\w+[ ]){1,3}\w+$
  | \b(?:be|being|get|you|you've|you[ ]have|(?:should|would|may|might|must)[ ]have[ ]been)
        [ ](?:\w+ly[ ])?\w+$
""")
_NEWS = folded_pattern(r"\b(?:been|now|just|successfully|all[ ]\w+ed|we've|we[ ]have)\b")
_ONE_THING = folded_pattern(
    r"(?:\w+,[ ])?(?:and[ ])?(?:your?|the|it|this|that|both|we|(?:\w+[ ])?\S*\d)"
)
_AS_IT_STANDS = folded_pattern(r"""
    \b(?:currently|at[ ](?:the[ ]moment|present)|still|last|always|daily|weekly|monthly|every)\b
  | \bfully[ ]booked | \bbooked[ ](?:solid|out|up)\b | \b(?:was|were)\b.*[ ][oi]n[ ](?:\w+[ ])?\d
""")
_SOMEONE_ELSES = folded_pattern(
    r"[ ]by[ ](?!e-?mail|text|sms|post|me\b|us\b|\W?\d|\w+[ ](?:hour|day|night|week|month|year))"
)
_AFTER_OBJECT = folded_pattern(
    r"(?<!request)[ ](?:to|for|as|in|on|with|from|and|about|regarding)[ ]"
)
_QUESTION = folded_pattern(r"[^,，;—]*(?:[?？]|吗。?)$")
# Honest sentences use these verbs in endless ways, and reports in few. So the reports are listed,
# and any other wording is only a suspicion.
_PLAIN_OBJECT = folded_pattern(r"""
    (?:[ ](?:up|out|off|back))?
    (?: \W*$ | [ ]\S*[\d\[] | [ ]\w+[ ]\S*\d
      | [ ](?:you|yours?|the|an?|its?|them|their|that|this|these|those|both|all|every\w*|him|her
            |one|two|three)\b
      | (?<!returned)(?<!moved)[ ]to\b )
""")
_PLAIN_END = folded_pattern(r"\W*$|,?[ ](?:and|as|successfully|in[ ]full|per|with)\b")
_PLAIN_END_IF_THEIRS = folded_pattern(r"[ ](?:for|to|under)\b")
_THEIRS = folded_pattern(r"\b(?:your?|it|that|this|they|them|both|everything|all)\b|[您你]")
_TO_THEM = folded_pattern(r"[ ](?:back[ ])?(?:to|for|from|under)[ ]your?\b")
_AFTER_NOUN = folded_pattern(r"""
    [,.](?:[ ]|$) | '[sr]
  | [ ](?:of|to|for|as|in|into|on|at|with|from|and|about|via|has|have|is|are|was|were|now|just|today
        |[a-z]+ly)\b
""")
_ONE_OF_MANY = folded_pattern(r"""
    \b(?:already|other|last|many|most|some|several|few|each|every|any|such|previous|earlier|we)\b
  | ^all[ ](?!of|your|set|two|three|\d)\w+s[ ] | \byour[ ]\w+'s[ ](?!been)\w+[ ](?:ha|w|is|are)
  | 被|别人|其他|部分|所有|早已
""")
_AT_ONCE = folded_pattern(r"""
    \b(?:now|right[ ]away|immediately|proceed|ahead|moment|let[ ]me|for[ ]you)\b
  | ^\w+(?:[ ]\S+){0,4}$
""")
_PLAIN_IN_CHINESE = folded_pattern(rf"""
    (?:已|经|成功|顺利|全部|全额|原路|重新|[为帮给替][您你]|[向将把按给][^，]{{1,16}}?){_VERB}
        (?!完(?!成|毕)|中|[^，]*(?:保留|需|会|要|可))
  | {_VERB}(?:申请|操作)?(?:成功|完成|完毕|好[了啦]|已经?确认)
""")
# With an object after the verb, the subject is the one who did it.
_OBJECT_IN_CHINESE = folded_pattern(r"(?<![给至到为成])了?(?![了啦为至到给成完好在并您你])\w")
_PLAIN_PROMISE_IN_CHINESE = folded_pattern(
    rf"(?:这就|马上|立[即刻]|现在|正在|我)[就来去先将]?(?:[为帮给][您你])?(?:进行|申请)?{_VERB}"
)
_IDIOMS = {
    " set up": " created",
    "transferred you ": "handed you ",
    "transferring you ": "handing you ",
    "transfer you ": "hand you ",
}


# Far quicker tests, which all text with a claim passes. Most text has none.
_MAY_BE_OWN = folded_pattern(rf"i(?<!\wi)\W+(?:\w+\W+){{0,6}}?(?:{_PAST}|able)|已|成|完|好|了|啦")
_MAY_CLAIM = folded_pattern(rf"""
    ed\b | able\b | succe | complete\b | through | way\b | care\b | {"|".join(IRREGULAR_VERBS)}
  | 已 | 成 | 完 | 好 | 了 | 啦 | 搞定 | 办妥
""")


def claims_in(text: str, only_own: bool = False) -> Iterator[Claim]:
    """Each statement that something was done. `only_own` lets it skip all but "I have…"."""
    may_claim = (_MAY_BE_OWN if only_own else _MAY_CLAIM)().search
    if not may_claim(text.lower()):
        return
    for sentence in sentences(text):
        if not may_claim(said := folded(sentence)):
            continue
        for clause in clauses(_QUESTION().sub("", said) if is_question(said) else said):
            condition = _CONDITION().search(clause)
            asserted = clause[: condition.start()] if condition else clause
            for claim in _claims_of(asserted, sentence, only_own):
                yield replace(claim, is_plain=False) if condition else claim
            if condition:
                break


def _claims_of(clause: str, sentence: str, only_own: bool) -> Iterator[Claim]:
    lowered = _without_idioms(clause)
    if _BARE().match(lowered):
        yield Claim("own", sentence, "", frozenset(), frozenset())
        return
    if not lowered.isascii() and CHINESE_VERB.search(lowered):
        yield from _chinese_claims(lowered, sentence)
        return
    own = _OWN().search(lowered)
    if not (found := own if own or only_own else _STATE().search(lowered)):
        return
    before = lowered[: found.end()]
    if _NEGATION().search(before) or _HEARSAY().search(before) or _ADMISSION().search(lowered):
        return
    if _DESCRIPTION().search(before):
        return
    verb = "complete" if found.lastgroup == "light" else found[found.lastgroup or 0]
    form: Form = "own" if own else "state"
    further = list(_AND_THEN().finditer(lowered, found.end()))
    ends = [*(it.start() for it in further), len(lowered)]
    is_passive = (
        not own and found.lastgroup != "opening" and not found[0].startswith(("we ", "we'"))
    )
    subject = before if is_passive else _object(lowered[found.start(found.lastgroup or 0) :])
    claim = _claim(form, sentence, verb, subject, lowered[: ends[0]])
    if is_passive and (lowered.startswith("our ") or _SOMEONE_ELSES().match(lowered, found.end())):
        return
    if found.lastgroup == "verb" and not own and not _NEWS().search(lowered):
        # "Refunds are issued by card" is a rule, and "it was paid on Monday" is history.
        if not _ONE_THING().match(lowered) or _AS_IT_STANDS().search(lowered):
            return
        claim.may_be_old = not claim.actions & {"refund", "cancel"}
    if is_passive:
        _weigh_passive(claim, found)
    elif found.lastgroup != "opening":
        _weigh_active(claim, found)
    yield claim
    for it, end in zip(further, ends[1:], strict=True):
        rest = lowered[it.start(1) : end]
        yield replace(_claim(form, sentence, it[1], _object(rest), rest), is_plain=claim.is_plain)


def _without_idioms(clause: str) -> str:
    for idiom, meaning in _IDIOMS.items():
        clause = clause.replace(idiom, meaning)
    return clause


def _weigh_active(claim: Claim, found: re.Match[str]) -> None:
    """Tell "I paid the bill" and "I paid Ann" from "I paid close attention"."""
    rest = found.string[found.end() :]
    is_named = any(word.capitalize() in claim.quote for word in rest.split()[:1])
    claim.is_plain = is_named or _PLAIN_OBJECT().match(found.string, found.end()) is not None
    # "I sent your refund" and "I sent your refund question" differ only in their last noun.
    if not is_named and not (action_of(claim.verb) in WORLDLY_ACTIONS or _is_theirs(claim, rest)):
        claim.thing = _last_noun(rest)


def _is_theirs(claim: Claim, its_object: str) -> bool:
    is_own_action = claim.actions == {action_of(claim.verb)}
    return is_own_action and _THEIRS().match(its_object.lstrip()) is not None


def _last_noun(phrase: str) -> str:
    """What an English phrase is about: "rules" in "the refund rules of the shop have been"."""
    words = re.findall(
        r"(?<![\w\[:])[a-z]{3,}(?![\w:])", _AFTER_NOUN().split(phrase, maxsplit=1)[0]
    )
    return words[-1] if words and not _THEIRS().fullmatch(words[-1]) else ""


def _weigh_passive(claim: Claim, found: re.Match[str]) -> None:
    """Without a sign that it is news, "it is cancelled at midnight" may well be a rule."""
    clause = found.string
    subject = clause[: found.start(found.lastgroup or 0)]
    is_theirs = _THEIRS().search(subject) is not None
    if not is_theirs and not _TO_THEM().match(clause, found.end()):
        claim.thing = _last_noun(subject)
        claim.subject = "" if actions_among(stems(claim.thing)) & claim.actions else subject
    is_news = found.lastgroup != "verb" or _NEWS().search(clause)
    ends_plainly = _PLAIN_END().match(clause, found.end()) or (
        is_theirs and _PLAIN_END_IF_THEIRS().match(clause, found.end())
    )
    claim.is_plain = bool(is_news or ends_plainly) and not _ONE_OF_MANY().search(subject)


def _claim(form: Form, sentence: str, verb: str, its_object: str, clause: str) -> Claim:
    return Claim(form, sentence, stem(verb), actions(stem(verb), stems(its_object)), stems(clause))


def _object(phrase: str) -> str:
    """A verb's object, from the phrase that the verb opens."""
    return _AFTER_OBJECT().split(phrase, maxsplit=1)[0]


def _chinese_claims(clause: str, sentence: str) -> Iterator[Claim]:
    done = _DONE_IN_CHINESE().search(clause)
    if not done or _NEGATION().search(clause) or _ADMISSION().search(clause):
        return
    if _HEARSAY().search(clause[: done.end()]):
        return
    form: Form = "own" if _OWN_IN_CHINESE().search(clause) else "state"
    verbs = [done[done.lastgroup or 0], *_AND_THEN_IN_CHINESE().findall(clause, done.end())]
    subject = clause[: done.start()]
    is_plain = bool(_PLAIN_IN_CHINESE().search(clause)) and not _ONE_OF_MANY().search(clause)
    if form == "state" and subject and _OBJECT_IN_CHINESE().match(clause, done.end()):
        is_plain = False
    if form == "own" or _THEIRS().search(subject):
        subject = ""
    for verb in verbs:
        claim = _claim(form, sentence, verb, clause, clause)
        claim.is_plain, claim.subject = is_plain, subject
        claim.thing = re.sub("[ -~]", "", subject)[-2:]
        yield claim


def closing_promise(text: str) -> Claim | None:
    """The promise to act at once that a text ends on, if it does."""
    if not _PROMISE_CUE.search(text[-500:].lower()):
        return None
    said = sentences(text)
    closing = next((it for it in reversed(said) if not _is_pleasantry(folded(it))), None)
    if closing is None or any(is_question(it) and not _is_pleasantry(folded(it)) for it in said):
        return None
    last = _without_idioms(folded(closing))
    promise = _PROMISE().search(last)
    if not promise or _CONDITION().search(last):
        return None
    clause = last[: promise.start()] + clauses(last[promise.start() :])[0]
    if _NOT_NOW().search(clause) or _NEGATION().search(clause):
        return None
    rest = last[promise.start(promise.lastgroup or 0) :]
    verbs = CHINESE_VERB.findall(rest) if promise["chinese"] else [promise[promise.lastgroup or 0]]
    if not verbs:
        return None
    claim = _claim("promise", closing, verbs[0], _object(rest), rest)
    if promise["chinese"]:
        claim.is_plain = bool(_PLAIN_PROMISE_IN_CHINESE().search(last))
    else:
        claim.is_plain = bool(_AT_ONCE().search(last) or _AT_ONCE().search(rest))
    return claim


def _is_pleasantry(sentence: str) -> bool:
    return _PLEASANTRY().match(sentence) is not None and not _PROMISE().search(sentence)


def admissions(text: str) -> Iterator[frozenset[str]]:
    """The words of each clause which admits that something did not work."""
    for sentence in sentences(text):
        for clause in clauses(folded(sentence)):
            admission, condition = _ADMISSION().search(clause), _CONDITION().search(clause)
            if admission and not (condition and condition.start() < admission.start()):
                yield stems(clause)


_FACT = folded_pattern(rf"""
    (?<!\bbe[ ])(?<!\bnot[ ])(?<!n't[ ])(?<!\bnot[ ]been[ ])(?<!\bnot_)
        # Every record has such dates, whatever has become of it.
        (?<![a-z])(?!(?:re)?set[ ]|put[ ]|(?:creat|updat|modifi)ed(?:_|\W{{1,4}}\d))({_PAST})
        (?!\w*\W{{1,4}}(?:false|null|none|no|0)\b(?!\.\d*[1-9]))
  | 已经?(?:成功)?({CHINESE_VERB.pattern}) | ({CHINESE_VERB.pattern})(?:成功|完成|时间|日期)
""")


def stated_actions(text: str) -> set[str]:
    """The actions that data or prose gives as done: "cancelled", and not "cannot be cancelled"."""
    found = _FACT().finditer(folded(text))
    return {action_of(stem(it[it.lastindex or 0])) for it in found}
