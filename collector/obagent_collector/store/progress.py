"""How far a long job on the store has come."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Progress(NamedTuple):
    done: int
    total: int


Watcher = Callable[[Progress], object]
Task = Callable[[], object]


def carry_out(tasks: Sequence[Task], watcher: Watcher | None) -> None:
    for done, task in enumerate(tasks, 1):
        task()
        if watcher:
            watcher(Progress(done, len(tasks)))
