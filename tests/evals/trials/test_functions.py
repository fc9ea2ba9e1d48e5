"""Trials of the user's own function, against a real server."""

import asyncio
import functools
import random
import re
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

import obagent_otel
from obagent_otel import TrialError, observe, testing
from obagent_otel.observe import InputBlock, Slot

trial = functools.partial(obagent_otel.trial, quiet=True)


@observe.code
def double(n):
    return n + 2


def exact(output, n):
    return output == 2 * n


def finding(result, metric):
    return next(one for one in result.comparison["findings"] if one["metric"] == metric)


def warnings(result):
    return " ".join(one["message"] for one in result.comparison["warnings"])


def test_a_fix_is_better_than_the_recording_and_leaves_production_figures_alone(shop, server):
    shop.serve(double, range(10, 22), user_id="ada", session_id=shop.agent)
    key = shop.key("double")

    def figures():
        paths = [f"/api/runs?agent={shop.agent}", f"/api/modules?q=shop.{shop.agent}"]
        modules = server.get_json(paths[1])["modules"]
        return [
            [run["run_id"] for run in server.get_json(paths[0])["runs"]],
            [(one["module_key"], one["instances"], one["versions"]) for one in modules],
            server.request("GET", f"/api/dataset?key={key}").data,
            server.sql(
                "SELECT module_key, fingerprint, first_seen, last_seen FROM oa_module_def "
                f"WHERE module_key LIKE 'shop.{shop.agent}.%' ORDER BY ALL"
            ),
        ]

    def fixed(n):
        with observe.run(agent=shop.agent):
            double(n)
        return 2 * n

    before = figures()
    result = trial(key, fixed, scorers=[exact])

    assert (result.verdict, result.comparison["metric"]) == ("better", "exact")
    assert (finding(result, "exact")["pairs"], finding(result, "exact")["improved"]) == (12, 12)
    assert "return 2 * n" in str(result)
    assert "timed where it was recorded" in finding(result, "latency")["no_verdict"]
    assert result.url == f"{server.url}/trial?id={result.trial_id}"
    assert figures() == before
    runs = server.get_json(f"/api/runs?trial={result.trial_id}")["runs"]
    assert len(runs) == 12 * 3
    assert {run["user_id"] for run in runs} == {"ada"}
    on_latency = server.request("GET", f"/trial?id={result.trial_id}&metric=latency").data.decode()
    assert "timed where it was recorded" in on_latency and warnings(result) == ""


def test_nonsense_that_merely_returns_is_not_better_than_a_recording_that_states_ok(shop, server):
    def route(n):
        with observe.module("route") as module:
            module.declare(system_prompt="Route.", blocks=[InputBlock("n", n, key="n")])
            module.set_output("billing", ok=n < 2)

    shop.serve(route, range(12))
    result = trial(shop.key("route"), lambda n: "banana")
    assert result.verdict is None
    assert "A states whether it worked, and B merely returned" in str(result)
    [listed] = server.get_json(f"/api/trials?key={shop.key('route')}")["trials"]
    assert (listed["trial_id"], listed["instances"]) == (result.trial_id, 12)
    assert result.trial_id in server.request("GET", "/trials").data.decode()


def test_ratings_of_a_recording_and_of_a_trials_model_calls_count_in_the_trial(shop, server):
    shop.serve(double, range(3))
    model = testing.ScriptedChatModel(lambda _: "4")
    result = trial(shop.key("double"), lambda n: model.invoke("Double it.").text)
    recorded = server.sql(
        f"SELECT run_id, inst_id FROM oa_module_inst WHERE module_key = '{shop.key('double')}' "
        "AND trial_id = ''"
    )
    calls = server.sql(
        "SELECT run_id, node_id FROM oa_flow_node WHERE type = 'llm' AND run_id IN "
        f"(SELECT run_id FROM oa_run WHERE trial_id = '{result.trial_id}')"
    )
    rated = [{**ids, "name": "liked", "score": "node_id" in ids} for ids in recorded + calls]
    assert server.request("POST", "/api/annotations", json={"annotations": rated}).status == 200
    result.comparison.update(server.get_json(f"/api/trial?id={result.trial_id}&wait=true"))
    assert (finding(result, "liked")["pairs"], finding(result, "liked")["improved"]) == (3, 3)


