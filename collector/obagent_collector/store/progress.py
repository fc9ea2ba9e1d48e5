"""How far a long job on the store has come."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    done: int
    total: int


Watcher = Callable[[Progress], object]
