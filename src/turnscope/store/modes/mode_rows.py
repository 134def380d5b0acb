"""What clustering reads and writes. It runs before every report, so it needs only the driver."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_digest

from turnscope.records.deviations import CLEAR_WEIGHT, Deviation
from turnscope.store import counters
from turnscope.store.database import LIST, listed
from turnscope.store.modes.comparisons import decode_deviations
from turnscope.store.store import Store
from turnscope.store.summary import NEGATIVE_FEEDBACK

PATTERN = "pattern"
UNEXPLAINED = "unexplained"
DOCUMENT = "document"
QUIET_KINDS = (PATTERN, UNEXPLAINED, DOCUMENT)  # of the modes whose sessions have no root cause

_MIN_SESSIONS = 6  # of each kind, below which no contrast could beat chance
# Every search for patterns is one more chance of a false one, and takes time, so it waits for news.
_REFIT_CHANGE = 0.1

# Worded as the partial indexes are, so that SQLite uses them.
_UNASSIGNED = "mode_id IS NULL AND outcome IN ('failed', 'recovered')"
_QUIET = f"fingerprint = '{NEGATIVE_FEEDBACK}'"
_FINGERPRINT = "coalesce(fingerprint, cause_kind, outcome)"

Rule = tuple[tuple[str, ...], ...]  # a deviation's kind, words and tools, and its trait


class Pattern(Struct):
    """A rule that an agent's quiet failures follow, and how far it is borne out.

    The counts are of that agent's quiet failures and of its sessions that did not fail.
    """

    agent: str
    rule: Rule
    description: str
    tools: list[str]
    matching: int
    matching_failed: int
    others: int
    others_failed: int
    estimated: bool  # the counts were scaled up from a sample
    tentative: bool  # it helps to explain the failures, but is not beyond chance by itself
    holds: bool  # false once later sessions stop bearing it out

    @property
    def failure_rate(self) -> float | None:
        """The share of matching sessions that failed."""
        return self.matching_failed / self.matching if self.matching else None

    @property
    def failure_rate_otherwise(self) -> float | None:
        """The share of the agent's other sessions that failed."""
        return self.others_failed / self.others if self.others else None


class Notes(NamedTuple):
    """What a session did, and how it clearly differs from its healthy neighbours."""

    key: int
    features: str
    deviations: list[Deviation]


class Counts(NamedTuple):
    """An agent's quiet failures, and its sessions that did not fail."""

    quiet: int
    healthy: int


class Fit(NamedTuple):
    """An agent's counts at the last search for patterns, and its quiet failures since."""

    quiet: int = 0
    healthy: int = 0
    placed_since: int = 0


class QuietAgent(NamedTuple):
    """An agent that has quiet failures, and what is to be done about them."""

    name: str
    counts: Counts
    waiting: int  # quiet failures that have no mode
    last_fit: Fit
    fit_is_due: bool


decode_pattern = msgspec.json.Decoder(Pattern).decode


def key_of(*parts: str) -> int:
    """The hash under which a fingerprint, signature or rule is remembered without its text."""
    return int.from_bytes(xxh3_64_digest("\0".join(parts).encode()), signed=True)


def unassigned(db: sqlite3.Connection) -> dict[str, list[int]]:
    """The keys of the failures with a cause but no mode yet, by fingerprint, oldest first."""
    found: dict[str, list[int]] = {}
    for key, fingerprint in db.execute(
        f"SELECT key, {_FINGERPRINT} FROM session INDEXED BY session_unassigned WHERE {_UNASSIGNED}"
    ):
        if fingerprint != NEGATIVE_FEEDBACK:
            found.setdefault(fingerprint, []).append(key)
    return found


def modes_of(db: sqlite3.Connection, keys: Iterable[int]) -> dict[int, int]:
    """The mode that each known key leads to, merges followed."""
    query = (
        "SELECT hash, ifnull(merged_into, id) FROM mode_key JOIN mode ON id = mode_id"
        f" WHERE hash IN {LIST}"
    )
    return dict(db.execute(query, (listed(keys),)))


