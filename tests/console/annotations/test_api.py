import os
import time

import pytest

from tests.console.annotations.helpers import listed, post, run_itself, said, saved
from tests.support.spans import Trace
from tests.support.waiting import wait_for


def path_of(trace, annotation):
    return f"/api/runs/{trace.id}/annotations/{annotation['annotation_id']}"


def test_a_run_an_instance_and_a_node_are_annotated_for_their_modules(server, stored_run):
    trace = stored_run(fingerprint="v1")
    saved(
        server,
        {"run_id": trace.id, "text": "A comment", "source": "person", "author": "support"},
        {"run_id": trace.id.upper(), "inst_id": trace.inst.id, "name": "correct", "score": True},
        {"run_id": trace.id, "node_id": trace.call.id, "name": "tone", "text": "curt"},
    )
    rows = server.sql(
        "SELECT inst_id, node_id, module_key, fingerprint, name, score, text, source, author "
        f"FROM oa_annotation WHERE run_id = '{trace.id}' ORDER BY name"
    )
    triage = "acme.support.triage"
    assert [tuple(row.values()) for row in rows] == [
        (trace.top.id, "", "acme.support", "", "", None, "A comment", "person", "support"),
        (trace.inst.id, "", triage, "v1", "correct", 1, "", "code", ""),
        (trace.inst.id, trace.call.id, triage, "v1", "tone", None, "curt", "code", ""),
    ]


def test_saying_it_again_replaces_a_score_and_other_authors_and_comments_add_up(server, stored_run):
    trace = stored_run()
    score = {"run_id": trace.id, "name": "correct", "score": 1}
    comment = {"run_id": trace.id, "text": "first"}
    first = saved(server, score, comment)
    second = saved(
        server,
        score | {"score": 0, "inst_id": trace.top.id},
        comment,
        comment | {"text": "second"},
        score | {"author": "other"},
    )
    assert [each["outcome"] for each in second] == ["changed", "unchanged", "created", "created"]
    assert second[0]["annotation_id"] == first[0]["annotation_id"]
    assert said(server, trace.id, "score", "text", "author") == {
        (0, "", ""),
        (1, "", "other"),
        (None, "first", ""),
        (None, "second", ""),
    }


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        (lambda t: {"run_id": "f" * 32}, 404, "no run has the id"),
        (lambda t: {"run_id": "1234567890123450" + "0" * 16}, 404, "may have rounded"),
        (lambda t: {"inst_id": "f" * 16}, 404, "has no instance or flow node"),
        (lambda t: {"inst_id": t.call.id}, 404, "Give it as node_id"),
        (lambda t: {"inst_id": t.top.id, "node_id": t.call.id}, 404, "not in"),
        (lambda t: {"run_id": "abc"}, 422, "32 hex digits"),
        (lambda t: {"score": None}, 422, "neither a score nor a text"),
        (lambda t: {"score": "nan"}, 422, "finite"),
        (lambda t: {"score": "high"}, 422, "score: Input should be a valid number"),
        (lambda t: {"name": " "}, 422, "needs a name"),
        (lambda t: {"source": "robot"}, 422, "source:"),
        (lambda t: {"scroe": 1}, 422, "scroe:"),
        (lambda t: {"text": "x" * 50_001}, 422, "longer than 50,000"),
        (lambda t: {"score": 0}, 422, "would replace annotations[0]"),
    ],
)
def test_one_bad_annotation_is_named_and_none_is_stored(server, untouched, fault, status, reason):
    good = {"run_id": untouched.id, "name": "correct", "score": 1}
    answer = post(server, good, good | fault(untouched))
    assert answer.status == status
    [first, second] = answer.json()["detail"].splitlines()
    assert first == "Nothing was stored."
    assert second.startswith("annotations[1]: ")
    assert reason in second
    assert listed(server, untouched.id) == []


@pytest.fixture(scope="module")
def untouched(stored_run):
    return stored_run()


def test_the_key_that_sends_spans_does_not_open_the_api(server, untouched):
    body = {"annotations": [{"run_id": untouched.id, "text": "x"}]}
    assert server.request("POST", "/api/annotations", key=server.api_key, json=body).status == 401


@pytest.mark.slow
def test_an_edit_keeps_id_and_time_and_what_it_was_can_be_said_again(server, stored_run):
    trace = stored_run()
    original = {"run_id": trace.id, "name": "corect", "score": 1, "text": "why"}
    [first, other] = saved(server, original, original | {"name": "taken"})
    [before] = [row for row in listed(server, trace.id) if row["name"] == "corect"]

    def edit(**changes):
        return server.request("PATCH", path_of(trace, first), json=changes).status

    assert (edit(name="taken"), edit(score=None, text=""), edit(name="correct")) == (409, 422, 200)
    assert before | {"name": "correct"} in listed(server, trace.id)
    [again] = saved(server, original)
    assert again["annotation_id"] not in (first["annotation_id"], other["annotation_id"])
    assert said(server, trace.id, "name") == {("correct",), ("corect",), ("taken",)}


def test_a_deleted_annotation_is_gone_and_can_be_made_again(server, stored_run):
    trace = stored_run()
    annotation = {"run_id": trace.id, "name": "correct", "score": 1}
    [first] = saved(server, annotation)
    assert server.request("DELETE", path_of(trace, first)).status == 204
    assert listed(server, trace.id) == []
    assert server.request("DELETE", path_of(trace, first)).status == 404
    assert saved(server, annotation) == [first]
    assert len(listed(server, trace.id)) == 1


