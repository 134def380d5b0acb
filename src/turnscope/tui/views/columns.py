"""The columns of sessions, tools and failure modes, for the views that list them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rich.text import Text

from turnscope import display
from turnscope.api.queries import ModeReport, Series, SessionInfo, ToolReport
from turnscope.display import one_line
from turnscope.render import plots, words
from turnscope.render.grid import Cell, Column, Item, name_width, title_column
from turnscope.render.modes import mode_label

_OUTCOME_WORD_FROM = 96
_DIRECTIONS = {"new": ("new", "bold red"), "rising": ("↑", "bold red"), "falling": ("↓", "green")}


def session_columns(sample: Sequence[SessionInfo], width: int) -> list[Column[SessionInfo]]:
    """Those for which some of the sessions have a value."""

    def figure(title: str, cell: Callable[[SessionInfo], str], sort: str, spare: int = 0) -> None:
        if values := {cell(info) for info in sample} - {display.UNKNOWN}:
            widest = max(len(title) + 1, *map(len, values))
            found.append(Column(title, cell, widest, right=True, spare=spare, sort=sort))

    column = Column[SessionInfo]
    # In a narrow table the cause has more need of the room than the outcome's word has.
    found = [column("", lambda it: words.outcome(it.outcome)[:1], 1, sort="outcome")]
    if width >= _OUTCOME_WORD_FROM:
        found = [column("outcome", lambda it: words.outcome(it.outcome), 11, sort="outcome")]
    figure("started", lambda it: words.when(it.started_ns), "time", spare=2)
    agents = name_width([agent_of(info) for info in sample], 6, 32)
    found.append(column("agent", agent_of, agents, spare=3, sort="agent"))
    found.append(column("cause · request", story_of, 38, grow=1))
    figure("turns", lambda it: display.count(it.totals.turns), "turns")
    figure("errors", lambda it: display.count(it.totals.tool_errors), "errors", spare=4)
    figure("tokens", lambda it: words.short(words.tokens(it.totals)), "tokens", spare=5)
    figure("took", lambda it: display.duration(it.duration_ms), "duration", spare=1)
    figure("cost", lambda it: words.cost(it.totals), "cost")
    return found


def bar_column(share: Callable[[Item], float], spare: int, colour: str = "red") -> Column[Item]:
    """A bar for each row's share of the column."""

    def cell(item: Item) -> Cell:
        return lambda width: plots.bar(share(item), width, colour)

    return Column("", cell, 8, grow=1, most=40, spare=spare)


def agent_of(info: SessionInfo) -> str:
    """An agent's name and version."""
    return f"{info.agent} {info.version or ''}".strip()


def story_of(info: SessionInfo) -> Text:
    """What went wrong and what was asked. A session with no request goes by its other names."""
    asked = info.request or info.external_id or ("" if info.story else f"({agent_of(info)})")
    return words.facts(info.story, Text(one_line(asked), "dim"))


def tool_columns(
    tools: Sequence[ToolReport], trends: Mapping[str, Series] | None = None
) -> list[Column[ToolReport]]:
    """With `trends`, all of them; else the few that the overview has room for."""
    column = Column[ToolReport]
    worst = max((tool.error_rate_high for tool in tools), default=0) or 1
    names = name_width([tool.tool for tool in tools], 8, 40)
    found = [
        column("tool", lambda it: it.tool, names, grow=1, most=names),
        column(
            "calls",
            lambda it: words.short(it.calls),
            6,
            right=True,
            spare=trends is None,
            sort="calls",
        ),
        column("errors", lambda it: words.short(it.errors), 7, right=True, sort="errors"),
        column("rate", _rate, 6, right=True, sort="error_rate"),
    ]
    if trends is None:
        return [*found, bar_column(lambda it: it.error_rate / worst, spare=2)]
    found += [
        column("95% range", _interval, 9, right=True, spare=1, style="dim"),
        column(_scale(worst), lambda it: _interval_plot(it, worst), 16, grow=3, spare=3),
    ]
    if any(tool.p50_ms is not None for tool in tools):
        found += [
            column("p50", lambda it: display.duration(it.p50_ms), 7, right=True, sort="p50_ms"),
            column("p95", lambda it: display.duration(it.p95_ms), 7, right=True, sort="p95_ms"),
        ]
    if trends:
        trend = column("trend", partial(_tool_trend, trends), 5, grow=2, most=24, spare=2)
        found.append(trend)
    return found


def _rate(tool: ToolReport) -> Cell:
    return Text(display.percent(tool.error_rate), "red" if tool.errors else "dim")


def _interval(tool: ToolReport) -> str:
    decimals = int(tool.error_rate_high < 0.1)
    return f"{100 * tool.error_rate_low:.{decimals}f}–{tool.error_rate_high:.{decimals}%}"


def _scale(worst: float) -> Cell:
    return lambda width: Text("0" + f" {worst:.0%}".rjust(width - 1, "┄"), "dim")


def _interval_plot(tool: ToolReport, worst: float) -> Cell:
    def draw(width: int) -> Text:
        rates = (tool.error_rate_low, tool.error_rate, tool.error_rate_high)
        low, rate, high = (round(share / worst * (width - 1)) for share in rates)
        whisker = f"{' ' * low}{'─' * (rate - low)}●{'─' * (high - rate)}"
        return Text(whisker, "red" if tool.errors else "dim")

    return draw


def _tool_trend(trends: Mapping[str, Series], tool: ToolReport) -> Cell:
    return lambda width: plots.sparkline(trends.get(tool.tool, []), width, "dim red")


def mode_columns(modes: Sequence[ModeReport]) -> list[Column[ModeReport]]:
    """Rank, title, count and running share, then more as there is room."""
    column = Column[ModeReport]
    largest = max((mode.share for mode in modes), default=0) or 1
    number = name_width([f"#{mode.id}" for mode in modes], 2, 8)
    found = [
        column("id", lambda it: f"#{it.id}", number, style="dim"),
        title_column("failure mode", mode_label, modes),
    ]
    if any(mode.recovered for mode in modes):  # or the order would seem to be by nothing
        found.append(column("failed", lambda it: words.short(it.failed), 6, right=True, spare=1))
    found += [
        column("count", lambda it: words.short(it.sessions), 5, right=True),
        column("share", lambda it: _whole_percent(it.share), 5, right=True),
        bar_column(lambda it: it.share / largest, spare=4),
        column(
            "total",
            lambda it: _whole_percent(it.running_share),
            5,
            right=True,
            spare=1,
            style="dim",
        ),
    ]
    if any(mode.cost_usd is not None for mode in modes):
        costs = name_width([_mode_cost(mode) for mode in modes], 4, 12)
        found.append(column("cost", _mode_cost, costs, right=True, spare=3))
    if any(mode.trend for mode in modes):
        found.append(column("trend", _mode_trend, 16, spare=2))
    return found


def _mode_cost(mode: ModeReport) -> str:
    return display.money(mode.cost_usd, mode.cost_partial)


def _mode_trend(mode: ModeReport) -> Cell:
    arrow = _DIRECTIONS.get(mode.direction or "", "")
    return Text.assemble(
        plots.sparkline(
            mode.trend, 12, "red" if mode.direction in ("new", "rising") else "dim blue"
        ),
        " ",
        arrow,
    )


def _whole_percent(share: float | None) -> str:
    return "" if share is None else "<1%" if share < 0.005 else f"{share:.0%}"
