"""However large a run is, its first page is bounded, and the rest loads when asked for."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.runs.samples import numbered
from tests.support.browser import browser, element_count, page  # noqa: F401
from tests.support.spans import Trace, message

pytestmark = pytest.mark.slow

# ruff: noqa: F811

MAX_ELEMENTS = 20_000


def test_ten_thousand_spans_with_a_fanout_of_a_thousand(page, send):
    trace = Trace()
    root = trace.root()
    branches = [
        trace.module("acme.support.branch", root, seq=0, fanout_group="g", branch_key=f"b{n}")
        for n in range(1000)
    ]
    for number in range(8998):
        trace.tool(f"step{number}", root)
    failed = trace.tool("needle", branches[777], error="deep in the haystack")
    page.goto(send(trace))
    assert element_count(page) < MAX_ELEMENTS

    expect(page.locator("#outline")).to_contain_text("and 987 more branches")
    tiles = page.locator(".branches > .box")
    expect(tiles).to_have_count(48)
    page.locator(".branches > .gap").click()
    expect(tiles).to_have_count(96)
    page.keyboard.press("f")
    expect(page.locator(f"#box-{failed.id} .error")).to_be_in_viewport()
    page.locator("#query").fill("step8997")
    page.locator(".hit").click()
    expect(page.locator(".box[aria-current]")).to_contain_text("step8997")
    assert element_count(page) < MAX_ELEMENTS
    page.goto(f"{page.url}&view=timeline")
    expect(page.locator(".lane[aria-current]")).to_be_in_viewport()
    assert element_count(page) < MAX_ELEMENTS


def test_a_depth_of_a_thousand(page, server, send, tmp_path):
    trace = Trace()
    module = trace.root()
    for depth in range(1, 1001):
        module = trace.module(
            f"acme.support.d{depth}", module, error="bottom" if depth == 1000 else None
        )
    page.goto(send(trace))
    assert element_count(page) < MAX_ELEMENTS
    page.keyboard.press("f")
    expect(page.locator(f"#box-{module.id} .error")).to_be_in_viewport()
    expect(page.locator("#trail a, #trail strong")).to_have_text(
        ["support", "d996", "d997", "d998", "d999"]
    )
    assert element_count(page) < MAX_ELEMENTS

    exported = server.request("GET", f"/runs/{trace.id}/export").data
    assert exported.count(b' data-box="') == 1001
    checked = server.obagent("check", trace.id)
    assert (checked.returncode, "[1000] 0. d1000" in checked.stdout) == (0, True)


def test_large_values_show_their_beginning_and_then_all(page, send):
    trace = Trace()
    rows = [{f"column{c}": [r, {"c": c}] for c in range(10)} for r in range(50)]
    tools = [{"name": f"t{n}", "parameters": rows[0]} for n in range(200)]
    root = trace.root(output={"text": "word " * 50_000 + "the end"})
    for number in range(8):
        module = trace.module(
            f"acme.support.m{number}", root, slots={f"slot{n}": rows[:3] for n in range(60)},
            structure={"tools": tools, "source": "x = [1, 2, 3]\n" * 1000}, output=rows,
            view={"items": {"key": "", "as": "table"}}, images=["https://a.example/"] * 500,
        )  # fmt: skip
        context = {str(n): message("user", "hello") for n in range(300)}
        trace.llm(module, numbered(f"s{number}", "0-299", context), reply="*a* " * 10_000)
    page.goto(send(trace))
    assert element_count(page) < MAX_ELEMENTS
    output = page.locator(f"#box-{root.id} > .card > .sections > [data-section=output]")
    expect(output).not_to_contain_text("the end")
    output.get_by_text("Show all").click()
    expect(output).to_contain_text("the end")
    last = page.locator(f"#box-{module.id}")
    last.locator("summary").first.click()
    expect(last.locator("[data-section=input] .slot")).to_have_count(20)
    expect(last.locator("[data-section=flow] .box")).to_have_count(1)


def test_a_long_stretch_of_missing_messages_is_one_line(page, send):
    trace = Trace()
    root = trace.root()
    ends = {"0": message("user", "the first"), "99999": message("user", "the last")}
    calls = [trace.llm(root, numbered("s", "0-99999", {} if n else ends)) for n in range(300)]
    page.goto(f"{send(trace)}?select={calls[0].id}")
    expect(page.locator(f"#box-{calls[0].id} .message")).to_have_text(
        [re.compile(text) for text in ("the first", "Messages 1 to 99998 are missing", "the last")]
    )
    second = page.locator(f"#box-{calls[1].id}")
    second.locator("summary").first.click()
    expect(second).to_contain_text("Whole context, 100,000 messages")
