"""The API for the care of data: export, import, deletion and rebuilding."""

import asyncio
import time
from collections.abc import Generator
from datetime import UTC, datetime
from typing import Annotated, Final, Self

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, model_validator

from obagent_collector import otlp_lines
from obagent_collector.ingest import Ingest
from obagent_collector.log import logger
from obagent_collector.receivers.body import read_body
from obagent_collector.store import Store, StoreError
from obagent_console.api.answers import JSON_LINES, streamed
from obagent_semconv import json_text, otlp_json

_SETTLE_WAIT_S: Final = 30

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{32}$", to_lower=True)]
Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]

router = APIRouter(prefix="/api", tags=["Care of data"])


@router.get("/export", response_class=StreamingResponse)
def export(
    request: Request,
    run_id: RunId | None = None,
    project: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> StreamingResponse:
    """Whole traces as OTLP JSON lines. `Obagent-Spans` says about how many will come."""
    store: Store = request.app.state.store
    total = store.count_spans(run_id=run_id, project=project, since=since, until=until)
    batches = store.export(run_id=run_id, project=project, since=since, until=until)
    return streamed((otlp_lines.write(spans) for spans in batches), {"Obagent-Spans": str(total)})


class Imported(BaseModel):
    stored: int
    rejected: int
    reasons: str
    skipped: int


@router.post("/import", openapi_extra={"requestBody": {"content": {JSON_LINES: {"schema": {}}}}})
async def import_(
    request: Request, first_line: Annotated[int, Query(ge=1)] = 1, settle: bool = False
) -> Imported:
    """Stores OTLP JSON lines, all or none. `skipped` counts lines of logs and metrics.

    `first_line` numbers the lines in messages. `settle` also waits, for a while, until every view
    shows what is stored.
    """
    ingest: Ingest = request.app.state.ingest
    with ingest.reserve() as reservation:
        reader = otlp_json.LinesReader(await read_body(request, reservation), first_line)
        receipt = await ingest.accept(reader.read, reservation)
    deadline = time.monotonic() + (_SETTLE_WAIT_S if settle else 0)
    while time.monotonic() < deadline:
        if not await run_in_threadpool(request.app.state.store.unsettled):
            break
        await asyncio.sleep(0.2)
    return Imported(
        stored=receipt.stored,
        rejected=len(receipt.rejections),
        reasons=receipt.explanation(),
        skipped=reader.skipped,
    )


class Deletion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run_id: RunId | None = None
    # An empty one would match every run that has no user.
    user_id: Annotated[str, StringConstraints(min_length=1)] | None = None
    before: Moment | None = None

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of run_id, user_id and before")
        return self


@router.post("/delete")
def delete(request: Request, deletion: Deletion) -> dict[str, int]:
    """Deletes from every table. Gives the number of `runs`, or of `traces` for `before`."""
    store: Store = request.app.state.store
    if deletion.before is not None:
        unit, deleted = "traces", store.delete_before(deletion.before)
    elif deletion.user_id is not None:
        unit, deleted = "runs", store.delete_user(deletion.user_id)
    else:
        assert deletion.run_id is not None
        unit, deleted = "runs", store.delete_run(deletion.run_id)
    # Which user it was stays out of the log, which no deletion reaches.
    logger.info("Deleted %d %s on request.", deleted, unit)
    return {unit: deleted}


@router.post("/reproject", response_class=StreamingResponse)
def reproject(request: Request) -> StreamingResponse:
    """Rebuilds all rows from the spans, for as long as the caller listens; a later call resumes.

    Gives JSON lines: `{"done", "total"}` in traces, then `{"finished": true}` or `{"error"}`.
    """
    store: Store = request.app.state.store

    def steps() -> Generator[dict[str, object]]:
        try:
            for progress in store.reproject():
                yield {"done": progress.done, "total": progress.total}
        except StoreError as error:
            yield {"error": str(error)}
        else:
            yield {"finished": True}

    return streamed((f"{json_text.dumps(step)}\n".encode() for step in steps()), {})
