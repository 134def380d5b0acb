"""Does clustering and indexing in a child process: in a thread they would hold up an interface."""

import asyncio
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from turnscope.errors import StoreError, TurnscopeError


class Grouper:
    """Starts the child when there is first work for it, and keeps it for the next time."""

    def __init__(self) -> None:
        self._child: asyncio.subprocess.Process | None = None

    async def assign_modes(self, path: Path) -> None:
        """Return once the store's new failures have their modes, or raise StoreError."""
        if self._child is None:
            # With -P, a file in the user's folder cannot stand in for a module.
            self._child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, path),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._child.stdin and self._child.stdout
        self._child.stdin.write(b"\n")
        answer = await self._child.stdout.readline()
        if not answer:
            await self.close()
            raise StoreError("failures could not be grouped; `turnscope failures` says why")
        if answer.strip():
            raise StoreError(answer.decode().strip())

    async def close(self) -> None:
        """End the child. What it writes is transactions, so it may be cut short."""
        child, self._child = self._child, None
        if child:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate(b"")


def _serve(path: str) -> None:
    """Answer each line of input with an empty line, or with what went wrong."""
    from turnscope.clustering import assign_modes
    from turnscope.store import Store
    from turnscope.store.read import indexing

    with Store(path) as store:
        for _ in sys.stdin:
            problem = ""
            try:
                assign_modes(store)
                if indexing.is_behind(store):
                    with suppress(StoreError):  # reports are right without it
                        indexing.update(store)
            except TurnscopeError as error:
                problem = " ".join(str(error).split())
            sys.stdout.buffer.write(f"{problem}\n".encode(errors="replace"))
            sys.stdout.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
