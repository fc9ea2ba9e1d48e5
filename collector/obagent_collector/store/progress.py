"""Progress reports for long jobs on the store."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Progress(NamedTuple):
    done: int
    total: int


ProgressCallback = Callable[[Progress], object]
Task = Callable[[], object]


def run_tasks(tasks: Sequence[Task], on_progress: ProgressCallback | None) -> None:
    for done, task in enumerate(tasks, 1):
        task()
        if on_progress:
            on_progress(Progress(done, len(tasks)))
