"""A monitor's error rates, by seeded simulation.

`docs/reference/monitors.md` has the long form's.
"""

import os

import numpy as np
import pytest

from obagent_evals.statistics.samples import samples_of
from obagent_evals.statistics.sequential import has_turned_worse
from tests.evals.statistics.simulated import at_random, clustered, independent, latencies, successes

pytestmark = pytest.mark.slow

LIVES = int(os.environ.get("OBAGENT_TEST_SIMULATIONS", 20))
# After every run at first, and then after every 5% more, up to the last look at 5,000.
LOOKS = np.unique(np.geomspace(2, 5000, 160).round())


def runs_until_alarm(draw, looks, modules=1, lower_is_better=False):
    """For each simulated life of B, or infinity."""

    def life(rng):
        before, after = samples_of(*draw(rng))
        for runs in looks:
            so_far = after.where(np.arange(len(after)) < runs)
            risk = 0.05 / modules
            if has_turned_worse(before, so_far, lower_is_better=lower_is_better, risk=risk):
                return runs
        return np.inf

    rng = np.random.default_rng(3)
    return np.array([life(rng) for _ in range(LIVES)])


@pytest.mark.parametrize(
    ("draw", "lower_is_better"),
    [
        pytest.param(independent(successes(0.9), 1000, 5000), False, id="independent"),
        pytest.param(independent(latencies, 1000, 5000), True, id="latency"),
        pytest.param(
            clustered(1000, 5000, inputs=at_random(100), session=8), False, id="clustered"
        ),
    ],
)
def test_an_equal_version_raises_an_alarm_at_most_one_life_in_twenty(draw, lower_is_better):
    alarms = np.isfinite(runs_until_alarm(draw, LOOKS, lower_is_better=lower_is_better)).mean()
    print(f"{alarms:.1%} of {LIVES}")
    assert alarms <= 0.05


@pytest.mark.parametrize(("baseline", "modules"), [(200, 1), (1000, 1), (1000, 10)])
def test_a_drop_from_90_to_70_percent_is_found_within_100_runs(baseline, modules):
    drop = independent(successes(0.9), baseline, 200, draw_b=successes(0.7))
    median = np.median(runs_until_alarm(drop, range(2, 200, 2), modules))
    print(f"after {median} runs at the median")
    assert median <= 100
