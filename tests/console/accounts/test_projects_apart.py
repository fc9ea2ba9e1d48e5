"""Every route with every role, while another project holds a marker in all that it can."""

import json
import re
import sys
from urllib.parse import quote, urlencode

import pytest
from fastapi import FastAPI
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from obagent_collector.store import PUBLIC_VIEWS
from obagent_console import permissions, routes
from obagent_console.web.assets import static_path
from tests.console.accounts.team import FORM, keyed_server, new_key, ok
from tests.support.spans import Trace, message

MARKER = "zebra7marker"
THEIRS = "theirs"
# These are the same in both projects.
KEY, SESSION, TRIAL = "shop.support.triage", "session-1", "trial-1"
JUDGE = {"module_key": KEY, "name": "cases", "rubric": "Is it kind?", "model": "openai:gpt-4o-mini"}
MAY = {
    None: {"open"},
    "sender": {"open", "score"},
    "viewer": {"open", "read"},
    "editor": {"open", "score", "read", "edit"},
    "admin": {"open", "score", "read", "edit", "admin"},
}
UNSCOPED = """
from obagent_collector.store.reader import Reader
scoped = Reader.__init__
Reader.__init__ = lambda self, store, projects=None: scoped(self, store)
from obagent_cli.main import main
main()
"""


def console():
    app = FastAPI(openapi_url=None)
    app.state.store = None
    routes.install(app)
    return app


def registered():
    found = [one for one in iter_route_contexts(console().routes) if one.path != static_path()]
    return {f"{method} {one.path}": one for one in found for method in one.methods}


def add_run(trace, project, word, **more):
    labels = {"session.id": SESSION, "user.id": "user-1", "service.version": word}
    labels["deployment.environment.name"] = word
    stated = {"project": project, "agent": word, "objective": f"find {word}"} | more
    root = trace.root("shop.support", labels, **stated)
    said = {"slots": {"question": word}, "output": {"answer": word}, "error": word}
    module = trace.module(KEY, root, labels, structure={"system_prompt": word}, **said)
    trace.module(f"shop.support.{word}", root)
    call = trace.llm(module, model=word, messages=[message("user", word)], reply=word)
    trace.tool(word, module, {"query": word}, word)
    trace.alert(module, "warning", word)
    trace.annotation(module, f"note-{project}", name=word, score=1.0, text=word, author=word)
    return {"run": root.attributes["obagent.run_id"], "inst": module.id, "call": call.id}


def plant(server):
    ours, theirs, shared, trials = (Trace() for _ in range(4))
    own, other = add_run(ours, "ours", "plain"), add_run(theirs, THEIRS, MARKER)
    outer = add_run(shared, "ours", "plain")
    nested = {"parent": outer["inst"], "parent_run_id": outer["run"], "run_id": Trace().id}
    add_run(shared, THEIRS, MARKER, **nested)
    add_run(trials, THEIRS, MARKER, trial_id=TRIAL)
    for trace in (ours, theirs, shared, trials):
        server.send(trace.request())

    def made(method, path, **body):
        return ok(server.request(method, path, json=body))

    made("POST", "/api/datasets/add", name="cases", run_id=other["run"], inst_id=other["inst"])
    made("PUT", "/api/judges", **JUDGE | {"module_key": f"shop.support.{MARKER}"})
    made("PUT", "/api/scores", name="tone", project=THEIRS, labels=f"{MARKER}, other")
    other["monitor"] = made("POST", "/api/monitors", project=THEIRS, module_key=MARKER)["id"]
    made("POST", "/api/users", name="them@example.com", role="viewer", projects=[THEIRS, MARKER])
    made("PUT", "/api/retention", project=MARKER, days=9)
    made("PUT", "/api/retention", project=THEIRS, days=9)
    new_key(server, "viewer", THEIRS, MARKER, name="cases")
    # So that what is kept between requests is theirs.
    for ids in (other, outer):
        server.get_json(f"/api/runs/{ids['run']}/flat")
    return own, other, outer


def values(ids, project):
    """For parameters, by their names."""
    run, inst = ids["run"], ids["inst"]
    return {
        **dict.fromkeys(("run_id", "run", "a", "b"), run),
        **dict.fromkeys(("inst_id", "inst", "span_id"), inst),
        **dict.fromkeys(("key", "module_key"), KEY),
        **dict.fromkeys(("trial_id", "trial", "id"), TRIAL),
        "node_id": ids["call"],
        "annotation_id": f"note-{THEIRS}",
        "monitor_id": ids.get("monitor", ""),
        "session_id": SESSION,
        "project": project,
        "name": "cases",
    }


