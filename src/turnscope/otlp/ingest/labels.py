"""Names a session from what its spans and their resource say."""

from collections.abc import Sequence

from turnscope.otlp.ingest import dialects
from turnscope.otlp.ingest.grouping import Grouping
from turnscope.otlp.ingest.values import Attributes, Names, decoded, label, mapping
from turnscope.otlp.ingest.wire import WireSpan
from turnscope.records import Feedback, Json, Session
from turnscope.store.sampling import sampled_share
from turnscope.store.write.trace_shapes import TraceNode

UNNAMED = "unknown"

_AGENT = Names("gen_ai.agent.name", "traceloop.workflow.name", "langfuse.trace.name")
_VERSION = Names("gen_ai.agent.version", "langfuse.version", "langfuse.release", "service.version")
_CONVERSATION = Names(
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
    "ai.telemetry.metadata.sessionId",
)
_ATTRIBUTES = {
    "user.id": "user",
    "enduser.id": "user",
    "langfuse.user.id": "user",
    "tenant.id": "tenant",
    "tag.tags": "tags",
    "langfuse.trace.tags": "tags",
    "deployment.environment.name": "environment",
    "langfuse.environment": "environment",
}
_USER_PREFIXES = (
    "ai.telemetry.metadata.",
    "traceloop.association.properties.",
    "langfuse.trace.metadata.",
    "langsmith.metadata.",
    "metadata.",
)
_METADATA = Names("metadata", "langfuse.trace.metadata")  # each an object, or its JSON
# What frameworks put among the app's own metadata.
_NOT_THE_APPS = ("ls_", "lc_", "langgraph_", "checkpoint_", "_", "thread_id", "run_id")
_EVALUATION = "gen_ai.evaluation.result"
_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "correct", "good", "positive", "thumbs_up"), True),
    **dict.fromkeys(("fail", "failed", "incorrect", "bad", "negative", "thumbs_down"), False),
}


def add_labels(session: Session, spans: Sequence[WireSpan]) -> None:
    """Label a session with some of its spans. Those of its root win; others only fill gaps."""
    for span in spans:
        attributes, is_root = span.attributes, span.id == session.root_id
        if is_root or session.resource is None:
            session.resource = span.resource
        if span.trace_state and (is_root or session.trace_state is None):
            session.trace_state = span.trace_state
            session.head_rate = sampled_share(span.trace_state)
        if session.agent == UNNAMED or is_root:
            session.agent = _agent(span, is_root) or session.agent
        if session.version is None or is_root:
            version = _VERSION.find_text(attributes) or _VERSION.find_text(span.resource)
            session.version = version or session.version
        if session.conversation_id is None or is_root:
            session.conversation_id = _conversation(span) or session.conversation_id
        found = _attributes(span.resource) if is_root or span is spans[0] else {}
        if found := found | _attributes(span.attributes):
            known = session.attributes or {}
            session.attributes = known | found if is_root else found | known


def agent_name(grouping: Grouping, root: TraceNode, session: Session) -> str:
    """The root's name, or else that of the first agent in it that has one of its own."""
    if root.kind != "agent":
        return session.agent
    if not dialects.is_wrapper_name(root.name):
        return root.name
    agents = [it for it in grouping.members(root.session or "") if it.kind == "agent"]
    named = [it for it in agents if not dialects.is_wrapper_name(it.name)]
    if named:
        return min(named, key=lambda node: node.start_ns).name
    return _service(session.resource or {}) or root.name


def fill_gaps(session: Session, other: Session) -> None:
    """Give a session the labels that it lacks, from one that has become part of it."""
    session.version = session.version or other.version
    session.conversation_id = session.conversation_id or other.conversation_id
    session.attributes = (other.attributes or {}) | (session.attributes or {}) or None


def feedback_in(spans: Sequence[WireSpan]) -> Feedback | None:
    """The verdict of the evaluations on these spans: bad if any is. A bare score gives none."""
    verdicts = []
    for span in spans:
        for event in span.events:
            fields = (event.name == _EVALUATION and event.attributes) or {}
            verdict = (label(fields.get("gen_ai.evaluation.score.label")) or "").lower()
            if verdict in _VERDICTS:
                comment = label(fields.get("gen_ai.evaluation.explanation"))
                verdicts.append(Feedback(_VERDICTS[verdict], comment, event.time_ns))
    return min(verdicts, key=lambda feedback: feedback.ok, default=None)


def _agent(span: WireSpan, is_root: bool) -> str | None:
    name = _AGENT.find_text(span.attributes) or _service(span.resource)
    return name or (span.name if is_root else None)


def _service(resource: Attributes) -> str | None:
    name = label(resource.get("service.name"))
    return None if name and name.startswith("unknown_service") else name


def _conversation(span: WireSpan) -> str | None:
    thread = mapping(span.attributes.get("metadata")).get("thread_id")  # LangGraph's
    return _CONVERSATION.find_text(span.attributes) or label(thread)


def _attributes(attributes: Attributes) -> dict[str, Json]:
    metadata = mapping(_METADATA.find(attributes)).items()
    own = {name: value for name, value in metadata if isinstance(value, str | int | float)}
    for key in attributes:
        if key.startswith(_USER_PREFIXES):
            prefix = next(it for it in _USER_PREFIXES if key.startswith(it))
            own[key.removeprefix(prefix)] = decoded(attributes[key])
    found = {name: value for name, value in own.items() if not name.startswith(_NOT_THE_APPS)}
    named = (key for key in _ATTRIBUTES if key in attributes)
    return found | {_ATTRIBUTES[key]: decoded(attributes[key]) for key in named}
