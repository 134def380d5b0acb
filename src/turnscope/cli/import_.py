"""`turnscope import`."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BufferedReader, RawIOBase
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from turnscope.cli.options import db_option, detector_option
from turnscope.display import one_line
from turnscope.errors import InputError
from turnscope.importers.calls import CallJoiner, LoggedCall
from turnscope.importers.documents import Document
from turnscope.importers.drafts import RunDraft
from turnscope.importers.files import SUFFIXES, documents_in, files_in, with_reward
from turnscope.importers.loading import RunLoader
from turnscope.importers.openai_batch import BatchLine, BatchPairs
from turnscope.importers.problems import FileProblems, SkippedError
from turnscope.importers.registry import read_pieces
from turnscope.pipeline.diagnose import catch_up
from turnscope.pipeline.prepare import Preparer
from turnscope.pipeline.stages import Pipeline
from turnscope.pipeline.user_rules import IN_COMMAND
from turnscope.records import Json
from turnscope.render.words import plural
from turnscope.settings import Detector, Settings, changed

if TYPE_CHECKING:
    from turnscope.otlp.ingest import Ingester

STDIN = Path("-")
# A collector writes these to the same file as traces.
_OTHER_SIGNALS = {
    *("resourceMetrics", "resourceLogs", "resourceProfiles"),
    *("resource_metrics", "resource_logs", "resource_profiles"),
}
# These tell a document from spans without the cost of loading their reader.
_NOT_SPANS = {"messages", "steps", "samples", "conversations", "custom_id"}
_NAMED_FILES = 3


class Importer:
    """Stores the documents of one file after another, and counts what happened."""

    def __init__(
        self,
        pipeline: Pipeline,
        report: Callable[[str], None],
        agent: str | None,
        sample: bool,
        dispatchers: Mapping[str, str],
    ) -> None:
        self.problems = 0
        self._pipeline, self._report = pipeline, report
        self._agent, self._sample = agent, sample
        self._preparer = Preparer(pipeline.store.settings)
        self.runs = RunLoader(pipeline, self._preparer, sample, dispatchers)
        # The calls of one run may be in several files.
        self._calls, self._batches = CallJoiner(), BatchPairs()
        self._ingester: Ingester | None = None
        self._passed_over: list[Path] = []
        self._has_read = False

    def add_file(self, path: Path, in_folder: bool, advance: Callable[[int], None]) -> None:
        """Store a file's good documents, and report the others."""
        try:
            file = _standard_input() if path == STDIN else path.open("rb")
        except OSError as error:
            self.complain(f"{path}: {error.strerror}")
            return
        with file:
            self._add_documents(path, in_folder, file, advance)

    def _add_documents(
        self, path: Path, in_folder: bool, file: BufferedReader, advance: Callable[[int], None]
    ) -> None:
        agent = self._agent or _agent_of(path)
        problems = FileProblems("stdin" if path == STDIN else str(path), file.peek(512)[:512])
        self.runs.start_file()
        try:
            for document in with_reward(path, _tracked(file, advance)):
                self._add(document, agent, problems)
                if problems.is_hopeless():
                    break
        except InputError as error:
            problems.add(None, error)
        self._has_read |= problems.read > 0
        if in_folder and problems.holds_no_runs():
            self._passed_over.append(path)
            return
        self.problems += problems.count()
        for line in problems.lines():
            self._report(line)

    def finish(self) -> None:
        """Store what waited for the other files, and say what was left out."""
        for run in chain(self._calls.finish(), self._batches.finish()):
            self.runs.add(run)
        self.runs.flush()
        if self._ingester:
            self._ingester.finish()
            for warning in self._ingester.take_warnings():
                self._report(f"Warning: {warning}")
        if count := self._batches.unanswered:
            self.complain(
                f"{count:,} batch requests have no response of their own; import each batch's"
                " input and output files together, one batch at a time"
            )
        if files := self._passed_over:
            names = ", ".join(map(str, files[:_NAMED_FILES]))
            more = f" and {len(files) - _NAMED_FILES:,} more" if len(files) > _NAMED_FILES else ""
            say = self._report if self._has_read else self.complain
            say(f"Found no runs in {names}{more}. Import one by name to see why.")
        for name in sorted(self.runs.unused_dispatchers):
            self._report(f"--dispatcher: no transcript has a call of {name} with that argument")

    def complain(self, message: str) -> None:
        """Report a problem, which the exit status will show."""
        self.problems += 1
        self._report(message)

    def _add(self, document: Document, agent: str, problems: FileProblems) -> None:
        try:
            if document.problem:
                raise InputError(document.problem)
            value = document.value
            if isinstance(value, dict) and value and value.keys() <= _OTHER_SIGNALS:
                raise SkippedError("metrics and logs are not read")
            if self._add_otlp(value):
                problems.read += 1
                return
            for piece in read_pieces(value):
                if isinstance(piece, InputError):
                    problems.add(document.line, piece)
                    continue
                for run in self._whole_runs(piece, agent):
                    self.runs.add(run)
                if not isinstance(piece, BatchLine):
                    problems.note(document.line, piece.notes)
                problems.read += 1
        except InputError as error:
            problems.add(document.line, error)
        except RecursionError:
            problems.add(document.line, InputError("the JSON is nested too deeply"))

    def _whole_runs(
        self, piece: RunDraft | LoggedCall | BatchLine, agent: str
    ) -> Iterable[RunDraft]:
        if isinstance(piece, BatchLine):
            piece.call.default_agent = agent
            self._batches.add(piece)
            return ()
        piece.default_agent = agent
        if isinstance(piece, LoggedCall):
            return self._calls.add(piece)
        return (piece,)

    def _add_otlp(self, document: Json) -> bool:
        if not isinstance(document, dict) or not _NOT_SPANS.isdisjoint(document):
            return False
        from turnscope.otlp.ingest import Ingester, is_otlp

        if not is_otlp(document):
            return False
        if self._ingester is None:
            whole = {} if self._sample else {"sample_rate": 1, "sample_rates": {}}
            settings = changed(self._preparer.settings, whole)
            self._ingester = Ingester(self._pipeline, self._preparer, settings)
        receipt = self._ingester.add_document(document)
        if receipt.rejected:
            raise InputError(f"{receipt.rejected} spans were refused: {'; '.join(receipt.reasons)}")
        return True


