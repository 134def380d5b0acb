"""`session`, and what code inside a run can learn of its session or add to it."""

from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from turnscope.errors import SettingsError, warn_once
from turnscope.tracer.capture.agent_calls import AgentCall
from turnscope.tracer.capture.calls import Call, Entered, begin, current, live
from turnscope.tracer.capture.live_session import LiveSession, random_bits
from turnscope.tracer.writer.entries import CALL_BYTES
from turnscope.tracer.writer.thread import writer

_NAMES = ("version", "external_id", "conversation_id")


class session:
    """Record a block as a session, with `with` or `async with`.

    Inside another session it is a sub-agent's run, and `id` is that session's. `attributes`,
    `external_id` and `conversation_id` may be changed until the block ends.
    """

    def __init__(
        self,
        name: str = "session",
        *,
        version: str | None = None,
        external_id: str | None = None,
        conversation_id: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        max_turns: int | None = None,
        expect_tools: bool = False,
    ) -> None:
        if not isinstance(name, str):
            raise SettingsError(f"a session's name must be a string, not {type(name).__name__}")
        self.name = name
        self.version = version
        self.external_id = external_id
        self.conversation_id = conversation_id
        self.attributes = dict(attributes or {})
        self.id = ""  # set on entry
        self._max_turns = max_turns if type(max_turns) is int else None
        self._expect_tools = bool(expect_tools)
        # More than one, if it is entered again or shared between tasks.
        self._blocks: dict[Call, tuple[Call | None, Entered]] = {}
        self._given: dict[str, Any] = {}

    def open(self, args: object, kwargs: object) -> Call:
        """Make the block's record. This is the tracer's to call."""
        call = AgentCall(self.name)
        call.max_turns, call.expect_tools = self._max_turns, self._expect_tools
        # Inside another session, the names that it has already stand.
        self._given = {key: getattr(self, key) for key in _NAMES if getattr(call.session, key)}
        self._label(call.session)
        return call

    def __enter__(self) -> Self:
        if call := begin(self, (), {}):
            self._blocks[call] = current.get(), call.enter()
        # With tracing off there is still an id, so that code which passes it on runs unchanged.
        self.id = call.session.session_id if call else f"{random_bits(128):032x}"
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        here = current.get()
        call = here if here in self._blocks else next(reversed(self._blocks.copy()), None)
        if call is None:
            return
        outer, (_, leave_live_span) = self._blocks.pop(call)
        # Not by token: a block in a generator may end in another context than it began in.
        if call is here:
            current.set(outer)
            if leave_live_span:
                leave_live_span()
        try:
            self._label(call.session)
        except Exception as failure:
            warn_once("label a session", failure)
        if error is None:
            call.finish(None)
        else:
            call.fail(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _label(self, live_session: LiveSession) -> None:
        """Pass on what has changed, so as not to undo what `annotate` set meanwhile."""
        before = self._given
        names = {key: getattr(self, key) for key in _NAMES}
        self._given = {"attributes": dict(self.attributes), **names}
        old = before.get("attributes", {})
        live_session.label(
            {
                key: it
                for key, it in self.attributes.items()
                if key not in old or old[key] is not it
            },
            **{key: value for key, value in names.items() if value is not before.get(key)},
        )


def session_id() -> str | None:
    """The id of the session that is running here, for `feedback`. None outside one."""
    call = live(current.get())
    return call.session.session_id if call else None


def annotate(
    attributes: Mapping[str, Any] | None = None,
    *,
    version: str | None = None,
    external_id: str | None = None,
    conversation_id: str | None = None,
) -> None:
    """Add attributes to the session that is running here, or set its ids. Outside one, nothing."""
    if call := live(current.get()):
        try:
            sink = call.session.sink
            call.session.label(
                attributes,
                version=version,
                external_id=external_id,
                conversation_id=conversation_id,
            )
            if sink.backlog.has_room():
                sink.backlog.add(call.session.entry(CALL_BYTES))
                writer.after_call(sink, outermost=False)
        except Exception as error:
            warn_once("label a session", error)
