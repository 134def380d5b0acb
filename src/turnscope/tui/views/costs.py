"""Where the money goes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from turnscope import display
from turnscope.api.filters import Filters
from turnscope.api.queries import (
    CostGroup,
    SessionInfo,
    Stats,
    attribute_names,
    costs_by,
    list_dearest,
    stats,
)
from turnscope.records.totals import cache_hit_rate
from turnscope.render import plots, words
from turnscope.render.grid import Column, name_width
from turnscope.tui.views import Place
from turnscope.tui.views.base import View
from turnscope.tui.views.columns import agent_of, bar_column, story_of
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Lines, entitle, nothing, tabs
from turnscope.tui.widgets.rows import Rows

DEAREST = 50
TOP = "top"  # the first tab: the dearest few of each label
_EACH_ON_TOP = 6
_LABELS = ("model", "agent", "version", "day")
_TABS_SHOWN = 6
_LEAST_DAYS, _MOST_DAYS = 7, 400
_NO_COSTS = "No costs are known: they need token counts, and `prices`"


class CostRow(NamedTuple):
    """A row: what it is grouped by, and its figures."""

    by: str
    costs: CostGroup


@dataclass
class Spending:
    """All that the view shows at once."""

    filters: Filters
    stats: Stats
    days: list[CostGroup]
    groupings: list[str]
    grouping: str
    groups: list[CostRow]
    dearest: list[SessionInfo]


class Costs(View[Spending]):
    """Cost by UTC day, and by model, agent, version or any attribute, with the share of input that
    was read from the provider's cache. Enter lists a group's sessions, dearest first.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("right,l", "next_grouping(1)", "Group by", tooltip="Group by the next label"),
        bind("left,h", "next_grouping(-1)", "Group by the previous label", show=False),
    ]

    def compose(self) -> ComposeResult:
        self.plot = Lines(id="days", classes="panel")
        self.last_focus = self.groups = Rows[CostRow]("groups", self._choose)
        self.dearest = Rows[SessionInfo](
            "dearest", lambda it: self.to_timeline(it.id), header=False
        )
        self._grouping = TOP
        yield self.plot
        yield Container(self.groups, self.dearest, classes="split")

    def load(self, place: Place) -> Spending:
        source, filters = self.source, place.query.filters()
        groupings = list(dict.fromkeys([TOP, *_LABELS, *source.report(attribute_names)]))
        grouping = self._grouping if self._grouping in groupings else groupings[0]
        groups = [
            CostRow(by, found)
            for by in (_LABELS[:3] if grouping == TOP else [grouping])
            for found in source.report(costs_by, filters, by)[
                : _EACH_ON_TOP if grouping == TOP else None
            ]
        ]
        return Spending(
            filters,
            source.report(stats, filters),
            source.report(costs_by, filters, "day"),
            groupings,
            grouping,
            groups[::-1] if grouping == "day" else groups,
            source.report(list_dearest, filters, DEAREST),
        )

    def clear(self, message: str) -> None:
        super().clear(message)
        self.plot.show(nothing)
        entitle(self.plot, "")

    def show(self, data: Spending) -> None:
        totals, sessions = data.stats.totals, data.stats.sessions
        title = words.facts(
            f"Cost by day: {words.cost(totals)} in all" if totals.cost_usd else "Cost by day",
            (totals.input_tokens and f"{words.short(words.tokens(totals))} tokens") or None,
            (totals.input_tokens and f"cache hit rate {display.percent(cache_hit_rate(totals))}")
            or None,
        )
        unpriced = (
            totals.unpriced_turns and f"{words.plural(totals.unpriced_turns, 'turn')} unpriced"
        )
        entitle(self.plot, title.plain, unpriced or "")
        self.plot.show(partial(self._plot, data.days))
        self.plot.display = bool(totals.cost_usd)
        place = data.groupings.index(data.grouping)
        first = max(0, min(place - _TABS_SHOWN // 2, len(data.groupings) - _TABS_SHOWN))
        names = data.groupings[first : first + _TABS_SHOWN]
        action = f"app.view_action('grouping', {{}}, {first})"
        note = _NO_COSTS if sessions and not data.dearest else "← → group by"
        entitle(self.groups, tabs(names, place - first, action), note)
        self.set_class(not data.dearest, "-empty")
        regrouped = self.data is None or self.data.grouping != data.grouping
        following = data.groupings[(place + 1) % len(data.groupings)]
        if regrouped and following not in (TOP, *_LABELS):
            # An attribute has no rollup, so its tab is read while the one before is looked at.
            read = partial(self.source.report, costs_by, data.filters, following)
            self.call_after_refresh(self.fetch, "ahead", read, lambda _: None)
        self.groups.show(
            _group_columns(data),
            data.groups,
            self.or_no_match("No session has called a model.", sessions),
            0 if regrouped else None,
            lambda it: (it.by, it.costs.label),
        )
        column = Column[SessionInfo]
        columns = [
            column("", lambda it: words.cost(it.totals), 10, right=True, style="yellow"),
            column("", lambda it: words.outcome(it.outcome)[:1], 1),
            column("", agent_of, name_width([agent_of(it) for it in data.dearest], 4, 24), spare=1),
            column("", lambda it: words.plural(it.totals.turns, "turn"), 9, right=True),
            column("", story_of, 30, grow=1),
        ]
        entitle(self.dearest, "Dearest sessions")
        self.dearest.show(columns, data.dearest, key=lambda it: it.id)

    def copied(self) -> tuple[str, str] | None:
        label = self.groups.current and self.groups.current.costs.label
        return super().copied() or (("the label", label) if label else None)

    def action_grouping(self, place: int, first: int = 0) -> None:
        if self.data:
            self._grouping = self.data.groupings[(first + place) % len(self.data.groupings)]
            self.reload()

    def action_next_grouping(self, step: int) -> None:
        if self.data:
            known = self._grouping in self.data.groupings
            self.action_grouping(self.data.groupings.index(self._grouping) + step if known else 0)

    async def _choose(self, row: CostRow) -> None:
        by, group = row
        if group.label is None:
            self.tui.say("These sessions have no such label to filter by")
            return
        terms = [(f"{by}:" if by in _LABELS else f"{by}=", group.label)]
        if by == "day":
            after = date.fromisoformat(group.label) + timedelta(days=1)
            terms = [("since:", f"{group.label}T00:00Z"), ("until:", f"{after}T00:00Z")]
        await self.to_sessions(*terms, sort="cost")

    def _plot(self, days: list[CostGroup], width: int) -> Iterator[Text]:
        spent = {date.fromisoformat(str(it.label)): it.totals.cost_usd or 0 for it in days}
        if not spent:
            return
        last = max(spent)
        length = min(_MOST_DAYS, max(_LEAST_DAYS, (last - min(spent)).days + 1))
        every = (last - timedelta(days=back) for back in reversed(range(length)))
        points = [(f"{day:%m-%d}", spent.get(day, 0)) for day in every]
        yield from plots.columns(points, width, self.plot.size.height, display.money)


def _group_columns(data: Spending) -> list[Column[CostRow]]:
    most = max((it.costs.totals.cost_usd or 0 for it in data.groups), default=0) or 1
    labels = name_width([it.costs.label or "" for it in data.groups[:200]], 8, 28)
    firsts = {group.by: group for group in reversed(data.groups)}

    def figure(title: str, cell: Callable[[CostGroup], str], width: int, spare: int = 0) -> None:
        if any(cell(it.costs) != display.UNKNOWN for it in data.groups):
            columns.append(Column(title, lambda it: cell(it.costs), width, right=True, spare=spare))

    columns: list[Column[CostRow]] = [
        Column("by", lambda it: it.by if firsts[it.by] is it else "", 7, style="blue"),
        Column("", lambda it: it.costs.label or Text("(none)", "dim"), labels, grow=1, most=60),
    ]
    figure("sessions", lambda it: display.count(it.sessions), 8)
    figure("in", lambda it: words.short(it.totals.input_tokens), 6, spare=2)
    figure("out", lambda it: words.short(it.totals.output_tokens), 6, spare=3)
    figure("cached", lambda it: display.percent(cache_hit_rate(it.totals)), 6)
    figure("each", lambda it: words.cost(it.totals, it.sessions), 9, spare=4)
    figure("cost", lambda it: words.cost(it.totals), 10)
    columns.append(bar_column(lambda it: (it.costs.totals.cost_usd or 0) / most, 1, "yellow"))
    return columns[data.grouping != TOP :]


VIEW = Costs
