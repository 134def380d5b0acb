"""Model calls that are sent with no SDK that we know: through httpx, as LiteLLM's are, or requests.

A request's headers are never read, and its body only if it may be for a model.
"""

import functools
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
from turnscope.tracer.wrapping.http_bodies import BodyReader, BodyTap
from turnscope.tracer.wrapping.methods import Function, disguised
from turnscope.tracer.wrapping.wrappers import same_kind

_MODEL_IN_FORM = re.compile(rb'name="model"\r\n(?:.+\r\n)*\r\n([ -~]{1,300})\r\n')


class Sent(NamedTuple):
    """An HTTP request."""

    method: str
    url: object
    body: object  # bytes or text, or else whatever it is streamed from


def requests_in(
    module: str,
    names: str,
    describe: Callable[[Any], Sent],
    follow: Callable[[ModelCall, Any], None],
) -> Hook:
    """A hook for methods that send a request. `follow` ends the call with their response."""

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
    def __init__(self, describe: Callable[[Any], Sent]) -> None:
        self._describe = describe

    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        if request_under_way():
            return None  # an SDK is sending the call that it has been seen to make
        method, url, body = self._describe(args[1] if len(args) > 1 else kwargs["request"])
        address = str(url).partition("?")[0]
        path = read_path(method.lower(), address)
        if path is None and not (method == "POST" and provider_of(address)):
            return None
        fields = _fields_of(body)
        is_wanted = path is None or is_for_a_model(address, path, fields)
        return open_request(address, fields, method) if is_wanted else None


def _fields_of(body: Any) -> dict[str, Any] | None:
    """A body's JSON, or the model that a form with a file names. None if it cannot be read."""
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


def _sent_by_httpx(request: Any) -> Sent:
    return Sent(request.method, request.url, getattr(request, "_content", request.stream))


def _follow_httpx(call: ModelCall, response: Any) -> None:
    if hasattr(response, "_content"):
        reader = BodyReader(call, response.status_code, response.headers.get)
        reader.whole(response.content)
    else:
        BodyTap(call, response)


def _sent_by_requests(request: Any) -> Sent:
    return Sent(request.method, request.url, request.body)


def _follow_requests(call: ModelCall, response: Any) -> None:
    reader = BodyReader(call, response.status_code, response.headers.get)
    if response._content_consumed:
        reader.whole(response.content)
        return
    # Each way of reading the body goes through this method. It is not pickled with the response.
    iter_content = response.iter_content

    @functools.wraps(iter_content)
    def followed(*args: Any, **kwargs: Any) -> Any:
        del response.iter_content
        return reader.pieces(iter_content(*args, **kwargs))

    response.iter_content = followed


ADAPTER = Adapter(
    "httpx",
    requests_in("httpx", "Client.send AsyncClient.send", _sent_by_httpx, _follow_httpx),
    requests_in("httpx2", "Client.send AsyncClient.send", _sent_by_httpx, _follow_httpx),
    requests_in("requests.sessions", "Session.send", _sent_by_requests, _follow_requests),
)
