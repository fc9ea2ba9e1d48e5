"""The Vercel AI SDK: its `ai.*` spans, and from release 7 the GenAI conventions."""

from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai
from obagent_semconv.dialects.labels import own_metadata, tags_of
from obagent_semconv.dialects.messages import message_of, messages_of
from obagent_semconv.dialects.readings import (
    ModelCall,
    Module,
    Plumbing,
    Reading,
    ToolCall,
)
from obagent_semconv.dialects.values import count, first, mapping, number, parsed, text, under
from obagent_semconv.messages import Message
from obagent_semconv.spans import Attributes, Span
from obagent_semconv.usage import Usage, service_tier_in, stated_in

_OPERATION: Final = "ai.operationId"
_GENAI_SCOPE: Final = "gen_ai"
_CALLS: Final = (".doGenerate", ".doStream", ".doEmbed")
_AGENTS: Final = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
# Before release 6 these providers passed on counts whose input leaves out the cache.
_CACHE_BESIDE_INPUT: Final = ("anthropic", "amazon-bedrock", "vertex.anthropic")


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    if _OPERATION not in attributes and span.origin.scope_name != _GENAI_SCOPE:
        return None
    is_genai = otel.OPERATION in attributes or _OPERATION not in attributes
    reading = genai.read(span) if is_genai else _reading(span)
    if is_genai and isinstance(reading, ModelCall):
        # Reasoning tokens are only among the SDK's own attributes, which are sent on request.
        bodies.combined(reading, ModelCall(usage=_usage(attributes, "", {})))
    if is_genai and isinstance(reading, Module) and reading.output:
        reading.output = [_last_step(reply) for reply in reading.output]
    if reading is not None:
        labels = under(attributes, "ai.telemetry.metadata.")
        labels |= under(attributes, "ai.settings.context.")
        session = text(labels, "sessionId", "session_id", "threadId", "conversationId")
        reading.session_id = reading.session_id or session
        reading.user_id = text(labels, "userId", "user_id")
        reading.metadata, reading.tags = own_metadata(labels), tags_of(labels.get("tags"))
    return reading


def _last_step(reply: Message) -> Message:
    """An agent's reply is all its steps in one message, and the flow shows the earlier ones."""
    parts = reply["parts"]
    ends = [i for i, part in enumerate(parts, 1) if part["type"] == "tool_call_response"]
    return reply | {"parts": parts[max(ends, default=0) :] or parts}


def _reading(span: Span) -> Reading:
    attributes = span.attributes
    operation = text(attributes, _OPERATION)
    if operation.endswith(_CALLS):
        return _model_call(attributes)
    if operation == "ai.toolCall":
        return ToolCall(
            name=text(attributes, "ai.toolCall.name") or span.name,
            call_id=text(attributes, "ai.toolCall.id"),
            arguments=parsed(first(attributes, "ai.toolCall.args", "ai.toolCall.input")),
            result=parsed(first(attributes, "ai.toolCall.result", "ai.toolCall.output")),
        )
    if operation not in _AGENTS:
        return Plumbing()
    asked = mapping(attributes.get("ai.prompt"))
    slots = {
        key: value if isinstance(value, str) else messages_of(value, "user")
        for key in ("prompt", "messages")
        if (value := asked.get(key))
    }
    made = parsed(first(attributes, "ai.response.object", "ai.result.object"))
    return Module(
        name=text(attributes, "ai.telemetry.functionId") or operation.removeprefix("ai."),
        kind="agent" if operation.endswith("Text") else "llm",
        slots=slots,
        output=first(attributes, "ai.response.text", "ai.result.text") if made is None else made,
    )


def _model_call(attributes: Attributes) -> ModelCall:
    provider = text(attributes, "ai.model.provider")
    reply = under(attributes, "ai.result.") | under(attributes, "ai.response.")
    said = {
        "content": text(reply, "text", "object"),
        "reasoning": reply.get("reasoning"),
        "tool_calls": reply.get("toolCalls"),
    }
    waited_ms = number(attributes, "ai.response.msToFirstChunk", "ai.stream.msToFirstChunk")
    embedded = attributes.get("ai.values")
    call = ModelCall(
        # The part after the dot is the API, as in `openai.chat`.
        provider=provider.partition(".")[0],
        request_model=text(attributes, "ai.model.id"),
        response_model=text(reply, "model"),
        response_id=text(reply, "id"),
        is_embedding=text(attributes, _OPERATION).endswith(".doEmbed"),
        messages=messages_of(attributes.get("ai.prompt.messages"), "user")
        or messages_of([*map(parsed, embedded)] if isinstance(embedded, list) else None, "user"),
        replies=[message_of({"role": "assistant", **said}, "assistant")]
        if any(said.values())
        else [],
        tools=bodies.tools_of(attributes.get("ai.prompt.tools")),
        usage=_usage(attributes, provider, mapping(reply.get("providerMetadata"))),
        finish_reason=text(reply, "finishReason"),
        first_chunk_s=None if waited_ms is None else waited_ms / 1000,
    )
    return bodies.combined(call, genai.model_call_without_content(attributes))


def _usage(attributes: Attributes, provider: str, by_vendor: dict[str, Any]) -> Usage:
    counts: dict[str, Any] = {}
    for details in map(mapping, by_vendor.values()):
        counts |= mapping(details.get("usage")) | details
    counts |= under(attributes, "ai.usage.")
    usage = Usage(
        count(counts, "inputTokens", "promptTokens", "tokens"),
        count(counts, "outputTokens", "completionTokens"),
        count(
            counts,
            *("inputTokenDetails.cacheReadTokens", "cachedInputTokens", "cachedPromptTokens"),
            *("cacheReadInputTokens", "cache_read_input_tokens"),
        ),
        count(
            counts,
            "inputTokenDetails.cacheWriteTokens",
            *("cacheCreationInputTokens", "cacheWriteInputTokens"),
        ),
        count(counts, "outputTokenDetails.reasoningTokens", "reasoningTokens"),
        # A vendor's metadata holds its own usage object.
        stated_in(counts).cache_write_1h,
        service_tier_in(counts) or text(counts, "serviceTier") or None,
    )
    if provider.startswith(_CACHE_BESIDE_INPUT) and "inputTokenDetails.noCacheTokens" not in counts:
        return usage.with_cache_added()
    return usage.inclusive(count(counts, "totalTokens"))
