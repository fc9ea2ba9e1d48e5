"""Who may use the pages and the API: a console key, or the cookie from signing in with one."""

import hashlib
import re
from typing import Final
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter
from itsdangerous import TimestampSigner
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from obagent_collector import access
from obagent_collector.log import warn_sparingly
from obagent_collector.refusals import Refusal, Unauthenticated
from obagent_collector.settings import Settings
from obagent_collector.web import refusal_response
from obagent_console.web.templating import page
from obagent_console.web.urls import page_path, url
from obagent_console.web.visit import answering

SESSION_DAYS: Final = 14
_SESSION_S: Final = SESSION_DAYS * 24 * 3600
_COOKIE: Final = "obagent_session"
# One slash, then nothing that a browser drops or reads as a second: that would be another site.
_OWN_PATH: Final = re.compile(r"/(?!/)[!-\[\]-~]*")

router = APIRouter(include_in_schema=False)


class Gate:
    """Stands before every route of the console, so that a new one is guarded without asking."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, keys = Request(scope), self._settings.console_keys
        request.state.signed_in = _has_session(request, keys)
        with answering(request):
            path = page_path()
            is_open = path in ("/login", "/logout") or path.startswith("/static/")
            try:
                access.check_source(request, self._settings, keyed=bool(keys))
                if not (is_open or request.state.signed_in):
                    access.require_key(request.headers, keys, "OBAGENT_CONSOLE_KEY")
            except Refusal as refusal:
                return await _turn_away(request, path, refusal)(scope, receive, send)
        return await self._app(scope, receive, send)


def _turn_away(request: Request, path: str, refusal: Refusal) -> Response:
    wants_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if isinstance(refusal, Unauthenticated) and wants_page and not path.startswith("/api/"):
        # The raw path, since a module's key may hold an encoded slash.
        wanted = request.scope["raw_path"].removeprefix(url("").encode()) or b"/"
        if query := request.scope["query_string"]:
            wanted += b"?" + query
        target = quote(wanted, safe="/?&=%+")
        return RedirectResponse(url("/login", next=None if target == "/" else target), 303)
    return refusal_response(refusal)


def _signer(keys: tuple[str, ...]) -> TimestampSigner:
    """Signed with the key itself, a session outlives a restart and ends when its key is removed."""
    return TimestampSigner(keys, salt=_COOKIE, key_derivation="hmac", digest_method=hashlib.sha256)


def _has_session(request: Request, keys: tuple[str, ...]) -> bool:
    cookie = request.cookies.get(_COOKIE)
    return bool(keys and cookie and _signer(keys).validate(cookie, max_age=_SESSION_S))


def _destination(wanted: str) -> str:
    return url(wanted if _OWN_PATH.fullmatch(wanted) else "/")


@router.get("/login")
async def login_page(request: Request, next: str = "") -> Response:
    if request.state.signed_in or not request.app.state.settings.console_keys:
        return RedirectResponse(_destination(next), 303)
    return page(request, "login.html", next=next, refused=False)


@router.post("/login")
async def log_in(request: Request) -> Response:
    settings: Settings = request.app.state.settings
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    wanted = form.get("next", "")
    key = access.matching_key(form.get("key", ""), settings.console_keys)
    if key is None:
        warn_sparingly("sign-in", "Someone tried to sign in with a wrong key.")
        return page(request, "login.html", status_code=401, next=wanted, refused=True)
    response = RedirectResponse(_destination(wanted), 303)
    response.set_cookie(
        _COOKIE,
        _signer((key,)).sign("console").decode(),
        max_age=_SESSION_S,
        path=settings.path_prefix or "/",
        secure=request.url.scheme == "https"
        or request.headers.get("origin", "").startswith("https://"),
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/logout")
async def log_out(request: Request) -> Response:
    response = RedirectResponse(url("/login"), 303)
    response.delete_cookie(_COOKIE, path=request.app.state.settings.path_prefix or "/")
    return response
