"""The server's own counters, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

SPANS_ACCEPTED = Counter(
    "obagent_spans_accepted", "Spans stored, repeats and markers included.", registry=REGISTRY
)
SPANS_REJECTED = Counter(
    "obagent_spans_rejected", "Spans left out of a request that was stored.", registry=REGISTRY
)
LOG_RECORDS = Counter(
    "obagent_log_records", "Log records, by what became of them.", ["outcome"], registry=REGISTRY
)
REQUESTS_ACCEPTED = Counter("obagent_requests_accepted", "Requests stored.", registry=REGISTRY)
REQUESTS_REFUSED = Counter(
    "obagent_requests_refused", "OTLP requests refused whole.", ["reason"], registry=REGISTRY
)
QUEUE_BYTES = Gauge(
    "obagent_queue_bytes", "Bytes of requests being read, queued or written.", registry=REGISTRY
)
QUEUE_REQUESTS = Gauge(
    "obagent_queue_requests", "Requests waiting for the next write.", registry=REGISTRY
)
TIME_TO_VISIBLE = Histogram(
    "obagent_time_to_visible_seconds",
    "From a request's arrival until its spans can be queried.",
    buckets=_SECONDS,
    registry=REGISTRY,
)
WRITE_SECONDS = Histogram(
    "obagent_write_seconds",
    "One write to the store, which serves every request then waiting.",
    buckets=_SECONDS,
    registry=REGISTRY,
)
WRITES_SETTLED = Counter(
    "obagent_writes_settled", "Writes whose traces have been settled.", registry=REGISTRY
)
TRACES_SET_ASIDE = Gauge(
    "obagent_traces_set_aside", "Traces that could not be settled.", registry=REGISTRY
)
STORE_FAILURES = Counter(
    "obagent_store_failures", "Failed work on the store.", ["job"], registry=REGISTRY
)
