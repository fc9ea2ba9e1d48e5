"""The project that lists are filtered by: from the address, or else the remembered one.

This is a convenience, not access control: `dependencies` decides what may be read.
"""

from typing import Annotated, Final
from urllib.parse import unquote

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from obagent_collector.store.reader import Reader
from obagent_console.web.context import current_request
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.urls import page_path, this_url

# The pages that take `?project=`.
LISTS: Final = frozenset(
    {
        "/",
        "/alerts",
        "/datasets",
        "/judges",
        "/modules",
        "/monitors",
        "/releases",
        "/scores",
        "/sessions",
        "/trials",
    }
)
_COOKIE: Final = "obagent_project"
_MAX_PROJECTS: Final = 500

router = APIRouter(include_in_schema=False)


def checked_name(typed: str) -> str:
    """For a project that someone is given, or that gets a setting."""
    if not (0 < len(name := typed.strip()) <= 200 and name.isprintable()):
        raise ValueError(_("a project's name is one line of up to 200 characters"))
    return name


def is_list() -> bool:
    return page_path() in LISTS


def chosen_project() -> str:
    """On a list, the one that it shows. Elsewhere, the one that the lists will."""
    request = current_request()
    if request is None:
        return ""
    return request.query_params.get("project", "") if is_list() else _remembered(request)


def _remembered(request: Request) -> str:
    return unquote(request.cookies.get(_COOKIE, ""))


async def redirect_to_remembered(request: Request, reader: TheReader) -> None:
    """An address with filters is left as it is, so that a link shows everyone the same."""
    project = _remembered(request)
    if not (project and is_list() and set(request.query_params) <= {"lang"}):
        return
    # Consoles on one host share their cookies, and a project can be deleted.
    sql = "SELECT 1 FROM oa_run_index WHERE project = {project:String} LIMIT 1"
    if await run_in_threadpool(reader.query, sql, {"project": project}):
        raise HTTPException(303, headers={"Location": this_url(project=project)})


@router.get("/projects")
def projects(reader: TheReader) -> list[str]:
    """For the selector, once it is opened: those with the latest runs, by name."""
    found = reader.query(
        "SELECT project FROM oa_run_index WHERE project != '' GROUP BY project "
        f"ORDER BY max(listed_at) DESC LIMIT {_MAX_PROJECTS}"
    )
    return sorted((row["project"] for row in found), key=str.casefold)


async def _project_reader(reader: TheReader, project: str = "") -> Reader:
    return reader.within(project) if project else reader


# For a list whose queries have no filter by project of their own.
ProjectReader = Annotated[Reader, Depends(_project_reader)]
