"""Builds a large synthetic store through `Store.write`, the same for the same seed.

    python -m benchmarks.big_store [PATH [SESSIONS]]

Thirty days of four agents in three versions, with fourteen tools, three models, users and tenants.
About one session in ten goes wrong, and one result in fifty is 200 lines long. Nothing is thinned.
With no path, it only times the building of a scratch one.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

from turnscope.clustering import assign_modes
from turnscope.pipeline.stages import Pipeline
from turnscope.records import (
    AgentSpan,
    AnySpan,
    Fault,
    Feedback,
    Message,
    ModelSpan,
    Recording,
    Session,
    ToolCall,
    ToolSpan,
    Usage,
)

DAYS = 30
BATCH = 500
MS = 1_000_000
AGENTS = {
    "support": ("find_user", "get_order", "refund", "send_email", "search_docs"),
    "travel": ("search_flights", "get_weather", "book_flight", "find_user"),
    "research": ("web_search", "read_page", "search_docs"),
    "coder": ("read_file", "run_tests", "apply_patch", "web_search"),
}
# Dollars for a million tokens: in, and out.
MODELS = {"gpt-4o": (2.5, 10), "gpt-4o-mini": (0.15, 0.6), "claude-sonnet-4-5": (3, 15)}
# Each tool that errs: how often, and in what words.
ERRORS = {
    "find_user": (0.06, "user {} not found"),
    "get_order": (0.10, "order {} not found"),
    "refund": (0.05, "refund of {} exceeds the amount paid"),
    "book_flight": (0.12, "not enough seats on flight {}"),
    "get_weather": (0.04, "未找到城市 {}"),
    "web_search": (0.05, "429 Too Many Requests, retry after {} ms"),
    "read_page": (0.08, "403 Forbidden for page {}"),
    "apply_patch": (0.07, "hunk {} does not apply"),
}
REQUESTS = (
    "Where is my order {}?",
    "Please cancel booking {} and refund it",
    "Summarize what is known about case {}",
    "查询北京到上海的航班 {}",
    "Why does test {} fail since yesterday?",
)
LONG_RESULT = "\n".join(f"line {number}: nothing unusual here" for number in range(200))


def recording(
    chance: Random, start_ns: int, age: float = 1.0, turns: int | None = None
) -> Recording:
    """One ended session. `age` runs from 0 to 1 and picks the version."""
    agent = chance.choices(list(AGENTS), (5, 3, 2, 1))[0]
    model = chance.choices(list(MODELS), (3, 4, 2))[0]
    session_id = f"{chance.getrandbits(128):032x}"
    root = AgentSpan(f"{chance.getrandbits(64):016x}", agent, start_ns=start_ns)
    spans: list[AnySpan] = [root]
    looping = turns is None and chance.random() < 0.02
    turns = turns or (6 if looping else chance.choices((1, 2, 3, 4, 8), (2, 8, 6, 3, 1))[0])
    request = chance.choice(REQUESTS).format(chance.randrange(100_000))
    added = [Message("system", f"You are the {agent} agent."), Message("user", request)]
    now, kept, base_id, tokens, call = start_ns, 0, None, 900, None
    for turn in range(1, turns + 1):
        if call is None or not looping:
            call = ToolCall(chance.choice(AGENTS[agent]), {"id": chance.randrange(100_000)})
        call = ToolCall(call.name, call.arguments, f"call_{turn}")
        answers = turn == turns and not looping
        reply = (
            Message("assistant", "Done.") if answers else Message("assistant", tool_calls=(call,))
        )
        usage = Usage(tokens, chance.randrange(20, 200), tokens * 3 // 4 if base_id else 0)
        span = ModelSpan(f"{chance.getrandbits(64):016x}", "chat", root.id, now, model=model)
        span.base_id, span.kept, span.added, span.output = base_id, kept, tuple(added), (reply,)
        span.usage, span.cost_usd = usage, _cost(model, usage)
        span.end_ns = now = now + int(chance.lognormvariate(6.5, 0.5) * MS)
        spans.append(span)
        if not answers:
            tool = _tool_span(chance, call, root.id, now + MS, looping)
            spans.append(tool)
            now = tool.end_ns + MS
            kept, base_id, tokens = kept + len(added), span.id, tokens + 90 + len(tool.result) // 4
            added = [reply, Message("tool", tool.result, tool_call_id=call.id, fault=tool.fault)]
    root.end_ns, root.max_turns = now, turns if looping else None
    session = Session(
        session_id,
        session_id,
        agent,
        state="ended",
        root_id=root.id,
        version=f"v{1 + min(2, int(age * 3))}",
        attributes={"user": f"user-{chance.randrange(500)}", "tenant": chance.choice("abcdef")},
    )
    return Recording(session, spans, Feedback(False) if chance.random() < 0.01 else None)


def recordings(sessions: int, seed: int = 0) -> Iterator[Recording]:
    """Sessions in order of time, up to now, with traffic that grows."""
    chance, end_ns = Random(seed), time.time_ns() - 60_000 * MS
    for number in range(sessions):
        age = ((number + chance.random()) / sessions) ** 0.75
        made = recording(chance, end_ns - int((1 - age) * DAYS * 86_400_000 * MS), age)
        if number % 20 < 4:
            made.session.conversation_id = f"chat-{number // 20}"
        yield made


def build(path: Path, sessions: int, seed: int = 0) -> None:
    """Write the sessions, and put their failures in modes."""
    pending = recordings(sessions, seed)
    with Pipeline(path) as pipeline:
        while batch := list(islice(pending, BATCH)):
            pipeline.write(batch)
        assign_modes(pipeline.store)


def _cost(model: str, usage: Usage) -> float:
    rate_in, rate_out = MODELS[model]
    paid_in = usage.input_tokens - 0.5 * usage.cache_read_tokens
    return (paid_in * rate_in + usage.output_tokens * rate_out) / 1e6


def _tool_span(
    chance: Random, call: ToolCall, parent_id: str, start_ns: int, empty: bool
) -> ToolSpan:
    end_ns = start_ns + int(chance.lognormvariate(3 + len(call.name) / 6, 0.7) * MS)
    span = ToolSpan(f"{chance.getrandbits(64):016x}", call.name, parent_id, start_ns, end_ns)
    span.arguments, span.call_id = call.arguments, call.id
    rate, words = ERRORS.get(call.name, (0, ""))
    if empty:
        span.result = "[]"
    elif chance.random() < rate:
        span.fault = Fault("tool_error", words.format(call.arguments["id"]))
        span.result = f"Error: {span.fault.message}"
    else:
        long = chance.random() < 0.02
        span.result = LONG_RESULT if long else f'{{"id": {call.arguments["id"]}, "status": "ok"}}'
    return span


if __name__ == "__main__":
    started = time.monotonic()
    count = int(sys.argv[2]) if sys.argv[2:] else 100_000
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(sys.argv[1]) if sys.argv[1:] else Path(scratch, "big.db"), count)
    print(f"{count:,} sessions in {time.monotonic() - started:.0f} s")
