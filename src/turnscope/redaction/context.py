"""Finds the values that only the whole text gives away, and no one string of it."""

from collections.abc import Callable, Collection
from functools import lru_cache

from turnscope.redaction import pieces
from turnscope.redaction.edits import merged, quoted_if_a_field
from turnscope.redaction.escapes import Edit, Flattened, fold
from turnscope.redaction.markers import Markers
from turnscope.redaction.memory import Learned
from turnscope.redaction.names import KeyNames
from turnscope.redaction.people import introductions, keyed, keys, known, records
from turnscope.redaction.people.spellings import name_words
from turnscope.redaction.rules import Hit, columns, formats
from turnscope.redaction.rules.rule import compiled
from turnscope.redaction.triggers import Plan, Triggers

PIECES = "pieces"
# Every text is searched for the first of each pair, so that one is short and has few repeats.
SIGNS = {
    "keys": (keys.HINT, keyed.KEY_TRIGGER),
    "bare keys": (keyed.BARE_TRIGGER, records.TRIGGER),
    "flags": (keyed.FLAG_HINT, keyed.FLAG_TRIGGER),
    "introductions": (introductions.TRIGGER,),
    "tables": (keyed.TABLE_HINT, keyed.TABLE_TRIGGER),
    "rows": (keyed.ROWS_HINT, keyed.ROWS_TRIGGER),
    "formats": (formats.HINT, formats.TRIGGER),
    "escaped keys": (keys.ESCAPED_HINT,),
    PIECES: (pieces.HINT, pieces.TRIGGER),
}


def _in_its_string(json: str, edit: Edit) -> Edit:
    """With the escapes gone, the last value of a document can seem to run past its string."""
    start, end, marker = edit
    inside = compiled(r'(?:[^"\\]|\\.)*+').match(json, start, end)
    return start, inside.end() if inside else end, marker


class ContextReader:
    """`hide` makes the marker of a value of some kind, and learns it to the letter."""

    def __init__(
        self,
        markers: Markers,
        names: KeyNames,
        triggers: Triggers,
        kinds_off: Collection[str],
        is_allowed: Callable[[str], bool],
        hide: Callable[[str, Learned, str], str],
    ) -> None:
        self._markers = markers
        self._names = names
        self._triggers = triggers
        self._kinds_off = kinds_off
        self._is_allowed = is_allowed
        self._hide = hide
        self._kind_of = lru_cache(maxsize=1024)(self._kind_of_key)
        self._marked = lru_cache(maxsize=1024)(self._mark)

    def edits(self, text: str, plan: Plan, learned: Learned) -> list[Edit]:
        """Mask people, and the secrets of some formats."""
        signs = plan.signs
        if signs == {PIECES}:
            return []
        flat = Flattened(text)
        has_look_alikes = plan.has_look_alikes or "escaped keys" in signs
        if "escaped keys" in signs:
            signs = self._triggers.whole_plan(flat.text).signs
        if not signs:
            return []
        view = fold(flat.text) if has_look_alikes else flat.text
        view = self._markers.blank(view) if plan.has_markers else view
        hits: list[Hit] = []
        if not signs.isdisjoint(("keys", "bare keys", "flags")):
            hits += keyed.in_fields(view, self._kind_of)
        if "introductions" in signs:
            hits += introductions.find(view)
        if "tables" in signs:
            hits += keyed.in_tables(view, self._kind_of, columns.cells)
        if "rows" in signs:
            hits += keyed.in_tables(
                view, self._kind_of, columns.bracketed_cells, columns.aligned_cells
            )
        if "formats" in signs:
            hits += [hit for hit in formats.secrets(view) if "\x1a" not in view[hit[0] : hit[1]]]
        hits = [
            (start, end, kind)
            for start, end, kind in hits
            if kind not in self._kinds_off and not self._is_allowed(flat.text[start:end])
        ]
        learned += known.worth_learning(flat.text, hits)
        edits = flat.in_source(self._edits_of(flat.text, hits, learned))
        if "formats" in signs and text.startswith(('{"', '["')):
            edits = [_in_its_string(text, edit) for edit in edits]
        return [quoted_if_a_field(text, it) if text[it[0]].isdigit() else it for it in edits]

    def recalled(self, text: str, people: known.People) -> list[Edit]:
        """Mask the people who are known already."""
        is_quoted = "%" in text and compiled("%(?:2[07]|[C-E][0-9A-F]%)").search(text)
        if is_quoted or (people.can_be_escaped and "\\" in text):
            flat = Flattened(text)
            return flat.in_source(self._edits_of(flat.text, people.find(flat.text), []))
        hits = people.find(text)
        return self._edits_of(text, hits, []) if hits else []

    def _edits_of(self, text: str, hits: list[Hit], learned: Learned) -> list[Edit]:
        edits: list[Edit] = []
        for start, end, kind in hits:
            if kind in known.KINDS:
                for begin, stop, marker in self._marked(text[start:end], kind):
                    edits.append((start + begin, start + stop, marker))
            else:
                edits.append((start, end, self._hide(text[start:end], learned, kind)))
        return merged(edits)

    def _mark(self, value: str, kind: str) -> list[Edit]:
        spans = name_words(value) if kind == keys.NAME else [(0, len(value))]
        return [(start, end, self._markers.make(kind, value[start:end])) for start, end in spans]

    def _kind_of_key(self, key: str) -> str | None:
        return None if self._names.is_allowed(key) else keys.kind_of(key)
