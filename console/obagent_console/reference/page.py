"""The JSON API's reference. It is written here, since the usual viewers load from a CDN."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from obagent_collector.accounts.roles import ANYONE
from obagent_console.reference.openapi import reference
from obagent_console.rendering.code import code
from obagent_console.rendering.markdown import markdown
from obagent_console.web.dependencies import TheCaller
from obagent_console.web.templating import page
from obagent_console.web.urls import own_address

router = APIRouter(include_in_schema=False)


@router.get("/api/openapi.json")
def openapi(request: Request) -> Response:
    """FastAPI's own route for this would need no permission."""
    prefix = request.scope["root_path"]
    return JSONResponse(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))


@router.get("/docs")
def docs(request: Request, caller: TheCaller) -> Response:
    needs_key = caller is not ANYONE
    return page(
        request,
        "reference/page.html",
        reference=reference(request.app.openapi(), own_address(request), needs_key=needs_key),
        needs_key=needs_key,
        markdown=markdown,
        code=code,
    )
