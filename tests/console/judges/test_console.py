import shlex

import pytest

from tests.support.browser import serious_findings
from tests.support.receiver import Receiver
from tests.support.server import Server
from tests.support.waiting import wait_for


def compared(module):
    answer = module.server.get_json(f"/api/compare?key={module.key}&metric=good")
    return answer, next(one for one in answer["findings"] if one["metric"] == "good")


def rubric_judge(module, **more):
    judge = {"name": "good", "rubric": "Pass if it's good.", "model": "openai:gpt-4o-mini"}
    return judge | {"module_key": module.key} | more


def save(module, **more):
    return module.server.request("PUT", "/api/judges", json=rubric_judge(module, **more))


@pytest.mark.slow
def test_ratings_take_away_a_verdict_that_was_the_judges_bias(server, module):
    truth = [1, 0] * 50
    a, b = module.send(["x"] * 100), module.send(["y"] * 100, version="b")
    module.score(a + b, truth + [1] * 100)

    answer, finding = compared(module)
    assert finding["verdict"] == "better" and not finding["judge"]["is_corrected"]
    page = server.request("GET", f"/compare?key={module.key}&metric=good").data.decode()
    assert "The judge is unchecked" in page and "/judge/rate?" in page

    module.rate(a[30:60] + b[30:60], [1] * 60, source="model")
    module.rate(a[:30] + b[:30], truth[:30] * 2)
    answer, finding = compared(module)
    assert finding["verdict"] == "unclear"
    assert finding["judge"]["ratings"] == [30, 30] and finding["judge"]["means"] == [0.5, 1]
    assert finding["b"]["mean"]["value"] == pytest.approx(0.5)
    assert "Its bias is corrected" in answer["report"][-1]

    report = module.report()
    newer, older = (one["agreement"] for one in report["on_versions"])
    assert (newer["agrees"]["value"], older["agrees"]["value"]) == (0.5, 1)
    assert newer["wrongly_passes"]["value"] == 1 and 0.7 < newer["wrongly_passes"]["low"] < 1
    assert {one["inst_id"] for one in report["disagreements"]} == {x["inst_id"] for x in b[1:30:2]}


@pytest.mark.slow
def test_versions_of_a_judge_are_never_mixed(server, module):
    a, b = module.send(["x"] * 20), module.send(["y"] * 20, version="b")
    module.score(a, [1] * 20)
    module.score(b, [0] * 20, source="stricter")
    answer, finding = compared(module)
    assert finding["verdict"] == "unclear" and finding["a"]["instances"] == 0
    assert "2 versions" in answer["warnings"][-1]["message"]

    module.score(b, [1] * 20)
    module.score(a[:2], [0] * 2, source="stricter")
    _answer, finding = compared(module)
    assert finding["judge"]["means"] == [1, 1]
    lines = server.request("GET", f"/api/dataset?key={module.key}").data.decode()
    assert '"good":0.0' in lines.replace(" ", "") and '"good":0.5' not in lines.replace(" ", "")


def test_a_side_that_mostly_has_no_score_gets_no_verdict(module):
    a, b = module.send(["x"] * 12), module.send(["y"] * 25, version="b")
    module.score(a + b, [0] * 12 + [1] * 12 + [None] * 13)
    assert "no score to most" in compared(module)[1]["no_verdict"]
    on_cost = module.server.get_json(f"/api/compare?key={module.key}&metric=cost")["report"]
    [line] = [line for line in on_cost if "no score to most" in line]
    assert line.startswith("  No verdict on good: ")


@pytest.mark.slow
def test_a_live_judge_keeps_its_budget_and_a_monitor_hears_of_its_scores(server, model, module):
    module.send(["fine"] * 30)
    assert save(module, is_on=True, daily_calls=7).status == 200
    module.said(7)
    wait_for(lambda: module.report()["live"]["is_spent"], timeout_s=120)
    assert len(model.asked) == 7
    assert module.report()["live"]["usd"] == pytest.approx(7 * 0.00021)

    save(module, is_on=True, daily_usd=0.002)
    wait_for(lambda: module.report()["live"]["is_spent"], timeout_s=120)
    assert 10 <= module.report()["live"]["calls"] <= 13

    with Receiver() as receiver:
        watch = {"project": module.project, "metric": "good", "notify": [receiver.url]}
        monitor = server.request("POST", "/api/monitors", json=watch).json()
        save(module, is_on=True)
        module.send(["bad"] * 30, version="b")
        assert len(module.said(60)) == len(model.asked) == 60
        notices = f"/api/monitors/notices?monitor_id={monitor['id']}"
        wait_for(lambda: server.get_json(notices)["notices"], timeout_s=120)
        [notice] = server.get_json(notices)["notices"]
        server.request("DELETE", f"/api/monitors/{monitor['id']}")
    assert notice["body"]["type"] == "version.worse" and "unchecked" in notice["body"]["text"]
    assert module.report()["versions"][0]["calls"] == 60
    assert server.get_json(f"/api/runs?module={module.report()['own_key']}")["runs"]
    assert server.request("DELETE", f"/api/judges?key={module.key}&name=good").status == 204
    assert module.report()["live"] is None


