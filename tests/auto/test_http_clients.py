"""Under `instrument`, a reply is recorded once, however a plain HTTP client's caller reads it."""

import asyncio
import gzip
import http.client
import io
import json
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import pytest
import requests
import urllib3

from tests.support.providers import ASK, completion, listed, only, turns
from turnscope.tracer.auto.http import ADAPTER
from turnscope.tracer.capture import program

CHAT = {"model": "gpt-4o", "messages": ASK}
SENT = json.dumps(CHAT).encode()
WHOLE = json.dumps(completion()).encode()
CHUNKS = [
    completion() | {"choices": [{"index": 0, "delta": {"content": "H"}}], "usage": None},
    completion() | {"choices": [{"index": 0, "delta": {"content": "i"}, "finish_reason": "stop"}]},
]
EVENTS = [*(f"data: {json.dumps(it)}\n\n".encode() for it in CHUNKS), b"data: [DONE]\n\n"]
BODIES = {"whole": WHOLE, "events": b"".join(EVENTS)}


class Model(BaseHTTPRequestHandler):
    """The path begins with the kind of reply."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        kind = self.path.split("/")[1]
        self.send_response(500 if kind == "down" else 200)
        self.send_header("Connection", "close")
        if kind in ("events", "cut"):
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            pieces = EVENTS[:1] if kind == "cut" else [*EVENTS, b""]
            body = b"".join(b"%x\r\n%s\r\n" % (len(it), it) for it in pieces)
        else:
            body = {"down": b"Try later.", "zipped": gzip.compress(WHOLE)}.get(kind, WHOLE)
            self.send_header("Content-Length", str(len(body)))
            if kind == "zipped":
                self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def instrumented(monkeypatch):
    monkeypatch.setattr(program, "is_instrumented", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for library, owner, name in (
        ("aiohttp", aiohttp.ClientSession, "_request"),
        ("requests", requests.Session, "send"),
        ("urllib.request", urllib.request.AbstractHTTPHandler, "do_open"),
        ("urllib3", urllib3.HTTPConnectionPool, "urlopen"),
    ):
        monkeypatch.setattr(owner, name, getattr(owner, name))  # so that it is put back
        ADAPTER.install(library)


def assert_recorded():
    session = only()
    assert (session["outcome"], session["turns"], session["input_tokens"]) == ("ok", 1, 1000)
    assert (session["cost_usd"], session["cost_partial"]) == (pytest.approx(0.0035), False)
    assert turns()[0]["output"][0]["content"] == "Hi"


def with_aiohttp(host, path, read, **options):
    async def post():
        session = aiohttp.ClientSession(host, **options)
        async with session, session.post(path, json=CHAT) as response:
            assert isinstance(response.content, aiohttp.StreamReader)
            return await read(response)

    return asyncio.run(post())


async def joined(pieces):
    return b"".join([it[0] if isinstance(it, tuple) else it async for it in pieces])


@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize(
    "read",
    [
        lambda response: response.read(),
        lambda response: joined(response.content),
        lambda response: joined(response.content.iter_any()),
        lambda response: joined(response.content.iter_chunked(7)),
        lambda response: joined(response.content.iter_chunks()),
    ],
)
def test_aiohttp(host, kind, read):
    assert with_aiohttp(host, f"/{kind}/chat/completions", read) == BODIES[kind]
    assert_recorded()


@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize(
    "read",
    [
        lambda response: response.read(),
        b"".join,
        lambda response: b"".join(iter(lambda: response.read(7), b"")),
        lambda response: b"".join(iter(lambda: response.read1(7), b"")),
        lambda response: b"".join(iter(io.BufferedReader(response).readline, b"")),
    ],
)
@pytest.mark.parametrize("library", ["urllib", "urllib3"])
def test_a_response_that_is_a_file(host, library, kind, read):
    url = f"{host}/{kind}/chat/completions"
    if library == "urllib":
        response = urllib.request.urlopen(url, SENT)
    else:
        response = urllib3.request("POST", url, body=SENT, preload_content=False)
        response.auto_close = False
    with response:
        assert read(response) == BODIES[kind]
        assert_recorded()


@pytest.mark.parametrize(
    "send",
    [
        lambda url: urllib3.request("POST", url, json=CHAT).data,
        lambda url: urllib3.request("POST", url, json=CHAT, preload_content=False).data,
        lambda url: gzip.decompress(urllib.request.urlopen(url, SENT).read()),
        lambda url: requests.post(url, json=CHAT).content,  # which sends through urllib3
        lambda url: requests.post(f"{url}#stream", json=CHAT).content,
        lambda url: with_aiohttp(None, url, lambda it: it.read()),
        lambda url: gzip.decompress(
            with_aiohttp(None, url, lambda it: it.read(), auto_decompress=False)
        ),
    ],
)
def test_a_compressed_reply(host, send):
    assert send(f"{host}/zipped/chat/completions") == WHOLE
    assert_recorded()


def test_a_stream_that_is_read_to_its_last_event_and_never_closed(host):
    response = urllib.request.urlopen(f"{host}/events/chat/completions", SENT)
    assert next(line for line in response if b"DONE" in line)
    assert_recorded()
    response.close()


async def raise_for_status(response):
    response.raise_for_status()


def raise_in_requests(url):
    with requests.post(url, json=CHAT, stream=True) as response:
        response.raise_for_status()


@pytest.mark.parametrize(
    "send",
    [
        lambda url: urllib.request.urlopen(url, SENT),
        lambda url: with_aiohttp(None, url, raise_for_status),
        lambda url: with_aiohttp(None, url, raise_for_status, raise_for_status=True),
        raise_in_requests,
    ],
)
def test_an_error_ends_the_call_though_its_body_is_never_read(host, send):
    errors = (urllib.error.HTTPError, aiohttp.ClientResponseError, requests.HTTPError)
    with pytest.raises(errors, match="500") as raised:
        send(f"{host}/down/chat/completions")
    assert ["model_error" in it["findings"] for it in listed()] == [True]
    getattr(raised.value, "close", bool)()


@pytest.mark.parametrize(
    ("send", "error"),
    [
        (lambda url: urllib.request.urlopen(url, SENT).read(), http.client.IncompleteRead),
        (lambda url: with_aiohttp(None, url, lambda it: it.read()), aiohttp.ClientPayloadError),
    ],
)
def test_a_stream_that_breaks_has_no_exact_cost(host, send, error):
    with pytest.raises(error):
        send(f"{host}/cut/chat/completions")
    assert only()["cost_usd"] is None or only()["cost_partial"]


def test_other_traffic_gets_its_own_response(host):
    async def kind_of_stream(response):
        return type(response.content)

    assert with_aiohttp(host, "/whole/orders", kind_of_stream) is aiohttp.StreamReader
    with urllib.request.urlopen(f"{host}/whole/orders", SENT) as response:
        assert "read" not in vars(response)
    requests.post(f"{host}/whole/chat/completions", json=CHAT)
    assert_recorded()
