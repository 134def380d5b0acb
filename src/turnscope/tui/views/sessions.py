"""The list of sessions, read a page at a time."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from turnscope import display
from turnscope.api.filters import Filters
from turnscope.api.queries import (
    SORTS,
    SessionInfo,
    count_sessions,
    find_session,
    list_sessions,
    position_of,
    user_of,
)
from turnscope.errors import NotFoundError
from turnscope.render import words
from turnscope.tui.query import Query
from turnscope.tui.views import Place
from turnscope.tui.views.base import View
from turnscope.tui.views.columns import agent_of, session_columns
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Lines, entitle, nothing
from turnscope.tui.widgets.rows import Rows

PAGE = 100
MOST_PAGES = 30
_OUTCOME_ORDER = ("failed", "recovered", "ok", "running")
_ALPHABETICAL = ("agent", "outcome")


@dataclass
class Pages:
    """The matching sessions of one state of the store. A page is asked for when it is missed."""

    place: Place
    filters: Filters
    ask: Callable[["Pages", int], None]
    total: int
    pages: dict[int, list[SessionInfo]] = field(default_factory=dict)
    shift: int = 0  # how far the row under the cursor has moved since the state before
    is_counted: bool = True  # if not, `total` is only what the first page holds

    def __len__(self) -> int:
        return self.total

    def __getitem__(self, place: int) -> SessionInfo | None:
        number, at = divmod(place, PAGE)
        if number not in self.pages:
            self.ask(self, number)
        page = self.pages.get(number, [])
        return page[at] if at < len(page) else None


class Sessions(View[Pages]):
    """Every session, with its outcome and the cause in words. New ones come in as they are
    recorded, and the cursor stays on its own. Enter opens one on its first bad turn.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("o", "outcome", "Outcome", tooltip="Show failed, recovered, ok, running, all"),
        bind("s", "sort", "Sort", tooltip="Sort by the next column"),
        bind("C", "conversation", "Conversation", tooltip="Go to the session's conversation"),
        bind("u", "user", "List the sessions of the same user", show=False),
        bind("S", "reverse", "Reverse the order", show=False),
        bind("plus", "mark(True)", "Good", tooltip="Mark the session good"),
        bind("minus", "mark(False)", "Bad", tooltip="Mark the session bad"),
    ]

    def compose(self) -> ComposeResult:
        self.last_focus = self.rows = Rows[SessionInfo](
            "session-list", lambda info: self.to_timeline(info.id), self._point, self._sort_by
        )
        self.preview = Lines(id="preview", classes="panel")
        self._anchor: tuple[SessionInfo | None, int] = None, 0
        self._arrivals = 0
        self._asked: set[int] = set()
        yield self.rows
        yield self.preview

    def load(self, place: Place) -> Pages:
        filters, (anchor, cursor) = place.query.filters(), self._anchor
        if filters.search and self.data is None:
            # The first matches are soon found, but counting a common phrase reads all text.
            page = list_sessions(self.source.reader, filters, place.sort, place.descending, PAGE)
            return Pages(
                place, filters, self._ask, len(page), {0: page}, is_counted=len(page) < PAGE
            )
        found = Pages(place, filters, self._ask, self.source.report(count_sessions, filters))
        if anchor:
            with suppress(NotFoundError):  # the cursor of a deleted session keeps its place
                anchor = find_session(self.source.reader, anchor.id)
                now = position_of(self.source.reader, filters, anchor, place.sort, place.descending)
                found.shift, cursor = now - cursor, now
        cursor = min(cursor, found.total)
        for number in {max(0, cursor + rows) // PAGE for rows in (-PAGE // 2, PAGE // 2 - 1)}:
            found.pages[number] = self._read(found, number)
        return found

    def clear(self, message: str) -> None:
        self._anchor, self._arrivals = (None, 0), 0
        super().clear(message)

    def show(self, data: Pages) -> None:
        rows, top = self.rows, self.rows.scroll_offset.y
        self._asked.clear()
        sample = [info for page in data.pages.values() for info in page]
        cursor = rows.cursor + data.shift
        if self.data is None and self.place.query.get("mode:"):
            cursor = _best_example(sample[:10])
        rows.sort = data.place.sort, data.place.descending
        rows.show(partial(session_columns, sample), data, self.or_no_match("", 0), cursor)
        # At the top new rows push in, until the cursor would leave the screen.
        if data.shift and (top or cursor >= rows.page - 2):
            rows.scroll_to(y=top + data.shift, animate=False, force=True)
            self._arrivals += max(0, data.shift)
        self._entitle(data)
        self.preview.display = len(data) > 0
        if not data.is_counted:
            self.call_after_refresh(self.reload)

    def tick(self) -> None:
        if self.data and self._arrivals:
            self._entitle(self.data)

    async def action_outcome(self) -> None:
        await self.tui.refilter(self.place.query.cycled("outcome:", _OUTCOME_ORDER))

    async def action_conversation(self) -> None:
        if info := self.rows.current:
            await self.to_conversation(info)

    async def action_user(self) -> None:
        if info := self.rows.current:
            if user := await asyncio.to_thread(user_of, self.source.reader, info):
                await self.tui.go(Place("sessions", Query().having("user:", user)))
            else:
                self.tui.say("This session has no user attribute")

    async def action_sort(self) -> None:
        order = [*SORTS]
        await self._sort_by(order[(order.index(self.place.sort) + 1) % len(order)])

    async def action_reverse(self) -> None:
        await self._sort_by(self.place.sort)

    def action_mark(self, ok: bool) -> None:
        if info := self.rows.current:
            self.mark(info.id, ok)

    async def _sort_by(self, sort: str) -> None:
        place = self.place
        descending = not place.descending if sort == place.sort else sort not in _ALPHABETICAL
        await self.tui.show_place(replace(place, sort=sort, descending=descending))

    def _read(self, found: Pages, number: int) -> list[SessionInfo]:
        """Read a page from whichever end of the list is nearer."""
        read = partial(list_sessions, self.source.reader, found.filters, found.place.sort)
        start, descending = number * PAGE, found.place.descending
        if start <= found.total // 2:
            return read(descending, PAGE, start)
        size = max(0, min(PAGE, found.total - start))
        return read(not descending, size, max(0, found.total - start - size))[::-1]

    def _ask(self, found: Pages, number: int) -> None:
        if number in self._asked:
            return

        def arrived(page: list[SessionInfo]) -> None:
            found.pages[number] = page
            self._asked.discard(number)
            if len(found.pages) > MOST_PAGES:
                del found.pages[max(found.pages, key=lambda other: abs(other - number))]
            self.rows.redraw()
            self._point(self.rows.current)

        # Three pages may be on their way. Dragging the scrollbar gives up those that it passed.
        self._asked = {other for other in self._asked if (other - number) % 3} | {number}
        self.fetch(f"page {number % 3}", partial(self._read, found, number), arrived)

    def _point(self, info: SessionInfo | None) -> None:
        if info:
            self._anchor = info, self.rows.cursor
        self.preview.show(partial(self._preview, info) if info else nothing)
        entitle(self.preview, "")
        if info:
            title = words.facts(words.outcome(info.outcome), agent_of(info))
            entitle(self.preview, title, words.names(info.id, info.external_id))

    def _entitle(self, found: Pages) -> None:
        self._arrivals = min(self._arrivals, self.rows.scroll_offset.y)
        total = words.plural(found.total, "session") + " so far…" * (not found.is_counted)
        order = f"by {found.place.sort} {'▾' if found.place.descending else '▴'}"
        entitle(
            self.rows, f"{total} · ↑ {self._arrivals:,} new" if self._arrivals else total, order
        )

    def _preview(self, info: SessionInfo, width: int) -> Iterator[Text]:
        room = self.preview.size.height - 1
        cause = []
        if info.story:
            colour = words.OUTCOMES[info.outcome][1]
            cause = list(words.field("Cause", info.story, width, colour, 2, 7))
        request = info.request or display.UNKNOWN
        yield from words.field("Asked", request, width, "", max(1, room - len(cause)), 7)
        yield from cause
        started = display.moment(info.started_ns) if info.started_ns else None
        notes = words.facts(started, info.model, ", ".join(info.findings), info.retention)
        yield Text.assemble(" " * 7, notes, style="dim")


def _best_example(infos: list[SessionInfo]) -> int:
    """The place of the first session that has its turns, and failed if any did."""
    ranks = [(info.detail == "none", info.outcome != "failed") for info in infos]
    return ranks.index(min(ranks)) if ranks else 0


VIEW = Sessions
