"""Notes the attempts that fail inside an SDK's own retry loop."""

import functools
import sys
from typing import Any

from turnscope.errors import warn_once
from turnscope.records import Fault
from turnscope.tracer.capture.calls import current
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.responses import is_reply_lost
from turnscope.tracer.wrapping.methods import Function

_UNKNOWN_FAILURE = Fault("model_error", "an attempt failed")
_MEANINGS = {429: "rate limit", 503: "unavailable", 529: "overloaded"}


def request_under_way() -> ModelCall | None:
    """The client's request that is being sent, if it is one that is recorded."""
    call = current.get()
    return call if isinstance(call, ModelCall) and call.address and call.end_ns is None else None


def noting_waits(wait: Function) -> Function:
    """Trace the method in which OpenAI's and Anthropic's clients wait before a retry."""

    @functools.wraps(wait)
    def traced(*args: Any, **kwargs: Any) -> Any:
        if call := request_under_way():
            # They wait while they handle the error, unless they pass the response.
            call.note_retry(_attempt_failed(call, kwargs.get("response") or sys.exception()))
        return wait(*args, **kwargs)

    return traced


def noting_failures(attempt: Function) -> Function:
    """Trace a method that makes one attempt, and raises if it fails."""

    @functools.wraps(attempt)
    def traced(*args: Any, **kwargs: Any) -> Any:
        call = _begin_attempt()
        try:
            return attempt(*args, **kwargs)
        except Exception as error:
            if call:
                call.failed_attempt = _attempt_failed(call, error)
            raise

    return traced


def noting_async_failures(attempt: Function) -> Function:
    """The same for a coroutine function."""

    @functools.wraps(attempt)
    async def traced(*args: Any, **kwargs: Any) -> Any:
        call = _begin_attempt()
        try:
            return await attempt(*args, **kwargs)
        except Exception as error:
            if call:
                call.failed_attempt = _attempt_failed(call, error)
            raise

    return traced


def noting_starts(start: Function) -> Function:
    """Trace a method that runs as each attempt starts. A second start shows that one failed."""

    @functools.wraps(start)
    def traced(*args: Any, **kwargs: Any) -> Any:
        if call := _begin_attempt():
            call.failed_attempt = _UNKNOWN_FAILURE
        return start(*args, **kwargs)

    return traced


def _begin_attempt() -> ModelCall | None:
    """Count the attempt before this one as a retry, if it failed."""
    if (call := request_under_way()) and call.failed_attempt:
        call.note_retry(call.failed_attempt)
        call.failed_attempt = None
    return call


def _attempt_failed(call: ModelCall, failure: Any) -> Fault:
    """Describe a response or an error by its status or its class. Its body may not be read yet."""
    try:
        if is_reply_lost(failure):
            call.note_lost_reply()
        response = getattr(failure, "response", None)
        response = failure if response is None else response
        if status := getattr(response, "status_code", None) or getattr(response, "status", None):
            return Fault("model_error", _MEANINGS.get(status, "an error"), f"HTTP {int(status)}")
        name = type(failure).__name__
        if "timeout" in name.lower():
            return Fault("timeout", "no reply in time", name)
        if failure is not None:
            return Fault("model_error", "the connection failed", name)
    except Exception as error:
        warn_once("record a retry", error)
    return _UNKNOWN_FAILURE
