"""The queue between the receivers and the store.

A write costs about the same however few spans it holds, so all requests that arrive during one
write share the next. Each is answered only once its spans are stored.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from obagent_collector import metrics
from obagent_collector.accounts.labelling import Labeller
from obagent_collector.accounts.ownership import OTHER_PROJECTS_RUN, Claims, Ownership
from obagent_collector.decoding import MAX_ORIGIN_BYTES, decode_spans, scopes_of
from obagent_collector.log import logger, warn_rate_limited
from obagent_collector.refusals import (
    MAX_REPEATED_BYTES,
    MAX_REQUEST_SPANS,
    MIB,
    Malformed,
    Overloaded,
    Refusal,
    StoreDown,
    TooManySpans,
    TooRepetitive,
    Unstorable,
)
from obagent_collector.spans import Span
from obagent_collector.store import Store, StoreError
from obagent_semconv.otlp_json import Decoded, NotOtlp

# Rows take several times the memory of their spans while they are built.
_WRITE_BYTES: Final = 16 * MIB
# What a request holds besides its body, so that a flood of tiny ones is bounded too.
_REQUEST_OVERHEAD_BYTES: Final = 16 * 1024
# How long a write waits for requests that have begun to arrive.
_GATHER_S: Final = 0.1
_GATHER_POLL_S: Final = 0.005
_STORE_TIMEOUT_S: Final = 60
_REASONS_SHOWN: Final = 5
_DELETED: Final = "its run was deleted; `obagent import` stores it all the same"

# A request too large to hold parsed. Each part is parsed twice: to check it, and to store it.
Parts = Sequence[Callable[[], Decoded]]
Read = Callable[[], Decoded | Parts]


class Receipt(NamedTuple):
    stored: int
    # One reason for each span that was left out.
    rejections: list[str]

    def explanation(self) -> str:
        counts = Counter(self.rejections).most_common()
        shown = [f"{reason.rstrip('.')} ({count}×)" for reason, count in counts[:_REASONS_SHOWN]]
        if rest := sum(count for _, count in counts[_REASONS_SHOWN:]):
            shown.append(f"and {rest} more")
        return "; ".join(shown)

    def response(self) -> ExportTraceServiceResponse:
        response = ExportTraceServiceResponse()
        if self.rejections:
            response.partial_success.rejected_spans = len(self.rejections)
            response.partial_success.error_message = self.explanation()
        return response


class _Budget:
    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.used_bytes = 0
        self.requests = 0


class Reservation:
    """One request's share of the queue, from its first byte until it is answered.

    With `projects`, its spans must belong to those.
    """

    def __init__(self, budget: _Budget, projects: Sequence[str] | None) -> None:
        self.projects = projects
        self._budget = budget
        self.size_bytes = 0
        self.arrived_s = time.monotonic()

    def grow(self, size_bytes: int) -> None:
        """Raises `Overloaded` when the queue has no room for that much more."""
        if self._budget.used_bytes + size_bytes > self._budget.capacity_bytes:
            raise Overloaded("The server's queue is full, so nothing was stored. Try again soon.")
        self._budget.used_bytes += size_bytes
        self.size_bytes += size_bytes


@dataclass(eq=False)
class _QueuedRequest:
    spans: list[Span]
    size_bytes: int
    # The refusal, or None once the spans are stored.
    outcome: asyncio.Future[Refusal | None]
    is_import: bool
    projects: Sequence[str] | None
    # One reason for each span that was left out, for being in a deleted run or another's.
    rejections: list[str] = field(default_factory=list)


class Ingest:
    """Call it only from the server's event loop."""

    def __init__(self, store: Store, capacity_bytes: int) -> None:
        self._store = store
        self._ownership = Ownership(store)
        self._budget = _Budget(capacity_bytes)
        self._queue: deque[_QueuedRequest] = deque()
        self._writing: asyncio.Task[None] | None = None
        # Two, so that one huge request does not hold up the small ones behind it.
        self._decoders = ThreadPoolExecutor(2, "obagent-decode")
        self._writer = ThreadPoolExecutor(1, "obagent-write")
        metrics.QUEUE_BYTES.set_function(lambda: self._budget.used_bytes)
        metrics.QUEUE_REQUESTS.set_function(lambda: len(self._queue))

    @contextmanager
    def reserve(self, projects: Sequence[str] | None = None) -> Iterator[Reservation]:
        reservation = Reservation(self._budget, projects)
        self._budget.requests += 1
        try:
            reservation.grow(_REQUEST_OVERHEAD_BYTES)
            yield reservation
        finally:
            self._budget.used_bytes -= reservation.size_bytes
            self._budget.requests -= 1

    async def submit(self, request: ExportTraceServiceRequest) -> Receipt:
        """Stores spans that the server made itself. Raises a `Refusal`."""
        with self.reserve() as reservation:
            reservation.grow(request.ByteSize())
            return await self.accept(lambda: Decoded(request, []), reservation)

    async def accept(
        self, read: Read, reservation: Reservation, is_import: bool = False
    ) -> Receipt:
        """Stores what `read` gives, calling it on another thread. Raises a `Refusal`.

        After a refusal the spans may be stored all the same, and sending them again is harmless.
        Only an import brings back what was deleted.
        """
        loop = asyncio.get_running_loop()
        rejections: list[str] = []
        batches = _batches(read, rejections, reservation.projects)
        stored, is_last = 0, False
        # A large request takes several writes, and other requests are written in between.
        while not is_last:
            spans, size_bytes, is_last = await loop.run_in_executor(self._decoders, next, batches)
            if spans:
                reservation.grow(max(min(size_bytes, _WRITE_BYTES) - reservation.size_bytes, 0))
                waiting = _QueuedRequest(
                    spans, size_bytes, loop.create_future(), is_import, reservation.projects
                )
                await self._wait_for_write(waiting)
                stored += len(spans) - len(waiting.rejections)
                rejections += waiting.rejections
                spans.clear()
        if stored:
            metrics.TIME_TO_VISIBLE.observe(time.monotonic() - reservation.arrived_s)
        receipt = Receipt(stored, rejections)
        metrics.REQUESTS_ACCEPTED.inc()
        metrics.SPANS_ACCEPTED.inc(stored)
        if rejections:
            metrics.SPANS_REJECTED.inc(len(rejections))
            warn_rate_limited("rejected", f"Left spans out of a request: {receipt.explanation()}")
        return receipt

    async def close(self) -> None:
        if self._writing is not None:
            await self._writing
        self._decoders.shutdown()
        self._writer.shutdown()

    async def _wait_for_write(self, waiting: _QueuedRequest) -> None:
        self._queue.append(waiting)
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._drain())
        try:
            refusal = await asyncio.wait_for(waiting.outcome, _STORE_TIMEOUT_S)
        except TimeoutError:
            refusal = StoreDown(f"The store took over {_STORE_TIMEOUT_S} s. Try again soon.")
        finally:
            # Its sender will send it again, and meanwhile it must not hold uncounted memory.
            if waiting.outcome.cancelled() and waiting in self._queue:
                self._queue.remove(waiting)
        if refusal is not None:
            # A fresh one: raising a shared exception would tie every waiter's frames to it.
            raise type(refusal)(*refusal.args)

    async def _drain(self) -> None:
        while await self._gathered():
            batch = [self._queue.popleft()]
            size_bytes = batch[0].size_bytes
            while self._queue and (size_bytes := size_bytes + self._queue[0].size_bytes) <= (
                _WRITE_BYTES
            ):
                batch.append(self._queue.popleft())
            await self._write(batch)

    async def _gathered(self) -> bool:
        """Whether there is anything to write, once the requests on their way have joined it."""
        for _ in range(round(_GATHER_S / _GATHER_POLL_S)):
            is_full = sum(waiting.size_bytes for waiting in self._queue) >= _WRITE_BYTES
            if is_full or len(self._queue) in (0, self._budget.requests):
                break
            await asyncio.sleep(_GATHER_POLL_S)
        return bool(self._queue)

    async def _write(self, batch: list[_QueuedRequest]) -> None:
        refusal: Refusal | None = None
        try:
            with metrics.WRITE_SECONDS.time():
                await asyncio.wrap_future(self._writer.submit(self._store_batch, batch))
        except StoreError as error:
            # No span can make our own SQL fail, so a refused query is the store's trouble too.
            metrics.STORE_FAILURES.labels("write").inc()
            warn_rate_limited("write", f"Cannot store spans, so senders are told to retry. {error}")
            refusal = StoreDown("The store is down or its disk is full. Try again soon.")
        except Exception as error:
            metrics.STORE_FAILURES.labels("write").inc()
            if len(batch) > 1:
                # Bisecting finds the request at fault, and the others are stored.
                await self._write(batch[: len(batch) // 2])
                await self._write(batch[len(batch) // 2 :])
                return
            warn_rate_limited("fault", "Storing a request failed. This is a bug.", error)
            refusal = Unstorable("The server failed on these spans. Its log has the cause.")
        else:
            logger.debug("Stored the spans of %d requests.", len(batch))
        for waiting in batch:
            if not waiting.outcome.done():
                waiting.outcome.set_result(refusal)

    def _store_batch(self, batch: list[_QueuedRequest]) -> None:
        spans: list[Span] = []
        claimed = {waiting: Claims(waiting.spans) for waiting in batch}
        self._ownership.look_up(claimed[one] for one in batch if one.projects is not None)
        for waiting, claims in claimed.items():
            admitted, projects = waiting.spans, waiting.projects
            if projects is not None and (conflicts := self._ownership.conflicts(claims, projects)):
                self._store.write(spans)
                spans = []
                admitted = self._ownership.admitted(admitted, projects, conflicts)
                claims = Claims(admitted)
            self._ownership.record(claims)
            if waiting.is_import:
                self._store.revoke_deletions({span.trace_id for span in admitted})
            late = set(map(id, self._store.late_spans(admitted)))
            waiting.rejections = [OTHER_PROJECTS_RUN] * (len(waiting.spans) - len(admitted))
            waiting.rejections += [_DELETED] * len(late)
            spans += (span for span in admitted if id(span) not in late)
        self._store.write(spans)


def _batches(
    read: Read, rejections: list[str], projects: Sequence[str] | None
) -> Iterator[tuple[list[Span], int, bool]]:
    """Checks the request, then yields each write's spans and size, and whether it is the last."""
    parts = _checked_parts(read)
    labeller = None if projects is None else Labeller(projects)
    spans: list[Span] = []
    batch_bytes = 0
    while parts:
        # Neither a part's bytes nor its parsed form are held while its spans are written.
        for span, size_bytes in _decoded(parts.popleft()(), rejections):
            if labeller and not labeller.label(span):
                rejections.append(labeller.reason)
                continue
            spans.append(span)
            batch_bytes += size_bytes
            if batch_bytes >= _WRITE_BYTES:
                yield spans, batch_bytes, False
                spans, batch_bytes = [], 0
    yield spans, batch_bytes, True


def _decoded(part: Decoded, rejections: list[str]) -> list[tuple[Span, int]]:
    rejections += part.rejections
    return list(decode_spans(part.request, rejections))


def _checked_parts(read: Read) -> deque[Callable[[], Decoded]]:
    try:
        found = read()
    except NotOtlp as error:
        raise Malformed(str(error)) from None
    parts = deque([lambda: found] if isinstance(found, Decoded) else found)
    spans = repeated_bytes = 0
    for part in parts:
        request, unread = part()
        spans += len(unread)
        for resource_spans in request.resource_spans:
            for scope_spans, shared_bytes in scopes_of(resource_spans):
                spans += len(scope_spans.spans)
                if shared_bytes <= MAX_ORIGIN_BYTES:
                    repeated_bytes += shared_bytes * len(scope_spans.spans)
        if spans > MAX_REQUEST_SPANS:
            raise TooManySpans
        if repeated_bytes > MAX_REPEATED_BYTES:
            raise TooRepetitive
    return parts
