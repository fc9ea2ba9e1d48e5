"""The content that LlamaIndex's own OpenTelemetry package writes: its events, flattened."""

import re
from typing import Any, Final

from obagent_semconv.dialects import bodies
from obagent_semconv.dialects.messages import message_of, messages_of
from obagent_semconv.dialects.readings import ModelCall, Module, Reading, ToolCall
from obagent_semconv.dialects.state import python_literal
from obagent_semconv.dialects.values import first, mapping, objects, text, under
from obagent_semconv.messages import Message
from obagent_semconv.spans import Attributes, Span

# The event that began the workflow's step, printed and cut at 200 characters.
SUMMARY: Final = "llamaindex.step.input_summary"
MODEL_METADATA: Final = (
    *("context_window", "num_output", "is_chat_model", "is_function_calling_model", "system_role"),
)
_TOOL: Final = re.compile(
    r"ToolCall\(tool_name='([^']+)'(?:, tool_kwargs=(.*), tool_id='([^']+)'\)$)?", re.DOTALL
)


def read(span: Span) -> Reading:
    events = {event.name: event.attributes for event in span.events}
    owner, _, method = span.name.rpartition(".")
    reading: Reading
    if asked := first(events, "LLMChatStartEvent", "LLMCompletionStartEvent"):
        reading = _model_call(asked, first(events, "LLMChatEndEvent", "LLMCompletionEndEvent"))
    elif asked := events.get("EmbeddingStartEvent"):
        reading = ModelCall(request_model=_model(asked), is_embedding=True)
    elif asked := events.get("RetrievalStartEvent"):
        query = text(asked, "str_or_query_bundle.query_str", "str_or_query_bundle")
        found = events.get("RetrievalEndEvent")
        documents = found and [_document(node) for node in objects(found.get("nodes"))]
        reading = ToolCall(name=span.name, arguments={"query": query}, result=documents)
    elif owner.endswith("Tool") and method in ("call", "acall"):
        name, given, call_id = (span.name, None, None)
        if called := _TOOL.match(text(span.attributes, SUMMARY)):
            name, given, call_id = called.groups()
        arguments = given and python_literal(given)
        reading = ToolCall(name=name, call_id=call_id or "", arguments=arguments)
    else:
        query = text(events.get("QueryStartEvent", {}), "query", "query.query_str")
        answer = events.get("QueryEndEvent", {}).get("response.response")
        reading = Module(name=span.name, slots={"query": query} if query else {}, output=answer)
    tags = under(span.attributes, "llamaindex.")
    reading.metadata = {k: v for k, v in tags.items() if not k.startswith(("step.", "run_id"))}
    return reading


def _model_call(asked: Attributes, answered: Attributes | None) -> ModelCall:
    call = bodies.settings(under(asked, "additional_kwargs."))
    call.request_model = _model(asked)
    call.messages = [_message(message) for message in objects(asked.get("messages"))]
    call.messages = call.messages or messages_of(text(asked, "prompt"), "user")
    if answered is None:
        # The span of a stream ends before the stream, and later events are dropped.
        call.advice = "streaming=False"
        return call
    response = under(answered, "response.")
    reply = _nested(under(response, "message."))
    call.replies = [_message(reply)] if reply else messages_of(text(response, "text"), "assistant")
    raw = _nested(under(response, "raw."))
    call.response_model, call.response_id = text(raw, "model", "model_version"), text(raw, "id")
    counts = first(raw, "usage", "usage_metadata") or under(response, "additional_kwargs.")
    call.usage = bodies.usage_of(counts)
    call.finish_reason = text(next(iter(objects(raw.get("choices"))), {}), "finish_reason")
    return call


def _model(event: Attributes) -> str:
    return text(
        event, "model_dict.model_name", "model_dict.model_dict.model_name", "model_dict.model"
    )


def _message(fields: dict[str, Any]) -> Message:
    extras = mapping(fields.get("additional_kwargs"))
    blocks = [_block(block) for block in objects(fields.get("blocks"))]
    if (role := text(fields, "role")) == "tool":
        said = "\n".join(text(block, "text") for block in blocks)
        return message_of({**extras, "role": role, "content": said}, role)
    return message_of({**extras, "role": role, "content": blocks}, "assistant")


def _block(block: dict[str, Any]) -> dict[str, Any]:
    renamed = {"block_type": "type", "tool_name": "name", "tool_kwargs": "arguments"}
    return {renamed.get(key, key): value for key, value in block.items()}


def _document(found: dict[str, Any]) -> dict[str, Any]:
    node = mapping(found.get("node"))
    return {"id": node.get("id_"), "content": node.get("text"), "score": found.get("score")}


def _nested(flat: Attributes) -> dict[str, Any]:
    """Undoes the flattening, as deep as usage goes. It wrote `None` as JSON."""
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *path, last = name.split(".", 2)
        holder = nested
        for key in path:
            if not isinstance(holder.get(key), dict):
                holder[key] = {}
            holder = holder[key]
        if value != "null":
            holder[last] = value
    return nested
