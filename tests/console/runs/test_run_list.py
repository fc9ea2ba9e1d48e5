"""Filters, search, paging and figures, on a store of their own and behind a path prefix."""

import html
import json
import re
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from obagent_console.rendering.charts import Buckets
from obagent_console.run_list import queries as run_list
from obagent_console.run_list.history import read_history
from obagent_console.run_list.run_filter import RunFilter
from tests.console.runs.bare_console import PREFIX, bare_console
from tests.support.spans import Trace, decoded, message
from tests.support.stores import deliver, new_store

HOUR_NS = 3600 * 10**9
ODD = "it's \\ {x:String} 100%"


def add(traces, name, key="shop.support", attributes=None, hours_ago=0.5, **more):
    trace = Trace(start_ns=time.time_ns() - round(hours_ago * HOUR_NS))
    traces.append(trace)
    return trace, trace.root(key, attributes, objective=name, **{"start": 0, "end": 1} | more)


@pytest.fixture(scope="module")
def store():
    traces = []
    deployed = {"deployment.environment.name": "prod", "service.version": "2.0", "user.id": ODD}
    trace, root = add(traces, "deployed", attributes=deployed | {"session.id": "a/b"}, end=3)
    triage = trace.module("shop.support.triage", root, fingerprint="abc123", task_id="t-1")
    trace.llm(triage, input_tokens=10**6, output_tokens=0, messages=[message("user", "北京下雨")])
    trace.alert(triage, "warning", "Careful")
    trace, root = add(traces, "broken", hours_ago=30, error="Überlauf im Puffer", end=2)
    triage = trace.module(
        "shop.support.triage", root, fingerprint="def456", output='{"a":"\\u5317\\u4eac"}'
    )
    trace.llm(triage, model="house-model", input_tokens=5, output_tokens=5)
    trace.alert(triage, "fatal", "Stop")
    trace, root = add(traces, "halted", "shop.billing", hours_ago=50, status="halted")
    trace.tool("read", root, {"path": 'C:\\tmp\\"a"'}, json.dumps({"city": "北京"}))
    said = json.dumps(["ZÜRICH", "Привет Мир", "The role of a user in a city", "<b>😀/"])
    trace.module("shop.billing.say", root, output=said.replace("<", "\\u003C"))
    add(traces, "trial", trial_id="try-1", hours_ago=0.2)
    same_moment = time.time_ns() - 100 * HOUR_NS
    for number in range(12):
        traces.append(Trace(start_ns=same_moment + number // 4))
        traces[-1].root("bulk.job", objective=f"job {number} {'needle' * (number % 5 == 0)}")
    with new_store() as filled:
        deliver(filled, decoded([span for trace in traces for span in trace.spans]))
        yield filled


@pytest.fixture(scope="module")
def client(store, tmp_path_factory):
    return bare_console(store, tmp_path_factory.mktemp("metadata"))


def listed(client, **query):
    answer = client.get(f"{PREFIX}/api/runs", params=query)
    assert answer.status_code == 200, answer.text
    return answer.json()


def names(page):
    return [run["objective"] for run in page["runs"]]


def walked(client, cursor_name, parameter, **query):
    """Every page in one direction."""
    pages = [listed(client, **query)]
    while pages[-1][cursor_name]:
        pages.append(listed(client, **query | {parameter: pages[-1][cursor_name]}))
    return pages


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["deployed", "broken", "halted"]),
        ({"agent": "billing", "status": "", "limit": ""}, ["halted"]),
        ({"status": "failed"}, ["broken"]),
        ({"status": "failed,halted"}, ["broken", "halted"]),
        ({"environment": "prod"}, ["deployed"]),
        ({"release": "2.0"}, ["deployed"]),
        ({"user": ODD}, ["deployed"]),
        ({"session": "a/b"}, ["deployed"]),
        ({"module": "shop.support.triage"}, ["deployed", "broken"]),
        ({"module": "shop.support.triage", "version": "def"}, ["broken"]),
        ({"module": "shop.support", "version": "def"}, []),
        ({"task": "t-1"}, ["deployed"]),
        ({"alerts": "info"}, ["deployed", "broken"]),
        ({"alerts": "critical"}, ["broken"]),
        ({"since": "24h"}, ["deployed"]),
        ({"since": "2d", "until": "1d"}, ["broken"]),
        (
            {"since": "0001-01-01", "until": "9999-12-31T23:00:00-08:00"},
            ["deployed", "broken", "halted"],
        ),
        ({"trials": "include", "since": "1h"}, ["trial", "deployed"]),
        ({"trials": "only"}, ["trial"]),
        ({"trial": "try-1"}, ["trial"]),
        ({"q": "北京"}, ["deployed", "broken", "halted"]),
        ({"q": "北京", "status": "failed"}, ["broken"]),
        ({"q": "京北"}, []),
        ({"q": " DEPLOYED "}, ["deployed"]),
        ({"q": "überlauf"}, ["broken"]),
        ({"q": 'C:\\tmp\\"a"'}, ["halted"]),
        ({"q": "%"}, []),
        ({"q": ODD}, ["deployed"]),
        ({"q": "t-1"}, ["deployed"]),
        *(({"q": around}, []) for around in ("content", "parts", "text", "objective", "value")),
        ({"q": "role"}, ["halted"]),
        ({"q": "user"}, ["halted"]),
        ({"q": "city"}, ["halted"]),
        ({"q": "path"}, []),
        ({"q": '"path":'}, ["halted"]),
        ({"q": "zürich"}, ["halted"]),
        ({"q": "ПРИвет мир"}, ["halted"]),
        ({"q": "<b>😀/"}, ["halted"]),
    ],
)
def test_each_filter_selects_its_runs(client, query, expected):
    assert names(listed(client, project="shop", **query)) == expected


