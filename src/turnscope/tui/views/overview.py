"""The first screen."""

import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from turnscope import display
from turnscope.api.queries import (
    ModeReport,
    Series,
    SessionInfo,
    Stats,
    ToolReport,
    Trends,
    list_modes,
    list_running,
    list_tools,
    stats,
    trends,
)
from turnscope.render import plots, words
from turnscope.render.grid import Column, name_width
from turnscope.render.modes import first_explained, headline, mode_facts
from turnscope.tui.views import Place
from turnscope.tui.views.base import Result, View
from turnscope.tui.views.columns import agent_of, mode_columns, tool_columns
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Lines, entitle, nothing
from turnscope.tui.widgets.rows import Rows

MOST_RUNNING = 100


class Tile(Lines, can_focus=True):
    """One headline figure with its trend."""

    BINDINGS: ClassVar[list[BindingType]] = [bind("enter", "choose", "Sessions")]

    def __init__(self, title: str, colour: str, choose: Callable[[], Awaitable[None]]) -> None:
        super().__init__(classes="panel tile")
        self._colour, self._choose = colour, choose
        entitle(self, title)

    def show_figure(self, figure: str, aside: str, series: Series | None) -> None:
        """Show a figure, a remark where there is room, and a trend where there is one.

        A tile whose figure is not known leaves its room to the others.
        """

        def draw(width: int) -> Iterator[Text]:
            line = Text(figure, f"bold {self._colour}")
            has_room = len(figure) + len(aside) + 2 <= width
            yield Text.assemble(line, (f"  {aside}" * has_room, "dim"))
            yield from plots.area(series or (), width, self.size.height - 1, self._colour)

        self.display = figure != display.UNKNOWN
        self.show(draw)

    async def action_choose(self) -> None:
        await self._choose()

    def on_click(self) -> None:
        self.app.call_later(self._choose)


@dataclass
class OverviewData:
    """All that the overview shows."""

    stats: Stats
    trends: Trends | None
    modes: list[ModeReport]
    tools: list[ToolReport]
    running: list[SessionInfo]


