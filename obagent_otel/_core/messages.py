"""LangChain messages in the GenAI conventions' shape, and back again.

What the conventions have no place for goes under the message's `langchain` key. A content block is
kept there without its text, which is in a part, so that nothing large is written twice.
"""

import copy
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from obagent_otel._core.credentials import without_credentials
from obagent_otel._core.values import Copier
from obagent_semconv.messages import EXTRAS, is_exact_message, parts_in

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_KEPT_FIELDS = (
    "additional_kwargs",
    "response_metadata",
    "usage_metadata",
    "invalid_tool_calls",
    "artifact",
)
_NOTHING: tuple[Any, ...] = (None, {}, [])
_TEXT_BLOCKS = {
    "text": ("text", "text"),
    "input_text": ("text", "text"),
    "output_text": ("text", "text"),
    "thinking": ("reasoning", "thinking"),
    "reasoning": ("reasoning", "reasoning"),
}
_MODALITIES = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "audio": "audio",
    "input_audio": "audio",
    "video": "video",
    "file": "document",
    "document": "document",
}
_MEDIA_PLACES = (
    ("uri", ("image_url", "url")),
    ("uri", ("image_url",)),
    ("uri", ("url",)),
    ("uri", ("source", "url")),
    ("uri", ("file", "file_data")),
    ("blob", ("base64",)),
    ("blob", ("data",)),
    ("blob", ("source", "data")),
    ("blob", ("input_audio", "data")),
    ("file", ("file_id",)),
)
_PART_FIELDS = {"uri": "uri", "file": "file_id"}
# A message's `tool_calls` repeat these blocks, and are what makes their parts.
TOOL_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_DATA_URL = re.compile(r"data:([^;,]*);base64,")


def to_genai(fields: dict[str, Any]) -> dict[str, Any]:
    """The message whose fields are given as JSON values, which it shares and leaves unchanged."""
    kind = fields.get("type", "").removesuffix("MessageChunk").lower()
    extras = {name: fields[name] for name in _KEPT_FIELDS if fields.get(name) not in _NOTHING}
    parts: list[dict[str, Any]] = []
    content = fields.get("content")
    if kind not in _ROLES:
        extras["type"] = kind
    # LangChain assigns ids to other messages at arbitrary times, and no provider is sent them.
    if kind in ("ai", "remove") and fields.get("id"):
        extras["id"] = fields["id"]
    if "headers" in (details := extras.get("response_metadata", {})):
        extras["response_metadata"] = details | {"headers": without_credentials(details["headers"])}
    options = extras.get("additional_kwargs", {})
    if isinstance(options.get("reasoning_content"), str):
        options = extras["additional_kwargs"] = options.copy()
        parts.append({"type": "reasoning", "content": options.pop("reasoning_content")})
        extras["reasoning_content"] = True
    if kind == "tool":
        call_id = fields.get("tool_call_id")
        parts.append({"type": "tool_call_response", "id": call_id, "response": content})
        if fields.get("status") == "error":
            extras["status"] = "error"
    elif isinstance(content, list):
        extras["content"] = [_split_block(block, parts) for block in content]
    elif content:
        parts.append({"type": "text", "content": content})
    parts += map(tool_call_part, fields.get("tool_calls") or ())
    message = {"role": _ROLES.get(kind) or fields.get("role") or kind, "parts": parts}
    if fields.get("name"):
        message["name"] = fields["name"]
    if extras:
        message[EXTRAS] = extras
    return message


def json_value(value: Any) -> Any:
    """A copy made of JSON values, with messages as they are recorded."""
    return Copier(lambda messages: [to_genai(Copier().copy(vars(m))) for m in messages]).copy(value)


