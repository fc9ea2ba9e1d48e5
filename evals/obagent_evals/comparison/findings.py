"""How two sides did on each metric, and the verdict on the one that was asked about."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, NamedTuple

import numpy as np

from obagent_evals.comparison import metrics
from obagent_evals.comparison.judge_check import JudgeCheck, JudgeRatings
from obagent_evals.comparison.metrics import Metric, Outcome
from obagent_evals.language import _
from obagent_evals.statistics import estimates
from obagent_evals.statistics.clustering import Unit
from obagent_evals.statistics.correction import ENOUGH_RATINGS, corrected_mean, decide_corrected
from obagent_evals.statistics.estimates import LEVEL, Consistency, Estimate
from obagent_evals.statistics.observations import Observation
from obagent_evals.statistics.samples import Pairs, Sample, pairs_of, samples_of
from obagent_evals.statistics.verdict import Doubt, VerdictName, decide

MAX_FLIPS: Final = 50


class CannotCompare(ValueError):
    """The metric or the margin does not fit the data. The message says what would."""


class Question(NamedTuple):
    """`margin` is in the metric's unit, or a percentage: points of a share, or else of A."""

    metric: str = metrics.SUCCESS
    lower_is_better: bool = False
    margin: str = ""


class MetricOutcomes(NamedTuple):
    """Each side is ordered oldest first. `judged` is there for a score that a judge gives."""

    metric: Metric
    a: Sequence[Outcome]
    b: Sequence[Outcome]
    judged: JudgeRatings | None = None


@dataclass(kw_only=True)
class Figure:
    """One side on one metric. Latency also has its quantiles, and a share its consistency.

    An unknown input counts as an input of its own, and a run with no session as a session.
    """

    instances: int
    runs: int
    inputs: int
    sessions: int
    mean: Estimate | None
    p50: Estimate | None = None
    p95: Estimate | None = None
    consistency: Consistency | None = None


@dataclass(kw_only=True)
class Finding:
    """`difference` is B's mean minus A's. `pairs` counts shared inputs, or is 0 if unpaired.

    `improved` and `regressed` count such inputs. When unclear, about `more_runs` of each version
    would detect a difference of `detectable`; they must be new inputs or sessions if `counted_in`
    says so. Where `no_verdict` gives a reason, the sides cannot be compared on this metric.
    A judge's score has `judge`, which says whether the means and the verdict are corrected.
    """

    metric: str
    unit: str
    lower_is_better: bool
    verdict: VerdictName
    a: Figure
    b: Figure
    difference: Estimate | None
    pairs: int
    improved: int
    regressed: int
    more_runs: int | None
    detectable: float | None
    counted_in: Unit
    doubt: Doubt
    margin: float | None
    no_verdict: str = ""
    judge: JudgeCheck | None = None

    def withdraw(self, reason: str) -> None:
        self.verdict, self.no_verdict, self.doubt = "unclear", reason, ""
        self.difference = self.more_runs = self.detectable = None


@dataclass(kw_only=True)
class Flip:
    """An input on which the sides differ, with each side's mean and number of instances.

    `a` and `b` are the two instances that differ most in that direction.
    """

    improved: bool
    a: Observation
    b: Observation
    means: tuple[float, float]
    instances: tuple[int, int]
    slots: Any = None


class Findings(NamedTuple):
    """The finding that was asked about, every metric's, and the inputs that flipped on that."""

    finding: Finding
    findings: list[Finding]
    flipped: list[Flip]


def compare_metrics(
    measured: Sequence[MetricOutcomes], question: Question, *, level: float = LEVEL
) -> Findings:
    """Raises `CannotCompare`. `level` is the false positive rate."""
    chosen = find(measured, question.metric)
    if chosen is None:
        names = ", ".join(one.metric.name for one in measured)
        text = _("It has no metric “{name}”, only {names}.", name=question.metric, names=names)
        raise CannotCompare(text)
    # Only a score can be inverted. Fewer successes are never better.
    is_score = metrics.score_of(chosen.metric.name) is not None
    is_lower = chosen.metric.lower_is_better or (is_score and question.lower_is_better)
    directed = chosen._replace(metric=chosen.metric._replace(lower_is_better=is_lower))
    finding, flipped = _compare_metric(directed, question.margin, level)
    findings = [
        finding if one is chosen else _compare_metric(one, "", level)[0] for one in measured
    ]
    return Findings(finding, findings, flipped)


def find(measured: Sequence[MetricOutcomes], name: str) -> MetricOutcomes | None:
    """A score's plain name means the module's own, or else the run's."""
    by_name = {one.metric.name: one for one in measured}
    score = metrics.score_of(name) or ""
    meant = [name] if metrics.is_of_run(name) else [name, metrics.metric_of(score)]
    found = [by_name[one] for one in (*meant, metrics.RUN_PREFIX + score) if one in by_name]
    return next((one for one in found if one.a and one.b), found[0] if found else None)


