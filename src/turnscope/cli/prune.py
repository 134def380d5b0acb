"""`turnscope prune`."""

import click

from turnscope.cli.options import DURATION, TIME, db_option, existing_store
from turnscope.pipeline.diagnose import catch_up
from turnscope.settings import Settings


@click.command()
@click.option(
    "--grace",
    "grace_s",
    type=DURATION,
    metavar="SECONDS",
    help="Hold healthy sessions this long, whatever their writers chose. Also 90m, 12h, 7d.",
)
@click.option(
    "--older-than",
    "before_ns",
    type=TIME,  # which needs a unit: a bare 30, meant as days, would delete everything
    metavar="AGE",
    help="Delete all finished sessions, and their totals, older than an age such as 90d or a date."
    " Default: TURNSCOPE_RETAIN.",
)
@db_option
def command(grace_s: float | None, before_ns: int | None, settings: Settings) -> None:
    """Thin healthy sessions whose grace is over, and give the space back. Totals do not change."""
    from turnscope.store.health import size_bytes

    if before_ns is None:
        before_ns = settings.retained_since_ns()
    with existing_store(settings) as store:
        before = size_bytes(store.path)
        catch_up(store)
        if before_ns is not None:
            deleted = store.delete(before_ns=before_ns)
            click.echo(f"Deleted {deleted:,} sessions for good.")
        thinned = store.prune(grace_s)
    after = size_bytes(store.path)
    click.echo(f"Thinned {thinned:,} sessions: {before / 1e6:,.1f} MB to {after / 1e6:,.1f} MB.")
