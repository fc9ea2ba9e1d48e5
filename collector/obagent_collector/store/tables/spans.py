"""Spans into rows of `spans`, and back out of it."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Final, NamedTuple

import orjson

from obagent_collector.projection.rows import Row
from obagent_collector.projection.steps import Projected, digest_of, project_of
from obagent_collector.spans import Event, Link, Origin, Span
from obagent_collector.store.chunking import chunks
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.steps import day_of, partition_of
from obagent_semconv import attributes as oa
from obagent_semconv import read_attributes

MAX_BATCH_BYTES: Final = 8 * 2**20
# What even an empty span takes in memory.
_SPAN_OVERHEAD_BYTES: Final = 600

_PLAIN_COLUMNS: Final = (
    "trace_id, span_id, parent_id, name, kind, start_ns, end_ns, status_code, status_message, "
    "trace_state, flags"
)


def without_adopted_content(span: Span) -> Span:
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


class StaleRead(Exception):
    """Rows that were written are missing from a read: a replica lags, or they were deleted."""


class SpanRef(NamedTuple):
    """A stored span, without its content."""

    trace_id: str
    span_id: str
    start_ns: int
    digest: int
    size_bytes: int
    # For a log record, the id of its span. For any other span, its own id.
    part_of: str


def span_row(span: Span, projected: Projected, received_ms: int) -> Row:
    start_ns = projected.steps[0].row["start_ns"] if projected.steps else span.start_ns
    row: Row = {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "project": project_of(span),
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
        "is_part": bool(projected.part_of),
        "step_day": day_of(start_ns),
        "day": partition_of(span.start_ns),
        "is_plain": projected.is_plain,
        "needs_settling": projected.needs_settling,
        "received_ms": received_ms,
        "digest": digest_of(span),
    }
    size = (
        _SPAN_OVERHEAD_BYTES + len(span.attributes_json) + len(span.name) + len(span.status_message)
    )
    if span.events:
        row["events"] = orjson.dumps([event._asdict() for event in span.events]).decode()
        size += len(row["events"])
    if span.links:
        row["links"] = orjson.dumps([link._asdict() for link in span.links]).decode()
        size += len(row["links"])
    if span.original:
        row["original"] = b64encode(span.original).decode()
        size += len(row["original"])
    row["size_bytes"] = size + len(span.trace_state)
    return row


def list_spans(database: Database, where: str, parameters: dict[str, Any]) -> list[SpanRef]:
    """By trace, and then by start."""
    sql = (
        "SELECT trace_id, span_id, start_ns, digest, size_bytes, "
        f"if(is_part, parent_id, span_id) FROM spans FINAL WHERE {where} "
        "ORDER BY trace_id, start_ns, span_id"
    )
    with database.client() as client:
        return list(map(SpanRef._make, client.query(sql, parameters).result_rows))


def batches(groups: Iterable[Sequence[SpanRef]]) -> Iterator[list[SpanRef]]:
    """Batches of bounded size. A group is never split."""
    batch: list[SpanRef] = []
    batch_bytes = 0
    for group in groups:
        size_bytes = sum(span.size_bytes for span in group)
        if batch and batch_bytes + size_bytes > MAX_BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
        batch += group
        batch_bytes += size_bytes
    if batch:
        yield batch


def read_spans(database: Database, listed: Sequence[SpanRef]) -> dict[SpanRef, Span]:
    """In the order given. One that has been deleted or replaced since is left out."""
    found = {}
    for some in chunks(listed):
        for digest, span in _read(database, some):
            found[span.trace_id, span.span_id, span.start_ns, digest] = span
    return {each: found[each[:4]] for each in listed if each[:4] in found}


def stream_traces(
    database: Database, trace_ids: Sequence[str], in_traces: str = IN_TRACES
) -> Iterator[list[Span]]:
    """Their spans in order of trace, in batches of bounded size."""
    for some_ids in chunks(trace_ids):
        listed = list_spans(database, in_traces, {"trace_ids": some_ids})
        for batch in batches([each] for each in listed):
            yield list(read_spans(database, batch).values())


def _read(database: Database, listed: list[SpanRef]) -> Iterator[tuple[int, Span]]:
    # Without FINAL, which would hold a block of every part. The digest picks the version.
    sql = f"""
        SELECT digest, {_PLAIN_COLUMNS}, attributes, events, links, origin, original FROM spans
        PREWHERE toDate(started_at) IN {{days:Array(Date)}}
            AND trace_id IN {{trace_ids:Array(String)}} AND span_id IN {{span_ids:Array(String)}}
            AND concat(trace_id, span_id, toString(digest)) IN {{keys:Array(String)}}
        LIMIT 1 BY trace_id, span_id, start_ns, digest
    """
    parameters = {
        "days": sorted({day_of(each.start_ns) for each in listed}),
        "trace_ids": sorted({each.trace_id for each in listed}),
        "span_ids": sorted({each.span_id for each in listed}),
        "keys": [f"{each.trace_id}{each.span_id}{each.digest}" for each in listed],
    }
    with database.client() as client:
        rows = client.query(sql, parameters).result_rows
    origins: dict[str, Origin] = {}
    for digest, *plain, attributes, events, links, origin, original in rows:
        if origin not in origins:
            stated = orjson.loads(origin)
            origins[origin] = Origin(
                stated["resource"], stated["scope_name"], stated["scope_version"], origin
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
        yield digest, Span(*fields)
