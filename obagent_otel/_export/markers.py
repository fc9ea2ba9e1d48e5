"""Markers: placeholder spans for those still open, so that a run can be watched live."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from obagent_otel._guard import guard
from obagent_otel._spans import OpenSpan, SpanData
from obagent_semconv import attributes as oa

HEARTBEAT_S = 15

# Any backend would add a marker's tokens to those of the finished span.
_USAGE_PREFIXES = ("gen_ai.usage.", "obagent.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")


@dataclass(slots=True)
class _LastMarker:
    revision: int
    run: str
    markers: int
    at: float


class Markers:
    """Tracks the last marker of each open span. Used by one thread."""

    def __init__(self) -> None:
        self._last: dict[str, _LastMarker] = {}

    def due(self, open_spans: Iterable[OpenSpan], *, heartbeats: bool) -> list[SpanData]:
        """A marker for each span that is new or changed, and for the oldest of each quiet run."""
        now = time.monotonic()
        markers = []
        earlier, self._last = self._last, {}
        runs = set()
        for span in open_spans:
            # A weakly held span may be garbage collected at any moment.
            with guard, suppress(ReferenceError):
                # Read before the snapshot, so that a change in between is shown next time.
                revision = span.revision
                if revision < 0:
                    continue
                last = earlier.get(span.span_id)
                if (
                    last is None
                    or last.revision != revision
                    or (heartbeats and last.run not in runs and now - last.at >= HEARTBEAT_S)
                ):
                    data = span.snapshot()
                    run = str(data.attributes.get(oa.RUN_ID, data.trace_id))
                    last = _LastMarker(revision, run, last.markers + 1 if last else 1, now)
                    markers.append(_marker(data, last.markers))
                self._last[span.span_id] = last
                runs.add(last.run)
        return markers


def _marker(span: SpanData, revision: int) -> SpanData:
    attributes = {
        name: value
        for name, value in span.attributes.items()
        if not name.startswith(_USAGE_PREFIXES)
    }
    attributes[oa.PENDING] = True
    attributes[oa.PENDING_START_NS] = span.start_ns
    attributes[oa.PENDING_REVISION] = revision
    if span.parent_id:
        attributes[oa.PENDING_PARENT_ID] = span.parent_id
    now_ns = max(time.time_ns(), span.start_ns)
    return SpanData(
        trace_id=span.trace_id,
        # Not `random`: a host may seed it, and must find its sequence undisturbed.
        span_id=os.urandom(8).hex(),
        parent_id=span.span_id,
        name=span.name,
        start_ns=now_ns,
        end_ns=now_ns,
        attributes=attributes,
        resource=span.resource,
        scope=span.scope,
        kind=span.kind,
        trace_state=span.trace_state,
    )
