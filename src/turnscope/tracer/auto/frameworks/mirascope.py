"""Mirascope, which sends a tool's exception to the model as bare text. The loop is the user's."""

import sys
from typing import Any

from turnscope.records.json_text import decode_or_keep
from turnscope.tracer.auto.adapters import Adapter
from turnscope.tracer.auto.framework_calls import ToolStart, tools
from turnscope.tracer.wrapping.substitutes import Supply

_METHODS = "Tool.execute AsyncTool.execute ContextTool.execute AsyncContextTool.execute"


def _tool(tool: Any, given: dict[str, Any]) -> ToolStart:
    asked = given["tool_call"]
    return ToolStart(tool.name, decode_or_keep(asked.args), asked.id)


def _result(output: Any) -> object:
    return getattr(output.error, "tool_exception", output.error) or output.result


def _output(supply: Supply, tool: Any, given: dict[str, Any]) -> object:
    llm = sys.modules["mirascope.llm"]
    try:
        result, failure = supply(), None
    except Exception as error:
        result, failure = str(error), llm.ToolExecutionError(error)
    return llm.ToolOutput(id=given["tool_call"].id, name=tool.name, result=result, error=failure)


ADAPTER = Adapter(
    "mirascope", tools("mirascope.llm.tools.tools", _METHODS, _tool, _result, _output)
)
