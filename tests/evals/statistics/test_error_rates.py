"""How often a verdict is given, by seeded simulation.

`docs/reference/versions.md` has the long form's.
"""

import os

import numpy as np
import pytest

from tests.evals.statistics.simulated import (
    at_random,
    clustered,
    decided,
    fan_outs,
    greeted,
    in_turn,
    independent,
    latencies,
    popular,
    real_tasks,
    side,
    stars,
    successes,
)

pytestmark = pytest.mark.slow

TRIALS = int(os.environ.get("OBAGENT_TEST_SIMULATIONS", 300))


def share_called(verdicts, draw, **options):
    rng = np.random.default_rng(8)
    share = np.mean([decided(*draw(rng), **options).verdict in verdicts for _ in range(TRIALS)])
    print(f"{share:.1%} of {TRIALS}")
    return share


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
    found = decided(side("a", [1] * 18 + [0] * 2), side("b", [1] * 14 + [0] * 6))
    assert (found.verdict, found.detectable) == ("unclear", pytest.approx(0.2))
    runs = 20 + found.more
    drop = independent(successes(0.9), runs, runs, draw_b=successes(0.7))
    assert 0.7 < share_called({"worse"}, drop) < 0.9
