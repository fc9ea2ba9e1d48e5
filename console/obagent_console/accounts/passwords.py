"""Hashes passwords, and rate-limits guesses."""

import math
import secrets
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Final

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from fastapi import HTTPException

from obagent_collector.accounts.keys import digest
from obagent_collector.metadata import Metadata
from obagent_collector.metadata.database import insert_into
from obagent_collector.metadata.tables import guesses
from obagent_console.web.language import _

MIN_LENGTH: Final = 10
MAX_LENGTH: Final = 1000
FREE_GUESSES: Final = 5
_LONGEST_WAIT_S: Final = 300
_FORGET_AFTER_NS: Final = 24 * 3600 * 10**9
_HASHER: Final = PasswordHasher()
# Each takes 64 MiB.
_HASHING: Final = threading.BoundedSemaphore(2)
# Each holds one of the threads that also serve pages, and anyone may ask.
_WAITING: Final = threading.BoundedSemaphore(12)


def hashed(password: str) -> str:
    """Raises `HTTPException` for one that is too short or too long."""
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        text = _("A password has {least} to {most} characters.", least=MIN_LENGTH, most=MAX_LENGTH)
        raise HTTPException(422, text)
    with _hashing_slot():
        return _HASHER.hash(_normalized(password))


def matches(password: str, stored: str | None) -> bool:
    """Takes as long with no stored hash, so that the time tells nobody who has an account."""
    try:
        with _hashing_slot():
            return _HASHER.verify(stored or _dummy_hash(), _normalized(password))
    except (VerificationError, InvalidHashError):
        return False


def count_guess(metadata: Metadata, subject: str) -> None:
    """Counts it as wrong before the check, so that parallel guesses gain nothing. Raises a 429."""
    # People type passwords into the field for the address.
    own, now_ns = guesses.c.subject == digest(subject), time.time_ns()
    with metadata.writing() as connection:
        connection.execute(guesses.delete().where(guesses.c.last_ns < now_ns - _FORGET_AFTER_NS))
        adding = insert_into(connection, guesses).on_conflict_do_nothing()
        connection.execute(adding, {"subject": digest(subject), "wrong": 0, "last_ns": now_ns})
        found = connection.execute(sa.select(guesses).where(own).with_for_update()).one()
        if found.wrong >= FREE_GUESSES:
            pause_s = min(5 << min(found.wrong - FREE_GUESSES, 10), _LONGEST_WAIT_S)
            if (left_s := math.ceil(pause_s - (now_ns - found.last_ns) / 1e9)) > 0:
                text = _("Too many failed attempts. Wait {n} s.", n=left_s)
                raise HTTPException(429, text, {"Retry-After": str(left_s)})
        connection.execute(
            guesses.update().where(own).values(wrong=found.wrong + 1, last_ns=now_ns)
        )


def forget_guesses(connection: sa.Connection, subject: str) -> None:
    connection.execute(guesses.delete().where(guesses.c.subject == digest(subject)))


def take_back_guess(connection: sa.Connection, subject: str) -> None:
    own = guesses.update().where(guesses.c.subject == digest(subject))
    connection.execute(own.values(wrong=guesses.c.wrong - 1))


@contextmanager
def _hashing_slot() -> Iterator[None]:
    if not _WAITING.acquire(blocking=False):
        text = _("Too many are signing in at once. Try again in a moment.")
        raise HTTPException(429, text, {"Retry-After": "2"})
    try:
        with _HASHING:
            yield
    finally:
        _WAITING.release()


def _normalized(password: str) -> bytes:
    """Keyboards differ in how they spell an accented letter."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _dummy_hash() -> str:
    return _HASHER.hash(secrets.token_bytes())
