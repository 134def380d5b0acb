"""Reads the body of a model's whole reply into its span."""

import re
from collections.abc import Callable

from turnscope.providers.bedrock_models import as_plain_reply
from turnscope.providers.billing import bill_as_requests, billing_of, read_billing
from turnscope.providers.faults import counted_retries, error_fault, error_of, finish_fault
from turnscope.providers.fields import Object, as_object, first, label, objects, to_text
from turnscope.providers.history import history_named_in
from turnscope.providers.hosted import read_grounding
from turnscope.providers.hosts import BEDROCK, is_bedrock_model
from turnscope.providers.messages import draft_of, draft_of_items, unwrap_langchain
from turnscope.providers.parts import MessageDraft, is_part
from turnscope.providers.usage import read_usage, usage_of
from turnscope.records import Charge, Fault, Json, Message, ModelSpan

# Gemini's older client asks for enums as numbers.
_GEMINI_REASONS = {
    1: "STOP",
    2: "MAX_TOKENS",
    3: "SAFETY",
    4: "RECITATION",
    5: "OTHER",
    6: "BLOCKLIST",
    7: "PROHIBITED_CONTENT",
    8: "SPII",
    9: "MALFORMED_FUNCTION_CALL",
}
AUTOMATIC_CALLS = "automatic_function_calling_history"
# Added by the assembler of a stream that spans several requests.
EARLIER_USAGES = "turnscope.earlier_usages"
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|chatgpt-|o\d)")
_SIDE_OBJECTS = ("list", "response.compaction", "batch")  # a list that has usage is of embeddings
_INTERACTION_INPUTS = ("user_input", "function_result")
_MESSAGE_KEYS = ("content", "tool_calls", "toolCalls", "tool_call", "function_call", "parts")
_CALL_KEYS = {"arguments", "args", "input"}
_CHOICE_KEYS = ("message", "finish_reason", "index", "error")
_CANDIDATE_KEYS = ("content", "finishReason", "finish_reason", "index")
_GEMINI_KEYS = ("promptFeedback", "prompt_feedback", "usageMetadata")
_BEDROCK_ERROR_KEYS = {"message", "Message", "__type"}
# With no model to go by, an error must name a part of a model call and say what is wrong with it.
_BEDROCK_WORDS = (
    ("model", "token", "requests", "input", "content", "tool", "bedrock", "validation", "schema"),
    (
        *("error", "invalid", "malformed", "too many", "too long", "exceed", "denied", "expired"),
        *("n't support", "not support", "not authorized", "have access", "must ", "timed out"),
    ),
)


def read_body(raw: Json, span: ModelSpan) -> None:
    """Read a provider's reply, one message, its parts, or an answer as text or parsed JSON."""
    if isinstance(raw, (list, tuple)) and 2 <= len(raw) <= 3:
        raw = _from_tuple(raw) or raw
    if isinstance(raw, dict):
        raw = unwrap_langchain(raw)
        if "choices" in as_object(raw.get("output")):  # DashScope's own API
            raw = {**raw, **raw["output"], "output": None}
        read, error = _reader_for(raw), error_of(raw)
        if read is None and (plain := as_plain_reply(raw)):
            raw, read = plain, _read_message
        if read is None and error is None and _is_bedrock_error(raw, span):
            error = raw
        if read or error:
            span.output = span.finish_reasons = ()
            if error:
                _blame(span, error_fault(error))
            if read:
                read(raw, span)
            _read_envelope(raw, span)
            return
    span.model = span.model or span.request_model
    if isinstance(raw, (list, tuple)) and raw and all(map(_is_output_item, raw)):
        span.output = (draft_of_items(raw).message("assistant"),)
    elif raw is not None:
        span.output = (Message("assistant", to_text(raw)),)


def read_choices(messages: list[Object], span: ModelSpan) -> None:
    """Read a reply that is only a message for each choice, with any `finish_reason` in it."""
    for message in messages:
        _add_choice(span, draft_of(message), message.get("finish_reason"))
    span.provider = span.provider or _maker_of(span.request_model)


def _from_tuple(values: Json) -> Object | None:
    """Read an agent's own `return text, tool_calls, usage`, with one or both of the last two."""
    text, *rest = values
    reply = {"content": text}
    for value in rest:
        if read_usage(value):
            reply["usage"] = value
        elif value is None or (isinstance(value, (list, tuple)) and all(map(_is_call, value))):
            reply["tool_calls"] = value
        else:
            return None
    return reply if text is None or isinstance(text, str) else None


