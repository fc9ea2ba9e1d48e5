"""What OTEL_TRACES_EXPORTER=obagent loads."""

from collections.abc import Sequence

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from obagent_otel.exporter import ObagentSpanExporter


class AutoConfiguredExporter(ObagentSpanExporter):
    """Adds our processor to the provider that OTel has just set up, and lets it do the exporting.

    OTel puts each exporter behind its batch processor, which holds spans for 5 s, drops them when
    full and never sees a span start. Its entry points offer no way to name a processor instead.
    """

    def __init__(self) -> None:
        super().__init__()
        provider = trace.get_tracer_provider()
        self._covered = None
        if isinstance(provider, TracerProvider):
            provider.add_span_processor(self._processor)
            self._covered = provider.resource

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export([span for span in spans if span.resource is not self._covered])
