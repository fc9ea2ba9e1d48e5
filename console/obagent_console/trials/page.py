"""The list of trials, and a trial's two sides on the page that compares two versions."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from obagent_console.modules.compare_page import comparison_page
from obagent_console.trials.queries import MAX_LISTED, read_trials
from obagent_console.trials.verdict import NoBaseline, read_trial
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.projects import ProjectReader
from obagent_console.web.templating import page
from obagent_console.web.urls import url

router = APIRouter(include_in_schema=False)


@router.get("/trials")
def trial_list(request: Request, reader: ProjectReader, key: str = "") -> Response:
    trials = read_trials(reader, key)[:MAX_LISTED]
    return page(request, "modules/trials.html", trials=trials, key=key)


@router.get("/trial")
def trial(
    request: Request,
    reader: TheReader,
    metadata: TheMetadata,
    id: str,
    metric: str = "",
    margin: str = "",
) -> Response:
    try:
        found = read_trial(reader, metadata, id, metric, margin)
    except NoBaseline:
        return RedirectResponse(url("/trial/examples", id=id), 303)
    return comparison_page(request, metadata, "modules/trial.html", found.comparison, trial=found)
