"""Turns the events that interrupters have changed back into LangChain's messages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from obagent_otel._core.messages import TOOL_CALL_BLOCKS
from obagent_otel._integrations.langchain.records import tool_message_in
from obagent_otel._observers.calls import parts_of
from obagent_otel._observers.events import (
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel._observers.policies import with_alerts


def messages_of(event: ModelRequest, original: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages of a changed request. Changed parts go into the user's messages, in order."""
    messages = convert_to_messages(event.messages or original)
    if event.parts == parts_of(original):
        return messages
    texts = [part if isinstance(part, str) else part.content for part in event.parts]
    changed: list[BaseMessage] = []
    for message in messages:
        if not isinstance(message, HumanMessage):
            changed.append(message)
        elif texts:
            changed.append(
                message.model_copy(update={"content": _with_text(message, texts.pop(0))})
            )
    return changed + [HumanMessage(text) for text in texts]


def _with_text(message: BaseMessage, text: str) -> Any:
    """The message's content with another text. Its images and reasoning stay."""
    if text == message.text:
        return message.content
    blocks = [] if isinstance(message.content, str) else message.content
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return [*kept, *([{"type": "text", "text": text}] if text else [])] if kept else text


def with_alerts_shown(
    messages: list[BaseMessage], alerts: list[ObserverAlert]
) -> list[BaseMessage]:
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


def reply_of(event: ModelResponse, original: BaseMessage | None) -> BaseMessage:
    """The message for a changed reply."""
    calls = [
        {"name": call.name, "args": call.serialized_arguments, "id": call.id, "type": "tool_call"}
        for call in event.tool_calls
    ]
    if original is None:
        return AIMessage(event.content, tool_calls=calls)
    # Providers keep their own copies of the calls, and would send those back.
    content = _with_text(original, event.content)
    if isinstance(content, list):
        content = [
            block
            for block in content
            if not (isinstance(block, dict) and block.get("type") in TOOL_CALL_BLOCKS)
        ]
    extras = original.additional_kwargs.copy()
    for name in ("tool_calls", "function_call", "parsed"):
        extras.pop(name, None)
    update = {"content": content, "tool_calls": calls, "additional_kwargs": extras}
    return original.model_copy(update=update)


def output_of(event: ToolResultEvent, call: ToolCallEvent, original: Any = None) -> Any:
    """The tool's output with the changed result. Raises ValueError if it holds no message."""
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
    if (old := tool_message_in(original, call.id)) is None:
        raise ValueError("the tool returned no message")
    message.artifact = old.artifact
    if old is original:
        return message
    messages = [message if each is old else each for each in original.update["messages"]]
    return replace(original, update={**original.update, "messages": messages})
