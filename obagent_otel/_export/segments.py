"""One file of the WAL. The format is described in docs/reference/delivery.md, and is kept for ever.

A process holds a lock on each segment that it writes or drains. The system frees the lock when the
process dies, however it dies, and any other may then claim the segment.
"""

import contextlib
import io
import json
import os
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from obagent_otel._export.batches import Batch
from obagent_otel._export.open_files import open_files

_SIGNATURE = b"obagent-wal "
_VERSION = b"1"
_MAX_HEADER_BYTES = 8192

_MAGIC = b"\xffOAR"
_UNSENT, _SENT = b"....", b"SENT"
# Magic, state, checksum of the record's place and sizes, then those sizes.
_HEAD = struct.Struct("<4s4sI16s")
# Spans, bytes of reason, bytes of request, and the checksum of reason and request.
_SIZES = struct.Struct("<IIII")
_SEARCH_BYTES = 1 << 16

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        # Windows bars others from reading a locked byte, so this one lies past any real data.
        file.seek(1 << 40)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


class NewerFormat(Exception):
    """A later release wrote this segment, so it must be left as it is."""


class Record(NamedTuple):
    offset: int
    end: int
    spans: int
    reason_bytes: int
    checksum: int


class Damage(NamedTuple):
    """Bytes that are not a valid record. At the end of a file they are a torn write."""

    offset: int
    end: int


class Segment:
    """Every method may raise OSError."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self._file = file
        self.endpoint = ""
        self.start = 0
        open_files.add(file)

    @classmethod
    def create(cls, path: Path, endpoint: str) -> "Segment":
        file = io.FileIO(path, "x+", opener=lambda name, flags: os.open(name, flags, 0o600))
        segment = cls(path, file)
        try:
            _lock(file)
            about = json.dumps({"endpoint": endpoint}).encode()
            segment._write(0, _SIGNATURE + _VERSION + b" " + about + b"\n")
        except OSError:
            segment.delete()
            raise
        segment.endpoint, segment.start = endpoint, segment.size
        return segment

    @classmethod
    def view(cls, path: Path) -> "Segment":
        """Opens a segment read-only. Another process may be changing it."""
        return cls(path, io.FileIO(path))._with_header()

    @classmethod
    def claim(cls, path: Path) -> "Segment | None":
        """Opens a segment for this process alone. None if another has it, or it is gone."""
        try:
            segment = cls(path, io.FileIO(path, "r+"))
        except FileNotFoundError:
            return None
        # The creator locks a file before writing, so an empty one may be about to be locked.
        with contextlib.suppress(BlockingIOError, PermissionError):
            if segment.size:
                _lock(segment._file)
                if segment.exists:
                    return segment._with_header()
        segment.close()
        return None

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    @property
    def exists(self) -> bool:
        return os.fstat(self._file.fileno()).st_nlink > 0

    def append(self, batch: Batch, reason: str = "") -> Record:
        """Writes the whole record, or raises and leaves nothing of it."""
        offset, note = self.size, reason.encode(errors="replace")
        checksum = zlib.crc32(batch.body, zlib.crc32(note))
        sizes = _SIZES.pack(batch.spans, len(note), len(batch.body), checksum)
        data = _HEAD.pack(_MAGIC, _UNSENT, _head_checksum(offset, sizes), sizes) + note + batch.body
        try:
            self._write(offset, data)
        except OSError:
            self._file.truncate(offset)
            raise
        return Record(offset, offset + len(data), batch.spans, len(note), checksum)

    def unsent(self, offset: int = 0) -> Iterator[Record | Damage]:
        """The unsent records from `offset` on.

        Damage is yielded, and reading continues after it.
        """
        offset, size = max(offset, self.start), self.size
        while offset < size:
            found = self._record_at(offset)
            if found is None or found[0].end > size:
                damage = Damage(offset, size if found else self._next_record(offset + 1, size))
                offset = damage.end
                yield damage
            else:
                record, sent = found
                offset = record.end
                if not sent:
                    yield record

    def read(self, record: Record) -> tuple[Batch, str] | None:
        """A record's batch and reason, or None if they fail their checksum."""
        start = record.offset + _HEAD.size
        data = self._read(start, record.end - start)
        if zlib.crc32(data) != record.checksum:
            return None
        reason = data[: record.reason_bytes].decode(errors="replace")
        return Batch(data[record.reason_bytes :], record.spans), reason

    def mark_sent(self, record: Record) -> None:
        self._write(record.offset + len(_MAGIC), _SENT)

    def close(self) -> None:
        self._file.close()

    def delete(self) -> None:
        # Unlinking under the lock lets no one claim it in between. Windows cannot do that.
        if sys.platform == "win32":
            self.close()
        try:
            self.path.unlink(missing_ok=True)
        finally:
            self.close()

    def _with_header(self) -> "Segment":
        line, newline, _ = self._read(0, _MAX_HEADER_BYTES).partition(b"\n")
        version, _, about = line.removeprefix(_SIGNATURE).partition(b" ")
        if line.startswith(_SIGNATURE) and version.isdigit() and version != _VERSION:
            self.close()
            raise NewerFormat(f"{self.path} was written by a newer obagent-otel")
        # Records check themselves, so they are still found behind a damaged header.
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            self.endpoint = str(json.loads(about)["endpoint"])
            self.start = len(line + newline)
        return self

    def _record_at(self, offset: int) -> tuple[Record, bool] | None:
        head = self._read(offset, _HEAD.size)
        if len(head) < _HEAD.size:
            return None
        magic, state, head_checksum, sizes = _HEAD.unpack(head)
        if magic != _MAGIC or head_checksum != _head_checksum(offset, sizes):
            return None
        spans, reason_bytes, body_bytes, checksum = _SIZES.unpack(sizes)
        end = offset + _HEAD.size + reason_bytes + body_bytes
        return Record(offset, end, spans, reason_bytes, checksum), state == _SENT

    def _next_record(self, offset: int, size: int) -> int:
        for block_start in range(offset, size, _SEARCH_BYTES):
            block = self._read(block_start, _SEARCH_BYTES + len(_MAGIC) - 1)
            at = -1
            while (at := block.find(_MAGIC, at + 1)) >= 0:
                if self._record_at(block_start + at):
                    return block_start + at
        return size

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]


def _head_checksum(offset: int, sizes: bytes) -> int:
    # Including the offset keeps a record quoted in a span's content from passing as a real one.
    return zlib.crc32(offset.to_bytes(8, "little") + sizes)
