"""Two runs side by side."""

import math
from typing import Annotated, Final, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import Run
from obagent_console.run.loading import LoadedRun, TheRuns
from obagent_console.run_list.queries import read_runs
from obagent_console.run_list.run_filter import RunFilter
from obagent_console.side_by_side.comparison import ROWS_PER_PAGE, Comparison
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page

router = APIRouter(prefix="/side-by-side", include_in_schema=False)

_RUNS_CONSIDERED: Final = 200
_RUNS_OFFERED: Final = 30


@router.get("")
def side_by_side(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    a: str = "",
    b: str = "",
    show: Literal["differences", "all"] = "differences",
    number: Annotated[int | None, Query(alias="page", ge=1)] = None,
    open: str = "",
    at_a: str = "",
    at_b: str = "",
) -> Response:
    a, b = (a, b) if a.strip() else (b, "")
    if not a.strip():
        return page(request, "side_by_side/neither.html")
    first = runs.load(a)
    if not b.strip():
        alike, others = _candidates(reader, first.run)
        return page(
            request,
            "side_by_side/choose.html",
            run=first.run,
            exchange=first.exchange,
            alike=alike,
            others=others,
        )
    comparison = _compare(first, runs.load(b), at_a, at_b)
    rows = comparison.rows if show == "all" else comparison.differing()
    pages = max(math.ceil(len(rows) / ROWS_PER_PAGE), 1)
    opened = open or (comparison.first_difference.pair.id if comparison.first_difference else "")
    if number is None:
        position = next((position for position, row in enumerate(rows) if row.pair.id == opened), 0)
        number = position // ROWS_PER_PAGE + 1
    number = min(number, pages)
    rows = rows[(number - 1) * ROWS_PER_PAGE :][:ROWS_PER_PAGE]
    return page(
        request,
        "side_by_side/page.html",
        comparison=comparison,
        counts=comparison.counts(),
        rows=rows,
        opened=opened,
        show=show,
        at_a=at_a,
        at_b=at_b,
        number=number,
        pages=pages,
    )


@router.get("/module")
def module(
    request: Request, runs: TheRuns, a: str, b: str, open: str, at_a: str = "", at_b: str = ""
) -> Response:
    """The inside of one row, when the reader opens it."""
    comparison = _compare(runs.load(a), runs.load(b), at_a, at_b)
    row = comparison.find(open)
    if row is None:
        raise HTTPException(404, _("Neither run has this module."))
    return page(request, "side_by_side/module.html", comparison=comparison, row=row)


def _compare(a: LoadedRun, b: LoadedRun, at_a: str, at_b: str) -> Comparison:
    one, other = (
        run.tree.boxes.get(inst_id.lower()) if inst_id else run.tree.root
        for run, inst_id in ((a, at_a), (b, at_b))
    )
    if not (one and other and one.type == other.type == "module"):
        raise HTTPException(404, _("The run has no module instance with this id."))
    return Comparison(a, b, (one, other))


def _candidates(reader: Reader, run: Run) -> tuple[list[Run], list[Run]]:
    """The same agent's latest runs: those with the same objective, and the others."""
    same_agent = RunFilter(project=run.project, agent=run.agent, trials="include")
    latest = read_runs(reader, same_agent, _RUNS_CONSIDERED).runs
    others = [other for other in latest if other.run_id != run.run_id]
    alike = [
        other for other in others if (run.objective or run.question) and other.title == run.title
    ]
    rest = [other for other in others if other not in alike]
    return alike[:_RUNS_OFFERED], rest[:_RUNS_OFFERED]
