"""`turnscope sessions`."""

from datetime import datetime

import click
from rich.text import Text

from turnscope import display
from turnscope.api.filters import FilterArguments
from turnscope.api.shapes import SessionJson
from turnscope.cli.options import db_option, filter_arguments, json_option, open_reports
from turnscope.cli.output import print_json_list, print_table
from turnscope.settings import Settings

SHORT_ID = 10


def print_sessions(sessions: list[SessionJson], title: str | None = None) -> None:
    """Print a line for each session."""
    from turnscope.render.words import OUTCOMES

    print_table(
        ("ID", "Started", "Agent", "Outcome", "Turns>", "Cost>", "Cause · request~"),
        (
            (
                session["id"][:SHORT_ID],
                local_time(session["started"]),
                display.one_line(f"{session['agent']} {session['version'] or ''}", 24),
                Text(session["outcome"], OUTCOMES[session["outcome"]][1]),
                display.count(session["turns"]),
                display.money(session["cost_usd"], session["cost_partial"]),
                " · ".join(
                    filter(None, (session["story"], session["request"] or session["external_id"]))
                ),
            )
            for session in sessions
        ),
        title,
        spare=("Turns>", "Agent", "Started"),
    )


def local_time(timestamp: str | None) -> str:
    """An ISO time as a day and a minute in the local zone."""
    if timestamp is None:
        return display.UNKNOWN
    return datetime.fromisoformat(timestamp).astimezone().strftime("%m-%d %H:%M")


@click.command()
@filter_arguments
@click.option("--limit", type=click.IntRange(0, 2**62), default=30, help="How many; 0 for all.")
@click.option(
    "--sort",
    type=click.Choice(["time", "duration", "cost", "turns", "tokens", "errors"]),
    default="time",
    help="The highest first.",
)
@json_option
@db_option
def command(
    chosen: FilterArguments, limit: int, sort: str, as_json: bool, settings: Settings
) -> None:
    """List sessions, the latest first."""
    # The table shows no modes or tasks, so it need not wait for them.
    with open_reports(settings, with_modes=as_json) as store:
        sessions = store.iter_sessions(limit=limit, sort=sort, **chosen)
        if as_json:
            print_json_list(sessions)
            return
        shown = list(sessions)
        if not shown:
            click.echo("No sessions match." if chosen else "No sessions yet.", err=True)
            return
        print_sessions(shown)  # first, since counting a common phrase's sessions reads all text
        total = store.count(**chosen) if len(shown) == limit else 0
    if total > len(shown):
        click.echo(f"{len(shown):,} of {total:,} sessions; --limit 0 lists all.", err=True)
