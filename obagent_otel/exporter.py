"""The SDK's exporter, for an OpenTelemetry TracerProvider of your own.

Both classes follow `obagent_otel.configure` and the environment, and share the SDK's queue and WAL.
"""

from collections.abc import Sequence

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from obagent_otel._core.runtime import runtime as _runtime
from obagent_otel._export.counters import DeliveryStats
from obagent_otel._guard import guard
from obagent_otel._integrations.otel import host_spans as _host_spans
from obagent_otel._integrations.otel.adoption import Adopter as _Adopter

__all__ = ["DeliveryStats", "ObagentSpanExporter", "ObagentSpanProcessor", "stats"]


class ObagentSpanProcessor(SpanProcessor):
    """Sends a provider's sampled spans, and markers for its modules while they run.

    A run adopts the model and tool spans that start inside it, from any provider that has this.
    """

    def __init__(self) -> None:
        self._adopter = _Adopter()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._adopter.on_start(span, parent_context)
        with guard:
            if _is_sampled(span) and (sink := _runtime.sink()) is not None:
                sink.opened(_host_spans.OpenHostSpan(span, _runtime.workers.forget_open_span))

    def _on_ending(self, span: Span) -> None:
        self._adopter._on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        self._adopter.on_end(span)
        with guard:
            if _is_sampled(span) and (sink := _runtime.sink()) is not None:
                sink.ended(_host_spans.span_data(span))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """As `obagent_otel.flush`: True only if the endpoint has the spans."""
        return _runtime.flush_sink(timeout_millis / 1000)

    def shutdown(self) -> None:
        """Flushes if the endpoint responds, and leaves the rest on disk."""
        with guard:
            _runtime.flush_at_shutdown()


class ObagentSpanExporter(SpanExporter):
    """For a place that takes an exporter and no processor. It makes no markers.

    SUCCESS means that the spans are queued, and will be sent or kept on disk. `SimpleSpanProcessor`
    suits it, since `export` never waits.
    """

    def __init__(self) -> None:
        self._processor = ObagentSpanProcessor()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        for span in spans:
            self._processor.on_end(span)
        recorded = _runtime.sink() is not None
        return SpanExportResult.SUCCESS if recorded else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._processor.shutdown()


def stats() -> DeliveryStats:
    """Counts of this process's spans so far, by outcome."""
    return _runtime.workers.stats()


def _is_sampled(span: ReadableSpan) -> bool:
    return span.context is not None and span.context.trace_flags.sampled
