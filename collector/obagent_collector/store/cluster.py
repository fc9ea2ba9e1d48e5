"""Rewrites a statement for one server into those for a cluster.

Each table becomes a replicated `NAME_local` and a distributed `NAME` over it. Rows are sharded by
trace, so every version of a row meets the others on one shard and they still collapse.
"""

import re
from typing import Final

_SHARDED_BY: Final = {
    "structures": "structure_id",
    "arrivals": "write_id",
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
            key = f"cityHash64({_SHARDED_BY.get(name, 'trace_id')})"
            engine = f"Distributed('{cluster}', '{database.strip('`')}', '{name}_local', {key})"
            return [
                f"{verb} {local} {clause}{_replicated(rest)}",
                f"{verb} {whole} {clause} AS {local} ENGINE = {engine}",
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


def _replicated(definition: str) -> str:
    def engine(match: re.Match[str]) -> str:
        arguments = ["'/clickhouse/tables/{shard}/{database}/{table}'", "'{replica}'", match[2]]
        return f"ENGINE = Replicated{match[1]}({', '.join(filter(None, arguments))})"

    return re.sub(r"ENGINE = (\w*MergeTree)(?:\((\w*)\))?", engine, definition)
