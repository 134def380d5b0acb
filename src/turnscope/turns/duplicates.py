"""Decides when two spans are duplicates: one call, seen by two instrumentations or layers."""

import math
from collections.abc import Sequence

from msgspec.structs import astuple, replace

from turnscope.providers.faults import is_pending
from turnscope.records import AnySpan, Json, ModelSpan, OtherSpan, Recording, ToolSpan, Usage
from turnscope.records.findings import CONTENT_SWITCH
from turnscope.turns.nesting import SpanTree

# On a model span made up to carry the usage that an agent's span reported.
_STAND_IN = "turnscope.stand_in"
_MAX_CONCURRENT = 4
_MIN_SHARE_OF_TIME = 0.9
_BORROWED = (
    *("output", "tools", "parameters", "model", "provider", "finish_reason", "fault"),
    *("retries", "response_id"),
)
_INPUT = ("id", "base_id", "kept", "added", "reused", "server_history")
_BILL = ("usage", "cost_usd", "cost_partial")
_FETCHED = (*_BILL, "output", "model", "finish_reason", "fault", "status", "end_ns")


def counted_models(models: Sequence[ModelSpan], tree: SpanTree) -> dict[str, ModelSpan | None]:
    """Map the id of each model span that does not count as it is to what counts instead.

    A span that wraps other model calls counts for nothing, but lends them what they lack.
    """
    counted = _counted([span for span in models if not span.is_side_call], tree)
    if side_calls := [span for span in models if span.is_side_call]:
        counted |= _counted(side_calls, tree)
    _join_fetched_replies(models, counted)
    return counted


def _join_fetched_replies(
    models: Sequence[ModelSpan], counted: dict[str, ModelSpan | None]
) -> None:
    """A call that ran in the background takes the reply that a later request fetched."""
    pending: dict[str, tuple[str, ModelSpan]] = {}
    for span in models:
        call = counted.get(span.id, span)
        if not (call and call.response_id):
            continue
        if call.response_id in pending:
            first_id, first = pending[call.response_id]
            counted[span.id] = None
            counted[first_id] = replace(first, **{name: getattr(call, name) for name in _FETCHED})
        elif is_pending(call.finish_reason):
            pending[call.response_id] = span.id, call


def _counted(models: Sequence[ModelSpan], tree: SpanTree) -> dict[str, ModelSpan | None]:
    wrapped: dict[str, list[ModelSpan]] = {}
    stand_ins = []
    for place, span in enumerate(models):
        holder = tree.holder(span)
        if span.attributes and span.attributes.get(_STAND_IN):
            stand_ins.append(span)
        elif isinstance(holder, ModelSpan) and holder is not span:
            wrapped.setdefault(holder.id, []).append(span)
        elif span.end_ns:
            for before in models[max(0, place - _MAX_CONCURRENT) : place]:
                if is_duplicate_model_call(before, span) and before.id not in wrapped:
                    wrapped[before.id] = [span]
                    break
    counted: dict[str, ModelSpan | None] = {}
    if wrapped:
        _unwrap(models, wrapped, counted)
    if stand_ins:
        _count_stand_ins(models, stand_ins, tree, counted)
    return counted


def is_duplicate_model_call(outer: ModelSpan, inner: ModelSpan) -> bool:
    """Whether two instrumentations each made a span of one call, side by side."""
    if (outer.end_ns or 0) < (inner.end_ns or 0) or maker_of(outer) == maker_of(inner):
        return False
    if outer.attributes is None and inner.attributes is None:
        return False  # our decorators saw both, and they never record a call twice
    if outer.response_id and inner.response_id:
        return outer.response_id == inner.response_id
    if outer.usage is None or inner.usage is None:
        return False
    if outer.usage.input_tokens != inner.usage.input_tokens:
        return False
    if (outer.usage.output_tokens or 0) != (inner.usage.output_tokens or 0):
        return False
    is_one_blank = any(CONTENT_SWITCH in (span.attributes or ()) for span in (outer, inner))
    return outer.output == inner.output or (is_one_blank and _ran_as_one(outer, inner))


def _ran_as_one(outer: ModelSpan, inner: ModelSpan) -> bool:
    """Whether they name one model, and the inner took nearly all of the outer's time."""
    shorter, longer = sorted(span.model or "" for span in (outer, inner))
    is_as_long = (inner.duration_ms or 0) >= _MIN_SHARE_OF_TIME * (outer.duration_ms or math.inf)
    return is_as_long and longer.startswith(shorter)


def maker_of(span: ModelSpan) -> tuple[str, Json]:
    """What tells one instrumentation's span of a call from another's."""
    return span.name, (span.attributes or {}).get("otel.scope.name")


