"""`turnscope costs`."""

import click
from rich.text import Text

from turnscope.api.filters import FilterArguments
from turnscope.api.total_shapes import CostGroupJson
from turnscope.cli.options import db_option, filter_arguments, json_option, open_reports
from turnscope.cli.output import print_json, print_table
from turnscope.cli.sessions import print_sessions
from turnscope.display import count, money, percent
from turnscope.settings import Settings

BAR_CELLS = 12
ROWS = 31


@click.command()
@click.option(
    "--by",
    "groupings",
    multiple=True,
    metavar="NAME",
    help="day, model, agent, version, or an attribute such as user. Default: the first four.",
)
@filter_arguments
@json_option
@db_option
def command(
    groupings: tuple[str, ...], chosen: FilterArguments, as_json: bool, settings: Settings
) -> None:
    """Cost, tokens and cache hit rate by group, and the dearest sessions."""
    from turnscope.api.reports import UnknownGroupingError

    with open_reports(settings, with_modes=as_json) as store:
        try:
            costs = store.costs(by=groupings, **chosen)
        except UnknownGroupingError as error:
            raise click.BadParameter(str(error), param_hint="--by") from None
    if as_json:
        print_json(costs)
        return
    if not any(costs["by"].values()):
        click.echo("No model calls in these sessions.", err=True)
        return
    cost = money(costs["cost_usd"], costs["cost_partial"])
    summary = f"Cost {cost}, cache hit rate {percent(costs['cache_hit_rate'])}"
    if unpriced := costs["unpriced_turns"]:
        summary += f", {count(unpriced)} turns unpriced"
    click.echo(summary)
    for name, groups in costs["by"].items():
        click.echo()
        _print_groups(name, groups[-ROWS:] if name == "day" else groups[:ROWS])
        if len(groups) > ROWS:
            click.echo(f"and {len(groups) - ROWS:,} more; --json lists all")
    if costs["dearest"]:
        click.echo()
        print_sessions(costs["dearest"], "Dearest sessions")


def _print_groups(name: str, groups: list[CostGroupJson]) -> None:
    most = max((group["cost_usd"] or 0 for group in groups), default=0) or 1
    label = "Day (UTC)" if name == "day" else name.capitalize()
    print_table(
        (f"{label}~", "Sessions>", "Input>", "Output>", "Cached>", "Cost>", ""),
        (
            (
                group["label"] or "(none)",
                count(group["sessions"]),
                count(group["input_tokens"]),
                count(group["output_tokens"]),
                percent(group["cache_hit_rate"]),
                money(group["cost_usd"], group["cost_partial"]),
                Text("█" * round(BAR_CELLS * (group["cost_usd"] or 0) / most), "cyan"),
            )
            for group in groups
        ),
    )