def bodies(route, ids):
    """What each route that changes something is sent, aimed at the other project."""
    run = {"run_id": ids["run"]}
    sql = [f"SELECT * FROM {view}" for view in PUBLIC_VIEWS]
    place = {"trace_id": ids["run"], "inst_id": ids["inst"]}
    asking = {"module_key": KEY, "name": "kind", "structure": {}}
    judged = run | {"inst_id": ids["inst"], "score": 1, "reason": "intruder"}
    grant = {"role": "admin", "projects": [THEIRS]}
    return {
        "POST /api/annotations": [{"annotations": [run | {"text": "intruder"}]}],
        "POST /api/datasets/add": [run | {"name": "cases", "project": THEIRS}],
        "POST /api/datasets/remove": [{"ids": [ids["inst"]]}],
        "POST /api/delete": [run, {"user_id": "user-1"}, {"before": "2100-01-01"}],
        "POST /api/judges/cases": [{"instances": [place], "sees": ["flow", "session"]}],
        "POST /api/judges/judgements": [asking | {"judgements": [judged]}],
        "POST /api/judges/pending": [asking],
        "POST /api/keys": [grant | {"name": "intruder"}, {"name": "intruder", "role": "viewer"}],
        "POST /api/monitors": [{"project": THEIRS}],
        "POST /api/sql": [{"sql": text} for text in sql],
        "POST /api/users": [grant | {"name": "intruder@example.com"}],
        "POST /runs/{run_id}": [{"shown": [], "asked": []}],
        "POST /sql": [urlencode({"sql": "SELECT * FROM oa_run"})],
        "PUT /api/retention": [{"project": THEIRS, "days": 1}],
        "PUT /api/scores": [{"name": "tone", "project": THEIRS}, {"name": "intruder"}],
        "PUT /api/users": [{"name": "them@example.com", "role": "viewer", "projects": ["ours"]}],
    }.get(route, [{"text": "intruder"}])


def requests_to(name, route, planted):
    _, other, outer = planted
    method = name.split()[0]
    asked = {parameter.alias for parameter in get_flat_params(route.dependant)}
    targets = set()
    for known in (values(other, THEIRS), values(outer, ""), values(other, "")):
        path = re.sub(r"\{(\w+).*?\}", lambda m, k=known: quote(k.get(m[1]) or "x"), route.path)
        query = {n: v for n, v in known.items() if n in asked and v and f"{{{n}" not in route.path}
        if "/users" in path or "/scores" in path:
            query["name"] = "them@example.com" if "/users" in path else "tone"
        targets |= {path, f"{path}?{urlencode(query)}".removesuffix("?")}
    for target in sorted(targets):
        for body in [None] if method in ("GET", "DELETE") else bodies(name, other):
            sent = {"body": body, "headers": FORM} if isinstance(body, str) else {"json": body}
            yield method, target, sent


def walk(server, planted, role, skip=lambda name: False):
    """Gives the routes that showed the marker. Deleting comes last, as it empties our project."""
    key, leaks = new_key(server, role, "ours") if role else "", set()
    for name, route in sorted(registered().items(), key=lambda item: not item[0].startswith("GET")):
        if skip(name):
            continue
        needed = permissions.NEEDED[name]
        for method, target, sent in requests_to(name, route, planted):
            answer = server.request(method, target, key=key, **sent)
            assert answer.status < 500, (role, method, target, server.log[-3000:])
            if needed not in MAY[role]:
                assert answer.status == (403 if role else 401), (role, method, target)
                break
            assert b"needs the role" not in answer.data, (role, method, target)
            if MARKER.encode() in answer.data.lower():
                leaks.add(name)
    return leaks


def all_of_theirs(server):
    views = [view for view in PUBLIC_VIEWS if view not in ("oa_run", "oa_run_index")]
    rows = (row for view in views for row in server.sql(f"SELECT * FROM {view}"))
    kept = [server.get_json(f"/api/{what}") for what in ("users", "scores", "retention", "judges")]
    return {
        "rows": sorted(text for row in rows if MARKER in (text := json.dumps(row))),
        "intruders": server.sql("SELECT * FROM oa_annotation WHERE text = 'intruder'"),
        "datasets": server.get_json(f"/api/datasets?project={THEIRS}"),
        "monitors": [one["id"] for one in server.get_json("/api/monitors")["monitors"]],
        "keys": [
            k["name"] for k in server.get_json("/api/keys")["keys"] if k["projects"] != ["ours"]
        ],
        "kept": kept,
    }


def test_every_route_declares_its_permission():
    assert set(registered()) == set(permissions.NEEDED)


def test_a_route_that_declares_none_is_closed_even_to_the_console_key():
    app = console()
    app.get("/api/new")(lambda: "open")
    answer = TestClient(app).get("/api/new")
    assert answer.status_code == 403 and "permissions.py" in answer.text


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_no_role_reads_or_changes_another_project_by_any_route():
    with keyed_server() as server:
        planted = plant(server)
        before = all_of_theirs(server)
        viewer = new_key(server, "viewer", "ours")
        own, other = (f"/runs/{ids['run']}" for ids in planted[:2])
        assert [server.request("GET", path, key=viewer).status for path in (own, other)] == [
            200,
            404,
        ]
        for role in MAY:
            assert walk(server, planted, role) == set(), role
        assert len(before["rows"]) > 20 and all_of_theirs(server) == before
        assert server.sql("SELECT run_id FROM oa_run WHERE project = 'ours'") == []


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_with_the_scope_removed_the_walk_finds_the_marker():
    with keyed_server(obagent=[sys.executable, "-c", UNSCOPED]) as server:
        leaks = walk(server, plant(server), "viewer")
    print(len(leaks), sorted(leaks))
    pages = "/ /alerts /dataset /modules /monitors /runs/{run_id} /scores /sessions"
    api = "annotations dataset datasets/export modules runs runs/{run_id}/flat"
    expected = [*pages.split(), *(f"/api/{path}" for path in api.split())]
    assert leaks >= {"POST /api/sql", *(f"GET {path}" for path in expected)}
