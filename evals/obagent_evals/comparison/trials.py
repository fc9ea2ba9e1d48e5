"""A trial's two sides, compared on the inputs that they share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from obagent_evals.comparison import metrics
from obagent_evals.comparison.findings import (
    Finding,
    Findings,
    MetricOutcomes,
    Question,
    compare_metrics,
)
from obagent_evals.comparison.metrics import Metric, Outcome
from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.comparison.success import mismatch
from obagent_evals.language import _


class PairSide(NamedTuple):
    """One side on one input. `unscored` names the scorers that raised on its output."""

    outcome: Outcome
    unscored: Sequence[str] = ()


class Pair(NamedTuple):
    """The ids are those of the input's source. Pairs that share one are not independent."""

    a: PairSide
    b: PairSide
    input_id: str
    run_id: str
    session_id: str = ""


class TrialDesign(NamedTuple):
    """`instances` is the planned number of pairs, and `versions_a` that of A's versions."""

    instances: int
    question: Question
    is_rerun: bool
    by_outcome: bool = False
    model_call_only: bool = False
    versions_a: int = 1
    # False where A only states a dataset's outputs again, and so takes no time or tokens.
    has_costs: bool = True
    # The scorers that are a rubric and a model.
    judges: Sequence[str] = ()


class TrialVerdict(NamedTuple):
    """`no_verdict` says why the finding that was asked about must not be read as a verdict."""

    compared: Findings
    no_verdict: str
    cautions: list[str]


def compare_trial(
    pairs: Sequence[Pair],
    design: TrialDesign,
    question: Question,
    definitions: Mapping[str, ScoreDefinition],
) -> TrialVerdict:
    """Raises `CannotCompare`. `question` may differ from the one that the trial was made for."""
    pairs = [
        pair._replace(
            a=_stopped_as_failed(pair.a, was_run=design.is_rerun),
            b=_stopped_as_failed(pair.b, was_run=True),
        )
        for pair in pairs
    ]
    a = [_clustered(pair.a.outcome, pair) for pair in pairs]
    b = [_clustered(pair.b.outcome, pair) for pair in pairs]
    names = sorted({name for one in b for name in one.scores} | _scores_of_a_alone(pairs, a))
    scores = [_score(name, a + b, definitions.get(name), design.question) for name in names]
    success, *costs = metrics.BUILT_IN if design.has_costs else metrics.BUILT_IN[:1]
    compared = compare_metrics(
        [_measured(one, a, b) for one in (success, *scores, *costs)], question
    )

    outcomes = [one.outcome for pair in pairs for one in (pair.a, pair.b)]
    runs = {outcome.inst_id: outcome.run_id for outcome in outcomes}
    for flip in compared.flipped:
        flip.a.run_id, flip.b.run_id = runs[flip.a.inst_id], runs[flip.b.inst_id]
    if unlike := mismatch(a, b):
        compared.findings[0].withdraw(unlike.reason)
    for finding in compared.findings:
        # Whoever asks about latency gets its verdict, with a warning.
        is_aside = finding.metric == metrics.LATENCY and finding is not compared.finding
        if is_aside and not design.is_rerun:
            finding.withdraw(_timed_differently())
    if reason := _why_no_verdict(pairs, design, compared.finding):
        for finding in compared.findings:
            finding.withdraw(reason)
    cautions = list(_cautions(pairs, design, compared.finding, has_scores=bool(scores)))
    [metric] = (one for one in (success, *scores, *costs) if one.name == compared.finding.metric)
    if lone := _count_one_sided(metric, pairs, a, b):
        text = _(
            "Pairs that have {metric} on one side only are left out of it: {n}.",
            metric=metric.name,
            n=lone,
        )
        cautions.append(text)
    return TrialVerdict(compared, compared.finding.no_verdict, cautions)


def _stopped_as_failed(side: PairSide, *, was_run: bool) -> PairSide:
    """A halted or cancelled call gave no output. A recording's user may have cancelled it."""
    status = side.outcome.status
    if status == "halted" or (status == "interrupted" and was_run):
        return side._replace(outcome=replace(side.outcome, status="failed", ok=False))
    return side


def _count_one_sided(
    metric: Metric, pairs: Sequence[Pair], a: Sequence[Outcome], b: Sequence[Outcome]
) -> int:
    """Without the pairs on which the scorer raised, which have a warning of their own."""
    return sum(
        len(metric.observations(both)) == 1 and not _scorer_raised(pair, metric.name)
        for pair, *both in zip(pairs, a, b, strict=True)
    )


