"""Other instrumentation's spans as call records."""

import re
import sys
from functools import lru_cache
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan

from obagent_otel._core import endings
from obagent_otel._core.calls import (
    Documents,
    ModelCall,
    ModelReply,
    Request,
    Result,
    Retrieval,
    ToolCall,
    ToolOutput,
)
from obagent_otel._core.endings import Ending
from obagent_semconv import dialects, otel
from obagent_semconv.dialects import bodies, gaps, readings
from obagent_semconv.dialects.endings import raised
from obagent_semconv.dialects.hosted import HostedSpan, snapshot
from obagent_semconv.dialects.values import text
from obagent_semconv.spans import STATUS_ERROR

EMBEDDINGS = "embeddings"
_RETRIEVAL = "retrieval"
_OPERATIONS = {"EMBEDDING": EMBEDDINGS, "RETRIEVER": _RETRIEVAL, "RERANKER": _RETRIEVAL}
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", EMBEDDINGS)
_FRAMEWORK_SCOPES = ("openinference.instrumentation.", "gcp.vertex.agent")
# These give a span its attributes only after it has started. Each pattern fits "scope name".
_BY_NAME = {
    "chat": re.compile(
        r"\S+llama_index \w+\.a?(stream_)?(chat|complete)|gcp\.vertex\.agent generate_content .*"
        r"|\S+(google_adk|vertex\.agent) call_llm"
        r"|\S+\.litellm (a?(completion|responses)|messages\.create)"
    ),
    EMBEDDINGS: re.compile(
        r"\S+llama_index \w+\.a?get_(query|text)_embedding(_batch)?|\S+\.litellm CreateEmbeddings"
    ),
    _RETRIEVAL: re.compile(r"\S+llama_index \w+\.a?retrieve"),
    "execute_tool": re.compile(r"\S+(?:google_adk|vertex\.agent) execute_tool (?P<name>\w\S*)"),
}


class SpanInfo(NamedTuple):
    """What a span describes. `operation` is empty if it is not, or not yet, known to be a call."""

    operation: str
    reading: readings.Reading
    ending: Ending
    # Whether an agent framework or a model client made it, as against the rest of the program.
    is_of_framework: bool
    # Whether an exception from its start reaches the program. LlamaIndex swallows them all.
    can_stop: bool

    @property
    def is_model(self) -> bool:
        return self.operation in _MODEL_OPERATIONS


def read(span: ReadableSpan) -> SpanInfo:
    hosted = snapshot(span)
    reading = dialects.read(hosted)
    scope = hosted.origin.scope_name
    is_of_framework = type(reading) is not readings.Reading or scope.startswith(_FRAMEWORK_SCOPES)
    label, operation = f"{scope} {hosted.name}", ""
    if isinstance(reading, readings.ModelCall | readings.ToolCall):
        operation = _operation_of(hosted, reading)
    elif is_of_framework:
        operation, reading = _by_name(label) or ("", reading)
    if isinstance(reading, readings.ToolCall) and scope.endswith("crewai"):
        # Until it ends, CrewAI's has only the span's name.
        reading.name = re.sub(r"\.a?run$", "", reading.name)
    if isinstance(reading, readings.ModelCall) and scope.endswith("litellm"):
        # Its model names begin with the provider, whose API would reject that prefix in a trial.
        reading.request_model = reading.request_model.removeprefix(f"{reading.provider}/")
    ending = _ending_of(hosted, reading)
    return SpanInfo(operation, reading, ending, is_of_framework, not scope.endswith("llama_index"))


def _operation_of(span: HostedSpan, reading: readings.ModelCall | readings.ToolCall) -> str:
    kind = text(span.attributes, "openinference.span.kind").upper()
    stated = _OPERATIONS.get(kind) or text(span.attributes, otel.OPERATION)
    if isinstance(reading, readings.ToolCall):
        return _RETRIEVAL if stated == _RETRIEVAL else "execute_tool"
    if reading.is_embedding:
        return EMBEDDINGS
    return "" if reading.sums_up else stated if stated in _MODEL_OPERATIONS else "chat"


