"""The messages of any vendor or framework, in the GenAI conventions' shape."""

from typing import Any, Final

from obagent_semconv.dialects.parts import parts_of, tool_call, tool_response
from obagent_semconv.dialects.values import first, mapping, objects, parsed, text
from obagent_semconv.messages import Message

_LANGCHAIN_ROLES: Final = {
    **dict.fromkeys(("human", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("ai", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("system", "SystemMessageChunk"), "system"),
    **dict.fromkeys(("tool", "function", "ToolMessageChunk"), "tool"),
}
_ROLES: Final = _LANGCHAIN_ROLES | {"model": "assistant"}
# OpenAI's Responses API lists these beside its messages.
_ITEM_ROLES: Final = {
    "reasoning": "assistant",
    "function_call": "assistant",
    "function_call_output": "tool",
}
_BODY_FIELDS: Final = frozenset({"content", "parts", "tool_calls", "function_call"})
_MESSAGE_FIELDS: Final = _BODY_FIELDS | {"role", "name", "id", "tool_call_id", "finish_reason"}


def messages_of(value: Any, role: str) -> list[Message]:
    """One message or a list, as JSON text or structured.

    What is neither, such as a bare prompt or JSON cut short, is kept as a message from `role`.
    """
    found = parsed(value)
    if not isinstance(found, dict | list):
        found = value
    items = found if isinstance(found, list) else [found]
    return with_calls_joined([message_of(item, role) for item in items if item not in (None, "")])


def message_of(value: Any, role: str) -> Message:
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
        value = {"role": value[0], "content": value[1]}
    fields = fields_of(value)
    if "role" not in fields and (item_role := _ITEM_ROLES.get(text(fields, "type"))):
        return {"role": item_role, "parts": parts_of(fields)}
    has_body = not _BODY_FIELDS.isdisjoint(fields) and fields.keys() <= _MESSAGE_FIELDS
    if not (has_body or "role" in fields or text(fields, "type") in _LANGCHAIN_ROLES):
        return {"role": role, "parts": parts_of(value)}
    role = text(fields, "role") or _LANGCHAIN_ROLES.get(text(fields, "type"), role)
    role = _ROLES.get(role, role)
    parts = _parts(fields, role)
    if parts and all(part["type"] == "tool_call_response" for part in parts):
        role = "tool"
    labels = {key: label for key in ("name", "finish_reason") if (label := text(fields, key))}
    return {"role": role, "parts": parts, **labels}


def fields_of(value: Any) -> dict[str, Any]:
    """An object's fields, out of either wrapping in which LangChain writes a message."""
    if not isinstance(value, dict):
        return {}
    if "lc" in value and isinstance(fields := value.get("kwargs"), dict):
        # LangChain.js, and older Python, name the class and not the type.
        path = value.get("id")
        name = str(path[-1]) if path and isinstance(path, list) else ""
        return {"type": name.removesuffix("Chunk").removesuffix("Message").lower(), **fields}
    if value.keys() == {"type", "data"} and isinstance(value["data"], dict):
        return {"type": value["type"], **value["data"]}
    return value


def is_vendor_message(value: Any) -> bool:
    """Strict, since it is asked of users' own data, which must not be rewritten."""
    fields = fields_of(value)
    if text(fields, "type") in _LANGCHAIN_ROLES:
        return "content" in fields and (fields is not value or "additional_kwargs" in fields)
    is_bare = fields.keys() <= _MESSAGE_FIELDS
    has_known_role = text(fields, "role") in ("system", "developer", "user", "assistant", *_ROLES)
    return has_known_role and is_bare and not _BODY_FIELDS.isdisjoint(fields)


def with_system(instructions: Any, messages: list[Message]) -> list[Message]:
    """Puts instructions that were given apart first, unless they are there already."""
    if not instructions:
        return messages
    parts = parts_of(objects(instructions) or instructions)
    if messages and messages[0].get("role") == "system" and messages[0].get("parts") == parts:
        return messages
    return [{"role": "system", "parts": parts}, *messages]


def with_calls_joined(messages: list[Message]) -> list[Message]:
    """Makes one message of a turn that was listed item by item: reasoning, text, then calls."""
    joined: list[Message] = []
    for message in messages:
        if joined and _continues(joined[-1], message):
            joined[-1]["parts"] += message["parts"]
        else:
            joined.append(message)
    return joined


def _continues(earlier: Message, later: Message) -> bool:
    # A finish reason marks a whole reply, such as one of several choices.
    if not earlier["role"] == later["role"] == "assistant" or "finish_reason" in earlier:
        return False
    is_thinking = bool(earlier["parts"]) and earlier["parts"][-1]["type"] == "reasoning"
    return is_thinking or [part["type"] for part in later["parts"]] == ["tool_call"]


def _parts(fields: dict[str, Any], role: str) -> list[dict[str, Any]]:
    if isinstance(fields.get("parts"), list):
        return parts_of(fields["parts"])
    parts = parts_of(fields.get("content"))
    if role == "tool" and not any(part["type"] == "tool_call_response" for part in parts):
        return [tool_response(fields)]
    extras = mapping(fields.get("additional_kwargs"))
    if thought := text(fields, "reasoning_content", "reasoning") or text(
        extras, "reasoning_content"
    ):
        parts.insert(0, {"type": "reasoning", "content": thought})
    if refusal := text(fields, "refusal") or text(extras, "refusal"):
        parts.append({"type": "text", "content": refusal})
    calls = objects(fields.get("tool_calls")) or objects(extras.get("tool_calls"))
    calls = calls + objects(fields.get("invalid_tool_calls"))
    if legacy := mapping(first(fields, "function_call") or extras.get("function_call")):
        calls.append(legacy)
    # Anthropic's calls are among the blocks too.
    listed = {part["id"] for part in parts if part["type"] == "tool_call"}
    return parts + [call for call in map(tool_call, calls) if call["id"] not in listed]
