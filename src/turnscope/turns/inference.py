"""Infers a session's turns from its spans, counting each model call and tool call once."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnscope.records import (
    AgentSpan,
    AnySpan,
    Message,
    ModelSpan,
    Recording,
    ToolSpan,
    Turn,
)
from turnscope.records.history import Inputs, full_input, model_spans
from turnscope.turns.duplicates import counted_models, is_duplicate_tool_call
from turnscope.turns.hosted import HostedCalls, without_results
from turnscope.turns.inputs import History, replied_at, resumed_at
from turnscope.turns.nesting import SpanTree
from turnscope.turns.pairing import fits, pair_results
from turnscope.turns.retrievals import retrievals_in
from turnscope.turns.steps import (
    Actor,
    Awaited,
    PlacedStep,
    ToolRun,
    TurnDraft,
    finish_turn,
    mark_deadline,
)
from turnscope.turns.text_calls import asked_for, observed
from turnscope.turns.threads import Thread, main_thread, user_request

# An agent may keep several histories going: its own, a summarizer's, parallel branches.
_MAX_HISTORIES = 8


class HistoryLink(Struct, gc=False):
    """How one model call goes on from the call before it in its history."""

    history: History
    call: ModelSpan
    turn: int | None  # None for the messages that a transcript has after its last reply
    start: int  # where the messages that were added since then begin
    is_prompted: bool  # a user message among them is a request, and not a tool's result


class TurnInference:
    """A session's turns and steps, the actors that took them, and what was said."""

    def __init__(self, recording: Recording) -> None:
        spans = recording.spans
        self.tree = SpanTree(spans)
        self.steps: list[PlacedStep] = []
        self.messages: list[Message] = []  # each once, in order
        self._threads: dict[History, Thread] = {}
        root = self.tree.spans.get(recording.session.root_id or "")
        self.root = Actor(root if isinstance(root, AgentSpan) else None, None)
        self.actors = [self.root]
        self.actor_of: dict[str, Actor] = {self.root.span.id: self.root} if self.root.span else {}
        self._runs: dict[str, ToolRun] = {}
        self._drafts = [TurnDraft(Turn(0, None, [], self.root.agent_id), self.root)]
        self._links: list[tuple[ModelSpan, HistoryLink | None]] = []

        self._hosted = HostedCalls()
        self._tools_may_be_unlisted = False

        self._models = models = model_spans(spans)
        counted = counted_models(list(models.values()), self.tree) if len(models) > 1 else {}
        inputs = Inputs(models)
        for span in spans:
            if isinstance(span, ToolSpan):
                self._add_tool(span)
            elif isinstance(span, ModelSpan):
                span = models[span.id]
                messages = inputs.of(span)
                call = counted.get(span.id, span)
                if call and call.status == "running" and recording.session.state != "running":
                    call = replace(call, cost_partial=True)  # its process died before the reply
                if call and call.is_side_call:
                    self._add_side_call(call)
                    call = None
                self._links.append((span, self._add_model(call, messages) if call else None))
            elif isinstance(span, AgentSpan):
                self._actor(span)

        for draft in self._drafts:
            if draft.asks or draft.runs or draft.strays or draft.hosted:
                self.steps += finish_turn(draft, recording.session.policy.overruled)
            draft.previous = None  # a long chain of these would be freed by deep recursion
        turns = (draft.turn for draft in self._drafts)
        self.turns = [turn for turn in turns if turn.model or turn.steps or turn.side_calls]
        for actor in self.actors:
            mark_deadline(actor)
        self._release()
        self.retrievals = retrievals_in(spans)
        self.threads = list(self._threads.values())
        self.main = main_thread(self.threads, self.root)
        self.request = user_request(self.threads, self.main, self.root, self.retrievals)
        self.prompt = self.main.prompt if self.main else None

    def input_of(self, call: ModelSpan) -> list[Message]:
        """The whole input of one model call."""
        return full_input(call, self._models)

    def linked_inputs(self) -> Iterator[tuple[HistoryLink, Sequence[Message]]]:
        """The whole input of each model call that is part of a history, valid until the next."""
        inputs = Inputs(self._models)
        for span, link in self._links:
            messages = inputs.of(span)
            if link:
                yield link, messages

    def _release(self) -> None:
        """Undo the reference cycles, so that no garbage collection is needed to free the spans."""
        for draft in self._drafts:
            draft.runs.clear()
        for actor in self.actors:
            actor.open.clear()
            actor.latest = actor.inherited = None

    def _actor(self, span: AgentSpan | ToolSpan | None) -> Actor:
        """The actor that `span` is: an agent, or a tool that makes calls of its own."""
        if span is None:
            return self.root
        if span.id not in self.actor_of:
            caller = self.tree.caller(span)
            parent = self.actor_of.get(caller.id, self.root) if caller else self.root
            if isinstance(caller, ToolSpan) and caller.id in self._runs:
                parent = self._actor(caller)
            actor = self.actor_of[span.id] = Actor(span, parent)
            parent.last_child = span
            self.actors.append(actor)
        return self.actor_of[span.id]

    def _caller(self, span: AnySpan) -> Actor:
        return self._actor(self.tree.caller(span))

    def _add_tool(self, span: ToolSpan) -> None:
        caller = self.tree.caller(span)
        outer = self._runs.get(caller.id) if isinstance(caller, ToolSpan) else None
        actor = self._actor(caller)
        if outer and not actor.latest and is_duplicate_tool_call(outer.named, span):
            outer.inner = span
            self._runs[span.id] = outer
            return
        actor = _actor_that_asked(actor, span)
        draft = _turn_that_asked(actor, span) or (outer and outer.draft) or actor.inherited
        draft = draft or self._drafts[0]
        self._runs[span.id] = run = ToolRun(span, actor, draft)
        draft.runs.append(run)
        if isinstance(actor.span, AgentSpan):
            actor.last_child = None

    def _add_side_call(self, call: ModelSpan) -> None:
        turn = self._drafts[-1].turn
        if isinstance(turn.side_calls, list):
            turn.side_calls.append(call)
        else:
            turn.side_calls = [call]

    def _add_model(self, span: ModelSpan, messages: Sequence[Message]) -> HistoryLink | None:
        actor = self._caller(span)
        index = len(self._drafts)
        is_turn = span.status != "stopped" or span.start_ns is not None or bool(span.output)
        draft = TurnDraft(Turn(index, span, [], actor.agent_id), actor)
        draft.asks = asked_for(span, messages)
        link = None
        if messages and not span.shed:
            link = self._follow(draft, span, messages, is_turn)
        else:
            actor.open.clear()  # what it was sent is not known, so nothing is missed in it
            _deliver_unfollowed(actor.latest, messages, span.shed)
        if is_turn:
            self._drafts.append(draft)
            actor.latest, actor.last_child = draft, None
            actor.turns.append(draft.turn)
        if span.output and span.output[0].hosted_calls:
            draft.hosted = self._hosted.add(span.output[0].hosted_calls)
        self._excuse_unlisted_tools(draft, span)
        self.messages += draft.turn.new_messages
        self.messages += span.output[:1]
        return link

    def _excuse_unlisted_tools(self, draft: TurnDraft, span: ModelSpan) -> None:
        """Once a history adds tools, or starts out of sight, no request lists them all."""
        if span.server_history and span.base_id is None:
            self._tools_may_be_unlisted = True
        for message in (*span.added, *span.output):
            self._tools_may_be_unlisted |= message.adds_tools
        if self._tools_may_be_unlisted:
            draft.asks = [
                replace(ask, fault=None) if ask.fault and ask.fault.kind == "unknown_tool" else ask
                for ask in draft.asks
            ]

    def _follow(
        self, draft: TurnDraft, span: ModelSpan, messages: Sequence[Message], is_turn: bool
    ) -> HistoryLink:
        """Join a model call to the history that it goes on with, and hand over the results."""
        actor, turn = draft.actor, draft.turn
        before, start = _find_history(actor.open, messages)
        fresh = messages[start:]
        turn.new_messages, turn.new_from = fresh, start
        if before and before.history:
            actor.open.remove(before)
            draft.history = before.history
            _deliver(before, without_results(before.hosted, fresh), is_turn)
            draft.is_prompted = not before.asks and not before.runs
            if is_turn:
                draft.history.advance(messages)
            if before.turn.reply and fresh and fresh[0].role == "assistant":
                turn.new_messages, turn.new_from = fresh[1:], start + 1
        else:
            if not actor.open:
                _deliver_unfollowed(actor.latest, messages, False)
            draft.history = History(messages)
            self._threads[draft.history] = Thread(actor, [])
        self._threads[draft.history].turns.append(turn)
        draft.previous = before
        actor.open.insert(0, draft)
        del actor.open[_MAX_HISTORIES:]
        index = turn.index if is_turn else None
        return HistoryLink(draft.history, span, index, start, draft.is_prompted)


