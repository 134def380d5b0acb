"""Tells whether a rerun has the root cause of the session that its case came from."""

import re
from collections.abc import Iterator, Sequence

from turnscope.detectors.analysis import diagnose
from turnscope.detectors.fingerprint import fingerprint
from turnscope.detectors.registry import kind_named
from turnscope.detectors.story import tell
from turnscope.pipeline.user_detectors import named
from turnscope.providers import read_messages
from turnscope.records import Finding, ModelSpan, Recording, Session, Step
from turnscope.regression.cases import RegressionCase, RootCause
from turnscope.testing.recorded_tools import RecordedTools
from turnscope.testing.traces import TracedSession
from turnscope.tracer import control
from turnscope.turns.inference import TurnInference

_TOOL_ERRORS = ("tool_error", "timeout", "cancelled")
# No call could have avoided these. Any other error may be the fault of the call that got it.
_OUTAGE = re.compile(
    r"time[d ]*out|deadline|connect|network|unavailable|unreachable|\bdown\b|overloaded|rate.?limit"
    r"|too many requests|try again later|gateway|internal (?:server )?error|\b(?:429|50[0-4])\b"
    r"|超时|连接|不可用|繁忙|限流|稍后",
    re.IGNORECASE,
)


class Rerun:
    """One run of a generated case, held against its cause."""

    def __init__(
        self, case: RegressionCase, cause: RootCause, run: TracedSession, tools: RecordedTools
    ) -> None:
        self._cause, self._run, self._tools = cause, run, tools
        self._findings = run.detail.findings
        if cause.kind == "asked_again":
            found = diagnose(run.detail.recording, earlier=_ChatSoFar(case)).findings
            self._findings = [*self._findings, *(it for it in found if it.kind == cause.kind)]

    def problem(self) -> str | None:
        """The cause if it is back, or else a failure that has taken its place."""
        faults = [it for it in self._findings if not self._is_supplied(it)]
        if same := next(filter(self._is_the_cause, faults), None):
            return f"the root cause recurs: {tell([same], None)}"
        story = self._run.detail.info.story
        if self._run.outcome in ("ok", "recovered"):
            return None
        if self._run.outcome != "failed":
            return f"the session is {self._run.outcome}"
        # A tool's error that the agent owns up to is no fault of the agent's.
        if any(it.level == "fault" and not self._is_bad_luck(it) for it in faults):
            return f"the session failed: {story}"
        return None

    def missing_detector(self) -> str | None:
        """The user's detector that found the cause, if it did not look at this run."""
        name = self._cause.detector
        if name is None or name.startswith("turnscope."):
            return None
        return None if name in named(control.current_settings().detectors) else name

    def hidden_by(self) -> tuple[str, str] | None:
        """A tool whose recorded answer leaves it unknown whether the cause is gone, and how."""
        cause = self._cause
        if tool := next((it for it in cause.inside if it in self._tools.answered), None):
            return tool, f"the cause lay inside {tool}, which did not run"
        if cause.led_to or cause.kind != "tool_error" or _OUTAGE.search(cause.evidence):
            return None
        for finding in self._findings:
            step = self._step(finding)
            is_same_error = self._is_supplied(finding) and self._is_the_cause(finding)
            if step and is_same_error and self._was_repeated(step):
                return step.name, f"{step.name} got the call that it refused, and did not run"
        return None

    def _is_the_cause(self, finding: Finding) -> bool:
        cause = self._cause
        if finding.kind != cause.kind or finding.level == "advice":
            return False
        if not cause.was_recovered and self._was_mended(finding):
            return False
        if kind_named(cause.kind).groups_by != "evidence":
            return True
        is_as_bad = self._run.outcome == "failed" or cause.kind == "bad_arguments"
        is_reworded = finding.tool == cause.tool and is_as_bad
        return is_reworded or fingerprint(finding, self._run.detail.turns) == cause.fingerprint

    def _was_mended(self, finding: Finding) -> bool:
        """Whether it is an error of a service that then worked, as after a retry."""
        turns = [it for it in self._run.detail.turns if it.index >= (finding.turn or 0)]
        if finding.kind == "model_error":
            return bool(turns and turns[-1].model and not turns[-1].model.fault)
        steps = [step for turn in turns for step in turn.steps][(finding.step or 0) + 1 :]
        failed = self._step(finding)
        if failed is None or finding.kind not in _TOOL_ERRORS:
            return False
        is_over = self._run.outcome != "failed"
        return is_over and any(it.name == failed.name and not it.fault for it in steps)

    def _is_bad_luck(self, finding: Finding) -> bool:
        if finding.kind == "model_error":
            return self._was_mended(finding)
        return finding.kind in _TOOL_ERRORS and self._step(finding) is not None

    def _is_supplied(self, finding: Finding) -> bool:
        """Whether it is an error that the recording gave, and not a mistake in the call."""
        step = self._step(finding)
        if not (step and step.span and step.span.name in self._tools.answered):
            return False
        turn = next(it for it in self._run.detail.turns if it.index == finding.turn)
        if finding.kind == "unknown_tool":
            return any(it.name == step.name for it in (turn.model and turn.model.tools) or ())
        if finding.kind == "bad_arguments":
            asks = turn.reply.tool_calls if turn.reply else ()
            is_misfit = any(ask.fault and ask.name == step.name for ask in asks)
            return not (is_misfit or self._was_repeated(step))
        return True

    def _was_repeated(self, step: Step) -> bool:
        """Whether the failed run made this very call."""
        asked = [control.redact(it.arguments) for it in self._tools.repeated]
        asked += [it.arguments for it in self._tools.repeated]
        return step.span is not None and step.span.arguments in asked

    def _step(self, finding: Finding) -> Step | None:
        """The call whose own error a finding is."""
        turn = next((it for it in self._run.detail.turns if it.index == finding.turn), None)
        steps: Sequence[Step] = turn.steps if turn else ()
        if finding.step is None or finding.step >= len(steps):
            return None
        step = steps[finding.step]
        return step if step.fault and step.fault.kind == finding.kind else None


class _ChatSoFar:
    """A case's history, as the earlier requests that the test's store does not have."""

    is_marked_bad = True

    def __init__(self, case: RegressionCase) -> None:
        self._messages = read_messages(control.redact(case.history))

    def requests(self) -> Iterator[TurnInference]:
        span = ModelSpan("0" * 16, "chat", added=self._messages[:-1], output=self._messages[-1:])
        yield TurnInference(Recording(Session("0" * 32, "0" * 32, "earlier"), [span]))
