"""Tells whether a span is an agent's run, a model call, a tool call, or none of them."""

from typing import Literal, TypeAlias

from turnscope.otlp.ingest.dialects import is_helper
from turnscope.otlp.ingest.values import Attributes, Names, label, mapping
from turnscope.otlp.ingest.wire import WireSpan

Kind: TypeAlias = Literal["agent", "model", "tool", "other"]


def _table(agent: str = "", model: str = "", tool: str = "", other: str = "") -> dict[str, Kind]:
    rows: list[tuple[Kind, str]] = [
        ("agent", agent),
        ("model", model),
        ("tool", tool),
        ("other", other),
    ]
    return {word: kind for kind, words in rows for word in words.split()}


# The attribute in which each dialect declares a span's kind. The first that says so decides.
_DECLARED = {
    "gen_ai.operation.name": _table(
        agent="invoke_agent invoke_workflow",
        model="chat generate_content text_completion",
        tool="execute_tool",
        other="create_agent embeddings retrieval agent_step execute_task execute_event_loop_cycle",
    ),
    "openinference.span.kind": _table(
        agent="agent",
        model="llm",
        tool="tool",
        other="chain embedding retriever reranker guardrail evaluator prompt",
    ),
    "traceloop.span.kind": _table(agent="agent workflow", tool="tool"),
    "langfuse.observation.type": _table(agent="agent", model="generation", tool="tool"),
    "gen_ai.span.kind": _table(agent="agent", model="llm", tool="tool"),
    "llm.request.type": _table(model="chat completion response", other="embedding rerank"),
    "mlflow.spanType": _table(agent="agent", model="llm chat_model", tool="tool"),
    "mcp.method.name": _table(tool="tools/call"),
}
# The conventions begin a span's name with its operation. "chat" is too common a word to go by.
_NAMED = _table(agent="invoke_agent", tool="execute_tool")
_VERCEL_RUNS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
_TOOL_NAME = Names("gen_ai.tool.name", "tool.name")
_AGENT_NAME = Names("gen_ai.agent.name", "agent_name")
_MESSAGES = Names("gen_ai.input.messages", "gen_ai.prompt.0.content", "gen_ai.completion.0.content")
_GRAPH_STEP = Names(
    "traceloop.association.properties.langgraph_node",
    "langfuse.observation.metadata.langgraph_node",
)
# Google's ADK sums up parallel tool calls, each of which has a span of its own, under this name.
_MERGED_TOOLS = "(merged tools)"


def kind_of(span: WireSpan) -> Kind:
    """What a span says it is. One that says nothing but carries usage is also a model call."""
    attributes = span.attributes
    if vercel := _vercel_kind(span):
        return vercel
    kind = _declared(attributes)
    if kind == "model":
        return "other" if is_helper(span) else kind
    if "openinference.span.kind" in attributes and kind != "tool":
        return _openinference_kind(span, kind)
    if kind == "agent" and is_graph_step(attributes):
        return "other"
    if kind is None and "langfuse.observation.metadata.is_langchain_root" in attributes:
        return "agent"
    if kind == "tool" and _TOOL_NAME.find(attributes) == _MERGED_TOOLS:
        return "other"
    return kind or _undeclared(span)


def is_vercel_run(span: WireSpan) -> bool:
    """Whether the span is the AI SDK's wrapper, which always has its model calls as children."""
    return span.attributes.get("ai.operationId") in _VERCEL_RUNS


def is_graph_step(attributes: Attributes) -> bool:
    """Whether the span is inside one node of a LangGraph graph."""
    metadata = mapping(attributes.get("metadata"))
    return "langgraph_node" in metadata or _GRAPH_STEP.find(attributes) is not None


def _declared(attributes: Attributes) -> Kind | None:
    for key, kinds in _DECLARED.items():
        if key in attributes and (kind := kinds.get((label(attributes[key]) or "").lower())):
            return kind
    return None


def _vercel_kind(span: WireSpan) -> Kind | None:
    operation = span.attributes.get("ai.operationId")
    if not isinstance(operation, str):
        return None
    if operation in _VERCEL_RUNS:
        return "agent"
    if operation.endswith((".doGenerate", ".doStream")):
        return "model"
    return "tool" if operation == "ai.toolCall" else None


def _openinference_kind(span: WireSpan, kind: Kind | None) -> Kind:
    """LangChain's instrumentor calls anything with "agent" in its name an agent, and no graph."""
    attributes = span.attributes
    if kind == "agent" and "tool.name" in attributes:
        return "tool"
    if is_graph_step(attributes):
        return "other"
    is_chain = attributes["openinference.span.kind"] == "CHAIN"
    is_graph = "ls_integration" in mapping(attributes.get("metadata"))
    if is_chain and (is_graph or span.name == "LangGraph" or span.parent_id is None):
        return "agent"
    return kind or "other"


def _undeclared(span: WireSpan) -> Kind:
    attributes = span.attributes
    if _TOOL_NAME.find(attributes):
        return "tool"
    if span.name == "agent run" and _AGENT_NAME.find(attributes):  # pydantic-ai's older name
        return "agent"
    if kind := _NAMED.get(span.name.partition(" ")[0]):
        return kind
    is_call = span.error or span.sent or _MESSAGES.find(attributes)
    return "model" if is_call and "gen_ai.request.model" in attributes else "other"
