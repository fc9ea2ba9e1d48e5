"""What versions are compared on, and the value that one instance has for each."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.language import _
from obagent_evals.statistics.observations import Observation

SUCCESS: Final = "success"
LATENCY: Final = "latency"
SCORE_PREFIX: Final = "score:"
RUN_PREFIX: Final = "run:"


@dataclass(slots=True, kw_only=True)
class Outcome:
    """How one instance went.

    Tokens and cost include what it called, and are None unless they are complete. `ok_stated` says
    whether the program stated `ok` or merely returned, and is None where that is not known.
    """

    run_id: str
    inst_id: str
    input_id: str
    status: str
    ok: bool | None
    duration_ms: float
    ok_stated: bool | None = None
    session_id: str = ""
    tokens: int | None = None
    whole_cost_usd: float | None = None
    scores: dict[str, float] = field(default_factory=dict)


class Metric(NamedTuple):
    """`value_of` gives None for an instance that is left out. `span` is the width of its scale."""

    name: str
    unit: str
    lower_is_better: bool
    value_of: Callable[[Outcome], float | None]
    span: float | None = None

    def observations(self, outcomes: Iterable[Outcome]) -> list[Observation]:
        return [
            Observation(one.run_id, one.inst_id, one.input_id, float(value), one.session_id)
            for one in outcomes
            if one.status != "paused" and (value := self.value_of(one)) is not None
        ]


def _if_completed(outcome: Outcome, value: float | None) -> float | None:
    """One that was cut short would look fast and cheap."""
    return value if outcome.status in ("success", "failed") else None


BUILT_IN: Final = (
    Metric(SUCCESS, "share", False, lambda one: one.ok),
    Metric(LATENCY, "ms", True, lambda one: _if_completed(one, one.duration_ms)),
    Metric("tokens", "tokens", True, lambda one: _if_completed(one, one.tokens)),
    Metric("cost", "usd", True, lambda one: _if_completed(one, one.whole_cost_usd)),
)
BUILT_IN_NAMES: Final = tuple(metric.name for metric in BUILT_IN)


def score_metric(
    name: str,
    outcomes: Iterable[Outcome],
    definition: ScoreDefinition | None,
    *,
    of_run: bool = False,
) -> Metric:
    """With no definition, a score that is only ever 0 or 1 is a share."""
    definition = definition or ScoreDefinition(name=name)
    if definition.span:
        is_share = definition.bounds == (0, 1)
    else:
        is_share = all(one.scores.get(name, 0) in (0, 1) for one in outcomes)
    return Metric(
        metric_of(name, of_run=of_run),
        "share" if is_share else "score",
        definition.lower_is_better,
        lambda one: one.scores.get(name),
        definition.span,
    )


def metric_of(score: str, *, of_run: bool = False) -> str:
    """A run's score is `run:NAME`. One whose name would be ambiguous is `score:NAME`."""
    if of_run:
        return RUN_PREFIX + score
    is_taken = score in BUILT_IN_NAMES
    return SCORE_PREFIX * (is_taken or score.startswith((SCORE_PREFIX, RUN_PREFIX))) + score


def is_of_run(metric: str) -> bool:
    return metric.startswith(RUN_PREFIX)


def score_of(metric: str) -> str | None:
    """The name of the score behind a metric, or None for a built-in one."""
    if metric in BUILT_IN_NAMES:
        return None
    return metric.removeprefix(RUN_PREFIX if is_of_run(metric) else SCORE_PREFIX)


def parse_margin(text: str, base: float = 1, *, is_share: bool = False) -> float:
    """A number in the metric's unit, or a percentage of `base`. Raises ValueError."""
    digits = text.strip().removesuffix("%")
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    margin = number if digits == text.strip() else number * (base / 100)
    if not (number > 0 and margin < (1 if is_share else math.inf)):
        hint = _("A margin is a loss above 0, such as 0.05 or 5%. That of a share is under 1.")
        raise ValueError(hint)
    return margin
