"""Claude Code, and the Claude Agent SDK, which runs it.

A model call's span has only the messages that are new since the last one, as labelled text.
"""

import re
from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai
from obagent_semconv.dialects.messages import message_of, with_system
from obagent_semconv.dialects.parts import plain_result
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.values import count, first, mapping, number, parsed, text
from obagent_semconv.messages import Message
from obagent_semconv.spans import Attributes, Span

_SCOPE: Final = "com.anthropic.claude_code"
_CONTENT_SETTINGS: Final = (
    "ENABLE_BETA_TRACING_DETAILED=1 BETA_TRACING_ENDPOINT=$OTEL_EXPORTER_OTLP_ENDPOINT "
    "OTEL_LOG_USER_PROMPTS=1 OTEL_LOG_TOOL_DETAILS=1 OTEL_LOG_TOOL_CONTENT=1"
)
_HIDDEN: Final = "<REDACTED>"
_LABEL: Final = re.compile(r"(?:\A|\n\n---\n\n)\[(?:USER|TOOL RESULT: ([^\]\n]{1,200}))\]\n")
_TOOL_LABEL: Final = re.compile(r"\A\[TOOL (?:INPUT|RESULT): [^\]\n]{1,200}\]\n")
# It holds a digest of the user's first message, and so would make every run a variant.
_BILLING_LINE: Final = re.compile(r"\Ax-anthropic-billing-header:.*\n*")


def read(span: Span) -> Reading | None:
    if not span.origin.scope_name.startswith(_SCOPE):
        return None
    attributes = span.attributes
    reading: Reading
    match span.name.removeprefix("claude_code."):
        case "interaction":
            prompt = text(attributes, "user_prompt")
            reading = Module(
                name=text(attributes, otel.AGENT_NAME) or "claude_code",
                kind="agent",
                slots={} if prompt in ("", _HIDDEN) else {"prompt": prompt},
                infers_content=True,
            )
        case "llm_request":
            reading = _model_call(attributes)
        case "tool":
            reading = _tool_call(span)
        case "tool.execution":
            reading = Plumbing(fails_caller=True)
        case "tool.blocked_on_user":
            reading = Plumbing(fails_caller=True)
            if attributes.get("decision") == "reject":
                reading.failed, reading.error = True, "Permission to use the tool was refused."
        case _:
            return Reading()
    if attributes.get("success") is False:
        reading.failed, reading.error = True, text(attributes, "error")
    if attributes.keys().isdisjoint(("new_context", "tool_input")):
        reading.advice = _CONTENT_SETTINGS
    return reading


def _model_call(attributes: Attributes) -> ModelCall:
    call = genai.model_call_without_content(attributes)
    if ".anthropic." in f".{call.request_model}":
        call.provider = "aws.bedrock"
    written = attributes.get("cache_creation_tokens")
    counts = {
        "input_tokens": attributes.get("input_tokens"),
        "output_tokens": attributes.get("output_tokens"),
        "cache_read_input_tokens": attributes.get("cache_read_tokens"),
        "cache_creation_input_tokens": written,
    }
    if attributes.get("cache_ttl") == "1h":
        counts["cache_creation"] = {"ephemeral_1h_input_tokens": written}
    call.usage = bodies.usage_of(counts).filled_from(call.usage)
    if attributes.get("speed") == "fast":
        call.usage = call.usage._replace(service_tier="fast")
    if (waited_ms := number(attributes, "ttft_ms")) is not None:
        call.first_chunk_s = waited_ms / 1000
    call.tools = bodies.tools_of(first(attributes, "tools", otel.TOOL_DEFINITIONS))
    if said := text(attributes, "response.model_output"):
        call.replies = [message_of(said, "assistant")]
    if messages := _messages(text(attributes, "new_context")):
        preview = text(attributes, "system_prompt_preview")
        is_whole = _js_length(preview) == count(attributes, "system_prompt_length")
        authored = "" if is_whole else text(attributes, "user_system_prompt")
        call.messages = with_system(authored or _BILLING_LINE.sub("", preview), messages)
        call.missing = ("history",) if is_whole or authored else ("instructions", "history")
    return call


def _js_length(said: str) -> int:
    return len(said.encode("utf-16-le", "surrogatepass")) // 2


def _messages(context: str) -> list[Message]:
    _, *pieces = _LABEL.split(context)
    return [
        message_of({"role": "tool", "tool_call_id": call_id, "content": _result(said)}, "tool")
        if call_id
        else message_of(said, "user")
        for call_id, said in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def _tool_call(span: Span) -> Reading:
    attributes = span.attributes
    arguments = parsed(_TOOL_LABEL.sub("", text(attributes, "tool_input"))) or None
    if attributes.get("tool_input") is None:
        details = {key: attributes.get(key) for key in ("full_command", "file_path", "skill_name")}
        arguments = {key: value for key, value in details.items() if value} or None
    elif arguments is None:
        arguments = {}
    shown = next((event.attributes for event in span.events if event.name == "tool.output"), {})
    returned = _TOOL_LABEL.sub("", text(attributes, "new_context"))
    result = first(shown, "output", "content", "diff") or _result(returned) or None
    if subagent := text(attributes, "subagent_type"):
        prompt = mapping(arguments).get("prompt")
        slots = {"prompt": prompt} if prompt else {}
        return Module(name=subagent, kind="agent", slots=slots, infers_content=True)
    return ToolCall(
        name=text(attributes, "tool_name", otel.TOOL_NAME) or span.name,
        call_id=text(attributes, "tool_use_id", otel.TOOL_CALL_ID),
        arguments=arguments,
        result=result,
    )


def _result(said: str) -> Any:
    return plain_result(parsed(said)) if said.startswith(("[{", "{")) else said
