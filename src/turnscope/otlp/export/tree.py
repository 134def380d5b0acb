"""A session as a tree of spans: the agent, its turns, and each turn's model and tool calls.

Every id and time follows from what is stored, so a session sent twice is the same bytes.
"""

from collections import defaultdict

import msgspec

from turnscope.detectors.rules.costs import COST_SPIKE
from turnscope.otlp import attributes as names
from turnscope.otlp.export.drafts import (
    SpanDraft,
    describe,
    describe_agent,
    describe_tool,
    inferred_id,
    known,
    turn_id,
)
from turnscope.records import Feedback, Finding, Policy, Recording, Totals, Turn
from turnscope.records.history import without_reuse
from turnscope.records.totals import totals_of
from turnscope.store.summary import NEGATIVE_FEEDBACK, Ruling, Verdict, rule
from turnscope.turns.inference import TurnInference
from turnscope.turns.pointers import relocated

# What each call takes in a session that has no times, so that a waterfall shows their order.
SLOT_NS = 1_000_000
# Findings that are on their spans' labels either way; Jaeger and the SDKs stop at 128 events.
MAX_FINDING_EVENTS = 20


def build(recording: Recording, verdict: Verdict, seen_ns: int) -> list[SpanDraft]:
    """Return the session's spans, with the root last: a receiver ends the session on it.

    `verdict` is the stored one, which the writer's own detectors had a part in. `seen_ns`
    stands in for the start of a session that has no times.
    """
    return _Tree(recording, verdict, seen_ns).drafts()


class _Tree:
    def __init__(self, recording: Recording, verdict: Verdict, seen_ns: int) -> None:
        self._recording = recording
        self._session = session = recording.session
        self._verdict = verdict
        self._turns = TurnInference(recording).turns
        self._seen_ns = seen_ns
        tools_sent: set[str] = set()
        spans = without_reuse(recording.spans)  # which the attributes have no way to say
        self._recorded = {span.id: describe(span, tools_sent) for span in spans}
        self._root = self._recorded.get(session.root_id or "") or self._stand_in_root()
        # Inferred spans go out next to the call that they belong to, keyed by its id.
        self._before: dict[str, list[SpanDraft]] = defaultdict(list)
        self._after: dict[str, list[SpanDraft]] = defaultdict(list)
        self._members: list[tuple[SpanDraft, list[SpanDraft]]] = []

    def drafts(self) -> list[SpanDraft]:
        findings = defaultdict(list)
        for finding in relocated(self._verdict.findings, self._turns, self._recording.spans):
            findings[finding.turn].append(finding)
        for turn in self._turns:
            self._add_turn(turn, findings[turn.index])

        root = self._root
        before, after = self._before, self._after
        drafts = [
            draft
            for span_id, recorded in self._recorded.items()
            for draft in (*before.get(span_id, ()), recorded, *after.get(span_id, ()))
            if draft is not root
        ]
        self._place_in_time(drafts)
        self._describe_session()
        if feedback := self._recording.feedback:
            drafts.append(self._feedback(feedback))
        drafts.append(root)
        everywhere = {
            names.SESSION_ID: self._session.id,
            names.AGENT: self._session.agent,
            names.VERSION: self._session.version,
            names.CONVERSATION_ID: self._session.conversation_id,
        }
        everywhere = known(everywhere)
        for draft in drafts:
            draft.labels |= everywhere
        return drafts

    def _stand_in_root(self) -> SpanDraft:
        root = _inferred(inferred_id(self._session.id, "root"), "", None)
        describe_agent(root, self._session.agent)
        for draft in self._recorded.values():
            if draft.parent_id not in self._recorded:
                draft.parent_id = root.id
        return root

    def _add_turn(self, turn: Turn, findings: list[Finding]) -> None:
        first = turn.model or next((step.span for step in turn.steps if step.span), None)
        if first is None and not self._recorded:
            return
        # Calls that only the history shows, before any model call, go ahead of the first span.
        anchor = self._recorded[first.id] if first else next(iter(self._recorded.values()))
        parent_id = anchor.parent_id if first else self._root.id
        row_id = turn_id(anchor.id) if first else inferred_id(self._session.id, "turn", turn.index)
        row = _inferred(row_id, f"turn {turn.index}", parent_id)
        row.labels[names.ROLE] = "turn"
        is_whole_session = first is not None and anchor is self._root
        if is_whole_session:
            row = anchor
        else:
            self._before[anchor.id].append(row)

        calls = []
        for position, step in enumerate(turn.steps):
            call = self._recorded.get(step.span.id) if step.span else None
            if call is None:
                call = _inferred(inferred_id("tool", row.id, position), "", row.id)
                describe_tool(call, step.name, step.call_id, step.arguments, step.result)
                (self._after if turn.model else self._before)[anchor.id].append(call)
            if step.fault:
                call.fail(step.fault)
            calls.append(call)

        members = [anchor, *calls] if turn.model else calls
        for member in members:
            member.labels[names.TURN] = turn.index
            is_beside = member.parent_id in (parent_id, turn.agent_id)
            if is_beside and member is not self._root and not is_whole_session:
                member.parent_id = row.id
        row.labels[names.TURN] = turn.index
        if not is_whole_session:
            self._members.append((row, members))
            _list_findings(row, findings)
        for finding in findings:
            if finding.step is not None and finding.step < len(calls):
                calls[finding.step].labels[names.FINDING_PREFIX + finding.kind] = True

    def _place_in_time(self, drafts: list[SpanDraft]) -> None:
        """Give each span that lacks a time a placeholder, and say so."""
        root = self._root
        times = [t for draft in (*drafts, root) for t in (draft.start_ns, draft.end_ns) if t]
        first, last = min(times, default=self._seen_ns), max(times, default=self._seen_ns)
        slot_ns = 0 if times else SLOT_NS
        clock = first
        for draft in drafts:
            if draft.labels[names.ROLE] == "turn":
                continue
            if not draft.start_ns and not draft.end_ns:
                _fill(draft, clock, clock + slot_ns)
            else:
                _fill(draft, draft.end_ns or clock, last)
            clock = draft.end_ns or clock
        _fill(root, first, max(last, clock))
        for row, members in self._members:
            row.start_ns = min(member.start_ns or first for member in members)
            row.end_ns = max(member.end_ns or first for member in members)
            if not times:
                row.labels[names.UNTIMED] = "both"

    def _describe_session(self) -> None:
        root, session = self._root, self._session
        ruling = rule(self._verdict, self._recording.feedback)
        if ruling.outcome == self._verdict.outcome:
            # Feedback that agrees leaves the root as it was, so a backend keeps one copy of it.
            ruling = rule(self._verdict, None)
        _describe_ruling(root, ruling)
        totals = msgspec.structs.astuple(totals_of(self._turns))
        root.label(
            {
                names.TOTAL_PREFIX + name: total
                for name, total in zip(Totals.__struct_fields__, totals, strict=True)
            }
        )
        small = msgspec.structs.replace(
            session,
            attributes=None,
            resource=None,
            found=(),
            policy=Policy(overruled=session.policy.overruled),
        )
        root.label(
            {
                names.EXTERNAL_ID: session.external_id,
                names.AGENT_VERSION: session.version,
                names.FINGERPRINT: ruling.fingerprint,
                names.SESSION_RECORD: msgspec.to_builtins(small),
            }
        )
        for key, value in (session.attributes or {}).items():
            root.content[names.SESSION_ATTRIBUTE_PREFIX + key] = value
        # A receiver has neither the user's detectors nor this store's costs to compare with.
        found = [it for it in session.found if it.kind != COST_SPIKE.name]
        found += [it for it in self._verdict.findings if it.kind == COST_SPIKE.name]
        if found:
            root.content[names.FOUND] = found

    def _feedback(self, feedback: Feedback) -> SpanDraft:
        """A span of its own, since a backend cannot amend a root that it already has."""
        span_id = inferred_id(self._session.id, "feedback", feedback)
        draft = _inferred(span_id, "feedback", self._root.id)
        # At its true time it would stretch the trace's time axis over days.
        draft.start_ns = draft.end_ns = self._root.end_ns
        ruling = rule(self._verdict, feedback)
        draft.label(
            {
                names.ROLE: "feedback",
                names.OUTCOME: ruling.outcome,
                names.FEEDBACK_RECORD: known({"ok": feedback.ok, "time_ns": feedback.time_ns}),
            }
        )
        draft.content |= known({names.COMMENT: feedback.comment})
        evaluation = {
            names.EVALUATION_NAME: "feedback",
            names.EVALUATION_SCORE: float(feedback.ok),
            names.EVALUATION_LABEL: "good" if feedback.ok else "bad",
            names.EVALUATION_EXPLANATION: feedback.comment,
        }
        draft.note(names.EVALUATION_EVENT, evaluation, feedback.time_ns)
        if not feedback.ok:
            _list_findings(draft, [Finding(NEGATIVE_FEEDBACK, feedback.comment or "")])
            draft.error = feedback.comment or NEGATIVE_FEEDBACK
            draft.labels[names.ERROR_TYPE] = NEGATIVE_FEEDBACK
        return draft


