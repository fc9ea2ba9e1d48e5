"""The export thread: it encodes spans, makes markers, spills to disk and serves flushes.

Only this thread touches its state. Other threads append to `ended`, edit `open_spans` and post to a
mailbox. None of those takes a lock, so they are safe in a finalizer or a signal handler.
"""

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue

from obagent_otel._export.batches import Limits, make_batches
from obagent_otel._export.counters import counters
from obagent_otel._export.liveness import probe
from obagent_otel._export.markers import Markers
from obagent_otel._export.outbox import Outbox
from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.retry_policy import Attempt, PendingBatch, RetryPolicy
from obagent_otel._export.sender import Backoff, Sender
from obagent_otel._export.target import Target
from obagent_otel._export.wal import Wal
from obagent_otel._guard import guard, log
from obagent_otel._plural import counted
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import OpenSpan, SpanData

_LONGEST_WINDOW_S = 0.5
# From a span's end to its write to disk. It leaves a margin on the promised 1 s.
_SPILL_AFTER_S = 0.7
_DISK_RETRY_S = 0.5
_BACKLOG_SCAN_S = 5
_PROBE_AFTER_S = 0.15
# How long an exit waits for a response. The promise is 2 s in all, also on a busy machine.
_EXIT_WAIT_S = 1.25
# A flush ends at its deadline and then writes to disk, which its caller allows for.
_SPILL_GRACE_S = 0.3
# For a flush that asks for nothing but that write.
_SPILL_ONLY_GRACE_S = 2
_KEY_REFUSALS = (ResponseKind.UNAUTHENTICATED, ResponseKind.FORBIDDEN)


@dataclass(eq=False)
class Flush:
    """A caller's wait for the spans that have ended so far. At its end they are sent or on disk."""

    asked_at: float
    deadline: float
    # At shutdown it waits only for an endpoint that responds.
    at_shutdown: bool
    # No flush will follow, so the log must say what is left.
    last: bool
    up_to: int = 0
    # A request has been sent since the flush began, and so with the latest settings.
    was_tried: bool = False
    # It has answered a probe, though the request with the spans may still be waiting.
    is_endpoint_alive: bool = False
    delivered: bool = False
    over: threading.Event = field(default_factory=threading.Event)


