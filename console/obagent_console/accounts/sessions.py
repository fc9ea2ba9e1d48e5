"""Sessions. The cookie holds a token and nothing else, so the server can end any of them."""

import hmac
import re
from functools import partial
from typing import Final

import sqlalchemy as sa
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from obagent_collector.accounts.keys import caller_of, digest, note_use
from obagent_collector.accounts.roles import CONSOLE_KEY, Caller
from obagent_collector.metadata import Metadata
from obagent_collector.metadata import tables as t
from obagent_collector.settings import Settings
from obagent_console.accounts import tokens
from obagent_console.web.urls import url

_COOKIE: Final = "obagent_session"
_MAX_COOKIES: Final = 20
# One slash, then nothing that a browser drops or reads as a second: that would be another site.
_OWN_PATH: Final = re.compile(r"/(?!/)[!-\[\]-~]*")


def has_cookie(request: Request) -> bool:
    return any(name.startswith(_COOKIE) for name in request.cookies)


def find(request: Request, metadata: Metadata, settings: Settings) -> Caller | None:
    query = (
        sa.select(t.accounts)
        .select_from(t.tokens.outerjoin(t.accounts))
        .where(tokens.is_valid(_hashes(request, settings), "session"))
        .order_by(t.tokens.c.expires_ns.desc())
    )
    with metadata.reading() as connection:
        account = connection.execute(query).first()
    if account is None:
        return None
    if account.name is None:
        return CONSOLE_KEY
    note_use(metadata, account)
    return caller_of(account)


def start(connection: sa.Connection, account: str) -> str:
    return tokens.issue(connection, "session", account)


def start_with_console_key(connection: sa.Connection, key: str) -> str:
    """Its hash depends on the key, so it ends when the server no longer has that key."""
    return tokens.issue(connection, "session", hashing=partial(_hash_with, key))


def end(connection: sa.Connection, request: Request, settings: Settings) -> None:
    connection.execute(
        t.tokens.delete().where(tokens.is_valid(_hashes(request, settings), "session"))
    )


def redirect_to(wanted: str) -> RedirectResponse:
    return RedirectResponse(url(wanted if _OWN_PATH.fullmatch(wanted) else "/"), 303)


def signed_in(request: Request, token: str, wanted: str = "") -> Response:
    response = redirect_to(wanted)
    set_cookie(request, response, _COOKIE, token, tokens.LIFETIMES_S["session"])
    return response


def signed_out(request: Request) -> Response:
    response = RedirectResponse(url("/login"), 303)
    set_cookie(request, response, _COOKIE, "", 0)
    return response


def cookie_name(request: Request, stem: str) -> str:
    """Browsers keep cookies by host and not by port, so each console has names of its own."""
    address = request.app.state.settings.public_url or request.headers.get("host", "")
    return f"{stem}_{digest(address)[:8]}"


def set_cookie(request: Request, response: Response, stem: str, value: str, age_s: int) -> None:
    response.set_cookie(
        cookie_name(request, stem),
        value,
        max_age=age_s,
        path=request.app.state.settings.path_prefix or "/",
        secure=is_over_tls(request),
        httponly=True,
        samesite="lax",
    )


def is_over_tls(request: Request) -> bool:
    """A proxy may have replaced `Host`, and only a form's request has an `Origin`."""
    came_by = request.headers.get("origin") or request.app.state.settings.public_url or ""
    return request.url.scheme == "https" or came_by.startswith("https://")


def _hashes(request: Request, settings: Settings) -> list[str]:
    """Of any console's cookie, since those that share a database share their sessions."""
    offered = [value for name, value in request.cookies.items() if name.startswith(_COOKIE)]
    return [
        hashed
        for token in offered[-_MAX_COOKIES:]
        for hashed in (digest(token), *(_hash_with(key, token) for key in settings.console_keys))
    ]


def _hash_with(key: str, token: str) -> str:
    return hmac.new(key.encode(), token.encode(errors="replace"), "sha256").hexdigest()
