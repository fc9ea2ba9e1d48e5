"""Two versions of a module: what differs in their structure, and in how they did."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from fastapi import HTTPException

from obagent_collector.store.reader import Reader
from obagent_console.modules import instances
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.verdicts import metrics
from obagent_console.modules.verdicts.cautions import Caution, cautions
from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.metrics import Metric
from obagent_console.modules.verdicts.neighbours import Neighbours, sample
from obagent_console.web.language import _
from obagent_evals.statistics import estimates
from obagent_evals.statistics.estimates import Estimate
from obagent_evals.statistics.samples import Observation, Pair
from obagent_evals.statistics.verdict import Name, judge

MAX_FLIPS: Final = 50


@dataclass(kw_only=True)
class Side:
    """`compared` of its instances were read. `left_out` counts those that success leaves out."""

    version: Version
    compared: int
    left_out: dict[str, int]


@dataclass(kw_only=True)
class Figure:
    """One version on one metric. Latency also has its quantiles."""

    instances: int
    runs: int
    mean: Estimate | None
    p50: Estimate | None = None
    p95: Estimate | None = None


@dataclass(kw_only=True)
class Finding:
    """`difference` is B minus A, from `pairs` of instances with equal input if there are any.

    When unclear, about `more_runs` of each version would tell a difference of `detectable`.
    """

    metric: str
    unit: str
    lower_is_better: bool
    verdict: Name
    a: Figure
    b: Figure
    difference: Estimate | None
    pairs: int
    improved: int
    regressed: int
    more_runs: int | None
    detectable: float | None


@dataclass(kw_only=True)
class Flip:
    """An input on which the two versions did differently."""

    improved: bool
    slots: Any
    a: Observation
    b: Observation


@dataclass(kw_only=True)
class Comparison:
    """`verdict` is that of `metric`. `changes` is None where a structure is not known."""

    module_key: str
    verdict: Name
    metric: str
    a: Side
    b: Side
    findings: list[Finding]
    changes: list[Change] | None
    warnings: list[Caution]
    flipped: list[Flip]

    @property
    def finding(self) -> Finding:
        return next(finding for finding in self.findings if finding.metric == self.metric)


class Measured(NamedTuple):
    metric: Metric
    a: list[Outcome]
    b: list[Outcome]


def compare(
    reader: Reader, history: History, a: str, b: str, metric: str, *, lower_is_better: bool = False
) -> Comparison:
    """`a` and `b` are as `History.pair` takes them. `lower_is_better` turns a score around."""
    key, versions = history.module_key, history.pair(a, b)
    before, after = (instances.read_outcomes(reader, key, version) for version in versions)
    measured = [Measured(one, before, after) for one in metrics.BUILT_IN]
    # Scores are rare, so the scored instances need not be among the latest.
    if scores := instances.read_scores(reader, key).of_instance:
        scored = [instances.read_outcomes(reader, key, v, only_scored=True) for v in versions]
        measured[1:1] = [Measured(metrics.score_metric(*one), *scored) for one in scores.items()]
    finding, findings, flipped = weigh(reader, measured, metric, lower_is_better=lower_is_better)

    [changes] = history.steps(versions[::-1])
    neighbours = Neighbours(instances.read_calls(reader, sample(before) + sample(after)))
    model_changed = any(change.part == "model" for change in changes or ())
    return Comparison(
        module_key=key,
        verdict=finding.verdict,
        metric=finding.metric,
        a=side_of(versions[0], before, instances.count_unfinished(reader, key, versions[0].id)),
        b=side_of(versions[1], after, instances.count_unfinished(reader, key, versions[1].id)),
        findings=findings,
        changes=changes,
        warnings=list(cautions(before, after, neighbours, model_changed=model_changed)),
        flipped=flipped,
    )


def weigh(
    reader: Reader, measured: Sequence[Measured], metric: str, *, lower_is_better: bool
) -> tuple[Finding, list[Finding], list[Flip]]:
    """The finding on `metric`, those on every metric, and the inputs that flipped on `metric`."""
    chosen = _chosen(measured, metric)
    findings, flipped = [], []
    for one in measured:
        is_turned = one is chosen and lower_is_better
        judged = one.metric._replace(lower_is_better=True) if is_turned else one.metric
        finding, pairs = _finding(judged, one.a, one.b)
        findings.append(finding)
        if one is chosen:
            flipped = _flips(reader, pairs, judged, one.b)
    return findings[measured.index(chosen)], findings, flipped


def _chosen(measured: Sequence[Measured], name: str) -> Measured:
    by_name = {one.metric.name: one for one in measured}
    if found := by_name.get(name) or by_name.get(name.removeprefix(metrics.SCORE_PREFIX)):
        return found
    names = ", ".join(by_name)
    raise HTTPException(400, _("It has no metric “{name}”, only {names}.", name=name, names=names))


def side_of(version: Version, outcomes: Sequence[Outcome], unfinished: Mapping[str, int]) -> Side:
    left_out = Counter({"unknown": 0, "paused": 0, "running": 0, "lost": 0})
    left_out.update(unfinished)
    left_out.update(
        "paused" if outcome.status == "paused" else "unknown"
        for outcome in outcomes
        if outcome.status == "paused" or outcome.ok is None
    )
    return Side(version=version, compared=len(outcomes), left_out=dict(left_out))


def _finding(
    metric: Metric, before: Sequence[Outcome], after: Sequence[Outcome]
) -> tuple[Finding, Sequence[Pair]]:
    a, b = metric.observations(before), metric.observations(after)
    found = judge(a, b, lower_is_better=metric.lower_is_better)
    gains = [_gain(pair, metric) for pair in found.pairs]
    finding = Finding(
        metric=metric.name,
        unit=metric.unit,
        lower_is_better=metric.lower_is_better,
        verdict=found.verdict,
        a=_figure(metric, a),
        b=_figure(metric, b),
        difference=found.difference,
        pairs=len(gains),
        improved=sum(gain > 0 for gain in gains),
        regressed=sum(gain < 0 for gain in gains),
        more_runs=found.more_runs,
        detectable=found.detectable,
    )
    return finding, found.pairs


def _figure(metric: Metric, observations: Sequence[Observation]) -> Figure:
    runs = len({one.run_id for one in observations})
    figure = Figure(instances=len(observations), runs=runs, mean=estimates.mean(observations))
    if metric.name == metrics.LATENCY:
        figure.p50, figure.p95 = (estimates.quantile(observations, q) for q in (0.5, 0.95))
    return figure


def _gain(pair: Pair, metric: Metric) -> float:
    return (pair.b.value - pair.a.value) * (-1 if metric.lower_is_better else 1)


def _flips(
    reader: Reader, pairs: Sequence[Pair], metric: Metric, after: Sequence[Outcome]
) -> list[Flip]:
    """The largest changes, regressions first."""
    changed = [pair for pair in pairs if _gain(pair, metric)]
    changed.sort(key=lambda pair: (_gain(pair, metric) > 0, -abs(_gain(pair, metric))))
    shown = {pair.b.inst_id: pair for pair in changed[:MAX_FLIPS]}
    if not shown:
        return []
    contents = instances.read_contents(reader, [one for one in after if one.inst_id in shown])
    return [
        Flip(
            improved=_gain(pair, metric) > 0,
            slots=contents[inst_id].slots if inst_id in contents else None,
            a=pair.a,
            b=pair.b,
        )
        for inst_id, pair in shown.items()
    ]
