"""`obagent dataset`."""

import json
from pathlib import Path
from typing import Any

import click

from obagent_cli.errors import CannotRun
from obagent_cli.files import destination, line_writer
from obagent_cli.options import selection_options, url_option
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import (
    sanitize,
)
from obagent_evals.trials.selection import Selection, server_notes
from obagent_otel._plural import counted


@click.command("dataset", short_help="Write a module's instances as JSON Lines.")
@click.argument("key")
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path)
)
@selection_options(last=None, version="all")
@click.option("--calls", is_flag=True, help="Add the structure and the first model call.")
@click.option("--tools", is_flag=True, help="Add the tool calls, for `trial --tools recorded`.")
@url_option
def command(key: str, file: Path, calls: bool, tools: bool, url: str | None, **chosen: Any) -> None:
    """Write the instances of the module KEY to FILE, or to standard output, one per line.

    Each has its slots, output and scores, and `obagent trial --dataset FILE` reads them. FILE
    appears only once it is complete, and is compressed if its name ends in .gz.

    \b
    Examples:
      obagent dataset acme.support.triage triage.jsonl
      obagent dataset acme.support.triage --failures --since 7d | jq .slots
    """
    query = Selection(key, **chosen).query() | {"calls": calls, "tools": tools}
    lines = flawed = 0
    try:
        with (
            ConsoleClient(url).request("GET", "/api/dataset", query) as got,
            line_writer(file) as write,
        ):
            for note in server_notes(got):
                click.echo(sanitize(note), err=True)
            for line in got:
                write(line)
                lines += 1
                flawed += bool(json.loads(line)["flaws"])
    except KeyboardInterrupt:
        raise CannotRun("Interrupted. The dataset is incomplete.") from None
    note = f" In {flawed:,}, `flaws` names what is masked, cut or missing." if flawed else ""
    click.echo(f"Wrote {counted(lines, 'instance')}{destination(file)}.{note}", err=True)
