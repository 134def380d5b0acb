"""Failure modes, ranked, and what users do to them."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from turnscope import display
from turnscope.api.filters import Filters
from turnscope.api.queries import ModeReport, SessionInfo, count_sessions, list_modes, list_sessions
from turnscope.render import words
from turnscope.render.grid import Column, name_width
from turnscope.render.modes import describe, first_explained, headline
from turnscope.store.modes import mode_edits
from turnscope.tui.views import Place
from turnscope.tui.views.base import View
from turnscope.tui.views.columns import mode_columns
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Pager, entitle, nothing
from turnscope.tui.widgets.rows import Rows

EXAMPLES = 30


@dataclass
class Ranking:
    """All that the view shows at once."""

    filters: Filters
    sessions: int
    modes: list[ModeReport]
    ignored: list[ModeReport]
    examples: dict[int, list[SessionInfo]]  # of the mode that the cursor will be on


class Failures(View[Ranking]):
    """Sessions that went wrong for the same reason, most failed sessions first. `total` is the
    running share: how much would go if you fixed every mode down to that row. A resolved mode that
    comes back shows as regressed.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("e", "example", "Example", tooltip="Open a typical session of the mode"),
        bind("r", "rename", "Rename", tooltip="Rename the mode"),
        bind("m", "merge", "Merge", tooltip="Merge the mode into another"),
        bind("x", "resolve", "Resolve", tooltip="Resolve the mode, or reopen it"),
        bind("i", "ignore", "Ignore", tooltip="Ignore the mode, or stop ignoring it"),
    ]

    def compose(self) -> ComposeResult:
        self.last_focus = self.rows = Rows[ModeReport]("mode-list", self.to_mode, self._point)
        self.about = Pager("mode")
        self.examples = Rows[SessionInfo]("examples", lambda it: self._open(it.id), header=False)
        self._ranking: Ranking | None = None
        self._pointed: int | None = None
        yield self.rows
        yield Container(self.about, self.examples, classes="split")

    def load(self, place: Place) -> Ranking:
        source, filters = self.source, place.query.filters()
        every = source.report(list_modes, filters, True)
        ignored = [replace(it, running_share=None) for it in every if it.state == "ignored"]
        # Shares leave the ignored out, as they do on the overview.
        listed = source.report(list_modes, filters) if ignored else every
        listed = [mode for mode in listed if mode.state != "ignored"]
        first = listed[first_explained(listed) :][:1]
        pointed = [self._pointed] if self._pointed else [mode.id for mode in first]
        examples = {mode_id: self._read_examples(filters, mode_id) for mode_id in pointed}
        return Ranking(filters, source.report(count_sessions, filters), listed, ignored, examples)

    def show(self, data: Ranking) -> None:
        self._ranking, every = data, data.modes + data.ignored
        empty = (
            "Grouping failures…" if self.tui.grouping else "No failures. Mark a session bad with -."
        )
        empty = self.or_no_match(empty, data.sessions)
        cursor = None if self.rows.current else first_explained(data.modes)
        self.rows.show(mode_columns(every), every, empty, cursor, lambda it: it.id)
        self.set_class(not every, "-empty")
        entitle(self.rows, headline(data.modes), words.plural(len(every), "mode"))

    async def action_example(self) -> None:
        if mode := self.rows.current:
            await self._open(mode.example_id)

    async def action_rename(self) -> None:
        if (mode := self.rows.current) is None:
            return

        async def rename(name: str) -> None:
            if name != title:
                self.change(
                    partial(mode_edits.rename_mode, self.source.reader.store, mode.id, name),
                    f"Renamed #{mode.id}",
                )

        from turnscope.tui.widgets.prompt import Question

        title = display.one_line(mode.title)
        hint = "ctrl+u clears; no name brings its own back"
        await self.tui.ask(Question(f"Rename #{mode.id}", hint, rename, title))

    async def action_merge(self) -> None:
        if (mode := self.rows.current) is None or self.data is None:
            return
        from turnscope.tui.widgets.prompt import Question, Suggestion

        others = [(str(it.id), f"#{it.id}", it.title) for it in self.data.modes if it.id != mode.id]

        def suggest(text: str) -> list[Suggestion]:
            numbered = [it for it in others if text.strip() in it[:2]]
            return numbered or [it for it in others if text.casefold() in it[2].casefold()]

        async def merge(into: str) -> None:
            write = partial(mode_edits.merge_modes, self.source.reader.store, int(into), [mode.id])
            self.change(write, f"Merged #{mode.id} into #{into}")

        hint = "type to narrow; a merge cannot be undone" if others else "there is no other mode"
        await self.tui.ask(
            Question(f"Merge #{mode.id} into", hint, merge, "", suggest, must_pick=True)
        )

    def action_resolve(self) -> None:
        self._toggle("resolved")

    def action_ignore(self) -> None:
        self._toggle("ignored")

    def _toggle(self, state: str) -> None:
        if (mode := self.rows.current) is None:
            return
        store = self.source.reader.store
        if mode.state == state:
            self.change(partial(mode_edits.reopen_mode, store, mode.id), f"Reopened #{mode.id}")
        elif state == "resolved":
            self.change(partial(mode_edits.resolve_mode, store, mode.id), f"Resolved #{mode.id}")
        else:
            self.change(partial(mode_edits.ignore_mode, store, mode.id), f"Ignoring #{mode.id}")

    async def _open(self, session_id: str) -> None:
        await self.to_timeline(
            session_id, tuple(self.rows.current.tools if self.rows.current else ())
        )

    def _point(self, mode: ModeReport | None) -> None:
        entitle(self.examples, "Examples")
        same, self._pointed = bool(mode and mode.id == self._pointed), mode.id if mode else None
        entitle(self.about, f"Mode #{mode.id}" if mode else "Mode")
        self.about.show(partial(describe, mode) if mode else nothing, keep_place=same)
        self.workers.cancel_group(self, "examples")
        if mode and self._ranking and mode.id in self._ranking.examples:
            self._show_examples(self._ranking.examples[mode.id])
            return
        if not same:
            self.examples.clear("")
        if mode and self._ranking:
            read = partial(self._read_examples, self._ranking.filters, mode.id)
            self.fetch("examples", read, self._show_examples)

    def _read_examples(self, filters: Filters, mode_id: int) -> list[SessionInfo]:
        return list_sessions(self.source.reader, replace(filters, mode=mode_id), limit=EXAMPLES)

    def _show_examples(self, infos: list[SessionInfo]) -> None:
        column = Column[SessionInfo]
        columns = [
            column("", lambda it: words.outcome(it.outcome)[:1], 1),
            column("", lambda it: it.id[:8], 8, spare=1, style="dim"),
            column("", lambda it: it.request or it.external_id or it.story or "", 40, grow=1),
            column(
                "", _cause_turn, name_width([_cause_turn(it) for it in infos], 0, 9), style="dim"
            ),
        ]
        self.examples.show(columns, infos, key=lambda it: it.id)


def _cause_turn(info: SessionInfo) -> str:
    return f"turn {info.cause_turn}" if info.cause_turn else ""


VIEW = Failures
