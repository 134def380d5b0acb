"""Finds the sessions whose recorded text holds a phrase, by reading those that may."""

import sqlite3
from typing import Any, cast

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Select,
    String,
    and_,
    func,
    or_,
    select,
    union,
)

from turnscope.store.read.conditions import PAST_ALL_KEYS, in_list, sessions_in
from turnscope.store.read.models import (
    SESSION,
    MessageUse,
    SessionNote,
    StoredMessage,
    StoredSpan,
    table,
)
from turnscope.store.read.text_filters import BLOCK_KEYS, STRUCTURE, as_in_json, blocks_without

_PORTION = 1_000  # of sessions, read between two looks at whether a page is full
# Reading a chosen session takes about this many times as long as one in a scan of them all.
_COST_OF_CHOOSING = 6
_COST_OF_READING = 100  # and this many times as long as passing one in an index


class TextSearch:
    """One phrase in one state of the store."""

    def __init__(self, db: Connection, phrase: str) -> None:
        self._phrase = phrase
        self._all_keys: list[int] | None = None
        self._by_id = (
            select(SESSION.c.key).where(_starts_with(SESSION.c.id, phrase)).correlate(None)
        )
        driver = cast(sqlite3.Connection, db.connection.driver_connection)
        self._lacking = blocks_without(driver, phrase)
        first, last = (db.scalar(select(end(SESSION.c.key))) or 0 for end in (func.min, func.max))
        # Each in the time that it takes to read one chosen session.
        self._cost_of_scan = (last - first) // _COST_OF_CHOOSING
        self._cost_of_ordering = (last - first) // _COST_OF_READING
        self._cost_of_candidates = last - first - len(self._lacking) * BLOCK_KEYS

    def all_keys(self, db: Connection) -> list[int]:
        """The keys of the sessions that hold it."""
        if self._all_keys is None:
            among = self._candidates() if self._cost_of_candidates < self._cost_of_scan else None
            self._all_keys = list(db.scalars(matching_keys(self._phrase, among)))
        return self._all_keys

    def first_keys(self, db: Connection, ordered: Select[Any], wanted: int) -> list[int] | None:
        """The first `wanted` of the `ordered` keys that hold it, unless `all_keys` is quicker."""
        are_few = self._cost_of_candidates <= max(_PORTION, self._cost_of_ordering)
        if are_few or self._all_keys is not None:
            return None
        key = SESSION.c.key
        may_hold = ~in_list(key // BLOCK_KEYS, self._lacking) | key.in_(self._by_id)
        found: list[int] = []
        with db.scalars(ordered.where(may_hold)) as candidates:
            for portions, keys in enumerate(candidates.partitions(_PORTION), 1):
                among = select(key).where(in_list(key, keys))
                holding = set(db.scalars(matching_keys(self._phrase, among)))
                found += [it for it in keys if it in holding]
                if len(found) >= wanted:
                    break
                left_to_read = portions * _PORTION * (wanted - len(found)) / (len(found) + 1)
                if min(left_to_read, self._cost_of_candidates) > self._cost_of_scan:
                    return None
        return found[:wanted]

    def _candidates(self) -> CompoundSelect[Any]:
        starts = [0, *((block + 1) * BLOCK_KEYS for block in self._lacking)]
        ends = [*(block * BLOCK_KEYS for block in self._lacking), PAST_ALL_KEYS]
        ranges = [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]
        return union(select(SESSION.c.key).select_from(sessions_in(ranges)), self._by_id)


def matching_keys(
    phrase: str, among: Select[Any] | CompoundSelect[Any] | None = None
) -> CompoundSelect[Any]:
    """A query for the keys of the sessions that hold `phrase`, of all or `among` a few."""
    session, note, span = SESSION.c, table(SessionNote).c, table(StoredSpan).c
    message, use = table(StoredMessage).c, table(MessageUse).c
    labels = (session.agent, session.external_id, session.conversation_id)
    holding = select(message.hash).where(_in_json(message.body, phrase))
    tests = {
        session.key: or_(_starts_with(session.id, phrase), *(_in(it, phrase) for it in labels)),
        note.session_key: or_(_in(note.request, phrase), _in(note.story, phrase)),
        span.session_key: _in_json(span.body, phrase),
        use.session_key: use.hash.in_(holding),
    }
    if among is not None:
        few, used = select(among.cte()), table(MessageUse).alias().c
        theirs = message.hash.in_(select(used.hash).where(used.session_key.in_(few)))
        # The sum keeps SQLite from going by the hash, through every session that shares a message.
        tests[use.session_key] = (use.hash + 0).in_(holding.where(theirs))
        tests = {key: and_(key.in_(few), test) for key, test in tests.items()}
    return union(*(select(key).where(test) for key, test in tests.items()))


def _starts_with(hex_digits: ColumnElement[Any], phrase: str) -> ColumnElement[bool]:
    return hex_digits.between(phrase.lower(), phrase.lower() + "~")


def _in(text: ColumnElement[Any], phrase: str) -> ColumnElement[bool]:
    # LIKE is quick but folds ASCII only, so GLOB checks the other letters.
    forms = [
        {char, *(it for it in (char.lower(), char.upper()) if len(it) == 1)} for char in phrase
    ]
    glob = "".join(
        f"[{''.join(sorted(cases))}]" if len(cases) > 1 or char in "*?[" else char
        for char, cases in zip(phrase, forms, strict=True)
    )
    return and_(_roughly_in(text, phrase), text.op("GLOB", is_comparison=True)(f"*{glob}*"))


def _roughly_in(text: ColumnElement[Any], phrase: str) -> ColumnElement[bool]:
    pattern = "".join(
        "_" if char in "%_" or (not char.isascii() and char.lower() != char.upper()) else char
        for char in phrase
    )
    return text.like(f"%{pattern}%")


def _in_json(body: ColumnElement[Any], phrase: str) -> ColumnElement[bool]:
    values = func.json_tree(func.json_remove(body, *STRUCTURE)).table_valued("atom")
    confirmed = select(1).where(_in(values.c.atom.cast(String), phrase))
    return and_(_roughly_in(body, as_in_json(phrase)), confirmed.correlate_except(values).exists())
