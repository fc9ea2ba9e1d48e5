"""A run's page while the run goes on."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.support.spans import Trace, request_of

pytestmark = pytest.mark.slow

# ruff: noqa: F811

PROGRAM = """
import sys, threading
from obagent_otel import observe

gates = [threading.Event() for _ in range(5)]

def open_gates():
    for line in sys.stdin:
        gates[int(line)].set()

def work(branch, number):
    gates[number].wait()
    branch.set_output(f"result {number}", ok=True)

threading.Thread(target=open_gates, daemon=True).start()
with observe.run(agent="live") as run:
    print(run.run_id, flush=True)
    with observe.module("crew", kind="workflow") as crew:
        crew.map("worker", work, range(5), kind="code")
"""


@contextmanager
def running(server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], env=server.env, **pipes) as program:
        try:
            yield program
        finally:
            program.kill()


def test_branches_light_up_together_and_fill_in_one_by_one(page, server):
    with running(server) as program:
        page.goto(f"{server.url}/runs/{program.stdout.readline().strip()}")
        expect(page.locator(".branches > .ended-running")).to_have_count(5)
        expect(page.locator(".live")).to_be_visible()
        page.evaluate("window.sameDocument = true")
        print(3, file=program.stdin)
        expect(page.locator(".branches > .ended-success .box-preview")).to_have_text(["result 3"])
        print(0, 1, 2, 4, sep="\n", file=program.stdin)
        expect(page.locator(".run-title .status")).to_have_text("Success")
    expect(page.locator(".live, .ended-running")).to_have_count(0)
    assert page.evaluate("window.sameDocument")


def test_an_update_keeps_scroll_selection_typing_and_what_is_open(page, server):
    trace = Trace()
    root = trace.root()
    early = trace.module("acme.support.early", root, output="grown\n" * 10)
    steps = [trace.module(f"acme.support.s{n}", root, output=f"{n} " * 2000) for n in range(5)]
    server.send(request_of([trace.marker(root), trace.marker(early, output=None), *steps]))
    page.goto(f"{server.url}/runs/{trace.id}")
    closed, chosen = (page.locator(f"#box-{step.id}") for step in (steps[1], steps[3]))
    closed.locator("summary").first.click()
    page.locator(f"#entry-{steps[3].id}").click()
    chosen.get_by_text("Show all").click()
    expect(chosen.get_by_text("Show all")).to_have_count(0)
    page.locator("#query").focus()
    page.context.new_cdp_session(page).send(
        "Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2}
    )
    page.evaluate("id => window.kept = document.getElementById(id)", f"box-{steps[3].id}")
    before = chosen.bounding_box()["y"]

    late = trace.module("acme.support.late", root)
    server.send(request_of([trace.module("acme.support.inner", early), early, late]))
    expect(page.locator(f"#box-{late.id}")).to_be_attached()
    expect(page.locator(f"#box-{early.id}")).to_contain_text("inner")

    assert abs(chosen.bounding_box()["y"] - before) < 2
    assert page.evaluate("window.kept.isConnected")
    expect(chosen).to_have_attribute("aria-current", "true")
    expect(chosen.get_by_text("Show all")).to_have_count(0)
    expect(closed).not_to_have_attribute("open", "")
    expect(page.locator("#query")).to_be_focused()
    expect(page.locator("#query")).to_have_value("ni")


def test_the_page_waits_for_its_run_and_outlasts_an_outage(page, server):
    trace = Trace()
    root = trace.root(status="paused")
    page.goto(f"{server.url}/runs/{trace.id}")
    expect(page.locator("h1")).to_have_text("No such run yet")
    server.send(request_of([trace.marker(root, status=None)]))
    expect(page.locator(".run-title .status")).to_have_text("Running")

    page.wait_for_load_state()
    page.context.set_offline(True)
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    server.send(request_of([root]))
    page.context.set_offline(False)
    expect(page.locator("#board .notice")).to_contain_text("This run waits for a person.")
    expect(page.get_by_text("The server does not answer")).to_be_hidden()
