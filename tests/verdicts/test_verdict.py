"""The verdict's error rates, by seeded simulation, and how it treats its awkward cases."""

import os
from dataclasses import astuple, replace

import numpy as np
import pytest

from obagent_evals.statistics import estimates
from obagent_evals.statistics.estimates import Estimate
from obagent_evals.statistics.samples import Observation
from obagent_evals.statistics.verdict import judge

TRIALS = int(os.environ.get("OBAGENT_TEST_SIMULATIONS", 400))


def side(name, runs, input_id=lambda run, branch: ""):
    """`runs` has a value, or a row of values, for each run."""
    return [
        Observation(f"{name}{run}", f"{name}{run}.{branch}", input_id(run, branch), float(value))
        for run, values in enumerate(runs)
        for branch, value in enumerate(np.atleast_1d(values))
    ]


def own_input(run, branch):
    return f"{run}.{branch}"


def successes(rate):
    return lambda rng, runs: rng.random(runs) < rate


def fan_outs(width):
    """Each run has luck of its own, which all its branches share."""
    return lambda rng, runs: rng.random((runs, width)) < rng.beta(1.5, 0.5, (runs, 1))


def latencies(rng, runs):
    return rng.lognormal(6, 1.2, runs)


def stars(rng, runs):
    return rng.choice(5, runs, p=[0.05, 0.05, 0.1, 0.2, 0.6]) + 1


INPUTS = {
    "unpaired": lambda run, branch: "",
    "paired": own_input,
    "repeated": lambda run, branch: f"{run % 5}.{branch}",
}


def share_called(verdicts, draw_a, draw_b, runs_a, runs_b, inputs):
    rng = np.random.default_rng(8)
    called = 0
    for _ in range(TRIALS):
        a = side("a", draw_a(rng, runs_a), INPUTS[inputs])
        b = side("b", draw_b(rng, runs_b), INPUTS[inputs])
        called += judge(a, b).verdict in verdicts
    print(f"{called / TRIALS:.1%} of {TRIALS}")
    return called / TRIALS


IDENTICAL = {
    "3 runs": (successes(0.5), 3, 3, "unpaired"),
    "8 runs": (successes(0.5), 8, 8, "unpaired"),
    "100 runs": (successes(0.5), 100, 100, "unpaired"),
    "rare failures, lopsided": (successes(0.97), 300, 10, "unpaired"),
    "8 pairs": (successes(0.5), 8, 8, "paired"),
    "100 pairs": (successes(0.7), 100, 100, "paired"),
    "five inputs, lopsided": (successes(0.9), 100, 10, "repeated"),
    "2 wide fan-outs": (fan_outs(200), 2, 2, "paired"),
    "6 fan-outs": (fan_outs(30), 6, 6, "unpaired"),
    "30 fan-outs": (fan_outs(8), 30, 30, "unpaired"),
    "20 paired fan-outs": (fan_outs(8), 20, 20, "repeated"),
    "latency, 5 runs": (latencies, 5, 5, "unpaired"),
    "latency, lopsided": (latencies, 200, 8, "unpaired"),
    "latency, 30 pairs": (latencies, 30, 30, "paired"),
    "stars, lopsided": (stars, 100, 12, "unpaired"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", IDENTICAL)
def test_identical_versions_get_a_verdict_at_most_one_time_in_twenty(case):
    draw, *shape = IDENTICAL[case]
    assert share_called({"better", "worse"}, draw, draw, *shape) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("inputs", INPUTS)
def test_a_drop_from_90_to_70_percent_is_found_nine_times_in_ten(inputs):
    assert share_called({"worse"}, successes(0.9), successes(0.7), 100, 100, inputs) >= 0.9


@pytest.mark.parametrize("inputs", ["unpaired", "paired"])
def test_one_fan_out_of_200_is_one_sample(inputs):
    found = judge(side("a", [[1] * 200], INPUTS[inputs]), side("b", [[0] * 200], INPUTS[inputs]))
    assert (found.verdict, found.samples, found.difference.value) == ("unclear", (1, 1), -1)
    assert found.more_runs >= 5


def test_pairs_find_what_unlike_inputs_would_hide():
    times = np.geomspace(100, 10_000, 20)
    assert (
        judge(side("a", times), side("b", times * 0.9), lower_is_better=True).verdict == "unclear"
    )
    a, b = side("a", times, own_input), side("b", times * 0.9, own_input)
    assert judge(a, b, lower_is_better=True).verdict == "better"
    assert judge(a, b).verdict == "worse"


def test_an_easier_mix_of_the_same_inputs_is_no_improvement():
    def mix(name, easy, hard):
        return side(name, [1] * easy + [0] * hard, lambda run, _: "easy" if run < easy else "hard")

    found = judge(mix("a", 20, 80), mix("b", 80, 20))
    assert (found.verdict, found.difference.value, len(found.pairs)) == ("unclear", 0, 40)


def test_versions_are_paired_only_when_most_of_both_share_their_inputs():
    few, most = side("a", [1] * 10, own_input), side("a", [1] * 19, own_input)
    b = side("b", [1] * 20, own_input)
    assert not judge(few, b).pairs
    assert len(judge(most, b).pairs) == 19


def test_inputs_that_tie_all_runs_together_are_compared_by_run():
    a = side("a", [[1, 1]] * 20, lambda run, branch: f"{run + branch}")
    b = side("b", [[0, 0]] * 20, lambda run, branch: f"{run + branch}")
    b = [replace(one, run_id=f"b{one.input_id}") for one in b]
    found = judge(a, b)
    assert (found.verdict, found.pairs, found.samples) == ("worse", [], (20, 21))


def test_the_further_runs_that_unclear_asks_for_do_tell():
    found = judge(side("a", [1] * 18 + [0] * 2), side("b", [1] * 14 + [0] * 6))
    assert (found.verdict, found.detectable) == ("unclear", pytest.approx(0.2))
    runs = 20 + found.more_runs
    assert (
        0.7 < share_called({"worse"}, successes(0.9), successes(0.7), runs, runs, "unpaired") < 0.9
    )


def test_constant_values_need_no_variance():
    assert (
        judge(side("a", [100] * 8), side("b", [120] * 8), lower_is_better=True).verdict == "worse"
    )
    same = judge(side("a", [100] * 12), side("b", [100] * 12))
    assert (same.verdict, same.more_runs) == ("unclear", 0)


def test_a_version_with_no_outcomes_is_unclear():
    found = judge(side("a", [1] * 30), [])
    assert (found.verdict, found.difference, found.samples) == ("unclear", None, (30, 0))


def test_a_rate_weighs_each_run_once_and_is_never_certain():
    assert estimates.mean(side("a", [[1] * 200, [0]])).value == 0.5
    assert astuple(estimates.mean(side("a", [1] * 10))) == pytest.approx((1, 0.6915, 1), abs=1e-4)


def test_a_quantile_is_unbounded_where_the_runs_are_too_few():
    assert estimates.quantile(side("a", range(1, 101)), 0.5) == Estimate(50, 40, 61)
    assert estimates.quantile(side("a", range(1, 11)), 0.95) == Estimate(10, 8, None)
