"""Splits long lists of ids or rows, so that each part fits one query."""

from collections.abc import Iterator, Sequence
from typing import Final, TypeVar

T = TypeVar("T")

# ClickHouse's HTTP interface takes 128 KiB in one parameter.
MAX_IDS: Final = 1000


def chunks(items: Sequence[T], size: int = MAX_IDS) -> Iterator[list[T]]:
    for start in range(0, len(items), size):
        yield list(items[start : start + size])
