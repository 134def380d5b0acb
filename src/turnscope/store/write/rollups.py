"""Keeps the rollup tables equal to the sums of the sessions' rows."""

import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, starmap, zip_longest

from turnscope.store.database import LIST, listed
from turnscope.store.summary import TOTALS

DAY_NS = 86_400 * 10**9
_MAYBE_UNKNOWN = [name for name in TOTALS if name.endswith(("_tokens", "_usd"))]
# SQL for a number that says which of a session's totals are not NULL.
_KNOWN = " + ".join(f"({name} IS NOT NULL) * {1 << bit}" for bit, name in enumerate(_MAYBE_UNKNOWN))


class _Rollup:
    """One rollup table: what it groups by, and what it adds up. The first sum counts its rows."""

    def __init__(
        self, table: str, part: str | None, groups: Mapping[str, str], sums: Mapping[str, str]
    ) -> None:
        groups = {"agent": "agent", "version": "ifnull(version, '')", **groups}
        source = f"session JOIN {part} ON session_key = key" if part else "session"
        columns, keys = ", ".join([*groups, *sums]), ", ".join(groups.values())
        signed = ", ".join(f"sum({value}) * :sign" for value in sums.values())
        self.table = table
        self.read_all = f"SELECT {columns} FROM {table} ORDER BY {', '.join(groups)}"
        self.sum_all = f"SELECT {keys}, {signed} FROM {source} GROUP BY {keys} ORDER BY {keys}"
        self.add = (
            f"INSERT INTO {table} ({columns})"
            f" SELECT {keys}, {signed} FROM {source}"
            f" WHERE key IN {LIST.replace('?', ':keys')} GROUP BY {keys}"
            f" ON CONFLICT ({', '.join(groups)}) DO UPDATE"
            f" SET {', '.join(f'{name} = {name} + excluded.{name}' for name in sums)}"
        )
        self.drop_empty = f"DELETE FROM {table} WHERE {next(iter(sums))} = 0"


_ROLLUPS = (
    _Rollup(
        "session_rollup",
        None,
        {"day": f"seen_ns / {DAY_NS}", "outcome": "outcome", "known": _KNOWN},
        {"sessions": "1"} | {name: name for name in TOTALS},
    ),
    _Rollup(
        "tool_rollup",
        "tool_use",
        {"tool": "tool", "bucket": "tool_use.bucket"},
        {"calls": "calls", "errors": "errors"},
    ),
)


def tally(db: sqlite3.Connection, session_keys: list[int], sign: int) -> None:
    """Add these sessions to the rollups (`sign` 1), or take them out (-1)."""
    if session_keys:
        keys = listed(session_keys)
        for rollup in _ROLLUPS:
            db.execute(rollup.add, {"sign": sign, "keys": keys})
            if sign < 0:
                db.execute(rollup.drop_empty)


def mismatches(db: sqlite3.Connection) -> list[str]:
    """The rollup tables that are not the sums of the rows."""
    found = []
    for rollup in _ROLLUPS:
        stored = chain.from_iterable(db.execute(rollup.read_all))
        summed = chain.from_iterable(db.execute(rollup.sum_all, {"sign": 1}))
        if not all(starmap(_same, zip_longest(stored, summed))):
            found.append(rollup.table)
    return found


def _same(stored: object, summed: object) -> bool:
    if isinstance(stored, float) and isinstance(summed, float):
        return math.isclose(stored, summed, abs_tol=1e-9)
    return stored == summed


@contextmanager
def retallied(db: sqlite3.Connection, session_keys: list[int]) -> Iterator[None]:
    """Wrap any change to these sessions' labels, outcomes or totals."""
    tally(db, session_keys, -1)
    yield
    tally(db, session_keys, 1)
