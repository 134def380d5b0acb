"""Each tool's calls, errors and latency."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from turnscope import display
from turnscope.api.filters import Filters
from turnscope.api.queries import (
    ModeReport,
    Series,
    ToolReport,
    count_sessions,
    errors_by_mode,
    list_modes,
    list_tools,
    tool_trends,
)
from turnscope.render import words
from turnscope.render.grid import Column, title_column
from turnscope.render.modes import mode_title
from turnscope.tui.views import Place
from turnscope.tui.views.base import View
from turnscope.tui.views.columns import bar_column, tool_columns
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import entitle
from turnscope.tui.widgets.rows import Rows

ORDERS = ("errors", "error_rate", "calls", "p95_ms", "p50_ms")
ModeErrors: TypeAlias = tuple[ModeReport | None, int]


@dataclass
class ToolsData:
    """All that the view shows at once."""

    filters: Filters
    sessions: int
    tools: list[ToolReport]
    trends: dict[str, Series]


class Tools(View[ToolsData]):
    """Each tool's calls, its error rate with a 95% interval, its latency and its error rate over
    time. Below are its errors, by the failure mode of the session that they were in. Enter lists
    the sessions in which it erred.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("s", "sort", "Sort", tooltip="Sort by the next column"),
        bind("a", "all", "All its sessions", tooltip="List every session that called the tool"),
    ]

    def compose(self) -> ComposeResult:
        self.last_focus = self.rows = Rows[ToolReport](
            "tool-list", self._choose, self._point, self._sort_by
        )
        self.errors = Rows[ModeErrors]("tool-errors", self._choose_mode)
        self.rows.sort = ORDERS[0], True
        self._toolbox: ToolsData | None = None
        self._pointed: str | None = None
        yield self.rows
        yield self.errors

    def load(self, place: Place) -> ToolsData:
        source, filters = self.source, place.query.filters()
        sessions = source.report(count_sessions, filters)
        tools = source.report(list_tools, filters)
        return ToolsData(filters, sessions, tools, source.report(tool_trends, filters, sessions))

    def show(self, data: ToolsData, cursor: int | None = None) -> None:
        self._toolbox = data
        sort, descending = self.rows.sort
        tools = sorted(data.tools, key=lambda it: getattr(it, str(sort)) or 0, reverse=descending)
        empty = self.or_no_match("No session has called a tool.", data.sessions)
        self.rows.show(tool_columns(tools, data.trends), tools, empty, cursor, lambda it: it.tool)
        self.set_class(not any(tool.errors for tool in tools), "-empty")
        calls, errors = sum(it.calls for it in tools), sum(it.errors for it in tools)
        counts = (("tool", len(tools)), ("call", calls), ("error", errors))
        entitle(self.rows, " · ".join(words.plural(number, noun) for noun, number in counts))

    async def action_sort(self) -> None:
        await self._sort_by(ORDERS[(ORDERS.index(self.rows.sort[0]) + 1) % len(ORDERS)])

    async def action_all(self) -> None:
        if tool := self.rows.current:
            await self.to_sessions(("tool:", tool.tool), tools=(tool.tool,))

    async def _sort_by(self, order: str) -> None:
        self.rows.sort = order, self.rows.sort != (order, True)
        if self.data:
            self.show(self.data, cursor=0)

    async def _choose(self, tool: ToolReport) -> None:
        term = "erred:" if tool.errors else "tool:", tool.tool
        await self.to_sessions(term, tools=(tool.tool,))

    async def _choose_mode(self, row: ModeErrors) -> None:
        if (tool := self.rows.current) and row[0]:
            await self.to_mode(row[0], ("erred:", tool.tool))
        elif tool:
            await self._choose(tool)

    def _point(self, tool: ToolReport | None) -> None:
        self.workers.cancel_group(self, "errors")
        entitle(self.errors, f"Errors of {tool.tool}, by mode" if tool else "Errors by mode")
        if tool is None or not tool.errors or self._toolbox is None:
            self.errors.clear("It has never erred." if tool else "")
        else:
            if tool.tool != self._pointed:
                self.errors.clear("")
            read = partial(self._read_errors, self._toolbox.filters, tool.tool)
            self.fetch("errors", read, self._show_errors)
        self._pointed = tool.tool if tool else None

    def _read_errors(self, filters: Filters, tool: str) -> list[ModeErrors]:
        counts = self.source.report(errors_by_mode, filters, tool)
        modes = {mode.id: mode for mode in self.source.report(list_modes, filters, True, False)}
        return [(modes.get(mode_id or 0), errors) for mode_id, errors in counts]

    def _show_errors(self, rows: list[ModeErrors]) -> None:
        total = sum(errors for _, errors in rows) or 1
        column = Column[ModeErrors]
        other = Text("In sessions that are running, or in no mode yet")
        columns = [
            column("id", lambda it: f"#{it[0].id}" if it[0] else "", 4, style="dim"),
            title_column("failure mode", lambda it: mode_title(it[0]) if it[0] else other, rows),
            column("errors", lambda it: display.count(it[1]), 6, right=True),
            column("share", lambda it: display.percent(it[1] / total), 6, right=True),
            bar_column(lambda it: it[1] / total, spare=1),
        ]
        self.errors.show(columns, rows, key=lambda it: it[0] and it[0].id)


VIEW = Tools
