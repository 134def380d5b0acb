"""The one thread that writes to the store, and the bound on what may wait for it."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from turnscope.errors import StoreError, logger, warn_once
from turnscope.otlp.export import Forwarder
from turnscope.otlp.ingest import Ingester, Receipt
from turnscope.otlp.ingest.logs import LoggedMessages
from turnscope.otlp.ingest.wire import MAX_REQUEST_BYTES, WireBatch, WireLog
from turnscope.otlp.serve import bodies
from turnscope.otlp.serve.admission import Admission, RequestPlace
from turnscope.otlp.serve.refusals import BusyError, refusal_for
from turnscope.otlp.serve.warm_up import warm_up
from turnscope.pipeline.prepare import Preparer
from turnscope.pipeline.stages import Pipeline
from turnscope.store import sidecar_queries
from turnscope.store.write.trace_shapes import sessions_of

# Half of the 10 s after which senders give up: past it, "later" is the more useful answer.
MAX_DELAY_S = 5.0
# Small requests that are waiting share one transaction, and so one wait for the disk.
GROUP_BYTES = 256_000
GROUP_SPANS = 500
HOUSEKEEPING_S = 0.25


class _QueuedJob(NamedTuple):
    run: Callable[[], Any]  # gives a Batch that is to be stored, or else the job's result
    size: int
    queued: float
    result: Future[Any]


class Worker:
    """Stores spans and feedback in order of arrival. In between it thins and forwards."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.accepted_spans = self.rejected_spans = 0
        self._pipeline = pipeline
        self._store = store = pipeline.store
        sidecar_queries.try_writing(store)
        self._preparer = Preparer(store.settings)
        warm_up(self._preparer)
        self._ingester = Ingester(pipeline, self._preparer, store.settings)
        self._logged = LoggedMessages()
        self._forwarder = Forwarder(store.settings) if store.settings.export else None
        self._jobs: deque[_QueuedJob] = deque()
        self._changed = threading.Condition()
        self._admission = Admission()
        self._is_draining = self._is_closing = self._is_failing = False
        self._thread = threading.Thread(target=self._run, name="turnscope-ingest", daemon=True)
        self._thread.start()

    def trouble(self) -> str | None:
        """Why spans would not be stored now, if they would not."""
        if self._is_failing or not self._thread.is_alive():
            return "the store cannot be written"
        return self._reason_to_refuse()

    def admitted(self) -> AbstractContextManager[RequestPlace]:
        """Hold a place for one request, or raise BusyError."""
        if reason := self._reason_to_refuse():
            raise BusyError(f"{reason}; try again")
        return self._admission.place()

    def _reason_to_refuse(self) -> str | None:
        if self._is_draining:
            return "the sidecar is stopping"
        with self._changed:
            delay_s = time.monotonic() - self._jobs[0].queued if self._jobs else 0
        if delay_s > MAX_DELAY_S or not self._admission.has_room():
            return "the sidecar is busy"
        return None

    async def add(self, signal: str, body: bytes, is_json: bool, encoding: str) -> Message:
        """Take one request of traces, logs or metrics, and return OTLP's reply to it."""
        size = len(body) * (1 if encoding == "identity" else 100)

        def whole() -> bytes:
            return bodies.inflated(body, encoding, MAX_REQUEST_BYTES)

        if signal == "traces":
            read = bodies.read_json_request if is_json else bodies.read_protobuf_request
            return await self._add_spans(lambda: read(whole(), self._ingester.resent), size)
        if signal == "logs":
            logs = bodies.read_json_logs_request if is_json else bodies.read_protobuf_logs_request
            await self._submit(lambda: self._add_logs(logs(whole())), size)
        return Empty()  # which is each signal's full success, in either encoding

    def _add_logs(self, logs: list[WireLog]) -> WireBatch | None:
        revised = self._logged.add(logs)
        return WireBatch(revised) if revised else None

    async def _add_spans(
        self, read: Callable[[], WireBatch], size: int
    ) -> ExportTraceServiceResponse:
        """Return OTLP's reply, once the spans that `read` gives are on disk."""
        receipt: Receipt = await self._submit(read, size)
        self.accepted_spans += receipt.spans
        self.rejected_spans += receipt.rejected
        reply = ExportTraceServiceResponse()
        if receipt.rejected:
            reply.partial_success.rejected_spans = receipt.rejected
            reply.partial_success.error_message = "; ".join(receipt.reasons)
        return reply

    async def add_feedback(self, target: str, is_trace: bool, ok: bool, comment: str | None) -> int:
        """Record feedback on a session, or on each of a trace's. Return how many have it."""

        def add() -> int:
            targets = (is_trace and sessions_of(self._store, target)) or [target]
            given = [self._preparer.feedback(session_id, ok, comment) for session_id in targets]
            return sum(self._store.add_feedback(*arguments) for arguments in given)

        return int(await self._submit(add, GROUP_BYTES))

    async def drain(self, timeout_s: float) -> None:
        """Refuse new requests, and wait for those that have begun."""
        self._is_draining = True
        deadline = time.monotonic() + timeout_s
        while self._admission.places and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def close(self) -> None:
        """Finish what is waiting, and give the export a last try."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join()
        if self._forwarder:
            self._forwarder.close()

    async def _submit(self, run: Callable[[], Any], size: int) -> Any:
        job = _QueuedJob(run, size, time.monotonic(), Future())
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()
        return await asyncio.wrap_future(job.result)

    def _run(self) -> None:
        while self._jobs or not self._is_closing:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._is_closing, HOUSEKEEPING_S)
            if self._jobs:
                if group := self._take_group():
                    self._store_group(group)
                if self._forwarder:
                    self._forwarder.wake()
            try:
                self._logged.trim()
                self._ingester.end_idle()
                for warning in self._ingester.take_warnings():
                    logger.warning("turnscope: %s", warning)
                self._pipeline.maintain()
                if self._is_failing:
                    sidecar_queries.try_writing(self._store)
                    self._is_failing = False
            except Exception as error:
                warn_once("maintain the store", error)
                self._is_failing = isinstance(error, StoreError)

    def _take_group(self) -> list[tuple[_QueuedJob, WireBatch]]:
        group: list[tuple[_QueuedJob, WireBatch]] = []
        size = spans = 0
        while self._jobs and size < GROUP_BYTES and spans < GROUP_SPANS:
            with self._changed:
                job = self._jobs.popleft()
            if not job.result.set_running_or_notify_cancel():
                continue  # its sender has gone, and will send it again
            size += job.size
            try:
                result = job.run()
            except Exception as error:
                self._fail(job, error)
                continue
            if isinstance(result, WireBatch):
                group.append((job, result))
                spans += len(result.spans)
            else:
                job.result.set_result(result)
        return group

    def _store_group(self, group: list[tuple[_QueuedJob, WireBatch]]) -> None:
        try:
            # Each time, since the store may have reconnected.
            sidecar_queries.sync_every_commit(self._store)
            spans = [self._logged.with_messages(it) for _, batch in group for it in batch.spans]
            receipt = self._ingester.add(WireBatch(spans))
            if len(group) > 1 and receipt.rejected:
                return self._store_each(group)
            self._logged.note_stored(spans)
            if lost := receipt.rejected + sum(batch.rejected for _, batch in group):
                sidecar_queries.count_rejected(self._store, lost)
        except Exception as error:
            if len(group) > 1 and not isinstance(error, StoreError):
                return self._store_each(group)
            for job, _ in group:
                self._fail(job, error)
            return None
        for job, batch in group:
            kept, reasons = len(batch.spans) - receipt.rejected, batch.reasons + receipt.reasons
            job.result.set_result(Receipt(kept, batch.rejected + receipt.rejected, reasons))
        return None

    def _store_each(self, group: list[tuple[_QueuedJob, WireBatch]]) -> None:
        """Find out whose spans were at fault. Those that were stored are now repeats."""
        for member in group:
            self._store_group([member])

    def _fail(self, job: _QueuedJob, error: Exception) -> None:
        self._is_failing |= isinstance(error, StoreError)
        job.result.set_exception(refusal_for(error))
