"""What content passes on its way into a span: the content switch, the mask, the size limit."""

import dataclasses
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from obagent_otel._core.values import Copier, cut_label, dumps
from obagent_otel._guard import warn_once
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import SpanData
from obagent_semconv import attributes as oa
from obagent_semconv import otel
from obagent_semconv.text import storable

_CONTENT = oa.CONTENT | otel.CONTENT
_SHORTEST_CUT = 64


class Redacted(NamedTuple):
    """A JSON value as it may be sent. One that is `withheld`, or masked away, is None."""

    value: Any
    masked: bool = False
    withheld: bool = False


WITHHELD = Redacted(None, withheld=True)


def redact(config: SdkConfig, name: str, value: Any, *, any_shape: bool = False) -> Redacted:
    """Applies the content switch and the mask to a JSON value that is ours to change."""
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


def fit_json(value: Any, limit_bytes: int) -> tuple[bytes, bool]:
    """The value as JSON within the limit, and whether it was cut.

    The longest texts go first, so that small values beside a huge one stay whole. Only when that
    is not enough do lists and objects lose their tails.
    """
    encoded = dumps(value)
    if len(encoded) <= limit_bytes:
        return encoded, False
    max_chars, max_items = _extent(value, limit_bytes)
    while len(encoded) > limit_bytes and max_items > 1:
        shrink = min(0.75, max(0.25, limit_bytes / len(encoded)))
        if max_chars > _SHORTEST_CUT:
            max_chars = max(_SHORTEST_CUT, int(max_chars * shrink))
        else:
            max_items = int(max_items * shrink) or 1
        encoded = dumps(_shorten(value, max_chars, max_items))
    return encoded, True


def _extent(value: Any, at_most: int) -> tuple[int, int]:
    """The lengths of the longest text and of the widest list or object."""
    longest = widest = 0
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            longest = max(longest, len(item))
        elif isinstance(item, list | dict):
            widest = max(widest, len(item))
            pending += [*item, *item.values()] if isinstance(item, dict) else item
    return min(longest, at_most), max(2, min(widest, at_most))


def fit_text(text: str, limit_bytes: int) -> tuple[str, bool]:
    text = storable(text)
    if len(text) * 4 <= limit_bytes or len(text[: limit_bytes + 1].encode()) <= limit_bytes:
        return text, False
    room = max(0, limit_bytes - _SHORTEST_CUT)
    kept = text[:room].encode()[:room].decode(errors="ignore")
    return _shorten(text, len(kept), 0, slack=0), True


def _shorten(value: Any, max_chars: int, max_items: int, slack: int = 32) -> Any:
    if isinstance(value, str):
        lost = len(value) - max_chars
        return value[:max_chars] + cut_label(f"{lost:,} more characters") if lost > slack else value
    if isinstance(value, list):
        items = [_shorten(item, max_chars, max_items) for item in value[:max_items]]
        if (lost := len(value) - max_items) > 0:
            label = cut_label(f"{lost:,} more items")
            # Slots and a message's parts stay readable only if every entry has its own shape.
            first = value[0] if isinstance(value[0], dict) else {}
            if "key" in first:
                items.append({"key": "…", "value": label})
            else:
                items.append({"type": "text", "content": label} if "type" in first else label)
        return items
    if isinstance(value, dict):
        # A few keys are a record's fields, which mean nothing apart.
        kept = max(max_items, min(16, max_items * 4))
        entries = {
            _shorten(key, max_chars, 0): _shorten(item, max_chars, max_items)
            for key, item in islice(value.items(), kept)
        }
        if (lost := len(value) - kept) > 0:
            entries["…"] = cut_label(f"{lost:,} more keys")
        return entries
    return value


def redact_span(span: SpanData, config: SdkConfig, is_content: Callable[[str], bool]) -> SpanData:
    """Another instrumentation's span, after the content switch and the mask.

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
