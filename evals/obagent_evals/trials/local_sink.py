"""Receives an offline trial's spans in place of the server, and counts their tokens."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._export import encoding
from obagent_otel._spans import OpenSpan, SpanData
from obagent_otel.config import configure, sdk_config
from obagent_semconv import attributes as oa
from obagent_semconv import otel, otlp_json

_LINE_BYTES: Final = 128 * 1024
_MODEL_CALLS: Final = ("chat", "text_completion", "generate_content")


class _Step(NamedTuple):
    parent_id: str
    is_model_call: bool
    tokens: int | None


class LocalSink:
    """`write` takes lines of OTLP JSON. No span is kept once its attempt is over."""

    def __init__(self, write: Callable[[bytes], object] | None) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._steps: dict[str, dict[str, _Step]] = defaultdict(dict)
        self._line: list[bytes] = []
        self._line_bytes = 0
        self._first: SpanData | None = None
        self._error: OSError | None = None

    def opened(self, span: OpenSpan) -> None:
        pass

    def ended(self, span: SpanData) -> None:
        encoded = encoding.encode_span(span) if self._write else b""
        with self._lock:
            if oa.TRIAL_ATTEMPT in span.attributes:
                self._steps.pop(span.trace_id, None)
            else:
                self._steps[span.trace_id][span.span_id] = _step(span)
            first = self._first
            if first and (first.resource, first.scope) != (span.resource, span.scope):
                self._write_line()
            if encoded:
                self._first = self._first or span
                self._line.append(encoded)
                self._line_bytes += len(encoded)
            if self._line_bytes > _LINE_BYTES:
                self._write_line()

    def flush(self, timeout_s: float) -> bool:
        with self._lock:
            self._write_line()
        return self._error is None

    def close(self) -> None:
        if not self.flush(0):
            assert self._error is not None
            raise self._error

    def tokens_beneath(self, module: ModuleFrame) -> int | None:
        """Of the model calls that have ended, or None unless there are some and all are counted."""
        with self._lock:
            steps = dict(self._steps.get(module.run.trace_id, {}))
        counts = []
        for step in steps.values():
            above: _Step | None = step if step.is_model_call else None
            while above is not None and above.parent_id != module.span_id:
                above = steps.get(above.parent_id)
            if above is not None:
                counts.append(step.tokens)
        return sum(filter(None, counts)) if counts and None not in counts else None

    def _write_line(self) -> None:
        if self._write and self._first:
            request = encoding.encode_request(self._first.resource, self._first.scope, self._line)
            try:
                self._write(otlp_json.dumps(ExportTraceServiceRequest.FromString(request)) + b"\n")
            except OSError as error:
                # Raised here, the SDK's guard would only log it.
                self._error = error
        self._first, self._line, self._line_bytes = None, [], 0


@contextmanager
def collecting_spans(write: Callable[[bytes], object] | None) -> Iterator[LocalSink]:
    """Nothing is sent meanwhile, whatever the program has configured."""
    sink, provider = LocalSink(write), sdk_config().tracer_provider
    if provider is not None:
        configure(tracer_provider=None)
    try:
        with runtime.use_sink(sink):
            yield sink
        sink.close()
    finally:
        if provider is not None:
            configure(tracer_provider=provider)


def _step(span: SpanData) -> _Step:
    attributes = span.attributes
    counts = [attributes.get(name) for name in (otel.INPUT_TOKENS, otel.OUTPUT_TOKENS)]
    tokens = None if None in counts else sum(filter(None, counts))
    is_model_call = attributes.get(otel.OPERATION) in _MODEL_CALLS
    return _Step(span.parent_id, is_model_call, 0 if attributes.get(oa.RESPONSE_CACHED) else tokens)
