"""Prints reports: JSON for programs, and tables in which recorded text stays text."""

import sys
from collections.abc import Iterable, Sequence

import click
import msgspec
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from turnscope.display import UNKNOWN, one_line, printable_json

# A pipe has no width, and a narrow guess would cut what a script wants to read.
_PIPE_WIDTH = 200
_GAP = "  "
_NARROWEST = 12
_READABLE = 40


def console() -> Console:
    """Standard output, with markup off."""
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_json(value: object) -> None:
    """Print one JSON document, in UTF-8 whatever the locale."""
    click.echo(msgspec.json.format(printable_json(value), indent=2))


def print_json_list(items: Iterable[object]) -> None:
    """Print a JSON list, an item a line, without holding it all."""
    out = sys.stdout.buffer
    separator = b"\n"
    out.write(b"[")
    for item in items:
        out.write(separator + printable_json(item))
        separator = b",\n"
    out.write(b"\n]\n")
    out.flush()


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    title: str | None = None,
    spare: Sequence[str] = (),
) -> None:
    """Print a table, in which only marked columns give way when the terminal is narrow.

    A header that ends in ">" aligns right. One that ends in "*" wraps, and in "~" is cut.
    Columns with only unknown values are left out, and so are `spare` ones, in that order, until
    the marked ones can be read. Rich's own table takes about a millisecond a row, too long for
    every session of a store.
    """
    out = console()
    body = [[it if isinstance(it, Text) else one_line(it, 500) for it in row] for row in rows]
    names = [Text(one_line(header.rstrip(">*~")), "bold") for header in headers]
    lines: list[Sequence[str | Text]] = [names, *body] if any(names) else [*body]
    widths = {
        index: max(cell_len(str(line[index])) for line in lines)
        for index in range(len(headers))
        if not body or any(row[index] != UNKNOWN for row in body)
    }
    _narrow(widths, headers, spare, out.width)
    if title:
        out.print(Text(one_line(title), "bold underline"))
    for line in lines:
        cells = [
            _fitted(out, line[index], headers[index], width) for index, width in widths.items()
        ]
        for depth in range(max(map(len, cells))):
            parts = (
                it[depth] if depth < len(it) else " " * width
                for it, width in zip(cells, widths.values(), strict=True)
            )
            sys.stdout.write(_GAP.join(parts).rstrip() + "\n")
    sys.stdout.flush()


def _narrow(
    widths: dict[int, int], headers: Sequence[str], spare: Sequence[str], room: int
) -> None:
    """Drop and shrink columns until the table fits."""
    flexible = [index for index in widths if headers[index].endswith(("*", "~"))]

    def excess() -> int:
        return sum(widths.values()) + len(_GAP) * (len(widths) - 1) - room

    for header in spare:
        if excess() > sum(max(0, widths[index] - _READABLE) for index in flexible):
            widths.pop(headers.index(header), None)
    for _ in range(excess() if flexible else 0):
        widest = max(flexible, key=lambda index: widths[index])
        widths[widest] = max(widths[widest] - 1, min(widths[widest], _NARROWEST))


def _fitted(out: Console, cell: str | Text, header: str, width: int) -> list[str]:
    """A cell's lines, each `width` cells wide."""
    plain = str(cell)
    spare = width - cell_len(plain)
    if spare >= 0:
        lines = [" " * spare + plain if header.endswith(">") else plain + " " * spare]
    elif header.endswith("*"):
        lines = [set_cell_size(line.plain, width) for line in Text(plain).wrap(out, width)]
    else:
        lines = [set_cell_size(plain, width - 1) + "…"]
    if isinstance(cell, Text) and cell.style and out.color_system and not out.no_color:
        style = out.get_style(cell.style)
        return [style.render(line) for line in lines]
    return lines
