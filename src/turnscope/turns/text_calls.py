"""Reads the tool calls that a model wrote as text or code, because its prompt told it to.

A reply counts only in a form that the prompt shows, so an answer that quotes code or JSON is none.
"""

import builtins
import keyword
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnscope.faults.printed_values import read_printed
from turnscope.faults.returned_errors import returned_fault
from turnscope.lazy import lazy_regex
from turnscope.records import Fault, Json, Message, ModelSpan, ToolCall
from turnscope.records.json_text import decode_or_keep

# The step of code that calls no tool.
INTERPRETER = "python_interpreter"
_MAX_CALLS = 64
_MAX_ARGUMENT_CHARS = 20_000
_PROMPT_MESSAGES = 3  # how far into the input the instructions may be

_ACTION = lazy_regex(
    r"^[ *]*Action ?\d*:[ *`]*(?P<name>[\w.-][\w .-]{0,80}?)[ *`]*\n\s{0,20}"
    r"[ *]*Action ?\d* ?Input ?\d*:[ *]*(?P<input>.*?)(?=\n[ *]*Observation|\Z)",
    re.MULTILINE | re.DOTALL,
)
_ACTION_ON_ONE_LINE = lazy_regex(
    r"^Action ?\d*: *(?P<name>[\w.-]{1,80})(?:\[(?P<input>.*)\]|: *(?P<after>.+)|(?P<list>\(.*\)))",
    re.MULTILINE,
)
_JSON_START = lazy_regex(r"(?:\A|Action:|<tool_call>|```(?:json)?)\s{0,20}(?=\{)")
_NAME_KEYS = ("tool", "tool_name", "action", "name")
_ARGUMENT_KEYS = ("action_input", "tool_input", "tool_args", "arguments", "args", "parameters")
_CODE = lazy_regex(r"(<code>|```py(?:thon)?\n)(.*?)(?:</code>|```|\Z)", re.DOTALL)
_TEXT_IN_CODE = lazy_regex(
    r"""#.*|\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?"""
)
_CALLED = lazy_regex(r"(?<![\w.])([A-Za-z_]\w*+)\(")
_LITERAL = r"(?:'[^'\\]*+'|\"[^\"\\]*+\"|-?[\d.]++|True|False|None)"
_LITERALS = lazy_regex(rf"\((?:\s*+(?:\w++\s*+=\s*+)?{_LITERAL}\s*+,?)*+\s*+\)")
_PYTHONS_OWN = frozenset({*dir(builtins), *dir(math), *keyword.kwlist})
_NO_TOOL = frozenset({"final answer", "finish", "answer", "none", "n/a"})
_REFUSAL = lazy_regex(
    r"(?i)error|exception|unknown|invalid|no such|(?:not|n't) (?:a valid|found|defined|exist)"
)
_HEADINGS = lazy_regex(r"\A(?:\s*(?:Call id: .*|Observation ?\d*:|Execution logs:|<\w+>))+\s*")
_SIGNS_OF_A_CALL = ("Action", "<tool_call>", "<code>", "```")


class _Context(NamedTuple):
    prompt: str
    messages: Sequence[Message]


def asked_for(span: ModelSpan, messages: Sequence[Message]) -> Sequence[ToolCall]:
    """The calls in a model's reply to `messages`, in whichever way it asked for them."""
    if not span.output:
        return ()
    reply = span.output[0]
    return reply.tool_calls or (() if span.tools else calls_in_text(reply.content, messages))


def calls_in_text(text: str, messages: Sequence[Message]) -> Sequence[ToolCall]:
    """The calls that `text` makes, as a reply in the conversation that `messages` begins."""
    if not (any(sign in text for sign in _SIGNS_OF_A_CALL) or text.lstrip().startswith("{")):
        return ()
    opening = messages[:_PROMPT_MESSAGES]
    prompt = "\n".join(it.content for it in opening if it.role in ("system", "user"))
    for read in _READERS:
        if calls := read(text, _Context(prompt, messages)):
            return [call for call in calls[:_MAX_CALLS] if call.name.lower() not in _NO_TOOL]
    return ()


def observed(
    asks: Sequence[ToolCall], fresh: Sequence[Message]
) -> tuple[list[ToolCall], list[Message | None]]:
    """Calls that were asked for in text, with their results from what the model was sent next.

    A prompt may list its tools anywhere, so a name is unknown only if the result bears that out.
    """
    told = [message for message in fresh if message.role in ("user", "tool")]
    text = "\n".join(message.content for message in told)
    is_refused = any(ask.fault for ask in asks) and bool(_REFUSAL.search(text))
    asks = [ask if is_refused else replace(ask, fault=None) for ask in asks]
    # Code has one output for all of its calls, which is taken as the last one's.
    return asks, [*[None] * (len(asks) - len(told)), *map(_judged, told[: len(asks)])]


