"""Makes the record of an HTTP request to a provider, whichever client sends it."""

import re
from collections import OrderedDict
from collections.abc import Iterable
from time import time_ns

import msgspec

from turnscope.errors import TurnscopeError, warn_once
from turnscope.providers import provider_of, read_path, unlisted_path
from turnscope.providers.faults import is_pending
from turnscope.providers.side_calls import BILLING_FIELDS, SideCallReader
from turnscope.records import AnySpan, Json, ModelSpan, Status
from turnscope.tracer.capture.calls import Call, current
from turnscope.tracer.capture.chunks import ChunkReader, Chunks
from turnscope.tracer.capture.model_calls import ModelCall
from turnscope.tracer.capture.model_sites import split_request
from turnscope.tracer.capture.responses import body_of, decoded
from turnscope.tracer.capture.snapshot import Snapshot
from turnscope.tracer.writer.sink import Sink
from turnscope.tracer.writer.thread import writer

_MAX_JOBS = 10_000
_CREDENTIALS = re.compile(r"(?<=//)[^/]*@")
_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

# The background replies and batches that this process has seen, and whether each is recorded.
_jobs: OrderedDict[str | None, bool] = OrderedDict()


class _Unfetched:
    """Warns at exit of the jobs that were started here, and whose results were not seen."""

    def __init__(self) -> None:
        self.started_for: dict[str | None, Sink] = {}

    def stop(self) -> None:
        if writer.sink in self.started_for.values():  # a forked child has another
            cause = TurnscopeError("its result was not fetched, so costs are shown as partial")
            warn_once("price a batch or a background reply", cause)


_unfetched = _Unfetched()


def open_request(url: str, fields: object, method: str = "post") -> ModelCall | None:
    """Capture a request, given its decoded body. None if it is not one that a provider bills."""
    address = url.partition("?")[0]
    if "@" in address:
        address = _CREDENTIALS.sub("", address)
    method, body = method.lower(), fields if isinstance(fields, dict) else {}
    path = read_path(method, address)
    # A function with `llm` around such a request reads the reply, as we could not.
    if path is None and not isinstance(current.get(), ModelCall):
        path = unlisted_path(method, address, body)
    if path is None:
        return None
    if path.role == "turn" and not body:  # it is compressed, or streamed
        path = path._replace(role="unread")
    kind = BackgroundCall if path.role == "turn" and body.get("background") else _KINDS[path.role]
    model = path.model or body.get("model") or body.get("agent")
    call = kind(path.name, model, provider_of(address))
    call.address = address
    if path.role == "turn":
        call.take_request(*split_request(body))
        if body.get("instructions") or (
            path.name == "interactions" and body.get("system_instruction")
        ):
            call.reported = {"system_expires": True}
    elif isinstance(call, Fetch):
        call.job_id = path.id
    if isinstance(call, BackgroundCall | Fetch):
        call.reported = {"is_job": True} | (call.reported or {})
    return call


class SideCall(ModelCall):
    """A billed call that is no turn. Nothing of its content is recorded."""

    __slots__ = ()
    is_turn = False

    def start(self) -> None:
        """Queue the call. A model call around it is still a call of its own."""
        Call.start(self)

    def reader(self) -> ChunkReader:
        """What reads the reply."""
        return SideCallReader(is_batch=self.name == "batch")

    def take_result(self, result: object, status: Status) -> None:
        """Capture only the fields that the bill is in."""
        if self.reply is not None or type(result) is Chunks or body_of(result) is not None:
            super().take_result(result, status)
            return
        held = result if isinstance(result, dict) else getattr(result, "__dict__", {})
        self._take_parts([Snapshot(sparse=True).take({it: held.get(it) for it in BILLING_FIELDS})])

    def take_body(self, body: bytes) -> None:
        """The same from a response's body, which for a batch's results has a line for each."""
        try:
            raw = _split_fields(body)
        except msgspec.DecodeError:
            raw = None
        if raw is None or "custom_id" in raw:
            self._take_parts(map(decoded, body.splitlines() if self.name == "batch" else ()))
        else:
            self._take_parts([{it: decoded(bytes(raw[it])) for it in BILLING_FIELDS if it in raw}])

    def _take_parts(self, parts: Iterable[Json]) -> None:
        reader = self.reader()
        self.reply = Chunks(reader, 0)
        for part in parts:
            reader.feed(part)

    def content(self, running: bool) -> AnySpan:
        """The span. One that cannot be priced makes its session's cost partial."""
        span = super().content(running)
        if isinstance(span, ModelSpan):
            span.is_side_call, span.first_chunk_ns = True, None
            if not (running or span.usage or self.fault or self.name == "batch"):
                cause = TurnscopeError("no reply counts its tokens, so costs are shown as partial")
                warn_once(f"price a call to the {self.name} API", cause)
        return span


