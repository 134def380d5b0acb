"""The store as the TUI reads it. This loads SQLModel, so it is first imported in a worker."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from textual.worker import active_worker

from turnscope.api.reports import Reports
from turnscope.errors import StoreBusyError
from turnscope.settings import changed, from_environment

Result = TypeVar("Result")


class Source:
    """Remembers reports, and gives up a query that nobody waits for any more."""

    def __init__(self, path: Path) -> None:
        settings = changed(from_environment(), {"db": path})
        with ExitStack() as on_failure:
            self._reports = on_failure.enter_context(Reports(settings, is_cancelled=_is_cancelled))
            self.reader = self._reports.reader_as_it_is
            with suppress(StoreBusyError):  # a busy store is tried again each second
                self.look()
                if self._reports.needs_grouping():
                    self._reports.prepare_to_write()
            on_failure.pop_all()
        self._remembered = lru_cache(32)(lambda _, report, *args: report(self.reader, *args))

    def close(self) -> None:
        """Close the store."""
        self._reports.close()

    def state(self) -> Hashable:
        """A value that differs whenever a report could."""
        return self.reader.file, self.reader.changes()

    def look(self) -> tuple[object, bool]:
        """Catch up with writers. Gives the state, and whether `Grouper` has work."""
        self._reports.reader(keep_copy=True)  # copying a large store each second would be too slow
        return self.state(), self._reports.needs_grouping() or self._reports.needs_indexing()

    def report(self, report: Callable[..., Result], *args: Hashable) -> Result:
        """`report(reader, *args)`, worked out once for each state of the store."""
        return cast(Result, self._remembered(self.state(), report, *args))


def _is_cancelled() -> bool:
    worker = active_worker.get(None)
    return worker is not None and worker.is_cancelled
