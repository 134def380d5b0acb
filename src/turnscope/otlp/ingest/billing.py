"""Reads from a model call's span what its bill depends on besides the tokens."""

import re
from collections.abc import Sequence

from turnscope.display import as_text
from turnscope.otlp.attributes import COST_PARTIAL
from turnscope.otlp.ingest.values import Attributes, Names, amount, count, label, mapping
from turnscope.providers.billing import billing_of, read_billing
from turnscope.providers.faults import counted_retries
from turnscope.providers.usage import add_usage, read_usage
from turnscope.records import ModelSpan, Totals, Usage
from turnscope.records.totals import add_call

_URL = Names("url.full", "gen_ai.openai.api_base", "llm.openai.api_base")
# The tier that served the call goes before the one that was asked for.
_TIER = Names(
    *("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    *("anthropic.response.service_tier", "gen_ai.response.service_tier"),
    *("openai.request.service_tier", "gen_ai.openai.request.service_tier"),
)
_UNITS = {
    name: f"{side}_{modality}"
    for modality in ("audio", "image", "video")
    for side, names in {
        "input": (
            f"gen_ai.usage.{modality}.input_tokens",
            f"gen_ai.usage.details.input_{modality}_tokens",
            f"gen_ai.usage.details.{modality}_prompt_tokens",
            f"llm.token_count.prompt_details.{modality}",
        ),
        "output": (
            f"gen_ai.usage.{modality}.output_tokens",
            f"gen_ai.usage.details.output_{modality}_tokens",
            f"gen_ai.usage.details.{modality}_candidates_tokens",
            f"llm.token_count.completion_details.{modality}",
        ),
        "cached": (f"gen_ai.usage.{modality}.cache_read.input_tokens",),
    }.items()
    for name in names
} | {"gen_ai.usage.details.web_search_requests": "web_search"}
_HOUR_WRITES = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
_COMPACTION = "anthropic.usage.compaction.{}_tokens"
_OPERATION = Names(
    "gen_ai.operation.name",
    "openinference.span.kind",
    "llm.request.type",
    "langfuse.observation.type",
    "ai.operationId",
)
_SIDE_OPERATIONS = ("embed", "rerank")
_WHOLE_REPLY = Names("output.value", "response_data")
_HEARING_MODEL = re.compile("gemini|audio|realtime")
# In JSON, which may itself be inside a JSON string.
_LONG_CACHE = re.compile(r"ttl\W+12?h\b")
_TOOL_WITH_A_FEE = re.compile(
    r"type\W+(web_search|file_search|code_interpreter|code_execution|image_generation|advisor)"
    r'|google_?([sS]earch|[mM]aps)[\\": ]+\{'
)


def read_span_billing(span: ModelSpan, attributes: Attributes) -> None:
    """Note where and how a call was served, what else it used, and whether it is a turn."""
    billing = billing_of(span)
    billing.address = _address(attributes)
    billing.service_tier = billing.service_tier or _TIER.find_text(attributes)
    for name in _UNITS.keys() & attributes.keys():
        billing.units[_UNITS[name]] = count(attributes[name]) or 0
    if usage := span.usage:
        usage.cache_write_1h_tokens = (
            count(attributes.get(_HOUR_WRITES)) or usage.cache_write_1h_tokens
        )
        if tokens_in := count(attributes.get(_COMPACTION.format("input"))):
            add_usage(usage, Usage(tokens_in, count(attributes.get(_COMPACTION.format("output")))))
    if metadata := attributes.get("ai.response.providerMetadata"):
        _read_vercels_metadata(span, mapping(metadata))
    # Anthropic's SDKs do not record a call's speed, but this beta is what allows a higher one.
    if "anthropic.beta" in attributes and not billing.speed:
        billing.is_complete &= "fast-mode" not in as_text(attributes["anthropic.beta"])
    operation = (_OPERATION.find_text(attributes) or "").lower()
    span.is_side_call |= any(word in operation for word in _SIDE_OPERATIONS)
    span.retries = span.retries or counted_retries(
        count(attributes.get("http.request.resend_count"))
    )


def _read_vercels_metadata(span: ModelSpan, metadata: Attributes) -> None:
    """It has what each provider said of the call, under the provider's name."""
    billing = billing_of(span)
    if usage := mapping(mapping(metadata.get("anthropic")).get("usage")):
        read_billing({"usage": usage}, span)
        if span.usage and (counts := read_usage(usage)):
            span.usage.cache_write_1h_tokens = counts.cache_write_1h_tokens
    tier = label(mapping(metadata.get("openai")).get("serviceTier"))
    billing.service_tier = tier or billing.service_tier
    if span.cost_usd is None:
        routed = mapping(mapping(metadata.get("openrouter")).get("usage"))
        span.cost_usd = amount((routed or mapping(metadata.get("gateway"))).get("cost"))


def bill_attributes(calls: Sequence[ModelSpan]) -> Attributes:
    """What a span must hold to have the bill of these priced calls, which were made inside it."""
    totals = Totals()
    for call in calls:
        add_call(totals, call)
    attributes = {
        "gen_ai.usage.input_tokens": totals.input_tokens,
        "gen_ai.usage.output_tokens": totals.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": totals.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": totals.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": totals.reasoning_tokens,
        "gen_ai.usage.cost.amount": totals.cost_usd,
        COST_PARTIAL: totals.unpriced_turns > 0 or None,
        "url.full": calls[-1].billing and calls[-1].billing.address,
        "http.request.resend_count": sum(len(call.retries) for call in calls) or None,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def note_omissions(span: ModelSpan, attributes: Attributes) -> None:
    """Mark the bill of a span whose request shows a charge that its counts leave out."""
    billing, usage = billing_of(span), span.usage
    if usage is None or span.cost_usd is not None:
        span.cost_partial = attributes.get(COST_PARTIAL) is True
        return
    if '"usage"' in (_WHOLE_REPLY.find_text(attributes) or ""):
        return
    if usage.cache_write_tokens and usage.cache_write_1h_tokens is None:
        billing.is_complete &= not _mentions(span, attributes, _LONG_CACHE)
    if _HEARING_MODEL.search(span.model or "") and "input_audio" not in billing.units:
        billing.is_complete &= not any("[audio" in it.content for it in span.added)
    shows_uses = "web_search" in billing.units or any(it.hosted_calls for it in span.output)
    if not shows_uses and any(it.parameters is None for it in span.tools or ()):
        billing.is_complete &= not _mentions(span, attributes, _TOOL_WITH_A_FEE)


def _mentions(span: ModelSpan, attributes: Attributes, pattern: re.Pattern[str]) -> bool:
    values = (*attributes.values(), *(message.content for message in span.added))
    return any(pattern.search(as_text(value)) for value in values)


def _address(attributes: Attributes) -> str | None:
    if url := _URL.find_text(attributes):
        return url.partition("?")[0][:500]
    if not (host := label(attributes.get("server.address"))):
        return None
    port = count(attributes.get("server.port"))
    return f"https://{host[:255]}{'' if port in (None, 443) else f':{port}'}/"
