"""OpenTelemetry's GenAI conventions, which our own SDK writes too and most others build on."""

from typing import Any, Final

from obagent_semconv import attributes as oa
from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai_older
from obagent_semconv.dialects.messages import messages_of, with_system
from obagent_semconv.dialects.readings import (
    ModelCall,
    Module,
    Plumbing,
    Reading,
    ToolCall,
)
from obagent_semconv.dialects.values import count, number, objects, parsed, text, under
from obagent_semconv.messages import Message
from obagent_semconv.spans import SDK_SCOPE_PREFIX, Attributes, Span
from obagent_semconv.usage import Usage

_OFFICIAL: Final = ("opentelemetry.util.genai", "opentelemetry.instrumentation.genai")
CONTENT_SETTING: Final = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
_USAGE: Final = "gen_ai.usage."
# Under `gen_ai.usage.`: the current name, then those of earlier releases and of producers.
_CACHE_READ: Final = (
    *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached"),
    *("details.cache_read_tokens", "details.cached_tokens", "details.cache_read_input_tokens"),
)
_CACHE_WRITE: Final = (
    *("cache_write.input_tokens", "cache_creation.input_tokens", "cache_creation_input_tokens"),
    *("cache_write_input_tokens", "details.cache_write_tokens"),
    "details.cache_creation_input_tokens",
)
_CACHE_WRITE_1H: Final = (
    oa.USAGE_CACHE_WRITE_1H_TOKENS,
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    "gen_ai.usage.details.ephemeral_1h_input_tokens",
)
# The tier that answered comes before the one that was asked for.
_SERVICE_TIER: Final = (
    *(oa.USAGE_SERVICE_TIER, "openai.response.service_tier", "anthropic.response.service_tier"),
    *("gen_ai.openai.response.service_tier", "gen_ai.response.service_tier"),
    *("openai.request.service_tier", "gen_ai.openai.request.service_tier"),
)
_REASONING: Final = (
    *("reasoning.output_tokens", "reasoning_tokens", "thinking_tokens"),
    *("details.reasoning_tokens", "details.thoughts_tokens"),
)


def is_ours(span: Span) -> bool:
    """Such a span needs no correction, and its replies are numbered by their places."""
    return (
        span.origin.scope_name.startswith(SDK_SCOPE_PREFIX) or oa.PAYLOAD_SCOPE in span.attributes
    )


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    reading: Reading
    match attributes.get(otel.OPERATION):
        case "chat" | "text_completion" | "generate_content" | "embeddings":
            reading = model_call(span)
        case "execute_tool":
            reading = tool_call(span)
        case "retrieval":
            query = attributes.get(otel.RETRIEVAL_QUERY)
            reading = ToolCall(
                name=text(attributes, otel.DATA_SOURCE_ID) or span.name,
                arguments=None if query is None else {"query": query},
                result=parsed(attributes.get(otel.RETRIEVAL_DOCUMENTS)),
                missing=("embedding",) if attributes.get(oa.EMBEDDING_UNCOUNTED) is True else (),
            )
        case "invoke_agent":
            reading = _module(span, otel.AGENT_NAME, "agent")
        case "invoke_workflow":
            reading = _module(span, otel.WORKFLOW_NAME, "workflow")
        case "create_agent" | "agent_step":
            reading = Plumbing()
        case _ if genai_older.is_model_call(attributes):
            reading = model_call(span)
        case _:
            return None
    reading.session_id = text(attributes, otel.CONVERSATION_ID)
    reading.failed = bool(text(attributes, otel.ERROR_TYPE)) and not is_ours(span)
    if isinstance(reading, ModelCall | ToolCall):
        reading.advice = CONTENT_SETTING if span.origin.scope_name.startswith(_OFFICIAL) else ""
    return reading


def tool_call(span: Span) -> ToolCall:
    attributes = span.attributes
    return ToolCall(
        name=text(attributes, otel.TOOL_NAME) or span.name.removeprefix("execute_tool "),
        call_id=text(attributes, otel.TOOL_CALL_ID),
        arguments=parsed(attributes.get(otel.TOOL_CALL_ARGUMENTS)),
        result=parsed(attributes.get(otel.TOOL_CALL_RESULT)),
    )


def model_call(span: Span) -> ModelCall:
    attributes = span.attributes
    call = model_call_without_content(attributes)
    messages, tools = (messages_of, bodies.tools_of)
    if is_ours(span):
        messages, tools = (_as_they_are, objects)
    call.messages = messages(attributes.get(otel.INPUT_MESSAGES), "user")
    call.replies = messages(attributes.get(otel.OUTPUT_MESSAGES), "assistant")
    call.tools = tools(attributes.get(otel.TOOL_DEFINITIONS))
    if not (call.messages and call.replies) and not is_ours(span):
        bodies.combined(call, genai_older.content(span))
    call.messages = with_system(attributes.get(otel.SYSTEM_INSTRUCTIONS), call.messages)
    call.finish_reason = call.finish_reason or bodies.finish_reason_of(call.replies)
    return call


def model_call_without_content(attributes: Attributes) -> ModelCall:
    reasons = parsed(attributes.get(otel.RESPONSE_FINISH_REASONS))
    reason = reasons[0] if reasons and isinstance(reasons, list) else reasons
    parameters = under(attributes, "gen_ai.request.")
    parameters.pop("model", None)
    total = count(attributes, f"{_USAGE}total_tokens", "llm.usage.total_tokens")
    return ModelCall(
        provider=text(attributes, otel.PROVIDER, genai_older.SYSTEM),
        request_model=text(attributes, otel.REQUEST_MODEL),
        response_model=text(attributes, otel.RESPONSE_MODEL),
        response_id=text(attributes, otel.RESPONSE_ID),
        parameters=parameters,
        is_embedding=attributes.get(otel.OPERATION) == "embeddings",
        usage=stated_usage(attributes).inclusive(total),
        finish_reason=reason if isinstance(reason, str) else "",
        first_chunk_s=number(
            attributes,
            otel.RESPONSE_TIME_TO_FIRST_CHUNK,
            "gen_ai.client.operation.time_to_first_chunk",
        ),
    )


def stated_usage(attributes: Attributes) -> Usage:
    """The counts as they were written, whether or not each whole includes its parts."""
    counts = under(attributes, _USAGE)
    return Usage(
        count(counts, "input_tokens", "prompt_tokens"),
        count(counts, "output_tokens", "completion_tokens"),
        count(counts, *_CACHE_READ),
        count(counts, *_CACHE_WRITE),
        count(counts, *_REASONING),
        count(attributes, *_CACHE_WRITE_1H) or None,
        text(attributes, *_SERVICE_TIER) or None,
    )


def _module(span: Span, name_attribute: str, kind: str) -> Module:
    attributes = span.attributes
    messages = messages_of(attributes.get(otel.INPUT_MESSAGES), "user")
    return Module(
        name=text(attributes, name_attribute)
        or span.name.removeprefix(f"{attributes[otel.OPERATION]} "),
        kind=kind,
        slots={"messages": messages} if messages else {},
        output=messages_of(attributes.get(otel.OUTPUT_MESSAGES), "assistant") or None,
        infers_content=not is_ours(span),
    )


def _as_they_are(value: Any, role: str) -> list[Message]:
    messages = parsed(value)
    if isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        return messages
    return messages_of(value, role)
