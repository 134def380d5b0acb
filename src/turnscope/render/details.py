"""A session's diagnosis, and all that is known about one row of its timeline."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import DecodeError, json
from rich.text import Text

from turnscope import display
from turnscope.detectors.registry import usual_fix
from turnscope.detectors.rules.conversation import CONTEXT_DROPPED
from turnscope.detectors.suspects import Suspect
from turnscope.display import as_text, one_line
from turnscope.records import AgentSpan, Finding, Json, ModelSpan, Step, ToolSpan
from turnscope.render import plots, words
from turnscope.render.tree import Node, Timeline, descend
from turnscope.render.words import field
from turnscope.turns.retrievals import DOCUMENTS, QUERY, Retrieval

_MARGIN = 10


def headline(timeline: Timeline) -> Text:
    """The outcome and totals."""
    info = timeline.detail.info
    totals = info.totals
    return words.facts(
        words.outcome(info.outcome),
        f"{info.agent} {info.version or ''}",
        words.plural(totals.turns, "turn"),
        words.plural(totals.tool_calls, "call"),
        words.plural(totals.tool_errors, "error") if totals.tool_errors else None,
        display.duration(info.duration_ms) if info.duration_ms is not None else None,
        words.cost(totals) if totals.cost_usd is not None else None,
    )


def diagnosis(timeline: Timeline, width: int, lines: int | None = None) -> Iterator[Text]:
    """What went wrong and what to do about it, each in at most `lines`."""
    info, cause = timeline.detail.info, timeline.detail.cause
    # Where lines are few, the rows' marks stand for all suspects but the first.
    suspects = [it for it in timeline.detail.suspects[: lines and 1] if not _is_cause(it, cause)]
    margin = 8 if suspects else 7
    if cause:
        story = info.story or f"{cause.kind}: {cause.evidence}"
        colour = words.OUTCOMES[info.outcome][1]
        yield from field("Cause", story, width, f"bold {colour}", lines and 2, margin)
        if fix := usual_fix(cause.kind, cause.evidence):
            yield from field("Fix", fix, width, "", lines, margin)
    elif info.request:
        yield from field("Asked", info.request, width, "", lines, margin)
    for suspect in suspects:
        text = f"Turn {suspect.turn}: {suspect.reason}"
        yield from field("Suspect", text, width, "magenta", lines and 2, margin)
    for finding in timeline.detail.findings:
        if (finding.kind, finding.level) == (CONTEXT_DROPPED, "advice"):
            yield from field("Left", finding.evidence, width, "yellow", lines and 2, margin)
    if info.detail != "whole":
        note = "Thinned: its totals and findings remain, its turns do not."
        if info.detail == "partial":
            note = "Kept in part: its earlier spans were thinned before these came."
        yield from field("Note", note, width, "yellow", lines, margin)
    elif shape := _shape(timeline, width - margin):
        yield Text.assemble((("Time" if timeline.timed else "Size").ljust(margin), "dim"), shape)


def _is_cause(suspect: Suspect, cause: Finding | None) -> bool:
    return cause is not None and (suspect.turn, suspect.step) == (cause.turn, cause.step)


def _origins(node: Node, width: int) -> Iterator[Text]:
    """Where each value in a suspect call's arguments came from."""
    label = "From"
    for origin in node.suspect.origins if node.suspect else ():
        if origin.source:
            text = words.origin(origin)
            yield from field(label, text, width, "yellow" if origin.source == "nowhere" else "")
            label = ""


def labels(timeline: Timeline) -> str:
    """The session's conversation and attributes."""
    name = timeline.detail.info.conversation_id
    return " · ".join(filter(None, [name and f"conversation {name}", _attributes(timeline)]))


def _attributes(timeline: Timeline) -> str:
    pairs = (timeline.detail.recording.session.attributes or {}).items()
    return " · ".join(f"{name}={as_text(value)}" for name, value in pairs)


def _documents(retrieval: Retrieval, width: int) -> Iterator[Text]:
    yield from _value("Query", retrieval.query, width)
    if not retrieval.documents:
        yield from field("Found", "no documents", width, "dim italic")
    for rank, document in enumerate(retrieval.documents, 1):
        yield from field(f"Found {rank}", words.scored(document), width, "cyan")
        if document.content:
            yield from field("", document.content, width)


