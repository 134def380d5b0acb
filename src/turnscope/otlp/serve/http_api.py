"""The sidecar's HTTP routes."""

import asyncio
import io
from typing import Annotated

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from prometheus_client import CONTENT_TYPE_LATEST

from turnscope.errors import InputError
from turnscope.otlp.ingest.wire import MAX_REQUEST_BYTES
from turnscope.otlp.serve import refusals
from turnscope.otlp.serve.access import Access
from turnscope.otlp.serve.admission import RequestPlace
from turnscope.otlp.serve.bodies import check_size, inflated
from turnscope.otlp.serve.metrics import Metrics
from turnscope.otlp.serve.refusals import BusyError, UnsupportedError
from turnscope.otlp.serve.worker import Worker

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
MAX_FEEDBACK_BYTES = 1024 * 1024
SILENCE_S = 15  # after which a connection is given up, within a request or between two
HEALTH_PATHS = ("/healthz", "/health")

_SIGNALS = {
    "/v1/traces": "traces",
    "/api/public/otel/v1/traces": "traces",  # Langfuse's
    "/v1/logs": "logs",
    "/v1/metrics": "metrics",
}
# A browser asks leave before a page sends JSON or these types, and we never give it.
_PROTOBUF_TYPES = (PROTOBUF, "application/protobuf")
_ENCODINGS = ("identity", "gzip", "x-gzip", "deflate")
_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]


class _Feedback(msgspec.Struct, forbid_unknown_fields=True):
    ok: bool
    session_id: _Id | None = None
    trace_id: _Id | None = None
    comment: str | None = None


class HttpApi:
    """OTLP/HTTP, feedback, the health check and Prometheus's scrapes."""

    def __init__(self, access: Access, worker: Worker, metrics: Metrics) -> None:
        self._access, self._worker, self._metrics = access, worker, metrics

    def application(self) -> web.Application:
        """The routes. Bodies are left compressed until their turn, to bound memory."""

        @web.middleware
        async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._guarded(request, handler)

        app = web.Application(middlewares=[guarded], handler_args={"auto_decompress": False})
        for path in _SIGNALS:
            app.router.add_post(path, self._export)
        app.router.add_post("/v1/feedback", self._feedback)
        app.router.add_get("/metrics", self._scrape)
        for path in HEALTH_PATHS:
            app.router.add_get(path, self._health)
        return app

    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        try:
            if request.path not in HEALTH_PATHS:
                self._access.check_not_from_a_page(headers.get("Host", ""), headers.get("Origin"))
                self._access.check_token(headers.get("Authorization", ""))
            return await handler(request)
        except web.HTTPNotFound:
            hint = "there is no such path; spans go to /v1/traces, and logs to /v1/logs"
            return _reply(request, Status(code=5, message=hint), 404)
        except web.HTTPException:
            raise
        except Exception as error:
            refusal = refusals.refusal_for(error)
        self._metrics.refused[refusal.status] += 1
        status = Status(code=refusal.code.value[0], message=str(refusal))
        response = _reply(request, status, refusal.status)
        if isinstance(refusal, BusyError):
            response.headers["Retry-After"] = str(refusals.RETRY_AFTER_S)
        elif isinstance(refusal, refusals.UnauthorizedError):
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _export(self, request: web.Request) -> web.Response:
        if request.content_type not in (JSON, *_PROTOBUF_TYPES):
            raise UnsupportedError(f"Content-Type must be {PROTOBUF} or {JSON}")
        encoding, is_json = _encoding(request), request.content_type == JSON
        with self._worker.admitted() as place:
            body = await _body(request, MAX_REQUEST_BYTES, place)
            reply = await self._worker.add(_SIGNALS[request.path], body, is_json, encoding)
        return _reply(request, reply)

    async def _feedback(self, request: web.Request) -> web.Response:
        if request.content_type != JSON:
            raise UnsupportedError(f"Content-Type must be {JSON}")
        with self._worker.admitted() as place:
            body = await _body(request, MAX_FEEDBACK_BYTES, place)
            try:
                given = msgspec.json.decode(
                    inflated(body, _encoding(request), MAX_FEEDBACK_BYTES), type=_Feedback
                )
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise InputError(f"the feedback is not valid: {error}") from None
            target = given.session_id or (given.trace_id or "").lower()
            if not target or (given.session_id and given.trace_id):
                raise InputError("the feedback must have either `session_id` or `trace_id`")
            sessions = await self._worker.add_feedback(
                target, bool(given.trace_id), given.ok, given.comment
            )
        return web.json_response({"sessions": sessions}, status=200 if sessions else 202)

    async def _scrape(self, _request: web.Request) -> web.Response:
        text = await asyncio.to_thread(self._metrics.render)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _health(self, _request: web.Request) -> web.Response:
        trouble = self._worker.trouble()
        return web.json_response({"status": trouble or "ok"}, status=503 if trouble else 200)


def _reply(request: web.Request, message: Message, status: int = 200) -> web.Response:
    """Answer in the encoding that the request came in."""
    if request.content_type in _PROTOBUF_TYPES:
        body, content_type = message.SerializeToString(), request.content_type
    else:
        body, content_type = MessageToJson(message, indent=None).encode(), JSON
    return web.Response(body=body, status=status, content_type=content_type)


def _encoding(request: web.Request) -> str:
    encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
    if encoding not in _ENCODINGS:
        raise UnsupportedError("Content-Encoding must be gzip or deflate, or be left out")
    return encoding


async def _body(request: web.Request, limit: int, place: RequestPlace) -> bytes:
    check_size(request.content_length or 0, limit)
    body = io.BytesIO()
    try:
        async with place.receiving():
            while chunk := await _next_chunk(request):
                check_size(place.size + len(chunk), limit)
                place.hold(len(chunk))
                body.write(chunk)
    except (OSError, web.RequestPayloadError):
        raise BusyError("the body did not arrive whole") from None
    return body.getvalue()


async def _next_chunk(request: web.Request) -> bytes:
    async with asyncio.timeout(SILENCE_S):
        return await request.content.readany()
