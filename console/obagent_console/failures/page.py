"""Why a module fails: a panel for its page, and the instances with one cause."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from obagent_console.failures.analysis import FailureQuery, analyse
from obagent_console.modules import instances
from obagent_console.modules.scores import ModuleScores
from obagent_console.modules.verdicts import descriptions
from obagent_console.modules.verdicts.history import History
from obagent_console.run.loading import TheRuns
from obagent_console.run.messages import gist
from obagent_console.scores.definitions import definitions_in
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.templating import page
from obagent_evals.comparison import wording

router = APIRouter(include_in_schema=False)


class FailurePageQuery(FailureQuery):
    cause: str = ""
    offset: int = Field(default=0, ge=0)


@router.get("/failures/panel")
def panel(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    query: Annotated[FailurePageQuery, Query()],
) -> Response:
    found = analyse(reader, runs, metadata, query).analysis
    return page(request, "failures/panel.html", found=found, query=query)


@router.get("/failures")
def failures(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    query: Annotated[FailurePageQuery, Query()],
) -> Response:
    found = analyse(reader, runs, metadata, query)
    project = History.of_known(reader, runs, query.key).versions[0].project
    definitions = definitions_in(metadata, project)
    members = found.of(query.cause) if query.cause else []
    outcomes = members[query.offset :][: instances.PAGE_SIZE]
    return page(
        request,
        "failures/page.html",
        found=found.analysis,
        query=query,
        members=len(members),
        outcomes=outcomes,
        contents=instances.read_contents(reader, outcomes) if outcomes else {},
        instance_scores={one.inst_id: one.scores for one in outcomes},
        scores=list(ModuleScores(reader, query.key, definitions).by_version()),
        paging=(query.offset, instances.PAGE_SIZE, len(members) > query.offset + len(outcomes)),
        descriptions=descriptions,
        wording=wording,
        gist=gist,
    )