@pytest.mark.slow
def test_retrying_failures_does_not_make_an_unchanged_flaky_module_better(shop):
    luck = random.Random(1)

    @observe.code
    def flaky(n):
        if luck.random() < 0.5:
            raise TimeoutError("no answer")

    shop.serve(flaky, range(60))
    key = shop.key("flaky")

    alone = trial(key, flaky, failures=True, concurrency=1)
    success = finding(alone, "success")
    # This is the gain that would have been called better.
    assert success["a"]["mean"]["value"] == 0
    assert success["improved"] >= 10
    assert alone.verdict is None
    assert {one["verdict"] for one in alone.comparison["findings"]} == {"unclear"}
    assert "No verdict" in str(alone)

    both = trial(key, flaky, baseline=flaky, failures=True, concurrency=1)
    assert both.verdict == "unclear"
    assert finding(both, "success")["a"]["mean"]["value"] > 0.25


@pytest.mark.slow
def test_a_filter_that_reads_the_outcome_is_a_choice_by_outcome(shop):
    shop.serve(double, range(10, 26))
    key, fixed = shop.key("double"), lambda n: 2 * n

    by_slot = trial(key, fixed, scorers=[exact], where=lambda n: n % 2, last=7)
    assert by_slot.verdict == "better"
    tried = {flip["slots"][0]["value"] for flip in by_slot.comparison["flipped"]}
    assert tried == {13, 15, 17, 19, 21, 23, 25}
    by_output = trial(key, fixed, scorers=[exact], where=lambda recorded: recorded["output"] > 24)
    assert (by_output.verdict, finding(by_output, "exact")["pairs"]) == (None, 3)


@pytest.mark.slow
def test_instances_of_one_run_stay_one_sample(shop):
    shop.serve(lambda start: [double(start + n) for n in range(10)], [10, 20])

    result = trial(shop.key("double"), lambda n: 2 * n, scorers=[exact])

    found = finding(result, "exact")
    assert (found["improved"], found["b"]["instances"], found["b"]["runs"]) == (20, 20, 2)
    assert result.verdict == "unclear"


class Order(BaseModel):
    number: int
    due: date


@dataclass
class Customer:
    name: str


@pytest.mark.slow
def test_slots_come_back_as_the_values_that_they_were(shop):
    given, client = [], object()

    @observe.code
    def answer(
        history,
        last: HumanMessage,
        order: Order,
        customers: list[Customer],
        price: float,
        text: Annotated[str, Slot("Question", key="question")],
        photo: Annotated[str, Slot("Photo", image=True)],
        client,
        *more,
        **options,
    ):
        # LangChain makes up the id of a message that has none.
        given.append(re.sub(r"lc_[\w-]+", "", repr(locals() | {"given": 0})))
        history.clear()

    call = {"name": "find", "args": {"n": 2**70}, "id": "c1"}
    shop.serve(
        lambda _: answer(
            [
                HumanMessage("北京"),
                AIMessage("", tool_calls=[call]),
                ToolMessage("", tool_call_id="c1"),
            ],
            HumanMessage([{"type": "text", "text": " hi\r\n"}]),
            Order(number=7, due=date(2026, 1, 2)),
            [Customer("Ada")],
            3,
            "None",
            "https://example.invalid/a.png",
            client=client,
            tone=None,
        ),
        [0],
    )
    key = shop.key("answer")

    with pytest.raises(
        TrialError, match=r"`client`, an object .* functools.partial\(answer, client"
    ):
        trial(key, answer)
    supplied = functools.partial(answer, client=client)
    trial(key, supplied, baseline=supplied)
    assert given == [given[0]] * 3


