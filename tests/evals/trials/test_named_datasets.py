"""Named datasets on a real server: the command, the API, and trials on them."""

import json

import pytest
from click.testing import CliRunner
from langchain.agents import create_agent
from langchain_core.tools import tool

import obagent_otel
from obagent_cli.main import main
from obagent_otel import TrialError, observe, testing
from obagent_otel.testing import ScriptedChatModel, tool_call

DOUBLES = [{"id": f"n{n}", "slots": {"n": n}, "expected": 2 * n} for n in range(12)]


@observe.code
def double(n):
    if n < 0:
        raise ValueError("negative")
    return n + 2


def fixed(n):
    return 2 * n


def datasets(*arguments, code=0, input=None):
    done = CliRunner().invoke(main, ["datasets", *map(str, arguments)], input=input)
    assert done.exit_code == code, done.output
    return done.stderr if code else done.stdout


def exported(name, *options):
    return [json.loads(line) for line in datasets("export", name, *options).splitlines()]


def store(name, key, examples):
    datasets("import", name, "-", "--module", key, input="\n".join(map(json.dumps, examples)))


def test_failures_are_kept_corrected_in_a_spreadsheet_and_outlive_their_runs(
    shop, server, tmp_path
):
    shop.serve(double, [3, -1, -2], user_id="grace")
    name, key, file = shop.agent, shop.key("double"), tmp_path / "sheet.csv"

    assert "2 examples: 2 added" in datasets("add", name, "--module", key, "--failures")
    first, second = exported(name)
    assert (first["slots"], second["slots"], "expected" in first) == ({"n": -1}, {"n": -2}, False)
    datasets("export", name, file)
    file.write_text(file.read_text().replace('"-1",""', '"-1","-2"'))
    assert f"{name}@2 has 2 examples: 1 updated, 1 unchanged" in datasets("import", name, file)
    assert "@2 has 2 examples: 2 unchanged" in datasets("add", name, "--module", key, "--failures")

    server.request("POST", "/api/delete", json={"run_id": first["run_id"]})
    assert exported(name) == [first | {"expected": "-2"}, second]
    assert exported(f"{name}@1") == [first, second]


def test_instances_can_be_added_by_a_score_below_zero(shop):
    @observe.code
    def rated(n):
        obagent_otel.annotate(observe.current(), "mood", n)

    shop.serve(rated, [-1, 0, 1])

    datasets("add", shop.agent, "--module", shop.key("rated"), "--score-below", "mood", 0)

    assert [one["slots"] for one in exported(shop.agent)] == [{"n": -1}]


def test_one_instance_and_a_typed_example_are_added_and_removed(shop, server):
    shop.serve(double, [3])
    name, key = shop.agent, shop.key("double")
    [line] = map(json.loads, server.request("GET", f"/api/dataset?key={key}").data.splitlines())

    address = f"{server.url}/runs/{line['run_id']}?select={line['inst_id']}"
    datasets("add", name, "--run", address, "--expected", "6", "--as-json")
    datasets("add", name, "--slot", "n=4", "--expected", "8", "--as-json", "--id", "four")

    assert [(one["id"], one["expected"]) for one in exported(name)] == [
        (line["inst_id"], 6),
        ("four", 8),
    ]
    assert f"{name}  shop" in datasets("list") and "four" in datasets("list", name)
    assert "no example five" in datasets("delete", name, "four", "five", code=2)
    assert "1 example: 1 removed" in datasets("delete", name, "four")
    assert "Add --yes" in datasets("delete", name, code=2)
    datasets("delete", name, "--yes")
    assert f"no dataset {name}" in datasets("export", name, code=2)


def test_nothing_is_half_imported_and_a_dataset_keeps_to_its_module(shop):
    name, key = shop.agent, shop.key("double")
    store(name, key, DOUBLES[:2])

    bad = '{"slots": {"n": 7}}\n{"slots": 8}'
    assert "line 2: `slots` must be an object" in datasets("import", name, "-", input=bad, code=2)
    assert "Say which module" in datasets("add", "unheard", "--slot", "n=1", code=2)
    other = ("--slot", "n=1", "--module", shop.key("other"))
    assert f"is for the module {key}" in datasets("add", name, *other, code=2)
    assert "like a file name" in datasets("add", "a.csv", *other, code=2)
    assert exported(name) == DOUBLES[:2]


def test_deleting_a_user_erases_their_examples_from_every_revision(shop, server):
    shop.serve(double, [-1], user_id=f"{shop.agent}-ada")
    shop.serve(double, [-2], user_id="bob")
    name = shop.agent
    datasets("add", name, "--module", shop.key("double"))
    ada, bob = exported(name)
    store(name, shop.key("double"), [{"id": ada["id"], "slots": {"n": -5}, "expected": -10}])

    done = CliRunner().invoke(main, ["delete", "--user", f"{shop.agent}-ada", "--yes"])

    assert done.stdout == "Deleted 1 run and 1 example.\n"
    assert [exported(f"{name}@{revision}") for revision in (1, 2, 3)] == [[bob]] * 3


