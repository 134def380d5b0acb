"""Puts a streamed reply back together, and reads it as a whole one."""

from turnscope.providers.assemblers.anthropic import AnthropicAssembler
from turnscope.providers.assemblers.bedrock import BedrockAssembler
from turnscope.providers.assemblers.chat import ChatAssembler
from turnscope.providers.assemblers.gemini import GeminiAssembler
from turnscope.providers.assemblers.interactions import InteractionsAssembler
from turnscope.providers.assemblers.pieces import Assembler
from turnscope.providers.assemblers.responses import ResponsesAssembler
from turnscope.providers.bedrock_models import as_plain_reply
from turnscope.providers.billing import billing_of
from turnscope.providers.bodies import read_body
from turnscope.providers.faults import error_fault, error_of
from turnscope.providers.fields import Object, as_object, label, objects
from turnscope.records import Fault, Json, ModelSpan

_GEMINI_KEYS = {"candidates", "usageMetadata", "promptFeedback", "prompt_feedback"}
_BEDROCK_KEYS = {
    *("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop"),
    *("message_start", "content_block_start", "content_block_delta", "message_stop"),
}
_CHAT_KEYS = {"choices", "content", "tool_calls", "message", "text", "response", "usage"}


class StreamReader:
    """Reads one streamed reply. It holds the reply so far, and none of the chunks."""

    __slots__ = ("_assembler", "_fault")

    def __init__(self) -> None:
        self._assembler: Assembler | None = None
        self._fault: Fault | None = None

    def feed(self, chunk: Json) -> None:
        """Take the next chunk or event, or a piece of plain text."""
        if isinstance(chunk, str):
            chunk = {"content": chunk}
        elif not isinstance(chunk, dict):
            return
        elif chunk.get("type") == "chunk":  # an event of the OpenAI SDK's `stream` helper
            chunk = as_object(chunk.get("chunk"))
        if self._fault is None and (error := error_of(chunk) or _bedrock_exception(chunk)):
            self._fault = error_fault(error)
        if self._assembler is None:
            self._assembler = _assembler_for(chunk)
        if self._assembler is not None:
            self._assembler.feed(chunk)

    def finish(self, span: ModelSpan) -> None:
        """Fill in `span` as `read_reply` does, from as much as has come."""
        span.fault = span.fault or self._fault
        read_body(self._assembler and self._assembler.reply(), span)
        # But for chat's, which come last, the counts of a stream that just stops are not final.
        if span.finish_reason is None and not isinstance(self._assembler, ChatAssembler | None):
            billing_of(span).is_complete = False


class _BedrockModelAssembler(ChatAssembler):
    def feed(self, chunk: Object) -> None:
        super().feed(as_plain_reply(chunk) or chunk)


class _CohereAssembler(ChatAssembler):
    """Each event's `delta` is a piece of one message, with its text and its call a level down."""

    def feed(self, chunk: Object) -> None:
        delta = as_object(chunk.get("delta"))
        message = as_object(delta.get("message"))
        piece = dict(as_object(message.get("content")))
        if call := as_object(message.get("tool_calls")):
            piece["tool_calls"] = [call | {"index": chunk.get("index")}]
        super().feed(delta | {"id": chunk.get("id"), "message": piece})


def is_chunk(raw: Json) -> bool:
    """Tell whether `raw` can only be the start of a provider's stream."""
    chunk = as_object(raw)
    if isinstance(assembler := _assembler_for(chunk), ChatAssembler):
        choices = objects(chunk.get("choices"))
        return chunk.get("object") == "chat.completion.chunk" or any("delta" in c for c in choices)
    return assembler is not None


def _bedrock_exception(chunk: Object) -> Object | None:
    if len(chunk) == 1:
        for name, body in chunk.items():
            if isinstance(name, str) and name.endswith(("Exception", "_exception")) and body:
                return {**as_object(body), "code": name}
    return None


def _assembler_for(chunk: Object) -> Assembler | None:
    kind = chunk.get("type")
    if isinstance(kind, str):
        if kind.startswith("response."):
            return ResponsesAssembler()
        if kind.startswith(("message_", "content_block_")):
            return AnthropicAssembler()
        if kind == "message-start":
            return _CohereAssembler()
        if kind == "error":
            return None
    if (label(chunk.get("event_type")) or "").startswith(("interaction.", "step.")):
        return InteractionsAssembler()
    if not _GEMINI_KEYS.isdisjoint(chunk):
        return GeminiAssembler()
    if not _BEDROCK_KEYS.isdisjoint(chunk):
        return BedrockAssembler()
    if as_plain_reply(chunk):
        return _BedrockModelAssembler()
    return None if _CHAT_KEYS.isdisjoint(chunk) else ChatAssembler()
