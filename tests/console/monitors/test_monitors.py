"""What monitors find, through a real server and receivers of the tests' own."""

import time

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from obagent_console.monitors import rules
from obagent_console.monitors.definition import Rule
from tests.console.modules.traffic import Runs
from tests.support.browser import browser, page, serious_findings  # noqa: F401
from tests.support.spans import Trace
from tests.support.waiting import wait_for

SHOUT = "<!channel> @here [x](y)"


def ship(runs, key, prompt, ok, count=20, **more):
    agent = key.rpartition(".")[0]
    for n in range(count):
        runs.add(key, prompt, ok, agent=agent, ticket=f"private ticket {n}", **more)


def test_a_project_alone_is_enough_to_hear_of_a_worse_version(server, receiver, monitor):
    runs = Runs()
    for prompt, is_new in (("Check.", False), ("Guess.", True)):
        ship(runs, "one.bot.route", prompt, not is_new, environment=SHOUT)
        ship(runs, "one.bot.mended", prompt, is_new)
        ship(runs, "one.bot.same", prompt, True)
        ship(runs, "other.bot.route", prompt, not is_new)
    for day in range(1, 9):
        ship(runs, "one.bot.dated", f"Today is 2026-03-0{day}.", day % 2 == 0, count=1)
    runs.send(server)
    made = monitor("one")
    assert made["notify"] == [receiver.url.partition("/hook")[0] + "…"]
    assert made["warnings"] == []

    got = {one.body["type"]: one for one in receiver.wait_for(2)}
    worse = Webhook(made["secret"]).verify(
        got["version.worse"].content, got["version.worse"].headers
    )
    assert (worse["module_key"], worse["mean_a"], worse["mean_b"]) == ("one.bot.route", 1, 0)
    assert "(−100 points), over 20 runs. What changed: system prompt." in worse["text"]
    assert not set("@<>[]") & set(worse["text"] + worse["title"]) and "channel" in worse["text"]
    assert b"private" not in got["version.worse"].content
    assert b"B is worse than A" in server.request("GET", worse["url"]).data
    churn = got["module.churning"].body
    assert (churn["module_key"], churn["cause"]) == ("one.bot.dated", "time")
    assert server.request("GET", churn["url"]).status == 200
    for path in ("/api/monitors", "/api/monitors/notices", "/monitors"):
        shown = server.request("GET", path).data.decode()
        assert "T0KEN" not in shown and made["secret"] not in shown


@pytest.mark.slow
def test_it_speaks_once_for_each_version_as_runs_arrive(server, receiver, monitor):
    def arrive(prompt, ok, count):
        runs = Runs()
        ship(runs, "two.bot.route", prompt, ok, count)
        ship(runs, "two.bot.dated", f"{time.time_ns()}", True, count=1)
        runs.send(server)

    for count in (20, 1, 1, 1):
        arrive("Check.", True, count)
    arrive("Guess.", False, 2)
    made = monitor("two")
    assert [one.body["type"] for one in receiver.wait_for(1)] == ["module.churning"]
    arrive("Guess.", False, 20)
    receiver.wait_for(2)
    arrive("Guess.", False, 20)
    later = Runs()
    for prompt, ok in (("Check.", True), ("Guess.", False)):
        ship(later, "two.bot.reply", prompt, ok)
    later.send(server)
    receiver.wait_for(3)
    notices = server.get_json(f"/api/monitors/notices?monitor_id={made['id']}")["notices"]
    said = [one["body"]["module_key"] for one in reversed(notices)]
    assert said == ["two.bot.dated", "two.bot.route", "two.bot.reply"]


