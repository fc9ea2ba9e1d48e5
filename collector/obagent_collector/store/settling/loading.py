"""Loads and projects the spans of whole traces, in bounded memory.

A trace that is growing is cached, so that the next pass reads only what is new.
"""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final

from obagent_collector.prices import Prices
from obagent_collector.projection.lazy_content import content_chars, without_large_values
from obagent_collector.projection.rows import Row, Step
from obagent_collector.projection.steps import Projected, Projector
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.settling.failures import CannotSettle
from obagent_collector.store.tables.spans import (
    IN_TRACES,
    MAX_BATCH_BYTES,
    SpanRef,
    StaleRead,
    batches,
    list_spans,
    read_spans,
)

# A larger trace divides this among its spans, and leaves the rest of their content in the store.
TRACE_BYTES: Final = 32 * 2**20
_MIN_CHARS: Final = 100
# For what cannot be left in the store, such as names, and what settling copies into rows.
_MAX_HELD_CHARS: Final = 256 * 2**20
_CACHE_BYTES: Final = 48 * 2**20
_CACHE_S: Final = 120
# Settling goes through a trace in order of start, so the neighbours of a span are fetched with it.
_SPANS_PER_FETCH: Final = 100

# A span together with its log records.
SpanGroup = tuple[SpanRef, ...]