def _judged(result: Message) -> Message:
    """An error in a result stands behind the headings that the loop gave it."""
    fault = result.fault or returned_fault(_HEADINGS.sub("", result.content, count=1))
    return result if fault is result.fault else replace(result, fault=fault)


def _actions(text: str, context: _Context) -> list[ToolCall]:
    """ReAct, as `Action: name` and `Action Input: …`, or as `Action: name[…]`."""
    if "Action" not in context.prompt or "Observation" not in context.prompt:
        return []
    match = _ACTION.search(text) or _ACTION_ON_ONE_LINE.search(text)
    if match is None or "Final Answer:" in text:
        return []
    given = (match[match.lastgroup or "input"] or "").strip().strip("`").removeprefix("json")
    arguments = decode_or_keep(given)
    if arguments is given and given.startswith(("{", "(")):
        arguments = read_printed(given)
    return [_call(match["name"], arguments, context.prompt)]


def _json_objects(text: str, context: _Context) -> list[ToolCall]:
    """An object with a tool's name and its arguments, under keys that the prompt gives."""
    prompt, calls = context.prompt, []
    if "{" not in text:
        return []
    for start in list(_JSON_START.finditer(text))[:_MAX_CALLS]:
        body = text[start.end() : start.end() + _MAX_ARGUMENT_CHARS]
        body = body.partition("</tool_call>")[0].partition("\n```")[0]
        fields = decode_or_keep(body[: body.rfind("}") + 1])
        if not isinstance(fields, dict):
            continue
        name_key = next((key for key in _NAME_KEYS if isinstance(fields.get(key), str)), "")
        key = next((key for key in _ARGUMENT_KEYS if key in fields), "")
        # `name` with `arguments` could as well be the answer to a question.
        says_tool = any(it in start[0] + name_key + key for it in ("tool", "Action", "action_"))
        if name_key and key and says_tool and name_key in prompt and key in prompt:
            calls.append(_call(fields[name_key], fields[key], prompt))
    # Last, since a prompt is long and few replies get this far.
    return calls if calls and re.search(r"(?i)\btools?\b", prompt) else []


def _code(text: str, context: _Context) -> list[ToolCall]:
    """Python that calls the functions which the prompt defines, and ends on `final_answer`."""
    prompt = context.prompt
    if "final_answer" not in prompt:
        return []
    blocks = [code for mark, code in _CODE.findall(text) if mark[:5] in prompt]
    if not blocks:
        return []
    code = "\n".join(blocks)
    bare = _TEXT_IN_CODE.sub(lambda found: " " * len(found[0]), code)
    calls: list[ToolCall] = []
    for found in _CALLED.finditer(bare):
        name = found[1]
        if name in _PYTHONS_OWN or len(calls) == _MAX_CALLS:
            continue
        signature = re.search(rf"\bdef {name}\(\s*(\w*)", prompt)
        if signature or not _is_defined(name, bare, context.messages):
            literals = _LITERALS.match(code, found.end() - 1)
            arguments = literals and _keywords(literals[0], signature[1] if signature else "")
            calls.append(_call(name, arguments, prompt))
    if any(call.name == "final_answer" for call in calls):  # no result will follow
        return [call for call in calls if not call.fault]
    return calls or [ToolCall(INTERPRETER, {"code": code.strip()})]


def _is_defined(name: str, code: str, messages: Sequence[Message]) -> bool:
    """Whether this code or earlier code has `name` anywhere but in a call, as to define it."""
    elsewhere = re.compile(rf"(?:def|class) {name}\b|\b{name}\b(?!\()|import \*")
    if elsewhere.search(code):
        return True
    earlier = (it.content for it in messages if it.role == "assistant" and name in it.content)
    return any(elsewhere.search(block) for it in earlier for _, block in _CODE.findall(it))


def _keywords(literals: str, first_parameter: str) -> Json:
    values = read_printed(literals)
    if isinstance(values, list):
        if len(values) > 1 or (values and not first_parameter):
            return values
        return {first_parameter: values[0]} if values else {}
    return values


def _call(name: str, arguments: Json, prompt: str) -> ToolCall:
    is_offered = name.lower() in prompt.lower()
    fault = None if is_offered else Fault("unknown_tool", f"Unknown tool: {name}")
    return ToolCall(name, arguments, None, fault)


_READERS: tuple[Callable[[str, _Context], list[ToolCall]], ...] = (_actions, _json_objects, _code)
