"""The form that tries a change, and the progress of its trial."""

from typing import Any, Final

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.datasets.forms import Form, TheForm, as_typed
from obagent_console.datasets.selection import Selection, select_instances
from obagent_console.datasets.storage import Datasets
from obagent_console.judges.storage import read_judges
from obagent_console.playground import changes, jobs
from obagent_console.playground.changes import Change
from obagent_console.run.loading import RunLoader, TheRuns
from obagent_console.trials.queries import count_attempts, read_trial_plan
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import url
from obagent_evals.datasets.files import parsed_cell
from obagent_evals.scorers import NAMES
from obagent_semconv.messages import is_message_list, system_prompt_of

_PARAMETERS: Final = ("temperature", "max_tokens", "top_p", "reasoning_effort")
_LOOKED_AT: Final = 10

router = APIRouter(include_in_schema=False)


@router.get("/try")
def form(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    key: str,
    dataset: str = "",
    like: str = "",
) -> Response:
    """`like` names an earlier trial from this page, whose change fills the form."""
    recorded = _as_recorded(reader, runs, metadata, key)
    job = jobs.find(metadata, like, reader.projects) if like else None
    change = (
        job.change
        if job
        else Change(key=key, inputs="dataset" if dataset else "recent", dataset=dataset)
    )
    typed = {name: str(value) for name, value in change.model_dump().items() if value is not None}
    typed |= {name: str(value) for name, value in change.parameters.items()}
    typed |= {"scorer": f"judge:{change.judge['name']}"} if change.judge else {}
    typed["inputs"] = f"dataset:{change.dataset}" if change.inputs == "dataset" else change.inputs
    return _page(request, reader, metadata, recorded, {"prompt": recorded["prompt"]} | typed)


@router.post("/try")
def plan_or_run(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    typed: TheForm,
    key: str,
) -> Response:
    """A trial starts only if it is the one whose number of calls was just shown."""
    recorded = _as_recorded(reader, runs, metadata, key)
    try:
        change = _change(key, typed, recorded["prompt"], _judges(reader, metadata, key))
        inputs = changes.read_inputs(reader, metadata, change)
        trial = changes.trial_of(inputs) if request.app.state.settings.allow_models else None
    except HTTPException as refusal:
        return _page(request, reader, metadata, recorded, typed, problem=refusal.detail)
    agreed = f"{change.digest()}-{trial.calls}" if trial else ""
    if trial and typed.get("agreed") == agreed:
        trial_id = jobs.submit(metadata, recorded["project"], inputs.change, trial.calls)
        return RedirectResponse(url("/try/progress", id=trial_id), 303)
    shown = {"inputs": inputs, "trial": trial, "agreed": agreed, "command": change.command()}
    return _page(request, reader, metadata, recorded, typed, plan=shown)


@router.get("/try/progress")
def progress(request: Request, reader: TheReader, metadata: TheMetadata, id: str) -> Response:
    job = _job(reader, metadata, id)
    if job.state == "done":
        # With no score, a verdict says little, and the outputs are what there is to see.
        plan = read_trial_plan(reader, id)
        return RedirectResponse(
            url("/trial" if plan and plan.scorers else "/trial/examples", id=id), 303
        )
    return page(
        request,
        "playground/progress.html",
        headers={"Refresh": "2"} if job.state in jobs.OPEN else {},
        job=job,
        done=count_attempts(reader, id),
        is_open=job.state in jobs.OPEN,
        may_run=request.app.state.settings.allow_models,
    )


@router.post("/try/progress")
def stop_or_resume(
    request: Request, reader: TheReader, metadata: TheMetadata, typed: TheForm, id: str
) -> Response:
    job = _job(reader, metadata, id)
    if "stop" in typed:
        jobs.set_state(metadata, job.id, "stopped", was=jobs.OPEN)
    elif request.app.state.settings.allow_models:
        jobs.set_state(metadata, job.id, "waiting", was=["stopped"])
    else:
        raise HTTPException(403, _("This server was started without --allow-models."))
    return RedirectResponse(url("/try/progress", id=id), 303)


def _job(reader: Reader, metadata: Metadata, trial_id: str) -> jobs.Job:
    if (job := jobs.find(metadata, trial_id, reader.projects)) is None:
        raise HTTPException(404, _("No trial with this id was started here."))
    return job


def _as_recorded(reader: Reader, runs: RunLoader, metadata: Metadata, key: str) -> dict[str, Any]:
    """The prompt, model and parameters of the newest version's latest model call."""
    wanted = Selection(key=key, version="newest", last=_LOOKED_AT, calls=True)
    lines = next(select_instances(reader, runs, metadata, wanted)[0], [])
    calling = (one for one in lines if one["call"] and is_message_list(one["call"]["messages"]))
    if (line := next(calling, None)) is None or line["kind"] != "llm":
        text = _(
            "This page needs an llm module whose model calls were recorded with their content."
        )
        raise HTTPException(400, text)
    call, structure = line["call"], line["structure"]
    declared = structure.get("system_prompt") if isinstance(structure, dict) else None
    prompt = declared if isinstance(declared, str) else system_prompt_of(call["messages"][:1])
    parameters = call["parameters"] if isinstance(call["parameters"], dict) else {}
    parameters = {"max_tokens": parameters.get("max_completion_tokens")} | parameters
    return {
        "key": key,
        "project": line["project"],
        "prompt": as_typed(prompt),
        "model": f"{call['provider']}:{call['model']}",
        "parameters": {name: parameters.get(name) for name in _PARAMETERS},
    }


def _judges(reader: Reader, metadata: Metadata, key: str) -> dict[str, Any]:
    """The module's saved ones, by their value in the form."""
    own = (one.judge for one in read_judges(metadata, reader.projects))
    fields = {"name", "rubric", "model", "sees"}
    return {f"judge:{x.name}": x.model_dump(include=fields) for x in own if x.module_key == key}


def _change(key: str, typed: Form, recorded_prompt: str, judges: dict[str, Any]) -> Change:
    prompt, (inputs, _sign, dataset) = (
        typed.get("prompt", ""),
        typed.get("inputs", "").partition(":"),
    )
    fields: dict[str, Any] = {
        name: typed[name] for name in ("last", "repeats", "scorer") if typed.get(name)
    }
    if fields.get("scorer") in judges:
        fields["judge"] = judges[fields.pop("scorer")]
    given = ((name, typed.get(name, "").strip()) for name in _PARAMETERS)
    try:
        change = Change.model_validate(
            fields
            | {"key": key, "inputs": inputs, "dataset": dataset}
            | {"prompt": None if prompt == recorded_prompt else prompt}
            | {"model": typed.get("model", "").strip() or None}
            | {"parameters": {name: parsed_cell(text) for name, text in given if text}}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise HTTPException(400, f"{fault['loc'][0]}: {fault['msg']}") from None
    if change.prompt is None and change.model is None and not change.parameters:
        raise HTTPException(400, _("Change the prompt, the model or a parameter first."))
    return change


def _page(
    request: Request,
    reader: Reader,
    metadata: Metadata,
    recorded: dict[str, Any],
    typed: Form,
    plan: dict[str, Any] | None = None,
    problem: str = "",
) -> Response:
    return page(
        request,
        "playground/form.html",
        status_code=400 if problem else 200,
        recorded=recorded,
        typed=typed,
        plan=plan,
        problem=problem,
        datasets=Datasets(metadata, reader.projects).listed(key=recorded["key"]),
        scorers=NAMES,
        judges=_judges(reader, metadata, recorded["key"]),
        most=changes.MAX_INPUTS,
    )
