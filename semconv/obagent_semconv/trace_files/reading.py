"""Finds the documents in a file, and the spans in each."""

import json
import re
from collections.abc import Iterator
from decimal import InvalidOperation
from typing import Any, Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_semconv import otlp_json
from obagent_semconv.log_records import LogsReader
from obagent_semconv.otlp_json import DECODER, Decoded, NotOtlp
from obagent_semconv.trace_files import jaeger, unsupported

_OTHER_SIGNALS: Final = LogsReader.KEYS | {"resourceMetrics", "resourceProfiles"}
# Tempo's /api/v2/traces and Jaeger's /api/v3/traces put OTLP under these.
_ENVELOPES: Final = ("trace", "result")
# The last is Tempo's /api/traces, and Grafana's download.
_RESOURCE_LISTS: Final = ("resourceSpans", "resource_spans", "batches")
# Files that were joined have a byte-order mark where each began.
_CONTENT: Final = re.compile(r"[^\s\ufeff]")


def loads(body: bytes | bytearray) -> Decoded:
    """A request's one document. Raises `NotOtlp`, so that no other JSON passes for no spans."""
    document = otlp_json.parse(body)
    if (decoded := _spans_in(document)) is None:
        raise NotOtlp(f"The body is {unsupported.name_of_document(document)}")
    return decoded


def _spans_in(document: Any) -> Decoded | None:
    """None for a document in no format that we read."""
    if not isinstance(document, dict):
        return None
    for holder in (document, *map(document.get, _ENVELOPES)):
        for key in _RESOURCE_LISTS:
            if isinstance(holder, dict) and key in holder:
                return otlp_json.from_document({"resourceSpans": holder[key]})
    if (traces := jaeger.traces_in(document)) is not None:
        return jaeger.read(traces)
    return None if document else otlp_json.from_document(document)


def _events_in(document: Any) -> Decoded | None:
    """None unless it is a document of logs that holds GenAI events."""
    if not isinstance(document, dict) or LogsReader.KEYS.isdisjoint(document):
        return None
    decoded = LogsReader().from_document(document)
    return decoded if decoded.request.resource_spans or decoded.rejections else None


class LinesReader:
    """Reads whole documents, one on a line or indented over many. Messages name the line."""

    def __init__(self, content: bytes | bytearray, first_line: int) -> None:
        self._content = content
        self._first_line = first_line
        # Documents of other logs or of metrics, which the file exporter mixes in.
        self.skipped = 0

    def read(self) -> Decoded:
        """Every span as one request. Raises `NotOtlp` for a line in no format that we read."""
        merged = Decoded(ExportTraceServiceRequest(), [])
        for line, document in self._documents():
            try:
                decoded = _spans_in(document) or _events_in(document)
            except NotOtlp as error:
                raise NotOtlp(f"Line {line}: {error}") from None
            if decoded is not None:
                merged.request.MergeFrom(decoded.request)
                merged.rejections.extend(f"line {line}: {reason}" for reason in decoded.rejections)
            elif isinstance(document, dict) and not _OTHER_SIGNALS.isdisjoint(document):
                self.skipped += 1
            else:
                raise NotOtlp(f"Line {line} is {unsupported.name_of_document(document)}")
        return merged

    def _documents(self) -> Iterator[tuple[int, Any]]:
        if self._first_line == 1 and (named := unsupported.name_of_bytes(self._content)):
            raise NotOtlp(f"This is {named}")
        try:
            text = self._content.decode()
        except UnicodeDecodeError as error:
            line = self._first_line + self._content.count(b"\n", 0, error.start)
            raise NotOtlp(
                f"Line {line} is not UTF-8 text. Traces are read as JSON in UTF-8, "
                "not UTF-16 or protobuf."
            ) from None
        line, counted, end = self._first_line, 0, 0
        while content := _CONTENT.search(text, end):
            line += text.count("\n", counted, content.start())
            counted = content.start()
            try:
                document, end = DECODER.raw_decode(text, content.start())
            except json.JSONDecodeError as error:
                cut = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
                raise NotOtlp(
                    f"Line {line} is cut short, as when its writer was stopped."
                    if cut
                    else f"Line {self._first_line + error.lineno - 1} is not JSON: "
                    f"{error.msg.removesuffix(' at')} at column {error.colno}, "
                    f"before {text[error.pos : error.pos + 20]!r}."
                ) from None
            except (RecursionError, ValueError, InvalidOperation):
                raise NotOtlp(f"Line {line} nests too deep or holds a huge number.") from None
            # `jq --slurp` leaves them in an array.
            for each in document if isinstance(document, list) else [document]:
                yield line, each
