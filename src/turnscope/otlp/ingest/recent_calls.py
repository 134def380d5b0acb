"""Remembers when recent model calls ran, in case a client's own trace of one comes later.

The store finds such a duplicate only as the span around it is written, which is usually last.
"""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from turnscope.records import AnySpan, ModelSpan
from turnscope.turns.duplicates import maker_of

MAX_SIZES = 10_000
_MAX_ALIKE = 8  # calls with the same token counts


class RecentCall(NamedTuple):
    """Where a model call is stored, when it ran, and which instrumentation saw it."""

    trace_id: str
    span_id: str
    start_ns: int
    end_ns: int
    maker: object


class RecentCalls:
    """The latest calls, by their token counts."""

    def __init__(self) -> None:
        self._by_size: OrderedDict[object, list[RecentCall]] = OrderedDict()

    def add(self, trace_id: str, spans: Iterable[AnySpan]) -> None:
        """Remember the model calls among spans that are being stored."""
        for span in spans:
            if isinstance(span, ModelSpan) and span.start_ns and span.end_ns:
                call = RecentCall(trace_id, span.id, span.start_ns, span.end_ns, maker_of(span))
                size = _size(span)
                self._by_size[size] = [call, *self._by_size.pop(size, ())[: _MAX_ALIKE - 1]]
        while len(self._by_size) > MAX_SIZES:
            self._by_size.popitem(last=False)

    def around(self, trace_id: str, span: ModelSpan) -> list[RecentCall]:
        """The calls in other traces that may be this one, as another instrumentation saw it."""
        return [
            call
            for call in self._by_size.get(_size(span), ())
            if call.start_ns <= (span.start_ns or 0) <= (span.end_ns or 0) <= call.end_ns
            if call.trace_id != trace_id and call.maker != maker_of(span)
        ]


def _size(span: ModelSpan) -> object:
    return span.usage and (span.usage.input_tokens, span.usage.output_tokens)
