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
NEVER: Final = 2**64


@dataclass(slots=True, eq=False)
class Pending:
    """What is still to do for one trace."""

    trace_id: str
    first_write: int = NEVER
    last_write: int = 0
    due_s: float = 0
    stale_reads: int = 0
    # By project, its rows for `traces`. With `rows`, all that needs no other span.
    extents: dict[str, Row] = field(default_factory=dict)
    rows: Rows = field(default_factory=Rows)
    # By span id, to settle from if they turn out to be the whole trace.
    spans: dict[str, tuple[int, Projected]] | None = None
    size_bytes: int = 0
    # The ids of the steps written since the last summary, and of those that called them before.
    written: set[str] = field(default_factory=set)
    former_callers: set[str] = field(default_factory=set)
    # When each run was last heard of. Under "", by a span that named no run.
    heard_ms: dict[str, int] = field(default_factory=dict)
    # Something arrived that a person may be waiting for, such as a root.
    is_awaited: bool = False
    # Its rows may be missing, so write them all.
    is_rebuilt: bool = False
    # The steps are stored, but which of them are new is not known.
    has_all_changed: bool = False
    # A collector died more than once with this trace in hand.
    is_suspect: bool = False
    # It was settled with this checksum, and need only be again if that has changed.
    settled_as: int | None = None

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
        self.is_awaited |= projected.annotation is not None
        for step in projected.steps:
            run_id = step.row.get("run_id", "")
            self.heard_ms[run_id] = max(self.heard_ms.get(run_id, 0), row["received_ms"])
            if not projected.is_marker and ("is_root" in step.row or not row["parent_id"]):
                self.is_awaited = True

    def add_rows(self, projected: Projected) -> None:
        if projected.annotation:
            self.rows.annotations.append(projected.annotation)
        for step in projected.steps:
            if step.is_placed:
                self.rows.add(step)
                self.written.add(step.id)

    def copy(self) -> "Pending":
        """Of one that holds no content."""
        other = Pending(self.trace_id, due_s=self.due_s)
        other.absorb(self)
        return other

    def absorb(self, other: "Pending") -> None:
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
        self.is_awaited |= other.is_awaited
        self.is_rebuilt |= other.is_rebuilt
        self.has_all_changed |= other.has_all_changed
        self.is_suspect |= other.is_suspect
        self.settled_as = None

    def let_go(self) -> None:
        """Forgets the content, which is in the store."""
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


class Backlog:
    """A queue with one entry a trace. What is taken counts as unsettled until it is `done`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: dict[str, Pending] = {}
        self._taken: set[Pending] = set()
        self.size_bytes = 0

    def put(self, entries: Iterable[Pending]) -> None:
        with self._lock:
            for entry in entries:
                self._taken.discard(entry)
                self.size_bytes += entry.size_bytes
                if self._waiting.setdefault(entry.trace_id, entry) is not entry:
                    self._waiting[entry.trace_id].absorb(entry)

    def take(self, is_wanted: Callable[[Pending], bool], limit: int | None = None) -> list[Pending]:
        with self._lock:
            entries = [entry for entry in self._waiting.values() if is_wanted(entry)][:limit]
            for entry in entries:
                del self._waiting[entry.trace_id]
                self.size_bytes -= entry.size_bytes
            self._taken.update(entries)
            return entries

    def retry(self, entries: Iterable[Pending], delay_s: float) -> None:
        """Puts back those of them that are still taken."""
        with self._lock:
            taken = [entry for entry in entries if entry in self._taken]
            for entry in taken:
                entry.due_s = time.monotonic() + delay_s
            self.put(taken)

    def done(self, entries: Iterable[Pending]) -> None:
        with self._lock:
            self._taken.difference_update(entries)

    def entries(self) -> list[Pending]:
        """Both those that wait and those that are taken."""
        with self._lock:
            return [*self._waiting.values(), *self._taken]

    def first_due_s(self) -> float:
        with self._lock:
            return min((entry.due_s for entry in self._waiting.values()), default=float("inf"))

    def is_any_due(self) -> bool:
        with self._lock:
            return bool(self._taken) or self.first_due_s() <= time.monotonic()
