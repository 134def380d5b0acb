"""The connection to a store's file, and its transactions."""

import errno
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from turnscope.background import ReentrantLock, sleep
from turnscope.errors import StoreBusyError, StoreError
from turnscope.store.file_hold import FileHold
from turnscope.store.locks import try_lock
from turnscope.store.migrations import check_sqlite, format_of, latest_format, migrate
from turnscope.store.wal_pairing import Inodes, WalPairing

LOCK_TIMEOUT_S = 20.0
BUSY_TIMEOUT_S = 2.0
# SQLite itself waits only this long for another process, since we hold the guard meanwhile.
_BRIEF_WAIT_S = 0.02
# A file that was written from outside this recently may be half copied.
_COPYING_S = 0.5

# SQL for a list of values passed as one parameter, which `listed` makes.
LIST = "(SELECT value FROM json_each(?))"

_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_NO_ACCESS = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}
_UNWRITABLE = {errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT}


class StoreUnwritableError(StoreError):
    """The store is read-only, or its disk is full. A copy of it may still be read."""


def listed(values: Iterable[object]) -> str:
    """Encode values for the `LIST` placeholder."""
    return msgspec.json.encode(list(values)).decode()


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Raise what SQLite or the system refuses as a StoreError that names the file."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise StoreBusyError(f"another program has locked the store {path}") from error
        message = f"the store {path} cannot be used: {error}"
        if code in _NO_ROOM:
            raise StoreUnwritableError(f"{message}; check the disk's free space") from error
        if code in _NO_ACCESS or getattr(error, "errno", None) in _UNWRITABLE:
            raise StoreUnwritableError(message) from error
        raise StoreError(message) from error


