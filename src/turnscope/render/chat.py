"""What a model saw, as a chat, and how that changed from one turn to the next."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import json
from rich.text import Text

from turnscope.display import as_text, one_line
from turnscope.records import Message, ModelSpan, Turn
from turnscope.records.history import shared_prefix
from turnscope.render import words
from turnscope.render.tree import Timeline, size_of

_COLOURS = {"system": "magenta", "user": "cyan", "assistant": "blue", "tool": "green"}
_CONTEXT_CHARS = 30


def message_lines(message: Message, width: int, note: str = "", sign: str = "") -> Iterator[Text]:
    """One message in full. With a `sign`, as a line of a diff."""
    colour = "red" if message.fault else _COLOURS.get(message.role, "cyan")
    edge = (f"{sign} ", "green" if sign == "+" else "red") if sign else (words.RULE, colour)
    role = Text(one_line(f"{message.role} {message.name or ''}"), f"bold {colour}")
    notes = (message.fault and message.fault.kind, message.tool_call_id, note)
    heading = words.facts(role, *(Text(one_line(it), "dim") for it in notes if it))
    yield Text.assemble(edge if sign else "", heading)
    parts = [(f"(reasoning) {message.reasoning}", "dim italic")] if message.reasoning else []
    for hosted in message.hosted_calls:
        asked = "" if hosted.arguments is None else as_text(hosted.arguments)
        result = "" if hosted.result is None else f" → {hosted.result}"
        parts.append(
            (f"(hosted) {hosted.name} {asked}{result}", "red" if hosted.fault else "green")
        )
    if message.is_summary and not message.reasoning:
        parts.append(("(the provider's summary of what came before)", "dim italic"))
    if message.content or not (parts or message.tool_calls):
        parts.append((message.content, "") if message.content else ("(empty)", "dim italic"))
    for call in message.tool_calls:
        arguments = "" if call.arguments is None else as_text(call.arguments)
        parts.append((f"→ {call.name} {arguments}", "red" if call.fault else "green"))
    for text, style in parts:
        for line in words.wrapped(text, width - 2):
            yield Text.assemble(edge, (line, style))


def conversation(timeline: Timeline, turn: Turn | None, width: int) -> Iterator[Text]:
    """Every message that was sent in a turn, then the reply."""
    if turn is None or turn.model is None:
        yield from words.paragraph("No model call was recorded here. Pick a turn.", width, "dim")
        return
    messages = timeline.messages(turn)
    size = f"{words.short(sum(map(size_of, messages)))} chars"
    heading = f"Turn {turn.index} was sent {words.plural(len(messages), 'message')}"
    yield words.facts(Text(heading, "bold"), size)
    if turn.model.shed:
        yield Text("Its content is not whole: memory ran short, or its sender cut it.", "yellow")
    if turn.model.tools:
        offered = ", ".join(tool.name for tool in turn.model.tools)
        yield from words.paragraph(f"Tools offered: {offered}", width, "dim")
    for number, message in enumerate(messages, 1):
        yield Text()
        yield from message_lines(message, width, f"#{number}")
    for message in turn.model.output:
        yield Text()
        yield Text("── the reply ".ljust(min(width, 60), "─"), "dim")
        yield from message_lines(message, width)


def changes(timeline: Timeline, turn: Turn | None, width: int) -> Iterator[Text]:
    """What left and entered the context since the agent's turn before, or the request before."""
    if turn is None or turn.model is None:
        yield from conversation(timeline, turn, width)
        return
    earlier = timeline.previous(turn)
    before, after = timeline.messages(earlier), timeline.messages(turn)
    since = f"Since turn {earlier.index}" if earlier else "First turn"
    if taken_over := timeline.detail.context_before.get(turn.index):
        earlier, before, since = None, taken_over, "Since the request before"
    same = shared_prefix(before, after)
    left, entered = _missing(before, after, same), _missing(after, before, same)
    grown = sum(size_of(after[at]) for at in entered) - sum(size_of(before[at]) for at in left)
    yield words.facts(
        Text(since, "bold"),
        Text(f"+{len(entered)} entered", "green"),
        Text(f"−{len(left)} left", "red" if left else "dim"),
        f"{'−' if grown < 0 else '+'}{words.short(abs(grown))} chars",
    )
    if earlier and earlier.model:
        for note in _changed_settings(earlier.model, turn.model):
            yield from words.paragraph(note, width, "yellow")
    if same < len(before) and not left:
        yield Text(f"The order changed from message #{same + 1} on.", "yellow")
    if same in left and same in entered and before[same].role == after[same].role:
        yield from _edit(before[same].content, after[same].content, same, width)
    for sign, places, messages in (("−", left, before), ("+", entered, after)):
        for at in places:
            yield Text()
            note = f"{'was ' * (sign == '−')}#{at + 1}"
            yield from message_lines(messages[at], width, note, sign)


def _missing(these: Sequence[Message], those: Sequence[Message], start: int) -> list[int]:
    """Where `these` have messages that `those` lack. Of two alike, the later is missing."""
    spare = Counter(json.encode(message) for message in those[start:])
    places = []
    for at in range(start, len(these)):
        key = json.encode(these[at])
        spare[key] -= 1
        if spare[key] < 0:
            places.append(at)
    return places


def _edit(old: str, new: str, place: int, width: int) -> Iterator[Text]:
    """Point at a small change in a long message, such as a clock in the system prompt."""
    at = shared_prefix(old, new)
    if at + shared_prefix(old[::-1], new[::-1]) < max(len(old), len(new)) / 2 or old == new:
        return
    yield Text()
    yield Text(f"Message #{place + 1} was edited at character {at + 1:,}", "yellow")
    start = max(0, at - _CONTEXT_CHARS)
    for name, text, style in (("was", old, "red"), ("now", new, "green")):
        yield from words.field(name, "…" * bool(start) + text[start:], width, style, 1, margin=5)


def _changed_settings(before: ModelSpan, after: ModelSpan) -> Iterator[str]:
    if before.model and after.model and before.model != after.model:
        yield f"Model: {before.model} → {after.model}"
    if before.tools is not None and after.tools is not None:
        old, new = ({tool.name: tool for tool in span.tools or ()} for span in (before, after))
        edited = {name for name in old.keys() & new if old[name] != new[name]}
        for verb, names in (
            ("withdrawn", old.keys() - new),
            ("added", new.keys() - old),
            ("edited", edited),
        ):
            if names:
                yield f"Tools {verb}: {', '.join(sorted(names))}"
