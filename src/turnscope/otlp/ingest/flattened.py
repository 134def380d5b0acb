"""Rebuilds the lists that OpenInference and OpenLLMetry spread over numbered attributes."""

import re
from functools import lru_cache

from turnscope.otlp.ingest.values import Attributes
from turnscope.providers import read_message
from turnscope.records import Json, Message

Items = dict[int, dict[str, Json]]  # each item's fields, by its number

_LISTS = {
    "llm.input_messages": "input",
    "gen_ai.prompt": "input",
    "llm.prompts": "input",
    "llm.output_messages": "output",
    "gen_ai.completion": "output",
    "llm.completions": "output",
    "llm.choices": "output",
    "llm.tools": "tools",
    "llm.request.functions": "tools",
    # Within one message.
    "tool_calls": "tool_calls",
    "contents": "contents",
}
_NUMBERED = re.compile(r"([a-z_.]+)\.([0-9]{1,9})\.(.+)")
# OpenInference's and OpenLLMetry's paths differ only by these words.
_FILLER = re.compile(
    r"^(?:message|message_content|tool_call|tool|prompt|completion)\.(?:function\.)?"
)
_MAX_CACHED_KEY = 200
_PLAIN_FIELDS = {"role", "content", "name", "tool_call_id", "finish_reason"}


def take_lists(attributes: Attributes) -> tuple[dict[str, Items], Attributes]:
    """Split attributes into the lists `input`, `output` and `tools`, and the rest."""
    lists: dict[str, Items] = {"input": {}, "output": {}, "tools": {}}
    rest = {}
    for key, value in attributes.items():
        if len(key) < _MAX_CACHED_KEY and (place := _place(key)) and place[0] in lists:
            name, number, path = place
            items = lists[name]
            if number in items:
                items[number][path] = value
            else:
                items[number] = {path: value}
        else:
            rest[key] = value
    return lists, rest


def take_input(pairs: list[tuple[str, Json]]) -> tuple[Items, list[int], Attributes]:
    """Split attributes into the list `input`, the places that it had among them, and the rest."""
    items: Items = {}
    places, rest = [], {}
    for at, (key, value) in enumerate(pairs):
        if len(key) < _MAX_CACHED_KEY and (place := _place(key)) and place[0] == "input":
            items.setdefault(place[1], {})[place[2]] = value
            places.append(at)
        else:
            rest[key] = value
    return items, places, rest


def read_input(fields: dict[str, Json]) -> tuple[Message, ...]:
    """Read one item of the list `input`."""
    return read_message(as_message(fields, "user"))


def in_order(items: Items) -> list[dict[str, Json]]:
    """The items by number, since attributes come in any order."""
    return [items[number] for number in sorted(items)]


def as_message(fields: dict[str, Json], role: str) -> dict[str, Json]:
    """Turn one item's fields into a message in OpenAI's chat shape."""
    if fields.keys() <= _PLAIN_FIELDS:
        return {"content": None, **fields, "role": fields.get("role") or role}
    nested: dict[str, Items] = {"tool_calls": {}, "contents": {}}
    for path, value in fields.items():
        if (place := _place(path)) and place[0] in nested:
            nested[place[0]].setdefault(place[1], {})[place[2]] = value
    calls = in_order(nested["tool_calls"])
    for prefix in ("function_call_", "function_call."):
        if name := fields.get(f"{prefix}name"):
            arguments = fields.get(f"{prefix}arguments_json", fields.get(f"{prefix}arguments"))
            calls.append({"name": name, "arguments": arguments})
    # A call can be listed both among the contents and among the calls.
    parts = [_part(part) for part in in_order(nested["contents"]) if part.get("type") != "tool_use"]
    return {
        "role": fields.get("role") or role,
        "content": parts or fields.get("content", fields.get("text")),
        "name": fields.get("name"),
        "tool_call_id": fields.get("tool_call_id"),
        "tool_calls": [
            {
                "id": call.get("id"),
                "type": "function",
                "function": {"name": call.get("name"), "arguments": call.get("arguments")},
            }
            for call in calls
        ],
    }


def _part(part: dict[str, Json]) -> dict[str, Json]:
    if url := part.get("image.image.url") or part.get("image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text", **part}


# Each model call resends every key of the calls before it.
@lru_cache(maxsize=20_000)
def _place(key: str) -> tuple[str, int, str] | None:
    """The list that a key is in, its item's number, and its path within the item."""
    match = _NUMBERED.fullmatch(key)
    if not match or match[1] not in _LISTS:
        return None
    return _LISTS[match[1]], int(match[2]), _FILLER.sub("", match[3])
