"""Loads what spans need before the sidecar says that it is ready, so that no sender waits."""

import gc

from turnscope.pipeline.prepare import Preparer
from turnscope.pipeline.summaries import summarize
from turnscope.records import Message, ModelSpan, Recording, Session, ToolCall, Usage


def warm_up(preparer: Preparer) -> None:
    """Price, redact and diagnose a small run, which is not stored."""
    request = Message("user", "Where is order 1042? Write to ann@example.com.")
    ask = Message("assistant", tool_calls=(ToolCall("find_order", {"id": 1042}, "a"),))
    result = Message("tool", "Error: there is no such order", tool_call_id="a")
    answer = Message("assistant", "I have sent the details.")
    calls = [
        ModelSpan("1", "chat", added=(request,), output=(ask,)),
        ModelSpan("2", "chat", added=(request, ask, result), output=(answer,)),
    ]
    calls[0].model, calls[0].usage = "gpt-4o", Usage(10, 10)
    recording = Recording(Session("0", "0", "warm-up", state="ended"), [*calls])
    preparer.prepare(recording)
    summarize(recording, usual_cost_usd=None)
    gc.freeze()  # or each full collection would go through all that is now loaded
    gc.set_threshold(20_000)  # a request's objects live until its reply, and few are in cycles
