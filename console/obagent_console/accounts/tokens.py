"""Random secrets that expire, for cookies and links. Only their hashes are kept."""

import secrets
import time
from collections.abc import Callable, Collection
from typing import Any, Final, Literal

import sqlalchemy as sa

from obagent_collector.accounts.keys import digest
from obagent_collector.metadata.tables import tokens

Purpose = Literal["session", "invitation", "reset", "provider"]
LINKS: Final[tuple[Purpose, ...]] = ("invitation", "reset")
_DAY_S: Final = 24 * 3600
LIFETIMES_S: Final[dict[Purpose, int]] = {
    "session": 14 * _DAY_S,
    "invitation": 7 * _DAY_S,
    "reset": _DAY_S,
    "provider": 600,
}


def issue(
    connection: sa.Connection,
    purpose: Purpose,
    account: str | None = None,
    hashing: Callable[[str], str] = digest,
) -> str:
    token, now_ns = secrets.token_urlsafe(32), time.time_ns()
    expires_ns = now_ns + LIFETIMES_S[purpose] * 10**9
    connection.execute(tokens.delete().where(tokens.c.expires_ns < now_ns))
    row = {"hash": hashing(token), "purpose": purpose, "account": account, "expires_ns": expires_ns}
    connection.execute(tokens.insert(), row)
    return token


def is_valid(hashes: Collection[str], *purposes: Purpose) -> sa.ColumnElement[bool]:
    is_one = tokens.c.hash.in_(hashes) & tokens.c.purpose.in_(purposes)
    return is_one & (tokens.c.expires_ns > time.time_ns())


def find(connection: sa.Connection, token: str, *purposes: Purpose) -> sa.Row[Any] | None:
    return connection.execute(sa.select(tokens).where(is_valid([digest(token)], *purposes))).first()


def consume(connection: sa.Connection, token: str, *purposes: Purpose) -> sa.Row[Any] | None:
    """Of those who try at once, one gets it."""
    taking = tokens.delete().where(is_valid([digest(token)], *purposes)).returning(tokens)
    return connection.execute(taking).first()


def revoke(connection: sa.Connection, account: str, *purposes: Purpose) -> None:
    """With no purposes, all that the account has."""
    of_purpose = [tokens.c.purpose.in_(purposes)] if purposes else []
    connection.execute(tokens.delete().where(tokens.c.account == account, *of_purpose))
