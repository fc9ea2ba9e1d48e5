"""The list of runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from obagent_console.dependencies import TheStore
from obagent_console.reads.run_list import PAGE_SIZE, read_runs
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/")
def run_list(
    request: Request, store: TheStore, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    runs, has_more = read_runs(store, offset=offset)
    return page(
        request,
        "run_list/page.html",
        runs=runs,
        newer=max(offset - PAGE_SIZE, 0) if offset else None,
        older=offset + PAGE_SIZE if has_more else None,
    )
