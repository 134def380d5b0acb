"""Runs the user's detectors, and then the `keep` rule, on sessions that are already committed."""

import math
import time
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from typing import Any

from turnscope.detectors.analysis import diagnose
from turnscope.pipeline.diagnose import diagnose_stored
from turnscope.pipeline.rule_threads import Patience, RuleThread
from turnscope.pipeline.user_detectors import detect, named
from turnscope.records import Finding, Recording
from turnscope.settings import Detector, KeepRule
from turnscope.store import Store
from turnscope.store.write import diagnoses

IN_AGENT = Patience(call_s=10, backlog_s=60)
IN_COMMAND = Patience(call_s=30, backlog_s=math.inf)
_POLL_S = 0.005


class UserRules:
    """Each rule has a thread of its own. Use this from one other thread, which does the writing."""

    def __init__(self, store: Store, patience: Patience) -> None:
        self._store = store
        self._only_small = patience is not IN_COMMAND
        settings = store.settings
        self._detectors = {
            name: RuleThread(f"the detector {name}", partial(self._detect, name, it), patience)
            for name, it in named(settings.detectors).items()
        }
        self._threads: list[RuleThread[Any]] = list(self._detectors.values())
        self._keep: RuleThread[str] | None = None
        if settings.keep:
            self._keep = RuleThread("the keep rule", partial(self._ask, settings.keep), patience)
            self._threads.append(self._keep)
        # The ids of the sessions that wait for the detectors, and for the keep rule, oldest first.
        self._detecting: dict[str, None] = {}
        self._keeping: dict[str, None] = {}

    @property
    def exist(self) -> bool:
        """Whether the user has any rules."""
        return bool(self._threads)

    @property
    def are_busy(self) -> bool:
        """Whether any session waits for them."""
        return bool(self._detecting or self._keeping)

    @property
    def missed(self) -> int:
        """How many times a session went without a rule that was broken or too slow."""
        return sum(thread.missed for thread in self._threads)

    def submit(self, session_ids: Iterable[str]) -> None:
        """Queue sessions that have ended. `collect` stores what comes of them."""
        if not self.exist:
            return
        for session_id in session_ids:
            self._keeping.pop(session_id, None)
            self._detecting.pop(session_id, None)
            self._detecting[session_id] = None
            for thread in self._detectors.values():
                thread.offer(session_id)
        for thread in self._threads:
            thread.start()

    def collect(self) -> None:
        """Store the answers so far, and release the sessions that have all of theirs.

        If the store refuses, nothing is lost: call it again.
        """
        self._store_findings()
        detected = list(takewhile(self._has_its_findings, self._detecting))
        for session_id in detected:
            del self._detecting[session_id]
            self._keeping[session_id] = None
            if self._keep:
                self._keep.offer(session_id)
        self._release()
        for thread in self._threads:
            thread.start()

    def work_without_threads(self) -> None:
        """Do here what no thread can be started for, as when Python 3.12 is exiting."""
        for thread in self._threads:
            if not thread.start():
                thread.work()

    def wait(self, timeout_s: float = math.inf) -> None:
        """Collect until no session waits, or the time is up."""
        deadline = time.monotonic() + timeout_s
        self.collect()
        while self.are_busy and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            self.collect()

    def give_up(self) -> None:
        """Store the answers so far, and release every session."""
        if not self.are_busy:
            return
        for thread in self._threads:
            thread.gather()
            thread.give_up("it had not finished when the program did")
        self._store_findings()
        self._keeping |= self._detecting
        self._detecting.clear()
        self._release()

    def _has_its_findings(self, session_id: str) -> bool:
        return not any(session_id in thread.expected for thread in self._detectors.values())

    def _store_findings(self) -> None:
        for name, thread in self._detectors.items():
            thread.gather()
            if thread.answers:
                changed = diagnoses.replace_findings(self._store, name, thread.answers)
                thread.answers.clear()
                diagnose_stored(self._store, changed, only_small=self._only_small)

    def _release(self) -> None:
        reasons: dict[str, str | None] = dict.fromkeys(self._keeping)
        if keep := self._keep:
            keep.gather()
            answered = takewhile(lambda session_id: session_id not in keep.expected, self._keeping)
            # With no answer, what the rule would have said is unknown. Thinning cannot be undone.
            reasons = {it: keep.answers.get(it, "keep rule failed") or None for it in answered}
        if not reasons:
            return
        diagnoses.release(self._store, reasons, self._only_small)
        for session_id in reasons:
            del self._keeping[session_id]
        if keep:
            keep.answers = {it: said for it, said in keep.answers.items() if it in self._keeping}
        kept = [session_id for session_id, reason in reasons.items() if reason]
        diagnose_stored(self._store, kept, only_small=self._only_small)

    def _load(self, session_id: str) -> Recording | None:
        """The session, if it still has all of its spans. A rule would misjudge a part."""
        stored = diagnoses.load(self._store, session_id, self._only_small)
        return stored.recording if stored and stored.thinned is None else None

    def _detect(self, name: str, detector: Detector, session_id: str) -> list[Finding] | None:
        recording = self._load(session_id)
        return detect(name, detector, recording) if recording else None

    def _ask(self, rule: KeepRule, session_id: str) -> str:
        """The reason to keep the session; empty if there is none."""
        recording = self._load(session_id)
        return "keep rule" if recording and rule(recording, diagnose(recording)) else ""
