"""Try a change: a trial started from a page, with a real client and a scripted provider."""

import json
import re
import shlex
import threading
from html import unescape
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import obagent_otel
from obagent_cli.main import main
from obagent_otel import config, observe
from tests.support.browser import browser, page, serious_findings  # noqa: F401
from tests.support.model_server import ModelServer
from tests.support.production import Production, use
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

OLD, NEW = "Route it.", "Route it.\nIt's $(billing)."


def will_answer(models, times, before=lambda: None):
    def answer(request):
        before()
        text = "billing" if "billing" in request["messages"][0]["content"] else "support"
        if request["model"] == "judge":
            verdict = "pass" if "billing" in request["messages"][-1]["content"] else "fail"
            text = json.dumps({"reason": "That is the team.", "verdict": verdict})
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        return {"id": "c", "model": "gpt-4o", "choices": [choice | {"finish_reason": "stop"}]}

    for _ in range(times):
        models.answer(answer)


def serve(shop, models, count):
    @observe.llm(system_prompt=OLD, model=models.openai_model(use_responses_api=False))
    def route(ticket):
        return observe.call()

    will_answer(models, count)
    shop.serve(route, [f"refund {n}" for n in range(count)])
    models.requests.clear()
    return shop.key("route")


def post(server, path, **fields):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = server.request("POST", path, body=urlencode(fields), headers=headers)
    return answer.headers.get("Location") or unescape(answer.data.decode())


def started(server, key, **fields):
    fields = {"prompt": NEW, "inputs": "recent"} | fields
    [agreed] = re.findall(
        r'name="agreed" value="([^"]+)"', post(server, f"/try?key={key}", **fields)
    )
    return post(server, f"/try?key={key}", agreed=agreed, **fields)


@pytest.fixture(scope="module")
def models():
    with ModelServer() as running:
        yield running


@pytest.fixture(scope="module")
def allowing(models):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", models.url)
        patch.setenv("OPENAI_API_KEY", "the-servers")
        with Server("--allow-models") as running:
            yield running


@pytest.fixture
def own_shop(allowing):
    use(allowing)
    yield Production(allowing)
    obagent_otel.flush(60)
    config._reset()


def test_a_prompt_is_edited_counted_run_and_judged(own_shop, allowing, models, page):  # noqa: F811
    key = serve(own_shop, models, 10)
    allowing.request("POST", "/api/datasets/add", json={"name": "refunds", "choice": {"key": key}})
    lines = allowing.request("GET", "/api/datasets/export?name=refunds").data
    corrected = lines.replace(b'"slots":{', b'"expected":"billing","slots":{')
    assert (
        allowing.request("POST", "/api/datasets/import?name=refunds", body=corrected).status == 200
    )

    page.goto(f"{allowing.url}/modules/{key}")
    page.get_by_role("link", name="Try a change").click()
    expect(page.get_by_label("System prompt")).to_have_value(OLD)
    page.get_by_label("System prompt").fill(NEW)
    page.get_by_label("temperature").fill("0.25")
    page.get_by_label("Inputs").select_option("dataset:refunds")
    page.get_by_role("button", name="Count the calls").click()
    expect(page.locator("#plan-title")).to_contain_text("20 model calls")
    assert (serious_findings(page), models.requests) == ([], [])
    will_answer(models, 20)
    page.get_by_role("button", name="Run the trial").click()

    expect(page.locator("#verdict-title")).to_have_text("B is better than A on exact")
    sent = {(one["messages"][0]["content"], one.get("temperature")) for one in models.requests}
    assert (len(models.requests), sent) == (20, {(OLD, None), (NEW, 0.25)})
    page.get_by_role("link", name="Examples").click()
    page.get_by_role("link", name="Edit the change").click()
    expect(page.get_by_label("System prompt")).to_have_value(NEW)


