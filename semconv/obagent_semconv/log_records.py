"""GenAI events that were sent as log records, carried as spans.

A record becomes a span of no length, under the span that it was emitted in, with the record as its
one event. So it is stored, exported and deleted as any span is, and to read a trace is to hand each
such event to the parent, where other producers put it in the first place.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any, Final, Protocol, TypeVar

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

from obagent_semconv import attributes as oa
from obagent_semconv import otel, otlp_json
from obagent_semconv.annotating import Statement
from obagent_semconv.otlp_json import Decoded
from obagent_semconv.spans import Span as ReadSpan

_VALUE_FIELDS: Final[Mapping[type, str]] = {
    str: "string_value",
    int: "int_value",
    float: "double_value",
}


class _Identified(ReadSpan, Protocol):
    trace_id: str
    span_id: str


_Read = TypeVar("_Read", bound=_Identified)


def joined(read: Sequence[_Read]) -> list[_Read]:
    """The same spans, each with the log records among them that are its own as its events."""
    records: dict[tuple[str, str], dict[str, _Read]] = defaultdict(dict)
    record_spans = [span for span in read if type(span.attributes.get(oa.LOG_POSITION)) is int]
    # A record that came again in another batch may have another position, and counts once.
    for span in sorted(record_spans, key=_order):
        records[span.trace_id, span.parent_id].setdefault(span.span_id, span)
    result = list(read)
    for index, span in enumerate(read if records else ()):
        if own := records.get((span.trace_id, span.span_id)):
            # A producer may send its events both ways.
            known = {event.name for event in span.events}
            logged = [
                event for each in own.values() for event in each.events if event.name not in known
            ]
            result[index] = copy(span)
            result[index].events = span.events + logged
    return result


def _order(carrier: _Identified) -> tuple[int, int, str]:
    return carrier.start_ns, carrier.attributes[oa.LOG_POSITION], carrier.span_id


class _RejectedError(Exception):
    pass


class LogsReader:
    """Reads one request, whole or in parts. Read again, the same records give the same spans."""

    KEYS: Final = frozenset({"resourceLogs", "resource_logs"})

    def __init__(self) -> None:
        # Records that are no GenAI events, and are not kept.
        self.other_records = 0
        self._seen = Counter[Hashable]()

    def from_document(self, document: Any) -> Decoded:
        """From parsed OTLP/JSON. Raises `NotOtlp`."""
        logs, unread = otlp_json.read_request(ExportLogsServiceRequest, document)
        request, rejections = self.read(logs)
        return Decoded(request, unread + rejections)

    def read(self, logs: ExportLogsServiceRequest) -> Decoded:
        decoded = Decoded(ExportTraceServiceRequest(), [])
        for resource_logs in logs.resource_logs:
            scopes = [
                ScopeSpans(scope=each.scope, schema_url=each.schema_url, spans=spans)
                for each in resource_logs.scope_logs
                if (spans := self._spans(each, decoded.rejections))
            ]
            if scopes:
                decoded.request.resource_spans.add(
                    resource=resource_logs.resource,
                    schema_url=resource_logs.schema_url,
                    scope_spans=scopes,
                )
        return decoded

    def _spans(self, scope_logs: ScopeLogs, rejections: list[str]) -> list[Span]:
        spans = []
        for record in scope_logs.log_records:
            name = record.event_name or _scalars(record).get(otel.EVENT_NAME)
            if not (isinstance(name, str) and name.startswith("gen_ai.")):
                self.other_records += 1
                continue
            try:
                spans.append(_span(record, name, scope_logs.scope.name, self._seen))
            except _RejectedError as reason:
                rejections.append(str(reason))
        return spans


def _span(record: LogRecord, name: str, scope_name: str, seen: Counter[Hashable]) -> Span:
    if not (any(record.trace_id) and any(record.span_id)):
        raise _RejectedError("a GenAI event was emitted outside any span, so it belongs to no call")
    time_ns = record.time_unix_nano or record.observed_time_unix_nano
    # A coarse clock gives all of a call's messages one time, and two of them may be equal.
    digest = hashlib.sha256(record.SerializeToString(deterministic=True)).digest()
    position, repeats = seen[record.span_id, time_ns], seen[digest]
    seen.update([(record.span_id, time_ns), digest])
    attributes: dict[str, Any] = {oa.LOG_POSITION: position}
    if name == otel.EVALUATION_EVENT:
        attributes = _annotation(record, scope_name, time_ns)
    event = Span.Event(name=name, time_unix_nano=time_ns, attributes=record.attributes)
    if record.body.WhichOneof("value"):
        event.attributes.add(key=otel.EVENT_CONTENT, value=record.body)
    return Span(
        trace_id=record.trace_id,
        span_id=hashlib.sha256(b"%d:%b" % (repeats, digest)).digest()[:8],
        parent_span_id=record.span_id,
        name=name,
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=time_ns,
        end_time_unix_nano=time_ns,
        attributes=[
            KeyValue(key=key, value=AnyValue(**{_VALUE_FIELDS[type(value)]: value}))
            for key, value in attributes.items()
        ],
        events=[event],
    )


def _annotation(record: LogRecord, author: str, time_ns: int) -> dict[str, Any]:
    said = _scalars(record)
    try:
        score = float(said[otel.EVALUATION_SCORE]) if otel.EVALUATION_SCORE in said else None
    except ValueError:
        raise _RejectedError("an evaluation's score is not a number") from None
    texts = (said.get(otel.EVALUATION_LABEL), said.get(otel.EVALUATION_EXPLANATION))
    text = ": ".join(str(each) for each in texts if each)
    # The event does not say whether a person, a model or code judged.
    statement = Statement(str(said.get(otel.EVALUATION_NAME, "")), score, text, "code", author)
    if fault := statement.fault():
        raise _RejectedError(f"an evaluation makes no annotation: {fault}")
    return statement.attributes() | {
        oa.ANNOTATION_ID: statement.id_on(record.trace_id.hex(), record.span_id.hex()),
        # In microseconds, as every writer counts them.
        oa.ANNOTATION_REVISION: time_ns // 1000,
    }


def _scalars(record: LogRecord) -> dict[str, Any]:
    return {
        pair.key: getattr(pair.value, field)
        for pair in record.attributes
        if (field := pair.value.WhichOneof("value")) in ("bool_value", *_VALUE_FIELDS.values())
        and field is not None
    }
