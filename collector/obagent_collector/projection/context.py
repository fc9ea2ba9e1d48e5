"""The row of a plain span, such as an HTTP request or a database query."""

from typing import Final

from obagent_collector.projection.rows import Row, json_of
from obagent_collector.spans import Span

_KINDS: Final = {2: "server", 3: "client", 4: "producer", 5: "consumer"}

# Enough to tell one such span from the next, under current and older names. The rest stays in
# `otel_traces`.
_DETAILS: Final = (
    "http.request.method",
    "http.method",
    "url.full",
    "http.url",
    "http.route",
    "http.response.status_code",
    "http.status_code",
    "db.system.name",
    "db.system",
    "db.query.text",
    "db.statement",
    "rpc.service",
    "rpc.method",
    "messaging.system",
    "messaging.destination.name",
    "server.address",
)


def fill(row: Row, span: Span) -> None:
    details = {name: span.attributes[name] for name in _DETAILS if name in span.attributes}
    row.update(type="context", kind=_KINDS.get(span.kind, "internal"))
    row["input"] = json_of(details or None)
