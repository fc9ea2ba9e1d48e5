import csv
import io
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from obagent_collector.store import PUBLIC_VIEWS
from tests.support.browser import browser, element_count, page  # noqa: F401
from tests.support.server import Server
from tests.support.spans import Trace

pytestmark = pytest.mark.slow

# ruff: noqa: F811


@pytest.fixture
def ask(page, server):
    page.goto(f"{server.url}/sql")

    def typed(sql):
        page.get_by_role("textbox").fill(sql)
        page.keyboard.press("Control+Enter")

    return typed


def test_an_answer_has_exact_digits_links_an_address_and_a_safe_download(page, server, send, ask):
    trace = Trace()
    trace.root(objective="=1+1")
    send(trace)
    ask(
        "SELECT run_id, objective, 18446744073709551615 AS big, NULL AS nothing -- 北京\n"
        f"FROM oa_run WHERE run_id = '{trace.id}'"
    )
    cells = [trace.id, "=1+1", "18446744073709551615", "NULL"]
    expect(page.locator("td")).to_have_text(cells)
    page.reload()
    expect(page.locator("td")).to_have_text(cells)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    saved = download.value.path().read_text(encoding="utf-8-sig")
    assert list(csv.reader(io.StringIO(saved)))[1] == [trace.id, "'=1+1", cells[2], ""]
    page.get_by_role("link", name=trace.id).click()
    expect(page).to_have_url(f"{server.url}/runs/{trace.id}")


def test_an_error_points_at_its_place_or_suggests_the_name(page, ask):
    ask("SELECT '北京'\nFROM oa_run WHERE ) = 1")
    expect(page.get_by_role("alert").locator("pre")).to_contain_text("Line 2")
    expect(page.locator("mark")).to_have_text(")")
    ask("SELECT agnet FROM oa_run")
    expect(page.get_by_role("alert")).to_contain_text("['agent']")


def test_a_query_too_long_for_an_address_still_runs(page, server, ask):
    ask(f"SELECT length('{'x' * 20_000}')")
    expect(page.locator("td")).to_have_text(["20000"])
    assert page.url == f"{server.url}/sql"


def test_the_cookbook_runs_and_the_views_insert_their_columns(page, ask):
    expect(page.locator(".view > summary code")).to_have_text(list(PUBLIC_VIEWS))
    page.get_by_role("textbox").fill("SELECT ")
    page.locator("summary", has_text="oa_alert").click()
    page.get_by_role("button", name="severity").click()
    expect(page.get_by_role("textbox")).to_have_value("SELECT severity")
    page.get_by_role("link", name="Latest runs").click()
    expect(page.locator("th").first).to_contain_text("run_id")


def test_a_large_answer_gives_a_bounded_page_that_says_so(page, server):
    cells = ", ".join(f"repeat('{n} ', 90) AS c{n}" for n in range(120))
    page.goto(f"{server.url}/sql?{urlencode({'sql': f'SELECT {cells}, arrayJoin(range(600))'})}")
    expect(page.locator(".answer")).to_contain_text("600 rows")
    expect(page.locator(".answer")).to_contain_text("the first 35 are shown")
    expect(page.locator(".answer")).to_contain_text("100 of 121 columns")
    assert element_count(page) < 20_000


def test_a_small_cost_is_written_out(page, ask):
    ask("SELECT 2.625e-5 AS cost_usd, 1e-300 AS tiny, 0.5 AS half")
    expect(page.locator("td")).to_have_text(["0.00002625", "1e-300", "0.5"])


def test_a_draft_outlasts_a_language_the_end_of_a_sign_in_and_the_server(page):
    key, editor = "a-key-that-is-long-enough", page.locator("#sql")

    def sign_in():
        page.locator("[type=password]").fill(key)
        page.keyboard.press("Enter")

    with Server(console_key=key) as own:
        page.goto(f"{own.url}/sql")
        sign_in()
        editor.fill("SELECT 'draft'")
        page.get_by_label("Preferences").click()
        page.get_by_label("中文").click()
        expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
        expect(editor).to_have_value("SELECT 'draft'")

        page.context.clear_cookies()
        editor.fill(too_long_for_an_address := f"SELECT '{'x' * 8000}'")
        editor.press("Control+Enter")
        page.get_by_role("alert").get_by_role("button").click()
        sign_in()
        expect(editor).to_have_value(too_long_for_an_address)
    editor.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer.")
    expect(editor).to_have_value(too_long_for_an_address)
