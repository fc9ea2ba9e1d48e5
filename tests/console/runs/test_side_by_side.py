import uuid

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
    trace.llm(route, messages=[message("system", "Name the topic.")], reply="Orders")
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


def changes(page):
    """Those of the row that is open, as the words of A and then of B."""
    return [
        page.locator(f".pair[open] .is-{side}").all_inner_texts() for side in ("before", "after")
    ]


@pytest.mark.parametrize(
    ("names", "opened", "before", "after"),
    [
        (("rag 1", "rag 2"), "rag", "assistant: On Monday.", "assistant: On Friday."),
        (
            ("rag 1", "rag 2"),
            "rag",
            '→ [{"content": "We ship on Monday."}]',
            '→ [{"content": "We ship on Friday."}]',
        ),
        (("stock 1", "stock 3"), "tools", "→ 12 in stock", "→ ERROR 500"),
        (("line 1", "line 2"), "second", '  "yes"', '  "no"'),
    ],
)
def test_real_runs_open_where_they_first_part(page, server, real, names, opened, before, after):
    page.goto(f"{server.url}/side-by-side?a={real[names[0]]}&b={real[names[1]]}")
    expect(page.locator(".pair[open] > summary b")).to_have_text(opened)
    removed, added = changes(page)
    assert before in removed
    assert after in added


def test_the_same_agent_twice_does_not_differ_by_its_generated_ids(page, server, real):
    page.goto(f"{server.url}/side-by-side?a={real['stock 1']}&b={real['stock 2']}")
    expect(page.get_by_role("heading", name="Nothing differs")).to_be_visible()


def test_an_id_that_is_data_is_compared_and_a_sub_agent_parts_before_its_tool(page, server, send):
    orders, traces = [str(uuid.uuid4()) for _ in "ab"], (Trace(), Trace())
    for trace, order in zip(traces, orders, strict=True):
        root = trace.root("pairs.ids")
        trace.tool("list", root, result={"orders": orders, "request": str(uuid.uuid4())})
        task = trace.tool("task", root, result=f"Cancelled {order}")
        place = {"caller": root.id, "seq": 2, "run_id": trace.id, "module_key": "pairs.ids.clerk"}
        trace.span("clerk", task, output=order, **place)
        send(trace)
    page.goto(f"{server.url}/side-by-side?a={traces[0].id}&b={traces[1].id}")
    expect(page.locator(".pair[open] > summary b")).to_have_text("clerk")
    assert changes(page) == [orders[:1], orders[1:]]


def test_runs_with_no_content_are_not_called_the_same(page, server, send):
    traces = Trace(), Trace()
    for trace in traces:
        trace.llm(trace.root("pairs.quiet"))
        send(trace)
    page.goto(f"{server.url}/side-by-side?a={traces[0].id}&b={traces[1].id}")
    expect(page.get_by_role("heading", name="No difference in what was recorded")).to_be_visible()


def test_two_instances_are_compared_whichever_calls_they_were(page, server, send):
    traces, chosen = (Trace(), Trace()), []
    for trace, place in zip(traces, (1, 3), strict=True):
        root = trace.root("pairs.many")
        calls = [trace.module("pairs.many.step", root, output=f"answer {n}") for n in range(4)]
        trace.module("pairs.many.inner", calls[place], output=place)
        chosen.append(calls[place].id)
        send(trace)
    whole = f"{server.url}/side-by-side?a={traces[0].id}&b={traces[1].id}"
    page.goto(f"{whole}&at_a={chosen[0]}&at_b={chosen[1]}")
    assert table(page) == ["step: Output", "inner: Output"]
    page.locator(".pair > summary").first.click()
    expect(page.locator(".pair").first.locator(".is-after")).to_have_text("answer 3")
    expect(page.get_by_role("link", name="Compare the whole runs")).to_have_js_property(
        "href", whole
    )
    assert server.request("GET", f"{whole}&at_a=0000").status == 404


def test_with_no_runs_the_page_says_how_to_choose_them(server):
    answer = server.request("GET", "/side-by-side")
    assert (answer.status, b"Tick two runs in the list" in answer.data) == (200, True)
