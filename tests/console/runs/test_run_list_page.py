"""The lists in a browser."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, opened_page, page  # noqa: F401
from tests.support.spans import Trace, request_of

pytestmark = pytest.mark.slow

# ruff: noqa: F811


@pytest.fixture(scope="module")
def runs(server, send):
    """Sixty runs of one project, an hour apart. The first is the newest."""
    traces = [Trace(start_ns=time.time_ns() - (2 * n + 1) * 1800 * 10**9) for n in range(60)]
    for number, trace in enumerate(traces):
        root = trace.root(
            "lists.agent",
            {"user.id": f"user-{number % 2}"},
            objective=f"Errand {number}",
            error="No stock" if number == 3 else None,
        )
        if number in (1, 2):
            trace.step = trace.module("lists.agent.step", root, output={"city": f"去杭州 {number}"})
            severity, source = ("info", "meter") if number == 1 else ("fatal", "guard")
            trace.raised = trace.alert(trace.step, severity, f"Alert {number}", source)
    server.send(request_of([span for trace in traces for span in trace.spans]))
    send(traces[-1])
    return traces


@pytest.fixture
def rows(page, server, runs):
    page.goto(f"{server.url}/?project=lists")
    return page.locator(".row-link")


def test_filters_apply_in_place_live_in_the_address_and_follow_the_history(page, rows):
    page.get_by_label("Status", exact=True).select_option("failed")
    expect(rows).to_have_text(["Errand 3"])
    expect(page.get_by_role("region", name="Failed runs")).to_contain_text("100% failed or halted")
    assert page.url.endswith("/?status=failed&project=lists")
    page.go_back()
    expect(rows).to_have_count(50)
    expect(page.get_by_label("Status", exact=True)).to_have_value("")

    page.get_by_role("button", name="More filters").click()
    page.get_by_role("dialog").get_by_label("Task").fill("never applied")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Task")).to_have_value("")
    page.get_by_role("button", name="More filters").click()
    page.get_by_role("dialog").get_by_label("User").fill("user-1")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(30)
    page.get_by_role("link", name="24 h").click()
    expect(rows).to_have_count(12)
    page.get_by_role("link", name="User user-1").click()
    expect(rows).to_have_count(24)


def test_a_click_is_not_lost_to_scripts_that_load_slowly(page, server, runs):
    def slowly(route):
        page.wait_for_timeout(500)
        route.continue_()

    page.route("**/keys.js*", slowly)
    page.goto(f"{server.url}/?project=lists", wait_until="commit")
    page.get_by_role("button", name="More filters").click()
    expect(page.get_by_role("dialog").get_by_label("Task")).to_be_visible(timeout=20_000)


def test_search_waits_for_the_input_method_and_leads_to_the_match(page, rows, runs):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.clock.install()
    page.keyboard.press("/")
    keyboard = page.context.new_cdp_session(page)
    keyboard.send(
        "Input.imeSetComposition", {"text": "hangzhou", "selectionStart": 8, "selectionEnd": 8}
    )
    page.clock.run_for(2000)
    keyboard.send("Input.insertText", {"text": "杭州"})
    expect(rows).to_have_text(["Errand 1", "Errand 2"])
    expect(page.locator("mark")).to_have_text(["杭州", "杭州"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    assert not [address for address in asked if "hangzhou" in address]
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(f"#box-{runs[1].step.id}")).to_have_attribute("aria-current", "true")


def test_the_keyboard_turns_pages_and_compares_two_runs(page, rows, runs):
    page.keyboard.press("]")
    expect(rows).to_have_count(10)
    page.wait_for_load_state()
    page.keyboard.press("[")
    expect(rows).to_have_count(50)
    page.wait_for_load_state()
    for key in "jxjjxc":
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(f"/side-by-side\\?a={runs[2].id}&b={runs[0].id}$"))


def test_a_chart_gives_its_reading_and_a_click_narrows_the_period(page, rows):
    chart = page.get_by_role("region", name="Failed runs")
    chart.locator("a[href]").hover()
    expect(chart.locator(".chart-reading")).to_contain_text("Failed runs 1")
    chart.locator("a[href]").click()
    expect(rows).to_have_text(["Errand 3"])


def test_dates_are_typed_in_local_time_and_kept_in_utc(browser, server, runs):
    with opened_page(browser, timezone_id="Asia/Shanghai") as tab:
        tab.goto(f"{server.url}/?project=lists&until=2001-02-03T00:00:00Z")
        expect(tab.get_by_role("heading", name="No run matches")).to_be_visible()
        tab.locator("[data-dialog=dates]").click()
        expect(tab.get_by_label("Until")).to_have_value("2001-02-03T08:00")
        tab.get_by_label("From").fill("2001-02-01T08:30")
        tab.keyboard.press("Enter")
        expect(tab).to_have_url(re.compile("since=2001-02-01T00%3A30%3A00Z"))


def test_a_running_row_is_updated_and_a_new_run_is_offered_and_moves_no_row(page, server, send):
    first, second = Trace(), Trace()
    marker = first.marker(root := first.root("arrivals.agent", objective="First"))
    second.root("arrivals.agent", objective="Second")
    server.send(request_of([marker]))
    page.clock.install()
    page.goto(f"{server.url}/?project=arrivals")
    expect(page.get_by_role("img", name="Running")).to_be_visible()
    server.send(request_of([root]))
    send(second)
    page.clock.run_for(5000)
    offer = page.get_by_role("link", name="Show new runs")
    expect(offer).to_be_visible()
    expect(page.get_by_role("img", name="Success")).to_be_visible()
    expect(page.locator(".row-link")).to_have_text(["First"])
    offer.click()
    expect(page.locator(".row-link")).to_have_text(["Second", "First"])


def test_the_charts_follow_a_listed_run_that_fails(page, server):
    trace = Trace()
    marker = trace.marker(root := trace.root("failing.agent", error="No"))
    server.send(request_of([marker]))
    page.clock.install()
    page.goto(f"{server.url}/?project=failing")
    failed = page.get_by_role("region", name="Failed runs").locator("p b")
    expect(failed).to_have_text("0")
    server.send(request_of([root]))
    page.clock.run_for(5000)
    expect(failed).to_have_text("1")


def test_alerts_are_filtered_and_each_leads_to_its_place(page, server, runs):
    page.goto(f"{server.url}/alerts?project=lists")
    alerts = page.locator(".row-link")
    expect(alerts).to_have_text(["Alert 1", "Alert 2"])
    page.get_by_label("Raised by").select_option("meter")
    expect(alerts).to_have_text(["Alert 1"])
    expect(page.locator(".severities small")).to_have_text(["1", "0", "0", "0", "1"])
    page.get_by_label("Raised by").select_option("")
    page.get_by_role("radio", name="fatal").check()
    expect(alerts).to_have_text(["Alert 2"])
    alerts.click()
    expect(page.locator(f"#box-{runs[2].raised.id}")).to_have_attribute("aria-current", "true")


def test_two_runs_ticked_on_two_pages_are_compared(page, rows, runs):
    page.locator(".pick input").first.check()
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(10)
    page.locator(".pick input").first.check()
    page.keyboard.press("c")
    expect(page).to_have_url(re.compile(f"/side-by-side\\?a={runs[50].id}&b={runs[0].id}$"))


@pytest.mark.parametrize("path", ["/", "/sessions", "/alerts"])
def test_a_period_that_ends_before_it_begins_says_so(page, server, runs, path):
    page.goto(f"{server.url}{path}?since=1h&until=7d")
    expect(page.get_by_role("heading", name="From is after Until")).to_be_visible()
    page.get_by_role("link", name="Swap").click()
    expect(page).to_have_url(f"{server.url}{path}?since=7d&until=1h")
