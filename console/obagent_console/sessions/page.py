"""The list of sessions, and one session as a conversation."""

import math
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from obagent_console.run.disclosure import Disclosure
from obagent_console.run.values import ValueRenderer
from obagent_console.run_list.choices import read_choices
from obagent_console.sessions.queries import (
    SessionFilter,
    read_session_runs,
    read_session_totals,
    read_sessions,
)
from obagent_console.sessions.turns import TURNS_PER_PAGE, read_turns
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/sessions")
def session_list(
    request: Request, reader: TheReader, wanted: Annotated[SessionFilter, Query()]
) -> Response:
    sessions, neighbours = read_sessions(reader, wanted)
    return page(
        request,
        "sessions/list.html",
        wanted=wanted,
        is_filtered=wanted != SessionFilter(project=wanted.project),
        sessions=sessions,
        neighbours=neighbours,
        choices=read_choices(reader, wanted.project),
    )


@router.get("/sessions/{session_id:path}")
def session(
    request: Request,
    reader: TheReader,
    session_id: str,
    key: str = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
    run: str = "",
    ask: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """`run` asks for the page that has this run, and `ask` for the whole of some long values."""
    session_id = key or session_id
    members = read_session_runs(reader, session_id) if session_id else []
    if not members:
        raise HTTPException(404, _("No run has this session id."))
    pages = math.ceil(len(members) / TURNS_PER_PAGE)
    positions = (position for position, member in enumerate(members) if member.run_id == run)
    start = next(positions, (min(number, pages) - 1) * TURNS_PER_PAGE)
    start -= start % TURNS_PER_PAGE
    return page(
        request,
        "sessions/session.html",
        session_id=session_id,
        count=len(members),
        turns=read_turns(reader, session_id, members, start),
        totals=read_session_totals(reader, session_id),
        number=start // TURNS_PER_PAGE + 1,
        pages=pages,
        render=ValueRenderer(Disclosure(asked=ask or ())),
    )
