"""The words that say what kind of request something is, and a title for requests of one kind."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from turnscope.clustering.vocabulary import SMALL_TALK
from turnscope.detectors.features import small_hash, words_of
from turnscope.redaction.markers import MARKER
from turnscope.turns.writes import name_words

# Pairs of a word's hash and its weight, sorted, so that equal requests have equal terms.
Terms = tuple[tuple[int, float], ...]

# No weight depends on other requests: two must be as alike in an empty store as in a full one.
_SMALL_TALK_WEIGHT = 0.3
_NAME_WEIGHT = 0.3  # of a word in capitals or quotes, which most often varies within a task
_LEAD_WEIGHT = 1.5  # of the first word that says something, which in English is usually the verb
_TOPIC_WEIGHT = 2.0
_TITLE_CHARS = 140
_GAP = "…"
_MOST_GAPS = 2  # for everyday words, in a title

_VALUE = re.compile(
    rf"{MARKER.pattern}|…\[cut.*|https?://\S+|[$€£¥#]?(?<![a-zA-Z0-9_])[a-zA-Z_-]*\d[!-~]*(?<![.,?!:;)'\"])"
)
_MAYBE_VALUE = re.compile(r"[\d/]")
_CUT = "…[cut"
# It starts with one class of characters, which is searched for far faster than two branches.
_NAME = re.compile(
    r"""([A-Z'"‘“「]
        (?: (?<=[^\s.!?:][ ][A-Z]) [\w-]*
          | (?<=(?<!\w)[^A-Z]) [^'"’”」\n]{1,60} ['"’”」] (?!\w) ))""",
    re.VERBOSE,
)
_ENDING = re.compile(r"(?<=\w{3})(?:l?ing|l?ed|es|e|s)$")
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|good \w+|你好|您好)(?: \w+)?[,，!！]\s*", re.IGNORECASE
)
_SMALL_TALK = SMALL_TALK - {"where", "when", "who", "how"}
_GRAMMAR = re.compile(r"^[a-z]{1,2}$|^[a-z]{5,}ly$|[我你您的了请帮要想吗呢是把一下个]")
_TOKEN = re.compile(r"(?<![a-zA-Z\d_])[^\W\d_\u3040-\u9fff]{2,}(?![a-zA-Z\d_])")
_LEAD_IN = re.compile(
    r"(?:(?:i (?:need|want|would like)|i['’]d like)(?: you)? to (?!know)|(?:can|could) you )?"
    r"(?:please )?",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def terms_of(request: str, topics: frozenset[int] = frozenset()) -> Terms:
    """A request's words without its numbers and ids. Those among `topics` count most."""
    text = request.partition(_CUT)[0]
    if _MAYBE_VALUE.search(text):
        text = " ".join([it if it.isalpha() else _without_values(it) for it in text.split(" ")])
    pieces = _NAME.split(text)
    terms = {_term(word)[0]: _NAME_WEIGHT for word in words_of(" ".join(pieces[1::2]))}
    words = words_of(" ".join(pieces[::2]))
    terms.update(map(_term, words))
    if lead := next((word for word in words if _term(word)[1] == 1 and word.isascii()), None):
        terms[_term(lead)[0]] = _LEAD_WEIGHT
    terms.update(dict.fromkeys(topics.intersection(terms), _TOPIC_WEIGHT))
    return tuple(sorted(terms.items()))


@lru_cache(maxsize=4096)
def _without_values(word: str) -> str:
    return _VALUE.sub(" ", word)


def topics_of(tools: Iterable[str]) -> frozenset[int]:
    """The words in an agent's tools' names, which are what it can be asked to do, and to what."""
    terms = (_term(word) for tool in tools for word in name_words(tool) or words_of(tool))
    return frozenset(term for term, weight in terms if weight == 1)


@lru_cache(maxsize=65_536)
def _term(word: str) -> tuple[int, float]:
    is_small_talk = word in _SMALL_TALK or _GRAMMAR.search(word)
    # "cancel", "cancels" and "cancelling" are one word.
    stem = _ENDING.sub("", word).rstrip("l")
    return small_hash(stem), _SMALL_TALK_WEIGHT if is_small_talk else 1.0


def title_of(typical: str, requests: Sequence[str]) -> str:
    """The typical request without its courtesies, and with a gap wherever the others vary."""
    text = " ".join(typical.split())
    sentences = _SENTENCE.split(text)
    while len(sentences) > 1 and not _says_something(sentences[0]):
        del sentences[0]
    text = " ".join(sentences)
    if greeting := _GREETING.match(text):
        text = text[greeting.end() :] or text
    text = _LEAD_IN.sub("", text, count=1) or text
    text = _without_what_varies(text, requests)
    text = re.sub(rf"{_GAP}(?:[ ,]*{_GAP})*\.?", _GAP, text).strip()
    if len(text) > _TITLE_CHARS:
        cut = text[:_TITLE_CHARS]
        text = (cut.rpartition(" ")[0] or cut[:-1]).rstrip(f",;:.{_GAP} ") + _GAP
    return text[:1].upper() + text[1:]


def _says_something(sentence: str) -> bool:
    if greeting := _GREETING.match(sentence):
        sentence = sentence[greeting.end() :]
    return any(weight >= 1 for _, weight in terms_of(sentence))


def _without_what_varies(text: str, requests: Sequence[str]) -> str:
    def kept_if_shared(match: re.Match[str]) -> str:
        is_shared = 2 * sum(match[0] in request for request in requests) > len(requests)
        is_pronoun = match[0] == "I"
        return match[0] if is_pronoun or (is_shared and not MARKER.match(match[0])) else _GAP

    text = _NAME.sub(kept_if_shared, _VALUE.sub(kept_if_shared, text))
    # Where the requests follow one template, an everyday word that varies is a value too.
    counts = Counter(word for request in requests for word in set(words_of(request)))
    telling = [word for word in _TOKEN.findall(text) if _term(word.lower())[1] == 1]
    varying = {word for word in telling if counts[word.lower()] <= len(requests) / 4}
    is_template = all(2 * counts[it.lower()] > len(requests) for it in set(telling) - varying)
    if not is_template or len(varying) > _MOST_GAPS or varying.issuperset(telling):
        return text
    return _TOKEN.sub(lambda match: _GAP if match[0] in varying else match[0], text)
