"""Monitors, the form that makes one, and the history of their notices."""

from fastapi import APIRouter, Request, Response

from obagent_console.monitors import api, rules
from obagent_console.reads.filters import SEVERITIES
from obagent_console.web.dependencies import TheMetadata
from obagent_console.web.projects import ProjectReader
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/monitors")
def monitors(
    request: Request, reader: ProjectReader, metadata: TheMetadata, project: str = "", key: str = ""
) -> Response:
    return page(
        request,
        "monitors/page.html",
        monitors=api.list_(reader, metadata).monitors,
        notices=api.notices(reader, metadata).notices,
        rules=rules,
        severities=SEVERITIES,
        project=project,
        key=key,
    )
