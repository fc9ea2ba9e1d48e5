"""Judges as JSON, and what `obagent judge` asks of the server."""

import threading
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Final

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, FiniteFloat

from obagent_collector.store.reader import Reader
from obagent_console.annotations import writing
from obagent_console.judges import calling, cases, queries, storage
from obagent_console.judges.definition import Filter, Name, Part, RubricJudge, Text
from obagent_console.judges.keeping import revisions_of
from obagent_console.judges.live import price_of
from obagent_console.judges.report import Live, Report, find_report, project_of, with_agreement
from obagent_console.modules.queries import OF_VERSION
from obagent_console.modules.verdicts.history import whole_version
from obagent_console.reads.filters import Moment
from obagent_console.run.loading import TheRuns
from obagent_console.run.messages import gist
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.responses import ExactJSON
from obagent_evals.judges.judgements import MAX_PENDING, PROBLEMS, Identity, Judgement, Streak
from obagent_semconv.usage import Usage

router = APIRouter(prefix="/api/judges", tags=["Judges"])

_TRIED: Final = 10
_MAX_JUDGES: Final = 100
# Each holds one of the threads that also serve pages, for as long as a model takes.
_TRYING: Final = threading.BoundedSemaphore(2)


@dataclass(kw_only=True)
class Listed:
    """The counts are of its latest `version`. `live` is there if it was made in the console."""

    project: str
    module_key: str
    name: str
    version: str = ""
    scored: int = 0
    unscored: int = 0
    last_seen: datetime | None = None
    live: Live | None = None


@dataclass
class JudgeList:
    judges: list[Listed]


@router.get("", summary="List judges")
def list_(reader: TheReader, metadata: TheMetadata, key: str = "") -> JudgeList:
    """Those that have met an instance, the latest first, and those made in the console."""
    found = {(row["module_key"], row["name"]): Listed(**row) for row in queries.read_active(reader)}
    for saved in storage.read_judges(metadata, reader.projects):
        of, name = saved.judge.module_key, saved.judge.name
        new = Listed(project=saved.project, module_key=of, name=name)
        found.setdefault((of, name), new).live = Live.of(saved)
    return JudgeList([one for one in found.values() if key in ("", one.module_key)])


@router.get("/report", summary="Read how a judge does")
def report(
    reader: TheReader, metadata: TheMetadata, key: str, name: str, version: str = ""
) -> Report:
    """Its versions with their calls and cost, and for one of them its agreement with people."""
    return with_agreement(reader, find_report(reader, metadata, key, name, version))


@router.put("", summary="Make or change a judge")
def save(request: Request, reader: TheReader, metadata: TheMetadata, judge: RubricJudge) -> Live:
    """It replaces the module's judge of that name. Only a server with `--allow-models` runs it."""
    key, name = judge.module_key, judge.name
    earlier = storage.find_judge(metadata, reader.projects, key, name)
    project = earlier.project if earlier else project_of(reader, key)
    if not earlier and len(storage.read_judges(metadata, [project])) >= _MAX_JUDGES:
        raise HTTPException(409, _("A project has at most {n} judges.", n=_MAX_JUDGES))
    prices = request.app.state.store.prices
    if judge.daily_usd is not None and price_of(prices, judge.model, Usage(1, 1)) is None:
        text = _(
            "No price is known for {model}, so a budget in dollars could not be kept. Leave it "
            "empty, or give the server the price with --prices.",
            model=judge.model,
        )
        raise HTTPException(422, text)
    storage.save_judge(metadata, project, judge)
    saved = storage.find_judge(metadata, [project], key, name)
    return Live.of(saved or storage.Saved(project, judge, 0, 0, 0, ""))


@router.delete("", status_code=204, summary="Delete a judge")
def delete(reader: TheReader, metadata: TheMetadata, key: str, name: str) -> None:
    """Its scores stay."""
    if not (saved := storage.find_judge(metadata, reader.projects, key, name)):
        raise HTTPException(404, _("This module has no judge of this name and version."))
    storage.delete_judge(metadata, saved)


@dataclass(kw_only=True)
class Tried:
    """It has a `score` or a `problem`. `input` and `output` are gists."""

    run_id: str
    inst_id: str
    score: float | None
    reason: str
    problem: str
    input: str
    output: str


@dataclass
class TriedList:
    judgements: list[Tried]


