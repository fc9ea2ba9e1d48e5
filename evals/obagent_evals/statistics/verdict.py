"""The verdict on one metric, for version B against version A.

Two things must agree: the clustered interval of the difference in means excludes 0, and a
nonparametric test finds the same. Either alone gives false verdicts on some samples.
"""

import math
from dataclasses import dataclass, replace
from typing import Final, Literal

import numpy as np
import scipy

from obagent_evals.statistics.clustering import MIN_USEFUL_SAMPLES, Spread, Unit, spread
from obagent_evals.statistics.estimates import LEVEL, Estimate
from obagent_evals.statistics.samples import Floats, Mask, Sample, in_common_groups, pairs_of

# Intervals and rank tests are approximate, so they are held to this share of an exact test's level.
_STRICTER: Final = 0.8
_POWER: Final = 0.8
_MAX_ENUMERATED: Final = 13
VerdictName = Literal["better", "worse", "no_worse", "unclear"]
Doubt = Literal["", "common", "chance"]
_Direction = Literal["greater", "less"]


@dataclass(frozen=True)
class Verdict:
    """`difference` is B minus A. The smaller side amounts to `samples` independent `unit`s.

    When unclear, about `more` further units of each version would detect a difference the size of
    `detectable`, with 80% power. It is 0 when all the values are equal. `doubt` says why an
    interval that excludes 0 was not enough: it rests on a common input or session, or the second
    check put it down to chance.
    """

    verdict: VerdictName
    samples: int
    unit: Unit = "runs"
    difference: Estimate | None = None
    is_paired: bool = False
    more: int | None = None
    detectable: float | None = None
    doubt: Doubt = ""


def decide(
    before: Sample,
    after: Sample,
    *,
    lower_is_better: bool = False,
    margin: float | None = None,
    span: float | None = None,
    level: float = LEVEL,
) -> Verdict:
    """`level` is the false positive rate: the chance of a verdict between equal versions.

    With a `margin`, B is `no_worse` once a loss of that size is ruled out. `span` is then the width
    of the metric's scale, where it has one.
    """
    if not (before and after):
        return Verdict("unclear", 0, more=MIN_USEFUL_SAMPLES)
    whole = spread(before, after)
    usual = _without_common_groups(before, after)
    # What holds only with the common inputs may be one input's luck, so it must hold without too.
    spreads, padded = [whole], [_padded(whole, before, after)]
    if len(usual[0]) + len(usual[1]) < len(before) + len(after):
        spreads.append(spread(*usual) if all(usual) else whole._replace(effective_sizes=(1, 1)))
        padded.append(_padded(spreads[1], *usual) if all(usual) else spreads[1])
    difference = difference_of(before, whole.centre, padded[0].interval(LEVEL))
    found = Verdict("unclear", round(whole.samples), whole.unit, difference, _are_paired(*usual))

    sign = 1 if whole.centre > 0 else -1
    clear = [exceeds(one, sign, 0, level) for one in padded]
    differs = all(clear) and _rank_test_agrees(*usual, found.is_paired, sign, level)
    good = -1 if lower_is_better else 1
    if differs and sign == good:
        return replace(found, verdict="better")
    if margin is not None:
        width = span / before.scale if span else _width(before, after)
        loss = -margin / before.scale
        if all(exceeds(one.with_pseudo_changes(width), good, loss, level) for one in spreads):
            return replace(found, verdict="no_worse")
    if differs:
        return replace(found, verdict="worse")

    more, detectable = _more_samples_needed(padded[0], whole, level)
    doubt: Doubt = "common" if clear[0] and not all(clear) else "chance"
    leaves_out_zero = difference.low is not None and not difference.low <= 0 <= (
        difference.high or 0
    )
    return replace(
        found,
        more=more,
        detectable=detectable and before.unscaled(detectable),
        doubt=doubt if leaves_out_zero else "",
    )


def _padded(found: Spread, before: Sample, after: Sample) -> Spread:
    return found.with_pseudo_outcomes(before.mean, after.mean) if before.is_rate else found


