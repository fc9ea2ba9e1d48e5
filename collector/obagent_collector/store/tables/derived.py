"""Inserts the rows that the projection made: steps, structures and annotations."""

from typing import Final

from obagent_collector.projection.rows import Row, Rows
from obagent_collector.store.chunking import chunks
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.steps import packed
from obagent_semconv.text import storable

# Those whose rows have a generation.
DERIVED_TABLES: Final = ("annotations", "instances", "runs", "steps")
_ROWS_PER_INSERT: Final = 20_000


def write_rows(database: Database, rows: Rows, generation: int) -> None:
    """Structures go first, so that no step points at nothing."""
    # Every run carries its structures anew, and asking is cheaper than an insert.
    missing = {(key, storable(project)): row for (key, project), row in rows.structures.items()}
    for structure_ids in chunks(list({structure_id for structure_id, _ in missing})):
        for stored in database.query(
            "SELECT DISTINCT structure_id, project FROM structures "
            "WHERE structure_id IN {ids:Array(String)}",
            {"ids": structure_ids},
        ):
            missing.pop((stored["structure_id"], stored["project"]), None)
    database.insert("structures", [row | {"project": key[1]} for key, row in missing.items()])
    for steps in chunks(rows.steps, _ROWS_PER_INSERT):
        database.insert("steps", [packed(row, generation) for row in steps])
    database.insert("annotations", [row | {"generation": generation} for row in rows.annotations])


def insert_all(database: Database, table: str, rows: list[Row]) -> None:
    for some in chunks(rows, _ROWS_PER_INSERT):
        database.insert(table, some)


def current_generation(database: Database) -> int:
    return int(database.query("SELECT max(generation) AS latest FROM rebuilds")[0]["latest"])
