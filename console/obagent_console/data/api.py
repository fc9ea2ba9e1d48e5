"""Export, import, deletion and rebuilding, as JSON."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import Annotated, Final, Self

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, model_validator

from obagent_collector import otlp_lines
from obagent_collector.accounts.roles import Permission
from obagent_collector.ingest import Ingest
from obagent_collector.log import logger
from obagent_collector.metadata import backup
from obagent_collector.receivers.body import read_body
from obagent_collector.receivers.json_limit import within_limit
from obagent_collector.store import Progress, ProgressCallback, Store, StoreError
from obagent_console.datasets.storage import Datasets, TheDatasets
from obagent_console.web.dependencies import TheCaller, TheMetadata
from obagent_console.web.responses import JSON_LINES, streamed
from obagent_semconv import json_text, trace_files

_SETTLE_WAIT_S: Final = 30
_REPORT_EVERY_S: Final = 0.25

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{32}$", to_lower=True)]
Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]

router = APIRouter(prefix="/api", tags=["Backup and deletion"])


@router.get("/export", response_class=StreamingResponse)
def export(
    request: Request,
    caller: TheCaller,
    metadata: TheMetadata,
    run_id: RunId | None = None,
    project: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> StreamingResponse:
    """Whole traces as OTLP JSON lines. `Obagent-Spans` says about how many will come.

    With no filter it is a backup, and begins with the metadata database. An admin of only
    some projects gets their spans alone.
    """
    store: Store = request.app.state.store
    batches = store.export(run_id, since, until, project, caller.projects)
    total = batches.count_spans()

    def lines() -> Generator[bytes]:
        if (run_id, project, since, until) == (None,) * 4 and caller.may(Permission.SERVER):
            yield from backup.lines(metadata)
        yield from map(otlp_lines.write, batches)

    return streamed(lines(), {"Obagent-Spans": str(total)})


class Imported(BaseModel):
    stored: int
    rejected: int
    reasons: str
    skipped: int
    metadata_rows: int
    metadata_rows_left_out: int


@router.post("/import", openapi_extra={"requestBody": {"content": {JSON_LINES: {"schema": {}}}}})
async def import_(
    request: Request,
    caller: TheCaller,
    metadata: TheMetadata,
    first_line: Annotated[int, Query(ge=1)] = 1,
    settle: bool = False,
    trusted: bool = False,
) -> Imported:
    """Stores OTLP JSON lines, or Tempo's or Jaeger's JSON, all or none.

    `skipped` counts lines of logs and metrics. `first_line` numbers the lines in messages.
    `settle` also waits, for a while, until every view shows what is stored.
    Of a backup's metadata, only score definitions and datasets are restored unless it is `trusted`.
    Its people and keys are left out even then, if this server has any.
    """
    ingest: Ingest = request.app.state.ingest
    with ingest.reserve(caller.projects) as reservation:
        body = await read_body(request, reservation)
        if backup.is_in(body):
            caller.require(Permission.SERVER, "Restoring a backup's metadata")
        if trusted and backup.has_accounts(body) and not request.app.state.settings.console_keys:
            # The people who came back would lock the importer out halfway.
            advice = "To restore accounts, start the server with OBAGENT_CONSOLE_KEY."
            raise HTTPException(409, advice)
        try:
            restored = await run_in_threadpool(backup.restore, metadata, body, trusted=trusted)
        except backup.CannotRestore as error:
            raise HTTPException(400, str(error)) from None
        reader = trace_files.LinesReader(body, first_line)
        read = partial(within_limit, reader.read, body)
        receipt = await ingest.accept(read, reservation, is_import=True)
    if settle:
        request.app.state.store.end_cooldowns()
    deadline = time.monotonic() + (_SETTLE_WAIT_S if settle else 0)
    while time.monotonic() < deadline:
        if not await run_in_threadpool(request.app.state.store.unsettled):
            break
        await asyncio.sleep(0.2)
    counts = f"{receipt.stored} spans, {restored.rows} rows of metadata"
    request.state.audited = ("imported", counts) if receipt.stored or restored.rows else None
    return Imported(
        stored=receipt.stored,
        rejected=len(receipt.rejections),
        reasons=receipt.explanation(),
        skipped=reader.skipped,
        metadata_rows=restored.rows,
        metadata_rows_left_out=restored.left_out,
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


@router.post("/delete", response_model=dict[str, int])
def delete(
    request: Request,
    caller: TheCaller,
    datasets: TheDatasets,
    deletion: Deletion,
    progress: bool = False,
) -> dict[str, int] | StreamingResponse:
    """Deletes from every table. Gives the number of `runs`, or of `traces` for `before`.

    A user's `examples` also go from the datasets, and are counted if there were any.

    With `progress` it gives JSON lines: `{"done", "total"}`, then `{"finished": true}` with that
    number, or `{"error"}`. The deletion goes on if the caller hangs up.
    """
    # Which user it was stays out of the log, which no deletion reaches.
    what = f"run {deletion.run_id}" if deletion.run_id else "a user's runs"
    request.state.audited = (
        "deleted",
        f"traces before {deletion.before}" if deletion.before else what,
    )
    deleting = partial(_delete, request.app.state.store, caller.projects, datasets, deletion)
    return _as_lines(_watched(deleting)) if progress else deleting(None)


def _delete(
    store: Store,
    projects: Collection[str] | None,
    datasets: Datasets,
    deletion: Deletion,
    on_progress: ProgressCallback | None,
) -> dict[str, int]:
    examples = 0
    if deletion.before is not None:
        unit, deleted = "traces", store.delete_before(deletion.before, on_progress, projects)
    elif deletion.user_id is not None:
        unit, deleted = "runs", store.delete_user(deletion.user_id, on_progress, projects)
        # Last, so that none can be added from the runs meanwhile.
        examples = datasets.forget_user(deletion.user_id)
    else:
        assert deletion.run_id is not None
        unit, deleted = "runs", store.delete_run(deletion.run_id, on_progress, projects)
    logger.info("Deleted %d %s on request.", deleted, unit)
    return {unit: deleted} | ({"examples": examples} if examples else {})


def _watched(job: Callable[[ProgressCallback], dict[str, int]]) -> Iterator[Mapping[str, object]]:
    """Starts the job at once. Its progress is repeated, so that no proxy times out."""
    latest = deque([Progress(0, 1)], maxlen=1)
    pool = ThreadPoolExecutor(1, "obagent-delete")
    outcome = pool.submit(job, latest.append)
    outcome.add_done_callback(_log_failure)
    pool.shutdown(wait=False)

    def reports() -> Iterator[Mapping[str, object]]:
        while wait([outcome], _REPORT_EVERY_S).not_done:
            yield latest[-1]._asdict()
        yield {"finished": True, **outcome.result()}

    return reports()


def _log_failure(outcome: Future[dict[str, int]]) -> None:
    """The caller may have hung up. ClickHouse's own message could name the user."""
    if error := outcome.exception():
        logger.warning("A deletion stopped at a %s. Repeat it to be sure.", type(error).__name__)


@router.post("/reproject", response_class=StreamingResponse)
def reproject(request: Request) -> StreamingResponse:
    """Rebuilds all rows from the spans, for as long as the caller listens; a later call resumes.

    Gives JSON lines: `{"done", "total"}` in traces, then `{"finished": true}` or `{"error"}`.
    """
    store: Store = request.app.state.store
    steps = (progress._asdict() for progress in store.reproject())
    return _as_lines(chain(steps, [{"finished": True}]))


def _as_lines(reports: Iterator[Mapping[str, object]]) -> StreamingResponse:
    """The HTTP status is already sent when the store fails, so the last line has the error."""

    def lines() -> Generator[bytes]:
        try:
            for report in reports:
                yield f"{json_text.dumps(report)}\n".encode()
        except StoreError as error:
            yield f"{json_text.dumps({'error': str(error)})}\n".encode()

    return streamed(lines(), {})
