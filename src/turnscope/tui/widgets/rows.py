"""A table with a cursor, which draws only the rows in sight."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Hashable, Sequence
from itertools import accumulate
from typing import ClassVar, Generic, Protocol, TypeVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from turnscope.render.grid import Columns, Grid, Item
from turnscope.render.words import wrapped
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Painter

Row_co = TypeVar("Row_co", covariant=True)
LOADING = "Loading…"
_CACHED_ROWS = 500


class RowSource(Protocol[Row_co]):
    """Rows by place. One that is still on its way is None."""

    def __len__(self) -> int: ...
    def __getitem__(self, place: int, /) -> Row_co | None: ...


class Rows(ScrollView, Painter, Generic[Item], can_focus=True, inherit_bindings=False):
    """Calls `choose` on Enter, and `point` with the row under the cursor.

    They are calls and not messages so that keys typed ahead find the view that they were meant for.
    """

    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("enter", "choose", "Open"),
        bind("down,j", "move(1)", "Down", show=False),
        bind("up,k", "move(-1)", "Up", show=False),
        bind("pagedown,ctrl+d", "page(1)", "Page down", show=False),
        bind("pageup,ctrl+u", "page(-1)", "Page up", show=False),
        bind("home,g", "jump(0)", "First row", show=False),
        bind("end,G", "jump(-1)", "Last row", show=False),
    ]

    def __init__(
        self,
        id: str,
        choose: Callable[[Item], Awaitable[None]],
        point: Callable[[Item | None], None] = lambda _: None,
        resort: Callable[[str], Awaitable[None]] | None = None,
        header: bool = True,
    ) -> None:
        super().__init__(id=id, classes="panel")
        self.items: RowSource[Item] = []
        self.cursor = 0
        self.sort: tuple[str | None, bool] = None, True
        self._choose, self._point, self._resort = choose, point, resort
        self._top = int(header)
        self._columns: Columns[Item] = ()
        self._empty = LOADING
        self._chosen_early = False
        self._grid = Grid[Item]((), 0)
        self._starts: Sequence[int] = [0]  # the first line of each row, and then the end
        self._drawn: dict[int, list[Strip]] = {}

    @property
    def current(self) -> Item | None:
        """The row under the cursor."""
        return self.items[self.cursor] if self.cursor < len(self.items) else None

    @property
    def page(self) -> int:
        """How many lines of rows are in sight."""
        return max(1, self.size.height - self._top)

    def show(
        self,
        columns: Columns[Item],
        items: RowSource[Item],
        empty: str = "",
        cursor: int | None = None,
        key: Callable[[Item], Hashable] | None = None,
    ) -> None:
        """Show other rows. With `key`, the cursor follows its row to wherever that now is."""
        if cursor is None and key and (before := self.current) is not None:
            found = ((at, items[at]) for at in range(len(items)))
            cursor = next((at for at, it in found if it and key(it) == key(before)), None)
        self._columns, self.items, self._empty = columns, items, empty
        self.redraw()
        if cursor is None or cursor == self.cursor:
            self.cursor = max(0, min(self.cursor, len(items) - 1))
            self._point(self.current)
        else:
            self.move_to(cursor)
        if self._chosen_early and (len(items) or not empty.endswith("…")):
            self._chosen_early = False
            self.app.call_later(self.action_choose)

    def clear(self, message: str = LOADING) -> None:
        """Show a message in place of any rows."""
        self.show((), [], message)

    def redraw(self) -> None:
        """Draw again, after rows have arrived or the width has changed."""
        grid = self._grid = Grid(self._columns, self.scrollable_content_region.width - 2)
        places = range(len(self.items))
        self._starts = range(len(self.items) + 1)
        if any(column.wraps for column in grid.columns):
            heights = (grid.height(item) if (item := self.items[at]) else 1 for at in places)
            self._starts = list(accumulate(heights, initial=0))
        self._drawn.clear()
        self.virtual_size = Size(0, self._starts[-1] + self._top)
        self.refresh()

    def move_to(self, place: int) -> None:
        """Put the cursor on a row, and bring that into sight."""
        self.cursor = max(0, min(place, len(self.items) - 1))
        self._reveal()
        self.refresh()
        self._point(self.current)

    def on_blur(self) -> None:
        self._chosen_early = False

    def on_resize(self) -> None:
        self.redraw()
        self._reveal()

    def render_line(self, y: int) -> Strip:
        width = self.line_width
        if not len(self.items):
            lines = list(wrapped(self._empty, min(width - 2, 70)))
            at = y - max(0, (self.size.height - len(lines)) // 2)
            line = Text(lines[at] if 0 <= at < len(lines) else "", "dim")
            line.align("center", width)
            return self.painted(line)
        if y < self._top:
            return self.painted(Text.assemble(" ", self._grid.header(*self.sort)))
        number = y - self._top + self.scroll_offset.y
        if (at := self._row_at(number)) >= len(self.items):
            return self.painted(Text())
        if at == self.cursor:
            mark = Text("▌" if self.has_focus else " ", "blue")
            strips = self._strips(at, mark, self.get_component_rich_style("rows--cursor"))
        elif not (strips := self._drawn.get(at, [])):
            if len(self._drawn) > _CACHED_ROWS:
                self._drawn.clear()
            strips = self._drawn[at] = self._strips(at, Text(" "))
        return strips[number - self._starts[at]]

    def restyled(self) -> None:
        self._drawn.clear()

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not len(self.items):
            return
        if offset.y < self._top:
            column = self._grid.column_at(offset.x - 1)
            if column and column.sort and self._resort:
                self.app.call_later(self._resort, column.sort)
        elif (at := self._row_at(offset.y - self._top + self.scroll_offset.y)) < len(self.items):
            self.move_to(at)
            if event.chain > 1:
                self.app.call_later(self.action_choose)

    async def action_choose(self) -> None:
        if (item := self.current) is not None:
            await self._choose(item)
        # An Enter that comes while the rows are on their way is kept for them.
        self._chosen_early = item is None and self._empty.endswith("…")

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.scroll_to(y=self.scroll_y + pages * self.page, animate=False, force=True)
        self.move_to(self._row_at(self._starts[self.cursor] + pages * self.page))

    def action_jump(self, place: int) -> None:
        self.move_to(len(self.items) if place < 0 else place)

    def _row_at(self, line: int) -> int:
        return bisect_right(self._starts, line) - 1

    def _strips(self, at: int, mark: Text, style: Style | None = None) -> list[Strip]:
        item = self.items[at]
        lines = [Text("…")] if item is None else self._grid.lines(item)
        return [
            self.painted(Text.assemble(" " if number else mark, line), style)
            for number, line in enumerate(lines)
        ]

    def _reveal(self) -> None:
        """Keep a margin of lines around the cursor. After a long jump, put it in the middle."""
        if not (self.size.height and len(self.items)):
            return
        first, end = self._starts[self.cursor], self._starts[self.cursor + 1]
        top, margin = self.scroll_offset.y, min(2, (self.page - 1) // 2)
        if end < top or first > top + self.page:
            top = first - self.page // 2
        top = max(end + margin - self.page, min(top, first - margin))
        self.scroll_to(y=min(top, first), animate=False, force=True)
