"""How often a verdict is given, by seeded simulation. `docs/versions.md` has the long form's."""

import os

import numpy as np
import pytest

from tests.verdicts.drawing import REAL_TASKS, judged, side

pytestmark = pytest.mark.slow

TRIALS = int(os.environ.get("OBAGENT_TEST_SIMULATIONS", 300))


def share_called(verdicts, draw, **options):
    rng = np.random.default_rng(8)
    share = np.mean([judged(*draw(rng), **options).verdict in verdicts for _ in range(TRIALS)])
    print(f"{share:.1%} of {TRIALS}")
    return share


def successes(rate):
    return lambda rng, runs: rng.random(runs) < rate


def fan_outs(width):
    """Each run has luck of its own, which all its branches share."""
    return lambda rng, runs: rng.random((runs, width)) < rng.beta(1.5, 0.5, (runs, 1))


def latencies(rng, runs):
    return rng.lognormal(6, 1.2, runs)


def stars(rng, runs):
    return rng.choice(5, runs, p=[0.05, 0.05, 0.1, 0.2, 0.6]) + 1


def independent(draw, runs_a, runs_b, *, paired=False, draw_b=None):
    inputs = range(max(runs_a, runs_b)) if paired else None
    return lambda rng: (
        side("a", draw(rng, runs_a), inputs),
        side("b", (draw_b or draw)(rng, runs_b), inputs),
    )


def clustered(runs_a, runs_b, *, inputs=None, session=None, shared=True, timed=False):
    """Each version is good at some inputs and bad at others, and a session's runs share luck.

    `inputs(rng, runs)` numbers each run's input. `shared` inputs are the same on both sides.
    """

    def one(rng, name, runs):
        luck, named, sessions = np.zeros(runs), None, None
        if inputs:
            numbers = inputs(rng, runs)
            luck += rng.normal(0, 2, numbers.max() + 1)[numbers]
            named = [f"{'' if shared else name}{number}" for number in numbers]
        if session:
            sessions = np.arange(runs) // session
            luck += rng.normal(0, 2, runs)[sessions]
        luck += rng.logistic(size=runs)
        return side(name, np.exp(luck / 3) if timed else luck > -1, named, sessions)

    return lambda rng: (one(rng, "a", runs_a), one(rng, "b", runs_b))


def in_turn(count):
    return lambda rng, runs: np.arange(runs) % count


def at_random(count):
    return lambda rng, runs: rng.integers(count, size=runs)


def popular(rng, runs):
    return np.minimum(rng.zipf(1.4, runs), 500)


def greeted(rng, runs):
    """Every fourth run says "hi"."""
    return np.arange(runs) * (np.arange(runs) % 4 > 0)


def real_tasks(rng):
    """One agent on both sides, which meet different tasks."""
    tasks = np.repeat(rng.permutation(50), 4).reshape(2, 100)
    return [
        side(name, np.arange(100) % 4 < REAL_TASKS[own], own)
        for name, own in zip("ab", tasks, strict=True)
    ]


EQUAL = {
    "independent: 3 runs": independent(successes(0.5), 3, 3),
    "independent: 8 runs": independent(successes(0.5), 8, 8),
    "independent: 100 runs": independent(successes(0.5), 100, 100),
    "independent: 8 pairs": independent(successes(0.5), 8, 8, paired=True),
    "independent: 100 pairs": independent(successes(0.7), 100, 100, paired=True),
    "fan-outs: 2 wide": independent(fan_outs(200), 2, 2, paired=True),
    "fan-outs: 6": independent(fan_outs(30), 6, 6),
    "fan-outs: 30": independent(fan_outs(8), 30, 30),
    "fan-outs: 20 paired": independent(fan_outs(8), 20, 20, paired=True),
    "skewed: latency, 5 runs": independent(latencies, 5, 5),
    "skewed: latency, 30 pairs": independent(latencies, 30, 30, paired=True),
    "repeats: 10 inputs": clustered(100, 100, inputs=in_turn(10)),
    "repeats: 25 other inputs": clustered(100, 100, inputs=in_turn(25), shared=False),
    "repeats: popular inputs": clustered(200, 200, inputs=popular),
    "repeats: latency": clustered(100, 100, inputs=at_random(20), timed=True),
    "sessions: of 8": clustered(160, 160, session=8),
    "sessions: 4 long ones": clustered(120, 120, session=30),
    "sessions: latency": clustered(160, 160, session=8, timed=True),
    "both: 20 inputs": clustered(160, 160, inputs=at_random(20), session=8),
    "both: a greeting": clustered(160, 160, inputs=greeted, session=4),
    "unequal: rare failures": independent(successes(0.97), 300, 10),
    "unequal: latency": independent(latencies, 200, 8),
    "unequal: stars": independent(stars, 100, 12),
    "unequal: repeats": clustered(300, 10, inputs=in_turn(10)),
    "unequal: sessions": clustered(320, 32, inputs=at_random(60), session=8),
    "real tasks": real_tasks,
}


@pytest.mark.parametrize("case", EQUAL)
def test_equal_versions_get_a_verdict_at_most_one_time_in_twenty(case):
    assert share_called({"better", "worse"}, EQUAL[case]) <= 0.05


@pytest.mark.parametrize("paired", [False, True])
def test_a_drop_from_90_to_70_percent_is_found_nine_times_in_ten(paired):
    drop = independent(successes(0.9), 100, 100, paired=paired, draw_b=successes(0.7))
    assert share_called({"worse"}, drop) >= 0.9


@pytest.mark.parametrize("runs", [10, 40, 300])
def test_a_loss_of_the_margin_is_seldom_called_no_worse(runs):
    loss = independent(successes(0.97), 300, runs, draw_b=successes(0.87))
    assert share_called({"no_worse", "better"}, loss, margin=0.1) <= 0.05


def test_the_further_runs_that_unclear_asks_for_do_tell():
    found = judged(side("a", [1] * 18 + [0] * 2), side("b", [1] * 14 + [0] * 6))
    assert (found.verdict, found.detectable) == ("unclear", pytest.approx(0.2))
    runs = 20 + found.more
    drop = independent(successes(0.9), runs, runs, draw_b=successes(0.7))
    assert 0.7 < share_called({"worse"}, drop) < 0.9
