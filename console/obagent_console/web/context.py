"""The request being answered, so that any macro or helper can write an address or translate."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from starlette.requests import Request

from obagent_collector.accounts.roles import ANYONE, NOBODY, Caller

_request: ContextVar[Request | None] = ContextVar("obagent_console.request", default=None)


def current_request() -> Request | None:
    return _request.get()


def caller_of(request: Request | None) -> Caller:
    """Set by the authentication middleware. An app without that is open to anyone."""
    return getattr(request.state, "caller", ANYONE) if request else NOBODY


def is_signed_in(request: Request | None) -> bool:
    return bool(request and getattr(request.state, "signed_in", False))


@contextmanager
def use_request(request: Request) -> Iterator[None]:
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)
