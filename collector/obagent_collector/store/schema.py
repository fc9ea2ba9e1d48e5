"""Applies the numbered SQL files in `migrations/`."""

import re
from importlib.resources import files
from typing import Final

from obagent_collector.store.cluster import on_cluster
from obagent_collector.store.database import Database
from obagent_collector.store.errors import StoreError

_LEDGER: Final = """CREATE TABLE IF NOT EXISTS obagent.migrations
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


def migrate(database: Database) -> None:
    """A migration counts once all of it has run, and until then is run again from its start."""
    known = migrations()
    with database.client() as client:
        # Ours may not exist yet, and a statement that names a missing database as its own fails.
        client.database = "system"
        try:
            sql = "SELECT name, engine FROM system.tables WHERE database = {name:String}"
            tables = client.query(sql, {"name": database.name}).result_rows
            engines = {table[0]: table[1] for table in tables}
            if not engines:
                create = "CREATE DATABASE IF NOT EXISTS obagent"
                client.command(adapted(create, database.name, database.cluster)[0])
        finally:
            client.database = database.name
    applied: set[int] = set()
    if "migrations" in engines:
        applied = {row["number"] for row in database.query("SELECT number FROM migrations")}
        _refuse_a_mismatch(database, engines["migrations"], max(applied, default=0), max(known))
    for number, statements in known.items():
        if number not in applied:
            for statement in (_LEDGER, *statements):
                for sql in adapted(statement, database.name, database.cluster):
                    database.command(sql)
            database.insert("migrations", [{"number": number}])


def _refuse_a_mismatch(database: Database, engine: str, stored: int, known: int) -> None:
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
