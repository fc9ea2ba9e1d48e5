"""Reads a page of runs: first which ones, from the narrow index, and then their totals."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_collector.store.tables.runs import RUN_COLUMNS, unpacked_run
from obagent_collector.store.tables.steps import day_of
from obagent_console.reads.filters import Conditions, Cursor
from obagent_console.reads.rows import Run, as_rows
from obagent_console.run_list.run_filter import RunFilter
from obagent_console.run_list.text_search import Excerpt, find_text

PAGE_SIZE: Final = 50
# A search reads this many of the newest runs, and then ever more of them for about this long.
# Fewer would save little: a day's runs are stored in no order of time, so all of it is read anyway.
FIRST_SEARCHED_RUNS: Final = 5000
SEARCH_BUDGET_S: Final = 2.0

PLACE: Final = "toUnixTimestamp64Nano(listed_at), run_id"
_FIRST_LISTED_RUNS: Final = 8000
_PERIOD_GROWTH: Final = 6
_MAX_GROWTH: Final = 16
_ID: Final = re.compile("[0-9a-fA-F]{8,32}")


@dataclass(slots=True)
class RunPage:
    """The newest first. `older` and `newer` are null where the list ends.

    A search that ran out of time before it had a full page gives `searched_to`, and goes on from
    its cursor. `excerpts` has the text around each run's first match.
    """

    runs: list[Run]
    newer: str | None
    older: str | None
    searched_to: datetime | None = None
    excerpts: dict[str, Excerpt] = field(default_factory=dict)


class Listed(NamedTuple):
    at_ns: int
    run_id: str
    trace_id: str

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.at_ns, self.run_id)


def read_runs(reader: Reader, wanted: RunFilter, limit: int = PAGE_SIZE) -> RunPage:
    where = wanted.conditions()
    excerpts: dict[str, Excerpt] = {}
    stopped_at = None
    named = "startsWith(run_id, {id:String}) OR trace_id = {id:String}"
    by_id = where.also(named, id=wanted.q.lower())
    if _ID.fullmatch(wanted.q) and list_runs(reader, by_id, "DESC", 1):
        remaining = by_id.beyond(wanted.cursor, wanted.direction, PLACE)
        listed = list_runs(reader, remaining, wanted.direction, limit + 1)
    elif wanted.q:
        listed, stopped_at = _search(reader, wanted, where, limit, excerpts)
    else:
        listed = _list_by_days(reader, wanted, limit + 1)

    shown, neighbours = wanted.page_of(listed, limit, stopped_at)
    return RunPage(
        read_totals(reader, shown),
        *neighbours,
        datetime.fromtimestamp(stopped_at.at_ns / 1e9, UTC) if stopped_at else None,
        {row.run_id: excerpts[row.run_id] for row in shown if row.run_id in excerpts},
    )


def list_runs(
    reader: Reader, where: Conditions, direction: str, limit: int, offset: int = 0
) -> list[Listed]:
    found = reader.query(
        "SELECT toUnixTimestamp64Nano(listed_at) AS at_ns, run_id, trace_id FROM oa_run_index "
        f"WHERE {where} ORDER BY listed_at {direction}, run_id {direction} "
        "LIMIT {limit:UInt32} OFFSET {offset:UInt64}",
        where.values | {"limit": limit, "offset": offset},
    )
    return [Listed(**row) for row in found]


def read_totals(reader: Reader, listed: Sequence[Listed]) -> list[Run]:
    """In the order given, and each once."""
    if not listed:
        return []
    found = reader.query(
        f"SELECT {RUN_COLUMNS} FROM runs FINAL "
        "WHERE NOT deleted AND listed_day IN {days:Array(Date)} "
        # `identity` hides the ids from their index, which would make FINAL read more.
        "AND trace_id IN {trace_ids:Array(String)} AND identity(run_id) IN {run_ids:Array(String)}",
        {
            "days": sorted({day_of(row.at_ns) for row in listed}),
            "trace_ids": [row.trace_id for row in listed],
            "run_ids": [row.run_id for row in listed],
        },
    )
    runs = {(run.run_id, run.trace_id): run for run in as_rows(Run, map(unpacked_run, found))}
    return [runs.pop(key) for row in listed if (key := (row.run_id, row.trace_id)) in runs]


def _list_by_days(reader: Reader, wanted: RunFilter, count: int) -> list[Listed]:
    """Looks in the nearest days first, so that a page costs the same however old the store is."""
    listed: list[Listed] = []
    for days in _growing_periods(reader, wanted):
        remaining = wanted.conditions(days).beyond(wanted.cursor, wanted.direction, PLACE)
        listed += list_runs(reader, remaining, wanted.direction, count - len(listed))
        if len(listed) == count:
            break
    return listed


def _growing_periods(reader: Reader, wanted: RunFilter) -> Iterator[list[date]]:
    """The days that can hold the page, in the order of reading, in ever larger groups."""
    since, until = wanted.bound("since"), wanted.bound("until")
    first, last = since.date() if since else date.min, until.date() if until else date.max
    if cursor := wanted.cursor:
        day = datetime.fromtimestamp(cursor.at_ns // 10**9, UTC).date()
        first, last = (max(first, day), last) if wanted.after else (first, min(last, day))
    days: list[date] = []
    runs, enough = 0, _FIRST_LISTED_RUNS
    for day, count in sorted(_runs_by_day(reader).items(), reverse=wanted.direction == "DESC"):
        if first <= day <= last:
            days.append(day)
            runs += count
            if runs >= enough:
                yield days
                days, runs, enough = [], 0, enough * _PERIOD_GROWTH
    if days:
        yield days


def _runs_by_day(reader: Reader) -> dict[date, int]:
    """Partitions are counted without being read. Only that of absurd times holds several days."""
    sql = "SELECT {0} AS counted, count() AS runs FROM runs {1} GROUP BY {0}"
    counts = {row["counted"]: row["runs"] for row in reader.query(sql.format("day", ""))}
    if counts.pop(date(1970, 1, 1), 0):
        absurd = reader.query(sql.format("listed_day", "WHERE day = '1970-01-01'"))
        counts |= {row["counted"]: row["runs"] for row in absurd}
    return counts


def _search(
    reader: Reader, wanted: RunFilter, where: Conditions, limit: int, excerpts: dict[str, Excerpt]
) -> tuple[list[Listed], Cursor | None]:
    """Fills `excerpts`. Gives the matches, and where it stopped if time ran out."""
    deadline = time.monotonic() + SEARCH_BUDGET_S
    direction, cursor, size = wanted.direction, wanted.cursor, FIRST_SEARCHED_RUNS
    matches: list[Listed] = []
    while True:
        began = time.monotonic()
        batch = where.beyond(cursor, direction, PLACE)
        last = list_runs(reader, batch, direction, 1, offset=size - 1)
        if last:
            cursor = last[0].cursor
            sign = ">=" if direction == "DESC" else "<="
            clause = f"({PLACE}) {sign} ({{last_ns:Int64}}, {{last_id:String}})"
            batch = batch.also(clause, last_ns=cursor.at_ns, last_id=cursor.id)
        for row, excerpt in find_text(reader, wanted.q, batch, direction, limit + 1 - len(matches)):
            matches.append(Listed(*row))
            excerpts[matches[-1].run_id] = excerpt
        if not last or len(matches) > limit:
            return matches, None
        now = time.monotonic()
        growth = min((deadline - now) / max(now - began, 0.001), _MAX_GROWTH)
        if growth < 1:
            return matches, cursor
        size = int(size * growth)
