"""OpenInference, the vocabulary of Arize Phoenix and its instrumentors."""

import re
from typing import Any, Final

from obagent_semconv.dialects import bodies, langchain
from obagent_semconv.dialects.messages import fields_of, message_of, with_calls_joined
from obagent_semconv.dialects.readings import ModelCall, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.state import arguments_of, python_literal, tool_result_of
from obagent_semconv.dialects.values import count, indexed, mapping, parsed, text, under
from obagent_semconv.messages import Message
from obagent_semconv.spans import Attributes, Span
from obagent_semconv.usage import Usage

_KIND: Final = "openinference.span.kind"
# What a producer that was told to hide content writes in its place.
_HIDDEN: Final = "__REDACTED__"
# Earlier releases printed LangChain's tool message.
_PRINTED_RESULT: Final = re.compile(
    r"content=(.*) name='[^']{1,200}'(?: id='[^']{1,200}')? tool_call_id='([^']{1,200})'"
)


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    kind = text(attributes, _KIND).upper()
    if not kind:
        return None
    metadata = mapping(attributes.get("metadata"))
    given, returned = _value(attributes, "input"), _value(attributes, "output")
    reading: Reading
    match kind:
        case "LLM":
            reading = _model_call(span, metadata, given, returned)
        case "EMBEDDING":
            reading = _embedding(attributes)
        case "TOOL":
            reading = _tool_call(span, metadata, given, parsed(returned))
        case "RETRIEVER" | "RERANKER":
            found = indexed(attributes, "retrieval.documents")
            reading = ToolCall(
                name=span.name,
                arguments=mapping(given) or (given and {"query": given}),
                result=[_document(fields) for fields in found] or parsed(returned),
            )
        case "PROMPT":
            reading = Plumbing()
        case _:
            name = text(attributes, "agent.name", "graph.node.name") or span.name
            module_kind = "agent" if kind == "AGENT" else "workflow"
            reading = langchain.chain(span, name, metadata, given, returned, module_kind)
    return langchain.labelled(reading, metadata, attributes.get("tag.tags"))


def _value(attributes: Attributes, side: str) -> Any:
    value = attributes.get(f"{side}.value")
    return None if value == _HIDDEN else value


def _model_call(span: Span, metadata: Attributes, given: Any, returned: Any) -> ModelCall:
    attributes = span.attributes
    schemas = [tool.get("tool.json_schema") for tool in indexed(attributes, "llm.tools")]
    first_token = next((event for event in span.events if "First Token" in event.name), None)
    asked, answered = bodies.request(given), bodies.response(returned)
    call = ModelCall(
        provider=text(attributes, "llm.provider", "llm.system"),
        request_model=text(attributes, "llm.request.model_name"),
        messages=_fuller(_messages(attributes, "llm.input_messages", "user"), asked.messages),
        replies=_fuller(
            _messages(attributes, "llm.output_messages", "assistant"), answered.replies
        ),
        tools=bodies.tools_of(schemas),
        usage=_usage(attributes),
        finish_reason=text(attributes, "llm.finish_reason"),
        first_chunk_s=first_token and max(first_token.time_ns - span.start_ns, 0) / 1e9,
    )
    return bodies.combined(
        call,
        bodies.settings(attributes.get("llm.invocation_parameters")),
        asked,
        # This comes first since, for a stream, `llm.model_name` is the name that was asked for.
        answered,
        ModelCall(
            provider=text(metadata, "ls_provider"),
            response_model=text(attributes, "llm.model_name"),
        ),
    )


def _tool_call(span: Span, metadata: Attributes, given: Any, result: Any) -> ToolCall:
    call_id = text(fields_of(result), "tool_call_id")
    if printed := _PRINTED_RESULT.fullmatch(text(mapping(result), "output")):
        result, call_id = python_literal(printed[1]), printed[2]
    return ToolCall(
        name=text(span.attributes, "tool.name") or span.name,
        call_id=text(span.attributes, "tool.id", "tool_call.id")
        or text(metadata, "lc_tool_call_id")
        or call_id,
        arguments=arguments_of(parsed(given)),
        result=tool_result_of(result),
    )


def _embedding(attributes: Attributes) -> ModelCall:
    texts = [item.get("embedding.text") for item in indexed(attributes, "embedding.embeddings")]
    return ModelCall(
        provider=text(attributes, "llm.provider", "llm.system"),
        request_model=text(attributes, "embedding.model_name", "llm.model_name"),
        messages=[message_of(said, "user") for said in texts if said],
        is_embedding=True,
        usage=_usage(attributes),
    )


def _usage(attributes: Attributes) -> Usage:
    counts = under(attributes, "llm.token_count.")
    return Usage(
        count(counts, "prompt"),
        count(counts, "completion"),
        count(counts, "prompt_details.cache_read"),
        count(counts, "prompt_details.cache_write"),
        count(counts, "completion_details.reasoning"),
    ).inclusive(count(counts, "total"))


def _messages(attributes: Attributes, prefix: str, role: str) -> list[Message]:
    messages = []
    for flat in indexed(attributes, prefix):
        fields = under(flat, "message.")
        blocks = [_block(block) for block in indexed(fields, "contents")]
        calls = [_call(call) for call in indexed(fields, "tool_calls")]
        if name := fields.get("function_call_name"):
            calls.append({"name": name, "arguments": fields.get("function_call_arguments_json")})
        fields |= {"content": blocks or fields.get("content"), "tool_calls": calls}
        messages.append(message_of(fields, role))
    return with_calls_joined(messages)


def _fuller(flattened: list[Message], raw: list[Message]) -> list[Message]:
    """Earlier releases left the ids of tool calls out of the flattened form."""
    parts = (part for message in flattened for part in message["parts"])
    lacks_ids = any(part["type"] == "tool_call" and not part["id"] for part in parts)
    return raw if lacks_ids and len(raw) == len(flattened) else flattened


def _block(flat: Attributes) -> dict[str, Any]:
    block = under(flat, "message_content.")
    if "tool_call.function.name" in flat:
        return _call(flat)
    url = text(block, "image.image.url", "image.url", "audio.audio.url")
    return {"type": block.get("type"), "url": url} if url else block


def _call(flat: Attributes) -> dict[str, Any]:
    return {
        "type": "tool_call",
        "id": flat.get("tool_call.id"),
        **under(flat, "tool_call.function."),
    }


def _document(flat: Attributes) -> dict[str, Any]:
    fields = under(flat, "document.")
    return fields | {"metadata": parsed(fields["metadata"])} if "metadata" in fields else fields