def figure_of(metric: Metric, side: Sample) -> Figure:
    runs, inputs, sessions = (
        len(np.unique(one)) for one in (side.runs, side.inputs, side.sessions)
    )
    figure = Figure(
        instances=len(side), runs=runs, inputs=inputs, sessions=sessions, mean=estimates.mean(side)
    )
    if metric.name == metrics.LATENCY:
        figure.p50, figure.p95 = (estimates.quantile(side, level) for level in (0.5, 0.95))
    elif metric.unit == "share":
        figure.consistency = estimates.consistency(side, works=int(not metric.lower_is_better))
    return figure


def _compare_metric(
    measured: MetricOutcomes, margin_text: str, level: float
) -> tuple[Finding, list[Flip]]:
    metric = measured.metric
    seen = metric.observations(measured.a), metric.observations(measured.b)
    before, after = samples_of(*seen)
    a, b = figure_of(metric, before), figure_of(metric, after)
    margin = _margin(margin_text, metric, a) if margin_text else None
    test, check = partial(decide, before, after), None
    if judged := measured.judged:
        checked = judged.with_ratings(seen[0], before), judged.with_ratings(seen[1], after)
        rated_a, rated_b = (int(side.is_rated.sum()) for side in checked)
        check = JudgeCheck(
            version=judged.version,
            is_corrected=min(rated_a, rated_b) >= ENOUGH_RATINGS,
            ratings=(rated_a, rated_b),
            unscored=judged.unscored,
            means=(a.mean.value if a.mean else None, b.mean.value if b.mean else None),
        )
        if check.is_corrected:
            test = partial(decide_corrected, *checked)
            span = metric.span or (1 if metric.unit == "share" else None)
            a.mean, b.mean = (corrected_mean(side, span) for side in checked)
    found = test(
        lower_is_better=metric.lower_is_better,
        margin=margin,
        span=metric.span,
        level=level,
    )
    pairs = pairs_of(before, after)
    gains = pairs.changes * (-1 if metric.lower_is_better else 1)
    finding = Finding(
        metric=metric.name,
        unit=metric.unit,
        lower_is_better=metric.lower_is_better,
        verdict=found.verdict,
        a=a,
        b=b,
        difference=found.difference,
        pairs=len(gains) * found.is_paired,
        improved=int((gains > 0).sum()),
        regressed=int((gains < 0).sum()),
        more_runs=found.more,
        detectable=found.detectable,
        counted_in=found.unit,
        doubt=found.doubt,
        margin=margin,
        judge=check,
    )
    if check and (check.unscored[0] > len(before) or check.unscored[1] > len(after)):
        text = _(
            "The judge gave no score to most instances of one side ({a} in A, {b} in B), and the "
            "rest cannot stand for them. Its page says why.",
            a=check.unscored[0],
            b=check.unscored[1],
        )
        finding.withdraw(text)
    return finding, _flips(seen, (before, after), pairs, gains.tolist())


def _margin(text: str, metric: Metric, a: Figure) -> float:
    is_share = metric.unit == "share"
    try:
        base = 1 if is_share or not a.mean else abs(a.mean.value)
        return metrics.parse_margin(text, base, is_share=is_share)
    except ValueError as error:
        raise CannotCompare(str(error)) from None


def _flips(
    seen: Sequence[Sequence[Observation]], sides: Sequence[Sample], pairs: Pairs, gains: list[float]
) -> list[Flip]:
    """The largest changes, regressions first."""
    changed = [place for place, gain in enumerate(gains) if gain]
    changed.sort(key=lambda place: (gains[place] > 0, -abs(gains[place])))
    shown = pairs.inputs[changed[:MAX_FLIPS]]
    members: list[dict[int, list[Observation]]] = [defaultdict(list), defaultdict(list)]
    for observations, side, of_input in zip(seen, sides, members, strict=True):
        for place in np.flatnonzero(np.isin(side.inputs, shown))[::-1]:
            of_input[side.inputs[place]].append(observations[place])
    flips = []
    for place, code in zip(changed, shown, strict=False):
        a, b = members[0][code], members[1][code]
        before, after = (sides[0].unscaled(float(means[place])) for means in pairs[1:])
        of_a, of_b = (min, max) if after > before else (max, min)
        flips.append(
            Flip(
                improved=gains[place] > 0,
                a=of_a(a, key=lambda one: one.value),
                b=of_b(b, key=lambda one: one.value),
                means=(before, after),
                instances=(len(a), len(b)),
            )
        )
    return flips
