"""Whatever a producer writes stays text."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.runs.samples import numbered
from tests.support.browser import browser, page  # noqa: F401
from tests.support.spans import Trace

pytestmark = pytest.mark.slow

# ruff: noqa: F811

X = """'"></title></textarea></template></script><u data-injected onclick=go()>{{7*7}}{n}</u>"""
LINK = "javascript:go()"


def marked_up_run():
    """Markup in every field that a producer can set, and a script in every address."""
    every = dict.fromkeys
    trace = Trace(
        resource=every(["service.name", "service.version", "deployment.environment.name"], X)
    )
    common = {"task_id": X, "branch_key": X, "title": X, "cut": [X], "masked": [X], "error": X}
    ids = every(["session.id", "user.id", f"obagent.{X}", "error.type"], X)
    graph = {
        "nodes": [every(["key", "module_key", "source"], X)],
        "edges": [{"from": "__start__", "to": X, "label": X}, every(["from", "to", "label"], X)],
    }
    tool = {"name": X, "description": X, "parameters": {X: X}}
    structure = every(["system_prompt", "model", "output_schema", "source", X], X) | {
        "tools": [tool], "parameters": {X: X}, "graph": graph,
        "slots": [{"key": X + "2", "name": X}],
    }  # fmt: skip
    display = {"tool_sources": {X: X}, "node_titles": {X: X}, "source_hint": X, "note": X}
    root = trace.root(
        f"{X}.{X}", ids, objective=X, structure=structure, display=display, round_anchor=X + "?",
        trial_id=X, status="halted", **common,
    )  # fmt: skip
    origin = every(["kind", "path", "field", "at", "label"], X)
    slot = every(["key", "name", "value", "items", "source"], X)
    slot |= {"images": [X, LINK, f"https://{X}"], "origin": [origin, origin | {"inst_id": root.id}]}
    item = every(["label", "icon", "image", "note", "primary"], X)
    renderers = ["text", "md", "code", "json", "list", "table", "image", "bars", X]
    view = {
        "summary": X,
        "fields": [
            {"key": key, "name": X, "as": name, "language": X}
            for key in (X, "rows")
            for name in renderers
        ],
        "items": {"key": "rows", "label_map": {X: X}} | {part: part for part in item},
    }
    for declared in (True, False):
        module = trace.module(
            X, root, ids, summary=X, fingerprint=X, variant=X, graph_node=X, declared=declared,
            slots=[slot], output={X: f"{X} [a]({LINK})", "rows": [item | {X: X}]}, images=[X, LINK],
            view=view, seq=0, fanout_group=X, **common,
        )  # fmt: skip
    fields = every(
        ["content", "id", "name", "arguments", "response", "mime_type", "modality", "file_id"], X
    )
    types = ["text", "reasoning", "tool_call", "tool_call_response", "blob", "file", X]
    parts = [fields | {"type": type} for type in types] + [{"type": "uri", "uri": LINK}, X]
    said = {"role": X, "name": X, "parts": parts}
    call = numbered(X, "0-6", {**{str(n): said for n in range(5)}, "5": X, "7": [tool]})
    call |= {"obagent.payload.tools": 7, "obagent.request.parameters": json.dumps({X: X})}
    call |= every(
        ["gen_ai.provider.name", "gen_ai.response.model", "gen_ai.response.finish_reasons"], X
    )
    trace.llm(module, call, model=X, reply={"role": "assistant", "parts": parts}, **common)
    trace.span(X, trace.tool(X, module, {X: X}, X, call_id=X, **common), {"url.full": X}, error=X)
    trace.placed(X, module, note=X, **common)
    trace.alert(module, "fatal", X, X, **{"alert.data": json.dumps({X: X}), "alert.halt": True})
    return trace, root


def assert_inert(page):
    assert page.locator("[data-injected], [onclick]").count() == 0
    addresses = page.eval_on_selector_all(
        "[href], [src]", "all => all.map(e => e.getAttribute('href') ?? e.getAttribute('src'))"
    )
    assert [a for a in addresses if not a.startswith(("/", "#", "https://", "data:"))] == []
    assert page.outside_requests == []
    assert "<u data-injected" in page.locator("main").text_content()


def test_markup_in_every_field_stays_text(page, server, send, tmp_path):
    trace, root = marked_up_run()
    address = send(trace)
    page.goto(address)
    closed = page.locator("#board details:not([open]), [data-waiting]")
    while closed.count():
        closed.evaluate_all("all => all.forEach(details => details.open = true)")
        expect(page.locator("[data-waiting][open]")).to_have_count(0)
    assert_inert(page)
    expect(page.locator("h1")).to_have_text(X)
    assert "&lt;" not in page.locator("main").text_content()
    module_page = page.locator(".card-meta a").first.get_attribute("href")

    page.locator("#query").fill(X)
    expect(page.locator(".hit mark").first).to_have_text(X)
    assert_inert(page)
    (file := tmp_path / "run.html").write_bytes(server.request("GET", f"{address}/export").data)
    for other in (f"{address}?view=timeline", f"{address}/spans/{root.id}", file.as_uri()):
        page.goto(other)
        assert_inert(page)
    assert module_page.startswith("/modules/%27%22%3E%3C%2Ftitle")


def test_the_policy_stops_a_script_that_escaping_had_missed(browser, send):
    trace = Trace()
    trace.root()
    with browser.new_page() as tab:
        tab.goto(send(trace))
        with tab.expect_console_message(lambda entry: "Content Security Policy" in entry.text):
            tab.locator("main").evaluate("e => e.innerHTML = '<img src=x onerror=window.ran=1>'")
        assert tab.evaluate("window.ran") is None
