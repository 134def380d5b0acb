"""Adds up turns."""

from collections.abc import Iterable
from typing import Any, TypeVar

from turnscope.records.findings import Totals, Turn
from turnscope.records.spans import ModelSpan

Number = TypeVar("Number", int, float)


def plus(total: Number | None, part: Number | None) -> Number | None:
    """Add two figures. The sum is unknown only if both are."""
    return total if part is None else part if total is None else total + part


def cache_hit_rate(totals: Totals) -> float | None:
    """The share of input tokens that were read from the provider's cache."""
    if totals.cache_read_tokens is None or not totals.input_tokens:
        return None
    return totals.cache_read_tokens / totals.input_tokens


def totals_of(turns: Iterable[Turn]) -> Totals:
    """Count turns and tool calls, and take tokens and cost from the same model calls."""
    totals = Totals()
    for turn in turns:
        for step in turn.steps:
            totals.tool_calls += 1
            totals.tool_errors += step.fault is not None
        if turn.model:
            totals.turns += 1
            add_call(totals, turn.model)
        for call in turn.side_calls:
            add_call(totals, call)
    return totals


def add_call(totals: Totals, call: ModelSpan) -> None:
    """Add a model call's tokens and cost."""
    if call.cost_usd is not None:
        totals.cost_usd = plus(totals.cost_usd, call.cost_usd)
        totals.unpriced_turns += call.cost_partial
    elif call.cost_partial or (call.status != "running" and not _was_turned_away(call)):
        totals.unpriced_turns += 1
    if usage := call.usage:
        totals.input_tokens = plus(totals.input_tokens, usage.input_tokens)
        totals.output_tokens = plus(totals.output_tokens, usage.output_tokens)
        totals.cache_read_tokens = plus(totals.cache_read_tokens, usage.cache_read_tokens)
        totals.cache_write_tokens = plus(totals.cache_write_tokens, usage.cache_write_tokens)
        totals.reasoning_tokens = plus(totals.reasoning_tokens, usage.reasoning_tokens)


def _was_turned_away(call: ModelSpan) -> bool:
    """Such a call cost nothing. One that the client gave up on goes on, and is billed."""
    if call.usage or call.output or call.first_chunk_ns is not None or not call.fault:
        return False
    return all(it.kind not in ("timeout", "cancelled") for it in (call.fault, *call.retries))


def add_totals(first: Totals, second: Totals) -> Totals:
    """Add two sets of totals."""
    names = Totals.__struct_fields__
    sums: list[Any] = [plus(getattr(first, name), getattr(second, name)) for name in names]
    return Totals(*sums)
