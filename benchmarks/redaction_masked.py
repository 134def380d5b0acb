"""What redaction masks in the public transcripts, and how much of that is harmless.

`--list` prints each distinct masked value in its context, to be labelled.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.redaction import texts_of
from benchmarks.workloads import transcripts
from turnscope.redaction import MARKER, Redactor
from turnscope.settings import Settings

# Model-labelled from the list of all kinds but people's details, and held as markers so that no
# public text is copied here.
HARMLESS = {"[secret:1c59bfd8]": "a placeholder that a model passed as a password"}


def masked(text: str, redacted: str) -> Iterator[tuple[str, str]]:
    """Each marker, with the original text around the place where it stands."""
    markers = list(MARKER.finditer(redacted))
    position = markers[0].start() if markers else 0
    for marker, following in zip(markers, [*markers[1:], None], strict=False):
        # A masked number gains quotes.
        follows = redacted[marker.end() : following and following.start()].strip("\"'")
        end = text.find(follows, position + 1) if follows or following else len(text)
        value = text[position:end].strip("\"'")[:60]
        before, after = text[max(0, position - 40) : position], text[end : end + 15]
        yield marker[0], f"{before}«{value}»{after}"
        position = end + len(follows)


def main() -> None:
    redactor = Redactor(b"benchmark", Settings())
    counts: Counter[str] = Counter()
    contexts = {}
    for text in texts_of(transcripts() + transcripts(airline=False)):
        for marker, context in masked(text, redactor.text(text)):
            counts[marker] += 1
            contexts.setdefault(marker, context)
    by_kind = defaultdict(list)
    for marker in counts:
        by_kind[marker[1:].partition(":")[0]].append(marker)
    for kind, markers in by_kind.items():
        print(f"{kind}: {sum(map(counts.get, markers)):,} masked, {len(markers)} distinct")
        for marker in markers if "--list" in sys.argv else ():
            print(f"  {marker} {counts[marker]} {contexts[marker]!r}")
    for kind in ("name", "street", "birth_date"):  # not labelled
        for marker in by_kind[kind]:
            del counts[marker]
    harmless = {marker: why for marker, why in HARMLESS.items() if marker in counts}
    times = sum(counts[marker] for marker in harmless)
    print(
        f"Harmless (model-labelled): {times} of {counts.total():,} ({times / counts.total():.2%});"
        f" {len(harmless)} of {len(counts)} distinct values ({len(harmless) / len(counts):.2%})"
    )
    for marker, why in harmless.items():
        print(f"  {counts[marker]} times: {why}")


if __name__ == "__main__":
    main()
