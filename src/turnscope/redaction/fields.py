"""How each field of a record is redacted. A field that is not listed here is content."""

from enum import StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import Struct

from turnscope.records import (
    AgentSpan,
    Event,
    Fault,
    Finding,
    HostedCall,
    Message,
    ModelSpan,
    Recording,
    ServerHistory,
    Session,
    Span,
    ToolCall,
    ToolSpan,
    ToolSpec,
)


class Treatment(StrEnum):
    """The values name the methods of `RecordRedactor` that apply them."""

    SAFE = "safe"  # made by turnscope, and stored as it is
    # These four stay when content is not recorded.
    IDENTIFIER = "identifier"  # links records, so it is redacted by its shape alone
    NAME = "name"
    LABEL = "label"  # an id that the user gave
    LABELS = "labels"  # what sessions are filtered by
    # The rest is content.
    JSON = "json"
    TYPED = "typed"  # text, records, or containers of them, which must keep their type
    ARGUMENTS = "arguments"  # `hide=` applies
    MESSAGE_TEXT = "message_text"  # can hold a tool call that a model wrote as text
    TOOLS = "tools"


# Booleans, numbers and literals are safe by their type, and need no row.
_DECLARED: dict[type, dict[Treatment, tuple[str, ...]]] = {
    Recording: {Treatment.SAFE: ("session", "spans", "scrub")},  # `Scope` sees to these
    Session: {
        Treatment.SAFE: ("id", "trace_id", "root_id", "policy"),
        Treatment.NAME: ("agent", "version", "keep"),
        Treatment.LABEL: ("external_id", "conversation_id", "trace_state"),
        Treatment.LABELS: ("attributes", "resource"),
    },
    Span: {Treatment.SAFE: ("id", "parent_id"), Treatment.NAME: ("name",)},
    AgentSpan: {Treatment.ARGUMENTS: ("arguments",)},
    ToolSpan: {Treatment.ARGUMENTS: ("arguments",), Treatment.IDENTIFIER: ("call_id",)},
    ModelSpan: {
        Treatment.SAFE: ("base_id", "reused"),
        Treatment.IDENTIFIER: ("response_id",),
        Treatment.NAME: ("model", "request_model", "provider", "finish_reason"),
        Treatment.TOOLS: ("tools",),
    },
    Message: {
        Treatment.IDENTIFIER: ("role", "tool_call_id"),
        Treatment.NAME: ("name",),
        Treatment.MESSAGE_TEXT: ("content", "reasoning"),
    },
    ToolCall: {
        Treatment.IDENTIFIER: ("id",),
        Treatment.NAME: ("name", "namespace"),
        Treatment.ARGUMENTS: ("arguments",),
    },
    HostedCall: {
        Treatment.IDENTIFIER: ("id",),
        Treatment.NAME: ("name",),
        Treatment.ARGUMENTS: ("arguments",),
    },
    ToolSpec: {Treatment.NAME: ("name", "namespace")},
    ServerHistory: {Treatment.IDENTIFIER: ("id",)},
    Event: {Treatment.NAME: ("name",)},
    Fault: {Treatment.IDENTIFIER: ("kind",), Treatment.NAME: ("type",)},
    Finding: {
        Treatment.SAFE: ("turn_span", "call_span"),
        Treatment.IDENTIFIER: ("kind",),
        Treatment.NAME: ("tool", "detector", "version"),
    },
}


@cache
def treatments(record_type: type[Struct]) -> tuple[tuple[str, Treatment], ...]:
    """The fields of a record that are not safe, each with its treatment."""
    declared = {
        field: treatment
        for base in reversed(record_type.__mro__)
        for treatment, fields in _DECLARED.get(base, {}).items()
        for field in fields
    }
    types = get_type_hints(record_type)
    unsafe = []
    for field in record_type.__struct_fields__:
        default = Treatment.JSON if Any in _choices(types[field]) else Treatment.TYPED
        treatment = declared.get(field, default)
        if treatment != Treatment.SAFE and not _holds_no_text(types[field]):
            unsafe.append((field, treatment))
    return tuple(unsafe)


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _holds_no_text(annotation: Any) -> bool:
    return all(
        choice in (bool, int, float, NoneType) or get_origin(choice) is Literal
        for choice in _choices(annotation)
    )
