"""A trial's progress and its verdict, as JSON."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from obagent_console.modules.api import ReportedComparison, let_settle
from obagent_console.modules.verdicts import report
from obagent_console.trials.queries import read_attempts
from obagent_console.trials.verdict import Trial, judge_trial
from obagent_console.web.answers import ExactJSON
from obagent_console.web.dependencies import TheReader
from obagent_evals.statistics.verdict import Name

router = APIRouter(prefix="/api/trial", tags=["Trials"])

TrialId = Annotated[str, Query(min_length=1, description="The trial's id.")]


@dataclass(kw_only=True)
class Progress:
    """`finished` has, by side, the recorded instances that it is done with."""

    plan: dict[str, Any] | None
    finished: dict[str, list[str]]


@dataclass(kw_only=True)
class ReportedTrial(ReportedComparison):
    """Where `no_verdict` gives a reason, `verdict` is null and every finding is unclear."""

    verdict: Name | None  # type: ignore[assignment]
    trial_id: str
    is_rerun: bool
    no_verdict: str


@router.get("", response_model=ReportedTrial, summary="Judge a trial")
def verdict(
    reader: TheReader,
    id: TrialId,
    metric: Annotated[str, Query(description="If not given, the trial's own.")] = "",
    wait: Annotated[bool, Query(description="First let what was just sent settle.")] = False,
) -> Response:
    """The candidate (B) against the old version (A), in pairs on the same recorded input."""
    if wait:
        let_settle(reader)
    trial = judge_trial(reader, id, metric)
    fields = dict(vars(trial.comparison))
    if trial.no_verdict:
        fields["verdict"] = None
    return ExactJSON(
        ReportedTrial(
            **fields,
            report=_report(trial),
            trial_id=id,
            is_rerun=trial.is_rerun,
            no_verdict=trial.no_verdict,
        )
    )


@router.get("/progress", response_model=Progress, summary="Tell how far a trial has come")
def progress(reader: TheReader, id: TrialId) -> Response:
    """What resuming needs. `plan` is null while nothing of the trial has arrived."""
    attempts = read_attempts(reader, id)
    finished = {side: [one.origin.inst_id for one in attempts if one.side == side] for side in "ab"}
    plan = attempts[0].plan.model_dump() if attempts else None
    return ExactJSON(Progress(plan=plan, finished=finished))


def _report(trial: Trial) -> list[str]:
    comparison = trial.comparison
    old = "the old version, run again" if trial.is_rerun else "as recorded"
    ending = [f"No verdict. {trial.no_verdict}"] if trial.no_verdict else []
    return [
        f"{comparison.module_key}, trial {trial.trial_id}",
        f"  A  {comparison.a.version.id[:12]}  {old}",
        f"  B  {comparison.b.version.id[:12]}  the candidate",
        *report.details(comparison, with_verdicts=not trial.no_verdict),
        *(ending or report.conclusion(comparison.finding)),
    ]