class Overview(View[OverviewData]):
    """The totals with their trends, the failure modes to fix first, the tools that err most, and
    anything that is running. Enter lists the sessions behind a row or tile, and Enter again opens
    one on its first bad turn.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("right,l", "app.focus_next", "Next panel", show=False),
        bind("left,h", "app.focus_previous", "Previous panel", show=False),
    ]

    def compose(self) -> ComposeResult:
        to = self.to_sessions
        self.tiles = [
            Tile("Sessions", "blue", to),
            Tile("Failed", "red", partial(to, ("outcome:", "failed"))),
            Tile("Cost", "yellow", partial(to, sort="cost")),
            Tile("Tokens", "cyan", partial(to, sort="tokens")),
            Tile("p95 time", "magenta", partial(to, sort="duration")),
        ]
        self.last_focus = self.modes = Rows[ModeReport]("top-modes", self.to_mode, self._point)
        self.about = Lines(id="top-mode", classes="panel")
        self.tools = Rows[ToolReport]("worst-tools", lambda it: to(("erred:", it.tool)))
        self.running = Rows[SessionInfo]("running", lambda it: self.to_timeline(it.id))
        yield Horizontal(*self.tiles, id="tiles")
        yield self.modes
        yield Horizontal(self.about, self.tools, self.running, id="lower")

    def load(self, place: Place) -> OverviewData:
        source, filters = self.source, place.query.filters()
        source.reader.conditions(filters)  # a search is made here once, and not by each report
        # SQLite lets go of the interpreter, so a filter's scans run side by side. With no filter
        # the rollups answer, and more threads would only add connections.
        with ThreadPoolExecutor(3 if place.query else 1) as pool:

            def start(report: Callable[..., Result], *args: Hashable) -> Future[Result]:
                return pool.submit(copy_context().run, source.report, report, filters, *args)

            modes, tools, sums = start(list_modes), start(list_tools, False), start(stats)
            totals = sums.result()
            return OverviewData(
                totals,
                source.report(trends, filters, totals.sessions),
                modes.result(),
                [tool for tool in tools.result() if tool.errors],
                list_running(source.reader, filters, MOST_RUNNING)
                if totals.outcomes["running"]
                else [],
            )

    def clear(self, message: str) -> None:
        super().clear(message)
        for tile in self.tiles:
            tile.show(nothing)

    def show(self, data: OverviewData) -> None:
        outcomes, sessions = data.stats.outcomes, data.stats.sessions
        self._show_tiles(data.stats, data.trends)
        self.set_class(data.trends is None, "-no-trends")
        self.set_class(not sessions, "-empty")
        self.set_class(bool(data.running), "-running")
        self.set_class(not data.modes, "-no-modes")
        self.tools.display = bool(data.tools)
        self.query_one("#lower").display = bool(data.modes or data.tools or data.running)
        self._show_modes(data)
        self.tools.show(tool_columns(data.tools), data.tools, key=lambda it: it.tool)
        entitle(self.tools, "Worst tools")
        column = Column[SessionInfo]
        columns = [
            column("agent", agent_of, name_width([agent_of(it) for it in data.running], 5, 14)),
            column("request", lambda it: it.request or "", 8, grow=1, spare=1, style="dim"),
            column("turn", lambda it: str(it.totals.turns), 4, right=True),
            column(
                "for",
                lambda it: display.duration((time.time_ns() - it.seen_ns) / 1e6),
                8,
                right=True,
            ),
        ]
        self.running.show(columns, data.running, key=lambda it: it.id)
        entitle(self.running, f"Running now: {outcomes['running']:,}")

    def tick(self) -> None:
        if len(self.running.items):
            self.running.redraw()

    def _point(self, _: object = None) -> None:
        mode = self.modes.current
        entitle(self.about, f"Mode #{mode.id}" if mode else "Mode")
        self.about.show(partial(mode_facts, mode) if mode else nothing)

    def _show_modes(self, data: OverviewData) -> None:
        outcomes, sessions = data.stats.outcomes, data.stats.sessions
        empty = "No failures."
        if outcomes["failed"] + outcomes["recovered"]:
            hidden = "No failure modes to show. 4 lists the ignored ones too."
            empty = "Grouping failures…" if self.tui.grouping else hidden
        modes, columns = data.modes, mode_columns(data.modes)
        # Until the user moves it, the cursor stays on the top mode, whichever that becomes.
        moved = self.data and self.modes.cursor != first_explained(self.data.modes)
        cursor = None if moved else first_explained(modes)
        self.modes.show(columns, modes, self.or_no_match(empty, sessions), cursor, lambda it: it.id)
        period = ""
        if moves := data.trends:
            period = f"trends: {words.period(moves.start_ns, moves.end_ns)}"
        title = headline(modes) if modes else "Failure modes"
        entitle(self.modes, title if sessions else f"Watching {self.source.reader.path}", period)

    def _show_tiles(self, figures: Stats, moves: Trends | None) -> None:
        totals, outcomes = figures.totals, figures.outcomes
        each = totals.cost_usd and f"{words.cost(totals, figures.sessions)} each"
        written = totals.output_tokens is not None and f"{words.short(totals.output_tokens)} out"
        median = figures.p50_ms is not None and f"p50 {display.duration(figures.p50_ms)}"
        shown = (
            (display.count(figures.sessions), f"{words.short(totals.turns)} turns", "sessions"),
            (
                display.percent(figures.failure_rate),
                f"{outcomes['failed']:,} failed",
                "failure_rate",
            ),
            (words.cost(totals), each or "", "cost_usd"),
            (words.short(words.tokens(totals)), written or "", "tokens"),
            (display.duration(figures.p95_ms), median or "", "p95_ms"),
        )
        for tile, (figure, aside, name) in zip(self.tiles, shown, strict=True):
            tile.show_figure(figure, aside, getattr(moves, name) if moves else None)


VIEW = Overview
