"""Sends the notices that are due, and tries again for a day under the same id."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Final

import sqlalchemy as sa

from obagent_collector.log import logger
from obagent_collector.metadata import Metadata
from obagent_collector.metadata.tables import deliveries, monitors, notices
from obagent_console.monitors import addresses

RETRY_DELAYS_S: Final = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
# An attempt that has not ended by then died with its server.
_CLAIM_S: Final = 60
_AT_ONCE: Final = 8


def send_due(metadata: Metadata) -> bool:
    """Whether there were any."""
    is_due = (deliveries.c.status == "waiting") & (deliveries.c.due_ns <= time.time_ns())
    query = sa.select(deliveries.c.id).where(is_due).order_by(deliveries.c.due_ns).limit(_AT_ONCE)
    with metadata.reading() as connection:
        ids = list(connection.scalars(query))
    send_now(metadata, ids, is_due)
    return bool(ids)


def send_now(
    metadata: Metadata, ids: list[str], only_if: sa.ColumnElement[bool], *, retry: bool = True
) -> None:
    if ids:
        with ThreadPoolExecutor(len(ids), "obagent-notice") as pool:
            list(pool.map(lambda id_: _attempt(metadata, id_, only_if, retry), ids))


def _attempt(metadata: Metadata, id_: str, only_if: sa.ColumnElement[bool], retry: bool) -> None:
    this = sa.update(deliveries).where(deliveries.c.id == id_)
    with metadata.writing() as connection:
        claiming = this.where(only_if).values(
            attempts=deliveries.c.attempts + 1, due_ns=_ns_from_now(_CLAIM_S)
        )
        if not connection.execute(claiming).rowcount:
            return
        wanted = (deliveries.c.address, deliveries.c.attempts, notices.c.body, monitors)
        joined = deliveries.join(notices).join(monitors)
        query = sa.select(*wanted).select_from(joined).where(deliveries.c.id == id_)
        row = connection.execute(query).one()
    try:
        addresses.send(row.notify[row.address], row.body, id_, row.secret)
        result = this.values(status="sent", error="")
    except Exception as error:
        is_ours = isinstance(error, addresses.NotSent)
        result = this.values(error=str(error) if is_ours else f"{type(error).__name__}.")
        if retry and row.attempts <= len(RETRY_DELAYS_S):
            result = result.values(due_ns=_ns_from_now(RETRY_DELAYS_S[row.attempts - 1]))
        else:
            logger.warning("A notice of monitor %s was given up. /monitors says why.", row.id)
            result = result.values(status="failed")
    with metadata.writing() as connection:
        connection.execute(result)


def _ns_from_now(seconds: float) -> int:
    return time.time_ns() + int(seconds * 1e9)
