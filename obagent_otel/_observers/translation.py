"""Between LangChain's messages and events, in both directions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from obagent_otel._core import usage as recorded
from obagent_otel._core.values import loaded_class
from obagent_otel._observers.events import (
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    TextInput,
    ToolCallEvent,
    ToolCalls,
    ToolErrorEvent,
    ToolResultEvent,
    Usage,
    json_of,
)
from obagent_otel._observers.policies import with_alerts

_TOOL_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def request_event(messages: Sequence[BaseMessage], model: str) -> ModelRequest:
    return ModelRequest(_parts_of(messages), list(messages), model)


def _parts_of(messages: Sequence[BaseMessage]) -> list[TextInput]:
    return [TextInput(str(each.text)) for each in messages if isinstance(each, HumanMessage)]


def messages_of(event: ModelRequest, original: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What the request has become. Changed parts go into the user's messages, in order."""
    from langchain_core.messages import convert_to_messages

    messages = convert_to_messages(event.messages or original)
    if event.parts == _parts_of(original):
        return messages
    texts = [part if isinstance(part, str) else part.content for part in event.parts]
    changed: list[BaseMessage] = []
    for message in messages:
        if not isinstance(message, HumanMessage):
            changed.append(message)
        elif texts:
            changed.append(message.model_copy(update={"content": _retexted(message, texts.pop(0))}))
    return changed + [HumanMessage(text) for text in texts]


def _retexted(message: BaseMessage, text: str) -> Any:
    """The message's content with another text. Its images and reasoning stay."""
    if text == message.text:
        return message.content
    blocks = [] if isinstance(message.content, str) else message.content
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return [*kept, *([{"type": "text", "text": text}] if text else [])] if kept else text


def showing(messages: list[BaseMessage], alerts: list[ObserverAlert]) -> list[BaseMessage]:
    if not alerts:
        return messages
    if not messages or not isinstance(system := messages[0], SystemMessage):
        return [SystemMessage(with_alerts("", alerts)), *messages]
    content = system.content
    if isinstance(content, str):
        content = with_alerts(content, alerts)
    else:
        # A block of its own leaves the provider's cache of the others valid.
        content = [*content, {"type": "text", "text": "\n\n" + with_alerts("", alerts)}]
    return [system.model_copy(update={"content": content}), *messages[1:]]


def usage_event(usage: recorded.Usage) -> Usage:
    inputs, outputs = usage.input_tokens, usage.output_tokens
    total = None if inputs is None and outputs is None else (inputs or 0) + (outputs or 0)
    return Usage(
        inputs,
        outputs,
        total,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
    )


def call_event(name: str, arguments: Any, call_id: object) -> ToolCallEvent:
    event = ToolCallEvent(name, json_of(arguments))
    event.id = str(call_id or event.id)
    return event


def response_event(
    message: BaseMessage, report: Mapping[str, Any], model: str = "", provider: str = ""
) -> ModelResponse:
    """`report` is what the provider said beside the message."""
    details = {**report, **message.response_metadata}
    calls = getattr(message, "tool_calls", ())
    return ModelResponse(
        str(message.text),
        ToolCalls(call_event(call["name"], call["args"], call["id"]) for call in calls),
        usage_event(recorded.usage_of(message, report)),
        str(details.get("model_name") or details.get("model") or model),
        provider,
        str(details.get("finish_reason") or details.get("stop_reason") or ""),
        str(details.get("id") or ""),
    )


def reply_of(event: ModelResponse, original: BaseMessage | None) -> BaseMessage:
    """The reply that the event has become."""
    calls = [
        {"name": call.name, "args": call.serialized_arguments, "id": call.id, "type": "tool_call"}
        for call in event.tool_calls
    ]
    if original is None:
        return AIMessage(event.content, tool_calls=calls)
    # Providers keep their own copies of the calls, and would send those back.
    content = _retexted(original, event.content)
    if isinstance(content, list):
        content = [
            block
            for block in content
            if not (isinstance(block, dict) and block.get("type") in _TOOL_CALL_BLOCKS)
        ]
    extras = original.additional_kwargs.copy()
    for name in ("tool_calls", "function_call", "parsed"):
        extras.pop(name, None)
    update = {"content": content, "tool_calls": calls, "additional_kwargs": extras}
    return original.model_copy(update=update)


def result_event(call: ToolCallEvent, output: Any) -> ToolResultEvent:
    message = _tool_message_in(output, call.id)
    if message is None:
        return ToolResultEvent(call.id, call.name, output)
    if message.status != "error":
        return ToolResultEvent(call.id, call.name, message.content)
    from langchain_core.tools import ToolException

    return ToolErrorEvent(call.id, call.name, message.content, ToolException(message.content))


def output_of(event: ToolResultEvent, call: ToolCallEvent, original: Any = None) -> Any:
    """What the tool's output has become. Raises ValueError if it has no message to change."""
    content = event.result.content
    is_blocks = isinstance(content, list) and all(
        isinstance(block, dict) and "type" in block for block in content
    )
    message = ToolMessage(
        content if is_blocks and content else event.content,
        tool_call_id=call.id,
        name=call.name,
        status="error" if isinstance(event, ToolErrorEvent) else "success",
    )
    if original is None:
        return message
    if (old := _tool_message_in(original, call.id)) is None:
        raise ValueError("the tool returned no message")
    message.artifact = old.artifact
    if old is original:
        return message
    messages = [message if each is old else each for each in original.update["messages"]]
    return replace(original, update={**original.update, "messages": messages})


def _tool_message_in(output: Any, call_id: str) -> ToolMessage | None:
    """The output itself, or the message that a LangGraph `Command` adds to the state."""
    if isinstance(output, ToolMessage):
        return output
    is_command = isinstance(output, loaded_class("langgraph.types", "Command"))
    update = output.update if is_command else None
    messages = update.get("messages") if isinstance(update, Mapping) else None
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return message
    return None
