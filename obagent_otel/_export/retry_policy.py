"""Handles a refusal: retries later, or isolates the spans that will never be accepted."""

from dataclasses import dataclass, field

from obagent_otel._export.batches import Batch, cut, halve
from obagent_otel._export.counters import counters
from obagent_otel._export.responses import Response, ResponseKind
from obagent_otel._export.target import Target
from obagent_otel._export.transports import open_transport

# A request with one empty group of spans. An endpoint that refuses it would refuse anything.
PROBE = b"\n\x00"

# After this many failures of a kind, the batch is halved to find the spans at fault. A firewall may
# answer 403 to a prompt that looks like an attack.
_FAILURES_BEFORE_SPLIT = {
    ResponseKind.TOO_LARGE: 1,
    ResponseKind.INVALID: 1,
    ResponseKind.BROKEN: 5,
    ResponseKind.FORBIDDEN: 5,
}


@dataclass
class PendingBatch:
    """A batch being sent, with its progress from one attempt to the next."""

    # What is still to send, the next part last.
    parts: list[Batch]
    refusals: int = 0


@dataclass
class Attempt:
    """The result of one attempt. After a `failure`, the rest of the batch must be retried."""

    refused: list[tuple[Batch, str]] = field(default_factory=list)
    failure: Response | None = None


class RetryPolicy:
    """Blocks on the network, and is used by one thread."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._transport = open_transport(target)
        self._too_large_bytes = float("inf")

    def close(self) -> None:
        self._transport.close()

    def deliver(self, pending: PendingBatch) -> Attempt:
        attempt = Attempt()
        parts = pending.parts
        while parts:
            batch = parts[-1]
            if batch.spans > 1 and len(batch.body) >= self._too_large_bytes:
                parts[-1:] = reversed(halve(batch))
                continue
            response = self._transport.send(batch.body)
            if response.kind is not ResponseKind.ACCEPTED:
                if not self._should_split(pending, response):
                    attempt.failure = response
                    break
                if batch.spans > 1:
                    if response.kind is ResponseKind.TOO_LARGE:
                        self._too_large_bytes = len(batch.body)
                    parts[-1:] = reversed(halve(batch))
                    continue
                attempt.failure = self._retry_single(batch, response, attempt)
                if attempt.failure:
                    break
            else:
                self._count(batch, response)
            parts.pop()
        return attempt

    def _should_split(self, pending: PendingBatch, response: Response) -> bool:
        if response.kind not in _FAILURES_BEFORE_SPLIT:
            return False
        pending.refusals += 1
        return pending.refusals >= _FAILURES_BEFORE_SPLIT[response.kind]

    def _retry_single(self, span: Batch, refusal: Response, attempt: Attempt) -> Response | None:
        """Sets a span aside only if it fails again right after an empty request succeeded."""
        if self._transport.send(PROBE).kind is not ResponseKind.ACCEPTED:
            return refusal
        response = self._transport.send(span.body)
        if response.kind is ResponseKind.ACCEPTED:
            self._count(span, response)
            return None
        if response.kind is not refusal.kind:
            return response
        if response.kind is ResponseKind.TOO_LARGE and (failure := self._send_cut(span, response)):
            return failure
        attempt.refused.append((span, response.problem(self.target)))
        return None

    def _send_cut(self, span: Batch, refusal: Response) -> Response | None:
        """Sends a smaller copy, since a run with a span missing reads as if it never ended."""
        copy: Batch | None = span
        while copy and (copy := cut(copy, len(copy.body) // 2)):
            response = self._transport.send(copy.body)
            if response.kind is ResponseKind.ACCEPTED:
                counters.count("cut", 1, f"{self.target.url} said {refusal.problem(self.target)}.")
                break
            if response.kind is not ResponseKind.TOO_LARGE:
                return None if response.kind in _FAILURES_BEFORE_SPLIT else response
        return None

    def _count(self, batch: Batch, response: Response) -> None:
        rejected = min(max(response.rejected_spans, 0), batch.spans)
        counters.count("delivered", batch.spans - rejected)
        if rejected or response.detail:
            said = f"{self.target.url} said: {response.problem(self.target) or 'no reason given'}."
            if rejected:
                counters.count("rejected", rejected, said)
            else:
                counters.warn("server warning", said)