def test_an_edit_wins_over_a_producer_whose_clock_is_ahead(server):
    trace = Trace()
    trace.annotation(trace.root(), "theirs/1", name="correct", score=0.0, revision=2**62)
    server.send(trace.request())
    path = path_of(trace, {"annotation_id": "theirs%2F1"})
    assert server.request("PATCH", path, json={"score": 1}).status == 200
    assert said(server, trace.id, "annotation_id", "score") == {("theirs/1", 1)}


@pytest.mark.slow
def test_runs_that_share_a_trace_keep_their_own_annotations(server):
    trace = Trace()
    outer, inner = os.urandom(16).hex(), os.urandom(16).hex()
    roots = [trace.root(run_id=outer), trace.root(run_id=inner)]
    server.send(trace.request())
    saved(server, {"run_id": outer, "text": "stays"}, {"run_id": inner, "text": "goes"})
    assert "a trace's id" in post(server, {"run_id": trace.id, "text": "x"}).json()["detail"]
    astray = post(server, {"run_id": outer, "inst_id": roots[1].id, "text": "x"})
    assert f"belongs to run {inner}" in astray.json()["detail"]

    server.request("POST", "/api/delete", json={"run_id": inner})
    left = server.sql(f"SELECT text FROM oa_annotation WHERE trace_id = '{trace.id}'")
    assert left == [{"text": "stays"}]
    assert b"goes" not in server.request("GET", f"/api/export?run_id={outer}").data


def test_another_producers_run_can_be_annotated_as_soon_as_it_is_sent(server):
    trace = Trace()
    call = trace.llm(None, placed=False)
    server.send(trace.request())
    saved(
        server,
        {"run_id": trace.id, "text": "a"},
        {"run_id": trace.id, "node_id": call.id, "text": "b"},
    )
    root_id = run_itself(server, trace.id)["run"]["root_inst_id"]
    assert said(server, trace.id, "inst_id", "node_id") == {(root_id, ""), (root_id, call.id)}


def test_a_run_whose_root_comes_later_keeps_its_annotation(server):
    trace = Trace()
    root = trace.root()
    trace.module("acme.support.early", root)
    late = trace.spans.pop(0)
    server.send(trace.request())
    annotation = {"run_id": trace.id, "name": "correct", "score": 1}
    saved(server, annotation)
    trace.spans = [late]
    server.send(trace.request())
    wait_for(lambda: said(server, trace.id, "inst_id") == {(root.id,)}, timeout_s=60)
    assert saved(server, annotation)[0]["outcome"] == "unchanged"


@pytest.mark.slow
def test_annotations_days_later_leave_the_run_alone_and_last_as_long_as_it(server):
    trace = Trace(start_ns=time.time_ns() - 5 * 86_400 * 10**9)
    inst = trace.module("acme.support.old", trace.root())
    server.send(trace.request())
    index = f"SELECT * FROM oa_run_index WHERE run_id = '{trace.id}'"
    before = run_itself(server, trace.id), server.sql(index)
    on_inst = {"run_id": trace.id, "inst_id": inst.id, "score": 1}
    _, edited, deleted = saved(server, *(on_inst | {"name": name} for name in "abc"))
    server.request("PATCH", path_of(trace, edited), json={"score": 0.5, "source": "person"})
    server.request("DELETE", path_of(trace, deleted))
    assert (run_itself(server, trace.id), server.sql(index)) == before
    annotations = listed(server, trace.id)
    assert said(server, trace.id, "name", "score", "source") == {
        ("a", 1, "code"),
        ("b", 0.5, "person"),
    }

    assert b'"finished":true' in server.request("POST", "/api/reproject").data
    assert listed(server, trace.id) == annotations

    exported = server.request("GET", f"/api/export?run_id={trace.id}").data
    server.request("POST", "/api/delete", json={"run_id": trace.id})
    assert server.sql(f"SELECT * FROM oa_annotation WHERE trace_id = '{trace.id}'") == []
    assert server.sql(f"SELECT * FROM otel_traces WHERE TraceId = '{trace.id}'") == []

    assert server.request("POST", "/api/import?settle=true", body=exported).status == 200
    assert listed(server, trace.id) == annotations
    assert (run_itself(server, trace.id), server.sql(index)) == before


def test_a_batch_larger_than_other_requests_is_stored_and_listed_in_pages(server, stored_run):
    trace = stored_run("acme.support.paged")
    on_inst = {"run_id": trace.id, "inst_id": trace.inst.id, "text": "x" * 40_000}
    saved(server, *(on_inst | {"name": f"n{number}"} for number in range(30)))
    pages = [
        server.get_json(f"/api/annotations?module_key=acme.support.paged&limit=20&offset={offset}")
        for offset in (0, 20)
    ]
    assert [page["has_more"] for page in pages] == [True, False]
    assert len({row["name"] for page in pages for row in page["annotations"]}) == 30


@pytest.mark.slow
def test_the_queue_holds_what_no_person_has_scored_newest_first(server, stored_run):
    key = "acme.support.queued"
    oldest, by_code, by_person, newest = (
        stored_run(key, fingerprint=version) for version in ("v1", "v2", "v2", "v2")
    )
    stored_run(key, trial_id="trial")
    for trace, source in ((by_code, "code"), (by_person, "person")):
        on_inst = {"run_id": trace.id, "inst_id": trace.inst.id}
        saved(server, on_inst | {"name": "correct", "score": 1, "source": source})

    def queue(more=""):
        found = server.get_json(f"/api/annotations/unrated?key={key}&name=correct{more}")
        return found["instances"], found["rated"], found["run_id"]

    assert queue() == (4, 1, newest.id)
    assert queue(f"&after={newest.inst.id}") == (4, 1, by_code.id)
    assert queue(f"&after={by_code.inst.id}") == (4, 1, oldest.id)
    assert queue(f"&after={by_code.inst.id}&version=v2") == (3, 1, "")
