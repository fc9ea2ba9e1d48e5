"""The alerts of all runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from obagent_console.alerts.queries import AlertFilter, read_alerts
from obagent_console.reads.filters import SEVERITIES
from obagent_console.web.dependencies import TheReader
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/alerts")
def alerts(
    request: Request, reader: TheReader, wanted: Annotated[AlertFilter, Query()]
) -> Response:
    return page(
        request,
        "alerts/page.html",
        wanted=wanted,
        is_filtered=wanted != AlertFilter(project=wanted.project),
        found=read_alerts(reader, wanted),
        severities=SEVERITIES[::-1],
    )