def _is_call(raw: Json) -> bool:
    fields = as_object(raw)
    return "function" in fields or ("name" in fields and not _CALL_KEYS.isdisjoint(fields))


def _reader_for(raw: Object) -> Callable[[Object, ModelSpan], None] | None:
    """Go by more than one key, since a parsed answer may well have `choices` or an `output`."""
    if _lists(raw, "choices", _CHOICE_KEYS):
        return _read_chat
    if raw.get("object") in _SIDE_OBJECTS and raw.get("usage"):
        return _read_side_call
    if _lists(raw, "candidates", _CANDIDATE_KEYS) or first(raw, *_GEMINI_KEYS):
        return _read_gemini
    if _lists(raw, "output", ("type",)):
        return _read_responses
    if isinstance(as_object(raw.get("output")).get("message"), dict):
        return _read_bedrock
    if _is_interaction(raw):
        return _read_interaction
    if not (as_object(raw.get("message")) or raw).keys().isdisjoint(_MESSAGE_KEYS):
        return _read_message
    return _read_message if read_usage(usage_of(raw)) else None


def _is_interaction(raw: Object) -> bool:
    if "status" not in raw or "id" not in raw:
        return False
    if raw.get("object") == "interaction" or ("steps" in raw and "usage" in raw):
        return True
    return (label(raw.get("model")) or "").startswith("gemini-") or raw.keys() >= {
        "agent",
        "created",
    }


def _lists(raw: Object, key: str, item_keys: tuple[str, ...]) -> bool:
    items = raw.get(key)
    if not isinstance(items, list):
        return False
    if items:
        return not as_object(items[0]).keys().isdisjoint(item_keys)
    return not raw.keys().isdisjoint(("usage", "usageMetadata", "object", "incomplete_details"))


def _is_output_item(item: Json) -> bool:
    kind = as_object(item).get("type")
    return kind == "message" or (kind is not None and is_part(item))


def _is_bedrock_error(raw: Object, span: ModelSpan) -> bool:
    """Bedrock's error is a lone `message`, which from any other model is a parsed answer."""
    text = label(first(raw, "message", "Message"))
    if not (text and raw.keys() <= _BEDROCK_ERROR_KEYS):
        return False
    if span.provider is not None:
        return span.provider == BEDROCK
    if span.request_model is not None:
        return is_bedrock_model(span.request_model)
    head = text[:300].lower()
    return "__type" in raw or all(any(it in head for it in words) for words in _BEDROCK_WORDS)


def _read_envelope(raw: Object, span: ModelSpan) -> None:
    span.usage = read_usage(usage_of(raw)) or span.usage
    model = raw.get("model") or first(raw, "modelVersion", "model_version")
    model = model or as_object(as_object(raw.get("trace")).get("promptRouter")).get(
        "invokedModelId"
    )
    span.model = label(model) or span.model or span.request_model
    response_id = raw.get("id") or first(raw, "responseId", "response_id")
    if metadata := as_object(raw.get("ResponseMetadata")):  # which boto3 adds
        response_id = response_id or metadata.get("RequestId")
        span.retries = counted_retries(metadata.get("RetryAttempts"))
    span.response_id = label(response_id) or span.response_id
    span.provider = span.provider or _local_server(raw) or _maker_of(span.model)
    read_billing(raw, span)
    if earlier := raw.get(EARLIER_USAGES):
        usages = filter(None, (*map(read_usage, objects(earlier)), span.usage))
        bill_as_requests(span, [Charge(None, usage) for usage in usages])


def _maker_of(model: str | None) -> str | None:
    """Many hosts speak OpenAI's and Anthropic's APIs, so a reply's shape names no provider."""
    if model and model.startswith("claude-"):
        return "anthropic"
    return "openai" if model and _OPENAI_MODEL.match(model) else None


def _local_server(raw: Object) -> str | None:
    """Servers that people run themselves leave their mark on a reply."""
    about = as_object(raw.get("response_metadata")) or raw
    fingerprint = label(about.get("system_fingerprint")) or ""
    if "eval_count" in about or fingerprint == "fp_ollama":
        return "ollama"
    if fingerprint.startswith("vllm"):
        return "vllm"
    return "llama.cpp" if "predicted_n" in as_object(about.get("timings")) else None


def _blame(span: ModelSpan, fault: Fault | None) -> None:
    span.fault = span.fault or fault


