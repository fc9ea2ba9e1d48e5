"""Real Chromium for a test module: `from tests.support.browser import browser, page  # noqa: F401`.

`page` fails its test on a script error or a breach of the content security policy. Its requests
reach loopback only; any other is stopped and listed in `page.outside_requests`.
"""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs

_AXE = needs.ROOT / "node_modules" / "axe-core" / "axe.min.js"
_OUTSIDE = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_TIMEOUT_MS = 60_000


@contextmanager
def launched():
    # The whole browser draws its unseen menus for each new context, at a second of CPU each time.
    path = needs.program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=_TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


# Playwright keeps an event loop running on this thread, which other modules must not meet.
@pytest.fixture(scope="module")
def browser():
    with launched() as chromium:
        yield chromium


@contextmanager
def opened_page(chromium, **options):
    """Options are those of Playwright's `new_context`, such as `color_scheme` and `locale`."""
    defaults = {"viewport": {"width": 1280, "height": 800}, "locale": "en-US", "timezone_id": "UTC"}
    context = chromium.new_context(**defaults | options)
    context.set_default_timeout(_TIMEOUT_MS)
    tab = context.new_page()
    tab.outside_requests, faults = [], []

    def stop(route):
        tab.outside_requests.append(route.request.url)
        route.abort()

    def logged(entry):
        # A 404 or a stopped request is for the test to judge.
        if entry.type == "error" and "Failed to load resource" not in entry.text:
            faults.append(entry.text)

    def press_once_loaded(key, press=tab.keyboard.press):
        # A page shows before its scripts have run, and a key pressed then is lost.
        tab.wait_for_load_state()
        press(key)

    tab.keyboard.press = press_once_loaded
    context.route(_OUTSIDE, stop)
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", logged)
    try:
        yield tab
    finally:
        context.close()
    assert not faults, f"the page had errors: {faults}"


@pytest.fixture
def page(browser):
    with opened_page(browser) as tab:
        yield tab


def serious_findings(tab):
    return findings(tab, ("serious", "critical"))


def findings(tab, impacts=("minor", "moderate", "serious", "critical")):
    """What axe finds on the page as it stands, each with an example."""
    if not _AXE.exists():
        needs.missing("needs axe-core: run `npm ci`")
    if not tab.evaluate("'axe' in window"):
        tab.evaluate(_AXE.read_text())
    found = tab.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return [
        f"{finding['id']}: {node['html'][:200]} {node['failureSummary']}"
        for finding in found
        if finding["impact"] in impacts
        for node in finding["nodes"][:3]
    ]


def element_count(tab):
    return tab.evaluate("document.querySelectorAll('*').length")
