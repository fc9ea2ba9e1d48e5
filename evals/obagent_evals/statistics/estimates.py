"""Figures with 95% intervals. Each run counts once, however many instances it holds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import scipy  # Its parts load when first used, which keeps them out of the server's start.

from obagent_evals.statistics.samples import Floats, Observation, run_means

CONFIDENCE: Final = 0.95


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` are None where there are too few runs to bound that side."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(observations: Sequence[Observation]) -> Estimate | None:
    """A rate when every value is 0 or 1, with the exact interval of Clopper and Pearson."""
    if not observations:
        return None
    runs = run_means(observations)
    value = float(runs.mean())
    if not is_yes_or_no(observations):
        return Estimate(value, *interval_of_sum(runs))
    tail = (1 - CONFIDENCE) / 2
    yes, no = float(runs.sum()), float((1 - runs).sum())
    low = float(scipy.stats.beta.ppf(tail, yes, no + 1)) if yes else 0.0
    high = float(scipy.stats.beta.isf(tail, yes + 1, no)) if no else 1.0
    return Estimate(value, low, high)


def quantile(observations: Sequence[Observation], level: float) -> Estimate | None:
    """The interval lies between order statistics, so it assumes no shape of the values."""
    if not observations:
        return None
    sizes = Counter(one.run_id for one in observations)
    values = [one.value for one in observations]
    weights = [1 / sizes[one.run_id] for one in observations]
    runs = len(sizes)
    below, above = scipy.stats.binom.interval(CONFIDENCE, runs, level)
    levels = np.clip([level, (below - 0.5) / runs, (above + 0.5) / runs], 0, 1)
    value, low, high = np.quantile(values, levels, weights=weights, method="inverted_cdf").tolist()
    return Estimate(value, low if below > 0 else None, high if above < runs else None)


def is_yes_or_no(observations: Sequence[Observation]) -> bool:
    return all(one.value in (0, 1) for one in observations)


def standard_error(*samples: Floats) -> float:
    """Of the sum of the samples' means."""
    return math.hypot(*(float(scipy.stats.sem(sample)) for sample in samples if np.ptp(sample)))


def interval_of_sum(*samples: Floats) -> tuple[float, float] | tuple[None, None]:
    """Student's interval for the sum of the samples' means.

    It has the degrees of freedom of the smallest sample, which is safe whatever their variances.
    """
    freedom = min(map(len, samples)) - 1
    if freedom < 1:
        return None, None
    centre = sum(float(sample.mean()) for sample in samples)
    margin = float(scipy.stats.t.isf((1 - CONFIDENCE) / 2, freedom)) * standard_error(*samples)
    return centre - margin, centre + margin
