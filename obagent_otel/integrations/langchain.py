"""Recorded messages as LangChain objects again."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from obagent_otel._core.messages import from_genai

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

__all__ = ["rebuild_messages", "rebuild_tools"]


def rebuild_messages(messages: Iterable[Mapping[str, Any]]) -> list["BaseMessage"]:
    """The messages that a model received, from their recorded form, ready to be sent again.

    They are equal in every field but the `id` of those that the model did not write. What was cut
    or masked stays so. Messages from other producers keep their text and tool calls.
    """
    return [from_genai(message) for message in messages]


def rebuild_tools(tools: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A call's recorded tool definitions, in the shape that every model's `bind_tools` takes."""
    return [
        {"type": "function", "function": {key: tool[key] for key in tool if key != "type"}}
        if tool.get("type") == "function"
        else dict(tool)
        for tool in tools
    ]
