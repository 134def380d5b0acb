"""Writes many rows with each statement.

`executemany` lets go of the interpreter three times a row. In a busy agent, the writer then waits
for its turn each time.
"""

import sqlite3
from collections.abc import Sequence
from itertools import chain

Rows = Sequence[Sequence[object]]

# Few, since SQLite compiles a statement anew for each size.
_SIZES = (64, 16, 4, 1)
_MAX_PARAMETERS = 999  # before SQLite 3.32


def execute_rows(db: sqlite3.Connection, query: str, rows: Rows) -> None:
    """Run a query in which `VALUES …` stands for the rows."""
    width = len(rows[0]) if rows else 0
    start = 0
    for size in _SIZES:
        while size * width <= _MAX_PARAMETERS and start + size <= len(rows):
            places = ", ".join([f"({', '.join('?' * width)})"] * size)
            values = list(chain.from_iterable(rows[start : start + size]))
            db.execute(query.replace("…", places), values)
            start += size


def insert_rows(db: sqlite3.Connection, table: str, columns: Sequence[str], rows: Rows) -> None:
    """Insert rows of values for these columns."""
    used, rows = _without_empty_columns(columns, rows)
    execute_rows(db, f"INSERT INTO {table} ({', '.join(used)}) VALUES …", rows)


def update_rows(db: sqlite3.Connection, table: str, columns: Sequence[str], rows: Rows) -> None:
    """Set columns. The last one is the key that tells which row is meant."""
    if not rows:
        return
    (*used, key), rows = _without_empty_columns(columns, rows)
    names = ", ".join(used)
    changes = [f"{name} = NULL" for name in columns[:-1] if name not in used]
    if used:
        changes.append(f"({names}) = (SELECT {names} FROM given WHERE given_key = {key})")
    execute_rows(
        db,
        f"WITH given ({', '.join([*used, 'given_key'])}) AS (VALUES …)"
        f" UPDATE {table} SET {', '.join(changes)} WHERE {key} IN (SELECT given_key FROM given)",
        rows,
    )


def _without_empty_columns(columns: Sequence[str], rows: Rows) -> tuple[list[str], Rows]:
    """Leave out each column that is None in every row: the driver binds None slowly."""
    used = {
        name: values
        for name, values in zip(columns, zip(*rows, strict=True), strict=True)
        if values[0] is not None or values.count(None) < len(rows)
    }
    return list(used), list(zip(*used.values(), strict=True))
