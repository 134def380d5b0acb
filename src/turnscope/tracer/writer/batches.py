"""Turns the front of a queue into redacted recordings, and stores them.

Whatever cannot be read, redacted or stored is found and counted, and the rest goes on.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turnscope.background import give_way
from turnscope.errors import StoreError, warn_once
from turnscope.records import AnySpan, Recording
from turnscope.tracer.writer.entries import (
    Consumer,
    QueueEntry,
    SessionEntry,
    SessionSource,
    SpanSource,
)

if TYPE_CHECKING:
    from turnscope.pipeline.prepare import Preparer
    from turnscope.pipeline.stages import Pipeline

# SQLite's errors that are about a value, so that trying again cannot help.
_REFUSED_VALUE = ("IntegrityError", "DataError", "InterfaceError", "ProgrammingError")


class QueueBatch:
    """What one write stores. If the store refuses, it keeps what is left for the next try."""

    def __init__(
        self, entries: Iterable[QueueEntry], preparer: "Preparer", dropped: int = 0
    ) -> None:
        self.drops = Counter(spans=dropped)
        self.items: dict[Consumer, list[object]] = {}
        self._preparer = preparer
        calls: dict[SessionSource, list[SpanSource]] = {}
        for entry in entries:
            if isinstance(entry, SessionEntry):
                of_session = calls.setdefault(entry.session, [])
                if entry.call:
                    of_session.append(entry.call)
                if entry.ends_session:
                    entry.session.mark_ended()
            else:
                self.items.setdefault(entry.consumer, []).append(entry.item)
        recordings: list[Recording] = []
        self._prepared_for: dict[SessionSource, list[Recording]] = {}
        for session, of_session in calls.items():
            self._prepared_for[session] = self._prepare(session, dict.fromkeys(of_session))
            recordings += self._prepared_for[session]
            give_way()
        self._parts = [recordings]

    def write(self, pipeline: "Pipeline") -> None:
        """Store it all, or raise StoreError."""
        while self._parts or +self.drops:
            part = self._parts[-1] if self._parts else []
            halves = []
            try:
                if part or +self.drops:
                    pipeline.write(part, +self.drops)
                self.drops.clear()
            except Exception as error:
                if _is_the_stores_fault(error) or not part:
                    raise
                warn_once("store a span", error)
                if not (halves := _halves(part)):
                    self.drops["spans"] += len(part[0].spans)
            self._parts[-1:] = halves[::-1]
        for session, recordings in self._prepared_for.items():
            session.note_stored([span for it in recordings for span in it.spans])
        self._prepared_for.clear()
        for consumer, items in list(self.items.items()):
            try:
                consumer.consume(pipeline, self._preparer, items)
            except Exception as error:
                if _is_the_stores_fault(error):
                    raise
                warn_once("store what it was given", error)
            del self.items[consumer]

    def _prepare(self, session: SessionSource, calls: Collection[SpanSource]) -> list[Recording]:
        spans = [span for call in calls if (span := self._span(session, call))]
        try:
            return [self._prepared(session, list(map(replace, spans)))]
        except Exception as error:
            warn_once("prepare a span", error)
        one_by_one = []
        for span in spans:
            try:
                one_by_one.append(self._prepared(session, [span]))
            except Exception:
                self._lose(session, span.status == "running")
        return one_by_one

    def _prepared(self, session: SessionSource, spans: list[AnySpan]) -> Recording:
        recording = Recording(session.record(), spans)
        self._preparer.prepare(recording)
        return recording

    def _span(self, session: SessionSource, call: SpanSource) -> AnySpan | None:
        running = call.is_running()
        try:
            span = call.take_span(running)
        except Exception as error:
            warn_once("read a call", error)
            self._lose(session, running)
            return None
        if span and span.shed and not running:
            self.drops["content"] += 1
        return span

    def _lose(self, session: SessionSource, running: bool) -> None:
        session.forget_inputs()
        if not running:
            self.drops["spans"] += 1


def _is_the_stores_fault(error: Exception) -> bool:
    return isinstance(error, StoreError) and type(error.__cause__).__name__ not in _REFUSED_VALUE


def _halves(part: list[Recording]) -> list[list[Recording]]:
    """Split what could not be stored, unless it is one span."""
    if middle := len(part) // 2:
        return [part[:middle], part[middle:]]
    spans = part[0].spans
    if middle := len(spans) // 2:
        return [[replace(part[0], spans=half)] for half in (spans[:middle], spans[middle:])]
    return []
