"""Keys, people and the audit log as JSON."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request

from obagent_console.accounts import audit
from obagent_console.accounts.audit import AuditEntry
from obagent_console.accounts.storage import Account, Grant, TheAccounts, address_of
from obagent_console.web.dependencies import TheMetadata
from obagent_console.web.urls import own_address

router = APIRouter(prefix="/api", tags=["Access"])


class NewAccount(Grant):
    """A person's `name` is their email address."""

    name: str


@dataclass(kw_only=True)
class MadeKey(Account):
    """`key` is shown only this once."""

    key: str


@dataclass(kw_only=True)
class Invited(Account):
    """`link` lets its holder choose the password, once."""

    link: str


@dataclass
class KeyList:
    keys: list[Account]


@dataclass
class UserList:
    users: list[Account]


@dataclass
class AuditPage:
    entries: list[AuditEntry]


@router.get("/keys", summary="List keys")
def keys(accounts: TheAccounts) -> KeyList:
    """Those whose projects are all among the caller's."""
    return KeyList(accounts.listed("key"))


@router.post("/keys", summary="Make a key")
def create_key(accounts: TheAccounts, new: NewAccount) -> MadeKey:
    """Spans that name no project get the first of `projects`."""
    account, key = accounts.create_key(new.name.strip(), new)
    return MadeKey(**vars(account), key=key)


@router.delete("/keys", status_code=204, summary="Revoke a key")
def revoke_key(request: Request, accounts: TheAccounts, name: str) -> None:
    """It takes effect at once here, and within two seconds on other consoles and collectors."""
    accounts.revoke_key(name.strip())
    request.app.state.keys.forget()


@router.get("/users", summary="List people")
def users(accounts: TheAccounts) -> UserList:
    """Those whose projects are all among the caller's."""
    return UserList(accounts.listed("person"))


@router.post("/users", summary="Invite a person")
def invite(request: Request, accounts: TheAccounts, new: NewAccount) -> Invited:
    """No mail is sent: pass the link on. It lasts 7 days."""
    return _with_link(request, *accounts.invite(address_of(new.name), new))


@router.put("/users", summary="Change a person's role and projects")
def change_grant(accounts: TheAccounts, changed: NewAccount) -> Account:
    """It takes effect from their next request."""
    return accounts.change_grant(address_of(changed.name), changed)


@router.post("/users/reset", summary="Make a link that sets a password")
def reset(request: Request, accounts: TheAccounts, name: str) -> Invited:
    """It lasts a day, or 7 for one who has not joined yet, and ends any earlier link."""
    return _with_link(request, *accounts.new_link(address_of(name)))


@router.delete("/users", status_code=204, summary="Remove a person")
def remove(accounts: TheAccounts, name: str) -> None:
    """Their sessions end. Their annotations stay, and so do the keys that they made."""
    accounts.remove(address_of(name))


@router.get("/audit", summary="Read the audit log")
def audit_log(
    metadata: TheMetadata,
    actor: str = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> AuditPage:
    """The latest first."""
    return AuditPage(audit.read(metadata, limit, offset, actor))


def _with_link(request: Request, account: Account, token: str) -> Invited:
    return Invited(**vars(account), link=f"{own_address(request)}/join?token={token}")
