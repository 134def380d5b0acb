"""Model calls that are sent with no SDK that we know: straight through an HTTP client.

A request's headers are never read, and its body only if it may be for a model.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from turnscope.errors import warn_once
from turnscope.providers import provider_of, read_path
from turnscope.providers.recognition import is_for_a_model
from turnscope.records.json_text import decode_or_keep
from turnscope.tracer.auto.adapters import Adapter, Hook
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.requests import open_request
from turnscope.tracer.wrapping.attempts import request_under_way
from turnscope.tracer.wrapping.body_reads import TappedStream, tap_file
from turnscope.tracer.wrapping.http_bodies import BodyReader, BodyTap
from turnscope.tracer.wrapping.methods import Function, disguised
from turnscope.tracer.wrapping.wrappers import same_kind

_MODEL_IN_FORM = re.compile(rb'name="model"\r\n(?:.+\r\n)*\r\n([ -~]{1,300})\r\n')
_AFTER_PATH = re.compile(r"[?#]")  # Mistral's SDK tells its streamed calls by a fragment


class Sent(NamedTuple):
    """An HTTP request."""

    method: str
    url: object
    body: object  # bytes, text or a dict, or else whatever it is streamed from


def requests_in(
    module: str,
    names: str,
    describe: Callable[..., Sent],
    follow: Callable[[ModelCall, Any], None],
) -> Hook:
    """A hook for methods that send a request.

    `describe` takes the method's own arguments, and `follow` ends the call with its response.
    """

    def end(call: ModelCall, response: Any) -> Any:
        try:
            follow(call, response)
        except Exception as error:
            warn_once("read a response", error)
            call.finish(None, "stopped")
        return response

    def trace(function: Function, _adapter: Adapter) -> Function:
        return disguised(same_kind(function, _RequestSite(describe), end), function)

    return Hook(module, names, trace)


class _RequestSite:
    def __init__(self, describe: Callable[..., Sent]) -> None:
        self._describe = describe

    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        if request_under_way():
            return None  # an SDK is sending the call that it has been seen to make
        method, url, body = self._describe(*args, **kwargs)
        method, address = method.lower(), _AFTER_PATH.split(str(url), maxsplit=1)[0]
        path = read_path(method, address)
        if path is None and not (method == "post" and provider_of(address)):
            return None
        fields = _fields_of(body)
        is_wanted = path is None or is_for_a_model(address, path, fields)
        return open_request(address, fields, method) if is_wanted else None


def _fields_of(body: Any) -> dict[str, Any] | None:
    """A body's JSON, or the model that a form with a file names. None if it cannot be read."""
    if isinstance(body, dict):
        return body
    if not isinstance(body, bytes | str):
        # httpx streams a form, and keeps its parts.
        parts = getattr(body, "fields", None)
        for part in parts if type(parts) is list else ():
            if getattr(part, "name", None) == "model":
                return {"model": getattr(part, "value", None), "file": ""}
        return None
    if isinstance(body, bytes) and body.startswith(b"--"):
        found = _MODEL_IN_FORM.search(body)
        return {"model": found[1].decode(), "file": ""} if found else None
    fields = decode_or_keep(body)
    return fields if isinstance(fields, dict) else None


def _sent_by_httpx(_client: object, request: Any, **_: object) -> Sent:
    return Sent(request.method, request.url, getattr(request, "_content", request.stream))


def _follow_httpx(call: ModelCall, response: Any) -> None:
    if hasattr(response, "_content"):
        reader = BodyReader(call, response.status_code, response.headers.get)
        reader.whole(response.content)
    else:
        BodyTap(call, response)


def plain_request(_sender: object, request: Any, *_: object, **_options: object) -> Sent:
    """Describe a request that has these three attributes."""
    return Sent(request.method, request.url, request.body)


def _follow_requests(call: ModelCall, response: Any) -> None:
    reader = BodyReader(call, response.status_code, response.headers.get)
    if response._content_consumed:
        reader.whole(response.content)
    else:
        tap_file(response, reader)


def _sent_by_aiohttp(session: Any, method: str, str_or_url: object, **options: Any) -> Sent:
    body = options.get("json") if options.get("data") is None else options["data"]
    return Sent(method, session._build_url(str_or_url), body)


def _follow_aiohttp(call: ModelCall, response: Any) -> None:
    reader = BodyReader(call, response.status, response.headers.get)
    if response._body is None:
        response.content = TappedStream(response.content, reader)
    else:  # a middleware has read it
        reader.whole(response._body)


def _sent_by_urllib(_handler: object, _connection: object, req: Any, **_: object) -> Sent:
    return Sent(req.get_method(), req.full_url, req.data)


def _follow_urllib(call: ModelCall, response: Any) -> None:
    reader = BodyReader(call, response.status, response.headers.get)
    if call.fault:  # it is about to be raised, and may never be read or closed
        reader.whole(response.reason.encode())
    else:
        tap_file(response, reader, lambda: response.isclosed() or response.length == 0)


def _sent_by_urllib3(
    pool: Any, method: str, url: str, body: object = None, *_: object, **_options: object
) -> Sent:
    origin = f"{pool.scheme}://{pool.host}:{pool.port}" if url.startswith("/") else ""
    return Sent(method, origin + url, body)


def _follow_urllib3(call: ModelCall, response: Any) -> None:
    def is_at_end() -> bool:
        return response.isclosed() and not len(getattr(response, "_decoded_buffer", ""))

    reader = BodyReader(call, response.status, response.headers.get)
    if response.isclosed():
        reader.whole(response.data)
    else:
        tap_file(response, reader, is_at_end)


ADAPTER = Adapter(
    "httpx",
    requests_in("httpx", "Client.send AsyncClient.send", _sent_by_httpx, _follow_httpx),
    requests_in("httpx2", "Client.send AsyncClient.send", _sent_by_httpx, _follow_httpx),
    requests_in("requests.sessions", "Session.send", plain_request, _follow_requests),
    requests_in("aiohttp.client", "ClientSession._request", _sent_by_aiohttp, _follow_aiohttp),
    requests_in("urllib.request", "AbstractHTTPHandler.do_open", _sent_by_urllib, _follow_urllib),
    requests_in(
        "urllib3.connectionpool", "HTTPConnectionPool.urlopen", _sent_by_urllib3, _follow_urllib3
    ),
)
