"""What a table's heading tells of the cells under it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from turnscope.lazy import lazy_property
from turnscope.redaction.rules import cues
from turnscope.redaction.rules.rule import Hit, Rule, compiled

_MAX_ROW_CHARS = 1000
_HEADING = (
    r"\n(?=[^\n,|;\t]{0,500}+.[^\n]{1,1000}+\n)((?:[^\n0-9@\x1a]++|[0-9]{1,2}+(?![0-9]))++)(?=\n)"
)
_BRACKETED_HEADING = (
    r"""[\[(]((?:\s*+["'`]?[^\W\d][\w ]{0,31}+["'`]?,?){1,100}+|(?:\s*+\{[^{}]*+\},?){1,100}+)"""
    r"""\s*+[\])](?:[,\s]\s*+["']?(?i:rows|data|values|results)["']?[:=]\s*+\["""
    r"""|\s*+(?i:values)|\n\[(?=\()|(?=[,\n]\s*+[\[(]))"""
)
_TYPED_COLUMN = r"""["']name["']: ?["']([^"']*+)"""
_BRACKETED_ROW = r"""[\s,]*+[\[(]((?:"[^"]*+"|'[^']*+'|\([^()]*+\)|[^"'()\[\]])*+)[\])]"""
_BRACKETED_CELL = r""""([^"]*+)"|'([^']*+)'|[^\s,"'(]++(?:\([^()]*+\))?"""
_ALIGNED_HEADING = r"""  (?<![^\n"']  ) *+\w++(?: ++\w++)*+(?=\n)"""
_SECRET_HEADING = "(?i:password|passwd|pwd|api[_ ]?key|secret|access[_ ]?token|密码)"

KindsOf = Callable[[list[str]], list[str | None]]
Form = Callable[[str, KindsOf], Iterator[Hit]]


def _headings(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The end, separator and cells of each line that could head a table."""
    for line in compiled(_HEADING).finditer("\n" + text):
        if separator := compiled("[,|;\t]").search(line[1]):
            cells = line[1].split(separator[0])
            if max(map(len, cells[1:])) <= 32:  # in a printed string, code precedes the first
                yield line.end() - 1, separator[0], cells


class Columns:
    """The tables of one text: CSV, tab-separated or Markdown."""

    def __init__(self, text: str) -> None:
        self._text = text

    @lazy_property
    def _labelled(self) -> list[tuple[int, str, list[str | None]]]:
        headings = []
        for end, separator, cells in _headings(self._text):
            kinds = [cues.before(cell, len(cell)) for cell in cells]
            if any(kind in cues.LABELS for kind in kinds):
                headings.append((end, separator, kinds))
        return headings

    def cue(self, start: int, end: int) -> str | None:
        """The heading's cue, if this stretch of the text is a whole cell."""
        text, reach = self._text, max(0, start - _MAX_ROW_CHARS)
        row_start = text.rfind("\n", reach, start) + 1
        if not row_start:
            return None
        if not compiled(r'"? *+(?:[,|;\t\r\n]|\Z)').match(text, end):
            return None
        if not compiled(r'[,|;\t\n] *"?\Z').search(text, max(0, start - 24), start):
            return None
        place = bisect_right(self._labelled, start, key=lambda heading: heading[0])
        if not place:
            return None
        _, separator, kinds = self._labelled[place - 1]
        column = compiled(r'"[^"]*+"').sub("", text[row_start:start]).count(separator)
        kind = kinds[column] if column < len(kinds) else None
        return kind if kind in cues.LABELS else cues.OTHER_COLUMN


def _secret_kinds(headings: list[str]) -> list[str | None]:
    return ["secret" if compiled(_SECRET_HEADING).fullmatch(it) else None for it in headings]


def cells(text: str, kinds_of: KindsOf) -> Iterator[Hit]:
    """Yield the cells of each column to which `kinds_of` the headings gives a kind."""
    read_to = 0
    for end, separator, headings in _headings(text):
        if end < read_to or headings[-1].endswith("'"):  # a string in code
            continue
        kinds = kinds_of([heading.strip(' "*\r') for heading in headings])
        # A list of names in code or prose has a space after each comma, or ends in one.
        is_doubtful = separator in ",;" and headings[1][:1] in ("", " ")
        # With no rule under them, two cells around a spaced bar may be a key and its value.
        is_pair = sum(map(bool, headings)) == 2 and separator == "|" and headings[1][:1] == " "
        is_doubtful |= is_pair and not compiled(r"\n[|+ :]*-").match(text, end)
        if sum(map(bool, kinds)) <= is_doubtful:
            continue
        cell = compiled(rf'(?: *"([^"\n]*+)" *|([^"\n{separator}]*+))([{separator}]?)')
        read_to = end
        if rule := compiled(r"\n\+?-+\+[-+]*\r?(?=\n)").match(text, end):  # as psql and mysql draw
            read_to = rule.end()
        while read_to < len(text):
            row = [cell.match(text, read_to + 1)]
            while row[-1] and row[-1][3]:
                row.append(cell.match(text, row[-1].end()))
            is_indented = separator == "\t" and text.startswith("\t", read_to + 1)  # so it is code
            if len(row) != len(headings) or is_indented:
                break
            for match, kind in zip(row, kinds, strict=True):
                if not (match and kind):
                    continue
                group = 2 if match[1] is None else 1
                value = match[group].strip()
                # Not empty, not Markdown's rule, and not another name of that list.
                if value.strip("-:*") and not (is_doubtful and value[0].islower()):
                    start = text.index(value, match.start(group))
                    yield start, start + len(value), kind
            read_to = text.find("\n", read_to + 1) % (len(text) + 1)


def bracketed_cells(text: str, kinds_of: KindsOf) -> Iterator[Hit]:
    """The same for `"columns": […], "rows": [[…]]`, a list of lists, and SQL's INSERT."""
    position = 0
    while heading := compiled(_BRACKETED_HEADING).search(text, position):
        names = compiled(_TYPED_COLUMN).findall(heading[1]) or heading[1].split(",")
        kinds = kinds_of([it.strip("\"'` \n") for it in names])
        position = heading.end()
        if heading.end(1) + 1 == position and len(kinds) < 3 and not all(kinds):
            continue  # with nothing to say that rows follow, it may be a key and its value
        while any(kinds) and (row := compiled(_BRACKETED_ROW).match(text, position)):
            values = list(compiled(_BRACKETED_CELL).finditer(text, *row.span(1)))
            if len(values) != len(kinds):
                break
            for value, kind in zip(values, kinds, strict=True):
                # A number would no longer parse, and a word in lower case is another field.
                if kind and value.lastindex and not value[0][1].islower():
                    yield *value.span(value.lastindex), kind
            position = row.end()


def aligned_cells(text: str, kinds_of: KindsOf) -> Iterator[Hit]:
    """The same as pandas prints a table: each cell ends where its heading does."""
    read_to = 0
    for heading in compiled(_ALIGNED_HEADING).finditer(text):
        names = list(compiled(r"\w+").finditer(heading[0]))
        kinds = kinds_of([name[0] for name in names]) if heading.start() >= read_to else []
        width, row = len(heading[0]), heading.end() + 1
        while any(kinds) and compiled(r"\d[^\n]*+").fullmatch(text, row, row + width):
            line = text[row : row + width]
            if len(line) < width or text[row + width : row + width + 1].isalnum():
                break
            ends = [line.find(" "), *(name.end() for name in names)]
            for (start, end), kind in zip(pairwise(ends), kinds, strict=True):
                if kind and (value := line[start:end].strip()):
                    yield row + end - len(value), row + end, kind
            read_to = row = row + width + 1


RULE = Rule(
    rf'[,|;\t] ?"?{_SECRET_HEADING}"? *[|\t\r\n]|(?:^|[,;\n])"?{_SECRET_HEADING}"?[,;\t]\S',
    partial(cells, kinds_of=_secret_kinds),
    hint=r'(?i:sword|sswd|pwd|[i_ ]key|secret|token|密码)"? *[|\t\r\n,;]',
)
