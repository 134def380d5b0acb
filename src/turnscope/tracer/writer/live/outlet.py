"""Decides when a live span may end, and reads what to fill it in with from the store."""

import atexit
import functools
from collections.abc import Callable
from itertools import islice
from typing import Any, Protocol

from opentelemetry import trace as otel

from turnscope.background import ReentrantLock, running_threads, thread_id
from turnscope.errors import StoreBusyError, warn_once
from turnscope.otlp import attributes as names
from turnscope.otlp.export import tree
from turnscope.otlp.export.drafts import describe, turn_id
from turnscope.otlp.export.rendering import RenderedSpan, render_all
from turnscope.pipeline.diagnose import diagnose_stored
from turnscope.records import AnySpan
from turnscope.settings import Settings
from turnscope.store import Store
from turnscope.store.write import diagnoses, outbox
from turnscope.store.write.outbox import FoundSession, OutboxEntry
from turnscope.tracer.writer.live.provider import AppProvider
from turnscope.tracer.writer.live.sender import SendJob, sender
from turnscope.tracer.writer.live.spans import CallSpan, SessionTrace

# A session may never end. Past this many spans it holds no more, and sends them with no text.
MAX_HELD_SPANS = 10_000
_PAGE_SESSIONS = 32
_SPAN_BYTES = 2_000  # of memory, for one that is open
_TEXTLESS_LABELS = ("gen_ai.", names.COST, names.ERROR_TYPE)
_UNSET_PROVIDERS = (otel.ProxyTracerProvider, otel.NoOpTracerProvider)
_DEFAULT_TIMEOUT_MS = 30_000  # the SDK's
_ADOPTED = "_turnscope"  # the attribute of a provider that holds its `AppProvider`


class LiveHost(Protocol):
    """What has to act before a provider is flushed or shut down."""

    def flush_live(self, timeout_s: float, closing: object = None) -> None:
        """End the spans that can be ended, and all of a provider that is `closing`."""

    def exit(self) -> None:
        """Finish all work, since the process is ending."""


class LiveOutlet:
    """The live spans of one sink's sessions."""

    sender = sender
    _adopting = ReentrantLock()

    def __init__(self, settings: Settings, host: LiveHost) -> None:
        self._settings, self._host = settings, host
        self.clear()
        self._provider()

    def clear(self) -> None:
        """Forget all sessions. A forked child leaves them to its parent."""
        self._holding: dict[SessionTrace, None] = {}
        self._ended: dict[SessionTrace, None] = {}  # and stored, but not yet read back

    def begin(self, session_id: str, trace_id: int) -> SessionTrace | None:
        """The trace of a session that is starting. None until the global provider has been set."""
        provider = self._provider()
        return SessionTrace(provider, session_id, trace_id, self._holding) if provider else None

    def note_stored(self, trace: SessionTrace, has_ended: bool, spans: list[AnySpan]) -> None:
        """The store has these spans of a session."""
        if not trace.is_in_own_process():
            return
        if has_ended:
            if trace.open or trace.starts_late:
                self._ended[trace] = None
        elif trace.is_textless or len(trace.open) > MAX_HELD_SPANS:
            trace.give_up_text()
            finished = [span for span in spans if span.status != "running"]
            ids = [it for span in finished for it in (span.id, turn_id(span.id))]
            self._queue(trace, _take(trace, ids), functools.partial(_textless, finished))

    def end_unstored(self, span: CallSpan) -> None:
        """End the span of a call that the store will never have, and the turn that it began."""
        span.settle()
        self._queue(span.trace, _take(span.trace, [span.id, turn_id(span.id)]), list)

    def send_ended(self, store: Store | None) -> None:
        """Hand over the sessions that have ended, once the user's rules have seen them."""
        while traces := list(islice(self._ended, _PAGE_SESSIONS)):
            found = {}
            try:
                found = _read_back(store, [it.session_id for it in traces]) if store else {}
            except StoreBusyError:
                return  # there will be another chance
            except Exception as error:
                warn_once("fill in live spans", error)
            for trace in traces:
                stored = found.get(trace.session_id)
                if stored and stored.is_awaited:
                    return  # they are released in order
                self._ended.pop(trace, None)
                self._send(trace, stored)

    def _send(self, trace: SessionTrace, stored: FoundSession | None) -> None:
        started = _take(trace, list(trace.open))
        if stored is None or (entry := stored.entry) is None:
            self._queue(trace, started, list)
            return
        for span in entry.recording.spans:
            if span.attributes:  # another process's own span: ours have no such attributes
                trace.note_seen(span.id)
        render = functools.partial(_whole, entry, self._settings.export_max_trace_mb)
        self._queue(trace, started, render, stored.size, may_start=not entry.is_partial)

    def end_all(self, store: Store | None, provider: object = None) -> None:
        """End every open span, or one provider's. Their sessions go on, so they get no text."""
        for trace in list(self._holding):
            if provider is None or provider is trace.provider.provider:
                trace.give_up_text()
                spans = []
                try:
                    if stored := store and diagnoses.load(store, trace.session_id):
                        spans = stored.recording.spans
                except Exception as error:
                    warn_once("fill in live spans", error)
                started = _take(trace, list(trace.open), also_running=True)
                self._queue(trace, started, functools.partial(_textless, spans))

    def _queue(
        self,
        trace: SessionTrace,
        started: dict[str, CallSpan],
        render: Callable[[], list[RenderedSpan]],
        size: int = 0,
        may_start: bool = False,
    ) -> None:
        if started or may_start:
            size += _SPAN_BYTES * len(started)
            sender.add(SendJob(trace, started, render, size, may_start))

    def _provider(self) -> AppProvider | None:
        provider = self._settings.tracer_provider
        if provider == "global" or isinstance(provider, otel.ProxyTracerProvider):
            provider = otel.get_tracer_provider()
        if isinstance(provider, _UNSET_PROVIDERS):
            return None
        try:
            return vars(provider).get(_ADOPTED) or self._adopt(provider)
        except Exception as error:
            warn_once("use the app's tracer provider", error)
            return None

    def _adopt(self, provider: Any) -> AppProvider:
        """See that our spans end before it flushes or shuts down, which no processor can do."""
        host = self._host
        with self._adopting:
            if _ADOPTED not in vars(provider):
                setattr(provider, _ADOPTED, AppProvider(provider))
                _run_before(provider, "force_flush", host.flush_live)
                _run_before(
                    provider, "shutdown", functools.partial(host.flush_live, closing=provider)
                )
                atexit.register(host.exit)  # which then runs ahead of the provider's own handler
        adopted: AppProvider = getattr(provider, _ADOPTED)
        return adopted


