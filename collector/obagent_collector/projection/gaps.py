"""The columns of a span that was only half read: what it lacks, and what it does hold."""

from collections.abc import Set
from itertools import islice
from typing import Final

from obagent_collector.projection.rows import Row, json_of
from obagent_collector.spans import Span
from obagent_semconv.dialects.readings import Reading

# Enough to see what a span holds. All of it stays in `otel_traces`.
_MAX_ATTRIBUTES: Final = 60
_MAX_CHARS: Final = 200


def fill(row: Row, span: Span, reading: Reading) -> None:
    held = (
        (name[:_MAX_CHARS], value if isinstance(value, str) else json_of(value))
        for name, value in span.attributes.items()
        # Headers can hold credentials.
        if value != "" and "header" not in name
    )
    shown = {name: _shortened(text) for name, text in islice(held, _MAX_ATTRIBUTES)}
    row.update(missing=list(reading.missing), advice=reading.advice, attributes=json_of(shown))


def close(row: Row, found: Set[str]) -> None:
    """Takes from `missing` what another span has supplied."""
    row["missing"] = [gap for gap in row.get("missing", ()) if gap not in found]
    if not row["missing"]:
        for column in ("missing", "advice", "attributes"):
            row.pop(column, None)


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_CHARS else f"{text[:_MAX_CHARS]}…"
