"""One pass over some traces: from their spans to their steps, and from those to their summaries."""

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
from obagent_collector.store.settling.loading import Loader
from obagent_collector.store.settling.queue import Pending
from obagent_collector.store.settling.summaries import (
    Summaries,
    read_narrow_steps,
    read_stored_runs,
)
from obagent_collector.store.settling.trace_stats import Census
from obagent_collector.store.tables import unsettled_traces
from obagent_collector.store.tables.derived import write_rows
from obagent_collector.store.tables.spans import MAX_BATCH_BYTES, StaleReadError, stream_traces
from obagent_collector.store.tables.steps import standing
from obagent_collector.store.tables.unsettled_traces import CrashedError, Note, UnsettleableError

# Memory follows the number of spans, by a few kilobytes each.
MAX_LOOSE_SPANS: Final = 100_000
MAX_SPANS: Final = 200_000
_SPANS_A_GROUP: Final = 20_000


@dataclass(slots=True, eq=False)
class Work:
    entry: Pending
    census: Census
    # Its spans, if this is the first that is seen of the trace and they are all of it.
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
        return self.is_placing and (self.census.is_loose or self.entry.is_rebuilt)


class Passes:
    def __init__(self, database: Database, prices: Prices) -> None:
        self._database = database
        self._prices = prices
        self.loader = Loader(database, prices)

    def settle(self, works: list[Work], generation: int, is_risky: bool = False) -> None:
        """Sets aside each trace that fails, unless it was a stale read, and clears each that works.

        A risky attempt is noted first, so that one which takes the process with it is known of.
        """
        database = self._database
        notes = unsettled_traces.read_notes(
            database, [work.trace_id for work in works if not work.held]
        )
        requested = {work for work in works if work.entry.is_rebuilt}
        for work in works:
            note = notes.get(work.trace_id) or Note(work.trace_id, work.census.project)
            attempts = note.attempts_in(generation)
            work.error = _refusal(work, attempts)
            if work.is_placing and not work.error:
                work.entry.is_rebuilt |= bool(note.reason or attempts)
                if is_risky and not self.loader.knows(work.trace_id):
                    # A suspect has had one attempt already, among other traces.
                    begun = max(attempts, work.entry.is_suspect) + 1
                    notes[work.trace_id] = Note(note.trace_id, note.project, "", begun, generation)
                    unsettled_traces.write_notes(database, [notes[work.trace_id]])
        try:
            self._attempt([work for work in works if not work.error], generation)
        finally:
            unsettled_traces.write_notes(database, list(_outcomes(works, notes, generation)))
        for work in works:
            if work.error and work.needs_spans and not isinstance(work.error, StaleReadError):
                self._salvage(work, generation, is_rebuilt=work in requested)

    def _salvage(self, work: Work, generation: int, is_rebuilt: bool) -> None:
        """Spans that state their own place still show, and are added up."""
        if isinstance(work.error, CrashedError):
            return

        def write_placed(_: object) -> None:
            projector = Projector(self._prices)
            for spans in stream_traces(self._database, [work.trace_id]):
                alone = Pending(work.trace_id)
                for span in spans:
                    alone.add_rows(projector.project(span))
                write_rows(self._database, alone.rows, generation)

        if is_rebuilt:
            unsettled_traces.find_faults([work], write_placed)
        if work.census.spans <= MAX_SPANS:
            self._attempt([Work(work.entry, work.census, is_placing=False)], generation)

    def _attempt(self, works: list[Work], generation: int) -> None:
        for group in _groups(works):
            faults = unsettled_traces.find_faults(
                group, lambda some: self._settle(some, generation)
            )
            for work, error in faults.items():
                work.error = error

    def _settle(self, works: list[Work], generation: int) -> None:
        # Settling changes them, so a second try reads the store.
        held = {work: work.held for work in works if work.held}
        for work in works:
            work.held = None
        changes = self._place([work for work in works if work.needs_spans], held, generation)
        unheld = [work.trace_id for work in works if work not in held]
        stored_steps = read_narrow_steps(self._database, unheld)
        stored_runs = read_stored_runs(self._database, unheld)
        summaries = Summaries()
        for work in works:
            written, retired = changes.get(work, ([], []))
            steps = stored_steps[work.trace_id]
            if work in held:
                placed = [step.row for span in held[work] for step in span.steps if step.is_placed]
                steps = standing(placed + written, generation)
            elif not work.entry.written.issubset(step["span_id"] for step in steps):
                raise StaleReadError
            runs = summaries.add(
                work.entry, work.census, steps, stored_runs[work.trace_id], retired
            )
            work.has_open_run = any(run["status"] == "running" for run in runs)
        summaries.write(self._database)

    def _place(
        self, works: list[Work], held: dict[Work, list[Projected]], generation: int
    ) -> dict[Work, tuple[list[Row], list[step_diff.StoredStep]]]:
        """Gives the rows written from held spans, and the steps whose instances are retired."""
        unheld = [work.trace_id for work in works if work not in held]
        loaded = self.loader.load(unheld) if unheld else {}
        stored = step_diff.read_stored(self._database, unheld)
        rows, found = Rows(), {}
        for work in works:
            entry = work.entry
            settled = SettledTrace(held.get(work) or loaded[work.trace_id].copies())
            changes = step_diff.changes(
                settled.rows(entry.is_rebuilt), stored[work.trace_id], generation, entry.is_rebuilt
            )
            rows.extend(changes.rows)
            entry.former_callers |= changes.former_callers
            found[work] = changes.rows.steps, changes.retired
        step_diff.write_whole(self._database, rows, generation)
        self.loader.keep(loaded)
        for work, (written, _) in found.items():
            work.entry.written.update(row["span_id"] for row in written)
            if work not in held:
                written.clear()
        return found


def _refusal(work: Work, attempts: int) -> Exception | None:
    limit = MAX_LOOSE_SPANS if work.needs_spans and work.census.is_loose else MAX_SPANS
    if work.census.spans > limit:
        return UnsettleableError(f"It has over {limit:,} spans.")
    return CrashedError() if work.is_placing and attempts >= unsettled_traces.MAX_ATTEMPTS else None


def _outcomes(works: list[Work], notes: dict[str, Note], generation: int) -> Iterator[Note]:
    """The notes that differ from those that are stored."""
    for work in works:
        clear = Note(work.trace_id, work.census.project, generation=generation)
        if work.error and not isinstance(work.error, StaleReadError):
            if notes.get(work.trace_id) != (note := clear.because(work.error)):
                yield note
        elif work.is_placing and work.trace_id in notes:
            yield clear


def _groups(works: Sequence[Work]) -> Iterator[list[Work]]:
    """As many at a time as take modest memory."""
    group: list[Work] = []
    spans = size_bytes = 0
    for work in works:
        more_spans = 0 if work.held else work.census.spans
        more_bytes = work.census.size_bytes if work.needs_spans and not work.held else 0
        is_full = spans + more_spans > _SPANS_A_GROUP or size_bytes + more_bytes > MAX_BATCH_BYTES
        if group and (is_full or len(group) == MAX_IDS):
            yield group
            group, spans, size_bytes = [], 0, 0
        group.append(work)
        spans, size_bytes = spans + more_spans, size_bytes + more_bytes
    if group:
        yield group
