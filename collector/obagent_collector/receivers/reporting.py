"""Makes refusals known to whoever runs the server, since many senders say nothing of them."""

from obagent_collector import metrics
from obagent_collector.log import warn_rate_limited
from obagent_collector.refusals import Refusal


def report_refusal(refusal: Refusal) -> None:
    metrics.REQUESTS_REFUSED.labels(refusal.reason).inc()
    warn_rate_limited(refusal.reason, f"Refused a request: {refusal}")
