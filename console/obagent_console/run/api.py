"""One run as JSON."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from obagent_console.reads.rows import FlatRun
from obagent_console.run.loading import TheRuns
from obagent_console.run.queries import read_span
from obagent_console.run.rounds import Rounds
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.responses import ExactJSON

router = APIRouter(prefix="/api/runs/{run_id}", tags=["Runs"])


@dataclass(slots=True, kw_only=True)
class FlatAnswer(FlatRun):
    """With a `round`, `frames` are the instances that also reach into other rounds."""

    rounds: Rounds
    round: int | None
    frames: list[str]


@router.get("/flat", response_model=FlatAnswer, summary="Read a run")
def flat(
    runs: TheRuns,
    run_id: str,
    round: Annotated[int | None, Query(description="Only this round, counted from 1.")] = None,
) -> Response:
    """The definitions, instances and flow nodes of one run, and its numbered messages once."""
    loaded = runs.load(run_id)
    part, frames = loaded.part(round)
    rows = {column.name: getattr(part, column.name) for column in fields(part)}
    return ExactJSON(
        FlatAnswer(**rows, rounds=loaded.cutter.found, round=round, frames=sorted(frames))
    )


@router.get("/revision", summary="Tell whether a run has changed")
def revision(runs: TheRuns, run_id: str) -> dict[str, str]:
    """An opaque token that changes whenever the run does. It is much cheaper than the run."""
    return {"revision": runs.find(run_id).revision}


@router.get("/spans/{span_id}", response_model=dict[str, Any], summary="Read a raw span")
def span(runs: TheRuns, reader: TheReader, run_id: str, span_id: str) -> Response:
    """A span of the run's trace as it was received. For one still open, its latest marker."""
    found = read_span(reader, runs.find(run_id).key, span_id)
    if found is None:
        raise HTTPException(404, _("The run's trace has no span with this id."))
    return ExactJSON(found)
