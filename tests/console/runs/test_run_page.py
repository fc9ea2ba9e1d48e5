"""Reading a run in a real browser."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.console.runs.samples import PROMPT, numbered, planning_run, png, silence, support_run
from tests.support.browser import browser, opened_page, page, serious_findings  # noqa: F401
from tests.support.spans import Trace, message

# ruff: noqa: F811


@pytest.fixture(scope="module")
def support(send):
    trace = support_run()
    trace.url = send(trace)
    return trace


def box(page, span):
    return page.locator(f"#box-{span.id}")


def section(page, span, name):
    return page.locator(f"#box-{span.id} > .card > .sections > [data-section={name}]")


def expect_selected(page, span):
    expect(box(page, span)).to_have_attribute("aria-current", "true")
    expect(box(page, span).locator("summary").first).to_be_in_viewport()
    assert parse_qs(urlsplit(page.url).query)["select"] == [span.id]


def test_a_module_reads_in_four_sections(page, support):
    page.goto(support.url)
    answer, route = support.named["answer"], support.named["route"]
    titles = page.locator(f"#box-{answer.id} > .card > .sections > * > * > .section-title")
    expect(titles).to_have_text(["1Input", "2Structure", "3Flow", "4Output"])
    expect(section(page, route, "input")).to_contain_text("订单还没到。")
    expect(section(page, route, "input").get_by_text("empty")).to_be_visible()

    structure = section(page, answer, "structure")
    expect(structure).to_contain_text(PROMPT)
    expect(structure).to_contain_text("temperature 0.2")
    structure.get_by_text("lookup_order").click()
    expect(structure.get_by_text('"properties"')).to_be_visible()

    flow = section(page, answer, "flow")
    steps = flow.locator("> .flow > .box > summary > .box-title")
    expect(steps).to_have_text(["gpt-4o-mini", "lookup_order", "watchdog", "gpt-4o-mini"])
    expect(flow.locator(".reasoning")).to_contain_text("I need the order first.")
    expect(flow.locator(".tool-call .result")).to_contain_text("state: packed")
    last_call = flow.locator(".type-llm").last
    expect(last_call.locator(".message")).to_have_count(2)
    last_call.get_by_text("Whole context, 4 messages · 1 new since the last call").click()
    expect(last_call.locator(".fold .message")).to_have_count(4)
    box(page, support.named["tool"]).locator("summary").first.click()
    expect(box(page, support.named["tool"]).get_by_text("GET /orders")).to_be_visible()

    output = section(page, answer, "output")
    expect(output.locator(".prose strong")).to_have_text("tomorrow")
    expect(output).not_to_contain_text("secret")
    expect(page.locator(".stats")).to_contain_text(re.compile(r"≥ \$0\.000\d+ 1 call unpriced"))
    expect(page.locator(".graph-node.ran text")).to_have_text(
        ["route", "1", "answer", "1", "tidy", "1", "judge", "3"]
    )


def test_a_fanout_stands_side_by_side_on_a_small_laptop(page, support):
    page.set_viewport_size({"width": 1024, "height": 700})
    page.goto(support.url)
    places = [branch.bounding_box() for branch in page.locator(".branches > .box").all()]
    assert len({place["y"] for place in places}) == 1
    assert len({place["x"] for place in places}) == 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 1024


def test_the_keyboard_finds_the_failure_and_walks_the_run(page, support):
    page.goto(support.url)
    failed, root = support.named["failed"], support.named["root"]
    page.keyboard.press("f")
    expect_selected(page, failed)
    expect(box(page, failed).locator(".code")).to_contain_text("Traceback")
    page.keyboard.press("r")
    expect(page.locator("#raw")).to_contain_text('"obagent.branch_key": "facts"')
    page.keyboard.press("Escape")
    page.keyboard.press("u")
    expect_selected(page, root)
    page.keyboard.press("c")
    page.keyboard.press("j")
    page.keyboard.press("j")
    expect_selected(page, support.named["answer"])
    page.keyboard.press("Enter")
    expect(section(page, support.named["answer"], "output")).to_be_visible()

    page.keyboard.press("o")
    expect(page.locator("#board > .box > summary")).to_contain_text("Answer")
    page.locator("#trail").get_by_text("support").click()
    expect_selected(page, support.named["answer"])
    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()


@pytest.mark.slow
def test_lineage_is_followed_both_ways_and_the_address_keeps_the_place(page, support):
    route, answer = support.named["route"], support.named["answer"]
    page.goto(support.url)
    section(page, answer, "input").locator(".chip").click()
    expect_selected(page, route)
    section(page, route, "output").locator(".chip").click()
    expect_selected(page, answer)
    page.goto(page.url)
    expect_selected(page, answer)


@pytest.mark.slow
def test_the_timeline_shows_what_overlapped_and_leads_to_the_board(page, support):
    page.goto(support.url)
    page.keyboard.press("t")
    lanes = page.locator(".lane.type-module")
    expect(lanes).to_have_count(7)
    *_, tidy, tone, facts, _ = (lane.locator("rect").bounding_box() for lane in lanes.all())
    assert tidy["x"] + tidy["width"] < tone["x"] == facts["x"]
    assert facts["width"] == pytest.approx(tone["width"] * 2.1 / 0.9, rel=0.05)
    page.locator(f"#lane-{support.named['failed'].id}").click()
    expect_selected(page, support.named["failed"])


@pytest.mark.slow
def test_two_chinese_characters_are_found_once_the_input_method_is_done(page, support):
    page.goto(support.url)
    searches = []
    page.on(
        "request",
        lambda request: searches.extend(parse_qs(urlsplit(request.url).query).get("q", ())),
    )
    page.clock.install()
    page.keyboard.press("/")
    devtools = page.context.new_cdp_session(page)
    # Its letters are shortcuts too, which must not fire.
    devtools.send("Input.imeSetComposition", {"text": "ft", "selectionStart": 2, "selectionEnd": 2})
    page.clock.run_for(1000)
    devtools.send("Input.insertText", {"text": "订单"})
    expect(page.locator(".hit mark")).to_have_text(["订单"] * 3)
    assert set(searches) == {"订单"}
    assert page.evaluate("CSS.highlights.get('query').size") >= 3
    page.keyboard.press("Enter")
    expect_selected(page, support.named["route"])


@pytest.mark.slow
def test_a_hit_leads_to_a_match_far_down_a_long_card(page, send):
    trace = Trace()
    slots = {f"slot{n}": "line\n" * 10 for n in range(10)}
    long = trace.module("acme.support.long", trace.root(), slots=slots, output="a needle")
    page.goto(f"{send(trace)}?q=needle")
    page.locator(".hit").click()
    expect(section(page, long, "output").get_by_text("a needle")).to_be_in_viewport()


@pytest.mark.slow
def test_rounds_are_chosen_and_only_offered_where_declared(page, send, support):
    page.goto(send(planning_run()))
    expect(page.locator(".rounds a")).to_have_text(["All", "1", "2", "3"])
    expect(page.locator(".box-head > .badge.accent")).to_have_text(
        ["round 1", "round 2", "round 3"]
    )
    page.locator(".rounds").get_by_text("2").click()
    expect(page.locator(".rounds [aria-current]")).to_have_text("2")
    expect(page.locator("#outline small")).to_have_text(["2a", "2b"])
    expect(page.get_by_text("spans rounds", exact=True)).to_have_count(2)
    page.wait_for_load_state()
    page.keyboard.press("]")
    expect(page.locator("#outline small")).to_have_text(["3a", "3b"])

    page.goto(send(planning_run(anchor="planning")))
    expect(page.locator("#board .notice")).to_contain_text("never ran. Did you mean loop.plan?")
    page.goto(support.url)
    expect(page.locator(".rounds")).to_have_count(0)
    expect(page.locator("#board")).not_to_contain_text("never ran")


@pytest.mark.slow
def test_what_is_missing_cut_masked_withheld_or_wrong_is_labelled(page, send):
    trace = Trace()
    root = trace.root(status="halted", structure={"system_prompt": "Be brief."})
    trace.module("acme.support.bad", root, ok="perhaps", cut=["obagent.output"])
    trace.module("acme.support.quiet", root, withheld=True, fingerprint="v1")
    masked = trace.module(
        "acme.support.m", root, masked=["obagent.slots"], declared=False, kind="llm"
    )
    context = {"0": message("system", "Be long."), "2": message("user", "Card ****")}
    trace.llm(
        masked, numbered("s", "0,2", context), model="house", masked=["obagent.payload.items.2"]
    )
    trace.llm(masked, numbered("s", "0-2", {}), model="house")
    alert = trace.alert(root, "fatal", "Stop at once.", **{"alert.halt": True})
    page.goto(send(trace))
    for text in [
        "obagent.ok must be true or false",
        "Cut because it was too large or unreadable: obagent.output",
        "Content withheld.",
        "Masked before it was sent: obagent.slots",
        "Message 1 is missing",
        "Observed in its first model call",
        "The declared prompt is not the one that was sent.",
        "Halted. Stop at once.",
        "Cost unknown",
    ]:
        expect(page.locator("#run")).to_contain_text(re.compile(text.replace(" ", r"\s*")))
    expect(page.locator(".message .badge").first).to_have_text("masked")
    expect(box(page, alert)).to_contain_text("halted the run")
    page.get_by_text("What the model received").click()
    expect(section(page, root, "structure").locator("ins")).to_contain_text("long")
    assert serious_findings(page) == []
    box(page, masked).get_by_text("How to declare it").click()
    expect(box(page, masked).locator(".code")).to_contain_text('observe.module("m", kind="llm")')


@pytest.mark.slow
def test_numbers_keep_every_digit_and_escaped_chinese_reads_as_typed(page, send):
    trace = Trace()
    deep = json.loads("[" * 100 + '"bottom"' + "]" * 100)
    output = {"a": 2**53 + 1, "b": 2**64 - 1, "c": float("nan"), "d": "你好", "e": deep}
    root = trace.root(output=json.dumps(output, ensure_ascii=True), attributes={"big": 2**63 - 1})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(send(trace))
    shown = section(page, root, "output")
    for text in ("9007199254740993", "18446744073709551615", "NaN", "你好", "bottom"):
        expect(shown).to_contain_text(text)
    shown.locator(".copy").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    assert json.loads(page.evaluate("navigator.clipboard.readText()"))["b"] == 2**64 - 1
    page.keyboard.press("r")
    expect(page.locator("#raw")).to_contain_text("9223372036854775807")


@pytest.mark.slow
def test_media_show_and_a_remote_image_waits_to_be_asked_for(page, send):
    trace = Trace()
    root = trace.root(images=["https://images.example/output.png"])
    parts = [
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": png()},
        {"type": "blob", "modality": "audio", "mime_type": "audio/wav", "content": silence()},
        {
            "type": "blob",
            "modality": "document",
            "mime_type": "application/pdf",
            "content": "JVBERg==",
        },
    ]
    trace.llm(
        root, messages=[{"role": "user", "parts": parts}], reply="![x](https://images.example/leak)"
    )
    page.goto(send(trace))
    picture = page.locator(".type-llm img.picture")
    assert picture.evaluate("image => image.naturalWidth") == 96
    picture.click()
    expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 96)
    page.keyboard.press("Escape")
    expect(page.locator(".enlarged")).to_have_count(0)
    page.get_by_role("button", name="Image", exact=True).last.press("Enter")
    expect(page.locator(".enlarged")).to_be_visible()
    page.keyboard.press("Escape")
    expect(picture).to_be_focused()
    expect(page.locator("audio").last).to_have_js_property("duration", 0.5)
    with page.expect_download() as download:
        page.get_by_text("file.pdf").last.click()
    assert download.value.path().read_bytes() == b"%PDF"
    assert page.outside_requests == []

    with page.expect_event("requestfailed"):
        section(page, root, "output").get_by_text("Load image from images.example").click()
    assert page.outside_requests == ["https://images.example/output.png"]
    page.get_by_label("Preferences").click()
    with page.expect_event("requestfailed"):
        page.get_by_text("Always load remote images").click()
    assert set(page.outside_requests[1:]) == {"https://images.example/leak"}


@pytest.mark.slow
def test_a_plug_in_draws_and_one_that_is_missing_or_raises_falls_back_to_json(page, send):
    trace = Trace()
    fields = [
        {"key": "scores", "as": "bars"},
        {"key": "words", "as": "bars"},
        {"key": "words", "as": "pie"},
    ]
    output = {"scores": {"<b>tone</b>": 0.9, "facts": 0.4}, "words": ["no", "scores"]}
    root = trace.root(output=output, view={"fields": fields})
    page.goto(send(trace))
    drawn, raised, missing = section(page, root, "output").locator(".slot").all()
    expect(drawn.get_by_label("<b>tone</b>")).to_have_js_property("value", 0.9)
    expect(raised).to_contain_text("The renderer “bars” raised AttributeError.")
    expect(missing).to_contain_text("No renderer named “pie” is installed.")
    for fallback in (raised, missing):
        assert json.loads(fallback.locator(".code").inner_text()) == output["words"]


@pytest.mark.slow
def test_the_export_is_one_file_that_needs_no_server(page, support, tmp_path):
    page.goto(support.url)
    with page.expect_download() as download:
        page.get_by_text("Export").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    page.goto("about:blank")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    page.keyboard.press("f")
    expect(box(page, support.named["failed"])).to_have_attribute("aria-current", "true")
    expect(box(page, support.named["failed"])).to_have_css("border-radius", "8px")
    page.get_by_text("Whole context, 4 messages").click()
    expect(page.locator(".fold[open] .message")).to_have_count(4)
    expect(page.locator(".lane")).to_have_count(14)
    assert requests == [file.as_uri()]
    assert page.locator("a[href]:not([href^='#'])").count() == 0


@pytest.mark.slow
def test_theme_language_and_time_follow_the_reader(browser, send):
    trace = Trace(start_ns=1_767_225_600 * 10**9)
    trace.root(start=0)
    with opened_page(browser, locale="zh-CN", timezone_id="Asia/Shanghai") as page:
        page.goto(send(trace))
        expect(page.locator(".section-title")).to_have_text(["1输入", "2结构", "3流程", "4输出"])
        expect(page.locator(".stats time")).to_have_text("2026年1月1日 08:00:00")
        page.get_by_label("偏好设置").click()
        page.get_by_label("深色").check()
        page.get_by_label("English").click()
        expect(page.locator(".section-title").first).to_have_text("1Input")
        expect(page.locator("html")).to_have_css("color-scheme", "dark")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("theme", "query", "key"),
    [
        ("light", "select={tool}", ""),
        ("dark", "select={tool}", ""),
        ("light", "view=timeline&q=order", ""),
        ("dark", "select={tool}", "r"),
        ("light", "round=1", "?"),
    ],
)
def test_axe_finds_nothing_serious(browser, support, theme, query, key):
    with opened_page(browser, color_scheme=theme) as page:
        page.goto(f"{support.url}?{query.format(tool=support.named['tool'].id)}")
        if key:
            page.keyboard.press(key)
            expect(page.locator("dialog[open]")).to_be_visible()
        else:
            page.get_by_label("Preferences").click()
        assert serious_findings(page) == []
