"""`turnscope compare`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.text import Text

from turnscope.api.filters import Filters
from turnscope.cli.options import NumberRange, db_option, filter_options, json_option, open_reports
from turnscope.cli.output import console, print_json, print_table
from turnscope.display import one_line
from turnscope.settings import Settings, changed

if TYPE_CHECKING:
    from turnscope.api.queries import Reader
    from turnscope.regression.compare import Comparison
    from turnscope.regression.sides import Side

MAX_ROWS = 15
MAX_DIFF_LINES = 40


@contextmanager
def open_sides(
    settings: Settings, filters: Filters, modes: bool
) -> Iterator[tuple["Reader", Callable[[str], "Side"]]]:
    """The store, and a function from a group's name to its sessions, in that store or another."""
    from turnscope.regression.sides import side_named

    with ExitStack() as stack:
        reader = stack.enter_context(open_reports(settings, quiet=True)).reader(modes)

        def open_store(path: Path) -> "Reader":
            return stack.enter_context(open_reports(changed(settings, {"db": path}))).reader(modes)

        yield reader, lambda name: side_named(reader, filters, name, open_store)


@click.command()
@click.argument("names", nargs=-1, metavar="[A B]")
@click.option(
    "--confidence",
    type=NumberRange(50, 100, max_open=True),
    default=95,
    show_default=True,
    help="In percent, for all the intervals together.",
)
@filter_options
@json_option
@db_option
def command(
    names: tuple[str, ...], confidence: float, filters: Filters, as_json: bool, settings: Settings
) -> None:
    """Compare B with A: two versions, models, setups, time ranges (7d..1d) or stores.

    With neither, compare the two latest versions. A prefix such as model: gives a name's kind.
    """
    from turnscope.regression.compare import compare
    from turnscope.regression.sides import latest_two

    if len(names) not in (0, 2):
        raise click.UsageError("name both A and B, or neither")
    with open_sides(settings, filters, modes=True) as (reader, side):
        a, b = map(side, names or latest_two(reader, filters))
        found = compare(a, b, confidence / 100)
    if as_json:
        print_json(found)
    else:
        _print(found)


def _print(found: "Comparison") -> None:
    from turnscope.regression import comparison_text

    out = console()
    out.print(f"A: {one_line(found.a.name)}    B: {one_line(found.b.name)}")
    out.print(Text(comparison_text.headline(found), "bold"))
    a, b, change, verdict = comparison_text.HEADERS
    for title, rows in comparison_text.sections(found):
        out.print()
        print_table(
            (f"{title}*", f"{a}>", f"{b}>", f"{change}*", verdict),
            [
                (*row[:-1], Text(row[-1], comparison_text.VERDICT_STYLES[row[-1]]))
                for row in rows[:MAX_ROWS]
            ],
        )
        if len(rows) > MAX_ROWS:
            out.print(f"and {len(rows) - MAX_ROWS:,} more; --json lists all")
    out.print(Text(comparison_text.footnote(found) + "\n", "dim"))
    lines = comparison_text.change_lines(found.changes)
    for line in lines[:MAX_DIFF_LINES]:
        out.print(Text(one_line(line, 2000), {"-": "red", "+": "green"}.get(line[0], "")))
    if len(lines) > MAX_DIFF_LINES:
        out.print(f"and {len(lines) - MAX_DIFF_LINES:,} more lines; --json lists all")
