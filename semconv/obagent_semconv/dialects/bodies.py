"""A model call from the request or response that a producer recorded whole.

Each function gives as much of a `ModelCall` as it can, and `combined` puts those together.
"""

from dataclasses import fields
from typing import Any, Final

from obagent_semconv.dialects.messages import fields_of, message_of, messages_of, with_system
from obagent_semconv.dialects.readings import ModelCall
from obagent_semconv.dialects.values import first, mapping, objects, parsed, text
from obagent_semconv.messages import Message
from obagent_semconv.usage import Usage, read_langchain_usage, read_usage

_CONTEXT_KEYS: Final = ("messages", "input", "contents", "prompts", "prompt")
_SYSTEM_KEYS: Final = ("system", "instructions", "system_instruction")
_MODEL_KEYS: Final = ("model", "model_name", "model_id")
# The last two can hold credentials.
_NOT_PARAMETERS: Final = frozenset(
    {*_CONTEXT_KEYS, *_SYSTEM_KEYS, *_MODEL_KEYS, "tools", "functions", "_type"}
    | {"headers", "extra_headers"}
)
_SCHEMA_KEYS: Final = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_FIELDS: Final = tuple(field.name for field in fields(ModelCall))


def combined(call: ModelCall, *others: ModelCall) -> ModelCall:
    """Fills what `call` does not say from the first of the others that does."""
    for other in others:
        for name in _FIELDS:
            if getattr(call, name) in (None, "", [], {}):
                setattr(call, name, getattr(other, name))
        call.usage = call.usage.filled_from(other.usage)
    return call


def request(value: Any) -> ModelCall:
    """The arguments of a vendor's client or of a LangChain model, or just the messages."""
    body = mapping(value)
    context = first(body, *_CONTEXT_KEYS)
    if context is None:
        return ModelCall(messages=messages_of(value, "user"))
    # LangChain reports a batch, of one.
    if isinstance(context, list) and len(context) == 1 and objects(context[0]):
        context = context[0]
    call = settings(body)
    listed = context if isinstance(context, list) else [context]
    call.messages = with_system(first(body, *_SYSTEM_KEYS), messages_of(listed, "user"))
    return call


def settings(value: Any) -> ModelCall:
    """The model, tools and parameters of a request."""
    body = mapping(value)
    return ModelCall(
        request_model=text(body, *_MODEL_KEYS),
        tools=tools_of(first(body, "tools", "functions")),
        parameters={k: v for k, v in body.items() if k not in _NOT_PARAMETERS and v is not None},
    )


def response(value: Any) -> ModelCall:
    """A vendor's response or LangChain's result, or just the reply."""
    body = mapping(value)
    if isinstance(body.get("generations"), list):
        return _langchain_result(body)
    if choices := objects(body.get("choices")) or objects(body.get("candidates")):
        replies = [choice_of(choice) for choice in choices]
    elif isinstance(body.get("output"), list | dict | str) and (len(body) == 1 or "model" in body):
        replies = messages_of(body["output"], "assistant")
    else:
        replies = messages_of(value if parsed(value) != {} else None, "assistant")
    model = text(body, "model", "model_version")
    metadata = mapping(body.get("response_metadata"))
    return ModelCall(
        replies=replies,
        response_model=model,
        # Without a model beside it, an id is that of a message.
        response_id=text(body, "id", "response_id") if model else "",
        usage=read_langchain_usage(mapping(body.get("usage_metadata")), body, metadata),
        finish_reason=text(body, "stop_reason") or finish_reason_of(replies),
    )


def choice_of(choice: dict[str, Any]) -> Message:
    reply = message_of(first(choice, "message", "content", "text"), "assistant")
    details = mapping(choice.get("generation_info")) or choice
    reason = text(details, "finish_reason")
    return reply | {"finish_reason": reason} if reason else reply


def finish_reason_of(replies: list[Message]) -> str:
    return text(replies[0], "finish_reason") if replies else ""


def tools_of(value: Any) -> list[dict[str, Any]]:
    """Flat definitions, from a list whose items may each be JSON text."""
    listed = parsed(value)
    tools = []
    for tool in filter(None, map(mapping, listed if isinstance(listed, list) else ())):
        flat = mapping(tool.get("function")) or tool
        if "json" in (schema := mapping(flat.get("inputSchema"))):
            # Bedrock's form.
            flat = flat | {"inputSchema": schema["json"]}
        if not text(flat, "name"):
            # One of the provider's own, such as web search.
            tools.append({**tool, "name": text(tool, "type")})
            continue
        described = {
            "name": text(flat, "name"),
            "description": text(flat, "description") or None,
            "parameters": parsed(first(flat, *_SCHEMA_KEYS)),
        }
        tools.append({key: item for key, item in described.items() if item is not None})
    return tools


def usage_of(value: Any) -> Usage:
    """From a usage object, which may be JSON text."""
    return read_usage(mapping(value))


def _langchain_result(body: dict[str, Any]) -> ModelCall:
    batch = body["generations"]
    generations = objects(batch[0] if batch and isinstance(batch[0], list) else batch)
    replies = [choice_of(generation) for generation in generations]
    message = fields_of(generations[0].get("message")) if generations else {}
    details = mapping(body.get("llm_output")) | mapping(message.get("response_metadata"))
    return ModelCall(
        replies=replies,
        provider=text(details, "model_provider"),
        response_model=text(details, "model_name", "model"),
        response_id=text(details, "id"),
        usage=read_langchain_usage(mapping(message.get("usage_metadata")), details),
        finish_reason=finish_reason_of(replies) or text(details, "finish_reason", "stop_reason"),
    )
