import json

import grpc
import pytest

from obagent_semconv import otlp_json
from tests.collector.server.traffic import PROTOBUF, send_grpc, stored
from tests.console.accounts.team import new_key, ok, send, unique
from tests.support.spans import Trace, request_of
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def ours(server):
    return new_key(server, "sender", "ours", "ours-too")


def run_of(project, trace=None, **more):
    trace = trace or Trace()
    root = trace.root(f"{project}.agent", objective="the question", **more)
    trace.llm(trace.module(f"{project}.agent.step", root), reply="the answer")
    return trace


def projects_of(server, trace):
    rows = server.sql(f"SELECT project FROM oa_module_inst WHERE trace_id = '{trace.id}'")
    return {row["project"] for row in rows}


@pytest.mark.slow
def test_the_command_makes_lists_and_revokes_a_key_of_which_only_the_hash_is_kept(server):
    flags = ("--role", "sender", "--project", "shop", "--json")
    key = json.loads(server.obagent("keys", "create", "web", *flags).stdout)["key"]
    send(server, key, run_of("shop").request())
    [line] = [x for x in server.obagent("keys", "list").stdout.splitlines() if x.startswith("web ")]
    assert line.split()[:4] == ["web", "sender", "shop", "OBAGENT_CONSOLE_KEY"]
    assert "never" not in line
    kept = (server.data_dir / "metadata.sqlite3").read_bytes() + server.log.encode()
    assert key[4:].encode() not in kept + server.request("GET", "/api/keys").data
    assert server.obagent("keys", "revoke", "web").returncode == 0
    assert server.request("POST", "/v1/traces", key=key, headers=PROTOBUF).status == 401
    with pytest.raises(grpc.RpcError, match="revoked"):
        send_grpc(server, b"", key=key)


@pytest.mark.parametrize(
    ("wanted", "status"),
    [
        ({"name": "a b"}, 422),
        ({"name": "x@example.com"}, 422),
        ({"name": "OBAGENT_CONSOLE_KEY"}, 422),
        ({"projects": []}, 422),
        ({"projects": [" "]}, 422),
        ({"projects": ["a\x00"]}, 422),
        ({"role": "owner"}, 422),
    ],
)
def test_a_key_that_makes_no_sense_is_refused(server, wanted, status):
    body = {"name": unique("key"), "role": "viewer"} | wanted
    assert server.request("POST", "/api/keys", json=body).status == status


def test_a_viewer_cannot_send_and_a_projects_key_cannot_read_the_servers_metrics(server, ours):
    viewer = new_key(server, "viewer")
    assert server.request("POST", "/v1/traces", key=viewer, headers=PROTOBUF).status == 403
    assert [server.request("GET", "/metrics", key=k).status for k in (viewer, ours)] == [200, 403]


@pytest.mark.parametrize("over", ["http", "grpc"])
def test_a_projects_key_writes_only_into_its_projects(server, ours, over):
    unnamed = Trace()
    unnamed.llm(unnamed.span("work", module_key="a.b"), placed=False)
    by_resource = Trace(resource={"obagent.project": "theirs"})
    by_resource.span("work", module_key="a.b", project="ours")
    numbered = Trace()
    numbered.span("work", module_key="a.b", project=7)
    kept = {unnamed: "ours", run_of("default"): "ours", run_of("ours-too"): "ours-too"}
    refused = [run_of("theirs"), by_resource, numbered]
    request = request_of(span for trace in (*kept, *refused) for span in trace.spans)
    if over == "http":
        said = send(server, ours, request)
    else:
        said = send_grpc(server, request.SerializeToString(), key=ours).partial_success
    assert said.rejected_spans == 5 and "ours, ours-too" in said.error_message
    assert [projects_of(server, trace) for trace in kept] == [{one} for one in kept.values()]
    assert stored(server, *(trace.id for trace in refused)) == 0
    # A backup has the project too.
    exported = server.request("GET", f"/api/export?run_id={unnamed.id}").data
    assert b'"stringValue":"ours"' in exported


def test_log_records_are_kept_to_the_keys_projects_too(server, ours):
    def answer_to(project):
        record = {"traceId": Trace().id, "spanId": "1" * 16, "eventName": "gen_ai.user.message"}
        resource = {"attributes": [{"key": "obagent.project", "value": {"stringValue": project}}]}
        record["body"] = {"stringValue": "Hello"}
        logs = {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [record]}]}]}
        return ok(server.request("POST", "/v1/logs", key=ours, json=logs))

    assert answer_to("ours") == {}
    assert answer_to("theirs")["partialSuccess"]["rejectedLogRecords"] == "1"


def trespasses(victim):
    """Spans that use the ids of the victim's root, its step, and the step's call."""
    root, step, _ = victim.spans[:3]
    same, other, own_run = Trace(victim.id), Trace(), {"run_id": Trace().id, "project": "ours"}

    def span(trace, parent=None, attributes=None, **more):
        more.setdefault("span_id", Trace().id[:16])
        trace.span("intruder", parent, attributes, module_key="ours.intruder", **more)

    span(same, span_id=root.id, **own_run)
    span(same, step)
    span(same, step, **own_run)
    span(same, caller=step.id, seq=9, **own_run)
    span(same, step, run_root=True, **own_run)
    span(same)
    span(same, step, {"obagent.pending": True}, **own_run)
    span(same, step, {"obagent.annotation.id": "new"})
    span(
        same, None, {"obagent.annotation.id": "rating", "obagent.annotation.revision": 9}, **own_run
    )
    span(other, run_id=victim.id, run_root=True)
    span(other, run_id=victim.id.upper())
    span(other, None, {"obagent.annotation.id": "new"}, run_id=victim.id)
    span(other, run_root=True, parent_run_id=victim.id, **own_run)
    return same.spans + other.spans