@pytest.mark.slow
def test_a_graph_node_is_tried_on_its_state(shop):
    class State(TypedDict):
        messages: list
        count: int

    graph = StateGraph(State).add_node("count", lambda state: {"count": 0}).add_edge(START, "count")
    app, seen = graph.compile(), []
    shop.serve(lambda text: app.invoke({"messages": [HumanMessage(text)], "count": 5}), ["hi"])

    def count(state: State):
        seen.append(state)
        return {"count": len(state["messages"])}

    result = trial(shop.key("count"), count, scorers={"counted": lambda output: output["count"]})

    assert seen == [{"messages": [HumanMessage("hi")], "count": 5}]
    assert finding(result, "counted")["improved"] == 1


@pytest.mark.slow
def test_a_with_block_is_judged_by_its_own_ok_and_output(shop):
    def check(n, is_fixed=False):
        with observe.module("check", kind="code") as module:
            module.declare(blocks=[InputBlock("N", value=n, key="n")])
            module.set_output({"even": n % 2 == 0}, ok=not is_fixed)
        return "something else"

    shop.serve(check, range(8))
    result = trial(
        shop.key("check"),
        functools.partial(check, is_fixed=True),
        scorers={"even": lambda output: output["even"]},
        metric="success",
    )

    assert result.verdict == "worse"
    assert finding(result, "even")["b"]["mean"]["value"] == 0.5


@pytest.mark.slow
def test_a_function_around_a_decorated_one_is_scored_on_what_it_returns(shop):
    shop.serve(double, range(10, 18))

    assert (
        trial(shop.key("double"), lambda n: double(n) + n - 2, scorers=[exact]).verdict == "better"
    )


@pytest.mark.slow
def test_a_whole_agent_is_tried_through_the_run_that_it_opens(shop):
    def agent(objective, works=True):
        with observe.run(agent=shop.agent, objective=objective) as run:
            run.finish(final_output=objective, ok=works)

    for n in range(8):
        agent(f"task {n}")
    shop.settle()

    assert trial(f"shop.{shop.agent}", functools.partial(agent, works=False)).verdict == "worse"


@pytest.mark.slow
def test_coroutines_share_one_loop_and_keep_to_the_concurrency(shop):
    shop.serve(double, range(10, 19))
    loops, at_work, peaks, barrier = set(), [], [], asyncio.Barrier(3)

    @observe.code(key="double")
    async def fixed(n):
        loops.add(asyncio.get_running_loop())
        at_work.append(n)
        await asyncio.wait_for(barrier.wait(), 60)
        peaks.append(len(at_work))
        at_work.remove(n)
        return 2 * n

    async def judged(output, slots):
        return exact(output, slots["n"])

    async def from_a_notebook():
        return trial(shop.key("double"), fixed, scorers=[judged], concurrency=3)

    result = asyncio.run(from_a_notebook())

    assert (result.verdict, len(loops), max(peaks)) == ("better", 1, 3)
    assert result.comparison["changes"][0]["part"] == "source"


@pytest.mark.slow
def test_a_candidate_that_raises_gets_the_worst_score(shop):
    shop.serve(double, range(10, 26))

    def crashing(n):
        if n % 2:
            raise SystemExit(3) if n == 11 else KeyError("team")
        return n + 2

    result = trial(shop.key("double"), crashing, scorers={"positive": lambda output: output > 0})

    assert result.verdict == "worse"
    assert finding(result, "positive")["regressed"] == finding(result, "success")["regressed"] == 8
    assert "The candidate raised 7 times: KeyError: 'team'" in str(result)
    assert "0 in A, 8 in B" in warnings(result)