def outside_common_groups(*sides: Sample) -> list[Mask]:
    """For each side, the observations of no common input or session."""
    masks = (in_common_groups(sides, grouping) for grouping in ("inputs", "sessions"))
    return [~(a | b) for a, b in zip(*masks, strict=True)]


def _without_common_groups(*sides: Sample) -> tuple[Sample, Sample]:
    before, after = map(Sample.where, sides, outside_common_groups(*sides))
    return before, after


def _are_paired(before: Sample, after: Sample) -> bool:
    """Whether most instances of each side have an input that the other met too."""
    shared = np.intersect1d(before.inputs, after.inputs)
    return all(2 * np.isin(side.inputs, shared).sum() > len(side) for side in (before, after))


def difference_of(side: Sample, change: float, interval: tuple[float, float] | None) -> Estimate:
    if interval is None:
        return Estimate(side.unscaled(change))
    bound = 1 if side.is_rate else math.inf
    low, high = max(min(interval[0], change), -bound), min(max(interval[1], change), bound)
    return Estimate(*map(side.unscaled, (change, low, high)))


def exceeds(found: Spread, sign: int, bound: float, level: float) -> bool:
    """Whether the difference, times `sign`, is significantly over `bound`."""
    interval = found.interval(_STRICTER * level)
    return interval is not None and min(sign * end for end in interval) > bound


def _width(before: Sample, after: Sample) -> float:
    values = np.concatenate([before.values, after.values])
    return 1 if before.is_rate else float(np.ptp(values) or abs(values[0]))


def _rank_test_agrees(
    before: Sample, after: Sample, is_paired: bool, sign: int, level: float
) -> bool:
    direction: _Direction = "greater" if sign > 0 else "less"
    if is_paired:
        return 2 * _p_of_pairs(pairs_of(before, after).changes, direction) <= level
    return 2 * _p_of_runs(before.run_means, after.run_means, direction) <= level


def _p_of_pairs(changes: Floats, direction: _Direction) -> float:
    changes = changes[changes != 0]
    if not len(changes):
        return 1
    if np.ptp(np.abs(changes)):
        return _p_of_signed_ranks(changes, direction) / _STRICTER
    rises = int((changes > 0).sum())
    return float(scipy.stats.binomtest(rises, len(changes), alternative=direction).pvalue)


def _p_of_signed_ranks(changes: Floats, direction: _Direction) -> float:
    """Wilcoxon's test. For a few changes with ties, SciPy takes seconds to try every sign."""
    if len(changes) > _MAX_ENUMERATED:
        return float(scipy.stats.wilcoxon(changes, alternative=direction).pvalue)
    ranks, sums = scipy.stats.rankdata(np.abs(changes)), np.zeros(1)
    for rank in ranks:
        sums = np.concatenate([sums, sums + rank])
    observed = ranks[changes > 0 if direction == "greater" else changes < 0].sum()
    return float(np.mean(sums >= observed))


def _p_of_runs(before: Floats, after: Floats, direction: _Direction) -> float:
    values = np.union1d(before, after)[::-1]
    if len(values) > 2:
        ranks = scipy.stats.mannwhitneyu(after, before, alternative=direction)
        return float(ranks.pvalue) / _STRICTER
    if len(values) < 2:
        return 1
    table = np.array([[(side == value).sum() for value in values] for side in (after, before)])
    return float(scipy.stats.fisher_exact(table, alternative=direction).pvalue)


def _more_samples_needed(padded: Spread, plain: Spread, level: float) -> tuple[int, float | None]:
    samples, change, error = round(plain.samples), abs(plain.centre), math.sqrt(padded.variance)
    to_be_useful = MIN_USEFUL_SAMPLES - samples
    if error < 1e-12:
        return max(to_be_useful, 0), change if change > 1e-12 and samples > 1 else None
    # A change smaller than its own error is no guide to the true one.
    detectable = max(change, error)
    errors_needed = scipy.special.ndtri(1 - level / 2) + scipy.special.ndtri(_POWER)
    needed = math.ceil(padded.samples * (errors_needed * error / detectable) ** 2)
    return max(needed - samples, to_be_useful, samples // 2), detectable
