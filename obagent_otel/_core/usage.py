"""A call's tokens, from what the host program holds."""

from collections.abc import Mapping
from typing import Any

from obagent_semconv.usage import Usage, read_langchain_usage


def token_count(value: Any) -> int | None:
    is_count = isinstance(value, int | float) and 0 <= value < 2**63
    return int(value) if is_count else None


def usage_of(message: Any, provider_report: Mapping[str, Any] | None = None) -> Usage:
    """From a LangChain message, and from what the provider reported beside it."""
    return read_langchain_usage(
        getattr(message, "usage_metadata", None) or {},
        getattr(message, "response_metadata", None) or {},
        provider_report or {},
    )
