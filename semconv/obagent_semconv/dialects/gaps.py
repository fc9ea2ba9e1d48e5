"""Notes what a call's span lacks, so that missing content is not shown as empty content."""

import re
from typing import Final

from obagent_semconv.dialects.readings import ModelCall, Reading, ToolCall
from obagent_semconv.spans import STATUS_ERROR, Span

# What `Reading.missing` can hold.
MEANINGS: Final = {
    "dialect": "a vocabulary that we know, though it looks like a call",
    "model": "the model's name",
    "messages": "the messages sent",
    "instructions": "the whole system prompt",
    "history": "the earlier messages",
    "reply": "the reply",
    "tokens": "token counts",
    "arguments": "the arguments",
    "result": "the result",
    "embedding": "the tokens of the query's embedding",
}
_CALL_ATTRIBUTE: Final = re.compile(
    r"(?:^|[._])(?:tool[._]?name|(?:prompt|input|completion|output)[._]?tokens)$"
    r"|^(?:llm|ai|gen_ai)\.(?:\w{1,20}\.)?(?:model(?:_name)?|prompts?)$",
    re.IGNORECASE | re.MULTILINE,
)


def note(span: Span, reading: Reading) -> None:
    """Adds to what the dialect noted. A call that did not return is not missing its result."""
    returned = not (span.status_code == STATUS_ERROR or reading.failed or reading.ending)
    lacks = {}
    if isinstance(reading, ToolCall):
        lacks = {
            "arguments": reading.arguments is None,
            "result": returned and reading.result is None,
        }
    elif isinstance(reading, ModelCall) and not reading.sums_up:
        is_embedding = reading.is_embedding
        lacks = {
            "model": not (reading.request_model or reading.response_model),
            "messages": not reading.messages and not is_embedding,
            "reply": returned and not reading.replies and not is_embedding,
            "tokens": returned and reading.usage.input is None and reading.usage.output is None,
        }
    reading.missing += tuple(name for name in lacks if lacks[name])
    # Producers that write an attribute for each message soon pass OpenTelemetry's limit of 128.
    if dropped := span.dropped_attributes:
        reading.problems += (
            f"its producer dropped {dropped} attributes, so messages or tokens may be missing; "
            "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in that program",
        )


def unread(span: Span) -> Reading:
    """Plain context. One that looks like a call says so, and is not counted on a guess."""
    looks_like_call = _CALL_ATTRIBUTE.search("\n".join(span.attributes))
    return Reading(missing=("dialect",) if looks_like_call else ())
