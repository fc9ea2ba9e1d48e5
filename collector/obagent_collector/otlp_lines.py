"""OTLP JSON lines, as the OpenTelemetry Collector's file exporter writes them: our backup."""

from collections.abc import Iterable
from typing import Final

from obagent_collector.encoding import encode_request
from obagent_collector.spans import Span
from obagent_semconv import otlp_json

# With JSON's overhead this stays under the 1 MiB line that the Collector's file receiver reads.
_LINE_BYTES: Final = 256 * 1024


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
