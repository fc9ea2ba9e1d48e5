"""One module for each producer's vocabulary. Its `read(span)` gives a reading, or `None`.

`read` sees one span and must be a pure function of it. What takes several spans to see, such as
the caller, the order or a call reported twice, is left to the server's settling.
"""

from collections.abc import Callable
from typing import Final

from obagent_semconv.dialects import (
    ag2,
    genai,
    langfuse,
    langsmith,
    openinference,
    openllmetry,
    pydantic_ai,
    vercel_ai,
)
from obagent_semconv.dialects.endings import read_ending
from obagent_semconv.dialects.readings import Reading
from obagent_semconv.spans import Span

# The first to know a span reads it, so those that add to the GenAI conventions come before them.
_DIALECTS: Final[tuple[Callable[[Span], Reading | None], ...]] = (
    openinference.read,
    langsmith.read,
    vercel_ai.read,
    pydantic_ai.read,
    ag2.read,
    langfuse.read,
    openllmetry.read,
    genai.read,
)


def read(span: Span) -> Reading:
    """A span that no dialect knows is plain context."""
    if genai.is_ours(span):
        return genai.read(span) or Reading()
    for dialect in _DIALECTS:
        reading = dialect(span)
        if reading is not None:
            read_ending(span, reading)
            reading.problems += _losses(span)
            return reading
    return Reading()


def _losses(span: Span) -> tuple[str, ...]:
    """Producers that write an attribute for each message soon pass OpenTelemetry's limit of 128."""
    dropped = span.dropped_attributes
    if not dropped:
        return ()
    return (
        f"its producer dropped {dropped} attributes, so messages or tokens may be missing; "
        "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in that program",
    )