@pytest.mark.slow
def test_a_scorer_that_raises_costs_only_its_own_pairs_and_a_judge_costs_the_module_nothing(shop):
    shop.serve(double, range(10, 20))
    model = testing.ScriptedChatModel(["1"], cycle=True)

    def picky(output):
        return "good" if output == 20 else 1 / (output != 22)

    def faults(output, n):
        return int(model.invoke("Rate it").content) * abs(output - 2 * n)

    result = trial(
        shop.key("double"),
        lambda n: 2 * n,
        scorers=[picky, faults],
        metric="faults",
        lower_is_better=True,
    )

    assert result.verdict == "better"
    assert (finding(result, "faults")["pairs"], finding(result, "picky")["pairs"]) == (10, 7)
    assert "picky raised on 1 outputs of A and 2 of B" in warnings(result)
    assert "it returned 'good', which is not a number" in str(result)
    assert finding(result, "tokens")["b"]["mean"] is None

    with pytest.raises(TrialError, match="The scorer broken raised 2 times: ZeroDivisionError"):
        trial(shop.key("double"), double, scorers={"broken": lambda output: 1 / 0}, last=1)


@pytest.mark.slow
@pytest.mark.parametrize(("sound", "verdict"), [(0, None), (4, None), (5, "unclear")])
def test_a_candidate_that_breaks_the_deciding_scorer_on_most_inputs_gets_no_verdict(
    shop, sound, verdict
):
    shop.serve(double, range(10))

    def is_even(output):
        return output % 2 == 0

    result = trial(shop.key("double"), lambda n: 2 * n if n < sound else {}, scorers=[is_even])

    assert result.verdict == verdict
    assert ("is_even raised on most pairs" in str(result)) == (verdict is None)


@pytest.mark.slow
def test_masked_cut_and_withheld_slots_are_skipped_and_counted(shop):
    tried = []

    @observe.code
    def echo(text):
        tried.append(text)

    def mask(name, value):
        return [] if "secret" in str(value) and name != "obagent.structure" else value

    shop.serve(echo, ["whole"])
    obagent_otel.configure(mask=mask, max_value_bytes=2000)
    shop.serve(echo, ["secret", [HumanMessage("secret"), HumanMessage("last")], "long" * 1000])
    obagent_otel.configure(capture_content=False)
    shop.serve(echo, ["unseen"])
    tried.clear()

    # The trial's own runs have no content either, and still give a result.
    result = trial(shop.key("echo"), echo)

    assert tried == ["whole"]
    assert finding(result, "success")["pairs"] == 1
    assert result.skipped == {
        "The slots are withheld.": 1,
        "The slots are cut.": 1,
        "The slots are masked.": 2,
    }


@pytest.mark.slow
def test_faults_are_found_before_any_call(shop):
    shop.serve(double, [1])
    key, called = shop.key("double"), threading.Event()

    def candidate(n):
        called.set()

    for arguments, message in [
        ({"key": key + "x"}, "No module with the key"),
        ({"candidate": lambda number: 1}, "needs `number`, and the recorded slots are n"),
        ({"scorers": [lambda output, expected: 1]}, "The scorer lambda needs `expected`"),
        ({"scorers": [lambda output: 1, lambda output: 2]}, "Two scorers have one name"),
        ({"candidate": None}, "either a candidate function, or a new prompt"),
        ({"candidate": None, "prompt": "Hi"}, "this one's kind is code"),
        ({"candidate": "app:fix"}, "must be a function, not str"),
        ({"metric": "exact"}, "no metric 'exact'"),
        ({"failures": True}, "matches the filters"),
        ({"last": 1001}, "from 1 to 1,000"),
        ({"resume": "never"}, "no finished call"),
    ]:
        with pytest.raises(TrialError, match=message):
            trial(**{"key": key, "candidate": candidate} | arguments)
    obagent_otel.configure(api_key="wrong")
    with pytest.raises(TrialError, match="refuses the key"):
        trial(key, candidate)
    assert not called.is_set()
