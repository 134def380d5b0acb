"""Bloom filters of the recorded text, by which a search passes over most blocks of sessions.

Each knows the runs of up to five bytes in its block, so a single Chinese character counts too.
SQLite's trigram index misses those, is larger than the text, and keeps what was deleted.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

BLOCK_KEYS = 256  # as `formats/2/sums.sql` has it
_RUN_BYTES = 5
_BITS_A_RUN = 10  # with six hashes, under one block in 100 is read in vain
_MULTIPLIERS = (
    0x9E3779B97F4A7C15,
    0xC2B2AE3D27D4EB4F,
    0xD6E8FEB86659FD93,
    0xBF58476D1CE4E5B9,
    0x94D049BB133111EB,
    0xFF51AFD7ED558CCD,
)
_MOST_RUNS_ASKED = 32  # of a long phrase
_CHUNK_BYTES = 2_000_000
# A block with more, which bounds the memory, gets the filter that every phrase passes.
_MOST_RUNS = 2_000_000
_PASSES_ALL = b"\xff"

# Our own bookkeeping inside a record's JSON, which nobody means to search.
STRUCTURE = (
    "$.role",
    "$.kind",
    "$.id",
    "$.parent_id",
    "$.base_id",
    "$.status",
    "$.kept",
    "$.reused",
    "$.start_ns",
    "$.end_ns",
)
# All that a search reads, as JSON.
_TEXTS = (
    "SELECT json_array(agent, external_id, conversation_id, request, story)"
    " FROM session JOIN session_note ON session_key = key WHERE key BETWEEN :first AND :last"
    f" UNION ALL SELECT json_remove(body, {', '.join(map(repr, STRUCTURE))})"
    " FROM span WHERE session_key BETWEEN :first AND :last"
    " UNION ALL SELECT body FROM message"
    " WHERE hash IN (SELECT hash FROM message_use WHERE session_key BETWEEN :first AND :last)"
)


def folded(text: str) -> bytes:
    """The same bytes for a letter in any case."""
    return (text.lower() if text.isascii() else text.upper().casefold()).encode()


def as_in_json(phrase: str) -> str:
    """A phrase as it stands inside a JSON string."""
    return msgspec.json.encode(phrase).decode()[1:-1]


def make_filter(db: sqlite3.Connection, block: int) -> bytes:
    """The filter of one block's sessions."""
    import numpy as np  # slow to load, and a search does without

    def distinct(*arrays: Any) -> Any:
        ordered = np.sort(np.concatenate(arrays))  # several times as fast as `np.unique`
        return ordered[np.append(True, ordered[1:] != ordered[:-1])]

    keys = {"first": block * BLOCK_KEYS, "last": (block + 1) * BLOCK_KEYS - 1}
    longest = np.zeros(1, np.uint64)
    for chunk in _chunks(text for (text,) in db.execute(_TEXTS, keys)):
        windows = np.ndarray(len(chunk), "<u8", chunk + bytes(7), strides=(1,))
        longest = distinct(longest, windows & (256**_RUN_BYTES - 1))
        if len(longest) > _MOST_RUNS:
            return _PASSES_ALL
    # JSON has no zero byte, so runs of different lengths are different numbers.
    runs = distinct(*(longest & (256**size - 1) for size in range(1, _RUN_BYTES + 1)))
    bits = np.zeros(-(-len(runs) * _BITS_A_RUN // 8) * 8, bool)
    for hashes in _hashes(runs):
        bits[hashes % len(bits)] = True
    return np.packbits(bits, bitorder="little").tobytes()


def blocks_without(db: sqlite3.Connection, phrase: str) -> list[int]:
    """The blocks in which no text holds the phrase, in order."""
    text = folded(as_in_json(phrase))
    starts = range(max(1, len(text) - _RUN_BYTES + 1))
    runs = (text[at : at + _RUN_BYTES] for at in starts[:: len(starts) // _MOST_RUNS_ASKED + 1])
    # One hash of each run before the next of any, which finds a missing run soonest.
    by_run = (_hashes(int.from_bytes(run, "little")) for run in runs)
    hashes = [it for same_hash in zip(*by_run, strict=True) for it in same_hash]
    found = []
    query = "SELECT block, 8 * length(bits) FROM text_filter WHERE length(bits) ORDER BY block"
    for block, size in db.execute(query).fetchall():
        with db.blobopen("text_filter", "bits", block, readonly=True) as bits:
            for hashed in hashes:
                byte, bit = divmod(hashed % size, 8)
                if not bits[byte] >> bit & 1:
                    found.append(block)
                    break
    return found


def _hashes(runs: Any) -> Iterator[Any]:
    """Of one run, or of an array of them."""
    return ((runs * multiplier & 2**64 - 1) >> 32 for multiplier in _MULTIPLIERS)


def _chunks(texts: Iterable[str]) -> Iterator[bytes]:
    """Whole texts, joined."""
    held: list[bytes] = []
    size = 0
    for text in texts:
        held.append(folded(text))
        size += len(text)
        if size > _CHUNK_BYTES:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)
