"""Spans into rows of `spans`, and whole traces back out of it."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, Final, TypeVar

import orjson

from obagent_collector.projection.rows import DAY_NS, MAX_TIME_NS, Row
from obagent_collector.projection.steps import Projected, digest_of
from obagent_collector.spans import Event, Link, Origin, Span
from obagent_collector.store.database import Database
from obagent_semconv import attributes as oa
from obagent_semconv import read_attributes

T = TypeVar("T")

# ClickHouse's HTTP interface takes 128 KiB in one parameter.
MAX_IDS: Final = 1000
_MAX_BATCH_BYTES: Final = 16 * 2**20

_PLAIN_COLUMNS: Final = (
    "trace_id, span_id, parent_id, name, kind, start_ns, end_ns, status_code, status_message, "
    "trace_state, flags"
)


def as_kept(span: Span) -> Span:
    """The host's copy of a span that our SDK adopted keeps only its place: no mask has seen it."""
    if oa.ADOPTED not in span.attributes or not read_attributes(span.attributes)[0].get(oa.ADOPTED):
        return span
    attributes = {oa.ADOPTED: True}
    return replace(
        span,
        attributes=attributes,
        attributes_json=orjson.dumps(attributes),
        status_message="",
        events=[],
        links=[link._replace(attributes={}) for link in span.links],
        original=b"",
    )


def of_traces(trace_ids: str) -> str:
    """A condition on spans, steps or a view of them, which reads only those traces' days.

    `trace_ids` is SQL: an array, or a subquery in brackets.
    """
    return f"""(toDate(started_at), trace_id) GLOBAL IN (
        SELECT arrayJoin(days), trace_id FROM traces WHERE trace_id GLOBAL IN {trace_ids}
    )"""


IN_TRACES: Final = of_traces("{trace_ids:Array(String)}")


def span_row(span: Span, projected: Projected, received_ms: int) -> Row:
    start_ns = projected.steps[0].row["start_ns"] if projected.steps else span.start_ns
    row = {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "name": span.name,
        "kind": span.kind,
        "start_ns": span.start_ns,
        "end_ns": span.end_ns,
        "status_code": span.status_code,
        "status_message": span.status_message,
        "trace_state": span.trace_state,
        "flags": span.flags,
        # ClickHouse reads an object into a String as its text, which saves escaping it twice.
        "attributes": orjson.Fragment(span.attributes_json),
        "origin": span.origin.json,
        "is_marker": projected.is_marker,
        "step_day": _day(min(start_ns, MAX_TIME_NS) // DAY_NS),
        "is_plain": projected.is_plain,
        "needs_settling": projected.needs_settling,
        "has_usage": projected.has_usage,
        "received_ms": received_ms,
        "digest": digest_of(span),
    }
    if span.events:
        row["events"] = orjson.dumps([event._asdict() for event in span.events]).decode()
    if span.links:
        row["links"] = orjson.dumps([link._asdict() for link in span.links]).decode()
    if span.original:
        row["original"] = b64encode(span.original).decode()
    return row


def read_traces(database: Database, trace_ids: Sequence[str]) -> Iterator[dict[str, list[Span]]]:
    """Whole traces by id, as many at a time as make a modest batch. Unknown ids are left out."""
    for some_ids in chunks(trace_ids):
        sizes = database.query(
            f"SELECT trace_id, sum(size_bytes) AS bytes FROM spans WHERE {IN_TRACES} "
            "GROUP BY trace_id ORDER BY trace_id",
            {"trace_ids": some_ids},
        )
        batch: list[str] = []
        batch_bytes = 0
        for trace in sizes:
            if batch and batch_bytes + trace["bytes"] > _MAX_BATCH_BYTES:
                yield _read(database, batch)
                batch, batch_bytes = [], 0
            batch.append(trace["trace_id"])
            batch_bytes += trace["bytes"]
        if batch:
            yield _read(database, batch)


def chunks(items: Sequence[T], size: int = MAX_IDS) -> Iterator[list[T]]:
    for start in range(0, len(items), size):
        yield list(items[start : start + size])


def _read(database: Database, trace_ids: list[str]) -> dict[str, list[Span]]:
    sql = (
        f"SELECT {_PLAIN_COLUMNS}, attributes, events, links, origin, original "
        f"FROM spans FINAL WHERE {IN_TRACES} ORDER BY trace_id, start_ns, span_id"
    )
    with database.client() as client:
        rows = client.query(sql, {"trace_ids": trace_ids}).result_rows
    traces: dict[str, list[Span]] = {}
    origins: dict[str, Origin] = {}
    for *plain, attributes, events, links, origin, original in rows:
        if origin not in origins:
            said = orjson.loads(origin)
            origins[origin] = Origin(
                said["resource"], said["scope_name"], said["scope_version"], origin
            )
        fields: list[Any] = [
            *plain,
            orjson.loads(attributes),
            attributes.encode(),
            [Event(**event) for event in orjson.loads(events)] if events else [],
            [Link(**link) for link in orjson.loads(links)] if links else [],
            origins[origin],
            b64decode(original),
        ]
        traces.setdefault(plain[0], []).append(Span(*fields))
    return traces


@lru_cache(maxsize=64)
def _day(days_since_epoch: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=days_since_epoch)).isoformat()
