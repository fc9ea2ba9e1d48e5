"""A judge's scores, corrected for its errors by people's ratings of a random part of them.

This is prediction-powered inference with a tuned weight (PPI++, by Angelopoulos, Duchi and Zrnic).
The estimate is the judge's mean, plus how far people differ from it where both scored. It is the
mean of one pseudo-value for each instance, so inputs and sessions are clustered as elsewhere.
"""

import math
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from obagent_evals.statistics import verdict
from obagent_evals.statistics.clustering import Spread, spread
from obagent_evals.statistics.estimates import LEVEL, Estimate
from obagent_evals.statistics.samples import Floats, Mask, Sample
from obagent_evals.statistics.verdict import Verdict

# On each side. The simulations hold their error rate from here on.
ENOUGH_RATINGS: Final = 20


class RatedSample(NamedTuple):
    """`ratings` has a person's score for each of the judge's, in its units, or else NaN."""

    judged: Sample
    ratings: Floats

    @property
    def is_rated(self) -> Mask:
        return ~np.isnan(self.ratings)

    def where(self, kept: Mask) -> "RatedSample":
        return RatedSample(self.judged.where(kept), self.ratings[kept])


def corrected_mean(side: RatedSample, span: float | None) -> Estimate:
    found = _spread([side], _width([side], span))
    return Estimate(*map(side.judged.unscaled, (found.centre, *(found.interval(LEVEL) or ()))))


def decide_corrected(
    before: RatedSample,
    after: RatedSample,
    *,
    lower_is_better: bool = False,
    margin: float | None = None,
    span: float | None = None,
    level: float = LEVEL,
) -> Verdict:
    """As `verdict.decide`. Its `samples` count the rated instances."""
    sides, unit = [before, after], before.judged
    width = _width(sides, span)
    spreads = [whole := _spread(sides, width)]
    usual = verdict.outside_common_groups(before.judged, after.judged)
    if not all(map(np.all, usual)):
        spreads.append(_spread(list(map(RatedSample.where, sides, usual)), width))
    difference = verdict.difference_of(unit, whole.centre, whole.interval(LEVEL))
    found = Verdict("unclear", round(whole.samples), whole.unit, difference)

    def is_significant(sign: int, bound: float) -> bool:
        return all(verdict.exceeds(one, sign, bound, level) for one in spreads)

    good = -1 if lower_is_better else 1
    if is_significant(good, 0):
        return replace(found, verdict="better")
    if margin is not None and is_significant(good, -margin / unit.scale):
        return replace(found, verdict="no_worse")
    return replace(found, verdict="worse") if is_significant(-good, 0) else found


def _width(sides: list[RatedSample], span: float | None) -> float:
    if span:
        return span / sides[0].judged.scale
    values = [part for one in sides for part in (one.judged.values, one.ratings[one.is_rated])]
    return float(np.ptp(np.concatenate(values))) or 1


def _spread(sides: list[RatedSample], width: float) -> Spread:
    if any(side.is_rated.sum() < 3 for side in sides):
        return Spread(0, 0, (1,), "runs")
    # The effective sample size is at most that of the rated inputs and sessions.
    rated = [spread(side.judged.where(side.is_rated)) for side in sides]
    found = spread(*(_pseudo_values(side, width) for side in sides))
    # One unseen error of the judge on each side: a few ratings that all agree prove little.
    unseen = sum((width / (one.samples + 1)) ** 2 for one in rated)
    fewest = min(rated, key=lambda one: one.samples)
    return Spread(found.centre, found.variance + unseen, fewest.effective_sizes, fewest.unit)


def _pseudo_values(side: RatedSample, width: float) -> Sample:
    judged, is_rated = side.judged, side.is_rated
    scores, ratings = judged.values[is_rated], side.ratings[is_rated]
    weights, count = judged.weights[is_rated], int(is_rated.sum())
    # How far to trust the judge: the slope of ratings on scores, and 1 until they say otherwise.
    centred, prior = scores - scores.mean(), width**2 / 4
    weight_of_judge = np.clip((centred @ ratings + prior) / (centred @ centred + prior), 0, 1)
    errors = ratings - weight_of_judge * scores
    bias = np.average(errors, weights=weights)
    values = weight_of_judge * judged.values + bias
    # The bias and the weight were fitted to these same ratings, which hides some of their spread.
    values[is_rated] += (errors - bias) / weights.sum() * math.sqrt(count / (count - 2))
    return replace(judged, values=values, is_rate=False)
