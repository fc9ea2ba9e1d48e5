"""The routes that `obagent judge` uses: find instances, read them, and store their scores."""

import time
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, FiniteFloat

from obagent_collector.store.reader import Reader
from obagent_console.annotations import writing
from obagent_console.judges import cases
from obagent_console.judges.annotating import revisions_of
from obagent_console.judges.definition import InstanceFilter, Name, Part, Text
from obagent_console.judges.report import (
    project_of,
)
from obagent_console.modules.queries import OF_VERSION
from obagent_console.modules.verdicts.history import resolve_version
from obagent_console.reads.filters import Moment
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.responses import ExactJSON
from obagent_evals.judges.judgements import MAX_PENDING, PROBLEMS, Identity, Judgement

router = APIRouter(prefix="/api/judges", tags=["Judges"])


class ExternalJudge(BaseModel):
    """A judge that runs elsewhere. Its `structure` makes its version."""

    module_key: Text
    name: Name
    structure: dict[str, Any]

    def identity(self, reader: Reader) -> Identity:
        project = project_of(reader, self.module_key)
        return Identity(project, self.module_key, self.name, self.structure)


class PendingQuery(InstanceFilter, ExternalJudge):
    version: str = Field("", description="Of the module, or its prefix. If not given, all.")
    since: Moment = ""
    ended_since_ms: int = Field(0, ge=0, lt=2**45, description="An earlier answer's `now_ms`.")
    last: int | None = Field(
        None, ge=0, le=10**12, description="Only among the latest N instances."
    )
    retry: bool = Field(False, description="Include those that it failed to score.")


class InstanceId(BaseModel):
    trace_id: str = Field(pattern="^[0-9a-f]{32}$")
    inst_id: str = Field(pattern="^[0-9a-f]{16}$")


@dataclass
class Pending:
    project: str
    now_ms: int
    instances: list[InstanceId]


@router.post("/pending", response_model=Pending, summary="Find instances to judge")
def pending(reader: TheReader, runs: TheRuns, query: PendingQuery) -> Response:
    """Newest first, and at most 100,000."""
    now_ms, identity = time.time_ns() // 10**6, query.identity(reader)
    where = query.conditions(query.since).also(
        "toUnixTimestamp64Milli(ended_at) >= {ended:Int64}", ended=query.ended_since_ms
    )
    if version := resolve_version(reader, runs, query.module_key, query.version):
        where = where.also(OF_VERSION, id=version)
    found = cases.read_pending(
        reader.within(identity.project),
        where,
        query.name,
        identity.version,
        most=MAX_PENDING,
        last=query.last,
        retry=query.retry,
    )
    return ExactJSON({"project": identity.project, "now_ms": now_ms, "instances": found})


@router.post("/cases", summary="Read instances for a judge")
def read_cases(
    reader: TheReader,
    instances: Annotated[list[InstanceId], Body(max_length=200)],
    sees: Annotated[list[Part], Body()],
) -> Response:
    """`{"cases": […]}`, each as a dataset's line. They are all of one module."""
    return ExactJSON({"cases": cases.read_cases(reader, list(map(dict, instances)), sees)})


class NewJudgement(BaseModel):
    run_id: str = Field(pattern="^[0-9a-f]{32}$")
    inst_id: str = Field(pattern="^[0-9a-f]{16}$")
    score: FiniteFloat | None
    reason: Text = ""
    problem: str = Field("", pattern=f"^({'|'.join(PROBLEMS)})?$")


class Judgements(ExternalJudge):
    judgements: list[NewJudgement] = Field(max_length=1000)


@router.post("/judgements", status_code=204, summary="Store a judge's scores")
async def store_judgements(
    request: Request, reader: TheReader, metadata: TheMetadata, given: Judgements
) -> None:
    """Each has a `score` or a `problem`. A score that this version gave before stays."""
    if any((one.score is None) != bool(one.problem) for one in given.judgements):
        raise HTTPException(422, _("Each judgement has either a score or a problem."))
    identity = await run_in_threadpool(given.identity, reader)
    judgements = [Judgement(**dict(one)) for one in given.judgements]
    revisions = await run_in_threadpool(revisions_of, reader, metadata, identity, judgements)
    await writing.submit(request.app.state.ingest, revisions)
