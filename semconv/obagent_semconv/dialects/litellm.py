"""LiteLLM's `otel` callback, in the library and in its proxy.

Under an open span it writes the call onto that span, where a later call overwrites an earlier one.
Only the `raw_gen_ai_request` spans below then show how many there were.
"""

from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai
from obagent_semconv.dialects.labels import own_metadata, tags_of
from obagent_semconv.dialects.messages import messages_of
from obagent_semconv.dialects.parts import tool_call
from obagent_semconv.dialects.readings import ModelCall, Reading
from obagent_semconv.dialects.state import python_literal
from obagent_semconv.dialects.values import indexed, mapping, objects, text, under
from obagent_semconv.spans import Span

_RAW: Final = "raw_gen_ai_request"
_RESPONSE_FIELDS: Final = ("id", "choices", "created", "object", "usage", "system_fingerprint")


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    if span.name == _RAW:
        call = _raw_call(span)
    elif "metadata.user_api_key_hash" in attributes and otel.REQUEST_MODEL in attributes:
        call = _call(span)
    else:
        return None
    call.advice = "USE_OTEL_LITELLM_REQUEST_SPAN=true"
    return call


def _call(span: Span) -> ModelCall:
    attributes = span.attributes
    call = genai.model_call(span)
    call.is_embedding = "embedding" in text(attributes, "llm.request.type")
    # Its messages have `parts`, and beside them OpenAI's fields for tools.
    if sent := objects(attributes.get(otel.INPUT_MESSAGES)):
        call.messages = messages_of([_as_openai(message) for message in sent], "user")
    call.tools = call.tools or bodies.tools_of(indexed(attributes, "llm.request.functions"))
    if call.finish_reason == "tool_calls" and len(call.replies) == 1:
        asked = [under(each, "function_call.") for each in indexed(attributes, "gen_ai.completion")]
        parts = call.replies[0]["parts"]
        if not any(part["type"] == "tool_call" for part in parts):
            parts += map(tool_call, filter(None, asked))
    metadata = under(attributes, "metadata.")
    call.usage = bodies.usage_of(_object(metadata.get("usage_object"))).filled_from(call.usage)
    if call.provider == "anthropic" and not call.usage.reasoning:
        # Anthropic does not count them, and LiteLLM writes 0.
        call.usage = call.usage._replace(reasoning=None)
    if attributes.get("litellm.cache_hit") is True:
        call.usage = call.usage._replace(from_local_cache=True)
    given = _object(metadata.get("requester_metadata"))
    call.metadata, call.tags = own_metadata(given), tags_of(given.get("tags"))
    call.session_id = text(given, "session_id")
    call.user_id = text(attributes, "llm.user", "metadata.user_api_key_end_user_id")
    return call


def _as_openai(message: dict[str, Any]) -> dict[str, Any]:
    fields = {key: value for key, value in message.items() if key != "parts"}
    parts = objects(message.get("parts"))
    is_result = message.get("role") == "tool" and [part.get("type") for part in parts] == ["text"]
    return {"content": parts[0].get("content") if is_result else parts} | fields


def _raw_call(span: Span) -> ModelCall:
    """The request and the response, printed into one `llm.PROVIDER.FIELD` each."""
    provider, body = "", {}
    for name, value in under(span.attributes, "llm.").items():
        provider, _, field = name.partition(".")
        is_printed = isinstance(value, str) and value.startswith(("[", "{"))
        body[field] = python_literal(value) if is_printed else value
    call = ModelCall(provider=provider, usage=bodies.usage_of(body.get("usage")))
    if objects(body.get("messages")):
        request = {key: value for key, value in body.items() if key not in _RESPONSE_FIELDS}
        bodies.combined(call, bodies.request(request))
    if objects(body.get("choices")) or objects(body.get("content")):
        is_anthropic = "choices" not in body
        keys = ("id", "model", "role", "content") if is_anthropic else ("id", "model", "choices")
        bodies.combined(call, bodies.response({key: body.get(key) for key in keys}))
        call.parameters.pop("content", None)
    return call


def _object(printed: Any) -> dict[str, Any]:
    return mapping(python_literal(printed)) if isinstance(printed, str) else {}
