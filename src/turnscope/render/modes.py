"""A failure mode in words."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from turnscope import display
from turnscope.api.queries import UNEXPLAINED, ModeReport
from turnscope.display import one_line
from turnscope.render import words

_STATES = {"regressed": "bold red", "expected": "cyan", "resolved": "green", "ignored": "dim"}


def headline(modes: Sequence[ModeReport], top: int = 3) -> str:
    """Sum up a list from `list_modes`: "3 modes explain 78% of 412 sessions that went wrong"."""
    if not modes:
        return "No failures"
    total = round(modes[0].sessions / modes[0].share)
    sessions = f"{words.plural(total, 'session')} that went wrong"
    first = [mode for mode in modes if mode.kind != UNEXPLAINED][:top]
    if not first:
        return f"Nothing explains {modes[0].share:.0%} of {sessions}"
    subject = "1 mode explains" if len(first) == 1 else f"{len(first)} modes explain"
    return f"{subject} {sum(mode.share for mode in first):.0%} of {sessions}"


def mode_title(mode: ModeReport) -> Text:
    """A mode's title, after its state if that is news."""
    state = (f"{mode.state} ", _STATES[mode.state]) if mode.state in _STATES else ""
    quiet = mode.state in ("resolved", "ignored")
    return Text.assemble(state, (one_line(mode.title, 400), "dim" if quiet else ""))


def mode_label(mode: ModeReport) -> Text:
    """A mode's row in a list: its title, and the tools that this does not name."""
    unnamed = [tool for tool in mode.tools if tool not in mode.title]
    return Text.assemble(mode_title(mode), (f" ({_some(unnamed, 2)})" * bool(unnamed), "dim"))


def first_explained(modes: Sequence[ModeReport]) -> int:
    """The place of the mode to look at first."""
    return next((at for at, mode in enumerate(modes) if mode.running_share is not None), 0)


def describe(mode: ModeReport, width: int) -> Iterator[Text]:
    """A mode's whole title, and its facts."""
    yield from words.paragraph(mode_title(mode).plain, width, "bold")
    yield from mode_facts(mode, width)


def mode_facts(mode: ModeReport, width: int) -> Iterator[Text]:
    """A mode's evidence, usual fix and figures."""
    evidence = mode.evidence
    if pattern := mode.pattern:
        about = "about " * pattern.estimated
        evidence = (
            f"{about}{pattern.matching_failed:,} of {pattern.matching:,} such sessions failed,"
            f" against {pattern.others_failed:,} of {pattern.others:,} others"
        )
    cost = (
        mode.cost_usd is not None and f", costing {display.money(mode.cost_usd, mode.cost_partial)}"
    )
    seen = words.period(mode.first_seen_ns, mode.last_seen_ns)
    story = mode.story if mode.example_turn or not mode.example_request else None
    if story and evidence and story.endswith(evidence):
        story = None  # it would only say the same again
    for name, text, style in (
        ("Evidence", evidence, "red"),
        ("Fix", mode.usual_fix, "green"),
        ("Sessions", f"{mode.failed:,} failed, {mode.recovered:,} recovered{cost or ''}", ""),
        ("Tools", _some(mode.tools), ""),
        ("Asked", one_line(mode.example_request or ""), ""),
        ("Example", story, ""),
        ("Agents", _some(mode.agents), ""),
        ("Versions", _some(mode.versions), ""),
        ("Seen", mode.trend and ", ".join(filter(None, (seen, mode.direction))), ""),
    ):
        if text:
            yield from words.field(name, str(text), width, style)


def _some(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return one_line(", ".join(names[:most]), 400) + more
