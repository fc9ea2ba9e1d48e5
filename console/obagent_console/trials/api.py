"""A trial's progress and its verdict, as JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from obagent_console.modules.api import ReportedComparison
from obagent_console.modules.verdicts import report
from obagent_console.reads.settling import wait_for_settling
from obagent_console.trials.queries import (
    MAX_LISTED,
    Attempt,
    DatasetUsed,
    count_attempts,
    read_attempts,
    read_trials,
)
from obagent_console.trials.verdict import Trial, read_trial
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.responses import ExactJSON
from obagent_evals.statistics.verdict import VerdictName
from obagent_evals.trials.results import STORED_FIELDS

router = APIRouter(prefix="/api", tags=["Trials"])

TrialId = Annotated[str, Query(min_length=1, description="The trial's id.")]


@dataclass(kw_only=True)
class TrialSummary:
    """`instances` counts the inputs that it was to have, and `runs` those made on both sides."""

    trial_id: str
    module_key: str
    metric: str
    dataset: DatasetUsed | None
    instances: int
    runs: int
    started_at: datetime


@dataclass
class TrialList:
    trials: list[TrialSummary]


@dataclass(kw_only=True)
class Progress:
    """`finished` has each side's finished inputs, and `results` how each attempt went."""

    plan: dict[str, Any] | None
    finished: dict[str, list[str]]
    results: list[dict[str, Any]]
    count: int


@dataclass(kw_only=True)
class ReportedTrial(ReportedComparison):
    """Where `no_verdict` gives a reason, `verdict` is null."""

    verdict: VerdictName | None  # type: ignore[assignment]
    trial_id: str
    is_rerun: bool
    no_verdict: str


@router.get("/trials", summary="List trials")
def trial_list(
    reader: TheReader, key: Annotated[str, Query(description="Only this module's.")] = ""
) -> TrialList:
    """The latest 200."""
    return TrialList(
        [
            TrialSummary(
                trial_id=one.trial_id,
                module_key=one.plan.module_key,
                metric=one.plan.metric,
                dataset=one.plan.dataset,
                instances=one.plan.instances,
                runs=one.runs,
                started_at=one.started_at,
            )
            for one in read_trials(reader, key)[:MAX_LISTED]
        ]
    )


@router.get("/trial", response_model=ReportedTrial, summary="Get a trial's verdict")
def verdict(
    reader: TheReader,
    metadata: TheMetadata,
    id: TrialId,
    metric: Annotated[str, Query(description="If not given, the trial's own.")] = "",
    margin: Annotated[str, Query(description="A loss to tolerate, such as `5%`.")] = "",
    wait: Annotated[bool, Query(description="First let what was just sent settle.")] = False,
) -> Response:
    """The candidate (B) against the old version (A), in pairs on the same recorded input."""
    if wait:
        wait_for_settling(reader)
    trial = read_trial(reader, metadata, id, metric, margin)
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


@router.get("/trial/progress", response_model=Progress, summary="Get a trial's progress")
def progress(
    reader: TheReader,
    id: TrialId,
    count_only: Annotated[bool, Query(description="Leave all but `count` empty.")] = False,
) -> Response:
    """What resuming needs. `plan` is null while nothing of the trial has arrived."""
    if count_only:
        return ExactJSON(
            Progress(plan=None, finished={}, results=[], count=count_attempts(reader, id))
        )
    attempts = read_attempts(reader, id)
    finished = {side: [one.key[1] for one in attempts if one.side == side] for side in "ab"}
    plan = attempts[0].plan.model_dump() if attempts else None
    results = [
        {name: getattr(one, name) for name in STORED_FIELDS}
        for one in map(Attempt.result, attempts)
    ]
    return ExactJSON(Progress(plan=plan, finished=finished, results=results, count=len(attempts)))


def _report(trial: Trial) -> list[str]:
    comparison = trial.comparison
    old = "the old version, run again" if trial.is_rerun else "as recorded"
    return [
        f"{comparison.module_key}, trial {trial.trial_id}",
        f"  A  {comparison.a.version.id[:12]}  {old}",
        f"  B  {comparison.b.version.id[:12]}  the candidate",
        *report.details(comparison),
    ]