@dataclass(eq=False)
class LoadedTrace:
    database: Database
    prices: Prices
    groups: dict[SpanGroup, list[Projected]] = field(default_factory=dict)
    size_bytes: int = 0
    used_s: float = 0
    _structures: dict[str, Row] = field(default_factory=dict)
    _held_chars: int = 0
    _order: list[SpanGroup] = field(default_factory=list)
    _positions: dict[SpanGroup, int] = field(default_factory=dict)
    _fetched: dict[SpanGroup, list[Projected]] = field(default_factory=dict)
    _fetched_bytes: int = 0
    _copies: list[Projected] = field(default_factory=list)

    @property
    def span_ids(self) -> list[str]:
        """In the order of `copies`."""
        return [span.span_id for group in self._order for span in group]

    def expect(self, groups: list[SpanGroup]) -> list[SpanGroup]:
        """Takes the trace's spans as they are now, and returns the groups that are not loaded."""
        self._order, self._positions = groups, {}
        self.groups = {group: self.groups[group] for group in groups if group in self.groups}
        return [group for group in groups if group not in self.groups]

    def add(self, group: SpanGroup, projected: list[Projected], max_bytes: int) -> None:
        size_bytes = sum(span.size_bytes for span in group)
        for place, span in enumerate(projected):
            for index, step in enumerate(span.steps):
                if step.structure:
                    key = step.structure["structure_id"]
                    if self._structures.setdefault(key, step.structure) is step.structure:
                        self._held_chars += _row_chars([step.structure])
                    step.structure = self._structures[key]
                if size_bytes > max_bytes:
                    whole = partial(self._whole, group, place, index)
                    label = f"{step.id}.{sum(each.digest for each in group)}.{size_bytes}"
                    max_chars = max(max_bytes // 4, _MIN_CHARS)
                    span.steps[index] = step = without_large_values(step, max_chars, whole, label)
                    self._held_chars += _row_chars([step.row])
            self._held_chars += _row_chars([span.annotation or {}])
        _check_memory_limit(self._held_chars)
        self.groups[group] = projected
        self.size_bytes += min(size_bytes, max_bytes)

    def copies(self) -> list[Projected]:
        """Copies of the projected spans, which settling may change."""
        self._copies = [
            replace(span, steps=[replace(step, row=dict(step.row)) for step in span.steps])
            for group in self._order
            for span in self.groups[group]
        ]
        return self._copies

    def release(self) -> None:
        """Frees what one pass fetched and copied."""
        self._copies, self._fetched, self._fetched_bytes = [], {}, 0

    def _whole(self, group: SpanGroup, place: int, index: int) -> Step:
        if group not in self._fetched:
            self._fetch_around(group)
        return self._fetched[group][place].steps[index]

    def _fetch_around(self, group: SpanGroup) -> None:
        self._positions = self._positions or {each: place for place, each in enumerate(self._order)}
        start = self._positions[group] // _SPANS_PER_FETCH * _SPANS_PER_FETCH
        near = self._order[start : start + _SPANS_PER_FETCH]
        batch = next(batch for batch in batches(near) if group[0] in batch)
        if self._fetched_bytes > 2 * MAX_BATCH_BYTES:
            self._fetched, self._fetched_bytes = {}, 0
            rows = (step.row for span in self._copies for step in span.steps)
            _check_memory_limit(_row_chars(rows))
        self._fetched |= project_groups(self.database, self.prices, batch)
        self._fetched_bytes += sum(span.size_bytes for span in batch)


class Loader:
    """Only one thread at a time may load a given trace."""

    def __init__(self, database: Database, prices: Prices) -> None:
        self._database = database
        self._prices = prices
        self._cache: OrderedDict[str, LoadedTrace] = OrderedDict()
        self._lock = threading.Lock()

    def knows(self, trace_id: str) -> bool:
        return trace_id in self._cache

    def load(self, trace_ids: Sequence[str]) -> dict[str, LoadedTrace]:
        """Takes one large trace, or as many small ones as fit a batch."""
        listed = list_spans(self._database, IN_TRACES, {"trace_ids": list(trace_ids)})
        by_trace: dict[str, list[SpanGroup]] = {trace_id: [] for trace_id in trace_ids}
        for group in span_groups(listed):
            by_trace[group[0].trace_id].append(group)
        loaded, lacking, max_bytes = {}, [], {}
        for trace_id, groups in by_trace.items():
            if not groups:
                raise StaleRead
            with self._lock:
                trace = self._cache.pop(trace_id, None)
            # Its earlier spans were given a share of a much shorter trace.
            if trace is None or trace.size_bytes > 1.5 * TRACE_BYTES:
                trace = LoadedTrace(self._database, self._prices)
            loaded[trace_id] = trace
            lacking += trace.expect(groups)
            size_bytes = sum(span.size_bytes for group in groups for span in group)
            max_bytes[trace_id] = TRACE_BYTES // (len(groups) if size_bytes > TRACE_BYTES else 1)
        for batch in batches(lacking):
            for group, projected in project_groups(self._database, self._prices, batch).items():
                loaded[group[0].trace_id].add(group, projected, max_bytes[group[0].trace_id])
        return loaded

    def keep(self, traces: dict[str, LoadedTrace]) -> None:
        for trace in traces.values():
            trace.release()
            trace.used_s = time.monotonic()
        with self._lock:
            self._cache |= traces
        self.evict()

    def evict(self) -> None:
        """Evicts the traces that are too old, or past the cache's size."""
        with self._lock:
            size_bytes = sum(trace.size_bytes for trace in self._cache.values())
            for trace_id, trace in list(self._cache.items()):
                if size_bytes <= _CACHE_BYTES and time.monotonic() - trace.used_s < _CACHE_S:
                    break
                size_bytes -= trace.size_bytes
                del self._cache[trace_id]


def span_groups(listed: Iterable[SpanRef]) -> list[SpanGroup]:
    groups: dict[tuple[str, str], list[SpanRef]] = defaultdict(list)
    for span in listed:
        groups[span.trace_id, span.part_of].append(span)
    return list(map(tuple, groups.values()))


def project_groups(
    database: Database, prices: Prices, batch: list[SpanRef]
) -> dict[SpanGroup, list[Projected]]:
    spans = read_spans(database, batch)
    if len(spans) < len(batch):
        raise StaleRead
    projector = Projector(prices)
    return {
        group: projector.project_together([spans[each] for each in group])
        for group in span_groups(batch)
    }


def _row_chars(rows: Iterable[Row]) -> int:
    return sum(content_chars(value) for row in rows for value in row.values())


def _check_memory_limit(chars: int) -> None:
    if chars > _MAX_HELD_CHARS:
        raise CannotSettle(
            f"Settling it would hold over {_MAX_HELD_CHARS // 2**20} MiB of its text at once."
        )
