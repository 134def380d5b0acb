"""Traces the WebSocket connections of a client, which bypass its requests."""

import functools
import inspect
from collections import deque
from typing import Any

from turnscope.errors import warn_once
from turnscope.records import Json
from turnscope.tracer.capture.calls import begin
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.requests import UnreadCall, open_request
from turnscope.tracer.capture.responses import decoded
from turnscope.tracer.wrapping.methods import Function
from turnscope.tracer.wrapping.streams import Watch

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def unread_connection(connect: Function) -> Function:
    """Trace the `connect` of a realtime API, whose use is billed and is not read."""

    @functools.wraps(connect)
    def traced(*args: Any, **kwargs: Any) -> Any:
        if call := begin(_RealtimeSite(), args, kwargs):
            call.finish(None)
        return connect(*args, **kwargs)

    return traced


class _RealtimeSite:
    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall:
        return UnreadCall("realtime", kwargs.get("model"), None)


def traced_connection(connect: Function) -> Function:
    """Trace OpenAI's `responses.connect`, and so each socket that its connection opens."""

    @functools.wraps(connect)
    def traced(resource: Any, *args: Any, **kwargs: Any) -> Any:
        manager = connect(resource, *args, **kwargs)
        try:
            url = f"{str(resource._client.base_url).rstrip('/')}/responses"
            manager._connect_ws = _then(manager._connect_ws, functools.partial(_Socket, url))
        except Exception as error:
            warn_once("follow a WebSocket", error)
        return manager

    return traced


def _then(method: Function, take: Function, on_error: Function | None = None) -> Function:
    """Return `method`, plain or async, with what it returns or raises also shown to us."""

    def show(watcher: Function | None, value: Any) -> Any:
        try:
            if watcher:
                watcher(value)
        except Exception as error:
            warn_once("follow a WebSocket", error)
        return value

    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            return show(take, method(*args, **kwargs))
        except Exception as error:
            show(on_error, error)
            raise

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        try:
            return show(take, await method(*args, **kwargs))
        except Exception as error:
            show(on_error, error)
            raise

    return awaiting if inspect.iscoroutinefunction(method) else plain


class _Socket:
    """Makes a call of each response. Those with one `stream_id` are answered in order."""

    def __init__(self, url: str, socket: Any) -> None:
        self._url = url
        self._waiting: dict[Json, deque[Watch]] = {}
        self._steering: dict[Json, list[Json]] = {}  # input for after a response, by its id
        self._send = socket.send
        socket.send = self._sending
        socket.recv = _then(socket.recv, self._received, self._broken)
        socket.close = _then(socket.close, self._closed)

    def open(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        return open_request(self._url, kwargs)

    def _sending(self, message: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            event = _event(message)
            if (kind := event.pop("type", None)) == "response.create":
                self._begin(event)
            elif kind == "response.steer":
                said = event["input"]
                waiting = self._steering.setdefault(event["previous_response_id"], [])
                waiting += said if isinstance(said, list) else [said]
        except Exception as error:
            warn_once("follow a WebSocket", error)
        return self._send(message, *args, **kwargs)

    def _begin(self, request: dict[str, Json]) -> None:
        if call := begin(self, (), request):
            watch = Watch(call, makes_calls=False)
            self._waiting.setdefault(request.get("stream_id"), deque()).append(watch)

    def _received(self, message: str | bytes) -> None:
        event = _event(message)
        kind, stream_id = event.get("type"), event.get("stream_id")
        if kind == "response.created" and not self._waiting.get(stream_id):
            # The server goes on by itself after steering.
            previous = event["response"].get("previous_response_id")
            said = self._steering.pop(previous, [])
            self._begin({"stream_id": stream_id, "previous_response_id": previous, "input": said})
        if waiting := self._waiting.get(stream_id):
            waiting[0].feed(event)
            if kind in _LAST_EVENTS:
                waiting.popleft().end(StopIteration(), StopIteration)
            if not waiting:
                del self._waiting[stream_id]

    def _broken(self, error: Exception) -> None:
        if not isinstance(error, TimeoutError):  # after which the caller may read on
            for watch in self._take_waiting():
                watch.end(error)

    def _closed(self, _result: object) -> None:
        for watch in self._take_waiting():
            watch.stop()

    def _take_waiting(self) -> list[Watch]:
        waiting, self._waiting = self._waiting, {}
        return [watch for watches in waiting.values() for watch in watches]


def _event(message: str | bytes) -> dict[str, Json]:
    event = decoded(message)
    return event if isinstance(event, dict) else {}
