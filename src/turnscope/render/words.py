"""Small phrases and marks that several views share."""

import re
import time
from collections.abc import Iterator
from datetime import datetime

from rich.cells import cell_len, chop_cells
from rich.text import Text

from turnscope import display
from turnscope.display import one_line, printable
from turnscope.records import Totals
from turnscope.records.totals import plus
from turnscope.turns.origins import Origin
from turnscope.turns.retrievals import RetrievedDocument

LEVEL_STYLES: dict[str | None, str] = {
    "fault": "bold red",
    "suspicion": "bold magenta",
    "advice": "yellow",
}
OUTCOMES = {
    "ok": ("✓", "green"),
    "recovered": ("~", "yellow"),
    "failed": ("✗", "red"),
    "running": ("●", "cyan"),
    "unread": ("○", "magenta"),
}
RULE = "│ "  # down the side of a message
_SOURCES = {
    "user": "the user's message",
    "tool": "the result of {tool}",
    "prompt": "the prompt",
    "nowhere": "nowhere in its context",
}
_WORD = re.compile(r" *[^ ]+")


def outcome(name: str) -> Text:
    """An outcome's mark and word, so that colour is never the only sign."""
    mark, colour = OUTCOMES[name]
    return Text(f"{mark} {name}", colour)


def cost(totals: Totals, among: int = 1) -> str:
    """A cost, or each one's share of it, marked if some turns were unpriced."""
    return display.money(totals.cost_usd and totals.cost_usd / among, totals.unpriced_turns > 0)


def short(number: float | None) -> str:
    """Format 1234567 as 1.2M."""
    for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number is not None and number >= unit * 0.9995:
            return f"{number / unit:.{int(number < 99.95 * unit)}f}{letter}"
    return display.count(number)


def plural(number: int, noun: str) -> str:
    """Format 2 and "turn" as 2 turns."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def when(time_ns: int | None) -> str:
    """The time of day for today, else the date as well."""
    if time_ns is None:
        return display.UNKNOWN
    then, now = datetime.fromtimestamp(time_ns / 1e9), datetime.fromtimestamp(time.time())
    if then.date() == now.date():
        return then.strftime("%H:%M:%S")
    return then.strftime("%m-%d %H:%M" if then.year == now.year else "%Y-%m-%d")


def period(start_ns: int, end_ns: int) -> str:
    """Two times of one day, or else two dates."""
    (first_day, first), (last_day, last) = (display.moment(it).split() for it in (start_ns, end_ns))
    return (
        f"{first_day} {first} to {last}" if first_day == last_day else f"{first_day} to {last_day}"
    )


def facts(*parts: str | Text | None) -> Text:
    """The parts that are not empty, with dots between them."""
    texts = [Text(one_line(it, 400)) if isinstance(it, str) else it for it in parts if it]
    return Text.assemble((" · ", "dim")).join(texts)


def wrapped(text: str, width: int) -> Iterator[str]:
    """Printable lines of at most `width` cells, broken at spaces where there are any."""
    width = max(2, width)
    for paragraph in printable(text).split("\n"):
        if cell_len(paragraph) <= width:
            yield paragraph
            continue
        # Lines that run on keep their indent, so that JSON and stack traces keep their shape.
        body = paragraph.strip(" ")
        indent = " " * min(len(paragraph) - len(paragraph.lstrip(" ")), width // 3)
        yield from (indent + line for line in _broken(body, width - len(indent)))


def _broken(text: str, width: int) -> Iterator[str]:
    line, room = "", width
    for match in _WORD.finditer(text):
        word = match[0]
        if (size := cell_len(word)) <= room:
            line, room = line + word, room - size
            continue
        if line and cell_len(word.lstrip(" ")) <= width:
            yield line
            line = word.lstrip(" ")
        else:
            *whole, line = chop_cells(line + word, width)
            yield from whole
        room = width - cell_len(line)
    yield line


def paragraph(text: str, width: int, style: str = "", lines: int | None = None) -> Iterator[Text]:
    """Wrapped text, cut after `lines`."""
    if lines is None:
        return (Text(line, style) for line in wrapped(text, width))
    kept = list(wrapped(one_line(text, width * lines + 1), width))
    if len(kept) > lines:
        kept[lines - 1 :] = [chop_cells(kept[lines - 1] or " ", max(2, width - 1))[0] + "…"]
    return (Text(line, style) for line in kept)


def field(
    name: str, text: str, width: int, style: str = "", lines: int | None = None, margin: int = 10
) -> Iterator[Text]:
    """A name in the margin, and wrapped text beside it."""
    for number, line in enumerate(paragraph(text, width - margin, style, lines)):
        yield Text.assemble((("" if number else name).ljust(margin), "dim"), line)


def tokens(totals: Totals) -> int | None:
    """Input and output together."""
    return plus(totals.input_tokens, totals.output_tokens)


def scored(document: RetrievedDocument) -> str:
    """A retrieved document's id, and its score if it has one."""
    return document.id if document.score is None else f"{document.id} {document.score:.3g}"


def origin(found: Origin) -> str:
    """A value in a call's arguments, and where it came from."""
    source = _SOURCES[found.source or "nowhere"].format(tool=found.tool or "a tool")
    when = f", turn {found.turn}" if found.turn else ""
    return f"{found.name} = {one_line(display.as_text(found.value), 40)}  ← {source}{when}"


def names(session_id: str, external_id: str | None) -> str:
    """A session's short id, after the end of its external one, which is what tells those apart."""
    name = external_id or ""
    return f"{'…' * (len(name) > 32)}{name[-32:]} {session_id[:12]}".strip()
