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
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], title: str | None = None
) -> None:
    """Print a table, in which only marked columns give way when the terminal is narrow.

    A header that ends in ">" aligns right. One that ends in "*" wraps, and in "~" is cut.
    A column that has only unknown values is left out. Rich's own table takes about a millisecond
    a row, too long for every session of a store.
    """
    out = console()
    body = [[it if isinstance(it, Text) else one_line(it, 500) for it in row] for row in rows]
    columns = enumerate(zip(*body, strict=True))
    unknown = {index for index, cells in columns if all(it == UNKNOWN for it in cells)}
    body = [[it for index, it in enumerate(row) if index not in unknown] for row in body]
    headers = [it for index, it in enumerate(headers) if index not in unknown]
    names = [Text(one_line(header.rstrip(">*~")), "bold") for header in headers]
    lines: list[Sequence[str | Text]] = [names, *body] if any(names) else [*body]
    widths = [max(cell_len(str(it)) for it in column) for column in zip(*lines, strict=True)]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - out.width
    flexible = [index for index in range(len(widths)) if headers[index].endswith(("*", "~"))]
    for _ in range(excess if flexible else 0):
        widest = max(flexible, key=lambda index: widths[index])
        widths[widest] = max(widths[widest] - 1, min(widths[widest], _NARROWEST))
    if title:
        out.print(Text(one_line(title), "bold underline"))
    for line in lines:
        cells = [_fitted(out, *cell) for cell in zip(line, headers, widths, strict=True)]
        for depth in range(max(map(len, cells))):
            parts = (
                it[depth] if depth < len(it) else " " * n
                for it, n in zip(cells, widths, strict=True)
            )
            sys.stdout.write(_GAP.join(parts).rstrip() + "\n")
    sys.stdout.flush()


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
