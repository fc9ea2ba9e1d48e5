"""Seeded simulations of a judge's bias, and of its correction. `-s` prints the rates."""

import numpy as np
import pytest

from obagent_evals.statistics.correction import RatedSample, corrected_mean, decide_corrected
from obagent_evals.statistics.samples import Sample
from obagent_evals.statistics.verdict import decide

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
    return RatedSample(judged, ratings)


def alone(one):
    rated = one.judged.where(one.is_rated)
    return Sample(one.ratings[one.is_rated], rated.runs, rated.inputs, rated.sessions, 1, True)


def by_judge(before, after):
    return decide(before.judged, after.judged)


def by_ratings(before, after):
    return decide(alone(before), alone(after))


def corrected(before, after):
    return decide_corrected(before, after, span=1)


def verdicts(method, a, b, **both):
    """The share of tries that get one. Each method meets the same draws."""
    rng = np.random.default_rng(18)
    found = [method(side(rng, 0, *a, **both), side(rng, 1, *b, **both)) for _ in range(TRIES)]
    share = np.mean([one.verdict != "unclear" for one in found])
    print(method.__name__, a, b, both, share)
    return share


def test_a_judge_that_favours_one_side_is_corrected():
    assert verdicts(by_judge, (0.6, 0.1), (0.6, 0.4)) > 0.99
    assert verdicts(corrected, (0.6, 0.1), (0.6, 0.4)) < 0.05


def test_a_fair_judge_makes_few_ratings_go_further():
    assert verdicts(by_ratings, (0.6, 0.1), (0.8, 0.1)) < 0.65
    assert verdicts(corrected, (0.6, 0.1), (0.8, 0.1)) > 0.9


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
    assert verdicts(corrected, a, b, **both) < 0.05


def test_the_interval_holds_the_true_rate():
    rng = np.random.default_rng(18)
    found = [corrected_mean(side(rng, 0, 0.6, 0.4), 1) for _ in range(TRIES)]
    assert np.mean([one.low <= 0.6 <= one.high for one in found]) > 0.93
