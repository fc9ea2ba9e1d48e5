"""The MCP tools for named datasets."""

from itertools import islice
from typing import Annotated, Any, Final

from pydantic import Field

from obagent_cli.mcp import budget
from obagent_cli.mcp.budget import DEFAULT_CHARS, MaxChars, Offset
from obagent_evals.client import ConsoleClient
from obagent_semconv import json_text

_PAGE: Final = 50
Name = Annotated[str, Field(description="A dataset's name.")]
Project = Annotated[str, Field(description="Only if several projects have that name.")]


class Reading:
    """Each public method is a tool, and its docstring is what the model reads of it."""

    def __init__(self, client: ConsoleClient) -> None:
        self._client = client

    def list_datasets(self, key: Annotated[str, Field(description="A module's key.")] = "") -> str:
        """List the named datasets: sets of examples that `obagent trial --dataset` runs.

        The tools that edit them are there if the user starts `obagent mcp --edit-datasets`.
        """
        found = self._client.get_json("/api/datasets", {"key": key})["datasets"]
        return "\n".join(map(_line, found)) or "There is no dataset."

    def read_dataset(
        self,
        name: Name,
        project: Project = "",
        skip: Annotated[int, Field(ge=0, description="How many examples to skip.")] = 0,
        offset: Offset = 0,
        max_chars: MaxChars = DEFAULT_CHARS,
    ) -> str:
        """Export a dataset's examples as JSON Lines: id, slots, expected, and their source."""
        asked = {"name": name, "project": project}
        found = self._client.get_json("/api/datasets/find", asked)
        with self._client.request(
            "GET", "/api/datasets/export", asked | {"format": "brief"}
        ) as got:
            lines = [line.decode().rstrip("\n") for line in islice(got, skip, skip + _PAGE)]
        if skip + _PAGE < found["examples"]:
            lines.append(f"[More examples are left out. Call again with skip={skip + _PAGE}.]")
        return budget.page("\n".join([_line(found), *lines]), offset, max_chars)


class Writing:
    def __init__(self, client: ConsoleClient) -> None:
        self._client = client

    def add_to_dataset(
        self,
        name: Name,
        run_id: Annotated[str, Field(description="For one instance: its run.")] = "",
        step_id: Annotated[str, Field(description="Its id after #. Default: the root.")] = "",
        expected: Annotated[Any, Field(description="The right output of that instance.")] = None,
        failures_of: Annotated[str, Field(description="Or a module's key, for its failures.")] = "",
        last: Annotated[int, Field(ge=1, description="At most so many failures.")] = 100,
        project: Project = "",
    ) -> str:
        """Copy a recorded instance, or a module's failures, into a dataset, new or not."""
        choice = {"key": failures_of, "failures": True, "last": last} if failures_of else None
        place = {"run_id": run_id, "inst_id": step_id.removeprefix("#"), "expected": expected}
        addition = {"name": name, "project": project, "choice": choice} | place
        return _changes(self._client.post_json("/api/datasets/add", addition))

    def import_examples(
        self,
        name: Name,
        examples: Annotated[
            list[dict[str, Any]], Field(description="Each has slots, and may have expected and id.")
        ],
        key: Annotated[str, Field(description="The module's key, for a new dataset.")] = "",
        project: Project = "",
    ) -> str:
        """Add examples, or edit those with the same id, all or none. It makes a new revision."""
        lines = "".join(f"{json_text.dumps(example)}\n" for example in examples).encode()
        asked = {"name": name, "project": project, "key": key}
        return _changes(self._client.post("/api/datasets/import", lines, asked))

    def remove_examples(self, name: Name, ids: list[str], project: Project = "") -> str:
        """Remove examples by id. Earlier revisions keep them."""
        asked = {"name": name, "project": project}
        return _changes(self._client.post_json("/api/datasets/remove", {"ids": ids}, asked))

    def delete_dataset(self, name: Name, project: Project = "") -> str:
        """Delete a dataset with every revision. It cannot be undone."""
        self._client.delete("/api/datasets", {"name": name, "project": project})
        return f"Deleted {name}."


def _line(dataset: dict[str, Any]) -> str:
    return (
        "{name}: {examples} examples, revision {revision}, project {project}, module {module_key}"
    ).format_map(dataset)


def _changes(changed: dict[str, Any]) -> str:
    counts = (f"{name} {count}" for name, count in changed.items() if count and name != "dataset")
    return f"{', '.join(counts).capitalize()}. {_line(changed['dataset'])}"
