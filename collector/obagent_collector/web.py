"""What every HTTP port has in common: health, metrics, OTLP, and serving under a path prefix."""

import asyncio
from typing import Final
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from obagent_collector import access, metrics
from obagent_collector.receivers import http
from obagent_collector.refusals import Overloaded, Refusal, StoreDown
from obagent_collector.services import Services
from obagent_collector.settings import Settings
from obagent_collector.store import StoreError

_HEALTH_TIMEOUT_S: Final = 5


def shared_routes(services: Services) -> list[Route]:
    """Each of these checks access by itself."""
    settings = services.settings
    probe: asyncio.Future[None] | None = None

    async def healthz(_: Request) -> Response:
        nonlocal probe
        # Callers share a probe, so a store that hangs ties up one thread however many ask.
        if probe is None or probe.done():
            probe = asyncio.ensure_future(asyncio.to_thread(services.store.ping))
        try:
            await asyncio.wait_for(asyncio.shield(probe), _HEALTH_TIMEOUT_S)
        except (StoreError, TimeoutError):
            return refusal_response(StoreDown("The store does not answer."))
        return JSONResponse({"status": "ok"})

    async def prometheus(request: Request) -> Response:
        keys = settings.api_keys + settings.console_keys
        try:
            access.check_source(request, settings, keyed=bool(keys))
            offered = access.offered_key(request.headers)
            if not access.matching_key(offered, keys) and (
                caller := await services.keys.named(offered)
            ):
                # The counts are of all projects together.
                caller.require_project("")
            else:
                access.require_key(request.headers, keys, "OBAGENT_API_KEY or OBAGENT_CONSOLE_KEY")
        except Refusal as refusal:
            return refusal_response(refusal)
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return [
        Route("/healthz", healthz, include_in_schema=False),
        Route("/metrics", prometheus, include_in_schema=False),
        *http.routes(services.ingest, services.keys, settings),
    ]


def otlp_app(services: Services) -> ASGIApp:
    async def elsewhere(_: Request, __: Exception) -> Response:
        detail = "This is obagent's OTLP port: POST spans to /v1/traces. The console is on --port."
        return JSONResponse({"detail": detail}, 404)

    return Starlette(routes=shared_routes(services), exception_handlers={404: elsewhere})


def refusal_response(refusal: Refusal) -> Response:
    """For routes that are not OTLP's."""
    return JSONResponse({"detail": str(refusal)}, refusal.http_status, refusal.http_headers())


class RetryAfterStop:
    """uvicorn answers 500 to a request that outlasts a stop, and its sender would drop it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def noting(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except asyncio.CancelledError:
            if not answering:
                refusal = Overloaded("The server is stopping. Try again soon.")
                await refusal_response(refusal)(scope, receive, send)


class BehindProxy:
    """Makes a request look as the browser made it, whether or not the proxy cut the prefix off."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._prefix = settings.path_prefix
        self._public = urlsplit(settings.public_url or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._prefix:
            path = scope["path"]
            if path == self._prefix:
                path += "/"
            elif not path.startswith(f"{self._prefix}/"):
                path = self._prefix + path
                scope["raw_path"] = self._prefix.encode() + scope["raw_path"]
            scope.update(path=path, root_path=self._prefix)
        if self._public.netloc and Headers(scope=scope).get("host") == self._public.netloc:
            scope["scheme"] = self._public.scheme
        await self._app(scope, receive, send)
