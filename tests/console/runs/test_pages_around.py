"""What holds for every page around a run: text stays text, and it is readable by everyone."""

from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from tests.console.runs.samples import support_run
from tests.console.runs.test_run_safety import X, marked_up_run
from tests.support.browser import browser, opened_page, page, serious_findings  # noqa: F401
from tests.support.spans import Trace

pytestmark = pytest.mark.slow

# ruff: noqa: F811


@pytest.fixture(scope="module")
def paths(send):
    """Each page, showing a run with markup in every field."""
    marked, plain, other = marked_up_run()[0], support_run(), Trace()
    ids = {"session.id": X, "user.id": X}
    other.root(f"{X}.{X}", ids, objective=X + "2", output={X: X}, error=X)
    for trace in (marked, plain, other):
        send(trace)
    filters = dict.fromkeys(["environment", "release", "user", "session", "task", "module"], X)
    sql = f"SELECT *, 1 AS `{X}` FROM oa_module_inst WHERE run_id = '{marked.id}'"
    return {
        "runs": f"/?{urlencode(filters | {'trial': X, 'version': X, 'q': '<u data'})}",
        "charts": f"/?{urlencode({'user': X, 'trials': 'include'})}",
        "alerts": f"/alerts?{urlencode({'source': X, 'trials': 'include'})}",
        "sessions": f"/sessions?{urlencode({'q': X})}",
        "session": f"/sessions/{quote(X, safe='')}",
        "choice": f"/side-by-side?a={marked.id}",
        "pair": f"/side-by-side?a={plain.id}&b={marked.id}&show=all",
        "answer": f"/sql?{urlencode({'sql': sql})}",
        "refusal": f"/sql?{urlencode({'sql': 'SELECT ) ' + X})}",
    }


PAGES = ["runs", "charts", "alerts", "sessions", "session", "choice", "pair", "answer", "refusal"]


def assert_readable(tab):
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        assert serious_findings(tab) == [], scheme


@pytest.mark.parametrize("name", PAGES)
def test_markup_stays_text_and_the_page_is_accessible_on_a_small_laptop(
    browser, server, paths, name
):
    with opened_page(browser, viewport={"width": 1024, "height": 700}) as tab:
        tab.goto(server.url + paths[name])
        for row in tab.locator(".pair > summary").all()[-2:]:
            row.click()
        expect(tab.locator("[aria-busy], [open] > .pair-inside:empty")).to_have_count(0)
        expect(tab.locator("#results, .turns, .sides, #answer")).to_contain_text("</t")
        assert tab.locator("[data-injected], [onclick], [href^='javascript']").count() == 0
        assert tab.outside_requests == []
        assert_readable(tab)


def test_each_page_speaks_chinese(browser, server, paths):
    texts = [
        "更多筛选",
        "耗时",
        "发出者",
        "最近运行",
        "第 1 次运行",
        "选择第二次运行",
        "差异所在",
        "下载 CSV",
        "查询未能执行",
    ]
    for name, text in zip(PAGES, texts, strict=True):
        answer = server.request("GET", paths[name], headers={"Accept-Language": "zh-CN"})
        assert text in answer.data.decode(), name
    with opened_page(browser, locale="zh-CN") as tab:
        tab.goto(server.url + paths["charts"])
        expect(tab.get_by_role("region", name="延迟")).to_contain_text("中位数")


def test_the_reference_has_every_operation_and_needs_no_network(page, server):
    page.goto(f"{server.url}/sql")
    page.keyboard.press("g")
    page.keyboard.press("d")
    stated = server.get_json("/api/openapi.json")["paths"]
    operations = [path for path, methods in stated.items() for _ in methods]
    shown = page.locator(".panel-head code")
    expect(shown).to_have_count(len(operations))
    assert sorted(shown.all_inner_texts()) == sorted(operations)
    expect(page.locator("section", has_text="List runs")).to_contain_text("at least this severity")
    targets = page.locator("main a[href^='#']").evaluate_all(
        "links => links.map(a => a.hash.slice(1))"
    )
    assert page.evaluate("ids => ids.filter(id => !document.getElementById(id))", targets) == []
    assert page.outside_requests == []
    assert_readable(page)
