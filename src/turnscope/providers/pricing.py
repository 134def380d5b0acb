"""Prices a model call: each token once, at its own rate."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import asdict, replace

from turnscope.errors import warn_once
from turnscope.providers.fields import as_object, first, label
from turnscope.providers.hosts import LOCAL_SERVERS, is_bedrock_model
from turnscope.providers.rates import FEES, Rates, RatesByTier, Service
from turnscope.records import Billing, HostedCall, ModelSpan, Usage
from turnscope.settings import Price

_MINUTE_NS = 60 * 10**9
_MAX_NAME_CHARS = 300  # no listed model has a longer name, and the cache would keep it
_PLAIN = Billing()
# The fee for a use of each hosted tool that has one. No list has a rate for "other_tool".
_FEE_OF_TOOL = {
    **dict.fromkeys(("web_search", "google_search"), "web_search"),
    "file_search": "file_search",
    **dict.fromkeys(
        (
            *("code_interpreter", "shell", "image_generation", "x_search"),
            *("code_execution", "bash_code_execution", "text_editor_code_execution"),
            *("google_maps", "google_search_image", "retrieval"),
            *("nova_grounding", "nova_code_interpreter"),
        ),
        "other_tool",
    ),
}
_FEE_OF_PARAMETER = {
    "web_search_options": "web_search",
    **dict.fromkeys(("guardrailConfig", "guardrailIdentifier", "plugins"), "other_tool"),
}
# These models search on every call, for a fee that no reply counts.
_SEARCHING_MODEL = re.compile(r"-search-(preview|api)|:online$")
_FREE_WITH_GEMINI = ("code_execution", "file_search")


def price(span: ModelSpan, prices: Mapping[str, Price]) -> float | None:
    """Return the call's cost in US dollars, or None if its usage or its price is unknown.

    If that is only a lower bound, this also sets `span.cost_partial`. `prices` are the user's own.
    They win, and match the answering or the requested model exactly.
    """
    usage, billing = span.usage, span.billing or _PLAIN
    if usage is None or usage.input_tokens is None:
        return None
    service = _service(span, billing)
    minute = (span.start_ns or time.time_ns()) // _MINUTE_NS
    units = _with_fees(span, billing.units)
    names = (span.model or span.request_model, span.request_model)
    costs = []
    if billing.is_usage_billed:
        tiers = _rates(prices, names, service, minute, has_fees=units is not billing.units)
        if service.tier == "batch" and len(tiers) > 1 and usage.input_tokens > tiers[-2][0]:
            # These are the sums of many requests, of which any may have had a long prompt.
            tiers = ((-1, replace(tiers[-1][1], is_exact=False)),)
        costs.append(_cost(tiers, usage, units))
    for charge in billing.charges:
        is_own = charge.model in (None, names[0])
        tiers = _rates(
            prices,
            names if is_own else (charge.model, None),
            service if is_own else replace(service, speed=None),
            minute,
            has_fees=False,
        )
        costs.append(_cost(tiers, charge.usage, {}))
    known = [cost for cost in costs if cost]
    if costs and not known:
        return None
    is_whole = billing.is_complete and (billing.is_usage_billed or not _has_extras(units))
    has_all_rates = all(it and it[1] for it in costs)
    span.cost_partial |= not (is_whole and has_all_rates) or _is_undercounted(span, usage, units)
    return sum((cost for cost, _ in known), 0.0)


def _is_undercounted(span: ModelSpan, usage: Usage, units: Mapping[str, int]) -> bool:
    """Whether more was billed than the counts show."""
    if span.retries and any(it.kind == "timeout" for it in span.retries):
        return True  # the provider goes on with an attempt that the client gave up on
    was_cut = span.status == "stopped" or (span.fault and span.first_chunk_ns is not None)
    if was_cut and (span.finish_reason is None or span.is_side_call):
        return True  # a stream that was cut off has the counts of its start
    if span.output and not usage.input_tokens:
        return True  # some gateways and frameworks write zero for a count that they lack
    model = span.request_model or span.model or ""
    if "transcribe" in model:
        return "input_audio" not in units
    return _SEARCHING_MODEL.search(model) is not None


def _has_extras(units: Mapping[str, int]) -> bool:
    return any(count and not unit.endswith("_text") for unit, count in units.items())


def _service(span: ModelSpan, billing: Billing) -> Service:
    tier, speed, region = billing.service_tier, billing.speed, billing.region
    if asked := span.parameters:
        window = as_object(asked.get("background_options")).get("completion_window")
        tier = label(None if window == "soonest" else window) or tier
        tier = tier or label(first(asked, "service_tier", "serviceTier"))
        speed = speed or label(first(asked, "speed", "performanceConfigLatency"))
        region = region or label(asked.get("inference_geo"))
    route = (span.request_model or "").partition("/")[0]  # as in hosted_vllm/deepseek-r1
    return Service(
        route if route in LOCAL_SERVERS else span.provider, billing.address, tier, speed, region
    )


def _with_fees(span: ModelSpan, units: dict[str, int]) -> dict[str, int]:
    """Add the uses of hosted tools that have a fee. The provider's own counts go first."""
    calls = span.output[0].hosted_calls if span.output else ()
    asked = span.parameters.keys() & _FEE_OF_PARAMETER.keys() if span.parameters else ()
    if not (calls or asked or units.get("web_search")):
        return units
    model = span.model or ""
    uses = Counter(_FEE_OF_PARAMETER[name] for name in asked)
    for call in calls:
        is_free = "gemini" in model and call.name in _FREE_WITH_GEMINI
        if call.name == "advisor" and not (span.billing and span.billing.charges):
            uses["other_tool"] += 1  # its tokens are not known
        elif (fee := _FEE_OF_TOOL.get(call.name)) and not is_free:
            uses[fee] += _billed_uses(call) if fee == "web_search" else 1
    if "gemini-2" in model:  # which has one fee for a prompt, however many searches it takes
        uses["web_search"] = min(uses["web_search"], 1)
    return {**uses, **units}


