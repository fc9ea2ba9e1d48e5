"""Turns a template into a page."""

from collections.abc import Mapping
from typing import Any, Final

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse

from obagent_collector.accounts.roles import Caller, Permission
from obagent_console.web import assets, formats, projects, urls
from obagent_console.web.context import caller_of, current_request, is_signed_in, use_request
from obagent_console.web.language import LANGUAGES, _, _n, language
from obagent_console.web.navigation import NAVIGATION
from obagent_semconv.text import well_formed

# Every page loads these, in this order.
STYLESHEETS: Final = ("tokens", "base", "shell", "controls", "data", "values", "messages")


def _theme() -> str:
    request = current_request()
    chosen = request.cookies.get("obagent_theme", "") if request else ""
    return chosen if chosen in ("light", "dark") else "system"


def _who() -> Caller:
    return caller_of(current_request())


templates: Final = jinja2.Environment(
    loader=jinja2.PackageLoader("obagent_console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(formats.FILTERS)
templates.globals.update(
    _=_,
    _n=_n,
    language=language,
    theme=_theme,
    chosen_project=projects.chosen_project,
    is_list=projects.is_list,
    signed_in=lambda: is_signed_in(current_request()),
    who=_who,
    may=lambda permission: _who().may(Permission(permission)),
    static=assets.static,
    stylesheet=assets.stylesheet,
    imports_of=assets.imports_of,
    url=urls.url,
    this_url=urls.this_url,
    run_url=urls.run_url,
    module_url=urls.module_url,
    session_url=urls.session_url,
    LANGUAGES=LANGUAGES,
    LISTS=projects.LISTS,
    NAVIGATION=NAVIGATION,
    STYLESHEETS=STYLESHEETS,
)


def macros(template: str) -> Any:
    """The macros of a template, to call from Python."""
    return templates.get_template(template).module


def page(
    request: Request,
    template: str,
    /,
    *,
    status_code: int = 200,
    headers: Mapping[str, str] | None = None,
    **context: object,
) -> HTMLResponse:
    with use_request(request):
        html = templates.get_template(template).render(context)
    return HTMLResponse(well_formed(html), status_code, headers)
