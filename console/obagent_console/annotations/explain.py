"""Explain: reads a model call, and asks the model about its reply if the server allows that."""

import threading
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Annotated, Final

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from obagent_console.annotations import batches, writing
from obagent_console.annotations.calls import RecordedCall, exact_call
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.responses import ExactJSON
from obagent_semconv.annotating import Statement

router = APIRouter(prefix="/api/runs/{run_id}/calls/{node_id}", tags=["Annotations"])

# Each holds one of the threads that also serve pages, for as long as a model takes.
_ASKING: Final = threading.BoundedSemaphore(4)


@dataclass(slots=True)
class Explained:
    annotation_id: str
    name: str
    author: str
    text: str


@router.get("", response_model=RecordedCall, summary="Read a model call for replay")
def call(runs: TheRuns, run_id: str, node_id: str) -> Response:
    """Its whole context, tools and reply. What is masked, cut or missing is 409, and says so."""
    return ExactJSON(exact_call(runs.load(run_id), node_id))


@router.post("/explain", summary="Ask the model about its reply")
async def explain(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    run_id: str,
    node_id: str,
    question: Annotated[str, Body(embed=True, max_length=2000)] = "",
) -> Explained:
    """Spends the server's own model keys, so it needs `--allow-explain`. No tool is run."""
    if not request.app.state.settings.may_explain:
        raise HTTPException(403, _("This server was started without --allow-explain."))
    found = await run_in_threadpool(lambda: exact_call(runs.load(run_id), node_id))
    answer = await run_in_threadpool(_ask, found, question)
    item = {"run_id": found.run_id, "node_id": found.node_id, **answer._asdict()}
    [saved], revisions = await run_in_threadpool(
        batches.plan, reader, request.app.state.metadata, [item]
    )
    await writing.submit(request.app.state.ingest, revisions)
    return Explained(saved.annotation_id, answer.name, answer.author, answer.text)


def _ask(found: RecordedCall, question: str) -> Statement:
    """The SDK registers the explainer, which raises RuntimeError with a message for the reader."""
    explainers = metadata.entry_points(group="obagent.explainers", name="langchain")
    if not explainers:
        raise HTTPException(501, _("No explainer is registered. Install obagent-otel again."))
    if not _ASKING.acquire(blocking=False):
        raise HTTPException(429, _("Other calls are being explained. Try again in a moment."))
    try:
        answer: Statement = explainers["langchain"].load()(asdict(found), question=question)
    except RuntimeError as error:
        # Not 502, which a proxy may replace with a page of its own.
        raise HTTPException(424, str(error)) from None
    finally:
        _ASKING.release()
    return answer