def _shape(timeline: Timeline, width: int) -> Text:
    """Where the time went, and how the context grew."""
    line = Text()
    model, tool, idle = timeline.split_ms()
    if total := model + tool + idle:
        parts = (("model", model, "blue"), ("tools", tool, "green"), ("idle", idle, "dim"))
        for name, ms, style in parts:
            spent = f" ({display.duration(ms)})" if width > 110 else ""
            line.append(f"{name} {ms / total:.0%}{spent}  ", style)
    sizes = list(timeline.context.values())
    if len(sizes) == 1:
        line.append(f"context {words.short(sizes[0])} {timeline.context_unit}", "dim")
    elif sizes:
        line.append("context ", "dim")
        line.append(f"{words.short(sizes[0])} ")
        end = f" {words.short(sizes[-1])} {timeline.context_unit}"
        room = min(len(sizes), 40, width - line.cell_len - len(end))
        line.append(plots.sparkline(sizes, room, "cyan"))
        line.append(end)
    return line


def details(timeline: Timeline, node: Node, width: int, most: int | None = None) -> Iterator[Text]:
    """Everything about a row, what matters most first. `most` bounds each value's lines."""
    span = node.span
    if node.kind == "session":
        yield from _session(timeline, width)
    elif node.kind == "user":
        yield from field("User", node.said, width)
    elif node.kind == "fold" and node.times == 1:
        yield Text("Spans that are no part of a turn. Enter unfolds them.", "bold")
    elif node.kind == "fold":
        yield Text(f"The same call and result, {node.times} times. Enter unfolds them.", "bold")
        first = next(row for row in descend([node]) if row.step or row.fault)
        yield from details(timeline, first, width)
    elif node.step:
        yield from _step(timeline, node, node.step, width, most)
    elif isinstance(span, ModelSpan):
        yield from _cut(_model(node, span, width), most)
    elif node.retrieval:
        yield from field("Retrieval", node.retrieval.span.name, width, "bold green")
        yield from _cut(_documents(node.retrieval, width), most)
    elif span:
        yield from field(
            "Agent" if isinstance(span, AgentSpan) else "Span", span.name, width, "bold"
        )
    if not node.step and isinstance(span, AgentSpan | ToolSpan):
        for title, value in (("Arguments", span.arguments), ("Result", span.result)):
            if value not in (None, {}):
                yield from _value(title, value, width)
    if not node.step:
        yield from _trouble(timeline, node, width)
    attributes = (span and span.attributes) or {}
    if others := {key: it for key, it in attributes.items() if key not in (QUERY, DOCUMENTS)}:
        yield from _value("Span", others, width)
    for event in span.events if span else ():
        yield from field("Event", f"{event.name} {as_text(event.attributes or '')}", width)


