"""`turnscope diagnose`."""

from functools import partial

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from turnscope.api.filters import Filters
from turnscope.cli.options import (
    db_option,
    detector_option,
    existing_store,
    filter_options,
    json_option,
    open_reports,
)
from turnscope.cli.output import print_json
from turnscope.settings import Detector, Settings, changed


@click.command()
@detector_option
@filter_options
@json_option
@db_option
def command(
    detectors: tuple[Detector, ...], filters: Filters, as_json: bool, settings: Settings
) -> None:
    """Run today's rules, and any detectors of your own, over stored sessions.

    Each detector replaces only its own findings. Totals and failure modes follow.
    """
    from turnscope.api.queries import finished_ids
    from turnscope.pipeline.again import diagnose_again
    from turnscope.pipeline.stages import Pipeline
    from turnscope.pipeline.user_rules import IN_COMMAND
    from turnscope.store.modes.comparisons import check_all_again

    with existing_store(settings), open_reports(settings) as reports:
        session_ids = finished_ids(reports.reader(modes=filters.need_clustering), filters)
    settings = changed(settings, {"export": None, "detectors": detectors})
    columns = (TextColumn("Diagnosing"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with (
        Pipeline(settings.store_path(), settings, IN_COMMAND) as pipeline,
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        task = progress.add_task("", total=len(session_ids))
        report = diagnose_again(pipeline, session_ids, partial(progress.advance, task))
        check_all_again(pipeline.store)

    outcomes = [
        {"from": old, "to": new, "sessions": count}
        for (old, new), count in report.outcomes.most_common()
    ]
    if as_json:
        counts = {"diagnosed": report.diagnosed, "changed": report.changed}
        print_json(counts | {"thinned": report.thinned, "outcomes": outcomes})
    else:
        click.echo(f"Diagnosed {report.diagnosed:,} sessions again: {report.changed:,} changed.")
        for change in outcomes:
            click.echo("  {sessions:,} from {from} to {to}".format_map(change))
        if report.thinned:
            click.echo(f"{report.thinned:,} thinned sessions could not be redone.")
    if missed := pipeline.rules.missed:
        raise click.ClickException(f"a detector failed on {missed:,} sessions; see above")