def samples(
    db: sqlite3.Connection, per_mode: int, mode_ids: Iterable[int] | None = None
) -> dict[int, list[str]]:
    """A few fingerprints of these modes, or else of the 5,000 newest that have a cause."""
    if mode_ids is None:
        newest = (
            "SELECT id FROM mode WHERE merged_into IS NULL AND kind NOT IN (?, ?, ?)"
            " ORDER BY id DESC LIMIT 5000"
        )
        mode_ids = [mode_id for (mode_id,) in db.execute(newest, QUIET_KINDS)]
    query = (
        f"SELECT DISTINCT said FROM (SELECT {_FINGERPRINT} AS said FROM session"
        " WHERE mode_id = ? LIMIT 500) WHERE said != ? LIMIT ?"
    )
    return {
        mode_id: [said for (said,) in db.execute(query, (mode_id, NEGATIVE_FEEDBACK, per_mode))]
        for mode_id in sorted(mode_ids)
    }


def untitled(db: sqlite3.Connection) -> list[int]:
    """The modes whose title went with a session, and that have others to make one from."""
    query = (
        "SELECT id FROM mode WHERE title IS NULL AND merged_into IS NULL AND kind NOT IN (?, ?, ?)"
        " AND EXISTS (SELECT 1 FROM session WHERE mode_id = mode.id)"
    )
    return [mode_id for (mode_id,) in db.execute(query, QUIET_KINDS)]


def titles(db: sqlite3.Connection, mode_ids: Iterable[int]) -> dict[int, str]:
    """The titles that these modes were given, leaving out users' names."""
    query = f"SELECT id, title FROM mode WHERE title IS NOT NULL AND id IN {LIST}"
    return dict(db.execute(query, (listed(mode_ids),)))


def set_titles(db: sqlite3.Connection, titles: Mapping[int, str]) -> None:
    """Title those of the modes that have a session."""
    db.executemany(
        "UPDATE mode SET title = :title WHERE id = :id"
        " AND EXISTS (SELECT 1 FROM session WHERE mode_id = :id)",
        [{"id": mode_id, "title": title} for mode_id, title in titles.items()],
    )
    changed(db)


def create(db: sqlite3.Connection, kind: str) -> int:
    """Make a mode, and return its id."""
    return int(db.execute("INSERT INTO mode (kind) VALUES (?)", (kind,)).lastrowid or 0)


def current(db: sqlite3.Connection, mode_id: int) -> int | None:
    """The mode that an id stands for now; None if there never was one."""
    row = db.execute("SELECT ifnull(merged_into, id) FROM mode WHERE id = ?", (mode_id,)).fetchone()
    return int(row[0]) if row else None


def remember(db: sqlite3.Connection, keys: Iterable[tuple[int, int]]) -> None:
    """Tie each key to a mode for good. One that is tied already stays so."""
    db.executemany("INSERT OR IGNORE INTO mode_key VALUES (?, ?)", keys)


def mode_for(db: sqlite3.Connection, key: int, kind: str) -> int:
    """The mode that was made for a key, merged or not, making it if there is none."""
    if row := db.execute("SELECT mode_id FROM mode_key WHERE hash = ?", (key,)).fetchone():
        return int(row[0])
    mode_id = create(db, kind)
    remember(db, [(key, mode_id)])
    return mode_id


def assign(db: sqlite3.Connection, placed: Iterable[tuple[int, int, str]]) -> None:
    """Put sessions in modes: (key, mode, fingerprint), unless they have changed meanwhile."""
    db.executemany(
        f"UPDATE session SET mode_id = ? WHERE key = ? AND {_UNASSIGNED} AND {_FINGERPRINT} = ?",
        [(mode_id, key, fingerprint) for key, mode_id, fingerprint in sorted(placed)],
    )
    changed(db)


def changed(db: sqlite3.Connection) -> None:
    """Let live views know that the modes are not as they were."""
    counters.advance(db, counters.CHANGES, 1)


def quiet_agents(db: sqlite3.Connection) -> list[QuietAgent]:
    """The agents that have quiet failures."""
    quiet = db.execute(
        "SELECT agent, count(*), count(*) - count(mode_id) FROM session INDEXED BY session_quiet"
        f" WHERE {_QUIET} GROUP BY agent"
    ).fetchall()
    healthy = (
        "SELECT total(sessions) FROM session_rollup"
        " WHERE agent = ? AND outcome IN ('ok', 'recovered')"
    )
    agents = []
    for agent, count, waiting in quiet:
        counts = Counts(count, int(db.execute(healthy, (agent,)).fetchone()[0]))
        then = last_fit(db, agent)
        due = min(counts) >= _MIN_SESSIONS and (
            max(then.placed_since + waiting, then.quiet - count) > _REFIT_CHANGE * then.quiet
            or abs(counts.healthy - then.healthy) > _REFIT_CHANGE * then.healthy
        )
        agents.append(QuietAgent(agent, counts, waiting, then, due))
    return agents


