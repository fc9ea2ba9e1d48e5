"""The metadata database as lines of a backup.

Each line is an OTLP request with no spans and one more field, so any reader of OTLP passes over it.
"""

import json
import re
import tempfile
from collections.abc import Generator, Iterator
from typing import Any, Final

import sqlalchemy as sa

from obagent_collector.metadata.database import Metadata, insert_into, revision_of, revisions
from obagent_collector.metadata.tables import SCHEMA

_START: Final = '{"resourceSpans":[],"obagentMetadata":'
_LINE: Final = re.compile(re.escape(_START).encode() + rb"([^\r\n]*)\}")
_LINE_BYTES: Final = 1 << 20


class CannotRestore(Exception):
    """Nothing was restored."""


def lines(metadata: Metadata) -> Generator[bytes]:
    """As of one moment. They wait in a file, so that a slow reader holds no lock."""
    with tempfile.TemporaryFile() as spool:
        with metadata.snapshot() as connection:
            spool.writelines(_lines(connection))
        spool.seek(0)
        yield from spool


def restore(metadata: Metadata, content: bytes | bytearray) -> int:
    """Adds the rows in any such lines, and counts them. A row that is already there stays."""
    if _START.encode() not in content:
        return 0
    try:
        parts = [json.loads(found[1]) for found in _LINE.finditer(content)]
        if unknown := {part["revision"] for part in parts} - revisions():
            raise CannotRestore(
                f"Its metadata is of revision {min(unknown)}, from a newer version. Upgrade first."
            )
        with metadata.writing() as connection:
            for part in parts:
                adding = insert_into(connection, SCHEMA.tables[part["table"]])
                connection.execute(adding.on_conflict_do_nothing(), part["rows"])
        return sum(len(part["rows"]) for part in parts)
    except (ValueError, LookupError, TypeError, sa.exc.SQLAlchemyError):
        raise CannotRestore(
            "Its metadata is damaged, or clashes with something of the same name on this server."
        ) from None


def _lines(connection: sa.Connection) -> Iterator[bytes]:
    revision = revision_of(connection)
    for table in SCHEMA.sorted_tables:
        if not table.info.get("backed_up", True):
            continue
        query = sa.select(table).order_by(*table.primary_key).execution_options(yield_per=100)
        for rows in _batches(connection.execute(query).mappings()):
            part = f'{{"revision":"{revision}","table":"{table.name}","rows":[{",".join(rows)}]}}'
            yield f"{_START}{part}}}\n".encode()


def _batches(rows: Any) -> Iterator[list[str]]:
    batch, size = [], 0
    for row in rows:
        batch.append(json.dumps(dict(row), separators=(",", ":")))
        if (size := size + len(batch[-1])) > _LINE_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
