"""Compares a trace's settled steps with those that are stored, and writes the ones that differ."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from obagent_collector.projection.rows import DAY_NS, Omitted, Row, Rows, fetched
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.derived import write_rows
from obagent_collector.store.tables.spans import IN_TRACES, MAX_BATCH_BYTES
from obagent_collector.store.tables.steps import hash_of_row, key_of


class StoredStep(NamedTuple):
    trace_id: str
    span_id: str
    start_ns: int
    row_hash: int
    generation: int
    deleted: bool
    finished: bool
    caller: str
    project: str
    # None unless it has a row in `instances`, which lies under this key.
    stated_key: str | None


class Changes(NamedTuple):
    rows: Rows
    former_callers: set[str]
    # Steps whose row in `instances` must be deleted, since no new row will replace it.
    stale_instances: list[StoredStep]


def read_stored(database: Database, trace_ids: Sequence[str]) -> dict[str, list[StoredStep]]:
    sql = f"""
        SELECT {", ".join(StoredStep._fields[:-1])},
            if(type = 'module' AND finished, JSONExtractString(display, 'stated_key'), NULL)
        FROM steps FINAL WHERE {IN_TRACES}
    """
    stored: dict[str, list[StoredStep]] = defaultdict(list)
    if trace_ids:
        with database.client() as client:
            for row in client.query(sql, {"trace_ids": list(trace_ids)}).result_rows:
                stored[row[0]].append(StoredStep(*row))
    return stored


def changes(settled: Rows, stored: list[StoredStep], generation: int, is_rebuild: bool) -> Changes:
    """With `is_rebuild`, `settled` has every row of the trace, and all of them are written."""
    found = Changes(Rows(annotations=settled.annotations), set(), [])
    before = {(step.start_ns // DAY_NS, step.span_id): step for step in stored}
    for row in settled.steps:
        old = before.pop(key_of(row), None)
        row["row_hash"] = hash_of_row(row)
        if "deleted" in row and "is_placed" not in row and (old is None or old.deleted):
            # Nothing is stored to delete. A placed row is marked anyway, since it may come again.
            continue
        if old is None or is_rebuild or old.row_hash != row["row_hash"]:
            _replace(found, old, row)
    for old in before.values() if is_rebuild else ():
        if old.generation < generation and not old.deleted:
            # An earlier projection made it, and the current one does not.
            identity = {"trace_id": old.trace_id, "span_id": old.span_id, "start_ns": old.start_ns}
            _replace(found, old, identity | {"finished": old.finished, "deleted": True})
    carried = {row.get("structure_id") for row in found.rows.steps}
    found.rows.structures = {k: row for k, row in settled.structures.items() if k[0] in carried}
    return found


def write_with_content(database: Database, rows: Rows, generation: int) -> None:
    """Fetches the large values that were left in the store, a batch at a time."""
    batch, batch_chars = Rows(annotations=rows.annotations, structures=rows.structures), 0
    for row in rows.steps:
        omitted = {column: value for column, value in row.items() if type(value) is Omitted}
        batch.steps.append(row | {column: fetched(row[column]) for column in omitted})
        batch_chars += sum(value.chars for value in omitted.values())
        if batch_chars > MAX_BATCH_BYTES:
            write_rows(database, batch, generation)
            batch, batch_chars = Rows(), 0
    write_rows(database, batch, generation)


def _replace(found: Changes, old: StoredStep | None, row: Row) -> None:
    found.rows.steps.append(row)
    if old is not None:
        found.former_callers.add(old.caller)
        stated_key = row.get("stated_key", "") if row.get("type") == "module" else None
        if old.stated_key not in (None, stated_key):
            found.stale_instances.append(old)