def _scorer_raised(pair: Pair, metric: str) -> bool:
    return metrics.score_of(metric) in (*pair.a.unscored, *pair.b.unscored)


def _clustered(outcome: Outcome, pair: Pair) -> Outcome:
    return replace(
        outcome,
        run_id=pair.run_id,
        input_id=pair.input_id,
        session_id=pair.session_id,
        scores=dict(outcome.scores),
    )


def _scores_of_a_alone(pairs: Sequence[Pair], a: Sequence[Outcome]) -> set[str]:
    """A's scores, where B has none because it gave nothing that could be scored."""
    had_nothing = all(pair.b.outcome.status == "failed" or pair.b.unscored for pair in pairs)
    return {name for one in a for name in one.scores} if had_nothing else set()


def _score(
    name: str, outcomes: Sequence[Outcome], definition: ScoreDefinition | None, planned: Question
) -> Metric:
    """A call that raised gets the worst score: left out, crashing on hard inputs would pay."""
    definition = definition or ScoreDefinition(name=name)
    if planned.lower_is_better and name == metrics.score_of(planned.metric):
        definition = replace(definition, lower_is_better=True)
    seen = [one.scores[name] for one in outcomes if name in one.scores]
    ends = definition.bounds if definition.span else (0, 1)
    worst = max(*seen, ends[1]) if definition.lower_is_better else min(*seen, ends[0])
    for one in outcomes:
        if one.status == "failed":
            one.scores.setdefault(name, worst)
    return metrics.score_metric(name, outcomes, definition)


def _measured(metric: Metric, a: Sequence[Outcome], b: Sequence[Outcome]) -> MetricOutcomes:
    """Only complete pairs, so that both sides are measured on the same inputs."""
    whole = [both for both in zip(a, b, strict=True) if len(metric.observations(both)) == 2]
    # A recording is paired with each of the repeats, and counts once.
    before = list({one.inst_id: one for one, _b in whole}.values())
    return MetricOutcomes(metric, before, [one for _a, one in whole])


def _why_no_verdict(pairs: Sequence[Pair], design: TrialDesign, finding: Finding) -> str:
    if design.by_outcome and not design.is_rerun:
        return _(
            "These instances were chosen by how they went, and a second try makes even an "
            "unchanged module look better. Give the old version as the baseline, to run it too."
        )
    # A candidate that breaks the scorer would otherwise be compared on its few valid outputs.
    left_out = sum(_scorer_raised(pair, finding.metric) for pair in pairs)
    if 2 * left_out > len(pairs) and finding.verdict != "worse":
        return _(
            "The scorer {name} raised on most pairs. Fix it, or the outputs that it cannot read.",
            name=metrics.score_of(finding.metric),
        )
    return ""


def _timed_differently() -> str:
    return _(
        "A was timed where it was recorded, and B in the trial. To compare like with like, "
        "give the old version as the baseline."
    )


def _cautions(
    pairs: Sequence[Pair], design: TrialDesign, deciding: Finding, *, has_scores: bool
) -> Iterator[str]:
    sides = [pair.a for pair in pairs], [pair.b for pair in pairs]
    if len(pairs) < design.instances:
        yield _("Only {n} of its {all} inputs have a result.", n=len(pairs), all=design.instances)
    if design.versions_a > 1:
        yield _("A is a mixture of {n} versions.", n=design.versions_a)
    if design.by_outcome and design.is_rerun:
        yield _("The inputs were chosen by how they went, so this says nothing about the others.")
    if design.model_call_only and not design.is_rerun:
        yield _("A went through the module's own code, and B is only its model call.")
    if deciding.metric == metrics.LATENCY and not design.is_rerun:
        yield _timed_differently()
    a, b = (sum(one.outcome.status == "failed" for one in side) for side in sides)
    if has_scores and (a or b):
        yield _("Calls that raised count as the worst score: {a} in A, {b} in B.", a=a, b=b)
    for name in design.judges:
        yield _(
            "The judge {name} is not checked against people on these outputs, so a difference may "
            "be its own bias.",
            name=name,
        )
    unscored = [Counter(name for one in side for name in one.unscored) for side in sides]
    for name in sorted(unscored[0] | unscored[1]):
        yield _(
            "The scorer {name} raised on {a} outputs of A and {b} of B. Those pairs are left out "
            "of its score.",
            name=name,
            a=unscored[0][name],
            b=unscored[1][name],
        )