def test_a_match_comes_with_its_text_as_it_was_typed(client):
    excerpts = listed(client, q="北京")["excerpts"].values()
    assert [excerpt["match"] for excerpt in excerpts] == ["北京"] * 3
    [excerpt] = listed(client, q="京下")["excerpts"].values()
    assert (excerpt["before"], excerpt["after"]) == ("北", "雨")
    [excerpt] = listed(client, q="überlauf")["excerpts"].values()
    assert (excerpt["match"], excerpt["after"].strip()) == ("Überlauf", "im Puffer")


def test_the_beginning_of_an_id_finds_its_run(client):
    [run] = listed(client, status="halted")["runs"]
    assert names(listed(client, q=run["run_id"][:8].upper())) == ["halted"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("since", "yesterday"),
        ("status", "fine"),
        ("before", "x"),
        ("after", f"{'9' * 19}-a"),
        ("q", "x" * 201),
    ],
)
def test_a_bad_filter_is_refused_by_name(client, name, value):
    answer = client.get(f"{PREFIX}/api/runs", params={name: value})
    assert answer.status_code == 422 and answer.json()["detail"].startswith(f"{name}: ")


def test_paging_gives_each_run_once_in_both_directions_though_times_are_equal(client):
    everything = names(listed(client, project="bulk"))
    forth = walked(client, "older", "before", project="bulk", limit=5)
    assert [len(page["runs"]) for page in forth] == [5, 5, 2]
    assert [name for page in forth for name in names(page)] == everything
    back = walked(client, "newer", "after", project="bulk", limit=5, after=forth[-1]["newer"])
    assert list(map(names, back)) == [names(forth[1]), names(forth[0])]


def test_a_run_that_arrives_does_not_shift_the_next_page(store, client):
    traces = []
    for hours_ago in (203, 202, 201):
        add(traces, f"{hours_ago}", "late.job", hours_ago=hours_ago)
    deliver(store, decoded(traces[0].spans + traces[1].spans))
    first = listed(client, project="late", limit=1)
    deliver(store, traces[2].decoded())
    assert names(first) + names(listed(client, project="late", before=first["older"])) == [
        "202",
        "203",
    ]


@pytest.mark.slow
def test_a_search_that_runs_out_of_time_says_so_and_goes_on_without_a_gap(client, monkeypatch):
    whole = listed(client, project="bulk", q="needle")
    assert len(whole["runs"]) == 3 and whole["searched_to"] is None
    monkeypatch.setattr(run_list, "FIRST_SEARCHED_RUNS", 5)
    monkeypatch.setattr(run_list, "SEARCH_BUDGET_S", 600)
    assert names(listed(client, project="bulk", q="needle")) == names(whole)
    monkeypatch.setattr(run_list, "SEARCH_BUDGET_S", 0)
    pages = walked(client, "older", "before", project="bulk", q="needle")
    assert [page["searched_to"] is not None for page in pages] == [True, True, False]
    assert [name for page in pages for name in names(page)] == names(whole)
    assert "Search further" in client.get(f"{PREFIX}/?project=bulk&q=nowhere").text


