"""OpenLLMetry, Traceloop's instrumentors and decorators. Model calls use the GenAI conventions."""

from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import genai, langchain
from obagent_semconv.dialects.messages import fields_of
from obagent_semconv.dialects.readings import ModelCall, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.state import arguments_of, tool_result_of
from obagent_semconv.dialects.values import first, mapping, parsed, text, under
from obagent_semconv.spans import Attributes, Span

_KIND: Final = "traceloop.span.kind"
_SCOPE: Final = "opentelemetry.instrumentation.langchain"
_OWN_ATTRIBUTES: Final = (_KIND, "llm.request.type", "traceloop.workflow.name")
_PROPERTIES: Final = "traceloop.association.properties."
_LIBRARIES: Final = ("langchain", "langgraph")


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    if span.origin.scope_name != _SCOPE and first(attributes, *_OWN_ATTRIBUTES) is None:
        return _with_properties(span)
    metadata = under(attributes, _PROPERTIES)
    reading: Reading | None
    if _KIND in attributes and "llm.request.type" not in attributes:
        reading = _entity(span, metadata)
    elif "llm.request.type" in attributes:
        reading = genai.model_call(span)
    else:
        reading = genai.read(span)
    if isinstance(reading, ModelCall):
        _correct(reading, attributes, metadata)
    elif _KIND not in attributes and text(attributes, otel.PROVIDER) in _LIBRARIES:
        # A second span around a graph or a middleware's hook, which has neither input nor output.
        reading = Plumbing()
    if reading is None:
        return None
    reading.session_id = text(attributes, otel.CONVERSATION_ID) or reading.session_id
    return langchain.labelled(reading, reading.metadata | metadata, list(reading.tags))


def _with_properties(span: Span) -> Reading | None:
    """A model call outside any workflow still has the properties that the user set."""
    if otel.REQUEST_MODEL not in span.attributes:
        return None
    metadata = under(span.attributes, _PROPERTIES)
    reading = genai.read(span) if metadata else None
    return reading and langchain.labelled(reading, metadata)


def _correct(call: ModelCall, attributes: Attributes, metadata: Attributes) -> None:
    call.provider = call.provider.lower()
    call.is_embedding |= attributes.get("llm.request.type") == "embedding"
    if call.provider in _LIBRARIES:
        call.provider = text(metadata, "ls_provider")
    if call.request_model == "unknown":
        call.request_model = text(metadata, "ls_model_name")
    if call.response_model == "unknown":
        call.response_model = ""
    call.finish_reason = call.finish_reason or text(attributes, "llm.response.finish_reason")


def _entity(span: Span, metadata: Attributes) -> Reading:
    attributes = span.attributes
    name = text(attributes, "traceloop.entity.name", otel.TOOL_NAME, otel.AGENT_NAME) or span.name
    given = parsed(first(attributes, "traceloop.entity.input", otel.TOOL_CALL_ARGUMENTS))
    returned = parsed(first(attributes, "traceloop.entity.output", otel.TOOL_CALL_RESULT))
    if attributes.get(otel.OPERATION) == "vector_db_retrieve":
        query, documents = mapping(given).get("query"), mapping(returned).get("documents")
        return ToolCall(name=name, arguments=query and {"query": query}, result=documents)
    tags = None
    if span.origin.scope_name == _SCOPE:
        tags = mapping(given).get("tags")
        # Without Traceloop's SDK, earlier releases have the metadata only here.
        metadata = mapping(mapping(given).get("metadata")) | metadata
        given, returned = (
            _unwrapped(given, "inputs", "input_str"),
            _unwrapped(returned, "outputs", "output"),
        )
    if attributes[_KIND] != "tool":
        kind = "agent" if attributes[_KIND] == "agent" else "workflow"
        return langchain.labelled(
            langchain.chain(span, name, metadata, given, returned, kind), metadata, tags
        )
    return ToolCall(
        name=name,
        call_id=text(attributes, otel.TOOL_CALL_ID)
        or text(metadata, "lc_tool_call_id")
        or text(fields_of(returned), "tool_call_id"),
        arguments=arguments_of(given),
        result=tool_result_of(returned),
    )


def _unwrapped(envelope: Any, *keys: str) -> Any:
    """The LangChain instrumentor records all the arguments of its callback."""
    if not isinstance(envelope, dict) or "kwargs" not in envelope:
        return envelope
    # Earlier releases left a tool's arguments among the callback's keywords.
    return first(mapping(envelope["kwargs"]) | envelope, *keys)
