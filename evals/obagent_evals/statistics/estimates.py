"""Figures of one side, with 95% intervals that allow for repeated inputs and shared sessions."""

from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import scipy

from obagent_evals.statistics.clustering import spread, t_value
from obagent_evals.statistics.samples import Sample, means_by

LEVEL: Final = 0.05


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` are None where there are too few runs to bound that side."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Consistency:
    """Of the `inputs` that ran more than once, the shares that work always, sometimes and never."""

    inputs: int
    always: float
    flicker: float
    never: float


def mean(side: Sample) -> Estimate | None:
    """A rate has the exact interval of Clopper and Pearson, at its effective sample size."""
    if not side:
        return None
    if not side.is_rate:
        return Estimate(*map(side.unscaled, (side.mean, *(spread(side).interval(LEVEL) or ()))))
    runs = _effective_runs(side)
    yes, no = runs * side.mean, runs * (1 - side.mean)
    low = float(scipy.special.betaincinv(yes, no + 1, LEVEL / 2)) if yes else 0.0
    high = float(scipy.special.betaincinv(yes + 1, no, 1 - LEVEL / 2)) if no else 1.0
    return Estimate(side.mean, min(low, side.mean), max(high, side.mean))


def quantile(side: Sample, level: float) -> Estimate | None:
    """The interval lies between order statistics, so it assumes no shape of the values."""
    if not side:
        return None

    def at(share: float) -> float:
        # Sums of weights are a little off, which would move a quantile that lies on a step.
        share = min(max(share - 1e-9, 0), 1)
        return float(np.quantile(side.values, share, weights=side.weights, method="inverted_cdf"))

    value = at(level)
    is_below = replace(side, values=(side.values <= value).astype(float))
    runs = max(round(_effective_runs(is_below)), 1)
    below, above = scipy.stats.binom.interval(1 - LEVEL, runs, level)
    return Estimate(
        side.unscaled(value),
        side.unscaled(min(at((below - 0.5) / runs), value)) if below > 0 else None,
        side.unscaled(max(at((above + 0.5) / runs), value)) if above < runs else None,
    )


def consistency(side: Sample, *, works: int = 1) -> Consistency | None:
    """For a rate, where some input was met by several runs."""
    if not (side and side.is_rate):
        return None
    inputs, means = means_by(side.inputs, side.values)
    met = np.unique(np.stack([side.inputs, side.runs]), axis=1)[0]
    repeated = means[np.bincount(met)[inputs] > 1]
    if not len(repeated):
        return None
    always, never = repeated == works, repeated == 1 - works
    shares = (float(kind.mean()) for kind in (always, ~always & ~never, never))
    return Consistency(len(repeated), *shares)


def _effective_runs(side: Sample) -> float:
    """How many independent runs would tell as much about this rate, after Korn and Graubard."""
    runs, found = len(side.run_means), spread(side)
    if found.samples < 1.5 or found.variance < 1e-18:
        return found.samples
    equivalent = min(side.mean * (1 - side.mean) / found.variance + 1, runs)
    shrunk = equivalent * (t_value(runs, LEVEL) / t_value(found.samples, LEVEL)) ** 2
    return max(shrunk, 1)
