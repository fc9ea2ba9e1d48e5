"""Recognises formats that people try to import and that are not supported, to say so by name."""

import re
from typing import Any, Final

_WHAT_IS_READ: Final = (
    """OTLP/JSON ({"resourceSpans": [...]}) is read, as are Tempo's and Jaeger's JSON."""
)
_SEND_OTLP: Final = "Have the program export OTLP, or convert it with an OpenTelemetry Collector."

# The keys that mark a document, what it is, and what to do. The first that fits is taken.
_DOCUMENTS: Final = (
    ("resourceLogs", "OTLP logs", "Post them to /v1/logs."),
    ("resourceMetrics", "OTLP metrics", "They are not stored."),
    ("data errors total", "an answer of Jaeger's that holds no trace", "Download it again."),
    ("traceID rootServiceName", "a search result of Tempo's", "Download each trace by its id."),
    ("traceId id", "Zipkin's JSON", _SEND_OTLP),
    ("name context", "the output of OpenTelemetry's console exporter", _SEND_OTLP),
    ("context.span_id", "a table of spans from Phoenix", _SEND_OTLP),
    ("run_type", "a run from LangSmith's API", _SEND_OTLP),
    ("observations", "a trace from Langfuse's page or API", _SEND_OTLP),
    ("info data", "a trace from MLflow", _SEND_OTLP),
    ("span_data", "a span from the OpenAI Agents SDK's own tracing", _SEND_OTLP),
    ("Segments", "a trace from AWS X-Ray", _SEND_OTLP),
    ("traceEvents", "Chrome's trace format", _SEND_OTLP),
    ("schema data", "a data frame from Grafana", 'Use "Download traces" in its inspector.'),
    ("role content", "a chat message", "A module's record_messages() loads a conversation."),
)
# Answers of APIs list their traces under these.
_LISTS: Final = ("traces", "Traces", "data", "runs", "messages")

_SIGNATURES: Final = (
    (re.compile(rb"\x1f\x8b"), "gzip. Expand it, or end its name in .gz."),
    (re.compile(rb"\x28\xb5\x2f\xfd"), "Zstandard. Expand it first."),
    (re.compile(rb"PK\x03\x04"), "a ZIP archive. Unpack it first."),
    (re.compile(rb"PAR1"), f"Parquet. {_WHAT_IS_READ}"),
    (re.compile(rb"(?i)\s*<(!doctype )?html"), "a web page, perhaps for signing in."),
    (re.compile(rb'(\xef\xbb\xbf)?("?[\w. ]+"?[,;\t]){2}'), f"a table in CSV. {_WHAT_IS_READ}"),
)


def name_of_document(document: Any) -> str:
    """Completes "It is ...", with advice."""
    candidates = (
        [document, *map(document.get, _LISTS)] if isinstance(document, dict) else [document]
    )
    for candidate in candidates:
        first = candidate[0] if isinstance(candidate, list) and candidate else candidate
        for keys, name, advice in _DOCUMENTS:
            if isinstance(first, dict) and first.keys() >= set(keys.split()):
                return f"{name}, not OTLP traces. {advice}"
    return f"JSON, but not OTLP. {_WHAT_IS_READ}"


def name_of_bytes(content: bytes | bytearray) -> str:
    """The same for a file that is not JSON at all. Empty where its beginning does not tell."""
    return next((name for pattern, name in _SIGNATURES if pattern.match(content[:512])), "")
