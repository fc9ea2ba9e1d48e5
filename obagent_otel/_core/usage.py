"""A call's tokens, from what the host program holds."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

from obagent_otel._guard import warn_once
from obagent_semconv.usage import Usage, read_langchain_usage


def token_count(value: Any) -> int | None:
    is_count = isinstance(value, Real) and 0 <= cast(float, value) < 2**63
    return int(value) if is_count else None


def stated_count(value: Any, method: str) -> int | None:
    """A count that the program passed to that method. One that cannot be used is logged."""
    if (count := token_count(value)) is None and value is not None:
        warn_once(f"obagent: {method}() ignored a token count. Pass whole numbers, 0 or more.")
    return count


def usage_of(message: Any, provider_report: Mapping[str, Any] | None = None) -> Usage:
    """From a LangChain message, and from what the provider reported beside it."""
    return read_langchain_usage(
        getattr(message, "usage_metadata", None) or {},
        getattr(message, "response_metadata", None) or {},
        provider_report or {},
    )
