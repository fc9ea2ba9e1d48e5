"""An error is a page for a browser, and `{"detail": ...}` for a program."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import MetadataError
from obagent_collector.refusals import Refusal
from obagent_collector.store import DiskFull, StoreUnavailable
from obagent_console.web.context import use_request
from obagent_console.web.language import N_, _
from obagent_console.web.middleware import HEADERS
from obagent_console.web.templating import page
from obagent_console.web.urls import page_path
from obagent_evals.comparison.findings import CannotCompare

# Starlette re-raises what only the handler of `Exception` takes, so that the server logs it.
_EXPECTED: Final = (
    HTTPException,
    RequestValidationError,
    CannotCompare,
    Refusal,
    StoreUnavailable,
    MetadataError,
)
_TITLES: Final = {
    403: N_("Permission denied"),
    404: N_("Not found"),
    500: N_("Something went wrong"),
    503: N_("Temporarily unavailable"),
}


class _Problem(NamedTuple):
    status: int
    detail: str
    headers: Mapping[str, str] | None = None


def install(app: FastAPI) -> None:
    for kind in (*_EXPECTED, Exception):
        app.add_exception_handler(kind, _error_response)


def wants_page(request: Request) -> bool:
    with use_request(request):
        is_api = page_path().startswith("/api/")
    return not is_api and "text/html" in request.headers.get("accept", "")


def _error_response(request: Request, error: Exception) -> Response:
    with use_request(request):
        status, detail, own_headers = _describe(error)
        title = _(_TITLES.get(status, N_("The request failed")))
    # The response to a crash is sent from outside our middleware.
    headers = {**HEADERS, **(own_headers or {})}
    if status == 503:
        headers.setdefault("Retry-After", "2")
    if not wants_page(request):
        return JSONResponse({"detail": detail}, status, headers)
    return page(
        request,
        "error.html",
        status_code=status,
        headers=headers,
        status=status,
        title=title,
        detail=detail,
    )


def _describe(error: Exception) -> _Problem:
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            return _Problem(404, _("No page has this address."))
        case HTTPException():
            return _Problem(error.status_code, error.detail, error.headers)
        case Refusal():
            return _Problem(error.http_status, str(error), error.http_headers())
        case CannotCompare():
            return _Problem(400, str(error))
        case RequestValidationError():
            faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
            return _Problem(422, "; ".join(faults))
        case DiskFull():
            return _Problem(503, str(error))
        case MetadataError():
            warn_rate_limited("read", f"The metadata database did not answer the console. {error}")
            text = _("The metadata database is down or its disk is full. See the server's log.")
            return _Problem(503, text)
        case StoreUnavailable():
            warn_rate_limited("read", f"The store did not answer the console. {error}")
            return _Problem(503, _("The store is down or its disk is full. See the server's log."))
    return _Problem(500, _("This is a bug in the console. The server's log has the traceback."))
