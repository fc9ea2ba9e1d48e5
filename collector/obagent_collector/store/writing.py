"""The inserts of one write, in the order that makes a crash between any two of them safe."""

import time
import uuid
from collections.abc import Sequence

from obagent_collector.prices import Prices
from obagent_collector.projection.rows import Rows
from obagent_collector.projection.steps import Projector
from obagent_collector.spans import Span
from obagent_collector.store.database import Database
from obagent_collector.store.span_table import as_kept, chunks, span_row


def write_spans(
    database: Database, prices: Prices, spans: Sequence[Span], received_ms: int | None
) -> None:
    """The truth goes first and the note for settling last, so neither can point at nothing.

    A write that stops half way was never acknowledged. Its sender repeats it, to no harm.
    """
    received_ms = now_ms() if received_ms is None else received_ms
    projector = Projector(prices)
    span_rows, rows, heard = [], Rows(), set()
    for span in map(as_kept, spans):
        projected = projector.project(span)
        span_rows.append(span_row(span, projected, received_ms))
        if projected.annotation:
            rows.annotations.append(projected.annotation)
        for step in projected.steps:
            heard.add(span.trace_id + step.row.get("run_id", ""))
            if step.is_placed:
                rows.add(step)
    database.insert("spans", span_rows, verbatim=True)
    # Only now: a rebuild that began earlier may have passed these traces by, and one that begins
    # later will find them.
    write_rows(database, rows, current_generation(database))
    trace_ids = list({span.trace_id for span in spans})
    announce(database, received_ms=received_ms, trace_ids=trace_ids, heard=list(heard))


def write_rows(database: Database, rows: Rows, generation: int) -> None:
    if generation:
        for row in rows.steps + rows.annotations:
            row["generation"] = generation
    # Every run carries its structures anew, and asking is cheaper than an insert.
    missing = dict(rows.structures)
    for structure_ids in chunks(list(missing)):
        sql = (
            "SELECT DISTINCT structure_id FROM structures WHERE structure_id IN {ids:Array(String)}"
        )
        for stored in database.query(sql, {"ids": structure_ids}):
            del missing[stored["structure_id"]]
    database.insert("structures", list(missing.values()))
    database.insert("steps", rows.steps)
    database.insert("annotations", rows.annotations)


def announce(database: Database, **arrival: object) -> None:
    """Leaves work for the next `settle_once` of any collector."""
    row = {"received_ms": now_ms(), "write_id": uuid.uuid4().hex, **arrival}
    database.insert("arrivals", [row])


def current_generation(database: Database) -> int:
    return int(database.query("SELECT max(generation) AS latest FROM rebuilds")[0]["latest"])


def now_ms() -> int:
    return time.time_ns() // 10**6
