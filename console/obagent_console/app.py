"""Assembles what answers on `--port`."""

import threading
from importlib import metadata
from typing import Any, Final

from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from obagent_collector import web
from obagent_collector.refusals import MIB
from obagent_collector.services import Services
from obagent_console import permissions, routes
from obagent_console.accounts.authentication import AuthenticationMiddleware, SignInPolicy
from obagent_console.judges import live
from obagent_console.monitors import jobs as monitor_jobs
from obagent_console.playground import jobs as trial_jobs
from obagent_console.user_sql import UserSql
from obagent_evals.datasets.examples import MAX_EXAMPLE_BYTES
from obagent_evals.datasets.files import MAX_FILE_BYTES
from obagent_semconv.annotating import MAX_BATCH_BYTES

# Forms and JSON are read into memory whole. Spans are not held to this: they go through the queue.
MAX_BODY_BYTES: Final = MIB


def create_app(services: Services) -> ASGIApp:
    """OTLP, health and metrics check access for themselves. All else is authenticated here."""
    monitor_jobs.start(services)
    trial_jobs.start(services)
    live.start(services)
    shared_routes = web.shared_routes(services)
    shared = Starlette(routes=shared_routes)
    sign_in = SignInPolicy(services)
    console = AuthenticationMiddleware(
        _console(services, sign_in), services, sign_in, permissions.OPEN_PATHS
    )
    by_path: dict[str, ASGIApp] = {route.path: shared for route in shared_routes}
    by_path["/api/import"] = console
    by_path["/api/annotations"] = RequestBodyLimitMiddleware(console, MAX_BATCH_BYTES)
    for path in ("/api/datasets/import", "/datasets/import"):
        by_path[path] = RequestBodyLimitMiddleware(console, MAX_FILE_BYTES + MIB)
    # A form spells a byte with up to three.
    for path in ("/api/datasets/add", "/datasets/add", "/dataset/example"):
        by_path[path] = RequestBodyLimitMiddleware(console, 3 * MAX_EXAMPLE_BYTES)
    limited = RequestBodyLimitMiddleware(console, MAX_BODY_BYTES)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope["root_path"])
        await by_path.get(path, limited)(scope, receive, send)

    return app


class _Console(FastAPI):
    _describing = threading.Lock()

    def openapi(self) -> dict[str, Any]:
        """The page and the JSON ask from different threads, and building it is not safe for two."""
        with self._describing:
            return super().openapi()


def _console(services: Services, sign_in: SignInPolicy) -> FastAPI:
    app = _Console(
        title="obagent",
        version=metadata.version("obagent-otel"),
        openapi_url=None,
        # Both load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # Its redirects are absolute, and behind a proxy we may not know our own host.
        redirect_slashes=False,
    )
    app.state.settings = services.settings
    app.state.store = services.store
    app.state.metadata = services.metadata
    app.state.keys = services.keys
    app.state.sign_in = sign_in
    app.state.ingest = services.ingest
    app.state.user_sql = UserSql(services.settings.sql_timeout_s)
    routes.install(app)
    return app
