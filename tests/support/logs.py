"""OTLP log records, emitted within the spans of a `Trace`."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from obagent_collector.encoding import key_values


def event(span, name, body=None, attributes=None, **fields):
    """With no name it is an ordinary line of a log."""
    within = {"trace_id": span.proto.trace_id, "span_id": span.proto.span_id}
    return LogRecord(
        event_name=name,
        time_unix_nano=span.proto.start_time_unix_nano,
        body=key_values({"": body})[0].value,
        attributes=key_values(attributes or {}),
        **within | fields,
    )


def logs_of(*records):
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])
