"""The request being answered, so that any macro or helper can write an address or translate."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from starlette.requests import Request

_request: ContextVar[Request | None] = ContextVar("obagent_console.request", default=None)


def current_request() -> Request | None:
    return _request.get()


@contextmanager
def answering(request: Request) -> Iterator[None]:
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)
