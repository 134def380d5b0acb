"""Tells a shell's errors from its ordinary work.

Most non-zero exits are the answer that the agent wanted: a test fails, its own script raises, a
search finds nothing. The call erred only if the command could not do its job.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from turnscope.faults.error_text import lazy_pattern
from turnscope.records import Fault, Json
from turnscope.records.json_text import decode_or_keep

_END_CHARS = 2_000  # a wrapper and a complaint are at the start of the output, or at its end
_SHELL_NAME = re.compile(
    r"(?<![a-z])(?:bash|shell|sh|zsh|terminal|powershell|cmd|commands?|exec|pytest)(?![a-z])"
    r"|run_?tests?|终端|命令"
)
_WRAPPER_CHARS = 300
# A bare "exit 1" is a line of a script, unless it stands in brackets or has a colon.
_CODE_LABEL = r"""(?: exit(?:ed)?(?:[ ]with)?[ _]?(?:code|status) | exited(?:[ ]with)?
    | exit(?=[:=])
    | (?<=[\[(])exit | return[ _]?code | \brc | 退出码 | 退出状态 | 返回码 )"""
_EXIT_CODE = lazy_pattern(rf"{_CODE_LABEL}[\"']?[ :=>：]{{1,3}}(-?\d{{1,3}})\b")
_OPENS_WITH_CODE = lazy_pattern(r"<returncode>|exit[ ]code:?[ ]-?\d+\s*\n|chunk[ ]id:[ ]")
_TEST_REPORT = lazy_pattern(r"""(?m:
    \b\d+[ ](?:tests?[ ])?(?:failed|passed|failing|passing)\b | ^ran[ ]\d+[ ]tests?
  | (?-i:^(?:---[ ])?FAIL(?:ED)?\b) | ^test[ ]result: | ^tests[ ]run: | \bAssertionError\b
  | \b\d+[ ]examples?,[ ]\d+[ ]failures? | test[ ]session[ ]starts | 测试(?:失败|未通过) )""")
_TIMED_OUT = lazy_pattern(r"""
    \b(?:command|process|execution|shell|bash|script)\b[^\n]{0,200}?\btimed[ ]out
  | timed[ ]out(?:[ ]and[ ](?:has[ ]been|was)[ ]killed|:[ ]bash) | (?m:^\W*timed[ ]out[ ]after)
  | \bkilled\b.{0,40}\btime(?:d[ ])?out | \btimed_?out:[ ]true | (?:命令|执行)超时
""")
_MISSING_COMMAND = lazy_pattern(r"""(?m:
    command[ ]not[ ]found:[ ]([\w./+-]+)
  | ([\w./+-]+)(?::[ ]|：)(?:command[ ]not[ ]found|未找到命令)
  | sh:[ ](?:\d+:[ ])?([\w./+-]+):[ ]not[ ]found$ | '([^'\n]+)'[ ]is[ ]not[ ]recognized[ ]as
  | '([^'\n]+)'[ ]不是内部或外部命令 | python[\d.]*:[ ]no[ ]module[ ]named[ ]([\w.]+) )""")
# A program says that it could not do as it was told. For these four, a missing file is an answer.
_COMPLAINT = lazy_pattern(r"""(?m:
    ^(?!(?:ls|find|[ef]?grep|rm):.*no[ ]such[ ]file)(?-i:[a-z/.][\w./+-]*):[ ][^\n]{0,200}?
        (?: no[ ]such[ ]file | permission[ ]denied | can(?:not|'t|[ ]not)[ ] | could[ ]not[ ]
          | (?:unrecognized|invalid|unknown|illegal)[ ](?:option|argument|command)
          | syntax[ ]error[ ]near | unexpected[ ]eof | unterminated | no[ ]space[ ]left
          | connection[ ]refused | failed[ ]to[ ] | is[ ]a[ ]directory | not[ ]permitted ).*
  | ^(?-i:fatal|E):[ ][^ ].* )""")
_CAUSES = {
    126: "the command could not be run",
    127: "command not found",
    137: "the command was killed",
}
_TIMEOUT_CODE = 124  # of coreutils' `timeout`


def is_shell(name: str, arguments: Json, result: Json) -> bool:
    """Whether a call ran a command line, by the tool's name or by the shape of the call."""
    if _has_shell_name(name) or (isinstance(result, str) and _OPENS_WITH_CODE().match(result)):
        return True
    has_command = isinstance(arguments, dict) and ("command" in arguments or "cmd" in arguments)
    return has_command and _exit_code(_output(result)) is not None


@lru_cache(maxsize=4096)
def _has_shell_name(name: str) -> bool:
    return _SHELL_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None


def shell_fault(result: Json, general: Fault | None) -> Fault | None:
    """The fault of a shell call. `general` is what the rules for any tool made of it."""
    if general and general.kind != "tool_error" and not general.inferred and general.type:
        return general  # it was cancelled or timed out, or was called wrongly
    output = _output(result or (general and general.message))
    code = _exit_code(output)
    is_test = _TEST_REPORT().search(output) is not None
    inferred = general is None or general.inferred
    if code == _TIMEOUT_CODE or (_TIMED_OUT().search(output) and _may_have_failed(code, output)):
        return Fault("timeout", "the command timed out", inferred=inferred)
    if code == 0 or (is_test and code not in _CAUSES):
        return None
    missing = _MISSING_COMMAND().search(output)
    if missing and _may_have_failed(code, output):
        cause = f"command not found: {missing[missing.lastindex or 0]}"
    elif code is None:
        is_own_script = "Traceback (most recent" in output and not (general and general.type)
        return None if is_own_script else general
    elif "Traceback (most recent" not in output and (complaint := _COMPLAINT().search(output)):
        cause = complaint[0]
    elif code in _CAUSES:
        cause = _CAUSES[code]
    else:
        return None
    return Fault("tool_error", cause, inferred=inferred)


def _exit_code(output: str) -> int | None:
    """The code that the wrapper gives. One in the middle of the output is the program's text."""
    last = _EXIT_CODE().findall(output[-_WRAPPER_CHARS:])[-1:]
    first = _EXIT_CODE().findall(output[:_WRAPPER_CHARS])[:1]
    codes = first or last
    return int(codes[0]) if codes else None


def _may_have_failed(code: int | None, output: str) -> bool:
    """With no exit code, a long output that mentions trouble is a file or a log."""
    if code is None:
        return output.strip().count("\n") < 4 or output.startswith("The last command")
    return code < 0 or code > 2 or (code != 0 and not _TEST_REPORT().search(output))


def _output(result: Json) -> str:
    """A result as lines of text, whatever it was wrapped in."""
    if isinstance(result, str) and result.startswith(("{", "[")):
        result = decode_or_keep(result)
    text = "\n".join(_lines(result, 0))
    if len(text) > 2 * _END_CHARS:
        text = f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"
    return re.sub(r"</?(?:output|stdout|stderr|error)>|(?im:^(?:stderr|output): )", "\n", text)


def _lines(value: Json, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict) and depth < 4:
        # Numbers and flags go first, so that the real exit code is found before one in the output.
        yield from (f"{key}: {part}" for key, part in value.items() if isinstance(part, int))
        for part in sorted(value.values(), key=lambda part: isinstance(part, str)):
            yield from _lines(part, depth + 1)
    elif isinstance(value, list | tuple) and depth < 4:
        for part in value[:20]:
            yield from _lines(part, depth + 1)
