"""Which runs a comparison rests on: environments, periods, releases, repeats and sessions."""

import json
import time
from urllib.parse import unquote, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.console.modules.traffic import Runs, compare_command, compared, findings
from tests.support.spans import Trace

KEY = "shop.deployed"
AGENT = "mall.guide"
# By the order in which versions ran: the one that 3 replaced, and whether 2 was rolled back.
REPLACED = {"1213": "1", "1231": "2", "12132": "1", "123": "2"}
ROLLED_BACK = {"1" + "2" * 8 + "1" * 8: True, "12" * 8 + "1": False}


@pytest.fixture(scope="module", autouse=True)
def _traffic(server):
    runs = Runs()
    for prompt, ok, environment, count in (
        ("One.", True, "prod", 12),
        ("Two.", False, "prod", 12),
        ("One.", True, "prod", 1),
        ("Three.", True, "dev", 2),
        ("Four.", True, None, 1),
    ):
        for _ in range(count):
            runs.add(KEY, prompt, ok, environment=environment)
    for prompt, environment in (("One.", "prod"), ("One.", "prod"), ("Two.", "dev")):
        runs.add("shop.tried", prompt, True, environment=environment)

    for release, is_new in (("1.9", False), ("1.10", True)):
        for n in range(12):
            given = {
                "agent": AGENT,
                "release": release,
                "ticket": f"{n}",
                "thumbs": int(not is_new),
            }
            trace, _ = runs.add(f"{AGENT}.route", f"Route {release}.", not is_new, **given)
            root, before = trace.spans[0], len(trace.spans)
            trace.module(f"{AGENT}.greet", root, structure={"source": release}, ok=True)
            trace.module(f"{AGENT}.store", root, structure={"source": "same"}, ok=True)
            if is_new:
                trace.module(f"{AGENT}.check", root, structure={"source": "new"}, ok=True)
            runs.spans += trace.spans[before:]
    trace, _ = runs.add(f"{AGENT}.route", "Route 1.9.", True, agent=AGENT, thumbs=1)
    newer = {"structure": {"system_prompt": "Route 1.10."}, "kind": "llm"}
    runs.spans.append(trace.module(f"{AGENT}.route", trace.spans[0], **newer))

    for prompt, works in (("One.", lambda n: n < 12), ("Two.", lambda n: n < 10 or n == 23)):
        for n in range(24):
            runs.add("shop.repeated", prompt, works(n), ticket=f"{n // 4}", session=f"{n % 8}")
    for n in range(8):
        runs.add("shop.stated", "One.", n < 2, ok_stated=True)
    for _ in range(20):
        runs.add("shop.stated", "Two.", True, ok_stated=False)

    for order in (*REPLACED, *ROLLED_BACK):
        for name in order:
            runs.add(f"back.{order}True", name, True, release=name)
    for order in REPLACED:
        for name in order:
            runs.add(f"back.{order}False", name, True, declared=False, variant=name * 32)
    runs.send(server)


def prompts(comparison):
    [change] = comparison["changes"]
    return change["before"], change["after"]


def versions(server, key):
    return [one["id"] for one in server.get_json(f"/api/versions?key={key}")["versions"]]


def test_runs_on_a_laptop_leave_production_alone(server):
    found = compared(server, key=KEY)
    assert (found["verdict"], found["environment"]) == ("worse", "prod")
    assert prompts(found) == ("One.", "Two.")
    assert "Left out: dev (2 runs), (not set) (1 run)" in found["note"]
    assert f"  {found['note']}" in found["report"]


def test_an_environment_can_be_chosen(server):
    assert prompts(compared(server, key=KEY, environment="*")) == ("Three.", "Four.")
    for environment, cause in (("dev", "no earlier version"), ("prd", "prod (25 runs)")):
        refusal = server.request("GET", f"/api/compare?key={KEY}&environment={environment}")
        assert (refusal.status, cause in refusal.json()["detail"]) == (404, True)


def test_versions_that_are_named_are_compared_wherever_they_ran(server):
    _four, three, two, one = versions(server, KEY)
    found = compared(server, key=KEY, a=two, b=three)
    assert (found["environment"], found["warnings"][0]["kind"]) == ("*", "environment")
    assert prompts(compared(server, key=KEY, a=one)) == ("One.", "Two.")
    assert prompts(compared(server, key=KEY, b=three)) == ("One.", "Three.")


