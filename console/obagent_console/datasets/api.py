"""A module's instances as JSON Lines, and named datasets."""

import re
from collections.abc import Generator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator

from obagent_console.datasets import adding
from obagent_console.datasets.selection import Selection, select_instances
from obagent_console.datasets.storage import Dataset, EditResult, TheDatasets
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.responses import JSON_LINES, ExactJSON, streamed
from obagent_evals.datasets import files
from obagent_evals.datasets.examples import brief
from obagent_semconv import json_text

router = APIRouter(prefix="/api", tags=["Datasets"])

Name = Annotated[str, Query(min_length=1, description="The dataset's name.")]
Project = Annotated[str, Query(description="Needed only if several projects have that name.")]
Revision = Annotated[int, Query(ge=0, description="If not given, the last.")]


@router.get("/dataset", response_class=StreamingResponse, summary="Export a module's instances")
def dataset(
    reader: TheReader, runs: TheRuns, metadata: TheMetadata, wanted: Annotated[Selection, Query()]
) -> StreamingResponse:
    """One finished production instance a line, the newest first, with slots, output and scores.

    The `newest` version is that of one environment, by default the busiest. The header
    `Obagent-Note` then says, percent-encoded, which others were left out.
    """
    batches, note = select_instances(reader, runs, metadata, wanted)
    lines = (b"".join(files.json_lines(batch)) for batch in batches)
    headers = _attachment(wanted.key, "jsonl")
    return streamed(lines, headers | ({"Obagent-Note": quote(note)} if note else {}))


@dataclass
class DatasetList:
    datasets: list[Dataset]


@router.get("/datasets", response_model=DatasetList, summary="List the named datasets")
def listed(datasets: TheDatasets, project: str = "", key: str = "") -> Response:
    """With `key`, only those of that module."""
    return ExactJSON(DatasetList(datasets.listed(project=project, key=key)))


@router.get("/datasets/find", response_model=Dataset, summary="Find a dataset by its name")
def find(
    datasets: TheDatasets, name: Name, project: Project = "", key: str = "", revision: Revision = 0
) -> Response:
    """Of several with that name, it takes the one of the module `key`."""
    return ExactJSON(datasets.named(name, project, key, revision))


@router.get("/datasets/export", response_class=StreamingResponse, summary="Export a dataset")
def export(
    datasets: TheDatasets,
    name: Name,
    project: Project = "",
    revision: Revision = 0,
    format: Literal["jsonl", "brief", "csv"] = "jsonl",
) -> StreamingResponse:
    """The oldest example first. `brief` is JSON Lines without the recordings, as CSV is."""
    found = datasets.named(name, project, revision=revision)

    def chunks() -> Generator[bytes]:
        if format == "jsonl":
            yield from (
                "".join(f"{x}\n" for x in lines).encode() for lines in datasets.lines(found)
            )
            return
        batches = ([brief(json_text.loads(x)) for x in lines] for lines in datasets.lines(found))
        if format == "brief":
            yield from (b"".join(files.json_lines(batch)) for batch in batches)
        else:
            yield b"".join(files.csv_lines(list(chain.from_iterable(batches))))

    response = streamed(chunks(), _attachment(name, "csv" if format == "csv" else "jsonl"))
    if format == "csv":
        response.headers["Content-Type"] = "text/csv; charset=utf-8"
    return response


@router.post(
    "/datasets/import",
    response_model=EditResult,
    summary="Add or edit examples",
    openapi_extra={"requestBody": {"content": {JSON_LINES: {"schema": {}}}}},
)
async def import_(
    request: Request,
    datasets: TheDatasets,
    reader: TheReader,
    name: Name,
    project: Project = "",
    key: Annotated[str, Query(description="The module, for a dataset that is new.")] = "",
    replace: Annotated[bool, Query(description="Remove the examples that are not sent.")] = False,
    encoding: str = "utf-8",
) -> Response:
    """Takes JSON Lines or CSV, all or none. An example replaces the one that has its id."""

    def store(content: bytes) -> EditResult:
        examples = adding.read_file(content, encoding)
        found = adding.find_or_new(datasets, reader, name, project, key, examples)
        return datasets.put(found, examples, remove_others=replace)

    return ExactJSON(await run_in_threadpool(store, await request.body()))


class Addition(BaseModel):
    """One instance, by `run_id` and `inst_id`, or those of a module that fit `choice`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    project: str = ""
    run_id: str = ""
    inst_id: str = Field("", description="If not given, the run's root.")
    expected: Any = Field(None, description="For the one instance.")
    choice: Selection | None = None
    expect_output: bool = Field(False, description="Take each output as what is expected.")

    @model_validator(mode="after")
    def _names_instances_one_way(self) -> Self:
        if bool(self.run_id) == bool(self.choice) or (self.choice and self.expected is not None):
            raise ValueError("give either run_id, perhaps with expected, or choice")
        return self


@router.post("/datasets/add", response_model=EditResult, summary="Add recorded instances")
def add(
    datasets: TheDatasets, reader: TheReader, runs: TheRuns, metadata: TheMetadata, wanted: Addition
) -> Response:
    """Each is copied with its model call and its tools' results. The dataset is made if need be."""
    name, project, expect_output = wanted.name, wanted.project, wanted.expect_output
    if wanted.choice:
        return ExactJSON(
            adding.add_instances(
                datasets,
                reader,
                runs,
                metadata,
                name,
                project,
                wanted.choice,
                expect_output=expect_output,
            )
        )
    record = adding.read_instance(reader, wanted.run_id, wanted.inst_id)
    expected = (
        adding.default_expected(record)
        if expect_output and wanted.expected is None
        else wanted.expected
    )
    found = adding.find_or_new(datasets, reader, name, project, "", [record])
    example = adding.checked(record | {"expected": expected})
    return ExactJSON(datasets.put(found, [example], only_new=expected is None))


class Removal(BaseModel):
    ids: list[str] = Field(min_length=1)


@router.post("/datasets/remove", response_model=EditResult, summary="Remove examples")
def remove(datasets: TheDatasets, name: Name, removal: Removal, project: Project = "") -> Response:
    """Earlier revisions keep them."""
    return ExactJSON(datasets.remove(datasets.named(name, project), removal.ids))


@router.delete("/datasets", response_model=Dataset, summary="Delete a dataset")
def delete(datasets: TheDatasets, name: Name, project: Project = "") -> Response:
    """With every revision. It cannot be undone."""
    datasets.delete(found := datasets.named(name, project))
    return ExactJSON(found)


def _attachment(name: str, suffix: str) -> dict[str, str]:
    stem = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[:100].strip("._") or "dataset"
    return {"Content-Disposition": f'attachment; filename="{stem}.{suffix}"'}
