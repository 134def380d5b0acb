"""Redacts texts and values, doing the work once for what agents send again and again."""

import sys
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby

import msgspec

from turnscope.background import give_way
from turnscope.errors import TurnscopeError
from turnscope.lazy import lazy_property
from turnscope.records import Json, Message, ToolSpec
from turnscope.redaction import pieces
from turnscope.redaction.cache import Cache
from turnscope.redaction.edits import apply
from turnscope.redaction.escapes import Flattened
from turnscope.redaction.hashed import HashedValues
from turnscope.redaction.memory import Learned, Memory
from turnscope.redaction.people.known import KINDS, People, might_come_back, vocabulary
from turnscope.redaction.people.spellings import name_words
from turnscope.redaction.rules.rule import AS_ZEROS, compiled
from turnscope.redaction.scanner import Scanner
from turnscope.redaction.sieve import matching
from turnscope.redaction.values import encodable, encodable_text, shortened
from turnscope.settings import Settings

_CACHE_BYTES = 4 << 20
NO_NAMES: frozenset[str] = frozenset()
_HUGE = b"0" * 19  # as many digits as an integer past 64 bits has
_LONG_CHARS = 1500
_SEARCHES_BEFORE_INDEXING = 6
# Random, so that each would have RE2 build states that it never needs again.
_PROVIDERS_ID = (
    r"(?:call|toolu|chatcmpl|msg|resp|fc)[-_](?=[a-z0-9]*[A-Z]|\w{32})[A-Za-z0-9]{20,64}"
)

Tools = tuple[ToolSpec, ...]
# A text as redacted, what it gave away, and whether it holds a stream's pieces.
_Scanned = tuple[str, Sequence[tuple[str, str]], bool]


