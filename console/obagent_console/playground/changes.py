"""A change to try, the inputs to try it on, and the trial that they make."""

import hashlib
import shlex
from contextlib import suppress
from datetime import datetime, timedelta
from importlib import metadata as installed
from itertools import chain
from typing import Any, Final, Literal, NamedTuple

from fastapi import HTTPException
from pydantic import BaseModel, Field

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.datasets.selection import Selection, select_instances
from obagent_console.datasets.storage import Datasets
from obagent_console.run.loading import RunCache, RunLoader
from obagent_console.web.language import _
from obagent_evals.datasets.examples import Example, example_of
from obagent_evals.trials.errors import TrialError
from obagent_semconv import json_text

MAX_INPUTS: Final = 1_000


class Change(BaseModel):
    """What is None stays as it was recorded. `pinned` makes the same choice of inputs again."""

    key: str
    prompt: str | None = None
    model: str | None = None
    parameters: dict[str, Any] = {}
    inputs: Literal["recent", "failures", "dataset"] = "recent"
    dataset: str = ""
    last: int = Field(default=20, ge=1, le=MAX_INPUTS)
    scorer: str = ""
    # A saved judge's name, rubric, model and what it sees, as they were when it was chosen.
    judge: dict[str, Any] | None = None
    repeats: int = Field(default=1, ge=1, le=10)
    pinned: dict[str, Any] = {}

    def digest(self) -> str:
        return hashlib.sha256(json_text.dumps(self.model_dump()).encode()).hexdigest()[:16]

    def command(self) -> str:
        options = {"prompt": self.prompt, "model": self.model, "last": self.last}
        if self.inputs == "dataset":
            options |= {"dataset": self.dataset, "scorer": self.scorer or None}
        options |= {"judge": self.judge["name"]} if self.judge else {}
        options |= {"repeats": self.repeats} if self.repeats > 1 else {}
        pairs = [*options.items(), *(("parameter", f"{k}={v}") for k, v in self.parameters.items())]
        words = [word for name, one in pairs if one is not None for word in (f"--{name}", str(one))]
        words += ["--failures"] * (self.inputs == "failures")
        return shlex.join(["obagent", "trial", self.key, *words])


class Inputs(NamedTuple):
    """`skipped` counts the unusable ones. `change` has its choice pinned."""

    change: Change
    examples: list[Example]
    skipped: int
    note: str


def read_inputs(reader: Reader, metadata: Metadata, change: Change) -> Inputs:
    if change.inputs == "dataset":
        datasets = Datasets(metadata, reader.projects)
        found = datasets.named(change.dataset, key=change.key, **change.pinned)
        lines, note = datasets.page(found, 0, change.last), ""
        lines = [line | {"project": found.project, "module_key": change.key} for line in lines]
        pinned: dict[str, Any] = {"project": found.project, "revision": found.revision}
    else:
        asked = {"key": change.key, "version": "newest", "last": change.last, "calls": True}
        wanted = Selection.model_validate(
            asked | {"failures": change.inputs == "failures"} | change.pinned
        )
        batches, note = select_instances(reader, RunLoader(reader, RunCache()), metadata, wanted)
        lines = list(chain.from_iterable(batches))
        pinned = change.pinned or _pinned(lines, wanted.environment)
    examples = []
    for line in lines:
        with suppress(ValueError):
            examples.append(example_of(line))
    if not examples:
        raise HTTPException(400, _("No instance fits the choice."))
    return Inputs(
        change.model_copy(update={"pinned": pinned}), examples, len(lines) - len(examples), note
    )


def trial_of(inputs: Inputs) -> Any:
    """A `HostedTrial` of evals. It is loaded by entry point, since it imports the SDK."""
    change = inputs.change
    if not (found := installed.entry_points(group="obagent.trials", name="hosted")):
        raise HTTPException(501, _("No trial runner is registered. Install obagent-otel again."))
    is_dataset = change.inputs == "dataset"
    dataset = (
        {"name": change.dataset, "revision": change.pinned["revision"]} if is_dataset else None
    )
    asked = change.model_dump(include={"prompt", "model", "parameters", "judge", "repeats"})
    try:
        return found["hosted"].load()(
            change.key, inputs.examples, dataset, scorer=change.scorer * is_dataset, **asked
        )
    except TrialError as error:
        raise HTTPException(400, str(error)) from None


def _pinned(lines: list[Example], environment: str) -> dict[str, Any]:
    if not lines:
        return {}
    until = datetime.fromisoformat(lines[0]["started_at"]) + timedelta(microseconds=1)
    version = lines[0]["version"] or "newest"
    return {"until": until.isoformat(), "version": version, "environment": environment}