def test_the_figures_add_up_and_say_what_the_cost_lacks(store, client):
    history = read_history(store, RunFilter(project="shop"))
    total = history.total
    assert (total.runs, total.failures, total.median_ms, total.p95_ms) == (3, 2, 2000, 3000)
    assert (total.cost_usd, total.unpriced_calls) == (pytest.approx(0.15), 1)
    assert [bucket.failures for bucket in history.by_bucket if bucket.runs] == [1, 1, 0]
    assert "≥ $0.1500" in client.get(f"{PREFIX}/run-charts?project=shop").text
    assert ">unknown<" in client.get(f"{PREFIX}/run-charts?status=failed").text


def test_the_charts_count_what_an_unfinished_run_has_spent():
    trace = Trace()
    trace.llm(trace.root(), input_tokens=10**6, output_tokens=0)
    with new_store() as store:
        deliver(store, decoded(trace.spans[1:]))
        assert read_history(store, RunFilter()).total.cost_usd == pytest.approx(0.15)


def test_day_bars_begin_at_local_midnight_also_when_the_clocks_change(client):
    zone = ZoneInfo("America/Los_Angeles")
    since, until = datetime(2026, 2, 20, 5, tzinfo=UTC), datetime(2026, 3, 25, tzinfo=UTC)
    buckets = Buckets.covering(since, until, zone=zone.key)
    edges = [buckets.edge(index).astimezone(zone) for index in range(buckets.size + 1)]
    assert {edge.hour for edge in edges} == {0}
    assert edges[0] <= since < edges[1] and edges[-2] <= until < edges[-1]
    for name, midnight in (("Asia/Kolkata", "18:30"), ("../nowhere", "00:00"), ("", "00:00")):
        charts = client.get(f"{PREFIX}/run-charts", params={"since": "30d", "zone": name}).text
        assert set(re.findall(r'data-since="[^T]*T(\d\d:\d\d)', charts)) == {midnight}


def test_a_bar_leads_to_the_runs_that_it_counts(client):
    charts = client.get(f"{PREFIX}/run-charts?project=shop").text
    links = re.findall(r'href="[^"?]*\?([^"]*)"[^>]*data-reading="Runs 1"', charts)
    found = [client.get(f"{PREFIX}/api/runs?{html.unescape(link)}").json() for link in links]
    assert list(map(names, found)) == [["halted"], ["broken"], ["deployed"]]


@pytest.mark.slow
def test_every_address_on_these_pages_lies_under_the_prefix(client):
    a, b, *_ = (run["run_id"] for run in listed(client)["runs"])
    pages = ["/", "/run-charts", "/alerts", "/sessions", "/sessions/a%2Fb"]
    for path in [*pages, f"/side-by-side?a={a}", f"/side-by-side?a={a}&b={b}"]:
        answer = client.get(PREFIX + path)
        written = re.findall(r' (?:href|src|action|data-source)="([^"#][^"]*)"', answer.text)
        assert answer.status_code == 200 and written
        assert [address for address in written if not address.startswith(f"{PREFIX}/")] == []


def test_a_run_dated_next_year_is_marked_and_does_not_stay_on_top(server):
    ahead, later = Trace(start_ns=time.time_ns() + 365 * 86_400 * 10**9), Trace(start_ns=0)
    ahead.root("clocks.agent")
    server.send(ahead.request())
    later.start_ns = time.time_ns()
    later.root("clocks.agent")
    server.send(later.request())
    listed = server.get_json("/api/runs?project=clocks")["runs"]
    assert [run["run_id"] for run in listed] == [later.id, ahead.id]
    assert server.request("GET", "/?project=clocks").data.decode().count("future date") == 1
    assert "clock is wrong" in server.request("GET", f"/runs/{ahead.id}").data.decode()
