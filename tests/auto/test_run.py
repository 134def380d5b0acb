"""`turnscope run` and `instrument`: the program runs as it did, and its calls are recorded."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.cli import report
from tests.support.tracing import recordings

LIBRARY = Path(__file__).resolve().parents[2] / "examples" / "frameworks" / "unchanged"
RUN = [sys.executable, "-m", "turnscope", "run"]
# A hand-written loop. `send` gives the model's message for a request's body.
LOOP = f"""
import json, sys
sys.path.append({str(LIBRARY)!r})
from library import MODEL, URL, find_book

def loop(request, send):
    messages = [{{"role": "user", "content": request}}]
    tools = [{{"type": "function", "function": {{"name": "find_book"}}}}]
    while True:
        messages.append(reply := send(dict(model=MODEL, messages=messages, tools=tools)))
        if not reply.get("tool_calls"):
            return reply["content"]
        (call,) = reply["tool_calls"]
        result = find_book(**json.loads(call["function"]["arguments"]))
        messages.append({{"role": "tool", "tool_call_id": call["id"], "content": result}})

def post(body):
    import httpx2
    return httpx2.post(URL + "/chat/completions", json=body).json()["choices"][0]["message"]
"""


def script(folder, source, name="desk.py", loop=True):
    (folder / name).write_text(LOOP * loop + textwrap.dedent(source), encoding="utf-8")
    return [sys.executable, str(folder / name)]


def run(*command, **options):
    return subprocess.run([*RUN, *command], capture_output=True, text=True, timeout=120, **options)


def ran(*command, **options):
    done = run(*command, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def shapes():
    columns = ("agent", "outcome", "turns", "tool_calls", "input_tokens")
    return [tuple(it[name] for name in columns) for it in report("sessions")[::-1]]


def on_a_terminal(*command, meanwhile=None):
    """The exit status, and the lines on the terminal. `meanwhile` runs after the first of them."""
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    process = subprocess.Popen([sys.executable, "-c", take_terminal, *RUN, *command], stdin=theirs)
    os.close(theirs)
    shown = b""
    try:
        while piece := os.read(ours, 4096):
            shown += piece
            if meanwhile and b"\n" in shown:
                meanwhile(process, ours)
                meanwhile = None
    except OSError:  # how Linux says that the other side has closed
        pass
    status = process.wait(60)
    os.close(ours)
    return status, shown.decode().splitlines()


def test_each_way_of_sending_is_seen_once(tmp_path):
    source = """
    import asyncio, library, httpx2, openai, requests, turnscope as ts
    url, client = URL + "/chat/completions", openai.OpenAI(base_url=URL, api_key="k")
    wrapped = ts.wrap(openai.OpenAI(base_url=URL, api_key="k"))
    message = lambda reply: reply.choices[0].message.model_dump(exclude_none=True)
    first_delta = lambda lines: json.loads(list(lines)[0][5:])["choices"][0]["delta"]

    def streamed(body):
        with httpx2.stream("POST", url, json=body | {"stream": True}) as response:
            return first_delta(response.iter_lines())

    async def awaited(body):
        async with httpx2.AsyncClient() as client:
            async with client.stream("POST", url, json=body | {"stream": True}) as response:
                return first_delta([line async for line in response.aiter_lines()])

    for send in (
        post,
        streamed,
        lambda body: asyncio.run(awaited(body)),
        lambda body: requests.post(url, json=body).json()["choices"][0]["message"],
        lambda body: first_delta(
            requests.post(url, json=body | {"stream": True}, stream=True).iter_lines()
        ),
        lambda body: message(client.chat.completions.create(**body)),
        lambda body: message(wrapped.chat.completions.create(**body)),
        ts.llm(post),
    ):
        library._turns["Where is Dune?"] = 0
        print(loop("Where is Dune?", send))
    """
    assert ran(*script(tmp_path, source)) == "Dune is on shelf 12.\n" * 8
    assert shapes() == [("desk", "ok", 2, 1, 200)] * 8


def test_other_traffic_is_left_alone_and_a_refusal_is_a_failure(tmp_path, db):
    source = """
    import httpx2
    answer = lambda request: httpx2.Response(502, text="<html>Bad gateway</html>")
    client = httpx2.Client(transport=httpx2.MockTransport(answer), base_url="http://shop.test")
    client.post("/v1/messages", json={"to": "ann", "messages": ["hello"]})
    client.post("/surveys/1/responses", json={"input": "five stars"})
    client.post("/batches", json={"model": "T-800", "count": 3})
    client.post("/v1/messages", content=iter([b"streamed"]))
    client.post("/videos", files={"clip": b"holiday"})
    client.get("/batches/17")
    client.post("/orders", json={"model": "T-800", "messages": []})
    client.post("/reviews/responses", json={"model": "T-800", "content": "Runs well"})
    client.post("/batches", json={"model": "T-800", "requests": [3]})
    client.post("/api/generate", json={"model": "invoice", "input": {"number": 3}})
    client.get("/responses/17")
    greeting = {"role": "user", "content": "Hi"}
    client.post("/v1/messages", json={"model": "m", "messages": [greeting]})
    """
    ran(*script(tmp_path, source, loop=False))
    (session,) = report("sessions")
    assert (session["outcome"], session["findings"]) == ("failed", ["model_error"])
    assert "HTTP 502: <html>Bad gateway" in session["story"]


def test_a_tool_that_ends_the_program_is_the_cause(tmp_path):
    done = run("--agent", "front desk", *script(tmp_path, "loop('Where is Emma?', post)"))
    assert done.returncode == 1
    assert done.stderr.endswith("ConnectionResetError: the catalogue hung up\n")
    (session,) = report("sessions")
    assert (session["agent"], session["findings"]) == ("front desk", ["tool_error", "exception"])


@pytest.mark.parametrize(
    "ending",
    [
        "extract(1); os._exit(0)",
        "with multiprocessing.get_context('fork').Pool(1) as pool: pool.map(extract, [1])",
        "with futures.ProcessPoolExecutor(1) as pool: pool.submit(extract, 1).result()",
    ],
    ids=["os._exit", "pool", "executor"],
)
def test_a_run_that_waits_for_no_result_ends_well_with_its_process_or_job(tmp_path, ending):
    source = f"""
    import multiprocessing, os, turnscope as ts
    from concurrent import futures
    tool = {{"type": "function", "function": {{"name": "person"}}}}
    reply = {{"tool_calls": [{{"id": "1", "name": "person", "arguments": {{}}}}]}}
    ask = ts.llm(lambda prompt, tools, tool_choice: reply)

    def extract(_):
        ask("Who is it?", [tool], tool)

    if __name__ == "__main__":
        {ending}
    """
    ran(*script(tmp_path, source, loop=False))
    assert [(it["outcome"], it["findings"]) for it in report("sessions")] == [("ok", [])]


def test_a_traceback_reads_as_it_would_have(tmp_path):
    source = """
    import asyncio, traceback, httpx2, openai

    def refuse(request):
        raise httpx2.ConnectError("refused")

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(refuse))
    sdk = openai.OpenAI(
        api_key="k", base_url="http://model.test", max_retries=0,
        http_client=httpx2.Client(transport=httpx2.MockTransport(refuse)),
    )
    for fail in (
        lambda: asyncio.run(client.get("http://shop.test")),
        lambda: sdk.chat.completions.create(model="m", messages=[]),
        lambda: exec("import workflows"),  # the program's own, with the name of a framework
    ):
        try:
            fail()
        except Exception:
            print(traceback.format_exc())
    """
    (tmp_path / "workflows.py").write_text("1 / 0")
    command = script(tmp_path, source, loop=False)
    plain = subprocess.check_output(command, text=True, timeout=120)
    assert plain.count("ConnectError: refused") == 2
    assert ran(*command) == plain


def test_instrument_comes_late_and_reaches_subprocesses_with_the_settings(tmp_path):
    child = script(tmp_path, "loop('Where is Doon?', post)", "child.py")
    source = f"""
    import httpx2, subprocess, turnscope as ts
    ts.configure(db="other.db", redact_patterns={{"title": "Doon"}})
    ts.instrument()
    ts.instrument()
    loop("Where is Dune?", post)
    subprocess.run({child!r}, check=True, cwd="/")
    """
    subprocess.run(script(tmp_path, source), check=True, cwd=tmp_path, timeout=120)
    stored = recordings(tmp_path / "other.db")
    assert sorted((it.session.agent, len(it.spans)) for it in stored) == [("child", 3), ("desk", 3)]
    assert "Doon" not in repr(stored)


def test_the_program_starts_as_it_would_have(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 'yes'")
    source = """
    import os, sys
    own = getattr(sys.modules.get("sitecustomize"), "MINE", None)
    loaded = [it for it in sys.modules if it.startswith(("turnscope.", "msgspec", "http"))]
    print([own, sys.path, sys.argv[1:], sys.stdin.read()], len(loaded) < 8, file=sys.stderr)
    sys.exit(3)
    """
    command = [*script(tmp_path, source, loop=False), "--db", "-h"]
    for environment in (os.environ, os.environ | {"PYTHONPATH": str(tmp_path)}):
        options = {"env": environment, "input": "typed"}
        plain = subprocess.run(command, capture_output=True, text=True, **options)
        traced = run(*command, **options)
        assert (traced.returncode, traced.stdout, traced.stderr) == (3, "", plain.stderr)
    assert traced.stderr.startswith("['yes', ")
    assert traced.stderr.endswith("True\n")


def test_off_a_terminal_the_program_is_the_process_itself():
    command = ["sh", "-c", "echo $$; kill -PIPE $$"]
    with subprocess.Popen([*RUN, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as it:
        assert (it.communicate()[0], it.returncode) == (b"%d\n" % it.pid, -signal.SIGPIPE)


def test_a_command_that_cannot_run_says_why(tmp_path):
    done = run("app.py", cwd=tmp_path)
    assert done.returncode == 127
    assert "No such file or directory; try `turnscope run python app.py`" in done.stderr


def test_a_terminal_gets_one_line_about_this_run_alone(tmp_path):
    source = "loop('Where is Dune?', post), loop('Where is Doon?', post); sys.exit(4)"
    command = script(tmp_path, source)
    run(*command)
    status, lines = on_a_terminal(*command)
    failed = report("sessions")[0]["id"][:8]
    assert lines == [f"turnscope: 2 sessions, 1 failed. Look with: turnscope show {failed}"]
    assert status == 4


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (lambda _, terminal: os.write(terminal, b"\x03"), signal.SIGINT),
        (lambda process, _: process.send_signal(signal.SIGINT), signal.SIGINT),
        (lambda process, _: process.terminate(), signal.SIGTERM),
    ],
)
def test_on_a_terminal_a_signal_arrives_once_and_ends_both(tmp_path, send, number):
    source = f"""
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
    print("ready", flush=True)
    signal.sigwait([{number}])
    print("again:", signal.sigtimedwait([{number}], 0.3), flush=True)
    signal.signal({number}, signal.SIG_DFL)
    signal.raise_signal({number})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [{number}])
    """
    status, lines = on_a_terminal(*script(tmp_path, source, loop=False), meanwhile=send)
    assert status == -number
    assert lines[1].endswith("again: None")
    assert lines[2].startswith("turnscope: no model call was seen")


def test_an_adapter_that_does_not_fit_warns_once_and_steps_aside(tmp_path):
    files = {
        "smolagents-9.0.dist-info/METADATA": "Name: smolagents\nVersion: 9.0\n",
        "smolagents/__init__.py": "",
        "smolagents/agents.py": "class MultiStepAgent:\n def run(self, job): return job()",
        "agents/__init__.py": "",  # the program's own, which is no reason for a warning
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    source = """
    import agents
    from smolagents.agents import MultiStepAgent
    for request in ("Where is Dune?", "Where is Doon?"):
        print(json.dumps(MultiStepAgent().run(lambda: loop(request, post))))
    """
    done = run(*script(tmp_path, source))
    assert json.loads(done.stdout.splitlines()[0]) == "Dune is on shelf 12."
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("turnscope could not follow all of smolagents")
    assert "9.0" in warning
    assert shapes() == [("desk", "ok", 2, 1, 200), ("desk", "failed", 2, 1, 200)]


def test_anthropic_google_and_bedrock(tmp_path):
    source = """
    import asyncio, json, threading
    from http.server import BaseHTTPRequestHandler, HTTPServer
    import anthropic, boto3
    from google import genai

    USAGE = {"input_tokens": 7, "inputTokens": 7, "promptTokenCount": 7}
    REPLIES = {
        "messages": {"content": [{"type": "text", "text": "Hi"}], "usage": USAGE},
        "converse": {"output": {"message": {"content": [{"text": "Hi"}]}}, "usage": USAGE},
    }
    GEMINI = {
        "candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 7},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = json.dumps(REPLIES.get(self.path.rpartition("/")[2], GEMINI))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write((f"data: {body}\\n\\n" if "sse" in self.path else body).encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, hello = f"http://127.0.0.1:{server.server_port}", {"role": "user", "content": "Hello"}
    claude = anthropic.Anthropic(base_url=url, api_key="k")
    claude.messages.create(model="m", max_tokens=9, messages=[hello])
    bedrock = boto3.client(
        "bedrock-runtime", "us-east-1", endpoint_url=url,
        aws_access_key_id="k", aws_secret_access_key="k",
    )
    bedrock.converse(modelId="m", messages=[hello | {"content": [{"text": "Hello"}]}])
    google = genai.Client(api_key="k", http_options={"base_url": url})
    list(google.models.generate_content_stream(model="m", contents="Hello"))

    async def awaited():
        await google.aio.models.generate_content(model="m", contents="Hello")
        await google.aio.aclose()

    asyncio.run(awaited())
    """
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    ran(*script(tmp_path, source, loop=False), env=environment)
    assert shapes() == [("desk", "ok", 1, 0, 7)] * 4


def test_calls_that_another_instrumentation_also_sees_count_once(tmp_path):
    source = """
    import turnscope as ts
    from opentelemetry.sdk.trace import TracerProvider
    provider = TracerProvider()
    provider.add_span_processor(ts.SpanProcessor())
    tracer = provider.get_tracer("theirs")

    def attributes(operation, tokens):
        return {"gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": tokens}

    def current(body):
        with tracer.start_as_current_span("chat", attributes=attributes("chat", 100)):
            return post(body)

    def beside(body):
        with tracer.start_span("chat", attributes=attributes("chat", 100)):
            return post(body)

    loop("Where is Dune?", current)
    with ts.session("outer"):
        with tracer.start_as_current_span("run", attributes=attributes("invoke_agent", 200)):
            loop("Where is Doon?", beside)
    """
    ran(*script(tmp_path, source))
    assert shapes() == [("desk", "ok", 2, 1, 200), ("outer", "failed", 2, 1, 200)]


def test_a_program_that_calls_no_model_leaves_no_store(tmp_path, db):
    source = """
    import httpx2
    client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200)))
    print(client.post("http://shop.test/orders", json={}).status_code)
    """
    assert ran(*script(tmp_path, source, loop=False)) == "200\n"
    assert not db.parent.exists()


@pytest.mark.parametrize("is_late", [False, True], ids=["imported first", "imported later"])
def test_an_sdk_that_peeks_at_httpx2_never_finds_it_half_imported_by_the_writer(tmp_path, is_late):
    (tmp_path / "openai.py").write_text("")  # like version 2, which does not import httpx2
    source = f"""
        import sys, threading
        import turnscope as ts

        def note(event, args):
            if event == "exec" and args[0].co_filename.endswith("httpx2/__init__.py"):
                print(threading.current_thread().name)

        sys.addaudithook(note)
        if not {is_late}:
            import openai
        with ts.session("desk"):
            import openai
            ts.llm(lambda: {{"model": "gpt-4o", "usage": {{"input_tokens": 1}}}})()
        """
    done = subprocess.run(script(tmp_path, source, loop=False), capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("MainThread\n", "")


def test_a_gateways_cost_and_a_rerank_are_read_from_plain_httpx(tmp_path):
    source = """
        import httpx2
        reply = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 1}}
        answer = httpx2.Response(200, json=reply, headers={"x-litellm-response-cost": "0.5"})
        client = httpx2.Client(transport=httpx2.MockTransport(lambda _: answer), trust_env=False)
        client.post("http://127.0.0.1:9/chat/completions", json={"model": "m", "messages": []})
        answer = httpx2.Response(200, json={"results": []})
        client.post("http://127.0.0.1:9/v2/rerank", json={"model": "m", "documents": ["a"]})
        """
    assert "rerank" in run(*script(tmp_path, source, loop=False)).stderr
    assert (report("stats")["cost_usd"], report("stats")["cost_partial"]) == (0.5, True)