def has_unassigned(store: Store) -> bool:
    """Whether `assign_modes` has anything to do."""
    waiting = f"SELECT 1 FROM session INDEXED BY session_unassigned WHERE {_UNASSIGNED} LIMIT 1"
    with store.database.reading() as db:
        if db.execute(waiting).fetchone() or untitled(db):
            return True
        return any(agent.fit_is_due for agent in quiet_agents(db))


def last_fit(db: sqlite3.Connection, agent: str) -> Fit:
    """How things stood when patterns were last looked for."""
    query = "SELECT quiet, healthy, placed_since FROM mode_fit WHERE agent_hash = ?"
    return Fit(*db.execute(query, (key_of(agent),)).fetchone() or ())


def note_fit(db: sqlite3.Connection, agent: str, counts: Counts) -> None:
    """Record that patterns have been looked for."""
    db.execute("INSERT OR REPLACE INTO mode_fit VALUES (?, ?, ?, 0)", (key_of(agent), *counts))


def note_placed(db: sqlite3.Connection, agent: str, sessions: int) -> None:
    """Record that quiet failures were placed by the patterns of the last fit."""
    query = "UPDATE mode_fit SET placed_since = placed_since + ? WHERE agent_hash = ?"
    db.execute(query, (sessions, key_of(agent)))


def sampled_notes(db: sqlite3.Connection, agent: str, failed: bool, share: float) -> list[Notes]:
    """About this share of an agent's quiet failures, or of its sessions that did not fail."""
    which = _QUIET if failed else "outcome IN ('ok', 'recovered')"
    # A multiplicative hash of the key, since every nth session could be one scheduled job.
    sampled = "key % 2147483647 * 2654435761 % 4294967296 < ? * 4294967296"
    return _notes(db, f"agent = ? AND {which} AND {sampled}", agent, share)


def quiet_notes(db: sqlite3.Connection, agent: str, mode_id: int | None) -> list[Notes]:
    """An agent's quiet failures that are in this mode, or in none."""
    return _notes(db, f"agent = ? AND {_QUIET} AND mode_id IS ?", agent, mode_id)


def _notes(db: sqlite3.Connection, condition: str, *values: object) -> list[Notes]:
    query = (
        "SELECT key, features, deviations FROM session"
        " JOIN session_note AS note ON note.session_key = key"
        f" LEFT JOIN comparison ON comparison.session_key = key WHERE {condition}"
    )
    return sorted(
        Notes(key, features, [it for it in decode_deviations(stored) if it.weight > CLEAR_WEIGHT])
        for key, features, stored in db.execute(query, values)
    )


def place_quiet(db: sqlite3.Connection, keys: Sequence[int], mode_id: int) -> None:
    """Put in a mode those of these quiet failures that no pattern has yet."""
    db.execute(
        f"UPDATE session SET mode_id = ? WHERE key IN {LIST} AND +{_QUIET}"
        " AND (mode_id IS NULL OR (SELECT kind FROM mode WHERE id = mode_id) = ?)",
        (current(db, mode_id), listed(keys), UNEXPLAINED),
    )
    changed(db)


def patterns(db: sqlite3.Connection, agent: str, kind: str = PATTERN) -> list[tuple[Pattern, str]]:
    """An agent's patterns, oldest first, each with the state of the mode that it feeds."""
    rows = db.execute(
        "SELECT own.pattern, fed.state FROM mode AS own"
        " JOIN mode AS fed ON fed.id = ifnull(own.merged_into, own.id)"
        " WHERE own.pattern IS NOT NULL AND own.kind = ? ORDER BY own.id",
        (kind,),
    )
    decoded = ((decode_pattern(text), state) for text, state in rows)
    return [(pattern, state) for pattern, state in decoded if pattern.agent == agent]


def save_pattern(db: sqlite3.Connection, mode_id: int, pattern: Pattern) -> None:
    """Store a mode's pattern, if the mode has a session."""
    db.execute(
        "UPDATE mode SET pattern = ? WHERE id = ? AND EXISTS"
        " (SELECT 1 FROM session WHERE mode_id = ifnull(mode.merged_into, mode.id))",
        (msgspec.json.encode(pattern).decode(), mode_id),
    )
    changed(db)
