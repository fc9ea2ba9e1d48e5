"""`trial`, and what it returns and raises. The work itself is imported when it is asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Function = Callable[..., Any]


class TrialError(Exception):
    """A trial could not be made or finished. The message says why, and how to go on."""


@dataclass(frozen=True)
class TrialResult:
    """`verdict` is None where an honest one cannot be given. `str()` gives the whole report.

    `skipped` counts the chosen instances that could not be rebuilt, by reason. `comparison` has
    every figure, as `obagent trial --json` prints it.
    """

    trial_id: str
    verdict: Literal["better", "worse", "unclear"] | None
    url: str
    skipped: dict[str, int]
    comparison: dict[str, Any] = field(repr=False)
    report: list[str] = field(repr=False)

    def __str__(self) -> str:
        return "\n".join(self.report)


def trial(
    key: str,
    candidate: Function | None = None,
    *,
    prompt: str | None = None,
    model: Any = None,
    baseline: Function | Literal["recorded"] | None = None,
    scorers: Iterable[Function] | Mapping[str, Function] = (),
    metric: str = "",
    lower_is_better: bool = False,
    last: int = 50,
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
) -> TrialResult:
    """Runs a candidate on recorded inputs of the module `key`, and judges it against the old one.

    The candidate is a function, or for an `llm` module a new `prompt` or `model`. It runs for real,
    tools included, and nothing is asked first. The plan, the progress and the report go to standard
    error unless `quiet`. Raises `TrialError`; an interrupt says how to `resume`.
    """
    # Imported late: it brings in click and urllib3.
    from obagent_evals.trials.choosing import Choice
    from obagent_evals.trials.conduct import conduct, tell
    from obagent_evals.trials.planning import Wish, plan_trial

    choice = Choice(
        key, last, failures, score_below, version, since, until, environment, contains, where
    )
    wish = Wish(candidate, prompt, model, baseline, scorers, metric, lower_is_better, concurrency)
    plan = plan_trial(choice, wish, resume=resume)
    if not quiet:
        tell(plan.description())
    result = conduct(plan, quiet=quiet)
    if not quiet:
        tell(result.report)
    return result
