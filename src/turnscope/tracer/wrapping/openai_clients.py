"""Traces the clients of OpenAI and Anthropic, whose insides are alike.

Every method of both SDKs, `stream` and `parse` included, ends in the client's `request`. So that
is the one method traced, and it sees the request as it is sent.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from turnscope.errors import warn_once
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.requests import BatchFetch, UnreadCall, open_request
from turnscope.tracer.capture.responses import body_of
from turnscope.tracer.wrapping.attempts import request_under_way
from turnscope.tracer.wrapping.http_bodies import note_gateway_cost, settle_response, stop_on_close
from turnscope.tracer.wrapping.methods import Function
from turnscope.tracer.wrapping.results import settle
from turnscope.tracer.wrapping.streams import Watch, watched
from turnscope.tracer.wrapping.wrappers import same_kind


def traced_request(request: Function, fixed_client: Any = None) -> Function:
    """Trace a client's `request`, which is given its client first unless that is fixed."""
    return functools.wraps(request)(same_kind(request, _ClientSite(fixed_client), _settle))


def noting_response(process: Function) -> Function:
    """Trace the method that gets each good response, for its body and a gateway's cost.

    The body's bytes need no copy, as the objects that the SDK makes of them would.
    """

    @functools.wraps(process)
    def traced(*args: Any, **kwargs: Any) -> Any:
        try:
            if (call := request_under_way()) and not kwargs["stream"]:
                response = kwargs["response"]
                note_gateway_cost(call, response.headers.get)
                if type(call) is ModelCall and (body_of(response) or b"").startswith(b"{"):
                    call.take_result(response, "done")
        except Exception as error:
            warn_once("read a response", error)
        return process(*args, **kwargs)

    return traced


class _ClientSite:
    """Copies of a client share one, so it takes the client from each call where it can."""

    def __init__(self, fixed_client: Any) -> None:
        self._fixed_client = fixed_client
        self._last_base: tuple[object, str] = (None, "")  # a base URL, and the same as text

    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        client = self._fixed_client
        if client is None:
            client, args = args[0], args[1:]
        options = args[1] if len(args) > 1 else kwargs["options"]
        fields = options.json_data if isinstance(options.json_data, dict) else {}
        for key in ("messages", "system", "tools"):
            if hasattr(type(fields.get(key)), "__next__"):
                fields[key] = _read_ahead(fields[key])
        url = options.url
        if "://" not in url:
            url = f"{self._base_of(client)}/{url.lstrip('/')}"
        call = open_request(url, {**fields, **(options.extra_json or {})}, options.method)
        if call and callable(parse := options.post_parser):
            options.post_parser = functools.partial(_before_parsing, call, parse)
        return call

    def _base_of(self, client: Any) -> str:
        base_url, text = self._last_base
        if client.base_url is not base_url:
            text = str(client.base_url).partition("?")[0].rstrip("/")
            self._last_base = (client.base_url, text)
        return text


def _read_ahead(items: Iterator[object]) -> Iterable[object]:
    """The SDK is about to read this iterator. It gets the same items, or the same error."""

    def failing(error: Exception) -> Iterator[object]:
        yield from ()
        raise error

    try:
        return list(items)
    except Exception as error:
        return failing(error)


def _before_parsing(call: ModelCall, parse: Callable[[Any], Any], reply: object) -> Any:
    """A reply that `parse` refuses was still paid for."""
    try:
        if call.end_ns is None:
            call.take_result(reply, "done")
    except Exception as error:
        warn_once("record a result", error)
    return parse(reply)


def _settle(call: ModelCall, result: Any) -> Any:
    try:
        fields = getattr(result, "__dict__", {})
        if type(call) is UnreadCall:
            call.finish(None)
            return result
        if type(call) is BatchFetch and "_line_type" in fields:  # a stream of a batch's results
            return watched(result, Watch(call, makes_calls=False))
        if "http_response" in fields and fields["http_response"].is_closed is False:
            settle_response(call, fields["http_response"])  # a raw response, still to be read
            return result
        if hasattr(fields.get("response"), "aclose"):  # a stream
            watch = Watch(call, makes_calls=False)
            stop_on_close(fields["response"], watch)
            return watched(result, watch)
    except Exception as error:
        warn_once("follow a stream", error)
    return settle(call, result)
