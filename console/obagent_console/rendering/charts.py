"""Small charts over time, as SVG that stretches to its box. They need `css/charts.css`.

A chart's marks are hidden from screen readers, so whoever shows one also states its figures.
`js/charts.js` adds the reading under the pointer.
"""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Final, NamedTuple
from zoneinfo import ZoneInfo

from markupsafe import Markup

from obagent_console.web.templating import macros

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_ROUND_STEPS_S: Final = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14)),
)
# In percent of the height. A value that is not zero can always be seen.
_LEAST_BAR: Final = 3


class Buckets(NamedTuple):
    """Spans of time. Days begin at midnight in `zone`, so a change of its clocks alters one.

    In UTC they are equal, and in SQL a row's is `intDiv(toUnixTimestamp(t) - start_s, step_s)`.
    """

    start_s: int
    step_s: int
    size: int
    zone: str = "UTC"

    @classmethod
    def covering(
        cls, since: datetime, until: datetime, most: int = 48, zone: str = "UTC"
    ) -> "Buckets":
        """About `most` at most, and a third of that at least, of a round length.

        A `zone` that is not known is UTC.
        """
        zone = _known(zone)
        first, last = math.floor(since.timestamp()), math.floor(until.timestamp())
        first = min(first, last - most // 3)
        needed_s = (last - first) / most
        whole_days_s = math.ceil(needed_s / _DAY) * _DAY
        step_s = next((step for step in _ROUND_STEPS_S if step >= needed_s), whole_days_s)
        began = _moment(first).astimezone(ZoneInfo(zone))
        past_s = int(began.replace(tzinfo=UTC).timestamp()) % step_s
        by_clock = began - timedelta(seconds=past_s)
        start_s = int(by_clock.timestamp()) if step_s >= _DAY else first - past_s
        buckets = cls(start_s, step_s, 0, zone)
        size = next(n for n in count(1) if buckets.edge(n).timestamp() > last)
        return buckets._replace(size=size)

    def edge(self, index: int) -> datetime:
        """Where a bucket begins, and the one before it ends. In UTC."""
        start = _moment(self.start_s)
        if self.step_s >= _DAY:
            # Within one zone, Python adds by the clock on the wall.
            start = start.astimezone(ZoneInfo(self.zone))
        return (start + timedelta(seconds=index * self.step_s)).astimezone(UTC)


def _known(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        return "UTC"


def _moment(epoch_s: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=epoch_s)


class Series(NamedTuple):
    """One value a bucket; None is unknown. `hue` is `accent`, `bad`, `good`, `plain`,
    `blue`, `violet`, `amber` or `teal`."""

    label: str
    values: Sequence[float | None]
    hue: str = "accent"


class Mark(NamedTuple):
    """Something that happened, drawn as an upright line. `kind` is `version` or `release`."""

    at: datetime
    label: str
    kind: str


Format = Callable[[float | None], str]
Link = Callable[[datetime, datetime], str]


def bar_chart(
    buckets: Buckets,
    series: Sequence[Series],
    format: Format,
    link: Link | None = None,
    marks: Sequence[Mark] = (),
) -> Markup:
    """Several series are stacked. `link` gives the address that a click on a bucket opens."""
    columns = list(zip(*(one.values for one in series), strict=True))
    top = max((sum(value or 0 for value in column) for column in columns), default=0)
    bars = []
    for index, column in enumerate(columns):
        reached = 0.0
        for one, value in zip(series, column, strict=True):
            if value:
                height = max(100 * value / top, _LEAST_BAR)
                reached += height
                bars.append((one.hue, index, round(100 - reached, 2), round(height, 2)))
    return _chart(buckets, series, format, link, marks, top, bars=bars)


def line_chart(
    buckets: Buckets,
    series: Sequence[Series],
    format: Format,
    link: Link | None = None,
    marks: Sequence[Mark] = (),
) -> Markup:
    """Each known value is a dot, and the line runs through them."""
    known = [0, *(value for one in series for value in one.values if value is not None)]
    top = max(known)
    lines = [(one.hue, _points(one.values, top, min(known))) for one in series]
    return _chart(buckets, series, format, link, marks, top, lines=lines)


def sparkline(values: Sequence[float | None], hue: str = "accent") -> Markup:
    """A trend the size of a word, from zero to its highest value."""
    points = _points(values, max((value or 0 for value in values), default=0))
    return Markup(macros("charts.html").sparkline(hue, points))


def _points(values: Sequence[float | None], top: float, bottom: float = 0) -> list[str]:
    # In halves, since the distance between two huge scores may be too large for a float.
    height = top / 2 - bottom / 2 or 1
    return [
        f"{100 * (index + 0.5) / len(values):.2f} "
        f"{100 - 100 * ((value / 2 - bottom / 2) / height):.2f}"
        for index, value in enumerate(values)
        if value is not None
    ]


def _chart(
    buckets: Buckets,
    series: Sequence[Series],
    format: Format,
    link: Link | None,
    marks: Sequence[Mark],
    top: float,
    *,
    bars: Sequence[object] = (),
    lines: Sequence[object] = (),
) -> Markup:
    readings = []
    for index in range(buckets.size):
        since, until = buckets.edge(index), buckets.edge(index + 1)
        text = " · ".join(f"{one.label} {format(one.values[index])}" for one in series)
        text += "".join(f" · {mark.label}" for mark in marks if since <= mark.at < until)
        has_data = any(one.values[index] for one in series)
        readings.append((since, until, text, link(since, until) if link and has_data else ""))
    start, length = buckets.edge(0), buckets.edge(buckets.size) - buckets.edge(0)
    uprights = [(mark.kind, round(100 * (mark.at - start) / length, 2)) for mark in marks]
    draw = macros("charts.html").chart
    return Markup(draw(buckets, bars, lines, uprights, readings, format(top) if top else ""))
