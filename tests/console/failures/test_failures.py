"""Why a module fails, and its charts, through a real server."""

import json
import re
import time
import uuid

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page, serious_findings  # noqa: F401
from tests.support.server import Server
from tests.support.spans import Trace, request_of

KEY = "shop.bot.answer"
MARKUP = "<img src=x onerror=alert(1)>"


def run(n):
    """Every fourth is for the region south, and answers wrongly. Of the rest, a few raise."""
    trace = Trace(
        start_ns=time.time_ns() - (200 - n) * 10**11, resource={"service.version": f"1.{n // 60}"}
    )
    is_south, raises = n % 4 == 0, n % 4 == 1 and n < 24
    root = trace.root(
        "shop.bot", metadata=json.dumps({"region": ["north", "south"][is_south], "n": n})
    )
    error = (
        f"order {n}-A{n} ({uuid.UUID(int=n)}) {MARKUP} timed out after 1.{n} s" if raises else None
    )
    stated = {"slots": {"question": f"Question {n}"}, "structure": {"source": n // 60}}
    module = trace.module(
        KEY, root, ok=not (is_south or raises), error=error and f"No: {error}", **stated
    )
    trace.llm(module, input_tokens=10, output_tokens=1)
    trace.tool("cache", module, error="handled" if n % 7 < 3 else None)
    helper = trace.module(f"{KEY}.fetch", module, error=error)
    trace.tool("lookup", helper, result="Error: no stock" if n % 3 == 0 else "fine", error=error)
    trace.annotation(module, f"q{n}", name="quality", score=2 if n % 3 == 0 else 5)
    trace.annotation(root, f"t{n}", name="thumbs", score=int(not is_south))
    return trace.spans


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        running.send(request_of([span for n in range(120) for span in run(n)]))
        running.request("POST", "/api/import?settle=true", body=b"")
        yield running


def test_failures_are_grouped_where_they_began_without_ids_and_numbers(server):
    found = server.get_json(f"/api/failures?key={KEY}")
    assert (found["instances"], found["failures"]) == (120, 36)
    assert [
        (one["type"], one["name"], one["error"], one["failures"]) for one in found["groups"]
    ] == [
        ("module", KEY, "", 30),
        (
            "tool",
            "lookup",
            f"ValueError: order # (#) {MARKUP.replace('1', '#')} timed out after # s",
            6,
        ),
    ]


def test_the_planted_cause_comes_first_and_a_handled_error_is_none(server):
    lines = server.get_json(f"/api/failures?key={KEY}")["associations"]
    first = lines[0]
    assert (first["text"], first["instances"], first["failures"]) == (
        "Its run's region is south",
        30,
        30,
    )
    assert (first["others"], first["other_failures"]) == (90, 6)
    assert not {"cache", "n"} & {one["name"] for one in lines}


@pytest.mark.parametrize(
    ("metric", "failing", "text"),
    [
        ("quality", "have quality below 5", "The tool lookup gives an error"),
        ("thumbs", "have thumbs below 0.5", "Its run's region is south"),
    ],
)
def test_it_works_on_a_score_of_the_module_or_of_its_runs(server, metric, failing, text):
    found = server.get_json(f"/api/failures?key={KEY}&metric={metric}")
    assert (found["failing"], found["associations"][0]["text"]) == (failing, text)


def test_a_line_gives_its_instances(server):
    cause = server.get_json(f"/api/failures?key={KEY}")["groups"][1]["cause"]
    lines = server.request("GET", f"/api/dataset?key={KEY}&cause={cause}").data.splitlines()
    questions = [json.loads(line)["slots"]["question"] for line in lines]
    assert questions == [f"Question {n}" for n in range(21, 0, -4)]
    assert server.request("GET", f"/api/dataset?key={KEY}&cause=gone").status == 404
    assert server.request("GET", f"/api/failures?key={KEY}&metric=unknown").status == 400


def test_the_charts_have_every_score_and_mark_versions_and_releases(server):
    drawn = server.request("GET", f"/module-charts?key={KEY}&zone=Asia/Tokyo").data.decode()
    for figure in ("<b>120</b>", "<b>70.0%</b>", "<b>4</b>", "<b>0.75</b>", "<b>1.00 s</b>"):
        assert figure in drawn
    assert (drawn.count("· release 1.1"), drawn.count('chart-mark version" x1')) == (6, 7)


@pytest.mark.slow
def test_a_reader_goes_from_a_cause_to_a_dataset(server, page):  # noqa: F811
    page.goto(f"{server.url}/modules/{KEY}")
    expect(page.locator(".chart-card")).to_have_count(6)
    line = page.get_by_role("link", name="ValueError: order")
    expect(line).to_contain_text("<img src=x")
    assert serious_findings(page) == []
    line.click()
    expect(page.locator(".instances tbody tr")).to_have_count(6)
    assert serious_findings(page) == []
    page.get_by_role("link", name="Add these to a dataset").click()
    page.get_by_role("button", name="Add to dataset").click()
    expect(page.locator("main")).to_contain_text("Question 21")
    assert server.get_json("/api/datasets")["datasets"][0]["examples"] == 6


@pytest.fixture(scope="module")
def cut_short(server):
    """A third fail: before the model call, or in it, so that no model is named in an answer."""
    spans = []
    for n in range(90):
        trace = Trace(start_ns=time.time_ns() - (100 - n) * 10**11)
        error = "refused" if n % 3 == 0 else None
        module = trace.module(
            "cut.bot.ask",
            trace.root("cut.bot"),
            declared=False,
            ok=not error,
            error=error,
            variant="a" * 32 if n % 6 else None,
        )
        if n % 6:
            answered = {"gen_ai.response.model": None if error else "gpt-4o-2024-08-06"}
            trace.llm(module, answered, model="gpt-4o", error=error)
        trace.annotation(module, f"v{n}", name="vote", score=-1 if n < 45 else 1)
        trace.annotation(module, f"m{n}", name="mood", text="glum")
        spans += trace.spans
    server.send(request_of(spans))
    server.request("POST", "/api/import?settle=true", body=b"")
    return "cut.bot.ask"


def test_what_a_failure_left_unknown_is_not_its_cause(server, cut_short):
    lines = server.get_json(f"/api/failures?key={cut_short}")["associations"]
    assert not {"model", "version"} & {one["kind"] for one in lines}


def test_a_score_below_zero_stays_within_its_chart(server, cut_short):
    drawn = server.request("GET", f"/module-charts?key={cut_short}").data.decode()
    [path] = re.findall(r'chart-line hue-violet" d="M([^"]+)"', drawn)
    heights = [float(point.split()[1]) for point in path.split("L")]
    assert (heights[0], heights[-1]) == (100, 0)


def test_a_score_given_only_as_labels_can_be_chosen(server, cut_short):
    server.request("PUT", "/api/scores", json={"name": "mood", "labels": "glum, glad"})
    assert b"mood" in server.request("GET", f"/failures?key={cut_short}").data