class UnreadCall(SideCall):
    """A call whose reply does not say what it cost, and so is not followed."""

    __slots__ = ()

    def take_result(self, result: object, status: Status) -> None:
        """Capture nothing."""

    def take_body(self, body: bytes) -> None:
        """Nor from a response's body."""


class BackgroundCall(ModelCall):
    """A request that the provider may answer later, when a `Fetch` asks."""

    __slots__ = ()

    def close(self, status: Status) -> None:
        """Note the reply's id, so that its result is recorded once."""
        try:
            span = self.reply_so_far()
            is_awaited = is_pending(span.finish_reason)
            _note_job(span.response_id, is_recorded=not is_awaited)
            if is_awaited:
                _unfetched.started_for[span.response_id] = self.session.sink
                writer.at_exit.add(_unfetched)
        except Exception as error:
            warn_once("record a result", error)
        super().close(status)


class BatchCall(BackgroundCall, SideCall):
    """The same for a batch."""


class Fetch(ModelCall):
    """A poll for a background reply. It is recorded only if it is the first to get the result."""

    job_id: str | None = None

    def start(self) -> None:
        """Queue nothing yet. If it is recorded, its live span is made from the store."""
        self.live_span = None
        if self.is_root and self.session.trace:
            self.session.trace.starts_late = True
        self.start_ns = time_ns()

    def close(self, status: Status) -> None:
        """Record the call after all, if it got what no other call has."""
        try:
            if not self._has_news(status):
                return
            started_ns = self.start_ns
            super().start()
            self.start_ns = started_ns
        except Exception as error:
            warn_once("record a result", error)
            return
        super().close(status)

    def content(self, running: bool) -> AnySpan:
        """The span, which goes by the id that was asked for unless the reply gives its own."""
        span = super().content(running)
        if isinstance(span, ModelSpan):
            span.response_id = span.response_id or self.job_id
        return span

    def _has_news(self, status: Status) -> bool:
        span = self.reply_so_far()
        if self.fault or _jobs.get(self.job_id):
            return False
        if is_pending(span.finish_reason):
            _note_job(self.job_id, is_recorded=False)
            return False
        # Any stored reply can be fetched again, and one that was waited for was recorded then.
        if not (self.job_id in _jobs or self._ran_in_background()) or not (
            span.usage or span.fault
        ):
            return False
        _note_job(self.job_id, is_recorded=status == "done")
        return True

    def _ran_in_background(self) -> bool:
        reply = decoded(self.reply) if type(self.reply) is bytes else self.reply
        return isinstance(reply, dict) and reply.get("background") is True


class BatchFetch(Fetch, SideCall):
    """The same for a batch."""

    def _ran_in_background(self) -> bool:
        return True


_KINDS: dict[str, type[ModelCall]] = {
    "turn": ModelCall,
    "side": SideCall,
    "unread": UnreadCall,
    "batch": BatchCall,
    "fetch": Fetch,
    "batch_fetch": BatchFetch,
}


def _note_job(job_id: str | None, is_recorded: bool) -> None:
    _jobs[job_id] = is_recorded
    if is_recorded:
        _unfetched.started_for.pop(job_id, None)
    if len(_jobs) > _MAX_JOBS:
        _unfetched.started_for.pop(_jobs.popitem(last=False)[0], None)
