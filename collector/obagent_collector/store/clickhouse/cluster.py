"""Rewrites a statement for one server into those for a cluster.

Each table becomes a replicated `NAME_local` and a distributed `NAME` over it. Rows are sharded by
trace, so every version of a row meets the others on one shard and they still collapse.
"""

import re
from typing import Final

_SHARDED_BY: Final = {
    "structures": "structure_id",
    "arrivals": "write_id",
    "writers": "writer",
    "upgrade_progress": "stage",
    "rebuilds": "generation",
    "migrations": "number",
}
_NAME: Final = r"(?P<database>`[^`]+`)\.(?P<name>\w+)"


def on_cluster(statement: str, cluster: str) -> list[str]:
    """Raises ValueError for a kind of statement that it does not know how to rewrite."""
    clause = f"ON CLUSTER '{cluster}'"
    if statement.startswith("CREATE DATABASE"):
        return [f"{statement} {clause}"]
    match = re.match(rf"(?P<verb>[A-Z ]+) {_NAME}(?P<rest>.*)", statement, re.DOTALL)
    if match is None:
        raise ValueError(f"no rule for a cluster: {statement[:60]}")
    verb, database, name, rest = match.group("verb", "database", "name", "rest")
    whole, local = f"{database}.{name}", f"{database}.{name}_local"
    match verb:
        case "CREATE TABLE IF NOT EXISTS":
            local_table = f"{verb} {local} {clause}{_replicated(rest)}"
            return [local_table, _distributed(database, name, cluster)]
        case "DROP TABLE IF EXISTS":
            return [f"{verb} {table} {clause}{rest}" for table in (local, whole)]
        case "RENAME TABLE IF EXISTS":
            # A distributed table names its local one, so it is made anew.
            new_name = rest.rpartition(".")[2]
            return [
                f"{verb} {local}{rest}_local {clause}",
                f"DROP TABLE IF EXISTS {whole} {clause}",
                _distributed(database, new_name, cluster),
            ]
        case "CREATE MATERIALIZED VIEW IF NOT EXISTS":
            return [f"{verb} {whole} {clause}" + re.sub(_NAME, r"\g<0>_local", rest)]
        case "CREATE OR REPLACE VIEW" | "DROP VIEW IF EXISTS":
            return [f"{verb} {whole} {clause}{rest}"]
        case "ALTER TABLE":
            # A distributed table has its own list of columns, and no rows or indexes.
            tables = [local, whole] if re.match(r"\s*(ADD|DROP|MODIFY) COLUMN", rest) else [local]
            return [f"{verb} {table} {clause}{rest}" for table in tables]
    raise ValueError(f"no rule for a cluster: {statement[:60]}")


def _distributed(database: str, name: str, cluster: str) -> str:
    key = f"cityHash64({_SHARDED_BY.get(name.removeprefix('format_1_'), 'trace_id')})"
    return (
        f"CREATE TABLE IF NOT EXISTS {database}.{name} ON CLUSTER '{cluster}' "
        f"AS {database}.{name}_local "
        f"ENGINE = Distributed('{cluster}', '{database.strip('`')}', '{name}_local', {key})"
    )


def _replicated(definition: str) -> str:
    def engine(match: re.Match[str]) -> str:
        # A table keeps its path when it is renamed, so those of format 1 still have theirs.
        arguments = ["'/clickhouse/tables/{shard}/{database}/{table}.2'", "'{replica}'", match[2]]
        return f"ENGINE = Replicated{match[1]}({', '.join(filter(None, arguments))})"

    return re.sub(r"ENGINE = (\w*MergeTree)(?:\((\w*)\))?", engine, definition)
