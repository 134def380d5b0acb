"""Two versions, models or periods side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from turnscope.api.queries import count_sessions
from turnscope.display import one_line
from turnscope.errors import NotFoundError
from turnscope.regression import sides
from turnscope.render import words
from turnscope.render.grid import Cell, Column, name_width
from turnscope.tui.query import terms_of
from turnscope.tui.views import Place
from turnscope.tui.views.base import View
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Lines, Pager, entitle, nothing
from turnscope.tui.widgets.prompt import Question, Suggestion
from turnscope.tui.widgets.rows import Rows

_ONE_VERSION = (
    "There are not two versions to compare.\nName yours with @turnscope.agent(version=…),"
    " or pick two models or periods with a and b."
)
_NARROW = 80
_PERIODS = ("time:2d..1d", "time:1d..", "time:14d..7d", "time:7d..")


class Line(NamedTuple):
    """A section's title, or a measure and the filter that shows its sessions."""

    label: str
    a: str = ""
    b: str = ""
    change: str = ""
    verdict: Text | None = None
    terms: tuple[tuple[str, str], ...] = ()


@dataclass
class WordedComparison:
    """A comparison, already in words."""

    a: sides.Side
    b: sides.Side
    headline: str
    footnote: str
    lines: list[Line]
    changes: list[str]


class Compare(View[WordedComparison]):
    """Is B better or worse than A? At first they are the two latest versions. A verdict is given
    only where the interval leaves out zero. Below is what changed in the prompt and the tools.
    Enter lists the sessions of B behind a row.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("a", "pick(0)", "Pick A", tooltip="Choose the baseline"),
        bind("b", "pick(1)", "Pick B", tooltip="Choose what to compare with it"),
        bind("s", "swap", "Swap", tooltip="Swap A and B"),
    ]

    def compose(self) -> ComposeResult:
        self.verdict = Lines(id="verdict", classes="panel")
        self.last_focus = self.rows = Rows[Line]("measures", self._choose)
        self.changes = Pager("setup-changes")
        entitle(self.changes, "What changed")
        self._names = ["", ""]
        self._choices: list[str] = []
        yield from (self.verdict, self.rows, self.changes)

    def load(self, place: Place) -> WordedComparison:
        source, filters = self.source, place.query.filters()
        self._choices = source.report(sides.choices, filters)
        if not source.report(count_sessions, filters):
            raise NotFoundError(self.or_no_match("", 0))
        latest = source.report(sides.releases, filters)
        second = self._names[1] or next((it for it in latest if it != self._names[0]), "")
        first = self._names[0] or next((it for it in latest if it != second), "")
        if not (first and second):
            raise NotFoundError(_ONE_VERSION)
        return _contrast(
            *(sides.side_named(source.reader, filters, name) for name in (first, second))
        )

    def clear(self, message: str) -> None:
        super().clear(message)
        self.verdict.show(nothing)
        self.add_class("-empty")

    def show(self, data: WordedComparison) -> None:
        self.remove_class("-empty")
        self.verdict.show(partial(words.paragraph, data.headline, style="bold"))
        entitle(self.verdict, f"A {data.a.name}  →  B {data.b.name}")
        cursor = 1 if self.data is None else None
        self.rows.show(partial(_columns, data.lines), data.lines, cursor=cursor)
        entitle(self.rows, "Measures", data.footnote)
        self.changes.show(partial(_change_lines, data.changes), keep_place=self.data is not None)

    def copied(self) -> tuple[str, str] | None:
        return ("the verdict", self.data.headline) if self.data else None

    async def action_pick(self, side: int) -> None:
        def suggest(text: str) -> list[Suggestion]:
            names = (*self._choices, *_PERIODS)
            return [(it, it, "") for it in names if text.strip().casefold() in it.casefold()]

        async def pick(name: str) -> None:
            if self.data:
                self._names = [self.data.a.name, self.data.b.name]
            self._names[side] = name.strip()
            self.clear("Comparing…")
            self.reload()

        hint = "a version, model, agent, or period such as 7d..1d"
        await self.tui.ask(Question(f"Pick {'AB'[side]}", hint, pick, "", suggest))

    def action_swap(self) -> None:
        if self.data:
            self._names = [self.data.b.name, self.data.a.name]
            self.reload()

    async def _choose(self, line: Line) -> None:
        if self.data:
            await self.to_sessions(*terms_of(self.data.b.filters), *line.terms)


def _contrast(a: sides.Side, b: sides.Side) -> WordedComparison:
    # These load SciPy, which the other views have no need to wait for.
    from turnscope.regression import comparison_text
    from turnscope.regression.compare import compare

    found = compare(a, b)
    terms = [
        [(("outcome:", "failed"),)],
        *filter(None, [[(("erred:", it.tool),) for it in found.tools]]),
        [(("mode:", str(it.id)),) for it in found.modes],
    ]
    lines = []
    for (title, rows), its_terms in zip(comparison_text.sections(found), terms, strict=False):
        lines.append(Line(title))
        for at, (label, in_a, in_b, change, verdict) in enumerate(rows):
            said = Text(verdict, comparison_text.VERDICT_STYLES[verdict])
            lines.append(Line(label, in_a, in_b, change, said, *its_terms[at : at + 1]))
    changes = comparison_text.change_lines(found.changes)
    return WordedComparison(
        a, b, comparison_text.headline(found), comparison_text.footnote(found), lines, changes
    )


def _columns(lines: list[Line], width: int) -> list[Column[Line]]:
    column = Column[Line]
    verdicts = name_width([str(it.verdict or "") for it in lines], 7, 16)
    # In a narrow table, the interval has more need of the room than a long label has.
    return [
        column("", _label, 17, grow=2 if width > _NARROW else 0, most=130, wraps=True),
        column("A", lambda it: it.a, name_width([it.a for it in lines], 5, 10), right=True),
        column("B", lambda it: it.b, name_width([it.b for it in lines], 5, 10), right=True),
        column("change (interval)", _change, 24, grow=1, most=38, right=True),
        column("verdict", lambda it: it.verdict or "", verdicts),
    ]


def _label(line: Line) -> Cell:
    return Text(f"  {one_line(line.label)}") if line.verdict else Text(line.label, "bold blue")


def _change(line: Line) -> Cell:
    change, bracket, interval = line.change.partition(" (")
    whole = Text.assemble(change, (bracket + interval, "dim"))
    return lambda width: whole if whole.cell_len <= width else Text(change)


def _change_lines(changes: list[str], width: int) -> Iterator[Text]:
    for line in changes:
        yield from words.paragraph(line, width, {"-": "red", "+": "green"}.get(line[:1], ""))


VIEW = Compare
