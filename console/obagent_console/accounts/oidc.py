"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, Final
from urllib.parse import quote, unquote

import requests
import sqlalchemy as sa
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from joserfc.errors import JoseError

from obagent_collector.accounts.keys import digest
from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import Metadata
from obagent_collector.settings import Settings
from obagent_console.accounts import audit, sessions, storage, tokens
from obagent_console.accounts.sign_in import sign_in_page
from obagent_console.web.dependencies import TheMetadata
from obagent_console.web.language import _
from obagent_console.web.urls import own_address

_COOKIE: Final = "obagent_provider"
_TIMEOUT_S: Final = 15

router = APIRouter(prefix="/login/oidc", include_in_schema=False)


class _Client(OAuth2Mixin, OpenIDMixin, BaseApp):  # type: ignore[misc]
    client_cls = OAuth2Session


@cache
def _client(settings: Settings) -> Any:
    """It reads the provider's description and keys when it first needs them, and keeps them."""
    if not settings.oidc_issuer:
        raise HTTPException(404)
    return _Client(
        FrameworkIntegration("provider"),
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret,
        server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid email",
            "code_challenge_method": "S256",
            "default_timeout": _TIMEOUT_S,
        },
    )


@router.get("")
def start(request: Request, metadata: TheMetadata, next: str = "") -> Response:
    """The state, the nonce and the verifier all derive from one secret, which the browser keeps."""
    client = _client(request.app.state.settings)
    with metadata.writing() as connection:
        token = tokens.issue(connection, "provider")
    derived = {use: _derived(use, token) for use in ("state", "nonce", "code_verifier")}
    try:
        with _provider_errors():
            asked = client.create_authorization_url(_redirect_uri(request), **derived)
    except HTTPException as refusal:
        return sign_in_page(request, next, refusal)
    response = RedirectResponse(asked["url"], 303)
    kept = f"{token}.{quote(next[:1000], safe='')}"
    sessions.set_cookie(request, response, _COOKIE, kept, tokens.LIFETIMES_S["provider"])
    return response


@router.get("/callback")
def callback(request: Request, metadata: TheMetadata, code: str = "", state: str = "") -> Response:
    client = _client(request.app.state.settings)
    kept = request.cookies.get(sessions.cookie_name(request, _COOKIE), "")
    token, _dot, wanted = kept.partition(".")
    try:
        with metadata.writing() as connection:
            is_ours = code and state == _derived("state", token)
            if not (is_ours and tokens.consume(connection, token, "provider")):
                raise _sign_in_failed()
        claims = _claims(client, _redirect_uri(request), code, token)
        response = sessions.signed_in(
            request, _start_session(request, metadata, claims), unquote(wanted)
        )
    except HTTPException as refusal:
        response = sign_in_page(request, unquote(wanted), refusal)
    sessions.set_cookie(request, response, _COOKIE, "", 0)
    return response


def _claims(client: Any, redirect_uri: str, code: str, token: str) -> Mapping[str, Any]:
    with _provider_errors():
        verifier = _derived("code_verifier", token)
        granted = client.fetch_access_token(redirect_uri, code=code, code_verifier=verifier)
        expected = {
            "iss": {"essential": True, "values": [client.load_server_metadata().get("issuer")]},
            "aud": {"essential": True, "values": [client.client_id]},
        }
        nonce = _derived("nonce", token)
        claims: Mapping[str, Any] | None = client.parse_id_token(granted, nonce, expected)
        if claims is None:
            raise ValueError("it gave no ID token")
        if "email" in claims and "email_verified" in claims:
            return claims
        # Some providers keep the address out of the token.
        more = client.userinfo(token=granted)
        if more.get("sub") != claims["sub"]:
            raise ValueError("it described another person than its token names")
        return {**claims, **{name: more.get(name) for name in ("email", "email_verified")}}


def _start_session(request: Request, metadata: Metadata, claims: Mapping[str, Any]) -> str:
    settings: Settings = request.app.state.settings
    stated = str(claims.get("email") or "")
    address, subject = storage.address_of(stated), f"{claims['iss']} {claims['sub']}"
    try:
        # Lowering the case of other letters could make one person's address into another's.
        is_valid = stated.isascii() and storage.is_address(address)
        if not is_valid or str(claims.get("email_verified")).lower() != "true":
            raise HTTPException(403, _("The provider has not verified your address."))
        if address.rpartition("@")[2] not in settings.oidc_domains:
            raise HTTPException(403, _("{name} is not in a domain that may sign in.", name=address))
        with metadata.writing() as connection:
            _link_account(connection, settings, address, subject)
            sessions.end(connection, request, settings)
            audit.add(connection, address, "signed in", "through the provider")
            return sessions.start(connection, address)
    except HTTPException:
        audit.add_or_log(metadata, address, "sign-in refused", "through the provider")
        raise


def _link_account(
    connection: sa.Connection, settings: Settings, address: str, subject: str
) -> None:
    person = storage.find_person(connection, address)
    if person is None:
        role: Any = settings.oidc_role or "viewer"
        grant = storage.Grant(role=role, projects=None if settings.oidc_role else [])
        storage.create(connection, address, "person", address, subject=subject, **grant.columns())
        audit.add(connection, address, "person joined", f"{address}: {grant}")
    elif person.role is None or person.subject not in (None, subject):
        # Removed, or the address has passed to someone else.
        raise HTTPException(403, _("{name} has no access here. Ask an admin.", name=address))
    elif person.subject is None:
        # Whoever had the invitation may not have been the owner of the address.
        storage.change(connection, address, subject=subject, secret=None)
        tokens.revoke(connection, address)


@contextmanager
def _provider_errors() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        warn_rate_limited("provider", f"The OpenID provider did not answer as it should. {error}")
        raise HTTPException(424, _("The provider did not answer. See the server's log.")) from None
    except (AuthlibBaseError, JoseError, ValueError, RuntimeError) as error:
        warn_rate_limited("code", f"Signing in through the OpenID provider failed: {error}")
        raise _sign_in_failed() from None


def _sign_in_failed() -> HTTPException:
    return HTTPException(401, _("The sign-in was refused or has expired. Try again."))


def _derived(use: str, token: str) -> str:
    return digest(f"{use} {token}")


def _redirect_uri(request: Request) -> str:
    return f"{own_address(request)}{router.prefix}/callback"
