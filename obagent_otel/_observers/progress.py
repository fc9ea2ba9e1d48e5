"""The state machines of the watches. They take the time as an argument, and return batches."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from obagent_otel._observers import clock
from obagent_otel._observers.conditions import Condition
from obagent_otel._observers.events import BaseEvent

Batch = list[BaseEvent]


class Progress:
    def advance(self, now: float, event: BaseEvent | None) -> list[Batch]:
        """Takes an event, or with None the passing of time, and gives the batches that fire."""
        raise NotImplementedError

    def due_at(self) -> float | None:
        return None

    def resume(self, now: float) -> None:
        """Says that the callback of a timer has returned."""


class Batching(Progress):
    def __init__(self, condition: Condition, size: int | None, max_wait_s: float | None) -> None:
        self._condition = condition
        self._size = size
        self._max_wait_s = max_wait_s
        self._batch: Batch = []
        self._due_at: float | None = None

    def advance(self, now: float, event: BaseEvent | None) -> list[Batch]:
        if event is None:
            is_ready = self._due_at is not None and now >= self._due_at
        elif is_ready := self._condition(event):
            if not self._batch and self._max_wait_s is not None:
                self._due_at = now + self._max_wait_s
            self._batch.append(event)
            is_ready = len(self._batch) == self._size
        if not is_ready:
            return []
        batch, self._batch, self._due_at = self._batch, [], None
        return [batch]

    def due_at(self) -> float | None:
        return self._due_at


class Timing(Progress):
    """`wait_s` gives the time to the next firing, or None when there is no other."""

    def __init__(self, now: float, wait_s: Callable[[], float | None]) -> None:
        self._wait_s = wait_s
        self._due_at: float | None = None
        self.resume(now)

    def advance(self, now: float, event: BaseEvent | None) -> list[Batch]:
        if event is not None or self._due_at is None or now < self._due_at:
            return []
        self._due_at = None
        return [[]]

    def due_at(self) -> float | None:
        return self._due_at

    def resume(self, now: float) -> None:
        if self._due_at is None and (wait_s := self._wait_s()) is not None:
            self._due_at = now + wait_s


def cron_waits(expression: str) -> Callable[[], float | None]:
    from cronsim import CronSim

    last: datetime | None = None

    def wait_s() -> float | None:
        nonlocal last
        wall = clock.current.wall()
        # A timer that is a little early, or a clock put back, must not fire one minute twice.
        last = next(CronSim(expression, max(wall, last or wall)), None)
        return None if last is None else last.timestamp() - wall.timestamp()

    return wait_s


class Either(Progress):
    def __init__(self, children: Iterable[Progress]) -> None:
        self._children = list(children)

    def advance(self, now: float, event: BaseEvent | None) -> list[Batch]:
        return [batch for child in self._children for batch in child.advance(now, event)]

    def due_at(self) -> float | None:
        times = (child.due_at() for child in self._children)
        return min((time for time in times if time is not None), default=None)

    def resume(self, now: float) -> None:
        for child in self._children:
            child.resume(now)


class Each(Either):
    def __init__(self, children: Iterable[Progress]) -> None:
        super().__init__(children)
        self._latest: dict[int, Batch] = {}

    def advance(self, now: float, event: BaseEvent | None) -> list[Batch]:
        for position, child in enumerate(self._children):
            if batches := child.advance(now, event):
                self._latest[position] = batches[-1]
        if len(self._latest) < len(self._children):
            return []
        latest, self._latest = self._latest, {}
        return [[each for position in sorted(latest) for each in latest[position]]]


class InOrder(Either):
    """Its only child is the current step, which began when the previous one fired."""

    def __init__(self, now: float, steps: Sequence[Callable[[float], Progress]]) -> None:
        super().__init__([steps[0](now)])
        self._steps = steps
        self._position = 0
        self._batch: Batch = []

    def advance(self, now: float, event: BaseEvent | None) -> list[Batch]:
        if not (batches := super().advance(now, event)):
            return []
        self._batch += batches[0]
        self._position = (self._position + 1) % len(self._steps)
        self._children = [self._steps[self._position](now)]
        if self._position:
            return []
        batch, self._batch = self._batch, []
        return [batch]
