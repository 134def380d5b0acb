"""What the queue holds, and all that the writer asks of whoever made it."""

from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from turnscope.records import AnySpan, Session

if TYPE_CHECKING:
    from turnscope.pipeline.prepare import Preparer
    from turnscope.pipeline.stages import Pipeline

# What a queued call counts for besides its content, and in all if it has shed that. The first is
# generous, so that a full queue of the smallest calls is still only seconds of the writer's work.
CALL_BYTES, SHED_CALL_BYTES = 1_500, 400


class SessionSource(Protocol):
    """A session that is being recorded."""

    def record(self) -> Session:
        """The session as it stands."""

    def mark_ended(self) -> None:
        """The writer has reached the session's end in the queue, so has all that came before."""

    def note_stored(self, spans: list[AnySpan]) -> None:
        """The store has taken these spans, and the session as it stood with them."""

    def forget_inputs(self) -> None:
        """A span was lost, so no later model call may be stored as a change to an earlier one."""


class SpanSource(Protocol):
    """A call, which the writer turns into a span."""

    def is_running(self) -> bool:
        """Whether its span is still to be stored as running."""

    def take_span(self, running: bool, /) -> AnySpan | None:
        """Its span, unredacted. None once the finished span has been taken."""


class ReadySpan:
    """A span that has been read already, in the form that a batch takes."""

    def __init__(self, span: AnySpan) -> None:
        self._span = span

    def is_running(self) -> bool:
        """Whether it is stored as running."""
        return self._span.status == "running"

    def take_span(self, running: bool) -> AnySpan:
        """The span."""
        return self._span


class Consumer(Protocol):
    """Writes queued items of its own kind, on the writer's thread."""

    def consume(self, pipeline: "Pipeline", preparer: "Preparer", items: list[Any], /) -> None:
        """Store the items. After a StoreError they are offered again."""

    def maintain(self) -> None:
        """Do any housekeeping that is due."""


class SessionEntry(Struct, gc=False):
    """News of a session: a call has started or ended, or, with no call, its labels have changed."""

    size: int  # the bytes that this adds to the backlog
    session: SessionSource
    call: SpanSource | None = None
    ends_session: bool = False


class ConsumerEntry(Struct, gc=False):
    """An item for a `Consumer`."""

    size: int
    consumer: Consumer
    item: object


QueueEntry = SessionEntry | ConsumerEntry
