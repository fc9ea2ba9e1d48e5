"""Finds the stream in what a handler returns, without importing any web framework."""

import inspect
from collections.abc import Callable
from typing import Any

from obagent_otel._compat.python_frames import has_started

Replace = Callable[[Any], Any]


def with_stream_replaced(result: Any, replace: Replace) -> Any:
    """The result with its stream passed through `replace`, or None if it has no stream."""
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        # A started generator may next be sent a value, which a new wrapper would refuse.
        is_from_flask = getattr(result, "__qualname__", "").startswith("stream_with_context.")
        return replace(result) if is_from_flask or not has_started(result) else None
    if type(result) is tuple:
        # Flask's `(body, status, headers)`.
        is_reply = 2 <= len(result) <= 3 and isinstance(result[-1], int | dict)
        body = with_stream_replaced(result[0], replace) if is_reply else None
        return None if body is None else (body, *result[1:])
    if (field := _field_of_stream(result)) is None:
        return None
    setattr(result, field, replace(getattr(result, field)))
    return result


def _field_of_stream(response: Any) -> str | None:
    """A file is left to be sent in the server's own, faster way."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(response).__mro__}
    if "starlette" in libraries:
        return "body_iterator" if hasattr(response, "body_iterator") else None
    if "django" in libraries and getattr(response, "streaming", False):
        return None if getattr(response, "file_to_stream", None) else "streaming_content"
    if "werkzeug" in libraries and getattr(response, "is_streamed", False):
        return None if response.direct_passthrough else "response"
    return None
