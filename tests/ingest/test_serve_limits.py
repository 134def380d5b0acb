"""Bodies that are too much for the sidecar, and senders that stall."""

import gzip
import json
import socket
import threading
from contextlib import ExitStack

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.ingest.test_serve import EXPORT, a_run, over_grpc, stored
from tests.support.ingest import Sidecar, document, protobuf
from turnscope.otlp.serve import bodies
from turnscope.otlp.serve.refusals import TooLargeError

TEXTS = st.text('a\\",[{', max_size=6)
VALUES = st.recursive(
    TEXTS | st.integers(),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXTS, inner, min_size=1),
)


@pytest.fixture
def unparsed(monkeypatch):
    """Low limits, and readers that only say that they were reached."""
    monkeypatch.setattr(bodies, "MAX_REQUEST_SPANS", 10)
    monkeypatch.setattr(bodies, "MAX_REQUEST_VALUES", 100)
    for reader in ("read_json", "read_protobuf"):
        monkeypatch.setattr(bodies, reader, lambda *_: "parsed")


def values_in(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(1 + values_in(it) for it in inner)


@given(VALUES, st.integers(1, 9))
def test_json_values_are_counted_exactly_whatever_their_strings_hold(monkeypatch, value, chunk):
    monkeypatch.setattr(bodies, "_CHUNK_BYTES", chunk)
    monkeypatch.setattr(bodies, "read_json", lambda *_: "parsed")
    body = json.dumps(value).encode()
    monkeypatch.setattr(bodies, "MAX_REQUEST_VALUES", values_in(value))
    assert bodies.read_json_request(body) == "parsed"
    monkeypatch.setattr(bodies, "MAX_REQUEST_VALUES", values_in(value) - 1)
    with pytest.raises(TooLargeError):
        bodies.read_json_request(body)


@pytest.mark.parametrize(
    "shape",
    [
        lambda spans: {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]},
        lambda spans: [{"batches": [{"scope_spans": [{"spans": [it]}]}]} for it in spans],
        lambda spans: {"data": [{"traceID": "1", "spans": spans}]},
    ],
)
def test_json_spans_are_counted_before_they_are_parsed(unparsed, shape):
    assert bodies.read_json_request(json.dumps(shape([{}] * 10)).encode()) == "parsed"
    with pytest.raises(TooLargeError, match="10 spans"):
        bodies.read_json_request(json.dumps(shape([{}] * 11)).encode())


@pytest.mark.parametrize(
    ("spans", "is_refused"),
    [
        ([{"name": "x" * 500}] * 10, False),
        ([{}] * 11, True),
        ([{"events": [{"attributes": [{}] * 101}]}], True),
    ],
)
def test_protobuf_is_counted_before_it_is_parsed(unparsed, spans, is_refused):
    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}])
    if is_refused:
        with pytest.raises(TooLargeError):
            bodies.read_protobuf_request(request.SerializeToString())
    else:
        assert bodies.read_protobuf_request(request.SerializeToString()) == "parsed"


def stalled(sidecar, sent):
    """A connection that has been told to go on with its body, and stops after `sent` bytes."""
    connection = socket.create_connection(("127.0.0.1", sidecar.port), timeout=60)
    connection.sendall(
        b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Content-Length: 100000\r\nExpect: 100-continue\r\n\r\n"
    )
    assert b" 100 " in connection.recv(1000)
    connection.sendall(b" " * sent)
    return connection


@pytest.mark.parametrize("limit", ["MAX_WAITING_REQUESTS = 2", "MAX_WAITING_BYTES = 20_000"])
def test_senders_that_stall_give_way_to_those_that_do_not(db, limit):
    prelude = f"from turnscope.otlp.serve import admission; admission.{limit}"
    with Sidecar(db, prelude=prelude) as sidecar, ExitStack() as stack:
        first, _ = (stack.enter_context(stalled(sidecar, 10_000)) for _ in range(2))
        assert sidecar.request("GET", "/healthz").status == 200
        trace, spans = a_run()
        headers = {"Content-Encoding": "gzip"}
        body = gzip.compress(json.dumps(document(spans)).encode())
        assert sidecar.post(body, headers=headers).status == 200
        assert stored(sidecar, trace) == [(4, 2, 200)]
        assert b" 503 " in first.recv(1000)


def test_a_grpc_call_that_sends_nothing_is_given_up(db):
    prelude = "from turnscope.otlp.serve import admission; admission.READ_TIMEOUT_S = 1"
    done = threading.Event()
    with (
        Sidecar(db, prelude=prelude) as sidecar,
        grpc.insecure_channel(sidecar.grpc, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        call = channel.stream_unary(EXPORT).future(iter(done.wait, True), timeout=60)
        try:
            assert call.exception().code() == grpc.StatusCode.UNAVAILABLE
        finally:
            done.set()


def test_grpc_takes_each_compression(db):
    with Sidecar(db) as sidecar:
        for compression in grpc.Compression:
            trace, spans = a_run(result="much the same " * 100)
            over_grpc(sidecar, protobuf(document(spans)), compression=compression)
            assert stored(sidecar, trace) == [(4, 2, 200)]
