"""`turnscope failures`: the failure modes, most failed sessions first."""

from typing import TYPE_CHECKING

import click
from rich.text import Text

from turnscope import display
from turnscope.api.filters import FilterArguments, parse_filters
from turnscope.cli.options import db_option, filter_arguments, json_option, open_reports
from turnscope.cli.output import console, print_json, print_table
from turnscope.errors import NotFoundError
from turnscope.settings import Settings

if TYPE_CHECKING:
    from turnscope.api.queries import ModeReport

_TABLE_ROWS = 20
_DETAILED = 3
_HEADERS = ("ID>", "Sessions>", "Share>", "Total>", "Failed>", "Cost>", "Mode*")


@click.command()
@click.option("--all", "show_ignored", is_flag=True, help="List ignored modes too.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    help=f"How many modes to list; 0 for all. Default: {_TABLE_ROWS}, or all with --json.",
)
@filter_arguments
@json_option
@db_option
def command(
    settings: Settings,
    chosen: FilterArguments,
    as_json: bool,
    show_ignored: bool,
    limit: int | None,
) -> None:
    """List the failure modes, most failed sessions first. With --mode, describe one."""
    from turnscope.api.queries import list_modes
    from turnscope.render.modes import headline, mode_facts, mode_title
    from turnscope.render.words import field

    filters = parse_filters(chosen)
    with open_reports(settings) as store:
        if as_json:
            print_json(store.failures(all=show_ignored, limit=limit or 0, **chosen))
            return
        modes = list_modes(store.reader(modes=True), filters, ignored=show_ignored)
        unread = 0 if modes or chosen else store.stats()["outcomes"].get("unread")
    out = console()
    if not modes:
        if filters.mode:
            raise NotFoundError(f"no matching session is in failure mode {filters.mode}")
        out.print("No failures match." if chosen else "No failures.")
        if unread:
            out.print(f"Sessions with no recognised call: {unread:,}. See `turnscope sessions`.")
        return
    shown = modes[: _TABLE_ROWS if limit is None else limit or None]
    if limit is None:  # however small, one that has come back is news
        shown += [mode for mode in modes[_TABLE_ROWS:] if mode.state == "regressed"]
    if filters.mode is None:
        out.print(Text(f"{headline(modes)}.\n", "bold"))
        print_table(_HEADERS, map(_row, shown))
        if len(shown) < len(modes):
            out.print(f"… and {len(modes) - len(shown):,} more; --limit 0 lists them.")
        shown = [mode for mode in shown if mode.running_share and mode.state != "resolved"]
    for mode in shown[:_DETAILED]:
        out.print()
        look = field("Look", f"turnscope show {mode.example_id[:12]}", out.width)
        out.print(Text.assemble(f"{mode.id}. ", mode_title(mode), style="bold"))
        out.print(*mode_facts(mode, out.width), *look, sep="\n")


def _row(mode: "ModeReport") -> list[str | Text]:
    from turnscope.render.modes import mode_label

    is_news = mode.direction not in (None, "steady")
    return [
        str(mode.id),
        display.count(mode.sessions),
        display.percent(mode.share),
        display.percent(mode.running_share),
        display.count(mode.failed),
        display.money(mode.cost_usd, mode.cost_partial),
        Text.assemble(mode_label(mode), f" · {mode.direction}" * is_news),
    ]
