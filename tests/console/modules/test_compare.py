"""The registry and the comparison, through a real server: the API, the command and the pages."""

import json
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from tests.console.modules.traffic import Runs, compare_command, compared, findings
from tests.support.browser import browser, opened_page, page, serious_findings  # noqa: F401

MARKUP = '<img src=x onerror="throw 1"></td>'
FIXED = {"key": "shop.fixed.answer"}


@pytest.fixture(scope="module", autouse=True)
def _traffic(server):
    runs = Runs()
    for prompt, works in (("Be kind.", lambda n: n < 4), ("Be very kind.", lambda n: n > 0)):
        for n in range(20):
            runs.add(
                FIXED["key"],
                prompt,
                works(n),
                ticket=f"工单 {n}",
                score=("tone", n % 2 + len(prompt)),
            )
    runs.add(FIXED["key"], "Be very kind.", None)
    runs.add(FIXED["key"], "Be very kind.", False, status="paused")
    runs.add(FIXED["key"], "Be rude.", False, trial_id="t1")
    trace, open_module = runs.add(FIXED["key"], "Be very kind.", False)
    runs.spans[-3:] = [trace.marker(open_module)]

    for prompt, ok in (("Check twice.", True), ("Guess.", False)):
        for _ in range(8):
            runs.add("shop.broken", prompt, ok)
    for prompt, name in (("One.", "staging"), ("Two.", "production")):
        runs.add("shop.muddled", prompt, None, model=f"model-{name}", environment=name, callee=name)
    for prompt, variant in (("Short.", "aaa1"), ("Short, please.", "aaa2")):
        runs.add("shop.undeclared", prompt, True, declared=False, variant=variant)
    for day in range(1, 6):
        runs.add("shop.dated", f"Today is 2026-03-0{day}.", True)
    for n in range(2):
        runs.add(
            f"a/../{MARKUP}",
            MARKUP * (n + 1),
            bool(n),
            ticket=MARKUP,
            title=MARKUP,
            score=(MARKUP, n),
        )
    runs.add("shop.alone", "Only one.", True)

    runs.send(server)


def test_the_last_two_versions_are_compared_in_pairs_on_success(server):
    found = compared(server, **FIXED)
    success = findings(found)["success"]
    assert (found["verdict"], found["metric"], found["warnings"]) == ("better", "success", [])
    assert (success["a"]["mean"]["value"], success["b"]["mean"]["value"]) == (0.2, 0.95)
    assert (success["pairs"], success["improved"], success["regressed"]) == (20, 16, 1)
    assert [(c["part"], c["before"], c["after"]) for c in found["changes"]] == [
        ("system_prompt", "Be kind.", "Be very kind.")
    ]
    regression, *improvements = found["flipped"]
    assert (regression["improved"], regression["slots"][0]["value"]) == (False, "工单 0")
    assert [flip["improved"] for flip in improvements] == [True] * 16


def test_unknown_paused_and_running_instances_are_counted_apart(server):
    found = compared(server, **FIXED)
    left_out = found["b"]["left_out"]
    assert (left_out["unknown"], left_out["paused"], left_out["running"] + left_out["lost"]) == (
        1,
        1,
        1,
    )
    assert findings(found)["success"]["b"]["instances"] == 20
    assert findings(found)["latency"]["b"]["instances"] == 21


@pytest.mark.slow
def test_each_metric_has_its_own_direction(server):
    verdicts = {name: one["verdict"] for name, one in findings(compared(server, **FIXED)).items()}
    assert verdicts == {
        "success": "better",
        "tone": "better",
        "latency": "unclear",
        "tokens": "worse",
        "cost": "worse",
    }
    assert compared(server, **FIXED, metric="tone", lower_is_better=True)["verdict"] == "worse"


@pytest.mark.slow
def test_prefixes_choose_the_sides(server):
    new, old = (v["id"] for v in server.get_json("/api/versions?key=shop.broken")["versions"])
    assert compared(server, key="shop.broken")["verdict"] == "worse"
    assert compared(server, key="shop.broken", a=new[:5], b=old[:5])["verdict"] == "better"
    assert compared(server, key="shop.broken", a=old[:5])["b"]["version"]["id"] == new


