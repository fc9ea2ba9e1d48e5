"""What one model call is billed for, and the one reader of what providers report about that.

The SDK and every dialect go through it, so that a call costs the same whoever recorded it.
"""

import re
from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from obagent_semconv import attributes as oa
from obagent_semconv import otel

# Far above any real call, and low enough that sums of counts cannot overflow.
MAX_TOKENS: Final = 10**12

# In the order of `Usage`.
_ATTRIBUTES: Final = (
    *(otel.INPUT_TOKENS, otel.OUTPUT_TOKENS, otel.CACHE_READ_TOKENS, otel.CACHE_WRITE_TOKENS),
    *(otel.REASONING_TOKENS, oa.USAGE_CACHE_WRITE_1H_TOKENS, oa.USAGE_SERVICE_TIER),
)
_INPUT_DETAILS: Final = ("input_token_details", "input_tokens_details", "prompt_tokens_details")
_OUTPUT_DETAILS: Final = (
    *("output_token_details", "output_tokens_details", "completion_tokens_details"),
)
_CACHE_READ: Final = (
    *("cache_read", "cached_tokens", "cache_read_input_tokens", "cached_content_token_count"),
    "prompt_cache_hit_tokens",
)
_CACHE_WRITE: Final = ("cache_creation_input_tokens", "cache_creation", "cache_write_tokens")
# LangChain joins the texts of a stream's chunks, so a tier that two of them state comes twice.
_REPEATED: Final = re.compile(r"(.+?)\1*", re.DOTALL)


class Usage(NamedTuple):
    """`None` is unknown. The cache counts are parts of `input`, and `reasoning` of `output`."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    # The part of `cache_write` that is kept for an hour, at a higher price.
    cache_write_1h: int | None = None
    # In the provider's word, such as `flex` or `default`.
    service_tier: str | None = None
    # The program's own cache answered, so the counts are those of an earlier call.
    from_local_cache: bool = False

    def inclusive(self, total: int | None = None) -> "Usage":
        """Adds in the parts that a producer counted beside the whole instead of inside it.

        That shows when a part is larger than its whole, or when only so the `total` adds up.
        """
        cache = (self.cache_read or 0) + (self.cache_write or 0)
        reasoning = self.reasoning or 0
        gap = (total or 0) - (self.input or 0) - (self.output or 0)
        usage = self
        if self.input is not None and (cache > self.input or gap in (cache, cache + reasoning)):
            usage = usage.with_cache_added()
            gap -= cache
        if self.output is not None and (reasoning > self.output or gap == reasoning):
            usage = usage._replace(output=self.output + reasoning)
        if not any(usage[:5]):
            # No real call uses no tokens: some clients fill in zeros for what they were not told.
            return Usage(service_tier=self.service_tier, from_local_cache=self.from_local_cache)
        return usage

    def with_cache_added(self) -> "Usage":
        """For counts that are Anthropic's own, whose input leaves out the cache."""
        if self.input is None:
            return self
        return self._replace(input=self.input + (self.cache_read or 0) + (self.cache_write or 0))

    def filled_from(self, other: "Usage") -> "Usage":
        """With what another report of the same call adds. Producers write 0 for what they miss."""
        pairs = zip(self, other, strict=True)
        return Usage._make(ours if ours or theirs is None else theirs for ours, theirs in pairs)

    def attributes(self) -> dict[str, Any]:
        if self.from_local_cache:
            return {oa.RESPONSE_CACHED: True}
        stated = zip(_ATTRIBUTES, self, strict=False)
        return {name: value for name, value in stated if value is not None}


def read_usage(report: Mapping[str, Any]) -> Usage:
    """The usage object of OpenAI, Anthropic, Gemini or LangChain, or of one that follows them."""
    usage, total = stated_in(report), _count(report, "total_tokens", "total_token_count")
    names_cache = "cache_read_input_tokens" in report or "cache_creation_input_tokens" in report
    if total is None and names_cache and "input_tokens" in report:
        usage = usage.with_cache_added()
    return usage.inclusive(total)


def read_langchain_usage(counted: Mapping[str, Any], *details: Mapping[str, Any]) -> Usage:
    """From a message's `usage_metadata`, its `response_metadata` and its result's `llm_output`."""
    usage = read_usage(counted) if counted else Usage()
    for each in filter(None, details):
        if report := _mapping(each, "token_usage", "usage"):
            usage = usage.filled_from(read_usage(report))
        if tier := service_tier_in(each):
            usage = usage._replace(service_tier=tier)
    return usage


def stated_in(report: Mapping[str, Any]) -> Usage:
    """The counts as they were written, whether or not each whole includes its parts."""
    of_input, of_output = _mapping(report, *_INPUT_DETAILS), _mapping(report, *_OUTPUT_DETAILS)
    # LangChain counts the tokens of these tiers under the tier's name, and prefixes the parts.
    tier = next((name for name in ("flex", "priority") if name in of_input), None)
    inputs = {**report, **of_input}
    inputs |= _mapping(inputs, "cache_creation", "cache_creation_token_details")
    for_an_hour = _count(inputs, "ephemeral_1h_input_tokens")
    by_lifetime = (_count(inputs, "ephemeral_5m_input_tokens") or 0) + (for_an_hour or 0)
    written = _count(inputs, *_CACHE_WRITE)
    reasoning = _count(of_output, f"{tier}_reasoning", "reasoning", "reasoning_tokens")
    return Usage(
        _count(report, "input_tokens", "prompt_tokens", "prompt_token_count"),
        _count(report, "output_tokens", "completion_tokens", "candidates_token_count"),
        _count(inputs, f"{tier}_cache_read", *_CACHE_READ),
        # Once LangChain has the writes by their lifetime, it gives their sum as 0.
        max(written or 0, by_lifetime) or written,
        _count(report, "thoughts_token_count") if reasoning is None else reasoning,
        for_an_hour or None,
        service_tier_in(report) or tier,
        # The only mark that LangChain leaves on a reply from its own cache.
        report.get("total_cost") == 0 and "input_cost" not in report,
    )


def service_tier_in(fields: Mapping[str, Any]) -> str | None:
    """Of a request, a response or a usage object."""
    if fields.get("speed") == "fast":
        # Anthropic's fast mode, whose tier still reads `standard`.
        return "fast"
    tier = fields.get("service_tier") or fields.get("traffic_type")
    once = _REPEATED.fullmatch(tier[:64].lower()) if isinstance(tier, str) else None
    # Vertex AI says ON_DEMAND_FLEX.
    return once[1].removeprefix("on_demand_") if once else None


def _mapping(fields: Mapping[str, Any], *names: str) -> Mapping[str, Any]:
    for value in filter(None, map(fields.get, names)):
        if isinstance(value, Mapping):
            return value
    return {}


def _count(fields: Mapping[str, Any], *names: str) -> int | None:
    # The SDK does this at every call, and most names are absent.
    for name in filter(fields.__contains__, names):
        value = fields[name]
        if isinstance(value, str) and value.isdecimal() and len(value) < 20:
            value = int(value)
        if isinstance(value, (int, float)) and 0 <= value <= MAX_TOKENS:
            return int(value)
    return None
