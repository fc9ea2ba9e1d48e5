"""Lets the last of its messages stand for a reference, in tables that span many runs."""

from collections.abc import Callable
from typing import Any

from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges


def with_last_messages(value: Any, find: Callable[[int], Any]) -> Any:
    """`find` gives the message with a number, or None to leave that reference as it is."""
    if isinstance(value, list):
        return [with_last_messages(item, find) for item in value]
    if not isinstance(value, dict):
        return value
    if MESSAGES_KEY not in value:
        return {key: with_last_messages(item, find) for key, item in value.items()}
    try:
        message = find(parse_ranges(str(value[MESSAGES_KEY]))[-1][-1])
    except (ValueError, IndexError):
        return value
    return [message] if isinstance(message, dict) else value
