"""The list of runs as JSON."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from obagent_console.api.answers import ExactJSON
from obagent_console.dependencies import TheStore
from obagent_console.reads.run_filter import RunFilter
from obagent_console.reads.run_list import PAGE_SIZE, RunPage, read_runs

router = APIRouter(tags=["Runs"])


class RunQuery(RunFilter):
    limit: int = Field(default=PAGE_SIZE, ge=1, le=1000)


@router.get("/api/runs", response_model=RunPage, summary="List runs")
def list_runs(store: TheStore, wanted: Annotated[RunQuery, Query()]) -> Response:
    """The runs that match every filter. To read them all, pass `older` as `before` until it is
    null; runs that arrive meanwhile do not shift the pages."""
    return ExactJSON(read_runs(store, wanted, wanted.limit))
