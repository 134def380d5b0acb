"""Which sessions a report covers."""

from msgspec import Struct

SETUP_DIGITS = 8
USER_ATTRIBUTES = ("user", "user_id", "userId", "user.id")


class Filters(Struct, frozen=True, kw_only=True):
    """Every field that is set must match. A session with no times counts from its import."""

    agent: str | None = None
    version: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None
    outcome: str | None = None
    suspect: bool | None = None
    finding: str | None = None
    tool: str | None = None  # that the session called
    failing_tool: str | None = None  # that erred in the session
    model: str | None = None
    attributes: tuple[tuple[str, str], ...] = ()
    mode: int | None = None
    task: int | None = None
    conversation_id: str | None = None
    user: str | None = None
    document: str | None = None  # that the session retrieved
    setup: str | None = None  # the system prompt and tool set, as `setup_name` gives them
    search: str | None = None  # in any recorded text, whatever its letter case

    @property
    def has_period(self) -> bool:
        """Whether they have a start or an end."""
        return self.since_ns is not None or self.until_ns is not None

    @property
    def need_clustering(self) -> bool:
        """Whether they ask for something that only clustering gives a session."""
        return any(it is not None for it in (self.mode, self.task, self.suspect, self.finding))


def setup_name(prompt_hash: str | None, tools_hash: str | None) -> str:
    """A short name for a system prompt and a tool set."""
    return "-".join(it[:SETUP_DIGITS] if it else "none" for it in (prompt_hash, tools_hash))
