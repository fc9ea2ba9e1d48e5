"""What was deleted on request, so that its late spans stay out and a deletion can be finished."""

import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Final

from obagent_collector.projection.rows import Row
from obagent_collector.spans import Span
from obagent_collector.store.clickhouse.database import Database
from obagent_semconv import attributes as oa

# How soon a collector knows of another's deletions. Asking at each write would cost a query.
_REFRESH_S: Final = 10


def stated_run(span: Span) -> str:
    return str(span.attributes.get(oa.RUN_ID) or "").lower()


class Stage(IntEnum):
    REQUESTED = 0
    EXECUTED = 1
    CHECKED = 2
    REVOKED = 3


@dataclass(frozen=True, slots=True)
class Tombstone:
    """With no runs and no spans, it stands for the whole trace."""

    trace_id: str
    run_ids: frozenset[str] = frozenset()
    span_ids: frozenset[str] = frozenset()
    asked_us: int = field(default_factory=lambda: time.time_ns() // 1000)
    stage: Stage = Stage.REQUESTED

    @property
    def is_whole(self) -> bool:
        return not (self.run_ids or self.span_ids)

    def covers(self, span: Span) -> bool:
        if self.is_whole or span.span_id in self.span_ids:
            return True
        run_id = stated_run(span)
        return run_id in self.run_ids if run_id else span.parent_id in self.span_ids

    def after(self, earlier: "Tombstone | None") -> "Tombstone":
        """Merged with the trace's earlier tombstone, and newer than it whatever the clocks say."""
        if earlier is None:
            return self
        later = replace(self, asked_us=max(self.asked_us, earlier.asked_us + 1))
        if self.is_whole or earlier.is_whole:
            return later
        runs, spans = self.run_ids | earlier.run_ids, self.span_ids | earlier.span_ids
        return replace(later, run_ids=runs, span_ids=spans)


class Tombstones:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._known: dict[str, Tombstone] = {}
        self._state: list[Row] = []
        self._fresh_until_s = 0.0

    def late(self, spans: Sequence[Span]) -> list[Span]:
        """Those of the spans that belong to something deleted."""
        known = self._current()
        return [s for s in spans if s.trace_id in known and known[s.trace_id].covers(s)]

    def add(self, tombstones: Iterable[Tombstone]) -> list[Tombstone]:
        """Returns them as stored, merged with earlier ones."""
        known = self._current(at_once=True)
        merged = [each.after(known.get(each.trace_id)) for each in tombstones]
        self._write(merged)
        return merged

    def advance(self, tombstones: Iterable[Tombstone], stage: Stage) -> None:
        self._write([replace(each, stage=stage) for each in tombstones])

    def revoke(self, trace_ids: Collection[str]) -> None:
        known = self._current(at_once=True)
        revoked = (Tombstone(each).after(known[each]) for each in trace_ids if each in known)
        self.advance(revoked, Stage.REVOKED)

    def unchecked(self, older_than_s: float) -> list[Tombstone]:
        until_us = (time.time() - older_than_s) * 10**6
        known = self._current(at_once=True).values()
        return [each for each in known if each.stage < Stage.CHECKED and each.asked_us <= until_us]

    def _write(self, tombstones: Sequence[Tombstone]) -> None:
        rows = [
            {
                "trace_id": each.trace_id,
                "run_ids": sorted(each.run_ids),
                "span_ids": sorted(each.span_ids),
                "asked_us": each.asked_us,
                "stage": each.stage.value,
            }
            for each in tombstones
        ]
        if rows:
            self._database.insert("deletions", rows)
            self._current(at_once=True)

    def _current(self, at_once: bool = False) -> dict[str, Tombstone]:
        with self._lock:
            if at_once or time.monotonic() >= self._fresh_until_s:
                state = self._database.query("SELECT count(), sum(version) FROM deletions")
                if state != self._state:
                    self._known, self._state = self._read(), state
                self._fresh_until_s = time.monotonic() + _REFRESH_S
            return self._known

    def _read(self) -> dict[str, Tombstone]:
        rows = self._database.query(
            "SELECT trace_id, run_ids, span_ids, asked_us, stage FROM deletions FINAL "
            f"WHERE stage != {Stage.REVOKED}"
        )
        return {
            row["trace_id"]: Tombstone(
                row["trace_id"],
                frozenset(row["run_ids"]),
                frozenset(row["span_ids"]),
                row["asked_us"],
                Stage(row["stage"]),
            )
            for row in rows
        }
