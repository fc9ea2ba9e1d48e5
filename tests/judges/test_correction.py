"""Seeded simulations of a judge's bias, and of its correction. `-s` prints the rates."""

import numpy as np
import pytest

from obagent_evals.statistics.correction import Checked, corrected_mean, judge_corrected
from obagent_evals.statistics.samples import Sample
from obagent_evals.statistics.verdict import judge

pytestmark = pytest.mark.slow

TRIES = 1000


def side(rng, place, rate, lenient, *, harsh=0.05, rated=50, size=1000, alike=1, by="inputs"):
    """Groups of `alike` runs share their outcome, and the judge's error."""
    groups = size // alike
    truth = (rng.random(groups) < rate).astype(float)
    scores = np.where(truth, rng.random(groups) >= harsh, rng.random(groups) < lenient)
    runs = np.arange(size) + place * size
    codes = {"inputs": runs, "sessions": runs, by: runs // alike}
    ratings = np.full(size, np.nan)
    drawn = rng.choice(size, rated, replace=False)
    ratings[drawn] = np.repeat(truth, alike)[drawn]
    judged = Sample(np.repeat(scores, alike).astype(float), runs, **codes, scale=1, is_rate=True)
    return Checked(judged, ratings)


def alone(one):
    rated = one.judged.where(one.is_rated)
    return Sample(one.ratings[one.is_rated], rated.runs, rated.inputs, rated.sessions, 1, True)


def rates(a, b, **both):
    """The shares of verdicts by the judge alone, the ratings alone and the two together."""
    rng, found = np.random.default_rng(18), []
    for _ in range(TRIES):
        before, after = side(rng, 0, *a, **both), side(rng, 1, *b, **both)
        verdicts = (
            judge(before.judged, after.judged),
            judge(alone(before), alone(after)),
            judge_corrected(before, after, span=1),
        )
        found.append([one.verdict != "unclear" for one in verdicts])
    shares = np.mean(found, axis=0)
    print(a, b, both, "judge, ratings, corrected:", shares)
    return shares


def test_a_judge_that_favours_one_side_is_corrected():
    by_judge, _by_ratings, corrected = rates((0.6, 0.1), (0.6, 0.4))
    assert by_judge > 0.99
    assert corrected < 0.06


def test_a_fair_judge_makes_few_ratings_go_further():
    _by_judge, by_ratings, corrected = rates((0.6, 0.1), (0.8, 0.1))
    assert by_ratings < 0.65
    assert corrected > 0.9


@pytest.mark.parametrize(
    ("a", "b", "both"),
    [
        ((0.6, 0.1), (0.6, 0.4), {"rated": 20}),
        ((0.6, 0.1), (0.6, 0.4), {"alike": 40}),
        ((0.6, 0.1), (0.6, 0.4), {"alike": 8, "by": "sessions"}),
        ((0.9, 0), (0.9, 0.5), {"harsh": 0, "size": 5000}),
        ((0.8, 0), (0.8, 0.6), {"harsh": 0, "size": 5000, "rated": 20}),
    ],
    ids=["few ratings", "repeated inputs", "sessions", "rare errors", "rare errors, few ratings"],
)
def test_equal_versions_seldom_get_a_verdict(a, b, both):
    assert rates(a, b, **both)[2] < 0.06


def test_the_interval_holds_the_true_rate():
    rng = np.random.default_rng(18)
    found = [corrected_mean(side(rng, 0, 0.6, 0.4), 1) for _ in range(TRIES)]
    assert np.mean([one.low <= 0.6 <= one.high for one in found]) > 0.93
