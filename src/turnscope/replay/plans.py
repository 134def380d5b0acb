"""Turns a recorded turn into the request that replays it, or says why it cannot be replayed."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

import msgspec
from msgspec import Struct

from turnscope.detectors.suspects import Suspect
from turnscope.display import one_line
from turnscope.errors import InputError, NotFoundError
from turnscope.records import Json, Message, ModelSpan, ToolSpec, Turn
from turnscope.records.history import full_input, model_spans
from turnscope.redaction import MARKER
from turnscope.replay.bodies import ModelRequest, recorded_api
from turnscope.replay.client import APIS, Endpoint, choose_endpoint, maker_of
from turnscope.replay.made_up import is_withheld
from turnscope.replay.parameters import replayed_parameters
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.sessions import SessionDetail, session_detail, stream_sessions

# A mark ends a JSON string, which may itself be inside one.
_CUT = re.compile(r'…\[cut: (\d+) (chars|items) in all\]\\*"')
_MEDIA = re.compile(r"\[(?:image|audio|video|file|document|application)[\w./+-]*, [^\]]{1,2000}\]")
_MAX_TRIED = 200  # of a mode's sessions


class ReplayChoices(Struct, kw_only=True):
    """What the user wants other than as it was recorded."""

    system: str | None = None
    model: str | None = None
    base_url: str | None = None
    api: str | None = None
    parameters: Mapping[str, Json] = {}  # None takes one out


class ReplayPlan(Struct):
    """A request that is ready to send. `notes` say how it differs from what the model saw."""

    detail: SessionDetail
    turn: Turn
    suspect: Suspect | None
    endpoint: Endpoint
    request: ModelRequest
    notes: list[str]


def system_prompt(messages: Sequence[Message]) -> list[Message]:
    """The system messages that an input begins with."""
    return list(takewhile(lambda it: it.role == "system", messages))


def plan_turn(detail: SessionDetail, index: int | None, choices: ReplayChoices) -> ReplayPlan:
    """Plan the replay of one turn, by default the first suspect. This sends nothing."""
    if detail.info.detail == "none":
        raise InputError(
            f"session {detail.info.id} was thinned, so what its model was sent is gone;"
            " failed sessions stay whole, and sample_rate keeps more of the others"
        )
    suspects = [_first_repeat(detail, it) for it in detail.suspects]
    if index is None and not suspects:
        raise InputError(f"session {detail.info.id} has no suspect turn: choose one with --turn")
    turn = detail.turn(suspects[0].turn if index is None else index)
    assert turn.model
    span, notes = turn.model, list[str]()
    where = f"turn {turn.index} of session {detail.info.id}"
    if index is None and turn.index != (first := detail.suspects[0].turn):
        notes.append(f"The loop's first call, in turn {first}, was fair. This is its first repeat.")
    messages = _whole_input(detail, span, where, notes)
    if choices.system is not None:
        messages[: len(system_prompt(messages))] = [Message("system", choices.system)]
    tools = _tools(detail, span, notes)
    _check_content(messages, tools, where, notes)
    recorded_model = span.request_model or span.model
    if not (model := choices.model or recorded_model):
        raise InputError(f"{where} does not say which model it asked: name one with --model")
    source = recorded_api(span)
    api = choices.api or _api_for(model, recorded_model, source or span.provider)
    parameters, left_out = replayed_parameters(span.parameters or {}, source, api, bool(tools))
    thinking = parameters.get("thinking")
    if thinking and thinking.get("type") == "enabled" and messages[-1].role == "tool":
        # Amid tool calls, the API wants the signed thoughts back, and those are not recorded.
        del parameters["thinking"]
        left_out.append("thinking")
    if left_out := [name for name in left_out if name not in choices.parameters]:
        notes.append(f"Left out these parameters: {one_line(', '.join(left_out))}.")
    parameters.update(choices.parameters)
    request = ModelRequest(
        model, messages, tools, {name: it for name, it in parameters.items() if it is not None}
    )
    suspect = next((it for it in suspects if it.turn == turn.index), None)
    served_by = span.provider if maker_of(model) == maker_of(recorded_model or "") else None
    endpoint = choose_endpoint(model, choices.base_url, api, served_by)
    return ReplayPlan(detail, turn, suspect, endpoint, request, notes)


def plan_mode(
    reader: Reader, filters: Filters, choices: ReplayChoices, limit: int
) -> tuple[list[ReplayPlan], list[str]]:
    """Plan the latest matching sessions' first suspects. Also say why any were passed over."""
    plans: list[ReplayPlan] = []
    passed_over = []
    for info in stream_sessions(reader, filters, limit=limit + _MAX_TRIED):
        try:
            plans.append(plan_turn(session_detail(reader, info.id), None, choices))
        except (InputError, NotFoundError) as error:
            passed_over.append(str(error))
        if len(plans) == limit:
            break
    return plans, passed_over