def _by_name(label: str) -> tuple[str, readings.Reading] | None:
    for operation, pattern in _BY_NAME.items():
        if found := pattern.fullmatch(label):
            if operation in _MODEL_OPERATIONS:
                return operation, readings.ModelCall()
            name = found.groupdict().get("name") or label.partition(" ")[2]
            return operation, readings.ToolCall(name=name)
    return None


def _ending_of(span: HostedSpan, reading: readings.Reading) -> Ending:
    if reading.ending:
        return Ending(reading.ending)
    if span.status_code == STATUS_ERROR or reading.failed:
        return Ending(endings.FAILED, _error_of(span, reading))
    has_result = getattr(reading, "replies", None) or getattr(reading, "result", None)
    # OpenTelemetry notes no halt or cancellation on the spans that it passes through.
    is_cut_short = not isinstance(sys.exception(), Exception | None)
    return (
        endings.ABANDONED if span.end_ns and is_cut_short and not has_result else endings.RETURNED
    )


def _error_of(span: HostedSpan, reading: readings.Reading) -> Exception:
    """A substitute exception, since a span has only the type's name and the message."""
    event = raised(span)
    kind = (
        reading.error_type
        or text(event, otel.EXCEPTION_TYPE)
        or text(span.attributes, otel.ERROR_TYPE)
    )
    message = reading.error or text(event, otel.EXCEPTION_MESSAGE) or span.status_message
    error = _error_class(kind.rpartition(".")[2] or "Error")(message)
    if stack := reading.traceback or text(event, otel.EXCEPTION_STACKTRACE):
        error.add_note(stack)
    return error


@lru_cache(maxsize=256)
def _error_class(name: str) -> type[Exception]:
    return type(name, (Exception,), {"__module__": "builtins"})


def combined(infos: list[SpanInfo]) -> SpanInfo:
    """Merges the spans of one model call.

    The innermost comes first, as nearest to what was sent.
    """
    said = [each.reading for each in infos if isinstance(each.reading, readings.ModelCall)]
    whole = bodies.combined(readings.ModelCall(), *said)
    whole.problems = said[0].problems
    whole.missing = tuple(set.intersection(*(set(each.missing) for each in said)))
    return infos[-1]._replace(reading=whole)


def problems_of(info: SpanInfo) -> list[str]:
    """What is wrong with the span, and how to make its instrumentation send what it lacks."""
    reading = info.reading
    lacks = [gaps.MEANINGS[gap] for gap in ("messages", "reply") if gap in reading.missing]
    advised = [f"it lacks {' and '.join(lacks)}; set {reading.advice}"]
    return [*reading.problems, *advised * bool(lacks and reading.advice)]


def request_of(info: SpanInfo) -> Request:
    reading = info.reading
    if isinstance(reading, readings.ModelCall):
        parameters = reading.parameters | ({"tools": reading.tools} if reading.tools else {})
        model = reading.request_model or reading.response_model
        messages = reading.messages or None
        return ModelCall(messages, model, reading.provider, parameters, info.operation)
    assert isinstance(reading, readings.ToolCall)
    if info.operation != _RETRIEVAL:
        return ToolCall(reading.name, reading.arguments, reading.call_id or None)
    given = reading.arguments
    return Retrieval(reading.name, str(given.get("query", "") if type(given) is dict else ""))


def result_of(info: SpanInfo) -> Result | None:
    reading = info.reading
    if isinstance(reading, readings.ModelCall):
        replies = [
            {name: value for name, value in reply.items() if name != "finish_reason"}
            for reply in reading.replies
        ]
        reasons = [reading.finish_reason] if reading.finish_reason else []
        return ModelReply(
            replies, reasons, reading.usage, reading.response_model, reading.response_id
        )
    assert isinstance(reading, readings.ToolCall)
    if (result := reading.result) is None:
        return None
    if info.operation != _RETRIEVAL:
        return ToolOutput(result)
    found = result if isinstance(result, list) else [result]
    return Documents([each if isinstance(each, dict) else {"content": each} for each in found])
