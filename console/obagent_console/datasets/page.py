"""The list of datasets, one dataset, and a trial example by example."""

import shlex
from typing import Final

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from obagent_console.datasets import trial_results, wording
from obagent_console.datasets.storage import TheDatasets
from obagent_console.modules.api import Offset
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import url
from obagent_evals.trials.results import STATES, label

_PAGE_SIZE: Final = 50
_TRIALS_AS_COLUMNS: Final = 6
_TRIALS_LISTED: Final = 10


router = APIRouter(include_in_schema=False)


@router.get("/datasets")
def listed(request: Request, datasets: TheDatasets, project: str = "", key: str = "") -> Response:
    found = datasets.listed(project=project, key=key)
    return page(request, "datasets/list.html", datasets=found, key=key)


@router.get("/dataset")
def dataset(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    name: str,
    project: str = "",
    q: str = "",
    offset: Offset = 0,
    trials_offset: Offset = 0,
) -> Response:
    found = datasets.named(name, project)
    examples = datasets.page(found, offset, _PAGE_SIZE + 1, q)
    ids = [example["id"] for example in examples[:_PAGE_SIZE]]
    trials = trial_results.read_trials(reader, found)
    listed = trials[trials_offset : trials_offset + _TRIALS_LISTED]
    columns = listed[:_TRIALS_AS_COLUMNS][::-1]
    words = ["obagent", "trial", found.module_key, "--dataset", found.name, "--candidate"]
    return page(
        request,
        "datasets/dataset.html",
        dataset=found,
        examples=examples[:_PAGE_SIZE],
        q=q,
        changes=wording.changes(request.query_params),
        paging=(offset, _PAGE_SIZE, len(examples) > _PAGE_SIZE),
        trials=trials,
        listed=[(trial, *trial_results.read_mean(reader, trial)) for trial in listed],
        older=trials_offset + _TRIALS_LISTED if len(trials) > trials_offset + _TRIALS_LISTED else 0,
        columns=[(trial, trial_results.read_standings(reader, trial, ids)) for trial in columns],
        command=shlex.join([*words, "app.py:function"]),
        wording=wording,
    )


@router.get("/dataset/trials")
def side_by_side(a: str = "", b: str = "") -> Response:
    if not (a and b) or a == b:
        raise HTTPException(400, _("Choose two different trials."))
    return RedirectResponse(url("/trial/examples", id=b, against=a), 303)


@router.get("/trial/examples")
def trial_examples(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    id: str,
    against: str = "",
    state: str = "",
    offset: Offset = 0,
) -> Response:
    trial = trial_results.TrialExamples(reader, id, against)
    standings = [one for one in trial.standings if state in ("", one.state)]
    shown, plan, board = standings[offset : offset + _PAGE_SIZE], trial.plan, trial.board
    stored = datasets.listed(name=plan.dataset.name, key=plan.module_key) if plan.dataset else []
    return page(
        request,
        "datasets/trial.html",
        trial=trial,
        trial_id=id,
        against=against,
        state=state,
        states=STATES,
        dataset=next(iter(stored), None),
        means=[(label(m), board.mean(m, "a")[0], *board.mean(m)) for m in board.measures],
        rows=list(zip(shown, trial.shown(shown), strict=True)),
        paging=(offset, _PAGE_SIZE, len(standings) > offset + _PAGE_SIZE),
        wording=wording,
    )
