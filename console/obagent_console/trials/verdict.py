"""A trial's two sides, compared in pairs on the recorded inputs that they share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fastapi import HTTPException

from obagent_collector.store.reader import Reader
from obagent_console.modules import queries as modules
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.verdicts import metrics
from obagent_console.modules.verdicts.cautions import Caution
from obagent_console.modules.verdicts.changes import Change, changes_between
from obagent_console.modules.verdicts.comparison import (
    Comparison,
    Finding,
    Measured,
    side_of,
    weigh,
)
from obagent_console.modules.verdicts.metrics import Metric
from obagent_console.trials import queries as trials
from obagent_console.trials.queries import Attempt, Plan
from obagent_console.web.language import _


@dataclass(kw_only=True)
class Trial:
    """`no_verdict` says why the comparison must not be read as one. Its findings are unclear."""

    trial_id: str
    comparison: Comparison
    is_rerun: bool
    no_verdict: str


class _Half(NamedTuple):
    attempt: Attempt
    outcome: Outcome


_Pair = tuple[_Half, _Half]


def judge_trial(reader: Reader, trial_id: str, metric: str = "") -> Trial:
    """Raises a 404 until both sides have finished with one instance."""
    pairs = _read_pairs(reader, trial_id)
    if not pairs:
        raise HTTPException(404, _("No trial with this id has a result yet."))
    plan = pairs[0][1].attempt.plan
    is_rerun = all(a.attempt.subject != a.attempt.origin for a, _b in pairs)
    metric = metric or plan.metric
    is_turned = plan.lower_is_better and metric == plan.metric

    halves = [half for pair in pairs for half in pair]
    scores = [
        _score(name, by_span, halves, plan)
        for name, by_span in trials.read_scores(reader, trial_id).items()
    ]
    success, *costs = metrics.BUILT_IN
    measured = [_measured(one, pairs) for one in (success, *scores, *costs)]
    finding, findings, flipped = weigh(reader, measured, metric, lower_is_better=is_turned)
    runs = {half.outcome.inst_id: half.attempt.subject.run_id for half in halves}
    for flip in flipped:
        flip.a.run_id, flip.b.run_id = runs[flip.a.inst_id], runs[flip.b.inst_id]

    no_verdict = _why_no_verdict(plan, pairs, finding, is_rerun=is_rerun)
    if no_verdict:
        for one in findings:
            one.verdict, one.difference, one.more_runs, one.detectable = "unclear", None, None, None

    before, after = ([pair[side] for pair in pairs] for side in (0, 1))
    version_a, key_a, versions_a = trials.read_side(reader, [half.attempt for half in before])
    version_b, key_b, _count = trials.read_side(reader, [half.attempt for half in after])
    # The page is headed by B's title, and a trial's own instances do not have the module's.
    version_b.title = "" if is_rerun else version_a.title
    warnings = _cautions(
        plan, before, after, versions_a, finding, is_rerun=is_rerun, has_scores=bool(scores)
    )
    comparison = Comparison(
        module_key=plan.module_key,
        verdict=finding.verdict,
        metric=finding.metric,
        a=side_of(version_a, [half.outcome for half in before], {}),
        b=side_of(version_b, [half.outcome for half in after], {}),
        findings=findings,
        changes=_changes(reader, (key_a, version_a), (key_b, version_b)),
        warnings=[Caution("trial", text) for text in warnings],
        flipped=flipped,
    )
    return Trial(trial_id=trial_id, comparison=comparison, is_rerun=is_rerun, no_verdict=no_verdict)


def _why_no_verdict(plan: Plan, pairs: Sequence[_Pair], finding: Finding, *, is_rerun: bool) -> str:
    if plan.by_outcome and not is_rerun:
        return _(
            "These instances were chosen by how they went, and a second try makes even an "
            "unchanged module look better. Give the old version as the baseline, to run it too."
        )
    # A candidate that breaks the scorer would otherwise be judged on its few sound outputs.
    scorer = finding.metric.removeprefix(metrics.SCORE_PREFIX)
    left_out = sum(any(scorer in half.attempt.unscored for half in pair) for pair in pairs)
    if 2 * left_out > len(pairs) and finding.verdict != "worse":
        return _(
            "The scorer {name} raised on most pairs. Mend it, or the outputs that it cannot read.",
            name=scorer,
        )
    return ""


def _read_pairs(reader: Reader, trial_id: str) -> list[_Pair]:
    """Each outcome takes its origin's run and id, which is what clusters and pairs them."""
    attempts = trials.read_attempts(reader, trial_id)
    sides: dict[str, dict[str, _Half]] = {"a": {}, "b": {}}
    for side, halves in sides.items():
        own = [attempt for attempt in attempts if attempt.side == side]
        outcomes = trials.read_outcomes(reader, own)
        for attempt in own:
            if outcome := outcomes.get(attempt.subject.inst_id):
                origin = attempt.origin
                outcome = replace(outcome, run_id=origin.run_id, slots_hash=origin.inst_id)
                halves[origin.inst_id] = _Half(attempt, outcome)
    return [(a, sides["b"][origin]) for origin, a in sides["a"].items() if origin in sides["b"]]


