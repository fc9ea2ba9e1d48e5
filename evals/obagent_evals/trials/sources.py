"""Finds the dataset that a trial is given: a file, a name on the server, or examples in memory."""

import gzip
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from obagent_evals.client import ConsoleClient
from obagent_evals.datasets.examples import (
    RECORDING,
    Example,
    examples_of,
    is_file_name,
    revision_of,
)
from obagent_evals.datasets.files import read_dataset
from obagent_evals.tables import BadFile
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.public import Dataset
from obagent_otel._core.messages import json_value
from obagent_otel.config import sdk_config


class Source(NamedTuple):
    """`revision` is a number on the server, and a digest of the content otherwise."""

    name: str
    revision: int | str
    project: str
    module_key: str
    examples: list[Example]

    def label(self) -> str:
        return f"{self.name}@{self.revision}" if isinstance(self.revision, int) else self.name


def is_file(reference: object) -> bool:
    return isinstance(reference, os.PathLike) or (
        isinstance(reference, str) and is_file_name(reference)
    )


def read_file(path: Path, encoding: str = "utf-8") -> list[Example]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return read_dataset(cast("IO[bytes]", file), encoding)
    except (OSError, EOFError, zlib.error) as error:
        raise TrialError(
            f"Cannot read {path}: {getattr(error, 'strerror', '') or error}."
        ) from None
    except BadFile as error:
        raise TrialError(f"Cannot use {path}.\n{error}") from None


def load(dataset: Dataset, key: str, encoding: str, client: ConsoleClient | None) -> Source:
    if isinstance(dataset, str) and not is_file(dataset):
        if client is None:
            raise TrialError(
                f"An offline trial needs a file. `obagent datasets export {dataset} FILE` writes "
                f"one. For a file with no suffix, write ./{dataset}."
            )
        return _named(dataset, key, client)
    if isinstance(dataset, str | os.PathLike):
        path = Path(dataset)
        name, examples = Path(path.name.removesuffix(".gz")).stem, read_file(path, encoding)
    else:
        name, examples = "examples", _in_memory(dataset)
    keys = {example["module_key"] for example in examples if example.get("module_key")}
    if len(keys) > 1 and not key:
        raise TrialError(f"The examples are of {len(keys)} modules. Give the key of one.")
    return Source(name, revision_of(examples), "", next(iter(keys), ""), examples)


def with_defaults(example: Example, source: Source, key: str) -> Example:
    """With its runs' project and agent, and defaults for the fields of a recording."""
    project, _, rest = key.partition(".")
    if not rest:
        project, rest = sdk_config().project or "default", key
    place = {"project": source.project or project, "agent": rest.partition(".")[0]}
    if example.get("module_key") == key:
        place |= {name: example[name] for name in place if example.get(name)}
    empty: Example = {"run_id": "", "inst_id": "", "user_id": "", "slot_details": {}, "flaws": {}}
    return empty | example | place | {"module_key": key}


def with_outputs(examples: Iterable[Example], earlier: Iterable[Example]) -> list[Example]:
    """Each with the outcome that an earlier trial had on the same input, or else with none."""
    by_id, merged = {example["id"]: example for example in earlier}, []
    outcome = [name for name in RECORDING if name not in ("call", "flaws")]
    for example in examples:
        found = by_id.get(example["id"], {})
        found = found if found.get("slots") == example["slots"] else {}
        own = {name: value for name, value in example.items() if name not in outcome}
        own["flaws"] = {k: flaw for k, flaw in example.get("flaws", {}).items() if k != "output"}
        own["baseline_calls"] = found.get("tool_calls")
        merged.append(own | {name: found[name] for name in outcome if name in found})
    return merged


def _named(reference: str, key: str, client: ConsoleClient) -> Source:
    name, _, revision = reference.partition("@")
    asked = {"name": name, "revision": revision or None, "key": key or None}
    found = client.get_json("/api/datasets/find", asked)
    asked = {"name": name, "revision": found["revision"], "project": found["project"]}
    with client.request("GET", "/api/datasets/export", asked) as response:
        examples = list(map(json.loads, response))
    if not examples:
        raise TrialError(f"The dataset {reference} holds no example.")
    return Source(name, found["revision"], found["project"], found["module_key"], examples)


def _in_memory(given: Iterable[Mapping[str, Any]]) -> list[Example]:
    rows = (
        (f"example {n}", json_value(one) if isinstance(one, Mapping) else "it is not a dict")
        for n, one in enumerate(given, 1)
    )
    try:
        return examples_of(rows)
    except BadFile as error:
        raise TrialError(f"Cannot use the dataset.\n{error}") from None
