import pytest
from playwright.sync_api import expect

from obagent_console.side_by_side.comparison import ROWS_PER_PAGE
from tests.support.browser import browser, element_count, page  # noqa: F401
from tests.support.spans import Trace, message

pytestmark = pytest.mark.slow

# ruff: noqa: F811


def shop_run(*, is_new):
    trace = Trace()
    root = trace.root("pairs.shop", objective="Where is my order?")
    call = {"type": "tool_call", "id": trace.id, "name": "find", "arguments": {}}
    route = trace.module(
        "pairs.shop.route",
        root,
        slots=[{"key": "text", "value": "Hi", "origin": [{"inst_id": root.id}]}],
        output={"messages": [{"role": "assistant", "parts": [call]}]}
        | dict(sorted({"a": 1, "b": 2}.items(), reverse=is_new)),
    )
    trace.llm(route, messages=[message("system", "Name the topic.")])
    n = 1 if is_new else "1"
    prompt = "请简短地回答客户。" if is_new else "请详细地回答客户。"
    trace.module(
        "pairs.shop.answer", root, structure={"system_prompt": prompt, "model": "m"}, ok=is_new,
        output={"reply": f"It comes on {'Monday' if is_new else 'Friday'}.", "n": n},
    )  # fmt: skip
    trace.module(f"pairs.shop.{'check' if is_new else 'apologise'}", root)
    # Branches start in any order.
    for rule in sorted(["facts", "tone"], reverse=is_new):
        slots = {"rule": rule, "strict": is_new and rule == "tone"}
        trace.module(
            "pairs.shop.judge", root, seq=3, fanout_group="g", branch_key=rule, slots=slots
        )
    return trace


@pytest.fixture(scope="module")
def pair(send):
    traces = shop_run(is_new=False), shop_run(is_new=True)
    for trace in traces:
        send(trace)
    return traces


def table(page):
    return [" ".join(row.split()) for row in page.locator(".pair > summary").evaluate_all(
        "rows => rows.map(row => row.children[0].innerText + ': ' + row.children[1].innerText)"
    )]  # fmt: skip


def test_a_run_leads_to_a_comparison_that_is_aligned_by_module(page, server, pair):
    page.goto(f"{server.url}/runs/{pair[0].id}")
    page.get_by_role("link", name="Compare").click()
    page.locator("section", has_text="With the same objective").get_by_role("link").click()
    page.get_by_role("link", name="All modules").click()
    page.wait_for_url("**show=all")
    assert table(page) == [
        "shop: Flow",
        "route: same",
        "answer: Structure Output Status",
        "apologise: Only in A",
        "judge facts: same",
        "check: Only in B",
        "judge tone: Input",
    ]


def test_the_changed_structure_is_open_and_other_rows_load_when_asked(page, server, pair):
    page.goto(f"{server.url}/side-by-side?a={pair[0].id}&b={pair[1].id}")
    expect(page.locator("del")).to_have_text(["详细", "Friday", '"', '"'])
    expect(page.locator("ins")).to_have_text(["简短", "Monday"])
    expect(page.locator(".pair")).to_have_count(5)
    page.locator(".pair > summary", has_text="tone").press("Enter")
    changed = page.locator(".pair", has_text="tone").locator(".is-before, .is-after")
    expect(changed).to_have_text(["false", "true"])
    page.reload()
    expect(changed).to_have_text(["false", "true"])


def test_a_run_does_not_differ_from_itself(page, server, pair):
    page.goto(f"{server.url}/side-by-side?a={pair[0].id}&b={pair[0].id}")
    expect(page.get_by_role("heading", name="Nothing differs")).to_be_visible()


def test_deep_wide_and_wordy_runs_give_a_bounded_page(page, server, send):
    traces = Trace(), Trace()
    for side, trace in zip("ab", traces, strict=True):
        words = {f"key {n}": "\n".join(f"{side} {k} same" for k in range(300)) for n in range(40)}
        caller = root = trace.root("pairs.huge", slots=words, structure=words, output=words)
        for _ in range(1000):
            trace.module("pairs.huge.wide", root, seq=0, fanout_group="g", output=side)
            caller = trace.module("pairs.huge.deep", caller)
        trace.module("pairs.huge.bottom", caller, output=side)
        server.send(trace.request())
    page.goto(f"{server.url}/side-by-side?a={traces[0].id}&b={traces[1].id}")
    expect(page.locator(".tally")).to_contain_text("1,002 of 2,002 modules differ")
    expect(page.locator(".pair")).to_have_count(ROWS_PER_PAGE)
    expect(page.locator(".pair[open]")).to_contain_text("more values differ")
    assert element_count(page) < 20_000
    page.get_by_role("link", name="Last").click()
    expect(page.locator(".pair").last).to_contain_text("depth 1001")
