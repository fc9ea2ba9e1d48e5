"""One endpoint's folder of the write-ahead log: its segments, its cap, and what was set aside."""

import contextlib
import errno
import os
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from obagent_otel._export.batches import Batch, Limits, join
from obagent_otel._export.counters import counters
from obagent_otel._export.segments import Damage, Record, Segment

WAITING, SET_ASIDE = ".wal", ".aside"

# Separate shares, since set-aside files are never freed and must not block the backlog.
_SHARE_OF_CAP = {WAITING: 0.875, SET_ASIDE: 0.125}
# Space is freed a segment at a time, and each one that a process holds is an open file.
_SEGMENTS_PER_CAP = 32
# Measuring takes a system call for each file, and each of those waits for a busy program's GIL.
_SIZE_CHECKS_PER_CAP = 256
# Room for the header of a file and of a record.
_OVERHEAD_BYTES = 1024
_ABANDONED_AFTER_S = 3600


@dataclass
class Lease:
    """A batch being sent, and the records that it came from or has since been written to."""

    batch: Batch
    segment: Segment | None
    records: list[Record]

    def mark_sent(self) -> None:
        # If this fails the batch is sent twice, and the store keeps one copy.
        with contextlib.suppress(OSError):
            for record in self.records:
                assert self.segment is not None
                self.segment.mark_sent(record)


class Wal:
    def __init__(self, folder: Path, endpoint: str, max_bytes: int) -> None:
        self.folder = folder
        self.endpoint = endpoint
        self.max_bytes = max_bytes
        self._aside_path: Path | None = None
        # What may be written before the folder is measured again.
        self._allowance_bytes = 0

    def paths(self, suffix: str) -> list[Path]:
        """Oldest first. A folder that is missing or cannot be read has none."""
        try:
            return sorted(path for path in self.folder.iterdir() if path.suffix == suffix)
        except OSError:
            return []

    def remove_empty_files(self) -> None:
        """Removes the files of a process that died, or ran out of disk, before writing a byte."""
        for path in self.paths(WAITING):
            with contextlib.suppress(OSError):
                status = path.stat()
                if not status.st_size and time.time() - status.st_mtime > _ABANDONED_AFTER_S:
                    path.unlink()

    def write(self, batch: Batch, latest: Segment | None) -> tuple[Segment, Record]:
        """Appends to `latest`, or to a new segment that the caller then holds. Raises OSError."""
        size = len(batch.body) + _OVERHEAD_BYTES
        appending = latest is not None and self._has_room(latest)
        if not appending or size > self._allowance_bytes:
            room = self._require_room(batch, WAITING)
            self._allowance_bytes = min(room, self.max_bytes // _SIZE_CHECKS_PER_CAP)
        self._allowance_bytes -= size
        if latest and appending:
            return latest, latest.append(batch)
        segment = self._new_segment(WAITING)
        try:
            return segment, segment.append(batch)
        except OSError:
            segment.delete()
            raise

    def set_aside(self, batch: Batch, reason: str) -> None:
        """Keeps a refused batch where only `obagent replay` sends it, and counts it."""
        try:
            self._require_room(batch, SET_ASIDE)
            segment = self._aside_path and Segment.claim(self._aside_path)
            if segment and not self._has_room(segment):
                segment.close()
                segment = None
            with contextlib.closing(segment or self._new_segment(SET_ASIDE)) as held:
                self._aside_path = held.path
                held.append(batch, reason)
        except OSError as error:
            why = f"{self.endpoint} said {reason}, and {self.describe(error)}."
            counters.count("dropped", batch.spans, why)
        else:
            advice = "Once it would take them, run `obagent replay --set-aside`."
            counters.count("set_aside", batch.spans, f"{self.endpoint} said {reason}. {advice}")

    def describe(self, error: OSError) -> str:
        return f"the WAL in {self.folder.parent} cannot be written ({error.strerror or error})"

    def _has_room(self, segment: Segment) -> bool:
        return segment.exists and segment.size < self.max_bytes // _SEGMENTS_PER_CAP

    def _require_room(self, batch: Batch, suffix: str) -> int:
        """The bytes that are free. Raises OSError if the batch needs more."""
        used = 0
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    used += entry.stat().st_size if entry.name.endswith(suffix) else 0
        room = int(self.max_bytes * _SHARE_OF_CAP[suffix]) - used
        if len(batch.body) + _OVERHEAD_BYTES > room:
            raise OSError(errno.ENOSPC, f"it is full: wal_max_bytes is {self.max_bytes:,}")
        return room

    def _new_segment(self, suffix: str) -> Segment:
        make_private_folder(self.folder)
        name = f"{time.time_ns():020}-{secrets.token_hex(4)}{suffix}"
        return Segment.create(self.folder / name, self.endpoint)


def make_private_folder(folder: Path) -> None:
    """`mkdir(parents=True)` would leave the parents that it makes open to others."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def leases(segment: Segment, offset: int, limits: Limits) -> Iterator[Lease]:
    """The unsent records from `offset` on, joined into batches. Damage is counted and skipped."""
    batches: list[Batch] = []
    records: list[Record] = []
    spans = size = 0
    for record in segment.unsent(offset):
        fits = isinstance(record, Record) and limits.hold(
            spans + record.spans, size + record.end - record.offset
        )
        if records and not fits:
            yield Lease(join(batches), segment, records)
            batches, records, spans, size = [], [], 0, 0
        if isinstance(record, Damage):
            counters.warn(
                "damage",
                f"{record.end - record.offset:,} bytes of {segment.path} are damaged, as after a "
                "crash in mid-write. Spans in them are lost; the rest is being sent.",
            )
        elif content := segment.read(record):
            batches.append(content[0])
            records.append(record)
            spans, size = spans + record.spans, size + len(content[0].body)
        else:
            counters.count("dropped", record.spans, f"their record in {segment.path} is damaged.")
            Lease(Batch(b"", 0), segment, [record]).mark_sent()
    if records:
        yield Lease(join(batches), segment, records)
