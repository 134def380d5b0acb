"""`turnscope tasks`."""

import click

from turnscope.api.filters import FilterArguments
from turnscope.cli.options import db_option, filter_arguments, json_option, open_reports
from turnscope.cli.output import print_json, print_table
from turnscope.display import count, one_line, percent
from turnscope.settings import Settings

_TABLE_ROWS = 30


@click.command()
@filter_arguments
@click.option(
    "--limit",
    type=click.IntRange(0),
    help=f"How many; 0 for all. The default is {_TABLE_ROWS}, or all with --json.",
)
@json_option
@db_option
def command(chosen: FilterArguments, limit: int | None, as_json: bool, settings: Settings) -> None:
    """Which kinds of request fail, those with most failures first."""
    with open_reports(settings) as store:
        tasks = store.tasks(**chosen)
        if as_json:
            print_json(tasks[: limit or None])
            return
        sessions = store.count(**chosen)
    if not tasks:
        why = "no two sessions of one agent ask for the same" if sessions else "no sessions match"
        click.echo(f"No tasks: {why}." if sessions or chosen else "No sessions yet.", err=True)
        return
    shown = tasks[: _TABLE_ROWS if limit is None else limit or None]
    print_table(
        ("ID>", "Task*", "Agent", "Sessions>", "Failed>", "Rate>", "Suspect>"),
        (
            (
                str(task["id"]),
                task["title"],
                one_line(task["agent"], 24),
                count(task["sessions"]),
                count(task["failed"]),
                percent(task["failure_rate"]),
                count(task["suspect"]),
            )
            for task in shown
        ),
    )
    if len(shown) < len(tasks):
        click.echo(f"{len(shown):,} of {len(tasks):,} tasks; --limit 0 lists all.", err=True)
    if others := max(0, sessions - sum(task["sessions"] for task in tasks)):
        click.echo(f"In no task: {others:,} of {sessions:,} sessions.", err=True)
