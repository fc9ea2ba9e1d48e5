"""Signing in with a password or a key, choosing a password, and signing out."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Form, HTTPException, Request, Response

from obagent_collector import access
from obagent_collector.accounts.keys import caller_of, digest
from obagent_collector.accounts.roles import CONSOLE_KEY, NOBODY, Permission
from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import Metadata
from obagent_collector.metadata.tables import accounts
from obagent_collector.settings import Settings
from obagent_console.accounts import audit, passwords, sessions, storage, tokens
from obagent_console.web.dependencies import TheCaller, TheMetadata
from obagent_console.web.language import _
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)

FormField = Annotated[str, Form()]


@router.get("/login")
def login_page(request: Request, caller: TheCaller, next: str = "") -> Response:
    return sign_in_page(request, next) if caller is NOBODY else sessions.redirect_to(next)


def sign_in_page(
    request: Request, wanted: str, refusal: HTTPException | None = None, email: str | None = None
) -> Response:
    """`email` is None unless that form was the one sent."""
    return page(
        request,
        "accounts/login.html",
        status_code=refusal.status_code if refusal else 200,
        headers=refusal.headers if refusal else None,
        next=wanted,
        problem=refusal.detail if refusal else "",
        email=email,
        has_people=storage.has_anyone_joined(request.app.state.metadata),
        has_provider=bool(request.app.state.settings.oidc_issuer),
    )


@router.post("/login")
def log_in(
    request: Request,
    metadata: TheMetadata,
    email: FormField = "",
    password: FormField = "",
    key: FormField = "",
    next: FormField = "",
) -> Response:
    try:
        if email:
            token = _by_password(request, metadata, storage.address_of(email), password)
        else:
            token = _by_key(request, metadata, key.strip())
    except HTTPException as refusal:
        return sign_in_page(request, next, refusal, email or None)
    return sessions.signed_in(request, token, next)


def _by_password(request: Request, metadata: Metadata, address: str, password: str) -> str:
    checked = _check_password(metadata, address, password)
    with metadata.writing() as connection:
        _confirm_password(connection, address, checked)
        sessions.end(connection, request, request.app.state.settings)
        audit.add(connection, address, "signed in", "with a password")
        return sessions.start(connection, address)


def _check_password(metadata: Metadata, address: str, password: str) -> str:
    """Gives the hash that it matched."""
    passwords.count_guess(metadata, address)
    with metadata.reading() as connection:
        person = storage.find_person(connection, address)
    if passwords.matches(password, person.secret if person else None) and person:
        return str(person.secret)
    warn_rate_limited("sign-in", "Someone tried to sign in with a wrong address or password.")
    if person:
        audit.add_or_log(metadata, address, "sign-in refused", "a wrong password")
    raise _wrong_password()


def _confirm_password(connection: sa.Connection, address: str, checked: str) -> None:
    """Checking takes a while, in which a new password or a removal may have come."""
    person = storage.find_person(connection, address)
    if person is None or person.secret != checked:
        raise _wrong_password()
    passwords.forget_guesses(connection, address)


def _wrong_password() -> HTTPException:
    return HTTPException(401, _("The email or the password is wrong."))


def _by_key(request: Request, metadata: Metadata, key: str) -> str:
    settings: Settings = request.app.state.settings
    guesser = f"keys from {request.client.host if request.client else ''}"
    passwords.count_guess(metadata, guesser)
    query = sa.select(accounts).where(accounts.c.secret == digest(key), accounts.c.kind == "key")
    with metadata.writing() as connection:
        if access.matching_key(key, settings.console_keys):
            name, token = CONSOLE_KEY.name, sessions.start_with_console_key(connection, key)
            # Not for a named key, whose holder could then guess at this one without end.
            passwords.forget_guesses(connection, guesser)
        elif (named := connection.execute(query).first()) and caller_of(named).may(Permission.READ):
            name, token = named.name, sessions.start(connection, named.name)
            passwords.take_back_guess(connection, guesser)
        else:
            warn_rate_limited("key", "Someone tried to sign in with a wrong key.")
            raise HTTPException(401, _("That key is not valid for this console."))
        sessions.end(connection, request, settings)
        audit.add(connection, name, "signed in", "with a key")
    return token


@router.post("/logout")
def log_out(request: Request, metadata: TheMetadata, caller: TheCaller) -> Response:
    if request.state.signed_in:
        with metadata.writing() as connection:
            sessions.end(connection, request, request.app.state.settings)
            audit.add(connection, caller.name, "signed out")
    return sessions.signed_out(request)


@router.get("/join")
def join_page(request: Request, metadata: TheMetadata, token: str = "") -> Response:
    """A GET does not use the link up, since chat and mail programs fetch links to preview them."""
    return _password_page(request, _account_of_link(metadata, token), token)


@router.post("/join")
def join(
    request: Request, metadata: TheMetadata, token: FormField = "", password: FormField = ""
) -> Response:
    address = _account_of_link(metadata, token)
    try:
        secret = passwords.hashed(password)
    except HTTPException as refusal:
        return _password_page(request, address, token, refusal)
    with metadata.writing() as connection:
        storage.find_person(connection, address)
        if (link := tokens.consume(connection, token, *tokens.LINKS)) is None:
            raise _invalid_link()
        sessions.end(connection, request, request.app.state.settings)
        session = _set_password(connection, address, secret, f"by {link.purpose}")
    request.app.state.sign_in.is_required = True
    return sessions.signed_in(request, session)


def _account_of_link(metadata: Metadata, token: str) -> str:
    with metadata.reading() as connection:
        if link := tokens.find(connection, token, *tokens.LINKS):
            return str(link.account)
    raise _invalid_link()


def _invalid_link() -> HTTPException:
    return HTTPException(410, _("This link is wrong, used or expired. Ask an admin for a new one."))


@router.get("/password")
def password_page(request: Request, caller: TheCaller) -> Response:
    if not caller.has_password:
        raise HTTPException(404, _("You signed in with no password, so there is none to change."))
    return _password_page(request, caller.name, "")


@router.post("/password")
def change_password(
    request: Request,
    caller: TheCaller,
    metadata: TheMetadata,
    current: FormField = "",
    password: FormField = "",
) -> Response:
    try:
        checked = _check_password(metadata, caller.name, current)
        secret = passwords.hashed(password)
    except HTTPException as refusal:
        return _password_page(request, caller.name, "", refusal)
    with metadata.writing() as connection:
        _confirm_password(connection, caller.name, checked)
        session = _set_password(connection, caller.name, secret, "by the old one")
    return sessions.signed_in(request, session)


def _set_password(connection: sa.Connection, address: str, secret: str, how: str) -> str:
    """Ends every session and link, and gives a new session."""
    storage.change(connection, address, secret=secret)
    tokens.revoke(connection, address)
    passwords.forget_guesses(connection, address)
    audit.add(connection, address, "password set", how)
    audit.add(connection, address, "signed in", "with a new password")
    return sessions.start(connection, address)


def _password_page(
    request: Request, address: str, token: str, refusal: HTTPException | None = None
) -> Response:
    return page(
        request,
        "accounts/password.html",
        status_code=refusal.status_code if refusal else 200,
        headers={"Cache-Control": "no-store"},
        address=address,
        token=token,
        problem=refusal.detail if refusal else "",
        least=passwords.MIN_LENGTH,
    )
