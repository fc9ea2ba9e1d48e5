"""The list of trials, and a trial's two sides on the page that compares two versions."""

from fastapi import APIRouter, Request, Response

from obagent_console.modules.compare_page import comparison_page
from obagent_console.trials.queries import read_trials
from obagent_console.trials.verdict import read_trial
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.projects import ProjectReader
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/trials")
def trial_list(request: Request, reader: ProjectReader, key: str = "") -> Response:
    return page(request, "modules/trials.html", trials=read_trials(reader, key), key=key)


@router.get("/trial")
def trial(
    request: Request,
    reader: TheReader,
    metadata: TheMetadata,
    id: str,
    metric: str = "",
    margin: str = "",
) -> Response:
    found = read_trial(reader, metadata, id, metric, margin)
    return comparison_page(
        request, "modules/trial.html", found.comparison, found.definitions, trial=found
    )
