"""Monitors, what each has found, and their notices, in the metadata database."""

import base64
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Final, Literal

import sqlalchemy as sa

from obagent_collector.metadata import Metadata
from obagent_collector.metadata.database import insert_into
from obagent_collector.metadata.tables import deliveries, monitor_states, monitors, notices
from obagent_console.monitors.addresses import label
from obagent_console.monitors.definition import MonitorConfig

# The subject whose state is why the last check failed, if it did.
FAILURE: Final = "failure"
_KEPT_NOTICES: Final = 1_000
Status = Literal["waiting", "sent", "failed"]


@dataclass(frozen=True)
class Monitor:
    """`console_url` is where it was made, for links if the server has no `--public-url`."""

    id: str
    config: MonitorConfig
    console_url: str
    created_ns: int
    notify: list[str] = field(repr=False)
    secret: str = field(repr=False)


@dataclass(kw_only=True)
class Delivery:
    """`id` is the `webhook-id`. `to` names the address without its secret part."""

    id: str
    to: str
    status: Status
    attempts: int
    error: str


@dataclass(kw_only=True)
class SentNotice:
    monitor_id: str
    created_at: datetime
    body: dict[str, Any]
    deliveries: list[Delivery]


def add_monitor(
    metadata: Metadata, config: MonitorConfig, notify: list[str], console_url: str
) -> Monitor:
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    monitor = Monitor(secrets.token_hex(8), config, console_url, time.time_ns(), notify, secret)
    row = vars(monitor) | {"project": config.project, "watch": config.model_dump()}
    del row["config"]
    with metadata.writing() as connection:
        connection.execute(sa.insert(monitors), row)
    return monitor


def read_monitors(metadata: Metadata, projects: Collection[str] | None = None) -> list[Monitor]:
    """The oldest first."""
    query = sa.select(monitors).order_by(monitors.c.created_ns)
    if projects is not None:
        query = query.where(monitors.c.project.in_(projects))
    with metadata.reading() as connection:
        return [
            Monitor(r.id, MonitorConfig(**r.watch), r.console_url, r.created_ns, r.notify, r.secret)
            for r in connection.execute(query)
        ]


def delete_monitor(metadata: Metadata, monitor: Monitor) -> None:
    """With its history, and any notice that is still to be sent."""
    with metadata.writing() as connection:
        connection.execute(sa.delete(monitors).where(monitors.c.id == monitor.id))


def read_states(metadata: Metadata, monitor: Monitor) -> dict[str, str]:
    """By subject. One that is missing has the state ""."""
    query = sa.select(monitor_states).where(monitor_states.c.monitor_id == monitor.id)
    with metadata.reading() as connection:
        return {row.subject: row.state for row in connection.execute(query)}


def change_state(
    metadata: Metadata,
    monitor: Monitor,
    subject: str,
    old: str,
    new: str,
    body: dict[str, Any] | None,
) -> None:
    """Changes the state and queues its notice. If two servers try at once, only one succeeds."""
    with metadata.writing() as connection:
        changing = (
            insert_into(connection, monitor_states)
            .values(monitor_id=monitor.id, subject=subject, state=new)
            .on_conflict_do_update(
                index_elements=list(monitor_states.primary_key),
                set_={"state": new},
                where=monitor_states.c.state == old,
            )
        )
        if connection.execute(changing.returning(monitor_states.c.state)).first() and body:
            add_notice(connection, monitor, body)


def add_notice(
    connection: sa.Connection, monitor: Monitor, body: dict[str, Any], *, due_ns: int = 0
) -> list[str]:
    """Queues it for each address, and gives the ids of those deliveries."""
    notice_id = secrets.token_hex(16)
    notice = {"id": notice_id, "monitor_id": monitor.id, "created_ns": time.time_ns(), "body": body}
    connection.execute(sa.insert(notices), notice)
    ids = [f"msg_{notice_id}_{index}" for index in range(len(monitor.notify))]
    for index, id_ in enumerate(ids):
        fresh = {"address": index, "status": "waiting", "attempts": 0, "error": ""}
        row = {"id": id_, "notice_id": notice_id, "due_ns": due_ns, **fresh}
        connection.execute(sa.insert(deliveries), row)
    own = notices.c.monitor_id == monitor.id
    last_kept = sa.select(notices.c.created_ns).where(own).order_by(notices.c.created_ns.desc())
    too_old = notices.c.created_ns <= last_kept.offset(_KEPT_NOTICES).limit(1).scalar_subquery()
    connection.execute(sa.delete(notices).where(own, too_old))
    return ids


def read_notices(metadata: Metadata, of: Sequence[Monitor], limit: int) -> list[SentNotice]:
    """The latest first."""
    by_id = {monitor.id: monitor for monitor in of}
    latest = sa.select(notices).where(notices.c.monitor_id.in_(by_id))
    with metadata.reading() as connection:
        rows = connection.execute(latest.order_by(notices.c.created_ns.desc()).limit(limit)).all()
        theirs = sa.select(deliveries).where(deliveries.c.notice_id.in_([row.id for row in rows]))
        by_notice = defaultdict(list)
        for one in connection.execute(theirs.order_by(deliveries.c.address)):
            by_notice[one.notice_id].append(one)
    return [
        SentNotice(
            monitor_id=row.monitor_id,
            created_at=datetime.fromtimestamp(row.created_ns / 1e9, UTC),
            body=row.body,
            deliveries=[
                Delivery(
                    id=one.id,
                    to=label(by_id[row.monitor_id].notify[one.address]),
                    status=one.status,
                    attempts=one.attempts,
                    error=one.error,
                )
                for one in by_notice[row.id]
            ],
        )
        for row in rows
    ]
