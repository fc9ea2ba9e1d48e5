"""Identifies the caller of every request to the console."""

import time
from contextlib import suppress
from typing import Final
from urllib.parse import quote

from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from obagent_collector import access
from obagent_collector.accounts.roles import ANYONE, CONSOLE_KEY, NOBODY, Caller
from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import MetadataError
from obagent_collector.refusals import Refusal, StoreDown, Unauthenticated
from obagent_collector.services import Services
from obagent_collector.web import refusal_response
from obagent_console.accounts import audit, sessions, storage
from obagent_console.web.context import use_request
from obagent_console.web.errors import wants_page
from obagent_console.web.urls import page_path, url

_RECHECK_S: Final = 1


class SignInPolicy:
    """Whether signing in is needed: with a console key, or once a first person has joined."""

    def __init__(self, services: Services) -> None:
        self._metadata = services.metadata
        self.is_required = bool(services.settings.console_keys) or storage.has_anyone_joined(
            self._metadata
        )
        self._recheck_at_s = 0.0

    async def check(self) -> bool:
        """Someone may have joined through another console."""
        if not self.is_required and time.monotonic() >= self._recheck_at_s:
            self._recheck_at_s = time.monotonic() + _RECHECK_S
            # Nobody joins while the database is down, and runs can still be read.
            with suppress(MetadataError):
                if await run_in_threadpool(storage.has_anyone_joined, self._metadata):
                    self.is_required = True
        return self.is_required


class AuthenticationMiddleware:
    """Only `open_paths` and the static files are reached with no key and no session."""

    def __init__(
        self, app: ASGIApp, services: Services, sign_in: SignInPolicy, open_paths: frozenset[str]
    ) -> None:
        self._app, self._services, self._sign_in, self._open_paths = (
            app,
            services,
            sign_in,
            open_paths,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        state = request.state
        state.caller, state.signed_in, state.audited = NOBODY, False, None

        async def auditing(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 400:
                await self._audit(request)
            await send(message)

        with use_request(request):
            path = page_path()
            try:
                needs_sign_in = await self._sign_in.check()
                access.check_source(request, self._services.settings, keyed=needs_sign_in)
                if not path.startswith("/static/"):
                    state.caller = await self._identify(request, needs_sign_in)
                    if state.caller is NOBODY and path not in self._open_paths:
                        raise _unauthenticated(request)
            except Refusal as refusal:
                return await _refuse(request, refusal)(scope, receive, send)
            return await self._app(scope, receive, auditing)

    async def _identify(self, request: Request, needs_sign_in: bool) -> Caller:
        services, offered = self._services, access.offered_key(request.headers)
        if access.matching_key(offered, services.settings.console_keys):
            return CONSOLE_KEY
        if caller := await services.keys.named(offered):
            return caller
        if not needs_sign_in:
            return ANYONE
        if sessions.has_cookie(request):
            try:
                caller = await run_in_threadpool(
                    sessions.find, request, services.metadata, services.settings
                )
            except MetadataError as error:
                warn_rate_limited("sessions", f"Cannot check sessions. {error}")
                raise StoreDown("The metadata database is down. See the server's log.") from None
        request.state.signed_in = caller is not None
        return caller or NOBODY

    async def _audit(self, request: Request) -> None:
        if entry := request.state.audited:
            actor = request.state.caller.name
            await run_in_threadpool(audit.add_or_log, self._services.metadata, actor, *entry)


def _unauthenticated(request: Request) -> Unauthenticated:
    problem = "The key was refused" if access.offered_key(request.headers) else "No key was sent"
    return Unauthenticated(
        f"{problem}. Sign in, or send the server's OBAGENT_CONSOLE_KEY or a key from "
        "`obagent keys create`, as `Authorization: Bearer KEY`."
    )


def _refuse(request: Request, refusal: Refusal) -> Response:
    is_navigation = wants_page(request) and page_path() != "/login"
    if not (isinstance(refusal, Unauthenticated) and is_navigation):
        return refusal_response(refusal)
    if request.method != "GET":
        # A form that was sent again by Back, or after its session had ended.
        is_form = request.headers.get("sec-fetch-dest", "document") == "document"
        return RedirectResponse(url("/login"), 303) if is_form else refusal_response(refusal)
    # The raw path, since a module's key may hold an encoded slash.
    wanted = request.scope["raw_path"].removeprefix(url("").encode()) or b"/"
    if query := request.scope["query_string"]:
        wanted += b"?" + query
    target = quote(wanted, safe="/?&=%+")
    return RedirectResponse(url("/login", next=None if target == "/" else target), 303)
