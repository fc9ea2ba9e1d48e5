"""Converts the spans of a host's own provider for export."""

import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import format_span_id, format_trace_id

from obagent_otel._core.redaction import redact_span
from obagent_otel._core.runtime import runtime
from obagent_otel._core.span_writers import SCOPE
from obagent_otel._integrations.otel.host_content import content_test_for
from obagent_otel._spans import SpanData, SpanEvent
from obagent_semconv import attributes as oa
from obagent_semconv import otel

_NO_SCOPE = InstrumentationScope("")
# Only a module, a model call or a tool call is drawn while it runs, so only those get markers.
_DRAWN_IF_PRESENT = (oa.MODULE_KEY, otel.OPERATION, "openinference.span.kind")


def span_data(span: ReadableSpan) -> SpanData:
    """With `capture_content` and the mask applied."""
    context, parent = span.context, span.parent
    assert context is not None
    data = SpanData(
        trace_id=format_trace_id(context.trace_id),
        span_id=format_span_id(context.span_id),
        parent_id=format_span_id(parent.span_id) if parent else "",
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        attributes=_attributes(span),
        resource=span.resource,
        scope=span.instrumentation_scope or _NO_SCOPE,
        kind=span.kind,
        status=span.status.status_code,
        status_message=span.status.description or "",
        events=[
            SpanEvent(event.name, event.timestamp, dict(event.attributes or {}))
            for event in span.events
        ],
        links=span.links,
        trace_state=context.trace_state.to_header() if context.trace_state else "",
        parent_is_remote=bool(parent and parent.is_remote),
        dropped=(span.dropped_attributes, span.dropped_events, span.dropped_links),
    )
    # Our own spans were redacted when they were recorded.
    if data.scope.name == SCOPE.name:
        return data
    return redact_span(data, runtime.config, content_test_for(data.scope.name))


def _attributes(span: ReadableSpan) -> dict[str, Any]:
    # The proxy's `copy` is one step, so it is safe while another thread sets an attribute.
    attributes: Any = span.attributes
    return dict(attributes.copy())


class OpenHostSpan:
    """Holds its span weakly: one that the host drops without ending must not stay open for ever."""

    def __init__(self, span: ReadableSpan, forget: Callable[[str], None]) -> None:
        assert span.context is not None
        self.span_id = span_id = format_span_id(span.context.span_id)
        self._span = weakref.ref(span, lambda _: forget(span_id))
        self._seen: tuple[str, dict[str, Any]] | None = None
        self._revision = -1

    @property
    def revision(self) -> int:
        """OTel does not report changes to a span, so this compares it with the last snapshot."""
        if (span := self._span()) is None:
            return -1
        attributes = _attributes(span)
        if any(name in attributes for name in _DRAWN_IF_PRESENT) and (
            self._seen != (span.name, attributes)
        ):
            self._seen = (span.name, attributes)
            self._revision += 1
        return self._revision

    def snapshot(self) -> SpanData:
        if (span := self._span()) is None:
            raise ReferenceError("the span was dropped")
        return span_data(span)
