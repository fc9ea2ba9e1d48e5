"""The ordered queue of batches: earlier processes' segments, then our own, then memory."""

import contextlib
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from obagent_otel._export.batches import Batch, Limits, join
from obagent_otel._export.counters import counters
from obagent_otel._export.segments import NewerFormat, Segment
from obagent_otel._export.wal import WAITING, Lease, Wal, leases

_MAX_MEMORY_BYTES = 32 << 20


@dataclass
class _OnDisk:
    segment: Segment
    offset: int = 0
    # Counts our own spans. It stays 0 for a segment that another process left.
    unsent: int = 0


class Outbox:
    """Used by one thread. Only one lease is out at a time, until it is acknowledged."""

    def __init__(self, wal: Wal, limits: Limits) -> None:
        self.wal = wal
        self.limits = limits
        self.lease: Lease | None = None
        # Running counts of our own spans, which leave in the order that they came.
        self.enqueued = 0
        self.acknowledged = 0
        self.disk_problem = ""
        self._inherited_paths: deque[Path] = deque()
        self._inherited: _OnDisk | None = None
        self._on_disk: deque[_OnDisk] = deque()
        # Each batch with the time by which it must be delivered or on disk.
        self._in_memory: deque[tuple[Batch, float]] = deque()
        self._memory_bytes = 0

    @property
    def spans_in_memory(self) -> int:
        return sum(batch.spans for batch, _ in self._in_memory)

    @property
    def spill_at(self) -> float | None:
        return self._in_memory[0][1] if self._in_memory else None

    @property
    def has_inherited(self) -> bool:
        return bool(self._inherited or self._inherited_paths)

    def add(self, batch: Batch, spill_at: float) -> None:
        """With no room in memory or on disk, it is the new batch that is dropped."""
        if self._memory_bytes + len(batch.body) > _MAX_MEMORY_BYTES:
            self.spill()
        if self._memory_bytes + len(batch.body) > _MAX_MEMORY_BYTES:
            why = f"they cannot be sent, and {self.disk_problem}. Run `obagent doctor`."
            counters.count("dropped", batch.spans, why)
            return
        self._in_memory.append((batch, spill_at))
        self._memory_bytes += len(batch.body)
        self.enqueued += batch.spans

    def spill(self) -> None:
        """Moves memory to disk as far as it can. `disk_problem` says why the rest stayed."""
        self.disk_problem = ""
        while self._in_memory:
            batch = self._in_memory[0][0]
            latest = self._on_disk[-1].segment if self._on_disk else None
            try:
                segment, record = self.wal.write(batch, latest)
            except OSError as error:
                self.disk_problem = self.wal.describe(error)
                return
            if segment is not latest:
                self._on_disk.append(_OnDisk(segment))
            self._on_disk[-1].unsent += batch.spans
            self._pop_memory()
            if self.lease and self.lease.segment is None:
                self.lease.segment, self.lease.records = segment, [record]

    def scan_for_inherited(self) -> None:
        held = {each.segment.path for each in (*self._on_disk, self._inherited) if each}
        self._inherited_paths = deque(path for path in self.wal.paths(WAITING) if path not in held)
        if self._inherited_paths:
            self.wal.remove_empty_files()

    def take(self) -> Lease | None:
        self.lease = self._take_from_disk() or self._take_from_memory()
        return self.lease

    def acknowledge(self) -> None:
        """The lease was delivered or set aside."""
        lease, self.lease = self.lease, None
        assert lease is not None
        if lease.segment is None:
            self.acknowledged += self._pop_memory().spans
            return
        lease.mark_sent()
        source = self._inherited or self._on_disk[0]
        source.offset = lease.records[-1].end
        if source is not self._inherited:
            source.unsent -= lease.batch.spans
            self.acknowledged += lease.batch.spans

    def close(self) -> None:
        """Releases the segments on disk for another process to send."""
        for each in (*self._on_disk, self._inherited):
            if each:
                each.segment.close()

    def _take_from_disk(self) -> Lease | None:
        while source := self._claim_inherited() or (self._on_disk[0] if self._on_disk else None):
            try:
                if lease := next(leases(source.segment, source.offset, self.limits), None):
                    return lease
                source.segment.delete()
            except OSError as error:
                counters.warn("unreadable", f"{source.segment.path} is left as it is: {error}.")
                source.segment.close()
            if source is self._inherited:
                self._inherited = None
            else:
                self.acknowledged += self._on_disk.popleft().unsent
        return None

    def _claim_inherited(self) -> _OnDisk | None:
        while self._inherited_paths and not self._inherited:
            # `obagent doctor` reports a segment that is not ours to read.
            with contextlib.suppress(OSError, NewerFormat):
                segment = Segment.claim(self._inherited_paths.popleft())
                self._inherited = _OnDisk(segment) if segment else None
        return self._inherited

    def _take_from_memory(self) -> Lease | None:
        if not self._in_memory:
            return None
        first, spill_at = self._in_memory.popleft()
        batches, spans, size = [first], first.spans, len(first.body)
        while self._in_memory:
            following = self._in_memory[0][0]
            spans, size = spans + following.spans, size + len(following.body)
            if not self.limits.hold(spans, size):
                break
            batches.append(self._in_memory.popleft()[0])
        batch = join(batches)
        self._in_memory.appendleft((batch, spill_at))
        return Lease(batch, None, [])

    def _pop_memory(self) -> Batch:
        batch, _ = self._in_memory.popleft()
        self._memory_bytes -= len(batch.body)
        return batch
