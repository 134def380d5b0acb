"""What the span processor needs of the tracer: where a foreign span belongs, and a way in."""

from collections.abc import Callable
from typing import Any, NamedTuple

from turnscope.records import AnySpan
from turnscope.settings import Settings
from turnscope.tracer.capture.calls import Call, current, live, watchers
from turnscope.tracer.capture.live_session import LiveSession, span_id
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.writer.entries import (
    CALL_BYTES,
    Consumer,
    ConsumerEntry,
    QueueEntry,
    SpanSource,
)
from turnscope.tracer.writer.sink import Sink
from turnscope.tracer.writer.thread import writer

__all__ = ["EnclosingCall", "add_span", "current_place", "divert", "hand_over", "watchers"]


class EnclosingCall(NamedTuple):
    """A call of ours, under which another instrumentation's span has started."""

    session: LiveSession
    span_id: str

    @property
    def settings(self) -> Settings:
        """Those of the session."""
        return self.session.sink.settings


def current_place() -> EnclosingCall | None:
    """Where this thread or task is. None outside a session."""
    call = live(current.get())
    if call is None or isinstance(call.session, _Unstored):
        return None
    return EnclosingCall(call.session, span_id(call.id))


def divert(call: Call, finished: list[Call]) -> bool:
    """Have a client's request end in `finished` and not in the store. False for any other call."""
    if not (isinstance(call, ModelCall) and call.address):
        return False
    call.session = session = _Unstored(call.session.sink, call.id, call.name)
    session.finished, session.trace, call.live_span = finished, None, None
    return True


class _Unstored(LiveSession):
    finished: list[Call]

    def queue_start(self, call: SpanSource, size: int, is_root: bool) -> bool:
        return False

    def queue_end(self, call: Any, size: int, is_root: bool, was_let_in: bool) -> bool:
        self.finished.append(call)
        return True


def add_span(place: EnclosingCall, make: Callable[[], AnySpan], size: int = 2_000) -> None:
    """Queue a finished span in that session, from any thread, also after the session's end.

    `make` runs on the writer's thread and gives it unredacted. `size` is in bytes.
    """
    entry = place.session.entry(size + CALL_BYTES, _ForeignSpan(make, place.session))
    _admit(place.session.sink, entry, outermost=False)


def hand_over(consumer: Consumer, item: object, size: int, outermost: bool) -> None:
    """Queue `item` for `consumer`. With `outermost`, a worker process waits for the write."""
    sink = writer.sink or writer.activate()
    if not sink.settings.disabled:
        _admit(sink, ConsumerEntry(size + CALL_BYTES, consumer, item), outermost)


def _admit(sink: Sink, entry: QueueEntry, outermost: bool) -> None:
    """A foreign span cannot shed its content, so it is queued whole or dropped."""
    if sink.backlog.make_room() or sink.backlog.has_room():
        sink.backlog.add(entry)
    else:
        sink.backlog.count_drop()
    writer.after_call(sink, outermost)


class _ForeignSpan:
    __slots__ = ("_make", "_session")

    def __init__(self, make: Callable[[], AnySpan], session: LiveSession) -> None:
        self._make, self._session = make, session

    def is_running(self) -> bool:
        return False

    def take_span(self, running: bool) -> AnySpan:
        span = self._make()
        if trace := self._session.trace:
            trace.note_seen(span.id)
        return span
