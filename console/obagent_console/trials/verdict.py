"""A stored trial's two sides, paired on the recorded inputs that they share."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from fastapi import HTTPException

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules import queries as modules
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.verdicts.changes import Change, changes_between
from obagent_console.modules.verdicts.comparison import Comparison, add_slots, side_of
from obagent_console.modules.verdicts.confounders import ComparisonWarning
from obagent_console.scores.definitions import definitions_in
from obagent_console.trials import queries as trials
from obagent_console.trials.queries import Attempt
from obagent_console.web.language import _
from obagent_evals.comparison.findings import Question
from obagent_evals.comparison.trials import Pair, PairSide, TrialDesign, compare_trial
from obagent_evals.trials.results import in_pairs


@dataclass(kw_only=True)
class Trial:
    """`no_verdict` says why the comparison must not be read as one."""

    trial_id: str
    comparison: Comparison
    is_rerun: bool
    has_examples: bool
    no_verdict: str


class NoBaseline(HTTPException):
    def __init__(self) -> None:
        text = _("This trial has no baseline, so it has scores and no verdict.")
        super().__init__(400, text)


class _Finished(NamedTuple):
    attempt: Attempt
    outcome: Outcome


def read_trial(
    reader: Reader, metadata: Metadata, trial_id: str, metric: str = "", margin: str = ""
) -> Trial:
    """Raises a 404 until both sides have finished with one instance, and `CannotCompare`."""
    attempts = trials.read_attempts(reader, trial_id)
    if attempts and attempts[0].plan.baseline == "none":
        raise NoBaseline
    is_rerun = all(
        one.plan.baseline == "rerun" if one.plan.baseline else one.subject != one.origin
        for one in attempts
        if one.side == "a"
    )
    outcomes = trials.read_outcomes(reader, trial_id, attempts)
    finished = {
        one.key: _Finished(one, outcome)
        for one in attempts
        if (outcome := outcomes.get(one.subject.inst_id))
    }
    if not (both := in_pairs(finished, is_rerun=is_rerun)):
        raise HTTPException(404, _("No trial with this id has a result yet."))
    before, after = list({a.attempt.key: a for a, _b in both}.values()), [b for _a, b in both]
    plan = after[0].attempt.plan
    version_a, key_a, versions_a = trials.read_side(reader, trial_id, [a.attempt for a in before])
    version_b, key_b, _count = trials.read_side(reader, trial_id, [b.attempt for b in after])
    # The page is headed by B's title, and a trial's own instances do not have the module's.
    version_b.title = "" if is_rerun else version_a.title

    definitions = definitions_in(metadata, version_b.project)
    scores = trials.read_scores(reader, trial_id, attempts, definitions)

    def side(one: _Finished) -> PairSide:
        # The trial's scores of a recorded instance replace those from production.
        scored = (one.outcome.inst_id, one.attempt.root_id, one.attempt.scored_id)
        own = {name: value for id_ in scored for name, value in scores.get(id_, {}).items()}
        return PairSide(replace(one.outcome, scores=own), one.attempt.unscored)

    pairs = []
    for a, b in both:
        attempt, origin = b.attempt, outcomes.get(b.attempt.origin.inst_id, a.outcome)
        run_id = attempt.origin.run_id or attempt.example_id
        if plan.dataset:
            pairs.append(Pair(side(a), side(b), attempt.input_id, run_id, attempt.session_id))
        else:
            input_id = origin.input_id or attempt.origin.inst_id
            pairs.append(Pair(side(a), side(b), input_id, run_id, origin.session_id))
    design = TrialDesign(
        plan.instances * plan.repeats,
        Question(plan.metric, plan.lower_is_better),
        is_rerun,
        plan.by_outcome,
        plan.model_call_only,
        versions_a,
        has_costs=is_rerun or plan.dataset is None,
        judges=plan.judges,
    )
    metric = metric or plan.metric
    question = Question(metric, plan.lower_is_better and metric == plan.metric, margin)
    (finding, findings, flipped), no_verdict, warnings = compare_trial(
        pairs, design, question, definitions
    )
    add_slots(reader, flipped, [one.outcome for one in after])
    comparison = Comparison(
        module_key=plan.module_key,
        verdict=finding.verdict,
        metric=finding.metric,
        a=side_of(version_a, [one.outcome for one in before], {}),
        b=side_of(version_b, [one.outcome for one in after], {}),
        findings=findings,
        changes=_changes(reader, (key_a, version_a), (key_b, version_b)),
        warnings=[ComparisonWarning("trial", text) for text in warnings],
        flipped=flipped,
    )
    return Trial(
        trial_id=trial_id,
        comparison=comparison,
        is_rerun=is_rerun,
        has_examples=bool(after[0].attempt.example_id),
        no_verdict=no_verdict,
    )


def _changes(reader: Reader, *sides: tuple[str, Version]) -> list[Change] | None:
    found = (modules.read_structures(reader, key, [one.id]).get(one.id) for key, one in sides)
    return changes_between(*(one.structure if one else None for one in found))
