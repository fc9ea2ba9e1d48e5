"""The page of a run, its raw spans, and its export."""

from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query, Request, Response

from obagent_collector.accounts.roles import Permission
from obagent_console.reads.set_aside import read_set_aside
from obagent_console.run import copying
from obagent_console.run.board import Board, BoardQuery
from obagent_console.run.disclosure import Disclosure
from obagent_console.run.export import RUN_STYLESHEETS, inlined_assets
from obagent_console.run.loading import RunNotFound, TheRuns
from obagent_console.run.queries import read_span
from obagent_console.run.values import ValueRenderer
from obagent_console.scores.rating import rating_scale
from obagent_console.web.dependencies import TheCaller, TheReader
from obagent_console.web.errors import wants_page
from obagent_console.web.language import _
from obagent_console.web.responses import ExactJSON
from obagent_console.web.templating import page

router = APIRouter(prefix="/runs/{run_id}", include_in_schema=False)


@router.get("")
def run(
    request: Request,
    caller: TheCaller,
    reader: TheReader,
    runs: TheRuns,
    run_id: str,
    wanted: Annotated[BoardQuery, Query()],
) -> Response:
    if not caller.may(Permission.EDIT):
        wanted.rate = ""
    try:
        board = Board(runs.load(run_id), wanted, Disclosure())
    except RunNotFound as error:
        if not wants_page(request):
            raise
        # Most runs have their trace's id.
        if set_aside := read_set_aside(reader, run_id):
            text = _("This trace is set aside, so its run is missing or incomplete.")
            raise HTTPException(404, f"{text} {set_aside.reason}") from None
        # A program prints this address before its first spans have arrived.
        return page(request, "run/awaited.html", status_code=404, run_id=run_id, error=error)
    may_explain = request.app.state.settings.may_explain
    rating = None
    if board.rate:
        rating = rating_scale(reader, request.app.state.metadata, board.rate, board.run.project)
    return page(
        request,
        "run/page.html",
        board=board,
        stylesheets=RUN_STYLESHEETS,
        may_explain=may_explain,
        rating=rating,
        set_aside=read_set_aside(reader, board.run.trace_id),
    )


@router.post("")
def redraw(
    request: Request,
    runs: TheRuns,
    run_id: str,
    wanted: Annotated[BoardQuery, Query()],
    shown: Annotated[list[str], Body()],
    asked: Annotated[list[str], Body()],
) -> Response:
    """The page's content again, with what it showed and what the reader asks for. It only reads."""
    board = Board(runs.load(run_id), wanted, Disclosure(shown, asked))
    return page(request, "run/content.html", board=board)


@router.get("/export")
def export(request: Request, runs: TheRuns, run_id: str) -> Response:
    board = Board(runs.load(run_id), BoardQuery(), Disclosure(everything=True))
    assets = inlined_assets()
    headers = {
        "Content-Disposition": f'attachment; filename="run-{board.run.run_id}.html"',
        "Content-Security-Policy": assets.policy,
    }
    return page(
        request,
        "run/file.html",
        headers=headers,
        board=board,
        assets=assets,
        payloads=copying.all_texts(board.tree.flat),
        exported=True,
    )


@router.get("/payloads")
def payloads(runs: TheRuns, run_id: str, scope: str, numbers: str) -> Response:
    """The texts that a copy button joins in."""
    try:
        return ExactJSON(copying.texts(runs.load(run_id).facts.messages(scope, numbers)))
    except ValueError as error:
        raise HTTPException(400, str(error)) from error


@router.get("/spans/{span_id}")
def span(request: Request, runs: TheRuns, reader: TheReader, run_id: str, span_id: str) -> Response:
    key = runs.find(run_id).key
    found = read_span(reader, key, span_id)
    if found is None:
        raise HTTPException(404, _("The run's trace has no span with this id."))
    return page(request, "run/span.html", run_id=key.run_id, span=found, render=ValueRenderer())