def _unwrap(
    models: Sequence[ModelSpan],
    wrapped: dict[str, list[ModelSpan]],
    counted: dict[str, ModelSpan | None],
) -> None:
    inner_ids = {span.id for spans in wrapped.values() for span in spans}
    order = [span for span in models if span.id in wrapped and span.id not in inner_ids]
    for span in order:
        order.extend(inner for inner in wrapped[span.id] if inner.id in wrapped)
    calls_under: dict[str, list[ModelSpan]] = {}
    for outer in reversed(order):
        calls = [call for span in wrapped[outer.id] for call in calls_under.pop(span.id, (span,))]
        counted[outer.id] = None
        counted[calls[-1].id] = None
        calls[-1] = _merged(outer, calls)
        counted[calls[-1].id] = calls[-1]
        calls_under[outer.id] = calls


def _merged(outer: ModelSpan, calls: list[ModelSpan]) -> ModelSpan:
    """The last of `calls`, completed from the span around them."""
    call = calls[-1]
    # A duplicate may sit under another agent than the tools that it asked for.
    changes: dict[str, Json] = {"parent_id": outer.parent_id}
    if not any(inner.usage for inner in calls) or (len(calls) == 1 and _is_fuller(outer, call)):
        changes.update(_bill_of(outer))
    lacks_input = not (call.added or call.kept or call.reused)
    for name in _BORROWED if len(calls) == 1 else ("output", "fault"):
        if not getattr(call, name):
            changes[name] = getattr(outer, name)
    if len(calls) == 1 and lacks_input and (outer.added or outer.kept or outer.reused):
        # Later inputs build on the outer span's, so the turn goes by that span's id.
        changes.update({name: getattr(outer, name) for name in _INPUT})
    return replace(call, **changes)


def _bill_of(span: ModelSpan) -> dict[str, Json]:
    return {name: getattr(span, name) for name in _BILL}


def _is_fuller(outer: ModelSpan, inner: ModelSpan) -> bool:
    """Whether the outer of two spans of one call knows more of what it used."""
    if not (outer.usage and inner.usage):
        return False
    is_same_reply = bool(outer.response_id) and outer.response_id == inner.response_id
    # Without that, a larger count may be a wrapper's running total.
    if not is_same_reply and outer.usage.output_tokens != inner.usage.output_tokens:
        return False
    return _fullness(outer, outer.usage) > _fullness(inner, inner.usage)


def _fullness(span: ModelSpan, usage: Usage) -> tuple[int, bool, bool, int]:
    tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    has_read_the_reply = span.attributes is None  # as our own tracer does
    return tokens, span.cost_usd is not None, has_read_the_reply, sum(map(bool, astuple(usage)))


def _count_stand_ins(
    models: Sequence[ModelSpan],
    stand_ins: list[ModelSpan],
    tree: SpanTree,
    counted: dict[str, ModelSpan | None],
) -> None:
    """Count an agent's own usage only where no model call under it gives any."""
    stand_in_ids = {span.id for span in stand_ins}
    metered: set[str] = set()
    last_under: dict[str, ModelSpan] = {}

    def note(call: ModelSpan, start: AnySpan) -> None:
        above, seen = tree.spans.get(start.parent_id or ""), set()
        while above and above.id not in seen and above.id not in metered:
            seen.add(above.id)
            last_under[above.id] = call
            if call.usage:
                metered.add(above.id)
            above = tree.spans.get(above.parent_id or "")

    for span in models:
        if span.id not in stand_in_ids and (call := counted.get(span.id, span)):
            note(call, call)
    for span in reversed(stand_ins):  # an inner agent starts after the one around it
        agent_id = span.parent_id or ""
        if agent_id in metered:
            counted[span.id] = None
        elif last := last_under.get(agent_id):
            counted[span.id] = None
            counted[last.id] = replace(last, **_bill_of(span))
        note(span, span)


def is_duplicate_tool_call(outer: ToolSpan, inner: ToolSpan) -> bool:
    """Whether two nested tool spans are one call, seen by a dispatcher and by the tool."""
    if outer.call_id and outer.call_id == inner.call_id:
        return True
    ours, theirs = outer.arguments, inner.arguments
    names = outer.name.split()[-1:], inner.name.split()[-1:]
    if names[0] == names[1]:
        are_fields = isinstance(ours, dict) and isinstance(theirs, dict)
        is_recursion = are_fields and ours.keys() == theirs.keys() and ours != theirs
        return not is_recursion
    if not isinstance(ours, dict):
        return False
    return inner.name in ours.values() or bool(
        theirs and (ours == theirs or theirs in ours.values())
    )


def is_duplicate_session(lone: Recording, outer: ModelSpan) -> bool:
    """Whether a session is one model call and no more, which `outer` has in another trace."""
    inner = next((span for span in lone.spans if span.id == lone.session.root_id), None)
    is_one_call = all(isinstance(span, ModelSpan | OtherSpan) for span in lone.spans)
    if not (isinstance(inner, ModelSpan) and is_one_call) or lone.feedback:
        return False
    # Across traces, equal counts at the same time are too little to go on.
    is_telling = bool(inner.output or (inner.response_id and outer.response_id))
    is_telling = is_telling or _ran_as_one(outer, inner)
    return is_telling and bool(counted_models([outer, inner], SpanTree(())))
