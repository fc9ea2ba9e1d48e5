"""OTLP's binary encoding."""

from functools import partial
from typing import Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.ingest import Parts
from obagent_collector.receivers import splitting
from obagent_collector.refusals import Malformed
from obagent_semconv.otlp_json import MAX_MESSAGE_DEPTH, Decoded

_NOT_OTLP: Final = (
    "The body is not an OTLP trace request in protobuf. It may be cut short, be compressed or JSON "
    f"under other headers, hold text that is not UTF-8, or nest deeper than {MAX_MESSAGE_DEPTH} "
    "messages."
)


def loads(body: bytes | bytearray) -> Decoded | Parts:
    if len(body) <= splitting.PART_BYTES:
        return parsed(bytes(body))
    try:
        parts, rejections = splitting.split(body, ExportTraceServiceRequest.DESCRIPTOR)
    except DecodeError:
        raise Malformed(_NOT_OTLP) from None
    left_out = partial(Decoded, ExportTraceServiceRequest(), rejections)
    return [*(partial(parsed, part) for part in parts), left_out]


def parsed(body: bytes) -> Decoded:
    try:
        return Decoded(ExportTraceServiceRequest.FromString(body), [])
    except DecodeError:
        raise Malformed(_NOT_OTLP) from None
