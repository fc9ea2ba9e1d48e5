"""Keeps spans in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from obagent_otel import _delivery
from obagent_otel._spans import OpenSpan, Sink, SpanData
from obagent_otel.testing._tree import Module, assemble


class Capture:
    """What was recorded. `spans` is the wire, and the rest reads it back as modules."""

    def __init__(self) -> None:
        self.spans: list[SpanData] = []
        self._open: dict[str, OpenSpan] = {}

    @property
    def runs(self) -> list[Module]:
        """The root module of every finished run, in the order of starting."""
        return assemble(list(self.spans))

    @property
    def run(self) -> Module:
        """The root module of the only run."""
        runs = self.runs
        if len(runs) != 1:
            raise LookupError(f"{len(runs)} runs have finished, not one. Use .runs.")
        return runs[0]

    def open_spans(self) -> list[SpanData]:
        """The spans that are running, as a live page would show them."""
        return [span.snapshot() for span in list(self._open.values())]


class _MemorySink:
    def __init__(self, kept: Capture, onward: Sink | None) -> None:
        self._kept = kept
        self._onward = onward

    def opened(self, span: OpenSpan) -> None:
        self._kept._open[span.span_id] = span
        if self._onward is not None:
            self._onward.opened(span)

    def ended(self, span: SpanData) -> None:
        self._kept._open.pop(span.span_id, None)
        self._kept.spans.append(span)
        if self._onward is not None:
            self._onward.ended(span)

    def flush(self, timeout_s: float) -> bool:
        return self._onward is None or self._onward.flush(timeout_s)


@contextmanager
def capture(*, forward: bool = False) -> Iterator[Capture]:
    """Keeps the runs that open inside it, on any thread, in memory instead of sending them.

    With `forward=True` they also go to the configured endpoint, if there is one.
    """
    kept = Capture()
    with _delivery.use_sink(_MemorySink(kept, _delivery.active_sink() if forward else None)):
        yield kept
