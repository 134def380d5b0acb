"""One set of settings, and the writing of its backlog to its store."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from turnscope.errors import StoreBusyError, warn_once
from turnscope.lazy import lazy_property
from turnscope.records import Json, Policy
from turnscope.settings import Settings, heeding_otel_switch
from turnscope.tracer.writer.backlog import CallBacklog
from turnscope.tracer.writer.batches import QueueBatch
from turnscope.tracer.writer.entries import Consumer
from turnscope.tracer.writer.outlet import Outlet
from turnscope.tracer.writer.rounds import Rounds

if TYPE_CHECKING:
    from turnscope.otlp.export import Forwarder
    from turnscope.pipeline.prepare import Preparer
    from turnscope.pipeline.stages import Pipeline
    from turnscope.store import Store
    from turnscope.tracer.writer.live import LiveOutlet

hidden: dict[str, frozenset[str]] = {}


def hide_arguments(tool: str, names: Collection[str]) -> None:
    """Have these arguments of a tool, or of every tool ("*"), redacted wherever they appear."""
    if names:
        hidden[tool] = hidden.get(tool, frozenset()).union(names)


class Sink:
    """A call is queued when it starts, and again when it ends.

    The end of a session's first call is the end of the session, so it comes behind all the others.
    """

    def __init__(self, settings: Settings, earlier: "Sink | None", rounds: Rounds) -> None:
        if settings.db:  # so that a later `chdir` does not move the store
            settings = msgspec.structs.replace(settings, db=str(settings.store_path()))
        self.settings = settings = heeding_otel_switch(settings)
        self._rounds = rounds
        self.outlet: Outlet = (
            earlier.outlet if earlier and earlier.outlet.serves(settings) else Outlet(settings)
        )
        self.live: LiveOutlet | None = None  # if there is a `tracer_provider`
        self.is_retired = False  # the writer no longer looks at it
        self._preparer: Preparer | None = None
        self._policies: dict[str, Policy] = {}
        self._consumers: set[Consumer] = set()
        self.clear()

    def clear(self) -> None:
        """Forget all that is queued. A forked child leaves that to its parent."""
        self.backlog = CallBacklog(self.settings.queue_mb * 2**20, self._rounds.hurry)
        self.open_sessions: set[int] = set()
        # Whether a stored session has yet to be seen by the user's detectors or keep rule.
        self.awaits_rules = False
        self._batch: QueueBatch | None = None  # until the store has taken it
        self._pipeline: Pipeline | None = None
        if self.live:
            self.live.clear()

    @lazy_property
    def resource(self) -> dict[str, Json]:
        """What the standard variables say of this process, whichever process later exports."""
        if not any(map(os.environ.get, ("OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES"))):
            return {}  # and the SDK need not be loaded
        from opentelemetry.sdk.resources import OTELResourceDetector

        return dict(OTELResourceDetector().detect().attributes)

    @property
    def store(self) -> "Store | None":
        """The store, while it is open."""
        pipeline = self._pipeline
        return pipeline.store if pipeline else None

    @property
    def forwarder(self) -> "Forwarder | None":
        """What exports the store, once something has been written."""
        return self.outlet.forwarder

    def policy(self, agent: str) -> Policy:
        """What to stamp on this agent's sessions."""
        key = agent if agent in self.settings.sample_rates else ""
        if key not in self._policies:
            self._policies[key] = self.settings.policy(key)
        return self._policies[key]

    def write(self) -> bool:
        """Write one batch, or keep it for the next try. True if more was waiting."""
        backlog = self.backlog
        if not backlog.has_work:
            return False
        has_more = backlog.has_whole_batch or self._batch is not None
        try:
            preparer, pipeline = self._open()
            if self._batch is None:
                entries, drops = backlog.take()
                self._batch = QueueBatch(entries, preparer, drops)
                self._consumers.update(self._batch.items)
            self._batch.write(pipeline)
        except StoreBusyError:
            backlog.refusals = 0
            return False
        except Exception as error:
            warn_once("write to its store", error)
            backlog.refusals += 1
            return False
        self._note_progress()
        self.outlet.wake()
        self._batch = None
        backlog.note_stored()
        return has_more

    def collect_findings(self) -> None:
        """Store what the user's rules have found so far."""
        if self._pipeline and self.awaits_rules and not self._batch:
            with self._housekeeping():
                if not self.backlog.entries:
                    self._pipeline.rules.work_without_threads()
                self._pipeline.rules.collect()
                self.outlet.wake()

    def give_up_on_rules(self) -> None:
        """Release the sessions that wait for the user's rules, so that export can have them."""
        if self._pipeline:
            with self._housekeeping():
                self._pipeline.rules.give_up()

    def maintain(self) -> None:
        """Let the store take a step of housekeeping."""
        if self._pipeline and not self._batch:
            with self._housekeeping():
                for consumer in self._consumers:
                    consumer.maintain()
                self._pipeline.maintain()

    @contextmanager
    def _housekeeping(self) -> Iterator[None]:
        try:
            yield
        except StoreBusyError:
            pass  # there will be another chance
        except Exception as error:
            warn_once("write to its store", error)
        self._note_progress()

    def _note_progress(self) -> None:
        if self.live:
            self.live.send_ended(self.store)
        self.awaits_rules = self._pipeline is not None and self._pipeline.rules.are_busy

    def retire(self) -> bool:
        """Mark the sink as one that the writer can forget, unless it has something to write."""
        # Marked before looking, so that a call which is queued meanwhile sees the mark.
        self.is_retired = True
        can_write = self.backlog.has_work and not self.backlog.refusals
        if self.open_sessions or self.awaits_rules or can_write:
            self.is_retired = False
        return self.is_retired

    def close(self) -> None:
        """Close the store. A later write opens it again."""
        pipeline, self._pipeline = self._pipeline, None
        self.awaits_rules = False
        try:
            if pipeline:
                pipeline.close()
        except Exception as error:
            warn_once("close its store", error)

    def _open(self) -> tuple["Preparer", "Pipeline"]:
        if self._preparer is None or self._pipeline is None:
            from turnscope.pipeline.prepare import Preparer
            from turnscope.pipeline.stages import Pipeline

            self._preparer = self._preparer or Preparer(self.settings, hidden)
            self._pipeline = Pipeline(self.settings.store_path(), self.settings)
            self._pipeline.store.database.gives_up = self._rounds.is_asked_to_stop
        return self._preparer, self._pipeline