def _run_before(provider: object, name: str, action: Callable[[float], None]) -> None:
    """Patch one of this provider's methods. `action` is given the time that it may take."""
    if (method := getattr(provider, name, None)) is None:
        return

    @functools.wraps(method)
    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            if thread_id() not in running_threads and not sender.is_caller():
                timeout_ms = args[0] if args else kwargs.get("timeout_millis")
                action((_DEFAULT_TIMEOUT_MS if timeout_ms is None else timeout_ms) / 1000)
        except Exception as error:
            warn_once("send live spans", error)
        return method(*args, **kwargs)

    setattr(provider, name, patched)


def _read_back(store: Store, session_ids: list[str]) -> dict[str, FoundSession]:
    found = outbox.find(store.database, session_ids)
    # The writer leaves the diagnosis of a huge session to readers.
    if huge := [id_ for id_, it in found.items() if not (it.entry or it.is_awaited)]:
        diagnose_stored(store, huge)
        found |= outbox.find(store.database, huge)
    return found


def _take(trace: SessionTrace, ids: list[str], also_running: bool = False) -> dict[str, CallSpan]:
    """Take out those of these spans that have finished. Each is only ever given once."""
    taken = {}
    for span_id in ids:
        span = trace.open.get(span_id)
        if span and (span.is_settled or also_running) and trace.open.pop(span_id, None):
            taken[span_id] = span
    trace.holding.pop(trace, None)
    if trace.open:  # asked afterwards, so that a span which starts meanwhile is not missed
        trace.holding[trace] = None
    return taken


def _whole(entry: OutboxEntry, max_trace_mb: float) -> list[RenderedSpan]:
    drafts = tree.build(entry.recording, entry.verdict, entry.seen_ns)
    running = {span.id for span in entry.recording.spans if span.status == "running"}
    return render_all([draft for draft in drafts if draft.id not in running], max_trace_mb)[0]


def _textless(spans: list[AnySpan]) -> list[RenderedSpan]:
    """Names, tokens and costs only: a later turn could still reveal a secret in any text."""
    drafts = [describe(span, set()) for span in spans]
    for draft in drafts:
        labels = {key: it for key, it in draft.labels.items() if key.startswith(_TEXTLESS_LABELS)}
        draft.labels, draft.content, draft.events = labels | {names.CUT: True}, {}, []
        draft.error = draft.error and ""
    return render_all(drafts)[0]