def without_repeats(findings: Iterable[Finding]) -> list[tuple[Finding, int]]:
    """The first of each set of findings that differ only in their place, and how many there are."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.kind, finding.tool, finding.evidence), []).append(finding)
    return [(its[0], len(its)) for its in alike.values()]


def finding_lines(finding: Finding, times: int, width: int) -> Iterator[Text]:
    """A finding with its place, evidence and usual fix."""
    heading = words.facts(
        Text(one_line(finding.kind), words.LEVEL_STYLES[finding.level]),
        f"turn {finding.turn}" if finding.turn else None,
        finding.tool,
        f"×{times}" if times > 1 else None,
        f"wasted {display.money(finding.wasted_usd)}" if finding.wasted_usd else None,
    )
    label = {"advice": "Advice", "suspicion": "Suspect"}.get(finding.level or "", "Finding")
    yield Text.assemble((label.ljust(_MARGIN), "dim"), heading)
    if finding.evidence:
        yield from field("", finding.evidence, width)


def _step(
    timeline: Timeline, node: Node, step: Step, width: int, most: int | None
) -> Iterator[Text]:
    where = f"turn {node.turn.index}" if node.turn and node.turn.index else "before any turn"
    name = Text(one_line(step.name), "bold red" if step.fault else "bold green")
    ms = step.span.duration_ms if step.span else None
    heading = words.facts(name, where, None if ms is None else display.duration(ms))
    kind = "Retrieval" if node.retrieval else "Tool"
    yield Text.assemble((kind.ljust(_MARGIN), "dim"), heading)
    if node.retrieval and not step.fault:
        yield from _cut(_documents(node.retrieval, width), most)
        yield from _cut(_value("Arguments", step.arguments, width), most)
        yield from _trouble(timeline, node, width)
        return
    arguments = list(_cut(_value("Arguments", step.arguments, width), most))
    # In a pane, long arguments are cut here and given in full below, to keep the result in sight.
    deferred = most is None and len(arguments) > 2
    yield from (
        field("Arguments", as_text(step.arguments), width, lines=2) if deferred else arguments
    )
    if not step.fault:  # a long result would push these out of sight
        yield from _cut(_origins(node, width), most)
    if step.result is not None or not step.fault:
        yield from _cut(_value("Result", step.result, width, "red" if step.fault else ""), most)
    yield from _trouble(timeline, node, width)
    if step.fault:
        yield from _cut(_origins(node, width), most)
    if deferred:
        yield Text()
        yield from arguments


def _cut(lines: Iterator[Text], most: int | None) -> Iterator[Text]:
    yield from islice(lines, most)
    if rest := sum(1 for _ in lines):
        yield Text(f"{' ' * _MARGIN}and {words.plural(rest, 'more line')}", "dim")


def _trouble(timeline: Timeline, node: Node, width: int) -> Iterator[Text]:
    fault = node.fault
    result = as_text(node.step.result) if node.step else ""
    # A short result that holds the error's words has said it all.
    if fault and not (len(result) < 300 and display.fault_text(fault) in result):
        yield from field("Error", display.fault_text(fault), width, "red")
    if fault and fault.stack:
        yield from field("Stack", fault.stack.rstrip(), width, "dim")
    if node.orphan:
        yield from field("Note", "Incomplete: its parent span has not arrived.", width, "yellow")
    if node.span and node.span.shed:
        yield from field("Note", "Its content was shed, or cut by its sender.", width, "yellow")
    if node.suspect and not node.findings:
        yield from field("Suspect", node.suspect.reason, width, "magenta")
    findings = timeline.detail.findings if node.kind == "session" else node.findings
    for finding, times in without_repeats(findings):
        if fault and finding.kind == fault.kind == "tool_error" and node.step:
            continue  # the lines above are its evidence
        yield Text()
        yield from finding_lines(finding, times, width)
        if fix := usual_fix(finding.kind, finding.evidence):
            yield from field("Fix", fix, width)


def _session(timeline: Timeline, width: int) -> Iterator[Text]:
    info, recording = timeline.detail.info, timeline.detail.recording
    feedback, totals = recording.feedback, info.totals
    tokens = f"{display.count(totals.input_tokens)} in, {display.count(totals.output_tokens)} out"
    for name, text in (
        ("Asked", info.request),
        ("Session", info.id),
        ("Known as", info.external_id),
        ("Chat", info.conversation_id),
        ("Started", info.started_ns and display.moment(info.started_ns)),
        ("Tokens", totals.input_tokens is not None and tokens),
        ("Labels", _attributes(timeline)),
        ("Feedback", feedback and f"{'good' if feedback.ok else 'bad'} {feedback.comment or ''}"),
        ("Detail", info.retention),
    ):
        if text:
            yield from field(name, str(text), width)


def _model(node: Node, span: ModelSpan, width: int) -> Iterator[Text]:
    heading = words.facts(
        Text(one_line(span.model or "model"), "bold blue"),
        f"turn {node.turn.index}" if node.turn else None,
        display.duration(span.duration_ms) if span.duration_ms is not None else None,
        display.money(span.cost_usd, span.cost_partial) if span.cost_usd is not None else None,
        span.finish_reason,
    )
    yield Text.assemble(("Model".ljust(_MARGIN), "dim"), heading)
    for message in span.output:
        if message.content:
            yield from _value("Reply", message.content, width)
        for call in message.tool_calls:
            yield from field("Calls", f"{call.name} {as_text(call.arguments)}", width, "green")
        if message.reasoning:
            yield from field("Reasoning", message.reasoning, width, "dim italic")
    if usage := span.usage:
        counts = {
            "in": usage.input_tokens,
            "cached": usage.cache_read_tokens,
            "written to cache": usage.cache_write_tokens,
            "out": usage.output_tokens,
            "reasoning": usage.reasoning_tokens,
        }
        known = [f"{number:,} {name}" for name, number in counts.items() if number]
        yield from field("Tokens", " · ".join(known) or display.UNKNOWN, width)
    if span.first_chunk_ns is not None:
        yield from field(
            "Stream", f"first chunk after {display.duration(span.first_chunk_ns / 1e6)}", width
        )
    if span.parameters:
        yield from _value("Settings", span.parameters, width)


def _value(name: str, value: Json, width: int, style: str = "") -> Iterator[Text]:
    """A value on one or two lines if it is short, else as indented JSON."""
    if value is None or value == "":
        yield from field(name, "(empty)" if value == "" else "(none)", width, "dim italic")
        return
    text = as_text(value)
    structured = text.startswith(("{", "["))
    if structured and len(text) > 2 * (width - _MARGIN):
        try:
            text = json.format(text, indent=2)
        except (DecodeError, RecursionError):
            structured = False
    for line in field(name, text, width, style):
        if structured and not style:
            line.highlight_regex(r'"[^"]{1,80}"(?=:)', "cyan")
        yield line
