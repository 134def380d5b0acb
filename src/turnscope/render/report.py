"""A session as a printed page, for `turnscope show` and for test reports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from turnscope.api.queries import SessionDetail
from turnscope.display import one_line
from turnscope.records import Finding, Turn
from turnscope.render import chat, details, waterfall, words
from turnscope.render.grid import Grid
from turnscope.render.tree import Timeline, descend

_MOST_LINES_OF_A_VALUE = 15


@dataclass
class Page:
    """A Rich renderable of lines that are drawn for the console's width."""

    draw: Callable[[int], Iterable[Text]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in self.draw(options.max_width):
            line.rstrip()
            yield line


def session_report(detail: SessionDetail, unfolded: bool = False) -> Page:
    """The diagnosis, the timeline, the guilty call and the other findings."""
    return Page(partial(_session_lines, Timeline(detail), unfolded))


def turn_report(detail: SessionDetail, turn: Turn, only_changes: bool = False) -> Page:
    """The exact conversation of one turn, or what entered and left it since the turn before."""
    return Page(
        partial(chat.changes if only_changes else chat.conversation, Timeline(detail), turn)
    )


def _session_lines(timeline: Timeline, unfolded: bool, width: int) -> Iterator[Text]:
    detail = timeline.detail
    yield details.headline(timeline)
    names = words.facts(detail.info.id, detail.info.external_id, detail.info.retention)
    yield Text(one_line(names.plain, 400), "dim")
    if labels := details.labels(timeline):
        yield from words.paragraph(labels, width, "dim")
    yield from details.diagnosis(timeline, width)
    if detail.recording.spans:
        opened = {node.key for node in descend(timeline.roots) if unfolded and node.kind == "fold"}
        grid = Grid(waterfall.columns(timeline, opened, width), width)
        yield Text()
        yield grid.header()
        yield from (line for row in timeline.rows(opened) for line in grid.lines(row))
    shown: list[Finding] = []
    for node in dict.fromkeys(filter(None, [*timeline.suspects[:1], timeline.guilty])):
        title = "▶ The first bad turn" if node is timeline.guilty else "▷ The first suspect"
        yield Text()
        yield Text(title, "bold")
        yield from details.details(timeline, node, width, _MOST_LINES_OF_A_VALUE)
        shown += node.findings
    if others := [finding for finding in detail.findings if finding not in shown]:
        yield Text()
        for finding, times in details.without_repeats(others):
            yield from details.finding_lines(finding, times, width)
