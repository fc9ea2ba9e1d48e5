"""A call's tokens, counted the conventions' way: cached and reasoning tokens are subsets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from obagent_semconv import attributes as oa
from obagent_semconv import otel

_ATTRIBUTES = (
    otel.INPUT_TOKENS,
    otel.OUTPUT_TOKENS,
    otel.CACHE_READ_TOKENS,
    otel.CACHE_WRITE_TOKENS,
    otel.REASONING_TOKENS,
)


class Usage(NamedTuple):
    """None is unknown, which is not 0."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    from_local_cache: bool = False

    def attributes(self) -> dict[str, Any]:
        if self.from_local_cache:
            return {oa.RESPONSE_CACHED: True}
        counts = zip(_ATTRIBUTES, self, strict=False)
        return {name: count for name, count in counts if count is not None}


def token_count(value: Any) -> int | None:
    is_count = isinstance(value, int | float) and 0 <= value < 2**63
    return int(value) if is_count else None


def usage_of(message: Any, provider_report: Mapping[str, Any] | None = None) -> Usage:
    """From a LangChain message, or else from what the provider reported beside it."""
    reported = getattr(message, "usage_metadata", None)
    if reported and reported.get("total_cost") == 0:
        # The only mark that LangChain leaves on a reply from its own cache.
        return Usage(from_local_cache=True)
    if reported:
        return _from_langchain(reported)
    for source in (getattr(message, "response_metadata", None), provider_report):
        raw = source and (source.get("token_usage") or source.get("usage"))
        if raw and isinstance(raw, Mapping):
            return _from_provider(raw)
    return Usage()


def _from_langchain(reported: Mapping[str, Any]) -> Usage:
    inputs = reported.get("input_token_details") or {}
    # Service tiers put a prefix on the names, and Anthropic splits writes by how long they last.
    written = _sum(inputs, "cache_creation") or _sum(inputs, "m_input_tokens", "h_input_tokens")
    return _reconciled(
        token_count(reported.get("input_tokens")),
        token_count(reported.get("output_tokens")),
        token_count(reported.get("total_tokens")),
        _sum(inputs, "cache_read"),
        written if written is not None else _sum(inputs, "cache_creation"),
        _sum(reported.get("output_token_details") or {}, "reasoning"),
    )


def _from_provider(raw: Mapping[str, Any]) -> Usage:
    input_tokens = token_count(raw.get("prompt_tokens", raw.get("input_tokens")))
    read = token_count(raw.get("cache_read_input_tokens"))
    written = token_count(raw.get("cache_creation_input_tokens"))
    if "input_tokens" in raw and input_tokens is not None:
        # Anthropic counts these beside the input.
        input_tokens += (read or 0) + (written or 0)
    return _reconciled(
        input_tokens,
        token_count(raw.get("completion_tokens", raw.get("output_tokens"))),
        token_count(raw.get("total_tokens")),
        read or _sum(raw.get("prompt_tokens_details") or {}, "cached_tokens"),
        written,
        _sum(raw.get("completion_tokens_details") or {}, "reasoning_tokens"),
    )


def _reconciled(
    inputs: int | None,
    outputs: int | None,
    total: int | None,
    read: int | None,
    written: int | None,
    reasoning: int | None,
) -> Usage:
    cached = (read or 0) + (written or 0)
    if not (inputs or outputs or cached):
        # No real call uses no tokens: some clients fill in zeros for what they were not told.
        return Usage()
    if outputs is not None and reasoning:
        beside = reasoning > outputs or total == (inputs or 0) + outputs + reasoning
        outputs += reasoning if beside else 0
    if inputs is not None and cached > inputs:
        inputs += cached
    return Usage(inputs, outputs, read, written, reasoning)


def _sum(details: Mapping[str, Any], *endings: str) -> int | None:
    if not details:
        return None
    counts = [token_count(count) for name, count in details.items() if name.endswith(endings)]
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
