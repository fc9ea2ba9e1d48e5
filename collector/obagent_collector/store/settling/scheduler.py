"""Decides when each trace is settled, and keeps one that cannot be from holding up the others.

Small traces are settled together, by whoever needs them first. Large ones take their turns apart.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from obagent_collector import metrics
from obagent_collector.log import warn_rate_limited
from obagent_collector.prices import Prices
from obagent_collector.projection.rows import Rows
from obagent_collector.projection.steps import Projector
from obagent_collector.spans import Span
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.errors import StoreError
from obagent_collector.store.settling.journal import DEAD_AFTER_S, Journal
from obagent_collector.store.settling.queue import NEVER, Backlog, Pending
from obagent_collector.store.settling.trace_stats import Census, take_census
from obagent_collector.store.settling.worker import Passes, Work
from obagent_collector.store.tables import unsettled_traces
from obagent_collector.store.tables.derived import current_generation, insert_all, write_rows
from obagent_collector.store.tables.spans import StaleReadError, as_kept, span_row
from obagent_collector.store.tables.traces import index_traces, known_traces, last_received
from obagent_collector.store.tables.unsettled_traces import Note

# Nothing can read an embedded store but this process, which catches up first.
_EMBEDDED_DELAY_S: Final = 30
_MAX_HELD_BYTES: Final = 16 * 2**20
_URGENT_BYTES: Final = 2**20
_LARGE_SPANS: Final = 1000
_LARGE_BYTES: Final = 16 * 2**20
# Up to here, adding up a trace's steps is quick enough for a read to wait for.
_QUICK_STEPS: Final = 20_000
# A large trace that may go on growing is left alone for so long, which bounds its share of a core.
_REST_S_A_SPAN: Final = 0.001
_MAX_REST_S: Final = 10
_REMEMBERED_S: Final = 600
_RETRY_S: Final = 1
_MAX_STALE_READS: Final = 8
# Two collectors can settle a trace at once, and a replica can lag. So each looks once more.
_LOOK_AGAIN_S: Final = 5


class Scheduler:
    def __init__(self, database: Database, prices: Prices) -> None:
        self._database = database
        self._prices = prices
        self._journal = Journal(database)
        self._passes = Passes(database, prices)
        self._small, self._large = Backlog(), Backlog()
        self._small_turn, self._large_turn = threading.RLock(), threading.RLock()
        # By large trace, when its rest ends.
        self._rests: dict[str, float] = {}
        self._next_pass_s = float("inf")
        self._next_recovery_s = 0.0
        self._has_recovered = False
        self._counted = self._journal.first_unfinished()

    def write(self, spans: Sequence[Span], received_ms: int) -> None:
        """A write that fails was never acknowledged. Its sender repeats it, to no harm."""
        if self._small.size_bytes > _MAX_HELD_BYTES:
            self._pass(lambda entry: bool(entry.size_bytes))
        projector = Projector(self._prices)
        with self._journal.write() as write_id:
            rows, entries = [], dict[str, Pending]()
            for span in map(as_kept, spans):
                projected = projector.project(span)
                rows.append(row := span_row(span, projected, received_ms))
                row["write_id"] = write_id
                if span.trace_id not in entries:
                    entries[span.trace_id] = Pending(span.trace_id, write_id, write_id, spans={})
                entries[span.trace_id].add(projected, row)
            self._database.insert("spans", rows, verbatim=True)
            self._small.put(entries.values())
        if self._database.is_shared:
            # The console is another process, which cannot catch up for this one.
            self.catch_up()
        else:
            self._pass_by(0 if any(map(self._is_urgent, entries.values())) else _EMBEDDED_DELAY_S)

    def catch_up(self) -> None:
        """Settles what was written so far, but for large traces that are loose or resting."""
        if self._small.is_any_due():
            self._pass(lambda entry: entry.is_due and entry.settled_as is None)

    def index_all(self) -> bool:
        """Tries to enter every trace written so far in `traces`. Returns whether all are there."""
        try:
            self._pass(lambda entry: bool(entry.extents))
        except StoreError:
            return False
        return self._has_recovered

    def settle_now(self) -> int:
        """Every waiting trace, due or not. Gives how many there were."""
        count = sum(entry.settled_as is None for entry in self._entries())
        self.end_rests()
        self._pass(lambda _: True)
        for _ in self._large.entries():
            self._settle_large(lambda _: True)
        self._advance()
        return count

    def settle_due(self) -> None:
        """To be called often. It costs nothing unless something is due."""
        if time.monotonic() >= self._next_recovery_s:
            self.recover()
        if time.monotonic() >= self._next_pass_s:
            self._pass(lambda entry: entry.is_due)
        self._advance()
        self._passes.loader.forget()

    def settle_next_large(self) -> bool:
        """Whether there was one."""
        return self._settle_large(lambda entry: entry.is_due)

    def end_rests(self) -> None:
        """For one who waits for all that was written so far."""
        self._rests.clear()
        for entry in self._small.entries():
            if entry.settled_as is None and not entry.stale_reads:
                entry.due_s = 0

    def count_due(self) -> int:
        return sum(entry.is_due and entry.settled_as is None for entry in self._entries())

    def rebuild(self, trace_ids: Sequence[str]) -> None:
        """Writes every derived row of these traces, whatever is stored."""
        with self._small_turn:
            self._small.put(Pending(trace_id, is_rebuilt=True) for trace_id in trace_ids)
            self._pass(lambda entry: entry.is_rebuilt)
        while self._settle_large(lambda entry: entry.is_rebuilt and entry.is_due):
            pass

    def recover(self) -> None:
        """Takes over the traces that dead collectors had not settled."""
        for dead in self._journal.orphaned():
            with self._journal.write(adopting=dead) as write_id:
                written = f"write_id BETWEEN {dead.first_unsettled} AND {dead.last_write}"
                index_traces(self._database, written)
                self._small.put(
                    Pending(
                        trace_id,
                        write_id,
                        heard_ms={"": received_ms},
                        is_rebuilt=True,
                        is_suspect=dead.recoveries > 0,
                    )
                    for trace_id, received_ms in last_received(self._database, written).items()
                )
            self.catch_up()
        self._has_recovered = True
        self._advance()
        unsettled_traces.count(self._database)
        interval_s = DEAD_AFTER_S / 2 if self._database.is_shared else float("inf")
        self._next_recovery_s = time.monotonic() + interval_s

    @contextmanager
    def settled(self) -> Iterator[None]:
        """Settles all that waits, and then keeps other threads from settling."""
        with self._large_turn, self._small_turn:
            self.settle_now()
            yield

    def close(self) -> None:
        """What it cannot finish at once is left to the next collector."""
        self.end_rests()
        self._pass(lambda entry: entry.settled_as is None)
        self._advance(is_last=True)

    def _entries(self) -> list[Pending]:
        return self._small.entries() + self._large.entries()

    def _is_urgent(self, entry: Pending) -> bool:
        """A read does not wait for a large trace, so much of one is not left until a read comes."""
        is_large = entry.trace_id in self._rests
        return entry.size_bytes > _URGENT_BYTES or (entry.is_awaited and is_large)

    def _pass_by(self, delay_s: float) -> None:
        self._next_pass_s = min(self._next_pass_s, time.monotonic() + delay_s)

    def _advance(self, is_last: bool = False) -> None:
        # In this order, which is the one that a write takes.
        first = self._journal.first_unfinished()
        first = min(first, min((entry.first_write for entry in self._entries()), default=NEVER))
        metrics.WRITES_SETTLED.inc(max(first - self._counted, 0))
        self._counted = max(first, self._counted)
        self._journal.advance(first, is_last)

    def _pass(self, is_wanted: Callable[[Pending], bool]) -> None:
        with self._small_turn:
            self._next_pass_s = float("inf")
            try:
                with self._taken(self._small, is_wanted) as entries:
                    if entries:
                        self._settle_small(entries)
            finally:
                self._next_pass_s = min(self._next_pass_s, self._small.first_due_s())

    @contextmanager
    def _taken(
        self, backlog: Backlog, is_wanted: Callable[[Pending], bool], limit: int | None = None
    ) -> Iterator[list[Pending]]:
        """An entry that is neither done nor put back by the end is tried again."""
        entries = backlog.take(is_wanted, limit)
        try:
            yield entries
        finally:
            backlog.retry(entries, _RETRY_S)

    def _settle_small(self, entries: list[Pending]) -> None:
        # Only now: a rebuild that began earlier may have passed these traces by, and one that
        # begins later will find them.
        generation = current_generation(self._database)
        known = known_traces(self._database, [entry.trace_id for entry in entries if entry.spans])
        held = {e: e.spans for e in entries if e.trace_id not in known and not e.is_rebuilt}
        failed = unsettled_traces.find_faults(
            entries, lambda some: self._write_placed(some, generation)
        )
        for entry, error in failed.items():
            note = Note(entry.trace_id, next(iter(entry.extents), "default")).because(error)
            unsettled_traces.write_notes(self._database, [note])
        self._small.done(failed)
        awake = []
        for entry in (entry for entry in entries if entry not in failed):
            rest_s = self._rests.get(entry.trace_id, 0) - time.monotonic()
            if rest_s > 0 and not (entry.is_awaited or entry.is_rebuilt):
                self._small.retry([entry], rest_s)
            else:
                awake.append(entry)
        works = []
        for entry, census in self._with_census(self._small, awake):
            spans = held.pop(entry, None)
            if spans and sum(checksum for checksum, _ in spans.values()) == census.checksum:
                works.append(Work(entry, census, [projected for _, projected in spans.values()]))
            elif not _takes_long(Work(entry, census)):
                works.append(Work(entry, census))
            else:
                self._large.put([entry.copy()])
                if entry.written and census.spans <= _QUICK_STEPS:
                    works.append(Work(entry, census, is_placing=False))
                else:
                    self._small.done([entry])
        self._settle(self._small, works, generation)

    def _write_placed(self, entries: list[Pending], generation: int) -> None:
        """What needs no other span. `traces` goes first, since the rest is found through it."""
        insert_all(self._database, "traces", [row for e in entries for row in e.trace_rows()])
        rows = Rows()
        for entry in entries:
            rows.extend(entry.rows)
        write_rows(self._database, rows, generation)
        for entry in entries:
            entry.let_go()

    def _settle_large(self, is_wanted: Callable[[Pending], bool]) -> bool:
        with self._large_turn, self._taken(self._large, is_wanted, limit=1) as entries:
            for entry, census in self._with_census(self._large, entries):
                self._settle(self._large, [Work(entry, census)], current_generation(self._database))
            return bool(entries)

    def _with_census(
        self, backlog: Backlog, entries: list[Pending]
    ) -> list[tuple[Pending, Census]]:
        """Those that there is work on, and that the store shows as far as we wrote them."""
        trace_ids = [entry.trace_id for entry in entries]
        counted, found = take_census(self._database, trace_ids, self._journal.writer), []
        for entry in entries:
            census = counted.get(entry.trace_id)
            is_behind = census is None or census.last_own_write < entry.last_write
            may_lag = self._database.is_shared and entry.last_write
            if is_behind and may_lag and self._may_retry(entry):
                backlog.retry([entry], _backoff_s(entry))
            elif census is None or _has_nothing_new(entry, census):
                backlog.done([entry])
            else:
                entry.has_all_changed |= entry.settled_as is not None
                found.append((entry, census))
        return found

    def _may_retry(self, entry: Pending) -> bool:
        entry.stale_reads += 1
        return entry.stale_reads <= _MAX_STALE_READS

    def _settle(self, backlog: Backlog, works: list[Work], generation: int) -> None:
        self._passes.settle(works, generation, is_risky=backlog is self._large)
        now = time.monotonic()
        for work in works:
            entry, census = work.entry, work.census
            if isinstance(work.error, StaleReadError) and self._may_retry(entry):
                if entry.stale_reads == _MAX_STALE_READS:
                    # Or those steps were deleted meanwhile.
                    entry.written, entry.has_all_changed = set(), True
                backlog.retry([entry], _backoff_s(entry))
                continue
            if isinstance(work.error, StaleReadError):
                warn_rate_limited(
                    "stale reads",
                    f"ClickHouse does not return the rows of trace {entry.trace_id}, so its run "
                    "may be incomplete. Unless it was deleted, run `obagent reproject`.",
                )
            if work.error or (_is_large(census) and (census.is_loose or work.has_open_run)):
                rest_s = max(census.spans, _LARGE_SPANS) * _REST_S_A_SPAN
                self._rests[entry.trace_id] = now + min(rest_s, _MAX_REST_S)
            else:
                self._rests.pop(entry.trace_id, None)
            if self._database.is_shared and work.is_placing and not work.error:
                again = Pending(
                    entry.trace_id, due_s=now + _LOOK_AGAIN_S, settled_as=census.checksum
                )
                self._small.put([again])
                self._pass_by(_LOOK_AGAIN_S)
            backlog.done([entry])
        for trace_id, end_s in list(self._rests.items()):
            if end_s < now - _REMEMBERED_S:
                self._rests.pop(trace_id, None)


def _is_large(census: Census) -> bool:
    return census.spans > _LARGE_SPANS or census.size_bytes > _LARGE_BYTES


def _has_nothing_new(entry: Pending, census: Census) -> bool:
    return entry.settled_as == census.checksum or (census.is_plain and not entry.is_rebuilt)


def _takes_long(work: Work) -> bool:
    is_slow_to_load = work.needs_spans and _is_large(work.census)
    return is_slow_to_load or work.census.spans > _QUICK_STEPS or work.entry.is_suspect


def _backoff_s(entry: Pending) -> float:
    return float(_RETRY_S * 2 ** (entry.stale_reads - 1))
