"""Encoded spans, and the ways to join, halve and shrink them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from obagent_otel._export.counters import counters
from obagent_otel._export.encoding import encode_request, encode_span
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import SpanData
from obagent_semconv import attributes as oa

# Below the Collector's default limits: 4 MiB a request over gRPC, and 20 MiB over HTTP.
_MAX_BATCH_BYTES = 2 << 20
_MAX_SPAN_BYTES = 16 << 20
# Ids, keys and titles are shorter than this, so cutting never breaks a span's identity.
_MIN_VALUE_BYTES = 256


class Batch(NamedTuple):
    """A serialized `ExportTraceServiceRequest`, and how many spans it holds."""

    body: bytes
    spans: int


class Limits(NamedTuple):
    batch_spans: int
    batch_bytes: int
    span_bytes: int

    @classmethod
    def of(cls, config: SdkConfig) -> "Limits":
        # A batch too large for the WAL would block all the others.
        share = config.wal_max_bytes // 4
        return cls(config.batch_size, min(_MAX_BATCH_BYTES, share), min(_MAX_SPAN_BYTES, share))

    def hold(self, spans: int, size_bytes: int) -> bool:
        return spans <= self.batch_spans and size_bytes <= self.batch_bytes


def join(batches: Iterable[Batch]) -> Batch:
    bodies, counts = zip(*batches, strict=True)
    return Batch(b"".join(bodies), sum(counts))


def make_batches(spans: Iterable[SpanData], limits: Limits) -> Iterator[Batch]:
    """The spans in order. One that cannot be encoded or made to fit is counted, and left out."""
    for _, group in groupby(spans, lambda span: (id(span.resource), id(span.scope))):
        held: list[bytes] = []
        size = 0
        for span in group:
            try:
                encoded = encode_span(span)
            except Exception as error:
                counters.count("dropped", 1, f"OTLP cannot hold it ({type(error).__name__}).")
                continue
            if held and not limits.hold(len(held) + 1, size + len(encoded)):
                yield from _finish_batch(span, held, limits)
                held, size = [], 0
            held.append(encoded)
            size += len(encoded)
        if held:
            yield from _finish_batch(span, held, limits)


def _finish_batch(like: SpanData, spans: list[bytes], limits: Limits) -> Iterator[Batch]:
    batch = Batch(encode_request(like.resource, like.scope, spans), len(spans))
    if len(spans[0]) <= limits.span_bytes:
        yield batch
        return
    why = f"a span may have {limits.span_bytes:,} bytes. Record large media by URL."
    if smaller := cut(batch, limits.span_bytes):
        counters.count("cut", 1, why)
        yield smaller
    else:
        counters.count("dropped", 1, why)


def halve(batch: Batch) -> tuple[Batch, Batch]:
    middle = batch.spans // 2
    return _slice(batch, 0, middle), _slice(batch, middle, batch.spans)


def _slice(batch: Batch, start: int, stop: int) -> Batch:
    request = ExportTraceServiceRequest.FromString(batch.body)
    kept = ExportTraceServiceRequest()
    seen = 0
    for resource_spans in request.resource_spans:
        for scope_spans in resource_spans.scope_spans:
            count = len(scope_spans.spans)
            del scope_spans.spans[max(stop - seen, 0) :]
            del scope_spans.spans[: max(start - seen, 0)]
            seen += count
        if any(scope_spans.spans for scope_spans in resource_spans.scope_spans):
            kept.resource_spans.append(resource_spans)
    return Batch(kept.SerializeToString(), stop - start)


def cut(batch: Batch, max_bytes: int) -> Batch | None:
    """A batch of one span with its longest values cut and marked, or None if that is not enough."""
    request = ExportTraceServiceRequest.FromString(batch.body)
    (span,) = request.resource_spans[0].scope_spans[0].spans
    value_bytes = max_bytes // 2
    while value_bytes >= _MIN_VALUE_BYTES:
        _cut_span(span, value_bytes)
        if request.ByteSize() <= max_bytes:
            return Batch(request.SerializeToString(), 1)
        value_bytes //= 2
    return None


def _cut_span(span: Span, value_bytes: int) -> None:
    pairs = [*span.attributes, *(pair for event in span.events for pair in event.attributes)]
    names = [pair.key for pair in pairs if pair.key != oa.CUT and _cut(pair.value, value_bytes)]
    if len(message := span.status.message.encode()) > value_bytes:
        span.status.message = _truncated(message, value_bytes)
    if not names:
        return
    mark = next((pair for pair in span.attributes if pair.key == oa.CUT), None)
    marked = (mark or span.attributes.add(key=oa.CUT)).value.array_value.values
    for name in sorted(set(names) - {value.string_value for value in marked}):
        marked.add(string_value=name)


def _cut(value: AnyValue, value_bytes: int) -> bool:
    if value.ByteSize() <= value_bytes:
        return False
    value.string_value = _truncated(value.string_value.encode(), value_bytes)
    return True


def _truncated(text: bytes, size: int) -> str:
    return text[: size - 32].decode(errors="ignore") + "… [cut]"
