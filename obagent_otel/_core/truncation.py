"""Cuts a value down to a size limit, and labels what was cut."""

from itertools import islice
from typing import Any

from obagent_otel._core.values import cut_label, dumps
from obagent_semconv.text import storable

_SHORTEST_CUT = 64
# Lists of slots, messages and parts are within this many levels of the top.
_RECORD_LEVELS = 3


def fit_json(value: Any, limit_bytes: int) -> tuple[bytes, bool]:
    """The value as JSON within the limit, and whether it was cut.

    The longest texts go first, so that small values beside a huge one stay whole. Only when that
    is not enough do lists and objects lose their tails, and last of all their deepest levels.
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
        encoded = dumps(shortened := _shorten(value, max_chars, max_items))
    # An object keeps a few keys at every level, so a deep one can still be too large.
    for levels in (8, 6, 4, 3, 2, 1):
        if len(encoded) > limit_bytes:
            encoded = dumps(_prune(shortened, levels))
    return encoded, True


def _prune(value: Any, levels: int, depth: int = 0, *, is_record: bool = False) -> Any:
    if not isinstance(value, list | dict):
        return value
    has_records = depth < _RECORD_LEVELS and _holds_records(value)
    if depth >= levels and not (is_record or has_records):
        return cut_label("deeper levels")
    if isinstance(value, list):
        return [_prune(item, levels, depth + 1, is_record=has_records) for item in value]
    return {key: _prune(item, levels, depth + 1) for key, item in value.items()}


def _holds_records(value: Any) -> bool:
    """Whether it may be a list of slots, messages or parts, which readers must be able to parse."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and not first.keys().isdisjoint(("key", "role", "type"))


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
        # A small object is a record, whose fields are useless one by one.
        kept = max(max_items, min(16, max_items * 4))
        entries = {
            _shorten(key, max_chars, 0): _shorten(item, max_chars, max_items)
            for key, item in islice(value.items(), kept)
        }
        if (lost := len(value) - kept) > 0:
            entries["…"] = cut_label(f"{lost:,} more keys")
        return entries
    return value
