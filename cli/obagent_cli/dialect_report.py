"""Which dialect reads how many of a file's spans, and what those spans lack."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_cli.linting import attributes_of
from obagent_otel._plural import counted
from obagent_semconv import attributes as oa
from obagent_semconv import dialects, log_records
from obagent_semconv.dialects import gaps, genai
from obagent_semconv.dialects.hosted import HostedSpan
from obagent_semconv.dialects.readings import ModelCall, Module, ToolCall
from obagent_semconv.spans import Event, Origin

_OURS: Final = "obagent"
_NONE: Final = "No dialect"
_NAMED_MODULES: Final = 10


@dataclass(slots=True)
class _Span(HostedSpan):
    trace_id: str
    span_id: str


@dataclass(slots=True)
class Tally:
    """Spans are counted one by one, so a call that two of them report is here twice."""

    dialect: str
    spans: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    modules: list[str] = field(default_factory=list)
    # How many spans lack each of `gaps.MEANINGS`.
    missing: dict[str, int] = field(default_factory=dict)
    advice: str = ""

    def lines(self) -> Iterator[str]:
        kinds = {"model call": self.model_calls, "tool call": self.tool_calls}
        found = ", ".join(counted(number, kind) for kind, number in kinds.items() if number)
        yield f"{self.dialect}: {counted(self.spans, 'span')}" + (found and f", with {found}")
        if self.modules:
            names = [name[:100] for name in self.modules[:_NAMED_MODULES]]
            more = len(self.modules) - len(names)
            yield f"  modules: {', '.join(names)}" + (f", and {more:,} more" if more else "")
        for gap, number in self.missing.items():
            yield f"  missing from {counted(number, 'span')}: {gaps.MEANINGS[gap]}"
        if self.advice:
            yield f"  it sends more with {self.advice}"


def tally(request: ExportTraceServiceRequest) -> list[Tally]:
    """The dialect with the most spans first."""
    tallies: dict[str, Tally] = {}
    modules: dict[str, Counter[str]] = {}
    for span in log_records.joined(_distinct(request)):
        if oa.LOG_POSITION in span.attributes:
            continue
        reading = dialects.read(span)
        is_ours = genai.is_ours(span) or oa.MODULE_KEY in span.attributes
        name = reading.dialect or (_OURS if is_ours else _NONE)
        found = tallies.setdefault(name, Tally(name))
        found.spans += 1
        found.model_calls += isinstance(reading, ModelCall) and not reading.sums_up
        found.tool_calls += isinstance(reading, ToolCall)
        if isinstance(reading, Module) and not is_ours and _is_shown(reading, span):
            modules.setdefault(name, Counter())[reading.name] += 1
        for gap in () if name == _OURS else reading.missing:
            found.missing[gap] = found.missing.get(gap, 0) + 1
            found.advice = found.advice or reading.advice
    for name, seen in modules.items():
        tallies[name].modules = [module for module, _ in seen.most_common()]
    return sorted(tallies.values(), key=lambda found: (found.dialect == _NONE, -found.spans))


def _is_shown(module: Module, span: _Span) -> bool:
    return not (module.hide_if_idle or (module.hide_if_nested and span.parent_id))


def _distinct(request: ExportTraceServiceRequest) -> list[_Span]:
    spans = {}
    for resource_spans in request.resource_spans:
        resource = attributes_of(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            origin = Origin(resource, scope_spans.scope.name, scope_spans.scope.version)
            for span in scope_spans.spans:
                spans[span.trace_id, span.span_id, span.start_time_unix_nano] = _Span(
                    trace_id=span.trace_id.hex(),
                    span_id=span.span_id.hex(),
                    parent_id=span.parent_span_id.hex(),
                    name=span.name,
                    start_ns=span.start_time_unix_nano,
                    end_ns=span.end_time_unix_nano,
                    status_code=span.status.code,
                    status_message=span.status.message,
                    attributes=attributes_of(span.attributes),
                    events=[
                        Event(event.name, event.time_unix_nano, attributes_of(event.attributes))
                        for event in span.events
                    ],
                    origin=origin,
                    dropped_attributes=span.dropped_attributes_count,
                )
    return list(spans.values())