@pytest.mark.parametrize(
    ("by", "is_declared"), [("version", True), ("version", False), ("release", True)]
)
@pytest.mark.parametrize(("order", "replaced"), REPLACED.items())
def test_a_is_the_version_that_b_replaced_even_around_a_rollback(
    server, order, replaced, by, is_declared
):
    assert prompts(compared(server, key=f"back.{order}{is_declared}", by=by)) == (replaced, "3")


@pytest.mark.parametrize(("order", "is_rolled_back"), ROLLED_BACK.items())
def test_a_rollback_is_told_apart_from_two_versions_that_both_run(server, order, is_rolled_back):
    kinds = [one["kind"] for one in compared(server, key=f"back.{order}True")["warnings"]]
    assert kinds == ["rolled_back"] * is_rolled_back


def test_an_unclear_verdict_points_to_a_score_that_is_clear(server):
    shown = server.request("GET", f"/compare?key={AGENT}.greet").data.decode()
    assert 'metric=run%3Athumbs">B is worse than A on thumbs' in shown


@pytest.mark.parametrize(("since", "listed"), [("1900-01-01T00:00", 1), ("2200-01-01T00:00", 0)])
def test_modules_can_be_listed_since_any_time(server, since, listed):
    assert len(server.get_json(f"/api/modules?q={KEY}&since={since}")["modules"]) == listed


def test_a_version_that_ran_only_elsewhere_is_pointed_to(server):
    detail = server.request("GET", "/api/compare?key=shop.tried").json()["detail"]
    assert "no earlier version" in detail and "Left out: dev (1 run)" in detail
    assert "Another one ran in a different environment" in detail
    assert b'value="prod" selected' in server.request("GET", "/compare?key=shop.tried").data


def test_a_period_narrows_both_sides_and_keeps_their_order(server):
    rows = server.sql(f"SELECT started_at FROM oa_module_outcome WHERE module_key = '{KEY}'")
    times = sorted(row["started_at"] for row in rows)
    late = compared(server, key=KEY, since=times[20])
    assert (late["a"]["compared"], late["b"]["compared"]) == (1, 4)
    assert prompts(late) == ("One.", "Two.")
    early = compared(server, key=KEY, until=times[15])
    assert (early["a"]["version"]["instances"], early["b"]["version"]["instances"]) == (12, 3)


def test_a_period_with_one_version_points_to_the_others(server):
    since = server.sql(
        f"SELECT max(started_at) AS at FROM oa_module_outcome WHERE module_key = '{KEY}'"
    )
    refusal = server.request("GET", "/api/compare", fields={"key": KEY, "since": since[0]["at"]})
    assert "Another one ran outside this period." in refusal.json()["detail"]


def test_a_trial_takes_the_newest_version_of_the_busiest_environment(server):
    answer = server.request("GET", f"/api/dataset?key={KEY}&version=newest")
    taken = {
        (one["version"], one["environment"])
        for one in map(json.loads, answer.data.split(b"\n")[:-1])
    }
    assert taken == {(versions(server, KEY)[2], "prod")}
    assert "Left out: dev" in unquote(answer.headers["Obagent-Note"])


def test_releases_of_an_agent_list_the_modules_that_changed_and_the_suspect_first(server):
    found = compared(server, key=AGENT, by="release", metric="thumbs")
    assert [found[side]["version"]["id"] for side in "ab"] == ["1.9", "1.10"]
    assert (found["verdict"], found["metric"]) == ("worse", "thumbs")
    route, greet, check = found["modules"]
    assert (route["module_key"], route["finding"]["verdict"]) == (f"{AGENT}.route", "worse")
    assert prompts(route) == ("Route 1.9.", "Route 1.10.")
    assert (greet["module_key"], greet["finding"]["verdict"]) == (f"{AGENT}.greet", "unclear")
    assert (check["module_key"], check["a"], check["finding"]) == (f"{AGENT}.check", None, None)


def test_an_input_that_flipped_on_a_root_with_no_slots_is_its_runs_input(server):
    flipped = compared(server, key=AGENT, by="release", metric="thumbs")["flipped"]
    assert sorted(int(flip["slots"][0]["value"]) for flip in flipped) == list(range(12))


