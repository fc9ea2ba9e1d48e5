"""Settles a batch of traces: from their spans to their steps, and from those to their summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from obagent_collector.prices import Prices
from obagent_collector.projection.rows import Row, Rows
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projected, Projector
from obagent_collector.store.chunking import MAX_IDS
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.settling import step_diff
from obagent_collector.store.settling.failures import (
    MAX_ATTEMPTS,
    CannotSettle,
    RepeatedCrash,
    isolate_failures,
    with_reason,
)
from obagent_collector.store.settling.loading import Loader
from obagent_collector.store.settling.queue import PendingTrace
from obagent_collector.store.settling.summaries import (
    Summaries,
    read_narrow_steps,
    read_stored_runs,
)
from obagent_collector.store.settling.trace_stats import TraceStats
from obagent_collector.store.tables import unsettled_traces
from obagent_collector.store.tables.derived import write_rows
from obagent_collector.store.tables.spans import MAX_BATCH_BYTES, StaleRead, stream_traces
from obagent_collector.store.tables.steps import latest_versions
from obagent_collector.store.tables.unsettled_traces import Record

# Memory follows the number of spans, by a few kilobytes each.
MAX_UNPLACED_TRACE_SPANS: Final = 100_000
MAX_SPANS: Final = 200_000
_SPANS_PER_BATCH: Final = 20_000


@dataclass(slots=True, eq=False)
class WorkItem:
    entry: PendingTrace
    stats: TraceStats
    # All of the trace's spans, if it is new and they are still in memory.
    held: list[Projected] | None = None
    # False leaves its steps as they are, and only adds them up.
    is_placing: bool = True
    # The outcome.
    error: Exception | None = None
    has_open_run: bool = False

    @property
    def trace_id(self) -> str:
        return self.entry.trace_id

    @property
    def needs_spans(self) -> bool:
        return self.is_placing and (self.stats.needs_whole_trace or self.entry.is_rebuild)


class Worker:
    def __init__(self, database: Database, prices: Prices) -> None:
        self._database = database
        self._prices = prices
        self.loader = Loader(database, prices)

    def settle(self, items: list[WorkItem], generation: int, is_risky: bool = False) -> None:
        """Sets aside each trace that fails, unless it was a stale read, and clears the others.

        A risky attempt is recorded before it begins, so that one which kills the process is known.
        """
        database = self._database
        records = unsettled_traces.read_records(
            database, [item.trace_id for item in items if not item.held]
        )
        requested = {item for item in items if item.entry.is_rebuild}
        for item in items:
            record = records.get(item.trace_id) or Record(item.trace_id, item.stats.project)
            attempts = record.attempts_in(generation)
            item.error = _reason_to_skip(item, attempts)
            if item.is_placing and not item.error:
                item.entry.is_rebuild |= bool(record.reason or attempts)
                if is_risky and not self.loader.knows(item.trace_id):
                    # A suspect has had one attempt already, among other traces.
                    begun = max(attempts, item.entry.is_suspect) + 1
                    records[item.trace_id] = Record(
                        record.trace_id, record.project, "", begun, generation
                    )
                    unsettled_traces.write_records(database, [records[item.trace_id]])
        try:
            self._attempt([item for item in items if not item.error], generation)
        finally:
            unsettled_traces.write_records(
                database, list(_changed_records(items, records, generation))
            )
        for item in items:
            if item.error and item.needs_spans and not isinstance(item.error, StaleRead):
                self._write_placed_only(item, generation, is_rebuild=item in requested)

    def _write_placed_only(self, item: WorkItem, generation: int, is_rebuild: bool) -> None:
        """For a trace that is set aside: its placed spans still show, and are added up."""
        if isinstance(item.error, RepeatedCrash):
            return

        def write_placed(_: object) -> None:
            projector = Projector(self._prices)
            for spans in stream_traces(self._database, [item.trace_id]):
                alone = PendingTrace(item.trace_id)
                for span in spans:
                    alone.add_rows(projector.project(span))
                write_rows(self._database, alone.rows, generation)

        if is_rebuild:
            isolate_failures([item], write_placed)
        if item.stats.spans <= MAX_SPANS:
            self._attempt([WorkItem(item.entry, item.stats, is_placing=False)], generation)

    def _attempt(self, items: list[WorkItem], generation: int) -> None:
        for batch in _batches(items):
            failures = isolate_failures(batch, lambda some: self._settle(some, generation))
            for item, error in failures.items():
                item.error = error

    def _settle(self, items: list[WorkItem], generation: int) -> None:
        # Settling changes the spans in memory, so a second try must read the store.
        held = {item: item.held for item in items if item.held}
        for item in items:
            item.held = None
        changes = self._place([item for item in items if item.needs_spans], held, generation)
        unheld = [item.trace_id for item in items if item not in held]
        stored_steps = read_narrow_steps(self._database, unheld)
        stored_runs = read_stored_runs(self._database, unheld)
        summaries = Summaries()
        for item in items:
            written, stale_instances = changes.get(item, ([], []))
            steps = stored_steps[item.trace_id]
            if item in held:
                placed = [step.row for span in held[item] for step in span.steps if step.is_placed]
                steps = latest_versions(placed + written, generation)
            elif not item.entry.written.issubset(step["span_id"] for step in steps):
                raise StaleRead
            runs = summaries.add(
                item.entry, item.stats, steps, stored_runs[item.trace_id], stale_instances
            )
            item.has_open_run = any(run["status"] == "running" for run in runs)
        summaries.write(self._database)

    def _place(
        self, items: list[WorkItem], held: dict[WorkItem, list[Projected]], generation: int
    ) -> dict[WorkItem, tuple[list[Row], list[step_diff.StoredStep]]]:
        """Writes the steps. Returns those of traces in memory, and the instances to delete."""
        unheld = [item.trace_id for item in items if item not in held]
        loaded = self.loader.load(unheld) if unheld else {}
        stored = step_diff.read_stored(self._database, unheld)
        rows, found = Rows(), {}
        for item in items:
            entry = item.entry
            settled = SettledTrace(held.get(item) or loaded[item.trace_id].copies())
            changes = step_diff.changes(
                settled.rows(entry.is_rebuild), stored[item.trace_id], generation, entry.is_rebuild
            )
            rows.extend(changes.rows)
            entry.former_callers |= changes.former_callers
            found[item] = changes.rows.steps, changes.stale_instances
        step_diff.write_with_content(self._database, rows, generation)
        self.loader.keep(loaded)
        for item, (written, _) in found.items():
            item.entry.written.update(row["span_id"] for row in written)
            if item not in held:
                written.clear()
        return found


def _reason_to_skip(item: WorkItem, attempts: int) -> Exception | None:
    limit = (
        MAX_UNPLACED_TRACE_SPANS if item.needs_spans and item.stats.needs_whole_trace else MAX_SPANS
    )
    if item.stats.spans > limit:
        return CannotSettle(f"It has over {limit:,} spans.")
    return RepeatedCrash() if item.is_placing and attempts >= MAX_ATTEMPTS else None


def _changed_records(
    items: list[WorkItem], records: dict[str, Record], generation: int
) -> Iterator[Record]:
    """The records that differ from those that are stored."""
    for item in items:
        clear = Record(item.trace_id, item.stats.project, generation=generation)
        if item.error and not isinstance(item.error, StaleRead):
            if records.get(item.trace_id) != (record := with_reason(clear, item.error)):
                yield record
        elif item.is_placing and item.trace_id in records:
            yield clear


def _batches(items: Sequence[WorkItem]) -> Iterator[list[WorkItem]]:
    """Splits them so that each batch takes bounded memory."""
    batch: list[WorkItem] = []
    spans = size_bytes = 0
    for item in items:
        more_spans = 0 if item.held else item.stats.spans
        more_bytes = item.stats.size_bytes if item.needs_spans and not item.held else 0
        is_full = spans + more_spans > _SPANS_PER_BATCH or size_bytes + more_bytes > MAX_BATCH_BYTES
        if batch and (is_full or len(batch) == MAX_IDS):
            yield batch
            batch, spans, size_bytes = [], 0, 0
        batch.append(item)
        spans, size_bytes = spans + more_spans, size_bytes + more_bytes
    if batch:
        yield batch
