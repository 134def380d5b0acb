"""A session's conversation so far, read from the store only if a detector asks for it."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from turnscope.lazy import lazy_property
from turnscope.records import Session
from turnscope.store import Store
from turnscope.store.write import diagnoses
from turnscope.store.write.conversations import EARLIER_REQUESTS
from turnscope.turns.inference import TurnInference


class EarlierRequests:
    """Remembers what it read, since a conversation's sessions look back on much the same ones."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @lazy_property
    def _read(self) -> Callable[[str], TurnInference | None]:
        return lru_cache(maxsize=2 * EARLIER_REQUESTS)(partial(_read_request, self._store))

    def before(self, session_id: str) -> Iterator[TurnInference]:
        """The sessions before this one, the latest first."""
        return filter(None, map(self._read, diagnoses.earlier_ids(self._store, session_id)))


def _read_request(store: Store, session_id: str) -> TurnInference | None:
    stored = diagnoses.load(store, session_id, only_small=True)
    return TurnInference(stored.recording) if stored else None


class StoredConversation:
    """What `detectors.registry.Earlier` describes."""

    def __init__(self, store: Store, session: Session, earlier: EarlierRequests) -> None:
        self._store, self._session, self._earlier = store, session, earlier

    @lazy_property
    def is_marked_bad(self) -> bool:
        """Whether the session's latest feedback is bad."""
        given = diagnoses.feedback_on(self._store, self._session)
        return given is not None and not given.ok

    def requests(self) -> Iterator[TurnInference]:
        """The sessions before it, the latest first."""
        return self._earlier.before(self._session.id)


def conversation_of(
    store: Store, session: Session, earlier: EarlierRequests | None = None
) -> StoredConversation | None:
    """None for a session that is no part of a conversation, or has yet to end."""
    if session.conversation_id is None or session.state == "running":
        return None
    return StoredConversation(store, session, earlier or EarlierRequests(store))
