"""OpenTelemetry's GenAI conventions, which our own SDK writes too."""

from typing import Any

from obagent_collector.dialects.readings import Message, ModelCall, Module, Reading, ToolCall
from obagent_collector.dialects.values import count, number, objects, parsed, text
from obagent_collector.spans import Attributes, Span
from obagent_collector.usage import Usage
from obagent_semconv import otel

_REQUEST = "gen_ai.request."


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    reading: Reading
    match attributes.get(otel.OPERATION):
        case "chat" | "text_completion" | "generate_content" | "embeddings":
            reading = _model_call(attributes)
        case "execute_tool":
            reading = ToolCall(
                name=text(attributes, otel.TOOL_NAME) or span.name.removeprefix("execute_tool "),
                call_id=text(attributes, otel.TOOL_CALL_ID),
                arguments=parsed(attributes.get(otel.TOOL_CALL_ARGUMENTS)),
                result=parsed(attributes.get(otel.TOOL_CALL_RESULT)),
            )
        case "retrieval":
            query = attributes.get(otel.RETRIEVAL_QUERY)
            reading = ToolCall(
                name=text(attributes, otel.DATA_SOURCE_ID) or span.name,
                arguments=None if query is None else {"query": query},
                result=parsed(attributes.get(otel.RETRIEVAL_DOCUMENTS)),
            )
        case "invoke_agent":
            name = text(attributes, otel.AGENT_NAME) or span.name.removeprefix("invoke_agent ")
            reading = _module(name, "agent", attributes)
        case "invoke_workflow":
            name = text(attributes, otel.WORKFLOW_NAME) or span.name.removeprefix(
                "invoke_workflow "
            )
            reading = _module(name, "workflow", attributes)
        case _:
            return None
    reading.session_id = text(attributes, otel.CONVERSATION_ID)
    return reading


def _module(name: str, kind: str, attributes: Attributes) -> Module:
    messages = parsed(attributes.get(otel.INPUT_MESSAGES))
    return Module(
        name=name,
        kind=kind,
        slots={"messages": messages} if messages else {},
        output=parsed(attributes.get(otel.OUTPUT_MESSAGES)),
    )


def _model_call(attributes: Attributes) -> ModelCall:
    replies = _messages(attributes.get(otel.OUTPUT_MESSAGES), "assistant")
    reasons = parsed(attributes.get(otel.RESPONSE_FINISH_REASONS))
    reason = reasons[0] if reasons and isinstance(reasons, list) else reasons
    usage = Usage(
        count(attributes, otel.INPUT_TOKENS),
        count(attributes, otel.OUTPUT_TOKENS),
        count(attributes, otel.CACHE_READ_TOKENS),
        count(attributes, otel.CACHE_WRITE_TOKENS, "gen_ai.usage.cache_creation.input_tokens"),
        count(attributes, otel.REASONING_TOKENS),
    )
    return ModelCall(
        provider=text(attributes, otel.PROVIDER),
        request_model=text(attributes, otel.REQUEST_MODEL),
        response_model=text(attributes, otel.RESPONSE_MODEL),
        response_id=text(attributes, otel.RESPONSE_ID),
        parameters={
            name.removeprefix(_REQUEST): value
            for name, value in attributes.items()
            if name.startswith(_REQUEST) and name != otel.REQUEST_MODEL
        },
        messages=_context(attributes),
        replies=replies,
        tools=objects(attributes.get(otel.TOOL_DEFINITIONS)),
        usage=usage.inclusive(count(attributes, "gen_ai.usage.total_tokens")),
        finish_reason=(reason if isinstance(reason, str) else "")
        or (text(replies[0], "finish_reason") if replies else ""),
        first_chunk_s=number(attributes, otel.RESPONSE_TIME_TO_FIRST_CHUNK),
    )


def _context(attributes: Attributes) -> list[Message]:
    messages = _messages(attributes.get(otel.INPUT_MESSAGES), "user")
    instructions = attributes.get(otel.SYSTEM_INSTRUCTIONS)
    if not instructions or (messages and messages[0].get("role") == "system"):
        return messages
    parts = objects(instructions)
    system = [{"role": "system", "parts": parts}] if parts else _messages(instructions, "system")
    return system + messages


def _messages(value: Any, role: str) -> list[Message]:
    """A value that is no list of messages, such as JSON cut short, is kept as one of text."""
    messages = parsed(value)
    if isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        return messages
    return [{"role": role, "parts": [{"type": "text", "content": str(value)}]}] if value else []
