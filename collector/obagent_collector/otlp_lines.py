"""OTLP JSON lines, as the OpenTelemetry Collector's file exporter writes them: our backup."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import InvalidOperation
from typing import Any, Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.encoding import encode_request
from obagent_collector.receivers import otlp_json
from obagent_collector.refusals import Malformed
from obagent_collector.spans import Span

# With JSON's overhead this stays under the 1 MiB line that the Collector's file receiver reads.
_LINE_BYTES: Final = 256 * 1024
_OTHER_SIGNALS: Final = frozenset({"resourceLogs", "resourceMetrics", "resourceProfiles"})
# Files that were joined have a byte-order mark where each began.
_CONTENT: Final = re.compile(r"[^\s\ufeff]")


def write(spans: Iterable[Span]) -> bytes:
    lines: list[list[Span]] = []
    room = 0
    for span in spans:
        if span.size_bytes > room:
            lines.append([])
            room = _LINE_BYTES
        lines[-1].append(span)
        room -= span.size_bytes
    return b"".join(otlp_json.dumps(encode_request(line)) + b"\n" for line in lines)


class Reader:
    """Reads whole documents, one on a line or indented over many. Messages name the line."""

    def __init__(self, content: bytes | bytearray, first_line: int) -> None:
        self._content = content
        self._first_line = first_line
        # Documents of logs or metrics, which the file exporter mixes in.
        self.skipped = 0

    def read(self) -> otlp_json.Decoded:
        """Every span as one request. Raises `Malformed` for a line that is not OTLP."""
        merged = otlp_json.Decoded(ExportTraceServiceRequest(), [])
        for line, document in self._documents():
            keys = document.keys() if isinstance(document, dict) else {"not an object"}
            if not {"resourceSpans", "resource_spans"}.isdisjoint(keys):
                try:
                    request, rejections = otlp_json.from_document(document)
                except Malformed as error:
                    raise Malformed(f"Line {line}: {error}") from None
                merged.request.MergeFrom(request)
                merged.rejections.extend(f"line {line}: {reason}" for reason in rejections)
            elif not _OTHER_SIGNALS.isdisjoint(keys):
                self.skipped += 1
            elif keys:
                raise Malformed(f'Line {line} is JSON, but not OTLP\'s {{"resourceSpans": [...]}}.')
        return merged

    def _documents(self) -> Iterator[tuple[int, Any]]:
        try:
            text = self._content.decode()
        except UnicodeDecodeError as error:
            line = self._first_line + self._content.count(b"\n", 0, error.start)
            raise Malformed(
                f"Line {line} is not UTF-8 text. OTLP JSON lines are UTF-8, not UTF-16 or protobuf."
            ) from None
        line, counted, end = self._first_line, 0, 0
        while content := _CONTENT.search(text, end):
            line += text.count("\n", counted, content.start())
            counted = content.start()
            try:
                document, end = otlp_json.DECODER.raw_decode(text, content.start())
            except json.JSONDecodeError as error:
                cut = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
                raise Malformed(
                    f"Line {line} is cut short, as when its writer was stopped."
                    if cut
                    else f"Line {self._first_line + error.lineno - 1} is not JSON: "
                    f"{error.msg.removesuffix(' at')} at column {error.colno}, "
                    f"before {text[error.pos : error.pos + 20]!r}."
                ) from None
            except (RecursionError, ValueError, InvalidOperation):
                raise Malformed(f"Line {line} nests too deep or holds a huge number.") from None
            # `jq --slurp` leaves them in an array.
            for each in document if isinstance(document, list) else [document]:
                yield line, each
