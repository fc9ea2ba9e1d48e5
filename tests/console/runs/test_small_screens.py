"""Every page at the widths of half a laptop's screen and of a phone."""

import pytest
from playwright.sync_api import expect

from tests.console.runs.samples import support_run
from tests.support.browser import browser, findings, opened_page  # noqa: F401

pytestmark = pytest.mark.slow

# ruff: noqa: F811

PAGES = {
    "runs": "/?project=real",
    "board": "/runs/{support}",
    "agents": "/runs/{deep}?q=depot",
    "round": "/runs/{loop}?round=5",
    "conversation": "/runs/{support}?view=conversation",
    "timeline": "/runs/{deep}?view=timeline",
    "pair": "/side-by-side?a={stock 1}&b={stock 3}",
    "choice": "/side-by-side?a={stock 1}",
    "sessions": "/sessions?q=real",
    "session": "/sessions/real-rag",
    "modules": "/modules?project=real",
    "module": "/modules/acme.support.judge",
    "scores": "/scores",
    "datasets": "/datasets",
    "monitors": "/monitors",
    "judges": "/judges",
    "releases": "/releases",
    "trials": "/trials",
    "alerts": "/alerts?agent=support",
    "sql": "/sql?sql=SELECT+run_id,+cost_usd+FROM+oa_run+LIMIT+3",
    "reference": "/docs",
}
# Texts that are squeezed: wrapped into a narrow column, or a title cut to a few letters.
SQUEEZED = """() => [...document.querySelectorAll("main :is(h1, .row-link, .text, .code, p)")]
  .filter((element) => {
    const { width, height } = element.getBoundingClientRect();
    const isCramped = height > 80 || element.scrollWidth > element.clientWidth + 1;
    return element.checkVisibility() && width > 1 && width < 120 && isCramped;
  })
  .map((element) => element.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def ids(send, real):
    send(trace := support_run())
    return real | {"support": trace.id}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_is_not_squeezed_and_is_accessible(browser, server, ids, name):
    with opened_page(browser, locale="zh-CN", color_scheme="dark") as tab:
        assert tab.goto(server.url + PAGES[name].format(**ids)).ok
        expect(tab.locator("[aria-busy]")).to_have_count(0)
        for width in (720, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.evaluate(SQUEEZED) == [], width
        assert findings(tab) == []
