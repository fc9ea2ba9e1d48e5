"""Leases, by which several servers share background work and take over from one that died."""

import time
import uuid
from contextlib import suppress

import sqlalchemy as sa

from obagent_collector.metadata.database import Metadata, MetadataError, insert_into
from obagent_collector.metadata.tables import leases


class Leases:
    """One server's. Servers' clocks must agree to well within a lease's length."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._holder = uuid.uuid4().hex
        self._has_held = False

    def hold(self, name: str, for_s: float) -> bool:
        """Takes or renews it, unless another server has it."""
        now_ns = time.time_ns()
        mine = {"holder": self._holder, "expires_ns": now_ns + int(for_s * 1e9)}
        with self._metadata.writing() as connection:
            taking = (
                insert_into(connection, leases)
                .values(name=name, **mine)
                .on_conflict_do_update(
                    index_elements=[leases.c.name],
                    set_=mine,
                    where=(leases.c.holder == self._holder) | (leases.c.expires_ns < now_ns),
                )
            )
            is_mine = connection.execute(taking.returning(leases.c.name)).first() is not None
        self._has_held |= is_mine
        return is_mine

    def release_all(self) -> None:
        """So that another server, or this one's next start, need not wait."""
        if self._has_held:
            with suppress(MetadataError), self._metadata.writing() as connection:
                connection.execute(sa.delete(leases).where(leases.c.holder == self._holder))
