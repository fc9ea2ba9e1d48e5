"""Google's Agent Development Kit: the GenAI conventions, and its own attributes from before them.

OpenInference's instrumentor for it takes over the same spans, and keeps those attributes.
"""

import re
from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai, openinference
from obagent_semconv.dialects.messages import messages_of, with_system
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.values import mapping, objects, text, under
from obagent_semconv.spans import STATUS_ERROR, Attributes, Origin, Span
from obagent_semconv.usage import Usage

_SCOPE: Final = "gcp.vertex.agent"
_OPENINFERENCE_SCOPE: Final = "openinference.instrumentation.google_adk"
# LiteLLM's `vendor/model`, and not a path such as `projects/...` or `models/...`.
_LITELLM_MODEL: Final = re.compile(r"(?!projects/|models/|apigee/|publishers/)(\w+)/(.+)")
# Through LiteLLM these releases add reasoning to a count of output that holds it already.
_DOUBLES_REASONING: Final = re.compile(r"1\.|2\.(\d|1[0-7])\.")
_NOT_PARAMETERS: Final = ("system_instruction", "tools", "http_options", "labels")


def read(span: Span) -> Reading | None:
    if span.origin.scope_name not in (_SCOPE, _OPENINFERENCE_SCOPE):
        return None
    own = under(span.attributes, f"{_SCOPE}.")
    if span.name in ("invocation", "execute_tool (merged)"):
        return Plumbing()
    reading = openinference.read(span) or genai.read(span)
    if span.name.startswith("invoke_node "):
        reading = Module(name=span.name.removeprefix("invoke_node "), is_graph_node=True)
    if isinstance(reading, Module):
        reading.infers_content = True
        if named := re.fullmatch(r"(?:agent_run|invocation) \[(.+)\]", reading.name):
            # Its input and output are the runner's arguments and a whole event.
            reading.name, reading.slots, reading.output = named[1], {}, None
    elif isinstance(reading, ModelCall):
        _complete_model_call(span, reading, own)
    elif isinstance(reading, ToolCall):
        _complete_tool_call(span, reading, own)
    if reading is not None:
        reading.session_id = text(span.attributes, otel.CONVERSATION_ID) or text(own, "session_id")
        reading.advice = genai.CONTENT_SETTING
    return reading


def _complete_model_call(span: Span, call: ModelCall, own: Attributes) -> None:
    request, response = mapping(own.get("llm_request")), mapping(own.get("llm_response"))
    config = mapping(request.get("config"))
    groups = objects(config.get("tools"))
    declared = [tool for group in groups for tool in objects(group.get("function_declarations"))]
    context = messages_of(request.get("contents"), "user")
    recorded = ModelCall(
        messages=with_system(config.get("system_instruction"), context),
        replies=messages_of(response.get("content"), "assistant"),
        tools=bodies.tools_of(declared),
        parameters={key: value for key, value in config.items() if key not in _NOT_PARAMETERS},
    )
    bodies.combined(call, recorded)
    routed = _LITELLM_MODEL.fullmatch(call.request_model or call.response_model)
    usage = call.usage
    if counts := mapping(response.get("usage_metadata")):
        # These have a total, which shows whether the reasoning is part of the output.
        call.usage = bodies.usage_of(counts).filled_from(usage)
    elif routed and _doubles_reasoning(span.origin):
        call.usage = _with_reasoning_once(usage)
    if routed:
        call.provider, call.request_model = routed.groups()
    elif call.provider == _SCOPE:
        call.provider = ""


def _doubles_reasoning(origin: Origin) -> bool:
    return origin.scope_name == _SCOPE and bool(_DOUBLES_REASONING.match(origin.scope_version))


def _with_reasoning_once(usage: Usage) -> Usage:
    if usage.output and usage.reasoning and usage.output >= 2 * usage.reasoning:
        return usage._replace(output=usage.output - usage.reasoning)
    return usage


def _complete_tool_call(span: Span, call: ToolCall, own: Attributes) -> None:
    # With content switched off both are `{}`, and a tool's result never is.
    if result := mapping(own.get("tool_response")):
        call.arguments, call.result = mapping(own.get("tool_call_args")), result
    said: dict[str, Any] = call.result if isinstance(call.result, dict) else {}
    if said.keys() == {"id", "name", "response"}:
        call.result = said = mapping(said["response"])
    if said.keys() == {"result"} and said["result"] is not None:
        call.result = said["result"]
    elif said.keys() == {"error"} and span.status_code == STATUS_ERROR:
        call.error, call.result = text(said, "error"), None