def _find_history(
    open_turns: list[TurnDraft], messages: Sequence[Message]
) -> tuple[TurnDraft | None, int]:
    """Find the turn that `messages` follows, and where its new messages start."""
    unchanged = None
    for draft in open_turns:
        history = draft.history
        if history and history.goes_on_in(messages):
            if len(messages) > history.size or not (draft.asks or draft.runs):
                return draft, _with_reply(draft, messages, history.size)
            if not unchanged and history.is_same(messages):
                unchanged = draft
    for draft in open_turns:
        history, model = draft.history, draft.turn.model
        if history is None or model is None:
            continue
        awaited = len(draft.asks) or len(draft.runs)
        start = resumed_at(messages, history.last, awaited)
        if draft is unchanged and not _repeats(draft):
            start = history.size
        elif start is not None:
            start = _with_reply(draft, messages, start)
        elif model.output:
            start = replied_at(messages, model.output[0])
        if start is None and draft.asks and messages[-1].role == "tool":
            is_awaited = any(ask.id == messages[-1].tool_call_id for ask in draft.asks)
            start = max(0, len(messages) - awaited) if is_awaited else None
        if start is not None:
            return draft, start
    return None, 0


def _with_reply(draft: TurnDraft, messages: Sequence[Message], start: int) -> int:
    """Go back to the reply, if what looked like the old end is a new result that repeats it."""
    model = draft.turn.model
    if model and model.output and draft.asks and len(messages) < start + len(draft.asks):
        replied = replied_at(messages, model.output[0])
        return start if replied is None else min(start, replied)
    return start


