"""Finds which traces of a batch cannot be settled, and says why."""

from collections.abc import Callable
from typing import Final, TypeVar

from obagent_collector.log import warn_rate_limited
from obagent_collector.store.errors import QueryError, StoreError, StoreUnavailable
from obagent_collector.store.tables.spans import StaleRead
from obagent_collector.store.tables.unsettled_traces import Record

T = TypeVar("T")

# One attempt that never ended may have been a power cut.
MAX_ATTEMPTS: Final = 2
# ClickHouse's error codes for a value that it cannot take, and for too much memory.
_DATA_CODES: Final = frozenset({6, 26, 27, 38, 41, 53, 69, 70, 72, 117, 131, 241, 321})


class CannotSettle(Exception):
    """Its message is the reason that users see."""


class RepeatedCrash(CannotSettle):
    def __init__(self) -> None:
        super().__init__("The server died more than once while settling it.")


def isolate_failures(items: list[T], do: Callable[[list[T]], None]) -> dict[T, Exception]:
    """Calls `do` on all the items. If that fails, bisects to find those that cause it.

    A failure of the store itself is no item's fault, and is raised.
    """
    try:
        do(items)
    except Exception as error:
        is_the_data = isinstance(error, QueryError) and error.code in _DATA_CODES
        if isinstance(error, StoreError) and not is_the_data:
            raise StoreUnavailable(f"Cannot settle: {error}") from error
        if len(items) == 1:
            if not isinstance(error, CannotSettle | StaleRead):
                warn_rate_limited("settling", "Settling a trace failed.", error)
            return {items[0]: error.with_traceback(None)}
    else:
        return {}
    middle = len(items) // 2
    return isolate_failures(items[:middle], do) | isolate_failures(items[middle:], do)


def with_reason(record: Record, error: Exception) -> Record:
    """The record that sets its trace aside for this error."""
    reason = f"Settling it failed with {type(error).__name__}. The server's log says more."
    return record._replace(
        reason=str(error) if isinstance(error, CannotSettle) else reason,
        attempts=MAX_ATTEMPTS if isinstance(error, RepeatedCrash) else 0,
    )
