"""Columns that fit a width, measured in terminal cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from rich.text import Text

from turnscope.display import one_line
from turnscope.render.words import wrapped

Item = TypeVar("Item")
# A plot is a function of the width that it gets.
Cell: TypeAlias = str | Text | Callable[[int], Text]
GAP = 2
_TITLE_CELLS = 56  # that a long title is given before any spare column
_FIRST_CALL = 1_000  # shares of the room, which leave other columns next to none


@dataclass(frozen=True)
class Column(Generic[Item]):
    """A column of at least `width` cells, which takes `grow` shares of what is left over."""

    title: Cell
    cell: Callable[[Item], Cell]
    width: int
    grow: int = 0
    most: int | None = None  # so that a wide table does not pull its figures far from their names
    right: bool = False
    spare: int = 0  # where room is short the highest goes first, and 0 stays
    style: str = ""
    sort: str | None = None
    wraps: bool = False  # whether a text that is too long goes on in a second line


# Columns, or a function that chooses them for a width.
Columns: TypeAlias = Sequence[Column[Item]] | Callable[[int], Sequence[Column[Item]]]


def fitted(text: Text, width: int, right: bool = False) -> Text:
    """A copy that is exactly `width` cells wide."""
    text = text.copy() if width > 0 else Text()
    room = width - text.cell_len
    if room < 0 < width:
        text.truncate(width, overflow="ellipsis", pad=True)
    elif right:
        text.pad_left(room)
    else:
        text.pad_right(room)
    return text


def name_width(names: Sequence[str], least: int, most: int) -> int:
    """The width that the longest name needs, within bounds."""
    return min(most, max([least, *(Text(one_line(name, most)).cell_len for name in names)]))


def title_column(name: str, title: Callable[[Item], Text], items: Sequence[Item]) -> Column[Item]:
    """What rows are read for. It has first call on the room, and a second line if it needs one."""
    longest = max([len(name), *(title(item).cell_len for item in items)])
    return Column(name, title, min(longest, _TITLE_CELLS), _FIRST_CALL, longest, wraps=True)


class Grid(Generic[Item]):
    """Those of some columns that fit in `width`, each with its share of it."""

    def __init__(self, columns: Columns[Item], width: int) -> None:
        columns = columns(width) if callable(columns) else columns

        def needs(some: Sequence[Column[Item]]) -> int:
            return sum(column.width + GAP for column in some) - GAP

        for level in sorted({column.spare for column in columns} | {0}, reverse=True):
            self.columns = [column for column in columns if column.spare <= level]
            if needs(self.columns) <= width:
                break
        left = width - needs(self.columns)
        shares = sum(column.grow for column in self.columns)
        self.widths = []
        for column in self.columns:
            extra = left * column.grow // shares if column.grow else 0
            extra = min(extra, column.most - column.width) if column.most else extra
            left, shares = left - extra, shares - column.grow
            self.widths.append(max(1, column.width + extra))

    def header(self, sort: str | None = None, descending: bool = True) -> Text:
        """The titles, with an arrow on the one that sorts."""
        arrow = "▾" if descending else "▴"
        titles = [
            Text(f"{column.title}{arrow}", "not dim bold")
            if sort and column.sort == sort
            else column.title
            for column in self.columns
        ]
        return self._join(titles, ["dim"] * len(titles))

    def lines(self, item: Item) -> list[Text]:
        """One item's cells, and below them the rest of any that wraps."""
        cells = [column.cell(item) for column in self.columns]
        below: list[Cell] = [""] * len(cells)
        for at, text in self._overflowing(item):
            end = len(next(wrapped(text.plain, self.widths[at])))
            start = len(text) - len(text.plain[end:].lstrip())
            indent = " " * (len(text) - len(text.plain.lstrip()))
            cells[at], below[at] = text[:end], Text.assemble(indent, text[start:])
        styles = [column.style for column in self.columns]
        return [self._join(row, styles) for row in ([cells, below] if any(below) else [cells])]

    def height(self, item: Item) -> int:
        """How many lines an item takes."""
        return 2 if self._overflowing(item) else 1

    def _overflowing(self, item: Item) -> list[tuple[int, Text]]:
        texts = ((at, it.cell(item)) for at, it in enumerate(self.columns) if it.wraps)
        return [
            (at, it) for at, it in texts if isinstance(it, Text) and it.cell_len > self.widths[at]
        ]

    def column_at(self, x: int) -> Column[Item] | None:
        """The column under a cell."""
        for column, width in zip(self.columns, self.widths, strict=True):
            x -= width + GAP
            if x < 0:
                return column
        return None

    def _join(self, cells: Sequence[Cell], styles: Sequence[str]) -> Text:
        line = Text()
        for cell, style, column, width in zip(
            cells, styles, self.columns, self.widths, strict=True
        ):
            if isinstance(cell, str):
                cell = Text(one_line(cell, width + 1), style)
            elif callable(cell):
                cell = cell(width)
            room = width - cell.cell_len
            if room < 0:
                cell, room = fitted(cell, width), 0
            line.append(" " * (GAP * (column is not self.columns[0]) + room * column.right))
            line.append_text(cell)
            line.append(" " * room * (not column.right))
        return line
