"""An open store, and its reports."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Self, Unpack

from turnscope.api import conversation_shapes, queries, shapes, total_shapes
from turnscope.api.filters import FilterArguments, Filters, parse_filters
from turnscope.api.queries import Reader
from turnscope.display import one_line
from turnscope.errors import InputError, StoreBusyError, StoreError
from turnscope.pipeline.diagnose import catch_up
from turnscope.settings import Settings
from turnscope.store import Store
from turnscope.store.database import BUSY_TIMEOUT_S, StoreUnwritableError
from turnscope.store.modes.comparisons import has_news
from turnscope.store.modes.mode_rows import has_unassigned
from turnscope.store.modes.task_rows import has_untitled
from turnscope.store.read import indexing
from turnscope.store.read.costs import GROUPINGS
from turnscope.store.read.sessions import stream_sessions
from turnscope.store.read.totals import count_whole

_DEAREST = 5
_INDEXING_PATIENCE_S = 0.25
_MOST_ROWS = 2**62  # within SQLite's integers


class Reports:
    """What `ts.open()` returns. Each report takes its command's filters, and returns its `--json`.

    Every report sees all that has been written so far. Threads may share it, and take turns.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        with_modes: bool = True,
        before_reading: Callable[[], object] = lambda: None,
        on_copy: Callable[[], object] = lambda: None,
        is_cancelled: Callable[[], bool] | None = None,
    ) -> None:
        """Use `ts.open()`. The options are for turnscope's own interfaces.

        Without `with_modes`, a new session may lack its mode, task or suspicion, which spares the
        wait for clustering.
        `on_copy` is called when a store that cannot be written is copied to be read.
        A long query stops once `is_cancelled`, asked on the query's thread, returns True.
        """
        self.path = settings.store_path()
        self._with_modes = with_modes
        self._before_reading = before_reading
        self._on_copy = on_copy
        self._lock = threading.RLock()
        self._reader = Reader(self.path, settings, is_cancelled)
        weakref.finalize(self, self._reader.close)
        try:
            self._or_on_a_copy(lambda store: None)  # refuses a file that is no store
        finally:
            self._reader.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"turnscope.open({str(self.path)!r})"

    def close(self) -> None:
        """Let go of the file. A later report opens it again."""
        self._reader.close()

    def sessions(
        self, *, limit: int = 30, sort: str = "time", **filters: Unpack[FilterArguments]
    ) -> list[shapes.SessionJson]:
        """The latest `limit` sessions, or with 0 all of them.

        `sort` puts the highest "duration", "cost", "turns" or "errors" first instead.
        """
        with self._reading(filters, self._with_modes) as (reader, chosen):
            return list(_sessions(reader, chosen, sort, limit))

    def iter_sessions(
        self, *, limit: int = 0, sort: str = "time", **filters: Unpack[FilterArguments]
    ) -> Iterator[shapes.SessionJson]:
        """As `sessions`, but read a page at a time, and all of them unless `limit` is given."""
        with self._reading(filters, self._with_modes) as (reader, chosen):
            return _sessions(reader, chosen, sort, limit)

    def count(self, **filters: Unpack[FilterArguments]) -> int:
        """How many sessions match."""
        with self._reading(filters) as (reader, chosen):
            return queries.count_sessions(reader, chosen)

    def show(self, id: str, *, turn: int | None = None) -> shapes.ShowJson:
        """A session's diagnosis, suspects and timeline, or only one turn of that.

        `id` is a session's id, the start of it, or its external id. Raises NotFoundError.
        """
        with self._reading({}, self._with_modes) as (reader, _):
            detail = queries.session_detail(reader, str(id))
            healthy = queries.most_similar_healthy(reader, detail.info) if detail.suspects else None
        return shapes.show_json(detail, None if turn is None else detail.turn(turn), healthy)

    def conversation(self, id: str) -> conversation_shapes.ConversationJson:
        """A conversation's sessions in order, and its messages, each once.

        `id` is its own, or that of any of its sessions. Raises NotFoundError.
        """
        with self._reading({}, self._with_modes) as (reader, _):
            return conversation_shapes.conversation_json(queries.read_conversation(reader, str(id)))

    def conversations(
        self, *, limit: int = 30, **filters: Unpack[FilterArguments]
    ) -> list[conversation_shapes.ConversationLineJson]:
        """The latest `limit` conversations of the matching sessions, or with 0 all of them."""
        with self._reading(filters) as (reader, chosen):
            found = queries.list_conversations(reader, chosen, _checked_limit(limit))
        return [conversation_shapes.line_json(it) for it in found]

    def stats(self, **filters: Unpack[FilterArguments]) -> total_shapes.StatsJson:
        """Outcomes, tokens and cost, counted before sampling."""
        with self._reading(filters) as (reader, chosen):
            whole = count_whole(reader, chosen)  # first, or a busy writer could put it above all
            return total_shapes.stats_json(
                queries.stats(reader, chosen), whole, queries.drops(reader)
            )

    def tools(self, **filters: Unpack[FilterArguments]) -> list[total_shapes.ToolJson]:
        """Each tool's calls, error rate and latency, those with most errors first."""
        with self._reading(filters) as (reader, chosen):
            return [total_shapes.tool_json(tool) for tool in queries.list_tools(reader, chosen)]

    def failures(
        self, *, all: bool = False, limit: int = 0, **filters: Unpack[FilterArguments]
    ) -> list[total_shapes.ModeJson]:
        """The failure modes, most failed sessions first. With `all`, the ignored ones too."""
        most = _checked_limit(limit)
        with self._reading(filters, modes=True) as (reader, chosen):
            modes = queries.list_modes(reader, chosen, ignored=all)
        return [total_shapes.mode_json(mode) for mode in modes[:most]]

    def tasks(self, **filters: Unpack[FilterArguments]) -> list[total_shapes.TaskJson]:
        """The kinds of request that recur, those with most failed sessions first."""
        with self._reading(filters, modes=True) as (reader, chosen):
            return [total_shapes.task_json(task) for task in queries.list_tasks(reader, chosen)]

    def costs(
        self, *, by: str | Iterable[str] = (), **filters: Unpack[FilterArguments]
    ) -> total_shapes.CostsJson:
        """Cost and tokens by "day", "model", "agent" and "version", and the dearest sessions.

        `by` chooses among those four and the names of attributes.
        """
        groupings = [by] if isinstance(by, str) else list(by or GROUPINGS)
        with self._reading(filters, self._with_modes) as (reader, chosen):
            known = [*GROUPINGS, *queries.attribute_names(reader)]
            if unknown := [name for name in groupings if name not in known]:
                problem = f"no session has {unknown[0]!r}; choose from {', '.join(known)}"
                raise UnknownGroupingError(one_line(problem, 500))
            return total_shapes.costs_json(
                queries.stats(reader, chosen).totals,
                {name: queries.costs_by(reader, chosen, name) for name in groupings},
                queries.list_dearest(reader, chosen, _DEAREST),
            )

    # What follows is for turnscope's own interfaces, and is not public.

    def reader(self, modes: bool = False, keep_copy: bool = False) -> Reader:
        """The store, up to date, for `api.queries`. With `modes`, clustering is done too.

        A copy is made anew if its original has changed, unless `keep_copy` is set.
        """

        def bring_up_to_date(store: Store) -> None:
            catch_up(store)
            if modes:
                from turnscope.clustering import assign_modes

                assign_modes(store)

        self._before_reading()
        with self._lock:
            if not keep_copy:
                self._reader.drop_stale_copy()
            self._or_on_a_copy(bring_up_to_date)
            if modes and self.needs_indexing():
                self._index()
        return self._reader

    def needs_indexing(self) -> bool:
        """Whether reports and searches would be quicker after `store.read.indexing`."""
        return not self._reader.is_copy and indexing.is_behind(self._reader.store)

    def _index(self) -> None:
        """Reports are right without it, so it is worth neither a copy nor a wait."""
        database = self._reader.store.database
        database.patience_s = _INDEXING_PATIENCE_S
        try:
            with suppress(StoreUnwritableError, StoreBusyError):
                indexing.update(self._reader.store)
        finally:
            database.patience_s = None

    @property
    def reader_as_it_is(self) -> Reader:
        """The same reader, for a view that catches up at times of its own choosing."""
        return self._reader

    def needs_grouping(self) -> bool:
        """Whether sessions wait for their modes, tasks or comparisons."""
        store = self._reader.store
        return has_news(store) or has_untitled(store) or has_unassigned(store)

    def prepare_to_write(self) -> None:
        """Go over to a copy now if the store cannot be written, for a writer that comes later."""
        with self._lock:
            self._or_on_a_copy(lambda store: store.database.check_writable())

    @contextmanager
    def _reading(
        self, filters: FilterArguments, modes: bool = False
    ) -> Iterator[tuple[Reader, Filters]]:
        chosen = parse_filters(filters)
        with self._lock:
            try:
                yield self.reader(modes or chosen.need_clustering), chosen
            finally:
                self._reader.disconnect()  # SQLite's connections must not be carried across a fork

    def _or_on_a_copy(self, work: Callable[[Store], None]) -> None:
        """Do work that may write: on the store, or on a copy if it is read-only, full or held."""
        reader = self._reader
        database = reader.store.database
        database.patience_s = BUSY_TIMEOUT_S
        try:
            reader.follow_file()
            work(reader.store)
        except (StoreUnwritableError, StoreBusyError) as error:
            if reader.is_copy:
                raise
            try:
                reader.switch_to_copy()
                work(reader.store)
            except StoreError:
                reader.drop_copy()
                raise error from None
            self._on_copy()
        finally:
            database.patience_s = None


class UnknownGroupingError(InputError):
    """Costs were asked for by something that no session has."""


def _sessions(
    reader: Reader, filters: Filters, sort: str, limit: int
) -> Iterator[shapes.SessionJson]:
    return map(shapes.session_json, stream_sessions(reader, filters, sort, _checked_limit(limit)))


def _checked_limit(limit: int) -> int | None:
    if not isinstance(limit, int) or limit < 0:
        raise InputError(f"limit must be a whole number, or 0 for all, not {limit!r}")
    return min(limit, _MOST_ROWS) or None
