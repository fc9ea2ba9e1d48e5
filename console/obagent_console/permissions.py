"""The permission that each route needs. A route that is not listed here is closed to everyone.

A permission says nothing of projects. A route reads through `TheReader`, which sees only the
caller's, and calls `TheCaller.require_project` before it writes to one that the request names.
"""

from typing import Final

from fastapi import Request

from obagent_collector.accounts.roles import Permission
from obagent_collector.refusals import Forbidden
from obagent_console.web.dependencies import TheCaller
from obagent_console.web.urls import page_path

_ROUTES: Final = {
    Permission.OPEN: """
        GET /join
        POST /join
        GET /login
        POST /login
        GET /login/oidc
        GET /login/oidc/callback
        POST /logout
    """,
    Permission.SCORE: """
        POST /api/annotations
    """,
    Permission.READ: """
        GET /
        GET /alerts
        GET /api/annotations
        GET /api/annotations/unrated
        GET /api/compare
        GET /api/dataset audited
        GET /api/datasets
        GET /api/datasets/export audited
        GET /api/datasets/find
        GET /api/failures
        GET /api/judges
        POST /api/judges/cases
        POST /api/judges/pending
        GET /api/judges/report
        GET /api/modules
        GET /api/monitors
        GET /api/monitors/notices
        GET /api/openapi.json
        GET /api/runs
        GET /api/runs/{run_id}/calls/{node_id}
        GET /api/runs/{run_id}/flat
        GET /api/runs/{run_id}/revision
        GET /api/runs/{run_id}/spans/{span_id}
        GET /api/scores
        POST /api/sql
        GET /api/trial
        GET /api/trial/progress
        GET /api/trials
        GET /api/versions
        GET /change-verdict
        GET /compare
        GET /dataset
        GET /dataset/example
        GET /dataset/trials
        GET /datasets
        GET /docs
        GET /failures
        GET /failures/panel
        GET /judge
        GET /judges
        GET /module-charts
        GET /modules
        GET /modules/{module_key:path}
        GET /monitors
        GET /password
        POST /password
        GET /projects
        GET /releases
        GET /run-charts
        GET /runs/{run_id}
        POST /runs/{run_id}
        GET /runs/{run_id}/export audited
        GET /runs/{run_id}/payloads
        GET /runs/{run_id}/spans/{span_id}
        GET /runs/{run_id}/test
        GET /scores
        GET /sessions
        GET /sessions/{session_id:path}
        GET /side-by-side
        GET /side-by-side/module
        GET /sql
        POST /sql
        GET /trial
        GET /trial/examples
        GET /trials
        GET /try/progress
    """,
    Permission.EDIT: """
        DELETE /api/datasets audited
        POST /api/datasets/add
        POST /api/datasets/import
        POST /api/datasets/remove audited
        PUT /api/judges
        DELETE /api/judges audited
        POST /api/judges/judgements
        POST /api/judges/try
        POST /api/monitors
        DELETE /api/monitors/{monitor_id} audited
        POST /api/monitors/{monitor_id}/test
        PATCH /api/runs/{run_id}/annotations/{annotation_id:path}
        DELETE /api/runs/{run_id}/annotations/{annotation_id:path} audited
        POST /api/runs/{run_id}/calls/{node_id}/explain
        PUT /api/scores
        DELETE /api/scores audited
        POST /dataset/delete audited
        POST /dataset/example
        GET /datasets/add
        POST /datasets/add
        POST /datasets/import
        GET /judge/edit
        GET /judge/rate
        GET /rate
        GET /try
        POST /try
        POST /try/progress
    """,
    Permission.ADMIN: """
        POST /api/delete audited
        GET /api/export audited
        POST /api/import audited
        GET /api/keys
        POST /api/keys
        DELETE /api/keys
        GET /api/retention
        PUT /api/retention
        DELETE /api/retention
        GET /api/users
        POST /api/users
        PUT /api/users
        DELETE /api/users
        POST /api/users/reset
        GET /settings
    """,
    Permission.SERVER: """
        GET /api/audit
        POST /api/reproject audited
    """,
}
_LINES: Final = [
    (permission, line.strip())
    for permission, lines in _ROUTES.items()
    for line in lines.strip().splitlines()
]
NEEDED: Final = {line.removesuffix(" audited"): permission for permission, line in _LINES}
# Each success goes into the audit log. Changes of access write their own entries.
AUDITED: Final = {line.removesuffix(" audited") for _, line in _LINES if line.endswith(" audited")}
OPEN_PATHS: Final = frozenset(_ROUTES[Permission.OPEN].split()[1::2])


async def authorize(request: Request, caller: TheCaller) -> None:
    route = f"{request.method} {request.scope['route'].path}"
    if route not in NEEDED:
        raise Forbidden(f"{route} is closed: obagent_console/permissions.py does not list it.")
    caller.require(NEEDED[route])
    if route in AUDITED:
        target = f"{request.method} {page_path()}?{request.url.query}".removesuffix("?")
        request.state.audited = _action(route), target


def _action(route: str) -> str:
    if "delete" in route.lower() or route.endswith("/remove"):
        return "deleted"
    return "exported" if route.startswith("GET ") else "changed"
