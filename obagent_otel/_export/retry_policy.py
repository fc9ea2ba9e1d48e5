"""Decides what a refusal means: try later, or find the spans that will never be taken."""

from dataclasses import dataclass, field

from obagent_otel._export.answers import Answer, AnswerKind
from obagent_otel._export.batches import Batch, cut, halve
from obagent_otel._export.ledger import ledger
from obagent_otel._export.target import Target
from obagent_otel._export.transports import open_transport

# A request with one empty group of spans. An endpoint that refuses it would refuse anything.
PROBE = b"\n\x00"

# How often a batch must fail like this before we look for the cause in the batch itself.
# A firewall may answer 403 to a prompt that looks like an attack.
_FAILURES_BEFORE_SUSPICION = {
    AnswerKind.TOO_LARGE: 1,
    AnswerKind.INVALID: 1,
    AnswerKind.BROKEN: 5,
    AnswerKind.FORBIDDEN: 5,
}


@dataclass
class Shipment:
    """One batch on its way. It remembers its progress from one attempt to the next."""

    # What is still to send, the next part last.
    parts: list[Batch]
    suspicious_failures: int = 0


@dataclass
class Report:
    """What one attempt achieved. With a `failure`, the rest of the shipment must be tried again."""

    refused: list[tuple[Batch, str]] = field(default_factory=list)
    failure: Answer | None = None


class RetryPolicy:
    """Blocks on the network, and is used by one thread."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._transport = open_transport(target)
        self._too_large_bytes = float("inf")

    def close(self) -> None:
        self._transport.close()

    def deliver(self, shipment: Shipment) -> Report:
        report = Report()
        parts = shipment.parts
        while parts:
            batch = parts[-1]
            if batch.spans > 1 and len(batch.body) >= self._too_large_bytes:
                parts[-1:] = reversed(halve(batch))
                continue
            answer = self._transport.send(batch.body)
            if answer.kind is not AnswerKind.ACCEPTED:
                if not self._is_suspect(shipment, answer):
                    report.failure = answer
                    break
                if batch.spans > 1:
                    if answer.kind is AnswerKind.TOO_LARGE:
                        self._too_large_bytes = len(batch.body)
                    parts[-1:] = reversed(halve(batch))
                    continue
                report.failure = self._try_alone(batch, answer, report)
                if report.failure:
                    break
            else:
                self._count(batch, answer)
            parts.pop()
        return report

    def _is_suspect(self, shipment: Shipment, answer: Answer) -> bool:
        if answer.kind not in _FAILURES_BEFORE_SUSPICION:
            return False
        shipment.suspicious_failures += 1
        return shipment.suspicious_failures >= _FAILURES_BEFORE_SUSPICION[answer.kind]

    def _try_alone(self, span: Batch, refusal: Answer, report: Report) -> Answer | None:
        """Gives a span up only if it fails again right after the endpoint took an empty request."""
        if self._transport.send(PROBE).kind is not AnswerKind.ACCEPTED:
            return refusal
        answer = self._transport.send(span.body)
        if answer.kind is AnswerKind.ACCEPTED:
            self._count(span, answer)
            return None
        if answer.kind is not refusal.kind:
            return answer
        if answer.kind is AnswerKind.TOO_LARGE and (failure := self._send_cut(span, answer)):
            return failure
        report.refused.append((span, answer.problem(self.target)))
        return None

    def _send_cut(self, span: Batch, refusal: Answer) -> Answer | None:
        """Sends a smaller copy, since a run with a span missing reads as if it never ended."""
        copy: Batch | None = span
        while copy and (copy := cut(copy, len(copy.body) // 2)):
            answer = self._transport.send(copy.body)
            if answer.kind is AnswerKind.ACCEPTED:
                ledger.count("cut", 1, f"{self.target.url} said {refusal.problem(self.target)}.")
                break
            if answer.kind is not AnswerKind.TOO_LARGE:
                return None if answer.kind in _FAILURES_BEFORE_SUSPICION else answer
        return None

    def _count(self, batch: Batch, answer: Answer) -> None:
        rejected = min(max(answer.rejected_spans, 0), batch.spans)
        ledger.count("delivered", batch.spans - rejected)
        if rejected or answer.detail:
            said = f"{self.target.url} said: {answer.problem(self.target) or 'no reason given'}."
            if rejected:
                ledger.count("rejected", rejected, said)
            else:
                ledger.warn("server warning", said)