@pytest.mark.slow
def test_an_offline_trial_has_the_servers_scores_and_verdict_also_once_imported(
    shop, server, tmp_path
):
    name, key, file, spans = shop.agent, shop.key("double"), tmp_path / "d.jsonl", tmp_path / "s"
    store(name, key, [*DOUBLES, {"id": "bad", "slots": {"n": -1}, "expected": -2}])
    datasets("export", name, file)
    sides = ["--candidate", f"{__name__}:fixed", "--baseline", f"{__name__}:double"]

    def run(*options):
        done = CliRunner().invoke(
            main, ["trial", key, *sides, "--repeats=2", "-y", "--json", *options]
        )
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def figures(answer):
        kept = [one for one in answer["findings"] if one["metric"] in ("success", "exact")]
        return answer["verdict"], kept, answer["warnings"]

    online = run("--dataset", name)
    offline = run("--dataset", str(file), "--offline", "--spans", str(spans))
    assert server.get_json(f"/api/runs?trial={offline['trial_id']}")["runs"] == []
    assert CliRunner().invoke(main, ["import", str(spans)]).exit_code == 0
    imported = server.get_json(f"/api/trial?id={offline['trial_id']}")

    assert (online["verdict"], online["dataset"]) == ("better", {"name": name, "revision": 1})
    assert figures(online) == figures(offline) == figures(imported)
    assert online["scores"] == offline["scores"] == {"exact": 1, "success": 1}


@pytest.mark.slow
def test_a_datasets_own_outputs_are_a_baseline_unless_they_were_picked_as_failures(shop, tmp_path):
    shop.serve(double, range(-3, 12))
    key, file = shop.key("double"), tmp_path / "all.jsonl"
    CliRunner().invoke(main, ["dataset", key, str(file)])
    datasets("add", shop.agent, "--module", key, "--failures")
    options = {
        "baseline": "recorded",
        "scorers": [lambda output, n: output == 2 * n],
        "quiet": True,
    }

    for where in ({}, {"offline": True}, {"repeats": 2}):
        result = obagent_otel.trial(key, fixed, dataset=file, **options, **where)
        found = {one["metric"]: one for one in result.comparison["findings"]}
        assert (result.verdict, found["lambda"]["a"]["instances"]) == ("better", 15)
        assert "latency" not in found
    picked = obagent_otel.trial(key, fixed, dataset=shop.agent, max_regressions=0, **options)
    assert (picked.verdict, picked.passed) == (None, True)


def test_an_example_that_only_returned_is_unchecked_in_the_result_and_on_the_page(shop, server):
    @observe.code
    def states_ok_once(n):
        observe.current().set_output(n, ok=True if n == 0 else None)
        return n

    rows = [{"slots": {"n": n}} for n in range(3)]
    result = obagent_otel.trial(
        shop.key("states_ok_once"), states_ok_once, dataset=rows, max_regressions=0, quiet=True
    )

    counts = result.comparison["examples"]
    assert (counts["passed"], counts["unchecked"], result.passed) == (1, 2, True)
    page = server.request("GET", f"/trial/examples?id={result.trial_id}").data.decode()
    assert "Passed 1" in page and "Unchecked 2" in page


@pytest.mark.slow
def test_a_trial_on_a_dataset_resumes_and_gates_on_all_of_it(shop):
    key, called = shop.key("double"), []
    store(shop.agent, key, DOUBLES)

    def tried(n):
        called.append(n)
        return 2 * n + (n == 1)

    def stops_once(output, expected):
        if len(called) == 5:
            raise KeyboardInterrupt
        return output == expected

    options = {"dataset": shop.agent, "scorers": [stops_once], "concurrency": 1, "quiet": True}
    with pytest.raises(KeyboardInterrupt) as stopped:
        obagent_otel.trial(key, tried, **options)
    trial_id = stopped.value.__notes__[0].split()[-1].rstrip(".")

    result = obagent_otel.trial(key, tried, resume=trial_id, max_regressions=0, **options)

    assert sorted(called) == sorted([4, *range(12)])
    assert (result.regressions, result.passed) == (["n1"], False)
    store(shop.agent, key, [{"slots": {"n": 50}}])
    with pytest.raises(TrialError, match="must not be mixed"):
        obagent_otel.trial(key, tried, resume=trial_id, **options)


booked = []


@tool
def book(flight: str) -> str:
    """Books a flight."""
    booked.append(flight)
    return f"code {flight}"


def agent_that_books(choose):
    def reply(sent):
        return (
            sent[-1].text
            if sent[-1].type == "tool"
            else tool_call("book", flight=choose(sent[-1].text))
        )

    @observe.agent
    def travel(wish):
        with observe.run("booking"):
            state = create_agent(ScriptedChatModel(reply), [book]).invoke({"messages": [wish]})
        return state["messages"][-1].text

    return travel


@pytest.mark.slow
@pytest.mark.parametrize("source", ["instances", "dataset"])
def test_recorded_tools_are_answered_and_any_other_call_is_reported_and_never_run(shop, source):
    shop.serve(agent_that_books(str), ["SK1", "SK2", "SK3"])
    key, options = shop.key("travel"), {"tools": "recorded", "quiet": True}
    booked.clear()
    if source == "dataset":
        datasets("add", shop.agent, "--module", key, "--expect-output")
        options |= {"dataset": shop.agent}
    candidate = agent_that_books(lambda wish: wish.replace("2", "9"))

    def right(output, wish, tool_calls):
        return (output, tool_calls) == (
            f"code {wish}",
            [{"name": "book", "args": {"flight": wish}}],
        )

    result = obagent_otel.trial(key, candidate, scorers=[right], **options)

    assert (booked, len(result.regressions), result.scores["right"]) == (
        [],
        1,
        pytest.approx(2 / 3),
    )
    assert 'the tool call book has no recording: {"flight": "SK9"}' in str(result)


@pytest.mark.slow
def test_a_run_that_the_server_exports_is_replayed(shop, server, tmp_path):
    travel, file = agent_that_books(str), tmp_path / "run.jsonl.gz"
    with observe.run(agent=shop.agent) as run:
        travel("SK1")
    shop.settle()
    booked.clear()
    assert CliRunner().invoke(main, ["export", "--run", run.run_id, str(file)]).exit_code == 0

    with testing.replay(file) as played, observe.run(agent=shop.agent):
        assert agent_that_books(None)(**played.slots) == "code SK1"

    assert booked == []
