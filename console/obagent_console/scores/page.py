"""The scores that are in use, with their definitions."""

from fastapi import APIRouter, Request, Response

from obagent_console.scores.definitions import list_definitions
from obagent_console.scores.queries import read_names
from obagent_console.web.dependencies import TheMetadata
from obagent_console.web.projects import ProjectReader
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/scores")
def score_list(request: Request, reader: ProjectReader, metadata: TheMetadata) -> Response:
    defined = list_definitions(metadata, reader.projects)
    uses = {row["name"]: row for row in read_names(reader)}
    undefined = sorted(uses.keys() - {one.name for one in defined})
    return page(request, "scores/list.html", defined=defined, undefined=undefined, uses=uses)
