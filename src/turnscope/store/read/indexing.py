"""Makes the sums and text filters of the blocks that lack them. Reports are right without them."""

import sqlite3
import time
from functools import cache

from sqlalchemy import Subquery, insert, literal_column, select
from sqlalchemy.dialects import sqlite

from turnscope.store import counters
from turnscope.store.read import text_filters
from turnscope.store.read.models import SESSION
from turnscope.store.read.sums import SUMS, Sum, merged
from turnscope.store.store import Store

# In keys, as `formats/2/sums.sql` has them. Each larger block is made from four of the size before.
BLOCK_SIZES = (4_096, 16_384, 65_536, 262_144)
# Sums that hardly shrink, as by an attribute that is an id, would only take room and hold the lock.
_MOST_ROWS_MERGED = 80_000
# Thinning and `retain` change the same few blocks all the time, so a few changes wait this long.
_REST_S = 60
_PAUSE_S = 0.004  # between transactions, to let a waiting writer in

_KEYS_IN_BLOCKS = "keys in blocks"
_INDEXED_CHANGE, _INDEXED_AT = "indexed change", "indexed at"


def is_behind(store: Store) -> bool:
    """Whether enough has changed for `update` to be worth its time."""
    with store.database.reading() as db:
        changes = counters.read(db, counters.CHANGES) - counters.read(db, _INDEXED_CHANGE)
        has_rested = abs(time.time() - counters.read(db, _INDEXED_AT)) > _REST_S
        is_large = counters.read(db, counters.KEYS) >= BLOCK_SIZES[0]
    return is_large and changes >= (1 if has_rested else BLOCK_SIZES[0])


def update(store: Store) -> None:
    """Make all that is missing, in short transactions. Do clustering first, which undoes some."""
    with store.database.writing() as db:
        change = counters.read(db, counters.CHANGES)
        end = counters.read(db, counters.KEYS) + 1  # no key below it is given out any more
        first = db.execute("SELECT min(key) FROM session").fetchone()[0] or end
        _set(db, _KEYS_IN_BLOCKS, end)
        summed = set(db.execute("SELECT sum, first_key, end_key FROM summed_block"))
    for size in BLOCK_SIZES:
        for start in range(first - first % BLOCK_SIZES[-1], end - size + 1, size):
            for of in SUMS:
                if (of.name, start, start + size) not in summed:
                    with store.database.writing() as db:
                        _sum_block(db, of, start, size)
                    time.sleep(_PAUSE_S)
    _filter_texts(store, range(first // text_filters.BLOCK_KEYS, end // text_filters.BLOCK_KEYS))
    with store.database.writing() as db:
        _set(db, _INDEXED_CHANGE, change)
        _set(db, _INDEXED_AT, int(time.time()))


def _set(db: sqlite3.Connection, counter: str, value: int) -> None:
    counters.advance(db, counter, value - counters.read(db, counter))


_QUARTERS = (
    "FROM summed_block WHERE sum = :sum AND end_key > :first AND end_key <= :end"
    " AND 4 * (end_key - first_key) = :end - :first"
)


def _sum_block(db: sqlite3.Connection, of: Sum, first_key: int, size: int) -> None:
    values = {"sum": of.name, "first": first_key, "end": first_key + size}
    is_smallest = size == BLOCK_SIZES[0]
    if is_smallest:
        times = "min(seen_ns), max(seen_ns), 0 FROM session WHERE key >= :first AND key < :end"
    else:
        times = f"min(first_ns), max(last_ns), 0 {_QUARTERS}"
        quarters, rows = db.execute(f"SELECT count(*), sum(size) {_QUARTERS}", values).fetchone()
        if quarters < 4 or rows > _MOST_ROWS_MERGED:
            return
    made = db.execute(
        f"INSERT OR IGNORE INTO summed_block SELECT NULL, :sum, :first, :end, {times}", values
    )
    if made.rowcount:  # or another reader was first
        added = db.execute(_insert(of, is_smallest), values | {"block": made.lastrowid})
        query = "UPDATE summed_block SET size = ? WHERE id = ?"
        db.execute(query, (added.rowcount, made.lastrowid))


@cache
def _insert(of: Sum, is_smallest: bool) -> str:
    """SQL that fills a block, from its sessions or from its quarters."""
    rows: Subquery
    if is_smallest:
        key = SESSION.c.key
        within = key >= literal_column(":first"), key < literal_column(":end")
        rows = of.session_rows(of.columns).where(*within).subquery()
    else:
        is_quarter = of.table.c.block.op("IN")(literal_column(f"(SELECT id {_QUARTERS})"))
        rows = select(of.table).where(is_quarter).subquery()
    groups = [rows.c[name] for name in of.groups]
    sums = select(literal_column(":block"), *groups, *(merged(rows, it) for it in of.measures))
    query = insert(of.table).from_select(["block", *of.columns], sums.group_by(*groups))
    return str(query.compile(dialect=sqlite.dialect(), compile_kwargs={"literal_binds": True}))


def _filter_texts(store: Store, blocks: range) -> None:
    """A filter takes too long to make under the lock, so its row is claimed first."""
    with store.database.writing() as db:
        claims = "INSERT OR IGNORE INTO text_filter VALUES (?, random(), NULL)"
        db.executemany(claims, zip(blocks))
        missing = db.execute("SELECT block, claim FROM text_filter WHERE length(bits) IS NULL")
        claimed = missing.fetchall()
    still_claimed = "block = ? AND claim = ? AND length(bits) IS NULL"
    for block, claim in claimed:
        with store.database.reading() as db:
            query = f"SELECT 1 FROM text_filter WHERE {still_claimed}"
            if not db.execute(query, (block, claim)).fetchone():
                continue
            bits = text_filters.make_filter(db, block)
        with store.database.writing() as db:
            query = f"UPDATE text_filter SET bits = ? WHERE {still_claimed}"
            db.execute(query, (bits, block, claim))