def test_it_can_watch_releases_on_a_score_in_one_environment(server, receiver, monitor):
    runs = Runs()
    for environment in ("prod", "dev"):
        for release, liked in (("1", 1), ("2", 0)):
            more = {"release": release, "environment": environment, "thumbs": liked}
            ship(runs, "three.bot.route", f"Route {release}.", True, **more)
    runs.send(server)
    monitor("three", by="release", metric="thumbs", environment="prod")
    [body] = [one.body for one in receiver.wait_for(1)]
    assert (body["type"], body["module_key"]) == ("release.worse", "three.bot")
    assert (body["b"], body["environment"], body["changed_modules"]) == (
        "2",
        "prod",
        ["three.bot.route"],
    )


def recent_runs(server, project, count, **root):
    for _ in range(count):
        trace = Trace()
        top = trace.root(f"{project}.bot", **root)
        trace.llm(top, model="gpt-4o", input_tokens=100_000, output_tokens=0)
        trace.alert(top, "critical", "private")
        server.send(trace.request())
    server.request("POST", "/api/import?settle=true", body=b"")


def test_each_rule_speaks_only_when_it_is_broken(server, receiver, monitor):
    recent_runs(server, "four", 2, status="halted", ok=False)
    recent_runs(server, "four", 2, ok=True)
    few = {"min_runs": 4}
    broken = [
        {"kind": "failure_rate", "above": 0.4, **few},
        {"kind": "p95_latency", "above": 900, **few},
        {"kind": "spend", "above": 0.9},
        {"kind": "halt"},
        {"kind": "alert", "severity": "critical"},
    ]
    kept = [
        {"kind": "failure_rate", "above": 0.5, **few},
        {"kind": "failure_rate", "above": 0.1},
        {"kind": "p95_latency", "above": 1000, **few},
        {"kind": "spend", "above": 1.1},
        {"kind": "alert", "severity": "fatal"},
        {"kind": "silence"},
    ]
    made = monitor("four", by="none", rules=kept + broken)
    receiver.wait_for(5)
    notices = server.get_json(f"/api/monitors/notices?monitor_id={made['id']}")["notices"]
    bodies = [one["body"] for one in reversed(notices)]
    assert [one["rule"] for one in bodies] == [Rule(**one).model_dump() for one in broken]
    assert [one["value"] for one in bodies] == pytest.approx([0.5, 1000, 1, 2, 4])
    assert {server.request("GET", one["url"]).status for one in bodies} == {200}


@pytest.mark.slow
def test_a_rule_says_when_it_has_recovered(server, receiver, monitor):
    recent_runs(server, "five", 1, ok=False)
    rule = {"kind": "failure_rate", "above": 0.5, "min_runs": 1}
    monitor("five", module_key="five.bot", rules=[rule])
    receiver.wait_for(1)
    recent_runs(server, "five", 3, ok=True)
    assert [(one.body["type"], one.body["value"]) for one in receiver.wait_for(2)] == [
        ("rule.broken", 1),
        ("rule.recovered", 0.25),
    ]


@pytest.mark.parametrize(
    ("runs", "age_s", "is_broken"), [(0, 899, None), (0, 900, True), (1, 900, False)]
)
def test_silence_counts_from_when_the_monitor_was_made(runs, age_s, is_broken):
    assert rules._is_broken(Rule(kind="silence"), {"value": runs}, age_s) is is_broken


def test_a_monitor_that_watches_nothing_says_so(server, monitor):
    recent_runs(server, "six", 1)
    assert "No run of this project" in monitor("sxi")["warnings"][0]
    assert "score named “sucess”" in monitor("six", metric="sucess")["warnings"][0]
    assert "service.version" in monitor("six", by="release")["warnings"][0]


def test_a_monitor_that_cannot_tell_says_so_in_the_api_and_on_its_page(server, monitor):
    runs = Runs()
    ship(runs, "nine.bot.route", "Check.", True, session="first")
    ship(runs, "nine.bot.route", "Guess.", False, session="second")
    runs.send(server)
    monitor("nine")
    [warning] = wait_for(lambda: server.get_json("/api/monitors")["monitors"][-1]["warnings"])
    assert "of nine.bot.route is worse than" in warning and "fewer than 10 sessions" in warning
    assert warning in server.request("GET", "/monitors").data.decode()


