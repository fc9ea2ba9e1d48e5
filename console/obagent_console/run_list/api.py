"""The list of runs as JSON."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from obagent_console.run_list.queries import PAGE_SIZE, RunPage, read_runs
from obagent_console.run_list.run_filter import RunFilter
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.responses import ExactJSON

router = APIRouter(tags=["Runs"])


class RunQuery(RunFilter):
    limit: int = Field(default=PAGE_SIZE, ge=1, le=1000)


@router.get("/api/runs", response_model=RunPage, summary="List runs")
def list_runs(
    reader: TheReader, metadata: TheMetadata, wanted: Annotated[RunQuery, Query()]
) -> Response:
    """The runs that match every filter. To read them all, pass `older` as `before` until it is
    null; runs that arrive meanwhile do not shift the pages."""
    return ExactJSON(read_runs(reader, wanted.with_scores_defined(metadata), wanted.limit))