def _add_choice(span: ModelSpan, draft: MessageDraft, reason: Json, detail: Json = None) -> None:
    """Add one choice. The first is the one that agents act on, so it gives the verdict."""
    draft.sort_out_hosted()
    if not span.output:
        span.finish_reason = label(reason) or span.finish_reason
        if draft.refusal:
            _blame(span, Fault("model_error", draft.refusal, "refusal"))
        _blame(span, finish_fault(label(detail) or span.finish_reason))
    else:
        earlier = span.finish_reasons or (span.finish_reason or "",)
        span.finish_reasons = (*earlier, label(reason) or "")
    span.output += (draft.message("assistant"),)


def _read_chat(raw: Object, span: ModelSpan) -> None:
    for choice in objects(raw["choices"]):
        if error := choice.get("error"):
            _blame(span, error_fault(error))
        draft = draft_of(as_object(choice.get("message")) or choice)
        _add_choice(span, draft, choice.get("finish_reason"))


def _read_responses(raw: Object, span: ModelSpan) -> None:
    span.server_history = history_named_in(raw)
    detail = as_object(raw.get("incomplete_details")).get("reason")
    _add_choice(span, draft_of_items(raw["output"]), raw.get("status"), detail)


def _read_side_call(raw: Object, span: ModelSpan) -> None:
    span.is_side_call = True


def _read_interaction(raw: Object, span: ModelSpan) -> None:
    """Read a reply of Gemini's Interactions API. If fetched later, it starts with its input."""
    span.provider = span.provider or "gcp.gemini"
    span.server_history = history_named_in(raw)
    steps = objects(raw.get("steps"))
    inputs = [place for place, step in enumerate(steps) if step.get("type") in _INTERACTION_INPUTS]
    steps = steps[inputs[-1] + 1 :] if inputs else steps
    if raw["status"] == "failed":
        errors = [*objects(raw.get("errors")), *filter(None, (it.get("error") for it in steps))]
        _blame(span, error_fault(errors[0]) if errors else None)
    _add_choice(span, draft_of_items(steps), raw["status"])


def _read_gemini(raw: Object, span: ModelSpan) -> None:
    span.provider = span.provider or "gcp.gemini"
    feedback = as_object(first(raw, "promptFeedback", "prompt_feedback"))
    if blocked := label(first(feedback, "blockReason", "block_reason")):
        _blame(span, Fault("model_error", f"the provider refused the prompt ({blocked})", blocked))
    for candidate in objects(raw.get("candidates")):
        reason = first(candidate, "finishReason", "finish_reason")
        if isinstance(reason, int):
            reason = _GEMINI_REASONS.get(reason)
        draft = _automatic_calls(raw, span)
        draft_of(as_object(candidate.get("content")), draft)
        reported = {call.name for call in draft.hosted}
        draft.hosted += [call for call in read_grounding(candidate) if call.name not in reported]
        _add_choice(span, draft, reason)


def _automatic_calls(raw: Object, span: ModelSpan) -> MessageDraft:
    """Start a reply with the functions that Google's SDK ran, in requests that it does not show."""
    rounds = MessageDraft()
    for content in objects(raw.get(AUTOMATIC_CALLS)):
        known = len(rounds.results)
        draft_of(content, rounds)
        if content.get("role") != "model" and len(rounds.results) == known:
            rounds = MessageDraft()  # the user spoke, so what came before was another call's
    draft = MessageDraft()
    if rounds.results:
        rounds.take_as_hosted(rounds.results)
        draft.hosted = rounds.hosted
        billing_of(span).is_complete = EARLIER_USAGES in raw
    return draft


def _read_bedrock(raw: Object, span: ModelSpan) -> None:
    span.provider = span.provider or BEDROCK
    _add_choice(span, draft_of(raw["output"]["message"]), first(raw, "stopReason", "stop_reason"))


def _read_message(raw: Object, span: ModelSpan) -> None:
    """Read a reply that is one message: Anthropic's, Ollama's, LangChain's or the agent's own."""
    draft = draft_of(as_object(raw.get("message")) or raw)
    if not draft.texts:
        draft.add(first(raw, "response", "output", "answer"))
    about = as_object(raw.get("response_metadata")) or raw
    span.model = label(first(about, "model_name", "model")) or span.model
    span.provider = span.provider or label(raw.get("provider"))
    _add_choice(span, draft, first(about, "stop_reason", "finish_reason", "done_reason"))
