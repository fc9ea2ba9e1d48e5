"""Inspects and sends the WAL's backlog, for `obagent doctor` and `obagent replay`."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from obagent_otel._export.batches import Limits
from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.retry_policy import PendingBatch, RetryPolicy
from obagent_otel._export.segments import NewerFormat, Record, Segment
from obagent_otel._export.sender import Backoff
from obagent_otel._export.wal import SET_ASIDE, WAITING, Wal, leases

_MAX_REASONS = 5
# Enough for the retry policy to tell a bad span from a passing failure.
_MAX_FAILURES = 6


@dataclass
class SegmentGroup:
    """Segments of one kind. `spans` and `size_bytes` leave out what was already sent."""

    paths: list[Path] = field(default_factory=list)
    spans: int = 0
    size_bytes: int = 0
    reasons: list[str] = field(default_factory=list)


@dataclass
class Backlog:
    """What the WAL holds for one endpoint."""

    folder: Path
    endpoint: str = ""
    waiting: SegmentGroup = field(default_factory=SegmentGroup)
    set_aside: SegmentGroup = field(default_factory=SegmentGroup)
    # A message for each segment that this program cannot read.
    unreadable: list[str] = field(default_factory=list)


class Undeliverable(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


def scan(wal_dir: Path) -> list[Backlog]:
    """Reads only the records' heads, and takes no lock."""
    backlogs: dict[Path, Backlog] = {}
    for path in sorted([*wal_dir.glob(f"*/*{WAITING}"), *wal_dir.glob(f"*/*{SET_ASIDE}")]):
        backlog = backlogs.setdefault(path.parent, Backlog(path.parent))
        try:
            with contextlib.closing(Segment.view(path)) as segment:
                backlog.endpoint = backlog.endpoint or segment.endpoint
                if segment.size:
                    _add(segment, backlog.waiting if path.suffix == WAITING else backlog.set_aside)
        except FileNotFoundError:
            continue
        except (OSError, NewerFormat) as error:
            backlog.unreadable.append(str(error))
    return list(backlogs.values())


def _add(segment: Segment, group: SegmentGroup) -> None:
    group.paths.append(segment.path)
    for record in segment.unsent():
        if isinstance(record, Record):
            group.spans += record.spans
            group.size_bytes += record.end - record.offset
            if record.reason_bytes and len(group.reasons) < _MAX_REASONS:
                _, reason = segment.read(record) or (None, "")
                if reason and reason not in group.reasons:
                    group.reasons.append(reason)


def replay(segment: Segment, retry_policy: RetryPolicy, wal: Wal, limits: Limits) -> Iterator[int]:
    """Sends a claimed segment, and yields the number of spans dealt with at each step.

    Progress is on disk after each step. Raises `Undeliverable`, and OSError.
    """
    again = segment.path.suffix == SET_ASIDE
    keep = False
    for lease in leases(segment, 0, limits._replace(batch_spans=1) if again else limits):
        pending, backoff = PendingBatch([lease.batch]), Backoff()
        refused_again = False
        while pending.parts:
            time.sleep(max(backoff.retry_at - time.monotonic(), 0))
            attempt = retry_policy.deliver(pending)
            for batch, reason in attempt.refused:
                if again:
                    keep = refused_again = True
                else:
                    wal.set_aside(batch, reason)
            if attempt.failure:
                backoff.failed(attempt.failure)
                is_transient = attempt.failure.kind in (
                    ResponseKind.BUSY,
                    ResponseKind.BROKEN,
                    ResponseKind.FORBIDDEN,
                )
                if not is_transient or backoff.failures >= _MAX_FAILURES:
                    raise Undeliverable(attempt.failure)
        if not refused_again:
            lease.mark_sent()
        yield lease.batch.spans
    if not keep:
        segment.delete()
