"""The verdict on one metric, for version B against version A.

Two things must agree: the interval of the difference in means leaves out 0, and a test that assumes
no shape of the values finds the same. Either alone is fooled by some small or lopsided samples.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
import scipy

from obagent_evals.statistics import estimates
from obagent_evals.statistics.estimates import Estimate
from obagent_evals.statistics.samples import (
    Floats,
    Observation,
    Pair,
    pair_means,
    pair_up,
    run_means,
)

_EXACT_LEVEL: Final = 1 - estimates.CONFIDENCE
# Rank tests are only approximate among ties, so they are held to a stricter level.
_RANK_LEVEL: Final = 0.04
_POWER: Final = 0.8
# Fewer than this seldom give a verdict, and cannot say how much the values vary.
_FEWEST_USEFUL_RUNS: Final = 10
Name = Literal["better", "worse", "unclear"]
_Direction = Literal["greater", "less"]


@dataclass(frozen=True)
class Verdict:
    """`difference` is B minus A, and `samples` the independent samples of each that it rests on.

    When unclear, about `more_runs` further runs of each version would tell a difference the size of
    `detectable`, four times in five. It is 0 when all the values are equal. `pairs` is empty unless
    the versions were compared in pairs.
    """

    verdict: Name
    samples: tuple[int, int]
    difference: Estimate | None = None
    pairs: Sequence[Pair] = ()
    more_runs: int | None = None
    detectable: float | None = None


def judge(
    a: Sequence[Observation], b: Sequence[Observation], *, lower_is_better: bool = False
) -> Verdict:
    """Both sides come oldest first, with finite values, and without the unknown outcomes."""
    pairs = pair_up(a, b)
    paired = pair_means(pairs) if pairs else None
    before, after = paired or (run_means(a), run_means(b))
    samples = (len(before), len(after))
    pairs = pairs if paired else []
    if not min(samples):
        return Verdict("unclear", samples, more_runs=_FEWEST_USEFUL_RUNS)

    is_rate = estimates.is_yes_or_no(a) and estimates.is_yes_or_no(b)
    terms = _terms(before, after, is_paired=bool(paired), is_rate=is_rate)
    change = float(after.mean() - before.mean())
    low, high = estimates.interval_of_sum(*terms)
    if low is not None and high is not None:
        bound = 1 if is_rate else math.inf
        low, high = max(min(low, change), -bound), min(max(high, change), bound)
        direction: _Direction = "greater" if change > 0 else "less"
        agrees = _pairs_agree if paired else _runs_agree
        if not low <= 0 <= high and agrees(before, after, direction):
            is_better = (change < 0) == lower_is_better
            name: Name = "better" if is_better else "worse"
            return Verdict(name, samples, Estimate(change, low, high), pairs)
    more_runs, detectable = _runs_to_tell(terms, change, min(samples))
    return Verdict("unclear", samples, Estimate(change, low, high), pairs, more_runs, detectable)


def _terms(before: Floats, after: Floats, *, is_paired: bool, is_rate: bool) -> list[Floats]:
    """Independent samples whose means add up to the difference.

    A rate gets one made-up outcome each way, as Agresti and Caffo advise: otherwise a few runs that
    all succeeded would seem to have no uncertainty.
    """
    if is_paired:
        return [np.append(after - before, [-1, 1] * is_rate)]
    return [np.append(after, [0, 1] * is_rate), -np.append(before, [0, 1] * is_rate)]


def _pairs_agree(before: Floats, after: Floats, direction: _Direction) -> bool:
    changes = (after - before)[after != before]
    if not np.ptp(np.abs(changes)):
        rises = int((changes > 0).sum())
        return (
            2 * scipy.stats.binomtest(rises, len(changes), alternative=direction).pvalue
            <= _EXACT_LEVEL
        )
    return bool(2 * scipy.stats.wilcoxon(changes, alternative=direction).pvalue <= _RANK_LEVEL)


def _runs_agree(before: Floats, after: Floats, direction: _Direction) -> bool:
    values = np.union1d(before, after)
    if len(values) == 2:
        table = np.array(
            [[(side == value).sum() for value in values[::-1]] for side in (after, before)]
        )
        return bool(
            2 * scipy.stats.fisher_exact(table, alternative=direction).pvalue <= _EXACT_LEVEL
        )
    return bool(
        2 * scipy.stats.mannwhitneyu(after, before, alternative=direction).pvalue <= _RANK_LEVEL
    )


def _runs_to_tell(terms: list[Floats], change: float, runs: int) -> tuple[int, float | None]:
    error = estimates.standard_error(*terms)
    to_be_useful = _FEWEST_USEFUL_RUNS - runs
    if not error:
        return max(to_be_useful, 0), abs(change) or None
    # A change smaller than its own error is no guide to the true one.
    detectable = max(abs(change), error)
    errors_needed = scipy.stats.norm.isf(_EXACT_LEVEL / 2) + scipy.stats.norm.ppf(_POWER)
    variance = sum(float(term.var(ddof=1)) for term in terms)
    needed = math.ceil(variance * (errors_needed / detectable) ** 2)
    return max(needed - runs, to_be_useful, runs // 2), detectable