def test_a_saved_judge_gives_a_verdict_on_recent_inputs_and_is_counted(own_shop, allowing, models):
    key = serve(own_shop, models, 10)
    judge = {
        "module_key": key,
        "name": "right",
        "rubric": "Pass if right.",
        "model": "openai:judge",
    }
    assert allowing.request("PUT", "/api/judges", json=judge).status == 200
    counted = post(allowing, f"/try?key={key}", prompt=NEW, inputs="recent", scorer="judge:right")
    assert "40 model calls" in counted and "--judge right" in counted
    will_answer(models, 40)

    progress = started(allowing, key, scorer="judge:right")

    wait_for(lambda: allowing.request("GET", progress).status == 303, timeout_s=120)
    found = allowing.get_json(f"/api{allowing.request('GET', progress).headers['Location']}")
    assert (found["metric"], found["verdict"], len(models.requests)) == ("right", "better", 40)


def test_nothing_is_spent_on_what_was_not_counted_or_is_not_safe(own_shop, allowing, models):
    key = serve(own_shop, models, 2)
    path, fields = f"/try?key={key}", {"prompt": NEW, "inputs": "recent"}
    [agreed] = re.findall(r'name="agreed" value="([^"]+)"', post(allowing, path, **fields))

    assert "20 model calls" in post(allowing, path, agreed=agreed, repeats=5, **fields)
    assert "Name the model as" in post(allowing, path, model="huggingface:any/model", **fields)
    assert "must be a number" in post(allowing, path, temperature="0,5", **fields)
    assert "Change the prompt" in post(allowing, path, prompt=OLD, inputs="recent")
    assert "No instance fits" in post(allowing, path, prompt=NEW, inputs="failures")
    assert models.requests == []


def test_a_trial_goes_on_after_a_stop_and_a_restart_and_repeats_no_stored_call(
    own_shop, allowing, models
):
    key, gate = serve(own_shop, models, 10), threading.Semaphore(0)
    will_answer(models, 24, lambda: gate.acquire(timeout=120))
    progress = started(allowing, key)

    def shown():
        return allowing.request("GET", progress)

    def wait_until_stored(count):
        wait_for(lambda: f"{count} of 20 calls" in shown().data.decode(), timeout_s=120)

    gate.release(2)
    wait_until_stored(2)
    post(allowing, progress, stop=1)
    assert "Stopped" in shown().data.decode()
    gate.release(4)
    wait_until_stored(6)
    post(allowing, progress)
    wait_for(lambda: len(models.requests) > 6, timeout_s=120)
    # Up to four are under way, and lost.
    allowing.stop()
    gate.release(18)
    allowing.start()

    wait_for(lambda: shown().status == 303, timeout_s=120)
    assert shown().headers["Location"].startswith("/trial/examples")
    assert 20 < len(models.requests) <= 24


def test_a_side_that_only_fails_stops_the_trial(own_shop, allowing, models):
    key = serve(own_shop, models, 2)
    for _ in range(4):
        models.fail(401)

    progress = started(allowing, key)

    wait_for(
        lambda: b"Every call of one side failed" in allowing.request("GET", progress).data,
        timeout_s=120,
    )


def test_a_server_that_may_not_call_models_gives_a_command_that_works(
    shop, server, models, monkeypatch
):
    key = serve(shop, models, 2)
    monkeypatch.setenv("OPENAI_BASE_URL", models.url)
    monkeypatch.setenv("OPENAI_API_KEY", "mine")

    html = post(server, f"/try?key={key}", prompt=NEW, inputs="recent", max_tokens="40", agreed="")

    assert "At most 4 model calls" in html and "Run the trial" not in html and not models.requests
    [command] = re.findall(r'(?s)id="command"[^>]*>(.*?)</pre>', html)
    will_answer(models, 4)
    assert CliRunner().invoke(main, [*shlex.split(command)[1:], "--yes"]).exit_code == 0
    sent = {
        (one["messages"][0]["content"], one.get("max_completion_tokens")) for one in models.requests
    }
    assert sent == {(OLD, None), (NEW, 40)}
