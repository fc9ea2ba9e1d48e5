"""A viewer is offered nothing that would then be refused."""

import html
import re
from urllib.parse import urlsplit

import pytest
from starlette.routing import compile_path

from obagent_console import permissions
from tests.console.accounts.team import new_key, ok, unique
from tests.support.spans import Trace, message

# What scripts turn into a request that changes something.
EDIT_CONTROLS = re.compile(
    r'data-action="(?:annotate|explain)"|data-(?:edit-annotation|delete|define|test|score)\b'
    r'|id="(?:monitor|judge|definition)"'
)
LINK = re.compile(r'<a [^>]*?href="(/[^"]*)"|data-(?:fragment|source)="(/[^"]*)"')
POSTED_TO = re.compile(r'<form [^>]*?method="post"[^>]*?action="([^"]*)"')


def route_of(method, address):
    path = urlsplit(address).path
    routes = (route for route in permissions.NEEDED if route.startswith(f"{method} "))
    return next(route for route in routes if compile_path(route.split()[1])[0].match(path))


@pytest.fixture(scope="module")
def project(server):
    """With something of every kind that has a page. Gives its name and some addresses."""
    name = unique("seen")
    key = f"{name}.support.triage"
    for prompt in ("Be brief.", "Be kind."):
        trace = Trace()
        root = trace.root(f"{name}.support", {"session.id": name})
        parts = {"slots": {"question": "Why?"}, "structure": {"system_prompt": prompt}}
        module = trace.module(key, root, kind="llm", ok=False, **parts)
        trace.llm(module, messages=[message("user", "Why?")], reply="No.")
        trace.annotation(module, prompt, name="correct", score=0.0)
        server.send(trace.request())
    judge = {"module_key": key, "name": "kind", "rubric": "grounded", "model": "openai:gpt-4o-mini"}
    for method, path, body in [
        ("POST", "/api/datasets/add", {"name": "cases", "run_id": trace.id, "inst_id": module.id}),
        ("PUT", "/api/judges", judge),
        ("POST", "/api/monitors", {"project": name}),
    ]:
        ok(server.request(method, path, json=body))
    run = f"/runs/{trace.id}"
    return name, ["/", "/scores", f"{run}?view=conversation", f"{run}?at={module.id}&rate=correct"]


def offered_beyond_reading(server, key, starts, *, follow=True):
    """Visits one page of each route. Gives those routes, and the edit controls that they have."""
    waiting, visited, offered = list(starts), {"GET /docs"}, set()
    while waiting:
        address = waiting.pop()
        visited.add(here := route_of("GET", address))
        page = server.request("GET", address, key=key).data.decode()
        offered |= {(here, control) for control in EDIT_CONTROLS.findall(page)}
        targets = [("GET", link or source) for link, source in LINK.findall(page)]
        for method, target in [*targets, *(("POST", one) for one in POSTED_TO.findall(page))]:
            route = route_of(method, target := html.unescape(target))
            if permissions.NEEDED[route] not in ("open", "read"):
                offered.add((here, route))
            elif follow and method == "GET" and route not in visited and "/api/" not in route:
                visited.add(route)
                waiting.append(target)
    return visited, offered


@pytest.mark.slow
def test_no_page_offers_a_viewer_what_needs_an_editor(server, project):
    name, starts = project
    visited, offered = offered_beyond_reading(server, new_key(server, "viewer", name), starts)
    assert offered == set()
    pages = "/compare /dataset /dataset/example /failures/panel /judge /monitors /scores /trials"
    assert visited >= {f"GET {path}" for path in pages.split()}


@pytest.mark.slow
def test_the_same_check_finds_what_an_editor_is_offered(server, project):
    name, starts = project
    pages = [starts[2], f"/modules/{name}.support.triage", "/monitors", "/datasets"]
    _, offered = offered_beyond_reading(
        server, new_key(server, "editor", name), pages, follow=False
    )
    found = {control for _, control in offered}
    assert found >= {'data-action="annotate"', "GET /try", "POST /datasets/import", "data-delete"}
