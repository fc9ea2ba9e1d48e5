"""Gives settling the projected spans of whole traces, in bounded memory.

Those of a trace that grows are kept, so that the next pass reads only what is new.
"""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final

from obagent_collector.prices import Prices
from obagent_collector.projection.lazy_content import content_chars, narrowed
from obagent_collector.projection.rows import Row, Step
from obagent_collector.projection.steps import Projected, Projector
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.spans import (
    IN_TRACES,
    MAX_BATCH_BYTES,
    Listed,
    StaleReadError,
    batches,
    list_spans,
    read_spans,
)
from obagent_collector.store.tables.unsettled_traces import UnsettleableError

# A larger trace shares this out among its spans, and leaves the rest of their content in the store.
TRACE_BYTES: Final = 32 * 2**20
_LEAST_CHARS: Final = 100
# What narrowing cannot take out, such as names, and what settling copies into rows.
_MAX_HELD_CHARS: Final = 256 * 2**20
_KEPT_BYTES: Final = 48 * 2**20
_KEPT_S: Final = 120
# Settling goes through a trace in order of start, so the neighbours of a span are fetched with it.
_SPANS_A_FETCH: Final = 100

# A span with those that are part of it.
Unit = tuple[Listed, ...]


@dataclass(eq=False)
class LoadedTrace:
    database: Database
    prices: Prices
    units: dict[Unit, list[Projected]] = field(default_factory=dict)
    size_bytes: int = 0
    used_s: float = 0
    _structures: dict[str, Row] = field(default_factory=dict)
    _held_chars: int = 0
    _order: list[Unit] = field(default_factory=list)
    _places: dict[Unit, int] = field(default_factory=dict)
    _fetched: dict[Unit, list[Projected]] = field(default_factory=dict)
    _fetched_bytes: int = 0
    _copies: list[Projected] = field(default_factory=list)

    @property
    def span_ids(self) -> list[str]:
        """In the order of `copies`."""
        return [span.span_id for unit in self._order for span in unit]

    def expect(self, units: list[Unit]) -> list[Unit]:
        """Takes the trace's spans as they are now, and gives those that it lacks."""
        self._order, self._places = units, {}
        self.units = {unit: self.units[unit] for unit in units if unit in self.units}
        return [unit for unit in units if unit not in self.units]

    def add(self, unit: Unit, projected: list[Projected], max_bytes: int) -> None:
        size_bytes = sum(span.size_bytes for span in unit)
        for place, span in enumerate(projected):
            for index, step in enumerate(span.steps):
                if step.structure:
                    key = step.structure["structure_id"]
                    if self._structures.setdefault(key, step.structure) is step.structure:
                        self._held_chars += _row_chars([step.structure])
                    step.structure = self._structures[key]
                if size_bytes > max_bytes:
                    whole = partial(self._whole, unit, place, index)
                    label = f"{step.id}.{sum(each.digest for each in unit)}.{size_bytes}"
                    max_chars = max(max_bytes // 4, _LEAST_CHARS)
                    span.steps[index] = step = narrowed(step, max_chars, whole, label)
                    self._held_chars += _row_chars([step.row])
            self._held_chars += _row_chars([span.annotation or {}])
        _refuse_past_limit(self._held_chars)
        self.units[unit] = projected
        self.size_bytes += min(size_bytes, max_bytes)

    def copies(self) -> list[Projected]:
        """For settling to change."""
        self._copies = [
            replace(span, steps=[replace(step, row=dict(step.row)) for step in span.steps])
            for unit in self._order
            for span in self.units[unit]
        ]
        return self._copies

    def release(self) -> None:
        """Ends a pass."""
        self._copies, self._fetched, self._fetched_bytes = [], {}, 0

    def _whole(self, unit: Unit, place: int, index: int) -> Step:
        if unit not in self._fetched:
            self._fetch_around(unit)
        return self._fetched[unit][place].steps[index]

    def _fetch_around(self, unit: Unit) -> None:
        self._places = self._places or {each: place for place, each in enumerate(self._order)}
        start = self._places[unit] // _SPANS_A_FETCH * _SPANS_A_FETCH
        near = self._order[start : start + _SPANS_A_FETCH]
        batch = next(batch for batch in batches(near) if unit[0] in batch)
        if self._fetched_bytes > 2 * MAX_BATCH_BYTES:
            self._fetched, self._fetched_bytes = {}, 0
            rows = (step.row for span in self._copies for step in span.steps)
            _refuse_past_limit(_row_chars(rows))
        self._fetched |= projected_units(self.database, self.prices, batch)
        self._fetched_bytes += sum(span.size_bytes for span in batch)


class Loader:
    """One thread at a time may load. Any may ask and forget."""

    def __init__(self, database: Database, prices: Prices) -> None:
        self._database = database
        self._prices = prices
        self._kept: OrderedDict[str, LoadedTrace] = OrderedDict()
        self._lock = threading.Lock()

    def knows(self, trace_id: str) -> bool:
        return trace_id in self._kept

    def load(self, trace_ids: Sequence[str]) -> dict[str, LoadedTrace]:
        """Takes one large trace, or as many small ones as fit a batch."""
        listed = list_spans(self._database, IN_TRACES, {"trace_ids": list(trace_ids)})
        by_trace: dict[str, list[Unit]] = {trace_id: [] for trace_id in trace_ids}
        for unit in units_of(listed):
            by_trace[unit[0].trace_id].append(unit)
        loaded, lacking, max_bytes = {}, [], {}
        for trace_id, units in by_trace.items():
            if not units:
                raise StaleReadError
            with self._lock:
                trace = self._kept.pop(trace_id, None)
            # Its earlier spans were given a share of a much shorter trace.
            if trace is None or trace.size_bytes > 1.5 * TRACE_BYTES:
                trace = LoadedTrace(self._database, self._prices)
            loaded[trace_id] = trace
            lacking += trace.expect(units)
            size_bytes = sum(span.size_bytes for unit in units for span in unit)
            max_bytes[trace_id] = TRACE_BYTES // (len(units) if size_bytes > TRACE_BYTES else 1)
        for batch in batches(lacking):
            for unit, projected in projected_units(self._database, self._prices, batch).items():
                loaded[unit[0].trace_id].add(unit, projected, max_bytes[unit[0].trace_id])
        return loaded

    def keep(self, traces: dict[str, LoadedTrace]) -> None:
        for trace in traces.values():
            trace.release()
            trace.used_s = time.monotonic()
        with self._lock:
            self._kept |= traces
        self.forget()

    def forget(self, trace_ids: Iterable[str] = ()) -> None:
        """These, and those that are old or too many."""
        with self._lock:
            for trace_id in trace_ids:
                self._kept.pop(trace_id, None)
            size_bytes = sum(trace.size_bytes for trace in self._kept.values())
            for trace_id, trace in list(self._kept.items()):
                if size_bytes <= _KEPT_BYTES and time.monotonic() - trace.used_s < _KEPT_S:
                    break
                size_bytes -= trace.size_bytes
                del self._kept[trace_id]


def units_of(listed: Iterable[Listed]) -> list[Unit]:
    units: dict[tuple[str, str], list[Listed]] = defaultdict(list)
    for span in listed:
        units[span.trace_id, span.part_of].append(span)
    return list(map(tuple, units.values()))


def projected_units(
    database: Database, prices: Prices, batch: list[Listed]
) -> dict[Unit, list[Projected]]:
    spans = read_spans(database, batch)
    if len(spans) < len(batch):
        raise StaleReadError
    projector = Projector(prices)
    return {
        unit: projector.project_together([spans[each] for each in unit]) for unit in units_of(batch)
    }


def _row_chars(rows: Iterable[Row]) -> int:
    return sum(content_chars(value) for row in rows for value in row.values())


def _refuse_past_limit(chars: int) -> None:
    if chars > _MAX_HELD_CHARS:
        raise UnsettleableError(
            f"Settling it would hold over {_MAX_HELD_CHARS // 2**20} MiB of its text at once."
        )