def _repeats(draft: TurnDraft) -> bool:
    """Whether a turn got what the one before did, so that a full window would not change."""
    before = draft.previous
    if before is None or not (before.results and (result := before.results[-1])):
        return False
    if draft.runs:
        return str(draft.runs[-1].span.result) == result.content or before.asks == draft.asks
    return before.asks == draft.asks


def _deliver(draft: TurnDraft, fresh: Sequence[Message], to_model: bool) -> None:
    """Give a turn the messages that the next model call added."""
    model = draft.turn.model
    if model and not model.output:
        # The reply was not recorded, but the history now holds it.
        draft.asks = tuple(call for message in fresh for call in message.tool_calls)
    elif model and draft.asks and not model.output[0].tool_calls:
        draft.asks, draft.results = observed(draft.asks, fresh)
        return
    awaited = draft.actor.awaited
    if awaited:
        ids = {ask.id for ask in draft.asks}
        fresh = [m for m in fresh if m.tool_call_id in ids or not _deliver_late(awaited, m)]
    if draft.asks:
        draft.results = results = pair_results(draft.asks, fresh)
        for place, ask in enumerate(draft.asks):
            if ask.id and results[place] is None:
                awaited[ask.id] = results, place
    else:
        draft.strays = [message for message in fresh if message.role == "tool"]
    draft.next_input = fresh if to_model else None


def _deliver_late(awaited: Awaited, message: Message) -> bool:
    """Give a result to an earlier turn that is still waiting for it, if there is one."""
    if slot := awaited.pop(message.tool_call_id, None):
        results, place = slot
        results[place] = message
    return slot is not None


def _deliver_unfollowed(
    draft: TurnDraft | None, messages: Sequence[Message], is_shed: bool
) -> None:
    """Give a turn its results where this input or the turn's own was not recorded in full."""
    if draft and draft.asks:
        results = [message for message in messages[-len(draft.asks) :] if message.role == "tool"]
        draft.results = pair_results(draft.asks, results)
        draft.is_shed = is_shed


def _actor_that_asked(actor: Actor, span: ToolSpan) -> Actor:
    """Another instrumentation's agent may hold a tool's span, but not the call that asked."""
    asker: Actor | None = actor
    while asker and not asker.latest and isinstance(asker.span, AgentSpan):
        asker = asker.parent
    if asker and asker is not actor and asker.latest and span.call_id:
        return asker if any(ask.id == span.call_id for ask in asker.latest.asks) else actor
    return actor


def _turn_that_asked(actor: Actor, span: ToolSpan) -> TurnDraft | None:
    """The latest turn, unless the call belongs to another history that is waiting for it."""
    if len(actor.open) < 2:
        return actor.latest
    best, best_score = actor.latest, 0
    for draft in actor.open:
        if len(draft.runs) < len(draft.asks):
            for ask in draft.asks[:64]:
                has_id = ask.id is not None and ask.id == span.call_id
                score = 2 * has_id + (ask.name == span.name and 1 + fits(ask, span))
                if score > best_score:
                    best, best_score = draft, score
    return best
