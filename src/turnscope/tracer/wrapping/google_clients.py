"""Traces the client of google-genai at each request, of which one call can make several."""

import functools
from typing import Any

from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.requests import open_request
from turnscope.tracer.capture.responses import body_of, decoded
from turnscope.tracer.wrapping.http_bodies import settle_response
from turnscope.tracer.wrapping.methods import Function
from turnscope.tracer.wrapping.wrappers import same_kind

_ARGUMENTS = ("client", "http_method", "path", "request_dict")


def traced_request(request: Function) -> Function:
    """Trace one of the methods of `BaseApiClient` that send a request."""
    return functools.wraps(request)(same_kind(request, _RequestSite()))


def traced_interaction(request: Function) -> Function:
    """Trace the method that the Interactions API, which has its own client, sends requests by."""
    return functools.wraps(request)(same_kind(request, _InteractionSite(), settle_response))


class _RequestSite:
    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        given = dict(zip(_ARGUMENTS, args, strict=False)) | kwargs
        base_url = given["client"]._http_options.base_url or ""
        url = f"{base_url.rstrip('/')}/{given['path']}"
        body = given["request_dict"] or {}
        # The SDK keeps its own notes under keys such as `_url`.
        fields = {key: value for key, value in body.items() if not key.startswith("_")}
        return open_request(url, fields, given["http_method"])


class _InteractionSite:
    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        request = kwargs["request"]
        return open_request(str(request.url), decoded(body_of(request) or b""), request.method)
