"""The kinds of request that fail, and the suspects that wait for review."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from turnscope import display
from turnscope.api.queries import (
    SessionInfo,
    TaskReport,
    count_sessions,
    list_sessions,
    list_tasks,
)
from turnscope.render import words
from turnscope.render.grid import Column, name_width, title_column
from turnscope.tui.views import Place
from turnscope.tui.views.base import View
from turnscope.tui.views.columns import bar_column
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Lines, entitle, nothing
from turnscope.tui.widgets.rows import Rows

_MOST_SUSPECTS = 200  # each that is reviewed makes room for another
_NO_SUSPECTS = "No session is suspect"


@dataclass
class TasksData:
    """All that the view shows at once."""

    sessions: int
    tasks: list[TaskReport]
    suspects: list[SessionInfo]
    all_suspects: int


class Tasks(View[TasksData]):
    """Each kind of request, those with most failures first. Enter lists its sessions. Below are the
    suspects: sessions that did something which the healthy ones most like them do not. Open one
    with Enter, and mark it with + or -. Each mark teaches the next comparison.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("r", "review", "Review", tooltip="Go to the suspects, or back to the tasks"),
        bind("s", "suspects", "List the suspects of this task", show=False),
        bind("plus", "mark(True)", "Good", tooltip="Mark the suspect good"),
        bind("minus", "mark(False)", "Bad", tooltip="Mark the suspect bad"),
    ]

    def compose(self) -> ComposeResult:
        self.last_focus = self.rows = Rows[TaskReport]("task-list", self._choose)
        self.suspects = Rows[SessionInfo](
            "suspect-list", lambda info: self.to_timeline(info.id), self._point
        )
        self.preview = Lines(id="suspect", classes="panel")
        yield from (self.rows, self.suspects, self.preview)

    def load(self, place: Place) -> TasksData:
        report, filters = self.source.report, place.query.filters()
        suspect = replace(filters, suspect=True)
        return TasksData(
            sessions=report(count_sessions, filters),
            tasks=report(list_tasks, filters),
            suspects=report(list_sessions, suspect, "time", True, _MOST_SUSPECTS),
            all_suspects=report(count_sessions, suspect),
        )

    def show(self, data: TasksData) -> None:
        no_tasks = "Grouping…" if self.tui.grouping else "No two sessions ask for the same."
        empty = self.or_no_match(no_tasks, data.sessions)
        self.rows.show(_task_columns(data.tasks), data.tasks, empty, key=lambda it: it.id)
        placed = sum(task.sessions for task in data.tasks)
        share = f"{placed:,} of {words.plural(data.sessions, 'session')}"
        title = f"{words.plural(len(data.tasks), 'task')} · {share}"
        entitle(self.rows, title, "" if data.suspects else _NO_SUSPECTS)
        self.set_class(not data.suspects, "-empty")
        if self.suspects.has_focus and not data.suspects:
            self.screen.set_focus(self.rows)
        self.suspects.show(_suspect_columns(data.suspects), data.suspects, key=lambda it: it.id)
        entitle(self.suspects, f"{words.plural(data.all_suspects, 'suspect')} to review")

    def action_review(self) -> None:
        if self.suspects.current:
            self.screen.set_focus(self.rows if self.suspects.has_focus else self.suspects)
        else:
            self.tui.say(_NO_SUSPECTS)

    async def action_suspects(self) -> None:
        if task := self.rows.current:
            await self.to_sessions(("task:", str(task.id)), ("suspect:", "yes"), note=task.title)

    def action_mark(self, ok: bool) -> None:
        if not self.suspects.has_focus:
            self.tui.say("Press r to choose a suspect first")
        elif info := self.suspects.current:
            self.mark(info.id, ok)

    async def _choose(self, task: TaskReport) -> None:
        await self.to_sessions(("task:", str(task.id)), note=task.title)

    def _point(self, info: SessionInfo | None) -> None:
        self.preview.display = info is not None
        self.preview.show(partial(_preview, info) if info else nothing)
        if info:
            entitle(self.preview, words.facts(info.agent), words.names(info.id, info.external_id))


def _preview(info: SessionInfo, width: int) -> Iterator[Text]:
    yield from words.field("Asked", info.request or display.UNKNOWN, width, "", 2, 7)
    yield from words.field("Did", _reason(info), width, "magenta", 2, 7)


def _reason(info: SessionInfo) -> str:
    return (info.story or "").removeprefix("Suspect: ")


def _task_columns(tasks: list[TaskReport]) -> list[Column[TaskReport]]:
    column = Column[TaskReport]
    agents = name_width([task.agent for task in tasks], 6, 24)
    columns = [
        column(
            "id",
            lambda it: f"#{it.id}",
            name_width([f"#{it.id}" for it in tasks], 2, 8),
            style="dim",
        ),
        title_column("task", lambda it: Text(display.one_line(it.title, 400)), tasks),
        column("agent", lambda it: it.agent, agents, spare=1),
        column("sessions", lambda it: words.short(it.sessions), 8, right=True),
        column("failed", lambda it: words.short(it.failed), 6, right=True),
        column("rate", lambda it: display.percent(it.failure_rate), 6, right=True),
        bar_column(lambda it: it.failure_rate, spare=2),
    ]
    if any(task.suspect for task in tasks):
        columns.append(column("suspect", lambda it: words.short(it.suspect), 7, right=True))
    return columns


def _suspect_columns(suspects: list[SessionInfo]) -> list[Column[SessionInfo]]:
    column = Column[SessionInfo]
    return [
        column("task", lambda it: f"#{it.task_id}" if it.task_id else "", 5, style="dim"),
        title_column("what it did", lambda it: Text(display.one_line(_reason(it), 400)), suspects),
        column("request", lambda it: it.request or "", 30, grow=1, spare=1, style="dim"),
    ]


VIEW = Tasks