def _inferred(span_id: str, name: str, parent_id: str | None) -> SpanDraft:
    return SpanDraft(span_id, name, parent_id, labels={names.INFERRED: True})


def _fill(draft: SpanDraft, start_ns: int, end_ns: int) -> None:
    if not draft.start_ns or not draft.end_ns:
        unknown = "end" if draft.start_ns else "start" if draft.end_ns else "both"
        draft.labels[names.UNTIMED] = unknown
        draft.start_ns, draft.end_ns = draft.start_ns or start_ns, draft.end_ns or end_ns


def _list_findings(draft: SpanDraft, findings: list[Finding]) -> None:
    if not findings:
        return
    kinds = list(dict.fromkeys(finding.kind for finding in findings))
    # Jaeger cannot search inside a list, so each kind also has a label of its own.
    draft.label({names.FINDINGS: kinds} | {names.FINDING_PREFIX + k: True for k in kinds})
    for finding in findings[:MAX_FINDING_EVENTS]:
        details = {
            names.FINDING_KIND: finding.kind,
            names.TURN: finding.turn,
            names.TOOL_NAME: finding.tool,
            names.EVIDENCE: finding.evidence,
        }
        draft.note(names.FINDING_EVENT, details)


def _describe_ruling(root: SpanDraft, ruling: Ruling) -> None:
    root.labels[names.OUTCOME] = ruling.outcome
    root.content |= known({names.STORY: ruling.story})
    _list_findings(root, ruling.findings)
    if cause := ruling.cause:
        root.label(
            {
                names.CAUSE_KIND: cause.kind,
                names.CAUSE_TURN: cause.turn,
                names.CAUSE_TOOL: cause.tool,
            }
        )
    if ruling.outcome == "failed":
        root.error = root.error or ruling.story or ruling.outcome
        root.labels.setdefault(names.ERROR_TYPE, cause.kind if cause else ruling.outcome)
