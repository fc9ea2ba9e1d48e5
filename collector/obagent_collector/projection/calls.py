"""The columns of a model call or a tool call, and the payloads that a span carries."""

from itertools import chain, islice, repeat
from typing import Any, Final

from obagent_collector.prices import Prices
from obagent_collector.projection.rows import PricingInput, Row, Step, json_of
from obagent_semconv import attributes as oa
from obagent_semconv.dialects.readings import ModelCall, ToolCall
from obagent_semconv.messages import is_message, text_of
from obagent_semconv.usage import Usage, service_tier_in

# The first fields of `Usage`, in its order.
USAGE_COLUMNS: Final = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)
_NO_NUMBER: Final = -1
_MAX_QUESTION_CHARS: Final = 200
_REFERENCES: Final = (oa.PAYLOAD_ITEMS, oa.PAYLOAD_INPUT, oa.PAYLOAD_REPLY, oa.PAYLOAD_TOOLS)


def fill(step: Step, values: dict[str, Any], prices: Prices) -> None:
    row, call = step.row, step.reading
    if row["status"] == "success":
        # A call that returned has worked, whereas a module can return a bad result.
        row.setdefault("ok", True)
    if isinstance(call, ToolCall):
        row.update(type="tool", name=call.name, tool_call_id=call.call_id)
        row.update(input=json_of(call.arguments), output=json_of(call.result))
    elif isinstance(call, ModelCall):
        _fill_model_call(row, call, values)
        step.pricing = _pricing_input(call, values, prices)
        _fill_usage(row, step.pricing)
    if values.get(oa.TITLE):
        row["name"] = values[oa.TITLE]


def add_payloads(row: Row, values: dict[str, Any]) -> None:
    """Puts the span's numbered items before any replies that the row holds."""
    items = values.get(oa.PAYLOAD_ITEMS)
    if not items:
        return
    numbered = {
        int(key): item
        for key, item in items.items()
        if key.isascii() and key.isdigit() and len(key) <= 9
    }
    if len(numbered) < len(items):
        problem = f"{oa.PAYLOAD_ITEMS} must have distinct whole numbers as its keys"
        row["problems"] = [*row.get("problems", ()), problem]
    row["payload_numbers"] = [*numbered, *row.get("payload_numbers", ())]
    row["payloads"] = [*map(_payload_json, numbered.values()), *row.get("payloads", ())]
    asked = (n for n, item in numbered.items() if is_message(item) and item["role"] == "user")
    if (number := max(asked, default=None)) is not None:
        # Apart from the payloads, so that a run's summary can be titled without reading them.
        row["user_said"] = [number, text_of([numbered[number]])[:_MAX_QUESTION_CHARS]]


def _fill_model_call(row: Row, call: ModelCall, values: dict[str, Any]) -> None:
    row.update(
        type="llm",
        provider=call.provider,
        model=call.response_model or call.request_model,
        request_model=call.request_model,
        response_id=call.response_id,
        finish_reason=call.finish_reason,
        first_chunk_s=call.first_chunk_s,
        reply_count=len(call.replies),
    )
    if call.is_embedding:
        row["is_embedding"] = True
    parameters = values.get(oa.REQUEST_PARAMETERS, call.parameters)
    if any(name in values for name in _REFERENCES):
        payloads: list[Any] = call.replies
        numbers = chain(*values.get(oa.PAYLOAD_REPLY, ()), repeat(_NO_NUMBER))
        row["payload_numbers"] = list(islice(numbers, len(payloads)))
        row["input_ranges"] = ",".join(map(_range_text, values.get(oa.PAYLOAD_INPUT, ())))
        row["tools_number"] = values.get(oa.PAYLOAD_TOOLS)
        # Only the producer can number payloads, so what it sent unnumbered is stored inline.
        if call.messages and oa.PAYLOAD_INPUT not in values:
            row["input"] = json_of(call.messages)
        if call.tools and oa.PAYLOAD_TOOLS not in values:
            parameters = {**parameters, "tools": call.tools}
    else:
        # A call that carries its whole context gets its own payload scope, so the views fit both.
        payloads = [*call.messages, *([call.tools] if call.tools else []), *call.replies]
        row["payload_scope"] = row["span_id"]
        row["payload_numbers"] = list(range(len(payloads)))
        row["input_ranges"] = _range_text(range(len(call.messages))) if call.messages else ""
        row["tools_number"] = len(call.messages) if call.tools else None
    row["payloads"] = [_payload_json(payload) for payload in payloads]
    row["parameters"] = json_of(parameters or None)


def merge_usage(kept: Step, duplicate: Step) -> None:
    """Prices a call again, from all that its two reports say."""
    if kept.pricing is None or duplicate.pricing is None:
        return
    ours, theirs = kept.pricing, duplicate.pricing
    # A count that is too low leaves out the cache or the reasoning. None is ever too high.
    fuller, other = sorted((ours.usage, theirs.usage), key=lambda usage: -(usage.input or 0))
    usage = fuller.filled_from(other)
    kept.pricing = ours._replace(
        provider=ours.provider or theirs.provider,
        # Either may have an alias that has no price.
        response_models=ours.response_models + theirs.response_models,
        request_models=ours.request_models + theirs.request_models,
        requested_tier=ours.requested_tier or theirs.requested_tier,
        usage=usage._replace(output=max(usage.output or 0, other.output or 0) or usage.output),
    )
    kept.row["model"] = next(filter(None, kept.pricing.models), "")
    _fill_usage(kept.row, kept.pricing)


def _pricing_input(call: ModelCall, values: dict[str, Any], prices: Prices) -> PricingInput:
    usage = Usage(from_local_cache=True) if values.get(oa.RESPONSE_CACHED) else call.usage
    if call.is_embedding and usage.input is not None and usage.output is None:
        # An embedding has no output tokens to report.
        usage = usage._replace(output=0)
    requested_tier = service_tier_in(values.get(oa.REQUEST_PARAMETERS, call.parameters))
    names = (call.provider, (call.response_model,), (call.request_model,))
    return PricingInput(*names, requested_tier, usage, prices)


def _fill_usage(row: Row, pricing: PricingInput) -> None:
    usage = pricing.usage
    if usage.from_local_cache:
        row.update(zip(USAGE_COLUMNS, Usage(0, 0), strict=False), cached=True, cost=0)
    elif row["finished"]:
        row.update(zip(USAGE_COLUMNS, usage, strict=False))
        if pricing.requested_tier and not usage.service_tier:
            usage = usage._replace(service_tier=pricing.requested_tier)
        row["cost"] = pricing.prices.cost(pricing.provider, pricing.models, usage, row["start_ns"])


def _range_text(numbers: range) -> str:
    return str(numbers[0]) if len(numbers) == 1 else f"{numbers[0]}-{numbers[-1]}"


def _payload_json(payload: Any) -> str:
    """`oa_message` reads a message's role from its first key."""
    if isinstance(payload, dict) and "role" in payload and next(iter(payload)) != "role":
        payload = {"role": payload["role"], **payload}
    return json_of(payload) or "null"
