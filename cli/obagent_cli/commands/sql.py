"""`obagent sql`."""

import json
import sys
from collections.abc import Iterator
from typing import Any, Final, TextIO

import click

from obagent_cli.files import read_text
from obagent_cli.options import url_option
from obagent_cli.output import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.formats import shorten
from obagent_evals.terminal import echo_lines, sanitize, table, width
from obagent_otel._plural import counted

_CELL_CHARACTERS: Final = 60


@click.command("sql", short_help="Run a read-only query and print a table, CSV or JSON.")
@click.argument("query", required=False)
@click.option(
    "--file",
    "-f",
    type=click.File(encoding="utf-8-sig"),
    help="Read the query from this file; - is standard input.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe for a spreadsheet.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: columns, types and rows.")
@click.option("--wide", is_flag=True, help=f"Do not cut cells at {_CELL_CHARACTERS} characters.")
@url_option
def command(
    query: str | None, file: TextIO | None, as_csv: bool, as_json: bool, wide: bool, url: str | None
) -> None:
    """Run one read-only SELECT on the server.

    \b
    Examples:
      obagent sql "SELECT agent, count() FROM oa_run GROUP BY agent"
      obagent sql --file costs.sql --csv > costs.csv
    """
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    sql = _read_query(query, file)
    client = ConsoleClient(url)
    if as_csv:
        body = json.dumps({"sql": sql, "format": "csv"}).encode()
        with client.request("POST", "/api/sql", body=body) as response:
            _print_csv(response.read())
        return
    answer = client.post_json("/api/sql", {"sql": sql})
    if as_json:
        echo_json(answer)
    else:
        click.echo("\n".join(_table(answer["columns"], answer["rows"], wide)))


def _read_query(query: str | None, file: TextIO | None) -> str:
    if file is None and query is not None:
        return query
    if file is None or query is not None:
        raise click.UsageError("Give the query either as an argument or with --file.")
    return read_text(file)


def _print_csv(content: bytes) -> None:
    """A file or a pipe gets the exact text. Only a terminal gets escapes."""
    if sys.stdout.isatty():
        lines = content.decode("utf-8-sig").removesuffix("\r\n").split("\r\n")
        echo_lines(lines)
    else:
        click.echo(content, nl=False)


def _table(columns: list[str], rows: list[dict[str, Any]], wide: bool) -> Iterator[str]:
    cells = [[_cell(value, wide) for value in row] for row in (columns, *map(dict.values, rows))]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    numeric = [
        at
        for at, name in enumerate(columns)
        if any(type(row[name]) in (int, float) for row in rows)
    ]
    cells.insert(1, ["-" * column_width for column_width in widths])
    yield from table(cells, right_aligned=numeric)
    yield f"({counted(len(rows), 'row')})"


def _cell(value: Any, wide: bool) -> str:
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return sanitize(text if wide or isinstance(value, int) else shorten(text, _CELL_CHARACTERS))
