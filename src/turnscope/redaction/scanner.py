"""Finds what to hide in one text, through its escapes and inside the data that it holds."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import re2

from turnscope.patterns import re2_options
from turnscope.records.limits import split_mark
from turnscope.redaction import assignments, context, literals, pieces
from turnscope.redaction.context import ContextReader
from turnscope.redaction.edits import apply, escaped, merged, preferring, quoted_if_a_field
from turnscope.redaction.escapes import MAX_LAYERS, Edit, Unescaped, fold, unescaped_at_once
from turnscope.redaction.markers import BLANK, Markers, kind_of_rule
from turnscope.redaction.memory import Learned, Memory
from turnscope.redaction.names import (
    COOKIE_ATTRIBUTE,
    KeyNames,
    Secrecy,
    is_ordinary,
    is_secret_value,
    is_worth_learning,
    secret_part,
)
from turnscope.redaction.rules import Hit, Rule
from turnscope.redaction.rules.rule import compiled
from turnscope.redaction.triggers import NOTHING, Plan, Triggers
from turnscope.settings import Settings

_MAX_PASSES = 4
_PLAIN_WORDS = ("[name:", "[street:")
_QUOTES = ('"', "'")
_CLOSES = ('",', '"}', '"]', "',", "'}", "']")
_TOUCHES = (
    r"""(?<=[!#-&*+\--9@-Z_a-z])(?:(?:[.:-]|(?<![A-Za-z]),(?![A-Za-z]))?[\w@+(/]|\\(?![\\n"']))"""
    r"|(?<=\d[ :,])[\d+(]| \(?\d|(?<=::)"
)


class Scanner:
    """The rules of one set of settings. `hidden` adds the arguments that one tool hides."""

    def __init__(self, key: bytes, settings: Settings, hidden: Collection[str] = ()) -> None:
        patterns = settings.redact_patterns
        self.markers = Markers(key, map(kind_of_rule, patterns))
        self._names = KeyNames(settings.redact_keys, settings.redact_allow, hidden)
        self._hides = bool(hidden)
        user_rules = [_user_rule(name, pattern) for name, pattern in patterns.items()]
        # The hidden names stay out of the triggers, so that every tool shares one RE2 set.
        names = assignments.trigger(KeyNames(settings.redact_keys, (), ()).spoken_endings)
        names += f"|{literals.TRIGGER}"
        self._triggers = Triggers(names, self.markers.pattern, user_rules, context.SIGNS)
        self._off = frozenset(settings.redact_off)
        self.context = ContextReader(
            self.markers, self._names, self._triggers, self._off, self._is_allowed, self._hide
        )
        self._anchored = any(map(_is_anchored, patterns.values()))
        allowed = "|".join(
            fnmatch.translate(entry) if "*" in entry else rf"{re.escape(entry)}\Z"
            for entry in settings.redact_allow
        )
        self._allowed = re.compile(allowed) if allowed else None

    def redact(self, text: str, memory: Memory | None, learned: Learned) -> tuple[str, bool]:
        """Return `text` with markers, and whether it holds a stream's pieces.

        The values that keys gave away are added to `learned`.
        """
        plan = self._triggers.whole_plan(text)
        if plan is NOTHING and not (memory or self._hides):
            return text, False
        has_pieces = context.PIECES in plan.signs
        if has_pieces:
            edits = [
                edit
                for run in pieces.runs(text)
                for edit in pieces.spread(self._in_pieces(text, run, memory, learned), run)
            ]
            text = apply(text, sorted(edits))
        secrets = memory if memory and memory.markers else None
        edits = self._in_whole(text, plan, secrets, learned)
        return self._edited(text, edits, "", secrets, learned) if edits else text, has_pieces

    def identifier(self, text: str) -> str:
        """Redact an id, by its shape alone."""
        return self._edited(text, self._edits(text, "id", None, [], 0), "id", None, [])

    def _in_whole(
        self, text: str, plan: Plan, memory: Memory | None, learned: Learned
    ) -> list[Edit]:
        in_context = self.context.edits(text, plan, learned) if plan.signs else None
        if not (plan.rules or plan.has_names or plan.has_escapes or plan.has_look_alikes):
            plan = NOTHING
        edits = self._edits(text, "", memory, learned, 0, plan)
        if in_context and not edits:
            return in_context
        if not in_context:
            return edits
        # Of two edits of one stretch the first counts: `hide=` comes first, and a shape last.
        hidden = [edit for edit in edits if "[secret:" in edit[2]]
        return merged([*hidden, *in_context, *edits])

    def _in_pieces(
        self, text: str, run: pieces.Run, memory: Memory | None, learned: Learned
    ) -> list[Edit]:
        whole = pieces.joined(text, run)
        edits = self._in_whole(whole, self._triggers.whole_plan(whole), memory, learned)
        known = Memory.of([*(memory.since(0) if memory else ()), *learned]) if learned else memory
        if known and known.people:
            edits = merged([*edits, *self.context.recalled(whole, known.people)])
        return pieces.without_whole_values(edits, run, lambda a, b: self._is_whole(text[a:b]))

    def _is_whole(self, piece: str) -> bool:
        """Whether a piece is an address or a number by itself, as in a list of them."""
        edits = self._edits(piece, "", None, [], 0)
        return any(
            end == len(piece) and new.startswith(("[email:", "[phone:", "[ip:"))
            for _, end, new in edits
        )

    def _edited(
        self, text: str, edits: list[Edit], key: str, memory: Memory | None, learned: Learned
    ) -> str:
        for _ in range(_MAX_PASSES):
            if not edits:
                break
            again = _frees_a_value(text, edits)
            text = apply(text, edits)
            edits = self._edits(text, key, memory, learned, 0) if again else []
        return text

    def _edits(
        self,
        text: str,
        key: str,
        memory: Memory | None,
        learned: Learned,
        depth: int,
        plan: Plan | None = None,
    ) -> list[Edit]:
        # The key goes in front as a cue: under "phone", seven digits are a phone.
        lead = f"{self.markers.blank(key)[-40:]} \x00 " if key else ""
        plan = plan or self._triggers.plan(lead + text)
        if plan is NOTHING and not (memory or self._hides):
            return []
        text = split_mark(text)[0]
        guessed: Learned = []
        # With a secret's name in it, data is always read as data, so prose can wait.
        prose = None if plan.has_names else self._in_prose(text, lead, plan, memory, guessed)
        is_settled = prose and prose[1] and not self._anchored
        if not is_settled and depth < MAX_LAYERS and literals.looks_structured(text):
            values = literals.read(text, self._names)
            if values is not None:
                return list(self._in_data(text, values, key, memory, learned, depth))
        edits, plain = prose or self._in_prose(text, lead, plan, memory, guessed)
        learned += guessed
        if plain:
            return edits
        edits = [quoted_if_a_field(text, edit) for edit in edits]
        if depth < MAX_LAYERS and (plan.has_names or self._hides):
            # Only reading data that is set in prose finds what stands deeper under a key.
            values = literals.read_in_prose(text, self._names)
            exact = list(self._in_data(text, values, key, memory, learned, depth))
            edits = preferring(exact, edits) if exact else edits
        return edits

    def _in_prose(
        self, text: str, lead: str, plan: Plan, memory: Memory | None, learned: Learned
    ) -> tuple[list[Edit], bool]:
        """Return the edits, and whether they are right even if the text turns out to be data."""
        if plan.has_escapes and not (plan.reads_layers or memory or self._hides):
            # Most escapes are only line breaks and quotes in JSON, and need no look at each layer.
            flat = unescaped_at_once(text)
            inner = self._triggers.plan(lead + flat.text)
            if inner is NOTHING:
                return [], True
            if not (inner.reads_layers or inner.has_escapes):
                found, simple = self._in_layer(flat.text, lead, inner, None, learned, True)
                return flat.in_source(merged(found)), simple
        layers: list[Unescaped] = []
        edits: list[Edit] = []
        plain = True
        while True:
            deeper = None
            if plan.has_escapes and len(layers) < MAX_LAYERS:
                deeper = Unescaped(text, percent=True)
                if len(deeper.text) == len(text):
                    deeper = None
            found, simple = self._in_layer(text, lead, plan, memory, learned, deeper is None)
            plain = plain and simple
            for layer in reversed(layers) if found else ():
                found = layer.in_source(found)
            edits += found
            if deeper is None:
                return merged(edits), plain
            layers.append(deeper)
            text = deeper.text
            plan = self._triggers.plan(lead + text)

    def _in_layer(
        self, text: str, lead: str, plan: Plan, memory: Memory | None, learned: Learned, last: bool
    ) -> tuple[list[Edit], bool]:
        view = text
        if plan.has_look_alikes:
            view, lead = fold(text), fold(lead)
            plan = self._triggers.plan(lead + view)
        if plan.has_markers:
            view = self.markers.blank(view)
        edits: list[Edit] = []
        has_names = plan.has_names or self._hides
        if memory:
            unmarked = self.markers.blank(text) if plan.has_markers else text
            edits += [(a, b, memory.markers[text[a:b]]) for a, b in memory.find(unmarked)]
        if has_names:
            for start, end, quoted, learns in assignments.assigned(view, self._names):
                value = text[start:end]
                value = Unescaped(value).text if quoted else value
                if not self._is_allowed(value):
                    edits.append((start, end, self._hide(value, learned if learns else [])))
        simple = not edits and not has_names
        led = lead + view
        for rule in plan.rules:
            if last or rule.raw:
                shift = 0 if rule.raw else len(lead)
                for start, end, kind in rule.find(led if shift else view):
                    start, end = start - shift, end - shift
                    if (
                        start < 0
                        or kind in self._off
                        or (plan.has_markers and BLANK in view[start:end])
                    ):
                        continue
                    value = text[start:end]
                    if not self._is_allowed(value):
                        keyed = kind == "secret"  # known by what leads to it, not by its shape
                        new = (
                            self._hide(value, learned) if keyed else self.markers.make(kind, value)
                        )
                        edits.append((start, end, new))
                        simple = simple and _stays_in_its_string(kind, value)
        return edits, simple

    def _in_data(
        self,
        text: str,
        values: list[literals.Literal],
        outer_key: str,
        memory: Memory | None,
        learned: Learned,
        depth: int,
    ) -> Iterator[Edit]:
        quote = next((value.quote for value in values if value.quote), '"')
        clean: set[tuple[str, str]] = set()
        scored = "logprob" in text and self._names.secrecy("token") != Secrecy.HIDDEN
        for start, end, own_quote, key, secrecy, is_key in values:
            value = text[start:end]
            if (key, value) in clean and not secrecy:
                continue
            decoded = Unescaped(value) if "\\" in value else None
            value = decoded.text if decoded else value
            if secrecy and self._is_secret(key, value, secrecy) and not (key == "token" and scored):
                skip = secret_part(value) if secrecy != Secrecy.HIDDEN else 0
                # Keys are mostly common words, which must not be wiped from the whole session.
                learns = not is_key and is_worth_learning(key, value[skip:], secrecy)
                edits = [(skip, len(value), self._hide(value[skip:], learned if learns else []))]
            else:
                cue = "" if is_key else key or outer_key
                edits = self._edits(value, cue, memory, learned, depth + 1)
            if not edits:
                clean.add((key, text[start:end]))
            elif not own_quote:
                yield start, end, quote + apply(value, edits) + quote
            else:
                for a, b, new in decoded.in_source(edits) if decoded else edits:
                    yield start + a, start + b, escaped(new, own_quote)

    def _is_secret(self, key: str, value: str, secrecy: Secrecy) -> bool:
        if self.markers.is_marker(value[secret_part(value) :]):
            return False
        spared = secrecy != Secrecy.HIDDEN and self._is_allowed(value)
        return not spared and is_secret_value(key, value, secrecy)

    def _is_allowed(self, value: str) -> bool:
        return self._allowed is not None and self._allowed.match(value) is not None

    def _hide(self, value: str, learned: Learned, kind: str = "secret") -> str:
        """Make the marker of a value known by its key: the one that it would get anywhere."""
        view = fold(value)
        hits = (hit for rule in self._triggers.plan(view).rules for hit in rule.find(view))
        shapes = (shape for start, end, shape in hits if end - start == len(value))
        # Many an account or passport number has the shape of some country's phones.
        kind = next((shape for shape in shapes if shape != "phone" or kind == "secret"), kind)
        marker = self.markers.make(kind, value)
        learned.append((value, marker))
        if value != (bare := split_mark(value)[0].strip()):
            learned.append((bare, marker))
        if (
            kind == "secret"
            and " " in value
            and not is_ordinary(first := value.partition(" ")[0])
            and "=" not in first
        ):
            learned.append((first, marker))  # the rest of an unquoted line may be no part of it
        if "=" in value:  # cookies come back one at a time
            pairs = compiled(COOKIE_ATTRIBUTE).sub("", value)
            parts = compiled(r"=\"?([^\s;=\"]{12,}+=*)").findall(pairs)
            learned += [(part, self.markers.make("secret", part)) for part in parts]
        return marker

    def rewrite(self, text: str, change: Callable[[str], str], depth: int = 0) -> str:
        """Apply `change` to each decoded string if `text` is data, else to all of it."""
        structured = depth < MAX_LAYERS and literals.looks_structured(text)
        values = literals.read(text, self._names) if structured else None
        if values is None:
            return text if not text or self.markers.is_marker(text) else change(text)
        edits: list[Edit] = []
        keys: dict[str, str] = {}  # two keys must not become one
        for start, end, quote, _, _, is_key in values:
            if quote:
                old = Unescaped(text[start:end]).text
                new = self.rewrite(old, change, depth + 1)
                if is_key and keys.setdefault(new, old) != old:
                    new += self.markers.make("secret", old)
                if new != old:
                    edits.append((start, end, escaped(new, quote)))
        return apply(text, edits)


def _frees_a_value(text: str, edits: list[Edit]) -> bool:
    """A value that touched another stands free once that one is a marker, unless it is one too."""
    touches = compiled(_TOUCHES).match
    for place, (start, end, new) in enumerate(edits):
        if new.startswith(_PLAIN_WORDS):
            continue
        if text[start - 1 : start] in _QUOTES and text[end : end + 2] in _CLOSES:
            continue
        if touches(text, start) and not (place and edits[place - 1][1] >= start - 1):
            return True
        if touches(text, end) and not (place + 1 < len(edits) and edits[place + 1][0] <= end + 1):
            return True
    return False


def _is_anchored(pattern: str) -> bool:
    """Such a pattern matches a value, but not the key or the JSON around it."""
    return re.search(r"(?<!\[)\^|\$|\\[Az]", pattern) is not None


def _user_rule(name: str, pattern: str) -> Rule:
    find = partial(_matches, re2.compile(pattern, re2_options()), kind_of_rule(name))
    return Rule("." if _is_anchored(pattern) else pattern, find, raw=True)


def _matches(pattern: Any, kind: str, text: str) -> Iterator[Hit]:
    for match in pattern.finditer(text):
        if match.end() > match.start():
            yield match.start(), match.end(), kind


def _stays_in_its_string(kind: str, value: str) -> bool:
    """Whether a marker can replace this hit without a look at the data around it."""
    return kind in ("email", "ip", "iban", "api_key", "jwt") and not ("'" in value or '"' in value)
