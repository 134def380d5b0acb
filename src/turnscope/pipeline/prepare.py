"""Stamps faults on, prices and redacts raw recordings, whichever entrance they came by."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import TypeVar

from turnscope.errors import warn_once
from turnscope.faults.stamping import stamp_faults
from turnscope.providers import price
from turnscope.records import AnySpan, Feedback, ModelSpan, Recording, Scrub, Session
from turnscope.redaction import Redactor, Scope, load_key
from turnscope.settings import Settings

# Past this many sessions, the one that has been silent longest forgets its learned secrets.
MAX_SCOPES = 5_000
_NOTHING_HIDDEN: Mapping[str, Collection[str]] = MappingProxyType({})


Key = TypeVar("Key")


class Preparer:
    """Prepares recordings for one store. `hidden` maps tool names to their `hide=` arguments."""

    def __init__(
        self, settings: Settings, hidden: Mapping[str, Collection[str]] = _NOTHING_HIDDEN
    ) -> None:
        self.settings = settings
        self.redactor = Redactor(load_key(settings.store_path()), settings)
        self._hidden = hidden
        self._scopes: dict[str, Scope] = {}
        self._shared: dict[tuple[str, str], Scope] = {}

    def prepare(self, recording: Recording, stamped: bool = False) -> None:
        """Make a batch of one session's spans fit to store, in place.

        Spans that turnscope exported are `stamped` and priced already, from their raw content.
        """
        if not stamped:
            self._stamp_and_price(recording.spans)
        session = recording.session
        shared_names = self._shared_names(session)
        scope = self._scope_of(session.id, shared_names)
        scope.recording(recording)
        # Even after the end, since a late span or a feedback comment can repeat a secret.
        # In a conversation, the store may yet tell of what another process has learned.
        if scope.has_secrets or session.conversation_id:
            if any(name not in self._shared for name in shared_names):
                scope.widen()
            recording.scrub = scope.scrub(session)
            _remember(self._scopes, session.id, scope)
            for name in shared_names:
                _remember(self._shared, name, scope)
            if session.external_id:
                _remember(self._shared, ("external", session.external_id), scope)

    def _shared_names(self, session: Session) -> list[tuple[str, str]]:
        """What the session shares its memory with: its conversation, and an ingested trace."""
        names = []
        if session.conversation_id:
            names.append(("conversation", self.redactor.label(session.conversation_id)))
        if session.source == "otlp":  # until its root comes, one run can be several sessions
            names.append(("trace", session.trace_id))
        return names

    def _scope_of(self, session_id: str, shared_names: list[tuple[str, str]]) -> Scope:
        own = self._scopes.get(session_id)
        scopes = [self._shared[name] for name in shared_names if name in self._shared]
        if not scopes:
            return own or self.redactor.scope(self._hidden)
        for other in (own, *scopes[1:]):
            if other is not scopes[0]:
                scopes[0].join(session_id, other)
        return scopes[0]

    def _stamp_and_price(self, spans: list[AnySpan]) -> None:
        try:
            stamp_faults(spans)
        except Exception as error:
            warn_once("check a call for faults", error)
        for span in spans:
            if isinstance(span, ModelSpan):
                if span.usage and span.cost_usd is None:
                    span.cost_usd = price(span, self.settings.prices)
                span.billing = None

    def feedback(
        self, target: str, ok: bool, comment: str | None = None
    ) -> tuple[str, Feedback, Scrub | None]:
        """The arguments for `Store.add_feedback`, redacted as the session's own names were."""
        session = Session(target, target, "", external_id=target)
        recording = Recording(session, [], Feedback(ok, comment))
        label = self.redactor.label(target)
        shared = self._shared.get(("external", label)) or self._shared.get(("conversation", label))
        scope = self._scopes.get(target) or shared or self.redactor.scope(self._hidden)
        scope.recording(recording)
        # Only the store knows whether the target is of a conversation.
        scrub = scope.scrub(Session(target, target, "", conversation_id=target))
        return session.external_id or target, recording.feedback or Feedback(ok), scrub


def _remember(scopes: dict[Key, Scope], key: Key, scope: Scope) -> None:
    scopes.pop(key, None)
    scopes[key] = scope
    if len(scopes) > MAX_SCOPES:
        del scopes[next(iter(scopes))]