class Content:
    """The caches hold what a text becomes with no memory, so they are right for every session."""

    def __init__(self, key: bytes, settings: Settings) -> None:
        self._key = key
        self._settings = settings
        self._limit = settings.max_text_chars
        self._scanner = Scanner(key, settings)
        self.hashed = HashedValues(key)
        self._scanner_hiding = lru_cache(maxsize=256)(lambda names: Scanner(key, settings, names))
        self.identifier = lru_cache(maxsize=256)(self._identifier)
        self._texts: Cache[str, _Scanned] = Cache(_CACHE_BYTES)
        self._vocabularies: Cache[str, frozenset[str] | int] = Cache(_CACHE_BYTES // 2)
        self._searched: Cache[int, dict[str, str]] = Cache(_CACHE_BYTES // 4)
        self.harmless: Cache[object, tuple[Message, list[str]]] = Cache(_CACHE_BYTES // 4)
        self._plugged: Cache[str, str] = Cache(_CACHE_BYTES // 4)
        self.tools: Cache[int, tuple[Tools, Tools, str]] = Cache(_CACHE_BYTES)

    @lazy_property
    def built_in(self) -> "Content":
        """The same without the user's function: for ids, and for when that function fails."""
        if self._settings.redact_with is None:
            return self
        return Content(self._key, msgspec.structs.replace(self._settings, redact_with=None))

    def text(self, text: str, memory: Memory, hidden: frozenset[str] = NO_NAMES) -> str:
        known = self._texts.recent.get(text)
        seen = memory.seen
        if known and seen is not None and not (known[1] or known[2] or memory.markers or hidden):
            seen.append(redacted := known[0])
        else:
            redacted = self.whole(text, memory, hidden)
        if len(redacted) > self._limit or len(text) > self._limit:
            redacted = shortened(text, redacted, self._limit)
        return redacted

    def lone_text(self, text: str) -> str:
        """Redact a text that belongs to no session."""
        known = self._texts.recent.get(text) or self._without_memory(text)
        if len(text) > self._limit or len(known[0]) > self._limit:
            return self.text(text, Memory())
        if known[1] and might_come_back(known[0], known[1]):
            return self.text(text, Memory())
        return known[0]

    def value(self, value: Json, memory: Memory, hidden: frozenset[str] = NO_NAMES) -> Json:
        if type(value) is str:
            return self.text(value, memory, hidden)
        if value is None:
            return None
        # As JSON, a whole value takes one pass, and the same path as JSON in a string.
        value, encoded = _as_json(value)
        if isinstance(value, str):
            return self.text(value, memory, hidden)
        wrapped = not isinstance(value, dict | list)
        if wrapped:
            encoded = f"[{encoded}]"
        changed = self.whole(encoded, memory, hidden)
        redacted = value
        if changed != encoded:
            redacted = msgspec.json.decode(changed)
            redacted = redacted[0] if wrapped else redacted
        if len(changed) > self._limit or len(encoded) > self._limit:
            return shortened(value, redacted, self._limit)
        return redacted

    def _identifier(self, text: str) -> str:
        """Redact an id by its shape alone, so that it does not change with what is learned."""
        if compiled(_PROVIDERS_ID).fullmatch(text) and not self._settings.redact_patterns:
            return text
        text = encodable_text(text)
        redacted = self._scanner.identifier(text)
        return shortened(text, redacted, self._limit) if len(text) > self._limit else redacted

    def withheld(self, value: Json, kind: str) -> Json:
        """One marker for all of `value`. Nothing stays nothing, as diagnosis needs to see that."""
        markers = self._scanner.markers
        if value is None or (isinstance(value, str | list | dict) and not value):
            return value
        if isinstance(value, str):
            return value if markers.is_marker(value) else markers.make(kind, value)
        try:
            return markers.make(
                kind, msgspec.json.encode(encodable(value), order="sorted").decode()
            )
        except Exception:  # an object that cannot even be printed
            return markers.make(kind, type(value).__name__)

    def recalls(self, text: str, memory: Memory) -> bool:
        """Whether a value that the session has hidden might be in `text`."""
        texts = [text]
        if matching(text, (pieces.TRIGGER,)):
            texts += [pieces.joined(text, run) for run in pieces.runs(text)]
        return any(
            (memory.markers and memory.is_in(it))
            or (memory.people and self._scanner.context.recalled(it, memory.people))
            for it in texts
        )

    def without_people(self, texts: list[str], people: People) -> dict[str, str]:
        """What each of these texts, and maybe of others, becomes once the people are masked."""
        # A history that is sent again brings the same people, and mostly the same texts.
        masked = self._searched.recent.pop(people.digest, {})
        new = {text: text for text in texts if text not in masked}
        distinct = [it for it in new if len(it) < _LONG_CHARS or self._may_name(it, people)]
        edits = self._scanner.context.recalled("\n".join(distinct), people)
        starts = [0, *accumulate([len(text) + 1 for text in distinct])] if edits else []
        for place, its in groupby(edits, lambda edit: bisect_right(starts, edit[0]) - 1):
            text, shift = distinct[place], starts[place]
            new[text] = apply(text, [(a - shift, b - shift, marker) for a, b, marker in its])
        masked.update(new)
        self._searched.put(people.digest, masked, sum(map(len, new)) + 100 * len(new))
        return masked

    def _may_name(self, text: str, people: People) -> bool:
        """The words of a text that comes in every session, such as a prompt, spare its search."""
        cache = self._vocabularies
        known = cache.recent.get(text) or 0
        if isinstance(known, frozenset):
            return people.could_be_among(known)
        if known < _SEARCHES_BEFORE_INDEXING:
            cache.put(text, known + 1, 0 if known else len(text))
        elif "\\" not in text:  # an escape's letters would join the word after it
            words = vocabulary(text) | vocabulary(Flattened(text).text)
            cache.put(text, words, 100 * len(words))
        return True

    def as_learned(self, value: str) -> list[str]:
        """What `value` becomes once it has been learned, as each of the kinds that are."""
        markers = self._scanner.markers
        kinds = ("secret", "street", "birth_date", "id_number", "account", "ssn", "cn_id")
        words = [(a, b, markers.make("name", value[a:b])) for a, b in name_words(value)]
        named = [apply(value, some) for some in (words, *([word] for word in words[:8]))]
        return named + [markers.make(kind, value) for kind in kinds]

    def whole(self, text: str, memory: Memory, hidden: frozenset[str] = NO_NAMES) -> str:
        """Redact a text, and leave it at its length."""
        known = self._texts.recent.get(text)
        # What the text itself gives away is hidden in its cached form already.
        if hidden or (memory.markers and memory.is_in(text, dict(known[1]) if known else ())):
            scanner = self._scanner_hiding(hidden) if hidden else self._scanner
            redacted, learned, has_pieces = self._scan(
                text, scanner, memory if memory.version else None
            )
        else:
            redacted, learned, has_pieces = known or self._without_memory(text)
            if has_pieces and memory.version and self.recalls(text, memory):
                redacted, learned, _ = self._scan(text, self._scanner, memory)
        if learned:
            memory.learn(learned)
        # People are plain text in any format, so they need no second reading of the data.
        if memory.seen is not None:
            memory.seen.append(redacted)
            if has_pieces:
                memory.seen += [pieces.joined(redacted, run) for run in pieces.runs(redacted)]
        elif redacted in memory.masked:
            return memory.masked[redacted]
        elif memory.people:
            edits = self._scanner.context.recalled(redacted, memory.people)
            redacted = apply(redacted, edits) if edits else redacted
        return redacted

    def _without_memory(self, text: str) -> _Scanned:
        """Scan a text that is not among the recent ones, and cache the result."""
        known = self._texts.take_older(text) or self._scan(text, self._scanner, None)
        size = len(text) if text.isascii() else sys.getsizeof(text)
        if known[0] is not text:
            size = 2 * size + bool(known[1]) * size + 200 * len(known[1])
        self._texts.put(text, known, size)
        return known

    def _scan(self, text: str, scanner: Scanner, memory: Memory | None) -> _Scanned:
        give_way()
        learned: Learned = []
        try:
            redacted, has_pieces = scanner.redact(text, memory, learned)
        except UnicodeEncodeError:  # a lone surrogate, which the scanner's first step meets
            text = encodable_text(text)
            redacted, has_pieces = scanner.redact(text, memory, learned)
        if learned and (secrets := [entry for entry in learned if entry[1] not in KINDS]):
            own = Memory.of(secrets)
            if own.is_in(redacted):  # a value can come twice
                own.learn(memory.since(0) if memory else ())
                redacted, _ = scanner.redact(text, own, [])
        if self._settings.redact_with:
            redacted = scanner.rewrite(redacted, self._plug_in)
        return redacted, tuple(learned), has_pieces

    def _plug_in(self, text: str) -> str:
        assert self._settings.redact_with
        if (changed := self._plugged.recent.get(text)) is None:
            try:
                changed = self._settings.redact_with(text)
            except Exception as error:
                # Its message may quote the text, so only its type goes on.
                raise TurnscopeError(f"redact_with raised {type(error).__name__}") from None
            if not isinstance(changed, str):
                raise TurnscopeError(f"redact_with returned {type(changed).__name__}, not str")
            changed = encodable_text(changed)
            self._plugged.put(text, changed, sys.getsizeof(text) + sys.getsizeof(changed))
        return changed


def _as_json(value: Json) -> tuple[Json, str]:
    """Return `value`, mended if it has to be, and its JSON."""
    try:
        encoded = msgspec.json.encode(value)
        # NaN comes back as null, a tuple as a list, bytes as base64: none of them equal.
        if msgspec.json.decode(encoded) == value and _HUGE not in encoded.translate(AS_ZEROS):
            return value, encoded.decode()
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError):
        pass
    value = encodable(value)
    return value, msgspec.json.encode(value).decode()
