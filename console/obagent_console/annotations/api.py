"""Annotations as JSON."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from obagent_collector.store.reader import Reader
from obagent_console.annotations import batches, writing
from obagent_console.annotations.batches import NewAnnotation, Source, Text
from obagent_console.annotations.reading import RatingQueue, list_annotations, read_queue
from obagent_console.annotations.targets import Target, TargetIds, find_targets
from obagent_console.annotations.writing import AnnotationChanges, Revision, SaveResult
from obagent_console.modules.verdicts.history import resolve_version
from obagent_console.reads.rows import Annotation
from obagent_console.run.loading import RunLoader, RunNotFound, TheRuns
from obagent_console.scores.definitions import definitions_in
from obagent_console.web.dependencies import TheCaller, TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.responses import ExactJSON
from obagent_semconv.annotating import MAX_BATCH

router = APIRouter(prefix="/api", tags=["Annotations"])

Wait = Annotated[bool, Query(description="Answer only once it counts for its module.")]


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # Each is checked later, where a fault can be given its place.
    annotations: list[SkipValidation[NewAnnotation]] = Field(max_length=MAX_BATCH)


class Edit(BaseModel):
    """Only the fields that are given change. A `score` of null takes the score away."""

    model_config = ConfigDict(extra="forbid")

    name: Text = ""
    score: float | None = None
    text: Text = ""
    source: Source = "code"
    author: Text = ""


@dataclass(slots=True)
class SavedBatch:
    annotations: list[SaveResult]


@dataclass(slots=True)
class AnnotationPage:
    annotations: list[Annotation]
    has_more: bool


@router.post("/annotations", response_model=SavedBatch, summary="Annotate")
async def create(
    request: Request,
    caller: TheCaller,
    reader: TheReader,
    metadata: TheMetadata,
    batch: Batch,
    wait: Wait = True,
    replace: Annotated[bool, Query(description="If false, replacing another is a 409.")] = True,
) -> Response:
    """Stores all or none. The same target, name, source and author replace an annotation, so
    sending a batch again is harmless. An unknown target is 404, and any other fault 422.
    """
    saved, revisions = await run_in_threadpool(
        batches.plan, reader, metadata, batch.annotations, replace=replace, caller=caller
    )
    await writing.submit(request.app.state.ingest, revisions)
    if wait:
        await writing.wait_until_settled(reader, revisions)
    return ExactJSON(SavedBatch(saved))


@router.get("/annotations", response_model=AnnotationPage, summary="List annotations")
def list_(
    reader: TheReader,
    runs: TheRuns,
    run_id: str | None = None,
    inst_id: str | None = None,
    node_id: str | None = None,
    module_key: str | None = None,
    fingerprint: str | None = None,
    name: str | None = None,
    source: Source | None = None,
    author: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """Oldest first. An instance's include those on its flow nodes."""
    run = None if run_id is None else runs.find(run_id).key
    given = {
        "trace_id": run.trace_id if run else None,
        "run_id": run.run_id if run else None,
        "inst_id": inst_id,
        "node_id": node_id,
        "module_key": module_key,
        "fingerprint": fingerprint,
        "name": name,
        "source": source,
        "author": author,
    }
    equal_to = {column: value for column, value in given.items() if value is not None}
    found = list_annotations(reader, equal_to, limit + 1, offset)
    return ExactJSON(AnnotationPage(found[:limit], len(found) > limit))


@router.get("/annotations/unrated", summary="Find the next unrated instance")
def unrated(
    reader: TheReader,
    runs: TheRuns,
    key: Annotated[str, Query(description="The module's whole key.")],
    name: str,
    version: Annotated[str, Query(description="A version or its prefix.")] = "",
    after: Annotated[str, Query(description="The instance to go on from.")] = "",
) -> RatingQueue:
    """Newest first. An instance is rated once a person has given it a score of this name."""
    return read_queue(reader, key, resolve_version(reader, runs, key, version), name, after)


@router.patch("/runs/{run_id}/annotations/{annotation_id:path}", summary="Edit an annotation")
async def edit(
    request: Request,
    caller: TheCaller,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    run_id: str,
    annotation_id: str,
    changes: Edit,
    wait: Wait = True,
) -> SaveResult:
    """It keeps its id, its target and `created_at`. A person who edits it becomes its author."""
    pending, run, latest = await run_in_threadpool(_find, reader, runs, run_id, annotation_id)
    assert latest.statement is not None
    statement = latest.statement._replace(**changes.model_dump(exclude_unset=True))
    if statement == latest.statement:
        return SaveResult(annotation_id, "unchanged")
    statement = statement._replace(author=batches.author_of(caller, statement.author))
    definitions = await run_in_threadpool(definitions_in, metadata, run.project)
    if fault := statement.fault() or batches.off_scale(statement, definitions):
        raise HTTPException(422, f"The annotation was not changed: {fault}.")
    if pending.replaced_by(run._replace(span_id=latest.span_id), statement) not in (None, latest):
        raise HTTPException(
            409, _("This author already has an annotation with this name here. Edit that one.")
        )
    revisions = [latest.followed_by(statement)]
    await writing.submit(request.app.state.ingest, revisions)
    if wait:
        await writing.wait_until_settled(reader, revisions)
    return SaveResult(annotation_id, "changed")


@router.delete(
    "/runs/{run_id}/annotations/{annotation_id:path}",
    status_code=204,
    summary="Delete an annotation",
)
async def delete(
    request: Request, reader: TheReader, runs: TheRuns, run_id: str, annotation_id: str
) -> None:
    """It leaves every view. Its spans stay in the trace until the run is deleted."""
    *_found, latest = await run_in_threadpool(_find, reader, runs, run_id, annotation_id)
    await writing.submit(request.app.state.ingest, [latest.followed_by(None)])


def _find(
    reader: Reader, runs: RunLoader, run_id: str, annotation_id: str
) -> tuple[AnnotationChanges, Target, Revision]:
    [run] = find_targets(reader, [TargetIds(runs.find(run_id).key.run_id)]).values()
    if isinstance(run, str):
        raise RunNotFound(run_id)
    pending = AnnotationChanges(reader, [run])
    if (latest := pending.find(run, annotation_id)) is None:
        raise HTTPException(404, _("The run has no such annotation. It may have been deleted."))
    return pending, run, latest
