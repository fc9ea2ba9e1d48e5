"""The metadata database as lines of a backup.

Each line is an OTLP request with no spans and one more field, so any reader of OTLP passes over it.
"""

import json
import math
import re
import tempfile
from collections.abc import Generator, Iterator
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from obagent_collector.metadata.database import Metadata, insert_into, revision_of, revisions
from obagent_collector.metadata.tables import SCHEMA, accounts, datasets

_START: Final = '{"resourceSpans":[],"obagentMetadata":'
_LINE: Final = re.compile(re.escape(_START).encode() + rb"([^\r\n]*)\}")
_LINE_BYTES: Final = 1 << 20


class CannotRestore(Exception):
    """Nothing was restored."""


class Restored(NamedTuple):
    rows: int
    left_out: int


def lines(metadata: Metadata) -> Generator[bytes]:
    """As of one moment. They wait in a file, so that a slow reader holds no lock."""
    with tempfile.TemporaryFile() as spool:
        with metadata.snapshot() as connection:
            spool.writelines(_lines(connection))
        spool.seek(0)
        yield from spool


def is_in(content: bytes | bytearray) -> bool:
    return _START.encode() in content


def has_accounts(content: bytes | bytearray) -> bool:
    return is_in(content) and f'"table":"{accounts.name}"'.encode() in content


def restore(metadata: Metadata, content: bytes | bytearray, *, trusted: bool = False) -> Restored:
    """Adds the rows in any such lines. A row that is already there stays.

    Any trace file can hold such lines. So guarded tables are left out unless it is `trusted`, and
    even then no account joins those that a server has.
    """
    if not is_in(content):
        return Restored(0, 0)
    try:
        parts = [json.loads(found[1]) for found in _LINE.finditer(content)]
        if unknown := {part["revision"] for part in parts} - revisions():
            raise CannotRestore(
                f"Its metadata is of revision {min(unknown)}, from a newer version. Upgrade first."
            )
        rows = left_out = 0
        with metadata.writing() as connection:
            for part in parts:
                table = SCHEMA.tables[part["table"]]
                if not table.info.get("backed_up", True):
                    raise LookupError(table.name)
                is_taken = table is accounts and connection.scalar(sa.select(accounts).limit(1))
                if is_taken or (table.info.get("guarded") and not trusted):
                    left_out += len(part["rows"])
                    continue
                if table is datasets:
                    _check_datasets(connection, part["rows"])
                adding = insert_into(connection, table)
                connection.execute(adding.on_conflict_do_nothing(), part["rows"])
                rows += len(part["rows"])
        return Restored(rows, left_out)
    except (ValueError, LookupError, TypeError, sa.exc.SQLAlchemyError):
        raise CannotRestore(
            "Its metadata is damaged, or clashes with something of the same name on this server."
        ) from None


def _check_datasets(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    """Examples belong to revisions, so adding those of another history would corrupt a dataset."""
    stored = {(row.project, row.name): row for row in connection.execute(sa.select(datasets))}
    for row in rows:
        ours = stored.get((row["project"], row["name"]))
        if ours is None or (row["revision"], row["changed_ns"]) == (ours.revision, ours.changed_ns):
            continue
        if row["revision"] >= ours.revision or row["changed_ns"] > ours.changed_ns:
            raise CannotRestore(
                f"Its dataset {ours.name!r} of the project {ours.project!r} has changes that the "
                "one on this server lacks, and the two cannot be merged. Export this server's if "
                "you need it, delete it with `obagent datasets delete`, and import again."
            )


def _lines(connection: sa.Connection) -> Iterator[bytes]:
    revision = revision_of(connection)
    for table in SCHEMA.sorted_tables:
        if not table.info.get("backed_up", True):
            continue
        query = sa.select(table).order_by(*table.primary_key).execution_options(yield_per=100)
        # Accounts are restored only where there are none, so they must come all at once.
        line_bytes = math.inf if table is accounts else _LINE_BYTES
        for rows in _batches(connection.execute(query).mappings(), line_bytes):
            part = f'{{"revision":"{revision}","table":"{table.name}","rows":[{",".join(rows)}]}}'
            yield f"{_START}{part}}}\n".encode()


def _batches(rows: Any, line_bytes: float) -> Iterator[list[str]]:
    batch, size = [], 0
    for row in rows:
        batch.append(json.dumps(dict(row), separators=(",", ":")))
        if (size := size + len(batch[-1])) > line_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