@pytest.mark.slow
def test_a_live_judge_pauses_when_every_call_fails(server, model, module):
    module.send(["status 401"] * 60)
    save(module, is_on=True)
    wait_for(lambda: module.report()["live"]["trouble"], timeout_s=120)
    assert {one["score"] for one in module.said(20)} == {None} and len(model.asked) < 25
    page = server.request("GET", f"/judge?key={module.key}&name=good").data.decode()
    assert "20 instances in a row" in page
    server.request("DELETE", f"/api/judges?key={module.key}&name=good")


def test_the_filter_and_the_sample_choose_the_same_instances_each_time(server, module):
    module.send(["x"] * 100, attributes={"deployment.environment.name": "prod"})
    module.send(["y"] * 5)

    def pending(**more):
        wanted = {"module_key": module.key, "name": "good", "structure": {}} | more
        return server.request("POST", "/api/judges/pending", json=wanted).json()["instances"]

    assert [len(pending(**one)) for one in ({}, {"environment": "-"}, {"tag": "t"})] == [105, 5, 0]
    assert pending(sample=0.5) == pending(sample=0.5) and 25 < len(pending(sample=0.5)) < 80


@pytest.mark.parametrize(
    ("more", "status", "why"),
    [
        ({"model": "huggingface:gpt2"}, 422, "PROVIDER:NAME"),
        ({"base_url": "http://127.0.0.1:1"}, 422, "base_url"),
        ({"model": "openai:own-model", "daily_usd": 1}, 422, "No price is known"),
        ({"name": "good (random rating)"}, 422, "kept for people"),
        ({"module_key": "no.such"}, 404, "No module with the key no.such"),
    ],
)
def test_a_judge_that_could_not_work_is_refused(module, more, status, why):
    module.send(["x"])
    answer = save(module, **more)
    assert answer.status == status and why in answer.json()["detail"]


@pytest.mark.slow
def test_without_allow_models_the_server_asks_no_model_and_gives_the_command(model, module):
    with Server(env=model.env) as module.server:
        module.send(["fine"])
        live = save(module, is_on=True, sees=["flow"]).json()
        tried = module.server.request("POST", "/api/judges/try", json=rubric_judge(module))
        assert tried.status == 403 and "--last=10" in tried.json()["detail"]
        page = module.server.request("GET", f"/judge?key={module.key}&name=good")
        assert "obagent judge --name=good" in page.data.decode()
        assert not model.asked
        words = [word for word in shlex.split(live["command"])[1:] if word != "--follow"]
        assert module.server.obagent(*words, "--yes", env=model.env).returncode == 0
        assert module.said(1)[0]["author"] == f"judge:{live['version']}"


@pytest.mark.slow
def test_a_judge_is_made_tried_and_rated_blind_in_a_browser(server, model, module, page):
    module.send(["<b>fine</b>"] * 6)
    module.send(["bad"] * 6, version="b")
    page.goto(f"{server.url}/judge/edit?key={module.key}")
    page.click("[data-starter=grounded]")
    page.fill("[name=model]", "openai:gpt-4o-mini")
    page.click("button[value=try]")
    page.wait_for_selector("#tried tbody tr", timeout=120_000)
    assert page.locator("#tried tbody tr").count() == 10
    assert "It says <b>fine</b>." in page.inner_text("#tried")
    assert not module.said(0) and not serious_findings(page)

    page.check("[name=is_on]")
    page.click("button[value=save]")
    page.wait_for_url("**/judge?*")
    module.said(12)
    page.reload()
    assert not serious_findings(page)
    page.click("text=Rate a random sample")
    seen = set()
    assert not serious_findings(page)
    for rated in range(12):
        page.wait_for_selector(f"text={rated} rated")
        seen.add(page.url)
        assert not any(told in page.content() for told in ("It says", "aaaaaaaa", "bbbbbbbb"))
        page.keyboard.press("1")
    page.wait_for_selector("text=Nothing to rate")
    assert len(seen) == 12
    assert module.report("grounded")["agreement"]["agrees"]["value"] == 0.5
    server.request("DELETE", f"/api/judges?key={module.key}&name=grounded")
