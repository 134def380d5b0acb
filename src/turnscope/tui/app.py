"""The app: which view is shown, the keys that work everywhere, and following the store."""

import asyncio
import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.filter import LineFilter
from textual.reactive import Reactive
from textual.screen import Screen
from textual.theme import Theme

from turnscope.api.grouper import Grouper
from turnscope.display import one_line
from turnscope.errors import TurnscopeError
from turnscope.tui import themes
from turnscope.tui.query import AGES, SEARCH, Query, completions
from turnscope.tui.views import TABS, WIDE, Place
from turnscope.tui.widgets import bars
from turnscope.tui.widgets.keys import bind
from turnscope.tui.widgets.lines import Lines, Pager
from turnscope.tui.widgets.widths import PlainSymbols

if TYPE_CHECKING:
    from turnscope.tui.source import Source
    from turnscope.tui.views.base import View
    from turnscope.tui.widgets.prompt import Prompt, Question

FOLLOW_EVERY_S = 1.0
# A view that loads within this time is drawn once, with no "Loading…" before it.
_BRIEF_WAIT_S = 0.09
_PLAIN_SYMBOLS = PlainSymbols()
_ALWAYS = ("quit", "help_quit", "simulate_key")


class TurnscopeApp(App[TurnscopeError]):
    """Returns the error, if the store cannot be opened."""

    TITLE = "turnscope"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    ALLOW_IN_MAXIMIZED_VIEW = "#top, #keys, Prompt"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            bind(str(number), f"tab('{name}')", f"Go to {name.title()}", show=False)
            for number, name in enumerate(TABS, 1)
        ),
        bind("escape", "back", "Back", tooltip="Go back, or take the filter off"),
        bind("slash", "search", "Search", tooltip="Search recorded text"),
        bind("f", "filter", "Filter", tooltip="Filter by outcome, tool, agent…"),
        bind("t", "period", "Time", tooltip="Only the last 15 minutes, hour, day, week, month"),
        bind("tab", "focus_next", "Next panel", show=False),
        bind("shift+tab", "focus_previous", "Previous panel", show=False),
        bind("z", "zoom", "Zoom", tooltip="Let the panel fill the screen, or put it back"),
        bind("y", "copy", "Copy", tooltip="Copy the id, name or text under the cursor"),
        bind("R", "copy_report", "Copy a Markdown report on the session or mode", show=False),
        bind("p", "pause", "Pause or resume live updates", show=False),
        bind("T", "theme", "Switch between light and dark", show=False),
        bind("colon,ctrl+p", "command_palette", "Commands", tooltip="Open the command palette"),
        bind("question_mark", "help", "Help"),
        bind("q", "quit", "Quit"),
    ]

    theme = Reactive(os.environ.get("TEXTUAL_THEME", themes.DARK.name), init=False)
    ansi_theme_dark = Reactive(themes.ansi_shades(themes.DARK), init=False)
    ansi_theme_light = Reactive(themes.ansi_shades(themes.LIGHT), init=False)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.source: Source | None = None
        self.state: object = None  # of the store, when it was last looked at
        self.view: View[Any] | None = None
        self.place = Place(TABS[0])
        self.history: list[Place] = []
        self.grouping = self.paused = False
        self.writing = asyncio.Lock()
        self._views: dict[str, View[Any]] = {}
        self._prompt: Prompt | None = None
        self._grouper = Grouper()
        self._grouped: object = None
        self._trouble = ""
        self._commands: list[tuple[str, Binding, DOMNode]] = []
        self._top = Lines(self._top_bar, id="top")
        self._filter = Lines(self._filter_bar, id="filter")
        self._keys = Lines(self._key_bar, id="keys")

    @property
    def available_themes(self) -> dict[str, Theme]:
        # Known from the start, the theme needs no second pass over the styles.
        return themes.OURS | super().available_themes

    def get_theme(self, theme_name: str) -> Theme | None:
        # Textual asks for each line that it draws.
        return themes.OURS.get(theme_name) or super().get_theme(theme_name)

    def get_line_filters(self) -> list[LineFilter]:
        return [*super().get_line_filters(), _PLAIN_SYMBOLS]

    def compose(self) -> ComposeResult:
        self._filter.display = False
        yield from (self._top, self._filter, self._keys)

    def on_mount(self) -> None:
        self.main = self.screen
        self.main.bindings_updated_signal.subscribe(self, lambda _: self._keys.show())
        self.run_worker(self._start, group="start")  # type: ignore[arg-type]

    async def on_unmount(self) -> None:
        gc.unfreeze()
        self.workers.cancel_all()
        await self._grouper.close()
        if self.source:
            await asyncio.to_thread(self.source.close)

    async def go(self, place: Place) -> None:
        """Go on to a place, from which Escape leads back."""
        self.history.append(self.place)
        await self.show_place(place)

    async def show_place(self, place: Place) -> None:
        """Show a place in the stead of this one."""
        assert self.source
        with self.batch_update():
            self.main.minimize()
            if place.view not in self._views:
                kind = import_module(f"turnscope.tui.views.{place.view}").VIEW
                self._views[place.view] = kind(place.view, self.source)
                await self.main.mount(self._views[place.view], before=self._keys)
            view, before = self._views[place.view], self.view
            self.place, self.view = place, view
            if before and before is not view:
                if self.main.focused and before in self.main.focused.ancestors:
                    before.last_focus = self.main.focused
                before.display = False
            view.display = True
            view.open(place)
            if before is not view:
                self.main.set_focus(view.last_focus, scroll_visible=False)
            self.show_bars()
            if not place.query.get(SEARCH):
                with suppress(TimeoutError):
                    await asyncio.wait_for(view.loaded.wait(), _BRIEF_WAIT_S if before else 0.5)
        self.main.check_idle()  # the end of a batch does not wake the screen

    async def refilter(self, query: Query) -> None:
        """Show the same view under another filter."""
        same_mode = query.get("mode:") == self.place.query.get("mode:")
        place = replace(self.place, query=query)
        await self.show_place(place if same_mode else replace(place, note="", tools=()))

    async def ask(self, question: "Question") -> None:
        """Open the prompt."""
        from turnscope.tui.widgets.prompt import Prompt

        if self._prompt is None:
            self._prompt = Prompt()
            await self.main.mount(self._prompt, before=self._keys)
        self._prompt.ask(question)

    def say(self, message: str) -> None:
        """Confirm something, in passing."""
        self.notify(one_line(message), markup=False, timeout=2)

    def complain(self, message: str) -> None:
        """Say that something could not be done."""
        self.notify(one_line(message, 400), markup=False, severity="error")

    def show_bars(self) -> None:
        """Draw the lines above and below the view again."""
        self._filter.display = bool(self.place.query and self.view and self.view.FILTERED)
        for bar in (self._top, self._filter, self._keys):
            bar.show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in _ALWAYS:
            return True
        if (
            self.view is None
            or self.screen is not self.main
            or (self._prompt and self._prompt.display)
        ):
            return False
        if action == "back":
            return bool(self.history or self.place.query or self.main.maximized)
        if action in ("search", "filter", "period"):
            return self.view.FILTERED
        return True

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for keys, binding, node in self._commands:
            run = partial(self.call_later, self.run_action, binding.action, node)
            yield SystemCommand(binding.tooltip or binding.description, f"Key: {keys}", run)
        yield SystemCommand("Theme", "Choose among all themes", self.action_change_theme)

    def action_command_palette(self) -> None:
        self._commands = [
            (self.get_key_display(it.binding), it.binding, it.node)
            for it, *_ in bars.key_groups(self)
            if it.node in (self, self.view) and it.binding.action != "command_palette"
        ]
        super().action_command_palette()

    async def action_view_action(self, name: str, *arguments: int) -> None:
        """Lets a label in a border, which belongs to no view, run one of the view's actions."""
        await self.run_action(f"{name}{arguments}".replace(",)", ")"), self.view)

    async def action_tab(self, name: str) -> None:
        """Go to a view with the filter that was typed, but none that drilling down added."""
        query = (self.history[0] if self.history else self.place).query
        self.history.clear()
        last = self._views[name].place if name in self._views else Place(name)
        await self.show_place(last if last.query == query else Place(name, query))

    async def action_back(self) -> None:
        if self.history:
            await self.show_place(self.history.pop())
        else:
            await self.refilter(Query())

    async def action_search(self) -> None:
        from turnscope.tui.widgets.prompt import Question

        async def search(text: str) -> None:
            query = self.place.query.having(SEARCH, text.strip() or None)
            if self.place.view == "sessions":
                await self.refilter(query)
            else:
                await self.go(Place("sessions", query))

        hint = "requests, messages, arguments, results, errors, ids"
        await self.ask(Question("Search", hint, search, self.place.query.get(SEARCH) or ""))

    async def action_filter(self) -> None:
        from turnscope.api.queries import attribute_choices, label_choices
        from turnscope.tui.widgets.prompt import Question

        assert self.source and self.view
        source, choices = self.source, dict[str, list[str]]()

        def read() -> dict[str, list[str]]:
            labels, attributes = source.report(label_choices), source.report(attribute_choices)
            named = {f"{name}:": it for name, it in {**labels, "erred": labels["tool"]}.items()}
            return named | {f"{name}=": values for name, values in attributes.items()}

        def arrived(found: dict[str, list[str]]) -> None:
            choices.update(found)
            if self._prompt:
                self._prompt.suggest()

        text = f"{self.place.query} ".lstrip()
        suggest = partial(completions, choices=choices)
        hint = "name:value, attribute=value or text"
        await self.ask(
            Question("Filter", hint, lambda it: self.refilter(Query.parse(it)), text, suggest)
        )
        self.view.fetch("choices", read, arrived)

    async def action_period(self) -> None:
        await self.refilter(self.place.query.cycled("since:", AGES))

    def action_zoom(self) -> None:
        if self.main.maximized:
            self.main.minimize()
        elif self.main.focused:
            self.main.maximize(self.main.focused, container=False)

    def action_copy(self) -> None:
        focused = self.main.focused
        found = self.view.copied() if self.view else None
        if isinstance(focused, Pager):
            found = "the text", focused.whole_text()
        if found:
            self.copy_to_clipboard(found[1])
        self.say(f"Copied {found[0]}" if found else "There is nothing here to copy")

    def action_copy_report(self) -> None:
        if self.view:
            self.view.copy_report()

    def action_pause(self) -> None:
        self.paused = not self.paused
        self.show_bars()

    def action_theme(self) -> None:
        self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def action_help(self) -> None:
        from turnscope.tui.widgets.help import Help

        about = " ".join((type(self.view).__doc__ or "").split())
        self.push_screen(Help(self, self.place.view.title(), about))

    async def _start(self) -> None:
        def open_store() -> "Source":
            from turnscope.tui.source import Source

            import_module(f"turnscope.tui.views.{self.place.view}")
            return Source(self.path)

        try:
            self.source = await asyncio.to_thread(open_store)
        except TurnscopeError as error:
            self.exit(error)
            return
        gc.freeze()  # or each full collection would go through all that is now loaded
        await self._look()
        await self.show_place(self.place)
        self.set_interval(FOLLOW_EVERY_S, self.follow)

    def follow(self) -> None:
        """Look for news in the store, unless the last look is still going on."""

        async def follow() -> None:
            await self._look()
            if self.view and not self.paused:
                self.view.follow()
                self.view.tick()

        if not self.paused and not any(worker.group == "follow" for worker in self.workers):
            self.run_worker(follow, group="follow")  # type: ignore[arg-type]

    async def _look(self) -> None:
        assert self.source
        before = self._trouble
        try:
            self.state, ungrouped = await asyncio.to_thread(self.source.look)
            self._trouble = ""
        except TurnscopeError as error:
            self._trouble, ungrouped = str(error), False
        if self._trouble != before:
            self.show_bars()
            if self._trouble:
                self.complain(self._trouble)
        if ungrouped and not self.grouping and self._grouped != self.state:
            self.grouping, self._grouped = True, self.state
            self.run_worker(self._group, group="grouping")  # type: ignore[arg-type]

    async def _group(self) -> None:
        assert self.source
        self._top.show()
        try:
            await self._grouper.assign_modes(self.source.reader.store.path)
        except TurnscopeError as error:
            self.complain(str(error))
        self.grouping = False
        self._top.show()
        await self._look()
        if (
            self.view
            and self.view.FILTERED
            and not self.paused
            and not self.place.query.get(SEARCH)
        ):
            self.view.reload()

    def _top_bar(self, width: int) -> Iterator[Text]:
        is_copy = self.source and self.source.reader.is_copy
        status = Text("read-only", "yellow") if is_copy else Text("● live", "green")
        if self.paused:
            status = Text("‖ paused", "yellow")
        elif self._trouble:
            status = Text("✗ stale", "red")
        elif self.view is None or not self.view.loaded.is_set() or self.grouping:
            status = Text("grouping…" if self.grouping else "loading…", "yellow")
        if width >= WIDE:
            status = Text.assemble((f"{one_line(self.path.name, 40)}  ", "dim"), status)
        active = next(it.view for it in (self.place, *self.history[::-1]) if it.view in TABS)
        return bars.top_bar(active, bars.clickable(status, "app.pause"), width)

    def _filter_bar(self, width: int) -> Iterator[Text]:
        way_out = "esc back" if self.history else "esc clears"
        return bars.filter_bar(str(self.place.query), self.place.note, way_out, width)

    def _key_bar(self, width: int) -> Iterator[Text]:
        return bars.key_bar(self, width)