@router.post("/try", summary="Try a judge on ten instances")
async def try_(request: Request, reader: TheReader, judge: RubricJudge) -> TriedList:
    """The latest that pass its filter. Its calls are recorded, and its scores are not kept."""
    if not request.app.state.settings.allow_models:
        text = _("This server was started without --allow-models. Try it with your own key:")
        command = judge.command(f"--last={_TRIED}")
        raise HTTPException(403, f"{text}\n{command}")
    found, batch = await run_in_threadpool(_try, reader, judge)
    judgements, spans = batch.take()
    await request.app.state.ingest.submit(spans)
    said = {one.inst_id: one._asdict() for one in judgements}
    return TriedList(
        [
            Tried(**said[case["inst_id"]], input=gist(case["slots"]), output=gist(case["output"]))
            for case in found
        ]
    )


def _try(reader: Reader, judge: RubricJudge) -> tuple[list[cases.Row], calling.Batch]:
    project = project_of(reader, judge.module_key)
    reader, where = reader.within(project), judge.model_copy(update={"sample": 1}).conditions()
    ids = cases.read_pending(reader, where, judge.name, "", most=_TRIED)
    if not (found := cases.read_cases(reader, ids, judge.judge().sees)):
        raise HTTPException(404, _("No finished instance passes the filter."))
    if not _TRYING.acquire(blocking=False):
        raise HTTPException(429, _("Other judges are being tried. Try again in a moment."))
    try:
        batch = calling.Batch(calling.prepare(project, judge), found, Streak())
        batch.wait()
    except ValueError as error:
        raise HTTPException(424, str(error)) from None
    finally:
        _TRYING.release()
    return found, batch


class Asking(BaseModel):
    """A judge that runs elsewhere. Its `structure` makes its version."""

    module_key: Text
    name: Name
    structure: dict[str, Any]

    def identity(self, reader: Reader) -> Identity:
        project = project_of(reader, self.module_key)
        return Identity(project, self.module_key, self.name, self.structure)


class Wanted(Filter, Asking):
    version: str = Field("", description="Of the module, or its prefix. If not given, all.")
    since: Moment = ""
    ended_since_ms: int = Field(0, ge=0, lt=2**45, description="An earlier answer's `now_ms`.")
    last: int | None = Field(None, ge=0, le=10**12, description="Only among the latest so many.")
    retry: bool = Field(False, description="Those too that it was asked about in vain.")


class Place(BaseModel):
    trace_id: str = Field(pattern="^[0-9a-f]{32}$")
    inst_id: str = Field(pattern="^[0-9a-f]{16}$")


@dataclass
class Pending:
    project: str
    now_ms: int
    instances: list[Place]


@router.post("/pending", response_model=Pending, summary="Find what a judge has yet to meet")
def pending(reader: TheReader, runs: TheRuns, wanted: Wanted) -> Response:
    """Newest first, and at most 100,000."""
    now_ms, identity = time.time_ns() // 10**6, wanted.identity(reader)
    where = wanted.conditions(wanted.since).also(
        "toUnixTimestamp64Milli(ended_at) >= {ended:Int64}", ended=wanted.ended_since_ms
    )
    if version := whole_version(reader, runs, wanted.module_key, wanted.version):
        where = where.also(OF_VERSION, id=version)
    found = cases.read_pending(
        reader.within(identity.project),
        where,
        wanted.name,
        identity.version,
        most=MAX_PENDING,
        last=wanted.last,
        retry=wanted.retry,
    )
    return ExactJSON({"project": identity.project, "now_ms": now_ms, "instances": found})


@router.post("/cases", summary="Read instances for a judge")
def read(
    reader: TheReader,
    instances: Annotated[list[Place], Body(max_length=200)],
    sees: Annotated[list[Part], Body()],
) -> Response:
    """`{"cases": […]}`, each as a dataset's line. They are all of one module."""
    return ExactJSON({"cases": cases.read_cases(reader, list(map(dict, instances)), sees)})


class Said(BaseModel):
    run_id: str = Field(pattern="^[0-9a-f]{32}$")
    inst_id: str = Field(pattern="^[0-9a-f]{16}$")
    score: FiniteFloat | None
    reason: Text = ""
    problem: str = Field("", pattern=f"^({'|'.join(PROBLEMS)})?$")


class Judgements(Asking):
    judgements: list[Said] = Field(max_length=1000)


@router.post("/judgements", status_code=204, summary="Store a judge's scores")
async def keep(
    request: Request, reader: TheReader, metadata: TheMetadata, given: Judgements
) -> None:
    """Each has a `score` or a `problem`. A score that this version gave before stays."""
    if any((one.score is None) != bool(one.problem) for one in given.judgements):
        raise HTTPException(422, _("Each judgement has either a score or a problem."))
    identity = await run_in_threadpool(given.identity, reader)
    said = [Judgement(**dict(one)) for one in given.judgements]
    revisions = await run_in_threadpool(revisions_of, reader, metadata, identity, said)
    await writing.submit(request.app.state.ingest, revisions)
