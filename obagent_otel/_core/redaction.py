"""Applies `capture_content` and the mask to content."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from obagent_otel._core.values import Copier, dumps
from obagent_otel._guard import warn_once
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import SpanData
from obagent_semconv import attributes as oa
from obagent_semconv import otel

_CONTENT = oa.CONTENT | otel.CONTENT


class Redacted(NamedTuple):
    """A JSON value as it may be sent. One that is `withheld`, or masked away, is None."""

    value: Any
    masked: bool = False
    withheld: bool = False


WITHHELD = Redacted(None, withheld=True)


def redact(config: SdkConfig, name: str, value: Any, *, any_shape: bool = False) -> Redacted:
    """Applies `capture_content` and the mask to a JSON value, which it may change in place."""
    if not config.capture_content:
        return WITHHELD
    if config.mask is None:
        return Redacted(value)
    before = dumps(value)
    try:
        after = Copier().copy(config.mask(name, value))
    except Exception as error:
        # The error's own text may quote the content.
        warn_once(
            f"obagent: the mask raised {type(error).__name__} on {name}, so that content was "
            "withheld. A mask must accept any JSON value."
        )
        return WITHHELD
    if not any_shape and after is not None and type(after) is not type(value):
        warn_once(
            f"obagent: the mask turned {name} from a {type(value).__name__} into a "
            f"{type(after).__name__}, so that content was withheld. Return the same shape, or None."
        )
        return WITHHELD
    return Redacted(after, masked=dumps(after) != before)


def redact_span(span: SpanData, config: SdkConfig, is_content: Callable[[str], bool]) -> SpanData:
    """Another instrumentation's span, after `capture_content` and the mask.

    The mask sees each attribute as its producer wrote it, so JSON is still text.
    """
    if config.capture_content and config.mask is None:
        return span
    masked: set[str] = set()
    withheld = False

    def redact_all(attributes: dict[str, Any]) -> dict[str, Any]:
        nonlocal withheld
        kept = {}
        for name, value in attributes.items():
            if name in _CONTENT or is_content(name):
                result = redact(config, name, Copier().copy(value))
                withheld |= result.withheld
                if result.masked:
                    masked.add(name)
                value = result.value
            if value is not None:
                kept[name] = value
        return kept

    attributes = redact_all(span.attributes)
    events = [event._replace(attributes=redact_all(event.attributes)) for event in span.events]
    status = redact_all(
        {otel.EXCEPTION_MESSAGE: span.status_message} if span.status_message else {}
    )
    if masked:
        attributes[oa.MASKED] = sorted(masked)
    if withheld:
        attributes[oa.WITHHELD] = True
    return dataclasses.replace(
        span,
        attributes=attributes,
        events=events,
        status_message=status.get(otel.EXCEPTION_MESSAGE, ""),
    )
