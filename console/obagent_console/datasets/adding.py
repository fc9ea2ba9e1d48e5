"""Makes examples of recorded instances and of files, and finds the dataset that they go in."""

import io
from collections.abc import Sequence
from itertools import chain
from typing import Any

from fastapi import HTTPException

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.datasets import records
from obagent_console.datasets.selection import Selection, select_instances
from obagent_console.datasets.storage import Dataset, Datasets, EditResult
from obagent_console.modules.queries import read_project
from obagent_console.run.loading import RunLoader
from obagent_console.run.queries import find_run
from obagent_console.web.language import _
from obagent_evals.datasets.examples import MAX_EXAMPLES, Example, example_of
from obagent_evals.datasets.files import read_dataset
from obagent_evals.scorers import answer_of
from obagent_evals.tables import BadFile
from obagent_semconv.text import storable


def find_or_new(
    datasets: Datasets, reader: Reader, name: str, project: str, key: str, hints: Sequence[Example]
) -> Dataset:
    """The dataset of that name, or an unstored one. `hints` may give its module and project."""
    keys = {one["module_key"] for one in hints if one.get("module_key")} | {key} - {""}
    found = datasets.find(name, project, min(keys, default=""))
    if found is not None and (found.module_key == key or keys <= {found.module_key}):
        return found
    if len(keys) != 1 and not key:
        raise HTTPException(400, _("Say which module the dataset {name} is for.", name=name[:100]))
    key = storable(key or keys.pop())[:1_000]
    stated = (
        one["project"] for one in hints if one.get("project") and one.get("module_key") == key
    )
    project = project or next(stated, "") or read_project(reader, key)
    project = storable(project or (key.partition(".")[0] if "." in key else "default"))[:200]
    if taken := datasets.find(name, project):
        text = _("The dataset {name} is for the module {key}.", name=name, key=taken.module_key)
        raise HTTPException(400, text)
    return Dataset(project=project, name=name, module_key=key)


def read_file(content: bytes, encoding: str = "utf-8") -> list[Example]:
    try:
        return read_dataset(io.BytesIO(content), encoding)
    except BadFile as error:
        raise HTTPException(400, f"{_('Nothing was stored.')}\n{error}") from None


def read_instance(reader: Reader, run_id: str, inst_id: str) -> Example:
    """With no `inst_id`, the run's root."""
    found = find_run(reader, run_id)
    if (record := records.read_instance(reader, found.run, inst_id) if found else None) is None:
        raise HTTPException(404, _("The run has no finished instance with this id."))
    if why := _why_unusable(record):
        raise HTTPException(400, why)
    # Whoever picks out one instance has seen its outcome, which biases a trial on it.
    return checked(record | {"by_outcome": True})


def default_expected(record: Example) -> Any:
    """The recorded output, or a conversation's last answer. None if there is no whole one."""
    is_whole = record.get("status") == "success" and "output" not in record.get("flaws", {})
    return answer_of(record.get("output")) if is_whole else None


def add_instances(
    datasets: Datasets,
    reader: Reader,
    runs: RunLoader,
    metadata: Metadata,
    name: str,
    project: str,
    wanted: Selection,
    *,
    expect_output: bool = False,
) -> EditResult:
    """One that is there already stays as it is, since someone may have corrected it."""
    whole = wanted.model_copy(update={"calls": True, "tools": True})
    examples, skipped = [], 0
    for record in chain.from_iterable(select_instances(reader, runs, metadata, whole)[0]):
        if _why_unusable(record):
            skipped += 1
            continue
        try:
            examples.append(
                example_of(
                    record | {"expected": default_expected(record) if expect_output else None}
                )
            )
        except ValueError:
            skipped += 1
        if len(examples) > MAX_EXAMPLES:
            raise HTTPException(
                400, _("A dataset holds {n} examples at most.", n=f"{MAX_EXAMPLES:,}")
            )
    if skipped and not examples:
        text = _("The slots of every chosen instance are masked, cut, missing or too large.")
        raise HTTPException(400, text)
    if not examples:
        text = _(
            "No instance of {key} matches: {filters}.", key=wanted.key, filters=wanted.describe()
        )
        raise HTTPException(400, text)
    dataset = find_or_new(datasets, reader, name, project, "", examples)
    changed = datasets.put(dataset, examples[::-1], only_new=True)
    changed.skipped = skipped
    return changed


def checked(fields: Example) -> Example:
    try:
        return example_of(fields)
    except ValueError as fault:
        raise HTTPException(400, f"{_('Nothing was stored.')} {_upper(str(fault))}.") from None


def _upper(text: str) -> str:
    return text[:1].upper() + text[1:]


def _why_unusable(record: Example) -> str:
    if record["flaws"].get("slots"):
        return _("Its input is masked, cut or withheld, so it could not be tried again.")
    return "" if record["slots"] else _("It recorded no input, so it could not be tried again.")
