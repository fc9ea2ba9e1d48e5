"""How a judge's scores agree with people's ratings of a random sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from obagent_console.judges.queries import Rated
from obagent_evals.statistics import estimates
from obagent_evals.statistics.estimates import Estimate
from obagent_evals.statistics.observations import Observation
from obagent_evals.statistics.samples import samples_of


@dataclass(kw_only=True)
class Agreement:
    """With 95% intervals. `agrees` is for whole-numbered scores, and the errors for 0 and 1.

    `wrongly_passes` is the share that the judge gave 1 of those that people gave 0, and
    `wrongly_fails` the reverse. `bias` is the judge's mean minus theirs.
    """

    rated: int
    agrees: Estimate | None
    wrongly_passes: Estimate | None
    wrongly_fails: Estimate | None
    bias: Estimate | None


def agreement_of(rated: Sequence[Rated]) -> Agreement:
    scores = {one.score for one in rated}
    whole = rated if all(score % 1 == 0 for score in scores) else []
    binary = rated if scores <= {0, 1} and all(0 <= one.rating <= 1 for one in rated) else []
    return Agreement(
        rated=len(rated),
        agrees=_mean(whole, lambda one: one.score == one.rating),
        wrongly_passes=_mean([one for one in binary if one.rating == 0], lambda one: one.score),
        wrongly_fails=_mean([one for one in binary if one.rating == 1], lambda one: 1 - one.score),
        bias=None if binary else _mean(rated, lambda one: one.score - one.rating, is_rate=False),
    )


def _mean(
    rated: Sequence[Rated], value_of: Callable[[Rated], float], *, is_rate: bool = True
) -> Estimate | None:
    seen = [
        Observation(one.run_id, one.inst_id, one.input_id, float(value_of(one)), one.session_id)
        for one in rated
    ]
    [side] = samples_of(seen)
    # Differences that happen to be all 0 or 1 are still not a rate.
    return estimates.mean(replace(side, is_rate=is_rate))