class Database:
    """One connection, opened on demand and shared by threads in turn.

    Every write and checkpoint, in every process, happens under one file lock. That rules out
    the WAL-reset bug of SQLite 3.7.0 to 3.51.2, which needs a write during another connection's
    checkpoint. `guard` is never held while waiting for another process, so a fork can take it.
    """

    def __init__(self, path: Path) -> None:
        # Resolved, so that two names for one file share one lock.
        self.path = path.resolve()
        self.guard = ReentrantLock()
        self.files = 0  # how many different files have been opened at this path
        # If set, give up on a holder of the lock that has written nothing for this long.
        self.patience_s: float | None = None
        self.gives_up: Callable[[], bool] = lambda: False  # asked while another holds the lock
        self._lock_path = Path(f"{self.path}.lock")
        self._wal_path = Path(f"{self.path}-wal")
        self._pairing = WalPairing(self.path)
        self._open: tuple[sqlite3.Connection, FileHold] | None = None
        self._inodes = Inodes(None, None, None)  # of the files that were opened last
        self._checked_stamp: tuple[int, int] | None = None
        self._stuck_at: object = None  # the state of the files when patience last ran out

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view, which blocks no writer."""
        with explained(self.path):
            for _ in self._tries():
                with self.guard, ExitStack() as stack:
                    db = None
                    with _unless_busy():
                        db = self._begun(stack, self._ready() or self._prepared(), "BEGIN")
                    if db:
                        yield db
                        return

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is committed whole when the block ends, or not at all."""
        with self.locked("BEGIN IMMEDIATE") as db:
            yield db

    @contextmanager
    def locked(self, begin: str | None = None) -> Iterator[sqlite3.Connection]:
        """The write lock, with no transaction open unless `begin` starts one."""
        with explained(self.path):
            for _ in self._tries():
                with self.guard, ExitStack() as lock, ExitStack() as transaction:
                    db = None
                    if self._take_lock(lock):
                        with _unless_busy():
                            db = self._begun(transaction, self._ready() or self._mended(), begin)
                    if db:
                        yield db
                        transaction.close()
                        self._after_write()
                        return

    def empty_wal(self, wait_s: float = BUSY_TIMEOUT_S) -> bool:
        """Move the WAL, which still holds deleted text, into the file. False if a reader stays."""
        deadline = time.monotonic() + wait_s
        while True:
            with self.locked() as db:
                is_busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not is_busy or time.monotonic() >= deadline:
                return not is_busy
            sleep(_BRIEF_WAIT_S)

    def check_writable(self) -> None:
        """Raise what a write would raise, and write nothing."""
        with self.writing():
            pass

    def copy_to(self, target: Path) -> None:
        """Copy the file between two writes. Unlike SQLite, this needs only to read it."""
        with explained(self.path):
            for _ in self._tries():
                with ExitStack() as lock:
                    if not self._lock_path.exists() or self._take_lock(lock):
                        self._copy_files(target)
                        return
                # The holder of the lock may be frozen for good, and then it writes nothing.
                if (state := self._state()) == self._stuck_at:
                    self._copy_files(target)
                    if self._state() == state:
                        return

    def _copy_files(self, target: Path) -> None:
        hold = FileHold.of(self.path)
        try:
            Path(f"{target}-wal").unlink(missing_ok=True)
            # The WAL first, since the last connection to close moves it into the file.
            if not self._pairing.is_mismatched(hold):
                with suppress(FileNotFoundError):
                    shutil.copyfile(self._wal_path, f"{target}-wal")
            shutil.copyfile(self.path, target)
        finally:
            hold.release()

    def _state(self) -> object:
        return _stamp(self.path), _stamp(self._wal_path)

    def close(self) -> None:
        """Close the connection. The next use opens another."""
        with self.guard:
            if self._open is None:
                return
            (db, hold), self._open = self._open, None
            is_ours = False
            try:
                with suppress(OSError, sqlite3.Error):
                    is_ours = self._is_in_place(hold)
                    if not is_ours and self._has_lost_its_wal():
                        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            finally:
                hold.release(db, keep_wal=not is_ours)

    def _tries(self) -> Iterator[None]:
        """Pace the tries for the store, and raise once they have taken too long."""
        started = changed_at = time.monotonic()
        state = None
        while time.monotonic() < started + LOCK_TIMEOUT_S:
            yield
            if self.gives_up():
                break
            sleep(0.003)
            if self.patience_s is None:
                continue
            if state != (now := self._state()):
                state, changed_at = now, time.monotonic()
            # One that we have already waited for gets only a moment more.
            patience_s = _BRIEF_WAIT_S if state == self._stuck_at else self.patience_s
            if time.monotonic() > changed_at + patience_s:
                self._stuck_at = state
                break
        raise StoreBusyError(f"another process has locked the store {self.path}, and holds on")

    def _take_lock(self, stack: ExitStack) -> bool:
        if not self._lock_path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if lock := try_lock(self._lock_path):
            stack.enter_context(lock)
        return lock is not None

    def _is_in_place(self, hold: FileHold) -> bool:
        """Whether the open files are still the store's. If not, a write would be lost or harm."""
        if self._pairing.inodes() != self._inodes:
            return False
        if (stamp := _stamp(self.path)) != self._checked_stamp:
            if self._pairing.was_overwritten(hold):
                return False
            self._checked_stamp = stamp
        return True

    def _has_lost_its_wal(self) -> bool:
        """Whether the file was moved away or its WAL deleted, so that only we can join the two."""
        if self._pairing.inodes().database != self._inodes.database:
            return True
        has_new_wal = self._wal_path.exists() and self._wal_path.stat().st_size > 0
        return not has_new_wal and _stamp(self.path) == self._checked_stamp

    def _after_write(self) -> None:
        if self._open is None or self._pairing.inodes() != self._inodes:
            raise StoreBusyError(f"the store {self.path} was replaced during a write")
        self._pairing.note(self._open[1], self._inodes)

    def _ready(self) -> sqlite3.Connection | None:
        """The connection, unless the file is still to be made, mended or upgraded."""
        if self._open:
            db, hold = self._open
            if db.in_transaction or self._is_in_place(hold):
                return db
            self.close()
        check_sqlite()
        if not self.path.exists():
            return None
        with ExitStack() as unless_ready:
            hold, stamp = FileHold.of(self.path), _stamp(self.path)
            unless_ready.callback(hold.release)
            if self._pairing.is_mismatched(hold):
                return None
            db = unless_ready.enter_context(closing(self._connect()))
            if format_of(db, self.path) != latest_format():
                return None
            if db.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                return None
            hold.lock()
            inodes = self._pairing.inodes()
            if inodes.database != hold.inode:  # replaced just now
                return None
            unless_ready.pop_all()
        if inodes.database != self._inodes.database:
            self.files += 1
        self._open, self._inodes, self._checked_stamp = (db, hold), inodes, stamp
        return db

    def _prepared(self) -> sqlite3.Connection | None:
        """For a reader: make the file ready, if the write lock is free."""
        with ExitStack() as lock:
            return (self._ready() or self._mended()) if self._take_lock(lock) else None

    def _mended(self) -> sqlite3.Connection | None:
        """Make, mend or upgrade the file. Hold the write lock. None if it is too soon."""
        if not self.path.exists():
            self._pairing.clear()
            self.path.touch(mode=0o600)
        hold = FileHold.of(self.path)
        try:
            is_recent = 0 <= time.time() - self.path.stat().st_mtime < _COPYING_S
            if is_recent and self._pairing.was_overwritten(hold):
                return None
            self._pairing.mend(hold)
            with closing(self._connect()) as db:
                migrate(db, self.path)
        finally:
            hold.release()
        return self._ready()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self.path,
            timeout=_BRIEF_WAIT_S,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        try:
            db.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
                "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -2000;"
                "PRAGMA journal_size_limit = 4194304;"
            )
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _begun(
        self, stack: ExitStack, db: sqlite3.Connection | None, begin: str | None
    ) -> sqlite3.Connection | None:
        """`db`, in a transaction that ends with `stack`. A read inside one joins it."""
        if db and begin and not db.in_transaction:
            stack.enter_context(self._transaction(db, begin))
        return db

    @contextmanager
    def _transaction(self, db: sqlite3.Connection, begin: str) -> Iterator[None]:
        db.execute(begin)
        try:
            # A newer release may have upgraded the file since it was opened.
            if db.execute("PRAGMA user_version").fetchone()[0] != latest_format():
                format_of(db, self.path)
            yield
            db.commit()
        finally:
            db.rollback()


@contextmanager
def _unless_busy() -> Iterator[None]:
    """Leave the block if another program holds SQLite's own lock. The caller tries again."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise


def _stamp(path: Path) -> tuple[int, int] | None:
    """What changes when a file is written."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ctime_ns, status.st_size
