"""Stores spans, and decides when each trace is settled so that none holds up the others.

Small traces are settled in batches, by whichever thread needs them first. Large ones have a queue
of their own, and are settled one at a time.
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
from obagent_collector.store.settling.failures import isolate_failures, with_reason
from obagent_collector.store.settling.journal import DEAD_AFTER_S, Journal
from obagent_collector.store.settling.queue import NO_WRITE, PendingTrace, SettlingQueue
from obagent_collector.store.settling.trace_stats import TraceStats, read_trace_stats
from obagent_collector.store.settling.worker import Worker, WorkItem
from obagent_collector.store.tables import unsettled_traces
from obagent_collector.store.tables.derived import current_generation, insert_all, write_rows
from obagent_collector.store.tables.spans import StaleRead, span_row, without_adopted_content
from obagent_collector.store.tables.traces import index_traces, known_traces, last_received
from obagent_collector.store.tables.unsettled_traces import Record

# Nothing can read an embedded store but this process, which catches up first.
_EMBEDDED_DELAY_S: Final = 30
_MAX_HELD_BYTES: Final = 16 * 2**20
_URGENT_BYTES: Final = 2**20
_LARGE_SPANS: Final = 1000
_LARGE_BYTES: Final = 16 * 2**20
# Up to here, adding up a trace's steps is quick enough for a read to wait for.
_QUICK_STEPS: Final = 20_000
# A large trace that may still grow waits this long between passes, which bounds its use of CPU.
_COOLDOWN_S_PER_SPAN: Final = 0.001
_MAX_COOLDOWN_S: Final = 10
_FORGET_LARGE_AFTER_S: Final = 600
_RETRY_S: Final = 1
_MAX_STALE_READS: Final = 8
# Two collectors can settle a trace at once, and a replica can lag. So each checks once more.
_RECHECK_AFTER_S: Final = 5


class Scheduler:
    def __init__(self, database: Database, prices: Prices) -> None:
        self._database = database
        self._prices = prices
        self._journal = Journal(database)
        self._worker = Worker(database, prices)
        self._small, self._large = SettlingQueue(), SettlingQueue()
        self._small_lock, self._large_lock = threading.RLock(), threading.RLock()
        # By large trace, when its cooldown ends.
        self._cooldowns: dict[str, float] = {}
        self._next_pass_s = float("inf")
        self._next_recovery_s = 0.0
        self._has_recovered = False
        self._counted = self._journal.first_unfinished()

    def write(self, spans: Sequence[Span], received_ms: int) -> None:
        """A write that fails was never acknowledged. Its sender repeats it, to no harm."""
        if self._small.size_bytes > _MAX_HELD_BYTES:
            self._run_pass(lambda entry: bool(entry.size_bytes))
        projector = Projector(self._prices)
        with self._journal.write() as write_id:
            rows, entries = [], dict[str, PendingTrace]()
            for span in map(without_adopted_content, spans):
                projected = projector.project(span)
                rows.append(row := span_row(span, projected, received_ms))
                row["write_id"] = write_id
                if span.trace_id not in entries:
                    entries[span.trace_id] = PendingTrace(
                        span.trace_id, write_id, write_id, spans={}
                    )
                entries[span.trace_id].add(projected, row)
            self._database.insert("spans", rows, verbatim=True)
            self._small.put(entries.values())
        if self._database.is_shared:
            # The console is another process, which cannot catch up for this one.
            self.catch_up()
        else:
            self._schedule_pass(
                0 if any(map(self._must_settle_now, entries.values())) else _EMBEDDED_DELAY_S
            )

    def catch_up(self) -> None:
        """Settles what was written so far, except large traces that are slow or cooling down."""
        if self._small.is_any_due():
            self._run_pass(lambda entry: entry.is_due and entry.settled_checksum is None)

    def index_all(self) -> bool:
        """Tries to enter every trace written so far in `traces`. Returns whether all are there."""
        try:
            self._run_pass(lambda entry: bool(entry.extents))
        except StoreError:
            return False
        return self._has_recovered

    def settle_all(self) -> int:
        """Settles every waiting trace, due or not. Returns how many there were."""
        count = sum(entry.settled_checksum is None for entry in self._entries())
        self.end_cooldowns()
        self._run_pass(lambda _: True)
        for _ in self._large.entries():
            self._settle_large(lambda _: True)
        self._advance()
        return count

    def settle_due(self) -> None:
        """To be called often. It costs nothing unless something is due."""
        if time.monotonic() >= self._next_recovery_s:
            self.recover()
        if time.monotonic() >= self._next_pass_s:
            self._run_pass(lambda entry: entry.is_due)
        self._advance()
        self._worker.loader.evict()

    def settle_next_large(self) -> bool:
        """Returns whether a large trace was due."""
        return self._settle_large(lambda entry: entry.is_due)

    def end_cooldowns(self) -> None:
        """For a caller who is waiting to see everything that was written so far."""
        self._cooldowns.clear()
        for entry in self._small.entries():
            if entry.settled_checksum is None and not entry.stale_reads:
                entry.due_s = 0

    def count_due(self) -> int:
        return sum(entry.is_due and entry.settled_checksum is None for entry in self._entries())

    def rebuild(self, trace_ids: Sequence[str]) -> None:
        """Writes every derived row of these traces, whatever is stored."""
        with self._small_lock:
            self._small.put(PendingTrace(trace_id, is_rebuild=True) for trace_id in trace_ids)
            self._run_pass(lambda entry: entry.is_rebuild)
        while self._settle_large(lambda entry: entry.is_rebuild and entry.is_due):
            pass

    def recover(self) -> None:
        """Takes over the traces that dead collectors had not settled."""
        for dead in self._journal.dead_writers():
            with self._journal.write(adopting=dead) as write_id:
                written = f"write_id BETWEEN {dead.first_unsettled} AND {dead.last_write}"
                index_traces(self._database, written)
                self._small.put(
                    PendingTrace(
                        trace_id,
                        write_id,
                        heard_ms={"": received_ms},
                        is_rebuild=True,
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
        with self._large_lock, self._small_lock:
            self.settle_all()
            yield

    def close(self) -> None:
        """What it cannot finish at once is left to the next collector."""
        self.end_cooldowns()
        self._run_pass(lambda entry: entry.settled_checksum is None)
        self._advance(is_last=True)

    def _entries(self) -> list[PendingTrace]:
        return self._small.entries() + self._large.entries()

    def _must_settle_now(self, entry: PendingTrace) -> bool:
        """Reads do not wait for large traces, so those cannot be left until a read comes."""
        is_large = entry.trace_id in self._cooldowns
        return entry.size_bytes > _URGENT_BYTES or (entry.is_urgent and is_large)

    def _schedule_pass(self, delay_s: float) -> None:
        self._next_pass_s = min(self._next_pass_s, time.monotonic() + delay_s)

    def _advance(self, is_last: bool = False) -> None:
        # Read in the order that a write passes through, so that none is missed in between.
        first = self._journal.first_unfinished()
        first = min(first, min((entry.first_write for entry in self._entries()), default=NO_WRITE))
        metrics.WRITES_SETTLED.inc(max(first - self._counted, 0))
        self._counted = max(first, self._counted)
        self._journal.advance(first, is_last)

    def _run_pass(self, is_wanted: Callable[[PendingTrace], bool]) -> None:
        with self._small_lock:
            self._next_pass_s = float("inf")
            try:
                with self._taken(self._small, is_wanted) as entries:
                    if entries:
                        self._settle_small(entries)
            finally:
                self._next_pass_s = min(self._next_pass_s, self._small.first_due_s())

    @contextmanager
    def _taken(
        self,
        queue: SettlingQueue,
        is_wanted: Callable[[PendingTrace], bool],
        limit: int | None = None,
    ) -> Iterator[list[PendingTrace]]:
        """An entry that is neither done nor put back by the end is tried again."""
        entries = queue.take(is_wanted, limit)
        try:
            yield entries
        finally:
            queue.retry(entries, _RETRY_S)

    def _settle_small(self, entries: list[PendingTrace]) -> None:
        # Read as late as possible: a rebuild that began earlier may have missed these traces, and
        # one that begins later will find them.
        generation = current_generation(self._database)
        known = known_traces(self._database, [entry.trace_id for entry in entries if entry.spans])
        held = {e: e.spans for e in entries if e.trace_id not in known and not e.is_rebuild}
        failed = isolate_failures(entries, lambda some: self._write_placed(some, generation))
        for entry, error in failed.items():
            record = Record(entry.trace_id, next(iter(entry.extents), "default"))
            unsettled_traces.write_records(self._database, [with_reason(record, error)])
        self._small.done(failed)
        ready = []
        for entry in (entry for entry in entries if entry not in failed):
            cooldown_s = self._cooldowns.get(entry.trace_id, 0) - time.monotonic()
            if cooldown_s > 0 and not (entry.is_urgent or entry.is_rebuild):
                self._small.retry([entry], cooldown_s)
            else:
                ready.append(entry)
        items = []
        for entry, stats in self._with_stats(self._small, ready):
            spans = held.pop(entry, None)
            if spans and sum(checksum for checksum, _ in spans.values()) == stats.checksum:
                items.append(WorkItem(entry, stats, [projected for _, projected in spans.values()]))
            elif not _is_slow(WorkItem(entry, stats)):
                items.append(WorkItem(entry, stats))
            else:
                self._large.put([entry.copy()])
                if entry.written and stats.spans <= _QUICK_STEPS:
                    items.append(WorkItem(entry, stats, is_placing=False))
                else:
                    self._small.done([entry])
        self._settle(self._small, items, generation)

    def _write_placed(self, entries: list[PendingTrace], generation: int) -> None:
        """Writes the rows that need no other span. `traces` goes first, as it indexes the rest."""
        insert_all(self._database, "traces", [row for e in entries for row in e.trace_rows()])
        rows = Rows()
        for entry in entries:
            rows.extend(entry.rows)
        write_rows(self._database, rows, generation)
        for entry in entries:
            entry.drop_content()

    def _settle_large(self, is_wanted: Callable[[PendingTrace], bool]) -> bool:
        with self._large_lock, self._taken(self._large, is_wanted, limit=1) as entries:
            for entry, stats in self._with_stats(self._large, entries):
                self._settle(
                    self._large, [WorkItem(entry, stats)], current_generation(self._database)
                )
            return bool(entries)

    def _with_stats(
        self, queue: SettlingQueue, entries: list[PendingTrace]
    ) -> list[tuple[PendingTrace, TraceStats]]:
        """The entries that need work. One whose last write is not visible yet is retried later."""
        trace_ids = [entry.trace_id for entry in entries]
        counted, found = read_trace_stats(self._database, trace_ids, self._journal.writer), []
        for entry in entries:
            stats = counted.get(entry.trace_id)
            is_behind = stats is None or stats.last_own_write < entry.last_write
            may_lag = self._database.is_shared and entry.last_write
            if is_behind and may_lag and self._may_retry(entry):
                queue.retry([entry], _backoff_s(entry))
            elif stats is None or _has_nothing_new(entry, stats):
                queue.done([entry])
            else:
                entry.has_all_changed |= entry.settled_checksum is not None
                found.append((entry, stats))
        return found

    def _may_retry(self, entry: PendingTrace) -> bool:
        entry.stale_reads += 1
        return entry.stale_reads <= _MAX_STALE_READS

    def _settle(self, queue: SettlingQueue, items: list[WorkItem], generation: int) -> None:
        self._worker.settle(items, generation, is_risky=queue is self._large)
        now = time.monotonic()
        for item in items:
            entry, stats = item.entry, item.stats
            if isinstance(item.error, StaleRead) and self._may_retry(entry):
                if entry.stale_reads == _MAX_STALE_READS:
                    # The last try does without those steps, which may have been deleted.
                    entry.written, entry.has_all_changed = set(), True
                queue.retry([entry], _backoff_s(entry))
                continue
            if isinstance(item.error, StaleRead):
                warn_rate_limited(
                    "stale reads",
                    f"ClickHouse does not return the rows of trace {entry.trace_id}, so its run "
                    "may be incomplete. Unless it was deleted, run `obagent reproject`.",
                )
            if item.error or (_is_large(stats) and (stats.needs_whole_trace or item.has_open_run)):
                cooldown_s = max(stats.spans, _LARGE_SPANS) * _COOLDOWN_S_PER_SPAN
                self._cooldowns[entry.trace_id] = now + min(cooldown_s, _MAX_COOLDOWN_S)
            else:
                self._cooldowns.pop(entry.trace_id, None)
            if self._database.is_shared and item.is_placing and not item.error:
                again = PendingTrace(
                    entry.trace_id, due_s=now + _RECHECK_AFTER_S, settled_checksum=stats.checksum
                )
                self._small.put([again])
                self._schedule_pass(_RECHECK_AFTER_S)
            queue.done([entry])
        for trace_id, end_s in list(self._cooldowns.items()):
            if end_s < now - _FORGET_LARGE_AFTER_S:
                self._cooldowns.pop(trace_id, None)


def _is_large(stats: TraceStats) -> bool:
    return stats.spans > _LARGE_SPANS or stats.size_bytes > _LARGE_BYTES


def _has_nothing_new(entry: PendingTrace, stats: TraceStats) -> bool:
    return entry.settled_checksum == stats.checksum or (stats.is_plain and not entry.is_rebuild)


def _is_slow(item: WorkItem) -> bool:
    is_slow_to_load = item.needs_spans and _is_large(item.stats)
    return is_slow_to_load or item.stats.spans > _QUICK_STEPS or item.entry.is_suspect


def _backoff_s(entry: PendingTrace) -> float:
    return float(_RETRY_S * 2 ** (entry.stale_reads - 1))