def test_what_changed_at_the_same_time_is_warned_of(server):
    found = compared(server, key="shop.muddled")
    warnings = {warning["kind"]: warning["message"] for warning in found["warnings"]}
    assert list(warnings) == ["callee", "model", "environment", "unknown_outcomes"]
    assert "shop.muddled.helper" in warnings["callee"]
    assert "model-staging in A, model-production in B" in warnings["model"]
    assert found["verdict"] == "unclear"
    assert findings(found)["cost"]["a"]["mean"] is None
    on_latency = compared(server, key="shop.muddled", metric="latency")["warnings"]
    assert [warning["kind"] for warning in on_latency] == ["callee", "model", "environment"]


def test_undeclared_modules_are_compared_by_variant(server):
    found = compared(server, key="shop.undeclared")
    assert [found[side]["version"]["id"] for side in "ab"] == ["aaa1", "aaa2"]
    assert [(c["part"], c["after"]) for c in found["changes"]] == [
        ("system_prompt", "Short, please.")
    ]
    assert findings(found)["success"]["more_runs"] >= 5


def test_the_registry_leaves_out_trials_and_flags_churn(server):
    [module] = server.get_json("/api/modules?q=FIXED")["modules"]
    assert (module["versions"], module["instances"], module["ok_share"]) == (2, 42, 23 / 40)
    assert server.get_json(f"/api/versions?{urlencode(FIXED)}")["churn"] is None
    assert server.get_json("/api/versions?key=shop.dated")["churn"]["cause"] == "time"


@pytest.mark.slow
def test_the_command_gates_a_release(server):
    better = server.obagent("compare", FIXED["key"])
    assert better.returncode == 0
    assert "Be {+very +}kind." in better.stdout
    assert "worked → did not work  工单 0" in better.stdout

    worse = server.obagent("compare", "shop.broken", "--json")
    assert (worse.returncode, json.loads(worse.stdout)["verdict"]) == (1, "worse")
    unclear = server.obagent("compare", "shop.undeclared")
    assert (unclear.returncode, "more runs" in unclear.stdout) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["broken"], "Did you mean shop.broken"),
        (["shop.borken"], "Did you mean shop.broken"),
        (["shop.alone"], "no earlier version to compare with. Change the module and run it again."),
        (["shop.broken", "zzz"], "No version begins with “zzz”"),
        (["shop.undeclared", "aaa"], "Several versions begin with “aaa”: aaa2, aaa1"),
        (["shop.undeclared", "aaa1", "aaa1"], "the same version"),
        ([FIXED["key"], "--metric", "tones"], "only success, tone, latency, tokens, cost"),
    ],
)
def test_a_comparison_that_cannot_be_made_exits_2_with_its_cause(server, arguments, cause):
    done = compare_command(server, *arguments)
    assert done.exit_code == 2
    assert cause in done.stderr


@pytest.mark.slow
def test_a_reader_goes_from_the_list_to_a_flipped_input(server, page):  # noqa: F811
    page.goto(f"{server.url}/modules")
    expect(page.locator("tr", has_text="shop.dated")).to_contain_text("churn")
    page.get_by_role("searchbox").fill("fixed")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator(".row-link").click()

    expect(page.locator(".life")).to_have_count(2)
    expect(page.get_by_label("Calls")).to_contain_text("shop.support")
    outcomes = page.locator(".instances .row-link").all_inner_texts()
    assert outcomes[:19] == ["Paused", *["did not work"] * 17, "outcome not stated"]

    page.keyboard.press("c")
    expect(page.locator("#verdict-title")).to_have_text("B is better than A on success")
    expect(page.locator(".change ins")).to_have_text("very")
    page.get_by_role("link", name="Tokens").click()
    expect(page.locator("#verdict-title")).to_have_text("B is worse than A on tokens")
    page.go_back()
    page.get_by_role("link", name="did not work").first.click()
    expect(page.locator("main")).to_contain_text("re: 工单 0")


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "locale"), [("light", "en-US"), ("dark", "zh-CN")])
def test_the_pages_are_accessible_and_keep_markup_as_text(server, browser, scheme, locale):  # noqa: F811
    key = quote(f"a/../{MARKUP}", safe="")
    with opened_page(browser, color_scheme=scheme, locale=locale) as tab:
        for path in ("/modules", f"/modules/{key}", f"/compare?key={key}"):
            tab.goto(server.url + path)
            expect(tab.locator("main")).to_contain_text(MARKUP)
            assert tab.locator("main img").count() == 0
        for path in ("/modules", "/modules/shop.dated", f"/compare?{urlencode(FIXED)}"):
            tab.goto(server.url + path)
            assert serious_findings(tab) == [], path
