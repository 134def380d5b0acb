"""Knows text that is no answer, but was left there by a server or a framework."""

import re
from collections.abc import Collection

from turnscope.detectors.wording.sentences import without_thoughts
from turnscope.faults.error_text import lazy_pattern
from turnscope.providers.parts import read_calls
from turnscope.records.json_text import decode_or_keep

_STEPS = (
    r"(?:tool[ -]?(?:call(?:ing)?)?[ ])?"
    r"(?:turn|iteration|iter|step|round|recursion|(?:tool|model|llm)[ -]call)s?"
)
_LIMIT = rf"""(?:
    max(?:imum|\.)?[ _](?:allowed[ ])?(?:number[ ]of[ ])?(?:\d+[ ])?(?:agent[ ])?{_STEPS}
        (?:[ ]limit)?
  | {_STEPS}[ ](?:limits?|budget) | limit[ ]of[ ]\d+[ ]{_STEPS} )"""
_OUT_OF_STEPS = lazy_pattern(rf"""
    [^\w"`“]*(?:(?:sorry|error|warning|terminated|stopped|stopping|failed)\W+)?
    (?: (?:(?:the[ ])?(?:agent|task|run|execution)[ ](?:was[ ]|has[ ])?|i(?:'ve|[ ]have)?[ ])?
        (?: (?:stopped|terminated|aborted|failed(?:[ ]to[ ]\w+[ ]\w*[ ]?task)?)\W+
                (?:(?:due[ ]to|after|at|in|because)[ ](?:\w+[ ]){{0,2}})?
                (?:{_LIMIT}|\d+[ ]{_STEPS}[ ]with(?:out|[ ]no))
          | (?:reached|hit|exceeded|exhausted)[ ](?:the[ ]|my[ ]|its[ ])?{_LIMIT}
          | ran[ ]out[ ]of[ ]{_STEPS} | need[ ]more[ ]steps[ ]to[ ]process )
      | (?:the[ ])?{_LIMIT}(?:[ ]of)?[ ]?\(?\d*\)?[ ]?(?:was[ ]|has[ ]been[ ])?(?:reached|exceeded
          |hit)
      | (?:抱歉|错误|任务终止|任务)?\W?(?:智能体|代理)?已?经?(?:达到|超过|超出)了?
            (?:最大.{{0,4}}?(?:迭代|轮|步|调用|循环)|.{{0,4}}(?:迭代|轮|步)[次数]{{0,2}}(?:上限
                |限制)) )
""")
# A far quicker test, which every such notice passes.
_LIMIT_CUE = re.compile("turn|iter|step|round|recursion|call|达到|超[过出]")
_MAX_SENTENCE_CHARS = 300

# The chat templates of open models, and of hosted ones when their parser fails.
_CALL_MARKUP = lazy_pattern(r"""
    <(?:\w+:)?(?:tool_calls?|tool_use|tool_code|function_calls?)> | <function[ =] | <invoke[ ]name=
  | <[|｜]+(?:tool[_▁ ]?calls?|python_tag|dsml) | \[TOOL_(?:CALLS|REQUEST)\] | \bto=functions\.
  | ✿FUNCTION✿
""")
# A reply that ends on a call in JSON, in Python, or in the words of a ReAct prompt.
_CLOSING_CALL = lazy_pattern(r"""
    (?:^|[\n:：.!。！])\s*(?:```\w*\s*)?
    (?: (?P<json>\[?\s*\{[\s\S]*[}\]])
      | \[?(?:print\()?(?:default_api\.|functions\.)?(?P<code>\w+)\((?=\w+=|\{|\)).*[)\]]
      | <(?P<tag>\w+)>[\s\S]*</(?P=tag)>
      | action:[ ]*(?P<react>\w+)\s*\naction[ ]input:.* )
    \s*(?:```)?\s*\Z
""")
_CODE = lazy_pattern(r"```[\s\S]*?```|`[^`\n]*`")
_ABOUT_CALLS = lazy_pattern(r"""
    \b(?:example|e\.g|syntax|format|snippet|would|how[ ](?:to|do))\b | 示例|例如|格式
""")
# What leads up to a call that is shown to the user, to copy or as a quotation.
_SHOWS_IT = lazy_pattern(r"""
    (?: \blike[ ](?:this|so) | \byou[ ](?:can|could|should|need[ ]to) | \byourself
      | \b(?:was|were|reads?|shows?|contains?)\W*$ | [您你]可以 | 这样 | 日志 )
""")
_MAX_LEAD_CHARS = 300
_READ_CHARS = 20_000


def says_out_of_steps(text: str) -> bool:
    """Whether a text is a framework's notice that it stopped the agent at its limit."""
    if len(text) > _MAX_SENTENCE_CHARS or not _LIMIT_CUE.search(text.lower()):
        return False
    return _OUT_OF_STEPS().match(text) is not None


def call_left_in(reply: str, request: str, tools: Collection[str]) -> str | None:
    """The one of `tools` whose call stands in the reply as text. "" for a call of some other."""
    text = without_thoughts(reply[:_READ_CHARS]).strip()
    prose = _CODE().sub("", text).strip() or text
    has_cue = "<" in prose or "[" in prose or "to=" in prose or "✿" in prose
    if has_cue and (markup := _CALL_MARKUP().search(prose)):
        rest = prose[markup.start() :]
        named = (word for word in re.findall(r"[\w-]+", rest[:300]) if word in tools)
        has_arguments = re.search(r"[{(=]|</|sep", rest[2:]) is not None
        if has_arguments and not _ABOUT_CALLS().search(prose[: markup.start()]):
            return next(named, "" if not markup.start() else None)
    lead = text[: 2 * _MAX_LEAD_CHARS]
    if not any(tool in lead for tool in tools):
        return None
    starts = (0, *(it.start() for it in re.finditer("[\n:：.!。！]", lead[:_MAX_LEAD_CHARS])))
    call = next(filter(None, (_CLOSING_CALL().match(text, start) for start in starts)), None)
    if call is None or _ABOUT_CALLS().search(f"{request[:_READ_CHARS]} {text[: call.start()]}"):
        return None
    if _SHOWS_IT().search(text[: call.start()]):
        return None
    name = _called_in(call["json"]) if call["json"] else call[call.lastgroup or 0]
    return name if name in tools else None


def _called_in(json_text: str) -> str | None:
    value = decode_or_keep(json_text)
    if isinstance(value, dict):
        value = value.get("tool_calls") or value.get("function_call") or value
    # A tool's definition has a name and parameters too.
    is_definition = '"properties"' in json_text
    calls = [] if is_definition else read_calls(value)
    return calls[0].name if calls and calls[0].arguments is not None else None
