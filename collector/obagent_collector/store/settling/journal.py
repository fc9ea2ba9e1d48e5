"""Tracks which writes are not settled yet, so that settling can resume after a crash.

Each span carries the id of its write. Every few seconds a collector stores a checkpoint in
`writers`: its first write that is not settled. If it dies, another settles the spans from there on.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from obagent_collector.store.clickhouse.database import Database

_WRITER_SHIFT: Final = 32
_CHECKPOINT_EVERY_S: Final = 5
_CLOSE_AFTER_S: Final = 30
# On a server, where other collectors live beside this one.
DEAD_AFTER_S: Final = 30


class DeadWriter(NamedTuple):
    """The writes of a collector that died."""

    writer: int
    first_unsettled: int
    recoveries: int
    version: int

    @property
    def last_write(self) -> int:
        return ((self.writer + 1) << _WRITER_SHIFT) - 1


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Writer 0 is the migration's.
        self.writer = 1 + secrets.randbelow(2**32 - 1)
        self._next_write = self.writer << _WRITER_SHIFT
        self._writing: set[int] = set()
        self._lock = threading.Lock()
        self._version = 0
        self._is_open = False
        self._checkpointed = self._next_write
        self._checkpointed_s = self._written_s = 0.0
        # Dead writers, by the id of the write that took each over. Closed once that is settled.
        self._adopted: dict[int, DeadWriter] = {}

    @contextmanager
    def write(self, adopting: DeadWriter | None = None) -> Iterator[int]:
        """The id for a write, which counts as unsettled from here on."""
        with self._lock:
            # After a long silence, another collector may have taken this one for dead.
            may_seem_dead = self._database.is_shared and self._silent_s > DEAD_AFTER_S / 2
            if not self._is_open or may_seem_dead:
                self._checkpoint(self._checkpointed, closed=False)
            write_id, self._next_write = self._next_write, self._next_write + 1
            self._writing.add(write_id)
            self._written_s = time.monotonic()
        try:
            if adopting:
                self._update_dead(adopting, closed=False)
            yield write_id
            if adopting:
                self._adopted[write_id] = adopting
        finally:
            with self._lock:
                self._writing.discard(write_id)

    def first_unfinished(self) -> int:
        """Every write before this one has queued its traces."""
        with self._lock:
            return min(self._writing, default=self._next_write)

    def advance(self, first_unsettled: int, is_last: bool = False) -> None:
        """Stores a checkpoint, if one is due. The writes before this one must be settled."""
        for write_id, dead in list(self._adopted.items()):
            if write_id < first_unsettled:
                self._update_dead(dead, closed=True)
                self._adopted.pop(write_id, None)
        with self._lock:
            if not self._is_open:
                return
            is_idle = is_last or time.monotonic() - self._written_s > _CLOSE_AFTER_S
            if is_idle and first_unsettled == self._next_write:
                self._checkpoint(first_unsettled, closed=True)
            elif (is_last or self._silent_s > _CHECKPOINT_EVERY_S) and (
                self._database.is_shared or first_unsettled > self._checkpointed
            ):
                self._checkpoint(first_unsettled, closed=False)

    def dead_writers(self) -> list[DeadWriter]:
        """An embedded store has one collector at a time, so there any other is dead."""
        is_dead = f"writer = 0 OR seen_at < now() - {DEAD_AFTER_S}"
        found = self._database.query(
            "SELECT writer, first_unsettled, recoveries, version FROM writers FINAL "
            f"WHERE NOT closed AND ({is_dead if self._database.is_shared else 'true'})"
        )
        ours = {self.writer, *(each.writer for each in list(self._adopted.values()))}
        return [DeadWriter(**row) for row in found if row["writer"] not in ours]

    @property
    def _silent_s(self) -> float:
        return time.monotonic() - self._checkpointed_s

    def _checkpoint(self, first_unsettled: int, closed: bool) -> None:
        # The gap is for `_update_dead` in other collectors, so that our next checkpoint wins.
        self._version += 2**16
        row = {"writer": self.writer, "first_unsettled": first_unsettled, "closed": closed}
        # An insert that fails may have happened, so the next write stores a checkpoint again.
        self._is_open = False
        self._database.insert("writers", [row | {"version": self._version}])
        self._is_open, self._checkpointed, self._checkpointed_s = (
            not closed,
            first_unsettled,
            time.monotonic(),
        )

    def _update_dead(self, dead: DeadWriter, closed: bool) -> None:
        recoveries = min(dead.recoveries + 1, 255)
        row = dead._replace(recoveries=recoveries, version=dead.version + 1 + closed)._asdict()
        self._database.insert("writers", [row | {"closed": closed}])
