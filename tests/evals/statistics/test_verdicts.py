"""How the verdict and the figures treat their awkward cases."""

import json
from dataclasses import asdict, astuple

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from obagent_evals import formats
from obagent_evals.comparison import metrics, report, wording
from obagent_evals.comparison.findings import (
    CannotCompare,
    MetricOutcomes,
    Question,
    compare_metrics,
)
from obagent_evals.comparison.metrics import Outcome
from obagent_evals.statistics import estimates
from obagent_evals.statistics.estimates import Consistency, Estimate
from obagent_evals.statistics.verdict import _p_of_signed_ranks
from tests.evals.statistics.simulated import REAL_TASKS, decided, sample, side


@pytest.mark.parametrize("inputs", [None, [0]])
def test_one_fan_out_of_200_is_one_sample(inputs):
    found = decided(side("a", [[1] * 200], inputs), side("b", [[0] * 200], inputs))
    assert (found.verdict, found.samples, found.difference) == ("unclear", 1, Estimate(-1))
    assert found.more >= 5


def test_a_versions_first_run_is_unclear():
    found = decided(side("a", [1] * 5, range(5)), side("b", [1], [0]))
    assert (found.verdict, found.difference, found.more) == ("unclear", Estimate(0), 9)


def test_more_runs_of_one_input_are_not_what_is_asked_for():
    assert decided(side("a", [1] * 30, [0] * 30), side("b", [1], [0])).unit == "inputs"
    assert decided(side("a", [1] * 300, [*range(100)] * 3), side("b", [1], [0])).unit == "runs"


def test_two_inputs_are_not_forty():
    inputs = [0] * 20 + [1] * 20
    found = decided(side("a", [1] * 20 + [0] * 20, inputs), side("b", [1] * 40, inputs))
    assert (found.verdict, found.samples, found.unit) == ("unclear", 2, "inputs")


def test_two_sessions_are_not_forty():
    sessions = [0] * 20 + [1] * 20
    a, b = side("a", [1] * 20 + [0] * 20, None, sessions), side("b", [1] * 40, None, sessions)
    assert (decided(a, b).verdict, decided(a, b).unit) == ("unclear", "sessions")


def test_a_session_that_holds_both_sides_whole_groups_nothing():
    a, b = side("a", [1] * 20), side("b", [0] * 20)
    for one in a + b:
        one.session_id = "1"
    assert decided(a, b).verdict == "worse"


def test_every_repeat_of_an_input_counts():
    a = side("a", [1] * 30 + [0] * 10, list(range(10)) * 4)
    found = decided(a, side("b", [1] * 7 + [0] * 3, range(10)))
    assert (found.verdict, found.difference.value) == ("unclear", pytest.approx(0.7 - 0.75))


