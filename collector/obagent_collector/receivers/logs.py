"""OTLP's logs. GenAI events are stored as spans, and other records are only counted."""

from functools import partial
from typing import Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector import metrics
from obagent_collector.ingest import Ingest, Parts, Receipt, Reservation
from obagent_collector.receivers import protobuf, splitting
from obagent_collector.receivers.json_limit import within_limit
from obagent_collector.refusals import Malformed
from obagent_semconv import otlp_json
from obagent_semconv.log_records import LogsReader
from obagent_semconv.otlp_json import Decoded

_NOT_KEPT: Final = "only GenAI events are kept of the logs, and this record is not one"


async def accept(
    ingest: Ingest, body: bytes | bytearray, reservation: Reservation, *, is_json: bool = False
) -> ExportLogsServiceResponse:
    """Raises a `Refusal`."""
    reader = LogsReader()
    read = partial(_from_json if is_json else _from_protobuf, reader, body)
    stored, rejections = await ingest.accept(read, reservation)
    metrics.LOG_RECORDS.labels("stored").inc(stored)
    metrics.LOG_RECORDS.labels("rejected").inc(len(rejections))
    metrics.LOG_RECORDS.labels("not_genai").inc(reader.other_records)
    response = ExportLogsServiceResponse()
    if left_out := rejections + [_NOT_KEPT] * reader.other_records:
        response.partial_success.rejected_log_records = len(left_out)
        response.partial_success.error_message = Receipt(stored, left_out).explanation()
    return response


def _from_json(reader: LogsReader, body: bytes | bytearray) -> Decoded:
    document = within_limit(partial(otlp_json.parse, body), body)
    if isinstance(document, dict) and document and reader.KEYS.isdisjoint(document):
        raise Malformed("""The body is JSON, but not OTLP's {"resourceLogs": [...]}.""")
    return reader.from_document(document)


def _from_protobuf(reader: LogsReader, body: bytes | bytearray) -> Decoded | Parts:
    try:
        if len(body) <= splitting.PART_BYTES:
            return reader.read(ExportLogsServiceRequest.FromString(bytes(body)))
        pieces, rejections = splitting.split(body, ExportLogsServiceRequest.DESCRIPTOR)
        # The reader numbers records as it goes, so each piece is read once, and kept as bytes.
        parts = []
        while pieces:
            request, unread = reader.read(ExportLogsServiceRequest.FromString(pieces.pop(0)))
            parts.append(partial(protobuf.parsed, request.SerializeToString()))
            rejections += unread
    except DecodeError:
        raise Malformed(
            "The body is not an OTLP logs request in protobuf. It may be cut short, or be "
            "compressed or JSON under other headers."
        ) from None
    return [*parts, partial(Decoded, ExportTraceServiceRequest(), rejections)]
