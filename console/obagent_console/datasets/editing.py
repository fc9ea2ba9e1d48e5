"""The forms that type in, edit, import and delete examples. They need no script."""

from itertools import chain
from typing import Annotated, Any, Final

from fastapi import APIRouter, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import RedirectResponse

from obagent_collector.store.reader import Reader
from obagent_console.datasets import adding, forms, trial_results, wording
from obagent_console.datasets.forms import TheForm
from obagent_console.datasets.selection import Selection, read_examples
from obagent_console.datasets.storage import Dataset, Datasets, EditResult, TheDatasets
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import url
from obagent_evals.datasets.examples import Example, input_id

_TRIALS_SHOWN: Final = 20
_COUNTS: Final = ("added", "updated", "unchanged", "removed", "skipped")

router = APIRouter(include_in_schema=False)


@router.post("/datasets/import")
def upload(
    datasets: TheDatasets,
    reader: TheReader,
    name: Annotated[str, Form()],
    file: UploadFile | None = None,
    project: Annotated[str, Form()] = "",
    key: Annotated[str, Form()] = "",
    encoding: Annotated[str, Form()] = "utf-8",
    replace: Annotated[bool, Form()] = False,
) -> Response:
    """With no file, it makes an empty dataset."""
    examples = adding.read_file(file.file.read(), encoding) if file and file.filename else []
    dataset = adding.find_or_new(datasets, reader, name.strip(), project, key.strip(), examples)
    return redirect_to_dataset(
        datasets.put(dataset, examples, remove_others=replace and bool(examples))
    )


@router.post("/dataset/delete")
def delete(datasets: TheDatasets, form: TheForm, name: str, project: str = "") -> Response:
    dataset = datasets.named(name, project)
    if "id" in form:
        return redirect_to_dataset(datasets.remove(dataset, [form["id"]]))
    datasets.delete(dataset)
    return RedirectResponse(url("/datasets"), 303)


@router.get("/dataset/example")
def example(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    name: str,
    project: str = "",
    id: str = "",
) -> Response:
    dataset = datasets.named(name, project)
    stored = _stored(datasets, dataset, id)
    shown = stored or {"slots": _blank_slots(datasets, reader, dataset)}
    fields = [forms.field_of(name, shown.get(name)) for name in ("expected", "metadata")]
    return _example_page(
        request, reader, dataset, stored, forms.slot_fields(shown["slots"]), fields
    )


@router.post("/dataset/example")
def save_example(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    form: TheForm,
    name: str,
    project: str = "",
    id: str = "",
) -> Response:
    dataset = datasets.named(name, project)
    stored = _stored(datasets, dataset, id)
    try:
        typed = adding.checked(forms.example_of(form) | ({"id": id} if stored else {}))
        typed = {"id": input_id(typed)} | typed
        changed = datasets.put(dataset, [typed], only_new=not stored)
        if changed.unchanged and not stored:
            raise HTTPException(409, _("It already has the example {id}.", id=typed["id"]))
    except HTTPException as refusal:
        fields = [forms.sent_field(form, name) for name in ("expected", "metadata")]
        slots, problem = forms.sent_slots(form), refusal.detail
        return _example_page(request, reader, dataset, stored, slots, fields, problem, form)
    return redirect_to_dataset(changed)


def redirect_to_dataset(changed: EditResult) -> Response:
    counts = {name: getattr(changed, name) or None for name in _COUNTS}
    dataset = changed.dataset
    return RedirectResponse(
        url("/dataset", project=dataset.project, name=dataset.name, **counts), 303
    )


def _stored(datasets: Datasets, dataset: Dataset, example_id: str) -> Example | None:
    found = datasets.example(dataset, example_id) if example_id else None
    if example_id and found is None:
        raise HTTPException(404, _("It has no example {id}.", id=example_id[:200]))
    return found


def _blank_slots(datasets: Datasets, reader: Reader, dataset: Dataset) -> dict[str, Any]:
    """Those of its newest example, or else of the module's newest instance."""
    recorded = read_examples(reader, Selection(key=dataset.module_key, last=1), None, {})
    like: Example = next(
        chain(datasets.page(dataset, 0, 1), chain.from_iterable(recorded)), {"slots": {}}
    )
    return {key: "" if isinstance(value, str) else None for key, value in like["slots"].items()}


def _example_page(
    request: Request,
    reader: Reader,
    dataset: Dataset,
    stored: Example | None,
    slots: list[forms.Field],
    fields: list[forms.Field],
    problem: str = "",
    form: forms.Form | None = None,
) -> Response:
    results = []
    for trial in trial_results.read_trials(reader, dataset)[:_TRIALS_SHOWN] if stored else ():
        assert stored is not None
        if found := trial_results.read_result(reader, trial, stored["id"]):
            results.append((trial, *found))
    return page(
        request,
        "datasets/example.html",
        status_code=400 if problem else 200,
        dataset=dataset,
        example=stored,
        typed_id=(form or {}).get("id", ""),
        slots=slots,
        expected=fields[0],
        metadata=fields[1],
        problem=problem,
        results=results,
        wording=wording,
    )
