"""The sink that sends to one endpoint. Its methods run on the program's own threads."""

import os
import threading
import time
import weakref

from obagent_otel._export.counters import counters
from obagent_otel._export.lifecycle import Workers
from obagent_otel._export.target import Target
from obagent_otel._export.worker import Worker
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import OpenSpan, SpanData
from obagent_semconv import attributes as oa

# Reached only when many threads end spans faster than one can encode them, or the disk stalls.
_MAX_QUEUED_SPANS = 10_000
_QUEUE_WAIT_S = 2


class Pipeline:
    """Its threads stop once nothing refers to it any more."""

    def __init__(self, config: SdkConfig, target: Target, workers: Workers) -> None:
        self._config, self._target, self._workers = config, target, workers
        self._restart_locks: dict[int, threading.RLock] = {}
        # Spans that were open at a fork, and the process that opened each.
        self._open_elsewhere: dict[str, int] = {}
        self._stalled_at: int | None = None
        self._worker, self._pid = self._start_worker(), os.getpid()

    def opened(self, span: OpenSpan) -> None:
        worker = self._own_worker()
        worker.open_spans[span.span_id] = span
        if not worker.awake:
            worker.wake()

    def ended(self, span: SpanData) -> None:
        worker = self._own_worker()
        worker.open_spans.pop(span.span_id, None)
        if self._open_elsewhere and _is_alive(self._open_elsewhere.pop(span.span_id, None)):
            # A forked child is leaving a block that its parent opened. The parent sends the span.
            return
        queued = len(worker.ended)
        if queued >= _MAX_QUEUED_SPANS and not self._wait_for_room(worker):
            counters.count("dropped", 1, "delivery is stalled, most likely on the WAL's disk.")
            return
        worker.ended.append(span)
        if not worker.awake:
            worker.wake()
        if queued + 1 == self._config.batch_size:
            worker.collect_now()
        if not worker.open_spans or oa.RUN_ROOT in span.attributes:
            self._workers.after_run(worker)

    def flush(self, timeout_s: float) -> bool:
        self._own_worker()
        return self._workers.flush(timeout_s)

    def reconfigure(self, config: SdkConfig, target: Target) -> None:
        """Takes new settings for the same endpoint and WAL, such as a corrected key."""
        self._config, self._target = config, target
        self._own_worker().reconfigure(config, target)

    def _own_worker(self) -> Worker:
        pid = os.getpid()
        if pid != self._pid:
            with self._restart_locks.setdefault(pid, threading.RLock()):
                if pid != self._pid:
                    self._open_elsewhere |= dict.fromkeys(self._worker.open_spans, self._pid)
                    self._worker, self._pid = self._start_worker(), pid
        return self._worker

    def _start_worker(self) -> Worker:
        worker = Worker(self._config, self._target)
        self._workers.register(worker)
        worker.start()
        weakref.finalize(self, worker.stop).atexit = False
        return worker

    def _wait_for_room(self, worker: Worker) -> bool:
        """Waits for the encoder or the disk, never the network, and only once for each stall."""
        collections = worker.collections
        if collections != self._stalled_at:
            worker.collect_now()
            deadline = time.monotonic() + _QUEUE_WAIT_S
            while worker.collections == collections and time.monotonic() < deadline:
                time.sleep(0.002)
            self._stalled_at = collections
        return worker.collections != collections


def _is_alive(pid: int | None) -> bool:
    if pid is None:
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
