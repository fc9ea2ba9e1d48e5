"""Pydantic AI. Its later formats are the GenAI conventions, apart from an agent's own span."""

from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai, genai_older
from obagent_semconv.dialects.messages import messages_of
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading
from obagent_semconv.dialects.values import count, first, mapping, objects, parsed, text
from obagent_semconv.messages import Message
from obagent_semconv.spans import STATUS_ERROR, Attributes, Span

_SCOPE: Final = "pydantic-ai"


def read(span: Span) -> Reading | None:
    if span.origin.scope_name != _SCOPE:
        return None
    attributes = span.attributes
    reading: Reading
    if "agent_name" in attributes or attributes.get(otel.OPERATION) == "invoke_agent":
        reading = _agent(span)
    elif otel.TOOL_NAME in attributes:
        reading = _tool_call(span)
    else:
        reading = genai.read(span) or Plumbing()
    if isinstance(reading, ModelCall):
        offered = mapping(attributes.get("model_request_parameters"))
        tools = objects(offered.get("function_tools")) + objects(offered.get("output_tools"))
        events = _from_events(attributes.get("events"))
        bodies.combined(reading, events, ModelCall(tools=bodies.tools_of(tools)))
    reading.session_id = text(attributes, otel.CONVERSATION_ID)
    return reading


def _agent(span: Span) -> Module:
    attributes = span.attributes
    asked = _input(attributes)
    return Module(
        name=text(attributes, otel.AGENT_NAME, "agent_name") or span.name,
        kind="agent",
        slots={"messages": asked} if asked else {},
        output=parsed(attributes.get("final_result")),
        metadata=mapping(attributes.get("metadata")),
    )


def _input(attributes: Attributes) -> list[Message]:
    """The span has the whole conversation. The input ends with the prompt of this run."""
    messages = messages_of(attributes.get("pydantic_ai.all_messages"), "user")
    is_older = not messages
    if is_older:
        messages = _from_events(attributes.get("all_messages_events")).messages
    start = count(attributes, "pydantic_ai.new_message_index") or 0
    prompts = [i for i, message in enumerate(messages) if i >= start and message["role"] == "user"]
    # The older format does not say where the history ends.
    return messages[: prompts[-1 if is_older else 0] + 1] if prompts else messages[:start]


def _tool_call(span: Span) -> Reading:
    attributes = span.attributes
    call = genai.tool_call(span)
    call.arguments = parsed(first(attributes, otel.TOOL_CALL_ARGUMENTS, "tool_arguments"))
    call.result = parsed(first(attributes, otel.TOOL_CALL_RESULT, "tool_response"))
    if "pydantic_ai.tool.deferral.name" in attributes:
        call.ending = "paused"
    elif span.status_code == STATUS_ERROR and isinstance(call.result, str):
        # It is what the model was told of the failure.
        call.error, call.result = call.result, None
    return call


def _from_events(value: Any) -> ModelCall:
    return genai_older.from_events((text(event, "event.name"), event) for event in objects(value))
