"""The forms that add, edit, import and delete examples. They need no script."""

from itertools import chain
from typing import Annotated, Any, Final

from fastapi import APIRouter, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import RedirectResponse

from obagent_collector.store.reader import Reader
from obagent_console.datasets import adding, forms, history, wording
from obagent_console.datasets.forms import TheForm
from obagent_console.datasets.selection import Selection, read_examples
from obagent_console.datasets.storage import Changed, Dataset, Datasets, TheDatasets
from obagent_console.reads.filters import Moment
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import module_url, run_url, url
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
    dataset = adding.target(datasets, reader, name.strip(), project, key.strip(), examples)
    return _to_dataset(datasets.put(dataset, examples, alone=replace and bool(examples)))


@router.post("/dataset/delete")
def delete(datasets: TheDatasets, form: TheForm, name: str, project: str = "") -> Response:
    dataset = datasets.named(name, project)
    if "id" in form:
        return _to_dataset(datasets.remove(dataset, [form["id"]]))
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
    return _to_dataset(changed)


@router.get("/datasets/add")
def add(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    run: str = "",
    inst: str = "",
    key: str = "",
) -> Response:
    """For one instance, or for the failures of the module `key`."""
    if not (run or key):
        raise HTTPException(404)
    line = adding.read_instance(reader, run, inst) if run else None
    key = line["module_key"] if line else key
    own = datasets.listed(key=key)
    # Where it has been added before, its corrected output is offered.
    earlier = ((one, datasets.example(one, line["id"])) for one in own if line)
    holder, stored = next(((one, found) for one, found in earlier if found), (None, None))
    expected = stored.get("expected") if stored else line and adding.offered(line)
    latest = holder or max(own, key=lambda one: one.changed_at or 0, default=None)
    name = latest.name if latest else wording.suggested_name(key)
    return _add_page(request, own, key, line, name, forms.field_of("expected", expected), holder)


@router.post("/datasets/add")
def save_addition(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    form: TheForm,
    run: str = "",
    inst: str = "",
    key: str = "",
    version: str = "",
    rate: str = "",
    cause: str = "",
    metric: str = "success",
    environment: str = "",
    since: Moment = "",
    until: Moment = "",
) -> Response:
    name, expected = form.get("name", "").strip(), forms.sent_field(form, "expected")
    line = adding.read_instance(reader, run, inst) if run else None
    try:
        if line is None:
            last = form.get("last", "")
            wanted = Selection(
                key=key,
                version=version or "all",
                failures=not cause,
                cause=cause,
                metric=metric,
                environment=environment,
                since=since,
                until=until,
            )
            wanted.last = int(last) if last.isdecimal() and len(last) < 9 and int(last) else None
            return _to_dataset(
                adding.add_instances(datasets, reader, runs, metadata, name, "", wanted)
            )
        example = adding.checked(line | {"expected": forms.value_of(expected, _("Expected"))})
        changed = datasets.put(adding.target(datasets, reader, name, "", "", [line]), [example])
    except HTTPException as refusal:
        key = line["module_key"] if line else key
        own = datasets.listed(key=key)
        return _add_page(request, own, key, line, name, expected, None, refusal.detail)
    return RedirectResponse(_back(request), 303) if rate else _to_dataset(changed)


def _back(request: Request) -> str:
    """Where the reader came from, which may be the middle of rating."""
    run, inst, key, version, rate = (
        request.query_params.get(name, "") for name in ("run", "inst", "key", "version", "rate")
    )
    if rate:
        return run_url(run, at=inst, rate=rate, version=version)
    return run_url(run, select=inst) if run else module_url(key, version=version)


def _to_dataset(changed: Changed) -> Response:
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
    for trial in history.read_trials(reader, dataset)[:_TRIALS_SHOWN] if stored else ():
        assert stored is not None
        if found := history.read_result(reader, trial, stored["id"]):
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


def _add_page(
    request: Request,
    own: list[Dataset],
    key: str,
    line: Example | None,
    name: str,
    expected: forms.Field,
    holder: Dataset | None,
    problem: str = "",
) -> Response:
    return page(
        request,
        "datasets/add.html",
        status_code=400 if problem else 200,
        datasets=own,
        key=key,
        line=line,
        slots=forms.slot_fields(line["slots"])[:-1] if line else [],
        name=name,
        expected=expected,
        holder=holder,
        back=_back(request),
        problem=problem,
        wording=wording,
    )
