"""Spans: the calls that make up a session."""

from typing import Literal, TypeAlias

from msgspec import Struct

from turnscope.records.messages import Fault, Json, Message, ToolSpec

# `paused` is an exception registered as control flow, and `stopped` a stream left unfinished.
# Neither is a failure: a call failed if it has a fault.
Status: TypeAlias = Literal["running", "done", "paused", "stopped"]


class Usage(Struct, omit_defaults=True, gc=False):
    """Token counts, None where unknown. Input includes the cache, and output the reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # the part of the writes that is priced higher


class Charge(Struct, omit_defaults=True, gc=False):
    """Tokens that are billed with a call at another model's rates, or as a request of their own."""

    model: str | None
    usage: Usage


class Billing(Struct, omit_defaults=True, gc=False):
    """What a call's price depends on besides its model and `usage`. It is not stored."""

    address: str | None = None  # the URL that the call went to
    # As the reply gives them. The request's count only where it does not.
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    # Kinds of token that may have their own rate, and uses of hosted tools, by the names that
    # `providers.rates` has for them.
    units: dict[str, int] = {}
    charges: tuple[Charge, ...] = ()
    is_usage_billed: bool = True  # false where `charges` are the whole bill
    is_complete: bool = True  # false where more was billed than the reply shows


class ServerHistory(Struct, omit_defaults=True, gc=False):
    """Where the provider keeps the start of a call's input, which was therefore not sent."""

    id: str  # of the reply that the call follows, or of a tool call in it, or of a conversation
    is_conversation: bool = False


class Event(Struct, omit_defaults=True, gc=False):
    """A span event from another instrumentation."""

    name: str
    time_ns: int | None = None
    attributes: dict[str, Json] | None = None


class Reused(Struct, array_like=True, gc=False):
    """A stretch of an earlier input, from `start` up to `stop`, that a model was sent again."""

    after: int  # how many of the added messages come before it
    start: int
    stop: int


class Span(Struct, omit_defaults=True, gc=False, tag_field="kind"):
    """What every call has. Times are nanoseconds since the epoch, None in a transcript."""

    id: str  # 16 hex digits
    name: str  # of the agent, function or tool
    parent_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    status: Status = "done"
    fault: Fault | None = None
    shed: bool = False  # its content was given up to save memory, or cut by its sender
    attributes: dict[str, Json] | None = None
    events: tuple[Event, ...] = ()

    @property
    def duration_ms(self) -> float | None:
        """How long the call took, if it has ended and its clock ran forwards."""
        if self.start_ns and self.end_ns and self.end_ns >= self.start_ns:
            return (self.end_ns - self.start_ns) / 1e6
        return None


class AgentSpan(Span, tag="agent"):
    """A run of an agent or sub-agent."""

    arguments: Json = None
    result: Json = None
    max_turns: int | None = None  # 0 if it has no limit, or raises at it
    expect_tools: bool = False


class ModelSpan(Span, tag="model"):
    """A model call.

    Its input is the first `kept` messages of the input of the span `base_id`, then `added`,
    with any `reused` stretches of that input set among them. So a turn costs what it changed.
    `records.history` turns that back into a list.
    """

    base_id: str | None = None
    kept: int = 0
    added: tuple[Message, ...] = ()
    output: tuple[Message, ...] = ()  # one for each choice
    tools: tuple[ToolSpec, ...] | None = None  # None where it is not known what was offered
    model: str | None = None  # as the response names it, else as requested
    request_model: str | None = None
    provider: str | None = None
    parameters: dict[str, Json] | None = None
    response_id: str | None = None
    finish_reason: str | None = None
    first_chunk_ns: int | None = None  # how long the first chunk took
    usage: Usage | None = None
    cost_usd: float | None = None
    reused: tuple[Reused, ...] = ()
    finish_reasons: tuple[str, ...] = ()  # of each choice ("" for none), if there are several
    cost_partial: bool = False  # some of what was billed has no rate, so the cost is a lower bound
    billing: Billing | None = None
    server_history: ServerHistory | None = None
    system_expires: bool = False  # a call that goes on from this one does not inherit its prompt
    retries: tuple[Fault, ...] = ()  # the attempts that failed, and that the SDK made again
    is_side_call: bool = False  # billed, but no turn: an embedding, a compaction, a batch
    is_job: bool = False  # a batch or a background reply, whose result any process can fetch


class ToolSpan(Span, tag="tool"):
    """A tool call that was seen running, as opposed to one read from the messages."""

    arguments: Json = None
    result: Json = None
    call_id: str | None = None
    judged: bool = False  # the user's `is_error` has ruled, so ours does not
    writes: bool | None = None  # whether it changes something, if the user has said
    retrieval: bool = False  # its result is the documents that a search found


class OtherSpan(Span, tag="other"):
    """Any other span of an ingested trace."""


AnySpan: TypeAlias = AgentSpan | ModelSpan | ToolSpan | OtherSpan
