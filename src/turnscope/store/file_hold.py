"""Keeps a store marked as in use, whatever else the process does with its files.

SQLite marks it with POSIX locks, and a process loses those as soon as it closes any descriptor of
the file, as an agent's own `grep` tool does. The next program to open the store would then reset
its shared memory and delete its WAL under us. So we take the same two locks again, as Linux's
open file description locks, which only their own descriptor can drop.
"""

import os
import sqlite3
import struct
import sys
from contextlib import suppress
from io import FileIO
from pathlib import Path

from turnscope.background import ReentrantLock

# As (start, length). See "The Lock-Byte Page" and "WAL Locks" in SQLite's file format.
_DATABASE_IN_USE = (2**30 + 2, 510)
_SHARED_MEMORY_IN_USE = (128, 1)

_holds: dict[tuple[int, int], "FileHold"] = {}
_guard = ReentrantLock()


class FileHold:
    """One for each store in a process: closing a second would drop SQLite's own locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = FileIO(path)
        self._shared_memory: FileIO | None = None
        self._users = 0
        status = os.fstat(self._file.fileno())
        self._key = (status.st_dev, status.st_ino)
        self.inode = status.st_ino

    @staticmethod
    def of(path: Path) -> "FileHold":
        """The hold on the file that is now at `path`. Call `release` once for each."""
        with _guard:
            status = path.stat()
            hold = _holds.get((status.st_dev, status.st_ino)) or FileHold(path)
            _holds[hold._key] = hold
            hold._users += 1
            return hold

    def read(self, size: int) -> bytes:
        """The start of the file as it is on disk, without what its WAL adds."""
        with _guard:
            self._file.seek(0)
            return self._file.read(size)

    def lock(self) -> None:
        """Take the locks, once a connection has opened the WAL."""
        path = Path(f"{self._path}-shm")
        with _guard:
            if self._shared_memory and os.fstat(self._shared_memory.fileno()).st_nlink == 0:
                self._shared_memory.close()
                self._shared_memory = None
            self._shared_memory = self._shared_memory or FileIO(path)
            _set_lock(self._file, _DATABASE_IN_USE, held=True)
            _set_lock(self._shared_memory, _SHARED_MEMORY_IN_USE, held=True)

    def release(self, db: sqlite3.Connection | None = None, keep_wal: bool = False) -> None:
        """Give up one use of the hold, and close the connection that it was for.

        The last connection of all moves the WAL into the file as it closes, unless `keep_wal`.
        """
        with _guard:
            self._users -= 1
            if self._users == 0 and not keep_wal:
                _set_lock(self._file, _DATABASE_IN_USE, held=False)
                if self._shared_memory:  # by which newer SQLite also tells if it is the last
                    _set_lock(self._shared_memory, _SHARED_MEMORY_IN_USE, held=False)
            if db:
                db.close()
            if self._users == 0:
                _holds.pop(self._key, None)
                self._file.close()
                if self._shared_memory:
                    self._shared_memory.close()


def _set_lock(file: FileIO, span: tuple[int, int], held: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        kind = fcntl.F_RDLCK if held else fcntl.F_UNLCK
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, *span, 0)
        with suppress(OSError):  # some sandboxes lack these locks, and SQLite's own still hold
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, request)


def _forget_in_child() -> None:
    global _guard
    _guard = ReentrantLock()
    _holds.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
