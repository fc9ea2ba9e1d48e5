"""How much a mean, or the difference of two, would vary with other inputs and other sessions.

This is the bias-reduced cluster estimate (CR2) of Bell and McCaffrey, taken two ways as Cameron,
Gelbach and Miller do: by input and by session. An input on both sides is one cluster, so its
own effect cancels, as it does in a paired test. With no repeats it is the ordinary standard error.
"""

import math
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

import numpy as np
import scipy  # Its parts load when first used, which keeps them out of the server's start.

from obagent_evals.statistics.samples import Codes, Floats, Sample, in_common_groups

# Fewer samples than this seldom give a verdict, and cannot say how much the values vary.
MIN_USEFUL_SAMPLES: Final = 10
Unit = Literal["runs", "inputs", "sessions"]


class Spread(NamedTuple):
    """An estimate and its variance. With one sample there is no variance.

    `effective_sizes` is the number of independent samples that each side amounts to, and `unit`
    says which of runs, inputs and sessions limits it.
    """

    centre: float
    variance: float
    effective_sizes: tuple[float, ...]
    unit: Unit

    @property
    def samples(self) -> float:
        return min(self.effective_sizes)

    def interval(self, level: float) -> tuple[float, float] | None:
        """Student's t interval, at the significance `level`."""
        if self.samples < 1.5:
            return None
        half_width = t_value(self.samples, level) * math.sqrt(self.variance)
        return self.centre - half_width, self.centre + half_width

    def with_pseudo_outcomes(self, before: float, after: float) -> "Spread":
        """Each of the two rates gets a success and a failure, as Agresti and Caffo advise.

        Otherwise a few runs that all went alike would seem to have no uncertainty.
        """
        (a, more_a), (b, more_b) = (
            _pad(rate, n, 0, 1)
            for rate, n in zip((before, after), self.effective_sizes, strict=True)
        )
        return self._padded(b - a, more_a + more_b)

    def with_pseudo_changes(self, span: float) -> "Spread":
        """Adds a change of `span` each way, since a few runs cannot rule out a rare large one."""
        return self._padded(*_pad(self.centre, self.samples, -span, span))

    def _padded(self, centre: float, added: float) -> "Spread":
        if (n := self.samples) < 1.5:
            return self
        variance = self.variance * n * (n - 1) / (n + 2) / (n + 1) + added
        return Spread(centre, variance, tuple(one + 2 for one in self.effective_sizes), self.unit)


def _pad(mean: float, n: float, low: float, high: float) -> tuple[float, float]:
    """The mean with these two more samples, and what they add to its variance."""
    new = (n * mean + low + high) / (n + 2)
    squares = n * (mean - new) ** 2 + (low - new) ** 2 + (high - new) ** 2
    return new, squares / (n + 2) / (n + 1)


def t_value(samples: float, level: float) -> float:
    return float(scipy.special.stdtrit(samples - 1, 1 - level / 2))


def spread(*sides: Sample) -> Spread:
    """Of one side's mean, or of the second's minus the first's. No side may be empty."""
    centre = sides[-1].mean - sum(side.mean for side in sides[:-1])
    ends = np.cumsum([len(side) for side in sides])[:-1]
    runs = np.concatenate([side.runs for side in sides])
    inputs = _groups(sides, "inputs", apart=np.arange(len(runs)))
    sessions = _groups(sides, "sessions", apart=runs)
    both = np.unique(inputs * (sessions.max() + 1) + sessions, return_inverse=True)[1]

    groupings: dict[Unit, Codes] = {"inputs": inputs, "sessions": sessions, "runs": runs}
    effective_sizes = {
        unit: np.array(list(map(_effective_size, sides, np.split(codes, ends))))
        for unit, codes in groupings.items()
    }
    least = tuple(np.min(list(effective_sizes.values()), axis=0).astype(float).tolist())
    samples = min(least)
    # More runs of the same inputs, or in the same sessions, would not help a side that is short.
    short = np.minimum(0.9 * effective_sizes["runs"], 1.1 * max(samples, MIN_USEFUL_SAMPLES))
    unit: Unit = next(
        (unit for unit in effective_sizes if (effective_sizes[unit] < short).any()), "runs"
    )
    if samples < 1.5:
        return Spread(centre, 0, least, unit)
    by_input, by_session, by_both = (
        _variance(sides, np.split(codes, ends)) for codes in (inputs, sessions, both)
    )
    return Spread(centre, by_input + max(by_session - by_both, 0), least, unit)


def _groups(sides: Sequence[Sample], grouping: str, apart: Codes) -> Codes:
    """A common group is split up, since it alone would decide the effective sample size."""
    codes = np.concatenate([getattr(side, grouping) for side in sides])
    is_common = np.concatenate(in_common_groups(sides, grouping))
    return np.where(is_common, codes.max() + 1 + apart, codes)


def _variance(sides: Sequence[Sample], groups: Sequence[Codes]) -> float:
    size = max(codes.max() for codes in groups) + 1
    contributions = np.zeros(size)
    for sign, side, codes in zip((1, -1), sides, groups, strict=False):
        shares = np.bincount(codes, side.weights, size)
        residuals = np.bincount(codes, side.weights * (side.values - side.mean), size)
        contributions += sign * residuals / np.sqrt(1 - shares)
    return float(contributions @ contributions)


def _effective_size(side: Sample, groups: Codes) -> float:
    """Satterthwaite's degrees of freedom, plus one. For equal groups it is their number."""
    shares: Floats = np.bincount(groups, side.weights).astype(float)
    if np.count_nonzero(shares) < 2:
        return 1
    odds = shares**2 / (1 - shares)
    trace = (odds * (1 - 2 * shares) / (1 - shares)).sum() + odds.sum() ** 2
    return round(1 + 1 / float(trace), 6)
