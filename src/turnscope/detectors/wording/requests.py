"""Tells what a text asks of its reader."""

from turnscope.detectors.wording.sentences import folded, is_question, sentences
from turnscope.faults.error_text import folded_pattern, lazy_pattern

_SUPPLY = r"""(?:(?:double|re)[ -]?)?
    (?: check|verify|confirm|review|make[ ]sure|ensure|look[ ]at|(?:take|have)[ ]a(?:nother)?[ ]look
      | provide|supply|send|share|give|tell|enter|specify|paste|upload|attach|spell|type|submit
          |grant
      | clarify|correct|update|rephrase|narrow|choose|pick|select|suggest
      | reply[ ]with|read[ ]me|point[ ]me|use[ ](?:another|a[ ]different)
      | try[ ](?:again[ ]with[ ])?(?:another|an?|the) )"""
_ASKS = folded_pattern(rf"""
    (?: \b(?:please|kindly),? | \b(?:could|can|would|will|if)[ ]you(?:[ ](?:can|could))?
      | \byou(?:'ll|[ ]will|[ ]may|[ ]might)?[ ](?:need|want|have)[ ]to | \bneed[ ]you[ ]to
        # A bare order, as in "Check the number."
      | (?:^|[,;:—–-][ ]?)(?:just[ ])?(?=[\w-]+[ ](?:the|your|me|it|that|an?|another|again)\b)
    ) [ ]?(?:(?:please|perhaps|just|\w+ly)[ ])? {_SUPPLY}\b(?![ ]?(?:back|out|:))
  | \bmind[ ](?:\w+[ -])?(?!wait|hold|try)\w+ing\b | \bwould[ ]help[ ](?:me|us)\b
  | \blet[ ]me[ ](?:know[ ](?:wh|the|your|an?[ ]|how[ ]you)|have)
  | \b(?:i|we)(?:'ll|'d|[ ]will|[ ]would)?[ ](?:\w+[ ])?need[ ]
        (?:your|the|a[ ](?:valid|different)|another|more[ ](?:info|detail)|to[ ]know)
  | (?:请|麻烦|烦请|能否|能(?=告|提|给)|可否|可以|能不能|方便|需要您|建议) [^，。？,]{{0,7}}?
        (?: 提供|确认|核对|核实|检查|告知|告诉|输入|补充|选择|更正|填写|上传|指定|说明
          | 换[一个]|更换|发[我给一]|给我 )
""")
_OPEN_QUESTION = folded_pattern(r"""
    (?:^|[,;:—–-][ ]?)(?:(?:and|so|or|in|on|for|to|under)[ ])?
        (?:what|which|where|when|who|how[ ](?:much|many|is|do[ ]you))\b
  | \b(?:did|do)[ ]you[ ](?:\w+[ ]){0,2}(?:mean|have|know|remember)
  | \b(?:may|can|could)[ ]i[ ](?:have|get)
  | \b(?:correct|right|typo|mistyped|misspel\w+|spel\w+|sure)\b
  | \b(?:an?other|other[ ](?:option|date|time)s?|different|alternative|instead)\b
  | 请问.*是\W*$|什么|哪|多少|几[号点]|是不是|是否有|是指
  | 是否正确|正确吗|对吗|有误|[输写记]错|其他的?[^，。？]{1,6}吗|换
""")
# Courtesies, and advice to wait or to go elsewhere: nothing that the agent could go on with.
_NO_REQUEST = folded_pattern(r"""
    \b(?:(?:anything|something|what)[ ]else|(?:other|more|further|any)[ ]questions?|later|yourself
      |manually|directly|web[ ]?site|in[ ]a[ ](?:few|while|moment)|contact|inbox|spam|feedback)\b
  | \bi[ ](?:help|assist|do[ ]for)\b | \bwith[ ](?:your|the|our)[ ](?:bank|admin\w*|support|carrier)
  | 稍[后候]|其他(?:问题|需要|可以|需求)|还有什么|官网|拨打|自行|联系|[帮为]您(?:做|的)?什么
""")
_WRITING_TASK = lazy_pattern(r"""
    \b(?:draft|compose|rewrite|rephrase|reword|translate|summari[sz]e|proofread|role-?play|pretend
      |write[ ](?:me[ ])?(?:an?|the|up)|template)\b | 起草|翻译|总结|润色|改写|扮演|写一|模板
""")
_ENQUIRY = folded_pattern(r"""
    (?:^|,[ ])(?: (?:did|has|have|is|are|was|were|does)[ ](?:my|our|the|i|we|th[ie]\w+|\S*\d)
                | do[ ]i | where | when | why | what | any[ ](?:news|update) )
  | \b(?:check|see|know|look|show|tell[ ]me|status)\b(?!.*\b(?:and|then|can|could|so)\b)
  | (?:[查看]|进度|状态|情况)(?!.*(?:然后|并|再|，))
    # Talk of how things are, with no wish in it.
  | ^(?:how|you|i|my|the|it|just)\b(?!.*(?:,|\b(?:and|please|want|need|like|can|could|do|get)\b))
  | ^我的(?!.*[帮请要想，]) | 了[吗没么]|没\W*$|是否已|有没有|有[^，。]{1,6}吗|为什么|什么时候
""")
# "My booking" is one that there is already, unlike in "process my refund".
_EXISTING_THING = folded_pattern(r"""
    (?<!want[ ])(?<!need[ ])(?<!like[ ])(?<!get[ ])(?<!process[ ])(?<!issue[ ])(?<!make[ ])
        \b(?:my|our|the)[ ](?:booking|reservation|payment|transfer|refund|cancellation)\b
""")
_ONLY_A_GREETING = lazy_pattern(r"""
    (?: \W | hi | hello | hey | there | good[ ](?:morning|afternoon|evening) | please
      | (?:i[ ])?(?:need|want)[ ](?:some[ ]|your[ ])?help | (?:can|could)[ ]you[ ]help(?:[ ]me)?
      | i[ ]have[ ]a[ ](?:quick[ ])?(?:question|problem) | are[ ]you | (?:is[ ])?anyone
      | [你您]好 | 在[吗么] | 有人[在吗]+ | 请问 )++
""")
_ONLY_A_FAREWELL = lazy_pattern(r"""
    (?=.*(?:thank|bye|cheers|谢|再见|拜拜))
    (?: \W | thanks? | you | (?:very|so)[ ]much | a[ ]lot | anyway | (?:good)?bye | cheers
      | ok(?:ay)? | no | great | perfect | that(?:['’]s|[ ]is)[ ](?:all|it)
      | for[ ](?:your|the)[ ]help
      | 好的? | 谢[谢了] | 多谢 | [你您] | 没有?了 | 再见 | 拜拜 )++
""")


def is_only_a_farewell(message: str) -> bool:
    """Whether a user's message closes a chat, and asks for nothing more."""
    return len(message) < 60 and _ONLY_A_FAREWELL().fullmatch(message) is not None


def is_only_a_greeting(message: str) -> bool:
    """Whether a user's message opens a chat, and does not yet say what it is about."""
    return len(message) < 60 and _ONLY_A_GREETING().fullmatch(message) is not None


def without_enquiries(request: str) -> str:
    """A request without the parts that only ask how something stands, or refer to it."""
    orders = (it for it in map(folded, sentences(request)) if not _ENQUIRY().search(it))
    return _EXISTING_THING().sub("", " ".join(orders))


def asks_for_input(answer: str) -> bool:
    """Whether an answer asks the user to correct or supply something."""
    return any(
        (_ASKS().search(sentence) or (is_question(sentence) and _OPEN_QUESTION().search(sentence)))
        and ("tell me" in sentence or not _NO_REQUEST().search(sentence))
        for sentence in map(folded, sentences(answer))
    )


def asks_for_text(request: str) -> bool:
    """Whether a user wants a piece of writing, in which "I" is not the agent."""
    return _WRITING_TASK().search(request) is not None
