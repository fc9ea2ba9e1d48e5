"""Attribute values as dialects need them. Whatever a producer sent, none of these raises."""

import math
from typing import Any

from obagent_semconv import json_text
from obagent_semconv.spans import Attributes
from obagent_semconv.usage import MAX_TOKENS


def text(attributes: Attributes, *names: str) -> str:
    """The first of these attributes that is a non-empty string or a whole number."""
    for name in names:
        value = attributes.get(name)
        if (value and isinstance(value, str)) or type(value) is int:
            return str(value)
    return ""


def number(attributes: Attributes, *names: str) -> float | None:
    """The first of these attributes that is a finite number, 0 or more, also as a string."""
    for name in names:
        value = attributes.get(name)
        if value is None or isinstance(value, bool):
            continue
        try:
            found = float(value)
        except (TypeError, ValueError, OverflowError):
            continue
        if 0 <= found < math.inf:
            return found
    return None


def count(attributes: Attributes, *names: str) -> int | None:
    found = number(attributes, *names)
    return int(found) if found is not None and found <= MAX_TOKENS else None


def parsed(value: Any) -> Any:
    """JSON text as its value. Other text, and a value that is structured already, as it is."""
    if isinstance(value, str):
        try:
            return json_text.loads(value)
        except ValueError:
            pass
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a JSON array, which may be text or structured."""
    items = parsed(value)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def mapping(value: Any) -> dict[str, Any]:
    """A JSON object, which may be text or structured. Anything else is an empty one."""
    found = parsed(value)
    return found if isinstance(found, dict) else {}


def first(attributes: Attributes, *names: str) -> Any:
    """The first of these attributes that has a value."""
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def under(attributes: Attributes, prefix: str) -> Attributes:
    """The attributes whose names start with `prefix`, named without it."""
    return {
        name[len(prefix) :]: value for name, value in attributes.items() if name.startswith(prefix)
    }


def indexed(attributes: Attributes, prefix: str) -> list[Attributes]:
    """`PREFIX.0.a`, `PREFIX.1.b.c` as `[{"a": ...}, {"b.c": ...}]`. Gaps are closed."""
    items: dict[int, Attributes] = {}
    for name, value in under(attributes, f"{prefix}.").items():
        index, _, rest = name.partition(".")
        if index.isascii() and index.isdigit() and len(index) <= 9:
            items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
