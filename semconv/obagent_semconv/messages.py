"""The one shape of a message: the GenAI conventions' `{"role", "parts"}`.

`dialects.messages` brings those of vendors and frameworks into it. Messages come from any
producer, so nothing here trusts more of the shape than it has checked.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Final, TypeGuard

Message = dict[str, Any]
Part = dict[str, Any]

# Holds what the conventions have no place for, so that LangChain's message can be rebuilt.
EXTRAS: Final = "langchain"

_FIELDS: Final = frozenset({"role", "parts", "name", "finish_reason", EXTRAS})


def is_message(value: Any) -> TypeGuard[Message]:
    """Whether it can be shown as one. It may have other fields, and parts of any shape."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("role"), str)
        and isinstance(value.get("parts"), list)
    )


def is_message_list(value: Any) -> TypeGuard[list[Message]]:
    return bool(value) and isinstance(value, list) and all(map(is_message, value))


def is_exact_message(value: Any) -> TypeGuard[Message]:
    """Whether it is a message and nothing more, so that converting it loses no user's data."""
    return (
        is_message(value)
        and value.keys() <= _FIELDS
        and all(isinstance(part, dict) and "type" in part for part in value["parts"])
    )


def parts_in(messages: Iterable[Mapping[str, Any]], part_type: str) -> list[Part]:
    return [
        part
        for message in messages
        if isinstance(message.get("parts"), list)
        for part in message["parts"]
        if isinstance(part, dict) and part.get("type") == part_type
    ]


def text_of(messages: Iterable[Mapping[str, Any]]) -> str:
    """What was said in words, a line for each part."""
    contents = (part.get("content") for part in parts_in(messages, "text"))
    return "\n".join(content for content in contents if isinstance(content, str))


def system_prompt_of(messages: Iterable[Mapping[str, Any]]) -> str:
    return text_of(m for m in messages if m.get("role") in ("system", "developer"))
