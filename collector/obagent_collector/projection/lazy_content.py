"""Takes the large values out of a projected span, so that a trace of any size fits in memory.

Settling moves a row's content about without reading it, and reads that of few spans. A value that
is left out is fetched again when it is asked for, so the rows come out the same.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache, partial
from typing import Any, Final

from obagent_collector.projection.flow import calls_asked_for
from obagent_collector.projection.rows import Omitted, Step, json_of

_CONTENT_COLUMNS: Final = (
    *("input", "output", "payloads", "error", "traceback", "parameters", "view", "images"),
    *("summary", "attributes"),
)


def without_large_values(step: Step, max_chars: int, whole: Callable[[], Step], label: str) -> Step:
    """`whole` fetches the step with its content. `label` must be unique to that content."""
    row = dict(step.row)
    for column in _CONTENT_COLUMNS:
        if (size := content_chars(row.get(column))) > max_chars:
            row[column] = Omitted(partial(_column, whole, column), size, f"{label}.{column}")
    kind: type = type(step.reading)
    reading = object.__new__(_fetching(kind))
    reading.whole = whole
    for field in fields(step.reading):
        value = getattr(step.reading, field.name)
        size = len(json_of(value)) if isinstance(value, list | dict) else content_chars(value)
        if size <= max_chars:
            setattr(reading, field.name, value)
    return replace(step, row=row, reading=reading, asked_for=calls_asked_for(step))


def content_chars(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(content_chars, value))
    return len(value) if isinstance(value, str) else 0


def _column(whole: Callable[[], Step], column: str) -> Any:
    return whole().row[column]


@cache
def _fetching(kind: type) -> type[Any]:
    """The same kind of reading, in which a field that was never set is read from the whole step."""

    def fetch(self: Any, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self.whole().reading, name)

    return type(kind.__name__, (kind,), {"__slots__": ("whole",), "__getattr__": fetch})
