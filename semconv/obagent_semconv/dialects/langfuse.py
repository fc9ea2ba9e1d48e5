"""The Langfuse SDKs, from the releases that are built on OpenTelemetry."""

from datetime import datetime
from typing import Any, Final

from obagent_semconv.dialects import bodies, genai, langchain
from obagent_semconv.dialects.labels import own_metadata
from obagent_semconv.dialects.messages import fields_of
from obagent_semconv.dialects.readings import ModelCall, Module, Reading, ToolCall
from obagent_semconv.dialects.state import arguments_of, tool_result_of
from obagent_semconv.dialects.values import count, first, mapping, objects, parsed, text, under
from obagent_semconv.spans import Attributes, Span
from obagent_semconv.usage import Usage, stated_in

_OBSERVATION: Final = "langfuse.observation."
_TYPE: Final = "langfuse.observation.type"


def read(span: Span) -> Reading | None:
    if _TYPE not in span.attributes:
        return None
    observed = under(span.attributes, _OBSERVATION)
    metadata = mapping(observed.get("metadata")) | {
        key: _unquoted(value) for key, value in under(observed, "metadata.").items()
    }
    reading = _reading(span, observed, metadata)
    said = text(observed, "status_message")
    if said.startswith("(Interrupt("):
        reading.ending, reading.error = "paused", said
    elif observed.get("level") == "ERROR":
        reading.failed, reading.error = True, said
    labels = span.origin.resource | span.attributes
    reading.session_id = text(labels, "langfuse.session.id") or text(
        metadata, "langfuse_session_id"
    )
    reading.user_id = text(labels, "langfuse.user.id") or text(metadata, "langfuse_user_id")
    reading.environment = text(labels, "langfuse.environment")
    reading.release = text(labels, "langfuse.release")
    tags = first(labels, "langfuse.trace.tags", "langfuse.tags") or metadata.get("langfuse_tags")
    langchain.labelled(reading, metadata, tags)
    of_trace = mapping(labels.get("langfuse.trace.metadata")) | {
        key: _unquoted(value) for key, value in under(labels, "langfuse.trace.metadata.").items()
    }
    # A call's own metadata is about that call.
    of_module = reading.metadata if isinstance(reading, Module) else {}
    reading.metadata = of_module | own_metadata(of_trace)
    return reading


def _unquoted(value: Any) -> Any:
    """Later releases write every value as JSON, so a string has quotes."""
    return parsed(value) if isinstance(value, str) and value.startswith('"') else value


def _reading(span: Span, observed: Attributes, metadata: Attributes) -> Reading:
    kind, given, returned = observed["type"], observed.get("input"), observed.get("output")
    if kind in ("generation", "embedding"):
        return _model_call(span, observed, metadata)
    # Before there were types for them, LangChain's tools were plain spans with these two keys.
    if kind == "tool" or (kind == "span" and _is_older_tool(metadata)):
        result = parsed(returned)
        return ToolCall(
            name=span.name,
            call_id=text(metadata, "tool_call_id", "lc_tool_call_id")
            or text(fields_of(result), "tool_call_id"),
            arguments=mapping(metadata.get("inputs")) or arguments_of(parsed(given)),
            result=tool_result_of(result),
        )
    if kind == "retriever":
        query = arguments_of(mapping(given)) or (given and {"query": parsed(given)})
        return ToolCall(name=span.name, arguments=query, result=parsed(returned))
    if kind == "event":
        return Reading()
    module_kind = "agent" if kind == "agent" else "workflow"
    return langchain.chain(span, span.name, metadata, given, returned, module_kind)


def _is_older_tool(metadata: Attributes) -> bool:
    return "color" in metadata and "inputs" in metadata


def _model_call(span: Span, observed: Attributes, metadata: Attributes) -> ModelCall:
    given, tools = parsed(observed.get("input")), []
    if isinstance(given, list):
        tools = [item["content"] for item in objects(given) if _is_definition(item)]
        given = [item for item in given if not _is_definition(item)]
    call = bodies.settings(observed.get("model.parameters"))
    # The OpenAI wrapper's way to say that there is no limit.
    if call.parameters.get("max_tokens") == "Infinity":
        del call.parameters["max_tokens"]
    stated = ModelCall(
        provider=text(metadata, "ls_provider"),
        request_model=text(metadata, "ls_model_name"),
        response_model=text(observed, "model.name"),
        tools=bodies.tools_of(tools),
        usage=_usage(mapping(observed.get("usage_details"))),
        finish_reason=text(metadata, "finish_reason"),
        first_chunk_s=_seconds_until(_unquoted(observed.get("completion_start_time")), span),
    )
    call.is_embedding = observed["type"] == "embedding"
    answered = bodies.response(None if call.is_embedding else observed.get("output"))
    asked = bodies.request(arguments_of(given))
    return bodies.combined(call, stated, asked, answered, genai.model_call(span))


def _is_definition(item: Any) -> bool:
    """The LangChain handler lists the tools that were offered as if they were messages."""
    is_from_tool = isinstance(item, dict) and item.keys() == {"role", "content"}
    return is_from_tool and item["role"] == "tool" and isinstance(item["content"], dict)


def _usage(details: dict[str, Any]) -> Usage:
    """A vendor's own object, or else counts that exclude each other, named for their side."""
    if "input" not in details and "output" not in details:
        return bodies.usage_of(details)
    counts = {key: found for key in details if (found := count(details, key)) is not None}
    sides: dict[str, int] = {
        side: sum(found for key, found in counts.items() if side in key.split("_")[:3])
        for side in ("input", "output")
        if side in counts
    }
    total = counts.get("total")
    if total == counts.get("input", 0) + counts.get("output", 0):
        # Nothing was taken out, as in the first releases.
        sides = counts
    elif total and len(sides) == 2 and total >= counts["input"] + sides["output"]:
        # Details of the input can overlap, such as cache writes and their lifetimes.
        sides["input"] = total - sides["output"]
    parts = {f"{side}_token_details": under(counts, f"{side}_") for side in ("input", "output")}
    lifetimes = {"cache_creation": under(counts, "cache_creation_")}
    usage = stated_in(counts | lifetimes | parts)
    return usage._replace(input=sides.get("input"), output=sides.get("output")).inclusive()


def _seconds_until(moment: Any, span: Span) -> float | None:
    try:
        seconds = datetime.fromisoformat(moment).timestamp() - span.start_ns / 1e9
    except (TypeError, ValueError, OverflowError):
        return None
    # A time with no zone can be hours off.
    return seconds if 0 <= seconds <= (span.end_ns - span.start_ns) / 1e9 else None
