"""What redaction hands to the store, so that text which is stored already can be redacted."""

from typing import Protocol, TypeVar

from msgspec import Struct

Record = TypeVar("Record", bound=Struct)


class Scrub(Protocol):
    """Values that were learned after some of a session's text had been stored."""

    is_due: bool  # if not, it only serves `learn_from`
    reaches_conversation: bool  # whether its other sessions may hold them too

    @property
    def learner(self) -> str:
        """Names the memory that it comes from."""

    def hashes(self) -> str:
        """Keyed hashes of the values, for the other processes that serve the conversation."""

    def learn_from(self, hashes: str, json: str) -> "Scrub | None":
        """Learn the values of another's `hashes` that stand in `json`, and return their scrub."""

    def finds(self, text: str) -> bool:
        """Whether one of the values might be in `text`, which can be JSON."""

    def text(self, text: str) -> str:
        """The text with markers in their place."""

    def record(self, record: Record) -> Record:
        """The same for a record."""

    def done(self, took_s: float) -> None:
        """Note that the store has committed the changes."""
