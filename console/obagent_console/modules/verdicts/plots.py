"""Where estimates and their intervals lie on one axis, in percent of its length."""

from typing import Final, NamedTuple

from obagent_evals.statistics.estimates import Estimate

_MARGIN: Final = 4


class Interval(NamedTuple):
    at: float
    low: float
    high: float


def on_one_axis(unit: str, *estimates: Estimate | None) -> list[Interval | None]:
    """The axis takes in 0, so that lengths can be compared. An open end reaches the axis's."""
    ends = [x for one in estimates if one for x in (one.value, one.low, one.high) if x is not None]
    least = min([0, *ends]) if unit == "score" else 0
    most = 1 if unit == "share" else max([0, *ends])
    return [_interval(one, least, most) if one else None for one in estimates]


def around_zero(difference: Estimate) -> Interval:
    """With no change in the middle."""
    reach = max(abs(x or 0) for x in (difference.value, difference.low, difference.high))
    return _interval(difference, -reach or -1, reach or 1)


def _interval(estimate: Estimate, least: float, most: float) -> Interval:
    def place(value: float) -> float:
        share = (value - least) / (most - least or 1)
        return round(_MARGIN + (100 - 2 * _MARGIN) * min(max(share, 0), 1), 2)

    low = least if estimate.low is None else estimate.low
    high = most if estimate.high is None else estimate.high
    return Interval(place(estimate.value), place(low), place(high))
