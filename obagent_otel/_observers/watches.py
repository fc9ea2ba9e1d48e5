"""Watches say when an observer's `process` is called, and with which events."""

import math
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from obagent_otel._observers import progress
from obagent_otel._observers.armed_watches import WatchState
from obagent_otel._observers.conditions import Filter, as_condition
from obagent_otel._observers.injection import Callback
from obagent_otel._observers.progress import Progress
from obagent_otel._observers.streams import Listener, Stream

_CRON_FIELDS = 5


class Watch(ABC):
    """A description only: each run keeps its own progress, so one watch serves many at once."""

    def __init__(self) -> None:
        self.id = uuid.uuid4()
        self._armed: ExitStack | None = None

    @abstractmethod
    def _begin(self, now: float) -> Progress: ...

    @property
    def is_armed(self) -> bool:
        return self._armed is not None

    def arm(self, stream: Stream, callback: Callable[..., Any]) -> None:
        """Calls `callback(events, ctx)` for a stream, with no observer, until `disarm`."""
        self.disarm()
        self._armed = stack = ExitStack()
        listener = Listener(Callback(callback))
        stack.callback(stream.unsubscribe, stream._watch(WatchState(self._begin), listener, stack))

    def disarm(self) -> None:
        armed, self._armed = self._armed, None
        if armed is not None:
            armed.close()


class CadenceWatch(Watch):
    """Fires at `n` events, or `max_wait` seconds after the first of them, whichever comes first.

    A batch that is not full when its run ends is dropped.
    """

    def __init__(
        self,
        n: int | None = None,
        max_wait: float | None = None,
        *,
        condition: Filter | None = None,
    ) -> None:
        super().__init__()
        if n is None and max_wait is None:
            raise ValueError("This CadenceWatch would never fire. Give n, max_wait or both.")
        self._size = None if n is None else whole_number("n", n)
        self._max_wait_s = None if max_wait is None else _seconds("max_wait", max_wait)
        self._condition = as_condition(condition)

    def _begin(self, now: float) -> Progress:
        return progress.Batching(self._condition, self._size, self._max_wait_s)


class EventWatch(CadenceWatch):
    """Fires on each event that matches."""

    def __init__(self, condition: Filter) -> None:
        super().__init__(1, condition=condition)


class IntervalWatch(Watch):
    """Fires, with no events, that long after the run begins and after each callback returns."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._wait_s = _seconds("seconds", seconds)

    def _begin(self, now: float) -> Progress:
        return progress.Timing(now, lambda: self._wait_s)


class DelayWatch(Watch):
    """Fires once, with no events, that long after the run begins."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._wait_s = 0.0 if seconds == 0 else _seconds("seconds", seconds)

    def _begin(self, now: float) -> Progress:
        waits = iter([self._wait_s])
        return progress.Timing(now, lambda: next(waits, None))


class CronWatch(Watch):
    """Fires, with no events, on a five-field cron schedule in local time."""

    def __init__(self, expression: str) -> None:
        from cronsim import CronSimError

        super().__init__()
        self._expression = expression
        try:
            if not isinstance(expression, str) or len(expression.split()) != _CRON_FIELDS:
                raise CronSimError("It needs five fields")
            if progress.cron_waits(expression)() is None:
                raise CronSimError("No date matches it")
        except CronSimError as error:
            raise ValueError(
                f"{expression!r} is not a cron schedule. {error}. Give minute, hour, day, month "
                "and weekday, as in '*/5 9-17 * * MON-FRI'."
            ) from None

    def _begin(self, now: float) -> Progress:
        return progress.Timing(now, progress.cron_waits(self._expression))


class _Composite(Watch):
    def __init__(self, *watches: Watch) -> None:
        super().__init__()
        if not watches:
            raise ValueError(f"This {type(self).__name__} would never fire. Give it a watch.")
        if not all(isinstance(watch, Watch) for watch in watches):
            raise TypeError(
                f"{type(self).__name__} takes watches of obagent_otel.watch, as separate "
                "arguments. For an event type, write EventWatch(ToolCallEvent)."
            )
        self._watches = watches


class AllOf(_Composite):
    """Fires once every watch has, with the latest batch of each, and then starts again."""

    def _begin(self, now: float) -> Progress:
        return progress.Each(watch._begin(now) for watch in self._watches)


class AnyOf(_Composite):
    """Fires whenever one of the watches does, with its batch."""

    def _begin(self, now: float) -> Progress:
        return progress.Either(watch._begin(now) for watch in self._watches)


class Sequence(_Composite):
    """Fires when the watches have fired in order, with all their events, and then starts again."""

    def _begin(self, now: float) -> Progress:
        return progress.InOrder(now, [watch._begin for watch in self._watches])


def whole_number(name: str, value: object) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}.")
    return value


def _seconds(name: str, value: object) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a number of seconds above 0, not {value!r}.")
    return value