def test_it_cannot_replace_join_or_annotate_anothers_run_by_its_ids(server, ours):
    victim = run_of("theirs")
    victim.annotation(victim.spans[1], "rating", name="quality", score=1.0)
    server.send(victim.request())
    spans = trespasses(victim)
    # At once, so that nothing has been settled.
    said = send(server, ours, request_of(spans))
    assert said.rejected_spans == len(spans) and "project other than" in said.error_message
    scored = {"annotations": [{"run_id": victim.id, "name": "thumb", "score": 0}]}
    assert server.request("POST", "/api/annotations", key=ours, json=scored).status == 404
    assert stored(server, victim.id) == len(victim.spans)


@pytest.mark.slow
def test_nor_after_a_restart(server, ours):
    server.send((victim := run_of("theirs")).request())
    server.stop()
    server.start()
    spans = [span for span in trespasses(victim) if "rating" not in span.attributes.values()]
    assert send(server, ours, request_of(spans)).rejected_spans == len(spans)


def test_it_cannot_pose_as_a_parent_that_is_still_to_come(server, ours):
    victim = run_of("theirs")
    server.send(request_of(victim.spans[1:]))
    posing = Trace(victim.id)
    posing.root("ours.agent", span_id=victim.spans[0].id, run_id=Trace().id)
    assert send(server, ours, posing.request()).rejected_spans == 1


def test_two_projects_runs_may_share_the_trace_of_a_host_that_names_no_project(server, ours):
    trace = Trace()
    request = trace.span("GET /ask")
    server.send(trace.request())
    theirs = new_key(server, "sender", "theirs")
    for project, key in (("ours", ours), ("theirs", theirs)):
        run_of(project, trace, parent=request if project == "ours" else None, run_id=Trace().id)
        assert send(server, key, request_of(trace.spans[-3:])).rejected_spans == 0
    later = trace.module("ours.agent.later", trace.spans[1])
    assert send(server, ours, request_of([later])).rejected_spans == 0
    assert projects_of(server, trace) == {"ours", "theirs"}


def test_a_sender_scores_a_run_whose_id_it_knows_and_learns_nothing_of_others_scores(server):
    key = new_key(server, "sender", "ours", name=(name := unique("web")))
    send(server, key, (trace := run_of("ours")).request())

    def score(query="", **more):
        batch = {"annotations": [{"run_id": trace.id, "name": "thumb", "score": 1} | more]}
        return server.request("POST", f"/api/annotations{query}", key=key, json=batch)

    assert (score().status, score(author="user-7", text="private").status) == (200, 200)
    refused = score("?replace=false", author="user-7")
    assert refused.status == 403 and b"private" not in refused.data
    found = server.get_json(f"/api/annotations?run_id={trace.id}")["annotations"]
    assert {one["author"] for one in found} == {name, "user-7"}


def test_only_an_admin_gives_a_monitor_an_address(server):
    editor, monitor = new_key(server, "editor", "watched"), {"project": "watched"}
    with_address = monitor | {"notify": [f"{server.url}/healthz"]}
    assert server.request("POST", "/api/monitors", key=editor, json=with_address).status == 403
    assert server.request("POST", "/api/monitors", key=editor, json=monitor).status == 200


def test_a_projects_admin_imports_and_exports_only_that_project(server):
    admin = new_key(server, "admin", project := unique("project"))
    own, other = run_of(project), run_of("theirs")
    lines = b"\n".join(otlp_json.dumps(trace.request()) for trace in (own, other))
    imported = ok(server.request("POST", "/api/import", key=admin, body=lines))
    assert (imported["stored"], imported["rejected"]) == (3, 3)
    exported = server.request("GET", "/api/export", key=admin).data
    assert exported.count(b'"spanId"') == 3 and b"obagentMetadata" not in exported
    backup = server.request("GET", "/api/export").data.splitlines()[0]
    assert server.request("POST", "/api/import", key=admin, body=backup).status == 403


@pytest.mark.slow
def test_retention_takes_one_projects_old_runs_and_nothing_else(server):
    brief, long_ago_ns = unique("brief"), Trace().start_ns - 10 * 86400 * 10**9
    old, other = (run_of(name, Trace(start_ns=long_ago_ns)) for name in (brief, "theirs"))
    old.span("names no project", old.spans[0])
    shared = run_of("theirs", run_of(brief, Trace(start_ns=long_ago_ns)), run_id=Trace().id)
    new = run_of(brief)
    server.send(request_of(span for one in (old, other, shared, new) for span in one.spans))
    assert server.obagent("retention", "set", brief, 7).returncode == 0
    wait_for(lambda: "Retention deleted 2 traces" in server.log, timeout_s=240)
    assert [stored(server, one.id) for one in (old, other, shared, new)] == [0, 3, 3, 3]
    assert projects_of(server, shared) == {"theirs"}
