"""What each path of the providers' HTTP APIs is for. docs/providers.md lists the same."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import unquote

# A "turn" asks a model for a reply. A "side" call is billed by tokens that its reply counts. An
# "unread" one is billed in a way that no reply shows. A "fetch" gets the result of a turn that
# ran in the background, and a "batch_fetch" that of a "batch".
Role: TypeAlias = Literal["turn", "side", "unread", "batch", "fetch", "batch_fetch"]

_ID = r"/(?P<id>[^/]+)"
_GOOGLE_MODEL = r"(?:models|tunedModels|endpoints)/(?P<model>[^/:]+):"
_BEDROCK_MODEL = r"/model/(?P<model>.+)/"

# These name a model, and do not run it or are not billed.
_FREE = re.compile(
    r"tokens(:\w+)?$|tokeni[sz]|moderations|sessions$|client_secrets$"
    r"|/(assistants|agents|v1/deployments)\b|/api/(show|pull|push|create|copy|embed)$",
    re.IGNORECASE,
)

# The first row whose pattern ends the path counts.
_PATHS: tuple[tuple[str, str, Role, str], ...] = (
    # OpenAI, and the hosts that speak its API
    ("post", r"/chat/completions", "turn", "chat"),
    ("post", r"/responses", "turn", "responses"),
    ("post", r"/completions", "turn", "completions"),
    ("post", r"/responses/compact", "side", "compaction"),
    ("get", rf"/responses{_ID}", "fetch", "responses"),
    ("post", rf"/responses{_ID}/cancel", "fetch", "responses"),
    ("post", r"/embeddings", "side", "embeddings"),
    ("post", r"/images/(generations|edits|variations)", "side", "images"),
    ("post", r"/audio/(transcriptions|translations)", "side", "transcription"),
    ("post", r"/decisions", "side", "decisions"),
    ("post", r"/rerank", "unread", "rerank"),
    ("post", r"/audio/speech", "unread", "speech"),
    ("post", r"/videos(/edits|/extensions|/[^/]+/remix)?", "unread", "videos"),
    ("post", r"/threads(/[^/]+)?/runs(/[^/]+/submit_tool_outputs)?", "unread", "assistants"),
    ("post", r"/realtime/calls(/[^/]+/accept)?", "unread", "realtime"),
    ("post", r"/live/sessions(/[^/]+/(accept|fork))?", "unread", "realtime"),
    ("post", r"/vector_stores/[^/]+/search", "unread", "vector store search"),
    ("post", r"/evals/[^/]+/runs|/graders/run", "unread", "evals"),
    ("post", r"/fine_tuning/jobs|/tunedModels|/tuningJobs", "unread", "fine-tuning"),
    (
        "post",
        r"/agents/sessions(/[^/]+/events)?|/automations/[^/]+/invocations",
        "unread",
        "hosted agents",
    ),
    # Batches, whose paths OpenAI, Anthropic and Gemini share
    ("post", r"/batches", "batch", "batch"),
    ("get", rf"/batches{_ID}(/results)?", "batch_fetch", "batch"),
    # Anthropic, also on Vertex
    ("post", r"/v1/messages", "turn", "messages"),
    (
        "post",
        rf"{_GOOGLE_MODEL}(raw|streamRaw)Predict(?<!count-tokens:rawPredict)",
        "turn",
        "messages",
    ),
    (
        "post",
        r"/v1/(sessions/[^/]+/events|deployments/[^/]+/run|dreams)",
        "unread",
        "hosted agents",
    ),
    # Gemini
    ("post", rf"{_GOOGLE_MODEL}(generate|streamGenerate)Content", "turn", "generate_content"),
    ("post", r"/interactions", "turn", "interactions"),
    ("get", rf"/interactions{_ID}", "fetch", "interactions"),
    ("post", rf"/interactions{_ID}/cancel", "fetch", "interactions"),
    ("post", rf"{_GOOGLE_MODEL}(embedContent|batchEmbedContents)", "side", "embeddings"),
    ("post", rf"{_GOOGLE_MODEL}(batchGenerate|asyncBatchEmbed)Content", "batch", "batch"),
    ("post", rf"{_GOOGLE_MODEL}predict(LongRunning)?", "unread", "predict"),
    ("post", r"/batchPredictionJobs", "unread", "batch prediction"),
    ("post", r"/cachedContents", "unread", "cache storage"),
    # Bedrock
    ("post", rf"{_BEDROCK_MODEL}converse(-stream)?", "turn", "converse"),
    ("post", r"/model/(?P<model>.*embed.*)/invoke", "side", "embeddings"),
    (
        "post",
        r"/model/(?P<model>.*(canvas|image|stability|rerank).*)/invoke",
        "unread",
        "image and rerank",
    ),
    ("post", rf"{_BEDROCK_MODEL}invoke(-with-response-stream)?", "turn", "invoke_model"),
    ("post", r"/async-invoke|/invoke-with-bidirectional-stream", "unread", "async invoke"),
    ("post", r"/guardrail/.+/apply|/guardrail-checks/invoke", "unread", "guardrails"),
    # Cohere
    ("post", r"/v2/chat", "turn", "chat"),
    # Ollama
    ("post", r"/api/chat", "turn", "chat"),
    ("post", r"/api/generate", "turn", "generate"),
)
_PATTERNS = [
    (method, re.compile(f"(?:{path})/?$"), role, name) for method, path, role, name in _PATHS
]


class ApiPath(NamedTuple):
    """What a request is for, with the model or the id that its path names."""

    name: str
    role: Role
    model: str | None
    id: str | None


@lru_cache(maxsize=256)
def read_path(method: str, address: str) -> ApiPath | None:
    """Return what a request to a URL with no query is for, or None if it is nothing billed."""
    for its_method, pattern, role, name in _PATTERNS:
        if its_method == method and (match := pattern.search(address)):
            named = match.groupdict()
            model = named.get("model")
            return ApiPath(name, role, model and unquote(model), named.get("id"))
    return None


def unlisted_path(method: str, address: str, fields: dict[str, object]) -> ApiPath | None:
    """A request to a provider that names a model is billed, unless it is known not to be."""
    if method == "post" and isinstance(fields.get("model"), str) and not _FREE.search(address):
        return ApiPath("unlisted", "unread", None, None)
    return None