def test_the_chosen_project_narrows_each_list(server, monitor):
    runs, projects = Runs(), ("ten", "eleven")
    for project in projects:
        ship(runs, f"{project}.bot.route", "Route.", True, count=1)
    runs.send(server)
    for project in projects:
        key, name = f"{project}.bot.route", f"of_{project}"
        monitor(project, metric=name)
        judge = {"module_key": key, "name": name, "rubric": "grounded", "model": "openai:gpt-4o"}
        server.request("PUT", "/api/judges", json=judge)
        server.request("PUT", "/api/scores", json={"name": name, "project": project})
        server.request("POST", "/api/datasets/add", json={"name": name, "choice": {"key": key}})
    for path in ("/monitors", "/judges", "/scores", "/datasets"):
        assert b"of_eleven" in server.request("GET", path).data
        remembered = server.request("GET", path, headers={"Cookie": "obagent_project=ten"})
        shown = server.request("GET", remembered.headers["Location"]).data
        assert b"of_ten" in shown and b"of_eleven" not in shown, path


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"notify": ["T0KEN.example/hook"]}, "Address 1 is refused"),
        ({"notify": ["http:///T0KEN"]}, "no host"),
        ({"notify": ["syslog://T0KEN"]}, "neither"),
        ({"notify": ["discord://1/T0KEN?template=notes.json"]}, "file on the server"),
        ({"by": "none"}, "watch nothing"),
        ({"rules": [{"kind": "spend"}]}, "need a limit"),
        ({"rules": [{"kind": "failure_rate", "above": 20}]}, "under 1"),
        ({"rules": [{"kind": "halt", "window": "soon"}]}, "1m to 31d"),
    ],
)
def test_a_monitor_that_cannot_work_is_refused_without_its_address(server, fields, cause):
    refusal = server.request("POST", "/api/monitors", json={"project": "x", **fields})
    assert (refusal.status, cause in refusal.json()["detail"]) == (422, True)
    assert b"T0KEN" not in refusal.data


@pytest.mark.slow
def test_the_command_makes_tests_and_deletes_one(server, receiver):
    rule = ["--rule", "spend=50/1d", "--rule", "alert=fatal"]
    made = server.obagent("monitors", "create", "seven", "--notify", receiver.url, *rule).stdout
    assert "seven: success by version, spend, alert" in made and "whsec_" in made
    receiver.answers.append(500)
    tests = [server.obagent("monitors", "test", made.split()[0]) for _ in range(2)]
    assert [done.returncode for done in tests] == [1, 0]
    assert "It answered 500." in server.obagent("monitors", "notices").stdout
    assert server.obagent("monitors", "delete", made.split()[0]).returncode == 0
    assert "seven" not in server.obagent("monitors", "list").stdout


@pytest.mark.slow
def test_a_reader_makes_tests_and_deletes_one(server, receiver, page):  # noqa: F811
    page.goto(f"{server.url}/monitors?project=eight")
    page.get_by_role("button", name="New monitor").click()
    page.get_by_label("Addresses").fill(receiver.url)
    page.get_by_role("button", name="Add a rule").click()
    page.get_by_label("Rule", exact=True).select_option("alert")
    assert serious_findings(page) == []
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#secret code")).to_contain_text("whsec_")
    secret = page.locator("#secret code").inner_text()
    page.keyboard.press("Escape")
    expect(page.locator("[data-monitor]")).to_contain_text("Alerts (≥ warning) above 0 in 15m")
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_label("Notices")).to_contain_text("sent")
    [got] = receiver.received
    assert Webhook(secret).verify(got.content, got.headers)["type"] == "monitor.test"
    assert serious_findings(page) == []
    page.on("dialog", lambda question: question.accept())
    page.locator("[data-monitor]").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No monitors yet")).to_be_visible()
