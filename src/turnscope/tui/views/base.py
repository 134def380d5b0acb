"""What all views share: loading in workers, refreshing, and leading on to sessions."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from textual.widget import Widget
from textual.worker import Worker

from turnscope.api.queries import ModeReport, SessionInfo, TaskReport, ToolReport
from turnscope.errors import TurnscopeError
from turnscope.records import Feedback
from turnscope.tui.source import Source
from turnscope.tui.views import Place
from turnscope.tui.widgets.lines import Pager, entitle, nothing
from turnscope.tui.widgets.rows import LOADING, Rows

if TYPE_CHECKING:
    from turnscope.tui.app import TurnscopeApp

Data = TypeVar("Data")
Result = TypeVar("Result")

NO_SESSIONS = (
    "No sessions yet.\n\nTrace a program with `turnscope run python app.py`,\n"
    "load runs with `turnscope import FILE`, or try `turnscope demo`.\n"
    "They appear here as they come."
)
# Following a busy store takes at most a fifth of the time.
REST_FACTOR = 4


class View(Widget, Generic[Data]):
    """A screenful. Subclasses write `compose`, `load` and `show`; their docstring is the help."""

    FILTERED: ClassVar[bool] = True  # whether the filter bears on it

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(id=name, classes="view")
        self.source = source
        self.place = Place(name)
        self.data: Data | None = None
        self.last_focus: Widget | None = None
        self.loaded = asyncio.Event()
        self._state: object = None
        self._rest_until = 0.0
        self._loading: Worker[None] | None = None

    @property
    def tui(self) -> "TurnscopeApp":
        """The app, with its own type."""
        return cast("TurnscopeApp", self.app)

    def load(self, place: Place) -> Data:
        """Read what the view shows. It runs in a thread, so it must not touch widgets."""
        raise NotImplementedError

    def show(self, data: Data) -> None:
        """Put it on screen. `self.data` is still what was there, or None at a new place."""
        raise NotImplementedError

    def tick(self) -> None:
        """Called each second, for what changes with the clock."""

    def copied(self) -> tuple[str, str] | None:
        """What the copy key takes when a table has the focus: a name for it, and its text."""
        match self.under_cursor():
            case SessionInfo(id=session_id):
                return "the session's id", session_id
            case ModeReport(title=title) | TaskReport(title=title):
                return "the title", title
            case ToolReport(tool=tool):
                return "the tool's name", tool
        return None

    def under_cursor(self) -> object:
        """The item that the cursor is on, in the table that has or last had the focus."""
        rows = self.screen.focused if isinstance(self.screen.focused, Rows) else self.last_focus
        return rows.current if isinstance(rows, Rows) else None

    def copy_report(self) -> None:
        """Copy what `turnscope report` prints of the mode or session that is in view."""
        from turnscope.handoff.report import mode_markdown, session_markdown

        current = self.under_cursor()
        session_id = current.id if isinstance(current, SessionInfo) else self.place.session_id
        if isinstance(current, ModeReport):
            filters = self.place.query.having("mode:", str(current.id)).filters()
            name, write = f"mode {current.id}", partial(mode_markdown, self.source.reader, filters)
        elif session_id:
            name, write = session_id[:8], partial(session_markdown, self.source.reader, session_id)
        else:
            self.tui.say("Move to a session or a failure mode to copy its report")
            return

        def copy(report: str) -> None:
            self.tui.copy_to_clipboard(report)
            self.tui.say(f"Copied the report on {name}")

        self.fetch("report", write, copy)

    def clear(self, message: str) -> None:
        """Show a message in place of data."""
        self.data = None
        for rows in self.query(Rows):
            rows.clear(message)
            entitle(rows, "")
        for pager in self.query(Pager):
            pager.show(nothing)

    def open(self, place: Place) -> None:
        """Go to a place. Coming back to the same one keeps the cursor."""
        if place != self.place or self.data is None:
            self.place = place
            self.workers.cancel_node(self)
            self.loaded.clear()
            self.clear("Searching…" if place.query.filters().search else LOADING)
            self.reload()
        elif self._state != self.tui.state:
            self.reload()

    def follow(self) -> None:
        """Reload if the store has changed, unless that is under way or was just done."""
        idle = self._loading is None or self._loading.is_finished
        if idle and self._state != self.tui.state and time.monotonic() > self._rest_until:
            self.reload()

    def reload(self) -> None:
        """Load the data again."""
        place, started = self.place, time.monotonic()
        self._state = self.tui.state

        def done(data: Data) -> None:
            now = time.monotonic()
            self._rest_until = now + REST_FACTOR * (now - started)
            if data is not self.data:
                self.show(data)
            self.data = data
            self.loaded.set()
            self.tui.show_bars()

        def failed(message: str) -> None:
            self.clear(message[:1].upper() + message[1:])
            self.loaded.set()
            self.tui.show_bars()

        self._loading = self.fetch("load", lambda: self.load(place), done, failed)

    def fetch(
        self,
        group: str,
        read: Callable[[], Result],
        then: Callable[[Result], None],
        failed: Callable[[str], None] | None = None,
    ) -> Worker[None]:
        """Run `read` in a thread and hand its result to `then`. The next of its group ends it."""

        async def work() -> None:
            try:
                result = await asyncio.to_thread(read)
            except TurnscopeError as error:
                (failed or self.tui.complain)(str(error))
            else:
                then(result)

        return self.run_worker(work, group=group, exclusive=True)

    def change(self, write: Callable[[], object], said: str) -> None:
        """Write to the store, say so, and show the result."""
        if self.source.reader.is_copy:
            self.tui.complain(f"{self.source.reader.path} cannot be written")
            return

        async def work() -> None:
            try:
                async with self.tui.writing:
                    await asyncio.to_thread(write)
            except TurnscopeError as error:
                self.tui.complain(str(error))
            else:
                self.tui.say(said)
                self.reload()

        # It belongs to the app, so that leaving the view does not cancel it.
        self.tui.run_worker(work(), group="change")

    def mark(self, session_id: str, ok: bool) -> None:
        """Record the user's verdict on a session."""
        self.change(
            lambda: self.source.reader.store.add_feedback(session_id, Feedback(ok)),
            f"Marked {session_id[:8]} {'good' if ok else 'bad'}",
        )

    def or_no_match(self, message: str, sessions: int) -> str:
        """Why a table is empty: `message`, unless there are no sessions to speak of."""
        if sessions:
            return message
        return "No sessions match. Esc takes the filter off." if self.place.query else NO_SESSIONS

    async def to_sessions(self, *terms: tuple[str, str | None], **place: Any) -> None:
        """List the sessions that match the filter and these terms too."""
        query = self.place.query
        for name, value in terms:
            query = query.having(name, value)
        await self.tui.go(Place("sessions", query, **place))

    async def to_mode(self, mode: ModeReport, *terms: tuple[str, str]) -> None:
        """List a failure mode's sessions."""
        number = ("mode:", str(mode.id))
        await self.to_sessions(*terms, number, note=mode.title, tools=tuple(mode.tools))

    async def to_timeline(self, session_id: str, tools: tuple[str, ...] = ()) -> None:
        """Open one session."""
        place = Place("timeline", self.place.query, session_id=session_id)
        await self.tui.go(replace(place, tools=tools or self.place.tools))

    async def to_conversation(self, info: SessionInfo) -> None:
        """Open a session's conversation on that session, or go back to it."""
        if info.conversation_id is None:
            self.tui.say("This session has no conversation id")
            return
        place = Place("conversation", self.place.query, session_id=info.id)
        place = replace(place, conversation_id=info.conversation_id)
        await (self.tui.action_back() if self.tui.history[-1:] == [place] else self.tui.go(place))
