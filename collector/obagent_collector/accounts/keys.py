"""Tells whose key a request carries."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import sqlalchemy as sa

from obagent_collector import access
from obagent_collector.accounts.roles import ANYONE, API_KEY, Caller, Permission
from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import Metadata, MetadataError
from obagent_collector.metadata.tables import accounts
from obagent_collector.refusals import StoreDown, Unauthenticated
from obagent_collector.settings import Settings

KEY_PREFIX: Final = "oak_"
# How long a key is cached, and so how long another process may accept it once it is revoked.
TRUSTED_S: Final = 2
_USE_NOTED_EVERY_NS: Final = 60 * 10**9


def digest(secret: str) -> str:
    """For secrets that we made, which are too random to need a slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def caller_of(account: sa.Row[Any]) -> Caller:
    projects = None if account.projects is None else tuple(account.projects)
    has_password = account.kind == "person" and bool(account.secret)
    return Caller(account.name, account.kind, account.role, projects, has_password)


def note_use(metadata: Metadata, account: sa.Row[Any]) -> None:
    now_ns = time.time_ns()
    if now_ns - (account.last_used_ns or 0) >= _USE_NOTED_EVERY_NS:
        # A full disk must lock nobody out.
        with suppress(MetadataError), metadata.writing() as connection:
            its_row = accounts.update().where(accounts.c.name == account.name)
            connection.execute(its_row.values(last_used_ns=now_ns))


class Keys:
    """Call it only from the server's event loop."""

    def __init__(self, metadata: Metadata, settings: Settings) -> None:
        self._metadata, self._settings = metadata, settings
        self._trusted: dict[str, tuple[Caller, float]] = {}

    async def named(self, offered: str) -> Caller | None:
        """None if it does not look like a named key. Raises a `Refusal` if it is unknown."""
        if not offered.strip().startswith(KEY_PREFIX):
            return None
        hashed, asked_s = digest(offered.strip()), time.monotonic()
        caller, until_s = self._trusted.get(hashed, (None, 0))
        if asked_s < until_s:
            return caller
        try:
            caller = await asyncio.to_thread(self._look_up, hashed)
        except MetadataError as error:
            warn_rate_limited("keys", f"Cannot check keys, so their holders must retry. {error}")
            raise StoreDown("The key cannot be checked now. Try again soon.") from None
        if caller is None:
            raise Unauthenticated("The key was refused. It is mistyped, or has been revoked.")
        self._trusted[hashed] = caller, asked_s + TRUSTED_S
        return caller

    async def sender(self, headers: Mapping[str, str]) -> Caller:
        """Raises a `Refusal` unless the request may send spans."""
        offered, own = access.offered_key(headers), self._settings.api_keys
        if access.matching_key(offered, own):
            return API_KEY
        if caller := await self.named(offered):
            caller.require(Permission.SEND, "Sending spans")
            return caller
        access.require_key(headers, own, "OBAGENT_API_KEY")
        return ANYONE

    def forget(self) -> None:
        """So that a revocation holds at once in this process."""
        self._trusted.clear()

    def _look_up(self, hashed: str) -> Caller | None:
        query = sa.select(accounts).where(accounts.c.secret == hashed, accounts.c.kind == "key")
        with self._metadata.reading() as connection:
            account = connection.execute(query).first()
        if account is None:
            return None
        note_use(self._metadata, account)
        return caller_of(account)
