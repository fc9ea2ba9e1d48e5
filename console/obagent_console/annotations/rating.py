"""Redirects to a module's next unrated instance."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from obagent_console.annotations.reading import default_name, read_queue
from obagent_console.modules.queries import read_project
from obagent_console.modules.verdicts.history import resolve_version
from obagent_console.run.loading import TheRuns
from obagent_console.scores.definitions import definitions_in
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.templating import page
from obagent_console.web.urls import run_url, url
from obagent_evals.judges.judgements import RATING_SUFFIX

router = APIRouter(include_in_schema=False)


@router.get("/rate")
def rate(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    key: str,
    version: str = "",
    name: str = "",
    after: str = "",
) -> Response:
    if not (name := name.strip()):
        project = read_project(reader, key)
        name = default_name(reader.within(project), key, definitions_in(metadata, project))
    if name.endswith(RATING_SUFFIX):
        judge = name.removesuffix(RATING_SUFFIX)
        return RedirectResponse(url("/judge/rate", key=key, name=judge), 303)
    version = resolve_version(reader, runs, key, version)
    queue = read_queue(reader, key, version, name, after)
    if queue.run_id:
        address = run_url(queue.run_id, at=queue.inst_id, rate=name, version=version)
        return RedirectResponse(address, 303)
    return page(request, "annotations/done.html", key=key, version=version, name=name, queue=queue)
