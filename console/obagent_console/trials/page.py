"""A trial's two sides, on the page that compares two versions."""

from fastapi import APIRouter, Request, Response

from obagent_console.modules.verdicts import plots, wording
from obagent_console.rendering.diff import inline_diff
from obagent_console.trials.verdict import judge_trial
from obagent_console.web.dependencies import TheReader
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/trial")
def trial(request: Request, reader: TheReader, id: str, metric: str = "") -> Response:
    found = judge_trial(reader, id, metric)
    return page(
        request,
        "modules/trial.html",
        comparison=found.comparison,
        trial=found,
        wording=wording,
        plots=plots,
        inline_diff=inline_diff,
    )
