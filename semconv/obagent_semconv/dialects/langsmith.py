"""LangSmith's SDK in its OpenTelemetry mode.

Its `gen_ai.operation.name` misleads: a prompt template is `chat`, and a retriever `embeddings`.
"""

from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai, langchain
from obagent_semconv.dialects.endings import raised, read_langchain_error
from obagent_semconv.dialects.genai_older import COMPLETION, PROMPT
from obagent_semconv.dialects.messages import fields_of
from obagent_semconv.dialects.readings import ModelCall, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.state import tool_result_of
from obagent_semconv.dialects.values import parsed, text, under
from obagent_semconv.spans import Attributes, Span

_KIND: Final = "langsmith.span.kind"


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    if _KIND not in attributes:
        return None
    metadata = under(attributes, "langsmith.metadata.")
    reading = _reading(span, metadata)
    if error := text(raised(span), otel.EXCEPTION_MESSAGE):
        read_langchain_error(error, reading)
    langchain.labelled(reading, metadata, attributes.get("langsmith.span.tags"))
    if isinstance(reading, ModelCall):
        # A call's settings are among its metadata.
        reading.metadata = {}
    return reading


def _reading(span: Span, metadata: Attributes) -> Reading:
    attributes = span.attributes
    kind = text(attributes, _KIND).lower()
    if kind in ("prompt", "parser"):
        return Plumbing()
    if kind in ("llm", "embedding"):
        return _model_call(span, metadata, is_embedding=kind == "embedding")
    given = _unwrapped(attributes.get(PROMPT), "input")
    returned = _unwrapped(
        attributes.get(COMPLETION), "documents" if kind == "retriever" else "output"
    )
    if kind not in ("tool", "retriever"):
        return langchain.chain(span, span.name, metadata, given, returned)
    return ToolCall(
        name=text(attributes, otel.TOOL_NAME) or span.name,
        call_id=text(attributes, otel.TOOL_CALL_ID) or text(fields_of(returned), "tool_call_id"),
        arguments=parsed(attributes.get(PROMPT)),
        result=tool_result_of(returned),
    )


def _unwrapped(value: Any, key: str) -> Any:
    """LangSmith keeps only objects, so it puts any other value under a key, and none as `{}`."""
    found = parsed(value)
    if isinstance(found, dict) and found.keys() <= {key}:
        return found.get(key)
    return found


def _model_call(span: Span, metadata: Attributes, is_embedding: bool) -> ModelCall:
    attributes = span.attributes
    stated = ModelCall(
        # `gen_ai.system` is only a guess from the model's name.
        provider=text(metadata, "ls_provider"),
        is_embedding=is_embedding,
        request_model=text(metadata, "ls_model_name"),
        tools=bodies.tools_of(attributes.get(otel.TOOL_DEFINITIONS)),
        usage=bodies.usage_of(metadata.get("usage_metadata")),
    )
    parameters = {
        name: metadata[f"ls_{name}"]
        for name in ("temperature", "max_tokens", "stop")
        if f"ls_{name}" in metadata
    }
    return bodies.combined(
        stated,
        bodies.request(attributes.get(PROMPT)),
        bodies.response(None if is_embedding else attributes.get(COMPLETION)),
        ModelCall(parameters=parameters),
        genai.model_call_without_content(attributes),
    )
