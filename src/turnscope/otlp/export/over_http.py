"""OTLP over HTTP, through the SDK's exporter.

That exporter reports success for rejected spans, a redirect and a web page, and it retries and logs
by itself. So it is given a session that reads the reply for us, and tells it that all went well.
"""

import gzip
import logging
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import responses
from typing import Any

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry import context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan

from turnscope.otlp.export import otlp_json
from turnscope.otlp.export.destination import JSON, Destination
from turnscope.otlp.export.senders import Answer, Sender, untraced

MAX_REPLY_BYTES = 4 * 2**20

_RETRY = (408, 429, 502, 503, 504)
_HINTS = {
    401: "check the key in OTEL_EXPORTER_OTLP_HEADERS",
    403: "check the key in OTEL_EXPORTER_OTLP_HEADERS",
    404: "check the URL's port and path",
    405: "check the URL's port and path",
    407: "check the proxy's credentials",
    415: "try another protocol",
}
_NOT_OTLP = "it answered with a web page, not OTLP; the receiver's port is usually 4318"
# These would log a key: urllib3 one in the path or query, and the SDK a header that it cannot read.
_TELLING_LOGGERS = ("urllib3.connectionpool", "urllib3.connection", "opentelemetry.util.re")


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)


class HttpSender(Sender):
    """Posts protobuf or JSON over a connection that is kept open."""

    def __init__(self, where: Destination) -> None:
        self._where = where
        self._url = f"{'https' if where.is_secure else 'http'}://{where.address}{where.path}"
        self._session = _AnsweredSession(where)
        for name in _TELLING_LOGGERS if where.secrets else ():
            logging.getLogger(name).addFilter(_is_not_ours)
        with untraced():
            self._exporter = OTLPSpanExporter(
                self._url, headers=where.headers, timeout=where.timeout_s, session=self._session
            )

    def send(self, spans: Sequence[ReadableSpan]) -> Answer:
        self._session.answer = Answer("invalid", "the exporter could not encode the spans")
        if self._where.protocol == JSON:
            self._post_json(otlp_json.encode(spans))
        else:
            self._exporter.export(spans)
        return self._session.answer

    def release(self) -> None:
        self._session.close()

    def _post_json(self, body: bytes) -> None:
        """The SDK's exporter writes only protobuf."""
        where = self._where
        headers = where.headers | {"content-type": "application/json"}
        if where.compression != "none":
            headers["content-encoding"] = where.compression
            body = gzip.compress(body, 3) if where.compression == "gzip" else zlib.compress(body)
        self._session.post(self._url, body, headers=headers, timeout=where.timeout_s)


class _AnsweredSession(requests.Session):
    """Keeps how its last request went in `answer`, and gives the caller a plain success."""

    answer: Answer

    def __init__(self, where: Destination) -> None:
        super().__init__()
        self._where = where
        self.auth = lambda request: request  # or ~/.netrc would replace the user's header
        self.trust_env = not where.is_local
        if where.client_certificate:
            key = where.client_key or where.client_certificate
            self.cert = (str(where.client_certificate), str(key))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options |= {"allow_redirects": False, "stream": True}
        if certificate := self._where.certificate:
            options["verify"] = str(certificate)  # or REQUESTS_CA_BUNDLE would win
        try:
            with super().send(request, **options) as response:
                self.answer = self._answer(response, _read(response, self._where.timeout_s))
        except requests.RequestException as error:
            self.answer = self._failure(error)
        success = requests.Response()
        success.status_code = HTTPStatus.OK
        return success

    def _answer(self, response: requests.Response, body: bytes) -> Answer:
        code = response.status_code
        content_type = response.headers.get("content-type", "").lower()
        is_page = body.lstrip().startswith(b"<")
        if 200 <= code < 300:
            if is_page:
                return Answer("refused", _NOT_OTLP)
            reply = ExportTraceServiceResponse()
            _parse(body, content_type, reply)
            partial = reply.partial_success
            said = self._where.quote(partial.error_message)
            return Answer("accepted", said, partial.rejected_spans)

        status = Status()
        _parse(body, content_type, status)
        said = status.message or ("" if is_page else body.decode(errors="replace"))
        message = f"HTTP {code} {responses.get(code, '')}".rstrip()
        if said.strip():
            message += f": {self._where.quote(said)}"
        if code in _RETRY:
            return Answer("retry", message, retry_after_s=_retry_after_s(response))
        if code == 413 or (code == 400 and "request body too large" in said):  # as the Collector
            return Answer("too_large", message)
        if code < 400:
            # Following it would hand the spans and the key to an address that nobody set.
            return Answer("refused", f"{message}; redirects are not followed, so set the final URL")
        if code in _HINTS:
            return Answer("refused", f"{message}; {_HINTS[code]}")
        return Answer("invalid", message)

    def _failure(self, error: requests.RequestException) -> Answer:
        """Name the innermost cause: the outer ones quote the URL."""
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        name = type(cause).__name__
        if isinstance(error, requests.Timeout) or isinstance(cause, TimeoutError):
            return Answer("retry", f"no answer in {self._where.timeout_s:g} s")
        if name == "BadStatusLine":
            return Answer("refused", "it does not speak HTTP/1; for gRPC, use grpc://")
        reason = self._where.quote(getattr(cause, "strerror", None) or name)
        if name == "SSLCertVerificationError":
            return Answer("refused", f"{reason}; see OTEL_EXPORTER_OTLP_CERTIFICATE")
        if isinstance(cause, ConnectionResetError | BrokenPipeError):
            # A gRPC server may hang up before its greeting is read, but so may one that restarts.
            reason += "; if the port is gRPC's, use grpc://"
        return Answer("retry", reason)


def _read(response: requests.Response, timeout_s: float) -> bytes:
    deadline = time.monotonic() + timeout_s
    body = bytearray()
    for chunk in response.iter_content(8192):
        body += chunk
        if len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
            break
    return bytes(body)


def _parse(body: bytes, content_type: str, reply: Message) -> None:
    """Fill `reply` if the body is one. Proxies answer with anything."""
    try:
        if "protobuf" not in content_type and body.lstrip().startswith(b"{"):
            json_format.Parse(body, reply, ignore_unknown_fields=True)
        else:
            reply.ParseFromString(body)
    except (DecodeError, json_format.ParseError, UnicodeError):
        reply.Clear()


def _retry_after_s(response: requests.Response) -> float:
    text = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text).timestamp() - time.time()
    return 0
