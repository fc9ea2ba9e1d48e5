"""The project selector, and finding runs by what was said of them."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.modules.traffic import Runs
from tests.support.browser import browser, findings, page  # noqa: F401
from tests.support.spans import Trace

# ruff: noqa: F811

ODD = "found 杭州; a&b"


@pytest.fixture(scope="module")
def runs(server, send):
    traces = {}
    for name, tags, metadata, ok, scores in [
        ("good", ["beta"], {"plan": "pro", "a=b": "c=d"}, True, [1, 1]),
        ("mixed", ["beta", "eu"], {"plan": "free"}, False, [1, 0]),
        ("bare", [], {}, None, []),
    ]:
        trace = traces[name] = Trace()
        root = trace.root(
            "found.bot",
            {"session.id": "found"},
            objective=name,
            tags=tags or None,
            metadata=json.dumps(metadata),
        )
        step = trace.module("found.bot.step", root, ok=ok)
        trace.module("found.bot.other", root, ok=True)
        trace.alert(step, "info", "Noted.")
        server.send(trace.request())
        trace.spans.clear()
        for author, score in enumerate(scores):
            trace.annotation(
                step, f"n{author}", name="found", score=float(score), author=str(author)
            )
        server.send(trace.request())
    odd = Trace()
    odd.root(f"{ODD}.bot", objective="odd")
    send(odd)
    return traces


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"tag": "beta"}, {"good", "mixed"}),
        ({"tag": "eu"}, {"mixed"}),
        ({"metadata": "plan"}, {"good", "mixed"}),
        ({"metadata": "plan=pro"}, {"good"}),
        ({"metadata": "plan = pro"}, {"good"}),
        ({"metadata": "a=b=c=d"}, {"good"}),
        ({"metadata": "plan="}, set()),
        ({"score": "found"}, {"good", "mixed"}),
        ({"score": "found<1"}, {"mixed"}),
        ({"score": " found >= 1 "}, {"good"}),
        ({"score": "found=0.5", "tag": "eu"}, {"mixed"}),
        ({"worked": "no"}, {"mixed"}),
        ({"worked": "no", "module": "found.bot.other"}, set()),
    ],
)
def test_runs_are_filtered_by_tag_metadata_score_and_outcome(server, runs, query, found):
    fields = {"project": "found", **query}
    listed = server.request("GET", "/api/runs", fields=fields).json()["runs"]
    assert {run["objective"] for run in listed} == found
    assert server.request("GET", "/run-charts", fields=fields).status == 200


@pytest.mark.parametrize("score", ["found<", "found<one", "<1", "found<nan"])
def test_a_bound_that_is_no_number_is_refused(server, score):
    answer = server.request("GET", "/api/runs", fields={"score": score})
    assert (answer.status, "correct<1" in answer.json()["detail"]) == (422, True)


@pytest.mark.slow
def test_the_list_shows_scores_and_marks_a_run_whose_module_did_not_work(page, server, runs):
    page.goto(f"{server.url}/?project=found")
    row = page.locator(f"#run-{runs['mixed'].id}")
    expect(row.locator(".numeric").first).to_have_text("0.5")
    expect(row.locator(".mark")).to_have_accessible_name("Ended, with a failure inside")
    row.locator(".row-link").click()
    page.locator("#run-head").get_by_text("eu", exact=True).click()
    expect(page.locator(".row-link")).to_have_text(["mixed"])
    page.get_by_role("button", name="More filters").click()
    page.get_by_label("Score columns").fill("absent, found")
    page.get_by_role("button", name="Apply").last.click()
    expect(page.locator("th.numeric")).to_contain_text(["absent", "found"])


@pytest.mark.slow
def test_a_run_with_no_objective_is_listed_by_its_question(page, server, real):
    page.goto(f"{server.url}/?project=real")
    expect(page.locator(f"#run-{real['deep']} .row-link")).to_have_text("Report on my orders")
    expect(page.locator(f"#run-{real['rag 1']} .row-link")).to_have_text("When do you ship?")
    expect(page.locator(f"#run-{real['line 1']} .row-link")).to_have_text("line")


@pytest.mark.slow
def test_a_chosen_project_holds_on_every_list_and_on_the_next_visit(page, server, runs):
    def choose(name):
        page.locator(".project").click()
        page.locator("#projects").get_by_role("button", name=name, exact=True).click()
        expect(page.locator(".project .truncate")).to_have_text(name)

    page.goto(f"{server.url}/runs/{runs['good'].id}")
    choose(ODD)
    expect(page.locator(".row-link")).to_have_text(["odd"])
    page.goto(f"{server.url}/modules")
    expect(page.locator("tbody tr:not(.agent-head)")).to_have_count(1)
    choose("found")
    expect(page.locator("tbody tr:not(.agent-head)")).to_have_count(3)
    for path, rows in [("/", 3), ("/sessions", 1), ("/alerts", 3)]:
        page.goto(server.url + path)
        expect(page).to_have_url(f"{server.url}{path}?project=found")
        expect(page.locator("tbody tr:not(.agent-head)")).to_have_count(rows)
    page.locator(".project").click()
    expect(page.locator("#projects [aria-current]")).to_have_text("found")
    assert findings(page) == []

    # A link that somebody shared shows what they saw.
    page.goto(f"{server.url}/?q=odd&agent=bot")
    expect(page.locator(".row-link")).to_have_text(["odd"])
    choose("All projects")
    page.goto(server.url)
    expect(page).to_have_url(f"{server.url}/")


def test_a_remembered_project_that_has_no_runs_here_is_ignored(server, runs):
    assert server.request("GET", "/", headers={"Cookie": "obagent_project=gone"}).status == 200


@pytest.mark.slow
def test_the_registry_is_a_tree_by_agent_with_the_frameworks_steps_folded(page, server, real):
    page.goto(f"{server.url}/modules?project=real")
    deep, line = (page.locator("tbody", has_text=f"real / {name}") for name in ("deep", "line"))
    expect(deep.locator(".row-link").filter(visible=True)).to_have_text(
        ["deep", "graph", "researcher"]
    )
    expect(line.locator(".below-0 .row-link")).to_have_text(["line"])
    # Nodes that the user wrote are no plumbing, though nobody declared them.
    expect(line.locator(".row-link").filter(visible=True)).to_have_text(
        ["line", "graph", "first", "second", "third"]
    )
    deep.get_by_label("Show 4 steps of the framework").check()
    expect(deep.locator(".row-link").filter(visible=True)).to_have_count(7)


@pytest.mark.slow
def test_recent_changes_come_first_with_the_verdict_of_their_comparison(page, server):
    made = Runs()
    for prompt, ok in (("Be terse.", False), ("Be helpful.", True)):
        for number in range(12):
            made.add("lately.bot.answer", prompt, ok, ticket=f"t{number}", agent="lately.bot")
            made.add("lately.bot.steady", "Same.", True, agent="lately.bot")
            made.add("lately.bot.churns", f"{prompt} {number}", True, agent="lately.bot")
    made.send(server)
    page.goto(f"{server.url}/modules?project=lately")
    change = page.locator(".recent-changes a")
    expect(change.locator("code")).to_have_text(["lately.bot.answer"])
    expect(change.locator(".change-verdict")).to_have_text(
        re.compile(r"System prompt.*\+100 points\s+better", re.S)
    )
    assert findings(page) == []
    change.click()
    expect(page.locator("#verdict-title")).to_contain_text("B is better")
