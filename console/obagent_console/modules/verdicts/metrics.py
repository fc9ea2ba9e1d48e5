"""What versions are compared on, and the value that one instance has for each."""

from collections.abc import Callable, Iterable, Mapping
from typing import Final, NamedTuple

from obagent_console.modules.instances import Outcome
from obagent_evals.statistics.samples import Observation

SUCCESS: Final = "success"
LATENCY: Final = "latency"
SCORE_PREFIX: Final = "score:"


class Metric(NamedTuple):
    """`value_of` gives None for an instance that is left out."""

    name: str
    unit: str
    lower_is_better: bool
    value_of: Callable[[Outcome], float | None]

    def observations(self, outcomes: Iterable[Outcome]) -> list[Observation]:
        return [
            Observation(outcome.run_id, outcome.inst_id, outcome.slots_hash, float(value))
            for outcome in outcomes
            if outcome.status != "paused" and (value := self.value_of(outcome)) is not None
        ]


def _if_it_ran_its_course(outcome: Outcome, value: float | None) -> float | None:
    """One that was cut short would look fast and cheap."""
    return value if outcome.status in ("success", "failed") else None


BUILT_IN: Final = (
    Metric(SUCCESS, "share", False, lambda one: one.ok),
    Metric(LATENCY, "ms", True, lambda one: _if_it_ran_its_course(one, one.duration_ms)),
    Metric("tokens", "tokens", True, lambda one: _if_it_ran_its_course(one, one.tokens)),
    Metric("cost", "usd", True, lambda one: _if_it_ran_its_course(one, one.whole_cost_usd)),
)


def score_metric(name: str, by_instance: Mapping[str, float]) -> Metric:
    """A score that shares a built-in metric's name goes by `score:NAME`."""
    is_taken = any(metric.name == name for metric in BUILT_IN)
    is_yes_or_no = all(score in (0, 1) for score in by_instance.values())
    return Metric(
        SCORE_PREFIX * is_taken + name,
        "share" if is_yes_or_no else "score",
        False,
        lambda one: by_instance.get(one.inst_id),
    )
