"""Streams the JSON documents in a file: JSON Lines, an array, or one document of many lines."""

import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from turnscope.records import Json

MAX_DOCUMENT_CHARS = 256 * 2**20
_CHUNK_CHARS = 2**21  # a document that a chunk cuts is parsed again

_decode = json.JSONDecoder().raw_decode
# What lies between documents, an outer array's punctuation included.
_GAP = re.compile(r"(?:[\s,\]\ufeff]|\[(?=\s*(?:[{\[\]]|\Z)))*")
_NOT_UTF8 = "is not UTF-8 text; save the file as UTF-8"


class Document(NamedTuple):
    """One document and the line that it starts on, or the problem found in its place."""

    line: int
    value: Json = None
    problem: str | None = None
    array: int = 0  # equal for the items of one array, and 0 outside any
    size: int = 0  # in characters


def read_documents(file: io.BufferedReader) -> Iterator[Document]:
    """Read plain or gzipped JSON. A broken document is reported, and reading goes on after it."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape") as text:
        yield from _Scanner(text).documents()


def _was_utf8(text: str) -> bool:
    """Bytes that were not have become lone surrogates, which cannot be encoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


class _Scanner:
    """Holds the unread text from the start of the current line or document."""

    def __init__(self, source: TextIO) -> None:
        self._source = source
        self._text = ""
        self._at = 0
        self._line = 1
        self._open_arrays = 0
        self._array = 0
        self._array_numbers = itertools.count(1)
        self._damage: str | None = None

    def documents(self) -> Iterator[Document]:
        self._read_more()
        if "\0" in self._text[:8]:
            yield Document(1, problem=_NOT_UTF8)
            return
        while True:
            indent = self._skip_gap()
            if self._at == len(self._text):
                break
            document = self._next(indent)
            yield document._replace(array=self._array)
            if len(self._text) - self._at > MAX_DOCUMENT_CHARS:
                return
        if self._damage or self._open_arrays > 0:
            problem = self._damage or "the file ends inside its array"
            yield Document(self._line, problem=problem, array=self._array)

    def _next(self, indent: int) -> Document:
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so an error before a line break is not for want of text.
                offset = error.pos - self._at
                if self._text.find("\n", error.pos) < 0 and self._read_more():
                    continue
                return self._skip_broken(indent, f"not valid JSON: {error.msg}", offset)
            except RecursionError:
                return self._skip_broken(indent, "the JSON is nested too deeply", 0)
            except ValueError:
                return self._skip_broken(indent, "a number has too many digits", 0)
            document = Document(self._line, value, size=end - self._at)
            if not (self._text.isascii() or _was_utf8(self._text[self._at : end])):
                document = Document(self._line, problem=_NOT_UTF8)
            self._advance(end)
            return document

    def _skip_broken(self, indent: int, cause: str, offset: int) -> Document:
        """Go on at the next line that is no deeper than the broken document's first."""
        sibling = re.compile(rf"\n[ \t]{{0,{indent}}}[^\s}}\]]")
        while not (found := sibling.search(self._text, self._at)) and self._read_more():
            pass
        if not found and len(self._text) - self._at > MAX_DOCUMENT_CHARS:
            return Document(self._line, problem="a document is larger than 256 MiB; split it")
        end = found.start() if found else len(self._text)
        fault_at = self._at + offset
        if fault_at >= end or "Unterminated" in cause or self._text[fault_at] == "\n":
            document = Document(self._line, problem="not valid JSON: it is cut off")
        else:
            line = self._line + self._text.count("\n", self._at, fault_at)
            column = fault_at - max(self._text.rfind("\n", 0, fault_at), self._at - indent - 1)
            document = Document(line, problem=f"{cause.removesuffix(' at')} (column {column})")
        self._advance(end)
        return document

    def _skip_gap(self) -> int:
        """Move to the next document, and return how far it is indented."""
        while True:
            gap = _GAP.match(self._text, self._at)
            assert gap is not None
            if gap.end() < len(self._text) or not self._read_more():
                break
        skipped = gap[0]
        self._open_arrays += skipped.count("[") - skipped.count("]")
        if skipped.rfind("[") > skipped.rfind("]"):
            self._array = next(self._array_numbers)
        elif "]" in skipped:
            self._array = 0
        self._advance(self._at + len(skipped))
        return len(skipped) - skipped.rfind("\n") - 1

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Double the unread text, so that parsing a large document again and again stays linear."""
        unread = self._text[self._at :]
        pieces, wanted = [unread], max(_CHUNK_CHARS, len(unread))
        try:
            # In small reads, so that all that precedes a damaged part still loads.
            while wanted > 0 and not self._damage and len(unread) <= MAX_DOCUMENT_CHARS:
                if not (piece := self._source.read(4096)):
                    break
                pieces.append(piece)
                wanted -= len(piece)
        except (EOFError, OSError, zlib.error) as error:
            self._damage = f"the rest of the file cannot be read: {error}"
        if len(pieces) > 1:
            self._text, self._at = "".join(pieces), 0
        return len(pieces) > 1
