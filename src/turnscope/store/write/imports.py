"""Writes imported runs, each in place of what an earlier import stored of it."""

from collections.abc import Sequence
from typing import NamedTuple

from turnscope.records import Recording
from turnscope.store.store import Store
from turnscope.store.write import thinning
from turnscope.store.write.session_rows import EncodedBatch, known_keys


class ImportMark(NamedTuple):
    """What a session was made from."""

    session_id: str
    lineage: str  # the run's name, then a hash of each message: it gets longer as the run grows
    version: str  # of all else that was read

    def is_same_run(self, other: "ImportMark") -> bool:
        """Whether one is the other, or its beginning."""
        return self.lineage.startswith(other.lineage) or other.lineage.startswith(self.lineage)


# No stored lineage begins another, so only the two nearest can be of the same run.
_NEAREST = [
    "SELECT id, lineage, import_mark.version FROM import_mark JOIN session ON key = session_key"
    f" WHERE lineage {side} ? ORDER BY lineage {order} LIMIT 1"
    for side, order in (("<=", "DESC"), (">", "ASC"))
]


def stored_marks(store: Store, marks: Sequence[ImportMark]) -> list[ImportMark | None]:
    """For each run, the mark that it is stored under, if it is."""
    found = []
    with store.database.reading() as db:
        for mark in marks:
            rows = [row for query in _NEAREST for row in db.execute(query, (mark.lineage,))]
            found.append(next(filter(mark.is_same_run, map(ImportMark._make, rows)), None))
    return found


def commit(
    store: Store, recordings: Sequence[Recording], changed: Sequence[ImportMark], has_rules: bool
) -> EncodedBatch:
    """Store the recordings in one transaction. Those `changed` replace any with their ids."""
    batch = EncodedBatch(recordings)
    with store.database.writing() as db:
        if outdated := known_keys(db, [mark.session_id for mark in changed]):
            thinning.remove(db, list(outdated.values()), keep_feedback=True)
        store.write_batch(db, batch, has_rules)
        db.executemany(
            "INSERT INTO import_mark SELECT key, :lineage, :version"
            " FROM session WHERE id = :session_id",
            [mark._asdict() for mark in changed],
        )
    return batch
