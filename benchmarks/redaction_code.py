"""Lists the masks in a random sample of source files and command output, to be labelled.

    python -m benchmarks.redaction_code PART FOLDER...

Each folder gives equally many files. A file's name decides its part, so the parts never overlap,
even where two folders hold the same package: mend the rules from some, and score another once.
"""

import random
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from benchmarks.redaction_masked import masked
from turnscope.records import Recording, Session, ToolSpan
from turnscope.redaction import Redactor
from turnscope.settings import Settings

PARTS = 4
FILES_OF_A_FOLDER = 1500
READ_CHARS = 12_000  # about what a coding agent's tool returns at once
VALUES_OF_A_FILE = 3  # so that one list of authors or addresses does not decide the score

_TEXT = re.compile(
    r"\.(?:py|go|js|ts|rs|java|pm|c|h|sh|md|rst|txt|json|ya?ml|toml|cfg|ini|lock|sum|diff|log)$"
)
_LEFT_OUT = re.compile(r"(?i)fuzz|crash|secur|crypt|vuln|exploit|testdata|turnscope")


def sample(folder: Path, part: int) -> list[Path]:
    """Files of that part, no two with the same name in a folder of the same name."""
    paths = {
        path.parts[-2:]: path
        for path in sorted(folder.rglob("*"))
        if _TEXT.search(path.name) and not _LEFT_OUT.search(str(path))
        if zlib.crc32("/".join(path.parts[-2:]).encode()) % PARTS == part
    }
    files = [path for path in paths.values() if path.is_file()]
    return random.Random(0).sample(files, min(len(files), FILES_OF_A_FOLDER))


def masks_in(text: str, redactor: Redactor) -> Iterator[tuple[str, str]]:
    """The first distinct masks of a tool's result, each in its context."""
    span = ToolSpan("1", "read", result=text)
    redactor.scope({}).recording(Recording(Session("1", "1", "coder"), [span]))
    contexts: dict[str, str] = {}
    for marker, context in masked(text, span.result):
        contexts.setdefault(marker, context)
    yield from list(contexts.items())[:VALUES_OF_A_FILE]


def main() -> None:
    part, *folders = sys.argv[1:]
    redactor = Redactor(b"benchmark", Settings())
    seen: set[str] = set()
    files = 0
    for folder in folders:
        for path in sample(Path(folder), int(part)):
            files += 1
            text = path.read_text(errors="replace")[:READ_CHARS]
            for marker, context in masks_in(text, redactor):
                if marker not in seen:  # a licence's address counts once
                    seen.add(marker)
                    print(f"{path.name} {marker} {context!r}")
    print(f"{len(seen)} distinct values in {files:,} files")


if __name__ == "__main__":
    main()
