"""The alerts of all runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from obagent_console.dependencies import TheStore
from obagent_console.reads.alerts import AlertFilter, read_alerts
from obagent_console.reads.filters import SEVERITIES
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/alerts")
def alerts(request: Request, store: TheStore, wanted: Annotated[AlertFilter, Query()]) -> Response:
    return page(
        request,
        "alerts/page.html",
        wanted=wanted,
        is_filtered=wanted != AlertFilter(),
        found=read_alerts(store, wanted),
        severities=SEVERITIES[::-1],
    )