@pytest.mark.parametrize("turns", [2, 4])
def test_a_greeting_in_every_session_does_not_make_them_one(turns):
    def sessions(name, worked):
        runs = np.arange(100 * turns)
        is_greeting = runs % turns == 0
        inputs = np.where(is_greeting, "hi", np.char.add(name, runs.astype(str)))
        return side(name, is_greeting | (runs // turns < worked), inputs, runs // turns)

    found = decided(sessions("a", 90), sessions("b", 70))
    assert (found.verdict, found.samples) == ("worse", 100)


def test_a_change_on_one_common_input_alone_is_no_verdict_and_says_why():
    inputs = ["hi"] * 100 + list(range(100))
    found = decided(side("a", [1] * 200, inputs), side("b", [0] * 100 + [1] * 100, inputs))
    assert (found.verdict, found.doubt, found.difference.value) == ("unclear", "common", -0.5)


def test_unknown_inputs_are_not_one_input():
    assert decided(side("a", [1] * 20), side("b", [0] * 20)).verdict == "worse"


def test_pairs_find_what_unlike_inputs_would_hide():
    times = np.geomspace(100, 10_000, 20)
    assert decided(side("a", times), side("b", times * 0.9)).verdict == "unclear"
    a, b = side("a", times, range(20)), side("b", times * 0.9, range(20))
    assert decided(a, b, lower_is_better=True).verdict == "better"
    assert decided(a, b).verdict == "worse"


def test_an_easier_mix_of_the_same_inputs_is_no_improvement():
    def mix(name, easy, hard):
        inputs = [*range(30)] * easy + [*range(30, 60)] * hard
        return side(name, [number < 30 for number in inputs], inputs)

    found = decided(mix("a", 1, 4), mix("b", 4, 1))
    assert (found.verdict, found.is_paired, found.doubt) == ("unclear", True, "chance")


def test_versions_are_paired_only_when_most_of_both_share_their_inputs():
    b = side("b", [1] * 20, range(20))
    assert not decided(side("a", [1] * 10, range(10)), b).is_paired
    assert decided(side("a", [1] * 11, range(11)), b).is_paired


def test_constant_values_need_no_variance():
    assert decided(side("a", [100] * 8), side("b", [120] * 8)).verdict == "better"
    same = decided(side("a", [0.1] * 36, [*range(12)] * 3), side("b", [0.1] * 12, range(12)))
    assert (same.verdict, same.more, same.difference.value) == ("unclear", 0, 0)


def test_a_version_with_no_outcomes_is_unclear():
    found = decided(side("a", [1] * 30), [])
    assert (found.verdict, found.difference, found.samples) == ("unclear", None, 0)


@pytest.mark.parametrize(
    ("worked", "runs", "verdict"),
    [(0.9, 1000, "no_worse"), (0.87, 5000, "no_worse"), (0.9, 50, "unclear"), (0.8, 1000, "worse")],
)
def test_a_margin_asks_whether_a_loss_of_that_size_is_ruled_out(worked, runs, verdict):
    a, b = (side(n, np.arange(runs) < p * runs) for n, p in (("a", 0.9), ("b", worked)))
    assert decided(a, b, margin=0.05).verdict == verdict


def test_a_few_perfect_scores_do_not_rule_out_a_loss():
    assert decided(side("a", [5] * 10), side("b", [5] * 10), margin=0.5).verdict == "unclear"
    assert decided(side("a", [5] * 50), side("b", [5] * 50), margin=0.5).verdict == "no_worse"


def test_a_rate_weighs_each_run_once_and_is_never_certain():
    assert estimates.mean(sample(side("a", [[1] * 200, [0]]))).value == 0.5
    ten = pytest.approx((1, 0.6915, 1), abs=1e-4)
    assert astuple(estimates.mean(sample(side("a", [1] * 10)))) == ten
    assert astuple(estimates.mean(sample(side("a", [1] * 50, [*range(10)] * 5)))) == ten
    seven = estimates.mean(sample(side("a", [1] * 7 + [0] * 3)))
    assert astuple(seven) == pytest.approx((0.7, 0.3475, 0.9333), abs=1e-4)


def test_a_quantile_is_unbounded_where_the_runs_are_too_few():
    assert estimates.quantile(sample(side("a", range(1, 101))), 0.5) == Estimate(50, 40, 61)
    assert estimates.quantile(sample(side("a", range(1, 11))), 0.95) == Estimate(10, 8, None)


def test_consistency_is_that_of_the_inputs_that_were_repeated():
    tasks = np.repeat(range(50), 4)
    runs = side("a", np.arange(200) % 4 < REAL_TASKS[tasks], tasks)
    assert estimates.mean(sample(runs)).value == pytest.approx(0.42)
    once = side("once", [1], ["other"])
    assert estimates.consistency(sample(runs + once)) == Consistency(50, 0.2, 0.52, 0.28)
    assert estimates.consistency(sample(once)) is None


@pytest.mark.parametrize(
    ("value", "text"),
    [(1241, "1,241"), (1240.5, "1,240.5"), (3.456, "3.46"), (0.5, "0.5"), (1e300, "1e+300")],
)
def test_a_score_keeps_its_whole_digits(value, text):
    assert formats.score(value) == text


@pytest.mark.parametrize("margin", ["0", "-1", "5", "nan", "inf", "a few", "100%"])
def test_a_margin_that_cannot_be_meant_is_refused(margin):
    with pytest.raises(CannotCompare, match=r"0\.05 or 5%"):
        compare_metrics([MetricOutcomes(metrics.BUILT_IN[0], [], [])], Question(margin=margin))


def _outcomes(values):
    def outcome(place, run, named, session, value):
        return Outcome(
            run_id=run + session,
            inst_id=str(place),
            input_id=named,
            session_id=session,
            status="success",
            ok=value > 0,
            duration_ms=abs(value) % 1e12,
            scores={"s": value},
        )

    few = st.sampled_from(["", "x", "y", "z"])
    rows = st.lists(st.tuples(st.text("ab", max_size=3), few, few, values), max_size=25)
    return rows.map(lambda drawn: [outcome(place, *row) for place, row in enumerate(drawn)])


@given(
    st.sampled_from(
        [
            st.floats(allow_nan=False, allow_infinity=False),
            st.sampled_from([0.0, 1.0]),
            st.sampled_from([-1.7e308, 1.7e308]),
            st.sampled_from([5e-324, 0.0]),
            st.just(0.1),
        ]
    ).flatmap(lambda values: st.tuples(_outcomes(values), _outcomes(values))),
    st.sampled_from(["", "0.5", "10%"]),
)
@pytest.mark.filterwarnings("error")
def test_any_data_gives_finite_figures_that_agree_and_words_for_them(sides, margin):
    every = [metrics.score_metric("s", sides[0] + sides[1], None), *metrics.BUILT_IN]
    weighed = compare_metrics(
        [MetricOutcomes(one, *sides) for one in every], Question("s", margin=margin)
    )
    json.dumps([asdict(one) for one in (*weighed.findings, *weighed.flipped)], allow_nan=False)
    assert len(list(report.table(weighed.findings))) >= 1 + 2 * any(sides)
    for found in weighed.findings:
        assert wording.headline(found) and wording.explanation(found)
        if found.difference and abs(change := found.b.mean.value - found.a.mean.value) < 1e308:
            size = max(abs(value) for one in sides[0] + sides[1] for value in one.scores.values())
            assert found.difference.value == pytest.approx(change, abs=1e-9 * max(size, 1))
        if found.verdict in ("better", "worse"):
            assert found.difference.low > 0 or found.difference.high < 0


@pytest.mark.parametrize("direction", ["greater", "less"])
@pytest.mark.parametrize("changes", [[1, 1, 2, -1, 3, 2], [-2, -2, 1], [0.5, -1, 2, 3, 4, 5, 6]])
def test_the_signed_rank_test_of_a_few_changes_agrees_with_scipy(changes, direction):
    expected = scipy.stats.wilcoxon(changes, alternative=direction).pvalue

    assert _p_of_signed_ranks(np.array(changes), direction) == pytest.approx(expected)
