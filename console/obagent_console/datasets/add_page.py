"""The form that adds one recorded instance, or a module's failures, to a dataset."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from obagent_console.datasets import adding, forms, wording
from obagent_console.datasets.editing import redirect_to_dataset
from obagent_console.datasets.forms import TheForm
from obagent_console.datasets.selection import Selection
from obagent_console.datasets.storage import Dataset, TheDatasets
from obagent_console.reads.filters import Moment
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import module_url, run_url
from obagent_evals.datasets.examples import Example

router = APIRouter(include_in_schema=False)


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
    record = adding.read_instance(reader, run, inst) if run else None
    key = record["module_key"] if record else key
    own = datasets.listed(key=key)
    # Where it has been added before, its corrected output is offered.
    earlier = ((one, datasets.example(one, record["id"])) for one in own if record)
    added_to, stored = next(((one, found) for one, found in earlier if found), (None, None))
    expected = stored.get("expected") if stored else record and adding.default_expected(record)
    latest = added_to or max(own, key=lambda one: one.changed_at or 0, default=None)
    name = latest.name if latest else wording.suggested_name(key)
    return _add_page(
        request, own, key, record, name, forms.field_of("expected", expected), added_to
    )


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
    record = adding.read_instance(reader, run, inst) if run else None
    try:
        if record is None:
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
            return redirect_to_dataset(
                adding.add_instances(datasets, reader, runs, metadata, name, "", wanted)
            )
        example = adding.checked(record | {"expected": forms.value_of(expected, _("Expected"))})
        changed = datasets.put(
            adding.find_or_new(datasets, reader, name, "", "", [record]), [example]
        )
    except HTTPException as refusal:
        key = record["module_key"] if record else key
        own = datasets.listed(key=key)
        return _add_page(request, own, key, record, name, expected, None, refusal.detail)
    return RedirectResponse(_back(request), 303) if rate else redirect_to_dataset(changed)


def _back(request: Request) -> str:
    """Where the reader came from, which may be the middle of rating."""
    run, inst, key, version, rate = (
        request.query_params.get(name, "") for name in ("run", "inst", "key", "version", "rate")
    )
    if rate:
        return run_url(run, at=inst, rate=rate, version=version)
    return run_url(run, select=inst) if run else module_url(key, version=version)


def _add_page(
    request: Request,
    own: list[Dataset],
    key: str,
    record: Example | None,
    name: str,
    expected: forms.Field,
    added_to: Dataset | None,
    problem: str = "",
) -> Response:
    return page(
        request,
        "datasets/add.html",
        status_code=400 if problem else 200,
        datasets=own,
        key=key,
        record=record,
        slots=forms.slot_fields(record["slots"])[:-1] if record else [],
        name=name,
        expected=expected,
        added_to=added_to,
        back=_back(request),
        problem=problem,
        wording=wording,
    )
