"""Phone numbers, payment cards, US social security numbers and Chinese resident IDs.

They share one pass over the runs of digits, as one run can only be one of them.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise

from turnscope.redaction.rules import cues
from turnscope.redaction.rules.columns import Columns
from turnscope.redaction.rules.rule import AS_ZEROS, DIGITS, Hit, Rule, compiled
from turnscope.redaction.rules.surroundings import is_in_a_dump, is_in_code
from turnscope.redaction.sieve import matching

_GAP = r"(?:[ .\-/]|/ |  | [-/] |[ .-]?\(|\)[ .-]?)"
# For a text whose digits are all zeros, as `re` finds one character much faster than any of ten.
# The look-ahead spares the many gaps being tried where none can start.
_RUN = rf"0(?=[0 .\-/()]{{5}})0*+(?:(?=[ .\-/()]){_GAP}0++)*+"
_EXTENSION = r"(?i: ?(?:x|,? ?ext\.?|extension|转|分机) ?[0-9]{1,6})(?![A-Za-z0-9])"
_MONTH_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_BIRTH = rf"(?:19|20)\d\d{_MONTH_DAY}"
_COUNTY = r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])\d{4}"
_CN_ID = rf"{_COUNTY}{_BIRTH}\d{{3}}[\dXx]"
_OLD_CN_ID = rf"{_COUNTY}[3-9]\d{_MONTH_DAY}\d{{3}}"
_CN_MOBILE = r"(?:(?:00)?86)?1[3-9]\d{9}"
_ISSUED = (
    r"4\d{12}(?:\d{3}){0,2}|(?:5\d|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12,14}|35\d{14,17}"
    r"|6\d{15,18}|(?:1800|2131)\d{11}|(?:50(?:18|20|38)|5612|5893|6304|6390|6759|676[1-3]|0604)\d{8,15}"
)
_CARD_GROUPS = r"\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}(?:\1\d{1,3})?|\d{6}\1\d{4,5})"
_YEAR, _DAY = r"(?:1[89]|20)\d\d", r"[0-3]?\d"
_NOT_A_PHONE = (
    rf"{_YEAR}([-/. ])[01]?\d\1{_DAY}(?:[ -].*)?|{_DAY}([-/. ]){_DAY}\2{_YEAR}(?:[ -].*)?"  # dates
    rf"|{_DAY}([-/.]){_DAY}\3\d\d(?: .*)?|{_YEAR}(?:[-/ ]+{_YEAR})+|{_BIRTH}(?:[- ]\d+)?"
    rf"|{_DAY} +{_YEAR}|[1-9]\d*\.0(?:\.\d+)+"  # after a month's name, and a version
    r"|(?:[1-9]\d*|0)\.\d+|[1-9]\d{0,2}(?:[ .]\d{3})*[ .]000|[1-9][\d ]*\.\d\d?"  # amounts
    r"|(?:[1-9]\d*|0)\.\d+(?: ?[-/] ?| +\(?)\d+(?:\.\d+)?\)?|[1-9]\d*00 ?- ?\d+00"  # ranges
)
# Shapes that are told apart even in a row of other numbers.
_DISTINCT_IN_ROW = (
    rf"(?<![^ /])(?:\+\d[\d().-]{{7,20}}|{_CARD_GROUPS}|\d{{11,19}}|\d{{3}}-\d\d-\d{{4}}"
    r"|(?:\+?1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}|1[3-9]\d[ -]\d{4}[ -]\d{4}"
    r"|[2-9]\d\d \d{3} \d{4}|0\d{1,4}-\d{3,8}(?:-\d{3,4})?)(?![^ /])"
)
# Dates, decimals and what is too long for any kind.
_NEVER = rf"{_YEAR}-[01]\d-[0-3]\d(?: \d\d)?|\d\d/\d\d/{_YEAR}|(?:[1-9]\d*|0)\.\d+|\d{{20,}}"
_MAX_RUN_CHARS = 48
_NO_DIGITS = str.maketrans("", "", " .-/()+")


def _luhn(digits: str) -> bool:
    doubled = digits[-2::-2].translate(_DOUBLED)
    return sum(map(int, digits[::-2] + doubled)) % 10 == 0


_DOUBLED = str.maketrans("0123456789", "0246813579")


def _is_issued_card(digits: str) -> bool:
    return compiled(_ISSUED).fullmatch(digits) is not None and _luhn(digits)


def _cn_id_checks_out(digits: str) -> bool:
    total = sum(int(digit) << (17 - place) for place, digit in enumerate(digits[:17]))
    return "10X98765432"[total % 11] == digits[17].upper()


def _distinct(written: str, digits: str, harmless: bool) -> str | None:
    """The kind that the shape alone gives. Under a harmless label, fewer shapes do."""
    size = len(digits)
    if written.lstrip("(")[0] == "+":
        signed = compiled(r"\+\d+\.\d+|\+\d{1,3}(?:[ .]000)+").fullmatch(written)
        dotted = compiled(r"\+\d{1,3}\.\d{9,10}").fullmatch(written)  # as domain registries write
        return "phone" if 8 <= size <= 17 and digits[0] != "0" and (dotted or not signed) else None
    if size >= 12:
        if compiled(r"\d+\.\d+").fullmatch(written):
            return None
        if size == 18 and compiled(_CN_ID).fullmatch(digits):
            return "cn_id" if not harmless or _cn_id_checks_out(digits) else None
        grouped = compiled(_CARD_GROUPS).fullmatch(written)
        if _is_issued_card(digits) if digits.isdigit() else False:
            regular = grouped or compiled(
                r"\d+|\d{4,8}(?:[ .-]+\d{4,8})*(?:[ .-]\d{1,4})?"
            ).fullmatch(written)
            if regular and (grouped or not harmless):
                return "card"
        is_plausible = grouped and (digits[0] in "3456" or _luhn(digits) or "-" in written)
        if is_plausible and not harmless and not compiled(_NOT_A_PHONE).fullmatch(written):
            return "card"
    if compiled(r"\d{3}([ .-])\d\d\1\d{4}").fullmatch(written):
        return None if harmless else "ssn"
    if compiled(r"(?:1[ .-]?)?\(\d{3}\)[ .-]?\d{3}[ .-]?\d{4}").fullmatch(written):
        return "phone"
    if harmless:
        return None
    if compiled(r"(?:(?:00)?1[ .-])?\d{3}(?:[ .-]| - )\d{3}(?:[ .-]| - )\d{4}").fullmatch(written):
        return "phone"
    if compiled(_CN_MOBILE).fullmatch(digits) and not compiled(_NOT_A_PHONE).fullmatch(written):
        return "phone"
    return None


def _by_cue(written: str, digits: str, cue: str | None) -> str | None:
    """The kind that a nearby word gives. Made-up and mistyped numbers fail their checksums."""
    size = len(digits)
    if cue == cues.PHONE and 6 <= size <= 15:
        dated = compiled(_NOT_A_PHONE).fullmatch(written) or _is_epoch(written)
        return "phone" if not dated or (written[:2] in ("13", "14") and size == 11) else None
    if compiled(_NOT_A_PHONE).fullmatch(written):
        return None
    if cue == cues.SSN and 8 <= size <= 15:
        return "ssn"
    if cue in (cues.CN_ID, cues.SSN) and size in (15, 18):
        return "cn_id"
    if cue == cues.ID and compiled(_OLD_CN_ID).fullmatch(written):
        return "cn_id"
    if _is_epoch(written):
        return None
    if (cue == cues.CARD and 12 <= size <= 19) or (cue == cues.ACCOUNT and 15 <= size <= 19):
        return "card"
    return "phone" if cue == cues.CONTACT and 7 <= size <= 13 else None


def _is_epoch(written: str) -> bool:
    return compiled(r"1[5-9]\d{8}(?:\d{3}){0,3}").fullmatch(written) is not None


_NATIONAL = (
    r"0[1-9]\d{7,10}|00[1-9]\d{8,12}"  # a trunk or exit code, unspaced
    r"|(?:\d{1,3}[ -]?)?\(\d{1,5}\)[ .-]?\d+(?:[ ./-]\d{2,})+"  # an area code in brackets
    r"|\(\d{1,5}\)[ .-]?\d+"
    r"|0\d{0,5}(?:(?:[ ./-]| ?/ | - )\d+){1,2}(?:[ .-]\d{2,}){0,4}"
    r"|(?:\d[ -])?\d{2,4}(?:[ -]\d{2,4}){2,4}|\d{2,5} \d{5,8}|\d{2,3}-\d{7,8}"
    r"|\d\d 9\d{4}-\d{4}"
)


def _is_national_phone(written: str, digits: str) -> bool:
    """Whether it is written the way that some country writes its phone numbers."""
    marked = written[0] == "0" or "(" in written
    size = len(digits)
    if not (8 <= size <= 15 if marked else 9 <= size <= 12):
        return False
    if not compiled(_NATIONAL).fullmatch(written) or compiled(_NOT_A_PHONE).fullmatch(written):
        return False
    if compiled(rf"\({_YEAR}\).*|0[01 ]*|0000.*|\d{{5}}-\d{{4}}|0-\d+-\d+-\d").fullmatch(written):
        return False  # a citation, bits, padding, a ZIP code, an ISBN
    return marked or not compiled(r"\d\d(?: \d\d)+").fullmatch(written)


@lru_cache(maxsize=1024)
def _classify(written: str, cue: str | None, in_path: bool) -> str | None:
    digits = written.translate(_NO_DIGITS)
    distinct = _distinct(written, digits, cue == cues.HARMLESS)
    if distinct == "ssn" and cue == cues.PHONE:
        return "phone"
    if kind := distinct or _by_cue(
        written, digits, None if in_path and cue == cues.CONTACT else cue
    ):
        return kind
    vague_will_do = cue not in (cues.HARMLESS, cues.ID) and not in_path
    return "phone" if vague_will_do and _is_national_phone(written, digits) else None


def _numbers(has_cues: bool, text: str) -> Iterator[Hit]:
    last_end = 0
    last_cue: str | None = None
    columns = Columns(text)
    shortest = 6 if has_cues else 8
    is_never_personal = compiled(_NEVER).fullmatch
    zeroed = text.encode("ascii", "replace").translate(AS_ZEROS).decode()
    for run in compiled(_RUN).finditer(zeroed):
        start, end = run.span()
        if end - start < shortest or start < last_end:
            continue
        if is_never_personal(text, start, end) and text[start - 1 : start] != "+":
            continue  # by far the commonest runs, and not worth a search for cues
        start, end = _widen(text, start, end)
        listed = last_cue and compiled(_LIST_GAP).fullmatch(text, last_end, start)
        heading = columns.cue(start, end) if has_cues else None
        cue: str | None
        if heading in cues.LABELS:
            cue = heading
        elif listed and not heading:
            cue = last_cue
        elif _needs_a_cue(text, start, end) and not (has_cues and _may_have_cue(text, start, end)):
            continue
        else:
            cue = cues.around(text, start, end)
        hits = _in_run(text, start, end, cue)
        yield from hits
        last_end, last_cue = max(end, hits[-1][1]) if hits else end, cue


def _needs_a_cue(text: str, start: int, end: int) -> bool:
    return end - start < 8 or (
        end - start < 11 and text[start] != "0" and text[start:end].isdigit()
    )


def _may_have_cue(text: str, start: int, end: int) -> bool:
    """Much faster than reading the words, which few numbers need."""
    return bool(matching(text[max(0, start - cues.REACH_CHARS) : end + 32], (_CUES,)))


_TAIL = r" \d\d?(?=:\d| ?[AaPp][Mm])| 24/7| \(\d{1,4}+(?!\)[ .-]?\d)"
_LIST_GAP = r"""[\s,;"'、/-]{1,24}+(?:(?:or|and|或者?|和) ?)?"""


def _widen(text: str, start: int, end: int) -> tuple[int, int]:
    """Take in a leading plus or bracket and a check letter, and leave out a trailing hour."""
    if text[start - 1 : start] in "+(" or text[start - 2 : start] == "+ ":
        lead = compiled(r"(?<![0-9])(?:\(?\+\(?|\+ |\()\Z").search(text, max(0, start - 3), start)
        if lead:
            start = lead.start()
            if text[start] == "(" and ")" not in text[start : min(end, start + 8)]:
                start += 1
    letter = end - start >= 17 and compiled(r"[Xx]|[ -][Xx](?![A-Za-z0-9])").match(text, end)
    if letter and len(text[start:end].translate(_NO_DIGITS)) == 17:
        end = letter.end()
    elif " " in text[end - 6 : end] and (tail := compiled(_TAIL).search(text, end - 6, end + 3)):
        end = tail.start() if tail.end() == end else end
    return start, end


def _in_run(text: str, start: int, end: int, cue: str | None) -> list[Hit]:
    lead = text[max(0, start - 24) : start]
    extension = compiled(_EXTENSION).match(text, end)
    joined_after = not extension and compiled(
        r"[A-Za-z]|-[A-Za-z0-9]*\d|:\d\d\b|,\d{2,3}\b(?![ .-]\d)"
    ).match(text, end)
    if cue in cues.LABELS and compiled(r"[A-Z](?:[a-z]{2}|[A-Z]{1,8}:)").match(text, end):
        joined_after = None  # the next field's name, in text that lost its spaces
    joined_before = text[start] not in "+(" and compiled(_JOINED).search(lead[-2:])
    if joined_before and _is_label(lead):
        joined_before = None
    joined_before = joined_before or compiled(r"(?<=\d:)\d\d(?!\d)").match(text, start)  # a time
    written = text[start:end]
    whole = not joined_before and not joined_after and end - start <= _MAX_RUN_CHARS
    if cue == cues.HARMLESS and len(written) > 12 and written.isdigit():
        cue = cues.CARD if _is_issued_card(written) and cues.is_about_paying(text, start) else cue
    kind = _classify(written, cue, lead.endswith(("/", "#"))) if whole else None
    # Under "to" or "from", shorter plain numbers are the ends of a range.
    dialable = whole and (10 <= len(written) <= 12 or not written.isdigit())
    if not kind and dialable and cue in (None, cues.ACCOUNT) and cues.is_addressee(text, start):
        kind = _classify(written, cues.CONTACT, in_path=False)
    if cue not in cues.LABELS and (
        (kind and _is_computed(text, start, end))
        or ((kind or " " in written) and _is_a_programs(text, start, end, cue))
    ):
        return []
    if kind:
        return [(start, extension.end() if extension and kind == "phone" else end, kind)]
    if written.isdigit():
        return [(start, end, kind)] if (kind := _inside_name(text, start, end, cue)) else []
    hits: list[Hit] = []
    for part in compiled(_DISTINCT_IN_ROW).finditer(written):
        if (joined_before and not part.start()) or (joined_after and part.end() == len(written)):
            continue
        shape = part[0]
        if part[1] and len(shape) > 19 and not _luhn(shape.translate(_NO_DIGITS)):
            shape = shape[:19]  # the last group is a month or a security code
        if part[1] and cue != cues.CARD and not _is_issued_card(shape.translate(_NO_DIGITS)):
            continue  # any row of four-digit numbers has this shape
        if not _is_round(shape) and (
            kind := _classify(shape, None if part.start() else cue, in_path=False)
        ):
            hits.append((start + part.start(), start + part.start() + len(shape), kind))
    is_dialled = written[0] == "+" and not _is_computed(text, start, end)
    if not hits and not joined_before and (cue == cues.PHONE or is_dialled):
        # A phone that runs into other numbers: take as many groups as one can have.
        head = compiled(rf"\+?\(?(?:\d{_GAP}?){{7,13}}\d(?=[ /])").match(written)
        if head and _classify(head[0], cue, in_path=False):
            hits.append((start, start + head.end(), "phone"))
    return hits


# What stands around a number in a formula, a dump or a listing, and not around a person's.
_COMPUTED_BEFORE = (
    r"(?:[\w)] ?\*\*? ?|\s[*/%^] |(?:<<|>>|[-+*/]=|==) ?|[\da-f][eEpP]|\d[*/^]\d* [-+] "
    r"|\b0[xX]|\.\.|arXiv:|Id: \S+ "
    r"|\d -|[-*:]\d?:|\.[a-z]{2}:|\b0o|\b[0-9a-f]{2}:|(?:\b(?i:[0-9a-f]{4,5}) ){2}"
    r"|\b[0-9a-f]{2}[ :][0-9a-f]{2} |[-dl][-r][-w][-xs][-rwxst]{6}.*"
    r"|(?i:seed|rng|state|int|long|float|decimal|range|integer|rational|hash)\w{0,2}[(=]"
    r"|(?:^|\s)[\d.]+(?:  +|\t))\Z"
)
_COMPUTED_AFTER = (
    r" ?\*\*?[\w(]| [*/%^+] [\w(]|\.\.\w| [0-9a-f]{2} [0-9a-f]{2}\b|  +[\d.]+(?:\s|$)"
    r"|(?: (?i:[0-9a-f]{4,5})\b){2}"
)
_ONLY_PEOPLE_WRITE = r"\+\d{1,3}[ (-].*|.*\d{3}\)? ?[-.]?\d{3}-\d{4}|\d{3}-\d\d-\d{4}"
_PADDED = r"(?:\d+ +)?0\d*00000\d+"  # as in a listing of addresses
# Of long integers, one in ten has a card's checksum, and many look like a Chinese mobile.
_AMONG_INTEGERS = r"(?:[{(\[]-|, -|\d{12},\s+-?)\Z"
# A size and a date, a citation, filler, a network, zeros, a time zone, the limits of 32 bits,
# a paper on arXiv, a standard and its year.
_COMPUTED = (
    rf"(?:.+[ (])?(?:{_YEAR}|0001)-[01]\d-[0-3]\d.*"
    rf"|.*\({_YEAR}\).*|0?123456789(?:0|01|1\d)?|(\d)\1+|0000\d+ .*"
    r"|\d{1,3}(?:\.\d{1,3}){3}/\d\d?|0 0 .*|.*\b00 00\b.* 00\b.*"
    rf"|[01]\d[03]0 {_YEAR}|.*\b(?:214748364[78]|429496729[56])\b.*"
    rf"|0\d(?:0\d|1[0-2])\.\d{{4}}|\d{{4}}-{_YEAR}"
    # Bits, a fraction and more, many small numbers, a signed constant, padding, code points.
    r"|[01]+|0\.\d+ .*|(?=.*\d\d)(?:\d\d? ){2,}\d \d.*"
    r"|\+ ?(?:1\d{7,8}|9+)|0\d{3}(?: 0\d{3})+"
    # A measurement, a count and a round number, filler.
    r"|[1-9]\d*\.\d{3} \d{3,4}|[1-9]\d+ \d{3,}0000|[0-2](?:\.\d+){6,}|012345678|00-00-.*"
)


def _is_a_programs(text: str, start: int, end: int, cue: str | None) -> bool:
    """In code or a dump, a number counts only by a label, a checksum or a person's punctuation."""
    written = text[start:end]
    if text[start - 1 : start + 1] == "++" or compiled(_PADDED).fullmatch(written):
        return True
    if compiled(_ONLY_PEOPLE_WRITE).fullmatch(written):
        return False
    if cue is None and is_in_a_dump(text, start, end):
        return True
    digits = written.translate(_NO_DIGITS)
    is_card = len(digits) in (15, 16) and _is_issued_card(digits)
    is_quoted = text[start - 1 : start] in "\"'"
    is_distinct = compiled(rf"\+\d{{10,15}}|{_CN_MOBILE}|{_CN_ID}").fullmatch(written)
    return not (is_card or (is_quoted and is_distinct)) and is_in_code(text, start)


def _is_computed(text: str, start: int, end: int) -> bool:
    """Whether a number with no label is a program's, for all that it has a personal shape."""
    written = text[start:end]
    if _is_round(written) or compiled(_COMPUTED).fullmatch(written):
        return True
    if compiled(_ONLY_PEOPLE_WRITE).fullmatch(written):
        return False
    lines = text[max(0, start - 48) : start]
    lead = lines.rpartition("\n")[2]
    if written.startswith("+ ") and compiled(r"(?:[\d)\]]|\b[a-z]|_\w+) \Z").search(lead):
        return True  # a sum
    if lead.endswith("[") and compiled(r"[1-9]\d{0,2}(?: \d{1,3})+\]").match(text, start):
        return True  # bytes, as Go prints them
    if len(written) in (11, 19) and written[:2] != "62" and compiled(_AMONG_INTEGERS).search(lines):
        return True
    before = compiled(_COMPUTED_BEFORE).search(lead)
    is_card = len(written) > 12 and _is_issued_card(written.translate(_NO_DIGITS))
    if is_card or compiled(_CN_MOBILE).fullmatch(written):
        # These also stand in tables of people, next to a row's number.
        is_factor = compiled(r"\*\w|\.,").match(text, end)
        return bool(is_factor or (before and not compiled(r"\s*[\d.]+\s+").fullmatch(before[0])))
    return bool(before or compiled(_COMPUTED_AFTER).match(text, end))


def _is_round(written: str) -> bool:
    """Whether it is a row of round numbers, or of numbers in equal steps."""
    groups = written.split(" ")
    if len(groups) < 3 or not all(map(str.isdigit, groups)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(groups)}
    is_row = len(set(map(len, groups))) == 1 or len(groups) > 3
    if written[0] == "0" and len(steps) > 1:
        return False
    return (
        is_row
        and (len(steps) == 1 or all(group.endswith("0") for group in groups))
        and not (len(written) == 19 and _is_issued_card("".join(groups)))
    )


_JOINED = r"(?:[A-Za-z_$€£¥]|[A-Za-z0-9]-|[A-Za-z]\.)\Z"


def _is_label(lead: str) -> bool:
    """Whether the word that touches a number names it, as in Tel.0301234567."""
    word = compiled(r"(?<![A-Za-z0-9])(?:[A-Za-z]+[.-]?|(?i:phone|mobile|tel|ssn)_)\Z").search(lead)
    return bool(word and cues.before(word[0], len(word[0])) in cues.LABELS)


def _inside_name(text: str, start: int, end: int, cue: str | None) -> str | None:
    """The few shapes that count even as part of a name, such as scan_13812345678.pdf."""
    digits = text[start:end]
    if len(digits) < 11 or cue == cues.HARMLESS or text[max(0, start - 2) : start] == "0x":
        return None
    if len(digits) == 18 and compiled(_CN_ID).fullmatch(digits) and _cn_id_checks_out(digits):
        return "cn_id"
    neighbours = text[max(0, start - 2) : start] + "|" + text[end : end + 2]
    if compiled(r"[0-9a-fA-F]-?\||[$€£¥]\||\|-?[0-9a-fA-F]").search(neighbours):
        return None  # part of a hash or a UUID, or an amount
    if len(digits) in (15, 16) and _is_issued_card(digits):
        return "card"
    in_code = compiled(r"[A-Z]-?\|").search(neighbours)
    return "phone" if not in_code and compiled(_CN_MOBILE).fullmatch(digits) else None


def _digits(count: int) -> str:
    return rf"\d(?:[ .\-/()]{{0,3}}\d){{{count - 1}}}"


# Dates, times, prices and plain runs of up to ten digits trigger nothing without a cue.
_SHAPED = (
    rf"\d{{11}}|(?:^|\D)0\d{{8}}|\+[ (]?{_digits(8)}|{_digits(11)}|\d\)[ .-]?\d\d"
    r"|\d{3}[ ./-]+\d{3}|\d[ /-]+\d{4,}[ -]?\d|\d[ .]\d\d[ .-]\d\d|(?:^|[^\d-])\d{1,3}-\d\d-\d\d"
    r"|(?:^|\D)0\d+[ ./-]+\d\d+[ .-]?\d{3}|\d{3}-\d\d-\d{3}|\d\d[ -]\d{3}[ -]\d\d|\d{4} \d\d \d"
)
_PLAIN = r"(?:^|[^\d_])\d{6}|(?i:phone|mobile|tel|ssn)_\d|\d{4}[ ./-]\d{3}|\d\d[ .-]\d{3}[ .-]?\d"

_CUES = rf"{cues.trigger(cues.PHONE, cues.CONTACT, cues.SSN)}|{cues.ADDRESSEE_KEY}\d{{2}}"

RULES = (
    Rule(_SHAPED, partial(_numbers, False), group="numbers", hint=DIGITS),
    Rule(_PLAIN, partial(_numbers, True), group="numbers", cues=_CUES, hint=DIGITS),
)
