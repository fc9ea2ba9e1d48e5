"""OTLP's binary encoding."""

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.refusals import Malformed
from obagent_semconv.otlp_json import MAX_MESSAGE_DEPTH, Decoded


def loads(body: bytes | bytearray) -> Decoded:
    try:
        return Decoded(ExportTraceServiceRequest.FromString(bytes(body)), [])
    except DecodeError:
        raise Malformed(
            "The body is not an OTLP trace request in protobuf. It may be cut short, be compressed "
            "or JSON under other headers, hold text that is not UTF-8, or nest deeper than "
            f"{MAX_MESSAGE_DEPTH} messages."
        ) from None
