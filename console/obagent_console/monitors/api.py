"""Monitors and their notices as JSON."""

from dataclasses import dataclass
from typing import Annotated, Final

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import Field

from obagent_collector.accounts.roles import Permission
from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.monitors import addresses, delivery, storage
from obagent_console.monitors.definition import MonitorConfig, NewMonitor
from obagent_console.monitors.health import warnings
from obagent_console.monitors.notices import Notice, body_of
from obagent_console.monitors.storage import Monitor, SentNotice
from obagent_console.web.dependencies import TheCaller, TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.urls import own_address

router = APIRouter(prefix="/api/monitors", tags=["Monitors"])

_MAX_MONITORS: Final = 50
_NEVER_NS: Final = 2**63 - 1


class MonitorSummary(MonitorConfig):
    id: str
    notify: list[str] = Field(description="Each address without its secret part.")
    warnings: list[str] = Field(description="Why it may stay silent about a problem.")


class CreatedMonitor(MonitorSummary):
    secret: str = Field(description="Verifies the signatures. It is shown only this once.")


@dataclass
class MonitorList:
    monitors: list[MonitorSummary]


@dataclass
class NoticeList:
    notices: list[SentNotice]


@router.get("", summary="List monitors")
def list_(reader: TheReader, metadata: TheMetadata) -> MonitorList:
    """The oldest first."""
    found = storage.read_monitors(metadata, reader.projects)
    return MonitorList([_summary(reader, metadata, monitor) for monitor in found])


@router.post("", summary="Create a monitor")
def create(
    request: Request, caller: TheCaller, reader: TheReader, metadata: TheMetadata, new: NewMonitor
) -> CreatedMonitor:
    """With only `project` and `notify`, it watches every module's new versions for success."""
    caller.require_project(new.project)
    if new.notify:
        caller.require(Permission.ADMIN, "Setting a notice's address")
    notify = [address.strip() for address in new.notify]
    for number, address in enumerate(notify, 1):
        if fault := addresses.fault(address):
            raise HTTPException(422, _("Address {n} is refused: {why}.", n=number, why=fault))
    if len(storage.read_monitors(metadata, [new.project])) >= _MAX_MONITORS:
        raise HTTPException(409, _("A project has at most {n} monitors.", n=_MAX_MONITORS))
    config = MonitorConfig(**new.model_dump(exclude={"notify"}))
    monitor = storage.add_monitor(metadata, config, notify, own_address(request))
    return CreatedMonitor(**dict(_summary(reader, metadata, monitor)), secret=monitor.secret)


@router.get("/notices", summary="List notices")
def notices(
    reader: TheReader,
    metadata: TheMetadata,
    monitor_id: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> NoticeList:
    """The latest first, each with how its deliveries went."""
    if monitor_id:
        of = [_find(reader, metadata, monitor_id)]
    else:
        of = storage.read_monitors(metadata, reader.projects)
    return NoticeList(storage.read_notices(metadata, of, limit))


@router.post("/{monitor_id}/test", summary="Send a test notice")
def test(request: Request, reader: TheReader, metadata: TheMetadata, monitor_id: str) -> NoticeList:
    """It is tried once, and the answer says how that went."""
    monitor = _find(reader, metadata, monitor_id)
    text = f"A monitor of the project {monitor.config.project} can reach this address."
    notice = Notice("monitor.test", "A test from obagent", text, "/monitors", {}, {})
    body = body_of(notice, monitor, request.app.state.settings.public_url)
    with metadata.writing() as connection:
        ids = storage.add_notice(connection, monitor, body, due_ns=_NEVER_NS)
    delivery.send_now(metadata, ids, sa.true(), retry=False)
    latest = storage.read_notices(metadata, [monitor], 100)
    return NoticeList([one for one in latest if one.body == body])


@router.delete("/{monitor_id}", status_code=204, summary="Delete a monitor")
def delete(reader: TheReader, metadata: TheMetadata, monitor_id: str) -> None:
    """With its history, and any notice that is still to be sent."""
    storage.delete_monitor(metadata, _find(reader, metadata, monitor_id))


def _find(reader: Reader, metadata: Metadata, monitor_id: str) -> Monitor:
    for monitor in storage.read_monitors(metadata, reader.projects):
        if monitor.id == monitor_id:
            return monitor
    raise HTTPException(404, _("No monitor has this id."))


def _summary(reader: Reader, metadata: Metadata, monitor: Monitor) -> MonitorSummary:
    return MonitorSummary(
        **dict(monitor.config),
        id=monitor.id,
        notify=[addresses.label(address) for address in monitor.notify],
        warnings=list(warnings(reader, metadata, monitor)),
    )