def test_any_module_can_be_compared_by_release(server):
    found = compared(server, key=f"{AGENT}.route", by="release", a="1.10", b="1.9")
    assert (found["verdict"], found["modules"]) == ("better", [])
    assert prompts(found) == ("Route 1.10.", "Route 1.9.")
    assert compared(server, key=f"{AGENT}.store", by="release")["changes"] == []
    refusal = server.request("GET", f"/api/compare?key={KEY}&by=release")
    assert refusal.json()["detail"].endswith("OBAGENT_RELEASE or service.version.")


def test_the_more_modules_changed_the_more_it_takes_to_blame_one(server):
    runs = Runs()
    for release in "12":
        for n in range(14):
            ok = release == "1" or n < 8
            trace, _ = runs.add("many.bot.first", release, ok, agent="many.bot", release=release)
            for other in range(4):
                key = f"many.bot.other{other}"
                runs.spans.append(trace.module(key, trace.spans[0], structure={"source": release}))
    runs.send(server)
    assert compared(server, key="many.bot.first", by="release")["verdict"] == "worse"
    listed = compared(server, key="many.bot", by="release")["modules"]
    assert [module["finding"]["verdict"] for module in listed] == ["unclear"] * 5


def test_a_runs_score_counts_for_its_versions_unless_it_met_both(server):
    found = compared(server, key=f"{AGENT}.route", metric="thumbs")
    thumbs = findings(found)["run:thumbs"]
    assert (found["verdict"], found["metric"]) == ("worse", "run:thumbs")
    assert (thumbs["a"]["runs"], thumbs["b"]["runs"], thumbs["b"]["mean"]["value"]) == (12, 12, 0)
    assert "on thumbs (the run's score)" in found["report"][-2]
    assert "the run&#39;s score" in server.request("GET", f"/modules/{AGENT}.route").data.decode()


def test_a_row_says_what_it_rests_on_and_how_consistent_each_side_is(server):
    found = compared(server, key="shop.repeated")
    success = findings(found)["success"]
    assert success["difference"]["value"] == pytest.approx(11 / 24 - 12 / 24)
    assert success["b"]["consistency"] == pytest.approx(
        {"inputs": 6, "always": 2 / 6, "flicker": 2 / 6, "never": 2 / 6}
    )
    assert "24 runs of 6 inputs in 8 sessions" in found["report"][-1]
    worse, better = found["flipped"]
    assert (worse["means"], worse["a"]["value"], worse["b"]["value"]) == ([1, 0.5], 1, 0)
    assert (better["means"], better["instances"]) == ([0, 0.25], [4, 4])
    assert server.get_json("/api/versions?key=shop.repeated")["success"] == success["b"]


def test_a_root_with_no_slots_repeats_the_input_of_its_run(server):
    runs = Runs()
    for release in "12":
        for _ in range(10):
            runs.add(
                "same.bot.x",
                "",
                True,
                agent="same.bot",
                release=release,
                ticket="hi",
                thumbs=int(release),
            )
    runs.send(server)
    for key in ("same.bot", "same.bot.x"):
        found = compared(server, key=key, by="release", metric="thumbs")
        assert (found["verdict"], findings(found)[found["metric"]]["b"]["inputs"]) == ("unclear", 1)


def test_a_version_that_stops_stating_ok_is_not_better(server):
    found = compared(server, key="shop.stated")
    assert found["verdict"] == "unclear"
    assert "B merely returned" in findings(found)["success"]["no_verdict"]
    assert found["report"][-1].startswith("No verdict.")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([KEY, "--environment", "prod", "--since", "30d"], 1),
        ([f"{AGENT}.greet"], 0),
        ([f"{AGENT}.greet", "--fail-on", "unclear"], 1),
        ([f"{AGENT}.greet", "--fail-on", "unclear", "--margin", "40%"], 0),
        ([AGENT, "--by", "release", "--metric", "thumbs"], 1),
        ([KEY, "--margin", "5"], 2),
    ],
)
def test_the_command_exits_as_it_is_asked_to(server, arguments, code):
    done = compare_command(server, *arguments)
    assert (done.exit_code, "Traceback" in done.stderr) == (code, False), done.stdout