def _standard_input() -> BufferedReader:
    return BufferedReader(cast(RawIOBase, sys.stdin.buffer))


def _agent_of(path: Path) -> str:
    return "stdin" if path == STDIN else path.name.lstrip(".").partition(".")[0]


def _tracked(file: BufferedReader, advance: Callable[[int], None]) -> Iterator[Document]:
    done = 0
    for document in documents_in(file):
        if not file.closed and file.seekable():
            advance(file.tell() - done)
            done = file.tell()
        yield document


def _read_dispatchers(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Json:
    pairs = [text.partition("=") for text in given]
    if not all(name and argument for name, _, argument in pairs):
        raise click.BadParameter("use NAME=ARGUMENT, such as execute-tool=tool_name")
    return {name: argument for name, _, argument in sorted(pairs)}


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option("--agent", help="For runs that name no agent. Default: the file's name.")
@click.option(
    "--dispatcher",
    "dispatchers",
    multiple=True,
    metavar="NAME=ARGUMENT",
    callback=_read_dispatchers,
    help="Count each call of the tool NAME as one of the tool that its ARGUMENT names.",
)
@click.option("--sample", is_flag=True, help="Thin healthy sessions later, as live ones are.")
@detector_option
@db_option
def command(
    files: tuple[Path, ...],
    agent: str | None,
    dispatchers: dict[str, str],
    sample: bool,
    detectors: tuple[Detector, ...],
    settings: Settings,
) -> None:
    """Load runs from files, folders or - for standard input.

    It reads transcripts, OTLP/JSON, ATIF, ShareGPT, OpenAI's batch files, and what Inspect,
    mini-swe-agent, LiteLLM, LangChain, pydantic-ai and OpenAI Agents write.

    Importing a file twice changes nothing, and a run that has grown is updated. A broken line is
    reported, the rest still load, and the exit status is 1.
    """
    gc.set_threshold(20_000)  # parsed JSON has no cycles, and looking for them is slow
    errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (TextColumn("Importing"), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    settings = changed(settings, {"export": None, "detectors": detectors})
    pipeline = Pipeline(settings.store_path(), settings, IN_COMMAND)
    store = pipeline.store
    found = {path: files_in(path) if path.is_dir() else [path] for path in files}
    size = sum(it.stat().st_size for paths in found.values() for it in paths if it.is_file())

    def report(message: str) -> None:
        errors.print(one_line(message, 1000))

    with (
        pipeline,
        Progress(
            *columns, console=errors, transient=True, disable=not errors.is_terminal
        ) as progress,
    ):
        before = store.count()
        task = progress.add_task("", total=size or None)
        importer = Importer(pipeline, report, agent, sample, dispatchers)
        for given, paths in found.items():
            if not paths:
                importer.complain(f"{given}: no file in it ends in {', '.join(SUFFIXES)}")
            for path in paths:
                importer.add_file(path, path != given, lambda n: progress.advance(task, n))
        importer.finish()
        catch_up(store)
        added = store.count() - before
    updated = f", and updated {count:,}" if (count := len(importer.runs.updated)) else ""
    click.echo(f"Imported {plural(added, 'new session')} into {store.path}{updated}.")
    if pipeline.rules.missed:
        raise click.ClickException("a detector failed, so its findings are missing; see above")
    if importer.problems:
        errors.print(f"{importer.problems:,} could not be read; see above.")
        sys.exit(1)
    if added:
        click.echo("Next: `turnscope failures`, or `turnscope` for the TUI.", err=True)
