"""The list of runs as JSON."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from obagent_console.api.answers import ExactJSON
from obagent_console.dependencies import TheStore
from obagent_console.reads.rows import Run
from obagent_console.reads.run_list import PAGE_SIZE, read_runs

router = APIRouter(tags=["Runs"])


@dataclass(slots=True)
class RunList:
    runs: list[Run]
    has_more: bool


@router.get("/api/runs", response_model=RunList, summary="List runs")
def list_runs(
    store: TheStore,
    limit: Annotated[int, Query(ge=1, le=1000)] = PAGE_SIZE,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """The newest first."""
    return ExactJSON(RunList(*read_runs(store, limit, offset)))
