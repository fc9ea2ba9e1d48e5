"""A module's instances as JSON Lines, and the pages of a trial."""

import gzip
import json

import pytest
from click.testing import CliRunner
from langchain_core.messages import HumanMessage
from playwright.sync_api import expect

import obagent_otel
from obagent_cli.main import main
from obagent_console.datasets import selection as dataset
from obagent_otel import observe
from tests.support.browser import browser, opened_page, serious_findings  # noqa: F401
from tests.support.spans import Trace
from tests.support.stores import deliver, new_store

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="throw 1">'


@observe.code
def grade(n, history=None):
    if n == 0:
        raise ValueError("zero")
    obagent_otel.annotate(observe.current(), "stars", n - 1, f"rated {n}", source="model")
    return {"n": n}


def exported(key, *options):
    done = CliRunner().invoke(main, ["dataset", key, *options])
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def test_a_line_has_slots_output_and_scores(shop, tmp_path):
    shop.serve(lambda n: grade(n, [HumanMessage("北京\u2028?")]), [2**70])

    [line] = exported(shop.key("grade"))

    said = {"role": "user", "parts": [{"type": "text", "content": "北京\u2028?"}]}
    assert line["slots"] == {"n": 2**70, "history": [said]}
    assert (line["output"], line["ok"], line["flaws"]) == ({"n": 2**70}, True, {})
    assert line["scores"] == {"stars": float(2**70)}
    assert line["annotations"][0]["source"] == "model"
    assert exported(shop.key("grade"), str(tmp_path / "d.jsonl.gz")) == []
    assert json.loads(gzip.decompress((tmp_path / "d.jsonl.gz").read_bytes())) == line


def test_instances_are_chosen_the_newest_first(shop):
    shop.serve(grade, range(5))
    shop.serve(observe.code(lambda n: n, key="grade"), [50])

    def chosen(*options):
        return [line["slots"]["n"] for line in exported(shop.key("grade"), *options)]

    assert chosen() == [50, 4, 3, 2, 1, 0]
    assert chosen("--last", "2", "--since", "1h") == [50, 4]
    assert chosen("--version", "newest") == [50]
    assert chosen("--failures") == [1, 0]
    assert chosen("--score-below", "stars", "2") == [2, 1]
    assert chosen("--contains", "0", "--last", "2") == [50, 0]
    assert chosen("--until", "2020-01-01") == chosen("--environment", "staging") == []
    assert CliRunner().invoke(main, ["dataset", shop.key("absent")]).exit_code == 2


def test_a_long_dataset_comes_in_batches_with_each_instance_once(monkeypatch):
    monkeypatch.setattr(dataset, "_IDS_AT_ONCE", 5)
    monkeypatch.setattr(dataset, "_READ_AT_ONCE", 3)
    trace = Trace()
    root = trace.root("shop.many")
    for n in range(11):
        trace.module("shop.many.step", root, slots={"n": n, "lost": {"obagent.messages": "0"}})
    with new_store() as store:
        deliver(store, trace.decoded())
        batches = list(
            dataset.read_examples(store, dataset.Selection(key="shop.many.step"), None, {})
        )

    assert [len(batch) for batch in batches] == [3, 2, 3, 2, 1]
    assert sorted(line["slots"]["n"] for batch in batches for line in batch) == list(range(11))
    assert batches[0][0]["flaws"] == {"slots": "missing"}


@pytest.fixture
def page(browser, server):  # noqa: F811
    key = {"Authorization": f"Bearer {server.console_key}"}
    with opened_page(browser, extra_http_headers=key) as tab:
        yield tab


def test_the_console_shows_a_trial_and_offers_the_dataset(shop, server, page):
    shop.serve(observe.code(lambda text: 1 / 0, key="read"), [f"{MARKUP} {n}" for n in range(8)])
    key = shop.key("read")

    page.goto(obagent_otel.trial(key, lambda text: text, quiet=True).url)
    expect(page.locator("#verdict-title")).to_have_text("B is better than A on success")
    expect(page.get_by_text(f"{MARKUP} 7")).to_be_visible()
    assert serious_findings(page) == []
    page.get_by_role("link", name="worked", exact=True).first.click()
    page.get_by_role("link", name="trial", exact=True).click()
    expect(page.get_by_text("As recorded")).to_be_visible()

    page.goto(obagent_otel.trial(key, lambda text: text, failures=True, quiet=True).url)
    expect(page.locator("#verdict-title")).to_have_text("No verdict")
    assert page.locator(".findings .badge").count() == 0

    page.goto(f"{server.url}/modules/{key}")
    link = page.get_by_role("link", name="Dataset", exact=True).get_attribute("href")
    answer = server.request("GET", link)
    assert answer.headers["Content-Disposition"] == f'attachment; filename="{key}.jsonl"'
    assert len(answer.data.splitlines()) == 8
