"""People and keys, as an admin manages them. Refusals are `HTTPException` or `Forbidden`."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Final, Literal

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from obagent_collector.accounts.keys import KEY_PREFIX, caller_of, digest
from obagent_collector.accounts.roles import Caller, Permission, Role
from obagent_collector.metadata import Metadata
from obagent_collector.metadata.tables import accounts
from obagent_console.accounts import audit, tokens
from obagent_console.web.dependencies import TheCaller, TheMetadata
from obagent_console.web.language import _
from obagent_console.web.projects import checked_name
from obagent_semconv.text import storable

Kind = Literal["person", "key"]

_KEY_NAME: Final = re.compile(r"\w[\w.-]{0,99}")
_ADDRESS: Final = re.compile(r"[^@\s/,;<>]{1,64}@[^@\s/,;<>]{1,130}")
_HAS_JOINED: Final = accounts.c.secret.is_not(None) | accounts.c.subject.is_not(None)


class Grant(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: Role
    projects: list[Annotated[str, AfterValidator(checked_name)]] | None = Field(
        None, max_length=200, description="If not given, every project."
    )

    def columns(self) -> dict[str, Any]:
        projects = None if self.projects is None else list(dict.fromkeys(self.projects))
        return {"role": self.role, "projects": projects}

    def __str__(self) -> str:
        where = "every project" if self.projects is None else ", ".join(self.projects)
        return f"{self.role} on {where or 'no project'}"


@dataclass(kw_only=True)
class Account:
    """`projects` is null for every project. `last_used_at` is right to a minute."""

    name: str
    role: Role
    projects: list[str] | None
    signs_in_with: Literal["key", "password", "provider", "invitation"]
    created_by: str
    created_at: datetime
    last_used_at: datetime | None


def address_of(typed: str) -> str:
    return storable(typed).strip().lower()


def is_address(address: str) -> bool:
    return address.isprintable() and bool(_ADDRESS.fullmatch(address))


def find_person(connection: sa.Connection, address: str) -> sa.Row[Any] | None:
    """Also one who was removed. The row is locked until the transaction ends."""
    query = sa.select(accounts).where(accounts.c.name == address, accounts.c.kind == "person")
    return connection.execute(query.with_for_update()).first()


def change(connection: sa.Connection, name: str, **columns: Any) -> None:
    connection.execute(accounts.update().where(accounts.c.name == name).values(**columns))


def create(connection: sa.Connection, name: str, kind: Kind, by: str, **columns: Any) -> None:
    made = {"name": name, "kind": kind, "created_by": by, "created_ns": time.time_ns()}
    connection.execute(accounts.insert().values(**made, **columns))


def has_anyone_joined(metadata: Metadata) -> bool:
    query = sa.select(accounts.c.name).where(accounts.c.kind == "person", _HAS_JOINED).limit(1)
    with metadata.reading() as connection:
        return connection.scalar(query) is not None


class Accounts:
    """Those that an admin may manage: the ones with no project beyond the admin's own."""

    def __init__(self, metadata: Metadata, admin: Caller, has_console_key: bool) -> None:
        self._metadata, self._admin, self._has_console_key = metadata, admin, has_console_key

    def listed(self, kind: Kind) -> list[Account]:
        query = sa.select(accounts).where(accounts.c.kind == kind, accounts.c.role.is_not(None))
        with self._metadata.reading() as connection:
            rows = connection.execute(query.order_by(accounts.c.name)).all()
        return [_shown(row) for row in rows if self._admin.covers(caller_of(row).projects)]

    def create_key(self, name: str, grant: Grant) -> tuple[Account, str]:
        if not _KEY_NAME.fullmatch(name) or name.upper().startswith("OBAGENT_"):
            text = _(
                "A key's name has up to 100 letters, digits, dots, dashes and underscores, and "
                "does not begin with OBAGENT_."
            )
            raise HTTPException(422, text)
        if grant.projects == []:
            raise HTTPException(422, _("A key needs at least one project."))
        self._check(grant)
        key = KEY_PREFIX + secrets.token_hex(24)
        with self._changing("key created", f"{name}: {grant}") as connection:
            create(connection, name, "key", self._admin.name, secret=digest(key), **grant.columns())
            return _shown(self._managed(connection, "key", name)), key

    def revoke_key(self, name: str) -> None:
        with self._changing("key revoked", name) as connection:
            self._managed(connection, "key", name)
            connection.execute(accounts.delete().where(accounts.c.name == name))

    def invite(self, address: str, grant: Grant) -> tuple[Account, str]:
        if not is_address(address):
            raise HTTPException(422, _("Give an email address, such as name@example.com."))
        self._check(grant, "person")
        with self._changing("person invited", f"{address}: {grant}") as connection:
            removed = accounts.c.name == address, accounts.c.role.is_(None)
            connection.execute(accounts.delete().where(*removed))
            create(connection, address, "person", self._admin.name, **grant.columns())
            self._require_an_admin(connection)
            token = tokens.issue(connection, "invitation", address)
            return _shown(self._managed(connection, "person", address)), token

    def change_grant(self, address: str, grant: Grant) -> Account:
        self._check(grant, "person")
        with self._changing("access changed", f"{address}: {grant}") as connection:
            was = self._managed(connection, "person", address)
            change(connection, address, **grant.columns())
            self._require_an_admin(connection, was)
            return _shown(self._managed(connection, "person", address))

    def new_link(self, address: str) -> tuple[Account, str]:
        """It takes the place of any earlier one. The password works until it is used."""
        with self._changing("link made", address) as connection:
            person = self._managed(connection, "person", address)
            if person.subject:
                text = _("{name} signs in through the provider, with no password.", name=address)
                raise HTTPException(409, text)
            tokens.revoke(connection, address, *tokens.LINKS)
            purpose: tokens.Purpose = "reset" if person.secret else "invitation"
            return _shown(person), tokens.issue(connection, purpose, address)

    def remove(self, address: str) -> None:
        with self._changing("person removed", address) as connection:
            was = self._managed(connection, "person", address)
            change(connection, address, role=None, projects=[], secret=None, subject=None)
            tokens.revoke(connection, address)
            self._require_an_admin(connection, was)

    @contextmanager
    def _changing(self, action: str, target: str) -> Iterator[sa.Connection]:
        try:
            with self._metadata.writing() as connection:
                if connection.dialect.name == "postgresql":
                    # Else two admins could remove each other at once.
                    connection.exec_driver_sql("LOCK TABLE accounts IN EXCLUSIVE MODE")
                yield connection
                audit.add(connection, self._admin.name, action, target)
        except sa.exc.IntegrityError:
            raise HTTPException(409, _("That name is taken.")) from None

    def _check(self, grant: Grant, kind: Kind = "key") -> None:
        if kind == "person" and grant.role == "sender":
            raise HTTPException(422, _("A sender can read nothing, so that role is for keys."))
        for project in [""] if grant.projects is None else grant.projects:
            self._admin.require_project(project)

    def _managed(self, connection: sa.Connection, kind: Kind, name: str) -> sa.Row[Any]:
        its = accounts.c.name == storable(name), accounts.c.kind == kind
        row = connection.execute(sa.select(accounts).where(*its)).first()
        if row is None or row.role is None or not self._admin.covers(caller_of(row).projects):
            text = _("There is no {name} among those you manage.", name=storable(name[:200]))
            raise HTTPException(404, text)
        return row

    def _require_an_admin(self, connection: sa.Connection, was: sa.Row[Any] | None = None) -> None:
        """With no console key, nobody could let anyone in again. `was` is who has just changed."""
        query = sa.select(accounts).where(accounts.c.kind == "person", accounts.c.role.is_not(None))
        people = connection.execute(query).all()
        had_joined = was is not None and was.secret and caller_of(was).may(Permission.SERVER)
        if self._has_console_key or not (people or had_joined):
            return
        admins = [one for one in people if caller_of(one).may(Permission.SERVER)]
        if not any(one.secret or not had_joined for one in admins):
            text = _(
                "This server has no console key, so it needs a person who is admin on every "
                "project. Invite one first, and let them sign in."
            )
            raise HTTPException(409, text)


async def _accounts(request: Request, metadata: TheMetadata, caller: TheCaller) -> Accounts:
    return Accounts(metadata, caller, bool(request.app.state.settings.console_keys))


TheAccounts = Annotated[Accounts, Depends(_accounts)]


def _shown(row: sa.Row[Any]) -> Account:
    way: Any = "provider" if row.subject else "password" if row.secret else "invitation"
    return Account(
        name=row.name,
        role=row.role,
        projects=row.projects,
        signs_in_with="key" if row.kind == "key" else way,
        created_by=row.created_by,
        created_at=datetime.fromtimestamp(row.created_ns // 10**9, UTC),
        last_used_at=row.last_used_ns and datetime.fromtimestamp(row.last_used_ns // 10**9, UTC),
    )
