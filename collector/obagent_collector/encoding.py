"""Spans back into the OTLP request that they came from."""

from base64 import b64decode
from collections.abc import Iterable
from typing import Any, cast

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.proto.trace.v1 import trace_pb2

from obagent_collector.spans import Attributes, Span


def encode_request(spans: Iterable[Span]) -> ExportTraceServiceRequest:
    """The inverse of `decode_request`. Spans are grouped by their resource and scope."""
    request = ExportTraceServiceRequest()
    scopes: dict[str, trace_pb2.ScopeSpans] = {}
    for span in spans:
        if span.origin.json not in scopes:
            header = request.resource_spans.add()
            header.ParseFromString(b64decode(orjson.loads(span.origin.json)["otlp"]))
            scopes[span.origin.json] = header.scope_spans[0]
        scopes[span.origin.json].spans.append(_message(span))
    return request


def key_values(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_any_value(value)) for key, value in attributes.items()]


def _message(span: Span) -> trace_pb2.Span:
    if span.original:
        return trace_pb2.Span.FromString(span.original)
    message = trace_pb2.Span(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_id),
        trace_state=span.trace_state,
        flags=span.flags,
        name=span.name,
        kind=cast("trace_pb2.Span.SpanKind.ValueType", span.kind),
        start_time_unix_nano=span.start_ns,
        end_time_unix_nano=span.end_ns,
        attributes=key_values(span.attributes),
    )
    if span.status_code or span.status_message:
        message.status.code = cast("trace_pb2.Status.StatusCode.ValueType", span.status_code)
        message.status.message = span.status_message
    for event in span.events:
        message.events.add(
            name=event.name, time_unix_nano=event.time_ns, attributes=key_values(event.attributes)
        )
    for link in span.links:
        message.links.add(
            trace_id=bytes.fromhex(link.trace_id),
            span_id=bytes.fromhex(link.span_id),
            trace_state=link.trace_state,
            flags=link.flags,
            attributes=key_values(link.attributes),
        )
    return message


def _any_value(value: Any) -> AnyValue:
    match value:
        case str():
            return AnyValue(string_value=value)
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case bytes():
            return AnyValue(bytes_value=value)
        case list():
            return AnyValue(array_value=ArrayValue(values=map(_any_value, value)))
        case dict():
            return AnyValue(kvlist_value=KeyValueList(values=key_values(value)))
    return AnyValue()
