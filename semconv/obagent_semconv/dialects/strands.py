"""Strands Agents. It keeps content in events, in the older or the newer GenAI form."""

from typing import Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai, genai_older
from obagent_semconv.dialects.labels import tags_of
from obagent_semconv.dialects.parts import plain_result
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.values import first, number, parsed, text
from obagent_semconv.spans import Span

_SCOPE: Final = "strands.telemetry.tracer"


def read(span: Span) -> Reading | None:
    if span.origin.scope_name != _SCOPE:
        return None
    attributes = span.attributes
    operation = text(attributes, otel.OPERATION) or span.name
    reading: Reading
    match operation:
        case "chat":
            reading = _model_call(span)
        case "execute_tool":
            reading = _tool_call(span)
        case "invoke_agent" | "invoke_graph" | "invoke_swarm":
            reading = _module(span, operation.removeprefix("invoke_"))
        case "execute_event_loop_cycle":
            return Plumbing()
        case _:
            return Reading()
    reading.tags = tags_of(first(attributes, "tags", "langfuse.tags", "langfuse.trace.tags"))
    return reading


def _model_call(span: Span) -> ModelCall:
    call = genai.model_call(span)
    # It names itself as the provider, so the model's name has to tell.
    call.provider = ""
    if waited_ms := number(span.attributes, "gen_ai.server.time_to_first_token"):
        call.first_chunk_s = waited_ms / 1000
    return call


def _tool_call(span: Span) -> ToolCall:
    call = genai.tool_call(span)
    events = {event.name: event.attributes for event in span.events}
    if call.arguments is None:
        call.arguments = parsed(events.get("gen_ai.tool.message", {}).get("content"))
    call.result = plain_result(
        call.result or parsed(events.get("gen_ai.choice", {}).get("message"))
    )
    if span.attributes.get("gen_ai.tool.status") == "error":
        call.failed = True
        if isinstance(call.result, str) and otel.EXCEPTION_EVENT not in events:
            call.error = call.result
        call.result = None
    return call


def _module(span: Span, word: str) -> Module:
    attributes = span.attributes
    content = genai_older.content(span)
    asked = [message for message in content.messages if message["role"] != "system"]
    names = parsed(attributes.get("gen_ai.agent.tools"))
    return Module(
        name=text(attributes, otel.AGENT_NAME) or word,
        kind="agent" if word == "agent" else "workflow",
        slots={"messages": asked} if asked else {},
        output=content.replies or None,
        infers_content=True,
        tools=bodies.tools_of(
            attributes.get(otel.TOOL_DEFINITIONS)
            or [{"name": name} for name in (names if isinstance(names, list) else ())]
        ),
    )
