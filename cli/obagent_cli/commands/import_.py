"""`obagent import`."""

import io
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Final

import click

from obagent_cli.errors import CannotRun
from obagent_cli.files import UNREADABLE, decompressed
from obagent_cli.options import url_option
from obagent_cli.progress import progress
from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.terminal import sanitize
from obagent_otel._plural import counted

_CHUNK_BYTES: Final = 4 << 20
# The server's limit on a request. Past it there is no point in reading on.
_MAX_DOCUMENT_BYTES: Final = 64 << 20
_RETRY_PAUSES_S: Final = (1, 2, 4, 8, 15, 30)
_REPEAT: Final = "Importing the file again is safe, since spans are never stored twice."


@click.command("import", short_help="Store traces from OTLP, Tempo or Jaeger JSON files.")
@click.argument(
    "files",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
)
@click.option(
    "--trusted",
    is_flag=True,
    help="It is your own backup: also restore its people, keys, monitors, judges and settings.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
@url_option
def command(files: tuple[Path, ...], trusted: bool, as_json: bool, url: str | None) -> None:
    """Store the spans in FILES: OTLP JSON lines, or Tempo's or Jaeger's JSON.

    `obagent export` and the OpenTelemetry Collector's file exporter write the first. - is standard
    input, and a name that ends in .gz is decompressed. It is safe to interrupt and to repeat.
    Exits 1 if spans were rejected or a file holds none.

    \b
    Example:
      obagent import backup.jsonl.gz
    """
    client = ConsoleClient(url)
    counts = Counter(stored=0, rejected=0, skipped=0)
    found_none = False
    for path in files:
        before = counts["stored"] + counts["metadata_rows"]
        try:
            _import_file(client, path, trusted, counts)
        except (ConsoleError, _Unreadable) as error:
            so_far = f"\n{counted(counts['stored'], 'span')} came before it. {_REPEAT}"
            raise CannotRun(
                f"{path}: {error.message}{so_far if counts['stored'] else ''}"
            ) from None
        if counts["stored"] + counts["metadata_rows"] == before:
            # A failed export leaves such a file, and restoring from it must not look like success.
            click.echo(f"{path} holds no span that could be stored.", err=True)
            found_none = True
    client.post("/api/import", b"", {"settle": "true"})
    click.echo(json.dumps(counts) if as_json else _summary(counts))
    if counts["rejected"] or found_none:
        sys.exit(1)


class _Unreadable(CannotRun):
    pass


def _import_file(client: ConsoleClient, path: Path, trusted: bool, counts: Counter[str]) -> None:
    size = path.stat().st_size if path.is_file() else 0
    try:
        with click.open_file(str(path), "rb") as file, progress(path.name, size, _REPEAT) as show:
            for first_line, chunk in _chunks(decompressed(path, file)):
                answer = _send(client, chunk, first_line, trusted)
                counts.update({name: n for name, n in answer.items() if name != "reasons" and n})
                if answer["rejected"]:
                    click.echo(f"{path}: rejected {sanitize(answer['reasons'])}", err=True)
                show(file.tell() if size else 0)
    except UNREADABLE as error:
        raise _Unreadable(f"Cannot read it: {error}.") from None


def _chunks(file: IO[bytes] | io.BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    """Runs of whole documents, each with the number of its first line."""
    chunk, first_line = bytearray(), 1
    for first, document in _documents(file):
        if chunk and len(chunk) + len(document) > _CHUNK_BYTES:
            yield first_line, bytes(chunk)
            chunk, first_line = bytearray(), first
        chunk += document
    if chunk:
        yield first_line, bytes(chunk)


def _documents(file: IO[bytes] | io.BufferedIOBase) -> Iterator[tuple[int, bytearray]]:
    """Nowhere within JSON does `{` follow `}`, so that is where one document ends."""
    document, first_line, closed = bytearray(), 1, False
    for number, line in enumerate(iter(lambda: file.readline(_MAX_DOCUMENT_BYTES + 1), b""), 1):
        content = line.strip()
        if closed and content.startswith(b"{"):
            yield first_line, document
            document, first_line = bytearray(), number
        closed = content.endswith(b"}") if content else closed
        document += line
        if len(document) > _MAX_DOCUMENT_BYTES:
            raise _Unreadable(
                f"What begins on line {first_line} is over {_MAX_DOCUMENT_BYTES >> 20} MiB. "
                "Split it into requests of fewer spans, one on each line."
            )
    yield first_line, document


def _send(client: ConsoleClient, chunk: bytes, first_line: int, trusted: bool) -> Any:
    parameters = {"first_line": first_line, "trusted": trusted or None}
    for pause_s in _RETRY_PAUSES_S:
        try:
            return client.post("/api/import", chunk, parameters)
        except ConsoleError as error:
            if error.status != 503:
                raise
            click.echo(f"{error.message} Retrying in {pause_s} s.", err=True)
            time.sleep(pause_s)
    return client.post("/api/import", chunk, parameters)


def _summary(counts: Counter[str]) -> str:
    summary = f"Imported {counted(counts['stored'], 'span')}."
    if counts["metadata_rows"]:
        summary += f" Restored {counted(counts['metadata_rows'], 'row')} of metadata."
    if left_out := counts["metadata_rows_left_out"]:
        summary += (
            f" Left out {counted(left_out, 'row')} of the audit log, people, keys, retention,"
            " monitors or judges. They need --trusted; people and keys also a server with none."
        )
    if counts["rejected"]:
        summary += f" Rejected {counts['rejected']:,}."
    if counts["skipped"]:
        summary += f" Skipped {counted(counts['skipped'], 'line')} of logs or metrics."
    return summary
