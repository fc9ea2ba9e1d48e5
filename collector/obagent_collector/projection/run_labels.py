"""A run's metadata and tags. They sit in the narrow rows that lists filter, so they are bounded."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from obagent_collector.projection.rows import Row, json_of

MAX_NAMES: Final = 64
MAX_TAGS: Final = 64
MAX_NAME_CHARS: Final = 200
MAX_VALUE_CHARS: Final = 1000


def fill(row: Row, metadata: Mapping[str, Any], tags: Iterable[str]) -> None:
    """Adds to what the row has, which wins. A value that is not text becomes its JSON."""
    texts = {
        name: value if isinstance(value, str) else json_of(value)
        for name, value in metadata.items()
        if value is not None
    } | row.get("metadata", {})
    names = sorted(name for name in texts if 0 < len(name) <= MAX_NAME_CHARS)[:MAX_NAMES]
    kept = {name: texts[name][:MAX_VALUE_CHARS] for name in names}
    if kept:
        row["metadata"] = kept
    if kept != texts:
        _note(
            row,
            f"the run's metadata was cut to {MAX_NAMES} names of 1 to {MAX_NAME_CHARS} characters, "
            f"with values of {MAX_VALUE_CHARS}",
        )
    given = [tag for tag in dict.fromkeys([*row.get("tags", ()), *tags]) if tag]
    short = [tag for tag in given if len(tag) <= MAX_NAME_CHARS][:MAX_TAGS]
    if short:
        row["tags"] = short
    if short != given:
        _note(row, f"the run's tags were cut to {MAX_TAGS} of up to {MAX_NAME_CHARS} characters")


def _note(row: Row, problem: str) -> None:
    if problem not in row.get("problems", ()):
        row["problems"] = [*row.get("problems", ()), problem]
