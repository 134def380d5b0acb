"""Model calls, from `llm` and from `wrap`."""

from time import time_ns
from typing import Any

import msgspec

from turnscope.records import (
    AnySpan,
    Billing,
    Fault,
    HostedCall,
    Json,
    Message,
    ModelSpan,
    OtherSpan,
    Status,
    ToolCall,
)
from turnscope.records.limits import MAX_RETRIES
from turnscope.tracer.capture import history
from turnscope.tracer.capture.calls import Call, brief, current
from turnscope.tracer.capture.chunks import ChunkReader, Chunks
from turnscope.tracer.capture.live_session import span_id
from turnscope.tracer.capture.responses import body_of, decoded_within_bounds, is_reply_lost
from turnscope.tracer.capture.signatures import field_of
from turnscope.tracer.capture.snapshot import ITEM_BYTES, Snapshot
from turnscope.tracer.writer.thread import writer

_SHED_SPAN_BYTES = 600
# How far back a shed call looks for the results of the last turn's tools.
_MAX_TRAILING_ITEMS = 128


class ModelCall(Call):
    """One request to a model."""

    __slots__ = (
        "address",
        "branch",
        "covered",
        "failed_attempt",
        "input",
        "model",
        "parameters",
        "provider",
        "reply",
        "reported",
        "retries",
        "skeleton",
        "tools",
    )
    kind = "model"
    raised_kind = "model_error"
    is_turn = True

    def __init__(self, name: str, model: object, provider: str | None) -> None:
        super().__init__(name)
        self.model = model if type(model) is str else None
        self.provider = provider
        self.address: str | None = None  # the URL, where a client's request was seen
        self.retries: tuple[Fault, ...] = ()
        self.failed_attempt: Fault | None = None  # a retry, if another attempt follows
        self.input: history.Input | None = None
        self.branch: history.Branch | None = None
        self.tools: history.ToolSet | None = None
        self.parameters: Json = None
        self.reply: Json | bytes | Chunks = None
        self.reported: dict[str, Any] | None = None  # span fields that no reply can change
        self.skeleton: ModelSpan | None = None
        self.covered = False  # an inner call is the real one, and this only wraps it

    def start(self) -> None:
        """Queue the call. A model call around it turns out to be only its wrapper."""
        if isinstance(outer := current.get(), ModelCall) and outer.end_ns is None:
            outer.covered = True
        super().start()

    def take_request(
        self, system: object, messages: object, tools: object, parameters: dict[str, Any]
    ) -> None:
        """Capture what is new in the request."""
        items = history.items_of(system, messages)
        if self.shed:
            self.input = history.Conversations().compare(_after_last_reply(items), self.id).input
            return
        self.branch = self.session.conversations(self.is_root).compare(items, self.id)
        self.input, self.size = self.branch.input, self.branch.size
        if self.is_root:
            self.size += len(items) * ITEM_BYTES
        if tools is not None:
            self.tools, size = history.tool_set(tools)
            self.size += size
        if parameters:
            snapshot = Snapshot(sparse=True)
            self.parameters = snapshot.take(parameters)
            self.size += snapshot.size

    def kind_of(self, raised: BaseException) -> str:
        """With the reply already in hand, it was the SDK's parsing of it that raised."""
        return self.raised_kind if self.reply is None else "format_drift"

    def fail(self, raised: BaseException, streamed: object = None) -> None:
        """End the call with what it raised. A reply that had begun is billed, read or not."""
        if self.end_ns is None and self.reply is None and is_reply_lost(raised):
            self.note_lost_reply()
        super().fail(raised, streamed)

    def note_lost_reply(self) -> None:
        """Note that the model may have run for an attempt whose counts never came."""
        self.reported = {"cost_partial": True} | (self.reported or {})

    def note_retry(self, fault: Fault) -> None:
        """Note an attempt that failed, and that the SDK is about to make again."""
        self.retries = (*self.retries, fault)[:MAX_RETRIES]

    def note_cost(self, cost_usd: object) -> None:
        """Take the cost that a gateway gave beside the reply. It gives zero if it has no price."""
        from turnscope.providers.billing import dollars

        if dollars(cost_usd):
            self.reported = {"cost_usd": dollars(cost_usd)} | (self.reported or {})

    def collector(self) -> Chunks:
        """What gathers the chunks. It is made when the first one comes."""
        first_chunk_ns = max(0, time_ns() - self.start_ns)  # before the reader's slow import
        return Chunks(None if self.covered else self.reader(), first_chunk_ns)

    def reader(self) -> ChunkReader:
        """What reads the chunks."""
        from turnscope import providers

        return providers.StreamReader()

    def take_result(self, result: object, status: Status) -> None:
        """Capture the reply, unless it was captured on its way here."""
        if self.reply is not None or self.covered:
            return
        if type(result) is Chunks:
            self.reply = result
            self.size += result.count * ITEM_BYTES
        elif (body := body_of(result)) is not None:
            self.take_body(body)
        else:
            snapshot = Snapshot(sparse=True)
            self.reply = snapshot.take(result)
            self.size += snapshot.size
            if type(result).__module__.startswith("litellm."):
                self._note_litellm_cost(getattr(result, "_hidden_params", None) or {})

    def take_body(self, body: bytes) -> None:
        """Capture the body of an HTTP response, which the writer decodes."""
        self.reply = body
        self.size += len(body)

    def _note_litellm_cost(self, about: dict[str, Any]) -> None:
        if about.get("cache_hit"):
            self.reported = {"cost_usd": 0.0} | (self.reported or {})
        self.note_cost(about.get("response_cost"))

    def close(self, status: Status) -> None:
        """Offer the input as a base, now that this span is sure to be stored with it."""
        branch, self.branch = self.branch, None
        is_stored = self._queued_bytes and not self.covered and self.generation == writer.generation
        if branch and is_stored:
            self.session.conversations(self.is_root).remember(branch)
        super().close(status)

    def content(self, running: bool) -> AnySpan:
        """The span, with the fields of its own kind."""
        if self.covered:
            return OtherSpan(span_id(self.id), self.name)
        if self.skeleton:
            return msgspec.structs.replace(self.skeleton)
        span = ModelSpan(span_id(self.id), self.name)
        span.request_model = span.model = self.model
        span.provider, span.parameters = self.provider, self.parameters
        if (sent := self.input) and not (self.shed and running):
            if self.is_root:
                span.added = sent.read_whole()
            else:
                span.kept, span.added, span.reused = sent.read()
                if sent.base and (span.kept or span.reused):
                    span.base_id = span_id(sent.base.span_id)
        if self.tools:
            span.tools = self.tools.read()
        if running:
            return span
        span.billing, span.retries = Billing(self.address), self.retries
        self.read_reply(span)
        if self.fault and self.fault.kind == "format_drift" and span.fault:
            self.fault = None  # the reply was cut off or refused, which says more
        for field, value in (self.reported or {}).items():
            setattr(span, field, value)
        return span

    def read_reply(self, span: ModelSpan) -> None:
        """Fill in what the reply says."""
        from turnscope import providers

        reply = self.reply
        if type(reply) is Chunks:
            reply.finish(span)
        elif reply is not None:
            providers.read_reply(
                decoded_within_bounds(reply) if type(reply) is bytes else reply, span
            )

    def reply_so_far(self) -> ModelSpan:
        """A span with the reply alone, for the rare call that must look at it at once."""
        span = ModelSpan(span_id(self.id), self.name)
        self.read_reply(span)
        return span

    def shed_content(self) -> None:
        """Keep the tokens, the names of the tools asked for, and which results were errors."""
        from turnscope.faults.stamping import stamp_faults

        span = self.content(running=False)
        if isinstance(span, ModelSpan):
            stamp_faults([span])
            span.added = tuple(_blank(it) for it in span.added if it.role == "tool")
            span.output = tuple(map(_blank, span.output))
            span.fault = span.fault and brief(span.fault)
            self.release()
            self.skeleton = span
        super().shed_content()
        self.size += _SHED_SPAN_BYTES

    def release(self) -> None:
        """Let go of the content."""
        if self.input:
            self.input.release()
        self.input = self.tools = self.parameters = self.reply = self.skeleton = None


def _after_last_reply(items: list[object]) -> list[object]:
    trailing = items[-_MAX_TRAILING_ITEMS:]
    for index in reversed(range(len(trailing))):
        item = trailing[index]
        role, kind = field_of(item, "role"), field_of(item, "type")
        if role in ("assistant", "model") or kind in ("function_call", "ai"):
            return trailing[index + 1 :]
    return trailing


def _blank(message: Message) -> Message:
    def short(fault: Fault | None) -> Fault | None:
        return fault and brief(fault)

    calls = tuple(ToolCall(it.name, None, it.id, short(it.fault)) for it in message.tool_calls)
    hosted = tuple(
        HostedCall(it.name, it.arguments and {}, it.id, it.result and "", short(it.fault))
        for it in message.hosted_calls
    )
    return msgspec.structs.replace(
        message,
        content="",
        tool_calls=calls,
        reasoning=None,
        fault=short(message.fault),
        hosted_calls=hosted,
    )
