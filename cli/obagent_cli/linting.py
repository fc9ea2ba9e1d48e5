"""What is wrong with a producer's spans: each by itself, and then against one another."""

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Final, NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from obagent_semconv import Problem, fingerprint, otel, read_attributes, validate
from obagent_semconv import attributes as oa
from obagent_semconv.otlp_json import Decoded

_ON_A_RESOURCE: Final = (oa.PROJECT, oa.AGENT)
_LIKE_AN_ID: Final = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}|[0-9a-f]{16}", re.IGNORECASE)


class Finding(NamedTuple):
    """The ids and the name are empty when it concerns no one span."""

    attribute: str
    message: str
    trace_id: str = ""
    span_id: str = ""
    span_name: str = ""


class Report(NamedTuple):
    spans: int
    modules: int
    problems: list[Finding]


class _ParsedSpan(NamedTuple):
    span: Span
    attributes: dict[str, Any]
    values: dict[str, Any]

    @property
    def ids(self) -> tuple[str, str]:
        """Of the trace and the span. A marker has its parent's."""
        span_id = self.span.parent_span_id if self.values.get(oa.PENDING) else self.span.span_id
        return self.span.trace_id.hex(), span_id.hex()

    def finding(self, problem: Problem) -> Finding:
        return Finding(*problem, self.span.trace_id.hex(), self.span.span_id.hex(), self.span.name)


def lint(decoded: Decoded) -> Report:
    findings = [Finding("", f"The server would reject {why}") for why in decoded.rejections]
    distinct: dict[tuple[bytes, bytes, int], _ParsedSpan] = {}
    for resource_spans in decoded.request.resource_spans:
        findings += _of_resource(attributes_of(resource_spans.resource.attributes))
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                attributes = attributes_of(span.attributes)
                read = _ParsedSpan(span, attributes, read_attributes(attributes)[0])
                distinct[span.trace_id, span.span_id, span.start_time_unix_nano] = read
    spans = list(distinct.values())
    by_ids = {read.ids: read for read in spans if read.values.get(oa.PENDING)}
    by_ids |= {read.ids: read for read in spans if not read.values.get(oa.PENDING)}
    findings += [read.finding(problem) for read in spans for problem in _by_itself(read)]
    checker = _ConsistencyChecker()
    for read in by_ids.values():
        findings += map(read.finding, [*_of_caller(read, by_ids), *checker.check(read)])
    if not spans and not findings:
        findings.append(Finding("", "The file holds no spans"))
    keys = {read.values[oa.MODULE_KEY] for read in spans if oa.MODULE_KEY in read.values}
    return Report(len(spans), len(keys), list(dict.fromkeys(findings)))


def _of_resource(attributes: dict[str, Any]) -> Iterator[Finding]:
    yield from (Finding(*problem) for problem in read_attributes(attributes)[1])
    for name in attributes:
        if name in oa.FORMATS and name not in _ON_A_RESOURCE:
            yield Finding(name, "has no effect on the resource; put it on the span")


def _by_itself(read: _ParsedSpan) -> Iterator[Problem]:
    span = read.span
    for name, value, size in (("traceId", span.trace_id, 16), ("spanId", span.span_id, 8)):
        if len(value) != size or not any(value):
            yield Problem(name, f"must be {size} bytes and not all zeros, or the span is rejected")
    if any(span.parent_span_id) and len(span.parent_span_id) != 8:
        yield Problem("parentSpanId", "must be 8 bytes or empty, or the span is rejected")
    yield from validate(read.attributes)
    for name in read.attributes:
        if name.strip().lower().startswith("obagent") and not name.startswith("obagent."):
            yield Problem(name, 'is ignored, since it does not begin with "obagent."')
    if _LIKE_AN_ID.search(read.values.get(oa.MODULE_KEY, "")):
        advice = f"so each run would be a new module; put that in {oa.TASK_ID} or {oa.SLOTS}"
        yield Problem(oa.MODULE_KEY, f"seems to hold an id, {advice}")
    if span.dropped_attributes_count and read.values:
        advice = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
        yield Problem("droppedAttributesCount", f"says that the producer lost some; {advice}")


def _of_caller(read: _ParsedSpan, by_ids: dict[tuple[str, str], _ParsedSpan]) -> Iterator[Problem]:
    if oa.CALLER not in read.values:
        return
    caller = by_ids.get((read.ids[0], read.values[oa.CALLER]))
    if caller is None:
        yield Problem(oa.CALLER, "names no span of this trace in the file")
    elif caller is read:
        yield Problem(oa.CALLER, "names the span itself")
    elif oa.MODULE_KEY not in caller.values and not _is_agent(caller):
        yield Problem(oa.CALLER, f"names a span that is not a module, as it has no {oa.MODULE_KEY}")
    elif not read.values.get(oa.RUN_ROOT):
        runs = {read.values.get(oa.RUN_ID), caller.values.get(oa.RUN_ID)} - {None}
        if len(runs) > 1:
            yield Problem(oa.CALLER, "names a module of another run")


def _is_agent(read: _ParsedSpan) -> bool:
    return read.attributes.get(otel.OPERATION) in ("invoke_agent", "invoke_workflow")


class _ConsistencyChecker:
    """What the first span said of a run, a place or a version, for later ones to agree with."""

    def __init__(self) -> None:
        self._first: dict[Hashable, object] = {}

    def check(self, read: _ParsedSpan) -> Iterator[Problem]:
        values, (trace_id, span_id) = read.values, read.ids
        if run_id := values.get(oa.RUN_ID):
            if self._differs(("trace", run_id), trace_id):
                yield Problem(oa.RUN_ID, "is used in another trace too; a run lies within one")
            elif values.get(oa.RUN_ROOT) and self._differs(("root", run_id), span_id):
                yield Problem(oa.RUN_ROOT, f"is on two spans with one {oa.RUN_ID}")
        if oa.SEQ in values and oa.ALERT_SEVERITY not in values and not values.get(oa.RUN_ROOT):
            yield from self._of_place(read)
        if {oa.MODULE_KEY, oa.FINGERPRINT, oa.STRUCTURE} <= values.keys():
            key = values[oa.MODULE_KEY]
            content = fingerprint(key, "", values[oa.STRUCTURE])
            if self._differs(("version", key, values[oa.FINGERPRINT]), content):
                advice = "leave it out, and the server computes it"
                yield Problem(oa.FINGERPRINT, f"is the same for two structures; {advice}")

    def _of_place(self, read: _ParsedSpan) -> Iterator[Problem]:
        values, (trace_id, span_id) = read.values, read.ids
        flow = trace_id, values.get(oa.CALLER) or read.span.parent_span_id.hex()
        group = values.get(oa.FANOUT_GROUP)
        if self._differs(("place", flow, values[oa.SEQ]), group or span_id):
            yield Problem(oa.SEQ, f"is taken; spans that share one must share {oa.FANOUT_GROUP}")
        if group and self._differs(("group", flow, group), values[oa.SEQ]):
            yield Problem(oa.FANOUT_GROUP, f"is on spans whose {oa.SEQ} differs")

    def _differs(self, subject: Hashable, claim: object) -> bool:
        return self._first.setdefault(subject, claim) != claim


def attributes_of(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match field := value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "bytes_value":
            return value.bytes_value.hex()
    return field and getattr(value, field)
