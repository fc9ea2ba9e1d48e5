"""A stored trial's two sides, paired on the recorded inputs that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fastapi import HTTPException

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules import queries as modules
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import Version
from obagent_console.modules.verdicts.cautions import Caution
from obagent_console.modules.verdicts.changes import Change, changes_between
from obagent_console.modules.verdicts.comparison import Comparison, add_slots, side_of
from obagent_console.scores.definitions import Definitions, definitions_in
from obagent_console.trials import queries as trials
from obagent_console.trials.queries import Attempt
from obagent_console.web.language import _
from obagent_evals.comparison.findings import Question
from obagent_evals.comparison.trials import Half, Pair, Terms, judge_trial


@dataclass(kw_only=True)
class Trial:
    """`no_verdict` says why the comparison must not be read as one."""

    trial_id: str
    comparison: Comparison
    is_rerun: bool
    no_verdict: str
    definitions: Definitions


class _Finished(NamedTuple):
    attempt: Attempt
    outcome: Outcome


def read_trial(
    reader: Reader, metadata: Metadata, trial_id: str, metric: str = "", margin: str = ""
) -> Trial:
    """Raises a 404 until both sides have finished with one instance, and `CannotCompare`."""
    attempts = trials.read_attempts(reader, trial_id)
    outcomes = trials.read_outcomes(reader, attempts)
    before, after = _sides(attempts, outcomes)
    if not after:
        raise HTTPException(404, _("No trial with this id has a result yet."))
    plan = after[0].attempt.plan
    version_a, key_a, versions_a = trials.read_side(reader, [one.attempt for one in before])
    version_b, key_b, _count = trials.read_side(reader, [one.attempt for one in after])
    is_rerun = all(one.attempt.subject != one.attempt.origin for one in before)
    # The page is headed by B's title, and a trial's own instances do not have the module's.
    version_b.title = "" if is_rerun else version_a.title

    definitions = definitions_in(metadata, version_b.project)
    scores = trials.read_scores(reader, trial_id, attempts, definitions)

    def half(one: _Finished) -> Half:
        # What the trial's scorers said of a recording comes before what production did.
        scored = (one.outcome.inst_id, one.attempt.root_id, one.attempt.scored_id)
        own = {name: value for id_ in scored for name, value in scores.get(id_, {}).items()}
        return Half(replace(one.outcome, scores=own), one.attempt.unscored)

    pairs = []
    for a, b in zip(before, after, strict=True):
        place = a.attempt.origin
        origin = outcomes.get(place.inst_id, a.outcome)
        input_id = origin.input_id or place.inst_id
        pairs.append(Pair(half(a), half(b), input_id, place.run_id, origin.session_id))
    terms = Terms(
        plan.instances,
        Question(plan.metric, plan.lower_is_better),
        is_rerun,
        plan.by_outcome,
        plan.model_call_only,
        versions_a,
    )
    metric = metric or plan.metric
    question = Question(metric, plan.lower_is_better and metric == plan.metric, margin)
    (finding, findings, flipped), no_verdict, cautions = judge_trial(
        pairs, terms, question, definitions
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
        warnings=[Caution("trial", text) for text in cautions],
        flipped=flipped,
    )
    return Trial(
        trial_id=trial_id,
        comparison=comparison,
        is_rerun=is_rerun,
        no_verdict=no_verdict,
        definitions=definitions,
    )


def _sides(attempts: Sequence[Attempt], outcomes: dict[str, Outcome]) -> list[list[_Finished]]:
    """A and B, in step, on the inputs that both have finished."""
    sides: dict[str, dict[str, _Finished]] = {"a": {}, "b": {}}
    for attempt in attempts:
        if outcome := outcomes.get(attempt.subject.inst_id):
            sides[attempt.side][attempt.origin.inst_id] = _Finished(attempt, outcome)
    shared = [origin for origin in sides["a"] if origin in sides["b"]]
    return [[side[origin] for origin in shared] for side in sides.values()]


def _changes(reader: Reader, *sides: tuple[str, Version]) -> list[Change] | None:
    found = (modules.read_definitions(reader, key, [one.id]).get(one.id) for key, one in sides)
    old, new = (definition.structure if definition else None for definition in found)
    return changes_between(old, new) if isinstance(old, dict) and isinstance(new, dict) else None
