"""Redacts the records of one session or conversation, remembering what it has hidden."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from turnscope.errors import warn_once
from turnscope.lazy import lazy_property
from turnscope.records import ModelSpan, Recording, Session
from turnscope.redaction.content import Content
from turnscope.redaction.memory import Memory
from turnscope.redaction.record_redactor import Record, RecordRedactor

_SLOW_SCRUB_S = 0.1


class Scope:
    """The memory of one session or conversation. Use it from one thread at a time."""

    def __init__(
        self, content: Content, hidden: Mapping[str, Collection[str]], record_content: bool
    ) -> None:
        self._memory = Memory()
        withhold = None if record_content else "content"
        self._redactor = RecordRedactor(content, self._memory, hidden, withhold)
        self._content = content
        self._hidden = hidden
        self._scrubbed_version = 0  # the store holds nothing that was learned up to here
        self._joined: tuple[str, ...] = ()  # sessions that may have been stored without it
        self._resting_until = 0.0

    @lazy_property
    def name(self) -> str:
        return os.urandom(8).hex()

    @property
    def has_secrets(self) -> bool:
        """Whether it has learned a value, which a new scope would not know."""
        return bool(self._memory.version)

    def join(self, session_id: str, its_scope: "Scope | None") -> None:
        """Take in another session of the conversation, with what it has learned so far."""
        if its_scope:
            self._memory.learn(its_scope._memory.since(0))
        if self.has_secrets:
            self._joined = (*self._joined[-1000:], session_id)

    def widen(self) -> None:
        """Have all that it knows scrubbed again, as when it turns out to be of a conversation."""
        self._scrubbed_version = 0

    def recording(self, recording: Recording) -> None:
        """Redact in place. Fields of the session and spans are assigned; nothing else changes."""
        memory = self._memory
        memory.forget_oldest()
        # One by one, so that a failure drops the content of no other span.
        records: list[Struct] = [*recording.spans, recording.session, recording]
        first_pass = []
        seen: list[str] = []
        memory.seen = seen
        for record in records:
            first_pass.append((len(memory.markers), len(seen), self._changes(record), len(seen)))
        memory.seen = None
        # One search of the whole batch finds the few texts in which a person comes back.
        masked = self._content.without_people(seen, memory.people) if memory.people else {}
        memory.masked = masked
        for record, (known, start, changes, end) in zip(records, first_pass, strict=True):
            # A value can come before the key that gives it away.
            if memory.version and (
                known != len(memory.markers)
                or (masked and list(map(masked.get, texts := seen[start:end])) != texts)
                or (type(record) is ModelSpan and self._redactor.recalls_in(record.tools))
            ):
                changes = self._changes(record)
            for field, value in changes.items():
                setattr(record, field, value)
        memory.masked = {}

    def scrub(self, session: Session) -> "ScopeScrub | None":
        """What the store still has to take out of earlier text, when it next writes `session`."""
        has_news = self._memory.version > self._scrubbed_version
        is_resting = session.state == "running" and time.monotonic() < self._resting_until
        is_due = (has_news or session.id in self._joined) and not is_resting
        if not (is_due or session.conversation_id):
            return None
        return ScopeScrub(self, session.id, is_due, is_due and has_news)

    def _changes(self, record: Struct) -> dict[str, Any]:
        try:
            return self._redactor.changes(record)
        except Exception as error:
            warn_once("redact a value, so it was dropped", error)
        built_in = self._content.built_in
        # What its keys give away must still be hidden in the spans that do not fail.
        with suppress(Exception):
            RecordRedactor(built_in, self._memory, self._hidden, None).record(record)
        return RecordRedactor(built_in, self._memory, self._hidden, "dropped").changes(record)


class ScopeScrub:
    """The `Scrub` of what a scope has learned since the last one was committed."""

    def __init__(
        self, scope: Scope, session_id: str, is_due: bool, reaches_conversation: bool
    ) -> None:
        self.is_due, self.reaches_conversation = is_due, reaches_conversation
        self._scope, self._session_id = scope, session_id
        self._content = scope._content.built_in  # the user's function has had its turn
        self._since = 0 if session_id in scope._joined else scope._scrubbed_version
        self._version = scope._memory.version

    @property
    def learner(self) -> str:
        return self._scope.name

    @lazy_property
    def _memory(self) -> Memory:
        return Memory.of(self._scope._memory.since(self._since))

    def hashes(self) -> str:
        return self._content.hashed.lines(self._memory.since(0))

    def learn_from(self, hashes: str, json: str) -> "ScopeScrub | None":
        if not (found := self._content.hashed.found(hashes, json)):
            return None
        self._scope._memory.learn(found)
        scrub = ScopeScrub(self._scope, self._session_id, True, False)
        scrub._memory = Memory.of(found)
        return scrub

    def finds(self, text: str) -> bool:
        return self._content.recalls(text, self._memory)

    def text(self, text: str) -> str:
        return self._content.whole(text, self._memory)

    def record(self, record: Record) -> Record:
        return RecordRedactor(self._content, self._memory, {}, None).record(record)

    def done(self, took_s: float) -> None:
        if not self.is_due:
            return
        scope = self._scope
        scope._scrubbed_version = max(scope._scrubbed_version, self._version)
        scope._joined = tuple(it for it in scope._joined if it != self._session_id)
        # A huge session that learns all the time spends at most a tenth of its time on this.
        if took_s > _SLOW_SCRUB_S:
            scope._resting_until = time.monotonic() + 10 * took_s
