"""AG2's agents and events, in the shapes that recording takes."""

import base64
import dataclasses
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from ag2 import events
from ag2.compact import CompactionSummary
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from obagent_otel._core.calls import ModelReply
from obagent_otel._core.sources import source_of
from obagent_otel._core.usage import token_count, usage_of
from obagent_otel._core.values import text_of
from obagent_otel._observers.events import json_of
from obagent_semconv import json_text

# Named one by one, since a provider's configuration also holds its credentials.
_PARAMETERS = (
    "temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "max_output_tokens",
    "seed", "stop", "stop_sequences", "frequency_penalty", "presence_penalty", "tool_choice",
    "parallel_tool_calls", "reasoning_effort", "verbosity",
)  # fmt: skip


def model_of(config: Any) -> tuple[str, str]:
    """The names of the model and of its provider. A configuration may have neither."""
    names = []
    for attribute in ("model", "provider"):
        value = None
        with suppress(Exception):
            value = getattr(config, attribute)
        names.append(text_of(getattr(value, "value", value) or ""))
    return names[0], names[1]


def parameters_of(config: Any) -> dict[str, Any]:
    given = {name: getattr(config, name, None) for name in _PARAMETERS}
    # An unset parameter holds the provider's own sentinel.
    return {k: v for k, v in given.items() if isinstance(v, str | int | float | list | dict)}


def tools_of(agent: Any) -> list[dict[str, Any]]:
    definitions = []
    for tool in getattr(agent, "tools", ()):
        function = getattr(getattr(tool, "schema", None), "function", None)
        if dataclasses.is_dataclass(function) and not isinstance(function, type):
            definitions.append(dataclasses.asdict(function))
        else:
            definitions.append({"name": text_of(getattr(tool, "name", type(tool).__name__))})
    return definitions


def structure_of(agent: Any, config: Any) -> dict[str, Any]:
    """What the agent is built from. A prompt that it computes counts by its source."""
    return {
        "system_prompt": "\n".join(getattr(agent, "system_prompt", ())),
        "dynamic_prompts": [source_of(each) for each in getattr(agent, "dynamic_prompt", ())],
        "tools": tools_of(agent),
        "model": model_of(config)[0],
        "parameters": parameters_of(config),
        "output_schema": getattr(getattr(agent, "response_schema", None), "json_schema", None),
    }


def content_of(parts: Iterable[Any]) -> Any:
    """Text, or LangChain's content blocks if there is more than text."""
    blocks = list(map(_block, parts))
    is_text = all(block["type"] == "text" for block in blocks)
    return "\n".join(block["text"] for block in blocks) if is_text else blocks


def _block(part: Any) -> dict[str, Any]:
    kind = text_of(getattr(getattr(part, "kind", None), "value", ""))
    kind = kind if kind in ("image", "audio", "video") else "file"
    if isinstance(part, events.UrlInput):
        return {"type": kind, "url": part.url}
    if isinstance(part, events.BinaryInput):
        data = base64.b64encode(part.data).decode()
        return {"type": kind, "base64": data, "mime_type": text_of(part.media_type)}
    if isinstance(part, events.FileIdInput):
        return {"type": "file", "file_id": part.file_id}
    text = (
        json_of(part.data) if isinstance(part, events.DataInput) else getattr(part, "content", part)
    )
    return {"type": "text", "text": text_of(text)}


def arguments_of(call: Any) -> Any:
    try:
        return json_text.loads(call.arguments or "{}")
    except ValueError:
        return call.arguments


def result_of(event: Any) -> Any:
    parts = event.result.parts
    is_data = len(parts) == 1 and isinstance(parts[0], events.DataInput)
    return parts[0].data if is_data else content_of(parts)


def reply_of(response: Any) -> AIMessage:
    asked = [(call, arguments_of(call)) for call in response.tool_calls.calls]
    return AIMessage(
        response.content or "",
        tool_calls=[
            {"name": call.name, "args": args, "id": call.id}
            for call, args in asked
            if isinstance(args, dict)
        ],
        invalid_tool_calls=[
            {"name": call.name, "args": call.arguments, "id": call.id, "error": None}
            for call, args in asked
            if not isinstance(args, dict)
        ],
    )


def is_fatal(event: Any) -> bool:
    return isinstance(event, events.ObserverAlert) and event.severity == events.Severity.FATAL


def model_reply(response: Any) -> ModelReply:
    return ModelReply(
        [reply_of(response)],
        [response.finish_reason or ""],
        usage_of(None, _report_of(response)),
        text_of(response.model or ""),
        text_of(response.response_id or ""),
    )


def _report_of(response: Any) -> dict[str, Any]:
    """In the shape of a provider's report, with the counts that are unknown left out."""
    usage = response.usage
    counts = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "cache_read_input_tokens": usage.cache_read_input_tokens,
        "cache_creation_input_tokens": usage.cache_creation_input_tokens,
    }
    report: dict[str, Any] = {k: token_count(v) for k, v in counts.items() if v is not None}
    if usage.thinking_tokens is not None:
        report["completion_tokens_details"] = {"reasoning_tokens": usage.thinking_tokens}
    return {"usage": report}


def messages_of(prompt: Sequence[str], history: Iterable[Any]) -> list[BaseMessage]:
    """The conversation that a model is sent. Most events are not part of it."""
    messages: list[BaseMessage] = [SystemMessage("\n".join(prompt))] if prompt else []
    for event in history:
        if isinstance(event, events.ModelRequest):
            messages.append(HumanMessage(content_of(event.parts)))
        elif isinstance(event, CompactionSummary):
            messages.append(HumanMessage(event.summary))
        elif isinstance(event, events.ModelResponse):
            messages.append(reply_of(event))
        elif isinstance(event, events.ToolResultsEvent):
            messages += [
                ToolMessage(
                    content_of(each.result.parts),
                    tool_call_id=each.parent_id,
                    name=each.name,
                    status="error" if isinstance(each, events.ToolErrorEvent) else "success",
                )
                for each in event.results
            ]
    return messages
