"""Score definitions, and how annotations add up to a score."""

import pytest
from playwright.sync_api import expect

from tests.console.modules.traffic import Runs, compared, findings
from tests.support.browser import browser, opened_page, page, serious_findings  # noqa: F401


def define(server, name, **fields):
    return server.request("PUT", "/api/scores", json={"name": name, **fields})


def scored(server, key, name, before, after, *, runs=8, agent="shop.support"):
    """Each of the two is a score, a text, or the fields of an annotation for each run."""
    traffic = Runs()
    for prompt, said in (("One.", before), ("Two.", after)):
        for _ in range(runs):
            trace, module = traffic.add(key, prompt, True, agent=agent)
            fields = {"text" if isinstance(said, str) else "score": said}
            traffic.spans.append(trace.annotation(module, f"x{trace.id}", name=name, **fields))
    traffic.send(server)


def test_a_definition_says_which_way_is_better_in_its_project(server):
    scored(server, "shop.slips", "slips", 3.5, 0.5)
    assert compared(server, key="shop.slips", metric="slips")["verdict"] == "worse"
    define(server, "slips", project="another", lower_is_better=True)
    assert compared(server, key="shop.slips", metric="slips")["verdict"] == "worse"
    define(server, "slips", lower_is_better=True)
    assert findings(compared(server, key="shop.slips"))["slips"]["verdict"] == "better"
    define(server, "slips", project="shop")
    assert compared(server, key="shop.slips", metric="slips")["verdict"] == "worse"


def test_labels_count_as_their_numbers(server):
    scored(server, "shop.mood", "mood", "Rude", " warm")
    assert "mood" not in findings(compared(server, key="shop.mood"))
    assert define(server, "mood", labels="rude, flat, Warm").json()["labels"] == {
        "rude": 0,
        "flat": 1,
        "Warm": 2,
    }
    mood = findings(compared(server, key="shop.mood"))["mood"]
    assert (mood["verdict"], mood["difference"]["value"]) == ("better", 2)


def test_scores_off_the_scale_are_left_out_and_counted_and_new_ones_refused(server):
    scored(server, "shop.stars", "stars", 0, 4)
    define(server, "stars", minimum=1, maximum=5)
    found = compared(server, key="shop.stars", metric="stars")
    assert (found["verdict"], findings(found)["stars"]["a"]["mean"]) == ("unclear", None)
    assert found["warnings"][0]["message"].startswith("8 scores of stars are off")
    new = {"run_id": found["a"]["version"]["last_run_id"], "name": "stars", "score": 7}
    refusal = server.request("POST", "/api/annotations", json={"annotations": [new]})
    assert (refusal.status, "stars is defined as 1 to 5" in refusal.json()["detail"]) == (422, True)


def test_an_authors_score_of_an_instance_stands_for_those_of_its_calls(server):
    runs = Runs()
    runs.add("shop.twice", "One.", True)
    trace, module = runs.add("shop.twice", "Two.", True)
    call = trace.spans[-1]
    for target, author, score in ((call, "me", 1), (module, "me", 5), (call, "you", 2)):
        said = {"name": "fit", "score": score, "author": author, "source": "person"}
        runs.spans.append(trace.annotation(target, f"{author}{score}", **said))
    runs.send(server)
    assert findings(compared(server, key="shop.twice"))["fit"]["b"]["mean"]["value"] == 3.5


def test_a_modules_page_has_every_score_with_its_digits_and_every_version(server):
    runs = Runs()
    for n in range(27):
        trace, module = runs.add(
            "shop.long", f"Take {n}.", True, declared=False, variant=f"v{n:02}"
        )
    for n in range(5):
        runs.spans.append(trace.annotation(module, f"s{n}", name=f"name{n}", score=1240 + n))
    runs.send(server)
    first, rest = (server.request("GET", f"/modules/shop.long?older={n}").data for n in (0, 25))
    assert [first.count(f">1,24{n}<".encode()) for n in range(5)] == [2] * 5
    changed = b'class="badge accent">System prompt'
    assert (first.count(changed), rest.count(changed)) == (25, 1)
    assert server.request("GET", "/compare?key=shop.long").data.count(b'<option value="v') == 54


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"minimum": 5, "maximum": 1}, "less than the highest"),
        ({"minimum": 0, "labels": "a, b"}, "not both"),
        ({"labels": "a, a"}, "different labels"),
        ({"labels": "a=1, b"}, "different labels"),
        ({"labels": "a=0, b=inf"}, "finite"),
        ({"labels": "good, Good"}, "only in case"),
        ({"labels": "one"}, "2 to 20"),
        ({"project": "a\0b"}, "on one line"),
    ],
)
def test_a_definition_that_cannot_stand_is_refused(server, fields, cause):
    refusal = define(server, "odd", **fields)
    assert (refusal.status, cause in refusal.json()["detail"]) == (422, True)


@pytest.mark.slow
def test_rating_opens_on_an_unused_defined_score_and_offers_the_others(server, page):  # noqa: F811
    runs = Runs()
    runs.add("rated.bot.route", "One.", True, agent="rated.bot", score=("a_by_code", 1))
    runs.send(server)
    # In name order, so that they come before what other tests define for every project.
    for name in ("a_by_code", "a_quality", "a_tone"):
        define(server, name, project="rated", minimum=1, maximum=5)
    page.goto(f"{server.url}/rate?key=rated.bot.route")
    expect(page.get_by_label("What is rated")).to_have_value("a_quality")
    expect(page.locator("#rating [data-score]")).to_have_count(5)
    page.get_by_label("Other scores").select_option("a_tone")
    expect(page.get_by_label("What is rated")).to_have_value("a_tone")


@pytest.mark.slow
def test_the_command_defines_lists_and_deletes(server):
    line = "depth: 1 to 10; lower is better, in shop\n"
    flags = ["--min", 1, "--max", 10, "--lower-is-better", "--project", "shop"]
    assert server.obagent("scores", "define", "depth", *flags).stdout == line
    assert line in server.obagent("scores", "list").stdout
    deletions = [server.obagent("scores", "delete", "depth", *flags[-2:]) for _ in range(2)]
    assert [done.returncode for done in deletions] == [0, 2]


@pytest.mark.slow
def test_a_reader_turns_a_score_around_on_the_page(server, page):  # noqa: F811
    scored(server, "shop.lies", "hallucinations", 3.5, 0.5)
    page.goto(f"{server.url}/compare?key=shop.lies")
    page.get_by_role("link", name="hallucinations", exact=True).click()
    expect(page.locator("#verdict-title")).to_have_text("B is worse than A on hallucinations")
    page.get_by_role("button", name="Define this score").click()
    page.get_by_label("Which way is better").select_option("lower")
    assert serious_findings(page) == []
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#verdict-title")).to_have_text("B is better than A on hallucinations")

    page.locator("select[name=a]").select_option(index=1)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".notice")).to_have_text("A and B are the same version.")
    expect(page.locator(".choosing select")).to_have_count(2)
    page.goto(f"{server.url}/scores")
    expect(page.locator("tr", has_text="hallucinations")).to_contain_text("Lower is better.")
    assert serious_findings(page) == []
