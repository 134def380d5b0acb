"""Takes redacted recordings through the stages in order: first the commit, then diagnosis."""

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Self

from turnscope.errors import StoreError
from turnscope.pipeline.diagnose import diagnose_stored
from turnscope.pipeline.rule_threads import Patience
from turnscope.pipeline.user_rules import IN_AGENT, UserRules
from turnscope.records import Recording
from turnscope.settings import Settings
from turnscope.store import Store
from turnscope.store.write import diagnoses, imports, trace_changes
from turnscope.store.write.duplicates import remove_duplicates
from turnscope.store.write.imports import ImportMark
from turnscope.store.write.jobs import bill_each_job_once
from turnscope.store.write.session_rows import EncodedBatch
from turnscope.store.write.trace_changes import TraceChanges
from turnscope.store.write.trace_shapes import Stamp

MAINTAIN_EVERY_S = 1.0
_MAINTAINED_SESSIONS = 200
_WAL_BURST_S = 0.3
_NO_DROPS: Mapping[str, int] = MappingProxyType({})


class Pipeline:
    """One writer's way into a store. Use it from one thread at a time."""

    def __init__(
        self, path: Path | str, settings: Settings | None = None, patience: Patience = IN_AGENT
    ) -> None:
        self.store = Store(path, settings)
        self.rules = UserRules(self.store, patience)
        self._maintain_at = 0.0
        self._wal_is_unscrubbed = False
        self._empty_wal_at = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        try:
            if raised is None:
                self.rules.wait()
        finally:
            self.close()

    def close(self) -> None:
        """Close the store, without what the user's rules have yet to say."""
        try:
            self.rules.give_up()
            self._scrub_wal(wait_s=0.5)
        finally:
            self.store.close()

    def write(self, recordings: Iterable[Recording], drops: Mapping[str, int] = _NO_DROPS) -> None:
        """Commit the recordings or raise StoreError. Then diagnose the sessions that have ended."""
        recordings = list(recordings)
        bill_each_job_once(self.store, recordings)
        self._diagnose(self.store.write(recordings, drops, self.rules.exist))

    def write_traces(self, changes: TraceChanges) -> dict[str, Stamp] | None:
        """The same for ingested traces. Gives their new stamps, or None if they had changed."""
        committed = trace_changes.commit(self.store, changes, self.rules.exist)
        if committed is None:
            return None
        self._diagnose(committed.batch, later=committed.long)
        remove_duplicates(self.store, changes.recordings)
        return committed.stamps

    def write_imports(self, recordings: Sequence[Recording], changed: Sequence[ImportMark]) -> None:
        """The same for imported runs, of which the `changed` replace what is stored."""
        self._diagnose(imports.commit(self.store, recordings, changed, self.rules.exist))

    def maintain(self) -> None:
        """Store what the user's rules have found, and do a little housekeeping if it is due."""
        self.rules.collect()
        self._scrub_wal()
        store = self.store
        if time.monotonic() < self._maintain_at or not store.path.exists():
            return
        self._maintain_at = time.monotonic() + MAINTAIN_EVERY_S
        store.end_silent_sessions()
        diagnose_stored(store, diagnoses.undiagnosed_and_small(store, _MAINTAINED_SESSIONS))
        if store.thin_due():
            self._maintain_at = 0

    def _diagnose(self, batch: EncodedBatch, later: Collection[str] = ()) -> None:
        for recording in batch.scrubbing:
            if recording.scrub:
                recording.scrub.done(batch.scrubbing_s)
        self._wal_is_unscrubbed |= batch.leaves_text_in_wal
        # The spans are safe. If the store refuses now, whoever comes next diagnoses them.
        with suppress(StoreError):
            due = [session_id for session_id in batch.ended if session_id not in later]
            due += [it for it in batch.scrubbed if it not in batch.recordings]
            diagnose_stored(self.store, due, batch.whole, only_small=True)
        self._scrub_wal()
        self.rules.submit(batch.ended)

    def _scrub_wal(self, wait_s: float = 0) -> None:
        """The WAL has the text from before a scrub. If a reader holds it, try again later."""
        started = time.monotonic()
        if self._wal_is_unscrubbed and (wait_s or started >= self._empty_wal_at):
            with suppress(StoreError):
                self._wal_is_unscrubbed = not self.store.database.empty_wal(wait_s)
            # It syncs the disk. So in a busy agent, once a burst is over, it gets 1% of the time.
            rested_since = max(self._empty_wal_at, started - _WAL_BURST_S * 100)
            self._empty_wal_at = min(rested_since + 100 * (time.monotonic() - started), started + 5)
