"""The run's page on real LangChain agents, in a browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.runs.samples import numbered
from tests.support.browser import browser, page, serious_findings  # noqa: F401
from tests.support.spans import Trace, message, request_of

pytestmark = pytest.mark.slow

# ruff: noqa: F811


@pytest.fixture
def visit(page, server, real):
    page.set_viewport_size({"width": 1440, "height": 900})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    return lambda name, rest="": page.goto(f"{server.url}/runs/{real[name]}{rest}")


def copied(page, button):
    page.locator("#toast").evaluate("toast => toast.replaceChildren()")
    button.click()
    expect(page.locator("#toast")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def open_export(page, server, run_id, folder):
    file = folder / "run.html"
    file.write_bytes(server.request("GET", f"/runs/{run_id}/export").data)
    page.goto(file.as_uri())


def test_the_first_screen_has_the_question_the_answer_and_the_steps(page, visit):
    visit("deep")
    expect(page.locator("h1")).to_have_text("Report on my orders")
    expect(page.locator("#question .value")).to_have_text("Report on my orders")
    expect(page.locator("#answer .prose")).to_have_text("Both are at the depot.")
    assert page.locator(".wrapped > .wrapper").bounding_box()["height"] < 32
    steps = page.locator(".flow .box > summary > .box-title").filter(visible=True)
    expect(steps).to_have_text(["scripted", "task", "task", "scripted"])
    expect(steps.last).to_be_in_viewport()

    page.locator(".wrapped > .wrapper > summary").click()
    expect(page.locator(".wrapped > .wrapper [data-section=input]")).to_contain_text(
        "Report on my orders"
    )
    page.locator(".fold > summary:has(.label:text-is('Graph'))").first.click()
    graph = page.locator(".graph").filter(visible=True)
    expect(graph.locator(".graph-node text:not(.count)")).to_have_text(["model", "tools"])
    expect(graph).to_contain_text("1 middleware node with no step is left out")


def test_a_sub_agent_stands_in_its_tool_call_and_every_node_keeps_its_card(
    page, server, real, visit
):
    flat = server.get_json(f"/api/runs/{real['deep']}/flat")
    researcher = next(row for row in flat["instances"] if row["title"] == "researcher")
    visit("deep", f"?select={researcher['inst_id']}")
    page.keyboard.press("u")
    task = page.locator(".type-tool[aria-current]")
    expect(task.locator(f"#box-{researcher['inst_id']}")).to_be_visible()

    node = next(
        row for row in flat["instances"] if row["inst_id"] == researcher_caller(flat, researcher)
    )
    visit("deep", f"?select={node['inst_id']}")
    card = page.locator(".wrapper[aria-current] > .card")
    expect(card.locator(".card-meta")).to_contain_text(node["module_key"])
    expect(card).to_be_in_viewport()


def researcher_caller(flat, researcher):
    calls = (row for row in flat["flow_nodes"] if row["callee_inst_id"] == researcher["inst_id"])
    return next(calls)["inst_id"]


@pytest.mark.parametrize("is_file", [False, True])
def test_the_conversation_nests_sub_agents_and_leads_to_the_board(
    page, server, real, visit, tmp_path, is_file
):
    open_export(page, server, real["deep"], tmp_path) if is_file else visit("deep")
    page.keyboard.press("v")
    said = page.locator(".talk :is(.from-user .text, .reply > .value > .prose)").filter(
        visible=True
    )
    expect(said).to_have_text(["Report on my orders", "Both are at the depot."])
    page.locator(".use > summary", has_text="Found B-2.").click()
    expect(said).to_have_text(
        ["Report on my orders", "Track B-2", "Found B-2.", "Both are at the depot."]
    )
    expect(page.locator(".use[open] .use")).to_contain_text("B-2 is at the depot")
    assert serious_findings(page) == []
    page.locator(".use[open] .reply-head").last.get_by_label("Show on the board").click()
    expect(page.locator(".type-llm[aria-current] .from-assistant").last).to_contain_text(
        "Found B-2."
    )
    expect(page.locator(".box[aria-current]")).to_be_in_viewport()


def test_a_conversation_grows_live_and_its_messages_can_be_annotated(page, server):
    trace, said = Trace(), [message(("user", "assistant")[n % 2], f"m{n}") for n in range(4)]
    root = trace.span("chat with a stranger")
    first, second = (
        trace.llm(root, messages=said[:n], reply=said[n], placed=False) for n in (1, 3)
    )
    server.send(request_of([first]))
    page.goto(f"{server.url}/runs/{trace.id}?view=conversation")
    expect(page.locator(".talk .value")).to_have_text(["m0", "m1"])
    server.send(request_of([second, root]))
    expect(page.locator(".talk .value")).to_have_text(["m0", "m1", "m2", "m3"])

    page.locator(".from-user", has_text="m2").get_by_label("Annotate").click()
    page.get_by_label("Label or comment").fill("Misread.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(f"#said-{second.id} .annotation")).to_contain_text("Misread.")


@pytest.mark.parametrize("is_file", [False, True])
def test_one_click_copies_a_whole_request(page, server, real, visit, tmp_path, is_file):
    flat = server.get_json(f"/api/runs/{real['loop']}/flat")
    last = max((n for n in flat["flow_nodes"] if n["type"] == "llm"), key=lambda n: n["started_at"])
    if is_file:
        open_export(page, server, real["loop"], tmp_path)
        page.locator(f"#entry-{last['node_id']}").click()
    else:
        visit("loop", f"?select={last['node_id']}")
    text = copied(page, page.locator(f"#box-{last['node_id']}").get_by_label("Copy request"))
    request = json.loads(text)
    assert text == json.dumps(request, indent=2)
    assert [said["role"] for said in request["messages"]] == [
        "system",
        "user",
        *["assistant", "tool"] * 29,
    ]
    asked, answered = (said["parts"][0] for said in request["messages"][-2:])
    assert asked["id"] == answered["id"] != ""
    assert (request["model"], "incomplete" in request) == ("scripted", False)
    assert "gazetteer" in json.dumps(request["tools"])


def test_values_are_copied_exactly_and_a_reply_can_be_seen_as_written(page, visit, send):
    trace, written = Trace(), "2*3*4 in __init__\n\n[1]: https://example.com/a"
    output = {"messages": {"obagent.messages": "0-1"}, "answer": 2**64 + 1}
    root = trace.root(attributes={"obagent.payload.scope": "s"}, output=output)
    call = trace.llm(root, numbered("s", "0,5", {"0": message("user", "Hi")}, "1"), reply=written)
    tool = trace.tool("read", root, result="a,b\r\n1,2\r")
    page.goto(f"{send(trace)}?select={tool.id}")
    assert copied(page, page.locator(f"#box-{tool.id} .copy")) == "a,b\r\n1,2\r"
    whole = json.loads(copied(page, page.locator("[data-section=output] > .value > .copy")))
    assert whole == {
        "messages": [message("user", "Hi"), message("assistant", written)],
        "answer": 2**64 + 1,
    }

    box = page.locator(f"#box-{call.id}")
    assert json.loads(copied(page, box.get_by_label("Copy request")))["incomplete"] == ["missing"]
    box.get_by_text("As written").click()
    expect(box.locator(".prose")).to_be_hidden()
    assert box.locator(".as-written .text").inner_text() == written


def test_invalid_calls_and_artifacts_are_shown_found_and_exported(page, server, real, visit):
    exported = server.request("GET", f"/runs/{real['odd']}/export").data.decode()
    for text in ("twenty", "revenue.png"):
        assert re.search(rf">[^<]*{text}[^<]*<", exported)
        visit("odd", f"?q={text}")
        page.locator(".hit").first.click()
        match = page.locator(".box[aria-current] .value").get_by_text(text).filter(visible=True)
        expect(match.first).to_be_in_viewport()


def test_a_search_finds_the_call_that_got_a_result_and_unfolds_it(page, visit):
    visit("loop", "?q=found-20-")
    expect(page.locator(".hit .figure")).to_have_text(["round 20 · Output", "round 21 · Input"])
    page.locator(".hit").last.click()
    match = page.locator(".type-llm[aria-current] .text", has_text="found-20-here")
    expect(match.filter(visible=True)).to_be_in_viewport()

    visit("loop", "?q=found-20-&round=21")
    expect(page.locator(".hit .figure")).to_have_text(["Input"])
    visit("loop", "?q=found-20-&round=25")
    expect(page.locator("#outline")).to_contain_text("Nothing matches in this round.")

    visit("loop", "?q=gazetteer&round=25")
    page.locator(".hit").click()
    described = page.locator(".type-llm[aria-current]").get_by_text("gazetteer")
    expect(described.first).to_be_in_viewport()


def test_a_round_is_on_the_screen_keeps_its_graph_and_is_one_step_from_any_other(page, visit):
    visit("loop", "?round=5")
    expect(page.locator(".type-tool > summary", has_text="page: 5")).to_be_in_viewport()
    page.locator(".fold > summary:has(.label:text-is('Graph'))").click()
    page.locator("a.graph-node", has_text="tools").click()
    expect(page.locator(".type-tool[aria-current]")).to_contain_text("page: 5")
    expect(page.locator(".rounds [aria-current]")).to_have_text("5")
    page.get_by_label("Go to round").fill("20")
    page.keyboard.press("Enter")
    expect(page.locator(".rounds [aria-current]")).to_have_text("20")


def test_a_failure_in_one_of_four_agents_is_readable_and_its_caller_comes_into_view(page, send):
    trace = Trace()
    root = trace.root()
    for number in range(4):
        agent = trace.module("acme.support.agent", root, seq=0, fanout_group="g", kind="agent")
        for _ in range(6):
            trace.llm(agent, messages=[message("user", "line\n" * 12)], reply="Go on.")
        if number == 2:
            caller, tool = agent, trace.tool("pay", agent, error="declined")
    page.goto(send(trace))
    page.keyboard.press("f")
    traceback = page.locator(f"#box-{tool.id} .code")
    expect(traceback).to_be_in_viewport()
    assert traceback.bounding_box()["width"] > 600
    page.keyboard.press("u")
    expect(page.locator(f"#box-{caller.id} > .card > .card-meta")).to_be_in_viewport()
