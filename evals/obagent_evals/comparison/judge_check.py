"""A score that a judge gives: how far it has been checked against people's ratings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from obagent_evals.language import _
from obagent_evals.statistics.correction import ENOUGH_RATINGS, RatedSample
from obagent_evals.statistics.observations import Observation
from obagent_evals.statistics.samples import Sample


class JudgeRatings(NamedTuple):
    """`ratings` are people's ratings of a random sample, by instance.

    `unscored` counts on each side the instances to which the judge gave no score.
    """

    version: str
    ratings: Mapping[str, float]
    unscored: tuple[int, int] = (0, 0)

    def with_ratings(self, seen: Sequence[Observation], side: Sample) -> RatedSample:
        ratings = np.array([self.ratings.get(one.inst_id, np.nan) for one in seen], float)
        return RatedSample(side, ratings / side.scale)


@dataclass(kw_only=True)
class JudgeCheck:
    """Each pair is A's and B's. `means` are the judge's own, before any correction."""

    version: str
    is_corrected: bool
    ratings: tuple[int, int]
    unscored: tuple[int, int]
    means: tuple[float | None, float | None]


def sentences(check: JudgeCheck, means: Sequence[str]) -> Iterator[str]:
    """`means` are the judge's own, as they are shown."""
    a, b = check.ratings
    if check.is_corrected:
        yield _(
            "The judge gave {mean_a} and {mean_b}. Its bias is corrected with random ratings by "
            "people: {a} of A, {b} of B.",
            mean_a=means[0],
            mean_b=means[1],
            a=a,
            b=b,
        )
    else:
        yield _(
            "The judge is unchecked, so this may be its own bias. Correcting that takes {n} random "
            "ratings by people on each side: A has {a}, and B {b}.",
            n=ENOUGH_RATINGS,
            a=a,
            b=b,
        )
    if any(check.unscored):
        a, b = check.unscored
        yield _(
            "It gave no score to {a} instances of A and {b} of B, which are left out.", a=a, b=b
        )