def _billed_uses(search: HostedCall) -> int:
    asked = as_object(search.arguments)
    if search.fault or search.arguments is None or asked.get("type") not in (None, "search"):
        return 0  # it failed, or only opened a page
    queries = asked.get("queries")
    return len(queries) if search.name == "google_search" and isinstance(queries, list) else 1


def _cost(tiers: RatesByTier, usage: Usage, units: Mapping[str, int]) -> tuple[float, bool] | None:
    for above, rates in tiers:
        if (usage.input_tokens or 0) > above:
            return rates.cost(usage, units)
    return None


def _rates(
    prices: Mapping[str, Price],
    names: tuple[str | None, str | None],
    service: Service,
    minute: int,
    has_fees: bool,
) -> RatesByTier:
    model, requested = names
    if not model or len(model) > _MAX_NAME_CHARS:
        return ()
    if prices and (own := prices.get(model) or prices.get(requested or model)):
        listed = _listed_rates(service, model, None, minute) if has_fees else ()
        fees = {fee: it for fee, it in listed[0][1].units.items() if fee in FEES} if listed else {}
        return _own_rates(own, tuple(fees.items()))
    is_short = requested and len(requested) <= _MAX_NAME_CHARS
    return _listed_rates(service, model, requested if is_short else None, minute)


@lru_cache(maxsize=256)
def _own_rates(own: Price, fees: tuple[tuple[str, float], ...]) -> RatesByTier:
    known = {kind: rate for kind, rate in asdict(own).items() if rate is not None}
    known.setdefault("cache_write_1h", known.get("cache_write", own.input))
    return ((-1, Rates.of(known | dict(fees))),)


# Prices change at a date or a time of day, so one look-up serves the whole minute.
@lru_cache(maxsize=1024)
def _listed_rates(service: Service, model: str, requested: str | None, minute: int) -> RatesByTier:
    try:
        from turnscope.providers.price_list import listed_rates

        # Bedrock's reply may name the bare model, where the request has the profile that is priced.
        names = (requested, model) if requested and is_bedrock_model(requested) else (model,)
        return next(filter(None, (listed_rates(service, it, minute * 60) for it in names)), ())
    except Exception as error:
        warn_once("look up a model's price", error)
        return ()
