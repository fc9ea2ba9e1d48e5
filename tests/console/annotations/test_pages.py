import pytest
from playwright.sync_api import expect

from tests.console.annotations.helpers import listed, said, saved
from tests.support.browser import browser, opened_page, serious_findings  # noqa: F401

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>\"'</textarea>"


@pytest.fixture
def open_page(browser, server):  # noqa: F811
    key = {"Authorization": f"Bearer {server.console_key}"}
    return lambda **options: opened_page(browser, extra_http_headers=key, **options)


def own(page, span):
    """The annotations that a box itself shows."""
    box = f"#box-{span.id}"
    return page.locator(f"{box} > .card > .card-notes > .annotations, {box} > .node > .annotations")


def test_an_annotation_is_added_edited_and_deleted_on_its_box(server, stored_run, open_page):
    trace = stored_run()
    with open_page() as page:
        page.goto(f"{server.url}/runs/{trace.id}?select={trace.inst.id}")
        page.keyboard.press("a")
        dialog = page.locator("#annotate")
        dialog.get_by_label("Score").fill("0")
        page.keyboard.press("Enter")
        expect(dialog.get_by_role("alert")).to_contain_text("needs a name")
        assert serious_findings(page) == []
        for label in ("Name", "Label or comment", "Author"):
            dialog.get_by_label(label).fill(MARKUP)
        page.keyboard.press("Enter")
        expect(dialog).to_be_hidden()
        expect(own(page, trace.inst).locator(".annotation-body")).to_have_text(MARKUP)
        assert page.locator("#run img").count() == 0
        assert said(server, trace.id, "span_id", "score", "source", "author") == {
            (trace.inst.id, 0, "person", MARKUP)
        }

        page.get_by_label("Edit the annotation").click()
        expect(dialog.get_by_label("Label or comment")).to_have_value(MARKUP)
        expect(dialog.get_by_label("Score")).to_have_value("0")
        dialog.get_by_label("Name").fill("correct")
        dialog.get_by_label("Score").fill("0.25")
        dialog.get_by_label("Made by").select_option("model")
        dialog.get_by_role("button", name="Save").click()
        expect(page.locator(f"#box-{trace.inst.id} > summary .score")).to_have_text("correct 0.25")
        assert said(server, trace.id, "name", "source") == {("correct", "model")}

        for answer, left in (("Keep it", 1), ("Delete", 0)):
            page.get_by_role("button", name="Delete the annotation").click()
            page.get_by_role("button", name=answer, exact=True).click()
            expect(page.locator("#unannotate")).to_be_hidden()
            assert page.locator(".annotation").count() == len(listed(server, trace.id)) == left


def test_what_is_typed_stays_when_the_server_does_not_answer(server, stored_run, open_page):
    trace = stored_run()
    with open_page() as page:
        page.goto(f"{server.url}/runs/{trace.id}")
        page.route("**/api/annotations?*", lambda route: route.abort(), times=1)
        page.keyboard.press("a")
        page.get_by_label("Label or comment").fill("A long thought")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#annotate").get_by_role("alert")).to_contain_text("did not answer")
        page.keyboard.press("Control+Enter")
        expect(own(page, trace.top)).to_contain_text("A long thought")


def test_keys_rate_one_instance_after_another_across_runs(server, stored_run, open_page):
    key = "acme.support.rated"
    third, second, first = (stored_run(key, f"Question {number}") for number in (3, 2, 1))

    def arrives_at(trace, progress):
        expect(page.locator("#rating")).to_have_attribute("data-instance", trace.inst.id)
        expect(page.locator("#rating")).to_contain_text(progress)

    with open_page() as page:
        page.goto(f"{server.url}/modules/{key}")
        page.get_by_role("link", name="Rate", exact=True).click()
        arrives_at(first, "0 of 3 rated")
        expect(page.locator("#board [data-section=output]")).to_be_in_viewport()
        assert serious_findings(page) == []
        page.locator("body").dispatch_event("keydown", {"key": "0", "repeat": True})
        assert page.locator("#rating [aria-busy]").count() == 0, "a held key rated"
        page.keyboard.type("m1 is wrong\n1")
        arrives_at(second, "1 of 3 rated")
        page.keyboard.press("z")
        arrives_at(first, "1 of 3 rated")
        page.keyboard.press("0")
        arrives_at(second, "1 of 3 rated")
        page.keyboard.press("s")
        arrives_at(third, "1 of 3 rated")
        page.keyboard.press("1")
        rest = page.get_by_role("link", name="Rate the 1 that is left")
        expect(rest).to_be_visible()
        assert serious_findings(page) == []
        rest.click()
        arrives_at(second, "2 of 3 rated")
        page.keyboard.type("41")
        expect(page.get_by_role("heading", name="Every instance is rated")).to_be_visible()
    fields = ("span_id", "name", "score", "text", "source")
    assert [said(server, trace.id, *fields) for trace in (first, second, third)] == [
        {(first.inst.id, "correct", 0, "1 is wrong", "person")},
        {(second.inst.id, "correct", 1, "", "person")},
        {(third.inst.id, "correct", 1, "", "person")},
    ]


