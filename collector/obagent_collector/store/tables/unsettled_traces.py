"""Traces that cannot be settled. Their spans stay stored, and `oa_unsettled_trace` says why."""

import time
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, TypeVar

from obagent_collector import metrics
from obagent_collector.log import logger, warn_rate_limited
from obagent_collector.store.chunking import chunks
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.errors import QueryError, StoreError, StoreUnavailable
from obagent_collector.store.tables.spans import StaleReadError

T = TypeVar("T")

# One attempt that never ended may have been a power cut.
MAX_ATTEMPTS: Final = 2
# ClickHouse's numbers for a value that it cannot take, and for too much memory.
_DATA_CODES: Final = frozenset({6, 26, 27, 38, 41, 53, 69, 70, 72, 117, 131, 241, 321})


class UnsettleableError(Exception):
    """Its message is the reason that users see."""


class CrashedError(UnsettleableError):
    def __init__(self) -> None:
        super().__init__("The server died more than once while settling it.")


class Note(NamedTuple):
    """With no reason and no attempts, it clears the trace."""

    trace_id: str
    project: str
    reason: str = ""
    attempts: int = 0
    generation: int = 0

    def attempts_in(self, generation: int) -> int:
        """Each `reproject` tries anew, since it usually follows an upgrade."""
        return self.attempts if generation == self.generation else 0

    def because(self, error: Exception) -> "Note":
        reason = f"Settling it failed with {type(error).__name__}. The server's log says more."
        return self._replace(
            reason=str(error) if isinstance(error, UnsettleableError) else reason,
            attempts=MAX_ATTEMPTS if isinstance(error, CrashedError) else 0,
        )


def find_faults(items: list[T], do: Callable[[list[T]], None]) -> dict[T, Exception]:
    """Does them all at once, or else halves until it has those at fault.

    Trouble that is the store's is nobody's fault, and is raised.
    """
    try:
        do(items)
    except Exception as error:
        is_the_data = isinstance(error, QueryError) and error.code in _DATA_CODES
        if isinstance(error, StoreError) and not is_the_data:
            raise StoreUnavailable(f"Cannot settle: {error}") from error
        if len(items) == 1:
            if not isinstance(error, UnsettleableError | StaleReadError):
                warn_rate_limited("settling", "Settling a trace failed.", error)
            return {items[0]: error.with_traceback(None)}
    else:
        return {}
    middle = len(items) // 2
    return find_faults(items[:middle], do) | find_faults(items[middle:], do)


def read_notes(database: Database, trace_ids: Sequence[str]) -> dict[str, Note]:
    sql = (
        f"SELECT {', '.join(Note._fields)} FROM unsettled_traces FINAL "
        "WHERE trace_id IN {trace_ids:Array(String)} AND (reason != '' OR attempts > 0)"
    )
    found = (row for some in chunks(trace_ids) for row in database.query(sql, {"trace_ids": some}))
    return {row["trace_id"]: Note(**row) for row in found}


def write_notes(database: Database, notes: Sequence[Note]) -> None:
    if notes:
        rows = [note._asdict() | {"noted_ns": time.time_ns()} for note in notes]
        database.insert("unsettled_traces", rows)
        for note in notes:
            if note.reason:
                logger.warning("Trace %s is set aside. %s", note.trace_id, note.reason)
        count(database)


def count(database: Database) -> None:
    [found] = database.query("SELECT count() AS traces FROM oa_unsettled_trace")
    metrics.TRACES_SET_ASIDE.set(found["traces"])
