"""Writes frames as spans, to our own exporter or through the host's tracer provider."""

from typing import Any, Protocol

from opentelemetry import trace
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from obagent_otel._core.runtime import runtime
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import Sink, SpanData
from obagent_semconv.text import storable

SCOPE = InstrumentationScope("obagent_otel")


class SpanSource(Protocol):
    """What a writer needs of a frame."""

    name: str
    span_kind: trace.SpanKind
    start_ns: int
    revision: int

    def identity(self) -> dict[str, Any]: ...

    def to_span(self, *, finished: bool) -> SpanData: ...


class SpanHandle:
    """A span id, and the frame that currently owns it. To the exporter this is the `OpenSpan`.

    They are separate because a declared module takes over the span of a graph node when it is that
    node's whole body.
    """

    __slots__ = ("frame", "host_span", "span_id")

    def __init__(
        self, frame: SpanSource, span_id: str, host_span: trace.Span | None = None
    ) -> None:
        # None once the span is sent, so that the frame need not wait for the garbage collector.
        self.frame: SpanSource | None = frame
        self.span_id = span_id
        self.host_span = host_span

    @property
    def revision(self) -> int:
        return -1 if (frame := self.frame) is None else frame.revision

    def snapshot(self) -> SpanData:
        if (frame := self.frame) is None:
            raise ReferenceError("the span has just ended")
        span = frame.to_span(finished=False)
        span.span_id = self.span_id
        return span


class SpanWriter(Protocol):
    resource: Any

    def new_span(self, frame: SpanSource, parent: SpanHandle | None) -> SpanHandle:
        """Gives the frame its span id."""

    def update_open(self, span_handle: SpanHandle) -> None:
        """Publishes that the span is open, or has changed."""

    def send(self, span_handle: SpanHandle, span: SpanData) -> None: ...


class SinkWriter:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.resource = runtime.resource()

    def new_span(self, frame: SpanSource, parent: SpanHandle | None) -> SpanHandle:
        return SpanHandle(frame, runtime.new_id(16))

    def update_open(self, span_handle: SpanHandle) -> None:
        self._sink.opened(span_handle)

    def send(self, span_handle: SpanHandle, span: SpanData) -> None:
        self._sink.ended(span)


class HostWriter:
    """Makes real spans, so that the host's sampler, processors and exporters apply."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._tracer = provider.get_tracer(SCOPE.name)
        self.resource = runtime.resource()

    def new_span(self, frame: SpanSource, parent: SpanHandle | None) -> SpanHandle:
        context = None
        if parent is not None and parent.host_span is not None:
            context = trace.set_span_in_context(parent.host_span)
        span = self._tracer.start_span(
            storable(frame.name), context, frame.span_kind, start_time=frame.start_ns
        )
        ids = span.get_span_context()
        if not ids.is_valid:
            return SpanHandle(frame, runtime.new_id(16))
        return SpanHandle(frame, trace.format_span_id(ids.span_id), span)

    def update_open(self, span_handle: SpanHandle) -> None:
        if span_handle.frame and span_handle.host_span and span_handle.host_span.is_recording():
            span_handle.host_span.set_attributes(_storable(span_handle.frame.identity()))

    def send(self, span_handle: SpanHandle, span: SpanData) -> None:
        if (host_span := span_handle.host_span) is None:
            return
        host_span.update_name(storable(span.name))
        host_span.set_attributes(_storable(span.attributes))
        for event in span.events:
            host_span.add_event(event.name, _storable(event.attributes), event.time_ns)
        if span.status is trace.StatusCode.ERROR:
            host_span.set_status(span.status, span.status_message)
        host_span.end(span.end_ns)


def writer_for(config: SdkConfig) -> SpanWriter | None:
    if config.enabled and config.tracer_provider is not None:
        return HostWriter(config.tracer_provider)
    sink = runtime.sink()
    return None if sink is None else SinkWriter(sink)


def _storable(attributes: dict[str, Any]) -> dict[str, Any]:
    """OTel's own exporters drop an attribute, or a whole batch, for one lone surrogate."""
    return {
        name: storable(value) if isinstance(value, str) else value
        for name, value in attributes.items()
    }
