"""`trial`, and what it returns and raises. The work itself is imported when it is asked for."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from obagent_evals.judges import Judge
from obagent_evals.trials.errors import TrialError as TrialError

Function = Callable[..., Any]
Scorers = Iterable[Function | Judge | str] | Mapping[str, Function | Judge | str]
Dataset = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class TrialResult:
    """`verdict` is None where the sides cannot be compared. `str()` gives the whole report.

    `skipped` counts the chosen instances that could not be rebuilt, by reason. `comparison` has
    every figure, as `obagent trial --json` prints it. `scores` has the candidate's means, and
    `regressions` the ids of the examples that it broke. It `passed` if the command would exit 0.
    """

    trial_id: str
    verdict: Literal["better", "worse", "no_worse", "unclear"] | None
    url: str
    skipped: dict[str, int]
    comparison: dict[str, Any] = field(repr=False)
    report: list[str] = field(repr=False)
    scores: dict[str, float] = field(default_factory=dict)
    regressions: list[str] = field(default_factory=list, repr=False)
    passed: bool = False

    def __str__(self) -> str:
        return "\n".join(self.report)


def trial(
    key: str,
    candidate: Function | None = None,
    *,
    prompt: str | None = None,
    model: Any = None,
    baseline: Function | str | os.PathLike[str] | None = None,
    scorers: Scorers = (),
    metric: str = "",
    lower_is_better: bool = False,
    last: int | None = None,
    failures: bool = False,
    score_below: tuple[str, float] | None = None,
    version: str = "newest",
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    environment: str = "",
    contains: str = "",
    where: Function | None = None,
    concurrency: int = 4,
    resume: str = "",
    quiet: bool = False,
    dataset: Dataset | None = None,
    repeats: int = 1,
    parameters: Mapping[str, Any] | None = None,
    tools: Literal["live", "recorded"] = "live",
    offline: bool = False,
    max_regressions: int | None = None,
    min_score: float | Mapping[str, float] | None = None,
    fail_on: Literal["worse", "unclear"] | None = None,
    margin: float | str | None = None,
) -> TrialResult:
    """Runs a candidate on a `dataset`, or on recorded inputs of the module `key`, and scores it.

    The candidate is a function, or for an `llm` module a new `prompt` or `model`. It runs for real,
    tools included unless they are "recorded", and nothing is asked first. The plan, the progress
    and the report go to standard error unless `quiet`. Raises `TrialError`; an interrupt says how
    to `resume`.
    """
    # Imported late: it brings in click and urllib3.
    from obagent_evals.terminal import echo_lines
    from obagent_evals.trials.gates import Gates
    from obagent_evals.trials.plan import TrialOptions
    from obagent_evals.trials.planning import plan_trial
    from obagent_evals.trials.runner import run_trial
    from obagent_evals.trials.selection import Selection

    selection = Selection(
        key, last, failures, score_below, version, since, until, environment, contains, where
    )
    minimum = {"": min_score} if isinstance(min_score, int | float) else min_score
    options = TrialOptions(
        candidate=candidate,
        prompt=prompt,
        model=model,
        baseline=baseline,
        scorers=scorers,
        metric=metric,
        lower_is_better=lower_is_better,
        concurrency=concurrency,
        dataset=dataset,
        repeats=repeats,
        parameters=parameters or {},
        tools=tools,
        offline=offline,
        gates=Gates(max_regressions, minimum or {}),
        fail_on=fail_on,
        margin="" if margin is None else str(margin),
    )
    plan = plan_trial(selection, options, resume=resume)
    if not quiet:
        echo_lines(plan.description(), err=True)
    result = run_trial(plan, quiet=quiet).result
    if not quiet:
        echo_lines(result.report, err=True)
    return result