_SCORES = st.sampled_from([0, 1, 1, 0.1, 1241, -1.7e308, 1.7e308, None])
_SIDES = st.lists(st.tuples(st.sampled_from([True, False, None]), _SCORES), min_size=1, max_size=3)


@pytest.mark.slow
@settings(max_examples=12)
@given(_SIDES, _SIDES, st.sampled_from(["", "same"]), st.uuids())
def test_any_data_gives_a_page(server, a, b, ticket, name):
    runs, key = Runs(), f"odd.{name.hex}"
    for prompt, outcomes in (("One.", a), ("Two.", b)):
        for ok, score in outcomes:
            runs.add(
                key, prompt, ok, ticket=ticket, score=("s", score), thumbs=score, release=prompt
            )
    runs.send(server)
    metrics = list(findings(compared(server, key=key)))
    for query in ({"by": "release", "margin": "5%"}, *({"metric": one} for one in metrics[:3])):
        assert server.request("GET", f"/compare?{urlencode({'key': key, **query})}").status == 200
    assert server.request("GET", f"/modules/{key}").status == 200


def test_a_release_is_not_short_for_a_longer_one_unless_that_is_a_hash(server):
    runs = Runs()
    for release in ("1.10", "2", "3fa9c01d77"):
        runs.add("short.bot.route", "Route.", True, agent="short.bot", release=release)
    runs.send(server)
    refusal = server.request("GET", "/api/compare?key=short.bot&by=release&a=1.1&b=2")
    assert (refusal.status, "named “1.1”" in refusal.json()["detail"]) == (404, True)
    found = compared(server, key="short.bot", by="release", a="2", b="3fa9")
    assert found["b"]["version"]["id"] == "3fa9c01d77"


def test_a_failure_before_declare_is_not_the_newest_version(server):
    runs = Runs()
    runs.add("early.bot.route", "Route it.", True, agent="early.bot")
    later = Trace(start_ns=time.time_ns())
    later.module("early.bot.route", later.root("early.bot"), declared=False, error="too soon")
    runs.spans += later.spans
    runs.send(server)
    found = server.get_json("/api/versions?key=early.bot.route")
    assert [bool(one["id"]) for one in found["versions"]] == [True, False]
    assert server.get_json("/api/modules?q=early.bot.route")["modules"][0]["versions"] == 1
    assert (
        b"No structure was declared" not in server.request("GET", "/modules/early.bot.route").data
    )


def test_calls_that_got_no_answer_are_no_change_of_model(server):
    runs = Runs()
    for n in range(8):
        trace = Trace(start_ns=time.time_ns() + n)
        error = "refused" if n > 5 else None
        module = trace.module(
            "mute.bot.ask", trace.root("mute.bot"), structure={"source": n // 4}, error=error
        )
        trace.llm(
            module, {"gen_ai.response.model": None if error else "m-0806"}, model="m", error=error
        )
        runs.spans += trace.spans
    runs.send(server)
    assert "model" not in [one["kind"] for one in compared(server, key="mute.bot.ask")["warnings"]]


@pytest.mark.parametrize(
    ("query", "releases"),
    [
        ("score=thumbs&below=1", {"1.10"}),
        ("score=run:thumbs&below=1", {"1.10"}),
        ("failures=true", {"1.10"}),
        ("score=thumbs&below=0", set()),
    ],
)
def test_a_runs_score_selects_the_instances_that_took_part_in_it(server, query, releases):
    lines = server.request("GET", f"/api/dataset?key={AGENT}.greet&calls=true&{query}").data
    sources = [json.loads(line)["structure"]["source"] for line in lines.splitlines()]
    assert (set(sources), len(sources)) == (releases, 12 * len(releases))


def test_a_modules_own_score_comes_before_the_runs_and_no_match_says_what_was_asked(server):
    runs, key = Runs(), "own.bot.route"
    runs.add(key, "One.", True, agent="own.bot", score=("thumbs", 1), thumbs=0)
    runs.send(server)

    def add(**choice):
        body = {"name": "low", "choice": {"key": key, **choice}}
        return server.request("POST", "/api/datasets/add", json=body).json()

    assert add(score="thumbs", below=1)["detail"].endswith("matches: score=thumbs, below=1.0.")
    assert "failures=True" in add(failures=True)["detail"]
    assert add(score="run:thumbs", below=1)["added"] == 1
