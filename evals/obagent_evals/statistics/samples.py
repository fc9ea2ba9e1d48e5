"""Observations as arrays, with the runs, inputs and sessions that cluster them."""

import math
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from obagent_evals.statistics.observations import Observation

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

# A common input or session has over this share of a side's runs, and this multiple of the mean.
_COMMON_SHARE: Final = 0.05
_COMMON_TIMES: Final = 5
# Means of equal values must be equal, however their sums were rounded.
_DIGITS: Final = 13


@dataclass(frozen=True)
class Sample:
    """One side. Sides that were made together share their codes and their `scale`.

    `values` are in units of `scale`, so that no sum or square overflows. An unknown input is an
    input of its own, and a run with no session is a session of its own.
    """

    values: Floats
    runs: Codes
    inputs: Codes
    sessions: Codes
    scale: float
    is_rate: bool

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def weights(self) -> Floats:
        """They add up to 1. Each run counts once, however many instances it holds."""
        sizes = np.bincount(self.runs)
        return np.asarray(1 / sizes[self.runs] / np.count_nonzero(sizes), float)

    @cached_property
    def run_means(self) -> Floats:
        return means_by(self.runs, self.values)[1]

    @cached_property
    def mean(self) -> float:
        return float(self.run_means.mean())

    def unscaled(self, value: float) -> float:
        return min(max(value * self.scale, -sys.float_info.max), sys.float_info.max)

    def where(self, kept: Mask) -> "Sample":
        parts = ("values", "runs", "inputs", "sessions")
        return replace(self, **{name: getattr(self, name)[kept] for name in parts})


class Pairs(NamedTuple):
    """The inputs that both sides met, and each side's mean on each."""

    inputs: Codes
    before: Floats
    after: Floats

    @property
    def changes(self) -> Floats:
        return np.round(self.after - self.before, _DIGITS)


def samples_of(*sides: Sequence[Observation]) -> list[Sample]:
    """The values must be finite."""
    every = [one for side in sides for one in side]
    values = np.array([one.value for one in every], float)
    is_rate = bool(np.isin(values, (0, 1)).all())
    # A power of two, so that scaling loses nothing.
    scale = 1.0 if is_rate else math.ldexp(1, math.frexp(np.abs(values).max())[1] - 1)
    runs = _codes([one.run_id for one in every])
    inputs = _codes([one.input_id or place for place, one in enumerate(every)])
    sessions = _codes(
        [one.session_id or run for one, run in zip(every, runs.tolist(), strict=True)]
    )
    # One session that holds every run is a constant, such as a fixed thread id, and groups nothing.
    sessions = sessions if sessions.any() else runs
    ends = np.cumsum([len(side) for side in sides])[:-1]
    parts = (np.split(column, ends) for column in (values / scale, runs, inputs, sessions))
    return [Sample(*side, scale, is_rate) for side in zip(*parts, strict=True)]  # type: ignore[call-arg]


def pairs_of(before: Sample, after: Sample) -> Pairs:
    (inputs_a, means_a), (inputs_b, means_b) = (
        means_by(s.inputs, s.values) for s in (before, after)
    )
    shared, in_a, in_b = np.intersect1d(inputs_a, inputs_b, assume_unique=True, return_indices=True)
    return Pairs(shared, means_a[in_a], means_b[in_b])


def means_by(codes: Codes, values: Floats) -> tuple[Codes, Floats]:
    """The codes that occur, in order, and the mean of each."""
    sizes = np.bincount(codes)
    present = np.flatnonzero(sizes)
    means = np.bincount(codes, values)[present] / sizes[present]
    return present, np.where(sizes[present] > 1, np.round(means, _DIGITS), means)


def in_common_groups(sides: Sequence[Sample], grouping: str) -> list[Mask]:
    """For each side, which observations have a common input, or a common session.

    Such a group, like the input "hi", is a fixed part of the traffic and not a sample of it.
    """
    common = []
    for side in sides:
        shares = np.bincount(getattr(side, grouping), side.weights)
        least = max(_COMMON_SHARE, _COMMON_TIMES / np.count_nonzero(shares))
        common.append(np.flatnonzero(shares > least))
    return [np.isin(getattr(side, grouping), np.concatenate(common)) for side in sides]


def _codes(keys: list[Hashable]) -> Codes:
    """In the order in which the keys first appear."""
    places = dict(zip(dict.fromkeys(keys), count(), strict=False))
    return np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))
