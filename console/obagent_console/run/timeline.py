"""Places boxes on a common axis of time, where what overlapped is plain to see."""

from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Final, NamedTuple

from obagent_console.run.tree import Box

_MAX_TICKS: Final = 8


class Bar(NamedTuple):
    """In percent of the axis."""

    left: float
    width: float


class Tick(NamedTuple):
    left: float
    ms: float


class Timeline:
    """Frames reach beyond a round, so they do not stretch its axis.

    What was lost is known to have lasted until the run was last heard from.
    """

    def __init__(self, rows: list[Box], frames: set[str], heard_at: datetime | None) -> None:
        boxes = [box for box in rows if box.id not in frames] or rows
        self._start = min(box.started_at for box in boxes)
        ends = [box.ended_at for box in boxes]
        if any(box.status == "running" for box in boxes):
            ends.append(datetime.now(UTC))
        elif heard_at and any(box.status == "lost" for box in boxes):
            ends.append(heard_at)
        self._heard_at = heard_at
        self._length_ms = max(self._offset_ms(max(ends)), 1)

    def bar(self, box: Box) -> Bar:
        """What has not ended reaches to the right edge."""
        start_ms = self._offset_ms(box.started_at)
        is_open = box.status in ("running", "lost")
        end_ms = self._length_ms if is_open else start_ms + (box.duration_ms or 0)
        left, right = self._percent(start_ms), self._percent(end_ms)
        return Bar(left, round(max(right - left, 0), 2))

    def least_ms(self, box: Box) -> float | None:
        """How long a box that was lost ran at least."""
        if box.status != "lost" or self._heard_at is None or self._heard_at <= box.started_at:
            return None
        return (self._heard_at - box.started_at) / timedelta(milliseconds=1)

    def ticks(self) -> list[Tick]:
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        step = next(step for step in steps if self._length_ms / step <= _MAX_TICKS)
        return [
            Tick(self._percent(ms), ms) for ms in range(0, int(self._length_ms * 0.94) + 1, step)
        ]

    def _offset_ms(self, moment: datetime) -> float:
        return (moment - self._start) / timedelta(milliseconds=1)

    def _percent(self, ms: float) -> float:
        return round(min(max(ms / self._length_ms, 0), 1) * 100, 2)
