"""`turnscope export` against receivers that fail in every way the protocol allows."""

import json
import logging
import random
import ssl
import time
from email.utils import formatdate

import grpc
import pytest
import trustme

from tests.support import cli
from tests.support.exports import KEEP_ALL, fill
from tests.support.receivers import Reply, attributes, free_port, over_grpc, over_http
from tests.support.recordings import recording
from turnscope.otlp.export import delivery

both = pytest.mark.parametrize("receiving", [over_http, over_grpc])
SPANS = 6  # of `recording(n)`: the agent, two turns, two model calls and a tool call


@pytest.fixture(autouse=True)
def one_session(db, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_DELAY_S", 0.01)
    return fill(db, recording(1, fails=True, policy=KEEP_ALL))[0]


def export(url, *options, status=0):
    return json.loads(cli.run("export", "--to", url, "--json", *options, status=status).stdout)


@both
def test_a_session_sent_twice_is_the_same_bytes(receiving, one_session):
    with receiving() as receiver:
        report = export(receiver.url)
        assert cli.spawn("export", "--to", receiver.url).returncode == 0
    assert (report["sessions"], report["spans"], report["lost_spans"]) == (1, SPANS, 0)
    assert report["trace_ids"] == [one_session]
    first, second = receiver.requests
    assert first.body == second.body


@both
def test_rejected_spans_are_reported_and_not_retried(receiving):
    replies = Reply(rejected=2, message="too old"), Reply(message="only a warning")
    with receiving(*replies) as receiver:
        result = cli.run("export", "--to", receiver.url, status=1)
        assert len(receiver.requests) == 1
        assert "2 spans lost" in result.stdout
        assert "2 spans rejected: too old" in result.stderr
        assert export(receiver.url)["lost_spans"] == 0


def test_json_over_http_is_read_and_answered_in_json(one_session):
    with over_http(Reply(rejected=2)) as receiver:
        assert export(receiver.url, "--protocol", "http/json", status=1)["lost_spans"] == 2
    (request,) = receiver.requests
    assert request.headers["content-type"] == "application/json"
    spans = json.loads(request.body)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert {span["traceId"] for span in spans} == {one_session}


@pytest.mark.parametrize(
    ("receiving", "reply"),
    [
        *((over_http, Reply(code)) for code in (429, 502, 503, 504)),
        *((over_grpc, Reply(code)) for code in ("UNAVAILABLE", "ABORTED", "DATA_LOSS")),
        (over_grpc, Reply("RESOURCE_EXHAUSTED", retry_after=0)),
        (over_http, Reply(503, retry_after="soon")),
        (over_http, Reply(503, retry_after="nan")),
    ],
)
def test_what_the_protocol_retries_is_retried(receiving, reply):
    with receiving(reply, reply) as receiver:
        assert export(receiver.url)["spans"] == SPANS
    assert (len(receiver.requests), len(receiver.spans)) == (3, SPANS)


@pytest.mark.parametrize(
    ("receiving", "code"),
    [
        *((over_http, code) for code in (400, 500)),
        *((over_grpc, code) for code in ("INVALID_ARGUMENT", "INTERNAL", "RESOURCE_EXHAUSTED")),
    ],
)
def test_nothing_else_is_retried(receiving, code):
    with receiving(Reply(code, message="no good")) as receiver:
        report = export(receiver.url, status=1)
    assert (len(receiver.requests), report["spans"], report["lost_spans"]) == (1, 0, SPANS)
    assert "no good" in next(iter(report["loss_reasons"]))


@pytest.mark.parametrize("form", ["seconds", "date", "grpc"])
def test_a_retry_waits_as_long_as_it_is_asked_to(form, monkeypatch):
    waits = []
    monkeypatch.setattr("turnscope.otlp.export.job.time.sleep", waits.append)
    receiving, reply = {
        "seconds": (over_http, Reply(429, retry_after=60)),
        "date": (over_http, Reply(503, retry_after=formatdate(time.time() + 60, usegmt=True))),
        "grpc": (over_grpc, Reply("UNAVAILABLE", retry_after=60)),
    }[form]
    with receiving(reply) as receiver:
        export(receiver.url, "--retry-for", "5m")
    assert 30 < max(waits) <= 60


@pytest.mark.parametrize(
    ("reply", "hint"),
    [
        (Reply(302, headers=(("Location", "/login"),)), "redirects are not followed"),
        (Reply(307, headers=(("Location", "/elsewhere"),)), "redirects are not followed"),
        (Reply(200, body=b"<!doctype html><title>Jaeger UI</title>"), "a web page, not OTLP"),
        (Reply(401), "OTEL_EXPORTER_OTLP_HEADERS"),
        (Reply(404), "port and path"),
    ],
)
def test_a_wrong_address_or_key_is_no_success(reply, hint):
    with over_http(reply) as receiver:
        report = export(receiver.url, status=1)
    assert (len(receiver.requests), report["sessions"], report["unsent_sessions"]) == (1, 0, 1)
    assert hint in report["error"]


@pytest.mark.parametrize("body", [b"", b"{}", b"OK"])
def test_a_plain_success_is_one(body):
    with over_http(Reply(body=body, headers=(("Content-Type", "text/plain"),))) as receiver:
        assert export(receiver.url)["spans"] == SPANS


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_closed_port_is_named(scheme):
    url = f"{scheme}://127.0.0.1:{free_port()}"
    result = cli.run("export", "--to", url, "--retry-for", "0.1", status=1)
    assert "1 session not sent" in result.stderr
    assert "refused" in result.stderr


@both
@pytest.mark.parametrize("timeout", ["0.2", "200"])
def test_the_timeout_is_read_in_either_unit(receiving, timeout, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", timeout)
    with receiving(Reply("hang")) as receiver:
        assert export(receiver.url)["spans"] == SPANS
    assert len(receiver.requests) >= 2


@both
def test_requests_are_split_by_size_and_a_huge_span_is_cut(receiving, db):
    many = recording(2, turns=150, text="x" * 30_000, policy=KEEP_ALL)
    huge = recording(3, text="y" * 5_000_000, policy=KEEP_ALL)
    fill(db, many, huge)
    with receiving() as receiver:
        report = export(receiver.url, "--max-trace-mb", 0)
    assert (report["sessions"], report["lost_spans"], report["cut_sessions"]) == (3, 0, 1)
    results = [attributes(span).get("gen_ai.tool.call.result", "") for span in receiver.spans]
    assert sum(result.endswith("x" * 30_000) for result in results) == 150
    (cut,) = (result for result in results if "yyy" in result)
    assert cut.endswith("chars in all]")


@both
def test_a_lower_limit_loses_only_the_spans_that_are_over_it(receiving, db):
    fill(db, recording(2, turns=40, text="x" * 3000), recording(3, text="y" * 200_000))
    with receiving(max_bytes=50_000) as receiver:
        report = export(receiver.url, status=1)
    # The large result is on its tool call and in the next model call's input.
    assert (report["sessions"], report["lost_spans"]) == (3, 2)
    ids = {(span.trace_id, span.span_id) for span in receiver.spans}
    assert len(ids) == len(receiver.spans) == report["spans"] == 2 * SPANS - 2 + 123


@both
def test_headers_and_compression_come_from_the_standard_variables(receiving, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "unused=1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "X-Scope-OrgID=shop, key=a%20b=")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    with receiving() as receiver:
        export(receiver.url)
    headers = receiver.requests[0].headers
    assert (headers["x-scope-orgid"], headers["key"]) == ("shop", "a b=")
    assert "unused" not in headers
    assert headers.get("content-encoding") == ("gzip" if receiving is over_http else None)


@pytest.mark.parametrize(
    ("variable", "suffix", "path"),
    [
        ("TURNSCOPE_EXPORT", "/", "/v1/traces"),
        ("TURNSCOPE_EXPORT", "/otlp/traces?tenant=a", "/otlp/traces?tenant=a"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", "/v1/traces"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/otlp/", "/otlp/v1/traces"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/mine", "/mine"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "", "/"),
    ],
)
def test_the_url_can_come_from_the_environment(variable, suffix, path, monkeypatch):
    with over_http() as receiver:
        monkeypatch.setenv(variable, receiver.url + suffix)
        cli.run("export")
    assert receiver.requests[0].path == path


def test_a_grpc_endpoint_with_no_scheme_uses_tls_unless_it_is_insecure(monkeypatch):
    with over_grpc() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url.removeprefix("grpc://"))
        cli.run("export", "--retry-for", 0, status=1)
        assert not receiver.requests
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_INSECURE", "True")
        cli.run("export")
    assert len(receiver.spans) == SPANS


@both
@pytest.mark.parametrize(("name", "value"), [("COMPRESSION", "deflate"), ("TIMEOUT", "0")])
def test_values_that_the_sdks_take_are_taken(receiving, name, value, monkeypatch):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with receiving() as receiver:
        export(receiver.url)
    assert len(receiver.spans) == SPANS


@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_json_is_compressed_too(compression, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    with over_http() as receiver:
        export(receiver.url, "--protocol", "http/json")
    assert receiver.requests[0].headers["content-encoding"] == compression
    assert json.loads(receiver.requests[0].body)["resourceSpans"]


def test_the_sdks_exporter_sends_and_leaves_the_app_alone(caplog, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "cookie=a=made-up;b=2")
    with over_http(Reply(503)) as receiver:
        export(receiver.url)
    headers = receiver.requests[-1].headers
    assert headers["user-agent"].startswith("OTel-OTLP-Exporter-Python/")
    assert headers["cookie"] == "a=made-up;b=2"
    assert (len(receiver.requests), caplog.records) == (2, [])


def test_our_own_senders_leave_a_seeded_apps_sequence_alone():
    before = random.getstate()
    with over_http(Reply(503)) as receiver:
        export(receiver.url, "--protocol", "http/json")
    assert (len(receiver.requests), random.getstate()) == (2, before)


def test_the_protocol_can_be_chosen_apart_from_the_url(monkeypatch):
    with over_grpc() as receiver:
        url = receiver.url.replace("grpc", "http")
        export(url, "--protocol", "grpc")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        export(url)
    assert len(receiver.requests) == 2
    with over_http() as receiver:
        export(receiver.url + "/v1/traces")  # only HTTP has paths


@both
def test_tls_checks_the_server_and_can_show_a_client_certificate(receiving, tmp_path, monkeypatch):
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("agent.example")
    if receiving is over_http:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.verify_mode = ssl.CERT_REQUIRED
        server.configure_cert(tls)
        authority.configure_trust(tls)
    else:
        pair = (server.private_key_pem.bytes(), server.cert_chain_pems[0].bytes())
        tls = grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), True)
    files = {
        "CERTIFICATE": authority.cert_pem,
        "CLIENT_CERTIFICATE": client.cert_chain_pems[0],
        "CLIENT_KEY": client.private_key_pem,
    }
    with receiving(tls=tls) as receiver:
        error = export(receiver.url, "--retry-for", 0, status=1)["error"]
        assert "CERTIFICATE_VERIFY_FAILED" in error or "certificate verify failed" in error
        for name, pem in files.items():
            pem.write_to_path(tmp_path / name)
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(tmp_path / name))
        assert export(receiver.url)["spans"] == SPANS


@both
def test_a_receiver_on_this_host_is_not_reached_through_a_proxy(receiving, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    with receiving() as receiver:
        assert export(receiver.url, "--retry-for", 0)["spans"] == SPANS


def test_credentials_are_sent_and_never_shown(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    secrets = ["made-up-password", "made-up-query-key", "made-up-header-key"]
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"x-key=Bearer%20{secrets[2]}")
    with over_http(Reply(401, message=f"bad key: {' '.join(secrets)}")) as receiver:
        url = receiver.url.replace("//", f"//agent:{secrets[0]}@") + f"?key={secrets[1]}"
        shown = cli.run("export", "--to", url, status=1).output
    shown += cli.run("export", "--to", url, "--retry-for", 0, status=1).output
    shown += cli.run("export", "--to", url.replace("@", "/@").replace("?", ":x?"), status=1).output
    (request,) = receiver.requests
    assert request.headers["authorization"] == "Basic YWdlbnQ6bWFkZS11cC1wYXNzd29yZA=="
    assert request.path.endswith(secrets[1])
    assert "bad key" in shown
    assert "made-up" not in shown + caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEADERS", "made-up-key"),
        ("HEADERS", "key=made-up%0D%0Aother: 1"),
        ("TIMEOUT", "soon"),
        ("TIMEOUT", "-1"),
        ("PROTOCOL", "thrift"),
        ("COMPRESSION", "zip"),
        ("CERTIFICATE", "no-such-file"),
    ],
)
def test_a_bad_variable_is_named(name, value, monkeypatch):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with over_http() as receiver:
        output = cli.run("export", "--to", receiver.url, status=1).output
    assert f"OTEL_EXPORTER_OTLP_{name}" in output
    assert "made-up" not in output
    assert not receiver.requests


@pytest.mark.parametrize("url", ["127.0.0.1:1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"])
def test_a_bad_url_is_refused_with_an_example(url):
    assert "http://host:4318" in cli.run("export", "--to", url, status=1).output
