"""Reads the HTTP responses and errors of any client library, without importing one."""

import contextlib
from typing import Any

from turnscope.records import Json
from turnscope.records.json_text import decode_or_keep
from turnscope.records.limits import MAX_DEPTH, MAX_ITEMS
from turnscope.tracer.capture.snapshot import Snapshot

GOOGLE_RESPONSE = "HttpResponse"  # has a reply or a chunk as JSON text in `body`
GATEWAY_TIMEOUTS = (504, 524)
_LOST_REPLIES = (
    # A connection that broke after the request was sent: httpx, urllib3, aiohttp and websockets.
    *("ReadError", "RemoteProtocolError", "DecodingError", "ProtocolError", "ConnectionResetError"),
    *("ServerDisconnectedError", "ClientPayloadError", "ConnectionClosedError"),
    # A reply that came, and could not be parsed.
    *("JSONDecodeError", "ValidationError", "OutputParserException", "KeyError", "IndexError"),
)
_MAX_CAUSES = 5


def body_of(response: object) -> bytes | None:
    """The body of an HTTP response that has been read. Asking for `content` might read it."""
    if type(response) is dict or type(response) is str:
        return None
    fields = getattr(response, "__dict__", {})
    if type(response).__name__ == GOOGLE_RESPONSE and type(text := fields.get("body")) is str:
        return text.encode(errors="replace")
    body = getattr(fields.get("http_response"), "__dict__", fields).get("_content")
    return body if type(body) is bytes else None


def decoded(body: bytes | str) -> Json:
    """JSON as data, and anything else as text."""
    value = decode_or_keep(body)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def decoded_within_bounds(body: bytes) -> Json:
    """The same as a snapshot, which most replies are too small to need."""
    is_small = len(body) < MAX_ITEMS and body.count(b"{") + body.count(b"[") < MAX_DEPTH - 1
    may_hold_media = b"base64" in body or b"mime" in body or b"media" in body
    return decoded(body) if is_small and not may_hold_media else Snapshot().take(decoded(body))


def is_reply_lost(failure: Any) -> bool:
    """Whether an error or a response shows that a request got through, and its reply was lost."""
    with contextlib.suppress(Exception):  # an error may be of any class
        if getattr(getattr(failure, "response", failure), "status_code", None) in GATEWAY_TIMEOUTS:
            return True
        for _ in range(_MAX_CAUSES):
            if type(failure).__name__ in _LOST_REPLIES:
                return True
            failure = failure.__cause__ or failure.__context__
    return False
