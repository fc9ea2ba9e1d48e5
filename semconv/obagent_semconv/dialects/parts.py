"""The content blocks of any vendor or framework, as parts of the GenAI conventions."""

import re
from typing import Any, Final

from obagent_semconv.dialects.values import first, mapping, objects, parsed, text
from obagent_semconv.messages import Part

_MODALITIES: Final = ("image", "audio", "video")
_MEDIA_TYPES: Final = frozenset(
    {"blob", "uri", "file", "document", "binary", "input_file", "document-url", "image_url"}
    | {form.format(name) for name in _MODALITIES for form in ("{}", "input_{}", "{}-url")}
)
# Where a block keeps its data: in itself, or one level down under one of these keys.
_MEDIA_HOLDERS: Final = ("image_url", "source", "input_audio", "file", "data")
_MEDIA_FIELDS: Final = (
    *("uri", "url", "image_url", "file_url", "image", "content", "binary_content"),
    *("base64", "data", "file_data"),
)
_MIME_FIELDS: Final = ("mime_type", "media_type", "mediaType", "mimeType")
_CALL_ID_FIELDS: Final = ("call_id", "toolCallId", "tool_use_id", "tool_call_id", "toolUseId", "id")
_DATA_URL: Final = re.compile(r"data:([^;,]{0,200});base64,")
_VERCEL_OUTPUTS: Final = ("text", "json", "error-text", "error-json", "content")


def parts_of(content: Any) -> list[Part]:
    """`content` is text, a block or a list of either. A block of an unknown type is kept whole."""
    blocks = content if isinstance(content, list) else [content]
    parts = (_part(block) for block in blocks if block is not None)
    return [part for part in parts if part != {"type": "text", "content": ""}]


def tool_call(block: dict[str, Any]) -> Part:
    function = mapping(block.get("function")) or block
    return {
        "type": "tool_call",
        "id": text(block, *_CALL_ID_FIELDS) or None,
        "name": text(function, "name", "toolName"),
        "arguments": parsed(first(function, "arguments", "args", "input")),
    }


def tool_response(block: dict[str, Any]) -> Part:
    response = first(block, "response", "result", "output", "content")
    is_wrapped = isinstance(response, dict) and response.keys() == {"type", "value"}
    if is_wrapped and response["type"] in _VERCEL_OUTPUTS:
        response = response["value"]
    call_id = text(block, *_CALL_ID_FIELDS) or None
    return {"type": "tool_call_response", "id": call_id, "response": response}


def _part(block: Any) -> Part:
    if not isinstance(block, dict):
        return {"type": "text" if isinstance(block, str) else "other", "content": block}
    match kind := text(block, "type", "kind"):
        case "text" | "input_text" | "output_text" | "refusal":
            return {"type": "text", "content": text(block, "content", "text", "refusal")}
        case "reasoning" | "thinking":
            summary = "\n\n".join(text(item, "text") for item in objects(block.get("summary")))
            thought = text(block, "content", "text", "thinking", "reasoning") or summary
            return {"type": "reasoning", "content": thought}
        case "tool_call" | "tool-call" | "tool_use" | "function_call":
            return tool_call(block)
        case "tool_call_response" | "tool-result" | "tool_result" | "function_call_output":
            return tool_response(block)
        case "":
            return _untyped(block)
    media = _media(kind, block) if kind in _MEDIA_TYPES else None
    return media or {**block, "type": kind}


def _untyped(block: dict[str, Any]) -> Part:
    """Bedrock and Gemini name a block by its only key."""
    if isinstance(block.get("text"), str):
        return {"type": "reasoning" if block.get("thought") else "text", "content": block["text"]}
    if call := mapping(first(block, "toolUse", "function_call", "functionCall")):
        return tool_call(call)
    if result := mapping(first(block, "toolResult", "function_response", "functionResponse")):
        return tool_response(result)
    inline = mapping(first(block, "inline_data", "inlineData"))
    return _media("", inline) or {"type": "other", "content": block}


def _media(kind: str, block: dict[str, Any]) -> Part | None:
    holder = next((block[k] for k in _MEDIA_HOLDERS if isinstance(block.get(k), dict)), block)
    data = text(holder, *_MEDIA_FIELDS)
    if not data:
        return None
    mime_type = text(holder, *_MIME_FIELDS) or text(block, *_MIME_FIELDS)
    # Base64 has no colon, and an address has one within its scheme's length.
    is_address = kind == "uri" or ":" in data[:20]
    if inline := _DATA_URL.match(data):
        is_address, mime_type, data = False, inline[1], data[inline.end() :]
    modality = text(block, "modality") or next(
        (name for name in _MODALITIES if name in kind or mime_type.startswith(name)), "document"
    )
    described = {"modality": modality, "mime_type": mime_type or None}
    if is_address:
        return {"type": "uri", **described, "uri": data}
    return {"type": "blob", **described, "content": data}


def plain_result(result: Any) -> Any:
    """What a tool returned, where its framework has made one block of it."""
    block = result[0] if isinstance(result, list) and len(result) == 1 else None
    if isinstance(block, dict) and block.keys() - {"type"} in ({"text"}, {"json"}):
        return first(block, "text", "json")
    return result
