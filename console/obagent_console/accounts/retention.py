"""For how many days each project's traces are kept. The collectors carry it out."""

from dataclasses import dataclass
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from obagent_collector.metadata.database import upsert
from obagent_collector.metadata.tables import retention
from obagent_console.accounts import audit
from obagent_console.web.dependencies import TheCaller, TheMetadata
from obagent_console.web.language import _, _n
from obagent_console.web.projects import checked_name

router = APIRouter(prefix="/api/retention", tags=["Backup and deletion"])

Project = Annotated[str, AfterValidator(checked_name)]


class Retention(BaseModel):
    model_config = ConfigDict(extra="forbid")

    project: Project
    days: int = Field(ge=1, le=36500)


@dataclass
class RetentionList:
    """`server_days` is this process's `--retention-days`, which no project outlasts."""

    projects: list[Retention]
    server_days: int | None


@router.get("", summary="List the projects' retention")
def listed(request: Request, metadata: TheMetadata, caller: TheCaller) -> RetentionList:
    """By project."""
    with metadata.reading() as connection:
        rows = connection.execute(sa.select(retention).order_by(retention.c.project)).mappings()
        own = [Retention(**row) for row in rows if caller.covers((row["project"],))]
    return RetentionList(own, request.app.state.settings.retention_days)


@router.put("", summary="Set a project's retention")
def set_(request: Request, metadata: TheMetadata, caller: TheCaller, new: Retention) -> Retention:
    """Older traces are deleted permanently, starting within seconds."""
    caller.require_project(new.project)
    if new.days > (most := request.app.state.settings.retention_days or new.days):
        text = _n(
            "This server keeps nothing for more than {n} day (--retention-days).",
            "This server keeps nothing for more than {n} days (--retention-days).",
            most,
        )
        raise HTTPException(422, text)
    with metadata.writing() as connection:
        upsert(connection, retention, [new.model_dump()])
        audit.add(connection, caller.name, "retention set", f"{new.project}: {new.days} days")
    return new


@router.delete("", status_code=204, summary="Clear a project's retention")
def clear(metadata: TheMetadata, caller: TheCaller, project: Project) -> None:
    """Its traces are then kept for as long as the server keeps any."""
    caller.require_project(project)
    with metadata.writing() as connection:
        if not connection.execute(
            retention.delete().where(retention.c.project == project)
        ).rowcount:
            raise HTTPException(404, _("That project has no retention of its own."))
        audit.add(connection, caller.name, "retention cleared", project)