def _score(name: str, by_span: Mapping[str, float], halves: Sequence[_Half], plan: Plan) -> Metric:
    """A call that raised gets the worst score: left out, crashing on hard inputs would pay."""
    known = {
        half.outcome.inst_id: by_span[half.attempt.scored_id]
        for half in halves
        if half.attempt.scored_id in by_span
    }
    is_turned = plan.lower_is_better and name == plan.metric.removeprefix(metrics.SCORE_PREFIX)
    seen = list(known.values())
    worst = max([*seen, 1]) if is_turned else min([*seen, 0])
    raised = {half.outcome.inst_id: worst for half in halves if half.outcome.status == "failed"}
    return metrics.score_metric(name, raised | known)._replace(lower_is_better=is_turned)


def _measured(metric: Metric, pairs: Sequence[_Pair]) -> Measured:
    """Only whole pairs, so that both sides are judged on the same inputs."""
    outcomes = ((a.outcome, b.outcome) for a, b in pairs)
    whole = [both for both in outcomes if len(metric.observations(both)) == 2]
    return Measured(metric, [a for a, _b in whole], [b for _a, b in whole])


def _changes(reader: Reader, *sides: tuple[str, Version]) -> list[Change] | None:
    found = (modules.read_definitions(reader, key, [one.id]).get(one.id) for key, one in sides)
    old, new = (definition.structure if definition else None for definition in found)
    return changes_between(old, new) if isinstance(old, dict) and isinstance(new, dict) else None


def _cautions(
    plan: Plan,
    before: Sequence[_Half],
    after: Sequence[_Half],
    versions_a: int,
    deciding: Finding,
    *,
    is_rerun: bool,
    has_scores: bool,
) -> Iterator[str]:
    if len(after) < plan.instances:
        yield _("Only {n} of its {all} inputs have a result.", n=len(after), all=plan.instances)
    if versions_a > 1:
        yield _("A is a mixture of {n} versions.", n=versions_a)
    if plan.by_outcome and is_rerun:
        yield _("The inputs were chosen by how they went, so this says nothing about the others.")
    if plan.model_call_only and not is_rerun:
        yield _("A went through the module's own code, and B is only its model call.")
    if deciding.metric == "latency" and not is_rerun:
        yield _(
            "A was timed where it was recorded, and B in the trial. To compare like with like, "
            "give the old version as the baseline."
        )
    a, b = (sum(half.outcome.status == "failed" for half in side) for side in (before, after))
    if has_scores and (a or b):
        yield _("Calls that raised count as the worst score: {a} in A, {b} in B.", a=a, b=b)
    unscored = [
        Counter(name for half in side for name in half.attempt.unscored) for side in (before, after)
    ]
    for name in sorted(unscored[0] | unscored[1]):
        yield _(
            "The scorer {name} raised on {a} outputs of A and {b} of B. Those pairs are left out "
            "of its score.",
            name=name,
            a=unscored[0][name],
            b=unscored[1][name],
        )
