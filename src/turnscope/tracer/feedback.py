"""`feedback`: a verdict on a session, which goes through the queue like everything else."""

import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turnscope.errors import SettingsError, warn_once
from turnscope.records import Feedback
from turnscope.tracer.capture.snapshot import Snapshot
from turnscope.tracer.writer.entries import CALL_BYTES, ConsumerEntry
from turnscope.tracer.writer.thread import writer

if TYPE_CHECKING:
    from turnscope.pipeline.prepare import Preparer
    from turnscope.pipeline.stages import Pipeline

_OWN_ROOM_BYTES = 2**20
_BOOLEANS = ("bool", "bool_")  # by name, so that NumPy's count without importing it


def feedback(session_id: str | None, ok: bool, comment: str | None = None) -> None:
    """Record a verdict on a session, named by its id or external id, from any process.

    A conversation's id names its last session so far. Negative feedback makes the session
    `failed` and keeps its whole trace. An `ok` that is no boolean is refused, with a warning.
    """
    try:
        sink = writer.sink or writer.activate()
        if sink.settings.disabled:
            return
        if session_id is None or session_id == "":
            raise SettingsError("it names no session; read session_id() inside the run")
        if type(ok).__name__ not in _BOOLEANS:
            raise SettingsError(f"ok must be True or False, not a {type(ok).__name__}")
        # Feedback is rare and precious, so it has room of its own beyond that of the calls.
        sink.backlog.make_room()
        if not sink.backlog.has_room(_OWN_ROOM_BYTES):
            raise SettingsError("the queue is full")
        text = None if comment is None else str(Snapshot().take(comment))
        given = str(Snapshot().take(session_id)), Feedback(bool(ok), text, time.time_ns())
        sink.backlog.add(ConsumerEntry(CALL_BYTES + len(text or ""), _verdicts, given))
        writer.after_call(sink, outermost=True)
    except Exception as error:
        warn_once("record feedback", error)


class _Verdicts:
    def consume(
        self, pipeline: "Pipeline", preparer: "Preparer", items: list[tuple[str, Feedback]]
    ) -> None:
        for name, raw in items:
            target, redacted, scrub = preparer.feedback(name, raw.ok, raw.comment)
            pipeline.store.add_feedback(target, replace(redacted, time_ns=raw.time_ns), scrub)

    def maintain(self) -> None:
        pass


_verdicts = _Verdicts()
