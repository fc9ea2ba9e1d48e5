"""An error is a page for a reader, and `{"detail": ...}` for a program."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from obagent_collector.refusals import Forbidden
from obagent_collector.store import StoreUnavailable
from obagent_console.web.context import use_request
from obagent_console.web.language import _
from obagent_console.web.middleware import HEADERS
from obagent_console.web.templating import page
from obagent_console.web.urls import page_path
from obagent_evals.comparison.findings import CannotCompare


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, CannotCompare, Forbidden, Exception):
        app.add_exception_handler(kind, _answer)
    for_programs: Any = app.exception_handlers.get(StoreUnavailable)

    async def store_is_down(request: Request, error: Exception) -> Response:
        """The app's own handler logs the cause, and its answer is the one for programs."""
        refusal: Response | None = await for_programs(request, error) if for_programs else None
        return refusal if refusal and not wants_page(request) else _answer(request, error)

    app.add_exception_handler(StoreUnavailable, store_is_down)


def wants_page(request: Request) -> bool:
    with use_request(request):
        is_api = page_path().startswith("/api/")
    return not is_api and "text/html" in request.headers.get("accept", "")


def _answer(request: Request, error: Exception) -> Response:
    with use_request(request):
        status, title, detail = _describe(error)
        # The answer to a crash is sent from outside our middleware.
        headers = {**HEADERS, **(getattr(error, "headers", None) or {})}
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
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


def _describe(error: Exception) -> tuple[int, str, str]:
    if isinstance(error, HTTPException):
        if error.status_code != HTTPStatus.NOT_FOUND:
            return error.status_code, _("That did not work"), error.detail
        is_stock = error.detail == HTTPStatus.NOT_FOUND.phrase
        return 404, _("Not found"), _("No page has this address.") if is_stock else error.detail
    if isinstance(error, Forbidden):
        return 403, _("You may not do that"), str(error)
    if isinstance(error, CannotCompare):
        return 400, _("That did not work"), str(error)
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return 422, _("That did not work"), faults
    if isinstance(error, StoreUnavailable):
        advice = _("Try again in a moment. The server's log has the cause.")
        return 503, _("The store does not answer"), advice
    advice = _("This is a fault in the console. The server's log has the traceback.")
    return 500, _("Something went wrong"), advice
