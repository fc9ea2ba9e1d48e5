"""Reads the file of an exported run back as modules, and as the calls that were made in them."""

import gzip
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import StatusCode

from obagent_otel._core.call_frames import json_of_tools
from obagent_otel._core.calls import ModelCall, Request, ToolCall
from obagent_otel._core.definitions import request_parameters
from obagent_otel._core.messages import json_value
from obagent_otel._core.span_writers import SCOPE
from obagent_otel._spans import SpanData
from obagent_otel.testing._tree import Module, Node, assemble
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel
from obagent_semconv.messages import is_exact_message

_RESULTS = {otel.OUTPUT_MESSAGES, otel.TOOL_CALL_RESULT, otel.RETRIEVAL_DOCUMENTS}
# Streaming options, which may differ in a replay.
_NOT_COMPARED = ("stream_options", "stream_usage", "structured_output_format")


class ReplayError(AssertionError):
    """The code did not do what the recording has, or the recording cannot be replayed."""


@dataclass(eq=False)
class RecordedCall:
    """`request` is as `described` gives it. `flaw` says why `outcome` cannot be used."""

    kind: str
    name: str
    request: Any
    outcome: dict[str, Any]
    flaw: str
    module: Module
    # The spans and the modules that it is in.
    within: frozenset[str]
    module_keys: frozenset[str]
    span_id: str


@dataclass
class Recording:
    runs: list[Module]
    calls: list[RecordedCall]
    is_altered: bool


def read_recording(path: Path, run_id: str) -> Recording:
    """With a `run_id`, only that run and those nested in it."""
    spans = {span.span_id: span for span in _read_spans(path)}
    runs = assemble(list(spans.values()))
    if run_id:
        roots = {run.span.span_id for run in runs if run.run_id == run_id}
        runs = [run for run in runs if roots & {run.span.span_id, *_above(run.span, spans)}]
    if not runs:
        raise ReplayError(
            f"{path} holds no finished run {run_id}".rstrip() + " that obagent_otel recorded."
        )
    calls = calls_in(runs, spans)
    if any(spans[call.span_id].attributes.get(oa.WITHHELD) for call in calls):
        raise ReplayError(f"The run in {path} was recorded without content, so it has no answers.")
    is_altered = any({oa.MASKED, oa.CUT} & span.attributes.keys() for span in spans.values())
    return Recording(runs, calls, is_altered)


def calls_in(runs: Iterable[Module], spans: Mapping[str, SpanData]) -> list[RecordedCall]:
    """In the order of starting."""
    calls = [
        _call(node, module, spans)
        for run in runs
        for module in run.walk()
        for node in module.flow
        if node.type in ("llm", "tool")
    ]
    return sorted(calls, key=lambda call: spans[call.span_id].start_ns)


def described(request: Request) -> tuple[str, str, Any]:
    """A call's kind, its name, and what must be as recorded."""
    if isinstance(request, ModelCall):
        given = request.parameters
        tools = json_text.loads((json_of_tools(given) or b"[]").decode())
        messages, parameters = json_value([list(request.messages or ()), request_parameters(given)])
        return "model", request.model, _model_request(request.model, parameters, tools, messages)
    if isinstance(request, ToolCall):
        return (
            "tool",
            request.name,
            {"tool": request.name, "arguments": _bare(json_value(request.arguments))},
        )
    return "retriever", request.source, {"query": request.query}


def _model_request(model: str, parameters: Mapping[str, Any], tools: Any, messages: Any) -> Any:
    kept = {name: value for name, value in parameters.items() if name not in _NOT_COMPARED}
    return {"model": model, "parameters": kept, "tools": tools, "messages": _bare(messages)}


def _bare(value: Any) -> Any:
    """Messages lose their ids and the provider's notes, which a live module makes anew."""
    if isinstance(value, list):
        return list(map(_bare, value))
    if not isinstance(value, dict):
        return value
    if not is_exact_message(value):
        return {key: _bare(item) for key, item in value.items()}
    parts = [{k: v for k, v in part.items() if k != "id"} for part in value["parts"]]
    return {name: value[name] for name in ("role", "name") if name in value} | {"parts": parts}


def _call(node: Node, module: Module, spans: Mapping[str, SpanData]) -> RecordedCall:
    attributes = node.span.attributes
    if node.type == "llm":
        kind, request = "model", _model_request(node.name, node.parameters, node.tools, node.input)
    elif attributes.get(otel.OPERATION) == "retrieval":
        kind, request = "retriever", {"query": node.input}
    else:
        kind, request = "tool", {"tool": node.name, "arguments": _bare(node.input)}
    outcome, flaw = {"result": node.output, "ok": node.ok}, ""
    if node.status == "failed":
        name = attributes.get(otel.ERROR_TYPE, "Exception")
        message = node.span.status_message.removeprefix(name).removeprefix(": ")
        outcome = {"error": {"type": name, "message": message}}
    elif node.status != "success" and not (kind == "model" and node.output):
        flaw = f"it was {node.status} before it had a result"
    elif _RESULTS.intersection(attributes.get(oa.CUT, ())):
        flaw = "its result was too large to record whole"
    elif kind == "model" and not node.output:
        flaw = "its reply was not recorded"
    above = _above(node.span, spans)
    keys = frozenset(filter(None, (spans[one].attributes.get(oa.MODULE_KEY) for one in above)))
    return RecordedCall(
        kind, node.name, request, outcome, flaw, module, frozenset(above), keys, node.span.span_id
    )


def _above(span: SpanData, spans: Mapping[str, SpanData]) -> set[str]:
    found: set[str] = set()
    while span.parent_id in spans and span.parent_id not in found:
        found.add(span.parent_id)
        span = spans[span.parent_id]
    return found


def _read_spans(path: Path) -> Iterable[SpanData]:
    # Imported late: protobuf is slow to load.
    from obagent_semconv.otlp_json import NotOtlp
    from obagent_semconv.trace_files import LinesReader

    content = path.read_bytes()
    try:
        decoded = LinesReader(
            gzip.decompress(content) if path.suffix == ".gz" else content, 1
        ).read()
    except (NotOtlp, OSError, EOFError, zlib.error) as error:
        raise ReplayError(f"{path} is not what `obagent export --run` writes. {error}") from None
    for resource in decoded.request.resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            attributes = {pair.key: _value(pair.value) for pair in span.attributes}
            if oa.RUN_ID in attributes and oa.AGENT in attributes and oa.PENDING not in attributes:
                yield SpanData(
                    *(span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()),
                    *(span.name, span.start_time_unix_nano, span.end_time_unix_nano),
                    attributes=attributes,
                    resource=Resource.get_empty(),
                    scope=SCOPE,
                    status=StatusCode.ERROR if span.status.code == 2 else StatusCode.UNSET,
                    status_message=span.status.message,
                )


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    return getattr(value, kind) if kind else None
