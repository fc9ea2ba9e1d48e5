"""The audit log: who signed in, changed access, exported or deleted."""

import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from obagent_collector.log import logger
from obagent_collector.metadata import Metadata, MetadataError
from obagent_collector.metadata.tables import audit_log
from obagent_console.web.context import current_request
from obagent_semconv.text import storable


@dataclass(kw_only=True)
class AuditEntry:
    """`address` is where the request came from."""

    at: datetime
    actor: str
    action: str
    target: str
    address: str


def add(connection: sa.Connection, actor: str, action: str, target: str = "") -> None:
    """In the transaction of the change, so that there is neither without the other."""
    request = current_request()
    address = request.client.host if request and request.client else ""
    row = {"actor": actor, "action": action, "target": target, "address": address}
    texts = {column: storable(text[:1000]) for column, text in row.items()}
    adding = audit_log.insert().values(id=secrets.token_hex(16), at_ns=time.time_ns(), **texts)
    connection.execute(adding)


def add_or_log(metadata: Metadata, actor: str, action: str, target: str = "") -> None:
    """For what must work on a full disk too, as deleting does. Then the server's log has it."""
    try:
        with metadata.writing() as connection:
            add(connection, actor, action, target)
    except MetadataError as error:
        logger.warning("Missing from the audit log: %r did %r %r. %s", actor, action, target, error)


def read(metadata: Metadata, limit: int, offset: int = 0, actor: str = "") -> list[AuditEntry]:
    """The latest first."""
    query = sa.select(audit_log).order_by(audit_log.c.at_ns.desc()).limit(limit).offset(offset)
    if actor:
        query = query.where(audit_log.c.actor == storable(actor))
    with metadata.reading() as connection:
        return [
            AuditEntry(
                at=datetime.fromtimestamp(row.at_ns / 1e9, UTC),
                actor=row.actor,
                action=row.action,
                target=row.target,
                address=row.address,
            )
            for row in connection.execute(query)
        ]
