"""Applies the numbered SQL files in `migrations/`."""

import re
from collections.abc import Collection
from functools import partial
from importlib.resources import files
from typing import Final

from obagent_collector.prices import Prices
from obagent_collector.store.clickhouse.cluster import on_cluster
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.errors import StoreError
from obagent_collector.store.progress import ProgressCallback
from obagent_collector.store.upgrade import FORMAT_1_TABLE, PROGRESS_TABLE, Upgrade

# Those before it made format 1, and a new store leaves them out.
_FORMAT_2: Final = 3
_CREATE_MIGRATIONS_TABLE: Final = """CREATE TABLE IF NOT EXISTS obagent.migrations
(number UInt32, applied_at DateTime('UTC') DEFAULT now()) ENGINE = MergeTree ORDER BY number"""


def migrations() -> dict[int, list[str]]:
    """The statements of each migration, in order."""
    found = {}
    for file in (files(__package__) / "migrations").iterdir():
        if file.name.endswith(".sql"):
            script = re.sub(r"(?m)^\s*--.*\n", "", file.read_text(encoding="utf-8"))
            statements = [part.strip() for part in re.split(r"(?m);$", script) if part.strip()]
            found[int(file.name.partition("_")[0])] = statements
    return dict(sorted(found.items()))


def adapted(statement: str, database: str, cluster: str | None) -> list[str]:
    """A statement on `obagent.TABLE`, as it must be run on this database and cluster."""
    statement = re.sub(r"(?<=\s)obagent(?=\.\w|$)", f"`{database}`", statement)
    return on_cluster(statement, cluster) if cluster else [statement]


def migrate(database: Database, prices: Prices, on_progress: ProgressCallback) -> None:
    """A migration counts once all of it has run, and until then is run again from its start."""
    known = migrations()
    engines = _tables(database)
    applied: set[int] = set()
    if "migrations" in engines:
        applied = {row["number"] for row in database.query("SELECT number FROM migrations")}
        _check_compatible(database, engines["migrations"], max(applied, default=0), max(known))

    def run(*statements: str) -> None:
        for statement in statements:
            for sql in adapted(statement, database.name, database.cluster):
                database.command(sql)

    def record(number: int) -> None:
        if number not in applied:
            database.insert("migrations", [{"number": number}])
            applied.add(number)

    if _is_format_1(database, engines):
        if FORMAT_1_TABLE not in engines or not applied:
            run(*known[1])
        upgrade = Upgrade(database, prices, run, lambda: set(_tables(database)), on_progress)
        upgrade.execute(partial(record, _FORMAT_2), partial(run, *known[_FORMAT_2]))
        applied.add(_FORMAT_2)
        engines = _tables(database)
    if PROGRESS_TABLE in engines:
        run(f"DROP TABLE IF EXISTS obagent.{PROGRESS_TABLE} SYNC")
    for number, statements in known.items():
        if number >= _FORMAT_2 and number not in applied:
            run(_CREATE_MIGRATIONS_TABLE, *statements)
            record(number)


def _tables(database: Database) -> dict[str, str]:
    """Each table's engine, by name. Creates the database if there are no tables."""
    with database.client() as client:
        # Ours may not exist yet, and a statement that names a missing database as its own fails.
        client.database = "system"
        try:
            sql = "SELECT name, engine FROM system.tables WHERE database = {name:String}"
            tables = client.query(sql, {"name": database.name}).result_rows
            if not tables:
                create = "CREATE DATABASE IF NOT EXISTS obagent"
                client.command(adapted(create, database.name, database.cluster)[0])
        finally:
            client.database = database.name
    return {table[0]: table[1] for table in tables}


def _is_format_1(database: Database, tables: Collection[str]) -> bool:
    """True also for one that was only partly created, or that is being upgraded."""
    if FORMAT_1_TABLE in tables or "spans" not in tables:
        return FORMAT_1_TABLE in tables
    return all(column["name"] != "write_id" for column in database.query("DESCRIBE spans"))


def _check_compatible(database: Database, engine: str, stored: int, known: int) -> None:
    if stored > known:
        raise StoreError(
            f"The store is at schema {stored}, and this obagent-otel knows only up to {known}. "
            "A newer version wrote it, and nothing was changed. Upgrade obagent-otel."
        )
    if (engine == "Distributed") != bool(database.cluster):
        made, fix = ("without", "Leave out") if database.cluster else ("with", "Give the same")
        raise StoreError(
            f"The database {database.name} was created {made} --cluster, and nothing was changed. "
            f"{fix} --cluster, or export it and import into a new database."
        )
