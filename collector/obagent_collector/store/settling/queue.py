"""The traces that this collector has written to and not yet settled."""

import threading
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Final

from obagent_collector.projection.rows import Row, Rows
from obagent_collector.projection.steps import Projected
from obagent_collector.store.tables.steps import day_of
from obagent_collector.store.tables.traces import trace_row

# A clock may be this far ahead before a run counts as dated in the future.
CLOCK_SLACK_MS: Final = 10 * 60_000
NO_WRITE: Final = 2**64


@dataclass(slots=True, eq=False)
class PendingTrace:
    """What is still to do for one trace."""

    trace_id: str
    first_write: int = NO_WRITE
    last_write: int = 0
    due_s: float = 0
    stale_reads: int = 0
    # By project, its rows for `traces`. These and `rows` can be written without any other span.
    extents: dict[str, Row] = field(default_factory=dict)
    rows: Rows = field(default_factory=Rows)
    # Checksum and projection by span id. If they are the whole trace, settling need not read it.
    spans: dict[str, tuple[int, Projected]] | None = None
    size_bytes: int = 0
    # The ids of the steps written since the last summary, and of those steps' earlier callers.
    written: set[str] = field(default_factory=set)
    former_callers: set[str] = field(default_factory=set)
    # When each run last received a span. "" is for spans that name no run.
    heard_ms: dict[str, int] = field(default_factory=dict)
    # Something arrived that a person may be waiting for, such as a root.
    is_urgent: bool = False
    # Its rows may be missing, so write them all.
    is_rebuild: bool = False
    # It is not known which stored steps are new, so write every instance.
    has_all_changed: bool = False
    # A collector died more than once while this trace was unsettled.
    is_suspect: bool = False
    # For a recheck: it was settled with this checksum, so skip it unless that has changed.
    settled_checksum: int | None = None

    @property
    def is_due(self) -> bool:
        return self.due_s <= time.monotonic()

    def add(self, projected: Projected, row: Row) -> None:
        """`row` is the span's in `spans`."""
        self._extend(row)
        self.add_rows(projected)
        self.size_bytes += row["size_bytes"]
        if self.spans is not None:
            checksum = zlib.crc32(f"{row['span_id']}{row['start_ns']}{row['digest']}".encode())
            held = self.spans.setdefault(row["span_id"], (checksum, projected))
            if held[0] != checksum or projected.part_of:
                self.spans = None
        self.is_urgent |= projected.annotation is not None
        for step in projected.steps:
            run_id = step.row.get("run_id", "")
            self.heard_ms[run_id] = max(self.heard_ms.get(run_id, 0), row["received_ms"])
            if not projected.is_marker and ("is_root" in step.row or not row["parent_id"]):
                self.is_urgent = True

    def add_rows(self, projected: Projected) -> None:
        if projected.annotation:
            self.rows.annotations.append(projected.annotation)
        for step in projected.steps:
            if step.is_placed:
                self.rows.add(step)
                self.written.add(step.id)

    def copy(self) -> "PendingTrace":
        """Call it only after `drop_content`."""
        other = PendingTrace(self.trace_id, due_s=self.due_s)
        other.absorb(self)
        return other

    def absorb(self, other: "PendingTrace") -> None:
        self.first_write = min(self.first_write, other.first_write)
        self.last_write = max(self.last_write, other.last_write)
        self.due_s = min(self.due_s, other.due_s)
        self.stale_reads = max(self.stale_reads, other.stale_reads)
        for project, extent in other.extents.items():
            ours = self.extents.setdefault(project, extent)
            ours["days"] |= extent["days"]
            ours["first_start"] = min(ours["first_start"], extent["first_start"])
            for column in ("last_end_ns", "last_received_ms"):
                ours[column] = max(ours[column], extent[column])
        self.rows.extend(other.rows)
        if self.spans is not None and other.spans is not None:
            held = self.spans
            if any(held.setdefault(key, new)[0] != new[0] for key, new in other.spans.items()):
                self.spans = None
        else:
            self.spans = None
        self.size_bytes += other.size_bytes
        self.written |= other.written
        self.former_callers |= other.former_callers
        for run_id, heard_ms in other.heard_ms.items():
            self.heard_ms[run_id] = max(self.heard_ms.get(run_id, 0), heard_ms)
        self.is_urgent |= other.is_urgent
        self.is_rebuild |= other.is_rebuild
        self.has_all_changed |= other.has_all_changed
        self.is_suspect |= other.is_suspect
        self.settled_checksum = None

    def drop_content(self) -> None:
        """Frees the memory of what has been written to the store."""
        self.extents, self.rows, self.spans, self.size_bytes = {}, Rows(), None, 0

    def trace_rows(self) -> list[Row]:
        return [
            trace_row(self.trace_id, project, **extent) for project, extent in self.extents.items()
        ]

    def _extend(self, row: Row) -> None:
        start_ns, received_ms = row["start_ns"], row["received_ms"]
        extent = self.extents.get(row["project"])
        if extent is None:
            extent = {"days": set(), "first_start": start_ns, "last_end_ns": 0}
            self.extents[row["project"]] = extent
        extent["days"].update((day_of(start_ns), row["step_day"]))
        extent["first_start"] = min(extent["first_start"], start_ns)
        extent["last_end_ns"] = max(extent["last_end_ns"], start_ns, row["end_ns"])
        extent["last_received_ms"] = max(extent.get("last_received_ms", 0), received_ms)


class SettlingQueue:
    """A queue with one entry a trace. What is taken counts as unsettled until it is `done`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: dict[str, PendingTrace] = {}
        self._taken: set[PendingTrace] = set()
        self.size_bytes = 0

    def put(self, entries: Iterable[PendingTrace]) -> None:
        with self._lock:
            for entry in entries:
                self._taken.discard(entry)
                self.size_bytes += entry.size_bytes
                if self._waiting.setdefault(entry.trace_id, entry) is not entry:
                    self._waiting[entry.trace_id].absorb(entry)

    def take(
        self, is_wanted: Callable[[PendingTrace], bool], limit: int | None = None
    ) -> list[PendingTrace]:
        with self._lock:
            entries = [entry for entry in self._waiting.values() if is_wanted(entry)][:limit]
            for entry in entries:
                del self._waiting[entry.trace_id]
                self.size_bytes -= entry.size_bytes
            self._taken.update(entries)
            return entries

    def retry(self, entries: Iterable[PendingTrace], delay_s: float) -> None:
        """Puts back those of them that are still taken."""
        with self._lock:
            taken = [entry for entry in entries if entry in self._taken]
            for entry in taken:
                entry.due_s = time.monotonic() + delay_s
            self.put(taken)

    def done(self, entries: Iterable[PendingTrace]) -> None:
        with self._lock:
            self._taken.difference_update(entries)

    def entries(self) -> list[PendingTrace]:
        """Both those that wait and those that are taken."""
        with self._lock:
            return [*self._waiting.values(), *self._taken]

    def first_due_s(self) -> float:
        with self._lock:
            return min((entry.due_s for entry in self._waiting.values()), default=float("inf"))

    def is_any_due(self) -> bool:
        with self._lock:
            return bool(self._taken) or self.first_due_s() <= time.monotonic()
