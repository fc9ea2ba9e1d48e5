"""The thread that sends requests, and the backoff between attempts."""

import random
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from obagent_otel._compat.otel import suppress_instrumentation
from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.retry_policy import Attempt, PendingBatch, RetryPolicy

_FIRST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 5
_LONGEST_RETRY_AFTER_S = 60


class Backoff:
    def __init__(self) -> None:
        self.failures = 0
        self.retry_at = 0.0
        self._asked_to_wait_until = 0.0

    def failed(self, response: Response) -> None:
        now = time.monotonic()
        pause_s = min(_FIRST_PAUSE_S * 2 ** min(self.failures, 10), _LONGEST_PAUSE_S)
        self.failures += 1
        self._asked_to_wait_until = now + min(response.retry_after_s, _LONGEST_RETRY_AFTER_S)
        jitter = random.SystemRandom().uniform(0.7, 1)
        self.retry_at = max(now + pause_s * jitter, self._asked_to_wait_until)

    def skip_delay(self) -> None:
        """Skips our own backoff, but not the endpoint's Retry-After."""
        self.retry_at = self._asked_to_wait_until


class Sender:
    """Sends one batch at a time, and calls `on_attempt` from its own thread."""

    def __init__(self, on_attempt: Callable[[Attempt], None]) -> None:
        self._on_attempt = on_attempt
        self._jobs: SimpleQueue[tuple[RetryPolicy, PendingBatch] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="obagent-sender", daemon=True)

    def send(self, retry_policy: RetryPolicy, pending: PendingBatch) -> None:
        self._jobs.put((retry_policy, pending))

    def stop(self) -> None:
        self._jobs.put(None)

    def _run(self) -> None:
        # A host that traces its HTTP or gRPC calls would otherwise trace ours, without end.
        suppress_instrumentation()
        latest = None
        while job := self._jobs.get():
            retry_policy, pending = job
            if latest and latest is not retry_policy:
                latest.close()
            latest = retry_policy
            try:
                attempt = retry_policy.deliver(pending)
            except Exception as error:
                attempt = Attempt(failure=Response(ResponseKind.UNREACHABLE, repr(error)))
            self._on_attempt(attempt)
        if latest:
            latest.close()