def restore_messages(value: Any) -> Any:
    """A fresh copy, in which recorded messages are LangChain's again."""
    if isinstance(value, dict):
        return {key: restore_messages(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if value and all(map(is_exact_message, value)):
        return list(map(from_genai, value))
    return [restore_messages(item) for item in value]


def tool_call_part(call: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "type": "tool_call",
        "id": call.get("id"),
        "name": call.get("name") or "",
        "arguments": call.get("args"),
    }


def _split_block(block: Any, parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Adds the block's part to `parts`, and returns what is needed to rebuild the block."""
    index = len(parts)
    if not isinstance(block, dict):
        parts.append({"type": "text", "content": block})
        return {"part": index}
    kind, block = str(block.get("type")), block.copy()
    if kind in TOOL_CALL_BLOCKS:
        return {"block": block}
    part_type, field = _TEXT_BLOCKS.get(kind, ("", ""))
    if part_type and isinstance(block.get(field), str):
        parts.append({"type": part_type, "content": block.pop(field)})
        return {"part": index, "block": block, "at": [field]}
    if kind == "reasoning" and isinstance(block.get("summary"), list):
        texts = [str(item.get("text", "")) for item in block["summary"] if isinstance(item, dict)]
        parts.append({"type": "reasoning", "content": "\n\n".join(texts)})
        return {"block": block}
    if kind in _MODALITIES and (recipe := _split_media(block, _MODALITIES[kind], parts)):
        return recipe
    if "type" not in block or kind in ("text", "reasoning", "file", "uri", "blob"):
        # The conventions would read it as one of their own parts, which it is not.
        parts.append({"type": "other", "content": block})
        return {"part": index}
    parts.append(block)
    return {"part": index, "whole": True}


def _split_media(
    block: dict[str, Any], modality: str, parts: list[dict[str, Any]]
) -> dict[str, Any] | None:
    for part_type, path in _MEDIA_PLACES:
        holder = block.get(path[0]) if len(path) > 1 else block
        if not isinstance(holder, dict) or not isinstance(holder.get(path[-1]), str):
            continue
        if holder is not block:
            holder = block[path[0]] = holder.copy()
        data = holder.pop(path[-1])
        recipe = {"part": len(parts), "block": block, "at": list(path)}
        mime_type = holder.get("mime_type") or holder.get("media_type")
        if inline := _DATA_URL.match(data):
            part_type, mime_type, data = "blob", inline[1], data[inline.end() :]
            recipe["prefix"] = inline[0]
        field = _PART_FIELDS.get(part_type, "content")
        parts.append({"type": part_type, "modality": modality, "mime_type": mime_type, field: data})
        for named in (holder, block.get("extras"), block.get("metadata")):
            if isinstance(named, dict) and isinstance(named.get("filename"), str):
                parts[-1]["filename"] = named["filename"]
        return recipe
    return None


def _join_block(recipe: Mapping[str, Any], parts: list[dict[str, Any]]) -> Any:
    if "part" not in recipe:
        return recipe["block"]
    part = parts[recipe["part"]]
    if recipe.get("whole"):
        return part
    data = part[_PART_FIELDS.get(part["type"], "content")]
    if "at" not in recipe:
        return data
    *outer, field = recipe["at"]
    holder = recipe["block"][outer[0]] if outer else recipe["block"]
    holder[field] = recipe.get("prefix", "") + data
    return recipe["block"]


def from_genai(message: Mapping[str, Any]) -> "BaseMessage":
    from langchain_core import messages as lc

    message = copy.deepcopy(message)
    parts = message["parts"]
    fields = message.get(EXTRAS, {})
    role = message["role"]
    kind = fields.pop("type", None) or {v: k for k, v in _ROLES.items()}.get(role, "chat")
    if kind == "remove":
        return lc.RemoveMessage(id=fields["id"])
    if fields.pop("reasoning_content", False):
        fields.setdefault("additional_kwargs", {})["reasoning_content"] = parts[0]["content"]
    if "content" in fields:
        fields["content"] = [_join_block(recipe, parts) for recipe in fields["content"]]
    else:
        fields["content"] = "".join(part["content"] for part in parts if part["type"] == "text")
    fields["name"] = message.get("name")
    if kind == "ai":
        calls = [
            call | {"args": call["args"] if isinstance(call["args"], dict) else {}}
            for call in tool_calls_of(message)
        ]
        return lc.AIMessage(**fields, tool_calls=calls)
    if kind == "tool":
        result: Any = next((part for part in parts if part["type"] == "tool_call_response"), {})
        fields["content"] = result.get("response", fields["content"])
        return lc.ToolMessage(**fields, tool_call_id=result.get("id") or "")
    classes = {"human": lc.HumanMessage, "system": lc.SystemMessage, "function": lc.FunctionMessage}
    return classes[kind](**fields) if kind in classes else lc.ChatMessage(**fields, role=role)


def text_of_message(message: Any) -> str:
    """The text of a message of either shape."""
    if not isinstance(message, dict):
        # `text` copies a content that is text already, and the copy then has to be hashed again.
        return message.content if type(message.content) is str else str(message.text)
    texts = (
        part.get("content") if part.get("type") == "text" else part.get("response")
        for part in message["parts"]
    )
    return "".join(text for text in texts if isinstance(text, str))


def tool_calls_of(message: Any) -> list[dict[str, Any]]:
    """`id`, `name` and `args` of each call that a message of either shape asks for."""
    if not isinstance(message, dict):
        return list(getattr(message, "tool_calls", ()))
    return [
        {"id": part.get("id"), "name": part.get("name") or "", "args": part.get("arguments")}
        for part in parts_in([message], "tool_call")
    ]
