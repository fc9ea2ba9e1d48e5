"""Tells which writes are not settled yet, so that a write needs no insert but that of its spans.

Each span carries the id of its write. A collector notes now and then the first of its writes that
is not settled. If it dies, whoever finds that note reads the spans from there on.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from obagent_collector.store.clickhouse.database import Database

_WRITER_SHIFT: Final = 32
_NOTE_EVERY_S: Final = 5
_CLOSE_AFTER_S: Final = 30
# On a server, where other collectors live beside this one.
DEAD_AFTER_S: Final = 30


class Orphaned(NamedTuple):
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
        self._noted = self._next_write
        self._noted_s = self._written_s = 0.0
        # Each is closed once the write that took it over is settled.
        self._adopted: dict[int, Orphaned] = {}

    @contextmanager
    def write(self, adopting: Orphaned | None = None) -> Iterator[int]:
        """The id for a write, which counts as unsettled from here on."""
        with self._lock:
            # After a long silence, another collector may have taken this one for dead.
            is_doubted = self._database.is_shared and self._silent_s > DEAD_AFTER_S / 2
            if not self._is_open or is_doubted:
                self._note(self._noted, closed=False)
            write_id, self._next_write = self._next_write, self._next_write + 1
            self._writing.add(write_id)
            self._written_s = time.monotonic()
        try:
            if adopting:
                self._amend(adopting, closed=False)
            yield write_id
            if adopting:
                self._adopted[write_id] = adopting
        finally:
            with self._lock:
                self._writing.discard(write_id)

    def first_unfinished(self) -> int:
        """Every write before this one has handed its traces on."""
        with self._lock:
            return min(self._writing, default=self._next_write)

    def advance(self, first_unsettled: int, is_last: bool = False) -> None:
        """Notes that the writes before this one are settled, if it is time to."""
        for write_id, dead in list(self._adopted.items()):
            if write_id < first_unsettled:
                self._amend(dead, closed=True)
                self._adopted.pop(write_id, None)
        with self._lock:
            if not self._is_open:
                return
            is_idle = is_last or time.monotonic() - self._written_s > _CLOSE_AFTER_S
            if is_idle and first_unsettled == self._next_write:
                self._note(first_unsettled, closed=True)
            elif (is_last or self._silent_s > _NOTE_EVERY_S) and (
                self._database.is_shared or first_unsettled > self._noted
            ):
                self._note(first_unsettled, closed=False)

    def orphaned(self) -> list[Orphaned]:
        """An embedded store has one collector at a time, so there any other is dead."""
        is_dead = f"writer = 0 OR seen_at < now() - {DEAD_AFTER_S}"
        found = self._database.query(
            "SELECT writer, first_unsettled, recoveries, version FROM writers FINAL "
            f"WHERE NOT closed AND ({is_dead if self._database.is_shared else 'true'})"
        )
        ours = {self.writer, *(each.writer for each in list(self._adopted.values()))}
        return [Orphaned(**row) for row in found if row["writer"] not in ours]

    @property
    def _silent_s(self) -> float:
        return time.monotonic() - self._noted_s

    def _note(self, first_unsettled: int, closed: bool) -> None:
        # Room is left in between for what others say, which a later note of ours overrules.
        self._version += 2**16
        row = {"writer": self.writer, "first_unsettled": first_unsettled, "closed": closed}
        # An insert that fails may have happened, so the next write must not count on either.
        self._is_open = False
        self._database.insert("writers", [row | {"version": self._version}])
        self._is_open, self._noted, self._noted_s = not closed, first_unsettled, time.monotonic()

    def _amend(self, dead: Orphaned, closed: bool) -> None:
        recoveries = min(dead.recoveries + 1, 255)
        row = dead._replace(recoveries=recoveries, version=dead.version + 1 + closed)._asdict()
        self._database.insert("writers", [row | {"closed": closed}])
