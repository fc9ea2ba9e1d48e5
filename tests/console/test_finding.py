"""The project selector, and finding runs by what was said of them."""

import json

import pytest
from playwright.sync_api import expect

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
    expect(page.locator("tbody tr")).to_have_count(1)
    choose("found")
    expect(page.locator("tbody tr")).to_have_count(3)
    for path, rows in [("/", 3), ("/sessions", 1), ("/alerts", 3)]:
        page.goto(server.url + path)
        expect(page).to_have_url(f"{server.url}{path}?project=found")
        expect(page.locator("tbody tr")).to_have_count(rows)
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
