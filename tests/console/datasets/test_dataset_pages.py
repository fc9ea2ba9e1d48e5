"""From a failure to a corrected example, and its trials, in a real browser."""

import json
import re
import runpy
import sys
from html import unescape
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from playwright.sync_api import expect

import obagent_otel
from obagent_otel import observe
from obagent_otel.integrations.langgraph import wrap
from obagent_otel.testing import ScriptedChatModel
from tests.support.browser import browser, page, serious_findings  # noqa: F401

pytestmark = pytest.mark.slow

TAG = "<img src=x onerror=alert(1)>"


@observe.code
def route(ticket, plan=None):
    observe.current().set_output("support", ok="refund" not in ticket)
    return "support"


@pytest.fixture
def tab(page, server):  # noqa: F811
    page.request.post(f"{server.url}/login", form={"key": server.console_key}, max_redirects=0)
    return page


def lines(server, path):
    return list(map(json.loads, server.request("GET", path).data.splitlines()))


def examples(server, name):
    found = lines(server, f"/api/datasets/export?name={name}")
    return [(one["slots"], one.get("expected")) for one in found]


def add_as(tab, name):
    tab.get_by_label("A dataset, or a name for a new one").fill(name)
    tab.get_by_role("button", name="Add to dataset").click()


def test_an_instance_is_added_with_its_output_corrected_and_then_edited(shop, server, tab):
    ticket = f"\na refund\r\n{TAG}"
    shop.serve(route, [ticket])
    [line] = lines(server, f"/api/dataset?key={shop.key('route')}")

    tab.goto(f"{server.url}/runs/{line['run_id']}?at={line['inst_id']}")
    tab.get_by_role("link", name="Add to dataset").first.click()
    expected = tab.get_by_role("textbox", name="Expected")
    expect(expected).to_have_value("support")
    assert serious_findings(tab) == []
    expected.fill("billing")
    add_as(tab, shop.agent)

    expect(tab.locator(".examples")).to_contain_text(TAG)
    assert examples(server, shop.agent) == [({"ticket": ticket, "plan": None}, "billing")]
    tab.get_by_role("link", name=line["inst_id"]).click()
    tab.get_by_role("radiogroup", name="Expected").get_by_label("JSON").check()
    tab.get_by_role("button", name="Save").click()
    expect(tab.get_by_role("alert")).to_contain_text("Expected is not JSON")
    assert serious_findings(tab) == []
    expected.fill('{"team": "billing"}')
    tab.get_by_role("button", name="Save").click()
    expect(tab.get_by_text("Updated: 1.")).to_be_visible()
    assert examples(server, shop.agent) == [({"ticket": ticket, "plan": None}, {"team": "billing"})]

    tab.get_by_role("link", name=line["inst_id"]).click()
    tab.get_by_role("button", name="Remove").click()
    expect(tab.get_by_text("No examples yet")).to_be_visible()
    tab.get_by_role("button", name="Delete the dataset").click()
    tab.get_by_role("button", name="Delete", exact=True).click()
    tab.wait_for_url("**/datasets")
    expect(tab.get_by_role("link", name=shop.agent, exact=True)).to_have_count(0)


def test_adding_while_rating_leads_back_to_the_rating(shop, server, tab):
    shop.serve(route, ["hello"])

    tab.goto(f"{server.url}/rate?key={shop.key('route')}")
    tab.keyboard.press("d")
    add_as(tab, shop.agent)

    expect(tab.locator("#rating")).to_be_visible()
    assert examples(server, shop.agent) == [({"ticket": "hello", "plan": None}, "support")]


def test_failures_a_file_and_a_typed_example_are_tried_and_set_side_by_side(shop, server, tab):
    shop.serve(route, ["a refund", "hello", "my refund"])
    key = shop.key("route")

    tab.goto(f"{server.url}/modules/{key}")
    tab.get_by_role("link", name="Add failures to a dataset").click()
    add_as(tab, shop.agent)
    expect(tab.get_by_text("Added: 2.")).to_be_visible()
    tab.get_by_role("button", name="Import").click()
    file = {
        "name": "more.csv",
        "mimeType": "text/csv",
        "buffer": b"id;ticket;expected\nhi;Hi;support",
    }
    tab.get_by_label("A file of JSON Lines").set_input_files(file)
    tab.get_by_role("dialog").get_by_role("button", name="Import").click()
    tab.get_by_role("link", name="New example").click()
    tab.get_by_role("textbox", name="ticket").fill("refund me")
    tab.get_by_role("textbox", name="Expected").fill("billing")
    tab.get_by_role("button", name="Save").click()
    expect(tab.locator(".examples tbody tr")).to_have_count(4)

    for team in ("support", "billing"):
        result = obagent_otel.trial(key, lambda ticket, t=team: t, dataset=shop.agent, quiet=True)
    tab.reload()
    expect(tab.locator(".examples tr", has_text="Hi").locator(".badge")).to_have_text(["1", "0"])
    assert serious_findings(tab) == []
    tab.get_by_role("button", name="Side by side").click()
    cells = tab.locator(".examples tbody tr").first.locator("td")
    expect(cells).to_have_text(["Regressed", "hi", "Hi", "support", "support", "billing", "1 → 0"])
    expect(tab.get_by_role("link", name="Improved 1")).to_be_visible()
    assert serious_findings(tab) == []
    tab.get_by_role("link", name="hi", exact=True).click()
    expect(tab.get_by_role("region", name="In past trials").locator("tbody tr")).to_have_count(2)

    tab.goto(f"{server.url}/trial?id={result.trial_id}")
    tab.wait_for_url(result.url)


def test_make_a_test_gives_a_file_and_lines_that_pass(shop, server, tab, tmp_path, monkeypatch):
    agent = wrap(create_agent(ScriptedChatModel(["Hello."]), []), agent=shop.agent)
    agent.invoke({"messages": [("user", "Hi")]})
    shop.settle()
    [run] = server.get_json(f"/api/runs?agent={shop.agent}")["runs"]

    tab.goto(f"{server.url}/runs/{run['run_id']}")
    tab.get_by_role("link", name="Make a test").click()
    with tab.expect_download() as download:
        tab.get_by_role("link", name=".jsonl").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    (tmp_path / "made.py").write_text(tab.locator("#test-lines").inner_text())
    assert serious_findings(tab) == []

    monkeypatch.setitem(sys.modules, "app", SimpleNamespace(main=agent.invoke))
    [test] = [
        v for k, v in runpy.run_path(str(tmp_path / "made.py")).items() if k.startswith("test_")
    ]
    test()


def test_the_test_of_a_run_with_no_output_checks_its_last_modules(shop, server):
    shop.serve(route, ["hello"])
    [run] = server.get_json(f"/api/runs?agent={shop.agent}")["runs"]

    html = server.request("GET", f"/runs/{run['run_id']}/test").data.decode()

    lines = unescape(re.sub("<[^>]*>", "", html))
    assert "played.slots has 'ticket', 'plan'." in lines
    assert "assert played.run.modules('route')[-1].output == played.recorded.modules(" in lines
