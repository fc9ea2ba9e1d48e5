"""What is called an association, by seeded simulation."""

import os

import numpy as np
import pytest

from obagent_evals.statistics.associations import associations
from tests.evals.statistics.simulated import REAL_TASKS, side

TRIALS = int(os.environ.get("OBAGENT_TEST_SIMULATIONS", 100))
TASKS = np.repeat(range(50), 4)


def noise(rng, units, count=40):
    """Traits that have nothing to do with failing. Instances of one unit share them."""
    return {
        n: np.flatnonzero((rng.random(units.max() + 1) < rng.uniform(0.1, 0.6))[units]).tolist()
        for n in range(count)
    }


def test_a_planted_cause_is_found_among_noise_and_its_twin_is_named_with_it():
    rng = np.random.default_rng(1)
    planted = rng.random(300) < 0.3
    failed = side("run", rng.random(300) < np.where(planted, 0.6, 0.15))
    holders = {name: np.flatnonzero(planted).tolist() for name in ("planted", "twin")}
    holders |= {"opposite": np.flatnonzero(~planted).tolist(), "rare": [0, 1]}
    found, tested = associations(failed, holders | noise(rng, np.arange(300)))
    assert (found, tested) == ([(["planted", "twin"], True)], 42)


@pytest.mark.slow
@pytest.mark.parametrize("units", [np.arange(200), TASKS], ids=["of runs", "of repeated tasks"])
def test_shuffled_outcomes_show_one_at_most_one_time_in_twenty(units):
    rng = np.random.default_rng(2)

    def finds_any():
        failed = np.arange(200) % 4 >= rng.permutation(REAL_TASKS)[TASKS]
        return bool(associations(side("run", failed, TASKS), noise(rng, units))[0])

    share = np.mean([finds_any() for _ in range(TRIALS)])
    print(f"{share:.1%} of {TRIALS}")
    assert share <= 0.05


@pytest.mark.parametrize("outcomes", [[], [1] * 20, [0] * 20])
def test_with_one_kind_of_outcome_nothing_is_associated(outcomes):
    assert associations(side("run", outcomes), {"half": list(range(len(outcomes) // 2))})[0] == []
