"""Score definitions as JSON."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from obagent_console.scores import definitions
from obagent_console.web.dependencies import TheCaller, TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_evals.comparison.scores import ScoreDefinition, parse_labels

router = APIRouter(prefix="/api/scores", tags=["Scores"])


class NewDefinition(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    project: str = Field("", description="If not given, every project without one of its own.")
    minimum: float | None = None
    maximum: float | None = None
    labels: dict[str, float] | str = Field(
        "", description="Each label's number, or text such as `bad, good` or `bad=0, good=1`."
    )
    lower_is_better: bool = False


@dataclass
class DefinitionList:
    definitions: list[ScoreDefinition]


@router.get("", summary="List score definitions")
def list_(reader: TheReader, metadata: TheMetadata) -> DefinitionList:
    """By name. One with a `project` overrides one without, in that project."""
    return DefinitionList(definitions.list_definitions(metadata, reader.projects))


@router.put("", summary="Define a score")
def define(caller: TheCaller, metadata: TheMetadata, new: NewDefinition) -> ScoreDefinition:
    """It replaces the definition of that name and project, and applies to past scores too."""
    caller.require_project(new.project)
    try:
        labels = parse_labels(new.labels) if isinstance(new.labels, str) else new.labels
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    definition = ScoreDefinition(**new.model_dump(exclude={"labels"}), labels=labels)
    if fault := definition.fault():
        raise HTTPException(422, fault)
    definitions.save_definition(metadata, definition)
    return definition


@router.delete("", status_code=204, summary="Delete a score's definition")
def delete(
    caller: TheCaller,
    metadata: TheMetadata,
    name: Annotated[str, Query(pattern=r"^[^\x00]+$")],
    project: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
) -> None:
    """The scores stay."""
    caller.require_project(project)
    if not definitions.delete_definition(metadata, name, project):
        raise HTTPException(404, _("No score of this name and project is defined."))
