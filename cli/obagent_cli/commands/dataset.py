"""`obagent dataset`."""

import json
from pathlib import Path
from typing import Any

import click

from obagent_cli.arguments import url_option
from obagent_cli.choice import choice_options
from obagent_cli.errors import CannotRun
from obagent_cli.files import writing
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import sanitize_json
from obagent_evals.trials.selection import Selection
from obagent_otel._plural import counted


@click.command("dataset", short_help="Write a module's instances as JSON Lines.")
@click.argument("key")
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path)
)
@choice_options(last=None, version="all")
@click.option("--calls", is_flag=True, help="Add the structure and the first model call.")
@click.option("--tools", is_flag=True, help="Add the tool calls, for `trial --tools recorded`.")
@url_option
def command(key: str, file: Path, calls: bool, tools: bool, url: str | None, **chosen: Any) -> None:
    """Write the instances of the module KEY to FILE, or to standard output, one a line.

    Each has its slots, output and scores, and `obagent trial --dataset FILE` reads them. FILE
    appears only once it is whole, and is compressed if its name ends in .gz.

    \b
    Examples:
      obagent dataset acme.support.triage triage.jsonl
      obagent dataset acme.support.triage --failures --since 7d | jq .slots
    """
    query = Selection(key, **chosen).query() | {"calls": calls, "tools": tools}
    lines = flawed = 0
    try:
        with ConsoleClient(url).request("GET", "/api/dataset", query) as got, writing(file) as out:
            to_terminal = out.isatty()
            for line in got:
                out.write(sanitize_json(line.decode()).encode() if to_terminal else line)
                lines += 1
                flawed += bool(json.loads(line)["flaws"])
    except KeyboardInterrupt:
        raise CannotRun("Interrupted. The dataset is not whole.") from None
    where = "" if str(file) == "-" else f" to {file}"
    note = f" In {flawed:,}, `flaws` names what is masked, cut or missing." if flawed else ""
    click.echo(f"Wrote {counted(lines, 'instance')}{where}.{note}", err=True)
