import json
import re

import pytest

from tests.console.runs.samples import numbered, planning_run, support_run
from tests.support.spans import Trace, message
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def support(send):
    trace = support_run()
    send(trace)
    return trace


@pytest.fixture(scope="module")
def planning(send):
    trace = planning_run()
    send(trace)
    return trace


@pytest.mark.slow
def test_flat_has_definitions_instances_and_nodes(server, support):
    flat = server.get_json(f"/api/runs/{support.id}/flat")
    root = flat["run"]["root_inst_id"]
    calls = [(n["seq"], n["name"]) for n in flat["flow_nodes"] if n["inst_id"] == root]
    assert calls == [(0, "Route"), (1, "Answer"), (2, "Tidy"), *[(3, "Judge")] * 3]
    judges = [row for row in flat["definitions"] if row["module_key"] == "acme.support.judge"]
    assert [row["structure"] for row in judges] == [{"system_prompt": "Rate the reply."}]
    assert len(flat["instances"]) == 7
    assert [row["source"] for row in flat["alerts"]] == ["watchdog"]
    assert [row["name"] for row in flat["context_spans"]] == ["GET /orders"]
    assert (flat["run"]["input_tokens"], flat["run"]["unpriced_calls"]) == (1100, 1)
    assert flat["rounds"] == {"anchor": "", "rounds": [], "near_matches": []}


def test_a_long_loop_has_each_message_once_in_flat_and_in_the_export(server, send):
    trace = Trace()
    root = trace.root()
    for turn in range(60):
        asked = {str(2 * turn): message("user", f"question {turn}.")}
        trace.llm(root, numbered("s", f"0-{2 * turn}", asked, str(2 * turn + 1)), reply="Yes.")
    send(trace)
    assert server.request("GET", f"/api/runs/{trace.id}/flat").data.count(b"question 1.") == 1
    # A few times each, for the views and their copy buttons, and no more for one in every context.
    exported = server.request("GET", f"/runs/{trace.id}/export").data
    assert exported.count(b"question 1.") == exported.count(b"question 58.") < 10


def test_flat_keeps_every_digit_in_strict_json(server, send):
    trace = Trace()
    trace.root(output="[9007199254740993, 18446744073709551615, Infinity, NaN]")
    send(trace)
    text = server.request("GET", f"/api/runs/{trace.id}/flat").data
    [root] = json.loads(text, parse_constant=pytest.fail)["instances"]
    assert root["output"] == [2**53 + 1, 2**64 - 1, "Infinity", "NaN"]


def test_a_round_has_its_own_modules_and_the_frames_around_them(server, planning):
    flat = server.get_json(f"/api/runs/{planning.id}/flat?round=2")
    titles = {row["inst_id"]: row["title"] + row["branch_key"] for row in flat["instances"]}
    assert sorted(titles.values()) == ["check2a", "check2b", "loop", "plan", "planner"]
    assert sorted(titles[inst_id] for inst_id in flat["frames"]) == ["loop", "planner"]
    assert [n["input_tokens"] for n in flat["flow_nodes"] if n["type"] == "llm"] == [2]
    assert [found["number"] for found in flat["rounds"]["rounds"]] == [1, 2, 3]


def test_a_round_that_is_not_there_is_refused_with_the_reason(server, send, planning, support):
    misspelt = planning_run(anchor="Plann")
    send(misspelt)
    for trace, number, reason in [
        (planning, 4, "This run has 3 rounds."),
        (planning, 0, "This run has 3 rounds."),
        (support, 1, "This run declares no round anchor."),
        (misspelt, 1, "The round anchor “Plann” never ran. Did you mean loop.plan?"),
    ]:
        answer = server.request("GET", f"/api/runs/{trace.id}/flat?round={number}")
        assert (answer.status, answer.json()["detail"]) == (
            404,
            f"There is no round {number}. {reason}",
        )


def test_a_run_is_found_by_the_start_of_its_id_in_either_case(server, support):
    assert (
        server.get_json(f"/api/runs/{support.id[:8].upper()}/flat")["run"]["run_id"] == support.id
    )


@pytest.mark.parametrize("key", ["a/b?c#d %2F 模块", "..", "two\nlines"])
def test_a_card_links_to_its_module_whatever_the_key(server, send, key):
    trace = Trace()
    trace.module(key, trace.root(), title="Oddly keyed")
    page = server.request("GET", send(trace)).data.decode()
    link = re.findall(r'class="truncate mono" href="([^"]*)"', page)[-1]
    wait_for(lambda: b"Oddly keyed" in server.request("GET", link).data)


def test_the_revision_moves_with_the_run_and_not_with_a_repeat(server, send):
    trace = Trace()
    root = trace.root()
    send(trace)
    path = f"/api/runs/{trace.id}/revision"
    first = server.get_json(path)
    send(trace)
    assert server.get_json(path) == first
    trace.tool("late", root)
    send(trace)
    assert server.get_json(path) != first


def test_the_raw_span_of_running_work_is_its_latest_marker(server):
    trace = Trace()
    root = trace.root()
    trace.marker(root, revision=1, start=1)
    trace.marker(root, revision=2, start=2)
    trace.spans.remove(root)
    server.send(trace.request())
    span = server.get_json(f"/api/runs/{trace.id}/spans/{root.id}")
    assert (span["is_marker"], span["attributes"]["obagent.pending.revision"]) == (True, 2)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/runs/" + "0" * 32, 404),
        ("/runs/%27%22%3E%3Cb%3E", 404),
        ("/runs/{id}/spans/none", 404),
        ("/runs/{id}?round=x", 422),
        ("/runs/{id}?view=pie", 422),
    ],
)
def test_an_error_is_a_page_for_a_browser_and_json_for_a_program(server, support, path, status):
    path = path.format(id=support.id)
    html = server.request("GET", path, headers={"Accept": "text/html"})
    assert (html.status, b"Back to the runs" in html.data, b"<b>" in html.data) == (
        status,
        True,
        False,
    )
    assert "default-src 'none'" in html.headers["Content-Security-Policy"]
    as_json = server.request("GET", path)
    assert (as_json.status, list(as_json.json())) == (status, ["detail"])
