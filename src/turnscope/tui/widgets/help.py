"""The help screen, made from the bindings that are live."""

from collections.abc import Iterator
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from turnscope.render import words
from turnscope.tui.widgets.bars import key_groups
from turnscope.tui.widgets.lines import Pager, entitle

_FILTERS = (
    "outcome:failed  finding:loop  tool:search  erred:search  agent:support  model:gpt-4o  "
    'version:v2  since:2h  until:2027-01-31  mode:3  user=ann  "any recorded text"'
)
_MARKS = (
    "▶ first bad turn   ▷ suspect turn   ✗ fault   ! advice   ×7 repeats\n"
    "✓ ok   ~ recovered   ✗ failed   ● running   ○ unread   ≥ some turns unpriced   – unknown"
)


class Help(ModalScreen[None]):
    """Says what the view is for, and lists its keys."""

    AUTO_FOCUS = "Pager"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q,enter", "dismiss")]

    def __init__(self, app: App[Any], view: str, about: str) -> None:
        super().__init__()
        self._about = about
        self._keys: dict[str, list[tuple[str, str]]] = {view: [], "Moving": [], "Everywhere": []}
        for group in key_groups(app):
            node, binding = group[0].node, group[0].binding
            section = "Moving" if node is app.focused and not binding.show else view
            if node in (app, app.screen):
                section = "Everywhere"
            keys = " ".join(app.get_key_display(it.binding) for it in group)
            self._keys[section].append((keys, binding.tooltip or binding.description))

    def compose(self) -> ComposeResult:
        pager = Pager("help")
        entitle(pager, "Help", "j/k scroll · esc closes")
        pager.show(self._lines)
        yield pager

    def _lines(self, width: int) -> Iterator[Text]:
        yield from words.paragraph(self._about, width)
        for section, keys in self._keys.items():
            yield Text()
            yield Text(section, "bold")
            for key, description in keys:
                yield Text.assemble((f"  {key:<15} ", "bold blue"), description)
        for section, text in (("Filters", _FILTERS), ("Marks", _MARKS)):
            yield Text()
            yield Text(section, "bold")
            yield from words.field("", text, width, margin=2)