def _first_repeat(detail: SessionDetail, suspect: Suspect) -> Suspect:
    """A loop is dated from its first call, which was a fair one: the bad step is the second."""
    loops = ((it.turn, it.step) for it in detail.findings if it.kind == "loop")
    turns = [it for it in detail.turns if it.index >= suspect.turn]
    if suspect.step is None or (suspect.turn, suspect.step) not in loops or not turns:
        return suspect
    first = turns[0].steps[suspect.step]
    for turn in () if first.fault else turns[1:]:
        for place, step in enumerate(turn.steps):
            if (step.name, step.arguments) == (first.name, first.arguments):
                return Suspect(turn.index, suspect.reason, step.name, place)
    return suspect


def _api_for(model: str, recorded_model: str | None, source: str | None) -> str:
    """The API that was recorded, unless the model is now another maker's."""
    maker = maker_of(model)
    if source in APIS and maker in (None, maker_of(recorded_model or ""), APIS[source].provider):
        return source
    return maker or "openai"


def _whole_input(
    detail: SessionDetail, span: ModelSpan, where: str, notes: list[str]
) -> list[Message]:
    calls = model_spans(detail.recording.spans)
    messages = full_input(span, calls)
    first = calls.get(span.id, span)
    is_shed = first.shed
    for _ in calls:  # a bound, since damaged input can make a ring of bases
        if not ((first.kept or first.reused) and first.base_id and first.base_id in calls):
            break
        first = calls[first.base_id]
        is_shed |= first.shed
    if is_shed or first.kept or first.reused:
        raise InputError(f"{where} was kept only in part, so its input cannot be sent again")
    if not messages or any(is_withheld(it.content) for it in messages):
        raise InputError(f"{where} was recorded without its input, so there is nothing to send")
    if first.server_history and not first.server_history.is_conversation:
        raise InputError(
            f"{where} goes on from a reply that the provider keeps and this session lacks,"
            " so the start of its input is not known"
        )
    if first.server_history:
        notes.append("What the provider's conversation held before this session is not sent.")
    return messages


def _tools(detail: SessionDetail, span: ModelSpan, notes: list[str]) -> Sequence[ToolSpec]:
    if span.tools is not None:
        return span.tools
    properties: dict[str, dict[str, Json]] = {}
    for reply in filter(None, (turn.reply for turn in detail.turns)):
        for call in reply.tool_calls:
            names = call.arguments if isinstance(call.arguments, dict) else ()
            properties.setdefault(call.name, {}).update({name: {} for name in names})
    if properties:
        notes.append("Its tools were not recorded: those that it called are offered, undescribed.")
    return [ToolSpec(name, None, {"properties": it}) for name, it in properties.items()]


def _check_content(
    messages: Sequence[Message], tools: Sequence[ToolSpec], where: str, notes: list[str]
) -> None:
    parts = {
        f"message {number} ({it.role})": (it.content, it.tool_calls)
        for number, it in enumerate(messages, 1)
    }
    texts = {name: msgspec.json.encode(it).decode() for name, it in parts.items()}
    texts["a tool's definition"] = msgspec.json.encode(tools).decode()
    for name, text in texts.items():
        if cut := _CUT.search(text):
            size = f"{int(cut[1]):,} {'characters' if cut[2] == 'chars' else 'items'}"
            raise InputError(
                f"{where} has a cut input: {name} had {size}, and only its start was kept."
                " A replay would not be the same turn; raise max_text_chars and record it again"
            )
    if any(MARKER.search(text) for text in texts.values()):
        notes.append("Redacted values are sent as their markers.")
    if any(_MEDIA.search(text) for text in texts.values()):
        notes.append("Images, sound and files are not recorded: only their descriptions are sent.")
    if any(it.hosted_calls or it.is_summary for it in messages):
        notes.append("The provider's own tool results and summaries are not sent.")
