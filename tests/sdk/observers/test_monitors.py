from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import obagent_otel
from obagent_otel import observe
from obagent_otel.observers import Halted, LoopDetector, TokenMonitor
from obagent_otel.testing import ScriptedChatModel, reply
from tests.sdk.observers.kit import QUESTION, SAFE, Files


def spend(*amounts):
    for tokens in amounts:
        ScriptedChatModel([reply("a", input_tokens=tokens - 1, output_tokens=1)]).invoke("q")


def alerts(run):
    return [(alert.severity, alert.data.get("total_tokens")) for alert in run.all_alerts()]


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        ([99], []),
        ([60, 40, 50, 50, 50], [("warning", 100), ("critical", 200)]),
        ([250, 10], [("critical", 250)]),
    ],
)
def test_each_threshold_gives_one_alert(recorded, amounts, expected):
    with observe.run("a", observers=[TokenMonitor(100, 200)]):
        spend(*amounts)
    assert alerts(recorded.run) == expected


def test_the_halt_threshold_stops_the_next_call(recorded):
    with pytest.raises(Halted, match="120 tokens have been used, and the limit is 100"):  # noqa: SIM117
        with observe.run("a", observers=[TokenMonitor(halt_threshold=100)]):
            spend(60, 60, 60)
    assert len(recorded.run.nodes("llm")) == 2


def test_concurrent_runs_have_their_own_thresholds_and_one_total(recorded):
    monitor, agent = TokenMonitor(30, 40), Files(SAFE).agent()

    def ask(_):
        with observe.run("a", observers=[monitor]):
            agent.invoke(QUESTION)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ask, range(6)))
    assert [alerts(run) for run in recorded.runs] == [[("warning", 36)]] * 6
    assert monitor.total_tokens == 6 * 36


def test_a_budget_across_runs_stays_spent_until_it_is_reset(recorded):
    monitor = TokenMonitor(100, halt_threshold=150, across_runs=True)
    for turn in range(5):
        if turn == 4:
            monitor.reset()
        with suppress(Halted), observe.run("a", observers=[monitor]):
            spend(60)
    assert [alerts(run) for run in recorded.runs] == [
        *([], [("warning", 120)], [("fatal", 180)], [("fatal", 180)], [])
    ]
    assert (recorded.runs[3].nodes("llm"), monitor.total_tokens) == ([], 60)


def test_a_nested_runs_tokens_count_once(recorded):
    everywhere, outer_only = TokenMonitor(100), TokenMonitor()
    obagent_otel.configure(observers=[everywhere])
    with observe.run("outer", observers=[outer_only]):
        spend(40)
        with observe.run("inner"):
            spend(70)
    assert (everywhere.total_tokens, outer_only.total_tokens) == (110, 110)
    assert [alerts(run) for run in recorded.runs] == [[("warning", 110)], []]


def loops(recorded, detector, calls):
    with observe.run("a", observers=[detector]):
        for name in calls:
            observe.current().record_tool(name.lower(), {"is_upper": name.isupper()})
    return ["".join(alert.data["tools"]) for alert in recorded.runs[-1].alerts]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("aa", []),
        ("aaa", ["a"]),
        ("aaaaaabaaa", ["a"]),
        ("aAa", []),
        ("aabcaadaa", []),
        ("aba", []),
        ("abab", ["ab"]),
        ("xabababab", ["ab"]),
        ("abcabc", ["abc"]),
        ("abcdefabcdef", []),
        ("aaabbb", ["a", "b"]),
    ],
)
def test_loops(recorded, calls, expected):
    assert loops(recorded, LoopDetector(), calls) == expected


def test_a_higher_threshold_needs_more_repeats(recorded):
    detector = LoopDetector(repeat_threshold=4)
    found = [loops(recorded, detector, calls) for calls in ("aaa", "aaaa", "abab", "ababab")]
    assert found == [[], ["a"], [], ["ab"]]


def test_the_order_of_keys_makes_no_new_call(recorded):
    with observe.run("a", observers=[LoopDetector(repeat_threshold=2)]):
        observe.current().record_tool("find", {"q": {"a": 1, "b": 2}, "n": 1})
        observe.current().record_tool("find", {"n": 1, "q": {"b": 2, "a": 1}})
    assert "find was called 2 times" in recorded.run.alerts[0].message


@pytest.mark.parametrize(
    ("across_runs", "expected"), [(False, [[], [], ["a"], ["a"]]), (True, [[], ["a"], [], ["a"]])]
)
def test_loops_are_per_run_unless_told_otherwise(recorded, across_runs, expected):
    detector = LoopDetector(across_runs=across_runs)
    found = [loops(recorded, detector, calls) for calls in ("aa", "a", "aaa")]
    detector.reset()
    assert [*found, loops(recorded, detector, "aaa")] == expected


def test_a_detector_that_could_never_fire_says_so(caplog):
    LoopDetector(window_size=2)
    assert "will never see 3 repeats" in caplog.text


@pytest.mark.parametrize("report_usage", [True, False])
def test_a_token_monitor_says_when_a_reply_has_no_usage_to_count(caplog, report_usage):
    with observe.run(agent="a", observers=[TokenMonitor(halt_threshold=1000)]):
        ScriptedChatModel("Hi.", report_usage=report_usage).invoke("Hello")
    assert ("token-monitor cannot count a reply of scripted" in caplog.text) is not report_usage
