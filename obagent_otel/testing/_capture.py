"""Keeps spans in memory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from obagent_otel._core.runs import page_url
from obagent_otel._core.runtime import runtime
from obagent_otel._settings.table import LOCAL_SERVER
from obagent_otel._spans import OpenSpan, Sink, SpanData
from obagent_otel.testing._tree import Module, assemble


class Capture:
    """What was recorded. `spans` has the raw spans, and the rest reads them as modules."""

    def __init__(self, sink: "_MemorySink") -> None:
        self._sink = sink
        self.spans = sink.spans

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
        snapshots = []
        for span in list(self._sink.open.values()):
            with suppress(ReferenceError):
                snapshots.append(span.snapshot())
        return snapshots

    def report(self, timeout_s: float = 5) -> str:
        """Each run's outline, and where to see it. It waits for forwarded spans to be delivered."""
        is_forwarded = self._sink.onward is not None
        if is_forwarded and self._sink.flush(timeout_s):
            pages = (f"{r.outline()}\nOpen {page_url(runtime.config, r.run_id)}" for r in self.runs)
            return "\n\n".join(pages)
        advice = (
            "Not delivered yet. Is `obagent serve` running? `obagent doctor` says what is wrong."
            if is_forwarded
            else "Not sent anywhere. To see it in the console, start `obagent serve` and set "
            f"OBAGENT_ENDPOINT={LOCAL_SERVER}."
        )
        return "\n\n".join([*(run.outline() for run in self.runs), advice])


class _MemorySink:
    def __init__(self, onward: Sink | None) -> None:
        self.spans: list[SpanData] = []
        self.open: dict[str, OpenSpan] = {}
        self.onward = onward

    def opened(self, span: OpenSpan) -> None:
        self.open[span.span_id] = span
        if self.onward is not None:
            self.onward.opened(span)

    def ended(self, span: SpanData) -> None:
        self.open.pop(span.span_id, None)
        self.spans.append(span)
        if self.onward is not None:
            self.onward.ended(span)

    def flush(self, timeout_s: float) -> bool:
        return self.onward is None or self.onward.flush(timeout_s)


@contextmanager
def capture(*, forward: bool = False) -> Iterator[Capture]:
    """Keeps the runs that open inside it, on any thread, in memory instead of sending them.

    With `forward=True` they also go to the configured endpoint, if there is one.
    """
    sink = _MemorySink(runtime.sink() if forward else None)
    with runtime.use_sink(sink):
        yield Capture(sink)
