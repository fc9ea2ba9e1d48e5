"""One module for each producer's vocabulary. Its `read(span)` gives a reading, or `None`.

`read` sees one span and must be a pure function of it. What takes several spans to see, such as
the caller, the order or a call reported twice, is left to `projection.settling`.
"""

from collections.abc import Callable
from typing import Final

from obagent_collector.dialects import genai
from obagent_collector.dialects.readings import Reading
from obagent_collector.spans import Span

# The first to know a span reads it, so those that add to the GenAI conventions come before them.
_DIALECTS: Final[tuple[Callable[[Span], Reading | None], ...]] = (genai.read,)


def read(span: Span) -> Reading:
    """A span that no dialect knows is plain context."""
    for dialect in _DIALECTS:
        reading = dialect(span)
        if reading is not None:
            return reading
    return Reading()