class Worker:
    def __init__(self, config: SdkConfig, target: Target) -> None:
        self.ended: deque[SpanData] = deque()
        self.open_spans: dict[str, OpenSpan] = {}
        # Whether a batch window is open, so that a new span need not wake the thread.
        self.awake = False
        self.running = self.is_stopped = False
        self.collections = 0
        self.config = config
        self.outbox = Outbox(
            Wal(config.wal_dir / target.name, target.url, config.wal_max_bytes), Limits.of(config)
        )
        self._retry_policy = RetryPolicy(target)
        self._mailbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._markers = Markers()
        self._sender = Sender(lambda attempt: self._mailbox.put(partial(self._on_attempt, attempt)))
        self._backoff = Backoff()
        self._pending: PendingBatch | None = None
        self._sending = False
        self._failure: Response | None = None
        self._flushes: list[Flush] = []
        self._is_stopping = False
        self._window_start: float | None = None
        self._being_encoded = 0
        self._scan_at = self._disk_retry_at = self._progress_at = 0.0
        self._gave_up_at = -_EXIT_WAIT_S

    @property
    def waiting(self) -> int:
        """Sums the stages in the order that spans pass through them, so that none is missed."""
        return (
            len(self.ended) + self._being_encoded + self.outbox.enqueued - self.outbox.acknowledged
        )

    def start(self) -> None:
        """Leaves `running` false where no thread may start, as in Python 3.12's exit handlers."""
        try:
            self._sender.thread.start()
            self.running = True
            threading.Thread(target=self._run, name="obagent-delivery", daemon=True).start()
        except RuntimeError:
            self.running = False

    def wake(self) -> None:
        self.awake = True
        self._mailbox.put(partial(self._open_window, time.monotonic()))

    def collect_now(self) -> None:
        self._mailbox.put(partial(self._collect, markers=False))

    def begin_flush(self, timeout_s: float, *, at_shutdown: bool, last: bool) -> Flush:
        """With a timeout of 0, it only writes the waiting spans to disk."""
        now = time.monotonic()
        flush = Flush(now, now + timeout_s, at_shutdown, last)
        self._mailbox.put(partial(self._on_flush, flush))
        return flush

    def finish_flush(self, flush: Flush) -> bool:
        grace_s = _SPILL_GRACE_S if flush.deadline > flush.asked_at else _SPILL_ONLY_GRACE_S
        may_wait = flush.at_shutdown and self.running and not sys.is_finalizing()
        if may_wait and not flush.over.wait(_PROBE_AFTER_S):
            probe(self._retry_policy.target, partial(setattr, flush, "is_endpoint_alive", True))
        while self.running and not sys.is_finalizing():
            left_s = flush.deadline + grace_s - time.monotonic()
            if flush.over.wait(min(left_s, 0.05)) or left_s <= 0:
                return flush.delivered
        if not self.is_stopped:
            # Our thread cannot run, so the caller's may touch its state.
            self._collect(markers=False)
            self.outbox.spill()
        return not self.waiting

    def reconfigure(self, config: SdkConfig, target: Target) -> None:
        self.config = config
        retry_policy = (
            self._retry_policy if target == self._retry_policy.target else RetryPolicy(target)
        )
        self._mailbox.put(partial(self._reconfigure, retry_policy))

    def stop(self) -> None:
        """Delivers what it can and stops, leaving the rest on disk."""
        self.begin_flush(self.config.timeout, at_shutdown=True, last=True)
        self._mailbox.put(partial(setattr, self, "_is_stopping", True))

    def _run(self) -> None:
        try:
            with guard:
                self._advance()
            while not self._is_stopping or self._flushes:
                self._step()
        finally:
            self._sender.stop()
            self.outbox.close()
            self.is_stopped, self.running = True, False

    def _step(self) -> None:
        try:
            task = self._mailbox.get(timeout=max(min(self._wake_times()) - time.monotonic(), 0.002))
        except Empty:
            task = None
        with guard:
            if task:
                task()
            self._advance()

    def _wake_times(self) -> Iterator[float]:
        yield self._scan_at
        yield self._window_end
        if (spill_at := self.outbox.spill_at) is not None:
            yield max(spill_at, self._disk_retry_at)
        if self._pending and not self._sending:
            yield self._backoff.retry_at
        yield from map(self._deadline, self._flushes)

    def _advance(self) -> None:
        now = time.monotonic()
        if now >= self._scan_at:
            self._scan_at = now + _BACKLOG_SCAN_S
            self.outbox.scan_for_inherited()
            counters.report()
        if now >= self._window_end:
            self._close_window(now)
        self._dispatch()
        spill_at = self.outbox.spill_at
        if spill_at and now >= self._disk_retry_at and (self._failure or now >= spill_at):
            self._spill()
        for flush in list(self._flushes):
            done = self.outbox.acknowledged >= flush.up_to and not self.outbox.has_inherited
            if done or time.monotonic() >= self._deadline(flush):
                self._end_flush(flush, done)

    @property
    def _window_end(self) -> float:
        if self._window_start is None:
            return math.inf
        return self._window_start + min(self.config.flush_interval, _LONGEST_WINDOW_S)

    def _open_window(self, at: float) -> None:
        if self._window_start is None:
            self._window_start = at

    def _close_window(self, now: float) -> None:
        # Cleared first: a span that comes after the check below then wakes us itself.
        self.awake = False
        try:
            self._collect(markers=True)
        finally:
            self._window_start = None
            if self.ended or self.open_spans:
                self.awake, self._window_start = True, now

    def _collect(self, *, markers: bool) -> None:
        spill_at = (self._window_start or time.monotonic()) + _SPILL_AFTER_S
        self._being_encoded = len(self.ended)
        try:
            spans = [self.ended.popleft() for _ in range(self._being_encoded)]
            self.collections += 1
            if markers and self.config.markers:
                # A heartbeat says "alive now", which is worth nothing once it has waited on disk.
                open_spans = self.open_spans.copy().values()
                spans += self._markers.due(open_spans, heartbeats=self._failure is None)
            for batch in make_batches(spans, self.outbox.limits):
                self.outbox.add(batch, spill_at)
        finally:
            self._being_encoded = 0

    def _spill(self) -> None:
        self.outbox.spill()
        if self.outbox.disk_problem:
            self._disk_retry_at = time.monotonic() + _DISK_RETRY_S
            counters.warn(
                "disk",
                f"{self.outbox.disk_problem}. Spans that cannot be sent are held in memory, up to "
                "32 MiB, and lost at exit. Free some space, or set OBAGENT_WAL_DIR.",
            )

    def _dispatch(self) -> None:
        if self._sending or time.monotonic() < self._backoff.retry_at:
            return
        if self._pending is None and (lease := self.outbox.take()):
            self._pending = PendingBatch([lease.batch])
        if self._pending:
            self._sending = True
            for flush in self._flushes:
                flush.was_tried = True
            self._sender.send(self._retry_policy, self._pending)

    def _on_attempt(self, attempt: Attempt) -> None:
        self._sending = False
        for batch, reason in attempt.refused:
            self.outbox.wal.set_aside(batch, reason)
        if attempt.failure:
            self._on_failure(attempt.failure)
            return
        if self._backoff.failures > 1:
            log.info("obagent: %s is taking spans again.", self._retry_policy.target.url)
        self._pending, self._failure, self._backoff = None, None, Backoff()
        self._progress_at = time.monotonic()
        self.outbox.acknowledge()

    def _on_failure(self, response: Response) -> None:
        self._failure = response
        self._backoff.failed(response)
        # One failure is often just a connection that had gone stale.
        if self._backoff.failures > 1 or response.kind in _KEY_REFUSALS:
            target = self._retry_policy.target
            counters.warn(
                f"{target.url} {response.kind}",
                f"{target.url} is not taking spans ({response.problem(target)}). They are kept, "
                f"and sent when it does. {response.advice(target)}",
            )
        for flush in list(self._flushes):
            if not flush.was_tried:
                # The endpoint or the key may have been corrected since that request was sent.
                self._backoff.skip_delay()
            elif response.kind in _KEY_REFUSALS or (
                flush.at_shutdown and response.kind is not ResponseKind.BUSY
            ):
                self._end_flush(flush, done=False)

    def _reconfigure(self, retry_policy: RetryPolicy) -> None:
        self.outbox.limits = Limits.of(self.config)
        self.outbox.wal.max_bytes = self.config.wal_max_bytes
        if retry_policy is not self._retry_policy:
            self._retry_policy = retry_policy
            self._backoff.skip_delay()

    def _on_flush(self, flush: Flush) -> None:
        self._flushes.append(flush)
        self._collect(markers=flush.deadline > flush.asked_at)
        flush.up_to = self.outbox.enqueued
        if flush.deadline > flush.asked_at:
            self.outbox.scan_for_inherited()
            self._backoff.skip_delay()
        if flush.at_shutdown and flush.asked_at < self._gave_up_at + _EXIT_WAIT_S:
            # A provider's shutdown and our exit handler come one after the other.
            flush.deadline = flush.asked_at

    def _deadline(self, flush: Flush) -> float:
        is_worth_waiting = flush.is_endpoint_alive and self._backoff.retry_at < flush.deadline
        if not flush.at_shutdown or is_worth_waiting:
            return flush.deadline
        return min(flush.deadline, max(flush.asked_at, self._progress_at) + _EXIT_WAIT_S)

    def _end_flush(self, flush: Flush, done: bool) -> None:
        self._flushes.remove(flush)
        try:
            if not done:
                self._spill()
                if flush.at_shutdown:
                    self._gave_up_at = time.monotonic()
            if flush.last:
                self._report_leftovers()
            flush.delivered = done
        finally:
            flush.over.set()

    def _report_leftovers(self) -> None:
        outbox, target = self.outbox, self._retry_policy.target
        outbox.spill()
        in_memory = outbox.spans_in_memory
        if in_memory:
            counters.count("dropped", in_memory, f"they were not sent, and {outbox.disk_problem}.")
        if on_disk := outbox.enqueued - outbox.acknowledged - in_memory:
            log.warning(
                "obagent: %s did not reach %s (%s). The backlog is in %s; the next program that "
                "uses this endpoint sends it, as does `obagent replay`.",
                counted(on_disk, "span"),
                target.url,
                self._failure.problem(target) if self._failure else "no answer yet",
                outbox.wal.folder,
            )
