"""The JSON API's reference. It is written here, since the usual viewers load from a CDN."""

from fastapi import APIRouter, Request, Response

from obagent_console.reference.openapi import reference
from obagent_console.rendering.code import code
from obagent_console.rendering.markdown import markdown
from obagent_console.run_list.first_run import own_address
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/docs")
def docs(request: Request) -> Response:
    needs_key = bool(request.app.state.settings.console_keys)
    return page(
        request,
        "reference/page.html",
        reference=reference(request.app.openapi(), own_address(request), needs_key=needs_key),
        needs_key=needs_key,
        markdown=markdown,
        code=code,
    )
