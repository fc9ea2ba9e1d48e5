"""Judges as JSON: list, report, save, delete and try."""

import threading
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from obagent_collector.store.reader import Reader
from obagent_console.judges import cases, model_calls, queries, storage
from obagent_console.judges.definition import RubricJudge
from obagent_console.judges.live import price_of
from obagent_console.judges.report import (
    JudgeStatus,
    Report,
    find_report,
    project_of,
    with_agreement,
)
from obagent_console.run.messages import gist
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_evals.judges.judgements import Streak
from obagent_semconv.usage import Usage

router = APIRouter(prefix="/api/judges", tags=["Judges"])

_INSTANCES_TRIED: Final = 10
_MAX_JUDGES: Final = 100
# Each holds one of the threads that also serve pages, for as long as a model takes.
_TRYING: Final = threading.BoundedSemaphore(2)


@dataclass(kw_only=True)
class JudgeSummary:
    """The counts are of its latest `version`. `live` is there if it was made in the console."""

    project: str
    module_key: str
    name: str
    version: str = ""
    scored: int = 0
    unscored: int = 0
    last_seen: datetime | None = None
    live: JudgeStatus | None = None


@dataclass
class JudgeList:
    judges: list[JudgeSummary]


@router.get("", summary="List judges")
def list_(reader: TheReader, metadata: TheMetadata, key: str = "") -> JudgeList:
    """Those that have judged an instance, the latest first, and those made in the console."""
    found = {
        (row["module_key"], row["name"]): JudgeSummary(**row) for row in queries.read_active(reader)
    }
    for saved in storage.read_judges(metadata, reader.projects):
        of, name = saved.judge.module_key, saved.judge.name
        new = JudgeSummary(project=saved.project, module_key=of, name=name)
        found.setdefault((of, name), new).live = JudgeStatus.of(saved)
    return JudgeList([one for one in found.values() if key in ("", one.module_key)])


@router.get("/report", summary="Read a judge's report")
def report(
    reader: TheReader, metadata: TheMetadata, key: str, name: str, version: str = ""
) -> Report:
    """Its versions with their calls and cost, and for one of them its agreement with people."""
    return with_agreement(reader, find_report(reader, metadata, key, name, version))


@router.put("", summary="Create or change a judge")
def save(
    request: Request, reader: TheReader, metadata: TheMetadata, judge: RubricJudge
) -> JudgeStatus:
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
    return JudgeStatus.of(storage.save_judge(metadata, project, judge))


@router.delete("", status_code=204, summary="Delete a judge")
def delete(reader: TheReader, metadata: TheMetadata, key: str, name: str) -> None:
    """Its scores stay."""
    if not (saved := storage.find_judge(metadata, reader.projects, key, name)):
        raise HTTPException(404, _("This module has no judge of this name and version."))
    storage.delete_judge(metadata, saved)


@dataclass(kw_only=True)
class TryResult:
    """It has a `score` or a `problem`. `input` and `output` are previews."""

    run_id: str
    inst_id: str
    score: float | None
    reason: str
    problem: str
    input: str
    output: str


@dataclass
class TryResults:
    judgements: list[TryResult]


@router.post("/try", summary="Try a judge on ten instances")
async def try_(request: Request, reader: TheReader, judge: RubricJudge) -> TryResults:
    """The latest that pass its filter. Its calls are recorded, and its scores are not kept."""
    if not request.app.state.settings.allow_models:
        text = _("This server was started without --allow-models. Try it with your own key:")
        command = judge.command(f"--last={_INSTANCES_TRIED}")
        raise HTTPException(403, f"{text}\n{command}")
    found, batch = await run_in_threadpool(_try, reader, judge)
    judgements, spans = batch.take()
    await request.app.state.ingest.submit(spans)
    by_id = {one.inst_id: one._asdict() for one in judgements}
    return TryResults(
        [
            TryResult(
                **by_id[case["inst_id"]], input=gist(case["slots"]), output=gist(case["output"])
            )
            for case in found
        ]
    )


def _try(reader: Reader, judge: RubricJudge) -> tuple[list[cases.Row], model_calls.Batch]:
    project = project_of(reader, judge.module_key)
    reader, where = reader.within(project), judge.model_copy(update={"sample": 1}).conditions()
    ids = cases.read_pending(reader, where, judge.name, "", most=_INSTANCES_TRIED)
    if not (found := cases.read_cases(reader, ids, judge.judge().sees)):
        raise HTTPException(404, _("No finished instance passes the filter."))
    if not _TRYING.acquire(blocking=False):
        raise HTTPException(429, _("Other judges are being tried. Try again in a moment."))
    try:
        batch = model_calls.Batch(model_calls.prepare(project, judge), found, Streak())
        batch.wait()
    except ValueError as error:
        raise HTTPException(424, str(error)) from None
    finally:
        _TRYING.release()
    return found, batch