def test_a_rating_keeps_its_scale_its_reason_and_its_one_author(server, stored_run, open_page):
    key = "acme.support.starred"
    *rest, first = (stored_run(key, f"Question {n}", fingerprint="ab" * 8) for n in range(9))

    def arrives_at(trace):
        expect(page.locator("#rating")).to_have_attribute("data-instance", trace.inst.id)
        expect(page.locator("#rating")).to_contain_text("of 9 rated")

    address = f"{server.url}/rate?key={key}&name=quality&version=abababab"
    with open_page() as page:
        page.goto(address)
        page.get_by_label("Scale").select_option("1-5")
        expect(page.locator("#rating [data-score]")).to_have_count(5)
    with open_page() as page:
        page.goto(address)
        arrives_at(first)
        page.keyboard.type("mToo terse\n2")
        for trace in rest[:0:-1]:
            arrives_at(trace)
            page.keyboard.press("5")
        for trace in rest:
            arrives_at(trace)
            page.keyboard.press("z")
        arrives_at(first)
        page.locator("#rating").get_by_label("Author").fill("ann")
        page.keyboard.type("\n3")
        arrives_at(rest[0])
    assert said(server, first.id, "score", "text", "author") == {(3, "Too terse", "ann")}


def test_the_dialog_warns_before_it_replaces_a_label(server, stored_run, open_page):
    trace = stored_run()
    with open_page() as page:
        page.goto(f"{server.url}/runs/{trace.id}?select={trace.inst.id}")
        dialog = page.locator("#annotate")
        for label in ("wrong team", "too terse"):
            expect(dialog).to_be_hidden()
            page.keyboard.press("a")
            dialog.get_by_label("Name").fill("issue")
            dialog.get_by_label("Label or comment").fill(label)
            dialog.get_by_role("button", name="Save").click()
        expect(dialog.get_by_role("alert")).to_contain_text("already said “wrong team”")
        assert said(server, trace.id, "text") == {("wrong team",)}
        dialog.get_by_role("button", name="Save").click()
        expect(dialog).to_be_hidden()
    assert said(server, trace.id, "text") == {("too terse",)}


def test_the_button_asks_the_model_and_shows_a_refusal(server, models, stored_run, open_page):
    trace = stored_run()
    with open_page(locale="zh-CN", color_scheme="dark") as page:
        page.goto(f"{server.url}/runs/{trace.id}?select={trace.call.id}")
        page.keyboard.press("x")
        models.fail(400)
        page.keyboard.press("Enter")
        expect(page.locator("#explain").get_by_role("alert")).to_contain_text("scripted failure")
        assert serious_findings(page) == []
        models.openai(f"The word **parcel**. {MARKUP}")
        page.get_by_role("button", name="询问模型", exact=True).click()
        expect(page.locator("#explain")).to_be_hidden()
        expect(own(page, trace.call)).to_contain_text("模型自述")
        expect(own(page, trace.call)).to_contain_text("The word parcel. <img")
        assert serious_findings(page) == []
    assert models.requests[-1]["messages"][:2] == [
        {"role": "user", "content": "Where is my parcel?"},
        {"role": "assistant", "content": "shipping"},
    ]


def test_an_open_page_follows_annotations_and_its_export_holds_them(
    server, stored_run, open_page, tmp_path
):
    trace = stored_run()
    with open_page() as page:
        page.goto(f"{server.url}/runs/{trace.id}")
        on_call = {"run_id": trace.id, "node_id": trace.call.id}
        saved(server, *(on_call | {"text": f"Remark {number}."} for number in range(15)))
        expect(page.locator(".annotation")).to_have_count(10)
        page.keyboard.press("n")
        expect(page.locator(f"#box-{trace.call.id}")).to_have_attribute("aria-current", "true")

        file = tmp_path / "run.html"
        file.write_bytes(server.request("GET", f"/runs/{trace.id}/export").data)
        page.goto(file.as_uri())
        expect(own(page, trace.call).locator(".annotation")).to_have_count(15)
        expect(own(page, trace.call).locator(".annotation").first).to_have_css("display", "grid")
        assert page.locator("[data-annotation], [data-action=explain]").count() == 0
