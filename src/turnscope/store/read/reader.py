"""The store's read side: connections for reports, and filters as SQL."""

import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import sqlmodel
from sqlalchemy import ColumnElement, Connection, Executable, QueuePool, Select, select
from sqlalchemy.exc import DBAPIError

from turnscope.errors import InputError
from turnscope.settings import Settings
from turnscope.store import counters
from turnscope.store.database import BUSY_TIMEOUT_S, explained
from turnscope.store.read import models
from turnscope.store.read.conditions import has_part, in_list, label_conditions, period_conditions
from turnscope.store.read.filters import USER_ATTRIBUTES, Filters
from turnscope.store.read.models import SESSION, table
from turnscope.store.read.search import TextSearch
from turnscope.store.store import Store

if TYPE_CHECKING:
    from turnscope.redaction import Redactor

MAX_SEARCH_CHARS = 1_000
# Past this many, passing a filter's keys to each query costs more than testing its rows.
MOST_KEYS = 20_000
_STEPS_BETWEEN_CHECKS = 500_000  # of SQLite's virtual machine

Found = TypeVar("Found")


class Reader:
    """Runs queries on a store, from any thread. A store that is not there reads as empty.

    It brings nothing up to date: `api.reports` does. A long query stops once `is_cancelled`.
    """

    def __init__(
        self,
        path: Path | str,
        settings: Settings | None = None,
        is_cancelled: Callable[[], bool] | None = None,
    ) -> None:
        self.path = Path(path)
        self._is_cancelled = is_cancelled
        self._real = self.store = Store(path, settings)
        self._scratch = ExitStack()  # holds the copy, or the empty store
        self._copied_from: object = None  # the state of the real files when they were copied
        self.file: object = None  # differs for each file that is read
        self._redactor: Redactor | None = None
        self._found: dict[object, tuple[object, object]] = {}
        self._open = threading.local()  # each thread's `snapshot`
        self._engine = sqlmodel.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            pool_use_lifo=True,  # the connection used last has the most pages cached
        )
        self._choose_store()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close every connection, and delete a copy."""
        self.disconnect()
        self._real.close()
        self.drop_copy()

    def disconnect(self) -> None:
        """Close the idle connections. The next query opens another."""
        self._engine.dispose()
        self.store.database.close()

    @property
    def is_copy(self) -> bool:
        """Whether a copy is read in place of the store."""
        return self._copied_from is not None

    def follow_file(self) -> None:
        """Read whatever is at the path now: the store may have been made, replaced or deleted."""
        self._choose_store()
        self.changes()  # which opens the file, and upgrades it if need be
        if (file := (self.store.path, self.store.database.files)) != self.file:
            self._engine.dispose()  # or open connections would go on reading the old file
            self.file, self._found, self._redactor = file, {}, None

    def switch_to_copy(self) -> None:
        """Read a temporary copy from now on, for a store that cannot be written."""
        state = self._state_on_disk()
        self.store = self._scratch.enter_context(self._real.copy_to(self._scratch_path()))
        self._copied_from = state
        self.follow_file()

    def drop_copy(self) -> None:
        """Go back to the store itself. Call `follow_file` before the next query."""
        self.store, self._copied_from = self._real, None
        self._scratch.close()

    def drop_stale_copy(self) -> None:
        """Do `drop_copy` if the store has been written since it was copied."""
        if self.is_copy and self._copied_from != self._state_on_disk():
            self.drop_copy()

    def _choose_store(self) -> None:
        if self.is_copy:
            return
        with explained(self.path):
            exists = self.path.exists()
        if exists:
            self.store = self._real
        elif self.store is self._real:
            # Looking must not leave a store behind at a mistyped path.
            self.store = self._scratch.enter_context(Store(self._scratch_path()))

    def _scratch_path(self) -> Path:
        with explained(self.path):
            folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="turnscope-"))
        return Path(folder) / self.path.name

    def _state_on_disk(self) -> object:
        state = []
        for file in (self._real.path, Path(f"{self._real.path}-wal")):
            with suppress(OSError):
                stat = file.stat()
                state.append((stat.st_ino, stat.st_size, stat.st_mtime_ns))
        return state

    def reads_the_same_store(self, other: "Reader") -> bool:
        """Whether the two were opened on one file."""
        return self._real.path == other._real.path

    def changes(self) -> int:
        """A number that grows whenever a report could change."""
        with self.store.database.reading() as db:
            return counters.read(db, counters.CHANGES)

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection on which every query sees one state. Within it, `rows` sees that too."""
        if outer := getattr(self._open, "connection", None):
            yield outer
            return
        with explained(self.path):
            try:
                with self._engine.connect() as db:
                    db.exec_driver_sql("BEGIN")
                    self._open.connection = db
                    yield db
            except DBAPIError as error:
                raise error.orig or error from None
            finally:
                self._open.connection = None

    def rows(self, query: Executable) -> Sequence[Any]:
        """Run one query."""
        with self.snapshot() as db:
            return db.execute(query).all()

    def as_stored(self, label: str | None) -> str | None:
        """A label as the store has it, so that an email address still finds its marker."""
        redactor = self._its_redactor() if label else None
        return redactor.text(label) if label and redactor else label

    def attribute_as_stored(self, name: str, value: str) -> list[str]:
        """Each form in which the store can have this value of an attribute."""
        redactor = self._its_redactor()
        return redactor.spellings(name, value) if redactor else [value]

    def _its_redactor(self) -> "Redactor | None":
        from turnscope.redaction import Redactor, key_path, load_key  # slow to load

        if self._redactor is None and key_path(self.path).exists():
            self._redactor = Redactor(load_key(self.path), self._real.settings)
        return self._redactor

    def conditions(self, filters: Filters) -> list[ColumnElement[bool]]:
        """The filters as conditions on the `session` table."""
        session = SESSION.c
        found = label_conditions(filters, SESSION) + period_conditions(filters)
        if filters.conversation_id is not None:
            found.append(session.conversation_id == self.as_stored(filters.conversation_id))
        if filters.tool:
            found.append(has_part(models.ToolUse, tool=filters.tool))
        if not filters.has_period:  # whose index beats any scan
            for find, value in ((_few_callers, filters.tool), (_few_with_finding, filters.finding)):
                if value and (few := self._remembered(find, value)) is not None:
                    found.append(in_list(session.key, few))
        if filters.failing_tool:
            use = table(models.ToolUse).alias().c
            erred = (use.tool == filters.failing_tool, use.errors > sqlmodel.literal_column("0"))
            found.append(session.key.in_(select(use.session_key).where(*erred)))
        if filters.document:
            retrieved = table(models.DocumentUseRow).alias().c
            is_it = retrieved.document.in_([filters.document, self.as_stored(filters.document)])
            found.append(session.key.in_(select(retrieved.session_key).where(is_it)))
        wanted: list[tuple[Sequence[str], str]] = [([name], it) for name, it in filters.attributes]
        if filters.user:
            wanted.append((USER_ATTRIBUTES, filters.user))
        for names, value in wanted:
            held = table(models.SessionAttribute).alias().c
            forms = [form for name in names for form in self.attribute_as_stored(name, value)]
            keys = select(held.session_key).where(held.name.in_(names), held.value.in_(forms))
            found.append(session.key.in_(keys))
        if filters.search:
            with self.snapshot() as db:
                found.append(in_list(session.key, self.search(filters.search).all_keys(db)))
        return found

    def search(self, phrase: str) -> TextSearch:
        """The search for a phrase as a user typed it, which serves until the store changes."""
        if len(phrase) > MAX_SEARCH_CHARS:
            raise InputError(f"a search may be at most {MAX_SEARCH_CHARS:,} characters long")
        return self._remembered(TextSearch, self.as_stored(phrase) or phrase)

    def _remembered(self, find: Callable[[Connection, str], Found], value: str) -> Found:
        """Do a filter's slow part once for all the pages and counts of one state of the store."""
        counter = table(models.Counter).c
        with self.snapshot() as db:
            asked = value, db.scalar(select(counter.value).where(counter.name == counters.CHANGES))
            latest = self._found.get(find)
            if latest is None or latest[0] != asked:
                latest = self._found[find] = asked, find(db, value)
        return cast(Found, latest[1])

    def _connect(self) -> sqlite3.Connection:
        self.changes()  # which makes an empty store's file, and upgrades an old one
        db = sqlite3.connect(
            self.store.path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
        db.executescript("PRAGMA query_only = ON; PRAGMA cache_size = -40000;")
        db.set_progress_handler(self._is_cancelled, _STEPS_BETWEEN_CHECKS)
        return db


def _few_callers(db: Connection, tool: str) -> Sequence[int] | None:
    calls = table(models.ToolUse).c
    return _if_few(db, select(calls.session_key).where(calls.tool == tool).distinct())


def _few_with_finding(db: Connection, kind: str) -> Sequence[int] | None:
    has_it = label_conditions(Filters(finding=kind), SESSION)
    return _if_few(db, select(SESSION.c.key).where(*has_it))


def _if_few(db: Connection, query: Select[Any]) -> Sequence[int] | None:
    keys = db.scalars(query.limit(MOST_KEYS)).all()
    return keys if len(keys) < MOST_KEYS else None
